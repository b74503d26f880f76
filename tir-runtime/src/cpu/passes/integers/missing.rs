//! The operations on vectors of integers that a tier lacks, without widening their lanes.
//!
//! ```text
//! x: u8x32 >> 4   =>   (x as the bits of u16x16 >> 4) & 15
//! ```

use tir_core::ir::{BinaryOp, Math, Scalar};

use super::super::Abilities;
use super::facts::is_resizing;
use super::shapes::{regrouped, retyped};
use super::{counts, has, resize, tables};
use crate::cpu::ssa::{Builder, Inst, Op, Value};

/// What computes `inst`, if there is a better way than wider lanes or single ones.
pub(in crate::cpu::passes) fn expand(
    b: &Builder,
    inst: &Inst,
    abilities: &dyn Abilities,
) -> Option<Value> {
    use {BinaryOp::*, Math::*};
    let (ty, args) = (inst.ty, &inst.args[..]);
    let are_pairs_of_bytes = ty.scalar.bytes() == 1 && ty.lanes >= 4;
    let resizes = is_resizing(&b.function(), inst);
    Some(match inst.op {
        _ if !ty.is_vector() => return None,
        Op::Convert if resizes => resize::truncate(b, args[0], ty.scalar, abilities),
        Op::Saturate => resize::saturate(b, args[0], ty.scalar, abilities),
        Op::Lookup => tables::expand(b, args[0], args[1], abilities),
        Op::Math(math @ (CountOnes | LeadingZeros | TrailingZeros)) => {
            counts::count(b, math, args[0], abilities)
        }
        Op::Binary(op @ (Shl | Shr)) if let Some(by) = b.scalar_of(args[1]) => {
            are_pairs_of_bytes.then(|| shift_bytes(b, op, args[0], by))?
        }
        Op::Binary(op @ (Shl | Shr)) if ty.scalar.bytes() <= 2 && ty.lanes >= 4 => {
            shift_by_steps(b, op, args[0], args[1], abilities)?
        }
        Op::Binary(Mul) if are_pairs_of_bytes => {
            let [x, y] = [args[0], args[1]].map(|it| regrouped(b, it, Scalar::U16));
            let even = b.and(b.mul(x, y), b.like(x, 0xff));
            let odd = b.mul(b.shr(x, 8), b.and(y, b.like(y, 0xff00)));
            regrouped(b, b.or(even, odd), ty.scalar)
        }
        Op::MulHigh if ty.scalar.bytes() == 4 && ty.lanes >= 4 => {
            multiply_high(b, args[0], args[1], abilities)?
        }
        _ => return None,
    })
}

/// Shifts pairs of bytes, and clears the bits that cross from one to the other.
fn shift_bytes(b: &Builder, op: BinaryOp, x: Value, by: Value) -> Value {
    let (ty, by) = (
        b.ty(x),
        b.and(b.convert(by, Scalar::U8), b.int(7, Scalar::U8.into())),
    );
    let shifted = |byte: u8| b.splat(b.binary(op, b.like(by, byte), by), ty.lanes);
    let logically = |x| {
        let pairs = regrouped(b, x, Scalar::U16);
        let by = b.splat(b.convert(by, Scalar::U16), ty.lanes / 2);
        b.and(
            regrouped(b, b.binary(op, pairs, by), Scalar::U8),
            shifted(0xff),
        )
    };
    let bits = match op {
        BinaryOp::Shl if b.int_of(by) == Some(1) => b.add(x, x),
        BinaryOp::Shr if ty.scalar.is_signed() => {
            b.sub(logically(b.xor(x, b.like(x, 0x80))), shifted(0x80))
        }
        _ => logically(x),
    };
    b.convert(bits, ty.scalar)
}

/// Shifts by each power of two in turn, in the lanes whose amount has that bit.
fn shift_by_steps(
    b: &Builder,
    op: BinaryOp,
    x: Value,
    by: Value,
    abilities: &dyn Abilities,
) -> Option<Value> {
    let scalar = b.ty(x).scalar;
    // Where words each shift by their own amount, widening takes fewer instructions.
    let has_words = abilities.has_mask_registers();
    let step = |x: Value, bit: u32| {
        let stays = b.eq(b.and(by, b.like(by, 1 << bit)), b.like(by, 0));
        b.select(stays, x, b.binary(op, x, b.like(x, 1 << bit)))
    };
    let pays = b.inst(by).op.is_constant()
        || !has_words && (scalar.bytes() == 1 || abilities.vector_bytes() <= 16);
    pays.then(|| (0..scalar.bits().ilog2()).fold(x, step))
}

/// The upper halves of the products of 32-bit lanes, from those of the even lanes and of the odd ones.
fn multiply_high(b: &Builder, x: Value, y: Value, abilities: &dyn Abilities) -> Option<Value> {
    let ty = b.ty(x);
    let wide = if ty.scalar.is_signed() {
        Scalar::I64
    } else {
        Scalar::U64
    };
    let pairs = |it| regrouped(b, it, Scalar::U64);
    let upper = |it| match b.scalar_of(it) {
        Some(_) => pairs(it),
        None => b.shr(pairs(it), 32),
    };
    if !has(b, abilities, Op::MulLowHalves, pairs(x)) {
        return None;
    }
    let product = |factors: [Value; 2]| {
        let factors = factors.map(|it| retyped(b, it, wide));
        regrouped(
            b,
            b.emit(Op::MulLowHalves, b.ty(factors[0]), &factors),
            ty.scalar,
        )
    };
    let (even, odd) = (product([x, y].map(pairs)), product([x, y].map(upper)));
    // Without a permutation of two registers, each lane is moved to its place first.
    let (even, skipped) = match abilities.permuted_bytes(4) > abilities.vector_bytes() {
        true => (even, 1),
        false => (regrouped(b, upper(even), ty.scalar), 0),
    };
    let lane = |at: u16| {
        if at.is_multiple_of(2) {
            at + skipped
        } else {
            ty.lanes + at
        }
    };
    Some(b.shuffle(even, odd, (0..ty.lanes).map(lane)))
}
