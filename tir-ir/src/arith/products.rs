//! Linear facts about products, for loops that were split or fused by a symbolic size.
//!
//! The product of two non-negative values is non-negative. So `i < n` and `m >= 0` give `i * m + m <= n * m`,
//! which is linear once `i * m` and `n * m` count as unknowns.

use rustc_hash::FxHashSet;

use super::atom::{Atom, Kind};
use super::solver::Constraint;
use super::system::Budget;
use super::{Analyzer, ConstBounds, Linear};

/// How many pairs of factors the solver may try in each order.
const ORDERED_PAIRS: usize = 3;

#[derive(Default)]
pub(super) struct Products {
    products: FxHashSet<Atom>,
    /// The atoms that some product is a multiple of.
    parts: FxHashSet<Atom>,
    /// Non-negative values that come from the constant bounds of the parts.
    bounded: Vec<Linear>,
    /// Quotients by a symbolic divisor.
    quotients: Vec<Atom>,
    /// `a - b` for products `a * m` and `b * m`.
    pub differences: Vec<Linear>,
}

impl Products {
    pub fn among(atoms: &[Atom], analyzer: &Analyzer) -> Self {
        let mut this = Self::default();
        let mut splits: Vec<(&Atom, Linear)> = Vec::new();
        for atom in atoms {
            match atom.kind() {
                Kind::Div(_, divisor) if divisor.as_constant().is_none() => {
                    this.quotients.push(atom.clone())
                }
                Kind::Product(_) => {
                    this.products.insert(atom.clone());
                    let cofactor =
                        |factor| Some((factor, atom.without(std::slice::from_ref(factor))?));
                    splits.extend(atom.factors().iter().filter_map(cofactor));
                }
                _ => {}
            }
        }
        for (at, (factor, cofactor)) in splits.iter().enumerate() {
            for part in [Some(*factor), cofactor.as_atom()].into_iter().flatten() {
                if this.parts.insert(part.clone()) {
                    this.bounded.extend(non_negatives((
                        &part.clone().into(),
                        analyzer.atom_bounds(part),
                    )));
                }
            }
            let partners = splits[..at]
                .iter()
                .filter(|(other, shared)| shared == cofactor && other != factor);
            this.differences.extend(
                partners
                    .map(|(other, _)| Linear::from((*factor).clone()) - &(*other).clone().into()),
            );
        }
        this.differences.truncate(ORDERED_PAIRS);
        this
    }

    /// Values that are non-negative because of the constraints, and that mention no new product.
    pub fn implied_by(&self, constraints: &[Constraint], budget: &mut Budget) -> Vec<Linear> {
        if self.products.is_empty() {
            return Vec::new();
        }
        let known: Vec<Linear> = constraints
            .iter()
            .copied()
            .flat_map(non_negatives)
            .collect();
        let mut implied = self.quotient_bounds(&known);
        let is_factor = |value: &&Linear| {
            !value.terms.is_empty()
                && value
                    .terms
                    .iter()
                    .all(|(atom, _)| self.parts.contains(atom))
        };
        let mut factors: Vec<&Linear> = self.bounded.iter().collect();
        for value in known.iter().chain(&implied).filter(is_factor) {
            if !factors.contains(&value) {
                factors.push(value);
            }
        }
        if !budget.spend(known.len() + factors.len() * factors.len() / 2) {
            return Vec::new();
        }
        let pairs = factors
            .iter()
            .enumerate()
            .flat_map(|(at, a)| factors[..=at].iter().map(move |b| (*a, *b)));
        let is_known = |(a, b): &(&Linear, &Linear)| {
            a.terms.iter().all(|(x, _)| {
                b.terms
                    .iter()
                    .all(|(y, _)| self.products.contains(&x.times(y)))
            })
        };
        let products: Vec<Linear> = pairs.filter(is_known).map(|(a, b)| a * b).collect();
        implied.extend(products);
        implied
    }

    /// `x < n * d` gives `x / d < n` when `d` is positive.
    fn quotient_bounds(&self, known: &[Linear]) -> Vec<Linear> {
        let mut implied = Vec::new();
        for quotient in &self.quotients {
            let Kind::Div(x, divisor) = quotient.kind() else {
                continue;
            };
            let is_positive = |value: &Linear| {
                (divisor.clone() - value)
                    .as_constant()
                    .is_some_and(|margin| margin >= 1)
            };
            if !known.iter().chain(&self.bounded).any(is_positive) {
                continue;
            }
            for slack in known
                .iter()
                .filter(|slack| slack.multiple_of(x) == Some(-1))
            {
                let (count, rest) = (slack.clone() + x + 1).divide(divisor);
                if rest.as_constant().is_some_and(|rest| rest <= 0) {
                    implied.push(count - &quotient.clone().into() - 1);
                }
            }
        }
        implied
    }
}

/// The one or two non-negative values that a constraint amounts to.
pub(super) fn non_negatives(
    (value, bounds): (&Linear, ConstBounds),
) -> impl Iterator<Item = Linear> + use<> {
    let above = bounds.min.map(|min| value.clone() - min);
    let below = bounds.max.map(|max| Linear::from(max) - value);
    above.into_iter().chain(below)
}
