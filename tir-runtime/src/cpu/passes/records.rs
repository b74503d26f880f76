//! Gathers the neighbouring fields of a record, such as a pixel's channels or a row of a small matrix, with
//! one load for each lane.
//!
//! ```text
//! r = gather x[at]       =>   both = gather 16 bits at x[at]
//! g = gather x[at + 1]        r = both as u8; g = (both >> 8) as u8
//! ```
//!
//! The wider loads read what the fields did, in the same lanes. They stand where the first of those
//! was, which is sound within a run of loads: see [`runs_of_loads`].

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Scalar};

use super::Abilities;
use super::deinterleave::runs_of_loads;
use super::permute::{BLOCK, Permuter};
use crate::cpu::ssa::{Access, Builder, Copier, Function, Memory, Op, Rewrite, Value};

pub(in crate::cpu) fn gather_records(source: Function, abilities: &dyn Abilities) -> Function {
    let mut fields = FxHashMap::default();
    runs_of_loads(&source, &mut |loads| {
        find_fields(&source, loads, &mut fields)
    });
    if fields.is_empty() {
        return source;
    }
    let builder = Builder::new();
    Records {
        copier: Copier::new(&source, &builder),
        abilities,
        fields,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// The `nth` of `count` gathers that read the elements from the byte offset `start` on.
#[derive(Clone, Copy)]
struct Field {
    start: i32,
    nth: u16,
    count: u16,
}

fn find_fields(function: &Function, loads: &[Value], fields: &mut FxHashMap<Value, Field>) {
    let mut records = FxHashMap::<_, Vec<(i32, Value)>>::default();
    for &load in loads {
        let (inst, index) = (&function[load], &function[function[load].args[1]]);
        if let Some(access) = inst
            .op
            .access()
            .filter(|_| index.ty.is_vector() && !index.op.is_constant())
        {
            let record = records.entry((&inst.args[..], access.scale, inst.ty));
            record.or_default().push((access.offset, load));
        }
    }
    for ((args, scale, ty), mut record) in records {
        record.sort_unstable();
        let size = ty.scalar.bytes();
        // Only a load of a scalar can be turned off for one lane.
        let is_masked = function[args[2]].ty.is_vector();
        let fills_blocks = !is_masked && usize::from(ty.lanes) * size >= BLOCK;
        let most = if fills_blocks {
            BLOCK
        } else {
            Scalar::U64.bytes()
        } / size;
        for mut run in record.chunk_by(|a, b| a.0 + size as i32 == b.0) {
            while run.len().min(most) > 1 {
                let count = match (run.len(), size) {
                    (3, 1) if scale == 1 && !is_masked => 3,
                    (left, _) => 1 << left.min(most).ilog2(),
                };
                let (own, rest) = run.split_at(count);
                let (start, count) = (own[0].0, own.len() as u16);
                let field = |(&(_, load), nth)| (load, Field { start, nth, count });
                fields.extend(own.iter().zip(0..).map(field));
                run = rest;
            }
        }
    }
}

struct Records<'a> {
    copier: Copier<'a>,
    abilities: &'a dyn Abilities,
    fields: FxHashMap<Value, Field>,
}

impl<'a> Rewrite<'a> for Records<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    /// The builder shares the loads and the shuffles among the fields.
    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        let (Some(&Field { start, nth, count }), Op::Load(access)) =
            (self.fields.get(&value), &inst.op)
        else {
            return self.copier.copy(value);
        };
        let [base, index, mask] = [0, 1, 2].map(|at| self.copier.get(inst.args[at]));
        let (ty, load) = (
            inst.ty,
            Op::Load(Access {
                offset: start,
                ..*access
            }),
        );
        let unsigned = |bytes: usize| {
            [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][bytes.ilog2() as usize]
        };
        let size = ty.scalar.bytes();
        let field = if count == 3 {
            let whole = three_bytes(b, access.memory, b.add(base, b.word(start.into())), index);
            b.convert(b.shr(whole, 8 * u32::from(nth)), ty.scalar)
        } else if size * usize::from(count) < BLOCK {
            let whole = b.emit(
                load,
                unsigned(size * usize::from(count)).x(ty.lanes),
                &[base, index, mask],
            );
            let shifted = b.shr(whole, (8 * size * usize::from(nth)) as _);
            b.bits_as(b.convert(shifted, unsigned(size)), ty.scalar)
        } else {
            // Each block of a register is a square of records, which is transposed.
            let permuter = Permuter::new(b, self.abilities, ty.scalar);
            let lanes = ty.lanes.min(permuter.register);
            let record = |lane: u16| {
                let at = b.convert(b.extract(index, lane), Scalar::I64);
                b.emit(load.clone(), ty.scalar.x(count), &[base, at, mask])
            };
            let piece = |first: u16| {
                let row = |row: u16| {
                    let own = (first + row..first + lanes).step_by(count.into());
                    permuter.concatenate(&Vec::from_iter(own.map(record)))
                };
                permuter.transposed((0..count).map(row).collect(), count, nth)
            };
            permuter.concatenate(&Vec::from_iter(
                (0..ty.lanes).step_by(lanes.into()).map(piece),
            ))
        };
        self.copier.set(value, field);
    }
}

/// The three bytes at each `index`, in the low ones of a `u32`.
///
/// The four that it loads start at an even address. So the one that is not wanted shares an aligned pair with
/// one that is, and is on the same page, though it may lie just outside the buffer.
fn three_bytes(b: &Builder, memory: Memory, base: Value, index: Value) -> Value {
    let (ty, index) = (b.ty(index), b.convert(index, Scalar::I64));
    let offset = b.add(index, b.splat(b.and(base, b.word(1)), ty.lanes));
    let low_bits = b.convert(offset, Scalar::U32);
    let even = [base, offset].map(|it| b.and(it, b.like(it, !1)));
    let load = Op::Load(Access::at(memory, 0));
    let whole = b.emit(
        load,
        Scalar::U32.x(ty.lanes),
        &[even[0], even[1], b.always()],
    );
    b.binary(
        BinaryOp::Shr,
        whole,
        b.and(b.shl(low_bits, 3), b.like(whole, 8)),
    )
}
