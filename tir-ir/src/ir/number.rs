//! Scalar values and their arithmetic: the one definition, for the interpreter and constant folding.

use std::fmt;

use half::{bf16, f16};

use easy_ext::ext;

use super::{BinaryOp, Math, Scalar, UnaryOp};
use crate::ext::*;

/// A value of one of the element types. `==` compares the type and the bits.
///
/// ```
/// # use tir_ir as tir;
/// use tir::ir::{Number, Scalar};
///
/// assert_eq!(Number::from(300.5_f32).cast(Scalar::U8), Number::from(255_u8));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Number {
    ty: Scalar,
    bits: u64,
}

/// Why an integer division has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DivisionError {
    /// The divisor is zero.
    ByZero,
    /// The least value of the type was divided by -1.
    Overflow,
}

impl Number {
    /// The value whose representation is the low bits of `bits`.
    pub fn from_bits(bits: u64, ty: Scalar) -> Self {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        Self {
            ty,
            bits: if ty == Scalar::Bool {
                (bits != 0).into()
            } else {
                bits
            },
        }
    }

    /// `value as ty`.
    pub fn from_int(value: i128, ty: Scalar) -> Self {
        match ty {
            Scalar::Bool => (value != 0).into(),
            Scalar::F32 => (value as f32).into(),
            _ if ty.is_float() => Self::from_float(value as f64, ty),
            _ => Self::from_bits(value as u64, ty),
        }
    }

    /// `value as ty`. The half-precision types round by way of `f32`, as hardware does.
    pub fn from_float(value: f64, ty: Scalar) -> Self {
        match (ty, ty.int_range()) {
            (Scalar::Bool, _) => (value != 0.0).into(),
            (Scalar::F16, _) => f16::from_f32(value as f32).into(),
            (Scalar::BF16, _) => bf16::from_f32(value as f32).into(),
            (Scalar::F32, _) => (value as f32).into(),
            (_, Some((min, max))) => Self::from_int((value as i128).clamp(min, max), ty),
            (_, None) => Self {
                ty,
                bits: value.to_bits(),
            },
        }
    }

    /// Its type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// Its representation, extended with zeros.
    pub fn to_bits(self) -> u64 {
        self.bits
    }

    /// `self as i128`.
    pub fn to_int(self) -> i128 {
        let unused = 64 - self.ty.bits();
        match self.ty {
            ty if ty.is_signed() => ((self.bits << unused) as i64 >> unused).into(),
            ty if ty.is_float() => self.to_float() as i128,
            _ => self.bits.into(),
        }
    }

    /// `self as f64`.
    pub fn to_float(self) -> f64 {
        match self.ty {
            Scalar::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Scalar::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            ty if ty.is_float() => f64::from_bits(self.bits),
            _ => self.to_int() as f64,
        }
    }

    /// `self as ty`.
    #[must_use]
    pub fn cast(self, ty: Scalar) -> Self {
        match self.ty {
            from if from == ty => self,
            from if from.is_float() => Self::from_float(self.to_float(), ty),
            _ => Self::from_int(self.to_int(), ty),
        }
    }

    // One operation in `f64` and then a rounding is exact for every narrower type.
    fn float_binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let (a, b) = (self.to_float(), other.to_float());
        let rounded = |value| Self::from_float(value, self.ty).to_float();
        let value = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Rem => a % b,
            FloorDiv => rounded(a / b).floor(),
            FloorMod => a - rounded(rounded(a / b).floor() * b),
            Min => a.min(b),
            Max => a.max(b),
            _ => return compare(op, a, b),
        };
        Self::from_float(value, self.ty)
    }

    fn sign_bit(self) -> u64 {
        1 << (self.ty.bits() - 1)
    }
}

/// What only the compiler needs of [`Number`].
#[ext(NumberExt)]
pub impl Number
where
    Self: Sized,
{
    /// Its representation, extended by the sign if it is a signed integer.
    #[inline]
    fn to_slot(self) -> i64 {
        if self.ty.is_signed() {
            self.to_int() as i64
        } else {
            self.bits as i64
        }
    }

    /// `op self`.
    fn unary(self, op: UnaryOp) -> Self {
        match op {
            UnaryOp::Neg if self.ty.is_float() => Self {
                bits: self.bits ^ self.sign_bit(),
                ..self
            },
            UnaryOp::Neg => Self::from_int(-self.to_int(), self.ty),
            UnaryOp::Not if self.ty == Scalar::Bool => (self.bits == 0).into(),
            UnaryOp::Not => Self::from_bits(!self.bits, self.ty),
        }
    }

    /// `self op other`, for two values of one type.
    fn binary(self, op: BinaryOp, other: Self) -> Result<Self, DivisionError> {
        use BinaryOp::*;
        if self.ty.is_float() {
            return Ok(self.float_binary(op, other));
        }
        let (a, b) = (self.to_int(), other.to_int());
        if op.is_division() && b == 0 {
            return Err(DivisionError::ByZero);
        }
        if op.is_division() && b == -1 && self.bits == self.sign_bit() {
            return Err(DivisionError::Overflow);
        }
        let rounds_up = || a % b != 0 && (a < 0) != (b < 0);
        let shift = b as u32 % self.ty.bits();
        let value = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a.wrapping_mul(b),
            Div => a / b,
            Rem => a % b,
            FloorDiv => a / b - i128::from(rounds_up()),
            FloorMod => a % b + if rounds_up() { b } else { 0 },
            Min => a.min(b),
            Max => a.max(b),
            And | BitAnd => a & b,
            Or | BitOr => a | b,
            BitXor => a ^ b,
            Shl => a << shift,
            Shr => a >> shift,
            Eq | Ne | Lt | Le | Gt | Ge => return Ok(compare(op, a, b)),
        };
        Ok(Self::from_int(value, self.ty))
    }

    /// `function(args…)`, or `None` if it does not take such operands.
    fn math(function: Math, args: &[Self]) -> Option<Self> {
        let first = *args.first().filter(|_| args.len() == function.arity())?;
        let (ty, sign) = (first.ty, first.sign_bit());
        let bits = |n: usize| args[n].bits;
        let int = |value: i128| Some(Self::from_int(value, ty));
        let saturated = |value: i128| {
            ty.int_range()
                .and_then(|(min, max)| int(value.clamp(min, max)))
        };
        match function {
            Math::Abs if ty.is_int() => int(first.to_int().abs()),
            Math::Abs => Some(Self {
                ty,
                bits: first.bits & !sign,
            }),
            Math::Copysign => Some(Self {
                ty,
                bits: first.bits & !sign | bits(1) & sign,
            }),
            Math::CountOnes => int(first.bits.count_ones().into()),
            Math::LeadingZeros => int((first.bits.leading_zeros() - (64 - ty.bits())).into()),
            Math::TrailingZeros => int(first.bits.trailing_zeros().min(ty.bits()).into()),
            Math::SaturatingAdd => saturated(first.to_int() + args[1].to_int()),
            Math::SaturatingSub => saturated(first.to_int() - args[1].to_int()),
            Math::DotU8I8 => {
                let product =
                    |at| i128::from((bits(1) >> at) as u8) * i128::from((bits(2) >> at) as i8);
                int(first.to_int() + [0, 8, 16, 24].map(product).iter().sum::<i128>())
            }
            Math::DotBf16 => {
                let half = |n, at: u32| bf16::from_bits((bits(n) >> at) as u16).to_f32();
                let add = |sum, at| libm::fmaf(half(1, at), half(2, at), sum);
                Some(
                    [16, 0]
                        .into_iter()
                        .fold(first.to_float() as f32, add)
                        .into(),
                )
            }
            Math::IsNan => Some(first.to_float().is_nan().into()),
            Math::IsInfinite => Some(first.to_float().is_infinite().into()),
            Math::IsFinite => Some(first.to_float().is_finite().into()),
            Math::Fma if ty != Scalar::F64 => {
                let [a, b, c] = [0, 1, 2].map(|n| args[n].to_float() as f32);
                Some(Self::from(libm::fmaf(a, b, c)).cast(ty))
            }
            _ => Some(Self::from_float(
                float_math(function, |n| args[n].to_float())?,
                ty,
            )),
        }
    }
}

fn compare<T: PartialOrd>(op: BinaryOp, a: T, b: T) -> Number {
    Number::from(match op {
        BinaryOp::Eq => a == b,
        BinaryOp::Lt => a < b,
        BinaryOp::Le => a <= b,
        BinaryOp::Gt => a > b,
        BinaryOp::Ge => a >= b,
        _ => a != b,
    })
}

/// By the `libm` crate, since each platform's own library has other last bits, and some are plainly wrong.
fn float_math(function: Math, arg: impl Fn(usize) -> f64) -> Option<f64> {
    let x = arg(0);
    Some(match function {
        Math::Sqrt => x.sqrt(),
        Math::Rsqrt => x.sqrt().recip(),
        Math::Cbrt => libm::cbrt(x),
        Math::Exp => libm::exp(x),
        Math::Exp2 => libm::exp2(x),
        Math::ExpM1 => libm::expm1(x),
        Math::Ln => libm::log(x),
        Math::Ln1p => libm::log1p(x),
        Math::Log2 => libm::log2(x),
        Math::Log10 => libm::log10(x),
        // The other form overflows while the result is still above zero.
        Math::Sigmoid if x < 0.0 => libm::exp(x) / (1.0 + libm::exp(x)),
        Math::Sigmoid => (1.0 + libm::exp(-x)).recip(),
        Math::Erf => libm::erf(x),
        Math::Sin => libm::sin(x),
        Math::Cos => libm::cos(x),
        Math::Tan => libm::tan(x),
        Math::Asin => libm::asin(x),
        Math::Acos => libm::acos(x),
        Math::Atan => libm::atan(x),
        Math::Sinh => libm::sinh(x),
        Math::Cosh => libm::cosh(x),
        Math::Tanh => libm::tanh(x),
        Math::Asinh => libm::asinh(x),
        Math::Acosh => libm::acosh(x),
        Math::Atanh => libm::atanh(x),
        Math::Floor => x.floor(),
        Math::Ceil => x.ceil(),
        Math::Trunc => x.trunc(),
        Math::Round => libm::round(x),
        Math::RoundEven => x.round_ties_even(),
        Math::Pow => libm::pow(x, arg(1)),
        Math::Atan2 => libm::atan2(x, arg(1)),
        Math::Hypot => libm::hypot(x, arg(1)),
        Math::Fma => libm::fma(x, arg(1), arg(2)),
        _ => return None,
    })
}

macro_rules! conversions {
    ($($($from:ty = $ty:ident),+: |$value:ident| $bits:expr;)+) => {$($(
        impl From<$from> for Number {
            #[inline]
            fn from($value: $from) -> Self {
                Self { ty: Scalar::$ty, bits: $bits }
            }
        }
    )+)+};
}
conversions! {
    bool = Bool, u8 = U8, u16 = U16, u32 = U32: |value| value.into();
    u64 = U64: |value| value;
    i8 = I8, i16 = I16, i32 = I32: |value| value.cast_unsigned().into();
    i64 = I64: |value| value.cast_unsigned();
    usize = I64, isize = I64: |value| value as u64;
    f16 = F16, bf16 = BF16, f32 = F32: |value| value.to_bits().into();
    f64 = F64: |value| value.to_bits();
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Scalar::Bool => write!(f, "{}", self.bits != 0),
            Scalar::F64 => write!(f, "{:?}", self.to_float()),
            ty if ty.is_float() => write!(f, "{:?}", self.to_float() as f32),
            _ => write!(f, "{}", self.to_int()),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.ty)
    }
}
