//! Choosing the axis that a stage's vectors run along.
//!
//! ```text
//! for j { for i { b[[i, j]] = a[[i, j]] } }   =>   for i { for j in vectorized(…) { … } }
//! ```
//!
//! Axes are ranked by instructions for each element, where a strided access costs more than a
//! contiguous one. Transposes, stencils, short contiguous rows and reductions down columns have shapes
//! of their own.

use super::stage::{Access, Axis, Stage, Stride, estimate, product};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::ext::*;
use crate::ir::{Expr, Stmt, Var};
use crate::schedule::LoopRef;

/// Instructions to combine the lanes of a reduction.
const HORIZONTAL: f64 = 12.0;
/// A stencil with more instructions than this is not held up by its loads.
pub(super) const LIGHT_STENCIL: i64 = 52;
/// The rows of a light stencil that are computed at once.
pub(super) const JAMMED_ROWS: i64 = 4;
/// A stage with this many instructions leaves memory idle.
const HEAVY_STAGE: i64 = 16;
/// Bytes that, with as many read, are more than a core's share of the last-level cache.
const HUGE_OUTPUT: i64 = 8 << 20;
const CACHE_LINE: i64 = 64;

impl Stage {
    /// The axis along which rows could be computed at once, with vectors along `column`.
    pub(super) fn stencil_row(&self, column: &Axis) -> Option<&Axis> {
        let is_other = |axis: &&Axis| axis.var != column.var && axis.length > 1;
        self.spatial().rfind(is_other).filter(|_| !self.reduces())
    }
}

/// How many of `reads` are left when those that differ only along `row` count as one.
pub(super) fn distinct_columns<'a>(
    reads: impl IntoIterator<Item = &'a Access>,
    row: &Axis,
) -> usize {
    let differ_by_rows = |a: &Access, b: &Access| {
        let differing = || a.indices.iter().zip(&b.indices).filter(|(a, b)| a != b);
        a.buffer == b.buffer
            && differing().count() == 1
            && differing().all(|(a, _)| a.uses_var(&row.var))
    };
    let mut distinct: Vec<&Access> = Vec::new();
    for read in reads {
        if !distinct.iter().any(|known| differ_by_rows(known, read)) {
            distinct.push(read);
        }
    }
    distinct.len()
}

impl Planner<'_> {
    /// The axes along which vectors do more for each instruction than scalars, the best first.
    pub(super) fn vector_axes<'a>(&self, stage: &'a Stage) -> Vec<&'a Axis> {
        let lanes = self.lanes(stage);
        let cost = |axis: &Axis| {
            let moving = |access: &Access, apart: i64| match access.step(axis) {
                Stride::Still => 0,
                Stride::Near(1) => 1,
                Stride::Near(stride) => (2 * stride).min(apart),
                Stride::Far => apart,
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
        let row = stage.stencil_row(column).ok_or_else(unsuitable)?;
        if stage.size() > LIGHT_STENCIL || stage.reads.len() == distinct_columns(&stage.reads, row)
        {
            return Err(unsuitable());
        }
        let count = self
            .choices
            .choose(&stage.name, "rows", JAMMED_ROWS, [8, 2, 6, 1])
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
        let threads = self.planned_threads();
        if may_split && is_long && threads > 1 && outer < 4 * threads {
            [_, target] = self.s.split(target, [None, Some(PIECE)])?;
        }
        self.prefetch_next_band(stage, target)?;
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
        // An axis that is more than an index would have to be divided out again in every lane.
        let body = self.s.block_of(stage.block)?.body;
        let is_needed = |axis: &Axis| body.any(|stmt| uses_as_value(stmt, &axis.var));
        if row % lanes == 0 && row >= 8 * lanes || row >= lanes / 2 && axes.iter().any(is_needed) {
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
            .find(|read| read.step(column) == Stride::Far)?;
        let source = stage
            .axes
            .iter()
            .find(|axis| across.step(axis) == Stride::Near(1))?;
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

    /// Has a band's arithmetic hide the wait for the next band, which a lighter stage reads first.
    fn prefetch_next_band(&mut self, stage: &Stage, vector: LoopRef) -> Result<()> {
        let func = self.s.func()?;
        let is_large_input = |read: &Access| {
            let elements = product(read.buffer.shape.iter().map(|dim| estimate(dim, func)));
            func.buffers().any(|param| *param == read.buffer)
                && elements * read.elem_bytes() > self.machine.l2_bytes as i64
                && stage.footprint(read) == stage.points()
        };
        let bytes = stage.points() / self.lanes(stage) * self.machine.vector_bytes as i64;
        let suits = stage.operations >= HEAVY_STAGE
            && self.dense
            && stage.axes.iter().any(|axis| axis.is_banded)
            && bytes <= self.machine.l1_bytes as i64 / 2
            && stage.reads.iter().any(is_large_input);
        if suits && self.choices.flag(&stage.name, "prefetching", true) {
            let vectors = ceil_div(stage.points(), self.lanes(stage));
            self.s.annotate(vector, "tir.prefetch", vectors)?;
        }
        Ok(())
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

/// Whether `stmt` itself uses `var` outside the indices of its accesses.
fn uses_as_value(stmt: &Stmt, var: &Var) -> bool {
    let mut found = false;
    let mut search = |expr: &Expr| {
        expr.walk(&mut |node| {
            found |= node.as_var() == Some(var);
            node.as_load().is_none()
        })
    };
    match stmt.as_store() {
        Some(store) => search(&store.value),
        None => stmt.for_each_expr(search),
    }
    found
}
