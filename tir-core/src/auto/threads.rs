//! Choosing the loop that threads share.
//!
//! ```text
//! for i in 0..3 { for j in 0..64 { … } }   =>   for ij in parallel(0..192) { … }
//! ```
//!
//! Outer loops are fused until there are several iterations for each thread. A nest with too little
//! work stays serial.

use super::stage::{Stage, estimate, operations, product};
use super::{Planner, ceil_div, unsuitable};
use crate::ir::{Loop, LoopKind, PrimFunc, Scalar, Stmt};
use crate::schedule::{BlockRef, LoopRef};
use crate::{Machine, Result};

/// Instructions, below which a nest is over before another thread can join it.
const WORTH_SHARING: i64 = 50_000;
const STORE: i64 = 6;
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

    /// Makes parallel the outermost loop around `block` that divides evenly enough among the threads.
    pub(super) fn share_among_threads(&mut self, block: BlockRef) -> Result<()> {
        let threads = self.planned_threads();
        if threads == 1 {
            return Ok(());
        }
        let handles: Vec<LoopRef> = self.s.get_loops(block)?;
        let loops: Vec<Loop> = handles
            .iter()
            .map(|&handle| self.s.loop_of(handle))
            .collect::<Result<_>>()?;
        let func = self.s.func()?.clone();
        let lengths: Vec<i64> = loops
            .iter()
            .map(|inner| estimate(&inner.range.extent, &func))
            .collect();
        let balance = |count: i64| count as f64 / (ceil_div(count, threads) * threads) as f64;

        // Each candidate is a run of directly nested loops, to be fused.
        let mut candidates = Vec::new();
        let serial = loops
            .iter()
            .take_while(|inner| inner.kind == LoopKind::Serial)
            .count();
        for first in (0..serial).filter(|&first| lengths[first] > 1) {
            let is_symbolic = loops[first].range.extent.as_int().is_none();
            if !is_symbolic
                && work(&loops[first].clone().into(), &func, self.machine) < WORTH_SHARING
            {
                break;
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

        let name = self.s.block_of(block)?.name;
        let skipped = self
            .choices
            .choose(&name, "parallel loop", 0, 1..=candidates.len().min(3));
        for run in candidates.into_iter().skip(skipped).take(4) {
            let shared = self.attempt(|this| {
                let fused = if run.len() == 1 {
                    handles[run.start]
                } else {
                    this.s.fuse(&handles[run])?
                };
                this.s.parallel(fused)
            });
            if shared.is_some() {
                break;
            }
        }
        Ok(())
    }
}

/// About how many instructions `stmt` runs.
fn work(stmt: &Stmt, func: &PrimFunc, machine: &Machine) -> i64 {
    let mut inside = 0;
    stmt.for_each_expr(|expr| inside += operations(expr));
    stmt.for_each_child(|child| inside += work(child, func, machine));
    // An accumulator stays in a register, but other stores wait for the caches.
    if stmt
        .as_store()
        .is_some_and(|store| !store.value.uses_buffer(&store.buffer))
    {
        inside += STORE;
    }
    let repeats = stmt.as_loop().map_or(1, |inner| {
        let lanes = if inner.kind == LoopKind::Vectorized {
            machine.lanes(Scalar::F32)
        } else {
            1
        };
        ceil_div(estimate(&inner.range.extent, func), lanes)
    });
    product([inside, repeats])
}
