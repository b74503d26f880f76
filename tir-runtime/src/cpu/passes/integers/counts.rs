//! Counts of bits in vectors, on machines that have no instruction for them.
//!
//! ```text
//! count_ones(x: u8)   =>   ONES[x & 15] + ONES[x >> 4]
//! ```
//!
//! Wider lanes add up the counts of their bytes. Zeros are first turned into the only ones.

use tir_core::ir::{Math, Number, Scalar};

use super::super::Abilities;
use super::has;
use super::shapes::regrouped;
use crate::cpu::ssa::{Builder, Op, Value, unsigned};

pub(super) fn count(b: &Builder, math: Math, x: Value, abilities: &dyn Abilities) -> Value {
    let scalar = b.ty(x).scalar;
    let x = b.convert(x, unsigned(scalar.bytes()));
    let ones = |x| b.math(Math::CountOnes, &[x]);
    let count = match math {
        Math::TrailingZeros => ones(b.and(b.not(x), b.sub(x, b.like(x, 1)))),
        Math::LeadingZeros if scalar.bytes() == 4 => {
            // The exponent of a float tells. With the eighth bit below the first one cleared, none rounds up.
            let sparse = b.convert(b.and(x, b.not(b.shr(x, 8))), Scalar::I32);
            let exponent = b.shr(b.bits_as(b.convert(sparse, Scalar::F32), Scalar::U32), 23);
            let zeros = b.convert(b.sub(b.like(x, 127 + 31), exponent), Scalar::I32);
            b.min(b.max(zeros, b.like(zeros, 0)), b.like(zeros, 32))
        }
        Math::LeadingZeros => {
            let smear = |x, step: u32| b.or(x, b.shr(x, 1 << step));
            ones(b.not((0..scalar.bits().ilog2()).fold(x, smear)))
        }
        _ => count_ones(b, x, abilities),
    };
    b.convert(count, scalar)
}

fn count_ones(b: &Builder, x: Value, abilities: &dyn Abilities) -> Value {
    use Scalar::*;
    let scalar = b.ty(x).scalar;
    let of_parts = |part| b.math(Math::CountOnes, &[regrouped(b, x, part)]);
    let (op, part, whole, other) = match scalar {
        U16 => (Op::MulAddBytes, U8, I16, 0x0101),
        U32 => (Op::MulAddPairs, U16, I32, 0x1_0001),
        U64 => (Op::SumDifferences, U8, U64, 0),
        _ => {
            let ones = |nibble: u8| Number::from_int(nibble.count_ones().into(), U8);
            let table = b.numbers(&(0..16).map(ones).collect::<Vec<_>>());
            let of = |nibble| b.emit(Op::Lookup, b.ty(x), &[nibble, table]);
            return b.add(of(b.and(x, b.like(x, 15))), of(b.shr(x, 4)));
        }
    };
    if has(b, abilities, op.clone(), x) {
        let counts = regrouped(b, of_parts(part), whole);
        return b.emit(op, b.ty(counts), &[counts, b.like(counts, other)]);
    }
    let halves = regrouped(b, of_parts(unsigned(scalar.bytes() / 2)), scalar);
    let half = scalar.bits() / 2;
    b.shr(b.add(halves, b.shl(halves, half)), half)
}
