//! Quotients, remainders, minima and maxima of normal forms, reduced under the analyzer's facts.
//!
//! ```text
//! with j in 0..4:   (4 * i + j) / 4   =>   i        (4 * i + j) % 8   =>   i % 2 * 4 + j
//!                   min(j, 4)         =>   j        x / 4 * 4 + x % 4   =>   x
//! ```
//!
//! Quotients round down, so a multiple of the divisor moves out of one whatever the signs are.

use super::atom::{Atom, Kind};
use super::const_bounds::gcd;
use super::formula::Formula;
use super::solver::BRIEF_WORK;
use super::{Analyzer, Linear};
use crate::ir::{BinaryOp, ExprKind};

/// Which end of a range, or which of two values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Min,
    Max,
}

impl Side {
    pub fn flipped_if(self, flip: bool) -> Self {
        if flip == (self == Side::Min) {
            Side::Max
        } else {
            Side::Min
        }
    }
}

impl Analyzer {
    pub(super) fn div(&self, x: &Linear, divisor: &Linear) -> Linear {
        if let Some(divisor @ 1..) = divisor.as_constant() {
            return self.div_const(x, divisor);
        }
        if let Some((quotient, _)) = self.divide_exactly(x, divisor) {
            return quotient;
        }
        match x.as_atom().map(Atom::kind) {
            Some(Kind::Div(inner, first)) if self.is_natural(first) && self.is_natural(divisor) => {
                self.div(inner, &(first * divisor))
            }
            _ => Atom::new(Kind::Div(x.clone(), divisor.clone())).into(),
        }
    }

    pub(super) fn modulo(&self, x: &Linear, divisor: &Linear) -> Linear {
        if let Some(divisor @ 1..) = divisor.as_constant() {
            return self.mod_const(x, divisor);
        }
        if let Some((_, rest)) = self.divide_exactly(x, divisor) {
            return rest;
        }
        match x.as_atom().map(Atom::kind) {
            Some(Kind::Mod(inner, period)) if period.divide(divisor).1.is_zero() => {
                self.modulo(inner, divisor)
            }
            _ => Atom::new(Kind::Mod(x.clone(), divisor.clone())).into(),
        }
    }

    fn is_natural(&self, value: &Linear) -> bool {
        self.bounds(value).at_least(0)
    }

    /// The quotient and remainder by a symbolic or negative divisor, when both can be written without it.
    fn divide_exactly(&self, x: &Linear, divisor: &Linear) -> Option<(Linear, Linear)> {
        if let Some(divisor) = divisor.as_constant() {
            let (x, magnitude) = (x.as_constant()?.checked_neg()?, divisor.checked_neg()?);
            return Some((
                x.checked_div_euclid(magnitude)?.into(),
                (-x.rem_euclid(magnitude)).into(),
            ));
        }
        let (quotient, rest) = x.divide(divisor);
        let in_period =
            || self.is_natural(&rest) && self.proves_with(&Formula::lt(&rest, divisor), BRIEF_WORK);
        (rest.is_zero() || in_period()).then_some((quotient, rest))
    }

    pub(super) fn div_const(&self, x: &Linear, divisor: i64) -> Linear {
        let (quotient, rest) = x.separate(divisor);
        if let Some(period) = self.period_of(&rest, divisor) {
            return quotient + period;
        }
        if let Some((factor, high, _)) = self.split_low_digits(&rest, divisor) {
            return quotient + &self.div_const(&high, divisor / factor);
        }
        // `(x / a + c) / b` is `(x + c * a) / (a * b)` for positive `a` and `b`.
        if let Some(Kind::Div(inner, first)) = rest.shifted_atom().map(Atom::kind)
            && let Some(first @ 1..) = first.as_constant()
            && let Some(both) = first.checked_mul(divisor)
        {
            return quotient
                + &self.div_const(
                    &inner.clone().add_scaled(&rest.constant.into(), first),
                    both,
                );
        }
        quotient + &Atom::new(Kind::Div(rest, divisor.into())).into()
    }

    pub(super) fn mod_const(&self, x: &Linear, divisor: i64) -> Linear {
        let (_, mut rest) = x.separate(divisor);
        rest.constant = rest.constant.rem_euclid(divisor);
        if let Some(period) = self.period_of(&rest, divisor) {
            return rest.add_scaled(&period.into(), -divisor);
        }
        // An inner remainder drops only multiples of its period, which make no difference if `divisor`
        // divides them.
        for (atom, coefficient) in &rest.terms {
            if let Kind::Mod(inner, period) = atom.kind()
                && let Some(span) = period
                    .as_constant()
                    .and_then(|period| period.checked_mul(*coefficient))
                && span != 0
                && span % divisor == 0
            {
                let unwrapped = rest
                    .partition(|other, _| other == atom)
                    .1
                    .add_scaled(inner, *coefficient);
                return self.mod_const(&unwrapped, divisor);
            }
        }
        if let Some((factor, high, low)) = self.split_low_digits(&rest, divisor) {
            return self.mod_const(&high, divisor / factor) * factor + &low;
        }
        // A middle digit is written `x % 91 // 7`.
        if let Some(Kind::Div(inner, first)) = rest.as_atom().map(Atom::kind)
            && let Some(first @ 1..) = first.as_constant()
            && let Some(both) = first.checked_mul(divisor)
        {
            return self.div_const(&self.mod_const(inner, both), first);
        }
        Atom::new(Kind::Mod(rest, divisor.into())).into()
    }

    /// `x / divisor`, when that has only one value.
    fn period_of(&self, x: &Linear, divisor: i64) -> Option<i64> {
        let (min, max) = self.bounds(x).ends()?;
        Some(min.div_euclid(divisor)).filter(|&period| period == max.div_euclid(divisor))
    }

    /// `(factor, high, low)` with `x = high * factor + low` and `0 <= low < factor`, for the largest factor
    /// that `divisor` shares with a coefficient.
    fn split_low_digits(&self, x: &Linear, divisor: i64) -> Option<(i64, Linear, Linear)> {
        let shared = x.terms.iter().map(|term| gcd(term.1, divisor));
        let mut factors: Vec<i64> = shared
            .chain([gcd(x.common_factor(), divisor)])
            .filter(|&factor| factor > 1)
            .collect();
        factors.sort_unstable();
        factors.dedup();
        factors.into_iter().rev().find_map(|factor| {
            let (high, low) = x.separate(factor);
            let carry = self.period_of(&low, factor)?;
            Some((factor, high + carry, low.add_scaled(&carry.into(), -factor)))
        })
    }

    /// Joins the digits of a number again: `x / 4 * 4 + x % 4` is `x`, and `x - x / 4 * 4` is `x % 4`.
    pub(super) fn join_digits(&self, mut sum: Linear) -> Linear {
        while let Some(joined) = (sum
            .terms
            .iter()
            .find_map(|(atom, scale)| self.join_with(&sum, atom, *scale)))
        .filter(|joined| joined.size() < sum.size())
        {
            sum = joined;
        }
        sum
    }

    /// Uses `x = x / d * d + x % d` on the term `atom * scale` of `sum`.
    fn join_with(&self, sum: &Linear, atom: &Atom, scale: i64) -> Option<Linear> {
        if sum.terms.len() < 2 {
            return None;
        }
        let replace = |old: Linear, new: &Linear, scale: i64| {
            Some(sum.clone().add_scaled(&(new.clone() - &old), scale))
        };
        match atom.kind() {
            Kind::Mod(x, divisor) if divisor.as_constant().is_none() => {
                let high =
                    &Linear::from(Atom::new(Kind::Div(x.clone(), divisor.clone()))) * divisor;
                (sum.multiple_of(&high)? == scale)
                    .then(|| replace(high + &atom.clone().into(), x, scale))?
            }
            Kind::Div(x, divisor) => {
                let divisor = divisor.as_constant().filter(|&divisor| divisor > 1)?;
                let high = |radix: i64| Linear::from(atom.clone()) * radix;
                if let Some(unit) = sum
                    .multiple_of(x)
                    .filter(|unit| unit.checked_mul(-divisor) == Some(scale))
                {
                    return replace(
                        x.clone() - &high(divisor),
                        &self.mod_const(x, divisor),
                        unit,
                    );
                }
                sum.terms
                    .iter()
                    .filter(|(low, _)| matches!(low.kind(), Kind::Mod(..) | Kind::Div(..)))
                    .find_map(|(_, unit)| {
                        let radix = scale.checked_div(*unit).filter(|&radix| {
                            radix > 1 && radix * unit == scale && divisor % radix == 0
                        })?;
                        let whole = self.div_const(x, divisor / radix);
                        let low = self.mod_const(&whole, radix);
                        (sum.multiple_of(&low)? == *unit)
                            .then(|| replace(high(radix) + &low, &whole, *unit))?
                    })
            }
            _ => None,
        }
    }

    /// The smaller or the larger of two values.
    pub(super) fn extreme(&self, side: Side, a: &Linear, b: &Linear) -> Linear {
        if self.wins(side, a, b) {
            return a.clone();
        }
        if self.wins(side, b, a) {
            return b.clone();
        }
        if let Some((inner, x, y)) = extreme_operands(a).filter(|_| a.constant == 0)
            && inner == side
            && !self.wins(side, b, &y)
            && self.wins(side, b, &x)
        {
            return self.extreme(side, b, &y);
        }
        match self.without_beaten(side, a, b) {
            Some(shorter) => self.extreme(side, &shorter, b),
            None if side == Side::Min => Atom::new(Kind::Min(a.clone(), b.clone())).into(),
            None => Atom::new(Kind::Max(a.clone(), b.clone())).into(),
        }
    }

    fn wins(&self, side: Side, a: &Linear, b: &Linear) -> bool {
        let beats = |a: &Linear, b: &Linear| match side {
            Side::Min => Formula::le(a, b),
            Side::Max => Formula::le(b, a),
        };
        if remainders_among(side, a) + remainders_among(side, b) <= JOINT_REMAINDERS {
            return self.proves(&beats(a, b));
        }
        let (ours, by_bounds) = (candidates(side, a), self.within_solver());
        let is_beaten = |b: &Linear| ours.iter().any(|a| by_bounds.proves(&beats(a, b)));
        candidates(side, b).iter().all(is_beaten)
    }

    /// `value` less a limit on `side` that `limit` makes needless, so that clamps of clamps stay short.
    fn without_beaten(&self, side: Side, value: &Linear, limit: &Linear) -> Option<Linear> {
        let (inner, x, y) = extreme_operands(value)?;
        if inner != side {
            let shorter = self.without_beaten(side, &x, limit)?;
            Some(self.extreme(inner, &shorter, &y))
        } else if self.wins(side, limit, &y) {
            Some(x)
        } else {
            self.wins(side, limit, &x).then_some(y)
        }
    }
}

/// The most remainders that the solver is asked to order at once. More would only use up its budget, so
/// they are compared in pairs, by constant bounds.
const JOINT_REMAINDERS: usize = 4;

/// The values that `value` is the least or the greatest of.
fn candidates(side: Side, value: &Linear) -> Vec<Linear> {
    match extreme_operands(value) {
        Some((inner, x, y)) if inner == side => {
            let mut all = candidates(side, &x);
            all.extend(candidates(side, &y));
            all
        }
        _ => vec![value.clone()],
    }
}

/// How many of those have a remainder as a term.
fn remainders_among(side: Side, value: &Linear) -> usize {
    match extreme_operands(value) {
        Some((inner, x, y)) if inner == side => {
            remainders_among(side, &x) + remainders_among(side, &y)
        }
        _ => usize::from(value.terms.iter().any(|(atom, _)| is_remainder(atom))),
    }
}

/// A division that rounds towards zero counts too: it gives the solver as many cases.
fn is_remainder(atom: &Atom) -> bool {
    match atom.kind() {
        Kind::Opaque(opaque) => matches!(
            opaque.expr.kind(),
            ExprKind::Binary(BinaryOp::Rem | BinaryOp::Div, ..)
        ),
        kind => matches!(kind, Kind::Mod(..)),
    }
}

/// The two sides of `min(x, y) + c` or `max(x, y) + c`, each with the constant added.
fn extreme_operands(value: &Linear) -> Option<(Side, Linear, Linear)> {
    let (side, x, y) = match value.shifted_atom()?.kind() {
        Kind::Min(x, y) => (Side::Min, x, y),
        Kind::Max(x, y) => (Side::Max, x, y),
        _ => return None,
    };
    Some((side, x.clone() + value.constant, y.clone() + value.constant))
}
