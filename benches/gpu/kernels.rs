//! The GPU benchmark's kernels, and their schedules. The tests run the same ones on small sizes.

use tir::schedule::{BlockRef, LoopRef, Schedule};
use tir::{Result, syntax};

pub const ADD: &str = "fn add<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>, c: &mut Buffer<f32, N>) {
    c.compute(|i| a[i] + b[i]);
}";

pub const SOFTMAX: &str = "fn softmax<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    let peak = compute([M], |i| (0..N).map(|j| x[[i, j]]).max());
    let e = compute([M, N], |i, j| (x[[i, j]] - peak[i]).exp());
    let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
    y.compute(|i, j| e[[i, j]] / total[i]);
}";

pub const TRANSPOSE: &str = "fn transpose<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N, M>) {
    y.compute(|j, i| x[[i, j]]);
}";

pub const MATMUL: &str =
    "fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

pub const HALF_MATMUL: &str =
    "fn matmul<M, N, K>(a: &Buffer<f16, M, K>, b: &Buffer<f16, K, N>, c: &mut Buffer<f16, M, N>) {
    let sums = compute([M, N], |i, j| (0..K).map(|k| (a[[i, k]] as f32) * (b[[k, j]] as f32)).sum());
    c.compute(|i, j| sums[[i, j]] as f16);
}";

/// A schedule of `text` with these sizes fixed.
pub fn start(text: &str, sizes: &[(&str, i64)]) -> Result<Schedule> {
    let mut s = Schedule::new(syntax::parse(text)?);
    if !sizes.is_empty() {
        s.specialize(sizes)?;
    }
    Ok(s)
}

/// One `float4` for each thread.
pub fn add(s: &mut Schedule, threads: i64) -> Result<()> {
    let c = s.get_block("c")?;
    let [i] = s.get_loops(c)?;
    let [block, thread, lane] = s.split(i, [None, Some(threads), Some(4)])?;
    s.bind(block, "blockIdx.x")?;
    s.bind(thread, "threadIdx.x")?;
    s.vectorize(lane)
}

/// A block for each row. With the row's length fixed, the exponentials stay in registers.
pub fn softmax(s: &mut Schedule, threads: i64) -> Result<()> {
    let y = s.get_block("y")?;
    let [row, _] = s.get_loops(y)?;
    let mut stages = vec![y];
    for name in ["total", "e", "peak"] {
        let stage = s.get_block(name)?;
        s.compute_at(stage, row)?;
        s.set_scope(stage, 0, "local")?;
        stages.push(stage);
    }
    s.bind(row, "blockIdx.x")?;
    for stage in stages {
        let [_, column] = s.get_loops(stage)?;
        let [step, thread, lane] = s.split(column, [None, Some(threads), Some(4)])?;
        s.reorder([thread, step])?;
        s.bind(thread, "threadIdx.x")?;
        s.unroll(step)?;
        s.vectorize(lane)?;
    }
    Ok(())
}

/// Square tiles go through shared memory, so that both reads and writes are contiguous.
pub fn transpose(s: &mut Schedule, side: i64, threads: i64, lanes: i64) -> Result<()> {
    let y = s.get_block("y")?;
    let [j, i] = s.get_loops(y)?;
    let [tile_j, j] = s.split(j, [None, Some(side)])?;
    let [tile_i, i] = s.split(i, [None, Some(side)])?;
    s.reorder([tile_j, tile_i, j, i])?;
    let tile = s.cache_read(y, 0, "shared")?;
    s.compute_at(tile, tile_i)?;
    s.storage_align(tile, 0, 0, 32, 1)?;
    s.bind(tile_j, "blockIdx.y")?;
    s.bind(tile_i, "blockIdx.x")?;
    share(s, tile, &[("threadIdx.x", threads)], lanes)?;
    share(s, y, &[("threadIdx.x", threads)], lanes)
}

/// The sizes of a matmul's tiles.
#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    /// The rows and columns of a block's tile, and how much of the sum it fetches at a time.
    pub block: [i64; 3],
    /// The rows and columns of a thread's tile, of a warp's or of a group of four warps'.
    pub part: [i64; 2],
    /// How many steps ahead it fetches.
    pub ahead: i64,
}

/// Each thread keeps a tile in registers, interleaved with its neighbours' to avoid bank conflicts.
pub fn matmul(s: &mut Schedule, tiles: Tiles) -> Result<()> {
    let Tiles {
        block: [rows, columns, depth],
        part: [own_rows, own_columns],
        ..
    } = tiles;
    let threads = [
        ("threadIdx.y", rows / own_rows),
        ("threadIdx.x", columns / own_columns),
    ];
    let c = s.get_block("c")?;
    let [i, j, k] = s.get_loops(c)?;
    let [by, vy, ty] = s.split(i, [None, Some(own_rows), Some(threads[0].1)])?;
    let [bx, vx, tx, lane] = s.split(
        j,
        [None, Some(own_columns / 4), Some(threads[1].1), Some(4)],
    )?;
    let [step, k] = s.split(k, [None, Some(depth)])?;
    s.reorder([by, bx, vy, vx, ty, tx, step, k, lane])?;
    let output = s.cache_write(c, 0, "local")?;
    s.reverse_compute_at(output, tx)?;
    let own: Vec<_> = s.get_loops(output)?;
    s.vectorize(own[own.len() - 1])?;
    let axes = [
        "blockIdx.y",
        "blockIdx.x",
        "vthread.y",
        "vthread.x",
        "threadIdx.y",
        "threadIdx.x",
    ];
    for (nest, axis) in [by, bx, vy, vx, ty, tx].into_iter().zip(axes) {
        s.bind(nest, axis)?;
    }
    for operand in 0..2 {
        let tile = s.cache_read(c, operand, "shared")?;
        s.compute_at(tile, step)?;
        if operand == 0 {
            s.storage_align(tile, 0, 0, 8, 4)?;
        }
        share(s, tile, &threads, 4)?;
    }
    s.decompose_reduction(c, step)?;
    s.unroll(k)?;
    s.annotate(step, "software_pipeline_stage", vec![0, 0, tiles.ahead])
}

/// With `mma.sync`: each warp loads fragments with `ldmatrix`, and multiplies 16×16 tiles.
pub fn warp_matmul(s: &mut Schedule, tiles: Tiles, ty: &str) -> Result<()> {
    let (sums, [step, k, tile]) = tensor_tiles(s, tiles, [16, 16], 32)?;
    for operand in 0..2 {
        let fragments = s.cache_read(sums, operand, "warp")?;
        s.compute_at(fragments, k)?;
        let [.., rows, columns] = s.get_loops::<Vec<_>>(fragments)?[..] else {
            unreachable!()
        };
        let [down, rows] = s.split(rows, [None, Some(16)])?;
        let [across, columns] = s.split(columns, [None, Some(16)])?;
        s.reorder([down, across, rows, columns])?;
        s.tensorize(rows, &format!("ldmatrix_16x16_{ty}"))?;
    }
    s.decompose_reduction(sums, step)?;
    s.tensorize(tile, &format!("mma_16x16x16_{ty}"))
}

/// With Hopper's `wgmma`: four warps multiply straight from shared memory.
pub fn group_matmul(s: &mut Schedule, tiles: Tiles, ty: &str) -> Result<()> {
    let (sums, [step, _, tile]) = tensor_tiles(s, tiles, [64, tiles.part[1]], 128)?;
    s.decompose_reduction(sums, step)?;
    s.tensorize(tile, &format!("wgmma_64x{}x16_{ty}", tiles.part[1]))
}

/// Tiles for an instruction of this `shape` that takes so many `lanes`. It gives the product, and
/// its loops over fetches, over instructions within one, and the first within an instruction.
fn tensor_tiles(
    s: &mut Schedule,
    tiles: Tiles,
    shape: [i64; 2],
    lanes: i64,
) -> Result<(BlockRef, [LoopRef; 3])> {
    let Tiles {
        block: [rows, columns, depth],
        part,
        ..
    } = tiles;
    let threads = [
        ("threadIdx.z", rows / part[0]),
        ("threadIdx.y", columns / part[1]),
        ("threadIdx.x", lanes),
    ];
    let (sums, c) = (s.get_block("sums")?, s.get_block("c")?);
    let [i, j, k] = s.get_loops(sums)?;
    let [by, tz, down, i] = s.split(
        i,
        [
            None,
            Some(threads[0].1),
            Some(part[0] / shape[0]),
            Some(shape[0]),
        ],
    )?;
    let [bx, ty, across, j] = s.split(
        j,
        [
            None,
            Some(threads[1].1),
            Some(part[1] / shape[1]),
            Some(shape[1]),
        ],
    )?;
    let [step, slice, k] = s.split(k, [None, Some(depth / 16), Some(16)])?;
    s.reorder([by, bx, tz, ty, step, slice, down, across, i, j, k])?;
    s.reverse_compute_at(c, ty)?;
    s.set_scope(sums, 0, "warp")?;
    for (nest, axis) in [
        (by, "blockIdx.y"),
        (bx, "blockIdx.x"),
        (tz, "threadIdx.z"),
        (ty, "threadIdx.y"),
    ] {
        s.bind(nest, axis)?;
    }
    for operand in 0..2 {
        let tile = s.cache_read(sums, operand, "shared")?;
        s.compute_at(tile, step)?;
        s.storage_align(tile, 0, 0, 16, 8)?;
        share(s, tile, &threads, 8)?;
    }
    s.unroll(slice)?;
    s.annotate(step, "software_pipeline_stage", vec![0, 0, tiles.ahead])?;
    Ok((sums, [step, slice, i]))
}

/// Shares the last two loops of `block` among `threads`, with so many `lanes` at a time for each.
fn share(s: &mut Schedule, block: BlockRef, threads: &[(&str, i64)], lanes: i64) -> Result<()> {
    let loops: Vec<_> = s.get_loops(block)?;
    let all = s.fuse(&loops[loops.len() - 2..])?;
    let extents = threads.iter().map(|(_, extent)| Some(*extent));
    let parts: Vec<_> = s.split(
        all,
        [None]
            .into_iter()
            .chain(extents)
            .chain([Some(lanes)])
            .collect::<Vec<_>>(),
    )?;
    s.unroll(parts[0])?;
    for (nest, (axis, _)) in parts[1..].iter().zip(threads) {
        s.bind(*nest, axis)?;
    }
    s.vectorize(parts[parts.len() - 1])
}
