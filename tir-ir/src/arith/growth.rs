//! A quick test, with no facts, that index arithmetic on sizes cannot overflow.

use crate::ir::{BinaryOp, Expr, ExprKind};

/// The largest factor in an expression that is taken not to overflow.
const MODEST_FACTOR: u64 = 1 << 12;

/// Whether an index expression is too small a multiple of its variables to overflow.
pub fn is_modest(index: &Expr) -> bool {
    let mut growth = 1u64;
    index.visit(|node| {
        let factor = match node.kind() {
            ExprKind::Binary(BinaryOp::Mul, a, b) => a.as_int().or(b.as_int()).unwrap_or(i64::MAX),
            ExprKind::Int(value) => value >> 48,
            _ => 1,
        };
        growth = growth.saturating_mul(factor.unsigned_abs().max(1));
    });
    growth <= MODEST_FACTOR
}
