//! Loads and stores as shorter vectors: of a vector's first lanes, for tiers that cannot mask them, and of
//! a few short rows.
//!
//! ```text
//! store x[0..8] = v, in the first n lanes   =>   if n & 4 { store x[0..4] = v[0..4] }
//!                                                if n & 2 { store x[n & 4..] = the next 2 }
//!                                                if n & 1 { store x[n & 6] = the next one }
//! ```
//!
//! Just the same elements are touched. A constant `n` leaves no branches.

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Number, Scalar};

use crate::cpu::ssa::{Access, Builder, Inst, Op, Streaming, VOID, Value};

/// Shorter rows are as quick to load lane by lane.
const SHORTEST_ROW: usize = 4;

/// What does the load or store `inst`, if shorter vectors can.
pub(super) fn expand(b: &Builder, inst: &Inst) -> Option<Value> {
    first_lanes(b, inst).or_else(|| rows(b, inst))
}

/// The store `inst`, for a tier that can mask it but is slow to, if its mask is of some first lanes.
pub(super) fn store_sparingly(b: &Builder, inst: &Inst) -> Option<Value> {
    let count = leading_lanes(b, inst.args[2])?;
    if b.int_of(count).is_some() {
        return first_lanes(b, inst);
    }
    let store = |mask| {
        _ = b.emit(
            inst.op.clone(),
            VOID,
            &[inst.args[0], inst.args[1], mask, inst.args[3]],
        )
    };
    let lanes = b.word(b.ty(inst.args[3]).lanes.into());
    b.branch(b.eq(count, lanes), |is_whole| {
        match is_whole {
            true => store(b.always()),
            false => b.when(b.ne(count, b.word(0)), || store(inst.args[2])),
        }
        Vec::new()
    });
    Some(b.nothing())
}

/// A load at constant indices, which are runs of one length.
fn rows(b: &Builder, inst: &Inst) -> Option<Value> {
    let (Op::Load(access), Op::Lanes(indices)) = (&inst.op, b.inst(inst.args[1]).op) else {
        return None;
    };
    let is_run = |run: &[Number]| run.is_sorted_by(|a, b| a.to_int() + 1 == b.to_int());
    let mut lengths = (0..indices.len().ilog2()).rev().map(|bit| 1 << bit);
    let length = lengths.find(|&it| it >= SHORTEST_ROW && indices.chunks(it).all(is_run))?;
    if b.ty(inst.args[2]).is_vector() || usize::from(access.scale) != inst.ty.scalar.bytes() {
        return None;
    }
    let row = |run: &[Number]| {
        let offset = i64::try_from(run[0].to_int() * i128::from(access.scale)).ok()?;
        let offset =
            Access::is_near(offset).then(|| access.offset.checked_add(offset as i32))??;
        let access = Access::at(access.memory, offset);
        let row = b.load(inst.ty.scalar.x(length as u16), access, inst.args[0]);
        Some((0..length as u16).map(move |lane| (row, lane)))
    };
    let rows: Vec<_> = indices.chunks(length).map(row).collect::<Option<_>>()?;
    Some(b.assemble(&Vec::from_iter(rows.into_iter().flatten())))
}

/// A contiguous access whose mask is of some first lanes.
fn first_lanes(b: &Builder, inst: &Inst) -> Option<Value> {
    let access = inst
        .op
        .access()
        .filter(|it| it.streaming == Streaming::No)?;
    let ty = b.function().operand_type(inst);
    if b.ty(inst.args[1]).is_vector() || !b.ty(inst.args[2]).is_vector() {
        return None;
    }
    let count = leading_lanes(b, inst.args[2])?;
    // The piece of so many `lanes`, which follows all the longer ones.
    let piece = |lanes: u16, value: Option<Value>| {
        let skipped = b.and(count, b.word(-2 * i64::from(lanes)));
        let base = b.add(
            inst.args[0],
            b.mul(skipped, b.word(ty.scalar.bytes() as i64)),
        );
        let args = [base, inst.args[1], b.always()];
        match value {
            None => b.emit(Op::Load(access), ty.scalar.x(lanes), &args),
            Some(value) => b.emit(Op::Store(access), VOID, &[&args[..], &[value]].concat()),
        }
    };
    let has = |lanes: u16| b.ne(b.and(count, b.word(lanes.into())), b.word(0));
    let halves = (0..ty.lanes.ilog2()).map(|bit| 1 << bit);
    let joined = |first: Value, second: Value| match b.ty(first).lanes {
        1 => b.pack([first, second]),
        lanes => b.shuffle(first, second, 0..2 * lanes),
    };
    // From the shortest piece up, each goes in front of those after it.
    let load = || {
        halves
            .clone()
            .fold(b.int(0, ty.scalar.into()), |later, lanes| {
                b.branch(has(lanes), |is_there| match is_there {
                    true => vec![joined(piece(lanes, None), later)],
                    false => vec![joined(later, b.like(later, 0))],
                })[0]
            })
    };
    let store = |value: Value| {
        halves.clone().rfold(value, |left, lanes| {
            b.branch(has(lanes), |is_there| {
                if is_there {
                    piece(lanes, Some(b.slice(left, 0, lanes)));
                }
                vec![b.slice(left, if is_there { lanes } else { 0 }, lanes)]
            })[0]
        })
    };
    let results = b.branch(has(ty.lanes), |is_whole| {
        match (inst.args.get(3), is_whole) {
            (None, true) => vec![piece(ty.lanes, None)],
            (None, false) => vec![load()],
            (Some(&value), _) => {
                _ = if is_whole {
                    piece(ty.lanes, Some(value))
                } else {
                    store(value)
                };
                Vec::new()
            }
        }
    });
    Some(results.first().copied().unwrap_or(b.nothing()))
}

/// How many lanes `mask` has on, as a word, if they all come first.
fn leading_lanes(b: &Builder, mask: Value) -> Option<Value> {
    let Inst { op, ty, args } = b.inst(mask);
    match op {
        Op::Lanes(flags) => {
            let count = flags.iter().take_while(|it| it.to_bits() != 0).count();
            (flags[count..].iter().all(|it| it.to_bits() == 0)).then(|| b.word(count as i64))
        }
        Op::Binary(BinaryOp::Lt) => {
            let Op::Lanes(numbers) = b.inst(args[0]).op else {
                return None;
            };
            let limit = b
                .scalar_of(args[1])
                .filter(|&it| b.ty(it).scalar.is_int())?;
            let counts_up = numbers.iter().map(|it| it.to_int()).eq(0..ty.lanes.into());
            let within = || b.min(b.max(limit, b.like(limit, 0)), b.like(limit, ty.lanes));
            let holds_all = b.ty(limit).scalar.int_range()?.1 >= ty.lanes.into();
            (counts_up && holds_all).then(|| b.convert(within(), Scalar::I64))
        }
        _ => None,
    }
}
