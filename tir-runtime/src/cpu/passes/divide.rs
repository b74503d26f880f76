//! Every kind of division from truncating division, and division by a constant from multiplication.
//!
//! ```text
//! x: u64 / 10   =>   mul_high(x, 0xcccc_cccc_cccc_cccd) >> 3
//! ```
//!
//! The multiplier is the reciprocal, rounded up. Its error, times any `x` of the type, is less than the
//! distance from `x / by` up to the next integer, so the quotient is exact.

use tir_core::ir::{BinaryOp, Math, Scalar};

use crate::cpu::ssa::{Builder, Op, Value, unsigned};

/// A simpler way to compute `x op y`, unless it is a division that the machine must do.
pub(super) fn expand(b: &Builder, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
    use BinaryOp::*;
    let ty = b.ty(x);
    let remainder = |quotient| b.sub(x, b.mul(b.binary(quotient, x, y), y));
    if ty.scalar.is_float() {
        return match op {
            FloorDiv => Some(b.math(Math::Floor, &[b.div(x, y)])),
            FloorMod => Some(remainder(FloorDiv)),
            _ => None,
        };
    }
    let constant = b
        .function()
        .number(y)
        .and_then(|y| u64::try_from(y.to_int()).ok())
        .filter(|&y| y > 1);
    let floors = ty.scalar.is_unsigned() || matches!(op, FloorDiv | FloorMod);
    Some(match (op, constant) {
        (Rem | FloorMod, Some(by)) if floors && by.is_power_of_two() => b.and(x, b.like(x, by - 1)),
        (Rem, None) if !ty.is_vector() => return None,
        (FloorMod, None) if ty.scalar.is_unsigned() => b.binary(Rem, x, y),
        (Rem, _) => remainder(Div),
        (FloorMod, _) => remainder(FloorDiv),
        (_, Some(by)) if floors && by.is_power_of_two() => b.shr(x, by.ilog2()),
        (_, Some(by)) if ty.scalar.is_unsigned() => unsigned_by(b, x, by),
        (_, Some(by)) => signed_by(b, x, by, floors),
        (FloorDiv, None) if ty.scalar.is_unsigned() => b.div(x, y),
        (FloorDiv, None) => {
            let (rest, zero) = (remainder(Div), b.like(x, 0));
            let rounded_up = b.and(b.ne(rest, zero), b.lt(b.xor(rest, y), zero));
            b.sub(b.div(x, y), b.convert(rounded_up, ty.scalar))
        }
        // No machine divides vectors of integers, but `f64` does so exactly.
        (_, None) if ty.is_vector() && ty.scalar.bytes() <= 4 => {
            let quotient = |by| {
                let exact = b.div(b.convert(x, Scalar::F64), b.convert(by, Scalar::F64));
                b.convert(b.cast(Op::ConvertInRange, exact, Scalar::I32), ty.scalar)
            };
            match ty.scalar {
                // Only a quotient by 1 can be too large for an `i32`.
                Scalar::U32 => {
                    let two = b.like(y, 2);
                    b.select(b.lt(y, two), x, quotient(b.binary(Max, y, two)))
                }
                _ => quotient(y),
            }
        }
        (_, None) => return None,
    })
}

fn mul_high(b: &Builder, x: Value, by: u128) -> Value {
    b.emit(Op::MulHigh, b.ty(x), &[x, b.like(x, by as u64)])
}

/// Granlund and Montgomery's method, for a divisor that is not a power of two.
fn unsigned_by(b: &Builder, x: Value, by: u64) -> Value {
    let (bits, log) = (b.ty(x).scalar.bits(), by.ilog2());
    let (is_short, power) = (!b.ty(x).is_vector() && bits <= 32, 1u128 << (bits + log));
    let multiplier = power.div_ceil(by.into());
    let is_exact = multiplier * u128::from(by) - power <= 1 << log;
    if is_short {
        let wide = b.convert(x, Scalar::U64);
        let quotient = match is_exact {
            true => b.shr(b.mul(wide, b.like(wide, multiplier as u64)), bits + log),
            false => mul_high(b, wide, (1u128 << 64).div_ceil(by.into())),
        };
        return b.convert(quotient, b.ty(x).scalar);
    }
    if is_exact {
        return b.shr(mul_high(b, x, multiplier), log);
    }
    // The multiplier needs one bit more than the type has.
    let excess = (2u128 << log) - u128::from(by);
    let estimate = mul_high(b, x, (excess << bits) / u128::from(by) + 1);
    b.shr(b.add(b.shr(b.sub(x, estimate), 1), estimate), log)
}

/// Divides the magnitude, whose free top bit lets the multiplier fit the type.
fn signed_by(b: &Builder, x: Value, by: u64, floors: bool) -> Value {
    let scalar = b.ty(x).scalar;
    let (sign, log) = (b.shr(x, scalar.bits() - 1), by.ilog2());
    if by.is_power_of_two() {
        return b.shr(b.add(x, b.and(sign, b.like(x, by - 1))), log);
    }
    let multiplier = (1u128 << (scalar.bits() + log)) / u128::from(by) + 1;
    if !floors && !b.ty(x).is_vector() && scalar.bits() <= 32 {
        let product = b.mul(b.convert(x, Scalar::I64), b.word(multiplier as i64));
        return b.sub(b.convert(b.shr(product, scalar.bits() + log), scalar), sign);
    }
    // Flipping the bits rounds down, and negating rounds towards zero.
    let reflect = |value| {
        if floors {
            b.xor(value, sign)
        } else {
            b.sub(b.xor(value, sign), sign)
        }
    };
    let magnitude = b.bits_as(reflect(x), unsigned(scalar.bytes()));
    reflect(b.bits_as(b.shr(mul_high(b, magnitude, multiplier), log), scalar))
}
