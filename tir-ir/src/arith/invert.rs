//! Guesses the values of variables from the values of indices over them.
//!
//! Each index is read as a number in mixed radix. Nothing here needs to be right: every user proves
//! what it needs about the guess.
//!
//! ```text
//! 8 * i + j == x, with j in 0..8   =>   i = x / 8, j = x % 8
//! ```

use std::cmp::Reverse;

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::interval::Relaxer;
use super::rules::Side;
use super::{Analyzer, Linear};
use crate::ext::*;
use crate::ir::{Expr, Range, Var};

impl Analyzer {
    /// A guess at values of `vars`, within their ranges, for which `exprs` equal `targets`.
    /// A variable that they leave free takes its least value.
    pub fn invert(&self, exprs: &[Expr], vars: &[(Var, Range)], targets: &[Expr]) -> Vec<Expr> {
        self.invert_under(exprs, vars, &[], targets)
    }

    /// [`Analyzer::invert`], for values where `conditions` hold too.
    pub fn invert_under(
        &self,
        exprs: &[Expr],
        vars: &[(Var, Range)],
        conditions: &[Expr],
        targets: &[Expr],
    ) -> Vec<Expr> {
        let relaxer = Relaxer::new(self, vars, &[]);
        let mut guarded = relaxer.analyzer.clone();
        let mut equations: Vec<_> = exprs
            .iter()
            .zip(targets)
            .map(|(expr, target)| (relaxer.analyzer.index(expr), self.index(target)))
            .collect();
        for condition in conditions.iter().flat_map(Expr::conjuncts) {
            match relaxer.analyzer.formula(&condition) {
                Formula::Within(value, bounds) if let Some(target) = bounds.as_point() => {
                    equations.push((value, target.into()))
                }
                _ => guarded.assume(&condition),
            }
        }
        let mut solver = Inverter {
            outer: self,
            relaxer: &relaxer,
            guarded,
            solved: Vec::new(),
            digits: Vec::new(),
        };
        solver.solve(equations);
        for (var, range) in vars {
            let least = self.replace(&self.index(&range.min), &solver.solved);
            solver.assign(&Atom::var(var), least);
        }
        let value = |var: &Var| {
            solver
                .solved
                .iter()
                .find(|(other, _)| other == var)
                .map(|(_, value)| value.to_expr(var.dtype()))
        };
        vars.iter()
            .map(|(var, range)| value(var).unwrap_or_else(|| range.min.clone()))
            .collect()
    }
}

struct Inverter<'a> {
    outer: &'a Analyzer,
    relaxer: &'a Relaxer,
    /// Knows the conditions as well as the ranges.
    guarded: Analyzer,
    solved: Vec<(Var, Linear)>,
    /// Quotients and remainders whose values are known, and whose dividends are not yet.
    digits: Vec<(Atom, Linear)>,
}

/// A term `stride * atom` of an index, with the atom counted from the end where the term is least.
struct StridedTerm {
    atom: Atom,
    stride: Linear,
    start: Linear,
    is_reversed: bool,
    width: Option<Linear>,
}

impl Inverter<'_> {
    fn solve(&mut self, mut equations: Vec<(Linear, Linear)>) {
        equations.sort_by_key(|(index, _)| {
            index
                .terms
                .iter()
                .filter(|(atom, _)| self.relaxer.varies(atom))
                .count()
        });
        for (index, target) in equations {
            self.equate(&index, target);
        }
        // Outer dividends first, since they give more digits of the inner ones.
        while let Some(dividend) = self
            .digits
            .iter()
            .filter_map(|(atom, _)| dividend(atom))
            .max_by_key(|x| x.size())
            .cloned()
        {
            let digits: Vec<_> = self
                .digits
                .extract_if(.., |(atom, _)| self::dividend(atom) == Some(&dividend))
                .collect();
            let value = self.assemble(&dividend, &digits);
            self.equate(&dividend, value);
        }
    }

    /// A value of `dividend` that has these quotients and remainders.
    fn assemble(&self, dividend: &Linear, digits: &[(Atom, Linear)]) -> Linear {
        let (mut value, mut period, mut has_top) = (Linear::default(), None, false);
        for (atom, digit) in digits {
            match atom.kind() {
                Kind::Div(_, divisor) => (value, has_top) = (value + &(digit * divisor), true),
                Kind::Mod(_, divisor) => (value, period) = (value + digit, Some(divisor)),
                _ => {}
            }
        }
        match (
            self.relaxer
                .bound(dividend, Side::Min)
                .filter(|least| !least.is_zero()),
            period,
        ) {
            (Some(least), Some(period)) if !has_top && digits.len() == 1 => {
                self.outer.modulo(&(value - &least), period) + &least
            }
            (Some(least), None) => self.outer.extreme(Side::Max, &value, &least),
            _ => self.outer.join_digits(value),
        }
    }

    fn equate(&mut self, index: &Linear, target: Linear) {
        let (unknown, known) = index.partition(|atom, _| self.relaxer.varies(atom));
        let mut rest = target - &known;
        let mut places = Vec::new();
        for (atom, stride) in self.strides(&unknown) {
            if let Some(value) = self.value_of(&atom) {
                rest = rest - &(&value * &stride);
                continue;
            }
            let place = self.place(atom, stride);
            let least = &place.start * &place.stride;
            rest = rest.add_scaled(&least, if place.is_reversed { 1 } else { -1 });
            match &place.width {
                Some(width) if width.is_zero() => self.assign(&place.atom, place.start),
                _ => places.push(place),
            }
        }
        places.sort_by_key(|place| {
            Reverse((
                place.stride.size(),
                place.stride.common_factor(),
                place.stride.constant,
            ))
        });
        for (at, place) in places.iter().enumerate() {
            let mut steps = self.outer.div(&rest, &place.stride);
            match &place.width {
                Some(width) if self.overlaps(&places[at + 1..], &place.stride) => {
                    steps = self.outer.extreme(Side::Min, &steps, width);
                    rest = rest - &(&steps * &place.stride);
                }
                _ => rest = self.outer.modulo(&rest, &place.stride),
            }
            self.assign(
                &place.atom,
                place
                    .start
                    .clone()
                    .add_scaled(&steps, if place.is_reversed { -1 } else { 1 }),
            );
        }
    }

    /// Each varying factor of a sum, with everything that multiplies it.
    fn strides(&self, sum: &Linear) -> Vec<(Atom, Linear)> {
        let mut strides: Vec<(Atom, Linear)> = Vec::new();
        for factor in sum.terms.iter().filter_map(|(atom, _)| {
            atom.factors()
                .iter()
                .find(|factor| self.relaxer.varies(factor))
        }) {
            let (stride, _) = sum.divide(&factor.clone().into());
            let is_fixed = !stride
                .terms
                .iter()
                .any(|(atom, _)| self.relaxer.varies(atom));
            if is_fixed && !strides.iter().any(|(other, _)| other == factor) {
                strides.push((factor.clone(), stride));
            }
        }
        strides
    }

    /// The value of an atom whose variables are all solved, or that is a known digit.
    fn value_of(&self, atom: &Atom) -> Option<Linear> {
        let is_open = |var: &Var| {
            self.relaxer.varies(&Atom::var(var))
                && !self.solved.iter().any(|(other, _)| other == var)
        };
        match self.digits.iter().find(|(digit, _)| digit == atom) {
            Some((_, value)) => Some(value.clone()),
            None => (!atom.uses_any(&is_open))
                .then(|| self.outer.replace(&atom.clone().into(), &self.solved)),
        }
    }

    fn place(&self, atom: Atom, stride: Linear) -> StridedTerm {
        let value = Linear::from(atom.clone());
        let (min, mut max) = (
            self.relaxer.bound(&value, Side::Min),
            self.relaxer.bound(&value, Side::Max),
        );
        if let Some(only) = self
            .guarded
            .bounds(&value)
            .as_point()
            .filter(|&only| min == Some(only.into()))
        {
            max = Some(only.into());
        }
        let is_reversed = self.relaxer.analyzer.bounds(&stride).at_most(-1);
        let width = max.clone().zip(min.as_ref()).map(|(max, min)| max - min);
        let start = if is_reversed { max } else { min }.unwrap_or_default();
        StridedTerm {
            atom,
            stride: if is_reversed { -stride } else { stride },
            start,
            is_reversed,
            width,
        }
    }

    /// Whether the lower places can add up to a whole stride, as the halo of a tile does.
    fn overlaps(&self, lower: &[StridedTerm], stride: &Linear) -> bool {
        let steps = |place: &StridedTerm| {
            (Linear::from(place.atom.clone()) - &place.start)
                * if place.is_reversed { -1 } else { 1 }
        };
        let span = lower.iter().fold(Linear::default(), |span, place| {
            span + &(&steps(place) * &place.stride)
        });
        !lower.is_empty() && !self.guarded.proves(&Formula::lt(&span, stride))
    }

    fn assign(&mut self, atom: &Atom, value: Linear) {
        match atom.kind() {
            Kind::Var(var) if !self.solved.iter().any(|(other, _)| other == var) => {
                self.solved.push((var.clone(), value))
            }
            Kind::Div(..) | Kind::Mod(..) => self.digits.push((atom.clone(), value)),
            Kind::Min(a, b) | Kind::Max(a, b) => {
                let varies = a.terms.iter().any(|(atom, _)| self.relaxer.varies(atom));
                self.equate(if varies { a } else { b }, value);
            }
            _ => {}
        }
    }
}

fn dividend(digit: &Atom) -> Option<&Linear> {
    match digit.kind() {
        Kind::Div(x, _) | Kind::Mod(x, _) => Some(x),
        _ => None,
    }
}
