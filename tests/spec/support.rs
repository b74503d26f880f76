//! Running passes, and comparing what they give.

use tir::ir::{Module, structural_equal, verify};
use tir::transform::Pass;

use crate::harness::{SIZES, assert_same_results};

#[track_caller]
pub fn run_passes(module: &Module, passes: &[Pass]) -> Module {
    let result = passes
        .iter()
        .fold(module.clone(), |module, pass| pass.run(&module).unwrap());
    verify(&result).unwrap_or_else(|error| panic!("{error}\nin:\n{result}"));
    result
}

/// Compares structure, apart from the name of the first function.
#[track_caller]
pub fn assert_equal(actual: &Module, expected: &Module) {
    let mut expected = expected.clone();
    expected.funcs[0].name.clone_from(&actual.funcs[0].name);
    if let Err(difference) = structural_equal(actual, &expected) {
        panic!("{difference}\nthe result is:\n{actual}");
    }
}

/// Checks that the passes turn `before` into `after`, and keep what it computes.
#[track_caller]
pub fn check_passes(before: Module, passes: &[Pass], after: Module) -> Module {
    let result = run_passes(&before, passes);
    assert_equal(&result, &after);
    assert_same_results(&before, &result, &before.funcs[0].name, &SIZES);
    result
}
