//! A hand schedule for each workload, with its tiles taken from the machine.

use tir::ir::{Module, Scalar};
use tir::schedule::{BlockRef, BufferIndex, LoopRef, Schedule, index_map};
use tir::{Machine, Result};

use super::kernels;

/// Schedules a formula for arguments of these shapes. Its sizes may be fixed or symbolic.
pub type ByHand = fn(&mut Schedule, &Machine, &[Vec<usize>]) -> Result<()>;

/// The numbers in a cache line.
const LINE: i64 = 16;

/// The formula of that name, and its schedule.
pub fn find(formula: &str) -> Option<(Module, ByHand)> {
    Some(match formula {
        "matmul" => (kernels::matmul::ir(), matmul),
        "dense_gelu" => (kernels::dense_gelu::ir(), dense_gelu),
        "conv2d" => (kernels::conv2d::ir(), conv2d),
        "softmax" => (kernels::softmax::ir(), softmax),
        "layer_norm" => (kernels::layer_norm::ir(), layer_norm),
        "blur" => (kernels::blur::ir(), blur),
        "multiply" => (kernels::multiply::ir(), multiply),
        "transpose" => (kernels::transpose::ir(), transpose),
        "attention" => (kernels::attention::ir(), attention),
        _ => return None,
    })
}

/// Fixes each size at the dimension that it stands for.
pub fn fix_sizes(s: &mut Schedule, shapes: &[Vec<usize>]) -> Result<()> {
    let func = s.func()?.clone();
    let dims = || {
        func.buffers()
            .zip(shapes)
            .flat_map(|(buffer, shape)| buffer.shape.iter().zip(shape))
    };
    let value = |size| {
        dims()
            .find(|(dim, _)| dim.as_var() == Some(size))
            .map(|(_, &length)| length as i64)
    };
    let sizes: Vec<_> = func
        .sizes
        .iter()
        .filter_map(|size| Some((size.name(), value(size)?)))
        .collect();
    if sizes.is_empty() {
        Ok(())
    } else {
        s.specialize(sizes)
    }
}

fn lanes(machine: &Machine) -> i64 {
    machine.lanes(Scalar::F32)
}

/// The rows and columns of accumulators that fill three quarters of the registers.
fn tile(machine: &Machine) -> (i64, i64) {
    (6, lanes(machine) * machine.vector_registers as i64 / 8)
}

fn innermost<const N: usize>(s: &mut Schedule, block: BlockRef) -> Result<[LoopRef; N]> {
    let loops: Vec<LoopRef> = s.get_loops(block)?;
    Ok(std::array::from_fn(|at| loops[loops.len() - N + at]))
}

fn vectorize_rows(s: &mut Schedule, block: BlockRef) -> Result<()> {
    let [columns] = innermost(s, block)?;
    s.vectorize(columns)
}

fn unroll_vectors(s: &mut Schedule, columns: LoopRef, machine: &Machine) -> Result<()> {
    let [vectors, lanes] = s.split(columns, [None, Some(lanes(machine))])?;
    s.unroll(vectors)?;
    s.vectorize(lanes)
}

fn unroll_tile(s: &mut Schedule, rows: LoopRef, columns: LoopRef, machine: &Machine) -> Result<()> {
    s.unroll(rows)?;
    unroll_vectors(s, columns, machine)
}

fn share(s: &mut Schedule, outer: LoopRef, machine: &Machine) -> Result<()> {
    if machine.threads > 1 {
        s.parallel(outer)
    } else {
        Ok(())
    }
}

/// Computes a tile of `sums` in registers under `tiles`, and gives its first reduction loop.
fn accumulate(
    s: &mut Schedule,
    sums: BlockRef,
    tiles: LoopRef,
    machine: &Machine,
) -> Result<LoopRef> {
    s.compute_at_with(sums, tiles, true, -1)?;
    let reductions = s.block_of(sums)?.reduce_axes().count();
    let loops: Vec<LoopRef> = s.get_loops(sums)?;
    let (spatial, steps) = loops.split_at(loops.len() - reductions);
    let (rows, columns) = (spatial[spatial.len() - 2], spatial[spatial.len() - 1]);
    s.reorder([steps, &[rows, columns]].concat())?;
    unroll_tile(s, rows, columns, machine)?;
    Ok(steps[0])
}

/// Copies the columns of the second operand that one iteration of `panels` needs.
fn pack(s: &mut Schedule, sums: BlockRef, panels: LoopRef, machine: &Machine) -> Result<()> {
    let packed = s.cache_read(sums, 1, "global")?;
    s.compute_at_with(packed, panels, true, -1)?;
    let [row, columns] = innermost(s, packed)?;
    s.annotate(row, "tir.prefetch", 8)?;
    unroll_vectors(s, columns, machine)
}

fn matmul(s: &mut Schedule, machine: &Machine, shapes: &[Vec<usize>]) -> Result<()> {
    let is_small = 4 * shapes[1][0] * shapes[1][1] <= machine.l1_bytes;
    let (height, width) = tile(machine);
    let sums = s.get_block("c")?;
    let out = s.cache_write(sums, 0, "local")?;
    let [i, j] = s.get_loops(out)?;
    let [tiles, rows] = s.split(i, [None, Some(if is_small { 4 } else { height })])?;
    let [panels, columns] = s.split(j, [None, Some(width)])?;
    s.reorder([panels, tiles, rows, columns])?;
    let k = accumulate(s, sums, tiles, machine)?;
    unroll_tile(s, rows, columns, machine)?;
    if !is_small {
        pack(s, sums, panels, machine)?;
        share(s, panels, machine)?;
    }
    s.decompose_reduction(sums, k).map(drop)
}

fn dense_gelu(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let (height, width) = (4, tile(machine).1);
    s.compute_inline("y")?;
    let sums = s.get_block("dots")?;
    let [i, j] = s.get_loops("out")?;
    let [tiles, rows] = s.split(i, [None, Some(height)])?;
    let [panels, columns] = s.split(j, [None, Some(width)])?;
    s.reorder([panels, tiles, rows, columns])?;
    let k = accumulate(s, sums, tiles, machine)?;
    unroll_vectors(s, columns, machine)?;
    pack(s, sums, panels, machine)?;
    share(s, panels, machine)?;
    s.decompose_reduction(sums, k).map(drop)
}

fn conv2d(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let (pixels, width) = (
        if machine.vector_registers > 16 { 7 } else { 4 },
        2 * lanes(machine),
    );
    let (padded, sums) = (s.get_block("padded")?, s.get_block("sums")?);
    let [_, i, j, o] = s.get_loops("out")?;
    let [bands, i] = s.split(i, [None, Some(14)])?;
    let [tiles, rows] = s.split(j, [None, Some(pixels)])?;
    let [panels, columns] = s.split(o, [None, Some(width)])?;
    s.reorder([panels, i, tiles, rows, columns])?;
    let tap = accumulate(s, sums, tiles, machine)?;
    unroll_tile(s, rows, columns, machine)?;
    s.compute_at_with(padded, bands, true, -1)?;
    vectorize_rows(s, padded)?;
    share(s, bands, machine)?;
    s.decompose_reduction(sums, tap).map(drop)
}

/// Computes `stages`, last first, under `row`, each with vectors along the row if it has one.
fn by_rows(s: &mut Schedule, row: LoopRef, stages: &[(&str, bool)]) -> Result<()> {
    for &(name, has_row) in stages {
        let stage = s.get_block(name)?;
        s.compute_at(stage, row)?;
        if has_row {
            vectorize_rows(s, stage)?;
        }
    }
    Ok(())
}

const EXPONENTIALS: &[(&str, bool)] = &[
    ("scale", false),
    ("total", true),
    ("e", true),
    ("peak", true),
];

fn softmax(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let [row, column] = s.get_loops("out")?;
    by_rows(s, row, EXPONENTIALS)?;
    // The next rows arrive while the exponentials keep the core busy.
    let [_, exponentials] = s.get_loops("e")?;
    s.annotate(exponentials, "tir.prefetch", 2048 / lanes(machine))?;
    s.vectorize(column)?;
    share(s, row, machine)
}

fn layer_norm(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let [mut row, column] = s.get_loops("out")?;
    if lanes(machine) < LINE {
        // One row's sums and square root overlap the other's.
        [row, _] = s.split(row, [None, Some(2)])?;
    }
    by_rows(
        s,
        row,
        &[
            ("scale", false),
            ("squares", true),
            ("mean", false),
            ("total", true),
        ],
    )?;
    let [_, line] = s.split(column, [None, Some(LINE)])?;
    unroll_vectors(s, line, machine)?;
    share(s, row, machine)
}

fn blur(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    s.compute_inline("rows")?;
    let [i, j] = s.get_loops("out")?;
    let [bands, rows] = s.split(i, [None, Some(4)])?;
    let [tiles, columns] = s.split(j, [None, Some(2 * LINE)])?;
    s.reorder([bands, tiles, rows, columns])?;
    unroll_tile(s, rows, columns, machine)?;
    s.annotate(tiles, "tir.stream", 1)?;
    share(s, bands, machine)
}

fn multiply(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let [i, j] = s.get_loops("out")?;
    let flat = s.fuse([i, j])?;
    if machine.threads == 1 {
        return s.vectorize(flat);
    }
    let [pieces, piece] = s.split(flat, [None, Some(4096)])?;
    s.vectorize(piece)?;
    s.parallel(pieces)
}

fn transpose(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let [i, j] = s.get_loops("out")?;
    let [tiles, rows] = s.split(i, [None, Some(lanes(machine))])?;
    // Whole cache lines are written, so that none has to be read first.
    let lines = if lanes(machine) < LINE { 2 } else { 1 };
    let [strips, columns] = s.split(j, [None, Some(lines * LINE)])?;
    s.reorder([strips, tiles, rows, columns])?;
    unroll_tile(s, rows, columns, machine)?;
    s.annotate(tiles, "tir.stream", 1)?;
    share(s, strips, machine)
}

fn attention(s: &mut Schedule, machine: &Machine, _: &[Vec<usize>]) -> Result<()> {
    let (height, width) = (4, tile(machine).1);
    let (dots, mixed) = (s.get_block("dots")?, s.get_block("mixed")?);
    let [head, i, d] = s.get_loops("out")?;
    let [band, tiles, rows] = s.split(i, [None, Some(4), Some(height)])?;
    let [panels, columns] = s.split(d, [None, Some(width)])?;
    s.reorder([panels, tiles, rows, columns])?;
    let step = accumulate(s, mixed, tiles, machine)?;
    unroll_tile(s, rows, columns, machine)?;
    by_rows(s, band, EXPONENTIALS)?;
    s.decompose_reduction(mixed, step)?;

    let scores = s.cache_write(dots, 0, "local")?;
    s.compute_at(scores, band)?;
    let [i, j] = innermost(s, scores)?;
    let [tiles, rows] = s.split(i, [None, Some(height)])?;
    let [panels, columns] = s.split(j, [None, Some(width)])?;
    s.reorder([panels, tiles, rows, columns])?;
    let step = accumulate(s, dots, tiles, machine)?;
    unroll_tile(s, rows, columns, machine)?;

    let keys = s.cache_read(dots, 1, "global")?;
    s.compute_at(keys, head)?;
    s.transform_layout(keys, BufferIndex::Write(0), index_map!(|h, j, d| [h, d, j]))?;
    let [j, d] = innermost(s, keys)?;
    let [tile_columns, columns] = s.split(j, [None, Some(lanes(machine))])?;
    let [tile_rows, rows] = s.split(d, [None, Some(lanes(machine))])?;
    s.reorder([tile_columns, tile_rows, rows, columns])?;
    s.unroll(rows)?;
    s.vectorize(columns)?;
    s.decompose_reduction(dots, step)?;
    share(s, head, machine)
}
