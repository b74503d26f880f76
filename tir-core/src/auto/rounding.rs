//! What the automatic schedule may do to floats: reorder sums of `f32` and `f64`, in a way that does
//! not depend on the number of threads, and take the long ones in blocks.

use crate::analysis::{adds_floats, may_have_long_sums};
use crate::ext::*;
use crate::ir::keys::{BLOCKED_SUMS, SUMS_ONLY};
use crate::ir::{Expr, PrimFunc};
use crate::schedule::Schedule;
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
