//! `ConvertBlocksToOpaque`.
//!
//! ```text
//! 'b: { let v = spatial(N, 4 * i + j); b[v] = a[v]; }   =>   'b: { b[4 * i + j] = a[4 * i + j]; }
//! ```
//!
//! Index arithmetic reads no memory, so it means the same wherever it is copied. Any other value gets a
//! `let`.

use super::lower_init_block;
use crate::Result;
use crate::ir::{Block, PrimFunc, Rewriter, Stmt, Substitution};

/// Replaces the axes of each block by their values, which leaves every block opaque.
///
/// An `init` has no meaning without axes, so [`lower_init_block`] runs first.
pub fn convert_blocks_to_opaque(func: &PrimFunc) -> Result<PrimFunc> {
    Ok(substitute_axes(&lower_init_block(func)?))
}

/// The pass itself, on a function that has no `init`.
pub(crate) fn substitute_axes(func: &PrimFunc) -> PrimFunc {
    func.with_body(convert(&func.body))
}

/// [`substitute_axes`] on one statement.
pub(crate) fn convert(stmt: &Stmt) -> Stmt {
    match stmt.as_block() {
        Some(block) if !block.axes.is_empty() => opaque(block),
        _ => stmt.map_children(convert),
    }
}

fn opaque(block: &Block) -> Stmt {
    let (mut values, mut lets) = (Substitution::new(), Vec::new());
    for axis in &block.axes {
        let value = axis.value.cast(axis.var.dtype().scalar);
        if axis.value.is_index() {
            values.set_var(&axis.var, value);
        } else {
            // Data may change while the block runs, and arithmetic on it is not exact.
            lets.push(Stmt::bind(axis.var.clone(), value));
        }
    }
    let mut opaque = block.with(|block| block.axes.clear());
    // The `let`s go before the block, and must not be evaluated where its predicate is false.
    let guard = opaque.predicate.take_if(|_| !lets.is_empty());
    lets.push(values.stmt(&opaque.into()).map_children(convert));
    match guard {
        Some(guard) => Stmt::when(guard, Stmt::seq(lets)),
        None => Stmt::seq(lets),
    }
}
