//! Gives a remainder that is never negative one spelling, once its divisor is known to be positive.
//!
//! ```text
//! if i % n < 0 { i % n + n.abs() } else { i % n }   =>   i.mod_floor(n)
//! ```

use super::effects::as_choice;
use super::effects::has_init;
use super::exact::is_small;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, Stmt};

pub(super) fn floor_remainders(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    if !stmt.any_expr(|expr| expr.any(|node| operands(node).is_some())) {
        return stmt.clone();
    }
    let facts = match has_init(stmt) {
        true => &mut Analyzer::new(),
        false => facts,
    };
    let stmt = stmt.map_own_exprs(|expr| floored(expr, facts));
    map_within(&stmt, facts, &mut floor_remainders)
}

fn floored(expr: &Expr, facts: &Analyzer) -> Expr {
    expr.replace(&mut |node| {
        let (whole, by) = operands(node)?;
        // Data must not become an index that could overflow.
        let is_safe = !whole.is_index() || is_small(whole);
        (is_safe && by.is_index() && facts.can_prove(&by.gt(0)))
            .then(|| whole.descend(|| floored(whole, facts)).mod_floor(by))
    })
}

/// What `node` divides and by what, if it is such a remainder.
fn operands(node: &Expr) -> Option<(&Expr, &Expr)> {
    let (condition, raised, rest) = as_choice(node).filter(|_| node.scalar().is_signed())?;
    let (ExprKind::Binary(BinaryOp::Rem, whole, by), ExprKind::Binary(BinaryOp::Add, same, size)) =
        (rest.kind(), raised.kind())
    else {
        return None;
    };
    let is_size =
        size == by || matches!(size.kind(), ExprKind::Math(Math::Abs, of) if of[0] == *by);
    let is_match = same == rest && is_size && *condition == rest.lt(rest.like(0));
    (is_match && node.scalar().is_int() && !node.has_call()).then_some((whole, by))
}
