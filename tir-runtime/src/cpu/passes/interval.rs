//! What a float can be, so that minima, maxima and casts need not allow for everything.
//!
//! ```text
//! (byte as f32) * 0.5 + 1.0   =>   never NaN, and within a little of 1.0..=128.5
//! ```
//!
//! Rounding is monotonic, so bounds that are rounded outwards to `f32` hold for both widths. Only
//! finite addends, and finite factors other than zero, are followed: those cannot make a NaN, even of
//! an infinity.

use rustc_hash::FxHashSet;
use tir_core::ir::{BinaryOp, Math};

use crate::cpu::ssa::{Function, Inst, Op, Value};

/// How far back the operands of a value are followed.
const DEPTH: u32 = 6;

/// The bounds of a float that is never NaN.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    const ANY: Self = Self {
        low: f64::NEG_INFINITY,
        high: f64::INFINITY,
    };

    /// `None` if it may be NaN.
    pub fn of(function: &Function, value: Value, never_nan: &FxHashSet<Value>) -> Option<Self> {
        Self::within(function, value, never_nan, DEPTH)
    }

    fn within(
        function: &Function,
        value: Value,
        never_nan: &FxHashSet<Value>,
        depth: u32,
    ) -> Option<Self> {
        let Inst { op, args, .. } = &function[value];
        let arg = |n: usize| Self::within(function, args[n], never_nan, depth.checked_sub(1)?);
        let finite =
            |n: usize| Some(function.number(args[n])?.to_float()).filter(|x| x.is_finite());
        let factor = |n: usize| finite(n).filter(|&x| x != 0.0);
        let derived = || match op {
            Op::Constant(number) => Some(number.to_float())
                .filter(|x| !x.is_nan())
                .map(|x| Self { low: x, high: x }),
            Op::Splat | Op::Extract(_) => arg(0),
            Op::Shuffle(_) if args[0] == args[1] => arg(0),
            Op::Convert => function[args[0]]
                .ty
                .scalar
                .int_range()
                .map(|(low, high)| Self::around(low as f64, high as f64)),
            Op::PickLess => {
                let (second, first) = (arg(1)?, arg(0).unwrap_or(Self::ANY));
                Some(Self {
                    low: first.low.min(second.low),
                    high: first.high.min(second.high),
                })
            }
            Op::PickGreater => {
                let (second, first) = (arg(1)?, arg(0).unwrap_or(Self::ANY));
                Some(Self {
                    low: first.low.max(second.low),
                    high: first.high.max(second.high),
                })
            }
            // Each ignores a NaN, and is then its other operand.
            Op::Binary(op @ (BinaryOp::Min | BinaryOp::Max)) | Op::Extremum(op) => {
                let pick = if *op == BinaryOp::Min {
                    f64::min
                } else {
                    f64::max
                };
                let (known, other) = match (arg(0), arg(1)) {
                    (Some(a), Some(b)) => (a, b),
                    (a, b) => (a.or(b)?, Self::ANY),
                };
                Some(Self {
                    low: pick(known.low, other.low),
                    high: pick(known.high, other.high),
                })
            }
            Op::Binary(BinaryOp::Mul) => Some(arg(0)?.affine(factor(1)?, 0.0)),
            Op::Binary(BinaryOp::Add) => Some(arg(0)?.affine(1.0, finite(1)?)),
            Op::Binary(BinaryOp::Sub) => Some(arg(0)?.affine(1.0, -finite(1)?)),
            Op::Math(Math::Fma) => Some(arg(0)?.affine(factor(1)?, finite(2)?)),
            Op::Math(Math::Floor | Math::Ceil | Math::Trunc | Math::RoundEven) => {
                arg(0).map(|x| Self {
                    low: x.low.floor(),
                    high: x.high.ceil(),
                })
            }
            _ => None,
        };
        derived().or_else(|| never_nan.contains(&value).then_some(Self::ANY))
    }

    fn affine(self, factor: f64, addend: f64) -> Self {
        let [a, b] = [self.low, self.high].map(|x| x.mul_add(factor, addend));
        Self::around(a.min(b), a.max(b))
    }

    /// Bounds that allow for rounding to `f32`, and for its overflow.
    fn around(low: f64, high: f64) -> Self {
        Self {
            low: (low as f32).next_down().into(),
            high: (high as f32).next_up().into(),
        }
    }
}
