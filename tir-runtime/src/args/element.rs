//! The Rust types that buffers hold.

use half::{bf16, f16};
use tir_core::ir::{Number, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A type that a buffer can hold: `bool`, an integer of up to 64 bits, or a float.
pub trait Element: Copy + Default + Send + Sync + Into<Number> + sealed::Sealed + 'static {
    /// Its type in the IR.
    const SCALAR: Scalar;

    /// `number as Self`.
    fn from_number(number: Number) -> Self;
}

/// Any float or integer: a bound for a kernel's type parameter.
pub trait Numeric: Element {}

/// `f16`, `bf16`, `f32` or `f64`: a bound for a kernel's type parameter.
pub trait Float: Numeric {}

/// `i8` to `i64` or `u8` to `u64`: a bound for a kernel's type parameter.
pub trait Integer: Numeric {}

macro_rules! elements {
    ($($($ty:ty = $scalar:ident),+: $traits:tt |$bits:ident| $value:expr;)+) => {$($(
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            const SCALAR: Scalar = Scalar::$scalar;

            #[inline]
            fn from_number(number: Number) -> Self {
                let $bits = number.cast(Self::SCALAR).to_bits();
                $value
            }
        }

        elements!(@marks $ty: $traits);
    )+)+};
    (@marks $ty:ty: [$($mark:ident),*]) => { $(impl $mark for $ty {})* };
}

elements! {
    bool = Bool: [] |bits| bits != 0;
    i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32: [Numeric, Integer] |bits| bits as Self;
    u64 = U64: [Numeric, Integer] |bits| bits;
    f16 = F16, bf16 = BF16, f32 = F32: [Numeric, Float] |bits| Self::from_bits(bits as _);
    f64 = F64: [Numeric, Float] |bits| Self::from_bits(bits);
}
