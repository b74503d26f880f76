//! Gives an element its final value at once, when statements build it up in steps.
//!
//! ```text
//! y[i] = a;   y[i] += b;   =>   let first = a;   y[i] = first + b;
//! ```
//!
//! Nothing but `let`s lies between the two stores, and they read the buffer only at that element. A store
//! that reads its own buffer stays, since it may be a step of a sum.

use super::effects::element;
use crate::ext::*;
use crate::ir::{Expr, Stmt, StmtKind, Store, Var};

pub(super) fn merge_stores(stmt: &Stmt) -> Stmt {
    if super::effects::has_init(stmt) {
        return stmt.clone();
    }
    let stmt = stmt.map_children(merge_stores);
    let StmtKind::Seq(old) = stmt.kind() else {
        return stmt;
    };
    let mut new = None::<Vec<Stmt>>;
    let is_let = |stmt: &&Stmt| matches!(stmt.kind(), StmtKind::Let(..));
    for at in (0..old.len()).filter(|&at| old[at].as_store().is_some()) {
        let stmts = new.as_deref().unwrap_or(old);
        let next = at + 1 + stmts[at + 1..].iter().take_while(is_let).count();
        let merged = (stmts[at].as_store().zip(stmts.get(at + 1..=next)))
            .and_then(|(first, later)| forwarded(first, later));
        if let Some(merged) = merged {
            new.get_or_insert_with(|| old.clone())
                .splice(at..=next, merged);
        }
    }
    new.map_or(stmt, Stmt::seq)
}

/// What stands for `first` and the `later` statements, if the last of them overwrites it.
fn forwarded(first: &Store, later: &[Stmt]) -> Option<Vec<Stmt>> {
    let second = later.last()?.as_store()?;
    let is_overwritten = (&first.buffer, &first.indices) == (&second.buffer, &second.indices)
        && first.buffer.rank() > 0
        && !first.indices.iter().any(Expr::reads_memory)
        && !first.value.uses_buffer(&first.buffer);
    if !is_overwritten {
        return None;
    }
    let (name, target) = (
        Var::data(&first.buffer.name, first.buffer.elem),
        element(first),
    );
    let mut is_seen = false;
    let mut forward = |expr: &Expr| {
        let new = expr.replace(&mut |node| (*node == target).then(|| name.expr()));
        is_seen |= new.has_call() || new.uses_buffer(&first.buffer);
        new
    };
    let mut stmts = vec![Stmt::bind(name.clone(), first.value.clone())];
    stmts.extend(later.iter().map(|stmt| stmt.map_own_exprs(&mut forward)));
    (!is_seen).then_some(stmts)
}
