//! The passes, each run before and after.

#[path = "../schedule/harness.rs"]
pub mod harness;

mod by_name;
mod lower_blocks;

use tir_core::ir::{Module, structural_equal, verify};
use tir_core::transform::Pass;

use harness::{Program, SIZES, assert_same_results};

/// Runs `pass`, and checks that the result is well formed and computes the same.
#[track_caller]
fn keeps_meaning(before: impl Program, pass: Pass) -> Module {
    let before = before.module();
    let after = pass.run(&before).unwrap();
    verify(&after).unwrap_or_else(|error| panic!("{error}\nin:\n{after}"));
    assert_same_results(&before, &after, &before.entry().unwrap().name, &SIZES);
    after
}

#[track_caller]
fn check(before: impl Program, pass: Pass, after: impl Program) {
    let result = keeps_meaning(before, pass);
    if let Err(difference) = structural_equal(&result, &after.module()) {
        panic!("{difference}\nthe pass gave:\n{result}");
    }
}
