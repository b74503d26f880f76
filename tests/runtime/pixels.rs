//! Interleaved channels and borders under the automatic schedule, at widths around each number of lanes.
//!
//! `TIR_PIXEL_CASES=n` tries so many random kernels, from the seed `TIR_PIXEL_SEED` on.

use fastrand::Rng;
use tir::ir::Module;
use tir::schedule::Schedule;
use tir::{ErrorKind, Kernel, Machine, RemarkKind, Target, View, ViewMut, syntax, tir};
use tir_core::ext::*;
use tir_core::interp::{Array, Value};
use tir_core::lower::{Options, lower};
use tir_testing::{Layout, Tolerance, run};

use crate::{assert_same_outputs, tiers};

/// The ways to bring a position `P` into a row of `W`. The mirrors fail in a row that is too short.
const BORDERS: &[&str] = &[
    "(P).clamp(0, W - 1)",
    "(P).max(0).min(W - 1)",
    "((P) as i32).clamp(0, W as i32 - 1) as i64",
    "(P).rem_euclid(W)",
    "(P + 9 * W) % W",
    "W - 1 - (W - 1 - (P).abs()).abs()",
    "if P < 0 { -1 - (P) } else if P >= W { 2 * W - 1 - (P) } else { P }",
];

fn pick<'a>(rng: &mut Rng, options: &[&'a str]) -> &'a str {
    options[rng.usize(..options.len())]
}

/// A kernel on images, with the channels of its source and of its result.
fn random_kernel(rng: &mut Rng) -> (String, [usize; 2]) {
    let ty = pick(rng, &["u8", "u8", "u8", "u16", "i16", "i32", "f32", "f64"]);
    let from = rng.usize(1..=4);
    let to = if rng.u8(..3) == 0 {
        rng.usize(1..=4)
    } else {
        from
    };
    let (is_flat, zero) = (rng.u8(..4) == 0, format!("(0 as {ty})"));
    let element = |name: &str, x: &str, c: &str, channels: usize| match is_flat {
        true => format!("{name}[[y, ({x}) * {channels} + {c}]]"),
        false => format!("{name}[[y, {x}, {c}]]"),
    };
    let position = pick(
        rng,
        &["x", "x", "x", "x", "2 * x", "x / 2", "W - 1 - x", "3 * x"],
    );
    let channel = match rng.u8(..6) {
        0 => format!("{} - c % {from}", from - 1),
        1 => rng.usize(..from).to_string(),
        _ => format!("c % {from}"),
    };
    let border = rng.usize(..BORDERS.len() + 3);
    let tap = |offset: &str, channel: &str| {
        let at = format!("{position} + {offset}");
        let plain = element("a", &at, channel, from);
        match BORDERS.get(border) {
            Some(border) => element("a", &border.replace('P', &at), channel, from),
            None if border == BORDERS.len() => {
                format!("(if {at} < 0 || {at} >= W {{ {zero} }} else {{ {plain} }})")
            }
            None => format!("(if {at} >= 0 && {at} < W {{ {plain} }} else {{ {zero} }})"),
        }
    };
    let inside = pick(rng, &["x", "x / 2", "W - 1 - x", "(x / 32 * 32 + x % 16)"]);
    let radius = pick(rng, &["1", "2", "r", "r", "9"]);
    let value = match rng.u8(..12) {
        8 => format!(
            "((x - {radius}).max(0)..(x + 2).min(W)).map(|u| {}).sum::<{ty}>()",
            element("a", "u", &channel, from)
        ),
        9 => format!(
            "if (x + y) % 2 == 0 {{ {} }} else {{ {} }}",
            tap("1", &channel),
            tap("-1", &channel)
        ),
        10 => format!(
            "{{ let at = (x as f32 * 0.7) as i64; {} + {} }}",
            element("a", "at", &channel, from),
            element("a", "(at + 1).min(W - 1)", &channel, from)
        ),
        0 => format!("{} * g[c]", element("a", inside, &channel, from)),
        1 => format!(
            "(0..{from}).map(|k| g[(c + k) % 4] * {}).sum::<{ty}>()",
            element("a", inside, "k", from)
        ),
        2 => format!(
            "if x == 0 || x == W - 1 {{ g[c] }} else {{ {} - {} }}",
            element("a", "x - 1", &channel, from),
            element("a", "x + 1", &channel, from)
        ),
        3 | 4 => format!(
            "(-{radius}..={radius}).map(|k| {}).sum::<{ty}>() * g[0]",
            tap("k", &channel)
        ),
        5 => format!(
            "{{ let mut s = {zero}; for k in 0..3 {{ s += g[k] * {}; }} s }}",
            tap("k - 1", &channel)
        ),
        _ => format!(
            "{} - {} + {}",
            tap(&format!("-{radius}"), &channel),
            tap("0", "0"),
            tap("1", &channel)
        ),
    };
    let (assign, written) = (
        pick(rng, &["=", "=", "+="]),
        to - usize::from(to > 1 && rng.u8(..4) == 0),
    );
    let store = format!("{} {assign} {value};", element("b", "x", "c", to));
    let store = match rng.u8(..6) {
        0 => format!("if {} > g[1] {{ {store} }}", element("a", "x", "0", from)),
        _ => store,
    };
    let body = match rng.u8(..5) {
        0 | 1 if !is_flat => format!("b.compute(|y, x, c| {value});"),
        2 => {
            let each = (0..written).map(|c| format!("{{ let c: i64 = {c}; {store} }}"));
            format!(
                "for (y, x) in grid(H, W) {{ {} }}",
                each.collect::<String>()
            )
        }
        3 => format!("for (c, y, x) in grid({written}, H, W) {{ {store} }}"),
        _ => format!("for (y, x, c) in grid(H, W, {written}) {{ {store} }}"),
    };
    let shape = |channels: usize| match is_flat {
        true => format!("{ty}, H, {{W * {channels}}}"),
        false => format!("{ty}, H, W, {channels}"),
    };
    let (a, b) = (shape(from), shape(to));
    let text = format!(
        "fn f<H, W>(a: &Buffer<{a}>, g: &[{ty}; 4], b: &mut Buffer<{b}>, row: &Buffer<u8, W>, r: i64) {{ {body} }}"
    );
    (text, [from, to])
}

/// Small whole floats, whose sums are exact in any order, and any integers.
fn arguments(
    module: &Module,
    channels: [usize; 2],
    [height, width, radius]: [usize; 3],
    rng: &mut Rng,
) -> Vec<Value> {
    let func = module.entry().unwrap();
    let image = |rank: usize, channels: usize| match rank {
        2 => vec![height, width * channels],
        _ => vec![height, width, channels],
    };
    let array = |(at, buffer): (usize, &tir::ir::Buffer)| {
        let shape = match at {
            1 => vec![4],
            3 => vec![width],
            _ => image(buffer.rank(), channels[at / 2]),
        };
        let most = if buffer.elem.is_float() { 60 } else { 1 << 16 };
        let values = Vec::from_iter((0..shape.iter().product()).map(|_: usize| rng.i64(1..most)));
        Value::from(Array::from_fn(buffer.elem, shape, |at| values[at].into()))
    };
    let arrays = func.buffers().enumerate().map(array);
    arrays.chain([(radius as i64).into()]).collect()
}

fn check(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let (text, channels) = random_kernel(rng);
    let module = syntax::parse(&text).unwrap_or_else(|error| panic!("{error}\nin {text}"));
    let plain = Kernel::compile(&module, Target::baseline()).unwrap();
    let random_sizes = |rng: &mut Rng| {
        let widest = [4, 40, 140, 300][rng.usize(..4)];
        [rng.usize(1..4), rng.usize(1..=widest), rng.usize(..5)]
    };
    for target in tiers() {
        let (target, is_fixed) = (target.with_threads(rng.usize(1..=2)), rng.u8(..3) > 0);
        let mut sizes = random_sizes(rng);
        // Now and then a row is long enough for threads to share it.
        if rng.u8(..12) == 0 {
            sizes[..2].copy_from_slice(&[1, rng.usize(33_000..40_000)]);
        }
        let mut s = Schedule::new(&module);
        if is_fixed {
            let fixed = ["H", "W", "r"].into_iter().zip(sizes.map(|it| it as i64));
            s.specialize(Vec::from_iter(fixed.take(rng.usize(2..=3))))
                .unwrap();
        }
        s.auto(&target.machine()).unwrap();
        let kernel = Kernel::compile(&s, target).unwrap();
        for _ in 0..if is_fixed { 1 } else { 6 } {
            let args = arguments(&module, channels, sizes, rng);
            let place = format!("seed {seed}, {target}, {sizes:?}, fixed: {is_fixed}\n{text}\n");
            match [&plain, &kernel].map(|kernel| run(kernel, &args, &[], Layout::Dense)) {
                [Ok(wanted), Ok(found)] => {
                    (Tolerance::Relative(0.0).compare(plain.func(), &found, &wanted))
                        .unwrap_or_else(|difference| panic!("{place}{difference}"))
                }
                outcomes => {
                    let kinds = outcomes.map(|it| it.err().map(|error| error.kind()));
                    assert_eq!(kinds, [Some(ErrorKind::Fault); 2], "{place}");
                }
            }
            sizes = random_sizes(rng);
        }
    }
}

#[test]
fn random_kernels_keep_their_results_and_their_faults() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    let first = setting("TIR_PIXEL_SEED").unwrap_or(0);
    (first..first + setting("TIR_PIXEL_CASES").unwrap_or(60)).for_each(check);
}

/// The lowered form of `body` on an image of bytes, whose width may be fixed.
fn lowered(body: &str, width: Option<i64>, vector_bytes: usize) -> Module {
    let text =
        format!("fn f<W>(a: &Buffer<u8, 8, W, 3>, b: &mut Buffer<u8, 8, W, 3>) {{ {body} }}");
    let (mut s, machine) = (
        Schedule::new(syntax::parse(&text).unwrap()),
        Machine::cpu(vector_bytes),
    );
    s.specialize(Vec::from_iter(width.map(|width| ("W", width))))
        .unwrap();
    s.auto(&machine).unwrap();
    lower(s.module(), "f", &Options::new(machine))
        .unwrap()
        .module
}

#[test]
fn an_interior_is_one_run_and_its_code_does_not_grow_with_the_width() {
    for border in BORDERS {
        let at = border.replace('P', "x + k");
        let body = format!("b.compute(|y, x, c| (-1..=1).map(|k| a[[y, {at}, c]]).max());");
        for bytes in [32, 64] {
            let nodes = [Some(1280), Some(1273), Some(100_003), None].map(|width| {
                let module = lowered(&body, width, bytes);
                let text = module.to_string();
                let is_plain_store = |line: &str| {
                    line.trim_start().starts_with("b[ramp(")
                        && line.contains(&format!(", 1, {bytes})] ="))
                };
                assert!(text.lines().any(is_plain_store), "{text}");
                module.funcs[0].body.nodes()
            });
            assert!(
                nodes.iter().all(|&nodes| nodes < 2000),
                "{border}: {nodes:?}"
            );
        }
    }
}

tir! {
    fn box_sums<H, W>(src: &Buffer<u8, H, W>, r: i64, dst: &mut Buffer<u32, H, W>) {
        dst.compute(|y, x| (-r..=r).map(|k| src[[y, (x + k).clamp(0, W - 1)]] as u32).sum());
    }

    fn smooth_rgb(src: &[u8], w: usize, h: usize, dst: &mut [u8]) {
        for y in 0..h {
            for x in 0..w {
                let (left, right) = (x.saturating_sub(1), (x + 1).min(w - 1));
                for c in 0..3 {
                    dst[(y * w + x) * 3 + c] = src[(y * w + left) * 3 + c].max(src[(y * w + right) * 3 + c]);
                }
            }
        }
    }
}

#[test]
fn a_width_and_a_radius_that_vary_keep_their_interior() {
    let assert_plain = |report: tir::Report| {
        let is_slow = |it: &tir::Remark| {
            matches!(
                it.kind,
                RemarkKind::Gathers | RemarkKind::Scatters | RemarkKind::Scalar
            )
        };
        assert!(report.loops.iter().any(|it| it.lanes > 1), "{report}");
        assert!(!report.remarks.iter().any(is_slow), "{report}");
    };
    for step in 0..20 {
        let (h, w, r) = (20 + step, 500 + 7 * step, step);
        let src = Vec::from_iter((0..h * w * 3).map(|at| (at * at % 251) as u8));
        let (plane, mut sums, mut dst) = (
            View::new(&src[..h * w], [h, w]),
            vec![0; h * w],
            vec![0; h * w * 3],
        );
        box_sums(&plane, r as i64, &mut ViewMut::new(&mut sums, [h, w])).unwrap();
        assert_eq!(
            sums[0],
            src[..=r].iter().map(|&it| u32::from(it)).sum::<u32>() + r as u32 * u32::from(src[0])
        );
        smooth_rgb(&src, w, h, &mut dst).unwrap();
        assert_eq!(dst[3 * w - 1], src[3 * w - 1].max(src[3 * w - 4]));
        if step == 19 {
            assert_plain(
                box_sums::report(&plane, r as i64, &mut ViewMut::new(&mut sums, [h, w])).unwrap(),
            );
            assert_plain(smooth_rgb::report(&src, w, h, &mut dst).unwrap());
        }
    }
}

#[test]
fn channels_that_are_updated_again_and_again_keep_their_values() {
    let bodies = [
        "y[2 * i] += x[[t, i]]; y[2 * i + 1] -= 3 * x[[t, i]];",
        "y[2 * i] += x[[t, i]]; y[2 * i + 1] ^= y[2 * i];",
        "let v = y[2 * i]; y[2 * i] = y[2 * i + 1] + x[[t, i]]; y[2 * i + 1] = v;",
        "y[2 * i] += 1; if x[[t, i]] > 0 { y[2 * i] *= 3; } y[2 * i + 1] += y[2 * i];",
        "if x[[t, i]] > 0 { y[2 * i + 1] = y[2 * i] - 1; }",
        "if x[[t, i]] < 2 { for c in 0..2 { y[2 * i + c] *= 3; } if y[2 * i + 1] > 4 { y[2 * i] = 1; } }",
    ];
    for (body, width) in bodies.iter().flat_map(|body| [(body, 37), (body, 64)]) {
        let text = format!(
            "fn f(x: &Buffer<i32, 5, {width}>, y: &mut Buffer<i32, {}>) {{
                #[vectorize] for i in 0..{width} {{ #[unroll] for t in 0..5 {{ {body} }} }}
            }}",
            2 * width
        );
        let marked = syntax::parse(&text).unwrap();
        let plain = syntax::parse(&text.replace("#[vectorize]", "")).unwrap();
        for target in tiers() {
            assert_same_outputs(&plain, &marked, target, &[vec![5, width], vec![2 * width]]);
        }
    }
}

#[test]
fn a_guard_in_which_the_position_cancels_is_tested_once() {
    let text = "fn f<N>(y: &mut Buffer<i32, N>) { for k in 0..3 { #[vectorize] for i in 0..N {
        if k < i + (1 - (i * 2 - 1).max(0)).div_floor(2) { y[i] += 1; }
    } } }";
    let marked = syntax::parse(text).unwrap();
    let plain = syntax::parse(&text.replace("#[vectorize]", "")).unwrap();
    for target in tiers() {
        assert_same_outputs(&plain, &marked, target, &[vec![37]]);
    }
}
