//! Integers that have no normal form: loads, bit operations, choices and arithmetic that may wrap.
//!
//! ```text
//! x & 7                   =>   an unknown in 0..=7, which the solver may equate with x % 8
//! if c { a } else { b }   =>   an unknown that is a where c holds, and else b
//! ```

use std::hash::{Hash, Hasher};

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::normalize::Meaning;
use super::{Analyzer, ConstBounds, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, Scalar};

#[derive(Debug)]
pub(super) struct Opaque {
    pub expr: Expr,
    pub meaning: Meaning,
    /// Under the facts that held when it was made.
    pub bounds: ConstBounds,
}

impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        // Two calls may give two values. One atom still equals itself, by its address.
        self.expr == other.expr && self.meaning == other.meaning && !self.expr.has_call()
    }
}

impl Eq for Opaque {}

impl Hash for Opaque {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.expr.hash(state);
    }
}

pub(super) fn type_bounds(scalar: Scalar) -> ConstBounds {
    let ends = scalar.int_range();
    ConstBounds {
        min: ends.and_then(|(min, _)| min.try_into().ok()),
        max: ends.and_then(|(_, max)| max.try_into().ok()),
    }
}

/// Whether values within `bounds` are unchanged as a `scalar`.
pub(super) fn fits(bounds: ConstBounds, scalar: Scalar) -> bool {
    scalar.int_range().is_some() && bounds.ends().is_some() && bounds.within(type_bounds(scalar))
}

/// An atom for `expr`, which lies within `bounds` unless that would make it wrap.
pub(super) fn opaque(expr: &Expr, meaning: Meaning, bounds: ConstBounds) -> Linear {
    let is_kept = meaning == Meaning::Exact || fits(bounds, expr.scalar());
    let bounds = if is_kept {
        bounds
    } else {
        type_bounds(expr.scalar())
    };
    Atom::new(Kind::Opaque(Opaque {
        expr: expr.clone(),
        meaning,
        bounds,
    }))
    .into()
}

impl Analyzer {
    /// Bounds of an operation on data that is not arithmetic.
    pub(super) fn operation_bounds(&self, expr: &Expr) -> ConstBounds {
        let of = |operand: &Expr| self.bounds(&self.value(operand, Meaning::Wrapping));
        let natural = |operand: &Expr| {
            of(operand)
                .ends()
                .filter(|&(min, max)| min >= 0 && max >= 0)
                .map(|(_, max)| max)
        };
        let up_to = |max: Option<i64>| max.map_or(ConstBounds::ANY, |max| ConstBounds::new(0, max));
        match expr.kind() {
            ExprKind::Select(_, a, b) | ExprKind::If(_, a, b) => of(a).union(of(b)),
            ExprKind::Binary(BinaryOp::BitAnd, a, b) => {
                up_to(natural(a).into_iter().chain(natural(b)).min())
            }
            ExprKind::Binary(BinaryOp::BitOr | BinaryOp::BitXor, a, b) => up_to(
                natural(a)
                    .zip(natural(b))
                    .map(|(a, b)| i64::MAX >> ((a | b).leading_zeros() - 1)),
            ),
            ExprKind::Binary(BinaryOp::Shr, a, b) => match shift_factor(b) {
                // The top half of `u64` has no constant bound of its own.
                Some(factor @ 2..) if a.scalar() == Scalar::U64 => up_to(natural(a).map_or(
                    i64::try_from(u64::MAX / factor.cast_unsigned()).ok(),
                    |max| Some(max / factor),
                )),
                Some(factor) => of(a).floor_div(ConstBounds::point(factor)),
                None => up_to(natural(a)),
            },
            ExprKind::Binary(BinaryOp::Shl, a, b) => {
                shift_factor(b).map_or(ConstBounds::ANY, |factor| of(a).scale(factor))
            }
            ExprKind::Math(Math::Abs, args) => {
                args.first().map(of).map_or(ConstBounds::ANY, |bounds| {
                    bounds
                        .larger(-bounds)
                        .intersect(ConstBounds::at_or_above(0))
                })
            }
            ExprKind::Math(Math::CountOnes | Math::LeadingZeros | Math::TrailingZeros, _) => {
                ConstBounds::new(0, 64)
            }
            _ => ConstBounds::ANY,
        }
    }

    /// What the solver may know about an opaque `value` beyond its bounds.
    pub(super) fn definition(&self, value: &Linear, opaque: &Opaque) -> Option<Formula> {
        if !opaque.is_small() {
            return None;
        }
        let of = |operand: &Expr| self.value(operand, opaque.meaning);
        let is = |other: Linear| Formula::eq(value, &other);
        match opaque.expr.kind() {
            ExprKind::Select(condition, a, b) | ExprKind::If(condition, a, b) => {
                let condition = self.formula(condition);
                let otherwise = Formula::All(vec![condition.not(), is(of(b))]);
                Some(Formula::Any(vec![
                    Formula::All(vec![condition, is(of(a))]),
                    otherwise,
                ]))
            }
            ExprKind::Binary(BinaryOp::Shr, a, b) => {
                Some(is(self.div_const(&of(a), shift_factor(b)?)))
            }
            ExprKind::Binary(BinaryOp::Shl, a, b) => {
                let product = of(a) * shift_factor(b)?;
                fits(self.bounds(&product), a.scalar()).then(|| is(product))
            }
            ExprKind::Binary(BinaryOp::BitAnd, a, mask) => {
                let period = mask
                    .as_int()?
                    .checked_add(1)
                    .filter(|&period| period > 0 && period.count_ones() == 1)?;
                Some(is(self.mod_const(&of(a), period)))
            }
            ExprKind::Binary(op @ (BinaryOp::Div | BinaryOp::Rem), a, b) => {
                let (x, divisor) = (of(a), of(b));
                let floor = |x: &Linear| {
                    if *op == BinaryOp::Div {
                        self.div(x, &divisor)
                    } else {
                        self.modulo(x, &divisor)
                    }
                };
                let zero = Linear::default();
                Some(Formula::Any(vec![
                    Formula::le(&divisor, &zero),
                    Formula::All(vec![Formula::le(&zero, &x), is(floor(&x))]),
                    Formula::All(vec![Formula::lt(&x, &zero), is(-floor(&-x.clone()))]),
                ]))
            }
            _ => None,
        }
    }
}

impl Opaque {
    fn is_small(&self) -> bool {
        super::normalize::is_tractable(&self.expr)
    }
}

/// The power of two that a constant shift stands for.
fn shift_factor(amount: &Expr) -> Option<i64> {
    let most = i64::from(amount.scalar().bits().min(63));
    amount
        .as_int()
        .filter(|amount| (0..most).contains(amount))
        .map(|amount| 1 << amount)
}
