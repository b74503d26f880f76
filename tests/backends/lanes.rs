//! What narrow machines must work around: interleaved channels, masks on small elements, and indices of 64 bits.

use tir::Machine;
use tir::ir::Scalar;
use tir::schedule::Schedule;
use tir_core::interp::{Array, Value};
use tir_testing::{array, zeros};

use crate::harness::{LENGTHS, Program, program};

fn automatic(source: &str) -> Program {
    program(source).scheduled(|s| s.auto(&Machine::cpu(32)))
}

fn of_fixed_length(source: &str, length: i64) -> Program {
    automatic(&source.replace("<N>", "").replace('N', &length.to_string()))
}

#[test]
fn channels_that_take_the_same_steps() {
    let bodies = [
        "for i in 0..N { p[[i, 0]] += by[0]; p[[i, 1]] += by[1]; p[[i, 2]] += by[2]; }",
        // The channels share a constant that differs from lane to lane.
        "for i in 0..N.min(5) { for c in 0..3 { p[[i, c]] += i as T; } }",
        "for i in 0..N { for c in 0..3 { p[[i, c]] += (i % 8) as T; } }",
        // Each channel takes another's value.
        "for i in 0..N { let (a, b, c) = (p[[i, 0]], p[[i, 1]], p[[i, 2]]); p[[i, 0]] = b + 1 as T; p[[i, 1]] = c + 2 as T; p[[i, 2]] = a + 3 as T; }",
        "for i in 0..N { p[[i, 0]] += 1 as T; p[[i, 1]] += p[[i, 0]]; p[[i, 2]] += p[[i, 1]]; }",
        "for i in 0..N { let s = q[[i, 1]]; p[[i, 2]] *= s; p[[i, 0]] *= s; p[[i, 1]] *= s; }",
        // The loads are overwritten before the stores that use them.
        "for i in 0..N {
             let (a, b, c) = (q[[i, 0]], q[[i, 1]], q[[i, 2]]);
             q[[i, 1]] = 7 as T;
             p[[i, 0]] = a + 1 as T; p[[i, 1]] = b + 2 as T; p[[i, 2]] = c + 3 as T;
         }",
        "for i in 0..N {
             p[[i, 0]] = if q[[i, 0]] > by[0] { p[[i, 0]] } else { 1 as T };
             p[[i, 1]] = if q[[i, 1]] > by[1] { p[[i, 1]] } else { 2 as T };
             p[[i, 2]] = if q[[i, 2]] > by[2] { p[[i, 2]] } else { 3 as T };
         }",
        "let (mut a, mut b, mut c) = (by[0], by[1], by[2]);
         for i in 0..N { a += p[[i, 0]] * q[[i, 0]]; b += p[[i, 1]] * q[[i, 1]]; c += p[[i, 2]] * q[[i, 2]]; }
         by[0] = a; by[1] = b; by[2] = c;",
        "for i in 0..N { by[0] = by[0].max(p[[i, 2]] - q[[i, 0]]); by[1] = by[1].max(p[[i, 1]] - q[[i, 1]]); by[2] = by[2].max(p[[i, 0]] - q[[i, 2]]); }",
        "for i in 0..N { for c in 0..3 { by[c] += p[[i, c]]; } }",
        "for i in 0..N { for a in 0..3 { for b in 0..=a { by[a - b] += p[[i, a]] * q[[i, b]]; } } }",
        "for i in 0..N { by[0] += p[[i, 0]]; by[1] = by[1].min(q[[i, 1]]); by[2] = by[2].max(by[0]); }",
    ];
    for (body, ty) in bodies
        .iter()
        .flat_map(|it| ["u8", "i16", "f32"].map(|ty| (it, ty)))
    {
        let source = format!(
            "fn f<N>(p: &mut Buffer<{ty}, N, 3>, q: &mut Buffer<{ty}, N, 3>, by: &mut Buffer<{ty}, 3>) {{ {body} }}"
        );
        automatic(&source.replace('T', ty)).agrees(&[&[0], &[5], &[131], &[300]]);
    }
}

#[test]
fn channels_that_add_their_position() {
    let source = "fn f(x: &Buffer<i64, 4, 5, 2>, y: &mut Buffer<i64, 4, 5, 2>) {
        for i in 0..4 { #[vectorize] for j in 0..5 { #[unroll] for h in 0..2 {
            y[[i, j, h]] = (if h > i - 2 { x[[i, j, h]] } else { 0 }) + j;
        } } }
    }";
    program(source).agrees(&[&[]]);
}

#[test]
fn rows_side_by_side_carry_their_last_elements() {
    for length in [2, 3, 5, 6, 7, 63] {
        let source = format!(
            "fn f<N>(x: &mut Buffer<i32, N, {length}>) {{
                 for (i, j) in grid(N, {length}) {{ if j > 1 {{ x[[i, j]] = 3 * x[[i, j - 1]] - x[[i, j - 2]]; }} }}
             }}"
        );
        let jammed = program(&source).scheduled(|s| {
            let (i, j) = (s.get_loop(0)?, s.get_loop(1)?);
            let [_, rows] = s.split(i, [None, Some(4)])?;
            s.reorder([j, rows])?;
            s.unroll(rows)
        });
        jammed.agrees(&[&[3], &[9]]);
    }
}

#[test]
fn few_sums_of_many_terms() {
    for (columns, length) in [(2, 203), (8, 64), (8, 203), (16, 203)] {
        let source = format!(
            "fn f<N>(x: &Buffer<f32, N, {columns}>, sums: &mut Buffer<f32, {columns}>) {{
                 for i in 0..N {{ for c in 0..{columns} {{ sums[c] += x[[i, c]] * x[[i, c]]; }} }}
             }}"
        );
        automatic(&source).agrees(LENGTHS);
        of_fixed_length(&source, length).agrees(&[&[]]);
    }
}

#[test]
fn small_elements_under_a_mask_up_to_the_ends_of_their_buffer() {
    for ty in ["u8", "i16"] {
        let source = format!(
            "fn f<N>(x: &Buffer<{ty}, N>, y: &mut Buffer<{ty}, N>) {{
                 #[vectorize]
                 for i in 0..N {{
                     let mut near: {ty} = 0;
                     if x[i] > 1 {{
                         for d in -5..6 {{ if 0 <= i + d && i + d < N {{ near += x[i + d]; }} }}
                     }}
                     y[i] = near;
                 }}
             }}"
        );
        program(&source).agrees(&[&[0], &[3], &[32], &[64], &[131], &[4200]]);
        of_fixed_length(&source, 96).agrees(&[&[]]);
    }
}

/// Runs of numbers that all fit 32 bits, and then some among them that do not.
fn around_the_limits() -> Vec<f64> {
    let edges = [
        2f64.powi(24),
        2f64.powi(31),
        2f64.powi(32),
        2f64.powi(63),
        2f64.powi(64),
        f64::INFINITY,
        f64::NAN,
    ];
    let odd = edges
        .iter()
        .flat_map(|&it| [it, -it, it - 1.0, -it - 1.0, it * (1.0 - 1e-7), it + 1.0]);
    let small = || (0..19).map(|at| f64::from(at * at) * 3.7 - 40.9);
    small()
        .chain(odd.flat_map(|it| small().chain([it])))
        .collect()
}

#[test]
fn floats_to_long_integers_and_back() {
    let formulas = [
        "x[i] as i64",
        "x[i] as u64 as i64",
        "(x[i] as u64).min(1279) as i64",
        "(x[i] as u32).clamp(3, 900) as i64",
        "(x[i] as i64).clamp(-7, 300)",
        "(x[i].max(-20.5) as i64).clamp(-7, 300)",
        "(x[i] as i64).clamp(0, 16777217)",
        "(x[i].clamp(-3.0, 1e9) as i64).min(70000) + 1",
        "x[i].max(0.0).min(255.0) as u64 as i64",
        "(x[i] as i64 + 1) as F as i64",
        "(x[i] as u64 + 1) as F as u64 as i64",
        "(x[i] as i32 as i8 as F + x[i] as i32 as u16 as F) as i64",
    ];
    let numbers = around_the_limits();
    for (formula, ty) in formulas
        .iter()
        .flat_map(|it| [Scalar::F32, Scalar::F64].map(|ty| (it, ty)))
    {
        let source = format!(
            "fn f<N>(x: &Buffer<F, N>, y: &mut Buffer<i64, N>) {{ #[vectorize] for i in 0..N {{ y[i] = {formula}; }} }}"
        );
        let x = Array::from_fn(ty, [numbers.len()], |at| numbers[at].into());
        let source = source.replace('F', &ty.to_string());
        program(&source).agrees_on([vec![x.into(), zeros(Scalar::I64, [numbers.len()])]]);
    }
}

#[test]
fn long_integers_are_rounded_to_floats_once() {
    // Each is a tie for an `f32` or an `f64`, or just beside one.
    let ties = (24..64).flat_map(|top| [24, 53].map(|digits| 1_u64 << top | 1 << top >> digits));
    let near =
        Vec::from_iter(ties.flat_map(|it| [it - 1, it, it + 1, it + 2048, it.wrapping_neg(), !it]));
    for (from, to) in [
        ("i64", Scalar::F32),
        ("u64", Scalar::F32),
        ("i64", Scalar::F64),
        ("u64", Scalar::F64),
    ] {
        let source = format!(
            "fn f<N>(x: &Buffer<u64, N>, y: &mut Buffer<{to}, N>) {{ #[vectorize] for i in 0..N {{ y[i] = x[i] as {from} as {to}; }} }}"
        );
        let x = (0..24).chain(near.iter().copied());
        program(&source).agrees_on([vec![array(x), zeros(to, [24 + near.len()])]]);
    }
}

#[test]
fn windows_that_start_at_data_are_checked_to_their_ends() {
    let forwards_and_back = [("at[r] + i", [-1, 28]), ("at[r] + 36 - i", [-1, 28])];
    for (index, bad) in forwards_and_back {
        let windows = program(&format!(
            "fn f<R>(x: &Buffer<f32, 64>, at: &Buffer<i64, R>, y: &mut Buffer<f32, 37>) {{
                 for i in 0..37 {{ for r in 0..R {{ y[i] += x[{index}]; }} }}
             }}"
        ))
        .scheduled(|s: &mut Schedule| {
            let lanes = s.get_loop(0)?;
            s.vectorize(lanes)
        });
        let with = |last: i64| -> Vec<Value> {
            let x = Array::from_fn(Scalar::F32, [64], |at| (at as f64).into());
            vec![x.into(), array([0, 13, last]), zeros(Scalar::F32, [37])]
        };
        for start in bad.into_iter().chain([i64::MAX - 3, i64::MIN + 3]) {
            windows.faults(with(start), "out of bounds", with(27));
        }
    }
}
