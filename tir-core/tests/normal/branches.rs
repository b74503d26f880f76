//! Branches, flags, extrema and selections.

use super::{bodies_alike, check, gives, keep_meaning};

#[test]
fn arms_that_store_to_one_element_are_a_choice() {
    bodies_alike(&[
        "for i in 0..N { p[i] = if q[i] > 0.0 { 1.0 } else { q[i] * 2.0 }; }",
        "for i in 0..N { if q[i] > 0.0 { p[i] = 1.0; } else { p[i] = q[i] * 2.0; } }",
        "for i in 0..N { let v; if q[i] > 0.0 { v = 1.0; } else { v = q[i] * 2.0; } p[i] = v; }",
        "for i in 0..N { if q[i] > 0.0 { p[i] = 1.0; continue; } p[i] = q[i] * 2.0; }",
        "for i in 0..N { p[i] = q[i] * 2.0; if q[i] > 0.0 { p[i] = 1.0; } }",
    ]);
    gives(
        "for i in 0..N { if p[i] > 0.0 { p[i] -= 1.0; out[i] = 1; } else { p[i] += q[i]; out[i] = at[i]; } }",
        &["p[i] += if", "out[i] = if"],
        &[],
    );
}

#[test]
fn a_store_in_one_arm_is_not_made_where_it_could_fail() {
    gives(
        "for i in 0..N { if q[i] > 0.0 { p[i] = 1.0; } }",
        &["{ p[i] = 1.0; }"],
        &[],
    );
    keep_meaning(&[
        "for i in 0..N { if q[i] > 9.0 && p[M] > 0.0 { p[M] = 1.0; } }",
        "for i in 0..N { if at[i] > 9 { p[M] += q[i]; } }",
        "for i in 0..N { if i < M { let v = q[M - i]; p[i] = v; out[i] = v as i32; } else { p[i] = 0.0; out[i] = 1; } }",
        "for i in 0..N { let (mut x, mut y) = (at[i], out[i]); if x > y { (x, y) = (y, x); } out[i] = x * 9 + y; }",
        "for i in 0..N { let mut t; if flag { t = 1; if at[i] > 2 { t = 2; } out[i] = t; } else { out[i] = 0; } }",
        "for i in 0..N { if at[i] > 1 { out[i] = 1; p[i] = 2.0; } else { p[i] = out[i] as f32; out[i] = 3; } }",
    ]);
}

#[test]
fn a_conditional_update_is_an_update() {
    bodies_alike(&[
        "let mut s = -0.0; for i in 0..N { s += if q[i] > 0.0 { q[i] } else { -0.0 }; } result[0] = s;",
        "let mut s = -0.0; for i in 0..N { if q[i] > 0.0 { s += q[i]; } } result[0] = s;",
        "result[0] = q.iter().fold(-0.0, |s, &v| if v > 0.0 { s + v } else { s });",
    ]);
    gives(
        "let mut found = false; for i in 0..N { if at[i] == 2 { found = true; } } count[0] = found as i64;",
        &["found |= at[i] == 2"],
        &[],
    );
    keep_meaning(&[
        "let mut s = 0.0; for i in 0..N { if at[i] > 1 { s = q[i].mul_add(0.1, s); } } result[0] = s;",
        "let mut s = 0.0; for i in 0..N { if at[i] > 1 { s = s + q[i] + 0.1; } else { s -= q[i]; } } result[0] = s;",
        "let mut s = 1; for i in 0..N { if at[i] > 1 { s *= at[i]; } else { s += 1; } } count[0] = s as i64;",
        "let (mut s, mut k) = (0, 0); for i in 0..N { if at[i] > 1 { s -= at[i]; k += 1; } out[i] = s + k; }",
    ]);
}

#[test]
fn a_guard_on_indices_stays_a_guard() {
    gives(
        "let mut s = 0.0; for i in 0..5 { if i < 1 || i >= N { continue; } s += q[i]; } result[0] = s;",
        &["if i >= 1 && i < N { s += q[i]; }"],
        &["skip"],
    );
}

#[test]
fn jumps_keep_their_paths() {
    keep_meaning(&[
        "for i in 0..N { if at[i] > 1 { if at[i] > 3 { continue; } out[i] = 1; } p[i] = q[i]; }",
        "for i in 0..N { if at[i] == 1 { continue; } if at[i] == 4 { break; } out[i] = 9; }",
        "'rows: for i in 0..N { for j in 0..M { if a[[i, j]] < 0.0 { continue 'rows; } r[[i, j]] = 1.0; } p[i] = 2.0; }",
        "let mut done = false; for i in 0..N { if !done { out[i] = 7; done = at[i] == 2; } } count[0] = done as i64;",
        "let mut i = 0; loop { if i >= N { break; } out[i] = 1; i += 1; if at[i - 1] == 3 { break; } } count[0] = i;",
    ]);
    check(
        "#[private] fn find(x: &[i32]) -> i64 { for i in 0..x.len() { if x[i] == 2 { return i as i64; } } -1 }
        pub fn f(x: &[i32]) -> i64 { find(x) }",
        &["while !returned"],
        &[],
    );
}

#[test]
fn an_extremum_of_integers_is_one_operator() {
    bodies_alike(&[
        "for i in 0..N { out[i] = at[i].max(9); }",
        "let mut i = N; while i > 0 { i -= 1; if at[i] > 9 { out[i] = at[i]; } else { out[i] = 9; } }",
    ]);
    bodies_alike(&[
        "let mut top = 0; for i in 0..N { top = top.max(at[i]); } count[0] = top as i64;",
        "let mut top = 0; for i in 0..N { if at[i] > top { top = at[i]; } } count[0] = top as i64;",
        "let mut top = 0; for &v in at { if top <= v { top = v; } } count[0] = top as i64;",
    ]);
    gives(
        "let mut low = 9; for i in 0..N { if q[i] > 0.0 && at[i] < low { low = at[i]; } } count[0] = low as i64;",
        &["low = low.min(if"],
        &[],
    );
}

#[test]
fn an_extremum_of_floats_keeps_its_nan_and_the_sign_of_its_zero() {
    for start in ["q[0]", "-9.0", "9.0", "0.0", "-0.0", "f32::NAN"] {
        for test in ["> top", ">= top", "< top", "<= top"] {
            let body = |update: &str| {
                format!("let mut top = {start}; for i in 0..N {{ {update} }} result[0] = top;")
            };
            let method = if test.starts_with('>') {
                ".max("
            } else {
                ".min("
            };
            gives(
                &body(&format!("if q[i] {test} {{ top = q[i]; }}")),
                &[method],
                &[],
            );
            gives(
                &body(&format!(
                    "let v = -q[i]; if at[i] > 0 && v {test} {{ top = v; }}"
                )),
                &[method],
                &[],
            );
        }
    }
    gives(
        "for i in 0..N { let v = p[i].abs(); p[i] = 1.0; if v > result[0] { result[0] = v; } }",
        &[".max("],
        &["while"],
    );
    keep_meaning(&[
        "let mut top = -9.0; for i in 0..N { let v = p[i]; p[i] = 1.0; if v > top { top = v; } } result[0] = top;",
        "let mut top = -9.0; for i in 0..N { top = if top > q[i] { top } else { q[i] }; } result[0] = top;",
        "let mut top = -9.0; for i in 0..N { if q[i] > top { top = q[i]; } p[i] = top; }",
        "for j in 0..M { if a[[0, j]] > p[1] { p[1] = a[[0, j]]; } }",
    ]);
}

#[test]
fn a_search_for_the_best_item_keeps_its_ties() {
    for start in ["q[0]", "-9.0", "9.0", "f32::NAN"] {
        for test in ["> top", ">= top", "< top", "<= top"] {
            let body = format!(
                "let (mut top, mut best) = ({start}, 77);
                for i in 1..N {{ let v = -q[i]; if v {test} {{ best = i * 2; top = v; result[1] = q[i]; }} }}
                (result[0], count[0]) = (top, best);"
            );
            gives(&body, &["let wins"], &[]);
        }
    }
    gives(
        "for i in 0..N { for j in 0..M { if at[i] > 0 && a[[i, j]] < result[0] { result[0] = a[[i, j]]; count[0] = i; count[1] = j; } } }",
        &["let wins"],
        &[],
    );
    for test in ["q[i] > q[best]", "q[best] >= q[i]", "at[best] < at[i]"] {
        let body = format!(
            "let mut best = M; for i in 1..N {{ if {test} {{ best = i; }} }} count[0] = best;"
        );
        gives(&body, &["let wins"], &[]);
    }
    keep_meaning(&[
        "let (mut top, mut second) = (0, 0); for i in 0..N { if at[i] > top { second = top; top = at[i]; } } count[0] = second as i64;",
        "let mut top = 0; for i in 0..N { if at[i] > top { top = at[i]; count[0] += 1; } }",
        "let mut top = 0; for i in 0..N { if at[i] > top { top = at[i]; out[i] = 1; } }",
        "let mut top = 0; for i in 0..N { if at[i] > top { top = at[i]; result[0] = q[N - 3 + i]; } }",
        "for i in 0..N { if q[i] > result[0] { result[0] = q[i]; result[0] = 0.5; } }",
    ]);
}

#[test]
fn a_flag_is_tested_before_the_nest() {
    gives(
        "for i in 0..N { p[i] = q[i]; if flag { out[i] = 1; } }",
        &["if flag { for"],
        &[],
    );
    keep_meaning(&[
        "for i in 0..N { if q[M] > 0.0 { out[i] = 1; } }",
        "for i in 0..M { if 8 / n > 2 { out[i] = 1; } }",
        "let mut on = flag; for i in 0..N { if on { out[i] = 1; on = at[i] > 1; } }",
    ]);
}

#[test]
fn a_float_product_keeps_its_branch_as_it_does_in_a_plain_call() {
    gives(
        "let mut s = 1.0; for i in 0..N { if q[i] > 0.0 { s *= 0.5; } } result[0] = s;",
        &["s *= 0.5;"],
        &["else"],
    );
}

#[test]
fn the_order_settles_the_ties_of_a_short_argmax() {
    let among =
        |count| format!("out.compute(|i| (0..{count}).map(|k| q[(i + k) % N]).argmax() as i32);");
    gives(&among("5"), &[" > "], &["=="]);
    gives(&among("17"), &["=="], &[]);
}
