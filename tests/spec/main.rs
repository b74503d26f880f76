//! The behaviour that the project was founded on: each case compares structure, and runs the
//! program before and after.

#[path = "../../tir-core/tests/schedule/harness.rs"]
pub mod harness;

mod compaction;
mod inlining;
mod set_scope;
mod support;
mod trace;
mod vectorize;
