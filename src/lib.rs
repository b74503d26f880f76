//! Tensor kernels in Rust syntax, scheduled and compiled in milliseconds for the CPU or CUDA.
//!
//! ```
//! tir::tir! {
//!     fn axpy<N>(alpha: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
//!         for i in 0..N {
//!             y[i] += alpha * x[i];
//!         }
//!     }
//! }
//!
//! let mut y = [1.0, 1.0, 1.0];
//! axpy(2.0, &[1.0, 2.0, 3.0], &mut y)?;
//! assert_eq!(y, [3.0, 5.0, 7.0]);
//! # Ok::<(), tir::Error>(())
//! ```
//!
//! [`tir!`] makes a typed function, which compiles itself on first use. For control, give its IR to
//! a [`Schedule`](schedule::Schedule) or a [`Tuner`]. A module that is made at run time, by
//! [`syntax`], [`te`] or [`ir`], is compiled and called as a [`Kernel`]. The manual is in the
//! package's `docs` folder.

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

/// Runs the examples of the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$feature:meta])? $page:ident = $path:literal),+ $(,)?) => {$(
            $(#[$feature])?
            #[doc = include_str!($path)]
            mod $page {}
        )+};
    }

    pages! {
        readme = "../README.md",
        tutorial = "../docs/tutorial.md",
        language = "../docs/language.md",
        schedules = "../docs/schedules.md",
        passes = "../docs/passes.md",
        lowering = "../docs/lowering.md",
        tuning = "../docs/tuning.md",
        safety = "../docs/safety.md",
        #[cfg(feature = "c")]
        c = "../docs/c.md",
        #[cfg(feature = "cuda-any-version")]
        cuda = "../docs/cuda.md",
        #[cfg(feature = "tvmscript")]
        from_tvm = "../docs/from-tvm.md",
    }
}
