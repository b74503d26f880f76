//! Asking for long sums to be taken in blocks.

use super::prelude::*;
use crate::ext::*;
use crate::ir::keys::BLOCKED_SUMS;

primitive! {
    /// Has the function, and those that it calls, take each long sum of `f32` in blocks, whose results are
    /// added in `f64`. Any number of terms of one sign then gives a sum within 10⁻⁴ of the true one.
    ///
    /// The blocks are made in lowering, around whatever loops the schedule leaves, so the interpreter shows
    /// no change. A `#[strict]` function refuses it.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse("fn total(x: &[f32]) -> f32 { x.iter().sum() }")?);
    /// s.sum_in_blocks()?;
    /// assert!(s.to_string().contains("tir.blocked_sums"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn sum_in_blocks();
    static SUM_IN_BLOCKS = ("SumInBlocks", sum_in_blocks).names_function();
}

fn sum_in_blocks(step: &mut Step) -> Result<()> {
    if step.func.is_strict() {
        return Err(keeps_float_order());
    }
    step.func.attrs.insert(BLOCKED_SUMS.into(), true.into());
    Ok(())
}
