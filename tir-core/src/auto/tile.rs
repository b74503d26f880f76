//! Applying a register tile, inside the stage that finishes its elements if there is one.
//!
//! ```text
//! s = sum(…); y = relu(s)   =>   for each tile { acc = 0; for k { acc += … }; y = relu(acc) }
//! c += sum(…)               =>   for each tile { acc = c; for k { acc += … }; c = acc }
//! ```

use super::propose::Shape;
use super::stage::Stage;
use super::sweep::Axis;
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::ext::*;
use crate::ir::{Stmt, Var};
use crate::schedule::{BlockRef, LoopRef};

/// An epilogue with more instructions than this is not worth copying for each row.
const LIGHT_EPILOGUE: i64 = 8;
/// A last step of up to so many iterations, such as a window's width, is written out.
const UNROLLED_STEPS: i64 = 5;

/// The loops of the block that accumulates.
struct TileLoops {
    first_step: LoopRef,
    rows: Option<LoopRef>,
    columns: LoopRef,
    short_step: Option<LoopRef>,
}

impl Planner<'_> {
    pub(super) fn suits_tiles(&self, stage: &Stage) -> bool {
        stage.tile_axes().is_some()
            && self
                .proposals(stage)
                .first()
                .is_some_and(|best| best.shape == Shape::Tiled)
    }

    /// Whether `consumer` only finishes each element that `reduction` has accumulated in a tile.
    pub(super) fn is_epilogue(&self, consumer: &Stage, reduction: &Stage) -> bool {
        !consumer.reduces()
            && !consumer.has_inner_loops()
            && reduction.has_init
            && (self.suits_tiles(reduction) || self.window_plan(reduction).is_some())
            && self.is_internal(reduction)
            && matching_axes(consumer, reduction).is_some()
    }

    /// Makes `stage` accumulate in a temporary, so that the copy out can lead its producers' loops.
    pub(super) fn give_epilogue(&mut self, stage: &Stage) -> Result<[Stage; 2]> {
        if !self.starts_afresh(stage) || !self.suits_tiles(stage) {
            return Err(unsuitable());
        }
        let copy = self.s.cache_write(stage.block, 0, "local")?;
        let (reduction, copy) = (Stage::of(self.s, stage.block)?, Stage::of(self.s, copy)?);
        self.is_epilogue(&copy, &reduction)
            .then_some([reduction, copy])
            .ok_or_else(unsuitable)
    }

    /// Whether `stage` has an `init`, and never needs what was in its result before.
    pub(super) fn starts_afresh(&self, stage: &Stage) -> bool {
        let init = self
            .s
            .block_of(stage.block)
            .ok()
            .and_then(|block| block.init);
        let reads_result = |init: &Stmt| {
            init.any_expr(|expr| {
                stage
                    .writes
                    .iter()
                    .any(|write| expr.uses_buffer(&write.buffer))
            })
        };
        init.is_some_and(|init| !reads_result(&init)) && !stage.is_in_place()
    }

    /// Computes `reduction` a tile at a time, inside the loops of `epilogue` if it has one.
    pub(super) fn tile_reduction(
        &mut self,
        reduction: &Stage,
        epilogue: Option<&Stage>,
    ) -> Result<()> {
        let reduction = &self.squared_off(reduction, |_, _| true)?;
        let through_a_copy = |this: &mut Self| {
            let copy = this.s.cache_write(reduction.block, 0, "local")?;
            let copy = Stage::of(this.s, copy)?;
            this.tile_within(reduction, &copy)
        };
        match epilogue {
            Some(epilogue) => self.tile_within(reduction, epilogue),
            None if self.starts_afresh(reduction) && self.attempt(through_a_copy).is_some() => {
                Ok(())
            }
            None => self.tile_within(reduction, reduction),
        }
    }

    /// Cuts the loops of `outer`, which is `reduction` itself or what finishes it.
    fn tile_within(&mut self, reduction: &Stage, outer: &Stage) -> Result<()> {
        let (row, column) = reduction.tile_axes().ok_or_else(unsuitable)?;
        let (tile, lanes) = (
            self.choose_tile(reduction, row, column),
            reduction.lanes(self.machine),
        );
        let (width, depth) = (tile.vectors * lanes, self.dot_depth(reduction));
        let panels =
            self.panels_per_group(reduction, row, column, width, self.machine.threads as i64);
        let panels = self.choices.scale(
            &reduction.name,
            "panels",
            panels,
            ceil_div(column.length, width),
        );

        let is_in_place = outer.block == reduction.block;
        let loops = match is_in_place {
            true => Vec::from_iter(
                reduction
                    .spatial()
                    .map(|axis| (axis.var.clone(), axis.handle)),
            ),
            false => {
                matching_axes(outer, &Stage::of(self.s, reduction.block)?).ok_or_else(unsuitable)?
            }
        };
        let loop_of = |axis: &Axis| {
            let found = loops.iter().find(|(var, _)| *var == axis.var);
            found.map(|(_, handle)| *handle).ok_or_else(unsuitable)
        };
        let loops_of = |axes: Vec<&Axis>| axes.into_iter().map(loop_of).collect::<Result<Vec<_>>>();

        // Outermost go the axes that the vector operands depend on, so that those are loaded once.
        let (batch, reusing) = reduction.axes_around_tiles(row, column);
        let [group, panel, columns] = self
            .s
            .split(loop_of(column)?, [None, Some(panels), Some(width)])?;
        let cut_rows = row
            .map(|row| self.s.split(loop_of(row)?, [None, Some(tile.rows)]))
            .transpose()?;
        let (tiles, rows) = cut_rows.map(|[tiles, rows]| (tiles, rows)).unzip();
        let mut order = [loops_of(batch)?, vec![group], loops_of(reusing)?].concat();
        order.extend(tiles.into_iter().chain([panel]));

        let own = if is_in_place {
            self.order_steps(reduction, order, rows, columns, depth)?
        } else {
            order.extend(rows.into_iter().chain([columns]));
            self.s.reorder(order)?;
            self.s.compute_at_with(reduction.block, panel, true, -1)?;
            let is_light = outer.nest.instructions() <= LIGHT_EPILOGUE;
            let unrolled = rows.filter(|_| self.choices.flag(&outer.name, "unrolling", is_light));
            self.mark_tile(unrolled, columns, lanes)?;
            self.order_steps_under_epilogue(reduction.block, row, column, depth)?
        };
        self.pack_operands(reduction, row, column, width);
        self.mark_tile(own.rows, own.columns, lanes)?;
        own.short_step
            .into_iter()
            .try_for_each(|step| self.s.unroll(step))?;
        if reduction.has_init {
            self.s
                .decompose_reduction(reduction.block, own.first_step)?;
        }
        if is_in_place && !self.resumes_a_long_sum(reduction, own.first_step)? {
            self.attempt(|this| this.s.cache_accumulator(reduction.block, own.first_step));
        }
        Ok(())
    }

    fn order_steps_under_epilogue(
        &mut self,
        block: BlockRef,
        row: Option<&Axis>,
        column: &Axis,
        depth: i64,
    ) -> Result<TileLoops> {
        let placed = Stage::of(self.s, block)?;
        let handle = |axis: &Axis| {
            placed
                .axis(&axis.var)
                .map(|axis| axis.handle)
                .ok_or_else(unsuitable)
        };
        let (rows, columns) = (row.map(handle).transpose()?, handle(column)?);
        let spatial = placed.spatial().map(|axis| axis.handle);
        let single = spatial.filter(|&other| other != columns && Some(other) != rows);
        self.order_steps(&placed, single.collect(), rows, columns, depth)
    }

    /// Orders the loops as `outer`, the reduction, and the tile. Each lane takes `depth` steps at a time.
    fn order_steps(
        &mut self,
        stage: &Stage,
        outer: Vec<LoopRef>,
        rows: Option<LoopRef>,
        columns: LoopRef,
        depth: i64,
    ) -> Result<TileLoops> {
        let last = stage.reductions().next_back().ok_or_else(unsuitable)?;
        let mut steps = Vec::from_iter(stage.reductions().map(|axis| axis.handle));
        let mut within_lanes = None;
        if depth > 1 {
            let [groups, within] = self.s.split(last.handle, [None, Some(depth)])?;
            steps.pop();
            steps.push(groups);
            within_lanes = Some(within);
        }
        let tile = rows.into_iter().chain([columns]).chain(within_lanes);
        self.s.reorder(Vec::from_iter(
            outer.into_iter().chain(steps.clone()).chain(tile),
        ))?;
        let is_short = depth == 1 && last.fixed && last.length <= UNROLLED_STEPS && steps.len() > 1;
        Ok(TileLoops {
            first_step: steps[0],
            rows,
            columns,
            short_step: is_short.then_some(last.handle),
        })
    }

    fn mark_tile(&mut self, rows: Option<LoopRef>, columns: LoopRef, lanes: i64) -> Result<()> {
        rows.into_iter().try_for_each(|rows| self.s.unroll(rows))?;
        self.unroll_vectors(columns, lanes)
    }
}

/// For each spatial axis of `reduction`, the loop of `consumer` that reads along it, if they pair off.
pub(super) fn matching_axes(consumer: &Stage, reduction: &Stage) -> Option<Vec<(Var, LoopRef)>> {
    let mut reads = consumer.reads_from(reduction);
    let (Some(read), None, [write]) = (reads.next(), reads.next(), &reduction.writes[..]) else {
        return None;
    };
    let pair = |axis: &Axis| {
        let dim = write
            .indices
            .iter()
            .position(|index| index.as_var() == Some(&axis.var))?;
        Some((
            axis.var.clone(),
            consumer.axis(read.indices[dim].as_var()?)?.handle,
        ))
    };
    let pairs: Vec<_> = reduction.spatial().filter_map(pair).collect();
    let is_paired = |axis: &Axis| {
        axis.length == 1
            || pairs
                .iter()
                .any(|(var, handle)| *var == axis.var || *handle == axis.handle)
    };
    (reduction.spatial().all(is_paired) && consumer.axes.iter().all(is_paired)).then_some(pairs)
}
