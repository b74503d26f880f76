//! Products of narrow elements, whose short dot products are one instruction on some machines.
//!
//! ```text
//! i32 += u8 * i8       four steps of the sum in each lane
//! f32 += bf16 * bf16   two
//! ```
//!
//! This file finds that depth, and pads the sum to a multiple of it. `tile.rs` and `pack.rs` then keep
//! those steps together, in the loops and in memory.

use super::stage::Stage;
use super::sweep::{Stride, Sweep};
use super::{Planner, unsuitable};
use crate::Result;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::Scalar;

/// Two conversions, a multiplication and an addition.
const PRODUCT_OPERATIONS: i64 = 4;

impl Planner<'_> {
    /// How many steps of the last reduction axis one instruction takes, which is usually one.
    pub(super) fn dot_depth(&self, sweep: &Sweep) -> i64 {
        let divides = |&depth: &i64| {
            let step = sweep.reductions().next_back();
            step.is_some_and(|step| {
                Analyzer::new().can_prove(&step.range.extent.mod_floor(depth).equals(0))
            })
        };
        self.dot_instruction(sweep).filter(divides).unwrap_or(1)
    }

    /// Pads the operands with zeros, so that the reduction is a whole number of instructions.
    pub(super) fn pad_dot_products(&mut self, stage: &Stage) -> Result<()> {
        let depth = self.dot_instruction(stage).ok_or_else(unsuitable)?;
        let step = stage.reductions().next_back().ok_or_else(unsuitable)?;
        if self.dot_depth(stage) == depth {
            return Ok(());
        }
        let axes = self.s.block_of(stage.block)?.axes;
        let multiples = axes
            .iter()
            .map(|axis| if axis.var == step.var { depth } else { 1 });
        self.s
            .pad_einsum(stage.block, multiples.collect::<Vec<_>>())
    }

    fn dot_instruction(&self, stage: &Sweep) -> Option<i64> {
        use Scalar::{BF16, F32, I8, I32, U8};
        let ([a, b], [sum]) = (&stage.reads[..], &stage.writes[..]) else {
            return None;
        };
        let depth = match [sum, a, b].map(|access| access.buffer.elem) {
            [I32, U8, I8] | [I32, I8, U8] if self.machine.dot_u8_i8 => 4,
            [F32, BF16, BF16] if self.machine.dot_bf16 && !self.s.func().ok()?.is_strict() => 2,
            _ => return None,
        };
        let (column, step) = (stage.column()?, stage.reductions().next_back()?);
        let (packed, broadcast) = if a.uses(column) { (a, b) } else { (b, a) };
        let suits = stage.nest.instructions() <= PRODUCT_OPERATIONS
            && self.dense
            && step.length >= 4 * depth
            && !broadcast.uses(column)
            && broadcast.step(step) == Stride::Near(1)
            && packed.plain_axes()?.contains(&&step.var)
            && stage.row(column).is_some_and(|row| !packed.uses(row));
        suits.then_some(depth)
    }
}
