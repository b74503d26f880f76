//! Evaluates both sides of a choice that depends on data, so that its vector loads need no masks.
//!
//! ```text
//! x[i] > 0.0 && x[i + 1] > 0.0   =>   (x[i] > 0.0) & (x[i + 1] > 0.0)
//! ```
//!
//! Sound when the side that might not have run cannot fail, and reads only scalars, inputs and elements
//! that are stored to anyway, within their bounds. An `argmax` then needs no branch either.

use crate::analysis::Selection;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Load, LoopKind, Param, PrimFunc, Stmt, VarKind};
use crate::lower::context::{self, is_within};

pub(crate) fn choose_eagerly(func: &PrimFunc) -> PrimFunc {
    let facts = &mut context::on_entry(func);
    let is_free = |load: &Load| {
        load.buffer.rank() == 0 || func.params.contains(&Param::input(load.buffer.clone()))
    };
    func.with_body(rewrite(&func.body, false, &is_free, facts))
}

/// Whether no other thread can be writing an element.
type IsFree<'a> = &'a dyn Fn(&Load) -> bool;

fn rewrite(stmt: &Stmt, is_wanted: bool, is_free: IsFree, facts: &mut Analyzer) -> Stmt {
    if !stmt.any_expr(|expr| expr.any(chooses_by_data)) {
        return stmt.clone();
    }
    let stmt = stmt.map_own_exprs(|expr| match is_wanted && expr.any(chooses_by_data) {
        true => eager(expr, is_free, facts).0,
        false => expr.clone(),
    });
    let stores = || stmt.as_slice().iter().filter_map(Stmt::as_store);
    let selects = stores().count() == 2 && Selection::of_one_step(&stmt).is_some();
    let is_stored =
        |load: &Load| stores().any(|it| (&it.buffer, &it.indices) == (&load.buffer, &load.indices));
    let is_free = |load: &Load| is_free(load) || (selects || is_wanted) && is_stored(load);
    let is_wanted = is_wanted
        || selects
        || (stmt.as_loop()).is_some_and(|inner| inner.kind == LoopKind::Vectorized);
    map_within(&stmt, facts, &mut |child, facts| {
        rewrite(child, is_wanted, &is_free, facts)
    })
}

/// Whether `node` loads under a condition that is not a matter of position, which a tile's test settles.
fn chooses_by_data(node: &Expr) -> bool {
    let is_data = |condition: &Expr| {
        let is_unsettled = |part: &Expr| match part.kind() {
            ExprKind::Var(var) => var.kind() == VarKind::Data,
            ExprKind::Binary(BinaryOp::FloorMod, _, by) => matches!(by.as_int(), Some(2..=4)),
            _ => part.scalar().is_float(),
        };
        condition.reads_memory() || condition.any(is_unsettled)
    };
    match node.kind() {
        ExprKind::If(condition, a, b) => {
            (a.reads_memory() || b.reads_memory()) && is_data(condition)
        }
        ExprKind::Binary(BinaryOp::And | BinaryOp::Or, a, b) => b.reads_memory() && is_data(a),
        _ => false,
    }
}

/// Also says whether `expr` may be evaluated whatever the conditions around it.
fn eager(expr: &Expr, is_free: IsFree, facts: &Analyzer) -> (Expr, bool) {
    let mut safe = Vec::new();
    let expr = expr.map_children(|operand| {
        let (operand, is_safe) = eager(operand, is_free, facts);
        safe.push(is_safe);
        operand
    });
    let is_safe = !safe.contains(&false)
        && match expr.kind() {
            ExprKind::Load(load) => {
                let mut dims = load.indices.iter().zip(&load.buffer.shape);
                is_free(load) && dims.all(|(index, extent)| is_within(index, extent, facts))
            }
            ExprKind::Call(_) => false,
            _ => !context::may_fail_to_divide(&expr, facts),
        };
    let eager = match expr.kind() {
        _ if !chooses_by_data(&expr) || safe[1..].contains(&false) => expr,
        ExprKind::If(condition, a, b) => Expr::select(condition.clone(), a.clone(), b.clone()),
        ExprKind::Binary(BinaryOp::And, a, b) => a & b,
        ExprKind::Binary(BinaryOp::Or, a, b) => a | b,
        _ => expr,
    };
    (eager, is_safe)
}
