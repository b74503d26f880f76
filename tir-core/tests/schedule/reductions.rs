use tir_core::Result;
use tir_core::schedule::Schedule;
use tir_testing::rewrites::{check, keeps_meaning, refused};

const MATMUL: &str =
    "pub fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

/// A reduction of each row of `a` into `y[i]`, and perhaps `at[i]`.
fn rows(init: &str, update: &str) -> String {
    format!(
        "pub fn f<M, K>(a: &Buffer<i32, M, K>, y: &mut Buffer<i32, M>, at: &mut Buffer<i64, M>) {{
            for (li, lk) in grid(M, K) {{
                'y: {{
                    let (i, k) = (spatial(M, li), reduce(K, lk));
                    init(|| {{ {init} }});
                    {update}
                }}
            }}
        }}"
    )
}

/// Splits the reduction loop by three, and factors the outer or the inner part.
fn factor(part: usize) -> impl Fn(&mut Schedule) -> Result<()> {
    move |s| {
        let [_, k] = s.get_loops("y")?;
        let parts = s.split(k, [None, Some(3)])?;
        let partial = s.rfactor(parts[part], -1)?;
        let loops: Vec<_> = s.get_loops(partial)?;
        s.parallel(loops[1 + part])
    }
}

#[test]
fn decomposing_keeps_the_spatial_guards_alone() {
    check(
        MATMUL,
        |s| {
            let [i, j, k] = s.get_loops("c")?;
            let ([jo, ji], [ko, ki]) = (s.split(j, [None, Some(4)])?, s.split(k, [None, Some(2)])?);
            s.reorder([i, jo, ko, ji, ki])?;
            s.vectorize(ji)?;
            s.decompose_reduction("c", ko).map(drop)
        },
        "pub fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
            for (i, jo) in grid(M, (N + 3).div_floor(4)) {
                #[vectorize]
                for ji in 0..4 {
                    'c_init: {
                        let (vi, vj) = (spatial(M, i), spatial(N, jo * 4 + ji));
                        guard(jo * 4 + ji < N);
                        c[[vi, vj]] = 0.0;
                    }
                }
                for ko in 0..(K + 1).div_floor(2) {
                    #[vectorize]
                    for ji in 0..4 {
                        for ki in 0..2 {
                            'c_update: {
                                let (vi, vj, vk) = (spatial(M, i), spatial(N, jo * 4 + ji), reduce(K, ko * 2 + ki));
                                guard(jo * 4 + ji < N && ko * 2 + ki < K);
                                c[[vi, vj]] += a[[vi, vk]] * b[[vk, vj]];
                            }
                        }
                    }
                }
            }
        }",
    );
}

#[test]
fn a_reduction_that_is_always_empty_still_starts() {
    keeps_meaning(
        MATMUL
            .replace("<M, N, K>", "<M, N>")
            .replace('K', "0")
            .as_str(),
        |s| {
            let [_, _, k] = s.get_loops("c")?;
            let [outer, _] = s.split(k, [None, Some(4)])?;
            s.decompose_reduction("c", outer).map(drop)
        },
    );
}

#[test]
fn decomposing_is_refused_inside_the_reduction_or_past_a_reader() {
    let split = |s: &mut Schedule| {
        s.get_loops::<[_; 3]>("c")
            .and_then(|[_, _, k]| s.split(k, [None, Some(2)]))
    };
    refused(
        MATMUL,
        split,
        |s, [_, inner]| s.decompose_reduction("c", inner),
        "feeds a reduction axis",
    );

    let peeks = "pub fn f(a: &Buffer<i32, 4, 4>, y: &mut Buffer<i32, 5>, z: &mut Buffer<i32, 4>) {
        for li in 0..4 {
            for lk in 0..4 {
                'y: { let (i, k) = (spatial(4, li), reduce(4, lk)); init(|| y[i] = 0); y[i] += a[[i, k]]; }
            }
            z[li] = y[li + 1];
        }
    }";
    refused(
        peeks,
        |s| s.get_loops::<[_; 2]>("y"),
        |s, [i, _]| s.decompose_reduction("y", i),
        "before the `init`",
    );
    keeps_meaning(peeks, |s| {
        s.get_loops::<[_; 2]>("y")
            .and_then(|[_, k]| s.decompose_reduction("y", k))
            .map(drop)
    });

    let late = rows("y[i] = 0;", "y[i] += a[[i, k]];").replace("init(", "guard(lk > 0); init(");
    refused(
        late.as_str(),
        |s| s.get_loops::<[_; 2]>("y"),
        |s, [_, k]| s.decompose_reduction("y", k),
        "skip the first step",
    );
}

#[test]
fn factoring_counts_the_first_value_once() {
    for update in [
        "y[i] += a[[i, k]];",
        "y[i] *= a[[i, k]];",
        "y[i] -= a[[i, k]];",
        "y[i] = y[i].min(a[[i, k]]);",
        "y[i] = a[[i, k]].max(y[i]);",
    ] {
        for part in 0..2 {
            keeps_meaning(rows("y[i] = 3;", update).as_str(), factor(part));
        }
    }
}

#[test]
fn factoring_a_pair_keeps_its_rule_for_ties() {
    for takes in [
        "v > y[i]",
        "v >= y[i]",
        "v < y[i]",
        "v > y[i] || v == y[i] && k < at[i]",
    ] {
        let program = rows(
            "y[i] = 2; at[i] = -1;",
            &format!("let v = a[[i, k]]; if {takes} {{ y[i] = v; at[i] = k; }}"),
        );
        for part in 0..2 {
            keeps_meaning(program.as_str(), factor(part));
        }
        keeps_meaning(program.as_str(), |s| {
            s.get_loops::<[_; 2]>("y")
                .and_then(|[_, k]| s.rfactor(k, 0))
                .map(drop)
        });
    }
}

#[test]
fn factoring_works_inside_tiles_and_after_decomposing() {
    keeps_meaning(MATMUL, |s| {
        let [i, _, k] = s.get_loops("c")?;
        let [io, _] = s.split(i, [None, Some(4)])?;
        let copy = s.cache_read("c", 0, "local")?;
        s.compute_at(copy, io)?;
        s.decompose_reduction("c", k)?;
        let [_, lane] = s.split(k, [None, Some(4)])?;
        s.rfactor(lane, 0).map(drop)
    });
}

#[test]
fn factoring_is_refused_for_what_is_not_a_reduction_loop() {
    let loops = |s: &mut Schedule| s.get_loops::<[_; 2]>("y");
    let sum = rows("y[i] = 0;", "y[i] += a[[i, k]];");
    refused(
        sum.as_str(),
        loops,
        |s, [i, _]| s.rfactor(i, 0),
        "reduction axes alone",
    );
    refused(
        sum.as_str(),
        loops,
        |s, [_, k]| s.rfactor(k, -3),
        "out of range",
    );
    let ordered = rows("y[i] = 0;", "y[i] = y[i] * 2 + a[[i, k]];");
    refused(
        ordered.as_str(),
        loops,
        |s, [_, k]| s.rfactor(k, 0),
        "not an associative",
    );
}

#[test]
fn an_epilogue_sees_the_finished_sum() {
    // The first row sums 6 and -2: clamping each step would give 3 in place of 4.
    for epilogue in [
        "t[i].clamp(-5.0, 5.0)",
        "t[i] + bias[i] - 1.0",
        "(t[i] + bias[i]).max(0.0)",
        "t[i] * t[i]",
    ] {
        let program = format!(
            "pub fn f<M, K>(bias: &Buffer<f32, M>, y: &mut Buffer<f32, M>) {{
                let t = compute([M], |i| (0..K).map(|k| (6 - 8 * k + i) as f32).sum());
                y.compute(|i| {epilogue});
            }}"
        );
        let s = keeps_meaning(program.as_str(), |s| s.fuse_reduction_epilogue("t", "y"));
        assert!(s.clone().get_block("y").is_err());
    }
}

#[test]
fn an_epilogue_must_be_elementwise_and_ready() {
    let program = |epilogue: &str| {
        format!(
            "pub fn f<M>(a: &Buffer<f32, M, M>, y: &mut Buffer<f32, M>) {{
                let t = compute([M], |i| (0..M).map(|k| a[[i, k]]).sum());
                let u = compute([M], |i| a[[i, i]]);
                y.compute(|i| {epilogue});
            }}"
        )
    };
    let fuse = |s: &mut Schedule, ()| s.fuse_reduction_epilogue("t", "y");
    refused(
        program("t[i] + t[0]").as_str(),
        |_| Ok(()),
        fuse,
        "one element",
    );
    refused(
        program("t[i] + u[i]").as_str(),
        |_| Ok(()),
        fuse,
        "final value",
    );
}

#[test]
fn rfactor_counts_no_term_twice_under_a_loop_that_feeds_no_axis() {
    for (loops, guard) in [
        ("(k, idle)", "true"),
        ("(k, idle)", "idle < 1"),
        ("(idle, k)", "idle < 1"),
    ] {
        let program = format!(
            "pub fn f(a: &Buffer<i32, 4>, y: &mut Buffer<i32, 1>) {{
                for {loops} in grid(4, 4) {{
                    'y: {{ let vk = reduce(4, k); guard({guard}); y[0] += a[vk]; }}
                }}
            }}"
        );
        let k = |s: &mut Schedule| {
            s.get_loops::<[_; 2]>("y")
                .map(|both| both[usize::from(loops.ends_with("k)"))])
        };
        refused(program.as_str(), k, |s, k| s.rfactor(k, 0), "loop `idle`");
    }
}

#[test]
fn a_reduction_is_not_moved_where_its_init_may_be_skipped() {
    let square = "fn f<N>(x: &Buffer<i32, N, N>, y: &mut Buffer<i32, 1>) {
        y.compute(|_| (0..N).map(|a| (0..N).map(|b| x[[a, b]]).max()).max());
    }";
    let factored = |s: &mut Schedule| {
        let [_, _, b] = s.get_loops("y")?;
        let partial = s.rfactor(b, 1)?;
        s.get_loops::<[_; 3]>(partial)
    };
    refused(
        square,
        factored,
        |s, [_, _, b]| s.reverse_compute_at_with("y", b, true, -1),
        "might then not be reached",
    );
    let rows = "fn f<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M>) {
        let t = compute([M, N], |i, j| x[[i, j]] * 2);
        y.compute(|i| (0..N).map(|j| t[[i, j]]).sum());
    }";
    let fused = |s: &mut Schedule| s.get_loops::<[_; 2]>("t").and_then(|both| s.fuse(both));
    refused(
        rows,
        fused,
        |s, all| s.reverse_compute_at("y", all),
        "might then not be reached",
    );
}

#[test]
fn a_reduction_under_empty_fused_loops_divides_by_nothing() {
    let program = "fn f<K>(x: &Buffer<i32, 3, K>, y: &mut Buffer<i32, 3, K>) {
        let t = compute([3, K], |i, j| (0..2).map(|k| x[[i, j]] + k as i32).sum());
        y.compute(|i, j| t[[i, (j - 1).max(0)]] + t[[i, j]]);
    }";
    keeps_meaning(program, |s| {
        let [i, j] = s.get_loops("y")?;
        s.compute_at("t", j)?;
        s.fuse([i, j]).map(drop)
    });
}

#[test]
fn a_block_made_from_partial_results_answers_to_tvms_name() {
    let rows = "fn f(x: &Buffer<i32, 3, 7>, y: &mut Buffer<i32, 3>) {
        y.compute(|i| (0..7).map(|j| x[[i, j]]).sum());
    }";
    keeps_meaning(rows, |s| {
        let [_, j] = s.get_loops("y")?;
        let partial = s.rfactor(j, 0)?;
        s.cache_write(partial, 0, "local")?;
        s.get_block("y.rf_local").map(drop)
    });
}

#[test]
fn an_update_may_go_through_variables() {
    for update in [
        "let sum = y[i] + a[[i, k]]; y[i] = sum;",
        "let old = y[i]; let term = a[[i, k]] * 3; let sum = old + term; y[i] = sum;",
        "let (sum, most) = (y[i] + a[[i, k]], at[i].max(k)); y[i] = sum; at[i] = most;",
        "let sum = y[i] + a[[i, k]]; y[i] = sum; let next = k + 1; at[i] = at[i].max(next);",
        "let mut sum = y[i]; sum += a[[i, k]]; y[i] = sum;",
    ] {
        let init = if update.contains("at[") {
            "y[i] = 2; at[i] = -1;"
        } else {
            "y[i] = 2;"
        };
        for part in 0..2 {
            keeps_meaning(rows(init, update).as_str(), factor(part));
        }
    }
}

#[test]
fn a_variable_cannot_hide_that_an_update_is_no_reduction() {
    for update in [
        "let old = y[i]; y[i] = old + old * a[[i, k]]; at[i] += 1;",
        "let old = y[i]; y[i] = old + a[[i, k]]; at[i] += old as i64;",
        "let old = y[i]; y[i] += 1; y[i] = old + a[[i, k]]; at[i] += 1;",
    ] {
        refused(
            rows("y[i] = 2; at[i] = 0;", update).as_str(),
            |s| s.get_loops::<[_; 2]>("y"),
            |s, [_, k]| s.rfactor(k, 0),
            "not an associative",
        );
    }
}

const ZERO_POINTS: &str = "fn f<M, N, K>(w: &Buffer<u8, N, K>, x: &Buffer<i8, M, K, 2>, y: &mut Buffer<i32, M, N>) {
    y.compute(|m, n| (0..K).map(|k| {
        ((w[[n, k]] & 15) as i32 - 8) * x[[m, k, 0]] as i32 + x[[m, k, 1]] as i32 * (w[[n, k]] >> 4) as i32
    }).sum());
}";

#[test]
fn either_factor_of_a_sum_of_integers_moves_by_any_constant() {
    for (read, by) in [(1, 8), (1, -3), (2, 128), (2, i64::MIN), (3, 0)] {
        keeps_meaning(ZERO_POINTS, |s| s.offset_factor("y", read, by).map(drop));
    }
}

#[test]
fn a_factor_does_not_move_where_that_could_change_a_sum_or_an_error() {
    let moved = |s: &mut Schedule, ()| s.offset_factor("y", 1, 8);
    let sum = |term: &str| {
        format!(
            "fn f<N, K>(w: &Buffer<i32, N, K>, x: &Buffer<i32, K>, y: &mut Buffer<i32, N>) {{
                y.compute(|n| {term}.sum()); }}"
        )
    };
    for (term, reason) in [
        ("(0..K).map(|k| w[[n, k]] * w[[n, k]])", "one factor"),
        (
            "(0..K).map(|k| w[[n, k]] * x[k] + 1)",
            "not a sum of products",
        ),
        ("(0..K).map(|k| w[[n, k]] * x[k + n])", "in bounds"),
        ("(0..K).map(|k| w[[n, k]] * (7 / x[k]))", "in bounds"),
    ] {
        refused(&*sum(term), |_| Ok(()), moved, reason);
    }
    let split = |s: &mut Schedule| {
        let [_, _, k] = s.get_loops("y")?;
        s.split::<[_; 2]>(k, [None, Some(3)]).map(drop)
    };
    refused(ZERO_POINTS, split, moved, "not just its axes");
}

#[test]
fn a_window_that_is_empty_for_most_rows_keeps_its_start_when_it_is_split() {
    let program = "fn f(x: &Buffer<i32, 9, 1>, y: &mut Buffer<i32, 9>) {
        for i in 0..9 {
            for k in (i - 2).max(0)..(i + 1).min(1) {
                'y: {
                    let (v_i, v_k) = (spatial(9, i), reduce((i - 2).max(0)..(i + 1).min(1), k));
                    init(|| y[v_i] = 7);
                    y[v_i] += x[[v_i, v_k]];
                }
            }
        }
    }";
    for (at, factor) in [(1, 3), (1, 1), (0, 2)] {
        keeps_meaning(program, |s| {
            let loops: Vec<_> = s.get_loops("y")?;
            s.split::<[_; 2]>(loops[at], [None, Some(factor)]).map(drop)
        });
    }
}

#[test]
fn the_sum_of_a_row_is_split_though_there_may_be_no_rows() {
    let program = "fn f<N>(a: &Buffer<i32, N, N>, x: &mut Buffer<i32, N>) {
        for i in 2..N - 20 {
            let s: i32 = (0..i).map(|j| a[[i, j]] * x[j]).sum();
            x[i] -= s;
        }
    }";
    keeps_meaning(program, |s| {
        let [_, j] = s.get_loops("s_sum")?;
        s.split::<[_; 2]>(j, [Some(2), None]).map(drop)
    });
}
