//! Applying a register tile, inside the stage that finishes its elements if there is one.
//!
//! ```text
//! s = sum(…); y = relu(s)   =>   for each tile { acc = 0; for k { acc += … }; y = relu(acc) }
//! c += sum(…)               =>   for each tile { acc = c; for k { acc += … }; c = acc }
//! ```

use super::propose::Shape;
use super::stage::Stage;
use super::sweep::Axis;
use super::tile_shape::Tile;
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::cost::Stream;
use crate::ext::*;
use crate::ir::{Stmt, Var};
use crate::schedule::LoopRef;

/// An epilogue with more instructions than this is not worth copying for each row.
const LIGHT_EPILOGUE: i64 = 8;
/// A last step of up to so many iterations, such as a window's width, is written out.
const UNROLLED_STEPS: i64 = 5;

/// The same if a border depends on it, since one test then serves all its iterations.
const GUARDED_STEPS: i64 = 8;
/// Of up to so many tiles of rows, a partial one is worth code that knows its height.
const FEW_TILES: i64 = 10;
/// The instructions for bytes that are written out, so that several can be added in 16 bits.
const UNROLLED_DOTS: i64 = 8;

/// The axes of a reduction that its tiles span.
pub(super) struct Tiling<'a> {
    pub row: Option<&'a Axis>,
    pub column: &'a Axis,
}

/// The loops of the block that accumulates.
pub(super) struct TileLoops {
    first_step: LoopRef,
    pub last_step: LoopRef,
    is_last_short: bool,
    rows: Option<LoopRef>,
    columns: LoopRef,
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
        let tile = self.choose_tile(reduction, row, column);
        let width = tile.vectors * reduction.lanes(self.machine);
        let panels =
            self.panels_per_group(reduction, row, column, width, self.machine.threads as i64);
        let panels = self.choices.scale(
            &reduction.name,
            "panels",
            panels,
            ceil_div(column.length, width),
        );
        let tiling = Tiling { row, column };
        let own = self.place_tiles(reduction, outer, &tiling, tile, panels)?;
        self.finish_tiles(reduction, &tiling, &own, tile.vectors)?;
        if outer.block == reduction.block && !self.resumes_a_long_sum(reduction, own.first_step)? {
            self.attempt(|this| this.s.cache_accumulator(reduction.block, own.first_step));
        }
        Ok(())
    }

    /// Cuts `outer` into groups of so many `panels` of tiles, and orders the loops of `reduction` in those.
    pub(super) fn place_tiles(
        &mut self,
        reduction: &Stage,
        outer: &Stage,
        tiling @ &Tiling { row, column }: &Tiling,
        tile: Tile,
        panels: i64,
    ) -> Result<TileLoops> {
        let lanes = reduction.lanes(self.machine);
        let (width, is_in_place) = (tile.vectors * lanes, outer.block == reduction.block);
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

        if let Some((row, tiles)) = row
            .filter(|row| row.fixed && row.length > tile.rows)
            .zip(tiles)
        {
            let has_border = |read: &Stream| read.is_guarded_along(row.level) && !read.uses(column);
            let has_borders = reduction.reads.iter().any(has_border);
            let is_partial = row.length % tile.rows != 0 && row.length <= FEW_TILES * tile.rows;
            if has_borders || is_partial {
                (self.s).annotate(tiles, "tir.peel", vec![i64::from(has_borders), 1])?;
            }
        }
        if is_in_place {
            return self.order_steps(reduction, order, rows, columns, self.dot_depth(reduction));
        }
        order.extend(rows.into_iter().chain([columns]));
        self.s.reorder(order)?;
        self.s.compute_at_with(reduction.block, panel, true, -1)?;
        let is_light = outer.nest.instructions() <= LIGHT_EPILOGUE;
        let unrolled = rows.filter(|_| self.choices.flag(&outer.name, "unrolling", is_light));
        self.mark_tile(unrolled, columns, lanes)?;
        self.order_steps_under_epilogue(reduction, tiling)
    }

    /// Packs the operands of `reduction`, whose tiles are so many `vectors` wide, and marks its `loops`.
    pub(super) fn finish_tiles(
        &mut self,
        reduction: &Stage,
        tiling: &Tiling,
        loops: &TileLoops,
        vectors: i64,
    ) -> Result<()> {
        let lanes = reduction.lanes(self.machine);
        self.pack_operands(reduction, tiling.row, tiling.column, vectors * lanes);
        self.mark_tile(loops.rows, loops.columns, lanes)?;
        if loops.is_last_short {
            self.s.unroll(loops.last_step)?;
        }
        if reduction.has_init {
            (self.s).decompose_reduction(reduction.block, loops.first_step)?;
        }
        Ok(())
    }

    pub(super) fn order_steps_under_epilogue(
        &mut self,
        reduction: &Stage,
        &Tiling { row, column }: &Tiling,
    ) -> Result<TileLoops> {
        let (placed, depth) = (
            Stage::of(self.s, reduction.block)?,
            self.dot_depth(reduction),
        );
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
        let is_last_short = match depth {
            1 if stage.reads.iter().any(|it| it.is_guarded_along(last.level)) => {
                last.length <= GUARDED_STEPS && steps.len() > 1
            }
            1 => last.length <= UNROLLED_STEPS && steps.len() > 1,
            4 => last.length <= depth * UNROLLED_DOTS && !self.machine.dot_bytes(),
            _ => false,
        };
        Ok(TileLoops {
            first_step: steps[0],
            last_step: steps[steps.len() - 1],
            is_last_short: is_last_short && last.fixed,
            rows,
            columns,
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
