//! TVM's operators: how they bring operands to one type, and what they build.

use super::value::Value;
use super::{Result, refuse};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, DType, Expr, ExprKind, Range, Scalar, UnaryOp};
use crate::tvmscript::{fold, spelling::dtype_name};

/// `a op b`, as Python's operators and functions such as `T.min` build it.
pub(super) fn apply(op: BinaryOp, a: &Value, b: &Value) -> Result<Expr> {
    let (a, b) = operands(op, a, b)?;
    Ok(fold::exact(op, &a, &b).unwrap_or_else(|| Expr::binary(op, a, b)))
}

/// The node `op` itself, as constructors such as `T.Add` build it.
pub(super) fn node(op: BinaryOp, a: &Value, b: &Value) -> Result<Expr> {
    let (a, b) = operands(op, a, b)?;
    // TVM has no negation. It never prints this product in this way, so the writer may.
    if op == BinaryOp::Mul && b == b.like(-1) && a.as_number().is_none() {
        return Ok(-a);
    }
    Ok(Expr::binary(op, a, b))
}

fn operands(op: BinaryOp, a: &Value, b: &Value) -> Result<(Expr, Expr)> {
    use BinaryOp::*;
    let (a, b) = match op {
        And | Or => unify(a.to_condition()?, b.to_condition()?)?,
        _ if op.is_arithmetic() => unify(a.to_expr()?, b.to_expr()?)?,
        _ => alike(a, b)?,
    };
    let ty = a.scalar();
    let is_defined = match op {
        And | Or => true,
        BitAnd | BitOr | BitXor => ty.int_range().is_some(),
        Shl | Shr | FloorDiv | FloorMod => ty.is_int(),
        _ => ty.is_numeric() || op.is_comparison(),
    };
    if !is_defined {
        return refuse!("`{op}` is not defined on {}", dtype_name(ty));
    }
    Ok((a, b))
}

/// Two values of one type, where a literal takes the type of the other.
pub(super) fn alike(a: &Value, b: &Value) -> Result<(Expr, Expr)> {
    let (a_type, b_type) = (a.to_expr()?.scalar(), b.to_expr()?.scalar());
    match (a.is_literal(), b.is_literal()) {
        (true, false) => unify(a.to_expr_like(b_type)?, b.to_expr()?),
        (false, true) => unify(a.to_expr()?, b.to_expr_like(a_type)?),
        _ => unify(a.to_expr()?, b.to_expr()?),
    }
}

/// Converts both to the wider type: a float before an integer, and unsigned on a tie.
pub(super) fn unify(a: Expr, b: Expr) -> Result<(Expr, Expr)> {
    let rank = |ty: Scalar| {
        (
            ty.is_float(),
            ty != Scalar::Bool,
            ty.bits(),
            ty.is_unsigned(),
        )
    };
    let scalar = match rank(b.scalar()) > rank(a.scalar()) {
        true => b.scalar(),
        false => a.scalar(),
    };
    let dtype = scalar.x(a.lanes().max(b.lanes()));
    Ok((cast(&a, dtype)?, cast(&b, dtype)?))
}

/// `T.cast`: a constant stays a constant, and a scalar is broadcast.
pub(super) fn cast(value: &Expr, to: DType) -> Result<Expr> {
    if value.dtype() == to {
        return Ok(value.clone());
    }
    if value.lanes() == 1 && to.is_vector() {
        return Ok(cast(value, to.scalar.into())?.broadcast(to.lanes));
    }
    let node = cast_node(value, to)?;
    Ok(match (value.as_float(), value.as_number()) {
        (Some(written), _) if to.scalar.is_float() => Expr::float(written, to),
        (_, Some(number)) if to.scalar.is_float() => Expr::float(number.to_float(), to),
        (_, Some(number)) => number.cast(to.scalar).into(),
        _ => node,
    })
}

/// `T.Cast`: the node itself.
pub(super) fn cast_node(value: &Expr, to: DType) -> Result<Expr> {
    let is_element = |ty: Scalar| Scalar::ELEMENTS.contains(&ty);
    if value.lanes() != to.lanes || !is_element(value.scalar()) || !is_element(to.scalar) {
        let (from, to) = (dtype_name(value.dtype()), dtype_name(to));
        return refuse!("cannot convert {from} to {to}");
    }
    Ok(Expr::new(ExprKind::Cast(value.clone()), to))
}

pub(super) fn negate(value: &Value) -> Result<Expr> {
    let value = value.to_expr()?;
    match value.as_float() {
        Some(written) => Ok(Expr::float(-written, value.dtype())),
        None if value.scalar().is_unsigned() => Ok(-value),
        None => apply(BinaryOp::Mul, &value.clone().into(), &value.like(-1).into()),
    }
}

pub(super) fn invert(value: &Value) -> Result<Expr> {
    let value = value.to_expr()?;
    match value.scalar().int_range() {
        Some(_) => Ok(Expr::unary(UnaryOp::Not, value)),
        None => Value::Expr(value).expected("an integer"),
    }
}

/// `T.if_then_else`, and Python's conditional expression.
pub(super) fn choose(condition: &Value, then: &Value, otherwise: &Value) -> Result<Expr> {
    let (then, otherwise) = unify(then.to_expr()?, otherwise.to_expr()?)?;
    Ok(match condition {
        Value::Bool(true) => then,
        Value::Bool(false) => otherwise,
        _ => Expr::if_else(condition.to_condition()?, then, otherwise),
    })
}

pub(super) fn ceil_div(a: &Value, b: &Value) -> Result<Expr> {
    let sum = apply(BinaryOp::Add, a, b)?;
    // This has the type of the sum, so a sum that wraps by just one comes back.
    let one = sum.like(1).into();
    let last = apply(BinaryOp::Sub, &sum.into(), &one)?;
    apply(BinaryOp::FloorDiv, &last.into(), b)
}

/// `start:stop`. TVM prints a range as `min:min + extent`, which gives back that very extent.
pub(super) fn range(start: &Value, stop: &Value) -> Result<Range> {
    let (min, stop) = unify(start.to_size()?, stop.to_size()?)?;
    let extent = match stop.kind() {
        ExprKind::Binary(BinaryOp::Add, base, extent) if *base == min => extent.clone(),
        _ => fold::exact(BinaryOp::Sub, &stop, &min)
            .unwrap_or_else(|| Analyzer::new().simplify_index(&(&stop - &min))),
    };
    Ok(Range { min, extent })
}
