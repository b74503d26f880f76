//! Conversions, from the few that every machine has.
//!
//! ```text
//! x as u8   =>   truncate(pick_less(pick_greater(x, 0.0), 255.0))
//! ```
//!
//! Each gives the bits of Rust's `as`, or of `f16`'s rounding to even. A clamp is left out only where
//! an [`Interval`] shows that it changes nothing.

use tir_core::ir::{BinaryOp, DType, Math, Scalar};

use super::Abilities;
use super::interval::Interval;
use crate::cpu::ssa::{Builder, Op, Value, bytes, signed};

/// `x as to`, from a float to an integer: it saturates, and NaN gives zero.
pub(super) fn saturate(
    b: &Builder,
    x: Value,
    to: Scalar,
    known: Option<Interval>,
    abilities: &dyn Abilities,
) -> Value {
    let (ty, (min, max)) = (b.ty(x), to.int_range().expect("it is an integer"));
    let float = |value: i128| b.float(value as f64, ty);
    let fits_below = known.is_some_and(|x| x.low > min as f64 - 1.0);
    let fits_above = known.is_some_and(|x| x.high < (max + 1) as f64);
    if abilities.converts_as_rust() && to.bytes() < 4 {
        let whole = b.convert(x, Scalar::I32);
        return match ty.is_vector() {
            true => b.cast(Op::Saturate, whole, to),
            false => b.convert(
                b.min(b.max(whole, b.like(whole, min)), b.like(whole, max)),
                to,
            ),
        };
    }
    let truncate = |x| b.cast(Op::ConvertInRange, x, signed(to.bytes().max(4)));
    // This also turns NaN into the least value, which is right for unsigned types.
    let floored = if fits_below {
        x
    } else {
        b.emit(Op::PickGreater, ty, &[x, float(min)])
    };
    let result = if to.bytes() < 4 {
        truncate(if fits_above {
            floored
        } else {
            b.emit(Op::PickLess, ty, &[floored, float(max)])
        })
    } else {
        let exact = if to.is_signed() {
            truncate(x)
        } else {
            let half = 1i128 << (to.bits() - 1);
            let (small, large) = (truncate(floored), truncate(b.sub(floored, float(half))));
            b.select(
                b.lt(floored, float(half)),
                small,
                b.xor(large, b.like(large, half)),
            )
        };
        if fits_above {
            exact
        } else {
            b.select(b.le(float(max + 1), x), b.like(exact, max), exact)
        }
    };
    let may_be_nan = known.is_none() && to.is_signed();
    let result = match may_be_nan {
        true => b.select(b.eq(x, x), result, b.like(result, 0)),
        false => result,
    };
    // It fits, so saturating needs no mask.
    let packs =
        ty.is_vector() && to.bytes() < 4 && bytes(b.ty(result)) > abilities.truncated_bytes();
    b.cast(if packs { Op::Saturate } else { Op::Convert }, result, to)
}

/// Whether it is a vector of integers of 64 bits, which few machines convert. Most often they are indices, and small.
pub(super) fn is_long(ty: DType) -> bool {
    ty.is_vector() && ty.scalar.is_int() && ty.scalar.bytes() == 8
}

/// `x as to`, from floats to [long](is_long) integers: by way of `i32` if every lane fits, and else one at a time.
pub(super) fn to_long(b: &Builder, x: Value, to: Scalar) -> Value {
    let floored = b.emit(Op::PickGreater, b.ty(x), &[x, b.like(x, 0)]);
    let (x_or_zero, size) = match to.is_signed() {
        true => (x, b.math(Math::Abs, &[x])),
        false => (floored, floored),
    };
    let one = |lane| b.convert(b.extract(x, lane), to);
    b.branch(
        all(b, b.lt(size, b.like(x, 1u32 << 31))),
        |is_small| match is_small {
            true => vec![b.convert(b.cast(Op::ConvertInRange, x_or_zero, Scalar::I32), to)],
            false => vec![b.pack((0..b.ty(x).lanes).map(one))],
        },
    )[0]
}

/// `x as to`, from [long](is_long) integers to floats.
pub(super) fn from_long(b: &Builder, x: Value, to: Scalar) -> Value {
    let is_signed = b.ty(x).scalar.is_signed();
    let bits = b.bits_as(x, Scalar::U64);
    if to == Scalar::F64 {
        return halves_as_double(b, bits, is_signed);
    }
    let fits = |width: u32| {
        let lifted = b.add(bits, b.like(bits, u64::from(is_signed) << width));
        let above = b.shr(lifted, width + u32::from(is_signed));
        b.eq(above, b.like(above, 0))
    };
    // The bits that an `f64` would round away leave a trace in the next one, so that only the `f32` is rounded.
    let rounded_once = || {
        let dropped = b.like(bits, (1 << (64 - f64::MANTISSA_DIGITS)) - 1);
        let odd = b.and(
            b.or(bits, b.add(b.and(bits, dropped), dropped)),
            b.not(dropped),
        );
        halves_as_double(
            b,
            b.select(fits(f64::MANTISSA_DIGITS), bits, odd),
            is_signed,
        )
    };
    b.branch(all(b, fits(31)), |is_small| match is_small {
        true => vec![b.convert(b.convert(x, Scalar::I32), to)],
        false => vec![b.convert(rounded_once(), to)],
    })[0]
}

/// The integers with these `bits`, as `f64`s. Each half is put in the mantissa of a power of two, and their sum is rounded once.
fn halves_as_double(b: &Builder, bits: Value, is_signed: bool) -> Value {
    let (low_unit, high_unit) = (
        2f64.powi(52),
        2f64.powi(84) + f64::from(is_signed) * 2f64.powi(63),
    );
    let within =
        |half, unit: f64| b.bits_as(b.xor(half, b.like(half, unit.to_bits())), Scalar::F64);
    let low = within(b.and(bits, b.like(bits, u32::MAX)), low_unit);
    let high = within(b.shr(bits, 32), high_unit);
    b.add(b.sub(high, b.float(high_unit + low_unit, b.ty(high))), low)
}

fn all(b: &Builder, mask: Value) -> Value {
    b.emit(Op::Reduce(BinaryOp::BitAnd), Scalar::Bool.into(), &[mask])
}

/// `x as to`, by way of a signed integer, unless `x` is one of those that machines convert.
pub(super) fn int_to_float(b: &Builder, x: Value, to: Scalar) -> Option<Value> {
    let ty = b.ty(x);
    let usual = if ty.is_vector() {
        Scalar::I32
    } else {
        Scalar::I64
    };
    if ty.scalar.bytes() < usual.bytes() {
        return Some(b.convert(b.convert(x, usual), to));
    }
    if !ty.scalar.is_unsigned() {
        return None;
    }
    let as_signed = |x| b.bits_as(x, signed(ty.scalar.bytes()));
    if ty.scalar == Scalar::U32 && to == Scalar::F64 {
        let shifted = b.convert(as_signed(b.xor(x, b.like(x, 1u32 << 31))), to);
        return Some(b.add(shifted, b.like(shifted, 1u32 << 31)));
    }
    // Halving keeps the lowest bit, so that the result is rounded only once.
    let is_large = b.lt(as_signed(x), b.like(as_signed(x), 0));
    let halved = b.or(b.shr(x, 1), b.and(x, b.like(x, 1)));
    let float = b.convert(as_signed(b.select(is_large, halved, x)), to);
    Some(b.select(is_large, b.add(float, float), float))
}

/// The difference between the exponent biases of `f32` and `f16`, in an `f32`'s exponent field.
const REBIAS: i32 = (127 - 15) << 23;

pub(super) fn from_half(b: &Builder, bits: Value) -> Value {
    let bits = b.convert(bits, Scalar::I32);
    let int = |value: i32| b.like(bits, value);
    let size = b.and(bits, int(0x7fff));
    let bias = b.select(b.lt(size, int(0x7c00)), int(REBIAS), int(2 * REBIAS));
    let normal = b.add(b.shl(size, 13), bias);
    let units = b.convert(size, Scalar::F32);
    let subnormal = b.bits_as(
        b.mul(units, b.float(2f64.powi(-24), b.ty(units))),
        Scalar::I32,
    );
    let magnitude = b.select(b.lt(size, int(0x400)), subnormal, normal);
    b.bits_as(b.or(magnitude, b.shl(b.xor(bits, size), 16)), Scalar::F32)
}

pub(super) fn to_half(b: &Builder, x: Value) -> Value {
    let bits = b.bits_as(x, Scalar::I32);
    let int = |value: i32| b.like(bits, value);
    let below = |size, limit: f32| b.lt(size, int(limit.to_bits().cast_signed()));
    let size = b.and(bits, int(i32::MAX));
    let to_even = b.add(b.and(b.shr(size, 13), int(1)), int(0xfff - REBIAS));
    let normal = b.shr(b.add(size, to_even), 13);
    // Next to one half, an `f32` has just the precision of a subnormal `f16`.
    let one_half = b.float(0.5, b.ty(x));
    let aligned = b.add(b.bits_as(size, Scalar::F32), one_half);
    let subnormal = b.sub(
        b.bits_as(aligned, Scalar::I32),
        b.bits_as(one_half, Scalar::I32),
    );
    let special = b.select(b.le(size, int(0x7f80_0000)), int(0x7c00), int(0x7e00));
    let finite = b.select(below(size, 2f32.powi(-14)), subnormal, normal);
    let magnitude = b.select(below(size, 65536.0), finite, special);
    b.convert(
        b.or(magnitude, b.and(b.shr(bits, 16), int(0x8000))),
        Scalar::U16,
    )
}
