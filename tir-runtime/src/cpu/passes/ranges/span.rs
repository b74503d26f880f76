//! What each instruction makes of the spans of its operands.

use tir_core::ir::{Scalar, UnaryOp};
pub(in crate::cpu::passes) use tir_core::span::Span;

use crate::cpu::ssa::Op;

/// What `op` gives before it wraps to `scalar`, from the span of each operand.
pub(in crate::cpu::passes) fn span_after(
    op: &Op,
    scalar: Scalar,
    arg: impl Fn(usize) -> Span,
) -> Option<Span> {
    match *op {
        Op::Binary(op) => Span::binary(op, scalar, arg(0), arg(1)),
        Op::Math(math) if scalar.is_int() => Span::math(math, scalar, arg),
        Op::Unary(UnaryOp::Neg) => Some(arg(0).negated()),
        Op::Select => Some(arg(1).union(arg(2))),
        Op::Convert | Op::Reinterpret => Some(arg(0)),
        _ => None,
    }
}
