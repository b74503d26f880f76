//! The machine-independent half of tir: the IR, the language, schedules and lowering.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one. This
//! crate does no I/O and knows no machine code.

#![forbid(unsafe_code)]

mod error;
mod machine;

pub mod analysis;
pub mod arith;
pub mod auto;
pub mod gpu;
pub mod interp;
pub mod ir;
pub mod limits;
pub mod lower;
pub mod schedule;
pub mod source;
pub mod syntax;
pub mod te;
pub mod transform;
#[cfg(feature = "tvmscript")]
pub mod tvmscript;

pub use error::{Error, ErrorKind, Location, Result};
pub use machine::{Device, Machine};
