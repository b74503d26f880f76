//! Partial results for a long reduction to a few neighbouring elements, whose steps would wait for each other.
//!
//! ```text
//! for k in 0..n { for c in 0..8 { s[c] += x[[k, c]]; } }
//!   =>  for k in 0..n / 4 { for p in 0..4 { for c in 0..8 { t[[p, c]] += x[[4 * k + p, c]]; } } }
//!       for p in 0..4 { for c in 0..8 { s[c] += t[[p, c]]; } }
//! ```

use super::stage::Stage;
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::{Table, product};

/// The steps that each partial result must take, to make up for starting and combining them.
const FEWEST_STEPS: i64 = 16;

impl Planner<'_> {
    pub(super) fn add_chains(&mut self, stage: &Stage) -> Result<()> {
        let (steps, lanes) = (stage.reductions().next_back(), stage.lanes(self.machine));
        let results = product(stage.spatial().map(|axis| axis.length));
        let chains = Table::PARTIAL_RESULTS as i64 * lanes / results.max(lanes);
        let suits = chains > 1
            && stage.column().is_some_and(|it| it.length == results)
            && stage.writes.iter().all(|it| it.buffer.elem.is_float())
            && stage.spatial().all(|axis| axis.fixed);
        let steps = steps.filter(|it| suits && it.length >= FEWEST_STEPS * chains);
        let [_, turn] = self
            .s
            .split(steps.ok_or_else(unsuitable)?.handle, [None, Some(chains)])?;
        let partial = self.s.rfactor(turn, 0)?;
        let partial = Stage::of(self.s, partial)?;
        (self.cycles(&partial) < self.cycles(stage))
            .then_some(())
            .ok_or_else(unsuitable)
    }
}
