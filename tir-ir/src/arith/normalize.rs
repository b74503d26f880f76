//! From expressions to normal forms and formulas.
//!
//! ```text
//! x + 1 on data, x: u8 known to be below 10   =>   x + 1
//! x + 1 on data, nothing known                =>   one opaque value, in 0..=255
//! ```
//!
//! Sums and products commute with wrapping, so they are first taken exactly (`residue`). If the result
//! fits its type, it is the wrapped value too. Division, comparison and casts do not commute with it,
//! so their operands go through that test first (`value`).

use super::atom::{Atom, Kind};
use super::formula::Formula;
use super::opaque::{fits, opaque};
use super::rules::Side;
use super::{Analyzer, ConstBounds, Linear};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Rewriter, Substitution, UnaryOp, Var};

/// Larger arithmetic is one opaque value, which bounds the cost of every walk over a normal form.
const TRACTABLE_NODES: usize = 1024;
const TRACTABLE_DEPTH: usize = 128;

pub(super) fn is_tractable(expr: &Expr) -> bool {
    expr.nodes() <= TRACTABLE_NODES && expr.depth() <= TRACTABLE_DEPTH && !expr.has_call()
}

/// How arithmetic is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Exact,
    Wrapping,
}

impl Meaning {
    pub fn exact_if(is_exact: bool) -> Self {
        if is_exact {
            Self::Exact
        } else {
            Self::Wrapping
        }
    }
}

impl Analyzer {
    /// The value of an integer that is used as an index. A vector stands for any one of its lanes.
    pub(super) fn index(&self, expr: &Expr) -> Linear {
        self.value(expr, Meaning::exact_if(expr.is_index()))
    }

    pub(super) fn value(&self, expr: &Expr, meaning: Meaning) -> Linear {
        if !is_tractable(expr) || expr.scalar().int_range().is_none() {
            return opaque(expr, meaning, ConstBounds::ANY);
        }
        let value = self.join_digits(self.residue(expr, meaning));
        let is_itself = || matches!(value.as_atom().map(Atom::kind), Some(Kind::Opaque(known)) if known.expr == *expr);
        if meaning == Meaning::Exact || fits(self.bounds(&value), expr.scalar()) || is_itself() {
            return value;
        }
        opaque(expr, meaning, ConstBounds::ANY)
    }

    /// A value that equals `expr`, or that differs from it by wrapping alone.
    pub(super) fn residue(&self, expr: &Expr, meaning: Meaning) -> Linear {
        let residue = |operand: &Expr| expr.descend(|| self.residue(operand, meaning));
        let value = |operand: &Expr| expr.descend(|| self.value(operand, meaning));
        if let Some(constant) = expr.as_int().or(expr.as_bool().map(i64::from)) {
            return constant.into();
        }
        match expr.kind() {
            ExprKind::Var(var) => match self.value_of(var) {
                Some(known) if self.expands_values() || known.terms.is_empty() => known.clone(),
                _ => Atom::var(var).into(),
            },
            _ if !expr.scalar().is_int() => opaque(expr, meaning, ConstBounds::ANY),
            ExprKind::Cast(operand) if operand.scalar().int_range().is_some() => value(operand),
            ExprKind::Broadcast(operand) => residue(operand),
            ExprKind::Ramp(base, stride) => {
                residue(base) + &(&lane(expr.lanes()) * &residue(stride))
            }
            ExprKind::Unary(UnaryOp::Neg, operand) => -residue(operand),
            ExprKind::Binary(op, a, b) => match op {
                BinaryOp::Add => residue(a) + &residue(b),
                BinaryOp::Sub => residue(a) - &residue(b),
                BinaryOp::Mul => &residue(a) * &residue(b),
                BinaryOp::FloorDiv => self.div(&value(a), &value(b)),
                BinaryOp::FloorMod => self.modulo(&value(a), &value(b)),
                BinaryOp::Min => self.extreme(Side::Min, &value(a), &value(b)),
                BinaryOp::Max => self.extreme(Side::Max, &value(a), &value(b)),
                BinaryOp::Div | BinaryOp::Rem => {
                    self.truncating(expr, meaning, *op, &value(a), &value(b))
                }
                _ => opaque(expr, meaning, expr.descend(|| self.operation_bounds(expr))),
            },
            _ => opaque(expr, meaning, expr.descend(|| self.operation_bounds(expr))),
        }
    }

    fn truncating(
        &self,
        expr: &Expr,
        meaning: Meaning,
        op: BinaryOp,
        x: &Linear,
        divisor: &Linear,
    ) -> Linear {
        let (dividends, divisors) = (self.bounds(x), self.bounds(divisor));
        if let Some((x, divisor)) = x.as_constant().zip(divisor.as_constant())
            && let Some(folded) = if op == BinaryOp::Div {
                x.checked_div(divisor)
            } else {
                x.checked_rem(divisor)
            }
        {
            return folded.into();
        }
        let is_whole = || {
            divisor
                .as_constant()
                .is_some_and(|divisor| divisor > 0 && x.separate(divisor).1.is_zero())
        };
        // In these cases rounding towards zero is rounding down.
        if (dividends.at_least(0) && divisors.at_least(0)) || is_whole() {
            return if op == BinaryOp::Div {
                self.div(x, divisor)
            } else {
                self.modulo(x, divisor)
            };
        }
        let toward_zero = dividends.union(ConstBounds::point(0));
        let bounds = match op {
            BinaryOp::Div => dividends
                .floor_div(divisors)
                .union(-(-dividends).floor_div(divisors)),
            _ => toward_zero.intersect(ConstBounds::ANY.floor_mod(divisors.union(-divisors))),
        };
        opaque(expr, meaning, bounds)
    }

    /// A condition. A vector stands for any one of its lanes.
    pub(super) fn formula(&self, condition: &Expr) -> Formula {
        let part = |operand: &Expr| condition.descend(|| self.formula(operand));
        match condition.kind() {
            ExprKind::Int(0) => Formula::FALSE,
            ExprKind::Int(_) => Formula::TRUE,
            ExprKind::Var(var) if let Some(known) = self.condition_of(var) => known.clone(),
            _ if condition.has_call() || condition.depth() > TRACTABLE_DEPTH => {
                truth(opaque(condition, Meaning::Wrapping, ConstBounds::ANY))
            }
            ExprKind::Broadcast(operand) => part(operand),
            ExprKind::Unary(UnaryOp::Not, operand) => part(operand).not(),
            ExprKind::Binary(BinaryOp::And | BinaryOp::BitAnd, a, b) => {
                Formula::All(vec![part(a), part(b)])
            }
            ExprKind::Binary(BinaryOp::Or | BinaryOp::BitOr, a, b) => {
                Formula::Any(vec![part(a), part(b)])
            }
            ExprKind::Binary(op, a, b)
                if op.is_comparison() && a.scalar().int_range().is_some() =>
            {
                let meaning = Meaning::exact_if(a.is_index() && b.is_index());
                compare(*op, &self.value(a, meaning), &self.value(b, meaning))
            }
            _ => truth(self.value(condition, Meaning::Wrapping)),
        }
    }

    /// `value` with variables replaced, in normal form again.
    pub(super) fn replace(&self, value: &Linear, values: &[(Var, Linear)]) -> Linear {
        let is_replaced = |var: &Var| values.iter().any(|(other, _)| other == var);
        if !value.uses_any(&is_replaced) {
            return value.clone();
        }
        let inner = |operand: &Linear| self.replace(operand, values);
        let replaced = |atom: &Atom| match atom.kind() {
            _ if !atom.uses_any(&is_replaced) => atom.clone().into(),
            Kind::Var(var) => values
                .iter()
                .find(|(other, _)| other == var)
                .map_or_else(|| atom.clone().into(), |found| found.1.clone()),
            Kind::Opaque(known) => {
                let mut substitution: Substitution = values
                    .iter()
                    .map(|(var, value)| (var.clone(), value.to_expr(var.dtype())))
                    .collect();
                self.index(&substitution.expr(&known.expr))
            }
            Kind::Product(factors) => factors.0.iter().fold(1.into(), |product, factor| {
                &product * &inner(&factor.clone().into())
            }),
            Kind::Div(a, b) => self.div(&inner(a), &inner(b)),
            Kind::Mod(a, b) => self.modulo(&inner(a), &inner(b)),
            Kind::Min(a, b) => self.extreme(Side::Min, &inner(a), &inner(b)),
            Kind::Max(a, b) => self.extreme(Side::Max, &inner(a), &inner(b)),
            Kind::Unexpanded { base, a, b } => inner(base) + &(&inner(a) * &inner(b)),
        };
        let add = |sum: Linear, (atom, coefficient): &(Atom, i64)| {
            sum.add_scaled(&replaced(atom), *coefficient)
        };
        self.join_digits(value.terms.iter().fold(value.constant.into(), add))
    }
}

/// The position of a lane in a vector.
fn lane(lanes: u16) -> Linear {
    let positions = Expr::ramp(0.into(), 1.into(), lanes);
    opaque(
        &positions,
        Meaning::Exact,
        ConstBounds::new(0, i64::from(lanes) - 1),
    )
}

fn truth(flag: Linear) -> Formula {
    Formula::Within(flag, ConstBounds::at_or_above(1))
}

pub(super) fn compare(op: BinaryOp, a: &Linear, b: &Linear) -> Formula {
    match op {
        BinaryOp::Lt => Formula::lt(a, b),
        BinaryOp::Le => Formula::le(a, b),
        BinaryOp::Gt => Formula::lt(b, a),
        BinaryOp::Ge => Formula::le(b, a),
        BinaryOp::Eq => Formula::eq(a, b),
        _ => Formula::eq(a, b).not(),
    }
}
