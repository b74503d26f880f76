//! Preparing products whose operands a tile could not read at speed as they are.
//!
//! ```text
//! for i { for j { for k { … } } }   =>   for pass { for i { for j { for k in pass { … } } } }
//! ```
//!
//! Passes keep the slab that is being read in cache, at the price of going over the result once for
//! each. An operand that is read across its rows is transposed first, and one that is scaled is scaled first.

use super::stage::Stage;
use super::sweep::{Axis, Stride};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::cost::{Stream, Table, product};
use crate::ext::*;
use crate::ir::{Expr, ExprKind};

/// With fewer rows, an operand is not read often enough to be worth a copy.
pub(super) const ROWS_FOR_PACKING: i64 = 12;
/// The rows of an operand that the hardware's prefetcher follows at once.
const STREAMED_ROWS: i64 = 16;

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

    /// Makes the nest of a product rectangular, and gives it copies of the operands that it would broadcast
    /// slowly: `a` in `a[[k, i]] * b[[k, j]]` has a cache line for each step, and `alpha * a[[i, k]]` a product.
    pub(super) fn stage_scalar_operands(&mut self, stage: &Stage) -> Result<()> {
        self.product(stage).ok_or_else(unsuitable)?;
        let stage = &self.squared_off(stage, |_, _| true)?;
        let Product { row, column, .. } = self.product(stage).ok_or_else(unsuitable)?;
        let step = stage.reductions().next_back().ok_or_else(unsuitable)?;
        let is_reused = column.length >= self.usual_width(stage) && step.length >= STREAMED_ROWS;
        for read in stage
            .reads
            .iter()
            .filter(|read| !read.uses(column) && read.uses(row) && read.uses(step))
        {
            let is_across = read.step(row) == Stride::Near(1)
                && read.step(step) == Stride::Far
                && product([row.length, step.length, read.elem_bytes()])
                    > self.machine.l1_bytes as i64;
            let pays =
                is_reused && (is_across || is_scaled(stage, read) || self.wants_words(stage, read));
            if self
                .choices
                .flag(&stage.name, &format!("staging {}", read.buffer.name), pays)
            {
                self.attempt(|this| {
                    let order = Vec::from_iter(
                        stage
                            .spatial()
                            .chain(stage.reductions())
                            .map(|axis| axis.handle),
                    );
                    this.s.reorder(&order)?;
                    this.pack(stage, read, order[0])
                });
            }
        }
        Ok(())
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
            .map(Stream::elem_bytes)
            .max()
            .unwrap_or(1);
        // An operand that is not packed is read fastest along its rows, a few at a time.
        let streams = rows < ROWS_FOR_PACKING
            && column_bytes * column.length > cache
            && column.length * elem_bytes >= Table::PAGE / 2
            && stage.reductions().count() == 1
            && stage.vector_reads(column).all(|read| {
                read.step(column) == Stride::Near(1) && !self.can_prepare(stage, read, column)
            });
        let is_deep = rows >= ROWS_FOR_PACKING && panel > cache / 2;
        if !(streams || is_deep) || !step.fixed || self.dot_depth(stage) > 1 {
            return Err(unsuitable());
        }
        let steps = if streams {
            STREAMED_ROWS
        } else {
            let even = ceil_div(step.length, ceil_div(panel, (cache / 4).max(1)));
            // Whole vectors of steps keep each slab as aligned as its operand.
            (even as u64).next_multiple_of(stage.lanes(self.machine).min(even) as u64) as i64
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
                ceil_div(column.length, Table::PAGE / elem_bytes).max(self.machine.threads as i64);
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

/// Whether some arithmetic in `stage` takes `read` and nothing else that moves.
fn is_scaled(stage: &Stage, read: &Stream) -> bool {
    let load = read.buffer.load(&read.indices);
    let is_still = |other: &Expr| {
        !other.reads_memory() && !stage.axes.iter().any(|axis| other.uses_var(&axis.var))
    };
    let scales = |node: &Expr| match node.kind() {
        ExprKind::Binary(_, a, b) => *a == load && is_still(b) || *b == load && is_still(a),
        ExprKind::Math(_, args) => args[..] == *std::slice::from_ref(&load),
        _ => false,
    };
    stage.body.any_expr(|expr| expr.any(scales))
}
