//! Computing producers a band of rows at a time, inside the loops of the stage that needs them.
//!
//! ```text
//! for y { b[y] = … }             for band { for y in band and halo { b[y] = … }
//! for y { c[y] = b[y] + …}   =>             for y in band { c[y] = b[y] + … } }
//! ```
//!
//! A band is sized to stay in cache between the stages. The price is the halo, which neighbouring bands
//! both compute.

use super::stage::Stage;
use super::sweep::{Axis, Stride};
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::arith::Analyzer;
use crate::cost::{Guesses, product, round_trip};
use crate::ext::*;
use crate::ir::{Expr, Loop, Range, Var};
use crate::schedule::{BlockRef, LoopRef};

/// Each stencil widens the band of the one before it, and lengthens the bounds of all the others.
const MOST_OVERLAPS: usize = 6;
/// A band seems dearer by up to this share: the last is counted whole, and each as packing its own operands.
const SLIGHT_LOSS: f64 = 0.35;
/// The share of the cycles of all the stages that one may lose, so that those before it can follow.
const NEGLIGIBLE: f64 = 0.1;

/// A stage that moves in step with the leading axes of the group's root.
struct Member<'a> {
    stage: &'a Stage,
    /// Its own axis for each of those.
    follows: Vec<Var>,
    /// Whether neighbouring values of the last of them need the same elements.
    overlaps: bool,
    /// Whether it is a reduction that will be computed a tile at a time inside its epilogue.
    is_tiled: bool,
}

impl Planner<'_> {
    /// Moves the producers of `root` that can follow it under its outer loops.
    ///
    /// Gives `root` and those producers, consumers first. `earlier` are the stages before it.
    pub(super) fn fuse_producers(&mut self, root: &Stage, earlier: &[Stage]) -> Result<Vec<Stage>> {
        if let Some(banded) = self.band_of(root, earlier) {
            return Ok(banded);
        }
        let leading: Vec<&Axis> = root.axes.iter().take_while(|axis| !axis.reduces).collect();
        let members = self.followers(root, &leading, earlier)?;
        let depth = self.fusion_depth(&members, &leading);
        let Some(banded) = depth.checked_sub(1).map(|at| leading[at]) else {
            let is_roots_own = |member: &&Member| {
                member.stage.block == root.block || self.is_epilogue(root, member.stage)
            };
            return Ok(members
                .iter()
                .filter(is_roots_own)
                .map(|member| member.stage.clone())
                .collect());
        };

        let cycles = members.iter().map(|member| self.cycles(member.stage));
        let negligible = NEGLIGIBLE * cycles.sum::<f64>();
        let rows = self.band_rows(&members, banded, depth);
        let mut loops: Vec<LoopRef> = leading[..depth].iter().map(|axis| axis.handle).collect();
        [loops[depth - 1], _] = self.s.split(banded.handle, [None, Some(rows)])?;
        let mut fused = vec![Stage::of(self.s, root.block)?];
        for Member { stage, follows, .. } in &members[1..] {
            let shared = &loops[..follows.len().min(depth)];
            let moved = self.attempt(|this| this.compute_in_bands(stage, shared, negligible));
            fused.extend(moved);
        }
        // Bands of the root alone would only cut its vectors short.
        (fused.len() > 1).then_some(fused).ok_or_else(unsuitable)
    }

    /// Moves `stage` under `loops`, unless that costs more than the trip through memory that it saves.
    fn compute_in_bands(
        &mut self,
        stage: &Stage,
        loops: &[LoopRef],
        negligible: f64,
    ) -> Result<Stage> {
        self.s
            .compute_at_with(stage.block, loops[loops.len() - 1], true, -1)?;
        let all: Vec<LoopRef> = self.s.get_loops(stage.block)?;
        let all = all.iter().map(|&handle| self.s.loop_of(handle));
        let all: Vec<Loop> = all.collect::<Result<_>>()?;
        let last = self.s.loop_of(loops[loops.len() - 1])?.var;
        let shared = all.iter().position(|it| it.var == last);
        let (around, own) = all.split_at(shared.ok_or_else(unsuitable)? + 1);
        let (mut middle, mut bands) = (Guesses::of(self.s.func()?), 1.0);
        let mut early = middle.clone();
        for it in around.iter().skip(around.len().saturating_sub(loops.len())) {
            bands *= middle.enter(&it.var, &it.range) as f64;
            early.enter(
                &it.var,
                &Range::new(&it.range.min, it.range.extent.div_floor(2)),
            );
        }
        // The model sees the middle band. Reads that meet there, as `t[i]` and `t[n - i]` do, span more elsewhere.
        let points = |mut guesses: Guesses| {
            product(own.iter().map(|it| guesses.enter(&it.var, &it.range))) as f64
        };
        bands *= (points(early) / points(middle)).max(1.0);
        let placed = Stage::of(self.s, stage.block)?;
        let bytes = stage
            .writes
            .iter()
            .map(|write| stage.footprint(write) * write.elem_bytes());
        let saved = round_trip(bytes.sum::<i64>() as f64, self.machine);
        (bands * self.cycles(&placed)
            <= self.cycles(stage) * (1.0 + SLIGHT_LOSS) + saved + negligible)
            .then_some(placed)
            .ok_or_else(unsuitable)
    }

    /// `root`, and then each stage whose consumers all come before it in the list.
    fn followers<'a>(
        &mut self,
        root: &'a Stage,
        leading: &[&Axis],
        earlier: &'a [Stage],
    ) -> Result<Vec<Member<'a>>> {
        let follows = leading.iter().map(|axis| axis.var.clone()).collect();
        let mut members = vec![Member {
            stage: root,
            follows,
            overlaps: false,
            is_tiled: false,
        }];
        for stage in earlier.iter().rev() {
            let readers: Vec<&Member> = members
                .iter()
                .filter(|member| member.stage.reads_from(stage).next().is_some())
                .collect();
            if readers.is_empty()
                || !self.is_internal(stage)
                || readers
                    .iter()
                    .any(|reader| self.streams_too_much(reader.stage, stage))
            {
                continue;
            }
            let consumers: Vec<BlockRef> = self.s.get_consumers(stage.block)?;
            let is_known =
                |id| id == stage.id || readers.iter().any(|reader| reader.stage.id == id);
            if consumers.iter().all(|&consumer| {
                self.s
                    .block_of(consumer)
                    .is_ok_and(|node| is_known(node.id))
            }) {
                let mut member = follow(stage, &readers);
                member.is_tiled =
                    matches!(readers[..], [only] if self.is_epilogue(only.stage, stage));
                let overlaps = members.iter().filter(|member| member.overlaps).count();
                if !member.follows.is_empty() && (!member.overlaps || overlaps < MOST_OVERLAPS) {
                    members.push(member);
                }
            }
        }
        Ok(members)
    }

    /// Whether either stage is a product whose other operand each band would read again from memory.
    fn streams_too_much(&self, consumer: &Stage, producer: &Stage) -> bool {
        self.has_large_operand(consumer)
            || self.has_large_operand(producer) && !self.is_epilogue(consumer, producer)
    }

    pub(super) fn has_large_operand(&self, stage: &Stage) -> bool {
        stage.shared_operand_bytes() > self.machine.l2_bytes as i64 / 2
    }

    /// How many of the root's axes to share with its producers. The last of them is split into bands.
    fn fusion_depth(&mut self, members: &[Member], leading: &[&Axis]) -> usize {
        let others = || members[1..].iter().filter(|member| !member.is_tiled);
        let followed = others()
            .map(|member| member.follows.len())
            .max()
            .unwrap_or(0);
        let first_overlap = others()
            .filter(|member| member.overlaps)
            .map(|member| member.follows.len())
            .min();
        // The root keeps an axis for its vectors, unless it has just one.
        let vector_axis = leading
            .iter()
            .rposition(|axis| axis.length > 4)
            .unwrap_or(0)
            .max(1);
        let depth = followed
            .min(first_overlap.unwrap_or(usize::MAX))
            .min(vector_axis);
        if depth > 0 && self.choices.flag(&members[0].stage.name, "fusion", true) {
            depth
        } else {
            0
        }
    }

    fn band_rows(&mut self, members: &[Member], banded: &Axis, depth: usize) -> i64 {
        let in_band = || {
            members
                .iter()
                .filter(|member| member.follows.len() >= depth)
        };
        let row = |member: &Member| {
            let inner = member
                .stage
                .spatial()
                .filter(|axis| !member.follows[..depth].contains(&axis.var));
            product(inner.map(|axis| axis.length))
                * member
                    .stage
                    .writes
                    .iter()
                    .map(|write| write.elem_bytes())
                    .sum::<i64>()
        };
        let row_bytes: i64 = in_band()
            .filter(|member| !member.is_tiled)
            .map(row)
            .sum::<i64>()
            .max(1);
        let fitting = |bytes: usize| bytes as i64 / row_bytes;
        let root = members[0].stage;
        let has_product = in_band().any(|member| member.stage.shared_operand_bytes() > 0);
        let lanes = root.lanes(self.machine);
        // With the rows that suit the caches, the fewest that are worth a band.
        let (rows, least) =
            if in_band().any(|member| member.overlaps && member.follows.len() == depth) {
                // The taller the band, the less of it is computed twice.
                (fitting(self.machine.l2_bytes / 3).clamp(8, 64), 8)
            } else if has_product {
                (
                    fitting(self.machine.l2_bytes / 4).clamp(24, 96) / 24 * 24,
                    24,
                )
            } else {
                // Short rows are taken several at a time, so that their scalar results fill a vector.
                let rows = fitting(self.machine.l1_bytes / 4).min(1024) / lanes * lanes;
                (rows.max(1), lanes)
            };
        let outer = product(root.axes.iter().take(depth - 1).map(|axis| axis.length));
        let bands = match self.planned_threads {
            1 => 1,
            threads => ceil_div(2 * threads, outer),
        };
        let shared = ceil_div(banded.length, bands).max(least);
        let rows = rows.min(shared).min(banded.length).max(1);
        // A product's band is a whole number of tiles, and that of a sum down columns one of vectors.
        let is_in_vectors = in_band().any(|Member { stage, follows, .. }| {
            let banded = stage.axis(&follows[depth - 1]).filter(|_| stage.reduces());
            banded.is_some_and(|axis| {
                stage
                    .reads
                    .iter()
                    .any(|read| read.step(axis) == Stride::Near(1))
            })
        });
        let suits = |rows: &i64| {
            (!has_product || rows % 4 == 0 || rows % 6 == 0)
                && (!is_in_vectors || rows % lanes == 0)
        };
        let mut near = (ceil_div(rows * 2, 3)..=rows).rev().filter(suits);
        let even = (near.clone()).find(|rows| banded.fixed && banded.length % rows == 0);
        let rows = even.or_else(|| near.next()).unwrap_or(rows);
        self.choices.scale(&root.name, "band", rows, banded.length)
    }
}

/// How far `producer` moves in step with the root, given how its `readers` do.
fn follow<'a>(producer: &'a Stage, readers: &[&Member]) -> Member<'a> {
    let mut member = Member {
        stage: producer,
        follows: Vec::new(),
        overlaps: false,
        is_tiled: false,
    };
    for level in 0.. {
        let Some((axis, overlaps)) = followed_axis(producer, readers, level) else {
            break;
        };
        member.follows.push(axis);
        if overlaps {
            member.overlaps = true;
            break;
        }
    }
    member
}

/// The producer's axis that every read indexes by the root's axis at `level`, and whether they overlap.
fn followed_axis(producer: &Stage, readers: &[&Member], level: usize) -> Option<(Var, bool)> {
    let write = producer.writes.first()?;
    let (mut found, mut overlaps) = (None, false);
    for reader in readers {
        let var = reader.follows.get(level)?;
        overlaps |= reader.overlaps && level + 1 == reader.follows.len();
        for read in reader.stage.reads_from(producer) {
            let mut dims = (0..read.indices.len()).filter(|&dim| read.indices[dim].uses_var(var));
            let (Some(dim), None) = (dims.next(), dims.next()) else {
                return None;
            };
            let index = &read.indices[dim];
            if *found.get_or_insert(dim) != dim
                || read.step_along(reader.stage.axis(var)?.level).is_none() && read.is_indirect
                || !is_monotonic(index, var)
            {
                return None;
            }
            overlaps |= index.as_var().is_none();
        }
    }
    let axis = producer.axis(write.indices.get(found?)?.as_var()?)?;
    Some((axis.var.clone(), overlaps))
}

/// Whether a band of values of `var` needs a band of values of `index`.
fn is_monotonic(index: &Expr, var: &Var) -> bool {
    use crate::ir::{BinaryOp, ExprKind};
    let wraps = |node: &Expr| matches!(node.kind(), ExprKind::Binary(BinaryOp::Rem | BinaryOp::FloorMod, a, _) if a.uses_var(var));
    let turns = |node: &Expr| matches!(node.kind(), ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, a, b) if a.uses_var(var) && b.uses_var(var));
    let is_scaled_by_size = || {
        Analyzer::new()
            .stride_of(index, var)
            .is_some_and(|(stride, _)| stride.as_int().is_none())
    };
    !index.reads_memory() && !index.any(wraps) && !index.any(turns) && !is_scaled_by_size()
}
