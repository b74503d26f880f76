//! Floats give Rust's bits, except in the running sum of a reduction.

use tir::ir::{ExprKind, Math, Scalar};
use tir::schedule::Schedule;
use tir::{Machine, Result, syntax};
use tir_core::ext::*;
use tir_core::interp::{Array, Value};
use tir_testing::{Layout, array, run, zeros};

use crate::harness::{Program, TARGETS, program};

fn automatically(s: &mut Schedule) -> Result<()> {
    s.auto(&Machine::cpu(32))
}

/// Floats whose products round.
fn fractions(shape: &[usize], seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_fn(Scalar::F32, shape, |_| (random.f64() * 4.0 - 2.0).into()).into()
}

fn fuses(kernel: &Program) -> bool {
    let is_fused = |node: &tir::ir::Expr| matches!(node.kind(), ExprKind::Math(Math::Fma, _));
    let lowered = kernel.lowered(32).unwrap();
    (lowered.module.funcs.iter()).any(|func| func.body.any_expr(|expr| expr.any(is_fused)))
}

fn over_arrays(attribute: &str, body: &str) -> Program {
    program(&format!(
        "{attribute} pub fn f<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {{ {body} }}
        #[private] #[strict]
        fn exact_dot(a: &[f32], b: &[f32]) -> f32 {{ let mut s = 0.0; for i in 0..a.len() {{ s += a[i] * b[i]; }} s }}
        #[private]
        fn dot(a: &[f32], b: &[f32]) -> f32 {{ let mut s = 0.0; #[vectorize] for i in 0..a.len() {{ s += a[i] * b[i]; }} s }}"
    ))
}

fn agrees_on_fractions(kernel: &Program) {
    kernel.agrees_on([1, 9, 70].map(|n| (1..=3).map(|seed| fractions(&[n], seed)).collect()));
}

#[test]
fn products_are_rounded_outside_running_sums() {
    for body in [
        "y.compute(|i| a[i] * b[i] + y[i]);",
        "y.compute(|i| (a[i] * a[i] - b[i] * b[i]).abs().sqrt() + (a[i] * 10.0).fract());",
        "for i in 0..N { y[i] += a[i] * b[i]; }",
        "let t = compute([N], |i| a[i] * 0.1); y.compute(|i| t[i] - b[i]);",
        // Each step looks at the sum, so these are recurrences.
        "let mut s = 0.0; for i in 0..N { s += a[i] * b[i]; y[i] = s; }",
        "for _ in 0..3 { for i in 0..N { y[i] += a[i] * b[i]; } for i in 0..N { y[i] *= 0.3; } }",
        "for _ in 0..3 { for i in 0..N { y[i] = b[i]; y[i] -= a[i] * a[i]; } }",
        "for i in 0..N { y[(a[i].abs() * 9.0) as i64 % N] += a[i] * b[i]; }",
    ] {
        for kernel in [
            over_arrays("", body),
            over_arrays("", body).scheduled(automatically),
        ] {
            assert!(!fuses(&kernel), "{body}");
            agrees_on_fractions(&kernel);
        }
    }
}

#[test]
fn a_loop_that_a_schedule_adds_makes_no_running_sum() {
    let kernel = over_arrays("", "y.compute(|i| y[i] + a[i] * b[i]);").scheduled(|s| {
        let [i] = s.get_loops("y")?;
        let once = s.add_unit_loop(i)?;
        s.split(once, [None, Some(4)]).map(|[_, _]| ())
    });
    assert!(!fuses(&kernel));
    agrees_on_fractions(&kernel);
}

#[test]
fn products_are_fused_into_running_sums() {
    for body in [
        "y.compute(|i| (0..N).map(|k| a[i] * b[k]).sum());",
        "for k in 0..N { for i in 0..N { y[i] -= a[i] * b[k]; } }",
        "let mut s = 0.0; for i in 0..N { if a[i] > 0.0 { s += a[i] * b[i]; } } y.fill(s);",
        "y.fill(dot(a, b));",
    ] {
        for kernel in [
            over_arrays("", body),
            over_arrays("", body).scheduled(automatically),
        ] {
            assert!(fuses(&kernel), "{body}");
            kernel.agrees(&[&[0], &[3], &[37]]);
        }
    }
}

#[test]
fn strict_functions_keep_rusts_order_and_roundings() {
    for (attribute, body) in [
        (
            "#[strict]",
            "y.fill(a.iter().zip(b).map(|(a, b)| a * b).sum());",
        ),
        (
            "#[strict]",
            "y.compute(|i| (0..N).map(|k| a[i] * b[k]).sum());",
        ),
        ("#[strict]", "y.fill(dot(a, b));"),
        ("", "y.fill(exact_dot(a, b));"),
    ] {
        let kernel = over_arrays(attribute, body).scheduled(automatically);
        assert!(!fuses(&kernel), "{body}");
        agrees_on_fractions(&kernel);
    }
}

#[test]
fn strict_functions_refuse_another_order() {
    let text = "#[strict] fn f(a: &Buffer<f32, 8, 8>, y: &mut Buffer<f32, 1>) {
        y.compute(|_| grid(8, 8).map(|(i, j)| a[[i, j]]).sum());
    }";
    let mut s = Schedule::new(syntax::parse(text).unwrap());
    let [_, i, j] = s.get_loops("y").unwrap();
    assert!(s.vectorize(j).is_err() && s.reorder([j, i]).is_err() && s.sum_in_blocks().is_err());
    assert!(
        s.rfactor(j, 0)
            .unwrap_err()
            .to_string()
            .contains("#[strict]")
    );
}

#[test]
fn strict_targets_never_fuse() {
    let kernel = program("fn f(a: &[f32], s: f32) -> f32 { a.iter().fold(s, |s, &a| s + a * a) }");
    let (a, start) = (1.0 + f32::EPSILON, -1.0 - 2.0 * f32::EPSILON);
    for target in TARGETS.iter() {
        let strict = kernel.compile(target.with_strict_math(true));
        let (_, result) = run(&strict, &[array([a]), start.into()], &[], Layout::Dense).unwrap();
        assert_eq!(result, Some(0f32.into()), "{target}");
    }
}

#[test]
fn partial_results_start_from_a_true_identity() {
    let filled = |value: f32, n: usize| array(vec![value; n]);
    let cases = [
        ("y[0] = y[0].max(x[i]);", f32::NAN),
        ("y[0] = y[0].min(x[i]);", f32::NAN),
        ("y[0] += x[i];", -0.0),
    ];
    for (update, value) in cases {
        let text = format!(
            "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, 2>) {{ y[1] = 0.0; for i in 0..N {{ {update} }} }}"
        );
        for n in [3, 1000, 1 << 19] {
            let kernel = program(&text).scheduled(|s| {
                s.specialize([("N", n as i64)])?;
                automatically(s)
            });
            for &target in TARGETS.iter() {
                let args = [filled(value, n), filled(value, 2)];
                let (args, _) = run(&kernel.compile(target), &args, &[], Layout::Dense).unwrap();
                let found = args[1].numbers()[0];
                assert!(
                    found == value.into() || value.is_nan() && found.to_float().is_nan(),
                    "{update} over {n} on {target} gives {found}"
                );
            }
        }
    }
}

/// The blocks must lose no term and count none twice, whatever the loops.
#[test]
fn sums_in_blocks_keep_every_term() {
    for body in [
        "y.compute(|j| (0..M).map(|i| x[[i, j]] * 2.0).sum());",
        "y.fill(grid(M, N).map(|(i, j)| x[[i, j]]).sum());",
        "for i in 0..M { for j in 0..N.min(i) { y[j] += x[[i, j]]; y[N - 1 - j] -= 1.0; } }",
        "let (mut s, mut i) = (0.0, 0); while i < M { s += x[[i, 0]]; i += 1; } y.fill(s);",
        "for i in 0..M { if i == 3000 { return; } y[0] += x[[i, 0]]; }",
        "#[vectorize] for j in 0..N { let mut s = 0.0; for i in 0..M { s += x[[i, j]]; } y[j] = s; }",
        "for i in 0..M { #[parallel] for j in 0..N { y[j] += x[[i, j]]; } }",
        "#[parallel] for p in 0..2 { for i in 0..M { for j in 0..N / 2 { y[2 * j + p] += x[[i, j]]; } } }",
    ] {
        let text =
            format!("fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {{ {body} }}");
        for schedule in [Schedule::sum_in_blocks, automatically] {
            let kernel = program(&text).scheduled(schedule);
            kernel.agrees(&[&[0, 1], &[5, 11], &[3100, 3]]);
        }
    }
}

#[test]
fn a_scaled_softmax_of_a_masked_row_is_uniform() {
    let kernel = program(
        "fn f<N>(x: &Buffer<f32, N>, scale: f32, y: &mut Buffer<f32, N>) {
            let s = compute([N], |j| x[j] * scale);
            let peak = compute([1], |_| (0..N).map(|j| s[j]).max());
            let e = compute([N], |j| (s[j] - peak[0]).exp());
            y.compute(|j| e[j] / (0..N).map(|k| e[k]).sum());
        }",
    );
    let call = |mask: f32| vec![array([mask; 16]), 0.1_f32.into(), zeros(Scalar::F32, [16])];
    (kernel.scheduled(automatically)).agrees_on([f32::MIN, -1e30, -1e12, -1e9].map(call));
}
