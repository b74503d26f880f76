//! Index arithmetic that has the value of some data.
//!
//! ```text
//! with i in 0..8:   (i as u32 * 4) as usize   =>   i * 4        i >> 1   =>   i.div_floor(2)
//!                   (i as u8 * 64) as usize   =>   nothing, since it wraps
//! ```
//!
//! The analyzer's normal form sees through data only where that cannot wrap. An answer is checked against
//! that form, since one that does wrap would be spelt just like an exact one.

use super::effects::is_total;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, UnaryOp, Var};

/// A larger index keeps its name, so that a chain of `let`s does not grow into a tree.
const INDEX_NODES: usize = 48;
/// Lowering refuses index arithmetic that its coarse bounds cannot keep within 62 bits. With factors and
/// terms up to these, it takes sizes far beyond any memory to get there.
const LARGEST_FACTOR: u64 = 1 << 24;
const LARGEST_TERM: u64 = 1 << 52;

/// Whether `index` is short, and its constants are far from overflowing.
pub(super) fn is_small(index: &Expr) -> bool {
    fn factor(index: &Expr) -> u64 {
        let operands = index.operands().into_iter();
        match index.kind() {
            ExprKind::Int(value) if value.unsigned_abs() > LARGEST_TERM => u64::MAX,
            ExprKind::Binary(BinaryOp::Mul, ..) => operands
                .map(|it| it.as_int().map_or_else(|| factor(it), i64::unsigned_abs))
                .fold(1, u64::saturating_mul),
            _ => operands.map(factor).max().unwrap_or(1),
        }
    }
    index.nodes() <= INDEX_NODES && factor(index) <= LARGEST_FACTOR
}

/// The `i64` index that equals `data` wherever `facts` hold.
pub(super) fn as_index(data: &Expr, facts: &mut Analyzer) -> Option<Expr> {
    if data.reads_memory() || !data.scalar().is_int() || data.nodes() > 4 * INDEX_NODES {
        return None;
    }
    let (name, arithmetic) = (
        Var::data("data", data.dtype()),
        without_bit_operations(data),
    );
    let linear = facts.scoped(|facts| {
        facts.bind_value(&name, &arithmetic);
        facts.linear(&name.expr())
    });
    let index = linear.to_expr(Scalar::I64);
    let is_exact = index.is_index() && is_small(&index) && facts.linear(&index) == linear;
    (is_exact && is_total(data, facts)).then_some(index)
}

/// `data` as a subscript, if it only adds and multiplies values that do not wrap.
pub(super) fn as_polynomial(data: &Expr, facts: &mut Analyzer) -> Option<Expr> {
    fn is_polynomial(data: &Expr, facts: &mut Analyzer) -> bool {
        use BinaryOp::{Add, Mul, Sub};
        match data.kind() {
            ExprKind::Binary(Add | Sub | Mul, ..) | ExprKind::Unary(UnaryOp::Neg, _) => data
                .operands()
                .into_iter()
                .all(|it| is_polynomial(it, facts)),
            ExprKind::Var(_) => true,
            _ => as_index(data, facts).is_some(),
        }
    }
    let is_candidate = data.is_index() && data.scalar() == Scalar::I64 && is_small(data);
    (is_candidate && is_polynomial(data, facts) && is_total(data, facts))
        .then(|| facts.simplify_index(data))
}

/// The minimum or maximum that `if condition { a } else { b }` is, where all three are about indices.
pub(super) fn as_extremum(
    condition: &Expr,
    a: &Expr,
    b: &Expr,
    facts: &mut Analyzer,
) -> Option<Expr> {
    let compares_indices = matches!(condition.kind(), ExprKind::Binary(op, x, y) if op.is_comparison() && x.is_index() && y.is_index());
    if !compares_indices || !a.is_index() || !b.is_index() || !is_total(condition, facts) {
        return None;
    }
    let (x, y) = (as_index(a, facts)?, as_index(b, facts)?);
    let mut implies = |holds: &Expr, low: &Expr, high: &Expr| {
        facts.scoped(|facts| {
            facts.assume(holds);
            facts.can_prove_le(low, high)
        })
    };
    let extremum = if implies(condition, &x, &y) && implies(&!condition, &y, &x) {
        x.min(y)
    } else if implies(condition, &y, &x) && implies(&!condition, &x, &y) {
        x.max(y)
    } else {
        return None;
    };
    Some(extremum.cast(a.scalar()))
}

/// `data` with products, quotients and remainders for its constant shifts and low masks.
fn without_bit_operations(data: &Expr) -> Expr {
    let data = data.map_children(without_bit_operations);
    let ExprKind::Binary(op, value, by) = data.kind() else {
        return data;
    };
    let fits = |power: i64| (0..i64::from(data.scalar().bits()) - 1).contains(&power);
    match (op, by.as_int()) {
        (BinaryOp::Shl, Some(by)) if fits(by) => value * (1_i64 << by),
        (BinaryOp::Shr, Some(by)) if fits(by) => value.div_floor(1_i64 << by),
        (BinaryOp::BitAnd, Some(mask))
            if fits(mask.count_ones().into()) && mask.trailing_ones() == mask.count_ones() =>
        {
            value.mod_floor(mask + 1)
        }
        _ => data,
    }
}
