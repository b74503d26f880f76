//! The vector loads and stores that a tier lacks, from those that it has.
//!
//! ```text
//! store x[[0, 2, 4, 6]] = a   =>   store x[0..4] = [a0, _, a1, _], masked; store x[3..7] = [_, a2, _, a3], masked
//! ```
//!
//! The nearby lanes of a store, or of a masked load, are covered by whole vectors with the elements in between
//! turned off. Anything else goes lane by lane, in order, each under a branch on its mask.

use rustc_hash::FxHashMap;
use tir_core::ir::{Math, Number, Scalar};

use super::Abilities;
use super::cells::is_monotonic;
use crate::cpu::ssa::{
    Access, Builder, Function, Inst, Label, Op, Polynomial, Polynomials, Repeat, Streaming, VOID,
    Value, Values, Writes, bytes, signed,
};

/// A strided access uses whole vectors and shuffles if it needs at most this many.
const COVERING_VECTORS: i64 = 4;
/// Memory is protected in multiples of so many bytes, on every platform.
const SMALLEST_PAGE: i64 = 4096;

pub(super) fn expand(b: &Builder, inst: &Inst, abilities: &dyn Abilities) -> Value {
    let access = inst.op.access().expect("it is a load or a store");
    let (base, index, mask) = (inst.args[0], inst.args[1], inst.args[2]);
    let ty = b.function().operand_type(inst);
    if access.streaming != Streaming::No {
        return stream(b, inst, access, abilities);
    }
    if let Some(covered) = (cover(b, inst, access, abilities))
        .or_else(|| store_run(b, inst, access))
        .or_else(|| load_within_page(b, inst, access))
    {
        return covered;
    }
    let lane = |lane: u16| {
        let step = if b.ty(index).is_vector() {
            0
        } else {
            ty.scalar.bytes() as i32
        };
        let access = Access {
            offset: access.offset + i32::from(lane) * step,
            ..access
        };
        let result = b.branch(b.extract(mask, lane), |is_on| {
            let address = || {
                [
                    base,
                    b.convert(b.extract(index, lane), Scalar::I64),
                    b.always(),
                ]
            };
            match (inst.args.get(3), is_on) {
                (None, true) => vec![b.emit(Op::Load(access), ty.scalar.into(), &address())],
                (None, false) => vec![b.int(0, ty.scalar.into())],
                (Some(&value), true) => {
                    b.emit(
                        Op::Store(access),
                        VOID,
                        &[&address()[..], &[b.extract(value, lane)]].concat(),
                    );
                    Vec::new()
                }
                (Some(_), false) => Vec::new(),
            }
        });
        result.first().copied()
    };
    let loaded: Vec<Value> = (0..ty.lanes).filter_map(lane).collect();
    if loaded.is_empty() {
        b.nothing()
    } else {
        b.pack(loaded)
    }
}

/// A contiguous load under a mask, as a whole one if that stays on the page of a lane that is on.
///
/// What else it reads may lie outside the buffer, but cannot fault, and is dropped.
fn load_within_page(b: &Builder, inst: &Inst, access: Access) -> Option<Value> {
    let (ty, &[base, index, mask]) = (inst.ty, &inst.args[..]) else {
        return None;
    };
    let is_masked = b.ty(mask).is_vector() && !b.inst(mask).op.is_constant();
    if !is_masked || b.ty(index).is_vector() || !(4..=64).contains(&ty.lanes) {
        return None;
    }
    let scaled = b.mul(b.convert(index, Scalar::I64), b.word(access.scale.into()));
    let start = b.add(b.add(base, scaled), b.word(access.offset.into()));
    let room = b.word(SMALLEST_PAGE - bytes(ty) as i64);
    let is_on_one_page = b.le(b.and(start, b.word(SMALLEST_PAGE - 1)), room);
    let (bits, zeros) = (b.mask_bits(mask), b.int(0, ty));
    let numbers =
        (0..ty.lanes).map(|lane| Number::from_int(lane.into(), signed(ty.scalar.bytes())));
    let numbers = b.numbers(&Vec::from_iter(numbers));
    let next_lane = |state: &[Value]| {
        let (left, so_far) = (state[0], state[1]);
        let lane = b.convert(b.math(Math::TrailingZeros, &[left]), Scalar::I64);
        let at = b.add(start, b.mul(lane, b.word(ty.scalar.bytes() as i64)));
        let element = b.load(ty.scalar.into(), Access::at(access.memory, 0), at);
        let own = b.splat(b.convert(lane, b.ty(numbers).scalar), ty.lanes);
        let loaded = b.select(b.eq(numbers, own), b.splat(element, ty.lanes), so_far);
        let left = b.and(left, b.sub(left, b.like(left, 1)));
        (
            vec![left, loaded],
            Repeat::While(b.ne(left, b.like(left, 0))),
        )
    };
    let some_lanes = |is_whole| match is_whole {
        true => vec![b.select(
            mask,
            b.emit(inst.op.clone(), ty, &[base, index, b.always()]),
            zeros,
        )],
        false => {
            let (name, nothing) = (Label::new("lane", None), Writes::Only(Vec::new()));
            vec![b.repeat(&name, vec![bits, zeros], &nothing, next_lane)[1]]
        }
    };
    let loaded = b.branch(b.ne(bits, b.like(bits, 0)), |has_lanes| match has_lanes {
        true => b.branch(is_on_one_page, some_lanes),
        false => vec![zeros],
    });
    Some(loaded[0])
}

/// A contiguous store whose constant mask leaves one run of lanes, as two shorter ones that may overlap.
fn store_run(b: &Builder, inst: &Inst, access: Access) -> Option<Value> {
    let value = *inst
        .args
        .get(3)
        .filter(|_| !b.ty(inst.args[1]).is_vector() && b.ty(inst.args[2]).is_vector())?;
    let (ty, mut on) = (b.ty(value), Vec::new());
    for lane in 0..ty.lanes {
        let is_on = b.function().lane(inst.args[2], lane.into())?.to_int() != 0;
        on.extend(is_on.then_some(lane));
    }
    let first = *on.first().filter(|_| on.is_sorted_by(|a, b| a + 1 == *b))?;
    let count = 1 << on.len().ilog2();
    let mut starts = vec![first, first + on.len() as u16 - count];
    starts.dedup();
    for start in starts {
        let offset = access.offset + i32::from(start) * ty.scalar.bytes() as i32;
        let args = [
            inst.args[0],
            inst.args[1],
            b.always(),
            b.slice(value, start, count),
        ];
        b.emit(Op::Store(Access { offset, ..access }), VOID, &args);
    }
    Some(b.nothing())
}

/// A store that goes past the caches where the tier can do that, which needs an aligned address.
fn stream(b: &Builder, inst: &Inst, access: Access, abilities: &dyn Abilities) -> Value {
    let with = |streaming| {
        Op::Store(Access {
            streaming,
            ..access
        })
    };
    if !abilities.has(
        &b.function(),
        &Inst {
            op: with(Streaming::Yes),
            ..inst.clone()
        },
    ) {
        return b.emit(with(Streaming::No), VOID, &inst.args);
    }
    let alignment = bytes(b.ty(inst.args[3])).min(abilities.vector_bytes()) as i64;
    // Without the steps that keep the alignment, the test seldom changes within a loop.
    let address = Polynomials::default()
        .address(&b.function(), inst.args[0], inst.args[1], access.scale)
        .plus(&Polynomial::constant(access.offset.into()))
        .modulo(alignment);
    let low_bits = b.and(b.materialize(&address, |atom| atom), b.word(alignment - 1));
    let is_aligned = b.eq(low_bits, b.word(0));
    b.branch(is_aligned, |is_aligned| {
        b.emit(
            with(if is_aligned {
                Streaming::Yes
            } else {
                Streaming::No
            }),
            VOID,
            &inst.args,
        );
        Vec::new()
    });
    b.nothing()
}

/// The indices of a load or store, if they are constants that a few whole vectors cover.
pub(in crate::cpu) fn nearby_indices(
    function: &Function,
    inst: &Inst,
    abilities: &dyn Abilities,
) -> Option<Vec<i64>> {
    let (ty, access) = (function.operand_type(inst), inst.op.access()?);
    let (lanes, size) = (i64::from(ty.lanes), ty.scalar.bytes() as i64);
    let lane = |lane| {
        i16::try_from(function.lane(inst.args[1], lane)?.to_int())
            .ok()
            .map(i64::from)
    };
    let indices: Vec<i64> = (0..usize::from(ty.lanes))
        .map(lane)
        .collect::<Option<_>>()?;
    let (first, end) = (*indices.iter().min()?, indices.iter().max()? + 1);
    let (is_store, is_masked) = (inst.ty == VOID, function[inst.args[2]].ty.is_vector());
    let is_near = i64::from(access.scale) == size
        && (lanes..=COVERING_VECTORS * lanes).contains(&(end - first));
    // A reversed vector has no gaps to turn off.
    let is_whole = !is_masked && end - first == lanes;
    let has_masks = is_whole || abilities.has_quick_masking(is_store, ty.scalar.bytes());
    (is_near && is_monotonic(&indices) && has_masks).then_some(indices)
}

/// Reaches lanes at constant, nearby indices through whole vectors that go no further than they do.
fn cover(b: &Builder, inst: &Inst, access: Access, abilities: &dyn Abilities) -> Option<Value> {
    let indices = nearby_indices(&b.function(), inst, abilities)?;
    let (ty, base, mask) = (b.function().operand_type(inst), inst.args[0], inst.args[2]);
    let (first, end) = (*indices.iter().min()?, indices.iter().max()? + 1);
    let (lanes, size) = (i64::from(ty.lanes), ty.scalar.bytes() as i64);
    let needs_masks = inst.ty == VOID && end - first != lanes || b.ty(mask).is_vector();

    let start_of = |index: i64| (first + (index - first) / lanes * lanes).min(end - lanes);
    let vector = |start: i64| {
        // Each element of the vector takes the lane of `value` that goes there, or else of `gap`.
        let spread = |value: Value, gap: Value| {
            let lane = |at: i64| {
                indices
                    .iter()
                    .position(|&index| index == at)
                    .map_or((gap, 0), |lane| (value, lane as u16))
            };
            b.assemble(&(start..start + lanes).map(lane).collect::<Vec<_>>())
        };
        let mask = if needs_masks {
            spread(b.splat(mask, ty.lanes), b.constant(false.into(), ty.lanes))
        } else {
            mask
        };
        let args: Values = [base, b.word(0), mask]
            .into_iter()
            .chain(inst.args.get(3).map(|&value| spread(value, value)))
            .collect();
        b.emit(
            inst.op.with_access(Access::at(
                access.memory,
                access.offset + (start * size) as i32,
            )),
            inst.ty,
            &args,
        )
    };
    let mut vectors = FxHashMap::default();
    let pick = |&index: &i64| {
        (
            *vectors
                .entry(start_of(index))
                .or_insert_with_key(|&start| vector(start)),
            (index - start_of(index)) as u16,
        )
    };
    let picks: Vec<_> = indices.iter().map(pick).collect();
    Some(if inst.ty == VOID {
        b.nothing()
    } else {
        b.assemble(&picks)
    })
}
