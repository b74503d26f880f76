//! The Rust types that buffers hold.

use half::{bf16, f16};
use tir_core::ir::{Number, Scalar};

mod sealed {
    pub trait Sealed {
        /// Its bits, extended by the sign if it is a signed integer.
        fn to_slot(self) -> u64;

        /// The value in the low bits of `slot`.
        fn from_slot(slot: u64) -> Self;
    }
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
    ($($($ty:ty = $scalar:ident),+: $traits:tt |$this:ident| $slot:expr, |$bits:ident| $value:expr;)+) => {$($(
        impl sealed::Sealed for $ty {
            #[inline(always)]
            fn to_slot(self) -> u64 {
                let $this = self;
                $slot
            }

            #[inline(always)]
            fn from_slot($bits: u64) -> Self {
                $value
            }
        }

        impl Element for $ty {
            const SCALAR: Scalar = Scalar::$scalar;

            #[inline]
            fn from_number(number: Number) -> Self {
                sealed::Sealed::from_slot(number.cast(Self::SCALAR).to_bits())
            }
        }

        elements!(@marks $ty: $traits);
    )+)+};
    (@marks $ty:ty: [$($mark:ident),*]) => { $(impl $mark for $ty {})* };
}

elements! {
    bool = Bool: [] |value| value.into(), |bits| bits as u8 != 0;
    i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32: [Numeric, Integer] |value| value as u64, |bits| bits as Self;
    u64 = U64: [Numeric, Integer] |value| value, |bits| bits;
    f16 = F16, bf16 = BF16, f32 = F32: [Numeric, Float] |value| value.to_bits().into(), |bits| Self::from_bits(bits as _);
    f64 = F64: [Numeric, Float] |value| value.to_bits(), |bits| Self::from_bits(bits);
}

// The IR holds them as `i64`s. They are no `Integer`, since generic code would take a `usize` for signed.
#[cfg(target_pointer_width = "64")]
elements! {
    usize = I64, isize = I64: [] |value| value as u64, |bits| bits as Self;
}
