//! The rules for CUDA: matmuls, stages that share a row, reductions, transposes and everything else.
//!
//! Stages are taken from the last to the first, so that a consumer can take its producers into its
//! launch. Each gets the first rule that no primitive refuses.

mod matmul;

use super::stage::Stage;
use super::sweep::{Axis, Stride};
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::product;
use crate::ir::{Buffer, LoopKind};
use crate::schedule::{BlockRef, LoopRef};

const WARP: i64 = 32;
const THREADS: i64 = 256;
/// About how many threads keep a large GPU busy.
const PLENTY: i64 = 1 << 16;
/// The elements of a row that one thread can keep in registers.
const OWN_ELEMENTS: i64 = 64;

impl Planner<'_> {
    pub(super) fn plan_for_gpu(&mut self) -> Result<()> {
        let mut pending = self.stages()?;
        while let Some(stage) = pending.pop() {
            if self.attempt(|this| this.bind_shared_loop(&stage)).is_some() {
                continue;
            }
            let product = pending
                .iter()
                .position(|producer| self.only_feeds(producer, &stage));
            if let Some(at) = product
                && self
                    .attempt(|this| this.gpu_matmul(&pending[at], Some(&stage)))
                    .is_some()
            {
                pending.remove(at);
            } else if let Some(fused) = self.attempt(|this| this.share_rows(&stage, &pending)) {
                pending.retain(|producer| !fused.contains(&producer.block));
            } else {
                self.bind_stage(&stage);
            }
        }
        Ok(())
    }

    /// Applies the first rule that suits a stage on its own.
    fn bind_stage(&mut self, stage: &Stage) {
        let rules: [fn(&mut Self, &Stage) -> Result<()>; 5] = [
            |this, stage| this.gpu_matmul(stage, None),
            Self::reduce_in_two_launches,
            Self::reduce_across_threads,
            Self::transpose_through_shared,
            Self::bind_points,
        ];
        rules
            .into_iter()
            .find_map(|rule| self.attempt(|this| rule(this, stage)));
    }

    /// Whether the body of `stage` is one plain store.
    fn is_formula(&self, stage: &Stage) -> bool {
        let block = self.s.block_of(stage.block);
        block.is_ok_and(|block| block.body.as_store().is_some())
    }

    /// Whether `consumer` alone reads what `producer` writes, once for each element.
    fn only_feeds(&mut self, producer: &Stage, consumer: &Stage) -> bool {
        let consumers = self.s.get_consumers::<Vec<_>>(producer.block);
        let mut reads = consumer.reads_from(producer);
        self.is_internal(producer)
            && !consumer.reduces()
            && consumers.is_ok_and(|all| all.len() == 1)
            && reads
                .next()
                .and_then(|read| read.plain_axes())
                .is_some_and(|axes| axes.len() == consumer.axes.len())
            && reads.next().is_none()
    }

    /// Gives each thread one iteration of the outermost loop, if several stages share that.
    fn bind_shared_loop(&mut self, stage: &Stage) -> Result<()> {
        let loops: Vec<LoopRef> = self.s.get_loops(stage.block)?;
        let outermost = *loops
            .first()
            .filter(|_| loops.len() > stage.axes.len())
            .ok_or_else(unsuitable)?;
        if self.s.loop_of(outermost)?.kind == LoopKind::Serial {
            let [block, thread] = self.s.split(outermost, [None, Some(THREADS / 2)])?;
            self.s.bind(block, "blockIdx.x")?;
            self.s.bind(thread, "threadIdx.x")?;
        }
        Ok(())
    }

    /// One loop for all of `axes`, if there are any.
    fn fused<'a>(&mut self, axes: impl IntoIterator<Item = &'a Axis>) -> Result<Option<LoopRef>> {
        let loops = Vec::from_iter(axes.into_iter().map(|axis| axis.handle));
        match loops[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => self.s.fuse(loops).map(Some),
        }
    }

    /// Puts the loops of `stage` in this order.
    fn order<'a>(&mut self, axes: impl IntoIterator<Item = &'a Axis>) -> Result<()> {
        let loops = Vec::from_iter(axes.into_iter().map(|axis| axis.handle));
        if loops.len() > 1 {
            self.s.reorder(loops)
        } else {
            Ok(())
        }
    }

    /// Each thread computes a few neighbouring points, or one whole reduction.
    fn bind_points(&mut self, stage: &Stage) -> Result<()> {
        let column = stage.column().map(|axis| &axis.var);
        let (inner, outer): (Vec<_>, Vec<_>) =
            stage.spatial().partition(|axis| Some(&axis.var) == column);
        self.order(
            outer
                .iter()
                .chain(&inner)
                .copied()
                .chain(stage.reductions()),
        )?;
        let points = self
            .fused(outer.into_iter().chain(inner))?
            .ok_or_else(unsuitable)?;
        let is_large = !stage.reduces() && stage.points() >= PLENTY * 4;
        let lanes = if is_large {
            stage.lanes(self.machine)
        } else {
            1
        };
        let threads = self.choices.scale(&stage.name, "threads", THREADS, 1024);
        let [block, thread, lane] = self.s.split(points, [None, Some(threads), Some(lanes)])?;
        if stage.reduces() {
            self.attempt(|this| {
                let output = this.s.cache_write(stage.block, 0, "local")?;
                this.s.reverse_compute_at(output, thread)
            });
        } else if lanes > 1 {
            self.s.vectorize(lane)?;
        }
        self.s.bind(block, "blockIdx.x")?;
        self.s.bind(thread, "threadIdx.x")
    }

    /// A long reduction with few results first gives each block a part of it.
    fn reduce_in_two_launches(&mut self, stage: &Stage) -> Result<()> {
        let results = product(stage.spatial().map(|axis| axis.length));
        let outer = stage.reductions().next().ok_or_else(unsuitable)?;
        let is_alone = stage.reductions().count() == 1;
        let is_long =
            stage.points() / results >= PLENTY / 4 || !outer.fixed && stage.spatial().count() == 0;
        if results * THREADS >= PLENTY || !is_long {
            return Err(unsuitable());
        }
        let mut parts = outer.handle;
        if is_alone {
            [parts, _] = self.s.split(outer.handle, [None, Some(THREADS * 32)])?;
        }
        let partial = self.s.rfactor(parts, 0)?;
        for block in [stage.block, partial] {
            let stage = Stage::of(self.s, block)?;
            self.reduce_across_threads(&stage)
                .or_else(|_| self.bind_points(&stage))?;
        }
        Ok(())
    }

    /// The threads of a block share each sum: along a row, or down the columns of a strip.
    fn reduce_across_threads(&mut self, stage: &Stage) -> Result<()> {
        let inner = stage.reductions().next_back().ok_or_else(unsuitable)?;
        let largest = stage
            .reads
            .iter()
            .max_by_key(|read| stage.footprint(read))
            .ok_or_else(unsuitable)?;
        let results = product(stage.spatial().map(|axis| axis.length));
        let along_rows = matches!(largest.step(inner), Stride::Near(_)) || results < WARP;
        if inner.length < WARP || !along_rows && results >= PLENTY || !self.is_formula(stage) {
            return Err(unsuitable());
        }
        self.order(stage.spatial().chain(stage.reductions()))?;
        let points = self.fused(stage.spatial())?;
        let first = stage
            .reductions()
            .next()
            .filter(|axis| axis.var != inner.var)
            .map(|axis| axis.handle);
        if along_rows {
            let lanes = stage.lanes(self.machine);
            self.share_loop(inner.handle, first, row_threads(inner.length, lanes), lanes)?;
            return points.map_or(Ok(()), |points| self.s.bind(points, "blockIdx.x"));
        }
        let [block, column] = self
            .s
            .split(points.ok_or_else(unsuitable)?, [None, Some(WARP)])?;
        let [step, row] = self.s.split(inner.handle, [None, Some(WARP)])?;
        self.s
            .reorder(Vec::from_iter([row].into_iter().chain(first).chain([step])))?;
        self.s.bind(block, "blockIdx.x")?;
        self.s.bind(column, "threadIdx.x")?;
        self.s.bind(row, "threadIdx.y")
    }

    /// Deals out `nest` to the threads, so many `lanes` at a time. They go outside `outer` too.
    fn share_loop(
        &mut self,
        nest: LoopRef,
        outer: Option<LoopRef>,
        threads: i64,
        lanes: i64,
    ) -> Result<()> {
        let [step, thread, lane] = self.s.split(nest, [None, Some(threads), Some(lanes)])?;
        self.s.reorder(Vec::from_iter(
            [thread].into_iter().chain(outer).chain([step]),
        ))?;
        self.s.bind(thread, "threadIdx.x")?;
        self.attempt(|this| this.s.vectorize(lane));
        Ok(())
    }

    /// One block computes a row of `root`, after the reductions and other stages that it needs of it.
    fn share_rows(&mut self, root: &Stage, pending: &[Stage]) -> Result<Vec<BlockRef>> {
        let (column, rows) = root.axes.split_last().ok_or_else(unsuitable)?;
        if rows.is_empty() || rows.iter().any(|axis| axis.reduces) || column.length < WARP {
            return Err(unsuitable());
        }
        let lanes = root.lanes(self.machine);
        let threads = self.choices.scale(
            &root.name,
            "threads",
            row_threads(column.length, lanes),
            1024,
        );
        let row = self.fused(rows)?.ok_or_else(unsuitable)?;
        let fits = column.fixed && column.length <= threads * OWN_ELEMENTS;
        let (mut fused, mut inlined) = (Vec::new(), Vec::new());
        for producer in pending.iter().rev() {
            // Each of its rows is then computed once, by the block that needs it.
            let is_rowwise = producer.axes.split_last().is_some_and(|(last, own)| {
                last.length == column.length
                    && own
                        .iter()
                        .map(|it| (it.length, it.reduces))
                        .eq(rows.iter().map(|it| (it.length, false)))
            });
            if !is_rowwise || !self.is_formula(producer) || !self.is_internal(producer) {
                continue;
            }
            if !producer.reduces() && !fits {
                inlined.extend(self.attempt(|this| {
                    this.s
                        .compute_inline(producer.block)
                        .map(|()| producer.block)
                }));
                continue;
            }
            fused.extend(self.attempt(|this| {
                this.s.compute_at(producer.block, row)?;
                this.s.set_scope(producer.block, 0, "local")?;
                let loops: Vec<LoopRef> = this.s.get_loops(producer.block)?;
                if loops.len() == 2 {
                    Ok(producer)
                } else {
                    Err(unsuitable())
                }
            }));
        }
        if !fused.iter().any(|producer| producer.reduces()) {
            return Err(unsuitable());
        }
        let fused = Vec::from_iter(fused.into_iter().map(|producer| producer.block));
        for &block in fused.iter().chain([&root.block]) {
            let [_, own] = self.s.get_loops(block)?;
            self.share_loop(own, None, threads, lanes)?;
        }
        self.s.bind(row, "blockIdx.x")?;
        Ok([fused, inlined].concat())
    }

    /// An input that is read across its rows goes through shared memory, a square tile at a time.
    fn transpose_through_shared(&mut self, stage: &Stage) -> Result<()> {
        let column = stage
            .column()
            .filter(|_| !stage.reduces())
            .ok_or_else(unsuitable)?;
        let crossed = stage
            .reads
            .iter()
            .filter(|read| read.step(column) == Stride::Far && read.plain_axes().is_some());
        let mut crossed = crossed.filter_map(|read| {
            Some((
                read,
                stage
                    .spatial()
                    .find(|it| read.step(it) == Stride::Near(1))?,
            ))
        });
        let (read, row) = crossed
            .next()
            .filter(|(_, row)| row.length.min(column.length) >= WARP / 2)
            .ok_or_else(unsuitable)?;
        let side = self.choices.choose(
            &stage.name,
            "tile",
            if stage.points() >= PLENTY * 16 {
                64
            } else {
                32
            },
            [32, 64],
        );
        let others = || {
            stage
                .axes
                .iter()
                .filter(|axis| axis.var != row.var && axis.var != column.var)
        };
        self.order(others().chain([row, column]))?;
        let batch = self.fused(others())?;
        let [down, inner_row] = self.s.split(row.handle, [None, Some(side)])?;
        let [across, inner_column] = self.s.split(column.handle, [None, Some(side)])?;
        self.s.reorder([down, across, inner_row, inner_column])?;
        let (lanes, threads) = (stage.lanes(self.machine), [("threadIdx.x", side * 4)]);
        self.fetch_tile(stage.block, &read.buffer, across, (32, 1), &threads, lanes)?;
        self.share_tile(stage.block, &threads, lanes)?;
        self.bind_grid(batch, down, across)
    }

    /// Only `blockIdx.x` goes past 65,535, so it takes what is not divided by a tile.
    fn bind_grid(&mut self, batch: Option<LoopRef>, down: LoopRef, across: LoopRef) -> Result<()> {
        let axes = if batch.is_some() {
            ["blockIdx.z", "blockIdx.y"]
        } else {
            ["blockIdx.y", "blockIdx.x"]
        };
        let mut loops = batch
            .map(|batch| (batch, "blockIdx.x"))
            .into_iter()
            .chain([down, across].into_iter().zip(axes));
        loops.try_for_each(|(nest, axis)| self.s.bind(nest, axis))
    }

    /// The position of `buffer` among what `block` reads.
    fn read_index(&self, block: BlockRef, buffer: &Buffer) -> Result<usize> {
        self.s
            .block_of(block)?
            .reads
            .iter()
            .position(|read| read.buffer == *buffer)
            .ok_or_else(unsuitable)
    }

    /// Has `threads` copy to shared memory what `block` reads of `buffer` in one iteration of `at`.
    /// Its rows are `padding.1` more than a multiple of `padding.0` apart.
    fn fetch_tile(
        &mut self,
        block: BlockRef,
        buffer: &Buffer,
        at: LoopRef,
        padding: (i64, i64),
        threads: &[(&str, i64)],
        lanes: i64,
    ) -> Result<()> {
        let tile = self
            .s
            .cache_read(block, self.read_index(block, buffer)?, "shared")?;
        self.s.compute_at(tile, at)?;
        let rows = buffer.rank().checked_sub(2).ok_or_else(unsuitable)?;
        self.s
            .storage_align(tile, 0, rows as _, padding.0, padding.1)?;
        self.share_tile(tile, threads, lanes)
    }

    /// Shares the last two loops of `block` among `threads`, so many `lanes` at a time.
    fn share_tile(&mut self, block: BlockRef, threads: &[(&str, i64)], lanes: i64) -> Result<()> {
        let loops: Vec<LoopRef> = self.s.get_loops(block)?;
        let all = self
            .s
            .fuse(*loops.last_chunk::<2>().ok_or_else(unsuitable)?)?;
        let extents = threads
            .iter()
            .map(|(_, extent)| *extent)
            .chain([lanes])
            .map(Some);
        let parts: Vec<LoopRef> = self
            .s
            .split(all, Vec::from_iter([None].into_iter().chain(extents)))?;
        self.s.unroll(parts[0])?;
        parts[1..]
            .iter()
            .zip(threads)
            .try_for_each(|(nest, (axis, _))| self.s.bind(*nest, axis))?;
        self.s.vectorize(parts[parts.len() - 1])
    }
}

/// Whole warps, each of whose threads takes about four vector steps along a row.
fn row_threads(length: i64, lanes: i64) -> i64 {
    ((length / lanes / 4).max(1) as u64)
        .next_power_of_two()
        .clamp(WARP as u64, 2 * THREADS as u64) as i64
}
