//! Products of narrow elements, of which one instruction takes several steps in each lane.
//!
//! ```text
//! i32 += u8 * i8                  four steps, on some machines
//! i32 += (u8 - zero) * i8         two, for any factors that fit an `i16`, which are copied as that
//! f32 += bf16 * bf16              two, on some machines
//! ```
//!
//! This file finds that depth, and pads the sum to a multiple of it. `tile.rs` and `pack.rs` then keep
//! those steps together, in the loops and in memory.

use super::stage::Stage;
use super::sweep::{Stride, Sweep};
use super::{Planner, unsuitable};
use crate::Result;
use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::cost::Stream;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar};
use crate::schedule::fits_i16;

/// A sum of fewer instructions than this is over before its copies have paid.
const FEWEST_INSTRUCTIONS: i64 = 4;

impl Sweep {
    /// The factors of the product that it sums, if it does nothing else.
    pub(super) fn factors(&self) -> Option<[Expr; 2]> {
        let mut stores = Vec::new();
        self.body.visit(|stmt| stores.extend(stmt.as_store()));
        let sum = Update::of(stores.pop()?).filter(|it| it.op == Combiner::Sum)?;
        match sum.term.kind() {
            ExprKind::Binary(BinaryOp::Mul, a, b) if stores.is_empty() => {
                Some([a.clone(), b.clone()])
            }
            _ => None,
        }
    }
}

/// The type of the load that `factor` only converts.
fn loaded_type(factor: &Expr) -> Option<Scalar> {
    match factor.kind() {
        ExprKind::Cast(value) if value.as_load().is_some() => Some(value.scalar()),
        _ => None,
    }
}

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

    /// Whether the factor that has `read` is best copied as an `i16`, which it is not yet.
    pub(super) fn wants_words(&self, sweep: &Sweep, read: &Stream) -> bool {
        let needs_work = |factor: &Expr| {
            factor.scalar().is_int()
                && factor.uses_buffer(&read.buffer)
                && loaded_type(factor) != Some(Scalar::I16)
        };
        self.dot_depth(sweep) == 2 && sweep.factors().iter().flatten().any(needs_work)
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
        use Scalar::{BF16, F32, I8, I16, I32, U8, U32};
        let (step, [sum]) = (stage.reductions().next_back()?, &stage.writes[..]) else {
            return None;
        };
        let mut moving = stage.reads.iter().filter(|read| read.uses(step));
        let (a, b) = (moving.next()?, moving.next()?);
        if moving.next().is_some() || a.elem_bytes().max(b.elem_bytes()) > 2 || !self.dense {
            return None;
        }
        let factors = stage.factors()?;
        let types = factors.each_ref().map(loaded_type);
        let depth = match (sum.buffer.elem, types) {
            (I32, [Some(U8), Some(I8)] | [Some(I8), Some(U8)]) if self.machine.dot_u8_i8 => 4,
            (I32 | U32, _) if factors.iter().all(fits_i16) => 2,
            (F32, [Some(BF16), Some(BF16)])
                if self.machine.dot_bf16 && !self.s.func().ok()?.is_strict() =>
            {
                2
            }
            _ => return None,
        };
        let column = stage.column()?;
        let (vector, broadcast) = if a.uses(column) { (a, b) } else { (b, a) };
        let is_packed = vector
            .plain_axes()
            .is_some_and(|axes| axes.contains(&&step.var))
            && stage.row(column).is_some_and(|row| !vector.uses(row));
        let is_filter = types == [Some(I16); 2]
            && stage.row(column).is_none()
            && [column, step].map(|axis| vector.step_along(axis.level)) == [Some(1); 2];
        let suits = step.length >= FEWEST_INSTRUCTIONS * depth
            && !broadcast.uses(column)
            && broadcast.step(step) == Stride::Near(1)
            && (is_packed || is_filter);
        suits.then_some(depth)
    }
}
