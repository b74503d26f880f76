//! The normal form of integer arithmetic: a sum of multiples of atoms, plus a constant.
//!
//! ```text
//! (i + 1) * 4 + j - i   =>   3 * i + j + 4
//! (i + 1) * n           =>   (i * n) + n, with `i * n` as one atom
//! ```
//!
//! A coefficient never wraps: a sum that would overflow one becomes an atom itself.

use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};

use super::atom::{Atom, Kind};
use super::const_bounds::gcd;
use super::rebuild;
use crate::ir::{DType, Expr, Scalar, Var};

/// A product of sums stays unexpanded when it would have more terms than this.
const EXPANDED_TERMS: usize = 32;

/// An exact integer, as a sum of `coefficient * term` plus a constant.
///
/// A term is a variable or something that is not linear, such as a quotient or a product. Terms stay in
/// the order in which they first appeared, which equality ignores.
#[derive(Clone, Debug, Default)]
pub struct Linear {
    /// Distinct atoms, with coefficients that are not zero.
    pub(super) terms: Vec<(Atom, i64)>,
    pub(super) constant: i64,
}

impl Linear {
    /// The constant part.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// The value, when there is nothing but the constant part.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The coefficient of the term that is exactly `var`. Other terms may still depend on it.
    pub fn coefficient(&self, var: &Var) -> i64 {
        self.terms
            .iter()
            .find(|(atom, _)| atom.as_var() == Some(var))
            .map_or(0, |term| term.1)
    }

    /// Each term with its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (Expr, i64)> + '_ {
        self.terms
            .iter()
            .map(|(atom, coefficient)| (rebuild::atom(atom, atom.scalar()), *coefficient))
    }

    /// Whether any term depends on `var`.
    pub fn uses(&self, var: &Var) -> bool {
        self.uses_any(&|used| used == var)
    }

    /// The expression: larger coefficients first, and subtractions last.
    ///
    /// Asked for `i32`, it gives `i64` when a variable or a constant needs that.
    pub fn to_expr(&self, dtype: impl Into<DType>) -> Expr {
        match dtype.into().scalar {
            scalar @ (Scalar::I32 | Scalar::I64) => rebuild::sum(self, scalar),
            other => rebuild::sum(self, Scalar::I64).cast(other),
        }
    }

    /// This less its term in `var`.
    pub fn without(&self, var: &Var) -> Self {
        self.partition(|atom, _| atom.as_var() == Some(var)).1
    }

    pub(super) fn uses_any(&self, test: &dyn Fn(&Var) -> bool) -> bool {
        self.terms.iter().any(|(atom, _)| atom.uses_any(test))
    }

    pub(super) fn is_zero(&self) -> bool {
        self.as_constant() == Some(0)
    }

    /// The only atom, when the value is that atom plus a constant.
    pub(super) fn shifted_atom(&self) -> Option<&Atom> {
        match self.terms.as_slice() {
            [(atom, 1)] => Some(atom),
            _ => None,
        }
    }

    pub(super) fn as_atom(&self) -> Option<&Atom> {
        self.shifted_atom().filter(|_| self.constant == 0)
    }

    pub(super) fn coefficient_of(&self, atom: &Atom) -> i64 {
        self.terms
            .iter()
            .find(|term| term.0 == *atom)
            .map_or(0, |term| term.1)
    }

    /// The number of nodes when written out as a tree.
    pub(super) fn size(&self) -> u32 {
        self.terms
            .iter()
            .fold(1, |size, (atom, _)| size.saturating_add(atom.size()))
    }

    /// The greatest common divisor of the coefficients.
    pub(super) fn common_factor(&self) -> i64 {
        self.terms
            .iter()
            .fold(0, |common, term| gcd(common, term.1))
    }

    /// The terms that pass `test`, and everything else with the constant.
    pub(super) fn partition(&self, test: impl Fn(&Atom, i64) -> bool) -> (Self, Self) {
        let (chosen, rest) = self
            .terms
            .iter()
            .cloned()
            .partition(|(atom, coefficient)| test(atom, *coefficient));
        (
            Self {
                terms: chosen,
                constant: 0,
            },
            Self {
                terms: rest,
                constant: self.constant,
            },
        )
    }

    /// `(q, r)` with `self = q * divisor + r`, where `q` takes the parts that the positive divisor divides.
    pub(super) fn separate(&self, divisor: i64) -> (Self, Self) {
        let (mut quotient, mut rest) = self.partition(|_, coefficient| coefficient % divisor == 0);
        quotient.terms.iter_mut().for_each(|term| term.1 /= divisor);
        if rest.constant % divisor == 0 {
            (quotient.constant, rest.constant) = (rest.constant / divisor, 0);
        }
        (quotient, rest)
    }

    /// `(q, r)` with `self = q * divisor + r`, by one step of polynomial division.
    pub(super) fn divide(&self, divisor: &Self) -> (Self, Self) {
        let Some((lead, scale)) = divisor
            .terms
            .iter()
            .max_by_key(|(atom, _)| atom.factors().len())
        else {
            return match divisor.constant {
                1.. => self.separate(divisor.constant),
                _ => (Self::default(), self.clone()),
            };
        };
        let quotients = self.terms.iter().filter_map(|(atom, coefficient)| {
            let factor = (coefficient.checked_rem(*scale)? == 0).then(|| coefficient / scale)?;
            Some(atom.without(lead.factors())? * factor)
        });
        let quotient = quotients.fold(Self::default(), |sum, term| sum + &term);
        let rest = self.clone() - &(&quotient * divisor);
        (quotient, rest)
    }

    /// The `k` for which this has every term of `part * k`.
    pub(super) fn multiple_of(&self, part: &Self) -> Option<i64> {
        let (first, coefficient) = part.terms.first()?;
        let factor = self
            .coefficient_of(first)
            .checked_div(*coefficient)
            .filter(|&factor| factor != 0)?;
        let matches = |(atom, coefficient): &(Atom, i64)| {
            coefficient.checked_mul(factor) == Some(self.coefficient_of(atom))
        };
        part.terms.iter().all(matches).then_some(factor)
    }

    /// `self + other * factor`.
    pub(super) fn add_scaled(mut self, other: &Self, factor: i64) -> Self {
        let add = |base: i64, value: i64| base.checked_add(value.checked_mul(factor)?);
        let fits = other
            .terms
            .iter()
            .all(|(atom, coefficient)| add(self.coefficient_of(atom), *coefficient).is_some());
        let Some(constant) = add(self.constant, other.constant).filter(|_| fits) else {
            return Self::from(Atom::new(Kind::Unexpanded {
                base: self,
                a: other.clone(),
                b: factor.into(),
            }));
        };
        self.constant = constant;
        for (atom, coefficient) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == *atom) {
                Some(term) => term.1 += coefficient * factor,
                None => self.terms.push((atom.clone(), coefficient * factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
        }
    }
}

impl From<Atom> for Linear {
    fn from(atom: Atom) -> Self {
        Self {
            terms: vec![(atom, 1)],
            constant: 0,
        }
    }
}

impl PartialEq for Linear {
    fn eq(&self, other: &Self) -> bool {
        self.constant == other.constant
            && self.terms.len() == other.terms.len()
            && self
                .terms
                .iter()
                .all(|(atom, coefficient)| other.coefficient_of(atom) == *coefficient)
    }
}

impl Eq for Linear {}

impl Hash for Linear {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let terms = self.terms.iter().map(|(atom, coefficient)| {
            atom.fingerprint().wrapping_mul(coefficient.cast_unsigned())
        });
        (terms.fold(0, u64::wrapping_add), self.constant).hash(state);
    }
}

impl Add<&Linear> for Linear {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        self.add_scaled(other, 1)
    }
}

impl Add<i64> for Linear {
    type Output = Self;

    fn add(self, constant: i64) -> Self {
        self.add_scaled(&constant.into(), 1)
    }
}

impl Sub<&Linear> for Linear {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self.add_scaled(other, -1)
    }
}

impl Sub<i64> for Linear {
    type Output = Self;

    fn sub(self, constant: i64) -> Self {
        self.add_scaled(&constant.into(), -1)
    }
}

impl Neg for Linear {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Mul<i64> for Linear {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        if factor == 1 {
            self
        } else {
            Self::default().add_scaled(&self, factor)
        }
    }
}

impl Mul for &Linear {
    type Output = Linear;

    fn mul(self, other: Self) -> Linear {
        if self.terms.len() * other.terms.len() > EXPANDED_TERMS {
            return Atom::new(Kind::Unexpanded {
                base: Linear::default(),
                a: self.clone(),
                b: other.clone(),
            })
            .into();
        }
        let mut product = Linear::default();
        for (left, scale) in &self.terms {
            let terms = other
                .terms
                .iter()
                .map(|(right, coefficient)| (left.times(right), *coefficient));
            let mut row = Linear {
                terms: terms.collect(),
                constant: 0,
            };
            if other.constant != 0 {
                row = row.add_scaled(&left.clone().into(), other.constant);
            }
            product = product.add_scaled(&row, *scale);
        }
        product.add_scaled(other, self.constant)
    }
}
