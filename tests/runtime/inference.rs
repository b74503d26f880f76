//! Products of quantised blocks and convolutions, at random, under the automatic schedule.
//!
//! `TIR_INFERENCE_SEED` and `TIR_INFERENCE_CASES` run others.

use fastrand::Rng;
use tir::ir::{Buffer, Number};
use tir::schedule::Schedule;
use tir::{Kernel, Machine, Target, syntax};
use tir_core::interp::{Array, Value};
use tir_testing::{Layout, Tolerance, run, setting};

use crate::tiers;

/// A function `f`, whose weights are `w`, and the values of its sizes.
struct Case {
    text: String,
    sizes: Vec<(&'static str, i64)>,
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// The term at `j` of a block's sum, in which `Q(i)` is byte `i` of its codes and `X(i)` an activation.
/// Each has the bytes of codes that it takes for so many steps, and the activations.
const FORMATS: [(&str, usize, usize); 8] = [
    ("Q(j) as i8 as i32 * X(j)", 1, 1),
    ("X(j) * Q(j) as i32", 1, 1),
    ("(Q(j) as i32 - 128) * X(j)", 1, 1),
    (
        "((Q(j) & 15) as i32 - 8) * X(j) + ((Q(j) >> 4) as i32 - 8) * X(j + J)",
        1,
        2,
    ),
    (
        "{ let q = Q(j) as i32; ((q & 63) - 32) * X(j) + X(j + J) * ((q >> 6) - 2) }",
        1,
        2,
    ),
    (
        "((Q(j) & 15 | (Q(j + J) & 1) << 4) as i32 - 16) * X(j)",
        2,
        1,
    ),
    (
        "T[Q(j) & 15] as i32 * X(j) + T[Q(j) >> 4] as i32 * X(j + J)",
        1,
        2,
    ),
    ("(Q(j / 2) >> (j % 2 * 4) & 15) as i32 * X(j)", 1, 1),
];

fn blocks(format: usize, spelling: u8, activation: &str, steps: usize, sizes: [i64; 3]) -> Case {
    let (term, codes, activations) = FORMATS[format];
    let term = term.replace('J', &steps.to_string());
    let (codes, activations) = (codes * steps, activations * steps);
    let of_block = |part: &str| {
        let term = term.replace("Q(", &format!("q(n, b, {part}, "));
        term.replace("X(", &format!("a(m, b, {part}, "))
    };
    let (whole, scale) = (of_block("0"), "w[[n, b]].scale as f32 * xs[[m, b]]");
    let body = match spelling {
        0 => format!(
            "y.compute(|m, n| (0..B).map(|b| {scale} * (0..{steps}).map(|j| {whole}).sum::<i32>() as f32).sum::<f32>() + 1.0);"
        ),
        1 => format!(
            "for m in 0..M {{ for n in 0..N {{ for b in 0..B {{
                let mut dot = 0;
                for j in 0..{steps} {{ dot += {whole}; }}
                y[[m, n]] += dot as f32 * {scale};
            }} }} }}"
        ),
        _ => format!(
            "y.compute(|m, n| (0..B).map(|b| {{
                let parts = (0..2).map(|s| (w[[n, b]].signs[s] & 1) as i32 * (0..{steps}).map(|j| {}).sum::<i32>());
                {scale} * parts.sum::<i32>() as f32
            }}).sum());",
            of_block("s")
        ),
    };
    let text = format!(
        "const T: [i8; 16] = [-128, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 127];
        #[repr(C)]
        #[derive(Clone, Copy)]
        struct Block {{ scale: f16, signs: [u8; 2], codes: [u8; {}] }}
        fn f<M, N, B>(w: &Buffer<Block, N, B>, xs: &Buffer<f32, M, B>, x: &Buffer<{activation}, M, B, {}>, y: &mut Buffer<f32, M, N>) {{
            let q = |n: i64, b: i64, s: i64, j: i64| w[[n, b]].codes[s * {codes} + j];
            let a = |m: i64, b: i64, s: i64, j: i64| x[[m, b, s * {activations} + j]] as i32;
            {body}
        }}",
        2 * codes,
        2 * activations
    );
    let sizes = ["M", "N", "B"].into_iter().zip(sizes).collect();
    Case { text, sizes }
}

fn random_blocks(rng: &mut Rng) -> Case {
    let sizes = [
        pick(rng, &[1, 2, 5, 13]),
        pick(rng, &[7, 16, 37, 64]),
        rng.i64(0..4),
    ];
    let (activation, steps) = (
        pick(rng, &["i8", "i8", "u8"]),
        pick(rng, &[6, 16, 16, 32, 40]),
    );
    blocks(
        rng.usize(..FORMATS.len()),
        rng.u8(..3),
        activation,
        steps,
        sizes,
    )
}

/// `window` is its length, stride and dilation. `sizes` are the channels in and out, the height and the width.
fn convolution(border: u8, is_bytes: bool, window: [i64; 3], groups: i64, sizes: [i64; 4]) -> Case {
    let ([k, stride, dilation], [c, o, h, w]) = (window, sizes);
    let pad = dilation * (k / 2);
    let (pixel, weight, sum, zero, read) = match is_bytes {
        true => (
            "u8",
            "i8",
            "i32",
            "0",
            "(P as i32 - 128) * w[[o, c, r, s]] as i32",
        ),
        false => ("f32", "f32", "f32", "0.0", "P * w[[o, c, r, s]]"),
    };
    let (channel, inside) = (
        format!("o / {o} * {c} + c"),
        format!("h >= 0 && h < {h} && v >= 0 && v < {w}"),
    );
    let channel = if groups == 1 { "c" } else { &channel };
    let place = format!(
        "let (h, v) = ({stride} * i + {dilation} * r - {pad}, {stride} * j + {dilation} * s - {pad});"
    );
    let guarded = |at: &str| {
        format!(
            "{} }} else {{ {zero} }}",
            read.replace('P', &format!("x[[n, {channel}, {at}]]"))
        )
    };
    let mut out = [h, w].map(|length| (length - 1) / stride + 1);
    let (before, term) = match border {
        0 => (
            String::new(),
            format!("{place} if {inside} {{ {}", guarded("h, v")),
        ),
        1 => (
            format!(
                "let padded = compute([N, {}, {}, {}], |n, c, i, j| {{
                    let (h, v) = (i - {pad}, j - {pad});
                    if {inside} {{ x[[n, c, h, v]] }} else {{ {zero} }}
                }});",
                groups * c,
                h + 2 * pad,
                w + 2 * pad
            ),
            format!(
                "{place} {}",
                read.replace(
                    'P',
                    &format!("padded[[n, {channel}, h + {pad}, v + {pad}]]")
                )
            ),
        ),
        // A transposed convolution.
        _ => {
            out = [h, w].map(|length| length * stride);
            let place = format!(
                "let (a, b) = (i + {pad} - r, j + {pad} - s); let (h, v) = (a / {stride}, b / {stride});"
            );
            let test =
                format!("a >= 0 && b >= 0 && a % {stride} == 0 && b % {stride} == 0 && {inside}");
            (
                String::new(),
                format!("{place} if {test} {{ {}", guarded("h, v")),
            )
        }
    };
    let ([rows, columns], [channels, outputs]) = (out, [c, o].map(|it| groups * it));
    let text = format!(
        "fn f<N>(x: &Buffer<{pixel}, N, {channels}, {h}, {w}>, w: &Buffer<{weight}, {outputs}, {c}, {k}, {k}>,
            bias: &Buffer<{sum}, {outputs}>, y: &mut Buffer<{sum}, N, {outputs}, {rows}, {columns}>) {{
            {before}
            y.compute(|n, o, i, j| grid({c}, {k}, {k}).map(|(c, r, s)| {{ {term} }}).sum::<{sum}>() + bias[o]);
        }}"
    );
    Case {
        text,
        sizes: vec![("N", 1 + h % 2)],
    }
}

fn random_convolution(rng: &mut Rng) -> Case {
    let window = [
        pick(rng, &[1, 3, 3, 5]),
        rng.i64(1..3),
        pick(rng, &[1, 1, 2]),
    ];
    let sizes = [
        pick(rng, &[3, 8, 17]),
        pick(rng, &[8, 16, 21, 40]),
        rng.i64(1..6),
        pick(rng, &[2, 7, 13, 26]),
    ];
    convolution(
        rng.u8(..3),
        rng.u8(..3) == 0,
        window,
        pick(rng, &[1, 1, 2]),
        sizes,
    )
}

impl Case {
    /// With the first size left to vary, unless `is_fixed`.
    fn scheduled(&self, machine: &Machine, is_constant: bool, is_fixed: bool) -> Schedule {
        let module = syntax::parse(&self.text).unwrap_or_else(|it| panic!("{it}\n{}", self.text));
        let mut s = Schedule::new(module);
        s.specialize(&self.sizes[usize::from(!is_fixed)..]).unwrap();
        s.mark_constant(Vec::from_iter(is_constant.then_some("w")))
            .unwrap();
        s.auto(machine).unwrap();
        s
    }

    /// Floats are so small that every order of summing gives the same. A few weights may be infinite.
    fn arguments(&self, kernel: &Kernel, rng: &mut Rng) -> Vec<Value> {
        let func = kernel.func();
        let sizes = Vec::from_iter(
            func.sizes
                .iter()
                .cloned()
                .zip(self.sizes.iter().map(|it| it.1)),
        );
        let has_infinities = rng.u8(..4) == 0;
        let array = |buffer: &Buffer| {
            let (elem, end) = (buffer.elem, rng.usize(..4));
            let number = |_| match elem.int_range() {
                Some((least, most)) if end < 2 => Number::from_int([least, most][end], elem),
                Some(_) => Number::from_bits(rng.u64(..), elem),
                None if has_infinities && rng.u8(..) == 0 => Number::from(f32::INFINITY).cast(elem),
                None => Number::from(rng.i8(-1..=1)).cast(elem),
            };
            Value::from(Array::from_fn(
                elem,
                buffer.shape_for(&sizes).unwrap(),
                number,
            ))
        };
        func.buffers().map(array).collect()
    }

    fn check(&self, rng: &mut Rng, place: &str) {
        let plain =
            Kernel::compile(&syntax::parse(&self.text).unwrap(), Target::baseline()).unwrap();
        let (is_constant, is_fixed) = (rng.u8(..4) > 0, rng.u8(..3) > 0);
        for target in tiers().map(|tier| tier.with_threads(2)) {
            let s = self.scheduled(&target.machine(), is_constant, is_fixed);
            let kernel = Kernel::compile(&s, target).unwrap();
            for _ in 0..3 {
                let args = self.arguments(&plain, rng);
                let [wanted, found] =
                    [&plain, &kernel].map(|it| run(it, &args, &[], Layout::Dense).unwrap());
                if let Err(difference) =
                    Tolerance::RelativeSameNan(0.0).compare(plain.func(), &found, &wanted)
                {
                    panic!(
                        "{place} on {target}: {difference}\n{:?}\n{}\n{s}",
                        self.sizes, self.text
                    );
                }
            }
        }
    }
}

fn check_random(make: fn(&mut Rng) -> Case) {
    let first = setting("TIR_INFERENCE_SEED").unwrap_or(0);
    for seed in first..first + setting("TIR_INFERENCE_CASES").unwrap_or(16) {
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        make(rng).check(rng, &format!("seed {seed}"));
    }
}

#[test]
fn random_products_of_blocks_keep_their_results() {
    check_random(random_blocks);
}

#[test]
fn random_convolutions_keep_their_results() {
    check_random(random_convolution);
}

#[test]
fn each_spelling_of_nibbles_is_tiled_in_bytes_and_packed_once() {
    for spelling in 0..3 {
        let case = blocks(3, spelling, "i8", 16, [5, 48, 3]);
        for is_fixed in [true, false] {
            let steps = case
                .scheduled(&Machine::cpu(32), true, is_fixed)
                .trace()
                .to_rust();
            let are_taken = ["offset_factor", "pack_constant"].map(|it| steps.contains(it));
            assert_eq!(are_taken, [true; 2], "{}\n{steps}", case.text);
        }
        case.check(&mut Rng::with_seed(1), "nibbles");
    }
}

#[test]
fn a_strided_convolution_has_its_vectors_along_the_channels() {
    for (border, is_bytes) in [(0, false), (1, false), (1, true)] {
        let case = convolution(border, is_bytes, [3, 2, 1], 1, [16, 32, 14, 14]);
        let steps = case
            .scheduled(&Machine::cpu(32), true, true)
            .trace()
            .to_rust();
        assert!(steps.contains("[i0, i2, i3, i1]"), "{}\n{steps}", case.text);
        case.check(&mut Rng::with_seed(1), "strides");
    }
}
