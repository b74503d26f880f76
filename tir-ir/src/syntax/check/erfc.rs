//! The complementary error function, from operations that vectorise. `1 - erf(x)` would lose the tail.
//!
//! ```text
//! erfc(x) = (1 + p((x - k) / (x + k))) / (1 + 2x) * exp(-x²)   for x ≥ 0, and erfc(-x) = 2 - erfc(x)
//! ```
//!
//! The factor in front of the exponential is smooth and near 1 over the whole range, so one polynomial serves.

use super::Checker;
use crate::ir::{Expr, Math, Scalar};

/// A Chebyshev fit of `p`, for `x` up to where `erfc` rounds to zero.
struct Fit {
    k: f64,
    limit: f64,
    /// From the highest power down.
    coefficients: &'static [f64],
}

const SINGLE: Fit = Fit {
    k: 2.0,
    limit: 10.1,
    coefficients: &[
        -0.000423322257,
        -0.0012623772,
        0.00132829174,
        0.00866313716,
        -0.00806145042,
        -0.0542140764,
        0.16405506,
        -0.166030427,
        -0.0927639562,
        0.276978377,
    ],
};

const DOUBLE: Fit = Fit {
    k: 4.0,
    limit: 27.3,
    coefficients: &[
        -8.827824139476265e-09,
        -9.229782964906567e-09,
        1.018155763923159e-07,
        5.829586025103651e-08,
        -8.190803148450041e-07,
        3.104608870181641e-07,
        5.707283228489271e-06,
        -1.12323425606321e-05,
        -2.4398917153665706e-05,
        0.00015062573837285406,
        -0.00019925657847632148,
        -0.0007577743135517262,
        0.005031969925454691,
        -0.01619773389628393,
        0.03716751554600587,
        -0.0663303658271374,
        0.09373283499772478,
        -0.10103906603559304,
        0.06809705425471074,
        0.015379652102606434,
        -0.13962111684056264,
        0.23299511862555256,
    ],
};

impl Checker<'_, '_> {
    pub(super) fn erfc(&mut self, value: &Expr) -> Expr {
        let (fit, ty) = match value.scalar() {
            Scalar::F16 | Scalar::BF16 | Scalar::F32 => (SINGLE, Scalar::F32),
            _ => (DOUBLE, Scalar::F64),
        };
        let x = self.define("x", &value.cast(ty));
        let number = |value: f64| Expr::float(value, x.dtype());
        let fma = |a: &Expr, b: &Expr, c: Expr| Expr::math(Math::Fma, [a.clone(), b.clone(), c]);
        // Unlike `min`, it keeps a NaN.
        let size = Expr::math(Math::Abs, [x.clone()]);
        let size = Expr::select(size.gt(number(fit.limit)), number(fit.limit), size);
        let size = self.define("size", &size);
        let ratio = (&size - number(fit.k)) / (&size + number(fit.k));
        let ratio = self.define("ratio", &ratio);
        let step = |so_far: Expr, next: &f64| fma(&so_far, &ratio, number(*next));
        let p = fit.coefficients[1..]
            .iter()
            .fold(number(fit.coefficients[0]), step);
        let factor = (p + number(1.0)) / fma(&size, &number(2.0), number(1.0));
        let factor = self.define("factor", &factor);
        // The exponential would magnify the rounding of the square, so that is made good.
        let square = self.define("square", &(&size * &size));
        let lost = fma(&-&size, &size, square.clone());
        let tail = fma(&factor, &lost, factor.clone()) * Expr::math(Math::Exp, [-square]);
        let tail = self.define("tail", &tail);
        Expr::select(x.lt(number(0.0)), number(2.0) - &tail, tail).cast(value.scalar())
    }
}
