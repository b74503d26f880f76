//! Mutable scalars, small arrays, names and counters.

use super::{bodies_alike, gives, keep_meaning};

#[test]
fn a_scalar_that_each_iteration_sets_first_is_a_name() {
    bodies_alike(&[
        "for i in 0..N { let t = q[i] + 1.0; p[i] = t * t; }",
        "let mut t; for i in 0..N { t = q[i] + 1.0; p[i] = t * t; }",
        "let mut t = 0.0; for i in 0..N { t = q[i]; t += 1.0; t *= t; p[i] = t; }",
    ]);
}

#[test]
fn a_sum_moves_into_the_loop_that_starts_it() {
    bodies_alike(&[
        "for i in 0..N { let mut s = 0.0; for j in 0..M { s += a[[i, j]]; } p[i] = s; }",
        "let mut s; for i in 0..N { s = 0.0; for j in 0..M { let t = s + a[[i, j]]; s = t; } p[i] = s; }",
        "for i in 0..N { p[i] = (0..M).fold(0.0, |s, j| s + a[[i, j]]); }",
    ]);
}

#[test]
fn the_last_value_of_a_private_scalar_is_kept() {
    gives(
        "let mut t = 7.0; for i in 0..N { t = q[i] + 1.0; p[i] = t * t; } result[0] = t;",
        &["if N > 0 { q[N - 1] + 1.0 } else { 7.0 }"],
        &[],
    );
    keep_meaning(&[
        "let mut t = 7.0; for i in 0..N { t = p[i] + 1.0; p[i] = t * t; } result[0] = t;",
        "let mut t = 7.0; for i in 0..N { for j in 0..M { t = a[[i, j]]; r[[i, j]] = t; } } result[0] = t;",
        "let mut t = 7.0; for i in 0..N { t = q[M - i]; } result[0] = t;",
        "let mut t = 7.0; for i in 0..N { if q[i] > 0.0 { t = q[i]; p[i] = t; } } result[0] = t;",
        "let mut t = 7.0; for i in 0..N { t = 0.0; for j in 0..M { t += a[[i, j]]; } p[i] = t; } result[0] = t;",
    ]);
}

#[test]
fn a_value_that_passes_between_iterations_stays_a_variable() {
    keep_meaning(&[
        "let mut last = 0.0; for i in 0..N { p[i] = q[i] + last; last = q[i]; }",
        "let mut t = 1.0; for i in 0..N { if q[i] > 0.0 { t = q[i]; } p[i] = t; }",
        "let mut t = 1.0; for i in 0..N { for j in 0..M { t = a[[i, j]]; } p[i] = t; }",
        "let (mut x, mut y) = (1, 2); for i in 0..N { (x, y) = (y, x + at[i]); out[i] = x; }",
        "let mut t = 1; result[0] = t as f32; if flag { p[0] = t as f32; t = 2; } else { t = 3; p[1] = 1.0; } count[0] = t;",
        "let mut k = N; for i in 0..k { k = i; out[i] = k as i32; }",
        "let mut k = 3; while k > 0 { k = count[0] - 9; count[0] -= 1; count[1] += k; }",
    ]);
}

#[test]
fn a_value_does_not_move_past_a_store_or_into_a_branch() {
    keep_meaning(&[
        "for i in 1..N { let v = p[i]; p[i] = 0.0; p[i - 1] = v; }",
        "for i in 0..N { let v = q[M]; p[i] = if flag { v } else { 0.0 }; }",
        "for i in 0..N { let _unused = q[M]; p[i] = 1.0; }",
        "for i in 0..N { let v = 8 / n; if i > 99 { count[0] = v; } }",
        "let v = q[M]; if flag { return; } result[0] = v;",
        "p.compute(|i| { let v = q[M]; if i > 99 { v } else { 0.0 } });",
    ]);
}

#[test]
fn an_element_that_is_built_up_in_steps_is_stored_once() {
    bodies_alike(&[
        "for i in 0..N { p[i] = (q[i] + 1.0) * 2.0; }",
        "for i in 0..N { p[i] = q[i]; p[i] += 1.0; p[i] *= 2.0; }",
    ]);
    keep_meaning(&["for i in 0..N { p[i] = q[i]; p[i] += p[N - 1 - i]; }"]);
}

#[test]
fn a_small_array_becomes_scalars() {
    gives(
        "for i in 0..N {
            let mut s = [0.0f32; 3];
            for j in 0..M {
                let d = [a[[i, j]], q[i], 2.0];
                for c in 0..3 { s[c] += d[c] * d[2 - c]; }
            }
            for c in 0..3 { result[c] = s[c]; }
        }",
        &["s1 += q[i] * q[i]", "result[2] = s2"],
        &["alloc", "for c"],
    );
    gives(
        "for i in 0..N {
            let mut d = [q[i], p[i], 2.0, 3.0];
            for r in 1..4 { for j in (r..4).rev() { d[j] = d[j - 1] * q[i] + d[j]; } }
            p[i] = d[3];
        }",
        &[],
        &["alloc", "for r"],
    );
    keep_meaning(&[
        "let mut s = [1, 2, 3]; for r in 0..4 { for c in r..3 { s[c] += s[r]; } } count[0] = s[2];",
        "let mut s = [1, 2, 3]; for i in 0..N { s[at[i] as usize] += 1; } count[0] = s[1];",
        "let mut s = [1, 2, 3]; if flag { for c in 0..4 { s[c] += 1; } } count[0] = s[1];",
        "for i in 0..N { let mut s = alloc::<i32>([2, 2]); for c in 0..2 { s[[c, 1]] += at[i]; } out[i] = s[[1, 1]] + s[[1, 0]]; }",
    ]);
}

#[test]
fn a_remainder_by_a_positive_size_has_one_spelling() {
    bodies_alike(&[
        "for i in 0..N { p[i] = q[(i - 3).mod_floor(N)]; }",
        "for i in 0..N { p[i] = q[(i - 3).rem_euclid(N)]; }",
    ]);
    keep_meaning(&["for i in 0..N { out[i] = (i - 3).rem_euclid(i - 2) as i32; }"]);
}

#[test]
fn a_counter_is_computed_from_the_loops() {
    bodies_alike(&[
        "for i in 0..N - 1 { p[i + 1] = q[i]; }",
        "let mut k = 0; for i in 0..N - 1 { k += 1; p[k] = q[i]; }",
        "let mut k = 0usize; for i in 0..N - 1 { let j = k + 3; k = j - 2; p[k] = q[i]; }",
    ]);
    gives(
        "let mut k = 0; for i in 0..N { for j in 0..M { r[[i, j]] = q[k]; k += 1; } } count[0] = k;",
        &["q[i * M + j]"],
        &["let mut"],
    );
    gives(
        "let mut k = 0u32; for i in 0..3 { p[k as usize] = q[i]; k += 1; p[k as usize] = 0.0; k += 1; }",
        &["p[i * 2 + 1]"],
        &["let mut"],
    );
}

#[test]
fn a_counter_still_wraps() {
    keep_meaning(&[
        "let mut k = 250u8; for i in 0..N { k += 3; out[i] = k as i32; } count[0] = k as i64;",
        "let mut k = 0u8; for i in 0..N { p[(k / 64) as usize] = q[i]; k += 100; }",
        "let mut k = n; for i in 0..N { k += n; if k < 0 { out[i] = 1; } } count[0] = k;",
        "let mut k = 0i64; for i in 0..N { k += 1 << 62; if k >= 0 && k < N { p[k] = q[i]; } }",
        "let mut k = 5; for _ in 3..M { k -= 2; } count[0] = k;",
        "let mut k = 0; for i in at[0]..at[1] { k += 2; out[i] = k; } count[0] = k as i64;",
        "let mut k = 0; for i in 0..N { for j in 0..=i { k += 1; out[j] = k; } }",
        "let mut k = 0; for i in 0..N { if q[i] > 0.0 { p[k] = q[i]; k += 1; } }",
        "let (mut k, mut step) = (0, 1); for i in 0..N { k += step; step += 2; out[i] = k; }",
        "let mut k = 0; for _ in 0..N - 7 { k += 8 / n; } count[0] = k;",
    ]);
}

#[test]
fn a_tally_that_fits_is_kept_in_32_bits() {
    let tally = |term: &str, trips: &str| {
        format!(
            "let mut hits = 5; for i in 0..{trips} {{ for j in 0..N.min(9) {{ hits += {term}; }} }} count[0] = hits * 4_000_000_000;"
        )
    };
    gives(&tally("(at[j] > 1) as i64", "7"), &["hits: i32"], &[]);
    gives(&tally("-(at[j] as i8 as i64)", "7"), &["hits: i32"], &[]);
    gives(&tally("(at[j] > 1) as i64", "M"), &[], &["hits: i32"]);
    gives(
        &tally("if at[j] > 1 { 100_000_000 } else { 0 }", "7"),
        &[],
        &["hits: i32"],
    );
    gives(
        "let mut k = 0; for j in 0..N.min(9) { p[k] = q[j]; k += (at[j] > 1) as i64; }",
        &[],
        &["k: i32"],
    );
}

#[test]
fn a_sum_over_a_loops_small_array_is_written_out() {
    gives(
        "for i in 0..N { let v = [q[i], p[i], 2.0]; let total: f32 = v.iter().map(|v| v * v).sum(); p[i] = total; }",
        &[],
        &["init(", "alloc"],
    );
}
