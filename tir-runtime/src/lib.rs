//! The half of tir that meets the machine: arguments, back ends, the kernel cache and the tuner.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one. All of
//! tir's `unsafe` code is here.

mod abi;
mod args;
mod backend;
mod cache;
mod cpu;
mod function;
mod kernel;
mod scratch;
mod target;
mod threads;

pub use args::{Argument, Element, Float, Input, Integer, Numeric, Output, View, ViewMut};
pub use cpu::{LoopReport, Report, Tier};
#[doc(hidden)]
pub use function::Function;
pub use kernel::{Kernel, Program};
pub use target::Target;
