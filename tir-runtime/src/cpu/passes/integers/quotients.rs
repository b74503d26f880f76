//! Division of vectors whose dividends are smaller than their type allows.
//!
//! ```text
//! x / 9, for x up to 2295     =>   mul_high(x, 7282)
//! x / y, both up to 2²³       =>   (x as f32 / y as f32) as i32
//! ```
//!
//! The multiplier is the reciprocal, rounded up. It is exact if its error, times the greatest dividend, is
//! less than one step of the divisor. A quotient of `f32` is at least `1 / y` from the next integer, and
//! rounding moves it less than that.

use tir_core::ir::{BinaryOp, Scalar};

use super::super::ranges::Span;
use crate::cpu::ssa::{Builder, Op, Value, unsigned};

/// The operands that `f32` divides exactly.
const IN_FLOATS: Span = Span::new(-(1 << 23), 1 << 23);

/// `x op y`, if their `spans` allow a shorter way than the type does.
pub(super) fn divide(
    b: &Builder,
    op: BinaryOp,
    [x, y]: [Value; 2],
    spans: [Span; 2],
) -> Option<Value> {
    use BinaryOp::*;
    let (scalar, are_natural) = (b.ty(x).scalar, spans.iter().all(|span| span.low >= 0));
    let quotient = match b.int_of(y) {
        Some(by @ 2..) if are_natural => by_constant(b, x, spans[0].high as u128, by as u128)?,
        None if spans.iter().all(|span| span.is_within(IN_FLOATS))
            && (are_natural || matches!(op, Div | Rem)) =>
        {
            let [x, y] = [x, y].map(|it| b.convert(b.convert(it, Scalar::I32), Scalar::F32));
            b.cast(Op::ConvertInRange, b.div(x, y), Scalar::I32)
        }
        _ => return None,
    };
    let quotient = b.convert(quotient, scalar);
    Some(match op {
        Div | FloorDiv => quotient,
        _ => b.sub(x, b.mul(quotient, y)),
    })
}

fn by_constant(b: &Builder, x: Value, most: u128, by: u128) -> Option<Value> {
    let bytes = Some(b.ty(x).scalar.bytes().max(2)).filter(|&bytes| bytes < 8)?;
    let (x, bits) = (b.convert(x, unsigned(bytes)), 8 * bytes as u32);
    let exact = |shift: u32| {
        let multiplier = (1u128 << shift).div_ceil(by);
        ((multiplier * by - (1 << shift)) * most < 1 << shift).then_some((shift, multiplier))
    };
    // The upper half of a product of 32 bits takes several instructions.
    if bytes == 4
        && let Some((shift, multiplier)) = (1..bits).find_map(exact)
        && multiplier * most < 1 << bits
    {
        return Some(b.shr(b.mul(x, b.like(x, multiplier as u64)), shift));
    }
    let (shift, multiplier) = (bits..2 * bits).find_map(exact)?;
    let high = || b.emit(Op::MulHigh, b.ty(x), &[x, b.like(x, multiplier as u64)]);
    (multiplier < 1 << bits).then(|| b.shr(high(), shift - bits))
}
