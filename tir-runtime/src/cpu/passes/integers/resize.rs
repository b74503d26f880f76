//! Narrowing conversions, a whole register of results at a time.
//!
//! ```text
//! x: i32x16 as u8   =>   shuffle(pack(pack(x0 & 255, x1 & 255), …))
//! ```
//!
//! A pack works within blocks of 16 bytes, so one shuffle at the end puts the lanes back in order.

use tir_core::ext::*;
use tir_core::ir::{DType, Scalar};

use super::super::Abilities;
use super::shapes::regrouped;
use crate::cpu::ssa::{Builder, Op, Value, bytes, signed, unsigned};

const BLOCK: usize = 16;

/// Whether one instruction gives a register of the low `size` bytes of lanes of type `from`.
pub(super) fn truncates_quickly(from: DType, size: usize, abilities: &dyn Abilities) -> bool {
    match bytes(from) > abilities.vector_bytes() {
        _ if abilities.works_on_halves() => true,
        true => abilities.permuted_bytes(size) > abilities.vector_bytes(),
        false => abilities.truncated_bytes() >= bytes(from),
    }
}

/// `value as to`, which is narrower.
pub(super) fn truncate(b: &Builder, value: Value, to: Scalar, abilities: &dyn Abilities) -> Value {
    let from = b.ty(value);
    let low_parts = |part: Scalar| {
        let (parts, step) = (
            regrouped(b, value, part),
            from.scalar.bytes() / part.bytes(),
        );
        b.shuffle(parts, parts, (0..from.lanes).map(|lane| lane * step as u16))
    };
    if abilities.works_on_halves() {
        return b.convert(low_parts(unsigned(from.scalar.bytes() / 2)), to);
    }
    if truncates_quickly(from, to.bytes(), abilities) {
        return low_parts(to);
    }
    if from.scalar.bytes() == 8 {
        return b.convert(low_parts(Scalar::U32), to);
    }
    let low = b.and(value, b.like(value, (1 << to.bits()) - 1));
    let low = b.convert(low, signed(from.scalar.bytes()));
    b.convert(b.cast(Op::Saturate, low, unsigned(to.bytes())), to)
}

/// What [`Op::Saturate`] makes of `value`.
pub(super) fn saturate(b: &Builder, value: Value, to: Scalar, abilities: &dyn Abilities) -> Value {
    let packed = pack(b, &registers(b, value, abilities), to);
    joined(b, &packed)
}

/// `value` in parts that each fit a register.
pub(super) fn registers(b: &Builder, value: Value, abilities: &dyn Abilities) -> Vec<Value> {
    let ty = b.ty(value);
    let each = (ty.lanes).min((abilities.vector_bytes() / ty.scalar.bytes()) as u16);
    let starts = (0..ty.lanes).step_by(each.into());
    starts.map(|start| b.slice(value, start, each)).collect()
}

/// `parts`, laid end to end.
pub(super) fn joined(b: &Builder, parts: &[Value]) -> Value {
    let lanes = |&part: &Value| (0..b.ty(part).lanes).map(move |lane| (part, lane));
    b.assemble(&parts.iter().flat_map(lanes).collect::<Vec<_>>())
}

/// Registers of signed lanes of 2 or 4 bytes, saturated to fewer registers of type `to`.
pub(in crate::cpu::passes) fn pack(b: &Builder, parts: &[Value], to: Scalar) -> Vec<Value> {
    let (ty, mut next) = (b.ty(parts[0]), 0..);
    // Each register, with the position that each of its lanes belongs at.
    let mut level: Vec<(Value, Vec<u32>)> = (parts.iter())
        .map(|&part| (part, next.by_ref().take(ty.lanes.into()).collect()))
        .collect();
    for size in [2, 1]
        .into_iter()
        .filter(|size| (to.bytes()..ty.scalar.bytes()).contains(size))
    {
        let half = if size == to.bytes() { to } else { signed(size) };
        let join = |pair: &[(Value, Vec<u32>)]| {
            let ((x, first), (y, second)) = (&pair[0], &pair[pair.len() - 1]);
            let blocks = first
                .chunks(BLOCK / 2 / size)
                .zip(second.chunks(BLOCK / 2 / size));
            let order: Vec<u32> = match bytes(b.ty(*x)) < BLOCK {
                true => first.clone(),
                false => blocks.flat_map(|(x, y)| [x, y].concat()).collect(),
            };
            (
                b.emit(Op::Pack, half.x(order.len() as u16), &[*x, *y]),
                order,
            )
        };
        level = level.chunks(2).map(join).collect();
    }
    let in_order = |(part, order): &(Value, Vec<u32>)| {
        let mut lanes: Vec<u16> = (0..order.len() as u16).collect();
        lanes.sort_by_key(|&lane| order[usize::from(lane)]);
        lanes.dedup_by_key(|lane| order[usize::from(*lane)]);
        b.shuffle(*part, *part, lanes)
    };
    level.iter().map(in_order).collect()
}
