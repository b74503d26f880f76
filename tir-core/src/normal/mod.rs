//! The normal form, so that how a kernel is spelt does not decide how it is scheduled.
//!
//! Each pass keeps every result bit for bit, keeps every failure, and adds none. One that finds nothing
//! to do gives back the very statement that it was given.

mod blocks;
mod helpers;

use crate::analysis::without_unseen_zeros;
use crate::arith::Analyzer;
use crate::blocks::rooted;
use crate::ext::*;
use crate::ir::{LoopKind, Module, PrimFunc, Stmt, StmtKind};
use crate::simplify::simplify_stmt;

/// `func` in normal form. It may call the functions of `module`.
pub(crate) fn normalize(func: &PrimFunc, module: &Module) -> PrimFunc {
    let inlined = helpers::inline_helpers(func, module);
    let whole = inlined.as_ref().unwrap_or(func);
    // Not `for_func`, which assumes the leading assertions and so would prove them away.
    let facts = &mut Analyzer::for_func(&func.with_body(Stmt::empty()));
    let root = whole.root();
    let old = root.map_or(&whole.body, |root| &root.body);
    let new = outside_marked_nests(old, &mut |stmt| match inlined {
        Some(_) => passes(&simplify_stmt(stmt, facts)),
        None => passes(stmt),
    });
    if inlined.is_none() && new.same(old) {
        return func.clone();
    }
    let body = match root {
        Some(root) => root.with(|root| root.body = new).into(),
        None => rooted(new),
    };
    without_unseen_zeros(&helpers::with_temporaries_in_root(func.with_body(body)))
}

/// The order of the passes.
fn passes(stmt: &Stmt) -> Stmt {
    blocks::dissolve_partial_blocks(stmt)
}

/// Applies `rewrite` to all of `body`, or else to each of its nests that nobody has scheduled.
fn outside_marked_nests(body: &Stmt, rewrite: &mut dyn FnMut(&Stmt) -> Stmt) -> Stmt {
    match body.kind() {
        _ if !body.any(is_marked) => rewrite(body),
        StmtKind::Seq(_) => body.map_children(|stmt| match stmt.kind() {
            StmtKind::For(_) | StmtKind::While(..) if !stmt.any(is_marked) => rewrite(stmt),
            _ => stmt.clone(),
        }),
        _ => body.clone(),
    }
}

fn is_marked(stmt: &Stmt) -> bool {
    match stmt.kind() {
        StmtKind::For(inner) => inner.kind != LoopKind::Serial || !inner.attrs.is_empty(),
        StmtKind::Block(block) => !block.attrs.is_empty(),
        _ => false,
    }
}
