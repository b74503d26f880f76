//! `exp` and the functions that are built on it, in `f32`.
//!
//! Each writes `x` as `n ln 2 + r`, and takes a minimax polynomial in `r`, which is within
//! ±(ln 2)/2. Errors are at most 4 ulp, with fusing or without.

use std::f64::consts::{LN_2, LOG2_E};

use super::formula::{Formula, ROUNDER, abs, at_least, at_most, bits_as, in_all_lanes, unless};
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

/// A function as `p 2^n`: it gives `p`, and a float whose low bits are `n` plus the bias it is given.
type RangeReduction = fn(&mut Formula, &Expr, f64) -> (Expr, Expr);

fn reduce_exp(f: &mut Formula, x: &Expr, bias: f64) -> (Expr, Expr) {
    let rounded = f.bind(f.mul_add(x, LOG2_E, ROUNDER + bias));
    let n = f.bind(&rounded - (ROUNDER + bias));
    let r = f.bind(f.mul_add(&n, LN_2_HIGH - LN_2, f.mul_add(&n, -LN_2_HIGH, x)));
    (f.polynomial(&r, &EXP), bits_as(&rounded, Scalar::I32))
}

fn reduce_exp2(f: &mut Formula, x: &Expr, bias: f64) -> (Expr, Expr) {
    let rounded = f.bind(x + (ROUNDER + bias));
    let r = f.bind(x - (&rounded - (ROUNDER + bias)));
    (f.polynomial(&r, &EXP2), bits_as(&rounded, Scalar::I32))
}

/// A function whose result is a normal number for `x` within `±normal`, and is zero or infinite
/// beyond `±extreme`. Only vectors with a lane outside the first range pay for the difference.
fn exponential(f: &Formula, x: &Expr, reduce: RangeReduction, normal: f64, extreme: f64) -> Expr {
    let usual = Formula::build(f.fuses, |f| {
        let (p, n) = reduce(f, x, 0.0);
        bits_as(&(bits_as(&p, Scalar::I32) + (n << 23)), Scalar::F32)
    });
    // Two factors, each with a float's bias, reach what one cannot.
    let careful = Formula::build(f.fuses, |f| {
        let x = f.bind(at_least(x, -extreme));
        let x = f.bind(at_most(&x, extreme));
        let (p, n) = reduce(f, &x, 254.0);
        // A product that underflows takes a hundred cycles on some CPUs, and masked scores are common.
        let p = unless(x.le(-extreme), 0.0, p);
        let half = f.bind((&n << 22) & (-1 << 23));
        p * bits_as(&half, Scalar::F32) * bits_as(&((n << 23) - half), Scalar::F32)
    });
    Expr::if_else(in_all_lanes(abs(x).le(normal)), usual, careful)
}

pub(super) fn exp(f: &mut Formula, x: &Expr) -> Expr {
    exponential(f, x, reduce_exp, 86.0, 104.0)
}

pub(super) fn exp2(f: &mut Formula, x: &Expr) -> Expr {
    exponential(f, x, reduce_exp2, 125.0, 151.0)
}

/// By `exp(-|x|)`, which cannot overflow.
pub(super) fn sigmoid(f: &mut Formula, x: &Expr) -> Expr {
    let negative = f.bind(-abs(x));
    let small = exp(f, &negative);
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
