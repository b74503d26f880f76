//! When two results count as the same.

use tir_core::ir::{Module, Number, PrimFunc, Scalar, structural_equal};

use crate::Outcome;

/// How far a float may be from the one that is wanted. Other numbers must be equal.
#[derive(Clone, Copy)]
pub enum Tolerance {
    /// The same bits, or both NaN.
    Bits,
    /// Within this part of the wanted value, or of 1 if that is more; or both NaN. The two zeros are equal.
    Relative(f64),
    /// Like `Relative`, but a NaN must have the same bits.
    RelativeSameNan(f64),
    /// Within a part, which depends on the type, of the array's largest finite value; or the same bits.
    OfLargest(fn(Scalar) -> f64),
}

impl Tolerance {
    /// The first position at which `found` is too far from `wanted`.
    #[track_caller]
    pub fn first_difference(self, found: &[Number], wanted: &[Number]) -> Option<usize> {
        assert_eq!(found.len(), wanted.len(), "the lengths differ");
        let magnitudes = wanted.iter().map(|number| number.to_float().abs());
        let largest = match self {
            Self::OfLargest(_) => magnitudes.filter(|it| it.is_finite()).fold(0.0, f64::max),
            _ => 0.0,
        };
        let is_close = |found: &Number, wanted: &Number| {
            let (x, y) = (found.to_float(), wanted.to_float());
            let are_nan = x.is_nan() && y.is_nan();
            let is_within = |part| x == y || (x - y).abs() <= part * y.abs().clamp(1.0, f64::MAX);
            match self {
                Self::Bits => are_nan,
                Self::Relative(part) => are_nan || is_within(part),
                Self::RelativeSameNan(part) => is_within(part),
                Self::OfLargest(part) => (x - y).abs() <= part(wanted.ty()) * largest,
            }
        };
        let differs = |(a, b): (&Number, &Number)| a != b && !(b.ty().is_float() && is_close(a, b));
        found.iter().zip(wanted).position(differs)
    }

    /// Says where two outcomes of `func` first differ, if they do.
    pub fn compare(self, func: &PrimFunc, found: &Outcome, wanted: &Outcome) -> Result<(), String> {
        let args = func.params.iter().zip(&found.0).zip(&wanted.0);
        let args = args.map(|((param, a), b)| (param.name(), a.numbers(), b.numbers()));
        let result = ("return", found.1.as_slice(), wanted.1.as_slice());
        for (name, found, wanted) in args.chain([result]) {
            if let Some(at) = self.first_difference(found, wanted) {
                let (a, b) = (found[at], wanted[at]);
                return Err(format!("element {at} of `{name}` is {a:?}, not {b:?}"));
            }
        }
        Ok(())
    }
}

/// Requires that two modules have the same structure.
#[track_caller]
pub fn assert_equal(found: &Module, wanted: &Module) {
    if let Err(difference) = structural_equal(found, wanted) {
        panic!("{difference}\nfound:\n{found}\nwanted:\n{wanted}");
    }
}
