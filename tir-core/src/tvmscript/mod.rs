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

use crate::Result;
use crate::ir::{Module, verify};

/// Reads and verifies every `@T.prim_func` of a Python file.
///
/// A construct that the IR lacks is refused by name, with its place in `source`.
pub fn parse(source: &str) -> Result<Module> {
    let module = read::module(source)?;
    verify(&module)?;
    Ok(module)
}

/// Writes `module` as TVM 0.27 reads it. Type and constant parameters must be bound first.
pub fn print(module: &Module) -> Result<String> {
    write::module(module)
}
