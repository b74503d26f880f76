//! `sin` and `cos` in `f32`.
//!
//! Each writes `|x|` as `n π/2 + r`, with `r` within ±π/4. Large arguments take a longer path, which
//! runs only for the vectors that hold one.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::formula::{Formula, ROUNDER, abs, bits_as, flip_sign, in_all_lanes, unless};
use crate::ir::{Expr, Scalar};

/// `(sin(r) / r - 1) / r²`, in `r²`.
const SIN: [f64; 3] = [-1.9506797e-4, 0.008332102, -0.16666654];
/// `cos(r)`, in `r²`.
const COS: [f64; 5] = [2.4430088e-5, -0.0013887298, 0.041666646, -0.5, 1.0];

/// Parts of π/2, and the largest argument that they serve, when products are not rounded.
const FUSED_PARTS: (&[f64], f64) = (&[FRAC_PI_2, -4.371139e-8, -1.7151245e-15], 100_000.0);
/// The same when they are: each part but the last has eleven bits.
const SHORT_PARTS: (&[f64], f64) = (
    &[1.5703125, 4.837513e-4, 7.5495336e-8, 2.563344e-12],
    8192.0,
);

/// The bits of 2/π, after a word of zeros.
const TWO_OVER_PI: [u32; 8] = [
    0,
    0xa2f9_836e,
    0x4e44_1529,
    0xfc27_57d1,
    0xf534_ddc0,
    0xdb62_9599,
    0x3c43_9041,
    0xfe51_63ab,
];

pub(super) fn sin(f: &mut Formula, x: &Expr) -> Expr {
    flip_sign(&sine_of_size(f, x, 0), &bits_as(x, Scalar::I32))
}

pub(super) fn cos(f: &mut Formula, x: &Expr) -> Expr {
    sine_of_size(f, x, 1)
}

/// `sin(|x| + quarters π/2)`.
fn sine_of_size(f: &mut Formula, x: &Expr, quarters: i64) -> Expr {
    let (parts, limit) = if f.fuses { FUSED_PARTS } else { SHORT_PARTS };
    let size = f.bind(abs(x));
    let rounded = f.bind(f.mul_add(&size, FRAC_2_PI, ROUNDER));
    let n = f.bind(&rounded - ROUNDER);
    let r = parts
        .iter()
        .fold(size.clone(), |r, part| f.mul_add(&n, -part, r));
    let usual = in_quadrant(f, bits_as(&rounded, Scalar::I32) + quarters, r);
    let (usual, is_large) = (f.bind(usual), f.bind(size.gt(limit)));
    let careful = Formula::build(f.fuses, |f| {
        let (n, r) = reduce_exactly(f, &size);
        let large = unless(
            size.equals(f64::INFINITY),
            f64::NAN,
            in_quadrant(f, n + quarters, r),
        );
        Expr::select(is_large.clone(), large, usual.clone())
    });
    Expr::if_else(in_all_lanes(!is_large), usual, careful)
}

/// `sin(n π/2 + r)`.
fn in_quadrant(f: &mut Formula, n: Expr, r: Expr) -> Expr {
    let (n, r) = (f.bind(n), f.bind(r));
    let square = f.bind(&r * &r);
    let sine = f.mul_add(&(f.polynomial(&square, &SIN) * &square), &r, &r);
    let value = Expr::select((&n & 1).equals(0), sine, f.polynomial(&square, &COS));
    flip_sign(&value, &(n << 30))
}

/// Payne and Hanek's reduction: multiplies the mantissa by the 96 bits of 2/π that decide the last
/// two bits of `n` and the 62 after the point. It needs only 32-bit lanes.
fn reduce_exactly(f: &mut Formula, size: &Expr) -> (Expr, Expr) {
    let bits = f.bind(bits_as(size, Scalar::U32));
    let mantissa = f.bind(&bits & ((1 << 23) - 1) | (1 << 23));
    let first_bit = f.bind((bits >> 23) - 120);
    let (first_word, shift) = (f.bind(&first_bit >> 5), f.bind(first_bit & 31));
    let words = [0, 1, 2, 3].map(|word| {
        let entry = |first: usize| first_word.like(TWO_OVER_PI[first + word].into());
        let chosen = (1..5).fold(entry(0), |other, first| {
            Expr::select(first_word.equals(first as i64), entry(first), other)
        });
        f.bind(chosen)
    });
    let [high, middle, low] =
        [0, 1, 2].map(|at| f.bind(&words[at] << &shift | &words[at + 1] >> 1 >> (&shift ^ 31)));

    let partial = f.bind(&mantissa * &middle);
    let fraction = f.bind(&partial + high_product(&mantissa, &low));
    // The fraction is read as signed below, which borrows from the word above it.
    let carries = fraction.lt(partial).cast(Scalar::U32) + (&fraction >> 31);
    let whole = f.bind(&mantissa * high + high_product(&mantissa, &middle) + carries);
    let n = f.bind((&whole + (1 << 29)) >> 30);
    let rest = f.bind(bits_as(&(whole - (&n << 30)), Scalar::I32));

    // The coarse part has few enough bits for its product with the first part of π/2 to be exact.
    let coarse = f.bind((&rest + (1 << 14)) & (-1 << 15));
    let fine = (rest - &coarse).cast(Scalar::F32);
    let fine = f.mul_add(
        &bits_as(&fraction, Scalar::I32).cast(Scalar::F32),
        0.5f64.powi(32),
        fine,
    );
    let (coarse, unit, first_part) = (
        f.bind(coarse.cast(Scalar::F32)),
        0.5f64.powi(30),
        SHORT_PARTS.0[0],
    );
    let small = f.mul_add(
        &fine,
        FRAC_PI_2 * unit,
        &coarse * ((FRAC_PI_2 - first_part) * unit),
    );
    (
        bits_as(&n, Scalar::I32),
        f.mul_add(&coarse, first_part * unit, small),
    )
}

/// `(a * b) >> 32`, for an `a` of 24 bits.
fn high_product(a: &Expr, b: &Expr) -> Expr {
    let byte = |at: i64| a * (b >> at & 0xff);
    [8, 16, 24]
        .into_iter()
        .fold(byte(0), |carry, at| byte(at) + (carry >> 8))
        >> 8
}
