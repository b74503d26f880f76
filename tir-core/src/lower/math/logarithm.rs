//! `ln`, `log2` and `powf` in `f32`.
//!
//! Each writes `x` as `2^e (1 + m)`, with `1 + m` between √½ and √2.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::exponential::LN_2_HIGH;
use super::formula::{Formula, abs, at_least, at_most, bits_as, flip_sign, unless};
use crate::ir::{Expr, Math, Scalar};

/// `(ln(1 + m) - m) / m²`.
const LN: [f64; 8] = [
    0.087405376,
    -0.14309868,
    0.14916763,
    -0.1657003,
    0.19962157,
    -0.25001785,
    0.33333948,
    -0.4999999,
];
/// `log2(1 + m) / m`.
const LOG2: [f64; 9] = [
    0.12580463,
    -0.20678112,
    0.21549211,
    -0.23901615,
    0.28795245,
    -0.36070052,
    0.480909,
    -0.7213474,
    std::f64::consts::LOG2_E,
];
/// `log2((1 + s) / (1 - s)) / s`, in `s²`.
const LOG2_OF_RATIO: [f64; 5] = [
    0.3407449383160462,
    0.4116718790182196,
    0.5770835998038334,
    0.9617966732581416,
    2.885390081790159,
];
/// `exp2(r)`, for `r` within ±1/2.
const EXP2: [f64; 7] = [
    1.5353365473247567e-4,
    1.3398874773242714e-3,
    9.618437345483621e-3,
    0.05550332469904124,
    0.24022647913719516,
    0.6931472028559702,
    1.0,
];

/// `(e, m)`, for a positive and finite `x`.
fn split(f: &mut Formula, x: &Expr) -> (Expr, Expr) {
    let least = i64::from((FRAC_1_SQRT_2 as f32).to_bits());
    let is_subnormal = f.bind(x.lt(f64::from(f32::MIN_POSITIVE)));
    let normal = Expr::select(is_subnormal.clone(), x * f64::from(1 << 23), x.clone());
    let shifted = f.bind(bits_as(&normal, Scalar::I32) - least);
    let exponent = f.bind((&shifted >> 23).cast(Scalar::F32));
    let exponent = f.bind(Expr::select(is_subnormal, &exponent - 23.0, exponent));
    let mantissa = bits_as(&((shifted & ((1 << 23) - 1)) + least), Scalar::F32);
    (exponent, f.bind(mantissa - 1.0))
}

/// `usual`, unless `x` is zero, negative, infinite or NaN.
pub(super) fn with_edges(x: &Expr, usual: Expr) -> Expr {
    let finite = Expr::select(x.lt(f64::INFINITY), usual, x.clone());
    unless(
        x.lt(0.0),
        f64::NAN,
        unless(x.equals(0.0), f64::NEG_INFINITY, finite),
    )
}

pub(super) fn ln(f: &mut Formula, x: &Expr) -> Expr {
    let (e, m) = split(f, x);
    let small = f.mul_add(&f.polynomial(&m, &LN), &m * &m, &e * (LN_2 - LN_2_HIGH));
    with_edges(x, f.mul_add(&e, LN_2_HIGH, small + m))
}

pub(super) fn log2(f: &mut Formula, x: &Expr) -> Expr {
    let (e, m) = split(f, x);
    with_edges(x, f.mul_add(&f.polynomial(&m, &LOG2), m, e))
}

/// `exp2(y log2 x)` in `f64`, whose spare bits absorb the error that the product magnifies.
pub(super) fn pow(f: &mut Formula, x: &Expr, y: &Expr) -> Expr {
    const ROUNDER: f64 = ((3u64 << 51) + 1023) as f64;
    let size = f.bind(abs(x));
    let (e, m) = split(f, &size);
    let (e, m) = (
        with_edges(&size, e).cast(Scalar::F64),
        f.bind(m.cast(Scalar::F64)),
    );
    let s = f.bind(&m / (&m + 2.0));
    let square = f.bind(&s * &s);
    let power =
        f.bind(f.mul_add(&f.polynomial(&square, &LOG2_OF_RATIO), s, e) * y.cast(Scalar::F64));
    let power = f.bind(at_least(&power, -160.0));
    let power = f.bind(at_most(&power, 130.0));
    let rounded = f.bind(&power + ROUNDER);
    let r = f.bind(power - (&rounded - ROUNDER));
    let scale = bits_as(&(bits_as(&rounded, Scalar::I64) << 52), Scalar::F64);
    let magnitude = (f.polynomial(&r, &EXP2) * scale).cast(Scalar::F32);

    let is_whole = |value: &Expr| Expr::math(Math::Trunc, [value.clone()]).equals(value);
    let (half, is_integer) = (f.bind(y * 0.5), f.bind(is_whole(y)));
    let sign = bits_as(x, Scalar::I32);
    let sign = Expr::select(&is_integer & !is_whole(&half), sign.clone(), sign.like(0));
    let is_one = y.equals(0.0) | x.equals(1.0) | (size.equals(1.0) & abs(y).equals(f64::INFINITY));
    let is_complex = x.lt(0.0) & size.lt(f64::INFINITY) & !is_integer;
    unless(
        is_one,
        1.0,
        unless(is_complex, f64::NAN, flip_sign(&magnitude, &sign)),
    )
}
