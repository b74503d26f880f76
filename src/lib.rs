//! Tensor kernels in Rust syntax, scheduled and compiled in milliseconds.

#![forbid(unsafe_code)]

pub use half::{bf16, f16};
#[cfg(feature = "tvmscript")]
pub use tir_core::tvmscript;
pub use tir_core::{Device, Error, ErrorKind, Location, Machine, Result};
pub use tir_core::{interp, ir, limits, schedule, syntax, te, transform};
pub use tir_macros::tir;
#[cfg(feature = "cuda-any-version")]
pub use tir_runtime::cuda;
pub use tir_runtime::{
    Argument, Element, Float, Input, Integer, Kernel, Numeric, Output, Program, Target, View,
    ViewMut,
};
pub use tir_runtime::{LoopReport, Report, Tier};
pub use tir_runtime::{Progress, Record, Records, Tuned, Tuner};
#[cfg(feature = "c")]
pub use {tir_core::source::CSource, tir_runtime::to_c};

/// What the code that `tir!` generates needs. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use tir_runtime::Function;
}

#[cfg(doctest)]
#[doc = include_str!("../docs/schedules.md")]
struct SchedulesPage;

#[cfg(all(doctest, feature = "tvmscript"))]
#[doc = include_str!("../docs/from-tvm.md")]
struct FromTvmPage;
