//! Moves the cheap `let`s between the loops of a nest into the innermost, so that the nest is perfect.
//!
//! ```text
//! for k { let v = a[[i, k]];  for j { c[[i, j]] += v * b[[k, j]]; } }
//!     =>   for k { for j { let v = a[[i, k]];  c[[i, j]] += v * b[[k, j]]; } }
//! ```
//!
//! The loops can then be reordered and tiled, and the back end takes out again whatever is invariant in
//! the end. Sound when the loops write nothing that the value reads, and it cannot fail or they are sure to run.

use super::effects::{Changes, is_loop, is_total, rewrite_loops};
use crate::analysis::facts::learn;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Loop, Stmt, StmtKind, around};

/// The most nodes in a value that may come to be computed in every iteration: a few loads and products.
const CHEAP_NODES: usize = 24;

pub(super) fn sink_lets(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |outer: &Loop| lets_and_nest(outer).is_some();
    rewrite_loops(stmt, facts, &is_candidate, &mut |_, outer, facts| {
        facts.scoped(|facts| {
            facts.bind_range(&outer.var, &outer.range);
            Some(outer.with_body(sunk(outer, facts)?).into())
        })
    })
}

fn lets_and_nest(outer: &Loop) -> Option<(&[Stmt], &Stmt)> {
    let (nest, lets) = outer.body.as_slice().split_last()?;
    let is_cheap_let =
        |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(_, value) if is_cheap(value));
    (nest.as_loop().is_some() && !lets.is_empty() && lets.iter().all(is_cheap_let))
        .then_some((lets, nest))
}

fn is_cheap(value: &Expr) -> bool {
    let is_dear = |node: &Expr| match node.kind() {
        ExprKind::Load(load) => !load.indices.iter().all(Expr::is_index),
        ExprKind::Binary(op, ..) => op.is_division() && !node.is_index(),
        ExprKind::Math(..) | ExprKind::Call(_) => true,
        _ => false,
    };
    value.nodes() <= CHEAP_NODES && !value.any(is_dear)
}

fn sunk(outer: &Loop, facts: &mut Analyzer) -> Option<Stmt> {
    let (lets, nest) = lets_and_nest(outer)?;
    let loops: Vec<&Loop> = nest.nested_loops().collect();
    let body = &loops.last()?.body;
    if body.any(|stmt| is_loop(stmt) || stmt.as_block().is_some()) {
        return None;
    }
    let bounds = || {
        loops
            .iter()
            .flat_map(|it| [&it.range.min, &it.range.extent])
    };
    let is_sure_to_run = loops.iter().all(|it| it.range.extent.as_int() > Some(0));
    let changes = Changes::of(nest);
    for stmt in lets {
        let StmtKind::Let(var, value) = stmt.kind() else {
            return None;
        };
        if bounds().any(|bound| bound.uses_var(var))
            || !changes.spare_memory_of(value)
            || !(is_sure_to_run || is_total(value, facts))
        {
            return None;
        }
        learn(stmt, facts);
    }
    Some(around(
        loops.iter().copied(),
        Stmt::seq(lets.iter().chain([body]).cloned()),
    ))
}
