//! Writes out a nest of brief loops whose bounds lean on each other, inside a longer loop.
//!
//! ```text
//! for i { for a in 0..2 { for b in 0..=a { f(a, b) } } }   =>   for i { f(0, 0);  f(1, 0);  f(1, 1) }
//! ```
//!
//! The long loop is then the innermost, and what it updates has constant indices.

use super::arrays::{rounds, unrolled_nodes};
use super::effects::is_loop;
use crate::ext::*;
use crate::ir::{Expr, Loop, Range, Stmt, evaluate};
use crate::updated;

pub(super) fn write_out_triangles(stmt: &Stmt) -> Stmt {
    within(stmt, false)
}

fn within(stmt: &Stmt, is_repeated: bool) -> Stmt {
    let leans = |outer: &Loop| {
        let uses = |inner: &Loop| {
            inner.range.min.uses_var(&outer.var) || inner.range.extent.uses_var(&outer.var)
        };
        rounds(outer).is_some() && outer.body.any(|it| it.as_loop().is_some_and(uses))
    };
    // A block starts its reduction even if its loop is empty.
    if is_repeated
        && stmt.as_loop().is_some_and(leans)
        && !stmt.holds_block()
        && let Some(flat) = written_out(stmt, 0).filter(|it| unrolled_nodes(it).is_some())
    {
        return flat;
    }
    stmt.map_children(|child| within(child, is_repeated || is_loop(stmt)))
}

/// `None` if some loop in it is not brief, or they are deeper than a small tensor has dimensions.
fn written_out(stmt: &Stmt, depth: usize) -> Option<Stmt> {
    const DEEPEST: usize = 3;
    let Some(inner) = stmt.as_loop() else {
        return stmt
            .try_map_children(|child| written_out(child, depth).ok_or(()))
            .ok();
    };
    let constant = |bound: &Expr| {
        let is_plain = !bound.reads_memory() && !bound.has_call() && bound.free_vars().is_empty();
        is_plain.then(|| evaluate(bound, &|_| None).ok().map(Expr::from))?
    };
    let range = Range::new(constant(&inner.range.min)?, constant(&inner.range.extent)?);
    if range.extent.as_int()? <= 0 {
        return Some(Stmt::empty());
    }
    let values = rounds(&updated!(Loop {
        range,
        ..inner.clone()
    }))
    .filter(|_| depth < DEEPEST)?;
    let copy = |value| {
        let body = inner
            .body
            .substitute(&inner.var, inner.var.expr().like(value));
        written_out(&body.duplicate(), depth + 1)
    };
    Some(Stmt::seq(values.map(copy).collect::<Option<Vec<_>>>()?))
}
