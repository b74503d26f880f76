//! Choosing the loop that threads share.
//!
//! ```text
//! for i in 0..3 { for j in 0..64 { … } }   =>   for ij in parallel(0..192) { … }
//! ```
//!
//! Outer loops are fused until there are several iterations for each thread. A nest with too little
//! work stays serial.

use super::stage::Stage;
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::cost::Place;
use crate::cost::{Table, product};
use crate::ir::{Loop, LoopKind};
use crate::schedule::{BlockRef, LoopRef};

/// The terms of a long reduction that make one partial result. Threads do not change the order of a sum.
const PIECE: i64 = 1 << 15;

impl Planner<'_> {
    /// Gives a long reduction to a single result partial results, which threads can share.
    pub(super) fn split_long_reduction(&mut self, stage: &Stage) -> Result<()> {
        let first = stage.reductions().next().ok_or_else(unsuitable)?;
        let is_long = stage.points() >= 8 * PIECE && stage.axes.iter().all(|axis| axis.fixed);
        if !is_long || stage.spatial().any(|axis| axis.length > 1) {
            return Err(unsuitable());
        }
        let steps = ceil_div(PIECE, stage.points() / first.length);
        let [pieces, _] = self.s.split(first.handle, [None, Some(steps)])?;
        self.s.rfactor(pieces, 0).map(drop)
    }

    pub(super) fn share_among_threads(&mut self, block: BlockRef) -> Result<()> {
        let (loops, name): (Vec<LoopRef>, _) =
            (self.s.get_loops(block)?, self.s.block_of(block)?.name);
        self.share_loops(&loops, &name)
    }

    /// Makes parallel the outermost of the nested `handles` that divides evenly enough among the threads.
    pub(super) fn share_loops(&mut self, handles: &[LoopRef], name: &str) -> Result<()> {
        let threads = self.planned_threads;
        let loops = handles.iter().map(|&handle| self.s.loop_of(handle));
        let loops: Vec<Loop> = loops.collect::<Result<_>>()?;
        if threads == 1 || loops.iter().any(|it| it.kind == LoopKind::Parallel) {
            return Ok(());
        }
        let mut place = Place::of(self.s.func()?);
        let balance = |count: i64| count as f64 / (ceil_div(count, threads) * threads) as f64;

        let mut guesses = place.guesses.clone();
        let lengths = Vec::from_iter(loops.iter().map(|it| guesses.enter(&it.var, &it.range)));

        // Each candidate is a run of directly nested loops, to be fused.
        let mut candidates = Vec::new();
        let serial = loops
            .iter()
            .take_while(|it| it.kind == LoopKind::Serial)
            .count();
        for first in 0..serial {
            let outer = &loops[first];
            let may_be_shared = lengths[first] > 1 && !self.sequential.contains(&outer.var);
            let cycles = may_be_shared.then(|| {
                place
                    .describe(&outer.clone().into())
                    .cycles(&[], self.machine)
            });
            place.enter(outer);
            // A guess at a size may be far too small, but the bounds of a triangle are known well enough.
            let is_symbolic = outer
                .range
                .extent
                .free_vars()
                .iter()
                .any(|var| loops.iter().all(|it| it.var != *var));
            match cycles {
                None => continue,
                Some(cycles)
                    if cycles < Table::WORTH_SHARING
                        && !(is_symbolic && candidates.is_empty() && first == 0) =>
                {
                    break;
                }
                Some(_) => {}
            }
            let mut end = first + 1;
            // A symbolic batch may turn out to be one, so it takes the next loop with it.
            let needs_more = |end: usize| {
                product(lengths[first..end].iter().copied()) < 8 * threads
                    || is_symbolic && end == first + 1 && end + 2 < loops.len()
            };
            while end < serial && loops[end - 1].body.as_loop().is_some() && needs_more(end) {
                end += 1;
            }
            candidates.extend([first..end, first..first + 1]);
        }
        candidates.dedup();
        candidates.sort_by_key(|run| balance(product(lengths[run.clone()].iter().copied())) < 0.8);

        let skipped = self
            .choices
            .choose(name, "parallel loop", 0, 1..=candidates.len().min(3));
        for run in candidates.into_iter().skip(skipped).take(4) {
            let shared = self.attempt(|this| {
                let fused = if run.len() == 1 {
                    handles[run.start]
                } else {
                    this.s.fuse(&handles[run.clone()])?
                };
                this.s.parallel(fused)
            });
            if shared.is_some() {
                break;
            }
            // A loop over time is around many stages, and need be refused only once.
            self.sequential
                .extend((run.len() == 1).then(|| loops[run.start].var.clone()));
        }
        Ok(())
    }
}
