//! The compiler of tir: schedules, the automatic schedule, passes, lowering, source emitters and
//! TVMScript.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one. This
//! crate does no I/O and knows no machine code.

#![forbid(unsafe_code)]

mod blocks;
mod cost;
mod failures;
mod inline;
mod machine;
mod normal;
mod simplify;
mod tensor_cores;
mod tvm_names;
mod variance;

pub mod auto;
pub mod constants;
pub mod emit;
pub mod internal;
pub mod lower;
pub mod schedule;
pub mod span;
pub mod te;
pub mod transform;
#[cfg(feature = "tvmscript")]
pub mod tvmscript;

pub use machine::{Device, Machine};
pub use schedule::execute::changed_signature;
pub use tir_ir::{Error, ErrorKind, Location, Result, SourceLine, bail, ensure, error, updated};
pub use tir_ir::{analysis, arith, ext, interp, ir, limits, stack, syntax};
