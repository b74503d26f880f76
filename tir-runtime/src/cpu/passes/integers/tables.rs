//! Small tables, held in registers and read by shuffles.
//!
//! ```text
//! gather table[x], 32 entries   =>   if x & 16 == 0 { permute(table[0..16], x) } else { permute(table[16..32], x) }
//! ```
//!
//! All that is loaded lies within the table's buffer, whatever the indices are.

use tir_core::Machine;
use tir_core::ext::*;
use tir_core::ir::{DType, Scalar};
use tir_core::lower::is_shuffled_table;

use super::super::Abilities;
use super::super::ranges::Span;
use super::facts::Facts;
use super::resize::{joined, registers};
use super::shapes::{Shaper, regrouped};
use crate::cpu::ssa::{Access, Builder, Op, Value, bytes, unsigned};

const BLOCK: usize = 16;

/// The elements `start + lanes` of the `length` at `pointer`, if they lie close enough to be shuffled.
/// Lanes that are out of bounds give anything.
pub(in crate::cpu) fn look_up(
    (b, facts): (&Builder, &Facts),
    (ty, machine): (DType, &Machine),
    (access, pointer, length): (Access, Value, i64),
    [start, lanes]: [Value; 2],
) -> Option<Value> {
    let s = Shaper { b, facts };
    let (from, mut reached) = (s.fact(start).span, s.fact(lanes).span);
    // Otherwise the sum might come back inside by wrapping.
    if from.fits(Scalar::I32) {
        reached = reached.meet(Span::new(0, i128::from(length) - 1).plus(from.negated()));
    }
    let entries = i64::try_from(reached.high - reached.low + 1).map_or(length, |it| it.min(length));
    if !is_shuffled_table(ty.scalar, entries, ty.lanes.into(), machine) {
        return None;
    }
    let first = match entries == length {
        true => b.word(0),
        false => {
            let lowest = b.add(start, b.word(reached.low as i64));
            b.min(b.max(lowest, b.word(0)), b.word(length - entries))
        }
    };
    let base = b.add(pointer, b.mul(first, b.word(access.scale.into())));
    // Two loads that overlap cover any number of entries.
    let (entries, each) = (entries as u16, 1 << entries.ilog2());
    let [head, tail] = [0, entries - each].map(|at| {
        let access = Access::at(access.memory, i32::from(at) * i32::from(access.scale));
        b.load(ty.scalar.x(each), access, base)
    });
    let lane = |at: u16| {
        if at < each {
            at
        } else {
            (at + 2 * each - entries).min(2 * each - 1)
        }
    };
    let table = b.shuffle(head, tail, (0..entries.next_power_of_two()).map(lane));
    let index = b.add(lanes, b.splat(b.sub(start, first), ty.lanes));
    let index = b.convert(index, unsigned(ty.scalar.bytes()));
    Some(b.emit(Op::Lookup, ty, &[index, table]))
}

/// What [`Op::Lookup`] gives.
pub(super) fn expand(b: &Builder, index: Value, table: Value, abilities: &dyn Abilities) -> Value {
    let (ty, size) = (b.ty(table), b.ty(table).scalar.bytes());
    if abilities.permuted_bytes(size) == 0 {
        return by_halves(b, index, table);
    }
    let is_in_blocks = size == 1 && bytes(ty).min(abilities.permuted_bytes(size)) <= BLOCK;
    let reach = match is_in_blocks {
        true => BLOCK,
        false => abilities.permuted_bytes(size),
    };
    let entries = ty.lanes.min((reach / size) as u16);
    let register = |index: Value| {
        // Permutations across blocks begin at two blocks.
        let least = if is_in_blocks { BLOCK } else { 2 * BLOCK };
        let width = (bytes(b.ty(index))
            .max(usize::from(entries) * size)
            .max(least))
        .min(abilities.vector_bytes());
        let lanes = (width / size) as u16;
        // Where a register is one block, an index past the table gives zero instead of wrapping.
        let near = match (is_in_blocks || abilities.vector_bytes() == BLOCK) && ty.lanes > entries {
            true => b.and(index, b.like(index, entries - 1)),
            false => index,
        };
        let permute = |first: u16| {
            let part = |from: u16| {
                b.shuffle(
                    table,
                    table,
                    (from..from + lanes).map(|at| first + at % entries),
                )
            };
            let parts = (0..entries).step_by(lanes.into()).map(part);
            let args: Vec<Value> = [near].into_iter().chain(parts).collect();
            let op = if is_in_blocks {
                Op::PermuteBlocks
            } else {
                Op::Permute
            };
            b.emit(op, ty.scalar.x(b.ty(index).lanes), &args)
        };
        choose(b, index, (0, ty.lanes), entries, &permute)
    };
    let parts: Vec<Value> = registers(b, index, abilities)
        .into_iter()
        .map(register)
        .collect();
    joined(b, &parts)
}

/// Of `count` entries from `first`, the one at `index`. `permute` reaches `entries` of them.
fn choose(
    b: &Builder,
    index: Value,
    (first, count): (u16, u16),
    entries: u16,
    permute: &dyn Fn(u16) -> Value,
) -> Value {
    if count <= entries {
        return permute(first);
    }
    let half = count / 2;
    let [low, high] =
        [first, first + half].map(|it| choose(b, index, (it, half), entries, permute));
    let is_low = b.eq(b.and(index, b.like(index, half)), b.like(index, 0));
    b.select(is_low, low, high)
}

/// Looks up the lower and the upper half of each entry in tables of their own.
fn by_halves(b: &Builder, index: Value, table: Value) -> Value {
    let (ty, whole) = (b.ty(table), b.ty(index).scalar);
    let half: Scalar = unsigned(whole.bytes() / 2);
    let (halves, index) = (regrouped(b, table, half), b.convert(index, half));
    let [low, high] = [0, 1].map(|upper| {
        let table = b.shuffle(halves, halves, (0..ty.lanes).map(|at| 2 * at + upper));
        b.convert(b.emit(Op::Lookup, b.ty(index), &[index, table]), whole)
    });
    b.bits_as(b.or(low, b.shl(high, half.bits())), ty.scalar)
}
