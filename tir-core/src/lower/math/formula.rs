//! Straight-line formulas whose steps have names, for scalars and vectors alike.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Math, Scalar, Var};

/// Adding this to an `f32` of less than 2²² rounds it to an integer, held in the sum's low bits.
pub(super) const ROUNDER: f64 = 12_582_912.0;

pub(super) struct Formula {
    steps: Vec<(Var, Expr)>,
    pub fuses: bool,
}

impl Formula {
    pub fn build(fuses: bool, result: impl FnOnce(&mut Self) -> Expr) -> Expr {
        let mut formula = Self {
            steps: Vec::new(),
            fuses,
        };
        let result = result(&mut formula);
        (formula.steps.into_iter())
            .rfold(result, |body, (var, value)| Expr::let_in(var, value, body))
    }

    /// A name for a value that is used more than once.
    pub fn bind(&mut self, value: Expr) -> Expr {
        if value.depth() == 1 && !value.reads_memory() {
            return value;
        }
        let var = Var::data("t", value.dtype());
        self.steps.push((var.clone(), value));
        var.into()
    }

    /// `a * b + c`, with one rounding or two. `b` and `c` may be constants.
    pub fn mul_add(&self, a: &Expr, b: impl Into<Expr>, c: impl Into<Expr>) -> Expr {
        if !self.fuses {
            return a * b + c;
        }
        let typed = |value: Expr| {
            value
                .as_float()
                .map_or(value, |constant| Expr::float(constant, a.dtype()))
        };
        Expr::math(Math::Fma, [a.clone(), typed(b.into()), typed(c.into())])
    }

    /// The polynomial in `x` with these coefficients, the highest power's first.
    pub fn polynomial(&self, x: &Expr, coefficients: &[f64]) -> Expr {
        let highest = Expr::float(coefficients[0], x.dtype());
        coefficients[1..]
            .iter()
            .fold(highest, |sum, &next| self.mul_add(&sum, x, next))
    }
}

/// `x.min(limit)`, but NaN for NaN, which is one instruction.
pub(super) fn at_most(x: &Expr, limit: f64) -> Expr {
    let limit = Expr::float(limit, x.dtype());
    Expr::select(limit.lt(x), limit, x.clone())
}

/// `x.max(limit)`, but NaN for NaN, which is one instruction.
pub(super) fn at_least(x: &Expr, limit: f64) -> Expr {
    let limit = Expr::float(limit, x.dtype());
    Expr::select(limit.gt(x), limit, x.clone())
}

/// `if condition { constant } else { otherwise }`.
pub(super) fn unless(condition: Expr, constant: f64, otherwise: Expr) -> Expr {
    Expr::select(
        condition,
        Expr::float(constant, otherwise.dtype()),
        otherwise,
    )
}

/// The same bits in each lane, as another type.
pub(super) fn bits_as(value: &Expr, ty: Scalar) -> Expr {
    value.bitcast(value.dtype().with_scalar(ty))
}

pub(super) fn in_all_lanes(condition: Expr) -> Expr {
    match condition.lanes() {
        1 => condition,
        _ => Expr::reduce(BinaryOp::BitAnd, condition),
    }
}

pub(super) fn abs(x: &Expr) -> Expr {
    Expr::math(Math::Abs, [x.clone()])
}

/// `value`, negated where the top bit of the `i32` in `sign` is set.
pub(super) fn flip_sign(value: &Expr, sign: &Expr) -> Expr {
    bits_as(
        &(bits_as(value, Scalar::I32) ^ (sign & i64::from(i32::MIN))),
        Scalar::F32,
    )
}
