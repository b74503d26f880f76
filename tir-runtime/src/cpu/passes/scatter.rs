//! The vector loads and stores that a tier lacks, from those that it has.

use tir_core::ir::{DType, Scalar};

use super::Abilities;
use crate::cpu::ssa::{Access, Builder, Inst, Op, Streaming, VOID, Value, WORD, bytes};

/// A strided load reads whole vectors and shuffles them if it needs at most this many.
const COVERING_LOADS: i64 = 4;

pub(super) fn expand(b: &Builder, inst: &Inst, abilities: &dyn Abilities) -> Value {
    let access = inst.op.access().expect("it is a load or a store");
    let (base, index, mask) = (inst.args[0], inst.args[1], inst.args[2]);
    let ty = b.function().operand_type(inst);
    if access.streaming != Streaming::No {
        return stream(b, inst, access, abilities);
    }
    if inst.ty != VOID
        && !b.ty(mask).is_vector()
        && let Some(covered) = cover(b, ty, access, base, index)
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
    let distance = b.add(
        b.mul(inst.args[1], b.int(access.scale, WORD)),
        b.word(access.offset.into()),
    );
    let alignment = bytes(b.ty(inst.args[3])).min(abilities.vector_bytes()) as i64;
    let is_aligned = b.eq(
        b.and(b.add(inst.args[0], distance), b.word(alignment - 1)),
        b.word(0),
    );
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

/// Loads lanes at constant, nearby indices from whole vectors that reach no further than they do.
fn cover(b: &Builder, ty: DType, access: Access, base: Value, index: Value) -> Option<Value> {
    let (lanes, size) = (i64::from(ty.lanes), ty.scalar.bytes() as i64);
    let lane = |lane| {
        i16::try_from(b.function().lane(index, lane)?.to_int())
            .ok()
            .map(i64::from)
    };
    let indices: Vec<i64> = (0..usize::from(ty.lanes))
        .map(lane)
        .collect::<Option<_>>()?;
    let (first, end) = (*indices.iter().min()?, indices.iter().max()? + 1);
    if i64::from(access.scale) != size || !(lanes..=COVERING_LOADS * lanes).contains(&(end - first))
    {
        return None;
    }
    let pick = |&index: &i64| {
        let start = (first + (index - first) / lanes * lanes).min(end - lanes);
        let vector = b.load(
            ty,
            Access::at(access.memory, access.offset + (start * size) as i32),
            base,
        );
        (vector, (index - start) as u16)
    };
    Some(b.assemble(&indices.iter().map(pick).collect::<Vec<_>>()))
}
