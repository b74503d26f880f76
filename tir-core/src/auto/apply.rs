//! Carrying out a plan with primitives, and the hints that go with it.

use super::propose::{Proposal, Shape};
use super::stage::Stage;
use super::sweep::{Axis, Sweep};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::cost::{Cut, Guesses, Plan, Stream, Table, product};
use crate::ir::{LoopKind, Stmt};
use crate::schedule::LoopRef;

/// The proposals that are tried before a stage is left as it is.
const ATTEMPTS: usize = 4;
/// The elements that a thread takes at a time from one long loop.
const PIECE: i64 = 8192;
/// A stage with this many instructions leaves memory idle.
const HEAVY_STAGE: i64 = 16;
/// A triangle within a triangle fills an eighth of its box. A sliding window may fill next to nothing.
const MOST_SQUARED: i64 = 10;

impl Planner<'_> {
    /// Applies the best proposal that the primitives accept.
    pub(super) fn schedule_stage(&mut self, stage: &Stage) -> Option<Shape> {
        let mut proposals = self.proposals(stage).iter().take(ATTEMPTS);
        let applied =
            proposals.find(|proposal| self.attempt(|this| this.apply(stage, proposal)).is_some());
        applied.map(|proposal| proposal.shape)
    }

    fn apply(&mut self, stage: &Stage, proposal: &Proposal) -> Result<()> {
        let Proposal { shape, plan, .. } = proposal;
        if *shape == Shape::Tiled {
            return self.tile_reduction(stage, None);
        }
        if *shape == Shape::Around {
            return self.apply_around(stage, plan);
        }
        let stage = &self.squared_off(stage, |axis, outer| comes_before(plan, axis, outer))?;
        if let Shape::Flat(count) = *shape {
            let axes = &stage.axes[stage.axes.len() - count..];
            let flat = self
                .s
                .fuse(Vec::from_iter(axes.iter().map(|axis| axis.handle)))?;
            let length = product(axes.iter().map(|axis| axis.length));
            return self.vectorize_run(stage, flat, length, axes[0].reduces);
        }
        let plan = &match plan.cuts.last().and_then(|last| stage.axis(&last.var)) {
            None => Plan::new(stage.axes.iter().map(|axis| Cut::rest(&axis.var))),
            Some(axis) if *shape == Shape::Streamed => {
                self.streamed(stage, axis, self.machine.threads as i64)
            }
            Some(_) => plan.clone(),
        };
        let loops = self.lay_out(stage, plan)?;

        let axis = |cut: &Cut| stage.axis(&cut.var).ok_or_else(unsuitable);
        let reduces = |cut: &Cut| axis(cut).is_ok_and(|axis| axis.reduces);
        let first_step = plan
            .cuts
            .iter()
            .position(|cut| reduces(cut) && cut.kind != LoopKind::Unrolled);
        let is_tile = |cut: &Cut| reduces(cut) || cut.kind != LoopKind::Serial;
        let holds_target =
            first_step.filter(|&at| stage.is_in_place() && plan.cuts[at..].iter().all(is_tile));
        let needs_own_start =
            holds_target.is_some() || matches!(shape, Shape::Streamed | Shape::Jammed);
        let start = first_step
            .filter(|_| stage.has_init && needs_own_start)
            .map(|at| loops[at]);
        let vector = plan
            .cuts
            .iter()
            .zip(&loops)
            .rfind(|(cut, _)| cut.kind == LoopKind::Vectorized);

        // A copy of the loops keeps their marks, but lanes can share an accumulator only once it is local.
        let (early, late) = (
            vector.filter(|it| !reduces(it.0)),
            vector.filter(|it| reduces(it.0)),
        );
        early
            .into_iter()
            .try_for_each(|(cut, &lanes)| self.vectorize_cut(stage, cut, lanes))?;
        start
            .into_iter()
            .try_for_each(|at| self.s.decompose_reduction(stage.block, at).map(drop))?;
        if let Some(at) = holds_target {
            self.attempt(|this| this.s.cache_accumulator(stage.block, loops[at]));
        }
        late.into_iter()
            .try_for_each(|(cut, &lanes)| self.vectorize_cut(stage, cut, lanes))?;

        let innermost_serial = plan
            .cuts
            .iter()
            .rposition(|cut| cut.kind == LoopKind::Serial);
        match (vector, innermost_serial) {
            _ if *shape == Shape::Transposed && !self.streams_single_vectors() => Ok(()),
            (Some((cut, _)), Some(at)) if cut.size.is_some() => {
                self.stream_large_outputs(stage, loops[at])
            }
            _ => Ok(()),
        }
    }

    /// Splits, orders and unrolls the loops of `sweep`, and gives one for each cut.
    pub(super) fn lay_out(&mut self, sweep: &Sweep, plan: &Plan) -> Result<Vec<LoopRef>> {
        let mut placed = Vec::new();
        for axis in &sweep.axes {
            let (positions, sizes): (Vec<usize>, Vec<_>) = (plan.cuts.iter().enumerate())
                .filter(|(_, cut)| cut.var == axis.var)
                .map(|(position, cut)| (position, cut.size))
                .unzip();
            let loops = if sizes.len() == 1 {
                vec![axis.handle]
            } else {
                self.s.split(axis.handle, sizes)?
            };
            placed.extend(positions.into_iter().zip(loops));
        }
        let is_in_order = placed.is_sorted_by_key(|(position, _)| *position);
        placed.sort_by_key(|(position, _)| *position);
        let loops = Vec::from_iter(placed.into_iter().map(|(_, handle)| handle));
        if !is_in_order {
            self.s.reorder(&loops)?;
        }
        for (cut, &handle) in plan.cuts.iter().zip(&loops) {
            if cut.kind == LoopKind::Unrolled {
                self.s.unroll(handle)?;
            }
        }
        Ok(loops)
    }

    /// Gives fixed bounds to each axis that leans on an outer one and `must_pass` it.
    pub(super) fn squared_off(
        &mut self,
        stage: &Stage,
        must_pass: impl Fn(&Axis, &Axis) -> bool,
    ) -> Result<Stage> {
        let blocked = stage.axes.iter().filter_map(|axis| {
            let outer = stage
                .axes
                .iter()
                .find(|outer| axis.leans_on(outer) && must_pass(axis, outer))?;
            Some((axis.handle, outer.handle))
        });
        let blocked = Vec::from_iter(blocked);
        if blocked.is_empty() {
            return Ok(stage.clone());
        }
        if stage.has_init {
            self.s
                .decompose_reduction(stage.block, stage.axes[0].handle)?;
        }
        blocked
            .into_iter()
            .try_for_each(|(inner, outer)| self.s.square_off(inner, outer))?;
        // The model has counted the iterations of the nest as it was.
        let squared = Stage::of(self.s, stage.block)?;
        (squared.points() <= MOST_SQUARED * stage.points())
            .then_some(squared)
            .ok_or_else(unsuitable)
    }

    fn vectorize_cut(&mut self, stage: &Stage, cut: &Cut, target: LoopRef) -> Result<()> {
        match (cut.size, stage.axis(&cut.var)) {
            (None, Some(axis)) => self.vectorize_run(stage, target, axis.length, axis.reduces),
            _ => self.s.vectorize(target),
        }
    }

    /// Vectorises a whole loop, first cutting it into pieces if no outer loop gives threads enough to share.
    fn vectorize_run(
        &mut self,
        stage: &Stage,
        mut target: LoopRef,
        length: i64,
        reduces: bool,
    ) -> Result<()> {
        let rows = stage.points() / length;
        if !reduces
            && let Some([_, piece]) = self.cut_for_threads(stage, target, [length, 1], rows)?
        {
            target = piece;
        }
        self.prefetch_next_band(stage, target)?;
        self.s.vectorize(target)?;
        self.stream_large_outputs(stage, target)
    }

    /// The loop over the pieces of `target` and that within one, if threads need it cut.
    /// It runs over `length` pixels of so many `channels`, and the loops around it have `outer` iterations.
    pub(super) fn cut_for_threads(
        &mut self,
        sweep: &Sweep,
        target: LoopRef,
        [length, channels]: [i64; 2],
        outer: i64,
    ) -> Result<Option<[LoopRef; 2]>> {
        let threads = self.planned_threads;
        let cycles = self.cycles(sweep) / outer as f64;
        // A piece of heavy iterations is shorter, down to a few vectors.
        let least = (Table::WORTH_SHARING / 4.0 / cycles * length as f64) as u64;
        let piece =
            (least.next_power_of_two() as i64).clamp(sweep.lanes(self.machine).max(16), PIECE);
        // A length that follows from outer loops is known well enough.
        let (extent, func) = (self.s.loop_of(target)?.range.extent, self.s.func()?);
        let is_of_outer_loop =
            |stmt: &Stmt| stmt.as_loop().is_some_and(|it| extent.uses_var(&it.var));
        let is_symbolic = extent.as_int().is_none() && !func.body.any(is_of_outer_loop);
        let is_long = length >= 4 * piece || is_symbolic && outer == 1;
        let is_needed = is_long && threads > 1 && outer < 4 * threads;
        is_needed
            .then(|| self.s.split(target, [None, Some(piece * channels)]))
            .transpose()
    }

    /// Makes a short loop a run of whole vectors.
    pub(super) fn unroll_vectors(&mut self, target: LoopRef, lanes: i64) -> Result<()> {
        let [vectors, lanes] = self.s.split(target, [None, Some(lanes)])?;
        self.s.unroll(vectors)?;
        self.s.vectorize(lanes)
    }

    /// Has a band's arithmetic hide the wait for the next band, which a lighter stage reads first.
    fn prefetch_next_band(&mut self, stage: &Stage, vector: LoopRef) -> Result<()> {
        let (func, lanes) = (self.s.func()?, stage.lanes(self.machine));
        let is_large_input = |read: &Stream| {
            let guesses = Guesses::of(func);
            let elements = product(read.buffer.shape.iter().map(|dim| guesses.length(dim)));
            func.buffers().any(|param| *param == read.buffer)
                && elements * read.elem_bytes() > self.machine.l2_bytes as i64
                && stage.footprint(read) == stage.points()
        };
        let bytes = stage.points() / lanes * self.machine.vector_bytes as i64;
        let suits = stage.nest.instructions() >= HEAVY_STAGE
            && self.dense
            && stage.axes.iter().any(|axis| axis.is_banded)
            && bytes <= self.machine.l1_bytes as i64 / 2
            && stage.reads.iter().any(is_large_input);
        if suits && self.choices.flag(&stage.name, "prefetching", true) {
            self.s
                .annotate(vector, "tir.prefetch", ceil_div(stage.points(), lanes))?;
        }
        Ok(())
    }

    /// Whether vectors can go around the caches to places far apart. Half a line at a time, that is slow.
    pub(super) fn streams_single_vectors(&self) -> bool {
        self.machine.vector_bytes as i64 >= Table::CACHE_LINE
    }

    /// An output that, with as much read, overflows the last cache is written around the caches.
    pub(super) fn stream_large_outputs(&mut self, stage: &Stage, vector: LoopRef) -> Result<()> {
        let bytes = |write: &Stream| stage.footprint(write) * write.elem_bytes();
        let written: i64 = stage.writes.iter().map(bytes).sum();
        // What is read first has been brought into the caches anyway.
        let is_fresh = !stage.reduces() && stage.writes.iter().all(|write| !write.is_read);
        let is_large =
            is_fresh && !self.is_internal(stage) && written >= self.machine.l2_bytes as i64;
        // A guess at symbolic sizes is no ground for giving up the caches.
        let is_huge = stage.axes.iter().all(|axis| axis.fixed) && written >= Table::LAST_CACHE / 2;
        if is_large && self.choices.flag(&stage.name, "streaming", is_huge) {
            self.s.annotate(vector, "tir.stream", 1)?;
        }
        Ok(())
    }
}

/// Whether some cut of `axis` lies outside one of `outer`.
pub(super) fn comes_before(plan: &Plan, axis: &Axis, outer: &Axis) -> bool {
    let first = plan.cuts.iter().position(|cut| cut.var == axis.var);
    first < plan.cuts.iter().rposition(|cut| cut.var == outer.var)
}
