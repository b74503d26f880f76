//! `compute_inline` and `reverse_compute_inline`.

use tir_core::ErrorKind;
use tir_core::schedule::Schedule;
use tir_testing::rewrites::{check, keeps_meaning, refused};

use super::programs::*;

const ONE_STAGE: &str = "fn stages<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    y.compute(|i, j| x[[i, j]] * 2.0 + 1.0);
}";

#[test]
fn either_direction_gives_one_stage() {
    check(STAGES, |s| s.compute_inline("t"), ONE_STAGE);
    check(STAGES, |s| s.reverse_compute_inline("y"), ONE_STAGE);
}

#[test]
fn every_reader_gets_the_formula() {
    keeps_meaning(BLUR, |s| s.compute_inline("rows"));
    keeps_meaning(NORMALISE, |s| s.compute_inline("e"));
}

#[test]
fn lets_are_kept_and_nested_reads_are_replaced() {
    let program = "fn f(x: &Buffer<i64, 8>, y: &mut Buffer<i64, 8>) {
        let t = compute([8], |i| { let twice = x[i] * 2; (twice + twice * i).rem_euclid(8) });
        y.compute(|i| t[t[i]]);
    }";
    keeps_meaning(program, |s| s.compute_inline("t"));
}

#[test]
fn a_reshaping_store_is_inverted() {
    let program = "fn f(x: &Buffer<f32, 12>, y: &mut Buffer<f32, 3, 4>) {
        let mut t = alloc::<f32>([3, 4]);
        for i in 0..12 { 't: { let v = spatial(12, i); t[[v.div_floor(4), v.mod_floor(4)]] = x[v]; } }
        y.compute(|i, j| t[[2 - i, j]] + 1.0);
    }";
    keeps_meaning(program, |s| s.compute_inline("t"));
    keeps_meaning(program, |s| s.reverse_compute_inline("y"));
}

#[test]
fn a_consumer_of_every_other_element_guards_its_producer() {
    let program = "fn f<N>(x: &Buffer<f32, {N * 2 + 1}>, y: &mut Buffer<f32, N>) {
        let t = compute([N * 2 + 1], |i| x[i] * 2.0);
        y.compute(|i| t[i * 2 + 1] + 1.0);
    }";
    keeps_meaning(program, |s| s.reverse_compute_inline("y"));
}

#[test]
fn a_consumer_that_pads_needs_more_instances_than_its_producer_has() {
    refused(
        PAD,
        |_| Ok(()),
        |s, ()| s.reverse_compute_inline("y"),
        "skip part of its domain",
    );
    keeps_meaning(PAD, |s| s.compute_inline("t"));
}

#[test]
fn what_cannot_be_inlined_is_refused() {
    let forward = [
        (IN_PLACE, "t", "final value"),
        (STAGES, "y", "is an output"),
        (STAGES, "root", "whole body"),
    ];
    for (program, block, reason) in forward {
        refused(program, |_| Ok(()), |s, ()| s.compute_inline(block), reason);
    }
    let reverse = [
        (BLUR, "y", "reads 3 elements"),
        (NORMALISE, "y", "reads 2 elements"),
        (SCALE, "y", "reads 0 elements"),
    ];
    for (program, block, reason) in reverse {
        refused(
            program,
            |_| Ok(()),
            |s, ()| s.reverse_compute_inline(block),
            reason,
        );
    }
}

#[test]
fn a_formula_that_would_explode_meets_a_limit() {
    let sum = |buffer: &str| vec![format!("{buffer}[i]"); 400].join(" + ");
    let program = format!(
        "fn f(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 4>) {{ let t = compute([4], |i| {}); y.compute(|i| {}); }}",
        sum("x"),
        sum("t")
    );
    let error = refused(
        &*program,
        |_| Ok(()),
        |s, ()| s.compute_inline("t"),
        "past the limit",
    );
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn a_let_that_is_inlined_twice_prints_as_an_equal_program() {
    let program = "pub fn f<N>(x: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {
        let t = compute([N], |i| { let v = x[i] + 2; v * v });
        y.compute(|i| t[i] * x[i] - t[i]);
    }";
    let s = keeps_meaning(program, |s| s.reverse_compute_inline("y"));
    let printed = tir_core::syntax::parse(&s.to_string()).unwrap();
    tir_core::ir::structural_equal(&printed, s.module()).unwrap();
}

#[test]
fn an_inlined_buffer_leaves_the_hints_of_blocks_that_do_not_use_it() {
    let program = "fn f<N>(x: &Buffer<i64, N, 3>, first: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {
        let t = compute([N], |i| first[i] + 1);
        for (i, k) in grid(N, 3) { 'y: {
            let (v, r) = (spatial(N, i), reduce(3, k));
            init(|| y[v] = t[v]);
            y[v] += x[[v, r]];
        } }
    }";
    let decomposed = |s: &mut Schedule| {
        let [i, _] = s.get_loops("y")?;
        s.decompose_reduction("y", i)
    };
    keeps_meaning(program, |s| {
        decomposed(s).and_then(|start| s.reverse_compute_inline(start))
    });
    keeps_meaning(program, |s| {
        decomposed(s).and_then(|_| s.compute_inline("t"))
    });
}

#[test]
fn a_formula_does_not_leave_the_scope_of_a_variable() {
    let program = "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let t = compute([N], |i| (0..=i).map(|j| x[j]).sum());
        y.compute(|i| t[i] * 2.0);
    }";
    let as_stages = |s: &mut Schedule| s.normalize().and_then(|()| s.wrap_in_blocks());
    refused(
        program,
        as_stages,
        |s, ()| s.compute_inline("t"),
        "is not defined where `t` is read",
    );
    keeps_meaning(program, |s| s.auto(&tir_core::Machine::cpu(32)));
}

#[test]
fn a_reader_of_a_loops_temporary_stays_in_its_iteration() {
    let program = "fn f(x: &Buffer<i32, 5, 7>, y: &mut Buffer<i32, 5, 7>) {
        let mut b = alloc::<i32>([5, 7]);
        for r in 0..5 {
            let mut t = alloc::<i32>([7]);
            for c in 0..7 { 't: { let j = spatial(7, c); t[j] = x[[r, j]]; } }
            for c in 0..7 { 'b: { let (i, j) = (spatial(5, r), spatial(7, c)); b[[i, j]] = t[j] + 1; } }
            for c in 0..7 { 'y: {
                let (i, j) = (spatial(5, r), spatial(7, c));
                y[[i, j]] = b[[i, j]] + b[[(i - 1).max(0), j]];
            } }
        }
    }";
    let columns_of = |name: &'static str| {
        move |s: &mut Schedule| s.get_loops::<[_; 2]>(name).map(|loops| loops[1])
    };
    let nothing = |_: &mut Schedule| Ok(());
    refused(program, nothing, |s, ()| s.compute_inline("b"), "`b`");
    refused(
        program,
        columns_of("y"),
        |s, at| s.compute_at("b", at),
        "`b`",
    );
    refused(
        program,
        columns_of("t"),
        |s, at| s.reverse_compute_at("b", at),
        "`b`",
    );
}

#[test]
fn a_block_that_nothing_reads_goes_with_the_loop_that_repeats_it() {
    let program = "fn f(x: &Buffer<i32, 1>, y: &mut Buffer<i32, 1>) {
        let mut t = alloc::<i32>([1]);
        y.compute(|i| x[i] + 1);
        for _round in 0..1 { 't: { let i = spatial(1, 0); t[i] = x[i]; } }
    }";
    keeps_meaning(program, |s| s.compute_inline("t"));
}
