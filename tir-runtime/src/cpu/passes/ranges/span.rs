//! The least and greatest that an integer can be, and what arithmetic makes of that.

use tir_core::ir::{BinaryOp, Math, Scalar, UnaryOp};

use crate::cpu::ssa::Op;

/// Bounds on a number as its type reads it. Both are included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cpu::passes) struct Span {
    pub low: i128,
    pub high: i128,
}

impl Span {
    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// All of an integer type. Any other counts as a `bool`.
    pub fn of(scalar: Scalar) -> Self {
        let (low, high) = scalar.int_range().unwrap_or((0, 1));
        Self { low, high }
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn fits(self, scalar: Scalar) -> bool {
        self.is_within(Self::of(scalar))
    }

    /// Itself if it fits, and otherwise all that wrapping can give.
    pub fn wrapped(self, scalar: Scalar) -> Self {
        if self.fits(scalar) {
            self
        } else {
            Self::of(scalar)
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(
            self.low.saturating_add(other.low),
            self.high.saturating_add(other.high),
        )
    }

    pub fn negated(self) -> Self {
        Self::new(-self.high, -self.low)
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let ends = |by: i128| Some([self.low.checked_mul(by)?, self.high.checked_mul(by)?]);
        let ([a, b], [c, d]) = (ends(other.low)?, ends(other.high)?);
        Some(Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d)))
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is in both. Nothing is only in code that never runs, and there either will do.
    pub fn meet(self, other: Self) -> Self {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    /// What `op` gives before it wraps to `scalar`, from the span of each operand.
    pub fn after(op: &Op, scalar: Scalar, arg: impl Fn(usize) -> Self) -> Option<Self> {
        Some(match *op {
            Op::Binary(op) => return Self::binary(op, scalar, arg(0), arg(1)),
            Op::Unary(UnaryOp::Neg) => arg(0).negated(),
            Op::Select => arg(1).union(arg(2)),
            Op::Convert | Op::Reinterpret => arg(0),
            Op::Math(Math::Abs) => {
                let Self { low, high } = arg(0);
                Self::new(0, high.max(-low))
            }
            Op::Math(Math::CountOnes | Math::LeadingZeros | Math::TrailingZeros) => {
                Self::new(0, 64)
            }
            _ => return None,
        })
    }

    fn binary(op: BinaryOp, scalar: Scalar, a: Self, b: Self) -> Option<Self> {
        use BinaryOp::*;
        let shift = (b.low == b.high).then(|| b.low & i128::from(scalar.bits() - 1));
        let are_natural = a.low >= 0 && b.low >= 0;
        Some(match op {
            Add => a.plus(b),
            Sub => a.plus(b.negated()),
            Mul => a.times(b)?,
            Min => Self::new(a.low.min(b.low), a.high.min(b.high)),
            Max => Self::new(a.low.max(b.low), a.high.max(b.high)),
            Shl => a.times(Self::point(1 << shift?))?,
            Shr => match shift {
                Some(shift) => Self::new(a.low >> shift, a.high >> shift),
                None => a.union(Self::point(0)),
            },
            BitAnd => {
                let natural = [a, b].into_iter().filter(|span| span.low >= 0);
                Self::new(0, natural.map(|span| span.high).min()?)
            }
            BitOr | BitXor if are_natural => {
                let ones = (a.high.max(b.high) as u128 + 1).next_power_of_two() - 1;
                Self::new(0, ones as i128)
            }
            // A divisor is never zero.
            Div | FloorDiv if are_natural => {
                Self::new(a.low / b.high.max(1), a.high / b.low.max(1))
            }
            Div | FloorDiv if b.low >= 0 => a.union(Self::point(0)),
            Rem | FloorMod if are_natural => Self::new(0, a.high.min(b.high - 1).max(0)),
            FloorMod if b.low >= 0 => Self::new(0, (b.high - 1).max(0)),
            Rem if b.low >= 0 => Self::new(-b.high, b.high),
            _ => return None,
        })
    }
}
