//! `blockize`, `pad_einsum` and `decompose_padding`.

use tir_core::Result;
use tir_core::schedule::{LoopRef, Schedule};
use tir_testing::rewrites::{check, keeps_meaning, refused};

const MATMUL: &str =
    "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

const BORDER: &str = "fn f<H, W>(x: &Buffer<f32, H, W>, y: &mut Buffer<f32, H, W>) {
    let t = compute([H + 2, W + 2], |i, j| if 1 <= i && i < H + 1 && 1 <= j && j < W + 1 { x[[i - 1, j - 1]] } else { -1.0 });
    y.compute(|i, j| t[[i, j]] + t[[i + 2, j + 2]]);
}";

fn nothing(_: &mut Schedule) -> Result<()> {
    Ok(())
}

#[test]
fn a_tile_of_a_reduction_takes_its_init_along() {
    check(
        "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6>) { y.compute(|i| (0..8).map(|k| x[[i, k]]).sum()); }",
        |s| {
            let [i, k] = s.get_loops("y")?;
            let ([io, ii], [ko, ki]) = (s.split(i, [2, 3])?, s.split(k, [2, 4])?);
            s.reorder([io, ko, ii, ki])?;
            s.blockize(ii).map(drop)
        },
        "fn f(x: &Buffer<f32, 6, 8>, y: &mut Buffer<f32, 6>) {
            for (io, ko) in grid(2, 2) { 'y_o: {
                let (vio, vko) = (spatial(2, io), reduce(2, ko));
                init(|| { for ii in 0..3 { 'y_init: { let vi = spatial(3, ii); y[vio * 3 + vi] = 0.0; } } });
                for (ii, ki) in grid(3, 4) { 'y: {
                    let (vi, vk) = (spatial(3, ii), reduce(4, ki));
                    y[vio * 3 + vi] += x[[vio * 3 + vi, vko * 4 + vk]];
                } }
            } }
        }",
    );
}

#[test]
fn loops_of_one_iteration_can_leave_the_guards_of_a_tile() {
    for position in 0..5 {
        let s = keeps_meaning(
            "fn f(x: &Buffer<f32, 7, 5>, y: &mut Buffer<f32, 7>) { y.compute(|i| (0..5).map(|k| x[[i, k]]).sum()); }",
            |s| {
                let [i, k] = s.get_loops("y")?;
                let ([io, unit, ii], [ko, ki]) = (s.split(i, [2, 1, 4])?, s.split(k, [2, 3])?);
                s.blockize_with([io, unit, ii, ko, ki][position], false)
                    .map(drop)
            },
        );
        let text = s.to_string();
        let guards: Vec<_> = text.lines().filter(|line| line.contains("guard")).collect();
        assert!(!guards.is_empty(), "{text}");
        assert!(guards.iter().all(|guard| !guard.contains("i_1")), "{text}");
    }
}

#[test]
fn any_loop_of_an_uneven_symbolic_tiling_can_be_a_block() {
    for position in 0..6 {
        keeps_meaning(MATMUL, |s| {
            let [i, j, k] = s.get_loops("c")?;
            let ([io, ii], [jo, ji], [ko, ki]) = (
                s.split(i, [None, Some(3)])?,
                s.split(j, [None, Some(4)])?,
                s.split(k, [None, Some(2)])?,
            );
            let order = [io, ko, jo, ii, ki, ji];
            s.reorder(order)?;
            s.blockize(order[position]).map(drop)
        });
    }
}

#[test]
fn consecutive_blocks_become_one() {
    let stages = "fn f<N>(x: &Buffer<f32, N, 5>, y: &mut Buffer<f32, N, 5>) {
        let t = compute([N, 5], |i, j| x[[i, j]] + 1.0);
        let u = compute([N, 5], |i, j| t[[i, j]] * 2.0);
        y.compute(|i, j| u[[i, j]] - 3.0);
    }";
    let mut s = keeps_meaning(stages, |s| {
        let ([i, _], blocks) = (s.get_loops("y")?, [s.get_block("u")?, s.get_block("y")?]);
        s.compute_at("u", i)?;
        s.blockize(blocks).map(drop)
    });
    assert_eq!(s.get_child_blocks::<Vec<_>>("outer_u_y_").unwrap().len(), 2);
    refused(
        stages,
        |s| Ok([s.get_block("t")?, s.get_block("y")?]),
        |s, ends| s.blockize(ends),
        "not consecutive",
    );
}

#[test]
fn a_loop_that_is_no_tile_is_refused() {
    let halo = |s: &mut Schedule| {
        let [i, _] = s.get_loops("y")?;
        s.compute_at("t", i)?;
        s.get_loops::<Vec<_>>("t")
    };
    refused(
        BORDER,
        halo,
        |s, loops| s.blockize(loops[0]),
        "exactly one block",
    );
    refused(
        BORDER,
        halo,
        |s, loops| s.blockize(loops[1]),
        "position of a tile",
    );
    let restarted = "fn f(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 3>) {
        for (i, k) in grid(4, 4) { 'y: {
            let (vi, vk) = (spatial(4, i), reduce(4, k));
            init(|| y[vi.div_floor(2)] = 0.0);
            y[vi.div_floor(2)] += x[vk];
        } }
    }";
    refused(
        restarted,
        |s| s.get_loops::<Vec<_>>("y"),
        |s, loops| s.blockize(loops[0]),
        "`init`",
    );
}

#[test]
fn a_padded_matmul_splits_with_no_guard() {
    let mut s = keeps_meaning(MATMUL, |s| {
        s.pad_einsum("c", [4, 8, 2])?;
        let [i, j, k] = s.get_loops("c")?;
        [(i, 4), (j, 8), (k, 2)]
            .into_iter()
            .try_for_each(|(axis, factor)| s.split(axis, [None, Some(factor)]).map(drop))
    });
    let c = s.get_block("c").unwrap();
    assert_eq!(s.block_of(c).unwrap().predicate, None);
    for copy in ["a_pad", "b_pad", "c_pad"] {
        s.get_block(copy).unwrap();
    }
}

#[test]
fn padding_never_takes_part_in_the_result() {
    let formulas = [
        ("f32", "(0..N).map(|k| -x[[i, k]].abs() - 1.0).max()"),
        ("f32", "(0..N).map(|k| (x[[i, k]] * 0.1).exp()).sum()"),
        ("f32", "(0..N).map(|k| x[[i, k]] + v[i]).sum()"),
        ("i32", "(0..N).map(|k| x[[i, k]]).product()"),
        ("i32", "(0..N).map(|k| 12 / x[[i, k]] / v[i]).sum()"),
    ];
    for (ty, formula) in formulas {
        let text = format!(
            "fn f<M, N>(x: &Buffer<{ty}, M, N>, v: &Buffer<{ty}, M>, y: &mut Buffer<{ty}, M>) {{ y.compute(|i| {formula}); }}"
        );
        keeps_meaning(&*text, |s| s.pad_einsum("y", [4, 4]));
    }
}

#[test]
fn padding_keeps_what_shares_the_nest() {
    let stages =
        "fn f<N>(x: &Buffer<f32, N, 5>, t: &mut Buffer<f32, N, 5>, y: &mut Buffer<f32, N, 5>) {
        t.compute(|i, j| x[[i, j]] + 1.0);
        y.compute(|i, j| t[[i, j]] * x[[i, j]]);
    }";
    keeps_meaning(stages, |s| {
        let [i, _] = s.get_loops("t")?;
        s.reverse_compute_at("y", i)?;
        s.pad_einsum("y", [4, 4])
    });
    refused(
        BORDER,
        nothing,
        |s, ()| s.pad_einsum("y", [4, 4]),
        "not an einsum",
    );
    refused(MATMUL, nothing, |s, ()| s.pad_einsum("c", [4, 4]), "3 axes");
    refused(
        MATMUL,
        nothing,
        |s, ()| s.pad_einsum("c", [4, 0, 4]),
        "from 1",
    );
}

#[test]
fn the_border_is_filled_first_and_the_inside_loses_its_condition() {
    check(
        "fn f(x: &Buffer<f32, 7>, y: &mut Buffer<f32, 12>) { y.compute(|i| if 2 <= i && i < 9 { x[i - 2] } else { 5.0 }); }",
        |s| {
            let [i] = s.get_loops("y")?;
            s.decompose_padding("y", i).map(drop)
        },
        "fn f(x: &Buffer<f32, 7>, y: &mut Buffer<f32, 12>) {
            for i in 0..12 { 'y_pad_const: { let v = spatial(12, i); y[v] = 5.0; } }
            for i in 0..7 { 'y: { let v = spatial(7, i); y[v + 2] = x[v]; } }
        }",
    );
}

#[test]
fn padding_is_decomposed_at_any_loop_of_a_tile() {
    for position in 1..4 {
        keeps_meaning(BORDER, |s| {
            let [i, _] = s.get_loops("y")?;
            let [outer, _] = s.split(i, [None, Some(4)])?;
            s.compute_at("t", outer)?;
            let [_, _, j] = s.get_loops("t")?;
            s.split(j, [None, Some(3)])?;
            let loops: Vec<_> = s.get_loops("t")?;
            s.decompose_padding("t", loops[position]).map(drop)
        });
    }
    let triangle = "fn f(x: &Buffer<f32, 5, 7>, y: &mut Buffer<f32, 5, 7>) { y.compute(|i, j| if j <= i { x[[i, j]] } else { 0.0 }); }";
    keeps_meaning(triangle, |s| {
        let [i, _] = s.get_loops("y")?;
        s.decompose_padding("y", i).map(drop)
    });
}

#[test]
fn a_fill_that_would_be_seen_is_refused() {
    let decompose = |s: &mut Schedule, [i]: [LoopRef; 1]| s.decompose_padding("y", i);
    let program = |value: &str| {
        format!("fn f(x: &Buffer<f32, 7>, y: &mut Buffer<f32, 7>) {{ y.compute(|i| {value}); }}")
    };
    refused(
        &*program("if i < 5 { y[i] + 1.0 } else { 0.0 }"),
        |s| s.get_loops("y"),
        decompose,
        "`y",
    );
    for value in [
        "x[i]",
        "if x[i] > 0.0 { x[i] } else { 0.0 }",
        "if i < 5 { 1.0 } else { x[i] }",
    ] {
        refused(
            &*program(value),
            |s| s.get_loops("y"),
            decompose,
            "not one store",
        );
    }
}

#[test]
fn a_loop_that_fuses_a_spatial_and_a_reduction_axis_can_be_a_block() {
    let sums = "fn f(x: &Buffer<f32, 5, 6>, y: &mut Buffer<f32, 5>) { y.compute(|i| (0..6).map(|k| x[[i, k]]).sum()); }";
    keeps_meaning(sums, |s| {
        let [i, k] = s.get_loops("y")?;
        let fused = s.fuse([i, k])?;
        s.blockize(fused).map(drop)
    });
}

#[test]
fn the_inside_of_a_tile_can_be_padded() {
    keeps_meaning(MATMUL, |s| {
        let [_, j, _] = s.get_loops("c")?;
        s.blockize(j)?;
        s.pad_einsum("c", [4, 4])
    });
}

#[test]
fn what_a_block_writes_into_the_padding_is_not_summed() {
    let both = "fn f<N>(x: &Buffer<f32, N>, t: &mut Buffer<f32, N>, total: &mut Buffer<f32, 1>) {
        for k in 0..N { 'both: { let v = opaque(N, k); t[v] = x[v] + 1.0; total[0] += t[v]; } }
    }";
    keeps_meaning(both, |s| s.pad_einsum("both", [4]));
}

#[test]
fn the_hints_of_a_new_block_name_no_loop_inside_it() {
    let program = "fn f<N>(a: &mut Buffer<i32, N, N>) {
        let mut k = 0;
        while k < N { for i in k + 1..N { for j in k + 1..N { a[[i, j]] -= a[[k, j]]; } a[[i, k]] += 1; } k += 1; }
    }";
    keeps_meaning(program, |s| {
        s.wrap_in_blocks()?;
        let [_, j] = s.get_loops("a")?;
        s.blockize(j).map(drop)
    });
}

#[test]
fn a_new_block_does_not_name_the_loops_inside_it() {
    let triangle = |axis: &str| {
        format!(
            "fn f(x: &mut Buffer<f32, 4, 4>) {{ for u in 0..4 {{ for i in 0..4 {{ for j in i..4 {{
                'x: {{ let (vi, vj) = (spatial(4, i), spatial(i..4, {axis})); x[[vi, vj]] += 1.0; }}
            }} }} }} }}"
        )
    };
    let rows = |s: &mut Schedule| s.get_loops("x").map(|[_, i, _]: [_; 3]| i);
    let blockize = |s: &mut Schedule, i| s.blockize(i).map(drop);
    keeps_meaning(&*triangle("j"), |s| {
        let i = rows(s)?;
        blockize(s, i)
    });
    refused(&*triangle("u"), rows, blockize, "depends on a loop inside");
}
