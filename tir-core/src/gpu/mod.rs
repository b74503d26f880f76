//! Lowering for CUDA.

use crate::ir::PrimFunc;
use crate::{Machine, Result, bail};

/// Turns the bound loops of a function without blocks into launches.
pub fn map_to_threads(func: &PrimFunc, _machine: &Machine) -> Result<PrimFunc> {
    bail!(Compile, "cannot compile `{}` for CUDA yet", func.name)
}
