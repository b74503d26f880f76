//! Matmuls on a GPU: tiles in shared memory that are fetched ahead, and sums in registers.
//!
//! ```text
//! for each block's tile { for step { fetch tiles of a and b; each unit adds to its part }; write out }
//! ```
//!
//! A unit is a thread, a warp or a group of warps: the largest that the types and the GPU allow. The
//! product is padded to whole tiles, so only the fetches and the writing out have guards.

use super::WARP;
use crate::Result;
use crate::auto::stage::Stage;
use crate::auto::sweep::{Axis, Stride};
use crate::auto::{Planner, ceil_div, unsuitable};
use crate::cost::{Stream, product};
use crate::ir::{Buffer, Scalar};
use crate::schedule::{BlockRef, LoopRef};
use crate::tensor_cores::product_name;

/// Large tiles pay only if there are about as many of them as a GPU has multiprocessors.
const MULTIPROCESSORS: i64 = 100;

/// `c[.., m, n] += a[.., m, k] * b[.., k, n]`, with the last two dimensions of each in any order.
struct Shape<'a> {
    /// `m`, `n` and `k`.
    axes: [&'a Axis; 3],
    batch: Vec<&'a Axis>,
    operands: [&'a Stream; 2],
    /// Whether `a` is `[k, m]`, and whether `b` is `[n, k]`.
    transposed: (bool, bool),
}

impl<'a> Shape<'a> {
    fn of(stage: &'a Stage) -> Option<Self> {
        let ([x, y], [_], [k]) = (
            &stage.reads[..],
            &stage.writes[..],
            &Vec::from_iter(stage.reductions())[..],
        ) else {
            return None;
        };
        let n = stage.column()?;
        let (a, b) = if y.uses(n) { (x, y) } else { (y, x) };
        let m = stage
            .spatial()
            .rfind(|axis| a.uses(axis) && !b.uses(axis))?;
        let is_tile = |access: &Stream, own: &Axis| {
            let last = access
                .plain_axes()
                .and_then(|axes| axes.last_chunk::<2>().copied());
            last.is_some_and(|last| last.contains(&&own.var) && last.contains(&&k.var))
        };
        let is_large = [m, n, k].iter().all(|axis| axis.length >= 8);
        (is_large && !a.uses(n) && is_tile(a, m) && is_tile(b, n)).then(|| Self {
            axes: [m, n, *k],
            batch: stage
                .spatial()
                .filter(|axis| axis.var != m.var && axis.var != n.var)
                .collect(),
            operands: [a, b],
            transposed: (a.step(k) != Stride::Near(1), b.step(k) == Stride::Near(1)),
        })
    }

    fn blocks(&self, rows: i64, columns: i64) -> i64 {
        let tiles = [
            ceil_div(self.axes[0].length, rows),
            ceil_div(self.axes[1].length, columns),
        ];
        product(self.batch.iter().map(|axis| axis.length).chain(tiles))
    }
}

/// The axes of a block, outermost first, with their extents.
type Threads = Vec<(&'static str, i64)>;

/// What multiplies the smallest tiles.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Thread,
    Warp,
    Group,
}

#[derive(Clone, Copy, PartialEq)]
struct Tiles {
    unit: Unit,
    /// A block's rows and columns, and how much of the sum it fetches at a time.
    block: [i64; 3],
    /// One unit's rows and columns.
    part: [i64; 2],
    ahead: i64,
}

const fn tiles(unit: Unit, block: [i64; 3], part: [i64; 2], ahead: i64) -> Tiles {
    Tiles {
        unit,
        block,
        part,
        ahead,
    }
}

/// For each unit, the largest first. All but those for groups fit in 96 KiB of shared memory.
const TILES: &[Tiles] = &[
    tiles(Unit::Group, [128, 256, 64], [64, 256], 3),
    tiles(Unit::Group, [128, 128, 64], [64, 128], 2),
    tiles(Unit::Group, [64, 64, 64], [64, 64], 3),
    tiles(Unit::Warp, [128, 128, 32], [64, 64], 3),
    tiles(Unit::Warp, [64, 64, 32], [32, 32], 3),
    tiles(Unit::Thread, [128, 128, 16], [8, 8], 1),
    tiles(Unit::Thread, [64, 64, 16], [4, 4], 2),
    tiles(Unit::Thread, [32, 32, 16], [2, 4], 2),
];

impl Planner<'_> {
    pub(super) fn gpu_matmul(&mut self, stage: &Stage, epilogue: Option<&Stage>) -> Result<()> {
        let shape = Shape::of(stage)
            .filter(|_| self.is_formula(stage))
            .ok_or_else(unsuitable)?;
        let (capability, sums) = (self.machine.compute_capability, stage.writes[0].buffer.elem);
        let is_half = shape.operands[0].buffer.elem.is_half() && sums == Scalar::F32;
        let units = [
            (Unit::Group, is_half && capability == 90),
            (Unit::Warp, is_half && capability >= 80),
            (Unit::Thread, true),
        ];
        let mut units = units
            .into_iter()
            .filter_map(|(unit, is_there)| is_there.then_some(unit));
        let done = units.find_map(|unit| {
            // Sums of eight bytes leave room for only the smaller tiles of a thread.
            let all = TILES
                .iter()
                .copied()
                .filter(|it| it.unit == unit)
                .skip(usize::from(sums.bytes() > 4));
            let fills = |it: &Tiles| {
                shape.blocks(it.block[0], it.block[1]) >= MULTIPROCESSORS
                    && it.block[1] < 2 * shape.axes[1].length
            };
            let preferred = all.clone().find(fills).or(all.clone().last())?;
            let tiles = self.choices.choose(&stage.name, "tiles", preferred, all);
            self.attempt(|this| this.tile_matmul(stage, &shape, tiles, epilogue))
        });
        done.ok_or_else(unsuitable)
    }

    fn tile_matmul(
        &mut self,
        stage: &Stage,
        shape: &Shape,
        tiles: Tiles,
        epilogue: Option<&Stage>,
    ) -> Result<()> {
        let block = stage.block;
        let (pads, output) = self.pad(stage, shape, tiles, epilogue)?;
        let padded = Stage::of(self.s, block)?;
        let shape = Shape::of(&padded).ok_or_else(unsuitable)?;
        self.order(shape.batch.iter().chain(&shape.axes).copied())?;
        let batch = self.fused(shape.batch.iter().copied())?;
        let [m, n, k] = shape.axes.map(|axis| axis.handle);
        let counts = [0, 1].map(|dim| tiles.block[dim] / tiles.part[dim]);
        let [down, m] = self.s.split(m, [None, Some(tiles.block[0])])?;
        let [across, n] = self.s.split(n, [None, Some(tiles.block[1])])?;
        let [step, k] = self.s.split(k, [None, Some(tiles.block[2])])?;
        self.s.reorder([down, across, m, n, step, k])?;
        let nest = Nest {
            output,
            loops: [m, n, step, k],
            counts,
        };
        let (threads, instruction) = match tiles.unit {
            Unit::Thread => (self.tile_for_threads(&nest, &shape, tiles)?, None),
            _ => self
                .tile_for_warps(&nest, tiles)
                .map(|(threads, loops)| (threads, Some(loops)))?,
        };
        self.bind_grid(batch, down, across)?;
        for operand in shape.operands {
            // An odd number of 16-byte pieces in each row spreads a column over the banks.
            let lanes = self.machine.lanes(operand.buffer.elem);
            self.fetch_tile(
                block,
                &operand.buffer,
                step,
                (2 * lanes, lanes),
                &threads,
                lanes,
            )?;
        }
        pads.into_iter()
            .try_for_each(|pad| self.s.compute_inline(pad))?;
        for at in (0..2).filter(|_| tiles.unit == Unit::Warp) {
            let tile: Buffer = Stage::of(self.s, block)?
                .reads
                .get(at)
                .ok_or_else(unsuitable)?
                .buffer
                .clone();
            let fragments = self
                .s
                .cache_read(block, self.read_index(block, &tile)?, "warp")?;
            self.s
                .compute_at(fragments, instruction.ok_or_else(unsuitable)?[0])?;
        }
        self.s.decompose_reduction(block, step)?;
        if let Some([_, first]) = instruction {
            let size = if tiles.unit == Unit::Warp {
                (16, 16)
            } else {
                (64, tiles.part[1])
            };
            self.s.tensorize(
                first,
                &product_name(shape.operands[0].buffer.elem.name(), size, shape.transposed),
            )?;
        }
        self.s
            .annotate(step, "software_pipeline_stage", vec![0, 0, tiles.ahead])
    }

    /// Pads the product to whole tiles, so that its inner loops need no guards. It gives the blocks
    /// that pad the operands, and the one block that writes out the sums.
    fn pad(
        &mut self,
        stage: &Stage,
        shape: &Shape,
        tiles: Tiles,
        epilogue: Option<&Stage>,
    ) -> Result<(Vec<BlockRef>, BlockRef)> {
        let multiple = |var: &_| {
            let mut axes = shape.axes.iter().zip(tiles.block);
            axes.find(|(axis, tile)| axis.var == *var && !(axis.fixed && axis.length % tile == 0))
                .map_or(1, |it| it.1)
        };
        let multiples = Vec::from_iter(
            self.s
                .block_of(stage.block)?
                .axes
                .iter()
                .map(|axis| multiple(&axis.var)),
        );
        let mut output = epilogue.map(|it| it.block);
        let mut pads = Vec::new();
        if multiples.iter().any(|&it| it > 1) {
            self.s.pad_einsum(stage.block, multiples)?;
            let padded = Stage::of(self.s, stage.block)?;
            for producer in self.s.get_producers::<Vec<_>>(stage.block)? {
                let writes = Stage::of(self.s, producer)?.writes.clone();
                let is_new = writes
                    .iter()
                    .all(|write| stage.reads.iter().all(|read| read.buffer != write.buffer));
                pads.extend(is_new.then_some(producer));
            }
            if padded.writes[0].buffer != stage.writes[0].buffer {
                let [crop] = self.s.get_consumers(stage.block)?;
                match output {
                    Some(_) => self.s.compute_inline(crop)?,
                    None => output = Some(crop),
                }
            }
        }
        let scope = if tiles.unit == Unit::Thread {
            "local"
        } else {
            "warp"
        };
        match output {
            Some(output) => self
                .s
                .set_scope(stage.block, 0, scope)
                .map(|()| (pads, output)),
            None => Ok((pads, self.s.cache_write(stage.block, 0, scope)?)),
        }
    }

    /// Each thread's rows and columns are interleaved with its neighbours', to avoid bank conflicts.
    fn tile_for_threads(&mut self, nest: &Nest, shape: &Shape, tiles: Tiles) -> Result<Threads> {
        let ([m, n, step, k], counts) = (nest.loops, nest.counts);
        let lanes = if shape.transposed.1 {
            1
        } else {
            tiles.part[1].min(4)
        };
        let [vy, ty] = self.s.split(m, [None, Some(counts[0])])?;
        let [vx, tx, lane] = self.s.split(n, [None, Some(counts[1]), Some(lanes)])?;
        self.s.reorder([vy, vx, ty, tx, step, k, lane])?;
        self.s.reverse_compute_at(nest.output, tx)?;
        if let Some(&last) = self
            .s
            .get_loops::<Vec<_>>(nest.output)?
            .last()
            .filter(|_| lanes > 1)
        {
            self.s.vectorize(last)?;
        }
        for (own, axis) in [
            (vy, "vthread.y"),
            (vx, "vthread.x"),
            (ty, "threadIdx.y"),
            (tx, "threadIdx.x"),
        ] {
            self.s.bind(own, axis)?;
        }
        self.s.unroll(k)?;
        Ok(vec![("threadIdx.y", counts[0]), ("threadIdx.x", counts[1])])
    }

    /// It also gives the loop over the slices of one fetch, and the first loop of an instruction.
    fn tile_for_warps(&mut self, nest: &Nest, tiles: Tiles) -> Result<(Threads, [LoopRef; 2])> {
        let ([m, n, step, k], counts, part) = (nest.loops, nest.counts, tiles.part);
        let (size, lanes) = if tiles.unit == Unit::Warp {
            ([16, 16], WARP)
        } else {
            ([64, part[1]], 4 * WARP)
        };
        let [tz, down, m] = self
            .s
            .split(m, [None, Some(part[0] / size[0]), Some(size[0])])?;
        let [ty, across, n] = self
            .s
            .split(n, [None, Some(part[1] / size[1]), Some(size[1])])?;
        let [slice, k] = self.s.split(k, [None, Some(16)])?;
        self.s
            .reorder([tz, ty, step, slice, down, across, m, n, k])?;
        self.s.reverse_compute_at(nest.output, ty)?;
        self.s.bind(tz, "threadIdx.z")?;
        self.s.bind(ty, "threadIdx.y")?;
        self.s.unroll(slice)?;
        Ok((
            vec![
                ("threadIdx.z", counts[0]),
                ("threadIdx.y", counts[1]),
                ("threadIdx.x", lanes),
            ],
            [slice, m],
        ))
    }
}

/// A product within one block's tile.
struct Nest {
    /// The block that writes out the sums.
    output: BlockRef,
    /// Over rows, columns, fetches and the sum within one.
    loops: [LoopRef; 4],
    /// The units down and across.
    counts: [i64; 2],
}
