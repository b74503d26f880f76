//! Tensor expressions make the same blocks as the language.

use tir_core::ir::{Scalar, Var, structural_equal};
use tir_core::syntax::parse;
use tir_core::te::{Reducer, Tensor, compute, create_prim_func, placeholder, reduce};

#[track_caller]
fn is_written<'a>(tensors: impl IntoIterator<Item = &'a Tensor>, text: &str) {
    let built = create_prim_func("f", tensors).unwrap();
    structural_equal(&built, &parse(text).unwrap().funcs[0]).unwrap();
}

#[track_caller]
fn is_refused<'a>(tensors: impl IntoIterator<Item = &'a Tensor>, reason: &str) {
    let error = create_prim_func("f", tensors).unwrap_err();
    assert!(error.message().contains(reason), "{error}");
}

#[test]
fn reductions_temporaries_and_scalars() {
    let (m, n, gain) = (
        Var::index("M"),
        Var::index("N"),
        Var::data("gain", Scalar::F32),
    );
    let x = placeholder("x", Scalar::F32, [&m, &n]);
    let peak = reduce("peak", [&m], Reducer::Max, [&n], |i, k| {
        x.at([&i[0], &k[0]])
    });
    let at = reduce("at", [&m], Reducer::ArgMin, [&n], |i, k| {
        peak.at(i) - x.at([&i[0], &k[0]]) * &gain
    });
    is_written(
        [&x, &at],
        "fn f<M, N>(x: &Buffer<f32, M, N>, at: &mut Buffer<i64, M>, gain: f32) {
            let peak = compute([M], |i| (0..N).map(|k| x[[i, k]]).max());
            at.compute(|i| (0..N).map(|k| peak[i] - x[[i, k]] * gain).argmin());
        }",
    );
}

#[test]
fn two_tensors_share_one_buffer() {
    let a = placeholder("a", Scalar::F32, [8]);
    let c = compute("c", [8], |i| a.at(i) * 2);
    let d = compute("d", [8], |i| c.at(i) + 1).sharing_buffer_with(&c);
    is_written(
        [&a, &c, &d],
        "fn f(a: &Buffer<f32, 8>, c: &mut Buffer<f32, 8>) {
            c.compute(|i| a[i] * 2.0);
            c.compute(|i| c[i] + 1.0);
        }",
    );
}

#[test]
fn sharing_that_would_lose_values_is_refused() {
    let a = placeholder("a", Scalar::F32, [8]);
    let c = compute("c", [8], |i| a.at(i) * 2);
    let first = compute("first", [8], |_| c.at([0])).sharing_buffer_with(&c);
    is_refused([&a, &first], "yet to read");
    let d = compute("d", [8], |i| a.at(i)).sharing_buffer_with(&c);
    is_refused(
        [&a, &compute("late", [8], |i| c.at(i) + d.at(i))],
        "overwritten",
    );
    is_refused(
        [
            &a,
            &compute("short", [4], |i| a.at(i)).sharing_buffer_with(&c),
        ],
        "differ in shape",
    );
    is_refused([&c], "not among the parameters");
}
