//! Reductions that keep a tile of accumulators in vector registers: products, convolutions, pooling.
//!
//! ```text
//! for i { for j { for k { c[[i, j]] += a[[i, k]] * b[[k, j]] } } }
//!     =>   for each tile { for k { unrolled rows { vectors of columns { acc += a * b } } }; c = acc }
//! ```
//!
//! Each load then serves a whole row or column of the tile. Of the shapes that fit the registers, it
//! takes the one with the fewest estimated cycles for the whole result.

use super::stage::{Access, Axis, Stage, Stride, product};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::ir::Var;
use crate::schedule::{BlockRef, LoopRef};

/// Independent accumulators that keep two pipelined multipliers busy.
const IN_FLIGHT: i64 = 8;
/// An epilogue with more operations than this is not worth copying for each row.
const LIGHT_EPILOGUE: i64 = 8;
/// A reduction of up to so many steps is over before the next tile has to wait for it.
const SHALLOW: i64 = 16;
/// Bytes of an operand that the last-level cache holds beside the rest.
const CACHED_OPERAND: i64 = 8 << 20;

/// A block of accumulators.
#[derive(Clone, Copy, PartialEq)]
struct Tile {
    rows: i64,
    vectors: i64,
}

impl Stage {
    /// The reads that are vectors along `column`.
    pub(super) fn vector_reads<'a>(
        &'a self,
        column: &'a Axis,
    ) -> impl Iterator<Item = &'a Access> + Clone {
        self.reads.iter().filter(|read| read.uses(column))
    }

    /// The innermost axis whose values all use the same vectors of some operand of a reduction.
    pub(super) fn row(&self, column: &Axis) -> Option<&Axis> {
        let is_reused = |read: &Access, axis: &Axis| {
            !read.uses(axis) && self.reductions().any(|step| read.uses(step))
        };
        let shares = |axis: &&Axis| {
            axis.var != column.var && self.vector_reads(column).any(|read| is_reused(read, axis))
        };
        let candidates = self.spatial().filter(|axis| axis.length > 1).filter(shares);
        candidates
            .clone()
            .rfind(|axis| axis.length >= 4)
            .or_else(|| candidates.max_by_key(|axis| axis.length))
    }

    /// The size of what every row of a product reads, or 0 if it is no product.
    pub(super) fn shared_operand_bytes(&self) -> i64 {
        let Some((column, row)) = self
            .column()
            .and_then(|column| Some((column, self.row(column)?)))
        else {
            return 0;
        };
        let size = |read: &Access| {
            let inner = self
                .axes
                .iter()
                .filter(|axis| read.uses(axis) && (axis.reduces || axis.var == column.var));
            product(inner.map(|axis| axis.length)) * read.elem_bytes()
        };
        self.vector_reads(column)
            .filter(|read| !read.uses(row))
            .map(size)
            .sum()
    }
}

impl Planner<'_> {
    /// Whether `consumer` only finishes each element that `reduction` has accumulated in a tile.
    pub(super) fn is_epilogue(&self, consumer: &Stage, reduction: &Stage) -> bool {
        !consumer.reduces()
            && reduction.has_init
            && self.suits_tiles(reduction)
            && self.is_internal(reduction)
            && matching_axes(consumer, reduction).is_some()
    }

    /// Makes `stage` accumulate in a temporary, so that the copy out can lead its producers' loops.
    pub(super) fn give_epilogue(&mut self, stage: &Stage) -> Result<[Stage; 2]> {
        if !stage.has_init || !self.suits_tiles(stage) {
            return Err(unsuitable());
        }
        let copy = self.s.cache_write(stage.block, 0, "local")?;
        let (reduction, copy) = (Stage::of(self.s, stage.block)?, Stage::of(self.s, copy)?);
        self.is_epilogue(&copy, &reduction)
            .then_some([reduction, copy])
            .ok_or_else(unsuitable)
    }

    pub(super) fn suits_tiles(&self, stage: &Stage) -> bool {
        let Some(column) = stage
            .column()
            .filter(|_| stage.reductions().next().is_some())
        else {
            return false;
        };
        let row = stage
            .row(column)
            .filter(|row| row.length >= 3 && column.length >= 3);
        let can_be_packed =
            |read: &Access| read.plain_axes().is_some() && row.is_some_and(|row| !read.uses(row));
        let packed = row.is_some()
            && stage
                .vector_reads(column)
                .all(|read| read.step(column) != Stride::Far || can_be_packed(read));
        let is_shallow = product(stage.reductions().map(|axis| axis.length)) <= 256;
        let is_narrow = column.length <= IN_FLIGHT * self.lanes(stage);
        let is_best = || {
            self.vector_axes(stage)
                .first()
                .is_some_and(|axis| axis.var == column.var)
        };
        // A deep reduction with no reuse does better to stream whole rows.
        stage.writes.len() == 1
            && (packed || (is_shallow || is_narrow || stage.row(column).is_some()) && is_best())
    }

    /// Computes `reduction` a tile at a time, inside the loops of `epilogue` or of a copy made for it.
    pub(super) fn tile_reduction(
        &mut self,
        reduction: &Stage,
        epilogue: Option<&Stage>,
    ) -> Result<()> {
        let column = reduction
            .column()
            .filter(|_| self.suits_tiles(reduction))
            .ok_or_else(unsuitable)?;
        let (row, lanes) = (reduction.row(column), self.lanes(reduction));
        let row = row.or_else(|| {
            reduction
                .spatial()
                .rfind(|axis| axis.var != column.var && axis.length > 1)
        });
        let tile = self.choose_tile(reduction, row, column);
        let (width, depth) = (tile.vectors * lanes, self.dot_depth(reduction));
        let panels = self.panels_per_group(reduction, row, column, width);

        let outer = match epilogue {
            Some(epilogue) => epilogue.clone(),
            None if reduction.has_init => {
                let copy = self.s.cache_write(reduction.block, 0, "local")?;
                Stage::of(self.s, copy)?
            }
            None => reduction.clone(),
        };
        let loops = if outer.block == reduction.block {
            reduction
                .spatial()
                .map(|axis| (axis.var.clone(), axis.handle))
                .collect()
        } else {
            let accumulating = Stage::of(self.s, reduction.block)?;
            matching_axes(&outer, &accumulating).ok_or_else(unsuitable)?
        };
        let loop_of = |axis: &Axis| {
            loops
                .iter()
                .find(|(var, _)| *var == axis.var)
                .map(|pair| pair.1)
                .ok_or_else(unsuitable)
        };

        // Outermost go the axes that the vector operands depend on, so that those are loaded once.
        let others = reduction
            .spatial()
            .filter(|axis| axis.var != column.var && row.is_none_or(|row| row.var != axis.var));
        let (batch, reusing): (Vec<_>, Vec<_>) = others.partition(|axis| {
            axis.length == 1 || reduction.vector_reads(column).all(|read| read.uses(axis))
        });
        let [group, panel, columns] = self
            .s
            .split(loop_of(column)?, [None, Some(panels), Some(width)])?;
        let rows = row
            .map(|row| self.s.split(loop_of(row)?, [None, Some(tile.rows)]))
            .transpose()?;
        let mut order: Vec<LoopRef> = batch.into_iter().map(loop_of).collect::<Result<_>>()?;
        order.push(group);
        order.extend(
            reusing
                .into_iter()
                .map(loop_of)
                .collect::<Result<Vec<_>>>()?,
        );
        order.extend(rows.map(|[tiles, _]| tiles).into_iter().chain([panel]));

        let (rows, first_step) = (
            rows.map(|[_, rows]| rows),
            if outer.block == reduction.block {
                self.accumulate(reduction, order, rows.map(|[_, rows]| rows), columns, depth)?
            } else {
                order.extend(rows.map(|[_, rows]| rows).into_iter().chain([columns]));
                self.s.reorder(order)?;
                self.s.compute_at_with(reduction.block, panel, true, -1)?;
                self.accumulate_under_epilogue(reduction.block, row, column, depth)?
            },
        );
        if outer.block != reduction.block {
            self.finish_tile(&outer, rows, columns, lanes)?;
        }
        self.pack_operands(reduction, row, column, width, panels);
        if reduction.has_init {
            self.s.decompose_reduction(reduction.block, first_step)?;
        }
        Ok(())
    }

    fn accumulate_under_epilogue(
        &mut self,
        block: BlockRef,
        row: Option<&Axis>,
        column: &Axis,
        depth: i64,
    ) -> Result<LoopRef> {
        let placed = Stage::of(self.s, block)?;
        let handle = |axis: &Axis| {
            placed
                .axis(&axis.var)
                .map(|axis| axis.handle)
                .ok_or_else(unsuitable)
        };
        let (rows, columns) = (row.map(handle).transpose()?, handle(column)?);
        let single = placed
            .spatial()
            .map(|axis| axis.handle)
            .filter(|&other| other != columns && Some(other) != rows);
        self.accumulate(&placed, single.collect(), rows, columns, depth)
    }

    /// Orders the loops as `outer`, the reduction, and the tile, and gives the reduction's first.
    /// Each lane takes `depth` steps at a time.
    fn accumulate(
        &mut self,
        stage: &Stage,
        mut outer: Vec<LoopRef>,
        rows: Option<LoopRef>,
        columns: LoopRef,
        depth: i64,
    ) -> Result<LoopRef> {
        let steps: Vec<&Axis> = stage.reductions().collect();
        let last = steps.last().ok_or_else(unsuitable)?;
        let mut step_loops: Vec<LoopRef> = steps.iter().map(|axis| axis.handle).collect();
        let mut within_lanes = None;
        if depth > 1 {
            let [groups, within] = self.s.split(last.handle, [None, Some(depth)])?;
            (step_loops[steps.len() - 1], within_lanes) = (groups, Some(within));
        }
        outer.extend(
            step_loops
                .iter()
                .copied()
                .chain(rows)
                .chain([columns])
                .chain(within_lanes),
        );
        self.s.reorder(outer)?;
        rows.into_iter().try_for_each(|rows| self.s.unroll(rows))?;
        self.unroll_vectors(columns, self.lanes(stage))?;
        if depth == 1 && last.fixed && last.length <= 5 && steps.len() > 1 {
            self.s.unroll(last.handle)?;
        }
        Ok(step_loops[0])
    }

    fn finish_tile(
        &mut self,
        epilogue: &Stage,
        rows: Option<LoopRef>,
        columns: LoopRef,
        lanes: i64,
    ) -> Result<()> {
        if self.choices.flag(
            &epilogue.name,
            "unrolling",
            epilogue.operations <= LIGHT_EPILOGUE,
        ) {
            rows.into_iter().try_for_each(|rows| self.s.unroll(rows))?;
        }
        self.unroll_vectors(columns, lanes)
    }

    /// Makes a short loop a run of whole vectors.
    pub(super) fn unroll_vectors(&mut self, target: LoopRef, lanes: i64) -> Result<()> {
        let [vectors, lanes] = self.s.split(target, [None, Some(lanes)])?;
        self.s.unroll(vectors)?;
        self.s.vectorize(lanes)
    }

    fn choose_tile(&mut self, stage: &Stage, row: Option<&Axis>, column: &Axis) -> Tile {
        let (registers, lanes) = (self.machine.vector_registers as i64, self.lanes(stage));
        let (height, breadth) = (
            row.map_or(1, |row| row.length),
            ceil_div(column.length, lanes),
        );
        let varies = |read: &Access, axis: Option<&Axis>| axis.is_some_and(|axis| read.uses(axis));
        let together = self.dot_depth(stage);
        let depth = ceil_div(
            product(stage.reductions().map(|axis| axis.length)),
            together,
        );
        let operations = if together > 1 { 2 } else { stage.operations };
        // Strided loads that no other row shares are bound by memory, which is best read in order.
        let is_strided = |read: &Access| read.step(column) != Stride::Near(1);
        let streams = depth <= SHALLOW
            && stage.row(column).is_none()
            && stage.vector_reads(column).any(is_strided);
        let fitting = |cache: usize| (cache / 2 / self.machine.vector_bytes) as i64 / depth;

        // The cycles of one step of the reduction, at two operations and two loads a cycle.
        let cycles = |rows: i64, vectors: i64| {
            let loads = |read: &Access| {
                (if varies(read, row) { rows } else { 1 })
                    * if read.uses(column) { vectors } else { 1 }
            };
            let (arithmetic, loads) = (
                rows * vectors * (operations - 1).max(1),
                stage.reads.iter().map(loads).sum::<i64>(),
            );
            // The further out the cache that holds a panel, the slower it is to read.
            let far = if vectors > fitting(self.machine.l2_bytes).max(1) {
                2.5
            } else if vectors > fitting(self.machine.l1_bytes) {
                0.3
            } else {
                0.0
            };
            (arithmetic.max(loads).max(IN_FLIGHT + 2) as f64
                + far * vectors as f64
                + 0.1 * loads as f64
                + 0.5)
                / 2.0
        };
        let cost = |&Tile { rows, vectors }: &Tile| {
            // A partial tile takes the slower, guarded path.
            let parts = |length: i64, size: i64| {
                (length / size) as f64 + if length % size == 0 { 0.0 } else { 1.1 }
            };
            let down = if row.is_none_or(|row| row.fixed) {
                parts(height, rows)
            } else {
                height as f64 / rows as f64
            };
            let across = if column.fixed {
                parts(breadth, vectors)
            } else {
                breadth as f64 / vectors as f64
            };
            down * across * cycles(rows, vectors)
        };
        // Each row of an operand needs an address register, unless its stride is a constant.
        let most_rows = if streams {
            1
        } else if row.is_some_and(|row| row.fixed) {
            8
        } else {
            6
        };
        let temporaries = 1 + i64::from(operations > 2) + i64::from(!self.machine.fma);
        let all = (1..=most_rows.min(height)).flat_map(|rows| {
            (1..=breadth.min(IN_FLIGHT)).map(move |vectors| Tile { rows, vectors })
        });
        // A strided vector is picked from two whole ones, which stay for the next tap.
        let operands = if streams { 2 } else { 1 };
        let fits = |tile: &Tile| (tile.rows + operands) * tile.vectors + temporaries <= registers;
        // A tile that stuck out of its band would need rows that its producers have not made yet.
        let stays_in_band = |tile: &Tile| {
            row.is_none_or(|row| !(row.is_banded && row.fixed) || height % tile.rows == 0)
        };
        // Symbolic sizes are most often multiples of a power of two, and narrow elements are
        // interleaved fastest in whole vectors.
        let any_width = column.fixed && together == 1;
        let is_whole = |tile: &Tile| column.fixed && tile.vectors == breadth;
        let mut tiles: Vec<Tile> = all
            .filter(fits)
            .filter(stays_in_band)
            .filter(|tile| any_width || is_whole(tile) || (tile.vectors as u64).is_power_of_two())
            .collect();
        // Where no remainder is known to settle a tie, a tile of all the rows reads each panel once.
        let rereads = |tile: &Tile| !column.fixed && tile.rows < height;
        tiles.sort_by(|a, b| (cost(a).total_cmp(&cost(b))).then(rereads(a).cmp(&rereads(b))));
        let best = tiles.first().copied().unwrap_or(Tile {
            rows: 1,
            vectors: 1,
        });
        self.choices
            .choose(&stage.name, "tile", best, tiles.into_iter().take(10))
    }

    /// How many panels of columns to finish for one tile of rows before the next: as many as stay in cache.
    fn panels_per_group(
        &mut self,
        stage: &Stage,
        row: Option<&Axis>,
        column: &Axis,
        width: i64,
    ) -> i64 {
        let panels = ceil_div(column.length, width);
        let shared = stage.shared_operand_bytes();
        if shared == 0 && column.fixed && row.is_some() {
            return panels;
        }
        let fitting = self.machine.l2_bytes as i64 / 2 / (shared / panels).max(1);
        let threads = self.machine.threads as i64;
        let for_threads = if threads > 1 && panels >= 2 * threads {
            panels / (2 * threads)
        } else {
            panels
        };
        // One panel at a time is fastest, while the other operand can stream from cache.
        let streamed: i64 = stage
            .reads
            .iter()
            .filter(|read| !read.uses(column))
            .map(|read| stage.footprint(read) * read.elem_bytes())
            .sum();
        let needs_groups =
            streamed > CACHED_OPERAND || shared / panels <= self.machine.l1_bytes as i64 / 4;
        let most = if needs_groups {
            fitting.min(for_threads).clamp(1, 8)
        } else {
            1
        };
        let even = (1..=most)
            .rev()
            .find(|group| panels % group == 0 && 2 * group >= most);
        self.choices
            .scale(&stage.name, "panels", even.unwrap_or(most), panels)
    }
}

/// For each spatial axis of `reduction`, the loop of `consumer` that reads along it, if they pair off.
fn matching_axes(consumer: &Stage, reduction: &Stage) -> Option<Vec<(Var, LoopRef)>> {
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
