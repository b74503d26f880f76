//! Symbolic bounds of an index as some of its variables vary.
//!
//! ```text
//! 4 * t + j, as j goes through 0..4   =>   4 * t ..= 4 * t + 3
//! n - j,     as j goes through 0..i   =>   n - i + 1 ..= n
//! ```
//!
//! Each term goes to its own extreme, whether or not the others can reach theirs at the same time. So
//! the bounds hold every value, and may be wider than they need be.

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::normalize::Meaning;
use super::rules::Side;
use super::{Analyzer, ConstBounds, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Scalar, Var};

/// An end of a union is the least or the greatest of at most this many values that have no known order.
/// More would tell little, and every use of the end would compare them all again.
const UNORDERED_ENDS: usize = 9;

/// Inclusive symbolic bounds. `None` means that no bound is known on that side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// No value is less.
    pub min: Option<Expr>,
    /// No value is greater.
    pub max: Option<Expr>,
}

impl Interval {
    /// One value.
    pub fn point(value: impl Into<Expr>) -> Self {
        let value = value.into();
        Self {
            min: Some(value.clone()),
            max: Some(value),
        }
    }

    /// The values of a range.
    pub fn of(range: &Range) -> Self {
        if range.extent.as_int() == Some(1) {
            return Self::point(&range.min);
        }
        Self {
            min: Some(range.min.clone()),
            max: Some(Analyzer::new().simplify_index(&(range.end() - 1))),
        }
    }
}

/// A variable with the least and the greatest value of its range.
struct Varying {
    var: Var,
    min: Linear,
    max: Linear,
}

/// Bounds values over a set of variables, innermost first, so that a range may depend on an outer one.
pub(super) struct Relaxer {
    /// Knows the ranges of the variables.
    pub analyzer: Analyzer,
    vars: Vec<Varying>,
    /// Values that are not negative.
    limits: Vec<Linear>,
}

impl Analyzer {
    /// Bounds of an index as `vars`, outermost first, go through ranges that are not empty. A vector is
    /// bounded over its lanes too. An index that does not vary is returned as it is.
    pub fn bounds_over(&self, expr: &Expr, vars: &[(Var, Range)]) -> Interval {
        self.bounds_under(expr, vars, &[])
    }

    /// [`Analyzer::bounds_over`] where `conditions` hold. They are used where they surely give a tighter bound.
    pub fn bounds_under(
        &self,
        expr: &Expr,
        vars: &[(Var, Range)],
        conditions: &[Expr],
    ) -> Interval {
        let value = self.index(expr);
        let is_varying = |var: &Var| vars.iter().any(|(other, _)| other == var);
        if !expr.dtype().is_vector()
            && !value.uses_any(&is_varying)
            && !expr.any(|node| node.as_var().is_some_and(is_varying))
        {
            return Interval::point(expr);
        }
        let relaxer = Relaxer::new(self, vars, conditions);
        let value = relaxer.analyzer.index(expr);
        let end = |side| {
            let bound = relaxer.bound(&value, side)?;
            let built = bound.to_expr(expr.scalar());
            // Anything but index arithmetic would wrap when it is evaluated.
            let is_plain = built.is_index()
                && !bound
                    .terms
                    .iter()
                    .any(|(atom, _)| atom.any_leaf(&mut is_wrapping));
            (is_plain || relaxer.analyzer.index(&built) == bound).then_some(built)
        };
        Interval {
            min: end(Side::Min),
            max: end(Side::Max),
        }
    }

    /// An interval that holds both: the least, unless an end would have too many candidates.
    pub fn union(&self, a: &Interval, b: &Interval) -> Interval {
        let both = |a: &Option<Expr>, b: &Option<Expr>, side| {
            let end = self.extreme_of(side, a.as_ref()?, b.as_ref()?);
            (candidates(&end, side) <= UNORDERED_ENDS).then_some(end)
        };
        Interval {
            min: both(&a.min, &b.min, Side::Min),
            max: both(&a.max, &b.max, Side::Max),
        }
    }

    /// The values that lie in both.
    pub fn intersection(&self, a: &Interval, b: &Interval) -> Interval {
        let either = |a: &Option<Expr>, b: &Option<Expr>, side| match (a, b) {
            (Some(a), Some(b)) => Some(self.extreme_of(side, a, b)),
            _ => a.clone().or_else(|| b.clone()),
        };
        Interval {
            min: either(&a.min, &b.min, Side::Max),
            max: either(&a.max, &b.max, Side::Min),
        }
    }

    /// The range from an interval's least to its greatest value, if it has both.
    pub fn range_of(&self, interval: &Interval) -> Option<Range> {
        let (min, max) = (interval.min.as_ref()?, interval.max.as_ref()?);
        Some(if min == max {
            Range::point(min)
        } else {
            Range::new(min, self.simplify_index(&(max + 1 - min)))
        })
    }

    fn extreme_of(&self, side: Side, a: &Expr, b: &Expr) -> Expr {
        match side {
            _ if a == b => a.clone(),
            // An index may have any integer type.
            _ if a.scalar() != b.scalar() => {
                self.extreme_of(side, &a.cast(Scalar::I64), &b.cast(Scalar::I64))
            }
            Side::Min => self.simplify_index(&a.min(b)),
            Side::Max => self.simplify_index(&a.max(b)),
        }
    }
}

/// How many values `end` is the least or the greatest of.
fn candidates(end: &Expr, side: Side) -> usize {
    match (end.kind(), side) {
        (ExprKind::Binary(BinaryOp::Min, a, b), Side::Min)
        | (ExprKind::Binary(BinaryOp::Max, a, b), Side::Max) => {
            end.descend(|| candidates(a, side) + candidates(b, side))
        }
        _ => 1,
    }
}

fn is_wrapping(leaf: &Atom) -> bool {
    matches!(leaf.kind(), Kind::Opaque(opaque) if opaque.meaning == Meaning::Wrapping)
}

/// One end of constant bounds, unless it only says how wide a type is.
fn end_of(bounds: ConstBounds, side: Side) -> Option<Linear> {
    let end = if side == Side::Min {
        bounds.min
    } else {
        bounds.max
    };
    end.filter(|end| end.unsigned_abs() < i32::MAX.unsigned_abs().into())
        .map(Linear::from)
}

impl Relaxer {
    pub fn new(outer: &Analyzer, vars: &[(Var, Range)], conditions: &[Expr]) -> Self {
        let mut analyzer = outer.clone();
        let vars = vars.iter().map(|(var, range)| {
            let min = analyzer.index(&range.min);
            let max = min.clone() + &analyzer.index(&range.extent) - 1;
            analyzer.bind_range(var, range);
            Varying {
                var: var.clone(),
                min,
                max,
            }
        });
        let vars = vars.collect();
        let mut limits = Vec::new();
        conditions
            .iter()
            .for_each(|condition| collect_limits(&analyzer.formula(condition), &mut limits));
        Self {
            analyzer,
            vars,
            limits,
        }
    }

    pub fn varies(&self, atom: &Atom) -> bool {
        atom.uses_any(&|var| self.vars.iter().any(|varying| varying.var == *var)) || is_lane(atom)
    }

    /// One end of the values that `value` takes.
    pub fn bound(&self, value: &Linear, side: Side) -> Option<Linear> {
        let mut best = self.unconditional(value, side);
        let (varying, _) = value.partition(|atom, _| self.varies(atom));
        for limit in &self.limits {
            // A non-negative `limit` may be added to an upper bound, which is useful if that cancels terms.
            let Some(factor) = varying.multiple_of(&limit.partition(|atom, _| self.varies(atom)).0)
            else {
                continue;
            };
            if (factor < 0) != (side == Side::Max) {
                continue;
            }
            let Some(candidate) =
                self.unconditional(&(value.clone() - &(limit.clone() * factor)), side)
            else {
                continue;
            };
            let is_tighter = |old: &Linear| {
                self.analyzer.proves(&if side == Side::Max {
                    Formula::le(&candidate, old)
                } else {
                    Formula::le(old, &candidate)
                })
            };
            if best.as_ref().is_none_or(is_tighter) {
                best = Some(candidate);
            }
        }
        best
    }

    fn unconditional(&self, value: &Linear, side: Side) -> Option<Linear> {
        let mut bound = self.over(value, None, side)?;
        for varying in self.vars.iter().rev() {
            bound = self.over(&bound, Some(varying), side)?;
        }
        (!bound.terms.iter().any(|(atom, _)| self.varies(atom))).then_some(bound)
    }

    /// One end of `value` as one variable varies, or else as the lane of a vector does.
    fn over(&self, value: &Linear, varying: Option<&Varying>, side: Side) -> Option<Linear> {
        if !value.terms.iter().any(|(atom, _)| depends(atom, varying)) {
            return Some(value.clone());
        }
        let add = |sum: Linear, (atom, coefficient): &(Atom, i64)| {
            let side = side.flipped_if(*coefficient < 0);
            let end = self
                .atom_over(atom, varying, side)
                .or_else(|| end_of(self.analyzer.atom_bounds(atom), side))?;
            Some(sum.add_scaled(&end, *coefficient))
        };
        value.terms.iter().try_fold(value.constant.into(), add)
    }

    fn atom_over(&self, atom: &Atom, varying: Option<&Varying>, side: Side) -> Option<Linear> {
        if !depends(atom, varying) {
            return Some(atom.clone().into());
        }
        let analyzer = &self.analyzer;
        let over = |value: &Linear, side| self.over(value, varying, side);
        let is_fixed = |value: &Linear| !value.terms.iter().any(|(atom, _)| depends(atom, varying));
        match atom.kind() {
            Kind::Var(_) => varying.map(|varying| {
                if side == Side::Min {
                    varying.min.clone()
                } else {
                    varying.max.clone()
                }
            }),
            Kind::Product(factors) => self.product_over(&factors.0, varying, side),
            Kind::Div(x, divisor) if is_fixed(divisor) => {
                let end = over(x, side.flipped_if(is_negative(analyzer.bounds(divisor))?))?;
                // The last of `n * m` fused iterations is in row `n - 1`.
                let (rows, rest) = (end.clone() + 1).divide(divisor);
                let is_last = rest.is_zero() && analyzer.bounds(divisor).at_least(0);
                Some(if is_last {
                    rows - 1
                } else {
                    analyzer.div(&end, divisor)
                })
            }
            Kind::Mod(x, divisor) if is_fixed(divisor) && analyzer.bounds(divisor).at_least(0) => {
                // Within one period a remainder grows with its dividend.
                if let Some((min, max)) = over(x, Side::Min).zip(over(x, Side::Max))
                    && analyzer.div(&min, divisor) == analyzer.div(&max, divisor)
                {
                    return Some(
                        analyzer.modulo(if side == Side::Min { &min } else { &max }, divisor),
                    );
                }
                Some(if side == Side::Min {
                    0.into()
                } else {
                    divisor.clone() - 1
                })
            }
            Kind::Min(a, b) | Kind::Max(a, b) => {
                let pick = if matches!(atom.kind(), Kind::Min(..)) {
                    Side::Min
                } else {
                    Side::Max
                };
                match (over(a, side), over(b, side)) {
                    (Some(a), Some(b)) => Some(analyzer.extreme(pick, &a, &b)),
                    // A minimum is at most either operand, but needs both for a lower bound. So too a
                    // maximum, the other way round.
                    (a, b) => a.or(b).filter(|_| pick != side),
                }
            }
            Kind::Opaque(opaque) => match opaque.expr.kind() {
                ExprKind::Select(_, a, b) | ExprKind::If(_, a, b)
                    if !opaque.expr.reads_memory() =>
                {
                    let end = |arm| over(&analyzer.value(arm, opaque.meaning), side);
                    Some(analyzer.extreme(side, &end(a)?, &end(b)?))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn product_over(
        &self,
        factors: &[Atom],
        varying: Option<&Varying>,
        side: Side,
    ) -> Option<Linear> {
        let (moving, fixed): (Vec<&Atom>, Vec<&Atom>) =
            factors.iter().partition(|factor| depends(factor, varying));
        let scale = fixed.into_iter().fold(Linear::from(1), |product, factor| {
            &product * &factor.clone().into()
        });
        let are_natural = || {
            moving
                .iter()
                .all(|factor| self.analyzer.atom_bounds(factor).at_least(0))
        };
        if moving.len() > 1 && !are_natural() {
            return None;
        }
        let end = |side| {
            moving.iter().try_fold(scale.clone(), |product, factor| {
                let end = self.atom_over(factor, varying, side)?;
                (moving.len() == 1 || self.analyzer.bounds(&end).at_least(0))
                    .then(|| &product * &end)
            })
        };
        match is_negative(self.analyzer.bounds(&scale)) {
            Some(negative) => end(side.flipped_if(negative)),
            None => Some(
                self.analyzer
                    .extreme(side, &end(Side::Min)?, &end(Side::Max)?),
            ),
        }
    }
}

fn depends(atom: &Atom, varying: Option<&Varying>) -> bool {
    varying.map_or_else(
        || is_lane(atom),
        |varying| atom.uses_any(&|var| *var == varying.var),
    )
}

fn is_lane(atom: &Atom) -> bool {
    atom.any_leaf(&mut |leaf| match leaf.kind() {
        Kind::Opaque(opaque) => opaque.expr.dtype().is_vector(),
        _ => leaf.as_var().is_some_and(|var| var.dtype().is_vector()),
    })
}

/// The sign, if it is known. Zero may count as either.
fn is_negative(bounds: ConstBounds) -> Option<bool> {
    (bounds.at_least(0) || bounds.at_most(0)).then(|| !bounds.at_least(0))
}

fn collect_limits(formula: &Formula, limits: &mut Vec<Linear>) {
    match formula {
        Formula::Within(value, bounds) => {
            limits.extend(
                super::products::non_negatives((value, *bounds))
                    .filter(|limit| !limit.terms.iter().any(|(atom, _)| atom.reads_memory())),
            );
        }
        Formula::All(parts) => parts.iter().for_each(|part| collect_limits(part, limits)),
        Formula::Any(_) => {}
    }
}
