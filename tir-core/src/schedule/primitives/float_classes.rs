//! Which classes of float an expression can give, whatever it reads.
//!
//! ```text
//! -inf - x          =>   -inf or NaN
//! exp(-inf - x)     =>   0.0 or NaN
//! ```
//!
//! An operation is run on samples of each class of its operands. Those that are followed are monotonic
//! within a class, and the samples include its ends, so they overflow and underflow wherever any value would.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, UnaryOp};

const POSITIVE: [f64; 3] = [f64::from_bits(1), 1.0, f64::MAX];

/// Some of NaN and, with either sign, zero, infinity and the numbers between.
#[derive(Clone, Copy)]
pub(super) struct Classes(u8);

impl Classes {
    const ALL: Self = Self(0x7f);

    pub fn of(expr: &Expr) -> Self {
        if let Some(number) = expr.as_number() {
            return Self::holding([number.to_float()]);
        }
        expr.descend(|| match expr.kind() {
            ExprKind::Cast(value) if value.scalar().is_float() => {
                Self::of(value).with(Self::holding([1.0]), |a, b| a * b)
            }
            ExprKind::Cast(_) => Self::holding([f64::NEG_INFINITY, -1.0, 0.0, 1.0, f64::INFINITY]),
            ExprKind::Unary(UnaryOp::Neg, value) => Self::of(value).map(|it| -it),
            ExprKind::Binary(op, a, b) => match op {
                BinaryOp::Add => Self::of(a).with(Self::of(b), |a, b| a + b),
                BinaryOp::Sub => Self::of(a).with(Self::of(b), |a, b| a - b),
                BinaryOp::Mul => Self::of(a).with(Self::of(b), |a, b| a * b),
                BinaryOp::Div => Self::of(a).with(Self::of(b), |a, b| a / b),
                _ => Self::ALL,
            },
            ExprKind::Math(function, args) => match function {
                Math::Exp | Math::Exp2 => Self::of(&args[0]).map(f64::exp),
                Math::Sqrt => Self::of(&args[0]).map(f64::sqrt),
                Math::Rsqrt => Self::of(&args[0]).map(|it| it.sqrt().recip()),
                _ => Self::ALL,
            },
            ExprKind::If(_, a, b) | ExprKind::Select(_, a, b) => {
                Self(Self::of(a).0 | Self::of(b).0)
            }
            _ => Self::ALL,
        })
    }

    /// Whether each is NaN or equal to `value`, which is zero or infinite.
    pub fn are_nan_or(self, value: f64) -> bool {
        self.samples().all(|it| it.is_nan() || it == value)
    }

    fn holding(values: impl IntoIterator<Item = f64>) -> Self {
        let bit = |value: f64| match value.abs() {
            size if size.is_nan() => 6,
            size => {
                let class = u8::from(size > 0.0) + u8::from(size.is_infinite());
                class + 3 * u8::from(value.is_sign_negative())
            }
        };
        Self(values.into_iter().fold(0, |all, it| all | 1 << bit(it)))
    }

    fn samples(self) -> impl Iterator<Item = f64> {
        let sizes = [0.0, f64::INFINITY, f64::NAN].into_iter().chain(POSITIVE);
        (sizes.flat_map(|size| [size, -size]))
            .filter(move |&it| Self::holding([it]).0 & self.0 != 0)
    }

    fn map(self, op: impl Fn(f64) -> f64) -> Self {
        Self::holding(self.samples().map(op))
    }

    fn with(self, other: Self, op: fn(f64, f64) -> f64) -> Self {
        Self::holding((self.samples()).flat_map(|a| other.samples().map(move |b| op(a, b))))
    }
}
