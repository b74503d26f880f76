//! Vectorised, unrolled and parallel loops of every shape, with their tails.

use crate::harness::{LENGTHS, program};
use tir_core::ext::*;

const MATRICES: &[&[i64]] = &[&[0, 5], &[3, 0], &[1, 1], &[3, 16], &[5, 37], &[18, 7]];

/// A vectorised loop over `i`, with `x`, `y` and `at` to work on.
fn vectorized(body: &str) -> crate::harness::Program {
    program(&format!(
        "fn f<N>(x: &Buffer<f32, N>, at: &Buffer<i32, N>, y: &mut Buffer<f32, N>) {{
            #[vectorize] for i in 0..N {{ {body} }}
        }}"
    ))
}

#[test]
fn a_symbolic_extent_has_a_masked_tail() {
    vectorized("y[i] += 2.0 * x[i];")
        .runs_as_marked()
        .in_every_layout()
        .agrees(LENGTHS);
}

#[test]
fn any_constant_extent_and_start() {
    for (start, end) in [(0, 2), (0, 3), (1, 17), (5, 70), (0, 64), (9, 9)] {
        let source = format!(
            "fn f(x: &Buffer<f32, 70>, y: &mut Buffer<f32, 70>) {{
                #[vectorize] for i in {start}..{end} {{ y[i] = x[i] + i as f32; }}
            }}"
        );
        program(&source).runs_as_marked().agrees(&[&[]]);
    }
}

#[test]
fn lanes_that_skip_repeat_or_share_elements() {
    let bodies = [
        "y[i] = x[2 * i] - x[2 * i + 1];",
        "y[i] = x[3 * i + 2] * x[3 * i] + x[3 * i + 1] + x[3 * i + 3];",
        "y[i] = x[4 * i + 1] + x[4 * i + 2] * x[4 * i + 3] - x[4 * i + 4];",
        "if y[i] > x[i] { y[i] = x[2 * i + 1] * x[2 * i] + x[i]; }",
        "let before = x[2 * i]; x[2 * i + 1] = before + y[i]; y[i] = x[2 * i + 1] - x[2 * i];",
        "y[i] = x[3 * i];",
        "y[i] = x[i / 2] + x[i % 4] * x[3 * i / 4];",
    ];
    for (ty, body) in ["u8", "f32", "i64"]
        .into_iter()
        .flat_map(|ty| bodies.map(|body| (ty, body)))
    {
        let source = format!(
            "fn f<N>(y: &mut Buffer<{ty}, N>, x: &mut Buffer<{ty}, {{ 4 * N + 1 }}>) {{
                #[vectorize] for i in 0..N {{ {body} }}
            }}"
        );
        program(&source).agrees(&[&[0], &[3], &[64], &[131]]);
    }
}

#[test]
fn conditions_become_masks() {
    let bodies = [
        "if x[i] > 0.0 { y[i] = x[i]; } else if at[i] > 3 { y[i] += 1.0; }",
        "if y[i] > 0.0 { y[i] = -1.0; } else { y[i] += 10.0; }",
        "y[i] = if i >= 2 && x[i - 2] > 0.0 { x[i - 1] } else { 5.0 };",
        "if 2 * i > N - 3 || i == 1 { y[i] = x[N - 1]; }",
        "let by = at[i]; if by != 0 { y[i] = (100 / by) as f32; }",
        "if N - 3 * i >= 2 { y[i] = x[3 * i + 1]; }",
    ];
    for body in bodies {
        vectorized(body).runs_as_marked().agrees(LENGTHS);
    }
}

#[test]
fn each_lane_has_its_own_scalars_and_temporaries() {
    let bodies = [
        "let a = x[i] * 2.0; let mut b = a; if a > 0.0 { b += 1.0; } y[i] = a * b;",
        "let mut t = alloc::<f32>([3]); for k in 0..3 { t[k] = x[i] + k as f32; } y[i] = t[0] * t[2];",
        "let mut sum = 0.0; for k in 0..at[i] as i64 { sum += x[i] + k as f32; } y[i] = sum;",
        "let mut left = at[i]; while left > 1 { left -= 2; y[i] += 1.0; }",
    ];
    for body in bodies {
        let kernel = vectorized(body);
        assert_eq!(kernel.lowered(32).unwrap().notes[0].lanes, 8, "{body}");
        kernel.agrees(LENGTHS);
    }
}

#[test]
fn strided_reversed_and_gathered_accesses() {
    for body in [
        "y[N - 1 - i] = x[i];",
        "y[i] = x[N - 1 - i];",
        "y[i] = x[i / 2];",
        "y[i] = x[at[i] as i64 % N];",
    ] {
        vectorized(body).agrees(LENGTHS);
    }
    let planes = "fn f<N>(rgb: &Buffer<u8, N, 3>, grey: &mut Buffer<u8, N>, pairs: &mut Buffer<f32, N, 2>) {
        #[vectorize] for i in 0..N {
            grey[i] = ((rgb[[i, 0]] as u16 + 2 * rgb[[i, 1]] as u16 + rgb[[i, 2]] as u16) / 4) as u8;
            pairs[[i, 1]] = rgb[[i, 1]] as f32;
        }
    }";
    program(planes).runs_as_marked().agrees(LENGTHS);
}

#[test]
fn padding_and_clamps_leave_the_interior() {
    let bodies = [
        "y[i] = (if i > 0 { x[i - 1] } else { 0.0 }) + (if i + 1 < N { x[i + 1] } else { 9.0 });",
        "y[i] = x[(i - 2).max(0)] + x[(i + 2).min(N - 1)];",
        "for k in 0..5 { y[i] += x[(i + k - 2).clamp(0, N - 1)]; }",
    ];
    for body in bodies {
        let kernel = vectorized(body).runs_as_marked();
        let mut has_plain_loop = false;
        kernel.lowered(32).unwrap().entry().body.visit(|stmt| {
            let text = stmt
                .as_loop()
                .map_or(String::new(), |inner| inner.body.to_string());
            has_plain_loop |= text.contains("ramp")
                && !["masked", "min", "max"]
                    .iter()
                    .any(|edge| text.contains(edge));
        });
        assert!(has_plain_loop, "{}", kernel.lowered(32).unwrap().module);
        kernel.agrees(LENGTHS);
    }
}

#[test]
fn an_outer_loop_is_vectorised() {
    let source = "fn f<M, N>(a: &Buffer<f32, M, N>, w: &Buffer<f32, M>, y: &mut Buffer<f32, N>) {
        #[vectorize] for j in 0..N {
            let mut sum = 0.0;
            for i in 0..M { sum += a[[i, j]] * w[i]; }
            y[j] = sum;
        }
    }";
    program(source)
        .runs_as_marked()
        .in_every_layout()
        .agrees(MATRICES);
}

#[test]
fn a_fused_loop_reads_in_order() {
    let source =
        "fn f<M, N>(a: &Buffer<f32, M, N>, b: &Buffer<f32, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| a[[i, j]] * OTHER);
    }";
    for other in ["2.0", "b[j]"] {
        let kernel = program(&source.replace("OTHER", other)).scheduled(|s| {
            let [i, j] = s.get_loops("c")?;
            let fused = s.fuse([i, j])?;
            s.vectorize(fused)
        });
        let text = kernel.lowered(32).unwrap().module.to_string();
        assert!(other != "2.0" || !text.contains("mod_floor"), "{text}");
        kernel.runs_as_marked().in_every_layout().agrees(MATRICES);
    }
}

#[test]
fn a_dependent_loop_runs_serially_and_says_why() {
    for mark in ["vectorize", "parallel"] {
        let kernel = program(&format!(
            "fn f<N>(at: &Buffer<i64, N>, y: &mut Buffer<f32, 8>) {{
                #[{mark}] for i in 0..N {{ y[at[i]] = y[at[i]] * 0.5 + 1.0; }}
            }}"
        ));
        let reason = kernel.lowered(32).unwrap().notes[0].fallback.clone();
        assert!(reason.is_some_and(|reason| reason.contains("`y")), "{mark}");
        kernel.within(1e-6).agrees(LENGTHS);
    }
}

#[test]
fn a_histogram_counts_every_lane() {
    let source = "fn f<N>(at: &Buffer<u8, N>, counts: &mut Buffer<i32, 256>) {
        #[vectorize] for i in 0..N { counts[at[i] as i64] += 1; }
    }";
    program(source).agrees(LENGTHS);
}

#[test]
fn parallel_loops_have_their_own_temporaries_and_never_nest() {
    let source = "fn f<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        let mut row = alloc::<f32>([N]);
        #[parallel] for i in 0..M {
            for j in 0..N { row[j] = a[[i, j]] + 1.0; }
            #[parallel] for j in 0..N { y[[i, j]] = row[N - 1 - j]; }
        }
    }";
    let kernel = program(source);
    let notes = kernel.lowered(32).unwrap().notes;
    assert_eq!(
        [notes[0].fallback.is_some(), notes[1].fallback.is_some()],
        [false, true]
    );
    kernel.agrees(MATRICES);
}

#[test]
fn a_scalar_from_outside_is_private_if_each_iteration_sets_it() {
    for mark in ["parallel", "vectorize"] {
        let source = format!(
            "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) -> f32 {{
                let mut t = 1.0;
                let before = t;
                #[{mark}] for i in 0..N {{ t = x[i] + 1.0; y[i] = t * t; }}
                before
            }}"
        );
        program(&source).runs_as_marked().agrees(LENGTHS);
    }
}

#[test]
fn bound_loops_run_on_the_cpu() {
    let source = r#"fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[bind("blockIdx.x")] for b in 0..(N + 31) / 32 {
            #[bind("threadIdx.x")] for t in 0..32 { if b * 32 + t < N { y[b * 32 + t] = x[b * 32 + t]; } }
        }
    }"#;
    program(source).agrees(LENGTHS);
}

#[test]
fn early_returns_and_scans() {
    let source = "fn f<N>(x: &Buffer<i32, N>, sums: &mut Buffer<i32, N>) -> i64 {
        let mut sum = 0;
        for i in 0..N {
            sum += x[i];
            sums[i] = sum;
            if sum > 100 { return i; }
        }
        -1
    }";
    program(source).agrees(LENGTHS);
}

#[test]
fn hints_change_no_result() {
    let source = r#"fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[attr("tir.prefetch" = 8, "tir.stream" = 1)] #[vectorize] for i in 0..N { y[i] = x[i]; }
    }"#;
    let kernel = program(source);
    let body = kernel.lowered(32).unwrap().entry().body.clone();
    assert!(body.any(|stmt| stmt.as_store().is_some_and(|store| store.streaming)));
    assert!(body.to_string().contains("prefetch("), "{body}");
    kernel.agrees(LENGTHS);
    for (ends, count) in [
        ("1, 1", 2),
        ("1, 1", 5),
        ("0, 1", 3),
        ("1, 0", 1),
        ("0, 0", 4),
    ] {
        let source = format!(
            r#"fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {{
                #[attr("tir.peel" = [{ends}])] for t in 2..2 + {count} {{
                    let twice = compute([N], |i| 2 * y[i]);
                    for i in 0..N {{ y[i] = twice[N - 1 - i] + if t > 2 {{ x[i] }} else {{ t as i32 }}; }}
                }}
            }}"#
        );
        program(&source).agrees(LENGTHS);
    }
    // Some rows start on a vector's boundary, and some do not.
    let rows = r#"fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        #[attr("tir.stream" = 1)] for i in 0..M { #[vectorize] for j in 0..N { y[[i, j]] = x[[i, j]]; } }
    }"#;
    program(rows).agrees(&[&[17, 33], &[9, 64], &[5, 36]]);
    // The elements that stream are held in registers through the outer loop.
    let sums = r#"fn f(x: &Buffer<i32, 41, 67>, y: &mut Buffer<i32, 67>) {
        for i in 2..39 {
            let mut s = 0;
            #[vectorize] for j in 2..65 { s += x[[i, j]]; }
            #[attr("tir.stream" = 1)] #[vectorize] for j in 2..65 { y[j] += x[[i, j]] * s; }
        }
    }"#;
    program(sums).agrees(&[&[]]);
}

#[test]
fn loops_around_math_functions_are_unrolled_by_their_expanded_size() {
    let kernel = program(
        "fn f(x: &Buffer<f32, 16, 256>, y: &mut Buffer<f32, 16, 256>) {
            let mut peak = alloc::<f32>([16]);
            for i in 0..16 { peak[i] = 0.0; for j in 0..256 { peak[i] = peak[i].max(x[[i, j]]); } }
            for i in 0..16 { #[vectorize] for j in 0..256 { y[[i, j]] = (x[[i, j]] - peak[i]).exp(); } }
        }",
    );
    let lowered = kernel.lowered(64).unwrap().module;
    assert!(lowered.funcs[0].body.nodes() < 1000, "{lowered}");
    kernel.within(1e-6).agrees(&[&[]]);
}

#[test]
fn an_empty_loop_reads_nothing_on_the_way_to_a_reduction_inside_it() {
    program(
        "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, 2>) {
            for i in 0..N {
                let v = x[i];
                if v > 0 && x[0] != 1 { y[0] += (0..3).map(|k| v * k as i32).sum::<i32>(); }
            }
        }",
    )
    .agrees(&[&[0], &[1], &[5]]);
}

#[test]
fn a_scalar_stays_one_only_if_all_lanes_agree_on_it() {
    for (change, is_shared) in [
        ("j = k;", true),
        ("if x[k] > 0.0 { j = k; }", true),
        ("if x[i] > 0.0 { j = k; }", false),
        ("j = last; last = (i + k) % N;", false),
        ("for _ in 0..i % 3 { j = k; }", false),
        ("while j < k && x[i] > x[j] { j += 1; }", false),
    ] {
        let kernel = vectorized(&format!(
            "let (mut j, mut last, mut s) = (0, 0, 0.0);
             for k in 0..N {{ s += x[j] * x[i]; {change} }}
             y[i] = s + last as f32;"
        ));
        let text = kernel.lowered(32).unwrap().module.to_string();
        assert_eq!(text.contains("j = alloc::<i64>([1])"), is_shared, "{text}");
        assert!(text.contains("ramp("), "{text}");
        kernel.agrees(LENGTHS);
    }
}
