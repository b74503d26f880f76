//! The half of tir that meets the machine: arguments, back ends, the kernel cache and the tuner.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one. All of
//! tir's `unsafe` code is here.

mod abi;
mod args;
mod backend;
#[cfg(feature = "c")]
mod c;
mod cache;
mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod host;
mod kernel;
mod plain;
mod prepared;
mod scratch;
mod tables;
mod target;
mod threads;
mod tune;

pub use args::{Alias, AnyFloat, AnyInteger, AnyNumeric, TakenFor};
pub use args::{
    Argument, Constant, Element, Float, Input, Integer, Numeric, Output, View, ViewMut,
};
pub use args::{Arguments, Passed, Returned};
pub use args::{Composite, Composites, CompositesMut, Layout, Part, Parts, named, zeroed};
pub use backend::lowered;
#[cfg(feature = "c")]
pub use c::to_c;
pub use cpu::compile_for_aarch64;
pub use cpu::{LoopReport, Report, Tier};
pub use kernel::{Kernel, Program, call_directly, out_of_line};
pub use plain::{Family, Function, with_integers_fixed};
pub use target::Target;
pub use tune::{Progress, Record, Records, Tuned, Tuner};
