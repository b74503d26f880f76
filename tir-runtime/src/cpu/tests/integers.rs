//! Narrow lanes and the instructions for them: each rule on every pair of bytes, and on the edges of wider
//! integers, with each extension and without.

use tir_core::interp::{Array, Value};
use tir_core::ir::{Number, Scalar};
use tir_core::lower::{Options, lower};
use tir_core::syntax::parse;
use tir_testing::{Fenced, Layout, interpret};

use super::super::{Build, Code, Tiers, wide};
use super::awkward;
use crate::Target;
use crate::abi::Executable;
use crate::host::Features;

/// Every tier that this CPU can run, with and without its optional extensions.
fn tiers() -> Vec<(&'static str, Tiers)> {
    let with = |target: Target, change: fn(Features) -> Features| {
        let (mut tiers, features) = (Tiers::of(&target).unwrap(), change(target.features()));
        (tiers.wide, tiers.machine) = (wide::Compiler::new(features), features.machine(1));
        target.check_available().is_ok().then_some(tiers)
    };
    let all = [
        ("baseline", with(Target::baseline(), |it| it)),
        (
            "avx2",
            with(Target::avx2(), |it| Features { vnni: false, ..it }),
        ),
        (
            "avx-vnni",
            with(Target::avx2(), |it| Features {
                vnni: has_avx_vnni(),
                ..it
            }),
        ),
        (
            "early avx512",
            with(Target::avx512(), |it| Features {
                vnni: false,
                vbmi: false,
                popcount: false,
                ..it
            }),
        ),
        ("avx512", with(Target::avx512(), |it| it)),
        ("early neon", with(Target::neon(), |_| Features::NEON)),
        ("neon", with(Target::neon(), |it| it)),
    ];
    (all.into_iter())
        .filter_map(|(name, tiers)| Some((name, tiers?)))
        .collect()
}

fn has_avx_vnni() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avxvnni");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Runs `f` of `source`, whose parameters are arrays of one dimension and end with the result. Its code for
/// AVX2 must have the instruction `wanted`.
fn check(source: &str, inputs: &[Array], result: Array, wanted: &str) {
    let module = parse(source).unwrap_or_else(|error| panic!("{source}\n{error}"));
    let arrays = [inputs, &[result]].concat();
    let args = Vec::from_iter(arrays.iter().cloned().map(Value::from));
    let (expected, _) = interpret(&module, "f", &args, &[]).unwrap();
    let expected = expected[inputs.len()].numbers();

    crate::compile_for_aarch64(&module, "f").unwrap();
    for (name, tiers) in tiers() {
        let lowered = lower(&module, "f", &Options::new(tiers.machine)).unwrap();
        let build = Build::new(&lowered.module, &tiers, true).unwrap();
        if name == "avx2" {
            has_instruction(build.emitted.iter().map(|it| &it.code), wanted, source);
        }
        let mut memory = Vec::from_iter(arrays.iter().map(|it| Fenced::new(it, Layout::Dense)));
        let addresses = memory
            .iter_mut()
            .map(|it| it.pages.bytes().as_mut_ptr() as u64);
        let slots = Vec::from_iter(addresses.chain(arrays.iter().map(|_| 1)));
        // SAFETY: each address is of as many elements as its parameter has, and the strides follow.
        unsafe { build.jit.finish(build.sites).unwrap().run(&slots, 1) }.unwrap();
        let found = memory.pop().unwrap().into_array().unwrap();
        if let Some(at) = (0..expected.len()).find(|&at| found.values()[at] != expected[at]) {
            let from = Vec::from_iter(inputs.iter().filter_map(|it| it.values().get(at)));
            let (found, expected) = (found.values()[at], expected[at]);
            panic!("{name}: [{at}] is {found:?}, not {expected:?}, from {from:?}\n{source}");
        }
    }
}

#[cfg(feature = "asm")]
pub(super) fn has_instruction<'a>(
    codes: impl Iterator<Item = &'a Code>,
    wanted: &str,
    source: &str,
) {
    let listings = codes.filter_map(|code| match code {
        Code::Wide(code) => Some(code.disassemble()),
        Code::Cranelift(..) => None,
    });
    let text = String::from_iter(listings);
    let is_met = |wish: &str| match wish.strip_prefix('!') {
        Some(unwanted) => !text.contains(unwanted),
        None => text.contains(wish),
    };
    assert!(
        wanted.split_whitespace().all(is_met),
        "wanted {wanted} for {source}\n{text}"
    );
}

#[cfg(not(feature = "asm"))]
pub(super) fn has_instruction<'a>(_: impl Iterator<Item = &'a Code>, _: &str, _: &str) {}

fn scalar(name: &str) -> Scalar {
    *(Scalar::ELEMENTS.iter().find(|it| it.to_string() == name)).unwrap()
}

/// Every pair of bytes, or of the edges of wider types, and then so many more that no vector ends with them.
fn pairs(types: [Scalar; 2], is_binary: bool) -> [Array; 2] {
    let mut rng = fastrand::Rng::with_seed(17);
    let [xs, ys] = types.map(|ty| {
        let (least, most) = ty.int_range().unwrap();
        let edges = [
            least,
            least + 1,
            -1,
            0,
            1,
            2,
            most / 2,
            most / 2 + 1,
            most - 1,
            most,
        ];
        match (ty.bytes(), is_binary) {
            (1, _) | (2, false) => {
                Vec::from_iter((least..=most).map(|it| Number::from_int(it, ty)))
            }
            _ => (edges.into_iter().map(|it| Number::from_int(it, ty)))
                .chain((0..if is_binary { 38 } else { 1014 }).map(|_| awkward(&mut rng, ty)))
                .collect(),
        }
    });
    let count = xs.len() * if is_binary { ys.len() } else { 1 } + 43;
    [
        Array::from_fn(types[0], [count], |at| xs[at % xs.len()]),
        Array::from_fn(types[1], [count], |at| ys[at / xs.len() % ys.len()]),
    ]
}

fn zeros(ty: Scalar, count: usize) -> Array {
    Array::from_fn(ty, [count], |_| Number::from_int(0, ty))
}

/// Each line is the types of `a`, `b` and the result, the formula, and what its code must have and lack.
fn each_line(table: &str, run: impl Fn([Scalar; 3], &str, [Array; 2], &str)) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (types, rest) = line.split_once(": ").unwrap();
        let (formula, wanted) = rest.split_once(" ~ ").unwrap_or((rest, ""));
        let types: [Scalar; 3] = Vec::from_iter(types.split(' ').map(scalar))
            .try_into()
            .unwrap();
        let is_binary = formula
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .any(|it| it == "b");
        run(
            types,
            formula,
            pairs([types[0], types[1]], is_binary),
            wanted,
        );
    }
}

fn elementwise(table: &str) {
    each_line(table, |[a, b, out], formula, inputs, wanted| {
        let n = inputs[0].values().len();
        let source = format!(
            "fn f(x: &[{a}; {n}], y: &[{b}; {n}], z: &mut [{out}; {n}]) {{
                let k = y[{n} - 1];
                #[vectorize] for i in 0..{n} {{ let (a, b) = (x[i], y[i]); z[i] = ({formula}) as {out}; }}
            }}"
        );
        check(&source, &inputs, zeros(out, n), wanted);
    });
}

#[test]
fn arithmetic_takes_the_narrowest_lanes() {
    elementwise(
        "u8 u8 u8: (77 * a as u32 + 150 * b as u32 + 128) >> 8 ~ vpmullw vpackuswb !vpmulld !vpaddd
        u8 u8 u8: (a as u64 * 3 + b as u64) ^ 0x1234 ~ !vpaddq
        i8 u8 i32: a as i64 * b as i64 - 7 ~ vpmullw
        i8 i8 u64: (a as u32).max(b as u32)
        u8 i8 u8: a as i32 - 100 < b as i32
        u8 u32 u8: (a as u32).wrapping_mul(k) >> 5 ~ vpmullw
        i8 u8 i8: (a as i32 >> 3) + (b as i32 >> 5) + ((a as i32) << 2) ~ !vpmovsx
        u8 u8 u8: a.wrapping_mul(b)
        i8 u8 i8: (a >> (k & 7)) ^ (a << (k & 3)) ^ (a as u8 >> (k % 8)) as i8 ~ !vpsrlvd
        u8 u8 u16: (a as u32) << (b & 7) >> (b >> 6)
        u8 u8 i16: ((a as i32 & 15) - 8) * ((b as i32 >> 4) - 8) ~ vpsrlw !vpsrad
        u8 i16 u8: (a as i32 > k as i32) as u8 + (a as i32 == k as i32 + 3) as u8 * 2 ~ !vpmovzx
        u8 u8 u8: a >> (b & 7) ^ a << (i % 4 * 2) ~ !vpmovzx
        i16 u8 i16: a >> (i % 16)
        u16 u8 u16: a + x[i / 8 * 24 % 4096 + i % 8] + y[i % 32 / 4 * 100 + i % 4] as u16
        u32 u8 u32: (a & 255) + b as u32 ~ !vpack
        u32 u16 u8: (a ^ b as u32) + 3
        u64 i16 u16: a + b as u64
        i64 u8 i8: a >> 3
        i16 i16 i16: -(a as i32) | !(b as i32)",
    );
}

#[test]
fn averages_differences_and_saturation_in_any_spelling() {
    elementwise(
        "u8 u8 u8: (a as u32 + b as u32 + 1) / 2 ~ vpavgb
        u8 u8 u8: (1 + b as i32 + a as i32) >> 1 ~ vpavgb
        u8 u8 u16: (a as usize + b as usize) / 2 ~ vpavgb
        i8 i8 i8: ((a as i32 + b as i32 + 1) >> 1) ^ ((a as i16 + b as i16) >> 1) as i32 ~ !vpmovsx
        u16 u16 u16: (a as u32 + b as u32 + 1) >> 1 ~ vpavgw
        i16 i16 i16: (a as i32 + b as i32) / 2
        u32 u32 u32: (a as u64 + b as u64) / 2 ~ !vpaddq
        u8 u8 u8: (a as i32 - b as i32).abs() ~ vpmaxub !vpmovzx
        i8 i8 i32: (a as i32 - b as i32).abs() ~ vpmaxsb
        u8 u8 u8: if a > b { a - b } else { b - a } ~ vpminub
        i8 i8 i16: if a < b { b as i16 - a as i16 } else { a as i16 - b as i16 }
        i8 u8 i32: { let d = a as i32 - b as i32; if d < 0 { -d } else { d } } ~ vpabsw
        i8 u8 i32: (a as i32).abs() + (a as i32 - 100).abs() + (3 - a as i32).abs()
        u8 u8 u8: (a as u32 + b as u32).min(255) ~ vpaddusb
        u8 u8 u8: (a as i32 - b as i32).max(0) ~ vpsubusb
        u8 u8 u8: (a as i32 - b as i32).clamp(16, 235) ~ vpsubusb
        u8 u8 u8: (a as i32 - 16).max(0) + (200 - a as i32).max(0) ~ vpsubusb
        i8 i8 i8: (a as i32 + b as i32).clamp(-128, 127) ~ vpaddsb
        i16 i16 i16: (a as i64 - b as i64).min(32767).max(-32768) ~ vpsubsw
        u8 i16 u8: (a as i32 + b as i32).clamp(0, 255) ~ vpaddsw vpackuswb
        u8 u8 u8: { let s = a as u32 + b as u32; if s > 255 { 255 } else { s as u8 } } ~ vpaddusb
        i32 u8 u8: if a < 0 { 0 } else if a >= 256 { 255 } else { a as u8 } ~ vpackssdw !vpblendvb
        i16 u8 i8: if a <= -100 { -100 } else if 90 < a { 91 } else { a as i8 }
        i16 u8 u8: if a > 300 { 44 } else { a as u8 }
        i16 u8 i8: a.clamp(-128, 127) ~ vpacksswb !vpminsw
        i32 u8 u16: a.clamp(0, 65535) ~ vpackusdw !vpminsd
        i32 u8 u8: a.clamp(10, 100)
        u32 u8 u8: a.min(255)
        u16 u8 u8: a.min(255)
        i64 u8 i16: a.clamp(-32768, 32767)
        i16 i8 u8: a as f32 * 0.01 + b as f32",
    );
}

#[test]
fn products_and_their_upper_halves() {
    elementwise(
        "u16 u16 u16: (a as u32 * b as u32) >> 16 ~ vpmulhuw
        i16 i16 i32: (a as i64 * b as i64 + (1 << 18)) >> 19 ~ vpmulhw
        i16 i16 i32: (a as i32 * b as i32 + 16384) >> 15 ~ vpmulhrsw
        i16 i16 i16: ((a as i32 * b as i32 + 16384) >> 15).clamp(-32768, 32767) ~ vpmulhrsw vpaddsw
        i16 i16 i32: (a as i32 * b as i32) >> 15 ~ vpmulhw
        i16 i16 i32: (a as i32 * b as i32 + 32768) >> 16 ~ vpmulhw
        u16 u16 u32: (a as u32 * b as u32 + 32768) >> 16 ~ vpmulhuw
        i16 i8 i16: (a as i32 * b as i32 + 64) >> 7 ~ vpmulhrsw
        u16 u8 u16: a as u32 * b as u32 / 256 ~ vpmulhuw
        u8 i16 i16: (a as i32 * b as i32) >> 9 ~ vpmulhw
        i16 i16 i16: ((a as i32 * b as i32) >> 8).clamp(-32768, 32767) ~ vpackssdw
        i16 u8 i32: a as i32 * b as i32 + a as i32 * -300 ~ vpmaddwd !vpmulld
        u32 u32 u64: a as u64 * b as u64 ~ vpmuludq !vpsllq
        i32 i32 i64: a as i64 * b as i64 ~ vpmuldq
        u32 u32 u32: { let p = a as u64 * b as u64; (p >> 32) ^ p } ~ !vpmovzxdq
        i32 i32 i32: (a as i64 * b as i64) >> 32 ~ vpmuldq !vpmovsxdq
        i32 i16 i32: (a as i64 * b as i64) >> 20",
    );
}

#[test]
fn quotients() {
    elementwise(
        "u8 u8 u8: (a as u32 * b as u32 + 127) / 255 ~ vpmulhuw !vpmuludq
        u8 u8 u32: a as u32 / 3 + a as u32 % 10 * 256 + (a / 7) as u32 * 65536
        u16 u8 u32: a as u32 / 7 + a as u32 % 1000 * 65536 ~ vpmulhuw
        u16 u8 u32: (a as u32 + 70000) / 9 + a as u32 * 1000 / 641
        i16 u8 i32: a as i32 / 10 + a as i32 % 7 * 65536 + (a as i32).rem_euclid(3) + a as i32 / 4
        i8 u8 i32: (a as i32).div_euclid(5) + a as i32 / -3
        u32 u8 u64: a as u64 / 10 + a as u64 % 7
        u8 u8 u8: (a as u32 * 255 / (b as u32).max(1)).min(255) ~ vdivps
        i8 i8 i32: a as i32 / (b as i32 | 1) + a as i32 % (b as i32 | 1) * 512 ~ vdivps
        i32 u16 i32: (a >> 8) / (b as i32 + 1) + (a >> 7) % (b as i32 + 1)",
    );
}

#[test]
fn counts_of_bits() {
    for ty in ["u8", "i8", "u16", "i16", "u32", "i32", "u64"] {
        elementwise(&format!(
            "{ty} u8 u32: a.count_ones() ~ vpshufb !popcnt
            {ty} u8 u8: a.leading_zeros() + (a as u64).count_ones() * 64 ~ !lzcnt
            {ty} u8 u16: a.trailing_zeros() ~ !tzcnt"
        ));
    }
}

#[test]
fn small_tables_are_read_by_shuffles_and_never_past_their_ends() {
    let mut rng = fastrand::Rng::with_seed(3);
    let [indices, _] = pairs([Scalar::U8; 2], false);
    let n = indices.values().len();
    for (ty, length, index, wanted) in [
        ("u8", 256, "x[i] as usize", "vpshufb"),
        ("i8", 16, "x[i] as usize >> 4", "vpshufb"),
        ("u8", 10, "x[i] as usize % 10", "vpshufb"),
        ("u8", 3, "x[i] as usize % 3", "vpshufb"),
        ("u8", 100, "(x[i] as usize).min(99)", "vpshufb"),
        ("u8", 64, "x[i] as usize / 4", "vpshufb"),
        ("u8", 1000, "984 + (x[i] & 15) as usize", "vpshufb"),
        (
            "u8",
            300,
            "x[255] as usize + (x[i] % 45) as usize",
            "vpshufb",
        ),
        (
            "u8",
            40,
            "if x[i] < 40 { x[i] as usize } else { 7 }",
            "vpshufb",
        ),
        ("i16", 128, "x[i] as usize & 127", "vpshufb"),
        ("u16", 9, "x[i] as usize % 9", "vpshufb"),
        ("u32", 16, "x[i] as usize & 15", "vpermps !vgather"),
        ("u32", 5, "x[i] as usize % 5", "vpermps !vgather"),
        ("i32", 64, "x[i] as usize & 63", ""),
        ("u64", 32, "x[i] as usize & 31", ""),
        ("u64", 2, "x[i] as usize & 1", ""),
    ] {
        let source = format!(
            "fn f(x: &[u8; {n}], table: &[{ty}; {length}], z: &mut [{ty}; {n}]) {{
                #[vectorize] for i in 0..{n} {{ if x[i] != 77 {{ z[i] = table[{index}]; }} }}
            }}"
        );
        let table = Array::from_fn(scalar(ty), [length], |_| {
            Number::from_bits(rng.u64(..), scalar(ty))
        });
        check(
            &source,
            &[indices.clone(), table],
            zeros(scalar(ty), n),
            wanted,
        );
    }
}

/// Sums of rows that hold each pair of neighbours, and the extremes of each type side by side.
#[test]
fn sums_take_several_terms_in_each_lane() {
    let table = "u8 i8 i32: a as i32 * b as i32 ~ vpmaddwd !vpmaddubsw
        i8 i8 i32: a as i32 * b as i32 ~ vpmaddwd !vpmaddubsw
        u8 u8 u32: a as u32 * b as u32 ~ vpmaddwd !vpmaddubsw
        u8 i8 i32: (a as i32 >> 1) * b as i32 ~ vpmaddubsw
        u8 i8 i32: ((a as i32 & 15) - 8) * b as i32 - ((a as i32 >> 4) - 8) * b as i32 ~ vpmaddubsw
        u8 u8 i64: (a as i64 - 3) * (b as i64 - k as i64) ~ vpmaddwd
        u8 u8 i32: (a as i32 - b as i32) * (a as i32 - b as i32) ~ vpmaddwd
        i16 i16 i64: a as i64 * b as i64 ~ vpmaddwd
        i16 u8 u64: (a as i32 * a as i32) as u64 ~ vpmaddwd
        i16 i16 i32: a as i32 * b as i32 + a as i32 ~ vpmaddwd
        u16 u16 u64: a as u64 * b as u64
        u8 u8 u32: a.abs_diff(b) as u32 ~ vpsadbw
        i8 i8 i64: (a as i64 - b as i64).abs() ~ vpsadbw
        u8 u8 u8: a.abs_diff(b)
        i8 i8 i8: a.abs_diff(b) as i8
        u8 u8 i16: a.abs_diff(b) as i16 ~ vpsadbw
        u8 u8 u16: a as u16 ~ vpsadbw
        i8 u8 i32: a as i32 ~ vpmaddubsw
        u16 u8 u32: a as u32
        u8 u8 u64: (a > b) as u64 ~ vpsadbw
        u8 i8 i32: if a > 9 { a as i32 * b as i32 } else { 0 } ~ vpmaddwd
        u8 u8 u32: (a ^ b).count_ones() ~ vpsadbw";
    each_line(table, |[a, b, out], term, mut inputs, wanted| {
        for input in &mut inputs {
            let (ty, old) = (input.values()[0].ty(), input.values().to_vec());
            let ends: [i128; 2] = ty.int_range().unwrap().into();
            *input = Array::from_fn(ty, [old.len() + 1024], |at| match at.checked_sub(1024) {
                Some(at) => old[at],
                None => Number::from_int(ends[at / if ty == a { 256 } else { 512 } % 2], ty),
            });
        }
        let n = inputs[0].values().len();
        for (width, rows) in [(333, n / 333), (16, 80), (8, 80)] {
            let source = format!(
                "fn f(x: &[{a}; {n}], y: &[{b}; {n}], z: &mut [{out}; {rows}]) {{
                    let k = y[{n} - 1];
                    for row in 0..{rows} {{
                        #[vectorize] for j in 0..{width} {{
                            let (a, b) = (x[row * {width} + j], y[row * {width} + j]);
                            z[row] += {term};
                        }}
                    }}
                }}"
            );
            check(
                &source,
                &inputs,
                zeros(out, rows),
                if width > 16 { wanted } else { "" },
            );
        }
    });
}

#[test]
fn short_sums_in_each_lane() {
    for (a, b, depth, stride, term, wanted) in [
        ("u8", "i8", 4, 4, "A * B", "vpmaddwd !vpmaddubsw"),
        ("i8", "i8", 4, 4, "A * B", "vpmaddwd !vpmaddubsw"),
        ("i8", "u8", 4, 4, "A * ((B & 15) - 8)", "vpmaddubsw"),
        ("i16", "i16", 2, 2, "A * B", "vpmaddwd"),
        (
            "u8",
            "u8",
            2,
            2,
            "(A - 128) * (B - y[j] as i32)",
            "vpmaddwd",
        ),
        ("i16", "i16", 2, 1, "A * B", "vpmaddwd"),
        ("u8", "u8", 4, 4, "B", "vpmaddubsw"),
        ("u8", "u8", 4, 4, "(A - B).abs()", ""),
        ("u16", "i16", 2, 2, "A * B", ""),
    ] {
        let [y, _] = pairs([scalar(b); 2], b.ends_with("16"));
        let [x, _] = pairs([scalar(a); 2], a.ends_with("16"));
        let (m, n) = (x.values().len(), y.values().len());
        let (rows, columns) = (64, 75);
        let term = term
            .replace('A', &format!("(x[{depth} * row + q] as i32)"))
            .replace('B', &format!("(y[{stride} * j + q] as i32)"));
        let columns = columns.min((n - depth) / stride);
        let source = format!(
            "fn f(x: &[{a}; {m}], y: &[{b}; {n}], z: &mut [i32; {rows} * {columns}]) {{
                for row in 0..{rows} {{
                    #[vectorize] for j in 0..{columns} {{
                        for q in 0..{depth} {{ z[row * {columns} + j] += {term}; }}
                    }}
                }}
            }}"
        );
        check(&source, &[x, y], zeros(Scalar::I32, rows * columns), wanted);
    }
}

const TYPES: [&str; 10] = [
    "u8", "i8", "u16", "i16", "u32", "i32", "i32", "u32", "u64", "i64",
];

/// In a form, `A` and `B` are formulas of the type `T`, `C` is a constant and `S` an amount to shift by.
const FORMS: &[&str] = &[
    "A + B",
    "A + B",
    "A - B",
    "A * B",
    "A * B",
    "A * C",
    "A + C",
    "C - A",
    "A & B",
    "A | B",
    "A ^ B",
    "A & C",
    "A >> S",
    "A >> S",
    "A << S",
    "!A",
    "A.min(B)",
    "A.max(B)",
    "A.min(C)",
    "A.max(C)",
    "A.max(C).min(C)",
    "A / (C | 1).max(2)",
    "A % (C | 1).max(2)",
    "A.div_euclid(7)",
    "A / (B & 63).max(1)",
    "A >> (B & 7)",
    "A << (B & 7)",
    "A.abs_diff(B) as T",
    "A.saturating_add(B)",
    "A.saturating_sub(B)",
    "A.count_ones() as T",
    "A.leading_zeros() as T",
    "(A + B + 1) >> 1",
    "(A + B) / 2",
    "(A * B) >> S",
    "(A * B + (1 << S >> 1)) >> S",
    "if A < B { A } else { B }",
    "if a as T > C { B } else { A }",
    "if A <= k as T { C } else { B }",
    "{ let v = A; if v > C { C } else { v } }",
    "{ let v = A; if v < C { C } else { v } }",
    "{ let (p, q) = (A, B); if p < q { q - p } else { p - q } }",
    "(A == B) as T",
    "A as f32 as T",
];

fn random_formula(rng: &mut fastrand::Rng, ty: &str, depth: u32) -> String {
    let other = TYPES[rng.usize(..TYPES.len())];
    match rng.u8(..8) {
        _ if depth == 0 => {
            return format!("({} as {ty})", ["a", "b", "a", "b", "k"][rng.usize(..5)]);
        }
        0 => return format!("({} as {ty})", random_formula(rng, other, depth)),
        1 => return random_formula(rng, ty, 0),
        _ => {}
    }
    const CONSTANTS: [i64; 12] = [0, 1, 3, 15, 100, 127, 128, 255, -128, 32767, -32768, 65535];
    let constant = Number::from_int(CONSTANTS[rng.usize(..12)].into(), scalar(ty)).to_int();
    let shift = [1, 4, 7, 8, 15, 16, 17, 31, 32][rng.usize(..9)] % scalar(ty).bits();
    let form = FORMS[rng.usize(..FORMS.len())];
    let part = |letter: char| match letter {
        'A' | 'B' => random_formula(rng, ty, depth - 1),
        'C' => format!("({constant}_{ty})"),
        'S' => shift.to_string(),
        'T' => ty.into(),
        _ => letter.into(),
    };
    format!("({})", String::from_iter(form.chars().map(part)))
}

/// `TIR_INTEGER_CASES=n` tries so many.
#[test]
fn random_formulas() {
    let count = std::env::var("TIR_INTEGER_CASES").map_or(30, |it| it.parse().unwrap());
    for seed in 0..count {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let [a, b, ty, out] = [4, 6, 10, 10].map(|choices| TYPES[rng.usize(..choices)]);
        let (depth, n) = (rng.u32(1..4), [16, 45, 64, 147][rng.usize(..4)]);
        let formula = random_formula(rng, ty, depth);
        let statement = match rng.u8(..6) {
            0 | 1 => format!("z[0] += {formula} as {out};"),
            2 => format!("if a != 1 {{ z[0] -= {formula} as {out}; }}"),
            _ => format!("z[i] = {formula} as {out};"),
        };
        let source = format!(
            "fn f(x: &[{a}; {n}], y: &[{b}; {n}], z: &mut [{out}; {n}]) {{
                let k = y[0] as i32 * x[0] as i32;
                #[vectorize] for i in 0..{n} - (k & {}) as usize {{ let (a, b) = (x[i], y[i]); {statement} }}
            }}",
            seed & 2
        );
        let inputs = [a, b].map(|ty| Array::from_fn(scalar(ty), [n], |_| awkward(rng, scalar(ty))));
        check(&source, &inputs, zeros(scalar(out), n), "");
    }
}
