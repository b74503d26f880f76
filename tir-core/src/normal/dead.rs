//! Removes what the other passes leave behind: names and buffers that nothing uses, and empty loops.
//!
//! ```text
//! let mut t; let j = i + 1; for k in 0..n {}   y[i + 1] = 0;   =>   y[i + 1] = 0;
//! ```
//!
//! Whatever may fail stays.

use rustc_hash::FxHashSet;

use super::effects::cannot_fail;
use crate::ext::*;
use crate::ir::{Expr, Stmt, StmtKind};
use crate::stack::with_stack;

pub(super) fn remove_unused(stmt: &Stmt) -> Stmt {
    let may_be_unused = |stmt: &Stmt| {
        matches!(stmt.kind(), StmtKind::Let(..) | StmtKind::Alloc(_)) || stmt.is_empty()
    };
    match stmt.any(may_be_unused) {
        true => sweep(stmt, &mut FxHashSet::default()),
        false => stmt.clone(),
    }
}

/// `used` has the identities of the variables and buffers that later statements mention.
fn sweep(stmt: &Stmt, used: &mut FxHashSet<u64>) -> Stmt {
    if let StmtKind::Seq(old) = stmt.kind() {
        let new: Vec<Stmt> = with_stack(|| old.iter().rev().map(|it| sweep(it, used)).collect());
        return match new.iter().rev().zip(old).all(|(new, old)| new.same(old)) {
            true => stmt.clone(),
            false => Stmt::seq(new.into_iter().rev()),
        };
    }
    let stmt = stmt.map_children(|child| sweep(child, used));
    let is_idle = match stmt.kind() {
        StmtKind::Let(var, _) => !used.contains(&var.id()),
        StmtKind::Alloc(buffer) => {
            let is_small = |shape: Vec<i64>| shape.iter().all(|extent| (0..=64).contains(extent));
            !used.contains(&buffer.id())
                && buffer.rank() <= 3
                && buffer.const_shape().is_some_and(is_small)
        }
        StmtKind::For(inner) => inner.body.is_empty(),
        StmtKind::If(_, then, otherwise) => then.is_empty() && otherwise.iter().all(Stmt::is_empty),
        _ => false,
    };
    let mut may_fail = false;
    if is_idle {
        stmt.for_each_expr(|expr| may_fail |= !cannot_fail(expr));
    }
    if is_idle && !may_fail {
        return Stmt::empty();
    }
    used.extend(stmt.as_store().map(|store| store.buffer.id()));
    let mut note = |expr: &Expr| {
        expr.visit(|node| {
            used.extend(node.as_var().map(|var| var.id()));
            node.kind().for_each_buffer(|it| used.extend([it.id()]));
        });
    };
    stmt.for_each_expr(&mut note);
    for axis in stmt.as_block().into_iter().flat_map(|block| &block.axes) {
        note(&axis.domain.min);
        note(&axis.domain.extent);
    }
    stmt
}
