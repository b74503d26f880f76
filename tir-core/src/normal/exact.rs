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
use crate::ir::{BinaryOp, Expr, ExprKind, Math, Scalar, UnaryOp, Var};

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
    if !compares_indices || !is_total(condition, facts) {
        return None;
    }
    let (x, y) = (as_index(a, facts)?, as_index(b, facts)?);
    let (holds, fails) = (condition.clone(), !condition);
    let extremum = clamp(&holds, &x, &y, facts).or_else(|| {
        // An arm that is taken at one point only may be spelt by its value there: `i` for `n - 1`.
        let ExprKind::Binary(_, left, right) = condition.kind() else {
            return None;
        };
        let arms = [(&holds, &fails, &x, &y), (&fails, &holds, &y, &x)];
        let offsets = [(left - right), (right - left)];
        arms.into_iter().find_map(|(taken, other, kept, respelt)| {
            let limits = offsets
                .iter()
                .flat_map(|by| [-1, 0, 1].map(|step| kept + by + step));
            let mut limits = limits
                .map(|limit| facts.simplify_index(&limit))
                .collect::<Vec<_>>();
            limits.retain(|it| !it.free_vars().iter().any(|var| kept.uses_var(var)));
            let limit = limits
                .into_iter()
                .find(|it| implies(other, &it.equals(respelt), facts))?;
            clamp(taken, kept, &limit, facts)
        })
    })?;
    is_small(&extremum).then(|| extremum.cast(a.scalar()))
}

fn implies(given: &Expr, outcome: &Expr, facts: &mut Analyzer) -> bool {
    facts.scoped(|facts| {
        facts.assume(given);
        facts.can_prove(outcome)
    })
}

/// The extremum that is `a` where `condition` holds, and `b` elsewhere.
fn clamp(condition: &Expr, a: &Expr, b: &Expr, facts: &mut Analyzer) -> Option<Expr> {
    let mut takes = |low: &Expr, high: &Expr| {
        implies(condition, &low.le(high), facts) && implies(&!condition, &high.le(low), facts)
    };
    let op = if takes(a, b) {
        BinaryOp::Min
    } else {
        takes(b, a).then_some(BinaryOp::Max)?
    };
    let (a, b) = if a.as_int().is_some() { (b, a) } else { (a, b) };
    Some(Expr::combine(op, a, b))
}

/// `data` with products, quotients and remainders for its constant shifts and low masks, and a
/// maximum for each absolute value.
fn without_bit_operations(data: &Expr) -> Expr {
    let data = data.map_children(without_bit_operations);
    let (op, value, by) = match data.kind() {
        ExprKind::Binary(op, value, by) => (op, value, by),
        ExprKind::Math(Math::Abs, value) if data.scalar().is_signed() && data.scalar().is_int() => {
            return value[0].max(-&value[0]);
        }
        _ => return as_euclidean_remainder(&data).unwrap_or(data),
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

/// `a.rem_euclid(b)`, from the choice that it expands to, once the `abs` in that is a maximum.
fn as_euclidean_remainder(data: &Expr) -> Option<Expr> {
    let (ExprKind::Select(condition, raised, rest) | ExprKind::If(condition, raised, rest)) =
        data.kind()
    else {
        return None;
    };
    let ExprKind::Binary(BinaryOp::Rem, whole, by) = rest.kind() else {
        return None;
    };
    let period = data.scalar().is_int().then(|| by.max(-by))?;
    (*condition == rest.lt(0) && *raised == rest + &period).then(|| whole.mod_floor(period))
}
