//! Choosing the axis that a stage's vectors run along.

use super::stage::{Access, Axis, Stage, Step, product};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::schedule::LoopRef;

/// Instructions to combine the lanes of a reduction.
const HORIZONTAL: f64 = 12.0;
/// A stencil with more instructions than this is not held up by its loads.
const LIGHT_STENCIL: i64 = 40;
/// Bytes that, with as many read, are more than a core's share of the last-level cache.
const HUGE_OUTPUT: i64 = 8 << 20;
const CACHE_LINE: i64 = 64;

impl Planner<'_> {
    /// The axes along which vectors do more for each instruction than scalars, the best first.
    pub(super) fn vector_axes<'a>(&self, stage: &'a Stage) -> Vec<&'a Axis> {
        let lanes = self.lanes(stage);
        let cost = |axis: &Axis| {
            let moving = |access: &Access, apart: i64| match access.step(axis) {
                Step::Still => 0,
                Step::Near(1) => 1,
                Step::Near(stride) => (2 * stride).min(apart),
                Step::Far => apart,
            };
            let reads: i64 = stage.reads.iter().map(|read| moving(read, 2 * lanes)).sum();
            let writes: i64 = stage
                .writes
                .iter()
                .map(|write| moving(write, 3 * lanes))
                .sum();
            let vectors =
                (ceil_div(axis.length, lanes) * (1 + stage.operations + reads + writes)) as f64;
            (vectors + if axis.reduces { HORIZONTAL } else { 0.0 }) / axis.length as f64
        };
        let scalar = (1 + stage.operations + stage.accesses().count() as i64) as f64;
        let mut axes: Vec<&Axis> = stage
            .axes
            .iter()
            .rev()
            .filter(|axis| cost(axis) < scalar)
            .collect();
        axes.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        axes
    }

    pub(super) fn vectorize_stage(&mut self, stage: &Stage) -> Result<()> {
        if let Some((source, column)) = self.transposed_axes(stage)
            && self
                .attempt(|this| this.transpose_tiles(stage, source, column))
                .is_some()
        {
            return Ok(());
        }
        if self.attempt(|this| this.vectorize_flat(stage)).is_some() {
            return Ok(());
        }
        let mut axes = self.vector_axes(stage).into_iter().take(3);
        axes.find_map(|axis| self.attempt(|this| this.vectorize_along(stage, axis)))
            .ok_or_else(unsuitable)
    }

    fn vectorize_along(&mut self, stage: &Stage, axis: &Axis) -> Result<()> {
        if !axis.reduces && stage.reductions().next().is_some() {
            return self.stream_rows(stage, axis);
        }
        if self.attempt(|this| this.jam_rows(stage, axis)).is_some() {
            return Ok(());
        }
        if stage.axes.last().is_some_and(|last| last.var != axis.var) {
            self.s.reorder(stage.loops_then(&[axis], [axis.handle]))?;
        }
        let outer = stage.points() / axis.length;
        self.vectorize_in_pieces(stage, axis.handle, axis.length, outer, !axis.reduces)
    }

    /// Keeps the accumulators of one strip in the first-level cache while the rows stream by.
    fn stream_rows(&mut self, stage: &Stage, axis: &Axis) -> Result<()> {
        let strip = self.strip_length(stage, axis);
        let [strips, within] = self.s.split(axis.handle, [None, Some(strip)])?;
        let moved: Vec<&Axis> = stage.reductions().chain([axis]).collect();
        let mut steps: Vec<LoopRef> = stage.reductions().map(|step| step.handle).collect();
        // Several rows are taken at once, so that the accumulators are stored less often.
        let count = self.choices.choose(&stage.name, "rows", 4, [8, 2, 1]);
        let last = steps.last_mut().ok_or_else(unsuitable)?;
        let rows;
        [*last, rows] = self.s.split(*last, [None, Some(count)])?;
        let [vectors, lanes] = self.s.split(within, [None, Some(self.lanes(stage))])?;
        let order = [&[strips], &steps[..], &[vectors, rows, lanes]].concat();
        self.s.reorder(stage.loops_then(&moved, order))?;
        self.s.unroll(rows)?;
        self.s.vectorize(lanes)?;
        if stage.has_init {
            self.s.decompose_reduction(stage.block, steps[0])?;
        }
        Ok(())
    }

    /// Computes several rows of a stencil at once, so that they share what they both load.
    fn jam_rows(&mut self, stage: &Stage, column: &Axis) -> Result<()> {
        let row = stage
            .spatial()
            .rfind(|axis| axis.var != column.var && axis.length > 1);
        let row = row.filter(|_| !stage.reduces()).ok_or_else(unsuitable)?;
        let differ_by_rows = |a: &Access, b: &Access| {
            let differing = || a.indices.iter().zip(&b.indices).filter(|(a, b)| a != b);
            a.buffer == b.buffer
                && differing().count() == 1
                && differing().all(|(a, _)| a.uses_var(&row.var))
        };
        let is_light = stage.operations + stage.reads.len() as i64 <= LIGHT_STENCIL;
        if !is_light
            || !stage
                .reads
                .iter()
                .any(|a| stage.reads.iter().any(|b| differ_by_rows(a, b)))
        {
            return Err(unsuitable());
        }
        let count = self
            .choices
            .choose(&stage.name, "rows", 4, [8, 2, 6, 1])
            .min(row.length);
        let [bands, rows] = self.s.split(row.handle, [None, Some(count)])?;
        let vectors = (2 * CACHE_LINE / self.machine.vector_bytes as i64).clamp(2, 4);
        let width = vectors * self.lanes(stage);
        let [tiles, columns] = self.s.split(column.handle, [None, Some(width)])?;
        self.s
            .reorder(stage.loops_then(&[row, column], [bands, tiles, rows, columns]))?;
        self.s.unroll(rows)?;
        self.unroll_vectors(columns, self.lanes(stage))?;
        self.stream_large_outputs(stage, tiles)
    }

    fn strip_length(&mut self, stage: &Stage, axis: &Axis) -> i64 {
        let lanes = self.lanes(stage);
        let fitting = (self.machine.l1_bytes / 2 / self.machine.vector_bytes) as i64;
        let vectors =
            ceil_div(axis.length, lanes * self.machine.threads as i64).clamp(8, fitting.max(8));
        self.choices
            .scale(&stage.name, "strip", vectors, ceil_div(axis.length, lanes))
            * lanes
    }

    /// Vectorises a loop, first cutting it into pieces if no outer loop gives threads enough to share.
    fn vectorize_in_pieces(
        &mut self,
        stage: &Stage,
        mut target: LoopRef,
        length: i64,
        outer: i64,
        may_split: bool,
    ) -> Result<()> {
        const PIECE: i64 = 8192;
        let is_long = length >= 4 * PIECE
            || self.s.loop_of(target)?.range.extent.as_int().is_none() && outer == 1;
        if may_split
            && is_long
            && self.machine.threads > 1
            && outer < 4 * self.machine.threads as i64
        {
            [_, target] = self.s.split(target, [None, Some(PIECE)])?;
        }
        self.s.vectorize(target)?;
        self.stream_large_outputs(stage, target)
    }

    /// Vectorises as one long run the innermost axes, where every buffer is contiguous across them.
    fn vectorize_flat(&mut self, stage: &Stage) -> Result<()> {
        let lanes = self.lanes(stage);
        let spans = |count: usize| {
            let axes = &stage.axes[stage.axes.len() - count..];
            let ends_in_them = |access: &Access| {
                let Some(first) = access.indices.len().checked_sub(count) else {
                    return false;
                };
                let is_whole = |(dim, axis): (usize, &Axis)| {
                    access.indices[first + dim].as_var() == Some(&axis.var)
                        && (dim == 0
                            || access.buffer.shape[first + dim].as_int() == Some(axis.length))
                };
                axes.iter().enumerate().all(is_whole)
                    && !access.indices[..first]
                        .iter()
                        .any(|index| axes.iter().any(|axis| index.uses_var(&axis.var)))
            };
            axes.iter()
                .all(|axis| axis.fixed && axis.reduces == axes[0].reduces)
                && stage.accesses().all(|access| {
                    ends_in_them(access) || !axes.iter().any(|axis| access.uses(axis))
                })
        };
        let count = (2..=stage.axes.len())
            .take_while(|&count| spans(count))
            .last()
            .filter(|_| self.dense)
            .ok_or_else(unsuitable)?;
        let axes = &stage.axes[stage.axes.len() - count..];
        let (row, length) = (
            axes[count - 1].length,
            product(axes.iter().map(|axis| axis.length)),
        );
        if row % lanes == 0 && row >= 8 * lanes {
            return Err(unsuitable());
        }
        let flat = self
            .s
            .fuse(axes.iter().map(|axis| axis.handle).collect::<Vec<_>>())?;
        self.vectorize_in_pieces(
            stage,
            flat,
            length,
            stage.points() / length,
            !axes[0].reduces,
        )
    }

    /// The axes along which a stage reads and writes contiguously, where those differ.
    fn transposed_axes<'a>(&self, stage: &'a Stage) -> Option<(&'a Axis, &'a Axis)> {
        let (column, lanes) = (
            stage.column().filter(|_| !stage.reduces())?,
            self.lanes(stage),
        );
        let across = stage
            .reads
            .iter()
            .find(|read| read.step(column) == Step::Far)?;
        let source = stage
            .axes
            .iter()
            .find(|axis| across.step(axis) == Step::Near(1))?;
        let fits_registers = self.transposes_in_registers(stage);
        (fits_registers && source.length >= lanes / 2 && column.length >= lanes / 2)
            .then_some((source, column))
    }

    pub(super) fn transposes_in_registers(&self, stage: &Stage) -> bool {
        2 * self.lanes(stage) <= self.machine.vector_registers as i64
    }

    /// Works in square tiles, which lowering loads along `source` and transposes in registers.
    pub(super) fn transpose_tiles(
        &mut self,
        stage: &Stage,
        source: &Axis,
        column: &Axis,
    ) -> Result<()> {
        let lanes = self.lanes(stage);
        let tiles = self
            .choices
            .choose(&stage.name, "block", 8, [4, 16, 2, 1, 64])
            .min(ceil_div(source.length, lanes));
        let [bands, tile_rows, rows] = self
            .s
            .split(source.handle, [None, Some(tiles), Some(lanes)])?;
        // An output is written in whole cache lines, so that none has to be fetched twice.
        let vectors = if self.is_internal(stage) {
            1
        } else {
            (CACHE_LINE / self.machine.vector_bytes as i64).max(1)
        };
        let [tile_columns, columns] = self.s.split(column.handle, [None, Some(vectors * lanes)])?;
        self.s.reorder(stage.loops_then(
            &[source, column],
            [bands, tile_columns, tile_rows, rows, columns],
        ))?;
        self.s.unroll(rows)?;
        self.unroll_vectors(columns, lanes)?;
        self.stream_large_outputs(stage, tile_rows)
    }

    /// An output that is far larger than the caches is written around them.
    fn stream_large_outputs(&mut self, stage: &Stage, vector: LoopRef) -> Result<()> {
        let written: i64 = stage
            .writes
            .iter()
            .map(|write| stage.footprint(write) * write.elem_bytes())
            .sum();
        let is_large =
            !stage.reduces() && !self.is_internal(stage) && written >= self.machine.l2_bytes as i64;
        // A guess at symbolic sizes is no ground for giving up the caches.
        let is_huge = stage.axes.iter().all(|axis| axis.fixed) && written >= HUGE_OUTPUT;
        if is_large && self.choices.flag(&stage.name, "streaming", is_huge) {
            self.s.annotate(vector, "tir.stream", 1)?;
        }
        Ok(())
    }
}
