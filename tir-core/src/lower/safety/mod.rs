//! The proofs and checks that make a lowered program safe, whatever earlier stages did to it.

mod checks;
mod hoist;
mod overflow;
mod pretest;
mod races;

pub(super) use checks::{insert_checks, with_checks};
pub(super) use hoist::hoist_checks;
pub(super) use overflow::exclude_overflow;
pub(super) use pretest::pretest_checks;
pub(super) use races::settle_loop_kinds;
