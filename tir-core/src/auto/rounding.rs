//! What the automatic schedule may do to floats: reorder sums of `f32` and `f64`, in a way that does
//! not depend on the number of threads, and take the long ones in blocks.

use super::Planner;
use super::stage::Stage;
use crate::analysis::{SUM_BLOCK, adds_floats, may_have_long_sums};
use crate::ext::*;
use crate::ir::keys::{BLOCKED_SUMS, SUMS_ONLY};
use crate::ir::{Axis, AxisKind, Expr, Loop, PrimFunc, Scalar, Stmt, StmtKind};
use crate::schedule::{LoopRef, Schedule};
use crate::{Machine, Result};

/// A function with a sum of floats has its bands and its parallel loops chosen for this many threads,
/// however many it gets. Both can decide which axis the vectors of a sum run along.
const PLANNED_THREADS: i64 = 8;

/// Takes `steps` under the rules of a plain call: a primitive refuses to reorder a product of floats
/// or a sum in half precision. Long sums are then taken in blocks.
pub fn as_plain_call(
    s: &mut Schedule,
    steps: impl FnOnce(&mut Schedule) -> Result<()>,
) -> Result<()> {
    s.with_flag(SUMS_ONLY, steps)?;
    let func = s.func()?;
    if !func.is_strict() && !func.has_flag(BLOCKED_SUMS) && may_have_long_sums(func, s.module()) {
        s.sum_in_blocks()?;
    }
    Ok(())
}

/// The threads to plan for, in a decision that may bear on the order of a sum.
pub(super) fn planned_threads(func: &PrimFunc, machine: &Machine) -> i64 {
    match !func.is_strict() && (adds_floats(&func.body) || func.body.any_expr(Expr::has_call)) {
        true => PLANNED_THREADS,
        false => machine.threads as i64,
    }
}

impl Planner<'_> {
    /// Whether a loop around `first_step` comes back to the sums of `stage`, for more than a block of terms.
    /// A copy to accumulators would hide that from lowering, which keeps them in registers by itself.
    pub(super) fn resumes_a_long_sum(
        &mut self,
        stage: &Stage,
        first_step: LoopRef,
    ) -> Result<bool> {
        let is_single = stage.writes.iter().any(|it| it.buffer.elem == Scalar::F32);
        if !is_single || stage.is_in_place() || self.s.func()?.is_strict() {
            return Ok(false);
        }
        let (block, first) = (self.s.block_of(stage.block)?, self.s.loop_of(first_step)?);
        let (mut terms, mut is_inside, mut resumes) = (1_i64, false, false);
        for handle in self.s.get_loops::<Vec<_>>(stage.block)? {
            let Loop { var, range, .. } = self.s.loop_of(handle)?;
            is_inside |= var == first.var;
            let moves = |axis: &Axis| axis.kind == AxisKind::Spatial && axis.value.uses_var(&var);
            if !block.axes.iter().any(moves) {
                let length = range.extent.as_int().unwrap_or(i64::MAX);
                terms = terms.saturating_mul(length);
                resumes |= !is_inside && length > 1;
            }
        }
        // A `while` has no handle.
        let is_in_while = |stmt: &Stmt| {
            matches!(stmt.kind(), StmtKind::While(..))
                && stmt.any(|it| it.as_loop().is_some_and(|it| it.var == first.var))
        };
        Ok(resumes && terms > SUM_BLOCK || self.s.func()?.body.any(is_in_while))
    }
}
