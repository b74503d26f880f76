use tir_core::interp::run_with_sizes;
use tir_testing::{array, assert_fails};

use super::{last_after, parse};

#[test]
fn a_size_is_solved_from_a_formula() {
    let text = "fn f<G>(y: &mut Buffer<i64, {G * 3 + 1}>) { y[0] = G; }";
    assert_eq!(
        last_after(text, vec![array([0_i64; 7])]).unwrap().numbers()[0],
        2_i64.into()
    );
    assert_fails(
        last_after(text, vec![array([0_i64; 6])]),
        "must be `G * 3 + 1` for some size `G`",
    );
    assert_fails(
        last_after(text, vec![array::<i64>([])]),
        "for some size `G`",
    );
}

#[test]
fn a_mismatch_names_both_arguments() {
    let text =
        "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, {N - 2}>) { y.compute(|i| x[i + 2]); }";
    assert_eq!(
        last_after(text, vec![array([1, 2, 3]), array([0])]).unwrap(),
        array([3])
    );
    assert_fails(
        last_after(text, vec![array([1, 2, 3]), array([0, 0])]),
        "argument `y` has shape [2]: its dimension 0 is 2, but must be `N - 2` = 1 (`N` is from dimension 0 of `x`)",
    );
}

#[test]
fn a_size_that_nothing_determines_is_given_by_name() {
    let module = parse("fn f<M, N>(y: &mut Buffer<i64, {M * N}>) { y[0] = N; }");
    let mut args = [array([0_i64; 6])];
    assert_fails(
        run_with_sizes(&module, "f", &mut args, &[]),
        "no argument determines size `M`",
    );
    assert_fails(
        run_with_sizes(&module, "f", &mut args, &[("M", 2), ("N", 2)]),
        "the arrays make it 3",
    );
    assert_fails(
        run_with_sizes(&module, "f", &mut args, &[("M", -2)]),
        "size `M` is -2",
    );
    run_with_sizes(&module, "f", &mut args, &[("M", 2)]).unwrap();
    assert_eq!(args[0].numbers()[0], 3_i64.into());
    run_with_sizes(&module, "f", &mut args, &[("N", 1)]).unwrap();
    assert_eq!(args[0].numbers()[0], 1_i64.into());
}
