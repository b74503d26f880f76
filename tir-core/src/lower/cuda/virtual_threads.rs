//! Virtual threads: iterations that one thread runs side by side, sharing what they have in common.
//!
//! ```text
//! for v in virtual 0..2 {           fetch(s);
//!     fetch(s);                =>   for k {
//!     for k { c[v] += s[k]; }           for v in unrolled 0..2 { c[v] += s[k]; }
//! }                                 }
//! ```
//!
//! Sound because `races` has proved the iterations independent, and each gets a copy of any temporary
//! in which they would now meet.

use super::races::meet;
use super::tree::*;
use super::variance::Variance;
use crate::analysis::facts::map_within;
use crate::analysis::{Accesses, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;

/// Moves each virtual loop in to the statements that depend on it, so that the others run once.
pub(super) fn interleave(stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
    let stmt = map_within(stmt, analyzer, &mut interleave);
    let is_virtual = |nest: &&Loop| matches!(nest.kind, LoopKind::Bound(ThreadAxis::Virtual(_)));
    let Some(nest) = stmt.as_loop().filter(is_virtual) else {
        return stmt;
    };
    if nest.range.extent.as_int().is_none_or(|extent| extent < 1) {
        return nest.with_kind(LoopKind::Serial).into();
    }
    let (variance, accesses) = (
        Variance::of(&stmt),
        Accesses::under(&without_allocs(&stmt), analyzer),
    );
    let mut body = nest.body.clone();
    for buffer in body.allocated_buffers() {
        let varies = variance
            .temporary(&buffer)
            .is_some_and(|it| it.varies.contains(&nest.var));
        if varies
            && meet(
                &accesses,
                &buffer,
                &[(nest.var.clone(), Relation::Different)],
            )
        {
            body = use_copy(
                &body,
                &buffer,
                &stacked(&buffer, &nest.range.extent),
                &nest.var.expr(),
            );
        }
    }
    let variance = Variance::of(&nest.with_body(body.clone()).into());
    sink(&body, nest, &variance)
}

fn sink(stmt: &Stmt, nest: &Loop, variance: &Variance) -> Stmt {
    let varies = |stmt: &Stmt| variance.header_varies(stmt, &nest.var);
    let repeat =
        |stmt: Stmt| counted(&nest.var, &nest.range.extent, LoopKind::Unrolled, stmt).duplicate();
    let defines_own = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Let(..) | StmtKind::Alloc(_) => variance.of_header(stmt).contains(&nest.var),
        _ => false,
    };
    match stmt.kind() {
        StmtKind::Seq(stmts) => {
            // A definition that depends on the loop must stay with its uses, so all that follows it
            // repeats as one.
            let (head, tail) =
                stmts.split_at(stmts.iter().position(defines_own).unwrap_or(stmts.len()));
            let tail = (!tail.is_empty()).then(|| repeat(Stmt::seq(tail.iter().cloned())));
            Stmt::seq(
                head.iter()
                    .map(|stmt| sink(stmt, nest, variance))
                    .chain(tail),
            )
        }
        StmtKind::Alloc(_) => stmt.clone(),
        _ if !stmt.any(varies) => stmt.clone(),
        StmtKind::For(inner) if inner.kind == LoopKind::Vectorized => repeat(stmt.clone()),
        StmtKind::Block(_) => repeat(stmt.clone()),
        _ if varies(stmt) => repeat(stmt.clone()),
        _ => stmt.map_children(|child| sink(child, nest, variance)),
    }
}
