//! Lowered functions as C and as CUDA source.
//!
//! One printer writes both. It defines each helper at its first use, so a file holds only what its
//! kernels need, and it follows the bounds of every integer, so that C's own operators appear
//! wherever they mean what Rust's do.

mod c;
mod code;
mod cuda;
mod cuda_checks;
mod cuda_program;
mod export;
mod expr;
mod names;
mod printer;
mod ptx;
mod scalar;
mod vector;

pub use c::{C_ENTRY, loadable_c};
pub use cuda_program::CudaProgram;
pub use export::{CSource, export_c};
