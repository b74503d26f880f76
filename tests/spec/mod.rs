//! The behaviour that the project was founded on: each case compares structure, and runs the
//! program before and after.

mod compaction;
mod inlining;
mod set_scope;
mod trace;
mod vectorize;

use tir::ir::Module;
use tir::transform::Pass;
use tir_testing::rewrites::{SIZES, assert_same_results, run_passes};

/// Compares structure, apart from the name of the first function.
#[track_caller]
fn assert_equal(actual: &Module, expected: &Module) {
    let mut expected = expected.clone();
    expected.funcs[0].name.clone_from(&actual.funcs[0].name);
    tir_testing::assert_equal(actual, &expected);
}

/// Checks that the passes turn `before` into `after`, and keep what it computes.
#[track_caller]
fn check_passes(before: Module, passes: &[Pass], after: Module) -> Module {
    let result = run_passes(&before, passes);
    assert_equal(&result, &after);
    assert_same_results(&before, &result, &before.funcs[0].name, &SIZES);
    result
}
