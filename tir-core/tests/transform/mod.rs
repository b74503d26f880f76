//! The passes, each run before and after.

mod by_name;
mod lower_blocks;

use tir_core::ir::Module;
use tir_core::transform::Pass;
use tir_testing::assert_equal;
use tir_testing::rewrites::{Program, SIZES, assert_same_results, run_passes};

/// Runs `pass`, and checks that the result is well formed and computes the same.
#[track_caller]
fn keeps_meaning(before: impl Program, pass: Pass) -> Module {
    let before = before.module();
    let after = run_passes(&before, &[pass]);
    assert_same_results(&before, &after, &before.entry().unwrap().name, &SIZES);
    after
}

#[track_caller]
fn check(before: impl Program, pass: Pass, after: impl Program) {
    assert_equal(&keeps_meaning(before, pass), &after.module());
}
