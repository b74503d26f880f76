//! `VectorizeLoop`, on kernels and on tensor expressions.

use tir::ir::{Buffer, Expr, Module, Scalar, Var};
use tir::schedule::Schedule;
use tir::transform::{Pass, count_vectorized_loops, vectorize_expr};
use tir::{te, tir};
use tir_testing::rewrites::{SIZES, assert_same_results, run_passes};

use super::check_passes;

const PASSES: [Pass; 2] = [Pass::VectorizeLoop, Pass::StmtSimplify];

#[test]
fn an_index_becomes_a_ramp() {
    let (a, b) = (Var::index("a"), Var::index("b"));
    let index = &a * 10 + &b;
    assert_eq!(
        vectorize_expr(&index, &a, 16),
        Ok(Expr::ramp(b.expr(), 10.into(), 16))
    );
    assert_eq!(
        vectorize_expr(&index, &b, 16),
        Ok(Expr::ramp(&a * 10, 1.into(), 16))
    );
}

#[test]
fn what_every_lane_shares_is_broadcast() {
    let (a, b, x) = (
        Var::index("a"),
        Var::index("b"),
        Buffer::new("x", Scalar::F32, [99]),
    );
    let (element, ten) = (x.load([&a * 2 + &b * 2]), Expr::float(10.0, Scalar::F32));
    let elements = x.load([Expr::ramp(&b * 2, 2.into(), 16)]);
    assert_eq!(
        vectorize_expr(&(&element + &ten * &element), &a, 16),
        Ok(&elements + ten.broadcast(16) * &elements)
    );
}

#[test]
fn a_whole_loop_becomes_one_statement() {
    tir! {
        fn before(a: &Buffer<f32, 16>, b: &Buffer<f32, 16>, c: &mut Buffer<f32, 16>) {
            #[vectorize]
            for k in 0..16 { c[k] = a[k] + b[k]; }
        }
        fn after(a: &Buffer<f32, 16>, b: &Buffer<f32, 16>, c: &mut Buffer<f32, 16>) {
            c[ramp(0, 1, 16)] = a[ramp(0, 1, 16)] + b[ramp(0, 1, 16)];
        }
    }
    check_passes(before::ir(), &PASSES, after::ir());
}

/// `c = a * b` over rows of 500, and with `twice` the same again as `d`, in the buffer of `c`.
fn products(twice: bool) -> Module {
    let [a, b] = ["a", "b"].map(|name| te::placeholder(name, Scalar::F32, [3, 500]));
    let [c, d] = ["c", "d"].map(|name| te::compute(name, [3, 500], |i| a.at(i) * b.at(i)));
    let d = d.sharing_buffer_with(&c);
    let tensors = [&a, &b, &c].into_iter().chain(twice.then_some(&d));
    te::create_prim_func("products", tensors).unwrap().into()
}

#[test]
fn a_last_vector_that_overhangs_its_row_is_masked() {
    let mut s = Schedule::new(products(false));
    let [_, j] = s.get_loops("c").unwrap();
    let [_, lanes] = s.split(j, [None, Some(16)]).unwrap();
    s.vectorize(lanes).unwrap();
    let result = run_passes(s.module(), &[Pass::LowerOpaqueBlock, Pass::VectorizeLoop]);
    let rows = result.funcs[0].body.as_loop().unwrap();
    let vectors = rows.body.as_loop().unwrap();
    let store = vectors.body.as_store().unwrap();
    assert_eq!(vectors.range.extent.as_int(), Some(32));
    assert_eq!(
        store.indices[1],
        Expr::ramp(&vectors.var * 16, 1.into(), 16)
    );
    assert_eq!(store.mask.as_ref().map(Expr::lanes), Some(16));
    assert_same_results(&products(false), &result, "products", &SIZES);
}

#[test]
fn only_the_marked_loop_changes_and_it_is_counted() {
    tir! {
        fn after(a: &Buffer<f32, 3, 500>, b: &Buffer<f32, 3, 500>, c: &mut Buffer<f32, 3, 500>) {
            for i in 0..3 {
                for j in 0..31 {
                    c[[i, ramp(j * 16, 1, 16)]] = a[[i, ramp(j * 16, 1, 16)]] * b[[i, ramp(j * 16, 1, 16)]];
                }
                for j in 496..500 { c[[i, j]] = a[[i, j]] * b[[i, j]]; }
            }
            for (i, j) in grid(3, 500) { c[[i, j]] = a[[i, j]] * b[[i, j]]; }
        }
    }
    let mut s = Schedule::new(products(true));
    let [_, j] = s.get_loops("c").unwrap();
    let [whole, _tail] = s.loop_partition(j, [Some(496), None]).unwrap();
    let [_, lanes] = s.split(whole, [None, Some(16)]).unwrap();
    s.vectorize(lanes).unwrap();
    assert_eq!(count_vectorized_loops(s.module()), Ok(1));
    let result = check_passes(
        s.module().clone(),
        &[Pass::VectorizeLoop, Pass::LowerOpaqueBlock],
        after::ir(),
    );
    assert_same_results(&products(true), &result, "products", &SIZES);
}

#[test]
fn a_sum_becomes_a_reduction_of_lanes() {
    tir! {
        fn before(x: &Buffer<i32, 8>, total: &mut Buffer<i32, 1>) {
            #[vectorize]
            for k in 0..8 { total[0] += x[k]; }
        }
        fn after(x: &Buffer<i32, 8>, total: &mut Buffer<i32, 1>) {
            total[0] += x[ramp(0, 1, 8)].reduce_sum();
        }
    }
    check_passes(before::ir(), &PASSES, after::ir());
}

#[test]
fn a_loop_that_cannot_be_one_vector_runs_serially() {
    tir! {
        fn before<N>(x: &mut Buffer<f32, N>, at: &Buffer<i64, 4>, y: &mut Buffer<f32, 9>) {
            #[vectorize]
            for i in 0..N { x[i] *= 2.0; }
            #[vectorize]
            for i in 0..4 { y[at[i]] = y[at[i]] * 2.0 + 1.0; }
        }
        fn after<N>(x: &mut Buffer<f32, N>, at: &Buffer<i64, 4>, y: &mut Buffer<f32, 9>) {
            for i in 0..N { x[i] *= 2.0; }
            for i in 0..4 { y[at[i]] = y[at[i]] * 2.0 + 1.0; }
        }
    }
    assert_eq!(count_vectorized_loops(&before::ir()), Ok(0));
    check_passes(before::ir(), &PASSES, after::ir());
}
