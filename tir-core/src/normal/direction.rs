//! Runs a loop forwards through memory, when the order of its iterations makes no difference.
//!
//! ```text
//! for k in 0..n { p[n - 1 - k] = q[n - 1 - k]; }   =>   for k in 0..n { p[k] = q[k]; }
//! ```
//!
//! Sound when no two iterations touch one element that either writes, but for updates whose result is the
//! same in any order.

use super::effects::{cannot_fail, for_each_access, rewrite_loops};
use super::exact::is_small;
use crate::analysis::Accesses;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, FloatOrder, Loop, Stmt};

pub(super) fn run_forwards(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    rewrite_loops(stmt, facts, &mostly_descends, &mut |stmt, old, facts| {
        let mut facts = facts.clone();
        facts.float_order = FloatOrder::Kept;
        let accesses = Accesses::under(stmt, &facts);
        accesses.check_race_free_but_reductions(&old.var).ok()?;
        let var = old.var.renamed(old.var.name());
        let mirror = &old.range.min + old.range.end() - 1 - &var;
        let body = Stmt::seq([Stmt::bind(old.var.clone(), mirror), old.body.clone()]);
        Some(Stmt::serial(var, old.range.clone(), body))
    })
}

fn mostly_descends(inner: &Loop) -> bool {
    let is_subtracted = |node: &Expr| matches!(node.kind(), ExprKind::Binary(BinaryOp::Sub, _, b) if b.uses_var(&inner.var));
    let is_plain = |bound: &Expr| {
        bound.is_index()
            && bound.dtype() == inner.var.dtype()
            && is_small(bound)
            && cannot_fail(bound)
    };
    if inner.body.holds_block() || !is_plain(&inner.range.min) || !is_plain(&inner.range.extent) {
        return false;
    }
    let mut descents = 0;
    for_each_access(&inner.body, |_, indices| {
        descents += match indices.iter().find(|index| index.uses_var(&inner.var)) {
            Some(index) if index.any(is_subtracted) && index.is_index() => -Analyzer::new()
                .linear(index)
                .coefficient(&inner.var)
                .signum(),
            Some(_) => -1,
            None => 0,
        };
    });
    descents > 0
}
