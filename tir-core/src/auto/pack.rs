//! Copying an operand of a product into contiguous panels, once for all the rows that read it.
//!
//! ```text
//! b[[k, j]]   =>   packed[[j / width, k, j % width]]
//! ```
//!
//! A tile walks down `k` in a few columns. In the operand those rows lie far apart, and in a panel they
//! follow one another.

use super::product::ROWS_FOR_PACKING;
use super::stage::{Access, Axis, Stage, Stride, estimate, product};
use super::{Planner, unsuitable};
use crate::Result;
use crate::ir::Expr;
use crate::schedule::{BlockRef, BufferIndex, IndexMap, LoopRef};

const PREFETCHED_ROWS: i64 = 8;

impl Planner<'_> {
    /// Packs the operands of `stage`, which is tiled `width` columns wide, in groups of `panels`.
    pub(super) fn pack_operands(
        &mut self,
        stage: &Stage,
        row: Option<&Axis>,
        column: &Axis,
        width: i64,
        panels: i64,
    ) {
        let Some(row) = row else { return };
        for read in stage
            .vector_reads(column)
            .filter(|read| !read.uses(row) && read.plain_axes().is_some())
        {
            let depth = product(
                stage
                    .reductions()
                    .filter(|axis| read.uses(axis))
                    .map(|axis| axis.length),
            );
            let rows = stage.reuses(read);
            let is_compact = self.dense
                && column.fixed
                && (column.length <= 2 * width
                    || depth * column.length * read.elem_bytes() <= self.machine.l1_bytes as i64);
            let pays = self.dot_depth(stage) > 1
                || read.step(column) != Stride::Near(1)
                || !is_compact && rows >= ROWS_FOR_PACKING && depth > 8;
            if self
                .choices
                .flag(&stage.name, &format!("packing {}", read.buffer.name), pays)
            {
                self.attempt(|this| this.pack(stage, read, column, width, panels));
            }
        }
    }

    /// Makes `stage` read a copy of the operand, and gives the block that fills it.
    pub(super) fn copy_of(&mut self, stage: &Stage, read: &Access) -> Result<BlockRef> {
        let reads = self.s.block_of(stage.block)?.reads;
        let position = reads.iter().position(|region| region.buffer == read.buffer);
        self.s.cache_read_with(
            stage.block,
            position.ok_or_else(unsuitable)?,
            "global",
            [stage.block],
        )
    }

    fn pack(
        &mut self,
        stage: &Stage,
        read: &Access,
        column: &Axis,
        width: i64,
        panels: i64,
    ) -> Result<()> {
        let (block, depth) = (stage.block, self.dot_depth(stage));
        let place = self.last_loop_before_reuse(block, read)?;
        let copy = self.copy_of(stage, read)?;
        if let Some(place) = place {
            self.s.compute_at_with(copy, place, true, -1)?;
        }

        // Compaction alone makes one panel contiguous. Several need a dimension of their own.
        let dim_of = |axis: &Axis| {
            read.indices
                .iter()
                .position(|index| index.uses_var(&axis.var))
        };
        let along = dim_of(column).ok_or_else(unsuitable)?;
        // The steps that one instruction takes lie side by side.
        let grouped = stage
            .reductions()
            .next_back()
            .and_then(dim_of)
            .filter(|_| depth > 1);

        // The last panel's gap is never written. Its stale bits could be subnormal floats, which
        // slow a multiplication but not a dot instruction.
        let may_be_tiled = column.fixed && (column.length % width == 0 || depth > 1);
        let is_tiled = may_be_tiled && (panels > 1 || place.is_none());
        let copied = Stage::of(self.s, copy)?;
        let axis_of = |dim: usize| {
            let var = copied
                .writes
                .first()
                .and_then(|write| write.indices[dim].as_var());
            var.and_then(|var| copied.axis(var)).ok_or_else(unsuitable)
        };
        let axis_along = axis_of(along)?;
        if is_tiled || grouped.is_some() || along + 1 < read.indices.len() {
            let map =
                IndexMap::from_fn(read.indices.len(), |at| {
                    let others = at.iter().enumerate().filter(|(dim, _)| *dim != along).map(
                        |(dim, index)| {
                            if Some(dim) == grouped {
                                index.div_floor(depth)
                            } else {
                                index.clone()
                            }
                        },
                    );
                    let panel: Option<Expr> = is_tiled.then(|| at[along].div_floor(width));
                    let within = if is_tiled {
                        at[along].mod_floor(width)
                    } else {
                        at[along].clone()
                    };
                    let step = grouped.map(|dim| at[dim].mod_floor(depth));
                    panel
                        .into_iter()
                        .chain(others)
                        .chain([within])
                        .chain(step)
                        .collect()
                });
            self.s
                .transform_layout_with(copy, BufferIndex::Write(0), map, None::<f64>, true)?;
        }

        match grouped {
            Some(dim) => self.copy_in_groups(&copied, axis_along, width, axis_of(dim)?, depth)?,
            None => self.copy_panels(&copied, axis_along, width)?,
        }
        if place.is_none() {
            self.attempt(|this| this.share_among_threads(copy));
        }
        Ok(())
    }

    /// Schedules a copy that puts `depth` values of `step` side by side in each column.
    fn copy_in_groups(
        &mut self,
        copied: &Stage,
        column: &Axis,
        width: i64,
        step: &Axis,
        depth: i64,
    ) -> Result<()> {
        let [groups, within] = self.s.split(step.handle, [None, Some(depth)])?;
        if copied
            .reads
            .iter()
            .all(|read| read.step(step) == Stride::Near(1))
        {
            return self.s.vectorize(within);
        }
        let [panels, columns] = self.s.split(column.handle, [None, Some(width)])?;
        self.s
            .reorder(copied.loops_then(&[step, column], [groups, panels, within, columns]))?;
        self.s
            .annotate(groups, "tir.prefetch", PREFETCHED_ROWS / depth)?;
        self.s.unroll(within)?;
        self.s.vectorize(columns)
    }

    fn copy_panels(&mut self, copied: &Stage, axis_along: &Axis, width: i64) -> Result<()> {
        let source = copied.axes.iter().rfind(|axis| {
            copied
                .reads
                .iter()
                .all(|read| read.step(axis) == Stride::Near(1))
        });
        match source.filter(|source| source.var != axis_along.var) {
            Some(source) if self.transposes_in_registers(copied) => {
                self.transpose_tiles(copied, source, axis_along)
            }
            Some(_) => Ok(()),
            None => {
                // Rows that lie far apart are more than the hardware's prefetcher follows.
                let row = copied
                    .axes
                    .iter()
                    .rfind(|axis| axis.var != axis_along.var && axis.length > 4 * PREFETCHED_ROWS);
                row.into_iter().try_for_each(|row| {
                    self.s.annotate(row.handle, "tir.prefetch", PREFETCHED_ROWS)
                })?;
                let [_, columns] = self.s.split(axis_along.handle, [None, Some(width)])?;
                self.unroll_vectors(columns, self.lanes(copied))
            }
        }
    }

    /// The innermost loop around `block` that lies outside every loop that reads the same elements again.
    fn last_loop_before_reuse(
        &mut self,
        block: BlockRef,
        read: &Access,
    ) -> Result<Option<LoopRef>> {
        let node = self.s.block_of(block)?;
        let uses =
            |axis: &&crate::ir::Axis| read.indices.iter().any(|index| index.uses_var(&axis.var));
        let mut place = None;
        for handle in self.s.get_loops::<Vec<_>>(block)? {
            let around = self.s.loop_of(handle)?;
            let feeds = |axis: &crate::ir::Axis| axis.value.uses_var(&around.var);
            let repeats = !node.axes.iter().filter(uses).any(feeds)
                && estimate(&around.range.extent, self.s.func()?) > 1;
            // A reduction loop outside all the others makes passes, each with a slab of its own.
            if repeats || place.is_some() && node.reduce_axes().any(feeds) {
                break;
            }
            place = Some(handle);
        }
        Ok(place)
    }
}
