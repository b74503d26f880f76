//! Preparing products whose operands a tile could not read at speed as they are.
//!
//! ```text
//! for i { for j { for k { … } } }   =>   for pass { for i { for j { for k in pass { … } } } }
//! ```
//!
//! Passes keep the slab that is being read in cache, at the price of going over the result once for
//! each. An operand that is read across its rows is transposed first.

use super::stage::{Access, Axis, Stage, Stride, product};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::schedule::{BufferIndex, IndexMap};

/// With fewer rows, an operand is not read often enough to be worth a copy.
pub(super) const ROWS_FOR_PACKING: i64 = 12;
/// The rows of an operand that the hardware's prefetcher follows at once.
const STREAMED_ROWS: i64 = 16;
const PAGE: i64 = 4096;

/// The axes of a product, and the bytes of its shared operand in each column.
struct Product<'a> {
    row: &'a Axis,
    column: &'a Axis,
    /// The outermost reduction axis.
    step: &'a Axis,
    column_bytes: i64,
}

impl Planner<'_> {
    fn product<'a>(&self, stage: &'a Stage) -> Option<Product<'a>> {
        let column = stage.column().filter(|_| self.suits_tiles(stage))?;
        Some(Product {
            row: stage.row(column)?,
            column,
            step: stage.reductions().next()?,
            column_bytes: stage.shared_operand_bytes() / column.length,
        })
    }

    /// The columns of a tile that fills the registers.
    fn usual_width(&self, stage: &Stage) -> i64 {
        self.lanes(stage) * (self.machine.vector_registers as i64 / 8).max(1)
    }

    /// Transposes an operand that has a cache line for each step, as `a` has in `a[[k, i]] * b[[k, j]]`.
    pub(super) fn transpose_scalar_operand(&mut self, stage: &Stage) -> Result<()> {
        let Product { row, column, .. } = self.product(stage).ok_or_else(unsuitable)?;
        let step = stage.reductions().next_back().ok_or_else(unsuitable)?;
        let is_across = |read: &&Access| {
            let is_also_vector = |vector: &Access| vector.buffer == read.buffer;
            read.step(row) == Stride::Near(1)
                && read.step(step) == Stride::Far
                && !stage.vector_reads(column).any(is_also_vector)
        };
        let read = stage.reads.iter().find(is_across).ok_or_else(unsuitable)?;
        let plain = read
            .plain_axes()
            .filter(|axes| axes.len() == read.indices.len());
        let along = plain.and_then(|axes| axes.iter().position(|&var| *var == step.var));
        let along = along.ok_or_else(unsuitable)?;
        let bytes = product([row.length, step.length, read.elem_bytes()]);
        let pays = bytes > self.machine.l1_bytes as i64
            && column.length >= self.usual_width(stage)
            && step.length >= STREAMED_ROWS;
        if !self.choices.flag(&stage.name, "transposing", pays) {
            return Err(unsuitable());
        }
        let copy = self.copy_of(stage, read)?;
        let step_last = IndexMap::from_fn(read.indices.len(), |at| {
            let mut at = at.to_vec();
            at[along..].rotate_left(1);
            at
        });
        self.s
            .transform_layout(copy, BufferIndex::Write(0), step_last)
    }

    /// Cuts a reduction into passes over the result, each of which reads a slab of the operands.
    pub(super) fn split_into_passes(&mut self, stage: &Stage) -> Result<()> {
        let Product {
            row,
            column,
            step,
            column_bytes,
        } = self.product(stage).ok_or_else(unsuitable)?;
        let shared = stage.vector_reads(column).filter(|read| !read.uses(row));
        let rows = shared.map(|read| stage.reuses(read)).max().unwrap_or(1);
        let cache = self.machine.l2_bytes as i64;
        let panel = product([column_bytes, column.length.min(self.usual_width(stage))]);
        let elem_bytes = stage
            .vector_reads(column)
            .map(Access::elem_bytes)
            .max()
            .unwrap_or(1);
        // An operand that is not packed is read fastest along its rows, a few at a time.
        let streams = rows < ROWS_FOR_PACKING
            && column_bytes * column.length > cache
            && column.length * elem_bytes >= PAGE / 2
            && stage.reductions().count() == 1
            && stage
                .vector_reads(column)
                .all(|read| read.step(column) == Stride::Near(1));
        let is_deep = rows >= ROWS_FOR_PACKING && panel > cache / 2;
        if !(streams || is_deep) || !step.fixed || self.dot_depth(stage) > 1 {
            return Err(unsuitable());
        }
        let steps = if streams {
            STREAMED_ROWS
        } else {
            let even = ceil_div(step.length, ceil_div(panel, (cache / 4).max(1)));
            // Whole vectors of steps keep each slab as aligned as its operand.
            (even as u64).next_multiple_of(self.lanes(stage).min(even) as u64) as i64
        };
        let steps = self.choices.scale(&stage.name, "pass", steps, step.length);
        if steps >= step.length {
            return Err(unsuitable());
        }

        let [passes, _] = self.s.split(step.handle, [None, Some(steps)])?;
        let mut spatial: Vec<_> = stage.spatial().map(|axis| axis.handle).collect();
        let mut outer = vec![passes];
        if streams {
            // Threads take strips of columns, since a pass is too brief to share.
            let strips =
                ceil_div(column.length, PAGE / elem_bytes).max(self.machine.threads as i64);
            let strip = ceil_div(column.length, strips);
            let strip = ceil_div(strip, self.usual_width(stage)) * self.usual_width(stage);
            let [strips, within] = self.s.split(column.handle, [None, Some(strip)])?;
            spatial.retain(|&handle| handle != column.handle);
            spatial.push(within);
            outer.insert(0, strips);
        }
        self.s.reorder([outer, spatial].concat())?;
        if stage.has_init {
            let outermost = self.s.get_loops::<Vec<_>>(stage.block)?[0];
            self.s.decompose_reduction(stage.block, outermost)?;
        }
        Ok(())
    }
}
