//! Random calls of every primitive that promises to keep the result: mostly plausible, sometimes not.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use tir::Machine;
use tir::ir::{Block, Expr, ExprKind, Param, Scalar};
use tir::schedule::{
    BlockRef, BufferIndex, IndexMap, LoopRef, Schedule, TensorIntrinsic, ValueRef,
};
use tir_core::auto::{Choices, schedule_with};

use crate::program::Sizes;

/// A way to call one primitive. It gives `None` when the program has nothing to try it on.
pub struct Move {
    pub name: &'static str,
    pub weight: usize,
    pub apply: fn(&mut Picker) -> Option<tir::Result<()>>,
}

/// Draws operands from the present state of a schedule.
pub struct Picker<'a> {
    pub s: Schedule,
    rng: Rng,
    sizes: &'a Sizes,
}

impl<'a> Picker<'a> {
    pub fn new(s: Schedule, seed: u64, sizes: &'a Sizes) -> Self {
        Self {
            s,
            rng: Rng::with_seed(seed),
            sizes,
        }
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.rng.u8(..one_in) == 0
    }

    fn one<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        let draw = self.rng.usize(..);
        items.get(draw.checked_rem(items.len())?).copied()
    }

    fn node(&self, block: BlockRef) -> Block {
        self.s.block_of(block).unwrap()
    }

    fn blocks(&mut self) -> Vec<BlockRef> {
        let mut found: Vec<BlockRef> = self.s.get_block("root").into_iter().collect();
        let mut next = 0;
        while let Some(&block) = found.get(next) {
            if self.node(block).body.any(|stmt| stmt.as_block().is_some()) {
                found.extend(self.s.get_child_blocks::<Vec<_>>(block).unwrap());
            }
            next += 1;
        }
        found.into_iter().skip(1).collect()
    }

    /// One of `blocks`, chosen by name so that the choice survives the removal of other steps.
    fn among(&mut self, blocks: Vec<BlockRef>) -> Option<BlockRef> {
        let salt = self.rng.u64(..);
        blocks.into_iter().max_by_key(|&block| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, self.node(block).name))
        })
    }

    /// A block, nearly always one that `suits`.
    fn block_that(&mut self, suits: impl Fn(&Block) -> bool) -> Option<BlockRef> {
        let (is_careless, mut blocks) = (self.chance(10), self.blocks());
        blocks.retain(|&block| is_careless || suits(&self.node(block)));
        self.among(blocks)
    }

    fn block(&mut self) -> Option<BlockRef> {
        self.block_that(|_| true)
    }

    fn reduction(&mut self) -> Option<BlockRef> {
        self.block_that(|block| block.reduce_axes().next().is_some())
    }

    /// A block with one of its consumers, or of its producers, or rarely with any other.
    fn related(&mut self, wants_consumer: bool) -> Option<(BlockRef, BlockRef)> {
        let mut blocks = self.blocks();
        let relatives = |p: &mut Self, block| -> Vec<BlockRef> {
            if wants_consumer {
                p.s.get_consumers(block)
            } else {
                p.s.get_producers(block)
            }
            .unwrap_or_default()
        };
        if self.chance(10) {
            return Some((self.one(&blocks)?, self.one(&blocks)?));
        }
        blocks.retain(|&block| !relatives(self, block).is_empty());
        let block = self.among(blocks)?;
        let others = relatives(self, block);
        Some((block, self.among(others)?))
    }

    fn loops_of(&mut self, block: BlockRef) -> Vec<LoopRef> {
        self.s.get_loops(block).unwrap()
    }

    /// One of the first few loops of the text, whether or not it holds a block.
    fn plain_loop(&mut self) -> Option<LoopRef> {
        let last = self.rng.usize(..6);
        (0..=last)
            .rev()
            .find_map(|position| self.s.get_loop(position).ok())
    }

    fn loops(&mut self) -> Option<Vec<LoopRef>> {
        self.block().map(|block| self.loops_of(block))
    }

    fn loop_of(&mut self, block: BlockRef) -> Option<LoopRef> {
        let loops = self.loops_of(block);
        self.one(&loops)
    }

    fn any_loop(&mut self) -> Option<LoopRef> {
        let block = self.block()?;
        self.loop_of(block)
    }

    /// One of the two innermost loops of a block.
    fn inner_loop(&mut self, block: BlockRef) -> Option<LoopRef> {
        let loops = self.loops_of(block);
        let skipped = usize::from(self.chance(3));
        loops.iter().rev().nth(skipped).copied()
    }

    fn read(&mut self, block: BlockRef) -> usize {
        self.rng.usize(..) % self.node(block).reads.len().max(1)
    }

    fn write(&mut self, block: BlockRef) -> usize {
        self.rng.usize(..) % self.node(block).writes.len().max(1)
    }

    /// One of a block's regions, and its rank.
    fn access(&mut self, block: BlockRef) -> Option<(BufferIndex, usize)> {
        let node = self.node(block);
        let reads = node
            .reads
            .iter()
            .enumerate()
            .map(|(at, region)| (BufferIndex::Read(at), region.ranges.len()));
        let writes = node
            .writes
            .iter()
            .enumerate()
            .map(|(at, region)| (BufferIndex::Write(at), region.ranges.len()));
        self.one(&reads.chain(writes).collect::<Vec<_>>())
    }

    fn scope(&mut self) -> &'static str {
        self.rng
            .choice(["global", "local", "local", "shared"])
            .unwrap()
    }

    fn factor(&mut self) -> i64 {
        self.rng.choice([1, 2, 2, 3, 4, 4, 5, 7, 8, 16]).unwrap()
    }

    fn factors(&mut self) -> Vec<Option<i64>> {
        let mut factors: Vec<_> = (0..2 + usize::from(self.chance(4)))
            .map(|_| Some(self.factor()))
            .collect();
        if !self.chance(8) {
            factors[usize::from(self.rng.u8(..4) == 0)] = None;
        }
        factors
    }

    fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// A permutation, perhaps with one index tiled, merged, shifted or mirrored.
    fn index_map(&mut self, rank: usize) -> Option<IndexMap> {
        let (order, factor, change) = (self.permutation(rank), self.factor(), self.rng.u8(..7));
        let at = self.one(&order)?;
        Some(IndexMap::from_fn(rank, |indices| {
            let mut results: Vec<Expr> = order.iter().map(|&dim| indices[dim].clone()).collect();
            let index = results[at].clone();
            match change {
                0 | 1 => {
                    results[at] = index.div_floor(factor);
                    results.push(index.mod_floor(factor));
                }
                2 if at + 1 < rank => results[at] = index * (factor + 8) + results.remove(at + 1),
                3 => results[at] = index + factor,
                4 => results[at] = Expr::from(factor + 8) - index,
                _ => {}
            }
            results
        }))
    }

    /// A CPU. Tiny caches bring out the rules for large programs.
    fn machine(&mut self) -> Machine {
        let mut machine = Machine::cpu(self.rng.choice([16, 32, 64]).unwrap());
        if let Some(bytes) = self.rng.choice([None, None, Some(64), Some(1024)]).unwrap() {
            (machine.l1_bytes, machine.l2_bytes, machine.threads) = (bytes, bytes * 2, 2);
        }
        machine
    }

    /// The automatic schedule with a few of its decisions overruled, as the tuner would try it.
    fn tuned(&mut self) -> tir::Result<()> {
        let (machine, start, mut choices) = (self.machine(), self.s.clone(), Choices::default());
        schedule_with(&mut self.s, &machine, true, &mut choices)?;
        for _ in 0..self.rng.usize(1..=3) {
            let Some(neighbour) = self.rng.choice(choices.neighbours()) else {
                break;
            };
            (self.s, choices) = (start.clone(), neighbour);
            schedule_with(&mut self.s, &machine, true, &mut choices)?;
        }
        Ok(())
    }

    /// The usual chain for a matrix product: tiles of every loop, an accumulator for one, and vectors.
    fn tile(&mut self) -> Option<tir::Result<()>> {
        let block = self.reduction()?;
        let (mut outer, mut inner) = (Vec::new(), Vec::new());
        for whole in self.loops_of(block) {
            let factor = self.factor();
            let [tiles, within] = self.s.split(whole, [None, Some(factor)]).ok()?;
            outer.push(tiles);
            inner.push(within);
        }
        let spatial = self.node(block).axes.len() - self.node(block).reduce_axes().count();
        let (tile, steps) = (*outer.get(spatial.checked_sub(1)?)?, *outer.get(spatial)?);
        inner.rotate_left(spatial);
        let lanes = *inner.last()?;
        let (caches, decomposes) = (!self.chance(3), !self.chance(3));
        let s = &mut self.s;
        let mut chain = || {
            s.reorder([outer.as_slice(), &inner].concat())?;
            if caches {
                s.cache_write(block, 0, "local")
                    .and_then(|copy| s.reverse_compute_at(copy, tile))?;
            }
            s.vectorize(lanes)?;
            if decomposes {
                s.decompose_reduction(block, steps).map(drop)
            } else {
                Ok(())
            }
        };
        Some(chain())
    }

    /// Spreads a block's spatial loops over blocks and threads, perhaps with a cooperative fetch.
    fn map_to_threads(&mut self) -> Option<tir::Result<()>> {
        let block = self.block()?;
        let (loops, node) = (self.loops_of(block), self.node(block));
        let spatial = loops.get(..node.axes.len() - node.reduce_axes().count())?;
        let (threads, read, fetches) = (self.one(&[4, 8, 32])?, self.read(block), self.chance(2));
        let s = &mut self.s;
        let mut chain = || {
            let all = s.fuse(spatial)?;
            let [grid, thread] = s.split(all, [None, Some(threads)])?;
            s.bind(grid, "blockIdx.x")?;
            s.bind(thread, "threadIdx.x")?;
            if fetches {
                let copy = s.cache_read(block, read, "shared")?;
                s.compute_at_with(copy, grid, true, -1)?;
                let elements = s
                    .get_loops::<Vec<_>>(copy)
                    .and_then(|loops| s.fuse(&loops[1..]))?;
                let [_, lane] = s.split(elements, [None, Some(threads)])?;
                s.bind(lane, "threadIdx.x")?;
            }
            Ok(())
        };
        Some(chain())
    }

    /// Computes a producer inside a tile of its consumer, as a rolling buffer needs.
    fn tile_producer(&mut self) -> Option<BlockRef> {
        let (block, consumer) = self.related(true)?;
        let (outer, factor) = (self.loop_of(consumer)?, self.factor());
        let at = if self.chance(2) {
            self.s.split(outer, [None, Some(factor)]).ok()?[0]
        } else {
            outer
        };
        self.s.compute_at(block, at).ok().map(|()| block)
    }
}

/// Fixes every size and integer parameter that `sizes` names, as a first plain call does.
pub fn fix_sizes(s: &mut Schedule, sizes: &Sizes) -> tir::Result<()> {
    let func = s.func()?;
    let is_known = |name: &str| {
        func.sizes.iter().any(|size| size.name() == name)
            || func.params.iter().any(|param| param.name() == name)
    };
    let known: Sizes = sizes
        .iter()
        .copied()
        .filter(|(name, _)| is_known(name))
        .collect();
    s.specialize(known)
}

/// Registers intrinsics on two elements, which run backwards, and gives their names.
fn intrinsics(elem: Scalar) -> [String; 3] {
    // A flag has no arithmetic, and so matches none.
    let elem = if elem == Scalar::Bool {
        Scalar::U8
    } else {
        elem
    };
    let bodies = [
        ("double", format!("c[i] = a[i] * 2_{elem}")),
        ("add", "c[i] = a[i] + b[i]".into()),
        ("sum", "c[0] = c[0] + a[i]".into()),
    ];
    bodies.map(|(name, body)| {
        let (name, len) = (format!("{name}_{elem}"), if body.starts_with("c[0]") { 1 } else { 2 });
        if TensorIntrinsic::get(&name).is_err() {
            let second = if body.contains("b[") { format!("b: &Buffer<{elem}, 2>, ") } else { String::new() };
            let params = format!("(a: &Buffer<{elem}, 2>, {second}c: &mut Buffer<{elem}, {len}>)");
            let text = format!("fn plain{params} {{ for i in 0..2 {{ {body}; }} }} fn back{params} {{ for j in 0..2 {{ let i = 1 - j; {body}; }} }}");
            let module = tir::syntax::parse(&text).unwrap();
            TensorIntrinsic::register(&name, &module.funcs[0], &module.funcs[1]).unwrap();
        }
        name
    })
}

macro_rules! moves {
    ($p:ident; $($weight:literal $name:ident $body:block)+) => {
        pub static MOVES: &[Move] = &[$(Move { name: stringify!($name), weight: $weight, apply: |$p| Some($body.map(drop)) }),+];
    };
}

moves! { p;
    14 split {
        let (target, factors, keeps_units) = (p.any_loop()?, p.factors(), !p.chance(5));
        p.s.split_with(target, factors, keeps_units, false)
    }
    6 fuse {
        let loops = p.loops()?;
        let (start, count, keeps_units) = (p.rng.usize(..) % loops.len().max(1), 2 + usize::from(p.chance(4)), !p.chance(5));
        p.s.fuse_with(loops.get(start..start + count)?, keeps_units)
    }
    8 reorder {
        let mut loops = p.loops().filter(|loops| loops.len() > 1)?;
        p.rng.shuffle(&mut loops);
        loops.truncate(p.rng.usize(2..=loops.len()));
        p.s.reorder(loops)
    }
    3 merge {
        let (first, second) = (p.loops()?, p.loops()?);
        let depth = usize::from(p.chance(4));
        p.s.merge([*first.get(depth)?, *second.get(depth)?])
    }
    2 loop_partition {
        let (target, factors) = (p.any_loop()?, p.factors());
        p.s.loop_partition::<Vec<_>>(target, factors)
    }
    1 add_unit_loop {
        let (block, target) = (p.block()?, p.any_loop());
        if let Some(target) = target.filter(|_| p.chance(2)) { p.s.add_unit_loop(target) } else { p.s.add_unit_loop(block) }
    }
    1 reorder_block_iter_var {
        let block = p.block()?;
        let order = p.permutation(p.node(block).axes.len());
        p.s.reorder_block_iter_var(block, order)
    }
    4 parallel {
        let target = p.any_loop()?;
        p.s.parallel(target)
    }
    8 vectorize {
        let target = p.block().and_then(|block| p.inner_loop(block))?;
        p.s.vectorize(target)
    }
    3 unroll {
        let target = p.block().and_then(|block| p.inner_loop(block))?;
        p.s.unroll(target)
    }
    1 bind {
        let (target, axis) = (p.any_loop()?, p.one(&["blockIdx.x", "threadIdx.x", "threadIdx.y", "vthread.x"])?);
        p.s.bind(target, axis)
    }
    4 cache_read {
        let block = p.block()?;
        let (read, scope, consumers) = (p.read(block), p.scope(), if p.chance(4) { vec![block] } else { Vec::new() });
        p.s.cache_read_with(block, read, scope, consumers)
    }
    4 cache_write {
        let block = p.block()?;
        let (write, scope) = (p.write(block), p.scope());
        p.s.cache_write(block, write, scope)
    }
    1 cache_inplace {
        let block = p.block_that(|block| block.reads.iter().any(|read| block.writes.iter().any(|write| write.buffer == read.buffer)))?;
        let (read, scope) = (p.read(block), p.scope());
        p.s.cache_inplace::<Vec<_>>(block, read, scope)
    }
    1 cache_index {
        let (block, scope, threshold) = (p.block()?, p.scope(), p.rng.usize(..3));
        p.s.cache_index::<Vec<_>>(block, scope, threshold)
    }
    2 reindex {
        let block = p.block()?;
        let (buffer, _) = p.access(block)?;
        p.s.reindex(block, buffer)
    }
    1 reindex_cache_read {
        let block = p.block()?;
        let (read, scope, map) = (p.read(block), p.scope(), p.index_map(p.node(block).axes.len())?);
        p.s.reindex_cache_read(block, read, scope, map)
    }
    1 reindex_cache_write {
        let block = p.block()?;
        let (write, scope, map) = (p.write(block), p.scope(), p.index_map(p.node(block).axes.len())?);
        p.s.reindex_cache_write(block, write, scope, map)
    }
    2 read_at {
        let block = p.block()?;
        let (target, read, scope) = (p.loop_of(block)?, p.read(block), p.scope());
        p.s.read_at(target, block, read, scope)
    }
    2 write_at {
        let block = p.block()?;
        let (target, write, scope) = (p.loop_of(block)?, p.write(block), p.scope());
        p.s.write_at(target, block, write, scope)
    }
    10 compute_at {
        let (block, consumer) = p.related(true)?;
        let (target, keeps_units, index) = (p.loop_of(consumer)?, p.chance(3), p.one(&[-1, -1, -1, -2, 0, 1])?);
        p.s.compute_at_with(block, target, keeps_units, index)
    }
    8 reverse_compute_at {
        let (block, producer) = p.related(false)?;
        let (target, keeps_units, index) = (p.loop_of(producer)?, p.chance(3), p.one(&[-1, -1, -1, -2, 0, 1])?);
        p.s.reverse_compute_at_with(block, target, keeps_units, index)
    }
    3 compute_inline {
        let (block, _) = p.related(true)?;
        p.s.compute_inline(block)
    }
    3 reverse_compute_inline {
        let (block, _) = p.related(false)?;
        p.s.reverse_compute_inline(block)
    }
    2 fuse_reduction_epilogue {
        let block = p.reduction()?;
        let consumers = p.s.get_consumers(block).ok()?;
        let epilogue = p.among(consumers)?;
        p.s.fuse_reduction_epilogue(block, epilogue)
    }
    5 decompose_reduction {
        let block = p.block_that(|block| block.init.is_some())?;
        let target = p.loop_of(block)?;
        p.s.decompose_reduction(block, target)
    }
    5 rfactor {
        let (target, axis) = (p.reduction().and_then(|block| p.inner_loop(block))?, p.one(&[0, 0, 1, -1, -2])?);
        p.s.rfactor(target, axis)
    }
    1 set_scope {
        let block = p.block()?;
        let (write, scope) = (p.write(block), p.scope());
        p.s.set_scope(block, write, scope)
    }
    1 annotate {
        let (target, steps) = (p.any_loop()?, p.one(&[4_i64, 64])?);
        p.s.annotate(target, "pragma_auto_unroll_max_step", steps)
    }
    1 unannotate {
        let block = p.block()?;
        p.s.annotate(block, "note", "a \"quoted\" word").and_then(|()| p.s.unannotate(block, "note"))
    }
    1 sample_perfect_tile {
        let (target, count) = (p.any_loop()?, p.rng.usize(2..4));
        p.s.sample_perfect_tile::<Vec<ValueRef>>(target, count, 16).and_then(|factors| p.s.split(target, factors))
    }
    1 sample_partitioned_tile {
        let (target, factor) = (p.any_loop()?, p.factor());
        p.s.sample_partitioned_tile::<Vec<ValueRef>>(target, 3, 1, factor).and_then(|factors| p.s.split(target, factors))
    }
    1 sample_categorical {
        let target = p.any_loop()?;
        p.s.sample_categorical([2, 3, 8], [0.25, 0.25, 0.5]).and_then(|factor| p.s.split(target, [None, Some(factor)]))
    }
    1 sample_compute_location {
        let (block, _) = p.related(true)?;
        p.s.sample_compute_location(block).and_then(|target| p.s.compute_at_with(block, target, true, -1))
    }
    2 normalize { p.s.normalize() }
    6 vectorize_remaining_loops { p.s.vectorize_remaining_loops() }
    1 keep_marked_nests { p.s.keep_marked_nests() }
    2 wrap_in_blocks { p.s.wrap_in_blocks() }
    1 wrap_whole_bodies { p.s.wrap_whole_bodies() }
    4 separate {
        let target = p.plain_loop()?;
        p.s.separate_with::<Vec<_>>(target, p.rng.u8(..4) == 0)
    }
    3 split_diagonal {
        let (target, size) = (p.plain_loop()?, p.factor());
        p.s.split_diagonal(target, size).map(|[_, rows, _]| p.s.separate::<Vec<_>>(rows))
    }
    2 square_off {
        let loops = p.loops()?;
        let (inner, outer) = (p.one(loops.get(1..)?)?, p.one(&loops)?);
        p.s.square_off(inner, outer)
    }
    2 skip_masked_terms {
        let block = p.reduction()?;
        p.s.skip_masked_terms(block)
    }
    2 drop_unread_arms {
        let block = p.block()?;
        p.s.drop_unread_arms(block)
    }
    4 pack {
        let block = p.block()?;
        let (target, read) = (p.loop_of(block)?, p.rng.usize(..3));
        p.s.pack(block, target, read)
    }
    2 mark_constant {
        let params = p.s.func().ok()?.params.clone();
        let is_marked = |it: &&Param| matches!(it, Param::Buffer { mutable: false, .. }) && p.rng.u8(..4) > 0;
        let names = Vec::from_iter(params.iter().filter(is_marked).map(Param::name));
        p.s.mark_constant(names)
    }
    2 pack_constant {
        let block = p.block()?;
        let axes = p.s.block_of(block).ok()?.axes.len();
        let tiles = Vec::from_iter((0..axes).map(|_| p.rng.i64(1..4)));
        p.s.pack_constant(block, p.rng.usize(..3), tiles)
    }
    2 offset_factor {
        let block = p.block_that(|block| block.init.is_some())?;
        p.s.offset_factor(block, p.rng.usize(1..3), p.rng.i64(-3..200))
    }
    2 narrow_temporaries {
        p.s.narrow_temporaries()
    }
    2 pack_as_i16 {
        let block = p.block()?;
        let (target, read) = (p.loop_of(block)?, p.rng.usize(..3));
        p.s.pack_as_i16(block, target, read)
    }
    4 cache_accumulator {
        let block = p.block_that(|block| block.init.is_none())?;
        let target = p.inner_loop(block)?;
        p.s.cache_accumulator(block, target)
    }
    3 blockize {
        let (target, keeps_units) = (p.any_loop()?, !p.chance(4));
        p.s.blockize_with(target, keeps_units)
    }
    4 transform_layout {
        let (block, _) = p.related(true)?;
        let write = p.write(block);
        let map = p.index_map(p.node(block).writes.get(write)?.ranges.len())?;
        let padding = p.chance(2).then_some(0.0);
        p.s.transform_layout_with(block, BufferIndex::Write(write), map, padding, false)
    }
    2 transform_block_layout {
        let block = p.block()?;
        let map = p.index_map(p.node(block).axes.len())?;
        p.s.transform_block_layout(block, map)
    }
    2 pad_einsum {
        let block = if p.chance(3) { p.block() } else { p.reduction() }?;
        let padding: Vec<i64> = p.node(block).axes.iter().map(|_| p.rng.choice([1, 1, 4, 8]).unwrap()).collect();
        p.s.pad_einsum(block, padding)
    }
    2 decompose_padding {
        let block = p.block_that(|block| block.body.as_store().is_some_and(|store| matches!(store.value.kind(), ExprKind::If(..))))?;
        let target = p.loop_of(block)?;
        p.s.decompose_padding(block, target)
    }
    3 rolling_buffer {
        let block = if p.chance(4) { p.block() } else { p.tile_producer() }?;
        p.s.rolling_buffer(block, 0)
    }
    1 storage_align {
        let block = p.block()?;
        let (write, axis, factor, offset) = (p.write(block), p.one(&[0, 1, -1, -2])?, p.one(&[4, 8])?, p.one(&[0, 1, 3])?);
        p.s.storage_align(block, write, axis, factor, offset)
    }
    1 annotate_buffer_access {
        let block = p.block()?;
        let (buffer, rank) = p.access(block)?;
        let first_element = IndexMap::from_fn(p.node(block).axes.len(), |_| (0..rank).flat_map(|_| [0.into(), 1.into()]).collect());
        p.s.annotate_buffer_access(block, buffer, first_element)
    }
    3 tensorize {
        let block = p.block()?;
        let (elem, innermost) = (p.node(block).writes.first()?.buffer.elem, *p.loops_of(block).last()?);
        let [_, pair] = p.s.split(innermost, [None, Some(2)]).ok()?;
        let attempts = intrinsics(elem).into_iter().map(|name| p.s.tensorize(pair, &name));
        attempts.reduce(Result::or)?
    }
    6 tiling { p.tile()? }
    2 auto {
        let machine = p.machine();
        p.s.auto(&machine)
    }
    1 tuned { p.tuned() }
    2 gpu_tiling { p.map_to_threads()? }
    1 bind_remaining_loops { p.s.bind_remaining_loops_with(p.rng.i64(0..6)) }
    1 gpu_auto { p.s.auto(&Machine::cuda()) }
    1 fix_sizes { fix_sizes(&mut p.s, p.sizes) }
    1 specialize {
        let sizes = p.s.func().ok()?.sizes.clone();
        let chosen: Sizes = p.sizes.iter().copied().filter(|(name, _)| sizes.iter().any(|size| size.name() == *name)).collect();
        let count = p.rng.usize(1..=chosen.len().max(1));
        p.s.specialize(chosen.get(..count)?)
    }
}
