//! Vectors of integers: the narrowest lanes that hold each value, and the instructions made for them.
//!
//! ```text
//! ((a as u32 + b as u32 + 1) / 2) as u8   =>   average(a, b)
//! ```
//!
//! | Step | File |
//! |---|---|
//! | What each value can be, and how narrow its lanes may get | `facts.rs` |
//! | Naming what an expression means: averages, differences, saturation, high halves | `idioms.rs`, `products.rs`, `shapes.rs` |
//! | The same for conversions from and to floats | `floats.rs` |
//! | Sums across lanes, as dot products and sums of differences | `sums.rs`, `dots.rs` |
//! | Choosing the lanes of everything else | `narrow.rs`, `quotients.rs` |
//! | What a tier lacks: narrowing, counting bits, tables and arithmetic on bytes | `resize.rs`, `counts.rs`, `tables.rs`, `missing.rs` |
//!
//! The first steps only wrap their operands in conversions, which narrowing then takes back to the loads.

mod counts;
mod dots;
mod facts;
mod floats;
mod idioms;
mod missing;
mod narrow;
mod products;
mod quotients;
mod resize;
mod shapes;
mod sums;
mod tables;

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType};

pub(in crate::cpu) use self::facts::Facts;
pub(super) use self::missing::expand;
pub(super) use self::resize::pack;
pub(in crate::cpu) use self::tables::look_up;
use super::Abilities;
use crate::cpu::ssa::{Builder, Function, Inst, Op, Value};

/// `None` if no vector of integers changes its width, is divided or is summed.
pub(super) fn narrow(source: &Function, abilities: &dyn Abilities) -> Option<Function> {
    let mut is_needed = false;
    source.for_each_inst(&source.body.nodes, |_, inst| {
        let operand = source.operand_type(inst);
        is_needed |= is_integers(inst.ty) && inst.op == Op::Convert && inst.ty.scalar.bytes() >= 4;
        is_needed |= is_integers(operand)
            && match inst.op {
                Op::Convert | Op::Reduce(BinaryOp::Add) | Op::Select => true,
                Op::Binary(op) => op.is_division() || op == BinaryOp::Mul,
                _ => false,
            };
    });
    if !is_needed {
        return None;
    }
    let named = idioms::name(source, abilities);
    let summed = sums::fold(&named, abilities);
    Some(narrow::narrow(summed.as_ref().unwrap_or(&named), abilities))
}

fn is_integers(ty: DType) -> bool {
    ty.is_vector() && ty.scalar.is_int()
}

/// Whether the tier has `op` for vectors of the type of `like`.
pub(super) fn has(b: &Builder, abilities: &dyn Abilities, op: Op, like: Value) -> bool {
    let (ty, args) = (b.ty(like), [like; 2][..].into());
    abilities.has(&b.function(), &Inst { op, ty, args })
}
