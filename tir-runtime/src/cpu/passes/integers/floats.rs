//! Converts between floats and integers in lanes of 32 bits, which is what machines are quick at.
//!
//! ```text
//! (x as usize).min(1279)   =>   x.max(0.0).min(1279.0) as i32 as usize
//! word as u8 as f32        =>   (word & 255) as f32
//! ```

use tir_core::ir::Scalar;

use super::super::interval::Interval;
use super::facts::is_resizing;
use super::shapes::Shaper;
use crate::cpu::ssa::{Inst, Op, Value, signed};

/// Every integer up to this is an `f32`.
const EXACT: i128 = 1 << f32::MANTISSA_DIGITS;

/// `value` as `i32`s, if it is floats that are cut to wider integers, and then lie within narrow bounds.
pub(super) fn truncated(s: Shaper, value: Value) -> Option<Value> {
    let (b, (base, bounds)) = (s.b, s.view(|view| view.clamped(value)));
    let float = b
        .operand_of(base, &Op::Convert)
        .filter(|&it| b.ty(it).scalar.is_float())?;
    if b.ty(base).scalar.bytes() < 4 || !bounds.fits(Scalar::I32) {
        return None;
    }
    let known = Interval::of(&b.function(), float, &Default::default());
    // A NaN is cut to zero, and `max` gives it the lower bound.
    let keeps_nan = known.is_some() || bounds.low >= 0;
    if !keeps_nan || bounds.low.abs().max(bounds.high.abs()) > EXACT {
        return (b.ty(base).scalar != Scalar::I32)
            .then(|| s.clamp(b.convert(float, Scalar::I32), bounds));
    }
    let mut float = float;
    if known.is_none_or(|it| it.low < bounds.low as f64) {
        float = b.max(float, b.like(float, bounds.low));
    }
    if known.is_none_or(|it| it.high > bounds.high as f64) {
        float = b.min(float, b.like(float, bounds.high));
    }
    Some(b.convert(float, Scalar::I32))
}

/// The integers `narrow` in lanes of 32 bits, if they are the low bits of lanes that are made so wide.
pub(super) fn of_low_bits(s: Shaper, narrow: Value) -> Option<Value> {
    let (b, inst) = (s.b, s.b.inst(narrow));
    let Inst { ty, ref args, .. } = inst;
    if !is_resizing(&b.function(), &inst) || ty.scalar.bytes() >= 4 || s.fact(args[0]).low < 4 {
        return None;
    }
    let (word, spare) = (b.convert(args[0], signed(4)), 32 - ty.scalar.bits());
    Some(match ty.scalar.is_signed() {
        true => b.shr(b.shl(word, spare), spare),
        false => b.and(word, b.like(word, u32::MAX >> spare)),
    })
}
