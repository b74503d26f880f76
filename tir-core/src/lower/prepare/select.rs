//! Keeps the arm that a `select` does not take from failing.
//!
//! ```text
//! select(64 <= i, a[i - 64], -a[i + 64])   =>   if 64 <= i { a[i - 64] } else { -a[i + 64] }
//! ```
//!
//! Every later pass may then evaluate both arms of the selects that are left.

use rustc_hash::FxHashSet;

use crate::analysis::facts::map_operands;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::node_may_fail;
use crate::ir::{Expr, ExprKind, PrimFunc, Stmt};
use crate::lower::context;

pub(crate) fn guard_failing_arms(func: &PrimFunc) -> PrimFunc {
    func.with_body(in_statement(&func.body, &mut context::on_entry(func)))
}

fn in_statement(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    if !stmt.any_expr(|expr| expr.any(is_select)) {
        return stmt.clone();
    }
    let stmt = stmt.map_own_exprs(|expr| in_expression(expr, facts));
    map_within(&stmt, facts, &mut in_statement)
}

fn is_select(expr: &Expr) -> bool {
    matches!(expr.kind(), ExprKind::Select(..))
}

fn in_expression(expr: &Expr, facts: &mut Analyzer) -> Expr {
    let expr = match expr.kind() {
        // The calls in both arms are made.
        ExprKind::Select(condition, then, otherwise)
            if !expr.has_call() && may_fail([then, otherwise], condition, facts) =>
        {
            &Expr::if_else(condition.clone(), then.clone(), otherwise.clone())
        }
        _ => expr,
    };
    expr.descend(|| {
        map_operands(expr, facts, &mut |operand, facts, _| {
            in_expression(operand, facts)
        })
    })
}

/// Whether anything in `arms` may fail where `condition` has not.
fn may_fail(arms: [&Expr; 2], condition: &Expr, facts: &Analyzer) -> bool {
    let mut settled = FxHashSet::default();
    condition.walk(&mut |node| settled.insert(node) && !node.is_lazy() && !is_select(node));
    let mut found = false;
    for arm in arms {
        arm.walk(&mut |node| {
            let is_new = !found && settled.insert(node);
            found |= is_new && node_may_fail(node, facts);
            is_new
        });
    }
    found
}
