//! Reductions over vectorised loops.

use tir::ir::Scalar;
use tir_core::interp::Array;
use tir_testing::{array, zeros};

use crate::harness::{LENGTHS, Program, program};

const ROWS: &[&[i64]] = &[&[2, 0], &[0, 4], &[1, 1], &[3, 17], &[2, 64], &[5, 131]];

fn rows(ty: &str, formula: &str) -> Program {
    program(&format!(
        "fn f<M, N>(x: &Buffer<{ty}, M, N>, y: &mut Buffer<{ty}, M>) {{ y.compute(|i| {formula}); }}"
    ))
}

fn vectorized_rows(ty: &str, formula: &str) -> Program {
    rows(ty, formula).scheduled(|s| {
        let [_, k] = s.get_loops("y")?;
        s.vectorize(k)
    })
}

/// Whether lanes are combined inside some loop that is inside another.
fn combines_in_an_inner_loop(kernel: &Program) -> bool {
    let in_loop = |stmt: &tir::ir::Stmt| {
        stmt.as_loop()
            .is_some_and(|inner| inner.body.to_string().contains(".reduce_"))
    };
    let body = kernel.lowered(32).unwrap().entry().body.clone();
    body.any(|stmt| stmt.as_loop().is_some_and(|outer| outer.body.any(in_loop)))
}

#[test]
fn every_operator_combines_its_lanes_once() {
    let cases = [
        ("f32", "sum"),
        ("f32", "max"),
        ("f64", "min"),
        ("i32", "product"),
        ("u8", "max"),
        ("i16", "sum"),
        ("i64", "min"),
    ];
    for (ty, operator) in cases {
        let kernel = vectorized_rows(ty, &format!("(0..N).map(|k| x[[i, k]]).{operator}()"))
            .runs_as_marked();
        assert!(
            !combines_in_an_inner_loop(&kernel),
            "{}",
            kernel.lowered(32).unwrap().module
        );
        kernel.agrees(ROWS);
    }
}

#[test]
fn partial_results_span_a_split_loop() {
    let kernel = rows("f32", "(0..N).map(|k| x[[i, k]] * x[[i, k]]).sum()").scheduled(|s| {
        let [_, k] = s.get_loops("y")?;
        let [_, lanes] = s.split(k, [None, Some(24)])?;
        s.vectorize(lanes)
    });
    assert!(!combines_in_an_inner_loop(&kernel));
    kernel.runs_as_marked().in_every_layout().agrees(ROWS);
}

#[test]
fn a_tile_of_dot_products() {
    let kernel = rows("f32", "(0..N).map(|k| x[[i, k]] * x[[0, k]]).sum()").scheduled(|s| {
        let [i, k] = s.get_loops("y")?;
        let [io, ii] = s.split(i, [None, Some(3)])?;
        let [ko, lanes] = s.split(k, [None, Some(16)])?;
        s.reorder([io, ko, ii, lanes])?;
        s.unroll(ii)?;
        s.vectorize(lanes)
    });
    assert!(
        !combines_in_an_inner_loop(&kernel),
        "{}",
        kernel.lowered(32).unwrap().module
    );
    kernel.runs_as_marked().agrees(ROWS);
}

#[test]
fn extrema_skip_nan() {
    let values = (0..120).map(|at| {
        if at % 7 == 0 || at >= 80 {
            f32::NAN
        } else {
            at as f32
        }
    });
    let args = vec![
        Array::from_values([3, 40], values).into(),
        zeros(Scalar::F32, [3]),
    ];
    vectorized_rows("f32", "(0..N).map(|k| x[[i, k]]).max()").agrees_on([args]);

    let from_nan = "fn f<N>(x: &Buffer<f32, N>) -> f32 {
        let mut least = f32::NAN;
        #[vectorize] for i in 0..N { least = least.min(x[i]); }
        least
    }";
    program(from_nan).agrees_on([
        vec![array([f32::NAN; 70])],
        vec![array([f32::NAN, 2.0, 1.0])],
    ]);
}

#[test]
fn several_conditional_reductions_in_one_loop() {
    let source =
        "fn f<N>(x: &Buffer<f32, N>, out: &mut Buffer<f32, 3>, twice: &mut Buffer<f32, N>) {
        let mut sum = 0.0;
        let mut count = 0;
        let mut any = false;
        #[vectorize] for i in 0..N {
            twice[i] = 2.0 * x[i];
            if x[i] > 0.0 { sum -= x[i]; count += 1; }
            any |= x[i] == 4.0;
        }
        out[0] = sum;
        out[1] = count as f32;
        out[2] = if any { 1.0 } else { 0.0 };
    }";
    program(source).runs_as_marked().agrees(LENGTHS);
}

#[test]
fn argmax_gives_the_first_of_a_tie() {
    let source = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<i64, M>) {
        y.compute(|i| (0..N).map(|k| x[[i, k]]).argmax());
    }";
    program(source).agrees(ROWS);
    let kernel = program(source).scheduled(|s| {
        let root = s.get_block("root")?;
        let blocks: Vec<_> = s.get_child_blocks(root)?;
        let [_, k] = s.get_loops(blocks[0])?;
        s.vectorize(k)
    });
    kernel.runs_as_marked().agrees(ROWS);
}

#[test]
fn a_long_scalar_argmin_branches_around_its_update() {
    let kernel = program(
        "fn f<N>(x: &Buffer<f32, N, 2>) -> i64 {
            (0..N).map(|k| (0..2).map(|c| x[[k, c]]).sum::<f32>().sqrt()).argmin()
        }",
    );
    let text = kernel.lowered(32).unwrap().module.to_string();
    assert!(text.contains(" <= result_argmin_min[0] {"), "{text}");
    kernel.agrees(LENGTHS);
}

#[test]
fn argmax_over_a_partial_vector_of_columns_stays_in_its_results() {
    // Left to itself, GCC 12 ends this with a masked store that faults on AVX-512.
    let source =
        "fn f(x: &Buffer<i64, 4, 7, 2>, at: &mut Buffer<i64, 4, 7>, best: &mut Buffer<i64, 4, 7>) {
        let t = compute([4, 7, 2], |i, j, k| x[[i, j, k]] * 2);
        for i in 0..4 { #[vectorize] for j in 0..7 { for k in 0..2 {
            if k == 0 { at[[i, j]] = 0; best[[i, j]] = 0; }
            let a = select(t[[i, j, k]] > best[[i, j]], k as i64, at[[i, j]]);
            let b = select(t[[i, j, k]] > best[[i, j]], t[[i, j, k]], best[[i, j]]);
            at[[i, j]] = a;
            best[[i, j]] = b;
        } } }
    }";
    program(source).agrees(&[&[]]);
}

#[test]
fn a_reduction_that_is_split_and_fused_in_any_way_starts_once() {
    let sums = "fn f<M, N, K>(x: &Buffer<i32, M, { N + 2 }, K>, n: &Buffer<i32, N>, y: &mut Buffer<i32, M, K>) {
        y.compute(|i, k| (0..N + 2).map(|j| x[[i, j, k]]).sum());
    }";
    let planes = "fn f<M, N, K>(x: &Buffer<i32, M, N, { K + 1 }>, k: &Buffer<i32, K>, y: &mut Buffer<i32, M>) {
        y.compute(|i| (0..N).map(|j| (0..K + 1).map(|k| x[[i, j, k]]).sum()).sum());
    }";
    let sizes: &[&[i64]] = &[&[2, 3, 5], &[1, 0, 1], &[3, 9, 0], &[0, 4, 2]];
    let with_the_outer_half = program(sums).scheduled(|s| {
        let [_, k, j] = s.get_loops("y")?;
        let [outer, _] = s.split(j, [None, Some(3)])?;
        s.fuse([k, outer]).map(drop)
    });
    let in_two_steps = program(planes).scheduled(|s| {
        let [_, j, k] = s.get_loops("y")?;
        let fused = s.fuse([j, k])?;
        s.split(fused, [None, Some(4)]).map(drop)
    });
    with_the_outer_half.agrees(sizes);
    in_two_steps.agrees(sizes);
    let by_hand = "fn f<M, N, K>(x: &Buffer<i32, M, N, K>, y: &mut Buffer<i32, M>) {
        for (i, f) in grid(M, N * K) { 'y: {
            let (vi, vj, vk) = (spatial(M, i), reduce(N, f / K), reduce(K, f % K));
            init(|| y[vi] = 1);
            y[vi] += x[[vi, vj, vk]];
        } }
    }";
    program(by_hand).agrees(sizes);
}

#[test]
fn an_empty_reduction_starts_from_a_true_quotient() {
    let dividing = |ty: &str| {
        program(&format!(
            "fn f<K>(a: {ty}, b: {ty}, x: &Buffer<{ty}, K>, y: &mut Buffer<{ty}, 1>) {{
                for k in 0..K {{
                    let quotient = a / b;
                    'y: {{ let vk = reduce(K, k); init(|| y[0] = quotient); y[0] += x[vk]; }}
                }}
            }}"
        ))
    };
    let empty = |ty| [zeros(ty, [0]), zeros(ty, [1])].to_vec();
    let floats = [vec![3_f32.into(), 0_f32.into()], empty(Scalar::F32)].concat();
    dividing("f32").agrees_on([floats]);
    let integers = |b: i32| [vec![3_i32.into(), b.into()], empty(Scalar::I32)].concat();
    dividing("i32").faults(integers(0), "by zero", integers(2));
}

#[test]
fn a_term_that_names_no_lane_compiles_where_its_loop_is_copied() {
    let source =
        "fn f<N>(a: &mut Buffer<i32, N, N>, b: &Buffer<i32, N, N>, y: &mut Buffer<i32, N>) {
        for i in 0..N - 2 { for j in 1..N - 1 { for outer in 0..(N + 61).div_floor(64) {
            #[vectorize]
            for lane in 0..64 {
                if outer * 64 + lane < N - 2 {
                    a[[i + 1, j]] -= 3 * b[[j, i + 1]];
                    y[outer * 64 + lane + 1] += b[[outer * 64 + lane + 3, i + 1]];
                }
            }
        } } }
    }";
    let copied = program(source);
    copied.faults(
        copied.arguments(&[5]),
        "out of bounds",
        copied.arguments(&[2]),
    );
}
