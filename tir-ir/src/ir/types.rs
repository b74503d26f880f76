//! Element types and vector types.

use std::fmt;

use easy_ext::ext;

use super::named_enum;

named_enum! {
    /// The types that a type parameter ranges over.
    TypeBound {
        Float = "Float",
        Integer = "Integer",
        /// Any float or integer.
        Numeric = "Numeric",
    }
}

/// The type of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the number types are Rust's own")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// A pointer that carries the extent of its allocation.
    Handle,
    /// The result of a call that returns nothing.
    Void,
    /// The function's type parameter at this position, until it is bound.
    Param(u8, TypeBound),
}

impl Scalar {
    /// The types that a buffer can hold.
    pub const ELEMENTS: &[Self] = {
        use Scalar::*;
        &[
            Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
        ]
    };

    /// Its name in Rust.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Handle => "Handle",
            Self::Void => "()",
            Self::Param(_, bound) => bound.name(),
        }
    }

    /// The element type that Rust calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ELEMENTS.iter().copied().find(|ty| ty.name() == name)
    }

    /// Its size in memory. Types that have none count as eight bytes.
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            _ => 8,
        }
    }

    /// Its size in memory, in bits.
    pub fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// Whether it is `i8` to `i64`.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is `u8` to `u64`.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether it is an integer type. `bool` is not.
    pub fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned() || matches!(self, Self::Param(_, TypeBound::Integer))
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        use Scalar::*;
        matches!(self, F16 | BF16 | F32 | F64 | Param(_, TypeBound::Float))
    }

    /// Whether it is `f16` or `bf16`, which are computed in `f32`.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether it has arithmetic.
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Bool | Self::Handle | Self::Void)
    }

    /// The least and greatest value of `bool` or of an integer type.
    pub fn int_range(self) -> Option<(i128, i128)> {
        let bits = self.bits();
        match self {
            Self::Bool => Some((0, 1)),
            _ if self.is_signed() => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ if self.is_unsigned() => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }
}

/// What only the compiler needs of [`Scalar`].
#[ext(ScalarExt)]
pub impl Scalar
where
    Self: Sized,
{
    /// The unsigned integer type of the same size.
    fn unsigned(self) -> Scalar {
        match self.bytes() {
            1 => Scalar::U8,
            2 => Scalar::U16,
            4 => Scalar::U32,
            _ => Scalar::U64,
        }
    }

    /// Short for [`DType::new`].
    fn x(self, lanes: u16) -> DType {
        DType::new(self, lanes)
    }
}

/// The type of an expression: a scalar, or a vector of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct DType {
    /// The type of each lane.
    pub scalar: Scalar,
    /// One for a scalar.
    pub lanes: u16,
}

impl DType {
    /// A vector of `lanes` elements. One lane is the scalar itself.
    pub const fn new(scalar: Scalar, lanes: u16) -> Self {
        Self { scalar, lanes }
    }

    /// Whether it has more than one lane.
    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    /// As many lanes of another type.
    pub fn with_scalar(self, scalar: Scalar) -> Self {
        scalar.x(self.lanes)
    }
}

impl From<Scalar> for DType {
    fn from(scalar: Scalar) -> Self {
        scalar.x(1)
    }
}

impl PartialEq<Scalar> for DType {
    fn eq(&self, scalar: &Scalar) -> bool {
        *self == scalar.x(1)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.scalar),
            lanes => write!(f, "{}x{lanes}", self.scalar),
        }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
