//! Tiling a sum whose terms are sums themselves, as in a product of quantised blocks.
//!
//! ```text
//! dot[[m, n, b]] = Σj w[[n, b, j]] * x[[m, b, j]];         for each tile { for b {
//! y[[m, n]] = Σb dot[[m, n, b]] * scale[[n, b]]       =>       dot = 0; for j { dot += … }
//!                                                              acc += dot * scale } }
//! ```
//!
//! Each lane has a result of its own, so nothing is added across lanes and no scale is distributed. The
//! innermost sums choose the tile, since they do nearly all the work.

use super::stage::Stage;
use super::tile::{TileLoops, Tiling};
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::Stream;
use crate::ext::*;
use crate::ir::{Expr, Loop, Stmt, StmtKind, Var};
use crate::schedule::BlockRef;

/// A reduction, and those that it alone reads, other elements in each of its steps.
struct Sums {
    stage: Stage,
    column: Var,
    row: Option<Var>,
    inner: Vec<Sums>,
}

impl Sums {
    fn innermost(&mut self) -> Vec<&mut Self> {
        match self.inner.is_empty() {
            true => vec![self],
            false => self.inner.iter_mut().flat_map(Self::innermost).collect(),
        }
    }
}

impl Planner<'_> {
    /// Gives the stages that are left.
    pub(super) fn tile_nested_sums(&mut self, mut stages: Vec<Stage>) -> Result<Vec<Stage>> {
        while (stages.iter().rev()).any(|outer| {
            let sums = self.outermost_sums(outer, &stages);
            sums.is_some_and(|sums| self.attempt(|this| this.tile_sums(sums)).is_some())
        }) {
            stages = self.stages()?;
        }
        Ok(stages)
    }

    /// Takes apart the plain nests that keep such sums in scalars, if those can then be tiled.
    pub(super) fn separate_nested_sums(&mut self) -> Result<()> {
        let func = self.s.func()?.clone();
        for nest in func.root().map_or(&func.body, |root| &root.body).as_slice() {
            if let Some(outer) = nest.as_loop()
                && !self.is_the_users(nest)
                && outer.body.any(|stmt| self.is_sum_of_products(stmt))
            {
                self.attempt(|this| this.separate_sums(outer));
            }
        }
        Ok(())
    }

    fn separate_sums(&mut self, outer: &Loop) -> Result<()> {
        let top = self.handle_of(&outer.var)?;
        self.s.separate_with::<Vec<_>>(top, true)?;
        let separated = self.s.clone();
        self.s.wrap_whole_bodies()?;
        let stages = self.inline_cheap_stages()?;
        let is_own = |stage: &&Stage| {
            let mut reads = stage.reads.iter();
            reads.any(|read| outer.body.any_expr(|it| it.uses_buffer(&read.buffer)))
        };
        let tiles = stages.iter().rev().filter(is_own).any(|stage| {
            let sums = self.outermost_sums(stage, &stages);
            sums.is_some_and(|mut sums| {
                self.attempt(|this| this.turn_innermost(&mut sums))
                    .is_some()
            })
        });
        *self.s = separated;
        tiles.then_some(()).ok_or_else(unsuitable)
    }

    /// Whether `stmt` is a loop whose every step starts a scalar, and sums into it what is narrow or constant.
    fn is_sum_of_products(&self, stmt: &Stmt) -> bool {
        let body = stmt.as_loop().map_or(&[][..], |it| it.body.as_slice());
        let is_scalar = |it: &Stmt| matches!(it.kind(), StmtKind::Alloc(own) if own.rank() == 0);
        let is_weight = |node: &Expr| {
            (node.as_load())
                .is_some_and(|it| it.buffer.elem.bytes() == 1 || self.is_constant(&it.buffer))
        };
        let sums = |it: &Stmt| it.as_loop().is_some() && it.any_expr(|it| it.any(is_weight));
        let updates =
            |it: &Stmt| (it.as_store()).is_some_and(|it| it.value.uses_buffer(&it.buffer));
        body.iter().any(is_scalar) && body.iter().any(sums) && body.iter().any(updates)
    }

    fn outermost_sums(&mut self, outer: &Stage, stages: &[Stage]) -> Option<Sums> {
        outer.reductions().next()?;
        let column = outer.column().filter(|_| outer.tile_axes().is_some())?;
        let row = outer.jammed_row(column).map(|row| row.var.clone());
        let sums = self.sums(outer, column.var.clone(), row, stages);
        (!sums.inner.is_empty()).then_some(sums)
    }

    fn sums(&mut self, stage: &Stage, column: Var, row: Option<Var>, stages: &[Stage]) -> Sums {
        let mut inner = Vec::new();
        for other in stages.iter().filter(|it| it.has_init && it.id != stage.id) {
            let (reads, [write]) = (stage.reads_from(other), &other.writes[..]) else {
                continue;
            };
            let own = |var: &Var| {
                let is_along = |&dim: &usize| {
                    reads
                        .clone()
                        .all(|it| it.indices[dim].as_var() == Some(var))
                };
                write.indices[(0..write.indices.len()).find(is_along)?]
                    .as_var()
                    .cloned()
            };
            // Otherwise some element is read in two steps, and would be computed in both.
            let elements = stage.points().saturating_mul(reads.clone().count() as i64);
            let moves =
                |read: &Stream| !read.is_indirect && stage.footprint(read) == stage.points();
            if elements == 0 || elements > other.footprint(write) || !reads.clone().all(moves) {
                continue;
            }
            let consumers: Vec<BlockRef> = self.s.get_consumers(other.block).unwrap_or_default();
            let is_known = |&it: &BlockRef| {
                (self.s.block_of(it)).is_ok_and(|it| it.id == stage.id || it.id == other.id)
            };
            if let Some(column) = own(&column)
                && consumers.iter().all(is_known)
                && self.is_internal(other)
                && other.reductions().next().is_some()
                && !other.has_inner_loops()
            {
                inner.push(self.sums(other, column, row.as_ref().and_then(own), stages));
            }
        }
        Sums {
            stage: stage.clone(),
            column,
            row,
            inner,
        }
    }

    /// Lays the innermost sums out along the column, if they are products that then run best in tiles.
    fn turn_innermost(&mut self, sums: &mut Sums) -> Result<()> {
        for Sums { stage, column, .. } in sums.innermost() {
            *stage = self.lay_along(stage, column)?;
            if let Some(offset) = self.attempt(|this| this.offset_to_bytes(stage)) {
                *stage = offset;
            }
            let column = stage.axis(column).ok_or_else(unsuitable)?;
            let is_free = (stage.reads.iter()).any(|read| self.can_prepare(stage, read, column));
            let suits = (is_free || self.dot_depth(stage) > 1) && self.suits_tiles(stage);
            if !self.choices.flag(&stage.name, "nesting", suits) {
                return Err(unsuitable());
            }
        }
        Ok(())
    }

    fn tile_sums(&mut self, mut sums: Sums) -> Result<()> {
        self.turn_innermost(&mut sums)?;
        for Sums { stage, column, .. } in sums.innermost() {
            let column = stage.axis(column).ok_or_else(unsuitable)?;
            for read in stage.reads.iter().filter(|read| !read.uses(column)) {
                if self.wants_words(stage, read) {
                    self.attempt(|this| this.pack(stage, read, stage.axes[0].handle));
                }
            }
        }
        let busiest = sums
            .innermost()
            .into_iter()
            .max_by_key(|it| it.stage.points());
        let busiest = busiest.ok_or_else(unsuitable)?;
        let (stage, tiling) = (&busiest.stage, tiling_of(busiest)?);
        let tile = self.choose_tile(stage, tiling.row, tiling.column);

        let mut outer = sums.stage.clone();
        if self.starts_afresh(&outer) {
            let copy = self.s.cache_write(outer.block, 0, "local")?;
            outer = Stage::of(self.s, copy)?;
        }
        let placed = self.place_tiles(&sums.stage, &outer, &tiling_of(&sums)?, tile, 1)?;
        self.finish_sums(&sums, placed, tile.vectors)?;
        self.attempt(|this| this.share_among_threads(outer.block));
        Ok(())
    }

    /// Computes the inner sums in each step of `sums`, and gives all of them their vectors.
    fn finish_sums(&mut self, sums: &Sums, loops: TileLoops, vectors: i64) -> Result<()> {
        for inner in &sums.inner {
            let (block, tiling) = (inner.stage.block, tiling_of(inner)?);
            self.s.compute_at_with(block, loops.last_step, true, -1)?;
            let own = self.order_steps_under_epilogue(&inner.stage, &tiling)?;
            self.finish_sums(inner, own, vectors)?;
        }
        self.finish_tiles(&sums.stage, &tiling_of(sums)?, &loops, vectors)
    }
}

fn tiling_of(sums: &Sums) -> Result<Tiling<'_>> {
    Ok(Tiling {
        row: sums.row.as_ref().and_then(|row| sums.stage.axis(row)),
        column: sums.stage.axis(&sums.column).ok_or_else(unsuitable)?,
    })
}
