//! The least and greatest that an integer can be, and what arithmetic makes of that.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, Scalar, UnaryOp};

/// Bounds on a number as its type reads it. Both are included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// The least.
    pub low: i128,
    /// The greatest.
    pub high: i128,
}

impl Span {
    /// From `low` to `high`.
    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    /// Just `value`.
    pub const fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    /// All of an integer type. Any other counts as a `bool`.
    pub fn of(scalar: Scalar) -> Self {
        let (low, high) = scalar.int_range().unwrap_or((0, 1));
        Self { low, high }
    }

    /// What the integer `value` can be by its types alone, unless it is too large to go through.
    pub fn by_types(value: &Expr) -> Option<Self> {
        const MOST_NODES: usize = 256;
        fn span(expr: &Expr) -> Span {
            let operands = expr.descend(|| Vec::from_iter(expr.operands().into_iter().map(span)));
            Span::of_expr(expr, &operands)
        }
        (value.scalar().is_int() && value.nodes() <= MOST_NODES).then(|| span(value))
    }

    /// Whether `other` has all of it.
    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// Whether `scalar` holds all of it.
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

    /// Of a sum.
    pub fn plus(self, other: Self) -> Self {
        Self::new(
            self.low.saturating_add(other.low),
            self.high.saturating_add(other.high),
        )
    }

    /// Of a negation.
    pub fn negated(self) -> Self {
        Self::new(-self.high, -self.low)
    }

    /// Of a product, unless that is too large to tell.
    pub fn times(self, other: Self) -> Option<Self> {
        let ends = |by: i128| Some([self.low.checked_mul(by)?, self.high.checked_mul(by)?]);
        let ([a, b], [c, d]) = (ends(other.low)?, ends(other.high)?);
        Some(Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d)))
    }

    /// The least that has both.
    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is in both. Nothing is only in code that never runs, and there either will do.
    pub fn meet(self, other: Self) -> Self {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        if both.low <= both.high { both } else { self }
    }

    /// The fewest bytes that hold it, signed or not.
    pub fn bytes(self) -> usize {
        use Scalar::*;
        let mut types = [U8, I8, U16, I16, U32, I32].into_iter();
        types.find(|&it| self.fits(it)).map_or(8, Scalar::bytes)
    }

    /// That of `expr`, from those of its `operands`. A name or a load may be anything of its type.
    pub fn of_expr(expr: &Expr, operands: &[Self]) -> Self {
        let (scalar, all) = (expr.scalar(), Self::of(expr.scalar()));
        let span = match (expr.kind(), operands) {
            _ if !scalar.is_int() => None,
            _ if let Some(number) = expr.as_number() => Some(Self::point(number.to_int())),
            // Index arithmetic does not wrap, so an operand may lie beyond its type.
            _ if expr.is_index() && operands.iter().any(|it| it.low != it.high) => None,
            (ExprKind::Cast(value), &[a]) if !value.scalar().is_float() => Some(a),
            (ExprKind::Unary(UnaryOp::Neg, _), &[a]) => Some(a.negated()),
            (ExprKind::Math(math, _), _) => Self::math(*math, scalar, |at| operands[at]),
            (ExprKind::Select(..) | ExprKind::If(..), &[_, a, b]) => Some(a.union(b)),
            (ExprKind::Binary(op, x, y), &[a, b]) => {
                Self::binary(*op, scalar, a, b).map(|span| match (op, x.kind(), y.kind()) {
                    // As in `abs_diff`.
                    (
                        BinaryOp::Sub,
                        ExprKind::Binary(BinaryOp::Max, p, q),
                        ExprKind::Binary(BinaryOp::Min, r, s),
                    ) if (p, q) == (r, s) => Self::new(0, span.high),
                    _ => span,
                })
            }
            _ => None,
        };
        span.map_or(all, |span| span.wrapped(scalar))
    }

    /// What `math` gives on integers of type `scalar`, before it wraps.
    pub fn math(math: Math, scalar: Scalar, arg: impl Fn(usize) -> Self) -> Option<Self> {
        let all = Self::of(scalar);
        let saturated = |it: Self| {
            Self::new(
                it.low.clamp(all.low, all.high),
                it.high.clamp(all.low, all.high),
            )
        };
        Some(match math {
            Math::Abs => Self::new(0, arg(0).high.max(-arg(0).low)),
            Math::CountOnes | Math::LeadingZeros | Math::TrailingZeros => {
                Self::new(0, scalar.bits().into())
            }
            Math::SaturatingAdd => saturated(arg(0).plus(arg(1))),
            Math::SaturatingSub => saturated(arg(0).plus(arg(1).negated())),
            _ => return None,
        })
    }

    /// What `op` gives on integers of type `scalar`, before it wraps.
    pub fn binary(op: BinaryOp, scalar: Scalar, a: Self, b: Self) -> Option<Self> {
        use BinaryOp::*;
        let shift = (b.low == b.high).then(|| b.low & i128::from(scalar.bits() - 1));
        let are_natural = a.low >= 0 && b.low >= 0;
        Some(match op {
            Add => a.plus(b),
            Sub => a.plus(b.negated()),
            Mul => a.times(b)?,
            Min => Self::new(a.low.min(b.low), a.high.min(b.high)),
            Max => Self::new(a.low.max(b.low), a.high.max(b.high)),
            Shl if b.is_within(Self::new(0, i128::from(scalar.bits()) - 1)) => {
                a.times(Self::new(1 << b.low, 1 << b.high))?
            }
            Shl => a.times(Self::point(1 << shift?))?,
            Shr => match shift {
                Some(shift) => Self::new(a.low >> shift, a.high >> shift),
                None => a.union(Self::point(0)),
            },
            BitAnd if a.low >= 0 || b.low >= 0 => {
                let natural = [a, b].into_iter().filter(|span| span.low >= 0);
                Self::new(0, natural.map(|span| span.high).min()?)
            }
            BitOr | BitXor if are_natural => {
                let ones = (a.high.max(b.high) as u128 + 1).next_power_of_two() - 1;
                Self::new(0, ones as i128)
            }
            BitAnd | BitOr | BitXor => {
                let both = a.union(b);
                let top = ((-both.low).max(both.high + 1) as u128).next_power_of_two() as i128;
                Self::new(-top, top - 1)
            }
            // A divisor is never zero.
            Div | FloorDiv if are_natural => {
                Self::new(a.low / b.high.max(1), a.high / b.low.max(1))
            }
            Div | FloorDiv if b.low >= 0 => {
                let by = b.low.max(1);
                Self::new(a.low.min(0).div_euclid(by), a.high.max(0) / by)
            }
            Rem | FloorMod if are_natural => Self::new(0, a.high.min(b.high - 1).max(0)),
            FloorMod if b.low >= 0 => Self::new(0, (b.high - 1).max(0)),
            Rem if b.low >= 0 => Self::new(-b.high, b.high),
            _ => return None,
        })
    }
}
