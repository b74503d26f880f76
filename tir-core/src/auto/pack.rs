//! Copying an operand of a product into contiguous panels, once for all the rows that read it.
//!
//! ```text
//! b[[k, j]]   =>   packed[[j / width, k, j % width]]
//! ```
//!
//! A tile walks down `k` in a few columns. In the operand those rows lie far apart, and in a panel they
//! follow one another.

use super::product::ROWS_FOR_PACKING;
use super::propose::Shape;
use super::stage::Stage;
use super::sweep::{Axis, Stride, Sweep};
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::{Guesses, Stream, product};
use crate::schedule::{BlockRef, LoopRef, loads_of};

const PREFETCHED_ROWS: i64 = 8;

impl Planner<'_> {
    /// The operands of `sweep` to pack, when it is tiled `width` columns wide.
    pub(super) fn packed_operands<'a>(
        &self,
        sweep: &'a Sweep,
        row: Option<&Axis>,
        column: &'a Axis,
        width: i64,
    ) -> Vec<&'a Stream> {
        let is_free = |read: &Stream| self.can_prepare(sweep, read, column);
        let is_shared = |read: &&Stream| {
            row.is_some_and(|row| !read.uses(row)) && !read.is_indirect || is_free(read)
        };
        let pays = |read: &&Stream| {
            let depth = product(
                sweep
                    .reductions()
                    .filter(|axis| read.uses(axis))
                    .map(|axis| axis.length),
            );
            let bytes = depth * column.length * read.elem_bytes();
            let is_compact = self.dense
                && column.fixed
                && (column.length <= 2 * width || bytes <= self.machine.l1_bytes as i64);
            // Windows that overlap are smaller as they are.
            let is_apart = |step: &Axis| {
                read.step_along(step.level)
                    .is_some_and(|it| it == 0 || it.abs() >= column.length)
            };
            let is_reread = sweep.reuses(read) >= ROWS_FOR_PACKING
                && depth > 8
                && sweep.reductions().all(is_apart);
            let is_windowed =
                read.plain_axes().is_none() && read.buffer.rank() > 1 && !sweep.is_in_place();
            let pays = self.dot_depth(sweep) > 1 && sweep.reductions().any(|step| read.uses(step))
                || read.step(column) != Stride::Near(1)
                || !is_compact && (is_reread && !is_windowed || is_free(read));
            self.choices
                .flag(&sweep.name, &format!("packing {}", read.buffer.name), pays)
        };
        sweep
            .vector_reads(column)
            .filter(is_shared)
            .filter(pays)
            .collect()
    }

    pub(super) fn pack_operands(
        &mut self,
        stage: &Stage,
        row: Option<&Axis>,
        column: &Axis,
        width: i64,
    ) {
        for read in self.packed_operands(stage, row, column, width) {
            let prepare = |this: &mut Self| {
                let copied = this.prepare(stage, read, column)?;
                this.schedule_copy(stage, &copied, true)
            };
            if !(self.can_prepare(stage, read, column) && self.attempt(prepare).is_some()) {
                self.attempt(|this| this.pack_panels(stage, read));
            }
        }
    }

    /// Makes `stage` read a copy of the operand that is made before `place`, and gives the block that fills it.
    pub(super) fn pack(
        &mut self,
        stage: &Stage,
        read: &Stream,
        place: LoopRef,
    ) -> Result<BlockRef> {
        let body = self.s.block_of(stage.block)?.body;
        let load = read.buffer.load(&read.indices);
        let position = loads_of(&body).iter().position(|it| **it == load);
        let position = position.ok_or_else(unsuitable)?;
        match self.wants_words(stage, read) {
            true => self.s.pack_as_i16(stage.block, place, position),
            false => self.s.pack(stage.block, place, position),
        }
    }

    fn pack_panels(&mut self, stage: &Stage, read: &Stream) -> Result<()> {
        let loops: Vec<LoopRef> = self.s.get_loops(stage.block)?;
        // Where an outer loop writes the operand, the copy goes further in.
        let mut places = self.first_reuse(stage.block, &loops, read)?..loops.len();
        let found = places
            .find_map(|at| Some((at, self.attempt(|this| this.pack(stage, read, loops[at]))?)));
        let (at, copy) = found.ok_or_else(unsuitable)?;
        let copied = Stage::of(self.s, copy)?;
        self.schedule_copy(stage, &copied, at == 0)
    }

    /// Schedules the copy of an operand of `stage`.
    fn schedule_copy(&mut self, stage: &Stage, copied: &Stage, is_outermost: bool) -> Result<()> {
        match self.dot_depth(stage) {
            1 => self.copy_panels(copied)?,
            depth => self.copy_in_groups(copied, depth)?,
        }
        if is_outermost {
            self.attempt(|this| this.share_among_threads(copied.block));
        }
        Ok(())
    }

    /// Schedules a copy whose last loops are the columns, and then the `depth` steps that lie side by side.
    fn copy_in_groups(&mut self, copied: &Stage, depth: i64) -> Result<()> {
        let [.., groups, columns, within] = &copied.axes[..] else {
            return Err(unsuitable());
        };
        if copied
            .reads
            .iter()
            .all(|read| read.step(within) == Stride::Near(1))
        {
            return self.s.vectorize(within.handle);
        }
        self.read_by_rows(
            copied,
            groups,
            [within.handle, columns.handle],
            PREFETCHED_ROWS / depth,
        )?;
        self.s.unroll(within.handle)?;
        self.s.vectorize(columns.handle)
    }

    fn copy_panels(&mut self, copied: &Stage) -> Result<()> {
        let is_contiguous = |axis: &&Axis| {
            copied
                .reads
                .iter()
                .all(|read| read.step(axis) == Stride::Near(1))
        };
        match &copied.axes[..] {
            [.., steps, columns] if is_contiguous(&columns) => {
                self.read_by_rows(copied, steps, [columns.handle], PREFETCHED_ROWS)?;
                self.unroll_vectors(columns.handle, copied.lanes(self.machine))
            }
            _ => self
                .schedule_stage(copied)
                .map(|_: Shape| ())
                .ok_or_else(unsuitable),
        }
    }

    /// Has a copy finish each row of its source, in all its panels, before the next.
    fn read_by_rows(
        &mut self,
        copied: &Stage,
        rows: &Axis,
        inner: impl IntoIterator<Item = LoopRef>,
        ahead: i64,
    ) -> Result<()> {
        let pitch = |axis: &Axis| {
            copied
                .reads
                .first()
                .and_then(|read| read.step_along(axis.level))
                .map(i64::abs)
        };
        let (within, outside): (Vec<&Axis>, Vec<&Axis>) = copied.axes[..rows.level]
            .iter()
            .partition(|axis| pitch(axis) < pitch(rows));
        let order = outside
            .into_iter()
            .chain([rows])
            .chain(within)
            .map(|axis| axis.handle);
        self.s.reorder(Vec::from_iter(order.chain(inner)))?;
        // Rows that lie far apart are more than the hardware's prefetcher follows.
        if rows.length > 4 * ahead {
            self.s.annotate(rows.handle, "tir.prefetch", ahead)?;
        }
        Ok(())
    }

    /// The position among `loops` of the outermost that reads the same elements again.
    fn first_reuse(&self, block: BlockRef, loops: &[LoopRef], read: &Stream) -> Result<usize> {
        let (node, mut guesses) = (self.s.block_of(block)?, Guesses::of(self.s.func()?));
        let is_used =
            |axis: &&crate::ir::Axis| read.indices.iter().any(|index| index.uses_var(&axis.var));
        for (at, &handle) in loops.iter().enumerate() {
            let around = self.s.loop_of(handle)?;
            let feeds = |axis: &crate::ir::Axis| axis.value.uses_var(&around.var);
            let repeats = guesses.enter(&around.var, &around.range) > 1
                && !node.axes.iter().filter(is_used).any(feeds);
            // A reduction loop outside all the others makes passes, each with a slab of its own.
            if repeats || at > 0 && node.reduce_axes().any(feeds) {
                return Ok(at);
            }
        }
        Err(unsuitable())
    }
}
