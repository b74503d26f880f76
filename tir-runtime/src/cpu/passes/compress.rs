//! Packs the chosen lanes of a vector, for tiers that have no instruction for it.
//!
//! ```text
//! compress(v, m)   =>   permute(v, ORDERS[the bits of m])
//! ```

use tir_core::ext::*;
use tir_core::ir::Scalar;

use super::Abilities;
use crate::cpu::ssa::{Access, Builder, Memory, Op, Value, bytes};

/// The lanes of 32 bits that a table orders.
const WORDS: usize = 8;

static ORDERS_OF_WORDS: [[i8; WORDS]; 256] = orders(1);
static ORDERS_OF_PAIRS: [[i8; WORDS]; 16] = orders(2);

/// For each mask of lanes of so many `words`, the words of those that it chooses, and then -1.
const fn orders<const MASKS: usize>(words: usize) -> [[i8; WORDS]; MASKS] {
    let (mut all, mut mask) = ([[-1; WORDS]; MASKS], 0);
    while mask < MASKS {
        let (mut word, mut count) = (0, 0);
        while word < WORDS {
            if mask >> (word / words) & 1 == 1 {
                all[mask][count] = word as i8;
                count += 1;
            }
            word += 1;
        }
        mask += 1;
    }
    all
}

pub(super) fn expand(b: &Builder, vector: Value, mask: Value, abilities: &dyn Abilities) -> Value {
    let (ty, permutes) = (b.ty(vector), abilities.permuted_bytes(4) >= 4 * WORDS);
    if permutes && ty.scalar.is_int() && ty.scalar.bytes() < 4 && usize::from(ty.lanes) == WORDS {
        let wide = b.convert(vector, Scalar::I32);
        return b.convert(b.emit(Op::Compress, b.ty(wide), &[wide, mask]), ty.scalar);
    }
    let table = match (ty.scalar.bytes(), permutes && bytes(ty) == 4 * WORDS) {
        (4, true) => ORDERS_OF_WORDS.as_ptr(),
        (8, true) => ORDERS_OF_PAIRS.as_ptr(),
        _ => return one_by_one(b, vector, mask),
    };
    let row = Access {
        scale: WORDS as u8,
        ..Access::at(Memory::TABLES, 0)
    };
    let bits = b.convert(b.mask_bits(mask), Scalar::I64);
    let address = [b.word(table.expose_provenance() as i64), bits, b.always()];
    let order = b.emit(Op::Load(row), Scalar::I8.x(WORDS as u16), &address);
    let order = b.convert(order, Scalar::I32);
    let words = b.emit(Op::Reinterpret, b.ty(order), &[vector]);
    let packed = b.emit(Op::Permute, b.ty(order), &[order, words]);
    let chosen = b.and(packed, b.not(b.shr(order, 31)));
    b.emit(Op::Reinterpret, ty, &[chosen])
}

/// From the last lane to the first, each that is chosen pushes those after it along.
fn one_by_one(b: &Builder, vector: Value, mask: Value) -> Value {
    let lanes = b.ty(vector).lanes;
    (0..lanes).rfold(b.like(vector, 0), |later, lane| {
        let pushed = b.shuffle(
            vector,
            later,
            [lane].into_iter().chain(lanes..2 * lanes - 1),
        );
        b.select(b.extract(mask, lane), pushed, later)
    })
}
