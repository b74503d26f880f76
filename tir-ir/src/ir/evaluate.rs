//! Expressions that read no memory, such as shapes and launch sizes.

use crate::ext::*;
use crate::ir::{BinaryOp, DivisionError, Expr, ExprKind, Number, UnaryOp, Var};
use crate::{Error, Result, bail, error};

/// The value of a scalar expression that reads no memory, given the values of its variables.
pub fn evaluate(expr: &Expr, vars: &dyn Fn(&Var) -> Option<Number>) -> Result<Number> {
    let value = |operand: &Expr| evaluate(operand, vars);
    expr.descend(|| match expr.kind() {
        ExprKind::Var(var) => vars(var).ok_or_else(|| error!(Invalid, "`{var}` has no value")),
        ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index() => binary(
            *op,
            evaluate_index(a, vars)?.into(),
            evaluate_index(b, vars)?.into(),
        ),
        ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => match value(a)? {
            left if is_true(left) == (*op == BinaryOp::Or) => Ok(left),
            _ => value(b),
        },
        ExprKind::Select(c, a, b) | ExprKind::If(c, a, b) => {
            value(if is_true(value(c)?) { a } else { b })
        }
        ExprKind::Let(var, bound, body) => {
            let bound = value(bound)?;
            evaluate(body, &|other| {
                if other == var {
                    Some(bound)
                } else {
                    vars(other)
                }
            })
        }
        ExprKind::Binary(op, a, b) => binary(*op, value(a)?, value(b)?),
        kind => {
            let mut operands = Vec::new();
            kind.for_each_child(|child| operands.push(value(child)));
            apply(expr, &operands.into_iter().collect::<Result<Vec<_>>>()?)
        }
    })
}

/// Like [`evaluate`], for an index or an extent: index arithmetic is exact.
pub fn evaluate_index(expr: &Expr, vars: &dyn Fn(&Var) -> Option<Number>) -> Result<i64> {
    if expr.is_index() {
        exact(expr, &|var| vars(var).map(to_index))
    } else {
        evaluate(expr, vars).map(to_index)
    }
}

/// Evaluates scalar index arithmetic without wrapping.
pub(crate) fn exact(expr: &Expr, vars: &impl Fn(&Var) -> Option<i64>) -> Result<i64> {
    let value = match expr.kind() {
        ExprKind::Int(value) => return Ok(*value),
        ExprKind::Var(var) => {
            return vars(var).ok_or_else(|| error!(Invalid, "`{var}` has no value"));
        }
        ExprKind::Cast(a) => return expr.descend(|| exact(a, vars)),
        ExprKind::Unary(UnaryOp::Neg, a) => expr.descend(|| exact(a, vars))?.checked_neg(),
        ExprKind::Binary(op, a, b) => {
            let (a, b) = expr.descend(|| Ok::<_, Error>((exact(a, vars)?, exact(b, vars)?)))?;
            match op {
                BinaryOp::Add => a.checked_add(b),
                BinaryOp::Sub => a.checked_sub(b),
                BinaryOp::Mul => a.checked_mul(b),
                BinaryOp::FloorDiv if b > 0 => Some(a.div_euclid(b)),
                BinaryOp::FloorMod if b > 0 => Some(a.rem_euclid(b)),
                _ => Some(to_index(binary(*op, a.into(), b.into())?)),
            }
        }
        _ => bail!(Invalid, "`{expr}` is not scalar index arithmetic"),
    };
    value.ok_or_else(|| error!(Fault, "the index arithmetic `{expr}` overflows 64 bits"))
}

/// A constant, or a lane-wise operation on the values of its operands.
pub(crate) fn apply(expr: &Expr, operands: &[Number]) -> Result<Number> {
    let result = match (expr.kind(), operands) {
        (ExprKind::Binary(op, ..), &[a, b]) => return binary(*op, a, b),
        (ExprKind::Cast(_), [a]) => Some(a.cast(expr.scalar())),
        (ExprKind::Bitcast(_), [a]) => Some(Number::from_bits(a.to_bits(), expr.scalar())),
        (ExprKind::Unary(op, _), [a]) => Some(a.unary(*op)),
        (ExprKind::Math(function, _), _) => Number::math(*function, operands),
        _ => expr.as_number(),
    };
    result.ok_or_else(|| error!(Invalid, "`{expr}` cannot be evaluated here"))
}

pub(crate) fn binary(op: BinaryOp, a: Number, b: Number) -> Result<Number> {
    a.binary(op, b).map_err(|failure| match failure {
        DivisionError::ByZero => error!(Fault, "division by zero: {a} {op} {b}"),
        DivisionError::Overflow => error!(Fault, "division overflows: {a} {op} {b}"),
    })
}

pub(crate) fn is_true(condition: Number) -> bool {
    condition.to_bits() != 0
}

/// A `u64` beyond `i64` stays out of every buffer's bounds.
pub(crate) fn to_index(number: Number) -> i64 {
    number.to_int().try_into().unwrap_or(i64::MAX)
}
