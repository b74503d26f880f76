//! The machine-independent half of tir: the IR, the language, schedules and lowering.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one. This
//! crate does no I/O and knows no machine code.

#![forbid(unsafe_code)]
// The front end alone needs only part of what the modules share.
#![cfg_attr(not(feature = "compiler"), allow(unused))]

mod error;
mod machine;

pub mod analysis;
pub mod arith;
#[cfg(feature = "compiler")]
pub mod auto;
#[cfg(feature = "compiler")]
pub mod gpu;
#[cfg(feature = "compiler")]
pub mod internal;
pub mod interp;
pub mod ir;
pub mod limits;
#[cfg(feature = "compiler")]
pub mod lower;
#[cfg(feature = "compiler")]
pub mod schedule;
#[cfg(feature = "compiler")]
pub mod source;
pub mod syntax;
#[cfg(feature = "compiler")]
pub mod te;
#[cfg(feature = "compiler")]
pub mod transform;
#[cfg(feature = "tvmscript")]
pub mod tvmscript;

pub use error::{Error, ErrorKind, Location, Result};
pub use machine::{Device, Machine};
