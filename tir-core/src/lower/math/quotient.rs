//! Exact division by a power of two, or of a vector by a small odd constant as in a mean, without the slow divider.
//!
//! A product with the reciprocal is within 2 ulp, and `mul_add` gives its remainder exactly. Correcting by that
//! leaves an error near 2⁻²³ ulp, and a quotient by an odd `d` is at least 1/2d ulp from any tie, subnormal or
//! not. So the last rounding is the division's own. An even divisor has ties among the subnormals.

use super::formula::Formula;
use crate::ir::{Expr, ExprKind, Scalar, UnaryOp};

const DIVISORS: std::ops::Range<f64> = 3.0..65_536.0;

fn constant(divisor: &Expr) -> Option<f64> {
    match divisor.kind() {
        ExprKind::Broadcast(lane) => constant(lane),
        _ => divisor.as_float(),
    }
}

/// `x / divisor` as a product, if the divisor is a power of two. Both round the same real number.
pub(super) fn scaled(x: &Expr, divisor: &Expr) -> Option<Expr> {
    let divisor = constant(divisor)?;
    let has_no_fraction = divisor.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1;
    let is_exact = has_no_fraction
        && [divisor, 1.0 / divisor]
            .iter()
            .all(|&it| (it as f32).is_normal());
    let is_computed = matches!(x.scalar(), Scalar::F32 | Scalar::F64);
    (is_exact && is_computed).then(|| x * Expr::float(1.0 / divisor, x.dtype()))
}

/// `x / divisor`, for a machine with `mul_add`. One lane is left to the divider, which answers sooner.
pub(super) fn quotient(x: &Expr, divisor: &Expr) -> Option<Expr> {
    let is_small_and_odd = |value: &f64| DIVISORS.contains(value) && value % 2.0 == 1.0;
    let divisor = constant(divisor).filter(|it| is_small_and_odd(it) && x.lanes() > 1)?;
    let largest = match x.scalar() {
        Scalar::F32 => f64::from(f32::MAX),
        _ => f64::MAX,
    };
    let [reciprocal, largest] = [1.0 / divisor, largest].map(|value| Expr::float(value, x.dtype()));
    let negated = |value: Expr| Expr::unary(UnaryOp::Neg, value);
    Some(Formula::build(true, |f| {
        let x = f.bind(x.clone());
        let guess = f.bind(&x * &reciprocal);
        // Subtracting an excess of +0 keeps the sign of a zero, where adding a remainder would not.
        let excess = f.bind(f.mul_add(&guess, divisor, negated(x)));
        // An infinity's excess is NaN.
        let excess = Expr::select(excess.lt(&largest), excess, largest);
        f.mul_add(&negated(excess), reciprocal, guess)
    }))
}
