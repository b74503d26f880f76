//! Maps from loop variables to indices: whether they are one-to-one or onto, and their canonical shape.
//!
//! ```text
//! (i, j) -> 4 * i + j, with i in 0..2 and j in 0..4   one-to-one, and onto 0..8
//! (i, j) -> 4 * i + j, with i in 0..2 and j in 0..5   onto 0..9, but (0, 4) and (1, 0) meet
//! ```
//!
//! One-to-one is proved by refuting that two points meet. Onto is proved by guessing the point that
//! gives a target (`invert.rs`), and proving that it does.

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::normalize::Meaning;
use super::opaque::opaque;
use super::{Analyzer, ConstBounds, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Rewriter, Substitution, Var};

impl Analyzer {
    /// The same facts, and that each variable lies in its range.
    #[must_use]
    pub fn with_ranges(&self, vars: &[(Var, Range)]) -> Self {
        let mut inner = self.clone();
        vars.iter()
            .for_each(|(var, range)| inner.bind_range(var, range));
        inner
    }

    /// Whether no two values of `vars` that satisfy `conditions` give the same `exprs`.
    pub fn is_injective(&self, exprs: &[Expr], vars: &[(Var, Range)], conditions: &[Expr]) -> bool {
        let is_plain = |(var, range): &(Var, Range)| {
            range.extent.as_int() == Some(1) || exprs.iter().any(|expr| expr.as_var() == Some(var))
        };
        if vars
            .iter()
            .all(|var| is_plain(var) && var.1.min.as_int().is_some())
        {
            return true;
        }
        let twins: Vec<Var> = vars
            .iter()
            .map(|(var, _)| var.renamed(var.name()))
            .collect();
        let mut to_twin: Substitution = vars
            .iter()
            .zip(&twins)
            .map(|((var, _), twin)| (var.clone(), twin.expr()))
            .collect();
        let mut both = self.with_ranges(vars);
        vars.iter()
            .zip(&twins)
            .for_each(|((_, range), twin)| both.bind_range(twin, &to_twin.range(range)));
        for condition in conditions {
            both.assume(condition);
            both.assume(&to_twin.expr(condition));
        }
        // Two loads may differ even at one index. Leaving an equation out only makes the proof harder.
        let pure = exprs.iter().filter(|expr| !expr.reads_memory());
        let mut equal: Vec<Formula> = pure
            .map(|expr| Formula::eq(&both.index(expr), &both.index(&to_twin.expr(expr))))
            .collect();
        // Two points differ first in some variable, and by symmetry the first point has the smaller
        // value.
        vars.iter().zip(&twins).all(|((var, _), twin)| {
            let (var, twin) = (Linear::from(Atom::var(var)), Linear::from(Atom::var(twin)));
            let differ = Formula::All([equal.as_slice(), &[Formula::lt(&var, &twin)]].concat());
            equal.push(Formula::eq(&var, &twin));
            both.refutes(differ, super::solver::WORK)
        })
    }

    /// Whether every point of `target` is the value of `exprs` for some `vars` that satisfy `conditions`.
    pub fn is_onto(
        &self,
        exprs: &[Expr],
        vars: &[(Var, Range)],
        conditions: &[Expr],
        target: &[Range],
    ) -> bool {
        let point: Vec<(Var, Range)> = target
            .iter()
            .map(|range| (Var::index("point"), range.clone()))
            .collect();
        let targets: Vec<Expr> = point.iter().map(|(var, _)| var.expr()).collect();
        let inner = self.with_ranges(&point);
        let is_pure = !exprs.iter().chain(conditions).any(Expr::reads_memory);
        is_pure
            && exprs.len() == target.len()
            && inner.can_prove(&inner.reaches(exprs, vars, conditions, &targets).1)
    }

    /// Values of `vars`, and the condition under which they are in range, satisfy `conditions` and give `targets`.
    pub fn reaches(
        &self,
        exprs: &[Expr],
        vars: &[(Var, Range)],
        conditions: &[Expr],
        targets: &[Expr],
    ) -> (Vec<Expr>, Expr) {
        let values = self.invert_under(exprs, vars, conditions, targets);
        let mut at_values = assignment(vars, &values);
        let mut parts = Vec::new();
        for ((_, range), value) in vars.iter().zip(&values) {
            let range = at_values.range(range);
            parts.extend([range.min.le(value), value.lt(range.end())]);
        }
        parts.extend(at_values.exprs(conditions));
        parts.extend(
            exprs
                .iter()
                .zip(targets)
                .map(|(expr, target)| at_values.expr(expr).equals(target)),
        );
        (values, Expr::all(parts))
    }

    /// The values of `vars` in terms of `targets`, proved right wherever the targets are values of `exprs`.
    pub fn inverse(
        &self,
        exprs: &[Expr],
        vars: &[(Var, Range)],
        targets: &[Expr],
    ) -> Option<Vec<Expr>> {
        let inner = self.with_ranges(vars);
        let mut outer = self.clone();
        let point: Vec<Var> = exprs
            .iter()
            .map(|expr| Var::index("point").retyped(expr.dtype()))
            .collect();
        for (var, expr) in point.iter().zip(exprs) {
            let image = self.bounds_over(expr, vars);
            image.min.iter().for_each(|min| outer.assume(&min.le(var)));
            image.max.iter().for_each(|max| outer.assume(&max.ge(var)));
        }
        let values = outer.invert(
            exprs,
            vars,
            &point.iter().map(Var::expr).collect::<Vec<_>>(),
        );
        let at = |targets: &[Expr]| {
            point
                .iter()
                .cloned()
                .zip(targets.iter().cloned())
                .collect::<Substitution>()
                .exprs(&values)
        };
        // A map that can be undone is one-to-one, so this one proof shows both.
        let is_proved = at(exprs)
            .iter()
            .zip(vars)
            .all(|(value, (var, _))| inner.can_prove_equal(value, &var.expr()));
        is_proved.then(|| at(targets))
    }

    /// The values of a block's axes in canonical form, as TVM gives them after an edit of the `loops`.
    ///
    /// A sum that the predicate bounds stays together, and loops of one iteration stay if that is asked for.
    pub fn simplify_bindings(
        &self,
        bindings: &[Expr],
        loops: &[(Var, Range)],
        predicate: Option<&Expr>,
        preserve_unit_iters: bool,
    ) -> Vec<Expr> {
        let inner = self.with_ranges(loops).keeping_variables();
        let units = loops
            .iter()
            .filter(|(_, range)| !preserve_unit_iters && range.extent.as_int() == Some(1));
        let mut without_units: Substitution = units
            .map(|(var, range)| (var.clone(), range.min.clone()))
            .collect();
        let mut groups: Vec<Linear> =
            (predicate.iter().flat_map(|predicate| predicate.conjuncts()))
                .filter_map(|part| match part.kind() {
                    ExprKind::Binary(BinaryOp::Lt, sum, _) if sum.is_index() => {
                        Some(inner.index(&without_units.expr(sum)))
                    }
                    _ => None,
                })
                .filter(|sum| sum.terms.len() > 1 && sum.constant == 0)
                .collect();
        groups.sort_by_key(Linear::size);
        let simplified = |binding: &Expr| {
            let binding = without_units.expr(binding);
            if !binding.is_index() {
                return inner.simplify_index(&binding);
            }
            let shaped = grouped(&inner.index(&binding), &groups, &binding);
            if shaped.dtype() == binding.dtype() {
                shaped
            } else {
                binding
            }
        };
        bindings.iter().map(simplified).collect()
    }
}

pub(super) fn assignment(vars: &[(Var, Range)], values: &[Expr]) -> Substitution {
    vars.iter()
        .zip(values)
        .map(|((var, _), value)| (var.clone(), value.clone()))
        .collect()
}

/// The expression of `value`, in which each of `groups`, from the last, is one term.
fn grouped(value: &Linear, groups: &[Linear], like: &Expr) -> Expr {
    let term = |expr: Expr| opaque(&expr, Meaning::Exact, ConstBounds::ANY);
    let (mut rest, mut sum) = (value.clone(), Linear::default());
    while let Some((first, scale)) = rest.terms.first().cloned() {
        let holding = groups
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, group)| group.coefficient_of(&first) != 0);
        let found = holding
            .into_iter()
            .find_map(|(at, group)| Some((at, group, rest.multiple_of(group)?)));
        let (part, expr, scale) = match (found, first.kind()) {
            (Some((at, group, scale)), _) => (
                group.clone(),
                term(grouped(group, &groups[..at], like)),
                scale,
            ),
            (_, Kind::Div(x, divisor)) => (
                first.clone().into(),
                term(grouped(x, groups, like).div_floor(divisor.to_expr(like.dtype()))),
                scale,
            ),
            (_, Kind::Mod(x, divisor)) => (
                first.clone().into(),
                term(grouped(x, groups, like).mod_floor(divisor.to_expr(like.dtype()))),
                scale,
            ),
            _ => (first.clone().into(), first.clone().into(), scale),
        };
        rest = rest - &(part * scale);
        sum = sum.add_scaled(&expr, scale);
    }
    (sum + rest.constant).to_expr(like.dtype())
}
