//! All of tir that the `tir!` macro needs: the IR, its arithmetic and analyses, the interpreter and
//! the language.
//!
//! Programs depend on the `tir-dsl` package, which re-exports the stable part of this one.

#![forbid(unsafe_code)]

mod error;
mod line;

pub mod analysis;
pub mod arith;
pub mod interp;
pub mod ir;
pub mod limits;
pub mod stack;
pub mod syntax;

pub use error::{Error, ErrorKind, Location, Result};
pub use line::SourceLine;

/// Methods that the compiler needs on types that users see. `tir` does not export these traits, so
/// they may change in any release.
#[doc(hidden)]
pub mod ext {
    pub use crate::arith::ext::*;
    pub use crate::error::ErrorDetails as _;
    pub use crate::ir::ext::*;
    pub use crate::line::SourceLineExt as _;
}
