//! Proposing register tiles, for products, convolutions and pooling.
//!
//! ```text
//! for i { for j { for k { c[[i, j]] += a[[i, k]] * b[[k, j]] } } }
//!     =>   for each tile { for k { unrolled rows { vectors of columns { acc += a * b } } }; c = acc }
//! ```
//!
//! Each load then serves a whole row or column of the tile. The cost model ranks the shapes that fit the
//! registers, and `tile.rs` applies the best.

use super::sweep::{Axis, Stride, Sweep};
use super::{Planner, ceil_div};
use crate::cost::{Carried, Cut, Plan, Stream, Table, product};
use crate::ir::LoopKind::{Serial, Unrolled, Vectorized};
use crate::ir::Scalar;

/// The widest tile, in vectors: enough to keep two pipelined multipliers busy with one row.
pub(super) const MOST_VECTORS: i64 = 8;
/// The vectors and the rows of the tallest tile, which only Arm has the registers for.
pub(super) const NARROW: i64 = 2;
const TALL: i64 = 12;
/// A reduction of up to so many steps is over before the next tile has to wait for it.
const SHALLOW: i64 = 16;

/// A block of accumulators.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tile {
    pub rows: i64,
    pub vectors: i64,
}

impl Sweep {
    /// The reads that are vectors along `column`.
    pub(super) fn vector_reads<'a>(
        &'a self,
        column: &'a Axis,
    ) -> impl Iterator<Item = &'a Stream> + Clone {
        self.reads.iter().filter(|read| read.uses(column))
    }

    /// The innermost axis whose values all use the same vectors of some operand of a reduction.
    pub(super) fn row(&self, column: &Axis) -> Option<&Axis> {
        let is_reused = |read: &Stream, axis: &Axis| {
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
        let size = |read: &Stream| {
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

    /// The axes of its tiles, if it is a reduction that can have them.
    pub(super) fn tile_axes(&self) -> Option<(Option<&Axis>, &Axis)> {
        let is_free = |axis: &Axis| self.nest.carried(axis.level) <= Carried::State;
        let accumulates =
            self.writes.len() == 1 && self.reductions().next().is_some() && !self.has_inner_loops();
        let column = self
            .column()
            .filter(|column| accumulates && self.is_independent(column))?;
        let row = self.row(column).or_else(|| self.jammed_row(column));
        self.axes.iter().all(is_free).then_some((row, column))
    }

    pub(super) fn is_tiled_along(&self, axis: &Axis) -> bool {
        self.tile_axes()
            .is_some_and(|(_, column)| column.var == axis.var)
    }

    /// The spatial axes outside the tiles: those that the vector operands all move with, and the others.
    pub(super) fn axes_around_tiles(
        &self,
        row: Option<&Axis>,
        column: &Axis,
    ) -> (Vec<&Axis>, Vec<&Axis>) {
        let is_other =
            |axis: &&Axis| axis.var != column.var && row.is_none_or(|row| row.var != axis.var);
        let is_batch = |axis: &&Axis| {
            axis.length == 1 || self.vector_reads(column).all(|read| read.uses(axis))
        };
        self.spatial().filter(is_other).partition(is_batch)
    }
}

impl Planner<'_> {
    /// The plans of tiles that suit most products, which stand for all shapes against other proposals.
    pub(super) fn usual_tiles(&self, sweep: &Sweep) -> Vec<Plan> {
        let Some((row, column)) = sweep.tile_axes() else {
            return Vec::new();
        };
        let usual = self.usual_width(sweep) / sweep.lanes(self.machine);
        let tiles = self.fitting_tiles(sweep, row, column);
        let area = |tile: &&Tile| (tile.rows * tile.vectors, -(tile.vectors - usual).abs());
        let largest = tiles.iter().max_by_key(area).copied();
        // Of a few rows, a lower tile may waste fewer.
        let even = largest
            .zip(row.filter(|row| row.fixed))
            .map(|(tile, row)| Tile {
                rows: ceil_div(row.length, ceil_div(row.length, tile.rows)),
                ..tile
            });
        let both = largest
            .into_iter()
            .chain(even.filter(|it| Some(*it) != largest));
        Vec::from_iter(both.map(|tile| self.tile_plan(sweep, row, column, tile)))
    }

    pub(super) fn choose_tile(&self, sweep: &Sweep, row: Option<&Axis>, column: &Axis) -> Tile {
        let cycles = |tile: Tile| {
            sweep
                .nest
                .cycles(&[self.tile_plan(sweep, row, column, tile)], self.machine)
        };
        let tiles = self.fitting_tiles(sweep, row, column).into_iter();
        let mut tiles = Vec::from_iter(tiles.map(|tile| (cycles(tile), tile)));
        tiles.sort_by(|a, b| a.0.total_cmp(&b.0));
        let best = tiles.first().map_or(
            Tile {
                rows: 1,
                vectors: 1,
            },
            |(_, tile)| *tile,
        );
        self.choices.choose(
            &sweep.name,
            "tile",
            best,
            tiles.iter().map(|(_, tile)| *tile),
        )
    }

    /// For each width, the tallest few tiles that fit the registers.
    fn fitting_tiles(&self, sweep: &Sweep, row: Option<&Axis>, column: &Axis) -> Vec<Tile> {
        let height = row.map_or(1, |row| row.length);
        let breadth = ceil_div(column.length, sweep.lanes(self.machine));
        let together = self.dot_depth(sweep);
        let depth = product(sweep.reductions().map(|axis| axis.length));
        // Strided loads that no other row shares are bound by memory, which is best read in order.
        let is_strided = |read: &Stream| read.step(column) != Stride::Near(1);
        let streams = depth <= SHALLOW
            && sweep.row(column).is_none()
            && sweep.vector_reads(column).any(is_strided);
        // Each row of an operand needs an address register, unless its stride is a constant. Arm has plenty.
        let most_rows = match row {
            _ if streams => 1,
            _ if self.machine.is_neon() => TALL,
            Some(row) if row.fixed => 8,
            _ => 6,
        };
        let has_other_arithmetic = match together {
            1 => sweep.nest.instructions() > 1,
            _ => !self.machine.dot_bytes() && sweep.writes.iter().all(|it| it.buffer.elem.is_int()),
        };
        // Each product of a step has its own two factors.
        let products = (sweep.products(column)).map_or(1, |all| all.len() as i64);
        let temporaries = products + i64::from(has_other_arithmetic) + i64::from(!self.machine.fma);
        let registers = self.machine.vector_registers as i64 - temporaries;
        // A strided vector is picked from two whole ones, which stay for the next tap.
        let operands = if streams {
            2
        } else {
            products.max(sweep.vector_reads(column).count() as i64)
        };
        // A tile that stuck out of its band would need rows that its producers have not made yet.
        let stays_in_band =
            |rows: &i64| row.is_none_or(|row| !(row.is_banded && row.fixed) || height % rows == 0);
        // Symbolic sizes are most often multiples of a power of two, and narrow elements are interleaved
        // fastest in whole vectors.
        let is_usable = |&vectors: &i64| {
            column.fixed && (together == 1 || vectors == breadth)
                || (vectors as u64).is_power_of_two()
        };
        // A tile takes whole panels of a constant, and so whole lines of it.
        let mut reads = sweep.vector_reads(column);
        let panel = match reads.any(|read| self.can_prepare(sweep, read, column)) {
            true => self.panel_vectors(sweep, column),
            false => 1,
        };
        let fits_panels = |vectors: &i64| vectors % panel == 0;
        let widest = match height >= TALL && self.widens_slowly(sweep, column) {
            true => NARROW,
            false => MOST_VECTORS,
        };
        let widths = (1..=breadth.min(widest))
            .filter(is_usable)
            .filter(fits_panels);
        let tiles = widths.flat_map(|vectors| {
            let tallest = (registers / vectors - operands).min(most_rows).min(height);
            let heights = (1..=tallest).rev().filter(stays_in_band).take(3);
            heights.map(move |rows| Tile { rows, vectors })
        });
        tiles.collect()
    }

    fn tile_plan(&self, sweep: &Sweep, row: Option<&Axis>, column: &Axis, tile: Tile) -> Plan {
        let lanes = sweep.lanes(self.machine);
        // The number of threads must not choose a shape, since that may order a sum.
        let panels = self.panels_per_group(sweep, row, column, tile.vectors * lanes, 1);
        let (batch, reusing) = sweep.axes_around_tiles(row, column);
        let outer = batch.into_iter().chain([column]).chain(reusing).chain(row);
        let mut cuts = Vec::from_iter(outer.map(|axis| Cut::rest(&axis.var)));
        cuts.push(Cut::of(&column.var, panels, Serial));
        cuts.extend(sweep.reductions().map(|step| Cut::rest(&step.var)));
        cuts.extend(row.map(|row| Cut::of(&row.var, tile.rows, Unrolled)));
        cuts.push(Cut::of(&column.var, tile.vectors, Unrolled));
        cuts.push(Cut::of(&column.var, lanes, Vectorized));
        let packed = self.packed_operands(sweep, row, column, tile.vectors * lanes);
        let prepared = (packed.iter()).filter(|read| self.can_prepare(sweep, read, column));
        Plan {
            packed: packed.iter().map(|read| read.indices.clone()).collect(),
            prepared: prepared.map(|read| read.buffer.clone()).collect(),
            dot_depth: self.dot_depth(sweep),
            ..Plan::new(cuts)
        }
    }

    /// Whether each vector along `column` takes as long to widen as two products, so that many rows should share it.
    pub(super) fn widens_slowly(&self, sweep: &Sweep, column: &Axis) -> bool {
        let mut reads = sweep.vector_reads(column);
        self.machine.is_neon() && reads.any(|read| read.buffer.elem == Scalar::F16)
    }

    /// The columns of a tile that fills the registers.
    pub(super) fn usual_width(&self, sweep: &Sweep) -> i64 {
        sweep.lanes(self.machine) * (self.machine.vector_registers as i64 / 8).max(1)
    }

    /// How many panels of columns to finish for one tile of rows before the next: as many as stay in cache.
    pub(super) fn panels_per_group(
        &self,
        stage: &Sweep,
        row: Option<&Axis>,
        column: &Axis,
        width: i64,
        threads: i64,
    ) -> i64 {
        let panels = ceil_div(column.length, width);
        let shared = stage.shared_operand_bytes();
        if shared == 0 && column.fixed && row.is_some() {
            return panels;
        }
        let fitting = self.machine.l2_bytes as i64 / 2 / (shared / panels).max(1);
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
            streamed > Table::LAST_CACHE / 2 || shared / panels <= self.machine.l1_bytes as i64 / 4;
        let most = if needs_groups {
            fitting.min(for_threads).clamp(1, 8)
        } else {
            1
        };
        let even = (1..=most)
            .rev()
            .find(|group| panels % group == 0 && 2 * group >= most);
        even.unwrap_or(most)
    }
}
