//! Walks that know what holds at each statement, and the questions that passes ask of conditions.

use super::fold;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, LoopKind, PrimFunc, Stmt, UnaryOp};

/// What holds on entry to `func`, before any of its own assertions has run.
pub(super) fn on_entry(func: &PrimFunc) -> Analyzer {
    Analyzer::for_func(&func.with_body(Stmt::empty()))
}

/// Runs `ask` where `condition` holds.
pub(super) fn assuming<T>(
    facts: &mut Analyzer,
    condition: &Expr,
    ask: impl FnOnce(&mut Analyzer) -> T,
) -> T {
    facts.scoped(|facts| {
        facts.assume(condition);
        ask(facts)
    })
}

/// Whether `expr` can be evaluated wherever `facts` hold: it reads nothing and cannot fail.
pub(super) fn is_total(expr: &Expr, facts: &Analyzer) -> bool {
    !expr.reads_memory() && divides_safely(expr, facts)
}

/// Whether every integer divisor in `expr` is known to be positive.
pub(super) fn divides_safely(expr: &Expr, facts: &Analyzer) -> bool {
    !expr.any(|node| may_fail_to_divide(node, facts))
}

/// Whether this node is an integer division by what is not known to be positive.
pub(super) fn may_fail_to_divide(node: &Expr, facts: &Analyzer) -> bool {
    node.integer_divisor()
        .is_some_and(|divisor| !is_positive(divisor, facts))
}

/// Whether `expr` is known to be above zero.
pub(super) fn is_positive(expr: &Expr, facts: &Analyzer) -> bool {
    (expr.as_int()).map_or_else(|| facts.can_prove(&expr.gt(0)), |value| value > 0)
}

/// An index expression that is at most zero exactly when `condition` holds.
pub(super) fn excess(condition: &Expr) -> Option<Expr> {
    let (low, high, gap) = match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, inner) => {
            let inner = inner.descend(|| excess(inner))?;
            return Some(fold::sub(&inner.like(1), &inner));
        }
        ExprKind::Binary(BinaryOp::Le, a, b) | ExprKind::Binary(BinaryOp::Ge, b, a) => (a, b, 0),
        ExprKind::Binary(BinaryOp::Lt, a, b) | ExprKind::Binary(BinaryOp::Gt, b, a) => (a, b, 1),
        _ => return None,
    };
    // Folding wraps, so constants near the ends of the range are left where they are.
    let is_plain =
        |side: &Expr| side.is_index() && fold::split_constant(side).1.unsigned_abs() < 1 << 60;
    (is_plain(low) && is_plain(high)).then(|| fold::add(&fold::sub(low, high), &low.like(gap)))
}

/// `body`, if all of `conditions` hold.
pub(super) fn when_all(conditions: impl IntoIterator<Item = Expr>, body: Stmt) -> Stmt {
    fold::statement(Stmt::when(Expr::all(conditions), body))
}

/// Whether a loop will become straight-line code.
pub(super) fn is_tile(inner: &Loop) -> bool {
    matches!(inner.kind, LoopKind::Unrolled | LoopKind::Vectorized)
}

/// The nodes that `stmt` will have once its unrolled loops are written out.
pub(super) fn unrolled_size(stmt: &Stmt) -> usize {
    let mut size = 1usize;
    stmt.for_each_expr(|expr| size = size.saturating_add(expr.nodes()));
    stmt.for_each_child(|child| size = size.saturating_add(unrolled_size(child)));
    size.saturating_mul(stmt.as_loop().map_or(1, copies))
}

/// How many times the body of a loop is written out.
pub(super) fn copies(inner: &Loop) -> usize {
    match (inner.kind, inner.range.extent.as_int()) {
        (LoopKind::Unrolled, Some(extent)) => extent.max(0) as usize,
        _ => 1,
    }
}

/// Whether `index` is known to lie in `0..extent`.
pub(super) fn is_within(index: &Expr, extent: &Expr, facts: &Analyzer) -> bool {
    facts.can_prove(&index.ge(0).and(index.lt(extent)))
}
