//! `exp` and the functions that are built on it, in `f32`.
//!
//! Each writes `x` as `n ln 2 + r`, and takes a minimax polynomial in `r`, which is within
//! ±(ln 2)/2. Errors are at most 4 ulp, with fusing or without.

use std::f64::consts::{LN_2, LOG2_E};

use super::formula::{Formula, ROUNDER, abs, at_least, at_most, bits_as, unless};
use crate::ir::{Expr, Math, Scalar};

/// The first nine bits of ln 2, so that its product with an exponent is exact.
pub(super) const LN_2_HIGH: f64 = 0.693_359_375;

/// `exp(r)`.
const EXP: [f64; 6] = [
    0.008290096,
    0.041898955,
    0.16667646,
    0.49999142,
    0.9999997,
    1.0,
];
/// `exp2(r)`, for `r` within ±1/2.
const EXP2: [f64; 6] = [
    0.0013269406,
    0.009671294,
    0.055507112,
    0.24022247,
    LN_2 - 1.8e-7,
    1.0,
];
/// `(exp(r) - 1 - r) / r²`.
const EXP_M1: [f64; 5] = [
    0.0013869788,
    0.008366433,
    0.041667446,
    0.16666545,
    0.49999997,
];
/// `-ln(erfc(x)) / x - 1`, for `x` up to 4.
const ERF: [f64; 8] = [
    4.0379728e-5,
    -3.7881586e-4,
    1.2461678e-3,
    2.1262355e-4,
    -0.01932603,
    0.10281569,
    0.63661635,
    0.12837921,
];

/// What [`scaled`] needs added to its exponent: the bias of two floats.
const TWO_BIASES: f64 = 254.0;

/// `value * 2^n`, where the low bits of `rounded` hold `n` and [`TWO_BIASES`].
///
/// It multiplies twice, so that overflow and subnormal results come out right.
fn scaled(f: &mut Formula, value: Expr, rounded: &Expr) -> Expr {
    let exponent = f.bind(bits_as(rounded, Scalar::I32));
    let half = f.bind((&exponent << 22) & (-1 << 23));
    value * bits_as(&half, Scalar::F32) * bits_as(&((exponent << 23) - half), Scalar::F32)
}

/// `exp(x)`, for `x` between -104 and 89.
fn exp_in_range(f: &mut Formula, x: Expr) -> Expr {
    let x = f.bind(x);
    let rounded = f.bind(f.mul_add(&x, LOG2_E, ROUNDER + TWO_BIASES));
    let n = f.bind(&rounded - (ROUNDER + TWO_BIASES));
    let r = f.bind(f.mul_add(&n, LN_2_HIGH - LN_2, f.mul_add(&n, -LN_2_HIGH, x)));
    scaled(f, f.polynomial(&r, &EXP), &rounded)
}

pub(super) fn exp(f: &mut Formula, x: &Expr) -> Expr {
    let x = f.bind(at_least(x, -104.0));
    exp_in_range(f, at_most(&x, 89.0))
}

pub(super) fn exp2(f: &mut Formula, x: &Expr) -> Expr {
    let x = f.bind(at_least(x, -151.0));
    let x = f.bind(at_most(&x, 129.0));
    let rounded = f.bind(&x + (ROUNDER + TWO_BIASES));
    let r = f.bind(x - (&rounded - (ROUNDER + TWO_BIASES)));
    scaled(f, f.polynomial(&r, &EXP2), &rounded)
}

/// By `exp(-|x|)`, which cannot overflow.
pub(super) fn sigmoid(f: &mut Formula, x: &Expr) -> Expr {
    let negative = f.bind(-abs(x));
    let small = exp_in_range(f, at_least(&negative, -104.0));
    let small = f.bind(small);
    unless(x.ge(0.0), 1.0, small.clone()) / (small + 1.0)
}

/// `exp(x) - 1`, for `x` within ±21. Its callers are flat where a one-step reduction is not exact.
fn exp_m1(f: &mut Formula, x: Expr) -> Expr {
    const BIAS: f64 = 127.0;
    let x = f.bind(x);
    let rounded = f.bind(f.mul_add(&x, LOG2_E, ROUNDER + BIAS));
    let r = f.bind(f.mul_add(&(&rounded - (ROUNDER + BIAS)), -LN_2, x));
    let power = f.bind(bits_as(
        &(bits_as(&rounded, Scalar::I32) << 23),
        Scalar::F32,
    ));
    let near_zero = f.mul_add(&f.polynomial(&r, &EXP_M1), &r * &r, &r);
    f.mul_add(&power, near_zero, &power - 1.0)
}

pub(super) fn tanh(f: &mut Formula, x: &Expr) -> Expr {
    let size = f.bind(abs(x));
    let size = f.bind(at_most(&size, 10.0));
    let grown = exp_m1(f, &size + &size);
    let grown = f.bind(grown);
    Expr::math(Math::Copysign, [&grown / (&grown + 2.0), x.clone()])
}

/// As `1 - exp(-x q(x))`, which is one formula for small and large `x`.
pub(super) fn erf(f: &mut Formula, x: &Expr) -> Expr {
    let size = f.bind(abs(x));
    let size = f.bind(at_most(&size, 4.0));
    let exponent = f.mul_add(&f.polynomial(&size, &ERF), &size, &size);
    Expr::math(Math::Copysign, [exp_m1(f, -exponent), x.clone()])
}
