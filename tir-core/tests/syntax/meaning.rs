//! What the checker refuses as Rust does, and the forms that it keeps where they are Rust's too.

use tir_core::ir::{Scalar, Var, structural_equal};
use tir_core::syntax::parse;
use tir_core::te;

use super::round_trip;

fn function(body: &str) -> String {
    format!("fn f(c: bool, n: i64) -> i64 {{ {body} }}")
}

#[test]
fn a_variable_is_assigned_before_it_is_read() {
    for body in [
        "let v: i64; v",
        "let v: i64; if c { v = 1 } v",
        "let mut v: i64; if c { v = 1 } v",
        "let mut v: i64; v += 1; v",
        "let mut v; for i in 0..n { v = i; } v",
        "let mut v; while c { v = 1; } v",
        "let v; loop { if c { break; } v = 1; break; } v",
        "let v; match n { 0 => v = 1, _ => {} } v",
        "let v; if c || { v = 1; true } { v } else { 0 }",
        "let v: i64; let r = &v; 0",
    ] {
        let error = parse(&function(body)).expect_err(body);
        assert!(
            error
                .to_string()
                .contains("`v` may be read before it has a value"),
            "{error}"
        );
    }
}

#[test]
fn a_variable_may_be_assigned_later() {
    for body in [
        "let v; if c { v = 1 } else { v = 2 } v",
        "let v; if c { v = 1 } else { return 0 } v",
        "let v; if c { v = 1 } else { panic!() } v",
        "let v; match n { 0 => v = 1, 1 => unreachable!(), _ => v = 2 } v",
        "let v; loop { if c { v = 1; break; } } v",
        "let v; 'outer: loop { loop { v = n; break 'outer; } } v",
        "let mut s = 0; for i in 0..n { let v; if c { continue } else { v = i } s += v; } s",
        "let mut v; while { v = n; c } {} v",
        "let v; if c && { v = 1; true } { v } else { 0 }",
        "let v; if !(c && { v = 1; n > 0 }) { 0 } else { v }",
        "let mut v: i64; let mut stop = false; while !stop { v = 1; stop = true; } v",
        "let v; let w; (v, w) = (1, 2); v + w",
    ] {
        round_trip(&function(body));
    }
}

#[test]
fn a_test_that_cannot_fail_stays_a_reduction() {
    for (test, stops) in [
        ("x.iter().any(|&v| v > 0)", false),
        ("(1..N).all(|i| x[i - 1] <= x[i] / 2)", false),
        ("(0..N).any(|i| i + 1 < N && x[i + 1] > 0)", false),
        ("(0..N).any(|i| (0..N).all(|j| x[i] > x[j]))", false),
        ("(0..N * N + 9).any(|i| i == 5)", false),
        ("(0..1000).any(|i| i == N)", false),
        ("(0..1_000_000_000_000).any(|i| i == N)", true),
        ("(0..N).any(|i| x[i + 1] > 0)", true),
        ("(0..N).any(|i| 1 / x[i] > 0)", true),
        (
            "(0..N).any(|i| (0..N).map(|j| x[i + j]).sum::<i32>() > 0)",
            true,
        ),
    ] {
        for body in [format!("y[0] = {test};"), format!("y.compute(|_| {test});")] {
            let module = round_trip(&format!(
                "fn f<N>(x: &Buffer<i32, N>, y: &mut [bool]) {{ {body} }}"
            ));
            assert_eq!(module.to_string().contains("while"), stops, "{module}");
        }
    }
}

#[test]
fn lengths_that_cannot_wrap_are_plain_indices() {
    let text = |n: &str| {
        format!(
            "fn f<{n}>(x: &[f32; N], y: &mut [f32; N]) {{
                for i in 0..N {{
                    y[i] = x[(i + 1).min(N - 1)] + x[(N - 1 - i) / 2] + x[i.saturating_sub(2)];
                    if i > 0 && i - 1 < N / 2 {{ y[i] += x[(i - 1) % 3]; }}
                }}
            }}"
        )
    };
    structural_equal(
        &round_trip(&text("const N: usize")),
        &round_trip(&text("N")),
    )
    .unwrap();
}

#[test]
fn exact_arithmetic_that_rust_would_wrap_is_printed_as_such() {
    let body = "fn f(y: &mut [bool]) { for i in 0..9_i32 { y[i] = i * 1103515245 < 0; } }";
    assert!(
        round_trip(body)
            .to_string()
            .contains("let value = i * 1103515245")
    );
    assert!(
        round_trip(&format!("#[index(i64)] {body}"))
            .to_string()
            .starts_with("#[index(i64)]")
    );
}

#[test]
fn a_counter_that_starts_beyond_its_type_is_read_back() {
    for items in [
        "(i32::MIN..i32::MIN).rev()",
        "(i32::MAX - 9..i32::MAX).skip(20)",
    ] {
        round_trip(&format!(
            "fn f(x: &[i32], y: &mut [i32]) {{ for j in {items} {{ y[0] += j * x[0]; }} }}"
        ));
    }
}

#[test]
fn a_generic_sum_is_that_of_its_type() {
    let text = |generics: &str, ty: &str| {
        format!(
            "fn f<{generics} M, N>(x: &Buffer<{ty}, M, N>, y: &mut Buffer<{ty}, M>) -> {ty} {{
                y.compute(|i| (0..N).map(|j| x[[i, j]] * x[[i, j]]).sum());
                y.iter().sum()
            }}"
        )
    };
    let generic = round_trip(&text("T: Float,", "T"));
    for ty in [Scalar::F32, Scalar::F64, Scalar::F16, Scalar::BF16] {
        let (bound, written) = (
            generic.instantiate(&[ty], &[]).unwrap(),
            round_trip(&text("", ty.name())),
        );
        structural_equal(&bound, &written)
            .unwrap_or_else(|error| panic!("{error}\n{bound}\n{written}"));
    }
}

#[test]
fn tensor_expressions_sum_halves_in_f32() {
    let n = Var::index("N");
    let x = te::placeholder("x", Scalar::BF16, [&n]);
    let total = te::reduce("total", [1], te::Reducer::Sum, [&n], |_, k| x.at(k));
    let built = te::create_prim_func("f", [&x, &total]).unwrap();
    let temporaries = &built.root().unwrap().allocs;
    assert_eq!(
        (total.buffer().elem, temporaries[0].elem),
        (Scalar::BF16, Scalar::F32)
    );
    assert!(
        built
            .to_string()
            .contains("total_sum[v_i0] += x[v_k0] as f32;"),
        "{built}"
    );
}
