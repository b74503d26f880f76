//! Bad indices, divisors and allocations give errors, and checks never add one.

use tir::ir::{Scalar, StmtKind};
use tir_core::ext::*;
use tir_core::interp::Value;
use tir_testing::{array, zeros};

use crate::harness::{Program, program, program_of};

const MARKS: [&str; 3] = ["", "#[vectorize]", "#[parallel]"];

fn floats(len: usize) -> Value {
    array((0..len).map(|at| at as f32))
}

/// A loop over `y`, which reads an `x` of another length.
fn copying(mark: &str, body: &str) -> Program {
    program(&format!(
        "fn f<N, M>(x: &Buffer<f32, N>, y: &mut Buffer<f32, M>, shift: i64) {{ {mark} for i in 0..M {{ {body} }} }}"
    ))
}

fn lengths(x: usize, y: usize, shift: i64) -> Vec<Value> {
    vec![floats(x), zeros(Scalar::F32, [y]), shift.into()]
}

#[test]
fn a_bad_gathered_index_names_the_buffer_and_the_values() {
    for mark in MARKS {
        let kernel = program(&format!(
            "fn f<N, M>(table: &Buffer<f32, N>, at: &Buffer<i64, M>, out: &mut Buffer<f32, M>) {{
                {mark} for i in 0..M {{ out[i] = table[at[i]]; }}
            }}"
        ));
        let with = |position, index| {
            let at = (0..37).map(|at| if at == position { index } else { at % 5 });
            vec![floats(5), array::<i64>(at), zeros(Scalar::F32, [37])]
        };
        for (position, index) in [(3, 5), (36, -1), (20, i64::MIN)] {
            let message = format!(
                "index {index} is out of bounds for dimension 0 of `table`, whose length is 5"
            );
            kernel.faults(with(position, index), &message, with(position, 4));
        }
    }
}

#[test]
fn each_dimension_is_checked_on_its_own() {
    let kernel = program("fn f(x: &mut Buffer<f32, 4, 4>, j: i64) { x[[0, j]] = 1.0; }");
    let with = |j: i64| vec![zeros(Scalar::F32, [4, 4]), j.into()];
    kernel.faults(
        with(4),
        "index 4 is out of bounds for dimension 1 of `x`",
        with(3),
    );
}

#[test]
fn a_linear_check_leaves_its_loop() {
    for mark in MARKS {
        let kernel = copying(mark, "y[i] = x[2 * i + 1];").runs_as_marked();
        kernel.faults(
            lengths(39, 20, 0),
            "index 39 is out of bounds for dimension 0 of `x`",
            lengths(40, 20, 0),
        );
        kernel.agrees_on([lengths(0, 0, 0)]);
    }
}

#[test]
fn a_shift_by_data_is_tested_once() {
    let kernel = copying("#[vectorize]", "y[i] = x[i + shift];").runs_as_marked();
    for shift in [-1, 11, i64::MAX - 5, i64::MIN] {
        kernel.faults(
            lengths(30, 20, shift),
            "is out of bounds for dimension 0 of `x`",
            lengths(30, 20, 10),
        );
    }
    kernel.agrees_on([lengths(3, 0, i64::MAX)]);
}

#[test]
fn a_check_stays_behind_its_guards() {
    let bodies = [
        "if shift > 0 { y[i] = x[i]; }",
        "if i < 2 { y[i] = x[i]; }",
        "if y[i] > 0.0 { y[i] = x[i]; }",
        "y[i] = if shift > 0 && x[i] > 0.0 { x[i + 1] } else { 1.0 };",
        "for k in 0..shift { y[i] += x[i + k]; }",
        "if shift != 0 { y[i] = (i / shift) as f32; }",
    ];
    for body in bodies {
        copying("#[vectorize]", body).agrees_on([lengths(2, 20, 0), lengths(25, 20, 2)]);
    }
    copying("", "if i == N { return; } y[i] = x[i];").agrees_on([lengths(2, 20, 0)]);
}

#[test]
fn a_row_that_is_looked_up_is_checked_once() {
    let kernel = program(
        "fn f<V, E, T>(table: &Buffer<f32, V, E>, ids: &Buffer<i32, T>, out: &mut Buffer<f32, T, E>) {
            for t in 0..T { #[vectorize] for e in 0..E { out[[t, e]] = table[[ids[t] as i64, e]]; } }
        }",
    );
    let with = |width, id| {
        vec![
            zeros(Scalar::F32, [3, width]),
            array([0, id]),
            zeros(Scalar::F32, [2, width]),
        ]
    };
    kernel.runs_as_marked().faults(
        with(20, 3),
        "index 3 is out of bounds for dimension 0 of `table`",
        with(0, 3),
    );
}

#[test]
fn ranges_that_are_read_from_memory() {
    let kernel = program(
        "fn f<R, N>(ends: &Buffer<i64, R, 2>, x: &Buffer<f32, N>, y: &mut Buffer<f32, R>) {
            for r in 0..R { #[vectorize] for p in ends[[r, 0]]..ends[[r, 1]] { y[r] += x[p]; } }
        }",
    );
    let with = |start: i64, end| {
        vec![
            tir_core::interp::Array::from_values([1, 2], [start, end]).into(),
            floats(40),
            zeros(Scalar::F32, [1]),
        ]
    };
    let kernel = kernel.runs_as_marked();
    kernel.faults(with(3, 41), "index 40 is out of bounds", with(3, 40));
    kernel.faults(with(i64::MAX - 3, i64::MAX), "", with(90, 50));
}

#[test]
fn a_zero_divisor_and_an_overflowing_quotient() {
    for (mark, operator) in MARKS.into_iter().zip(["/", "%", "/"]) {
        let kernel = program(&format!(
            "fn f<N>(a: &Buffer<i32, N>, b: &mut Buffer<i32, N>) {{ {mark} for i in 0..N {{ b[i] = a[i] {operator} b[i]; }} }}"
        ));
        let with = |a, b| vec![array([7, 7, a]), array([1, 2, b])];
        kernel.faults(with(9, 0), "attempt to divide 9 by zero", with(9, -1));
        kernel.faults(with(i32::MIN, -1), "overflows i32", with(i32::MIN, 1));
    }
}

#[test]
fn an_absurd_allocation() {
    for mark in ["", "#[parallel]"] {
        let kernel = program(&format!(
            "fn f(y: &mut Buffer<f32, 2>, n: i64, at: i64) {{
                {mark} for i in 0..2 {{
                    let mut t = alloc::<f32>([n, n, n]);
                    t[[at, at, at]] = 1.0;
                    y[i] = t[[at, at, at]];
                }}
            }}"
        ));
        let with = |n: i64| vec![zeros(Scalar::F32, [2]), n.into(), 1i64.into()];
        for n in [60_000, 1 << 22, 1 << 40] {
            kernel.faults(with(n), "cannot allocate", with(2));
        }
    }
}

#[test]
fn unbounded_recursion() {
    let kernel = program("fn f(n: i64) -> i64 { if n == 0 { return 0; } f(n - 1) + 1 }");
    kernel.faults(vec![(-1i64).into()], "1000", vec![100i64.into()]);
}

#[test]
fn a_users_assertion_is_kept_and_then_relied_on() {
    let kernel = program(
        r#"fn f<N, M>(x: &Buffer<f32, N>, y: &mut Buffer<f32, M>, shift: i64) {
            assert!(M <= N, "too short");
            for i in 0..M { y[i] = x[i]; }
        }"#,
    );
    let mut checks = 0;
    kernel
        .lowered(32)
        .unwrap()
        .entry()
        .body
        .visit(|stmt| checks += usize::from(matches!(stmt.kind(), StmtKind::Assert(_))));
    assert_eq!(checks, 1);
    kernel.faults(lengths(3, 4, 0), "too short", lengths(4, 4, 0));
}

#[test]
fn a_false_hint_gives_an_error_and_no_stray_access() {
    let kernel = copying(
        "",
        "#[block] { reads(x[0]); writes(y[0]); y[i] = x[i + 1]; }",
    );
    kernel.faults(
        lengths(9, 9, 0),
        "index 9 is out of bounds",
        lengths(10, 9, 0),
    );
}

#[test]
fn overflow_does_not_defeat_a_proof() {
    // With wrapping, the guard would hold for `i` = 4, and the index would be far outside.
    let kernel = program(
        "#[index(i64)] fn f<N, M>(x: &Buffer<f32, N>, y: &mut Buffer<f32, M>, shift: i64) {
            for i in 0..M { if i * N * N * N * N * N * N < N { y[i] = x[i * N * N * N * N * N]; } }
        }",
    );
    kernel.faults(lengths(1 << 11, 5, 0), "overflow", lengths(3, 5, 0));
}

#[test]
fn a_comparison_with_a_far_constant_is_no_overflow() {
    // The language keeps such a constant as data, but a pass may see through that.
    let module = tir::syntax::parse(
        "fn f<N>(y: &mut Buffer<i32, N>) {
            #[vectorize] for i in 0..N { if i + 1 < 7777 { y[i] += 1; } if 7777 <= 2 * i { y[i] *= 3; } }
        }",
    );
    let func = module.unwrap().entry().unwrap().clone();
    for far in [i64::MAX, i64::MIN, 1 << 62] {
        let with_far = |it: &tir::ir::Expr| {
            it.replace(&mut |it| (it.as_int() == Some(7777)).then(|| far.into()))
        };
        let func = func.with_body(func.body.map_exprs(&mut |it| with_far(it)));
        program_of(func.into()).agrees(&[&[0], &[37]]);
    }
}

#[test]
fn strided_loads_that_share_vectors_wait_for_their_checks() {
    for stride in 2..=4 {
        let loops: String = (0..stride)
            .map(|phase| {
                format!("#[vectorize] for i in 0..8 {{ y[{phase} * 8 + i] = x[{stride} * i + {phase}]; }}")
            })
            .collect();
        let kernel = program(&format!(
            "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, 32>) {{ {loops} }}"
        ));
        let with = |length| vec![floats(length), zeros(Scalar::F32, [32])];
        kernel.faults(with(8 * stride - 1), "out of bounds", with(8 * stride));
    }
}
