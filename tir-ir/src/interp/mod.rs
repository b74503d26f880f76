//! The interpreter, which defines what every program means, scheduled, lowered or not.
//!
//! It checks every access, runs every kind of loop serially, and reports an `undef()`, or an
//! unwritten element of one of the compiler's own temporaries, that reaches an output.
//!
//! ```
//! use tir_ir::interp::{Array, Value, run};
//! use tir_ir::ir::{Buffer, Param, PrimFunc, Scalar};
//!
//! let x = Buffer::new("x", Scalar::I32, [2]);
//! let body = x.store([1], x.load([0]) + 1);
//! let module = PrimFunc::new("next", vec![Param::output(x)], body).into();
//! let mut args = [Value::from(Array::from_values([2], [41, 0]))];
//! run(&module, "next", &mut args)?;
//! assert_eq!(args[0], Array::from_values([2], [41, 42]).into());
//! # Ok::<(), tir_ir::Error>(())
//! ```

mod call;
mod eval;
mod exec;
mod idle;
mod memory;
mod value;

pub use call::{run, run_with_sizes};
pub use value::{Array, Value};
