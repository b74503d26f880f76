//! The typing rule of each kind of expression.

use easy_ext::ext;

use super::{BinaryOp, Buffer, DType, Expr, ExprKind, Math, Scalar, TypeBound, UnaryOp, VarKind};
use crate::ext::*;

/// What only the compiler needs of [`Expr`].
#[ext(ExprTyping)]
pub impl Expr
where
    Self: Sized,
{
    /// The element type behind a handle, where the program states it.
    fn pointee(&self) -> Option<Scalar> {
        match self.kind() {
            ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => Some(buffer.elem),
            ExprKind::Var(var) => match var.kind() {
                VarKind::Pointer(elem, _) => Some(elem),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether a buffer can hold it.
pub(super) fn is_element(scalar: Scalar) -> bool {
    !matches!(scalar, Scalar::Handle | Scalar::Void)
}

pub(super) fn is_scalar_int(expr: &Expr) -> bool {
    expr.scalar().is_int() && expr.lanes() == 1
}

/// Whether `handle` may be used to reach elements of type `elem`.
pub(super) fn points_to(handle: &Expr, elem: Scalar) -> bool {
    handle.dtype() == Scalar::Handle
        && is_element(elem)
        && handle.pointee().is_none_or(|own| own == elem)
}

/// The type of `buffer[indices]` under `mask`, if that is well formed.
pub(super) fn access_type(buffer: &Buffer, indices: &[Expr], mask: Option<&Expr>) -> Option<DType> {
    let lanes = indices.iter().map(Expr::lanes).max().unwrap_or(1);
    let well_formed = indices.len() == buffer.rank()
        && indices
            .iter()
            .all(|index| index.scalar().is_int() && [1, lanes].contains(&index.lanes()))
        && mask.is_none_or(|mask| mask.dtype() == Scalar::Bool.x(lanes));
    well_formed.then(|| buffer.elem.x(lanes))
}

/// Whether the node has the type that its operands give it. Calls are checked against their callee.
pub(super) fn is_well_typed(expr: &Expr) -> bool {
    let dtype @ DType { scalar, lanes } = expr.dtype();
    let condition = |c: &Expr| c.scalar() == Scalar::Bool && [1, lanes].contains(&c.lanes());
    let generic = matches!(scalar, Scalar::Param(_, TypeBound::Numeric));
    match expr.kind() {
        ExprKind::Int(value) => {
            lanes == 1
                && match scalar.int_range() {
                    // An index constant is exact, so it may be larger than its type.
                    Some((min, max)) => {
                        expr.is_index()
                            || scalar == Scalar::U64
                            || (min..=max).contains(&(*value).into())
                    }
                    None => scalar.is_int() || generic,
                }
        }
        ExprKind::Float(_) => {
            lanes == 1 && (scalar.is_float() || matches!(scalar, Scalar::Param(..)))
        }
        ExprKind::Var(var) => var.dtype() == dtype,
        ExprKind::Cast(a) => a.lanes() == lanes && is_element(a.scalar()) && is_element(scalar),
        ExprKind::Bitcast(a) => {
            let size = |of: DType| {
                of.scalar
                    .is_numeric()
                    .then(|| of.scalar.bytes() * usize::from(of.lanes))
            };
            size(dtype).is_some() && size(dtype) == size(a.dtype())
        }
        ExprKind::Unary(UnaryOp::Neg, a) => a.dtype() == dtype && scalar.is_numeric(),
        ExprKind::Unary(UnaryOp::Not, a) => {
            a.dtype() == dtype && (scalar.is_int() || scalar == Scalar::Bool)
        }
        ExprKind::Binary(op, a, b) => {
            let result = if op.is_comparison() {
                Scalar::Bool
            } else {
                a.scalar()
            };
            a.dtype() == b.dtype() && dtype == result.x(a.lanes()) && accepts(*op, a.scalar())
        }
        ExprKind::Math(function, args) => {
            args.len() == function.arity() && math_type(*function, args) == Some(dtype)
        }
        ExprKind::Select(c, a, b) | ExprKind::If(c, a, b) => {
            condition(c) && a.dtype() == dtype && b.dtype() == dtype && is_element(scalar)
        }
        ExprKind::Let(var, value, body) => {
            var.dtype() == value.dtype()
                && is_element(value.scalar())
                && body.dtype() == dtype
                && is_element(scalar)
        }
        ExprKind::Load(load) => {
            access_type(&load.buffer, &load.indices, load.mask.as_ref()) == Some(dtype)
        }
        ExprKind::Ramp(base, stride) => {
            is_scalar_int(base)
                && base.dtype() == stride.dtype()
                && scalar == base.scalar()
                && lanes > 1
        }
        ExprKind::Broadcast(a) => a.dtype() == scalar && is_element(scalar) && lanes > 1,
        ExprKind::Shuffle(vectors, chosen) => {
            let available: usize = vectors
                .iter()
                .map(|vector| usize::from(vector.lanes()))
                .sum();
            is_element(scalar)
                && vectors.iter().all(|vector| vector.scalar() == scalar)
                && chosen.len() == usize::from(lanes)
                && chosen.iter().all(|&lane| usize::from(lane) < available)
        }
        ExprKind::Reduce(op, a) => {
            use BinaryOp::*;
            let commutes = matches!(
                op,
                Add | Mul | Min | Max | And | Or | BitAnd | BitOr | BitXor
            );
            commutes && accepts(*op, scalar) && dtype == a.scalar()
        }
        ExprKind::AddressOf(buffer, indices) => {
            dtype == Scalar::Handle
                && access_type(buffer, indices, None) == Some(buffer.elem.into())
        }
        ExprKind::Data(_) => dtype == Scalar::Handle,
        ExprKind::RawLoad(handle, index) => {
            points_to(handle, scalar) && index.scalar().is_int() && index.lanes() == lanes
        }
        ExprKind::Call(_) => scalar != Scalar::Handle,
    }
}

fn accepts(op: BinaryOp, operand: Scalar) -> bool {
    match op {
        BinaryOp::And | BinaryOp::Or => operand == Scalar::Bool,
        BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor => {
            operand.is_int() || operand == Scalar::Bool
        }
        BinaryOp::Shl | BinaryOp::Shr => operand.is_int(),
        _ if op.is_comparison() => is_element(operand),
        _ => operand.is_numeric(),
    }
}

fn math_type(function: Math, args: &[Expr]) -> Option<DType> {
    let dtype = args[0].dtype();
    let (accepted, others) = match function {
        Math::Abs => (dtype.scalar.is_numeric(), dtype),
        Math::DotU8I8 => (dtype.scalar == Scalar::I32, dtype),
        Math::DotBf16 => (dtype.scalar == Scalar::F32, dtype.with_scalar(Scalar::U32)),
        _ if function.is_integer_only() => (dtype.scalar.is_int(), dtype),
        _ => (dtype.scalar.is_float(), dtype),
    };
    let result = if function.is_predicate() {
        dtype.with_scalar(Scalar::Bool)
    } else {
        dtype
    };
    (accepted && args[1..].iter().all(|arg| arg.dtype() == others)).then_some(result)
}
