//! The contract of the IR.

use super::Module;
use crate::Result;

/// Checks that `module` is well formed.
pub fn verify(module: &Module) -> Result<()> {
    module
        .funcs
        .iter()
        .try_for_each(|func| module.func(&func.name).map(drop))
}
