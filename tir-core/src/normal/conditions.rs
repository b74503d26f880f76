//! One spelling for negations, and for choices between truth values.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, Stmt, StmtKind, UnaryOp};

/// `!condition`, with the negation as far inside as it can go. A NaN keeps it outside a comparison.
pub(super) fn negated(condition: &Expr) -> Expr {
    use BinaryOp::*;
    let opposite = |op| match op {
        Lt => Ge,
        Le => Gt,
        Gt => Le,
        Ge => Lt,
        Eq => Ne,
        _ => Eq,
    };
    condition.descend(|| match condition.kind() {
        ExprKind::Int(value) => (*value == 0).into(),
        ExprKind::Unary(UnaryOp::Not, operand) => operand.clone(),
        ExprKind::Binary(Or, a, b) => negated(a).and(negated(b)),
        ExprKind::Binary(op, a, b) if op.is_comparison() && a.scalar().is_int() => {
            Expr::binary(opposite(*op), a.clone(), b.clone())
        }
        _ => !condition,
    })
}

/// `if condition { then } else { otherwise }` as a value.
pub(super) fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    if then.dtype() != Scalar::Bool {
        return Expr::if_else(condition, then, otherwise);
    }
    match (then.as_bool(), otherwise.as_bool()) {
        (Some(true), Some(false)) => condition,
        (Some(false), Some(true)) => negated(&condition),
        (Some(true), _) => condition.or(otherwise),
        (_, Some(false)) => condition.and(then),
        _ => Expr::if_else(condition, then, otherwise),
    }
}

/// `if condition { then } else { otherwise }` as a statement, with no empty arm.
pub(super) fn branch(condition: &Expr, then: Stmt, otherwise: Stmt) -> Stmt {
    match (then.is_empty(), otherwise.is_empty()) {
        (_, true) => Stmt::when(condition.clone(), then),
        (true, _) => Stmt::when(negated(condition), otherwise),
        _ => StmtKind::If(condition.clone(), then, Some(otherwise)).into(),
    }
}

/// The comparison that holds with its sides exchanged.
pub(super) fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        _ => op,
    }
}
