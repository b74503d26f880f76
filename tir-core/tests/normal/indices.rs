//! Integer data that becomes index arithmetic.

use super::{alike, bodies_alike, check, gives, keep_meaning};

#[test]
fn names_casts_and_shifts_do_not_hide_an_index() {
    let kernel = |body| {
        format!(
            "fn f(x: &[f32; 64], y: &mut [f32; 64]) {{ for i in 0..8 {{ for j in 0..8 {{ {body} }} }} }}"
        )
    };
    alike(&[
        &kernel("y[i * 8 + j] = x[j * 8 + i];"),
        &kernel(
            "let (row, column) = (i as u32 * 8, j as u8); y[(row + column as u32) as usize] = x[(j << 3) + i];",
        ),
        &kernel("let row = &mut y[i * 8..(i + 1) * 8]; let rest = &x[j * 8..]; row[j] = rest[i];"),
    ]);
}

#[test]
fn a_clamp_that_is_written_with_if_is_an_index() {
    bodies_alike(&[
        "for i in 0..N { p[i] = q[(i - 1).max(0)]; }",
        "for i in 0..N { let j = if i > 0 { i - 1 } else { 0 }; p[i] = q[j]; }",
        "for i in 0..N { let mut j = i - 1; if j < 0 { j = 0; } p[i] = q[j]; }",
    ]);
    bodies_alike(&[
        "for i in 0..N { p[i] = q[(i + 1).min(N - 1)]; }",
        "for i in 0..N { p[i] = q[if i + 1 < N { i + 1 } else { i }]; }",
    ]);
    gives(
        "for i in 0..N { p[i] = q[if i > 0 { i - 1 } else { N - 1 }]; }",
        &["else"],
        &[],
    );
}

#[test]
fn an_unsigned_test_of_both_ends_is_two_tests() {
    check(
        "fn f(x: &[f32], y: &mut [f32]) {
            for i in 0..y.len() { let j = i.wrapping_sub(2); if j < x.len() { y[i] = x[j]; } }
        }",
        &["x[i - 2]"],
        &["u64"],
    );
}

#[test]
fn what_wraps_still_does() {
    keep_meaning(&[
        "for i in 0..N { let j = i as u8 * 64; p[i] = q[(j / 64) as usize]; }",
        "for i in 0..N { let j = i as i32 * 1_000_000_000; out[i] = (j < 0) as i32; }",
        "for i in 0..N { let j = i.wrapping_mul(1 << 62); if j == 0 { p[i] = q[j]; } }",
        "for i in 0..N { let big = i64::MAX; out[i] = (big + i > 0) as i32; }",
        "for i in 0..N { out[i] = ((i - 3) >> 1) as i32 + (((i - 3) & 3) == 1) as i32; }",
        "for i in 0..N { out[i] = ((i - 3) as u64 >= 2) as i32 + ((i - 3) as u32 > 5) as i32; }",
        "for i in 0..N { let j = (i - 3) / 2; if j < 0 { out[i] = j as i32; } }",
    ]);
}

#[test]
fn what_fails_still_does() {
    keep_meaning(&[
        "for i in 0..N { let j = i / M; p[j - j] = 1.0; }",
        "for i in 0..N { assert!(i < 7); p[i] = 1.0; }",
        "for i in 0..N { let row = &q[..M]; p[i] = row[i]; }",
        "let none = 0; for _ in at[M] as i64..none { p[0] = 1.0; }",
        "let yes = true; for i in 0..N { if q[M] > 0.0 || yes { p[i] = 1.0; } }",
    ]);
}

#[test]
fn a_first_stage_asserts_its_last_index() {
    for (term, asserts) in [
        ("x[j]", 1),
        ("if j <= i + N - M { x[j] } else { 0.0 }", 1),
        ("if j < K { x[j] } else { 0.0 }", 0),
        ("x[N - 1 - j]", 0),
    ] {
        let after = super::normal(&format!(
            "fn f<M, N, K>(x: &Buffer<f32, K>, y: &mut Buffer<f32, M, N>) {{
                let t = compute([M, N], |i, j| {term});
                y.compute(|i, j| t[[i, j]] + t[[i, 0]]);
            }}"
        ));
        assert_eq!(after.to_string().matches("assert!").count(), asserts);
    }
}
