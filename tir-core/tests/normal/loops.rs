//! The shapes of loops: `while`, direction, unrolling, and what lies between the loops of a nest.

use super::{alike, bodies_alike, gives, keep_meaning};

#[test]
fn loops_over_a_slice_are_alike() {
    let kernel = |body| format!("fn f(x: &[f32; 40], y: &mut [f32; 40]) {{ {body} }}");
    alike(&[
        &kernel("for i in 0..40 { y[i] += x[i]; }"),
        &kernel("for (y, x) in y.iter_mut().zip(x) { *y += x; }"),
        &kernel("for (i, x) in x.iter().enumerate().rev() { y[i] += x; }"),
        &kernel("let mut i = 0; while i < x.len() { y[i] += x[i]; i += 1; }"),
        &kernel("let mut i = 40u32; while i > 0 { i -= 1; y[i as usize] += x[i as usize]; }"),
        &kernel("let mut i = 0; loop { if i == 40 { break; } y[i] += x[i]; i += 1; }"),
        &kernel("for i in (0..40).step_by(2) { y[i] += x[i]; y[i + 1] += x[i + 1]; }"),
        &kernel(
            "let mut i = 0; while i + 2 <= 40 { let v = x[i]; y[i] += v; let w = x[i + 1]; y[i + 1] += w; i += 2; }",
        ),
    ]);
}

#[test]
fn a_limit_that_never_wins_is_dropped() {
    let lagged = |lags| {
        format!("fn f(x: &[f32; 40], y: &mut [f32; 50]) {{
        for lag in 0..{lags} {{ for (a, b) in x.iter().zip(x.iter().skip(lag)) {{ y[lag] += a * b; }} }} }}")
    };
    super::check(&lagged(8), &["40 - lag"], &["min", "max"]);
    super::normal(&lagged(50));
}

#[test]
fn a_while_that_counts_is_a_for() {
    for body in [
        "let mut i = 0; while i + 4 <= N { p[i + 3] = q[i]; i += 4; } while i < N { p[i] = 1.0; i += 1; } count[0] = i;",
        "let mut i = 1; while i < N { let mut j = i; while M > j { r[[i, j]] = 1.0; j += 3; } i += 1; }",
        "let mut i = N - 1; while i >= 0 { p[i] = q[i] + result[0]; result[0] = q[i]; i -= 2; } count[0] = i;",
        "let mut i = at[0]; while i < at[1].min(99) { out[i] = 1; i += 2; } count[0] = i as i64;",
        "let mut i = n; while i < count[1] { out[i] = 1; i += 1; } result[0] = i as f32;",
    ] {
        gives(body, &["for "], &["while"]);
    }
}

#[test]
fn a_while_that_may_wrap_or_change_its_limit_stays() {
    for body in [
        "let mut i = 250u8; while i != 4 { count[0] += 1; i += 2; }",
        "let mut i = 200u8; while i < 250 { count[0] += 1; i += 60; }",
        "let mut i = 3u32; while i < 4 { count[0] += 1; i -= 1; }",
        "let mut i = 0; while i < count[0] { count[0] -= 1; i += 1; }",
        "let mut i = 0; while i < N { if at[i] > 2 { i += 1; } out[0] += 1; i += 1; }",
    ] {
        gives(body, &["while"], &[]);
    }
}

#[test]
fn a_loop_whose_order_matters_keeps_it() {
    keep_meaning(&[
        "for i in (1..N).rev() { p[i] = p[i - 1]; }",
        "for i in (0..N).rev() { result[0] += q[i]; }",
        "for i in (0..N).rev() { p[at[i]] = q[i]; }",
        "for i in (0..N).rev() { if q[i] > 0.0 { return; } p[i] = q[i]; }",
        "for i in (0..N).rev() { for j in (2..M).rev() { r[[i, j]] = r[[i, j - 1]]; } }",
    ]);
}

#[test]
fn a_sum_that_is_unrolled_by_hand_is_rolled_up() {
    bodies_alike(&[
        "for i in 0..N / 2 * 2 { count[0] += at[i] as i64; }",
        "for i in 0..N / 2 { count[0] += at[2 * i] as i64 + at[2 * i + 1] as i64; }",
    ]);
    gives(
        "for i in 0..N / 2 { result[0] = result[0] + q[2 * i] + q[2 * i + 1]; }",
        &["result[0] += q[i]"],
        &[],
    );
}

#[test]
fn copies_that_differ_are_not_rolled_up() {
    keep_meaning(&[
        "for i in 0..N / 2 { result[0] += q[2 * i] + q[2 * i + 1]; }",
        "for i in 0..N / 2 { p[2 * i + 1] = p[2 * i]; p[2 * i] = p[2 * i + 1]; }",
        "for i in 0..N / 2 { p[2 * i] = q[i]; p[2 * i + 1] = q[i]; }",
        "for i in 0..N / 2 { p[2 * i] = q[2 * i] * 2.0; p[2 * i + 1] = q[2 * i + 1] * 3.0; }",
        "for i in 0..N / 3 { p[3 * i] = 1.0; p[3 * i + 1] = 1.0; }",
        "for i in 0..N / 2 { let v = p[2 * i] + 1.0; p[2 * i] = v * v; let w = p[2 * i + 1] + 1.0; p[2 * i + 1] = v * w; }",
        "for i in 1..at[0] as i64 { out[2 * i] = (2 * i) as i32; out[2 * i + 1] = (2 * i + 1) as i32; }",
    ]);
}

#[test]
fn names_between_the_loops_of_a_nest_move_inside() {
    bodies_alike(&[
        "for i in 0..N { for j in 0..M { r[[i, j]] += 2.0 * q[i] * a[[N - 1 - i, j]]; } }",
        "for i in 0..N { let (v, k) = (2.0 * q[i], N - 1 - i); for j in 0..M { r[[i, j]] += v * a[[k, j]]; } }",
    ]);
    keep_meaning(&[
        "for i in 0..N { let v = q[2 * i]; for j in 0..M { r[[i, j]] = v; } }",
        "for i in 0..N { let v = p[i]; for j in 0..N { p[j] += v; } }",
        "for i in 0..N { let k = at[i] as i64; for j in 0..k { r[[i, j]] = k as f32; } }",
    ]);
}

#[test]
fn a_guard_on_a_long_loop_is_its_range() {
    bodies_alike(&[
        "for i in 1..N { for j in 0..M - 1 { r[[i, j]] = a[[i - 1, j + 1]]; } }",
        "for i in 0..N { for j in 0..M { if i > 0 && j + 1 < M { r[[i, j]] = a[[i - 1, j + 1]]; } } }",
        "for i in 0..N { for j in 0..M { if i == 0 || j == M - 1 { continue; } r[[i, j]] = a[[i - 1, j + 1]]; } }",
    ]);
    gives(
        "for i in 0..N { for j in 0..N { if j <= i { p[i] += q[j]; } } }",
        &["0..i + 1"],
        &["if"],
    );
    gives(
        "for i in 0..N { for k in 0..3 { if i + k < N { p[i] += q[i + k]; } } }",
        &["if"],
        &[],
    );
    keep_meaning(&[
        "for i in 0..N { if q[2 * i] > 0.0 && i < 3 { p[i] = 1.0; } }",
        "for i in 0..N { for j in 0..8 / M { if i > 99 { p[j] = 1.0; } } }",
        "for i in 2..N { for j in i..M { if j >= 4 && i < j - 2 && at[i] > 1 { r[[i, j]] = 1.0; } } }",
    ]);
}

#[test]
fn a_flat_loop_that_is_taken_apart_is_a_nest() {
    bodies_alike(&[
        "for i in 0..N { for j in 0..M { r[[i, j]] = q[i]; } }",
        "for k in 0..N * M { let (i, j) = (k / M, k % M); r[[i, j]] = q[i]; }",
    ]);
    gives(
        "for k in 0..N * 16 { p[k >> 4] += (k & 15) as f32; }",
        &["grid(N, 16)"],
        &[],
    );
    keep_meaning(&[
        "for k in 0..N * M + 1 { p[0] += (k / M) as f32; }",
        "for k in 0..40 { count[k / 16] += k % 16; }",
    ]);
}

#[test]
fn a_subscript_that_does_not_change_is_named_before_the_loop() {
    gives(
        "for i in 0..N { for j in 0..M { r[[at[i], j]] += a[[i, j]]; } }",
        &["let at_1 = at[i]; for j"],
        &[],
    );
    gives(
        "let mut half = 1; while half < N { for j in 0..half { let k = j + half; if k < N { p[k] += p[j]; } } half *= 2; }",
        &["let half_1 = half;"],
        &[],
    );
    keep_meaning(&[
        "for j in 0..M { r[[at[2], j]] = 1.0; }",
        "for j in 0..M { if flag && j > 99 { r[[at[9], j]] = 1.0; } }",
        "for i in 0..N { out[out[0]] += 1; }",
        "for i in 0..N { p[i] = { let k = at[0] / 2; p[at[k] as i64 + k as i64 - k as i64] }; }",
    ]);
}

#[test]
fn a_brief_loop_joins_the_flat_range_that_it_is_part_of() {
    gives(
        "for i in 1..N / 3 { for c in 0..3 { p[3 * i + c] += q[c + i * 3 - 1]; } }",
        &["p[i] += q[i - 1]"],
        &["for c"],
    );
    keep_meaning(&[
        "for i in 0..N / 3 { for c in 0..3 { p[3 * i + c] += q[c]; } }",
        "for i in 0..N / 3 { for c in 0..2 { p[3 * i + c] = (2 * i + c) as f32; } }",
    ]);
}

#[test]
fn rounds_that_scale_their_counter_are_written_out() {
    for body in [
        "let mut gap = 1; while gap < 9 { for i in gap..N { p[i] += p[i - gap]; } gap *= 2; } count[0] = gap;",
        "let mut gap = 20usize; while gap > 0 { gap >>= 1; for i in (0..N).step_by(gap + 1) { p[i] += q[i]; } }",
        "let mut gap = 3u8; while gap != 0 { let t = compute([N], |i| at[i] + (gap * 7) as i32); gap *= 4;
            out.compute(|i| t[N - 1 - i] * out[i] + gap as i32); }",
    ] {
        gives(body, &["for "], &["while"]);
        tir_testing::rewrites::keeps_meaning(&*super::kernel(body), |s| s.auto(&tir_core::Machine::cpu(32)));
    }
    for body in [
        "let mut gap = 1; while gap < N { for i in gap..N { p[i] += p[i - gap]; } gap *= 2; }",
        "let mut gap = 1; while gap < 9 { for i in gap..N { if at[i] > 3 { gap += 1; } } gap *= 2; } count[0] = gap;",
        "let mut gap = 1; while gap < 1 << 40 { for i in gap..N { p[i] += 1.0; } gap *= 2; }",
    ] {
        gives(body, &["while"], &[]);
    }
}

#[test]
fn a_window_that_is_cut_off_gets_a_guard_but_a_tile_keeps_its_bounds() {
    let sums = |range: &str| format!("for i in 0..N {{ for u in {range} {{ p[i] += q[u]; }} }}");
    for range in ["i.saturating_sub(2)..(i + 3).min(N)", "i..(i + 5).min(N)"] {
        gives(&sums(range), &["grid(N, 5)", "if "], &["min"]);
    }
    gives(&sums("5 * i..(5 * i + 5).min(N)"), &["min"], &["if "]);
}

#[test]
fn a_short_reduction_within_another_is_written_out() {
    let inits = |inner: &str, outer: &str| {
        let text = format!(
            "fn f<N>(p: &Buffer<f32, N, 5>, y: &mut Buffer<f32, N>) {{
                y.compute(|i| (0..N).map(|j| {inner}.abs()).{outer});
            }}"
        );
        super::normal_text(&text).matches("init(").count()
    };
    let distance = "(1..4).map(|k| p[[i, k]] * p[[j, k]]).sum::<f32>()";
    assert_eq!(inits(distance, "sum()"), 1);
    assert_eq!(inits(distance, "min()"), 1);
    assert_eq!(
        inits("(0..2).map(|k| p[[i, k]] - p[[j, k]]).max()", "sum()"),
        1
    );
    assert_eq!(inits(&distance.replace("1..4", "0..5"), "sum()"), 2);
}
