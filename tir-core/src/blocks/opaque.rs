//! `LowerOpaqueBlock`.
//!
//! ```text
//! 'b: { predicate p; allocates t; body }   =>   if p { let mut t = alloc(…); body }
//! ```
//!
//! With its `init`, axes and views gone, all else that a block holds is a hint or an annotation.

use super::{convert_blocks_to_opaque, lower_match_buffer};
use crate::Result;
use crate::ext::*;
use crate::ir::{Block, PrimFunc, Stmt, StmtKind};

/// Replaces each block by plain statements: an `if` for its predicate, its allocations, its body.
///
/// [`convert_blocks_to_opaque`] and [`lower_match_buffer`] run first, so any function will do.
pub fn lower_opaque_block(func: &PrimFunc) -> Result<PrimFunc> {
    let func = lower_match_buffer(&convert_blocks_to_opaque(func)?)?;
    Ok(remove_blocks(&func, |_| false))
}

/// The pass itself. A block that `keep` picks stays around its body, with only its annotations.
pub(crate) fn remove_blocks(func: &PrimFunc, keep: fn(&Block) -> bool) -> PrimFunc {
    func.with_body(rooted(remove(&func.body, keep)))
}

/// `body` as a function's body: inside a root block, if it holds any block.
pub(crate) fn rooted(body: Stmt) -> Stmt {
    let is_root = body
        .as_block()
        .is_some_and(|block| block.name == Block::ROOT);
    if is_root || !body.holds_block() {
        return body;
    }
    Block::new(Block::ROOT, body).into()
}

/// [`remove_blocks`] on one statement.
pub(crate) fn remove(stmt: &Stmt, keep: fn(&Block) -> bool) -> Stmt {
    let Some(block) = stmt.as_block() else {
        return stmt.map_children(|child| remove(child, keep));
    };
    let mut body = crate::stack::with_stack(|| remove(&block.body, keep));
    if keep(block) {
        let mut marker = Block::new(&block.name, body);
        (marker.id, marker.attrs) = (block.id, block.attrs.clone());
        body = marker.into();
    }
    let allocs = block.allocs.iter().cloned().map(StmtKind::Alloc);
    let body = Stmt::seq(allocs.map(Stmt::from).chain([body]));
    match &block.predicate {
        Some(predicate) if predicate.as_bool() != Some(true) => Stmt::when(predicate.clone(), body),
        _ => body,
    }
}
