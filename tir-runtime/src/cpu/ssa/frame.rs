//! Passes values between functions, through slots in memory.

use std::ops::Range;

use tir_core::ir::{DType, Scalar};

use super::{Access, Builder, Memory, Op, Value, WORD, bytes};

/// Where values of some types lie: in order, each in as many 8-byte slots as it needs.
pub(in crate::cpu) struct Slots {
    places: Vec<(DType, i32)>,
    bytes: usize,
}

impl Slots {
    pub fn new(types: impl IntoIterator<Item = DType>) -> Self {
        let mut slots = Self {
            places: Vec::new(),
            bytes: 0,
        };
        for ty in types {
            slots.places.push((ty, slots.bytes as i32));
            slots.bytes += bytes(ty).next_multiple_of(8);
        }
        slots
    }

    /// Makes room for them all, and writes `values` to the first.
    pub fn pass(&self, builder: &Builder, values: &[Value]) -> Value {
        let frame = builder.emit(Op::Frame(self.bytes as u32), WORD, &[]);
        self.write(builder, Memory::FRAMES, frame, 0, values);
        frame
    }

    pub fn write(
        &self,
        builder: &Builder,
        memory: Memory,
        base: Value,
        first: usize,
        values: &[Value],
    ) {
        for (&(ty, offset), &value) in self.places[first..].iter().zip(values) {
            builder.store(
                builder.convert(value, stored(ty).scalar),
                Access::at(memory, offset),
                base,
            );
        }
    }

    pub fn read(
        &self,
        builder: &Builder,
        memory: Memory,
        base: Value,
        which: Range<usize>,
    ) -> Vec<Value> {
        let read = |&(ty, offset): &(DType, i32)| {
            builder.convert(
                builder.load(stored(ty), Access::at(memory, offset), base),
                ty.scalar,
            )
        };
        self.places[which].iter().map(read).collect()
    }
}

fn stored(ty: DType) -> DType {
    if ty.scalar == Scalar::Bool {
        ty.with_scalar(Scalar::U8)
    } else {
        ty
    }
}

impl Builder<'_> {
    /// The pointer to the slots that the function was called with.
    pub fn arguments(&self) -> Value {
        self.emit(Op::Parameter(0), WORD, &[])
    }
}
