//! TVMScript in and out.
//!
//! Files are read with a Python parser, and never run.
//!
//! ```
//! # use tir_core as tir;
//! use tir::tvmscript;
//!
//! let module = tvmscript::parse(
//!     r#"
//! @T.prim_func(s_tir=True)
//! def double(A: T.Buffer((16,), "float32")):
//!     for i in range(16):
//!         A[i] = A[i] * 2.0
//! "#,
//! )?;
//! assert!(tvmscript::print(&module)?.contains("A[i] = A[i] * T.float32(2.0)"));
//! # Ok::<(), tir::Error>(())
//! ```

mod fold;
mod read;
mod spelling;
mod write;

use std::fmt;

use crate::ir::{Module, verify};
use crate::{Error, Result};

/// Reads and verifies the `@T.prim_func`s of a Python file.
///
/// A construct that the IR lacks is refused by name, with its place in `source`. Each function that is passed over
/// gives a warning through the `log` crate; [`import`] lists them instead.
pub fn parse(source: &str) -> Result<Module> {
    let import = import(source, &[])?;
    for function in &import.passed_over {
        log::warn!(target: "tir", "{function}");
    }
    Ok(import.module)
}

/// Like [`parse`], with values for the parameters of the Python functions that define kernels.
///
/// Each of `defines` is a name and a Python expression, where a bare word is a string. It also stands for any
/// other name whose value only running the file would give.
///
/// ```
/// # use tir_core as tir;
/// let source = r#"
/// def make(n, dtype):
///     @T.prim_func
///     def clear(A: T.Buffer((n,), dtype)):
///         for i in range(n):
///             A[i] = 0
///     return clear
///
/// @R.function
/// def main(x):
///     return x
/// "#;
/// let import = tir::tvmscript::import(source, &[("n", "16"), ("dtype", "int8")])?;
/// assert!(import.module.to_string().contains("Buffer<i8, 16>"));
/// assert_eq!(import.passed_over[0].name, "main");
/// # Ok::<(), tir::Error>(())
/// ```
pub fn import(source: &str, defines: &[(&str, &str)]) -> Result<Import> {
    let import = read::file(source, defines)?;
    verify(&import.module)?;
    Ok(import)
}

/// What [`import`] made of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Import {
    /// The kernels that were read.
    pub module: Module,
    /// The functions that were not.
    pub passed_over: Vec<PassedOver>,
    /// The names that were given a value, and that nothing asked for.
    pub unused_defines: Vec<String>,
}

/// A function that is not in the module, such as one in Relax, or a kernel whose factory lacks an argument.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassedOver {
    /// The name that it would have had.
    pub name: String,
    /// Why it was not read, and where.
    pub reason: Error,
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is passed over: {}", self.name, self.reason)
    }
}

/// Writes `module` as TVM 0.27 reads it. Type and constant parameters must be bound first.
pub fn print(module: &Module) -> Result<String> {
    write::module(module)
}
