//! The common functions in `f64`, mostly from Taylor series, whose terms are cheap beside a call for each lane.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::formula::{Formula, abs, at_least, at_most, bits_as, in_all_lanes, unless};
use super::logarithm::with_edges;
use crate::ir::{Expr, Math, Scalar};

/// Adding this to an `f64` of less than 2⁵¹ rounds it to an integer, held in the sum's low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
const BIAS: f64 = 1023.0;

/// Parts of ln 2 and of π. Each but the last has 32 bits, so its products with a count are exact.
const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const PI_PARTS: [f64; 4] = [
    3.141_592_653_468_251_2,
    1.215_420_101_260_793_2e-10,
    4.044_532_497_422_333e-21,
    1.695_685_532_073_78e-31,
];
/// The largest angle that those parts serve.
const LARGEST_ANGLE: f64 = 1e6;

fn factorial(n: u32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// `x - n whole`, where `whole` is the sum of `parts`.
fn remainder(f: &mut Formula, x: &Expr, n: &Expr, parts: &[f64]) -> Expr {
    f.bind(
        parts
            .iter()
            .fold(x.clone(), |r, part| f.mul_add(n, -part, r)),
    )
}

/// `exp(r) - 1`, for `r` within ±(ln 2)/2.
fn near_exp_m1(f: &mut Formula, r: &Expr) -> Expr {
    let terms: Vec<f64> = (2..=13).rev().map(|n| 1.0 / factorial(n)).collect();
    f.mul_add(&f.polynomial(r, &terms), r * r, r)
}

/// `x` as `n ln 2 + r`: a float whose low bits are `n + bias`, and `r`.
fn reduce(f: &mut Formula, x: &Expr, bias: f64) -> (Expr, Expr) {
    let rounded = f.bind(f.mul_add(x, LOG2_E, ROUNDER + bias));
    let n = f.bind(&rounded - (ROUNDER + bias));
    (rounded, remainder(f, x, &n, &LN_2_PARTS))
}

/// `exp(r) 2^n`, where `rounded` holds `n` with twice the bias. Two factors reach what one cannot.
///
/// Where it `vanishes` it is zero at once, since a product that underflows is slow.
fn scaled(f: &mut Formula, rounded: &Expr, r: &Expr, vanishes: Expr) -> Expr {
    let n = f.bind(bits_as(rounded, Scalar::I64));
    let half = f.bind((&n << 51) & (-1_i64 << 52));
    unless(vanishes, 0.0, near_exp_m1(f, r) + 1.0)
        * bits_as(&half, Scalar::F64)
        * bits_as(&((n << 52) - half), Scalar::F64)
}

fn within(f: &mut Formula, x: &Expr, limit: f64) -> Expr {
    let x = f.bind(at_least(x, -limit));
    f.bind(at_most(&x, limit))
}

pub(super) fn exp(f: &mut Formula, x: &Expr) -> Expr {
    let x = within(f, x, 750.0);
    let (rounded, r) = reduce(f, &x, 2.0 * BIAS);
    scaled(f, &rounded, &r, x.le(-750.0))
}

pub(super) fn exp2(f: &mut Formula, x: &Expr) -> Expr {
    let (x, rounder) = (within(f, x, 1080.0), ROUNDER + 2.0 * BIAS);
    let rounded = f.bind(&x + rounder);
    let r = f.bind((&x - (&rounded - rounder)) * LN_2);
    scaled(f, &rounded, &r, x.le(-1080.0))
}

/// By `exp(-|x|)`, which cannot overflow.
pub(super) fn sigmoid(f: &mut Formula, x: &Expr) -> Expr {
    let negative = f.bind(-abs(x));
    let small = exp(f, &negative);
    let small = f.bind(small);
    unless(x.ge(0.0), 1.0, small.clone()) / (small + 1.0)
}

pub(super) fn tanh(f: &mut Formula, x: &Expr) -> Expr {
    let twice = f.bind(abs(x) * 2.0);
    let twice = f.bind(at_most(&twice, 40.0));
    let (rounded, r) = reduce(f, &twice, BIAS);
    let power = f.bind(bits_as(
        &(bits_as(&rounded, Scalar::I64) << 52),
        Scalar::F64,
    ));
    let near = near_exp_m1(f, &r);
    let grown = f.bind(f.mul_add(&power, near, &power - 1.0));
    Expr::math(Math::Copysign, [&grown / (&grown + 2.0), x.clone()])
}

/// A Chebyshev fit of `erf(x) / x - 1` in `x²`, for `x` up to 1.
const ERF_NEAR: [f64; 12] = [
    -7.795898827002142e-10,
    1.3720064546777686e-08,
    -1.6208483801871705e-07,
    1.6447424703317362e-06,
    -1.492473690741966e-05,
    0.00012055294904839707,
    -0.0008548325975389692,
    0.0052239776071164225,
    -0.02686617064323777,
    0.11283791670945006,
    -0.37612638903183543,
    0.12837916709551256,
];
/// One of `(1 - erf(x)) exp(x²)` in `(x - 2) / (x + 2)`, from 1 to 6, past which `erf` rounds to 1.
const ERF_FAR: [f64; 15] = [
    3.917059299925389e-06,
    1.820143195975009e-06,
    -1.4067532694582058e-05,
    -2.7647305443610053e-05,
    2.754312818566672e-05,
    0.00017436697232946864,
    4.3554202452705896e-05,
    -0.0009819773208131022,
    -0.0008471431980760424,
    0.006997461747753573,
    0.00373289240349224,
    -0.07897858101585253,
    0.24165819424246987,
    -0.4271858474139579,
    0.25539567631050575,
];

pub(super) fn erf(f: &mut Formula, x: &Expr) -> Expr {
    let size = f.bind(abs(x));
    let size = f.bind(at_most(&size, 6.0));
    let square = f.bind(&size * &size);
    let near = f.mul_add(&f.polynomial(&square, &ERF_NEAR), &size, &size);
    let (rounded, r) = reduce(f, &-&square, BIAS);
    let power = bits_as(&(bits_as(&rounded, Scalar::I64) << 52), Scalar::F64);
    let ratio = f.bind((&size - 2.0) / (&size + 2.0));
    let tail = (near_exp_m1(f, &r) + 1.0) * power * f.polynomial(&ratio, &ERF_FAR);
    let value = Expr::select(size.ge(1.0), x.like(1) - tail, near);
    Expr::math(Math::Copysign, [value, x.clone()])
}

/// A positive and finite `x` as `2^e (1 + m)`, with `1 + m` between √½ and √2: `e`, `m` and `ln(1 + m) - m`.
fn split(f: &mut Formula, x: &Expr) -> [Expr; 3] {
    const WHOLE: f64 = (1u64 << 52) as f64;
    let [least, one, whole] = [FRAC_1_SQRT_2, 1.0, WHOLE].map(|value| value.to_bits() as i64);
    let is_subnormal = f.bind(x.lt(f64::MIN_POSITIVE));
    let normal = Expr::select(is_subnormal.clone(), x * WHOLE, x.clone());
    let shifted = f.bind(bits_as(&normal, Scalar::U64) + (one - least));
    // Few machines convert vectors of 64-bit integers, so the exponent is placed in a float's low bits.
    let e = f.bind(bits_as(&((&shifted >> 52) | whole), Scalar::F64) - (WHOLE + BIAS));
    let e = f.bind(Expr::select(is_subnormal, &e - 52.0, e));
    let m = f.bind(bits_as(&((shifted & ((1_i64 << 52) - 1)) + least), Scalar::F64) - 1.0);

    let s = f.bind(&m / (&m + 2.0));
    let square = f.bind(&s * &s);
    let terms: Vec<f64> = (1..=10).rev().map(|n| 2.0 / f64::from(2 * n + 1)).collect();
    let rest = s * f.mul_add(&f.polynomial(&square, &terms), square, -m.clone());
    [e, m, rest]
}

pub(super) fn ln(f: &mut Formula, x: &Expr) -> Expr {
    let [e, m, rest] = split(f, x);
    with_edges(
        x,
        f.mul_add(&e, LN_2_PARTS[0], f.mul_add(&e, LN_2_PARTS[1], rest) + m),
    )
}

pub(super) fn log2(f: &mut Formula, x: &Expr) -> Expr {
    let [e, m, rest] = split(f, x);
    with_edges(x, f.mul_add(&(rest + m), LOG2_E, e))
}

pub(super) fn sin(f: &mut Formula, x: &Expr) -> Expr {
    sine(f, x, Math::Sin, 0.0)
}

pub(super) fn cos(f: &mut Formula, x: &Expr) -> Expr {
    sine(f, x, Math::Cos, 0.5)
}

/// `sin(x + phase π)`. A vector with a huge angle calls `function` instead.
fn sine(f: &mut Formula, x: &Expr, function: Math, phase: f64) -> Expr {
    let usual = Formula::build(f.fuses, |f| {
        let rounded = f.bind(f.mul_add(x, FRAC_1_PI, phase) + ROUNDER);
        let n = f.bind(&rounded - ROUNDER - phase);
        let r = remainder(f, x, &n, &PI_PARTS);
        let square = f.bind(&r * &r);
        let sign = |n: u32| if n.is_multiple_of(2) { 1.0 } else { -1.0 };
        let terms: Vec<f64> = (0..=10)
            .rev()
            .map(|n| sign(n) / factorial(2 * n + 1))
            .collect();
        let value = bits_as(&(r * f.polynomial(&square, &terms)), Scalar::I64);
        bits_as(
            &(value ^ (bits_as(&rounded, Scalar::I64) << 63)),
            Scalar::F64,
        )
    });
    Expr::if_else(
        in_all_lanes(abs(x).le(LARGEST_ANGLE)),
        usual,
        Expr::math(function, [x.clone()]),
    )
}
