//! Helpers, and the blocks that they bring.

use super::{alike, check};

#[test]
fn the_stages_of_a_helper_become_the_callers() {
    let body = "let t = compute([M], |i| (0..N).map(|j| x[[i, j]]).sum());
        y.compute(|i| t[i] * 2.0);";
    let signature = "<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>)";
    alike(&[
        &format!("fn f{signature} {{ {body} }}"),
        &format!("#[private] fn g{signature} {{ {body} }} pub fn f{signature} {{ g(x, y); }}"),
    ]);
}

#[test]
fn a_reduction_in_a_helper_becomes_the_loops_that_one_would_write() {
    let signature = "<M, N>(w: &Buffer<f32, M, N>, x: &Buffer<f32, N>, y: &mut Buffer<f32, M>)";
    check(
        &format!(
            "#[private] fn dot<K>(a: &Buffer<f32, K>, b: &Buffer<f32, K>) -> f32 {{
                (0..K).map(|k| a[k] * b[k]).sum()
            }}
            pub fn f{signature} {{ y.compute(|i| dot(&w[[i, ..]], x)); }}"
        ),
        &["w[[i, k]] * x[k]"],
        &["spatial", "reduce", "dot("],
    );
}

#[test]
fn blocks_in_a_loop_over_time_stay() {
    check(
        "#[private] fn step<N>(a: &Buffer<f32, N>, b: &mut Buffer<f32, N>) { b.compute(|i| a[i] * 0.5); }
        pub fn f<N, T>(a: &mut Buffer<f32, N>, b: &mut Buffer<f32, N>, t: &Buffer<f32, T>) {
            for _ in 0..T { step(a, b); step(b, a); }
        }",
        &["'b_1:", "'b_2:"],
        &["step("],
    );
}

#[test]
fn an_index_outside_a_view_still_fails() {
    check(
        "#[private] fn third(x: &[f32]) -> f32 { x[2] }
        pub fn f<N, M>(x: &Buffer<f32, N>, y: &mut Buffer<f32, M>) {
            for i in 0..M.min(N) { y[i] = third(&x[..N - i]); }
        }",
        &[],
        &["third("],
    );
}

#[test]
fn a_strict_helper_stays_a_call() {
    check(
        "#[private] #[strict] fn add(a: f32, b: f32) -> f32 { a + b }
        pub fn f(x: &[f32]) -> f32 { let mut s = 0.0; for &v in x { s = add(s, v); } s }",
        &["add("],
        &[],
    );
}

#[test]
fn a_temporary_after_a_return_is_not_made_before_it() {
    check(
        "#[private] fn g<N>(y: &mut Buffer<f32, N>) {
            let t = compute([N - 2], |i| y[i + 2]);
            y[..N - 2].compute(|i| t[i]);
        }
        pub fn f<N>(y: &mut Buffer<f32, N>) { if N < 2 { return; } g(y); }",
        &[],
        &["g("],
    );
}
