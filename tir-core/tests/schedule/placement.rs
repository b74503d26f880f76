//! `compute_at` and `reverse_compute_at`.

use tir_core::Result;
use tir_core::schedule::{LoopRef, Schedule};
use tir_testing::rewrites::{check, keeps_meaning, refused};

use super::programs::*;

fn loop_of(block: &'static str, depth: usize) -> impl Fn(&mut Schedule) -> Result<LoopRef> {
    move |s| Ok(s.get_loops::<Vec<_>>(block)?[depth])
}

#[test]
fn a_producer_computes_the_tile_with_its_halo() {
    check(
        "fn f(x: &Buffer<f32, 12>, y: &mut Buffer<f32, 10>) {
            let t = compute([12], |i| x[i] * 2.0);
            y.compute(|i| t[i] + t[i + 2]);
        }",
        |s| {
            let [i] = s.get_loops("y")?;
            let [outer, _] = s.split(i, [None, Some(4)])?;
            s.compute_at("t", outer)
        },
        "fn f(x: &Buffer<f32, 12>, y: &mut Buffer<f32, 10>) {
            let mut t = alloc::<f32>([12]);
            for outer in 0..3 {
                for ax0 in 0..6 {
                    't: { let i = spatial(12, outer * 4 + ax0); guard(outer * 4 + ax0 < 12); t[i] = x[i] * 2.0; }
                }
                for inner in 0..4 {
                    'y: { let i = spatial(10, outer * 4 + inner); guard(outer * 4 + inner < 10); y[i] = t[i] + t[i + 2]; }
                }
            }
        }",
    );
}

#[test]
fn overlapping_tiles_may_run_in_parallel_and_move_again() {
    keeps_meaning(BLUR, |s| {
        let [i, j] = s.get_loops("y")?;
        let ([io, ii], [jo, ji]) = (s.split(i, [None, Some(4)])?, s.split(j, [None, Some(8)])?);
        s.reorder([io, jo, ii, ji])?;
        s.parallel(io)?;
        s.compute_at("rows", io)?;
        s.compute_at("rows", jo)?;
        let copy = s.cache_read("rows", 0, "local")?;
        s.compute_at(copy, jo)
    });
}

#[test]
fn stages_move_under_fused_and_split_loops() {
    keeps_meaning(STAGES, |s| {
        let loops: Vec<_> = s.get_loops("y")?;
        let both = s.fuse(loops)?;
        let [outer, inner] = s.split(both, [None, Some(4)])?;
        s.compute_at("t", outer)?;
        s.compute_at_with("t", inner, true, -1)
    });
}

#[test]
fn a_reduction_moves_whole() {
    keeps_meaning(NORMALISE, |s| {
        let [i, j] = s.get_loops("y")?;
        s.compute_at("total", j)?;
        s.compute_at("e", i)?;
        s.parallel(i)
    });
}

#[test]
fn strided_mirrored_and_reshaped_indices_are_solved() {
    for (shape, index) in [
        ("26", "i.div_floor(2)"),
        ("6", "i * 2 + 1"),
        ("13", "12 - i"),
    ] {
        let program = format!(
            "fn f(x: &Buffer<f32, 13>, y: &mut Buffer<f32, {shape}>) {{
                let t = compute([13], |i| x[i] * 2.0);
                y.compute(|i| t[{index}]);
            }}"
        );
        for factor in [1, 4] {
            let outer = |s: &mut Schedule, block| -> Result<LoopRef> {
                let [i] = s.get_loops(block)?;
                Ok(s.split(i, [None, Some(factor)])?[0])
            };
            keeps_meaning(&*program, |s| {
                outer(s, "y").and_then(|at| s.compute_at("t", at))
            });
            keeps_meaning(&*program, |s| {
                outer(s, "t").and_then(|at| s.reverse_compute_at("y", at))
            });
        }
    }
}

#[test]
fn padding_goes_with_the_nearest_edge() {
    keeps_meaning(PAD, |s| {
        loop_of("t", 0)(s).and_then(|i| s.reverse_compute_at("y", i))
    });
    keeps_meaning(PAD, |s| {
        loop_of("y", 0)(s).and_then(|i| s.compute_at("t", i))
    });
}

#[test]
fn a_gather_needs_all_of_its_table() {
    let gather = "fn f<N>(x: &Buffer<f32, 5, 3>, at: &Buffer<i64, N>, y: &mut Buffer<f32, N, 3>) {
        let t = compute([5, 3], |i, j| x[[i, j]] * 2.0);
        y.compute(|i, j| t[[at[i], j]]);
    }";
    keeps_meaning(gather, |s| {
        loop_of("y", 1)(s).and_then(|j| s.compute_at("t", j))
    });
}

#[test]
fn a_producer_needs_every_consumer_under_the_loop() {
    refused(
        NORMALISE,
        loop_of("y", 0),
        |s, i| s.compute_at("e", i),
        "block `total` also uses `e`",
    );
    refused(
        STAGES,
        loop_of("t", 0),
        |s, i| s.compute_at("y", i),
        "is an output",
    );
    refused(
        STAGES,
        loop_of("t", 0),
        |s, i| s.compute_at("t", i),
        "under that loop already",
    );
}

#[test]
fn inputs_must_not_change_on_the_way() {
    refused(
        IN_PLACE,
        loop_of("y", 0),
        |s, i| s.compute_at("t", i),
        "final value",
    );
}

#[test]
fn an_init_gets_its_input_even_with_no_terms() {
    let biased = "fn f<N, K>(b: &Buffer<f32, N>, x: &Buffer<f32, N, K>, y: &mut Buffer<f32, N>) {
        let bias = compute([N], |i| b[i] * 2.0);
        for (i, k) in grid(N, K) {
            'y: { let (vi, vk) = (spatial(N, i), reduce(K, k)); init(|| y[vi] = bias[vi]); y[vi] += x[[vi, vk]]; }
        }
    }";
    keeps_meaning(biased, |s| {
        loop_of("y", 0)(s).and_then(|i| s.compute_at("bias", i))
    });
    refused(
        biased,
        loop_of("y", 1),
        |s, k| s.compute_at("bias", k),
        "may be empty",
    );
}

#[test]
fn stages_move_within_a_loop_over_time() {
    let heat = "fn f<N>(x: &mut Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let mut t = alloc::<f32>([N]);
        for step in 0..3 {
            for i in 0..N { 't: { let v = spatial(N, i); t[v] = x[v] + 1.0; } }
            for i in 0..N { 'y: { let v = spatial(N, i); y[v] = t[v] * 2.0; } }
            for i in 0..N { 'x: { let v = spatial(N, i); x[v] = y[N - 1 - v]; } }
        }
    }";
    keeps_meaning(heat, |s| {
        loop_of("y", 1)(s).and_then(|i| s.compute_at("t", i))
    });
    keeps_meaning(heat, |s| {
        loop_of("t", 1)(s).and_then(|i| s.reverse_compute_at("y", i))
    });
}

#[test]
fn a_consumer_follows_the_tiles_of_a_reduction() {
    keeps_meaning(MATMUL, |s| {
        let copy = s.cache_write("c", 0, "local")?;
        let [i, j, k] = s.get_loops("c")?;
        let ([io, ii], [jo, ji]) = (s.split(i, [None, Some(4)])?, s.split(j, [None, Some(8)])?);
        s.reorder([io, jo, k, ii, ji])?;
        s.reverse_compute_at(copy, jo)?;
        s.parallel(io)
    });
}

#[test]
fn a_stencil_runs_once_its_last_row_is_there() {
    keeps_meaning(BLUR, |s| {
        let [i, _] = s.get_loops("rows")?;
        let [outer, _] = s.split(i, [None, Some(4)])?;
        s.reverse_compute_at("y", outer)
    });
}

#[test]
fn a_consumer_heeds_the_guard_of_a_nested_split() {
    keeps_meaning(STAGES, |s| {
        let [i, _] = s.get_loops("t")?;
        let [_, inner] = s.split(i, [None, Some(6)])?;
        let [middle, _] = s.split(inner, [None, Some(4)])?;
        s.reverse_compute_at("y", middle)
    });
}

#[test]
fn a_consumer_may_be_a_reduction_or_read_earlier_stages() {
    keeps_meaning(NORMALISE, |s| {
        let [i, j] = s.get_loops("e")?;
        s.reverse_compute_at("total", j)?;
        s.reverse_compute_at("y", i)
    });
}

#[test]
fn a_partial_sum_is_read_only_if_the_whole_one_replaces_it() {
    let program = |extent: &str| {
        format!(
            "fn f<M, K>(x: &Buffer<f32, M, {extent}>, unused: &Buffer<f32, K>, y: &mut Buffer<f32, M>) {{
                let total = compute([M], |i| (0..{extent}).map(|k| x[[i, k]]).sum());
                y.compute(|i| total[i].max(0.0));
            }}"
        )
    };
    keeps_meaning(&*program("5"), |s| {
        loop_of("total", 1)(s).and_then(|k| s.reverse_compute_at("y", k))
    });
    refused(
        &*program("K"),
        loop_of("total", 1),
        |s, k| s.reverse_compute_at("y", k),
        "skip part of its domain",
    );
}

#[test]
fn a_move_must_not_make_a_race() {
    let setup = |s: &mut Schedule| {
        let [i, _] = s.get_loops("rows")?;
        s.parallel(i).map(|()| i)
    };
    refused(
        BLUR,
        setup,
        |s, i| s.reverse_compute_at("y", i),
        "would have a race",
    );
}

#[test]
fn the_position_lies_between_producers_and_consumers() {
    let setup = |s: &mut Schedule| {
        let [i, _] = s.get_loops("y")?;
        s.compute_at("total", i).map(|()| i)
    };
    refused(
        NORMALISE,
        setup,
        |s, i| s.compute_at_with("e", i, false, 1),
        "position 1 is not between",
    );
    keeps_meaning(NORMALISE, |s| {
        setup(s).and_then(|i| s.compute_at_with("e", i, false, -2))
    });
}

#[test]
fn a_block_that_fills_in_gaps_does_not_overwrite_what_came_before() {
    let program = "fn f(x: &Buffer<i32, 8>, y: &mut Buffer<i32, 12>) {
        let mut t = alloc::<i32>([12]);
        for i in 0..8 { 'data: { let v = spatial(8, i); t[v] = x[v]; } }
        for i in 0..12 { 'gaps: { let v = spatial(12, i); guard(i >= 8); t[v] = 0; } }
        y.compute(|i| t[i]);
    }";
    let row = |s: &mut Schedule| s.get_loops::<[LoopRef; 1]>("y");
    refused(program, row, |s, [i]| s.compute_at("gaps", i), "also uses");
    refused(
        program,
        row,
        |s, [i]| s.reverse_compute_at("gaps", i),
        "skip part",
    );
    refused(program, row, |s, _| s.compute_inline("gaps"), "written");
}

#[test]
fn blocks_placed_under_fused_loops_do_not_divide_by_an_empty_size() {
    let program = "fn f<K>(x: &Buffer<i64, 2, 3, K>, z: &mut Buffer<i64, 2, 3, K>) {
        let t = compute([2, 3, K], |n, i, j| x[[n, i, j]] + 1);
        let y = compute([2, 3, K], |n, i, j| t[[n, i, j]] * 2);
        z.compute(|n, i, j| y[[n, i, j]] - 3);
    }";
    type Placement = fn(&mut Schedule, LoopRef) -> tir_core::Result<()>;
    let placements: [Placement; 4] = [
        |s, at| s.compute_at("t", at),
        |s, at| s.read_at(at, "y", 0, "local").map(drop),
        |s, at| s.write_at(at, "y", 0, "local").map(drop),
        |s, at| s.blockize(at).map(drop),
    ];
    for (number, placement) in placements.into_iter().enumerate() {
        let mut accepted = 0;
        for (factors, level) in [
            ([None, Some(8)], 0),
            ([Some(2), None], 0),
            ([Some(2), None], 1),
            ([Some(2), None], 2),
        ] {
            keeps_meaning(program, |s| {
                let [n, i, j] = s.get_loops("y")?;
                let fused = s.fuse([i, j])?;
                let [outer, inner] = s.split(fused, factors)?;
                accepted += usize::from(placement(s, [n, outer, inner][level]).is_ok());
                Ok(())
            });
        }
        assert!(accepted > 0, "placement {number} was always refused");
    }
}

#[test]
fn a_block_within_a_moved_one_forgets_the_old_loops() {
    let program = "fn f<N>(x: &Buffer<i32, N, 2>, y: &mut Buffer<i32, N>) {
        let mut t = alloc::<i32>([N]);
        for row in 0..N {
            't: {
                let i = spatial(N, row);
                t[i] = (0..(i + 1).min(2)).map(|k| x[[i, k]]).sum();
            }
        }
        y.compute(|i| t[i] * 2);
    }";
    keeps_meaning(program, |s| {
        let [sum] = s.get_child_blocks("t")?;
        let [k] = s.get_loops(sum)?;
        s.blockize(k)?;
        let [i] = s.get_loops("y")?;
        s.compute_at("t", i)
    });
}

#[test]
fn a_tile_of_one_step_starts_an_empty_window() {
    let program = "fn f<K>(x: &Buffer<i32, K>, y: &mut Buffer<i32, 7>) {
        y.compute(|i| 5 + ((i - 2).max(0)..(i + 1).min(K)).map(|k| x[k]).sum::<i32>());
    }";
    keeps_meaning(program, |s| {
        let [sum] = s.get_child_blocks("y")?;
        let [k] = s.get_loops(sum)?;
        let [_, _, inner] = s.split(k, [Some(1), None, Some(8)])?;
        let [_, unit] = s.split(inner, [None, Some(1)])?;
        s.blockize(unit).map(drop)
    });
}
