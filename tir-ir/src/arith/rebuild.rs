//! From normal forms back to expressions, in the shapes that TVM's simplifier gives.

use std::cmp::Reverse;

use super::Linear;
use super::atom::{Atom, Kind};
use crate::ir::{Expr, Scalar};

/// The sum as a `scalar`, which is `i32` or `i64`.
pub(super) fn sum(value: &Linear, scalar: Scalar) -> Expr {
    let mut terms: Vec<&(Atom, i64)> = value.terms.iter().collect();
    terms.sort_by_key(|(atom, coefficient)| {
        (
            *coefficient < 0,
            Reverse(atom.factors().len()),
            Reverse(*coefficient),
        )
    });
    let (added, subtracted) = terms.split_at(terms.partition_point(|term| term.1 > 0));
    let parts = |terms: &[&(Atom, i64)]| -> Vec<_> {
        terms
            .iter()
            .map(|(term, scale)| (Some(atom(term, scalar)), *scale))
            .collect()
    };
    let (mut all, mut last) = (parts(added), parts(subtracted));
    match value.constant {
        ..0 => last.push((None, value.constant)),
        0 if !all.is_empty() => {}
        _ => all.push((None, value.constant)),
    }
    let scaled = |term: Option<Expr>, scale: i64| match term {
        Some(term) if scale == 1 => term,
        Some(term) => term * scale,
        None => constant(scale, scalar),
    };
    if value.terms.is_empty() {
        return constant(value.constant, scalar);
    }
    let add = |sum: Option<Expr>, (term, scale): (Option<Expr>, i64)| {
        Some(match (sum, scale.checked_neg()) {
            (None, _) => scaled(term, scale),
            (Some(sum), Some(magnitude @ 1..)) => sum - scaled(term, magnitude),
            (Some(sum), _) => sum + scaled(term, scale),
        })
    };
    all.into_iter()
        .chain(last)
        .fold(None, add)
        .unwrap_or_else(|| constant(0, scalar))
}

pub(super) fn atom(atom: &Atom, scalar: Scalar) -> Expr {
    let operand = |value| sum(value, scalar);
    match atom.kind() {
        Kind::Var(var) => widened(var.expr(), scalar),
        Kind::Opaque(opaque) => widened(opaque.expr.clone(), scalar),
        Kind::Product(factors) => {
            let factors = factors.0.iter().map(|factor| self::atom(factor, scalar));
            factors
                .reduce(|product, factor| product * factor)
                .unwrap_or_else(|| constant(1, scalar))
        }
        Kind::Div(a, b) => operand(a).div_floor(operand(b)),
        Kind::Mod(a, b) => operand(a).mod_floor(operand(b)),
        Kind::Min(a, b) => operand(a).min(operand(b)),
        Kind::Max(a, b) => operand(a).max(operand(b)),
        Kind::Unexpanded { base, a, b } => operand(base) + operand(a) * operand(b),
    }
}

fn constant(value: i64, scalar: Scalar) -> Expr {
    Expr::int(
        value,
        if i32::try_from(value).is_ok() {
            scalar
        } else {
            Scalar::I64
        },
    )
}

/// Narrowing would wrap, so a wide leaf widens the operators around it instead.
fn widened(leaf: Expr, scalar: Scalar) -> Expr {
    let is_wide = leaf.scalar().bytes() > 4 || leaf.scalar() == Scalar::U32;
    leaf.cast(if is_wide { Scalar::I64 } else { scalar })
}
