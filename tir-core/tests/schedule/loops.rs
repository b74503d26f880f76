//! Splitting, fusing, reordering, merging, partitioning and marking loops.

use tir_core::ErrorKind;
use tir_core::ir::{AxisKind, LoopKind};
use tir_core::schedule::{LoopRef, Schedule};
use tir_testing::rewrites::{check, keeps_meaning, refused};

use super::programs::*;

fn loops_of<const N: usize>(
    block: &'static str,
) -> impl FnOnce(&mut Schedule) -> tir_core::Result<[LoopRef; N]> {
    move |s| s.get_loops(block)
}

fn wrapped<const N: usize>(
    block: &'static str,
) -> impl FnOnce(&mut Schedule) -> tir_core::Result<[LoopRef; N]> {
    move |s| s.wrap_in_blocks().and_then(|()| s.get_loops(block))
}

#[test]
fn a_split_that_may_not_divide_has_a_guard() {
    check(
        SCALE,
        |s| {
            let [i] = s.get_loops("y")?;
            s.split(i, [None, Some(4)]).map(drop)
        },
        "fn scale<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
            for (outer, inner) in grid((N + 3).div_floor(4), 4) {
                'y: {
                    let i = spatial(N, outer * 4 + inner);
                    guard(outer * 4 + inner < N);
                    y[i] = x[i] * 2.0;
                }
            }
        }",
    );
}

#[test]
fn a_split_that_provably_divides_has_none() {
    let whole_tiles = "fn f<G>(y: &mut Buffer<f32, {G * 8}>) { y.compute(|i| i as f32); }";
    let s = keeps_meaning(whole_tiles, |s| {
        let [i] = s.get_loops("y")?;
        s.split(i, [None, Some(2), Some(4)]).map(drop)
    });
    assert!(!s.to_string().contains("guard"), "{s}");
}

#[test]
fn a_needed_guard_cannot_be_disabled() {
    keeps_meaning(SCALE, |s| {
        let [i] = s.get_loops("y")?;
        s.split_with(i, [None, Some(4)], true, true).map(drop)
    });
}

#[test]
fn splits_nest_with_the_inferred_factor_anywhere() {
    keeps_meaning(MATMUL, |s| {
        let [i, j, k] = s.get_loops("c")?;
        let [io, _] = s.split(i, [Some(3), None])?;
        s.split(io, [None, Some(2)])?;
        let parts = s.split(j, vec![Some(2), None, Some(3)])?;
        let [ko, ki] = s.split(k, [Some(2), None])?;
        s.reorder([ko, parts[2], ki])
    });
}

#[test]
fn loops_need_not_start_at_zero() {
    let interior = "fn f<M, N>(x: &mut Buffer<f32, M, N>) {
        for i in 2..M { for j in 1..N - 2 { x[[i, j]] += (i * 10 + j) as f32; } }
    }";
    keeps_meaning(interior, |s| {
        let [i, j] = wrapped("x")(s)?;
        let both = s.fuse([i, j])?;
        s.split(both, [None, Some(4)]).map(drop)
    });
    keeps_meaning(PREFIX_SUM, |s| {
        let [i] = wrapped("x")(s)?;
        s.split(i, [None, Some(4)]).map(drop)
    });
}

#[test]
fn a_guard_covers_lets_and_bounds_that_read_memory() {
    let ragged = "fn f<N>(lengths: &Buffer<i64, N>, y: &mut Buffer<f32, N, 4>) {
        for i in 0..N {
            for j in 0..lengths[i] { 'y: { let (vi, vj) = (spatial(N, i), spatial(4, j)); y[[vi, vj]] = 1.0; } }
        }
    }";
    keeps_meaning(ragged, |s| {
        let [i, _] = s.get_loops("y")?;
        s.split(i, [None, Some(4)]).map(drop)
    });
    refused(
        ragged,
        loops_of("y"),
        |s, [_, j]| s.split(j, [None, Some(2)]),
        "read memory",
    );
    refused(
        ragged,
        loops_of("y"),
        |s, [i, j]| s.reorder([j, i]),
        "bounds of loop `j` depend on `i`",
    );
}

#[test]
fn bad_factors_are_refused() {
    let attempts: [(&[Option<i64>], &str); 5] = [
        (&[], "there must be a factor"),
        (&[None, None], "at most one can be inferred"),
        (&[None, Some(0)], "0 is not positive"),
        (&[Some(4), Some(4)], "cover 16 iterations"),
        (&[None, Some(i64::MAX), Some(2)], "past the limit"),
    ];
    for (factors, reason) in attempts {
        refused(SCALE, loops_of("y"), |s, [i]| s.split(i, factors), reason);
    }
}

#[test]
fn endless_splitting_meets_a_limit() {
    let mut s = Schedule::new(tir_core::syntax::parse(SCALE).unwrap());
    let [i] = s.get_loops("y").unwrap();
    let error = (0..1000).find_map(|_| s.add_unit_loop(i).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}

#[test]
fn fusing_keeps_the_order() {
    check(
        TRANSPOSE,
        |s| {
            let loops: Vec<_> = s.get_loops("y")?;
            s.fuse(loops).map(drop)
        },
        "fn transpose<M, N>(x: &Buffer<f32, N, M>, y: &mut Buffer<f32, M, N>) {
            for both in 0..M * N {
                'y: {
                    let (i, j) = (spatial(M, both.div_floor(N)), spatial(N, both.mod_floor(N)));
                    y[[i, j]] = x[[j, i]];
                }
            }
        }",
    );
    refused(
        MATMUL,
        loops_of("c"),
        |s, [i, _, k]| s.fuse([i, k]),
        "is not all that loop `i` holds",
    );
}

#[test]
fn an_empty_reduction_keeps_its_init() {
    refused(
        MATMUL,
        loops_of("c"),
        |s, [_, j, k]| s.fuse([j, k]),
        "may be empty",
    );
    let total = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, 1>) {
        y.compute(|i| (0..M).map(|a| (0..N).map(|b| x[[a, b]]).sum()).sum());
    }";
    refused(
        total,
        loops_of("y"),
        |s, [_, a, b]| s.fuse([a, b]),
        "may be empty",
    );
    keeps_meaning(MATMUL, |s| {
        let [i, j, k] = s.get_loops("c")?;
        let [ko, ki] = s.split(k, [None, Some(2)])?;
        let k = s.fuse([ko, ki])?;
        s.reorder([k, j, i])
    });
}

#[test]
fn reordering_keeps_dependences() {
    let wavefront = "fn f<M, N>(x: &mut Buffer<f32, M, N>) {
        for i in 1..M { for j in 0..N - 1 { x[[i, j]] += x[[i - 1, j + 1]]; } }
    }";
    refused(
        wavefront,
        wrapped("x"),
        |s, [i, j]| s.reorder([j, i]),
        "order",
    );
    keeps_meaning(&*wavefront.replace("j + 1", "j"), |s| {
        let [i, j] = wrapped("x")(s)?;
        s.reorder([j, i])
    });
    refused(
        MATMUL,
        loops_of("c"),
        |s, [i, j, _]| s.reorder([i, j, i]),
        "listed twice",
    );
}

#[test]
fn a_false_axis_kind_permits_nothing() {
    let folded = "fn f(a: &Buffer<f32, 4, 4>, c: &mut Buffer<f32, 7>) {
        for (i, j) in grid(4, 4) { 'c: { let (vi, vj) = (spatial(4, i), spatial(4, j)); c[vi + vj] = a[[vi, vj]]; } }
    }";
    refused(
        folded,
        loops_of("c"),
        |s, [i, j]| s.reorder([j, i]),
        "order",
    );
    refused(
        folded,
        loops_of("c"),
        |s, [i, _]| s.parallel(i),
        "in parallel",
    );
}

#[test]
fn a_refusal_gives_the_reason_the_place_and_a_way_out() {
    let error = refused(
        MATMUL,
        loops_of("c"),
        |s, [_, _, k]| s.parallel(k),
        "cannot run loop `k` in parallel: ",
    );
    let marked = "for i in 0..M {\n    for j in 0..N {\n        for k in 0..K {\n            ^";
    assert_eq!(error.snippet(), Some(marked));
    assert!(error.help().unwrap().contains("`rfactor`"));
}

#[test]
fn a_reduction_may_be_vectorized_and_a_scan_may_not() {
    keeps_meaning(MATMUL, |s| {
        let [i, j, k] = s.get_loops("c")?;
        s.parallel(i)?;
        s.unroll(j)?;
        s.vectorize(k)?;
        let kinds = [i, j, k].map(|marked| s.loop_of(marked).unwrap().kind);
        assert_eq!(
            kinds,
            [LoopKind::Parallel, LoopKind::Unrolled, LoopKind::Vectorized]
        );
        Ok(())
    });
    refused(
        PREFIX_SUM,
        wrapped("x"),
        |s, [i]| s.vectorize(i),
        "cannot vectorize loop `i`",
    );
    refused(
        SCALE,
        loops_of("y"),
        |s, [i]| s.bind(i, "threadIdx.w"),
        "not a thread axis",
    );
}

#[test]
fn merging_joins_whole_nests() {
    let s = keeps_meaning(STAGES, |s| {
        let ([_, first], [_, second]) = (s.get_loops("t")?, s.get_loops("y")?);
        let both = s.merge([first, second])?;
        let [_, _] = s.get_child_blocks(both)?;
        Ok(())
    });
    assert!(
        s.to_string().contains("for (i_m, j_m) in grid(M, N)"),
        "{s}"
    );
}

#[test]
fn merging_keeps_dependences() {
    let pair = |a, b| move |s: &mut Schedule| Ok([s.get_loops::<Vec<_>>(a)?, s.get_loops(b)?]);
    refused(
        NORMALISE,
        pair("total", "y"),
        |s, [a, b]| s.merge([a[1], b[1]]),
        "order",
    );
    refused(
        NORMALISE,
        pair("e", "y"),
        |s, [a, b]| s.merge([a[0], b[0]]),
        "order",
    );
    refused(
        BLUR,
        pair("rows", "y"),
        |s, [a, b]| s.merge([a[0], b[0]]),
        "one nest runs over",
    );
    refused(
        BLUR,
        pair("y", "y"),
        |s, [a, b]| s.merge([a[0], b[1]]),
        "not separate nests",
    );
    keeps_meaning(NORMALISE, |s| {
        let ([e, _], [total, _], [y, _]) =
            (s.get_loops("e")?, s.get_loops("total")?, s.get_loops("y")?);
        let rows = s.merge([y, e, total])?;
        s.parallel(rows)
    });
}

#[test]
fn pieces_of_a_partition_allow_for_a_short_loop() {
    keeps_meaning(SCALE, |s| {
        let [i] = s.get_loops("y")?;
        let [_, middle, _] = s.loop_partition(i, [Some(2), None, Some(3)])?;
        s.vectorize(middle)?;
        s.get_block("y_i1").map(drop)
    });
}

#[test]
fn a_partitioned_reduction_starts_once() {
    keeps_meaning(MATMUL, |s| {
        let [_, _, k] = s.get_loops("c")?;
        let [_, _, _] = s.loop_partition(k, [1, 2])?;
        Ok(())
    });
}

#[test]
fn a_reduction_that_is_empty_throughout_a_piece_still_starts() {
    let table = "fn f<N>(a: &mut Buffer<i32, N, N>) {
        for i in 0..N { for j in i + 1..N {
            let mut best = a[[i, j - 1]];
            for k in i + 1..j { best = best.max(a[[i, k]] + a[[k + 1, j]]); }
            a[[i, j]] = best;
        } }
    }";
    keeps_meaning(table, |s| {
        s.wrap_in_blocks()?;
        let [i, _, _] = s.get_loops("best")?;
        let [_, _] = s.loop_partition(i, [None, Some(2)])?;
        Ok(())
    });
}

#[test]
fn wrapping_names_blocks_and_tells_axes_apart() {
    let plain =
        "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        for i in 0..M {
            for j in 0..N { c[[i, j]] = 0.0; }
            for j in 0..N { for k in 0..K { c[[i, j]] += a[[i, k]] * b[[k, j]]; } }
        }
    }";
    refused(
        plain,
        |_| Ok(()),
        |s, ()| s.get_block("c"),
        "0 blocks are called `c`",
    );
    keeps_meaning(plain, |s| {
        let [_, j, k] = wrapped("c_1")(s)?;
        let update = s.get_block("c_1")?;
        let kinds: Vec<_> = s
            .block_of(update)?
            .axes
            .iter()
            .map(|axis| axis.kind)
            .collect();
        assert_eq!(
            kinds,
            [AxisKind::Spatial, AxisKind::Spatial, AxisKind::Reduce]
        );
        s.reorder([k, j])?;
        s.vectorize(j)
    });
}

#[test]
fn wrapping_keeps_a_scalar_with_its_users() {
    let plain = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
        for i in 0..M { let mut total = 0.0; for j in 0..N { total += x[[i, j]]; } y[i] = total; }
    }";
    keeps_meaning(plain, |s| {
        let [i] = wrapped("y")(s)?;
        let [outer, _] = s.split(i, [None, Some(2)])?;
        s.parallel(outer)
    });
}

#[test]
fn axes_can_be_listed_in_another_order() {
    keeps_meaning(MATMUL, |s| {
        let c = s.get_block("c")?;
        s.reorder_block_iter_var(c, [2, 0, 1])?;
        assert_eq!(s.block_of(c)?.axes[0].kind, AxisKind::Reduce);
        Ok(())
    });
    refused(
        MATMUL,
        |_| Ok(()),
        |s, ()| s.reorder_block_iter_var("c", [0, 0, 1]),
        "is not an order",
    );
}
