//! Moves a guard on a loop's variable into the loop's range.
//!
//! ```text
//! for i in 0..n { for j in 0..n { if i > 0 && j <= i { a } } }   =>   for i in 1..n { for j in 0..i + 1 { a } }
//! ```
//!
//! The iterations that go did nothing, and could not fail. Only boxes and triangles are made. A window that
//! slides over an edge keeps its guard, and so does a brief loop, since they are better tiled or unrolled with it.

use super::effects::{cannot_fail, is_long};
use super::exact::is_small;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, Range, Stmt, StmtKind, Var, around};

pub(super) fn narrow_ranges(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    narrow_in(stmt, facts, &mut Vec::new())
}

fn is_guarded(stmt: &Stmt) -> bool {
    (stmt.as_loop()).is_some_and(|inner| matches!(inner.body.kind(), StmtKind::If(_, _, None)))
}

/// `outer` has the variable of each loop around `stmt`, and whether the loop is long.
fn narrow_in(stmt: &Stmt, facts: &mut Analyzer, outer: &mut Vec<(Var, bool)>) -> Stmt {
    if stmt.as_block().is_some() || !stmt.any(is_guarded) {
        return stmt.clone();
    }
    let depth = outer.len();
    outer.extend(stmt.nested_loops().map(|it| (it.var.clone(), is_long(it))));
    let narrowed = facts.scoped(|facts| narrowed(stmt, facts, outer));
    let stmt = narrowed.unwrap_or_else(|| stmt.clone());
    let stmt = map_within(&stmt, facts, &mut |child, facts| {
        narrow_in(child, facts, outer)
    });
    outer.truncate(depth);
    stmt
}

fn narrowed(nest: &Stmt, facts: &mut Analyzer, outer: &[(Var, bool)]) -> Option<Stmt> {
    let mut loops: Vec<Loop> = nest.nested_loops().cloned().collect();
    let innermost = loops.last()?.body.clone();
    let StmtKind::If(guard, body, None) = innermost.kind() else {
        return None;
    };
    let is_plain = |bound: &Expr| bound.is_index() && is_small(bound) && cannot_fail(bound);
    let is_plain_loop = |it: &Loop| is_plain(&it.range.min) && is_plain(&it.range.extent);
    if body.holds_block() || !loops.iter().all(is_plain_loop) {
        return None;
    }
    let is_clamped = |bound: &Expr| {
        bound.any(|node| {
            matches!(
                node.kind(),
                ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, ..)
            ) && outer.iter().any(|(var, _)| node.uses_var(var))
        })
    };
    let mut tests = guard.conjuncts();
    // A test that may fail must still be reached.
    let safe = tests.iter().take_while(|it| cannot_fail(it)).count();
    let (later, count) = (tests.split_off(safe), tests.len());
    for at in 0..loops.len() {
        let (own, inner) = loops[at..].split_first_mut()?;
        let brief = outer
            .iter()
            .filter(|(_, is_long)| !is_long)
            .map(|(var, _)| var);
        let barred: Vec<&Var> = inner.iter().map(|it| &it.var).chain(brief).collect();
        tests.retain(|test| {
            let is_bound = test.operands().into_iter().all(is_plain)
                && !barred.iter().any(|var| test.uses_var(var));
            let range = is_bound.then(|| within(test, own, facts)).flatten();
            let range = range.filter(|it| !is_clamped(&it.min) && !is_clamped(&it.extent));
            range.map(|range| own.range = range).is_none()
        });
        facts.bind_range(&own.var, &own.range);
    }
    if tests.len() == count {
        return None;
    }
    let body = match tests.is_empty() && later.is_empty() {
        true => body.clone(),
        false => Stmt::when(Expr::all(tests.into_iter().chain(later)), body.clone()),
    };
    Some(around(loops.iter(), body))
}

/// The part of the loop's range in which `test` holds, if it is a bound on the loop's variable.
fn within(test: &Expr, Loop { var, range, .. }: &Loop, facts: &Analyzer) -> Option<Range> {
    let (low, high, gap) = match test.kind() {
        ExprKind::Binary(BinaryOp::Le, a, b) | ExprKind::Binary(BinaryOp::Ge, b, a) => (a, b, 0),
        ExprKind::Binary(BinaryOp::Lt, a, b) | ExprKind::Binary(BinaryOp::Gt, b, a) => (a, b, 1),
        _ => return None,
    };
    // The test is `slope * var + rest >= 0`.
    let (slope, rest) = facts.stride_of(&(high - low - gap), var)?;
    let (first, end) = match slope.as_int()? {
        1 => (range.min.max(-rest), range.end()),
        -1 => (range.min.clone(), range.end().min(rest + 1)),
        _ => return None,
    };
    let first = facts.simplify_index(&first);
    let extent = facts.simplify_index(&(end - &first));
    let is_fit = |bound: &Expr| bound.is_index() && bound.dtype() == var.dtype() && is_small(bound);
    (is_fit(&first) && is_fit(&extent)).then(|| Range::new(first, extent))
}
