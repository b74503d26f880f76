//! Indices that are out of bounds for every size.

use tir_core::syntax::{parse, print};

use super::round_trip;

fn kernel(body: &str) -> String {
    format!(
        "fn f<H, W>(a: &Buffer<f32, H, W>, b: &mut Buffer<f32, H, W>, v: &[f32], n: i64) {{\n{body}\n}}"
    )
}

#[test]
fn they_are_errors_at_the_access() {
    for (body, access, reason) in [
        (
            "b.compute(|y, x| a[[y, x]] + a[[y, x + 1]]);",
            "a[[y, x + 1]]",
            "x + 1 is out of bounds for every size: it reaches W,",
        ),
        (
            "for (y, x) in grid(H, W) { let up = y - 1; b[[y, x]] = a[[up, x]]; }",
            "a[[up, x]]",
            "it reaches -1, and dimension 0 of `a`",
        ),
        (
            "for x in 0..=W { b[[0, x]] = 0.0; }",
            "b[[0, x]]",
            "dimension 1 of `b` has length W",
        ),
        (
            "b[[0, 0]] = v[v.len()];",
            "v[v.len()]",
            "dimension 0 of `v`",
        ),
        (
            "for x in (0..W).rev() { b[[0, x]] = a[[0, W - x]]; }",
            "a[[0, W - x]]",
            "it reaches W",
        ),
        (
            "for y in 0..H { for x in 0..y + 1 { b[[x + 1, 0]] = 0.0; } }",
            "b[[x + 1, 0]]",
            "it reaches H",
        ),
        (
            "b.compute(|y, x| (0..3).map(|k| a[[y, x + k]]).sum());",
            "a[[y, x + k]]",
            "it reaches W + 1",
        ),
        (
            "let mut t = [0.0; 4]; for i in 0..5 { t[i] = v[0]; }",
            "t[i]",
            "it reaches 4",
        ),
        (
            "for x in 0..W { b[[0, x]] = a[[0, x + 1]]; if n > 0 { continue; } }",
            "a[[0, x + 1]]",
            "it reaches W",
        ),
    ] {
        let text = kernel(body);
        let error = parse(&text).unwrap_err();
        assert!(error.message().contains(reason), "{error}");
        assert_eq!(&text[error.location().unwrap().bytes.clone()], access);
        // Such IR can still be made, and printed.
        let deferred = round_trip(&format!("#[defer_checks] {text}"));
        assert!(print(&deferred).contains("#[defer_checks]"));
    }
}

#[test]
fn a_program_that_can_run_is_accepted() {
    for body in [
        "for x in 0..W - 1 { b[[0, x]] = a[[0, x + 1]]; }",
        "for x in 0..W { b[[0, x]] = v[x + 1]; }",
        "for x in 0..W { b[[0, x]] = a[[0, 2 * x]]; }",
        "for x in 0..W { b[[0, x]] = a[[0, x + n]]; }",
        "for y in 1..H { for x in 0..W { b[[y, x]] = a[[y, x + 1]]; } }",
        "for _ in 0..n { b[[0, W]] = 0.0; }",
        "b.compute(|y, x| if x + 1 < W { a[[y, x + 1]] } else { 0.0 });",
        "b.compute(|y, x| select(x > 0, a[[y, x - 1]], 0.0));",
        "for x in 0..W { if x + 1 < W && a[[0, x + 1]] > 0.0 { b[[0, x]] = 1.0; } }",
        "for x in 0..W { b[[0, x]] = a[[0, x + 1]]; if n > 0 { return; } }",
        "for x in 0..W { b[[0, x]] = a[[0, x + 1]]; if n > 0 { break; } }",
        "for x in 0..W { if n > 0 { continue; } b[[0, x]] = a[[0, x + 1]]; }",
        "if n > 0 { return; } b[[0, W]] = 0.0;",
        "b[[0, 0]] = (0..W).any(|x| a[[0, x + 1]] > 0.0) as u8 as f32;",
        "for x in 0..W + 1 { 'b: { guard(x < W); b[[0, x]] = 0.0; } }",
    ] {
        let module = round_trip(&kernel(body));
        assert!(!print(&module).contains("#[defer_checks]"), "{body}");
    }
}

#[test]
fn a_helper_may_guard_a_constant_argument() {
    round_trip(
        "#[private] fn at(x: &[f32; 4], i: usize) -> (f32,) { for _ in 0..2 { if i > 3 { return (0.0,); } } (x[i],) }
         fn f(x: &[f32; 4]) -> f32 { at(x, 7).0 }",
    );
}
