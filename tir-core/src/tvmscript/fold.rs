//! What TVM's Python operators make of constant operands.
//!
//! In TVMScript `i + 0` is a way to write `i`, and the sum itself is written `T.Add(i, 0)`. The
//! reader follows that, and the writer asks here which spelling it needs.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr};

/// What `a op b` stands for, where that is not the operation itself and has the same value.
pub(super) fn exact(op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
    use BinaryOp::*;
    if matches!(op, And | Or) {
        return None;
    }
    if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        return a.binary(op, b).ok().map(Expr::from);
    }
    let is_int = a.scalar().is_int();
    // Dropping an operand must not drop its effects or its faults.
    let vanishes = |operand: &Expr| is_int && !operand.reads_memory();
    match op {
        Add if is_int && is(a, 0) => Some(b.clone()),
        Add if is_int && is(b, 0) => Some(a.clone()),
        Sub | Shl | Shr if is(b, 0) => Some(a.clone()),
        Mul if is(a, 1) => Some(b.clone()),
        Mul | Div if is(b, 1) => Some(a.clone()),
        FloorDiv if is_int && is(b, 1) => Some(a.clone()),
        Mul if is(b, 0) && vanishes(a) => Some(b.clone()),
        Mul | Div | Rem | FloorDiv | FloorMod if is(a, 0) && vanishes(b) => Some(a.clone()),
        Rem | FloorMod if is(b, 1) && vanishes(a) => Some(a.like(0)),
        Min | Max if a.as_var().is_some() && a == b => Some(a.clone()),
        _ => None,
    }
}

/// Whether TVM would make anything else of `a op b`, even where that changes the value.
pub(super) fn in_tvm(op: BinaryOp, a: &Expr, b: &Expr) -> bool {
    use BinaryOp::*;
    let is_constant = |operand: &Expr| operand.as_number().is_some();
    exact(op, a, b).is_some()
        || match op {
            And | Or => false,
            _ if is_constant(a) && is_constant(b) => true,
            Add | Mul => is_zero(a) || is_zero(b),
            Sub => is_zero(b),
            Div | FloorDiv => is_zero(a) || is_zero(b),
            Rem | FloorMod => is_zero(a) || is_zero(b) || is(b, 1),
            _ => false,
        }
}

fn is(operand: &Expr, value: i32) -> bool {
    operand.as_int() == Some(value.into())
        || operand.as_float().map(f64::to_bits) == Some(f64::from(value).to_bits())
}

fn is_zero(operand: &Expr) -> bool {
    operand.as_int() == Some(0) || operand.as_float() == Some(0.0)
}
