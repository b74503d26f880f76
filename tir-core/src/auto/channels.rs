//! Proposing whole rows of pixels in vectors, with their channels and their windows inside.
//!
//! ```text
//! for y { for x { for c in 0..3 { for k in 0..5 { … } } } }
//!     =>   for y { for x in vector { for c unrolled { for k { … } } } }      channels apart
//!     or   for y { for xc in vector { for k { … } } }                        one run
//! ```
//!
//! The loop in vectors stays whole, so that lowering can split it at its borders, and end it as suits its
//! accesses. A window accumulates in a scalar of each lane, inside the stage that finishes it.

use super::propose::{JAMMED_BODY, JAMMED_ROWS, Shape};
use super::stage::Stage;
use super::sweep::{Axis, Stride, Sweep};
use super::tile::matching_axes;
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::{Cut, Plan, Stream, product};
use crate::ir::LoopKind::{Serial, Unrolled, Vectorized};
use crate::schedule::LoopRef;

/// An axis this short is written out, as the channels of a pixel are.
const SHORT_AXIS: i64 = 4;
/// The most elements of one pixel in a run, as in a matrix of four by four.
const LONGEST_PIXEL: i64 = 16;

impl Axis {
    fn is_short(&self) -> bool {
        self.fixed && self.length <= SHORT_AXIS
    }
}

impl Sweep {
    /// The short spatial axes that go inside vectors along `axis`: those after it, and those that lie
    /// between its elements in memory.
    fn channels(&self, axis: &Axis) -> Vec<&Axis> {
        let is_between = |other: &Axis| {
            let interleaves = |it: &Stream| it.uses(axis) && it.step(other) == Stride::Near(1);
            self.accesses().any(interleaves) && self.is_independent(other)
        };
        let is_channel = |other: &&Axis| {
            other.var != axis.var
                && other.is_short()
                && other.length > 1
                && (other.level > axis.level || is_between(other))
        };
        self.spatial().filter(is_channel).collect()
    }

    /// Whether an iteration of `axis` writes its `channels` side by side, just before those of the next.
    fn is_one_run(&self, axis: &Axis, channels: &[&Axis]) -> bool {
        let is_contiguous = |write: &Stream| {
            let mut inwards = channels.iter().rev().copied().chain([axis]);
            let next = |step: i64, it: &Axis| {
                (write.step_along(it.level) == Some(step)).then(|| step.saturating_mul(it.length))
            };
            inwards.try_fold(1, next).is_some()
        };
        let is_alike = |channel: &&Axis| {
            self.is_independent(channel)
                && !self.accesses().any(|it| it.is_guarded_along(channel.level))
        };
        product(channels.iter().map(|it| it.length)) <= LONGEST_PIXEL
            && self.writes.iter().all(is_contiguous)
            && channels.iter().all(is_alike)
    }
}

impl Planner<'_> {
    /// The plans that have whole vectors along `axis` around some other axes.
    pub(super) fn around(&self, sweep: &Sweep, axis: &Axis) -> Vec<(Shape, Plan)> {
        let channels = sweep.channels(axis);
        let whole = |axes: &[&Axis], kind| {
            Vec::from_iter(axes.iter().map(|it| Cut::rest(&it.var).with_kind(kind)))
        };
        let copies = product(channels.iter().map(|it| it.length));
        let fits = |copies: i64| copies.saturating_mul(sweep.size()) <= JAMMED_ROWS * JAMMED_BODY;
        if axis.reduces {
            // Each channel has its own partial results.
            let lanes = Cut::of(
                &axis.var,
                sweep.nest.lanes(axis.level, self.machine),
                Vectorized,
            );
            let others = Vec::from_iter(
                sweep
                    .reductions()
                    .filter(|it| it.var != axis.var)
                    .chain([axis]),
            );
            let cuts = [
                whole(&others, Serial),
                whole(&channels, Unrolled),
                vec![lanes],
            ];
            let suits = copies > 1 && fits(copies) && !axis.is_short();
            return Vec::from_iter(suits.then(|| (Shape::Jammed, sweep.ending_in(cuts.concat()))));
        }
        let window = Vec::from_iter(sweep.reductions());
        let is_brief = window.iter().all(|it| it.is_short())
            && fits(product(window.iter().map(|it| it.length)));
        let has_border = |read: &Stream| read.has_border_along(axis.level, self.machine);
        let has_window = !window.is_empty() && (is_brief || sweep.reads.iter().any(has_border));
        let leans = |it: &Axis| sweep.axes.iter().any(|outer| it.leans_on(outer));
        if copies == 1 && !has_window || axis.is_short() || sweep.axes.iter().any(leans) {
            return Vec::new();
        }
        let cuts = [
            whole(&[axis], Vectorized),
            whole(&channels, Unrolled),
            whole(&window, if is_brief { Unrolled } else { Serial }),
        ];
        let apart = sweep.ending_in(cuts.concat());
        let run = (copies > 1 && self.dense && sweep.is_one_run(axis, &channels)).then(|| Plan {
            run: channels.len(),
            ..apart.clone()
        });
        let plans = run.into_iter().chain(fits(copies).then_some(apart));
        plans.map(|plan| (Shape::Around, plan)).collect()
    }

    /// The best plan for `reduction`, if that has it inside each lane.
    pub(super) fn window_plan<'a>(&self, reduction: &'a Stage) -> Option<&'a Plan> {
        reduction.reductions().next()?;
        let best = self.proposals(reduction).first()?;
        (best.shape == Shape::Around).then_some(&best.plan)
    }

    /// Computes `reduction` inside the lanes of `epilogue`.
    pub(super) fn place_window(
        &mut self,
        reduction: &Stage,
        epilogue: &Stage,
        plan: &Plan,
    ) -> Result<()> {
        let pairs = matching_axes(epilogue, reduction).ok_or_else(unsuitable)?;
        let own = |cut: &Cut| {
            let (_, handle) = pairs.iter().find(|(var, _)| *var == cut.var)?;
            let axis = epilogue.axes.iter().find(|axis| axis.handle == *handle)?;
            Some(Cut::rest(&axis.var).with_kind(cut.kind))
        };
        let outer = Plan {
            run: plan.run,
            ..epilogue.ending_in(plan.cuts.iter().filter_map(own))
        };
        let loops = self.lay_out_around(epilogue, &outer)?;
        let innermost = *loops.last().ok_or_else(unsuitable)?;
        self.s
            .compute_at_with(reduction.block, innermost, true, -1)?;
        let placed = Stage::of(self.s, reduction.block)?;
        for cut in plan.cuts.iter().filter(|cut| cut.kind == Unrolled) {
            if let Some(step) = placed.axis(&cut.var).filter(|axis| axis.reduces) {
                self.s.unroll(step.handle)?;
            }
        }
        let lanes = self.vectorize_around(epilogue, &outer, &loops)?.1;
        self.stream_around(epilogue, &outer, lanes)
    }

    pub(super) fn apply_around(&mut self, stage: &Stage, plan: &Plan) -> Result<()> {
        let through_a_copy = |this: &mut Self| {
            let copy = this.s.cache_write(stage.block, 0, "local")?;
            let (reduction, copy) = (Stage::of(this.s, stage.block)?, Stage::of(this.s, copy)?);
            this.place_window(&reduction, &copy, plan)
        };
        if self.starts_afresh(stage) && self.attempt(through_a_copy).is_some() {
            return Ok(());
        }
        let loops = self.lay_out_around(stage, plan)?;
        let lanes = self.vectorize_around(stage, plan, &loops)?.1;
        self.stream_around(stage, plan, lanes)
    }

    /// Channels that are written to planes of their own lie far apart.
    fn stream_around(&mut self, stage: &Stage, plan: &Plan, lanes: LoopRef) -> Result<()> {
        let channels = plan.cuts.iter().filter(|cut| cut.kind == Unrolled);
        let mut channels = channels.filter_map(|cut| stage.axis(&cut.var));
        let is_planar = |axis| stage.writes.iter().any(|it| it.step(axis) == Stride::Far);
        match !self.streams_single_vectors() && channels.any(is_planar) {
            true => Ok(()),
            false => self.stream_large_outputs(stage, lanes),
        }
    }

    /// [`lay_out`](Self::lay_out), but the loops of a run stay serial until they are fused.
    pub(super) fn lay_out_around(&mut self, sweep: &Sweep, plan: &Plan) -> Result<Vec<LoopRef>> {
        let mut plan = plan.clone();
        let run = plan.run_cuts().ok_or_else(unsuitable)?;
        plan.cuts[run].iter_mut().for_each(|cut| cut.kind = Serial);
        self.lay_out(sweep, &plan)
    }

    /// Gives those of `loops` that are left around the one in vectors, and that one.
    pub(super) fn vectorize_around(
        &mut self,
        sweep: &Sweep,
        plan: &Plan,
        loops: &[LoopRef],
    ) -> Result<(Vec<LoopRef>, LoopRef)> {
        let run = plan.run_cuts().ok_or_else(unsuitable)?;
        let length = |cut: &Cut| sweep.axis(&cut.var).map_or(1, |axis| axis.length);
        let rows = product(plan.cuts[..run.start].iter().map(length));
        let mut around = loops[..run.start].to_vec();
        let mut lanes = match loops[run.clone()] {
            [only] => only,
            ref fused => self.s.fuse(fused)?,
        };
        let (cut, channels) = (&plan.cuts[run.start], &plan.cuts[run.start + 1..run.end]);
        let lengths = [length(cut), product(channels.iter().map(length))];
        if cut.size.is_none()
            && sweep.axis(&cut.var).is_some_and(|axis| !axis.reduces)
            && let Some([pieces, piece]) = self.cut_for_threads(sweep, lanes, lengths, rows)?
        {
            around.push(pieces);
            lanes = piece;
        }
        self.s.vectorize(lanes)?;
        Ok((around, lanes))
    }
}
