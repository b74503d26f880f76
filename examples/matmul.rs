//! A matrix product: written as a formula, scheduled by hand, compiled, checked and timed.

use std::time::Instant;

use tir::ir::Scalar;
use tir::schedule::{LoopRef, Schedule};
use tir::{Machine, Target, View, ViewMut, tir};

tir! {
    /// `c = a · b`.
    pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }
}

/// Keeps a tile of `c` in registers while a packed panel of `b` streams past it.
fn schedule(machine: &Machine) -> tir::Result<Schedule> {
    let lanes = machine.lanes(Scalar::F32);
    let (height, width) = (6, lanes * machine.vector_registers as i64 / 8);
    let whole_vectors = |s: &mut Schedule, columns: LoopRef| {
        let [vectors, lanes] = s.split(columns, [None, Some(lanes)])?;
        s.unroll(vectors)?;
        s.vectorize(lanes)
    };

    let mut s = Schedule::new(matmul::ir());
    let sums = s.get_block("c")?;
    let write_back = s.cache_write(sums, 0, "local")?;
    let [i, j] = s.get_loops(write_back)?;
    let [tile, row] = s.split(i, [None, Some(height)])?;
    let [panel, column] = s.split(j, [None, Some(width)])?;
    s.reorder([panel, tile, row, column])?;
    s.compute_at(sums, tile)?;
    s.unroll(row)?;
    whole_vectors(&mut s, column)?;

    let [_, _, row, column, k] = s.get_loops(sums)?;
    s.reorder([k, row, column])?;
    s.unroll(row)?;
    whole_vectors(&mut s, column)?;

    let packed = s.cache_read(sums, 1, "global")?;
    s.compute_at(packed, panel)?;
    let [_, _, column] = s.get_loops(packed)?;
    whole_vectors(&mut s, column)?;

    s.decompose_reduction(sums, k)?;
    s.parallel(panel)?;
    Ok(s)
}

fn main() -> tir::Result<()> {
    let target = Target::host();
    let started = Instant::now();
    let kernel = matmul::compile(&schedule(&target.machine())?, target)?;
    let threads = target.machine().threads;
    println!(
        "scheduled and compiled for {target}, for any sizes, in {:.1?}",
        started.elapsed()
    );

    for (m, n, k) in [(1024, 1024, 1024), (1000, 999, 1001)] {
        let numbers =
            |count: usize, step: usize| (0..count).map(move |at| (at * step % 17) as f32 - 8.0);
        let (a, b): (Vec<f32>, Vec<f32>) =
            (numbers(m * k, 3).collect(), numbers(k * n, 5).collect());
        let mut c = vec![f32::NAN; m * n];

        let mut best = f64::INFINITY;
        for _ in 0..20 {
            let started = Instant::now();
            kernel.call(
                &View::new(&a, [m, k]),
                &View::new(&b, [k, n]),
                &mut ViewMut::new(&mut c, [m, n]),
            )?;
            best = best.min(started.elapsed().as_secs_f64());
        }

        // The products are small integers, so every order of summing them gives the same result.
        assert!(
            c == plain_rust(&a, &b, n, k),
            "the kernel disagrees with plain Rust"
        );
        let gflops = (2 * m * n * k) as f64 / best / 1e9;
        println!(
            "{m}×{n}×{k}: {gflops:.0} GFLOP/s on {threads} thread(s), checked against plain Rust"
        );
    }
    Ok(())
}

fn plain_rust(a: &[f32], b: &[f32], n: usize, k: usize) -> Vec<f32> {
    let mut c = vec![0.0; a.len() / k * n];
    for (a_row, c_row) in a.chunks(k).zip(c.chunks_mut(n)) {
        for (factor, b_row) in a_row.iter().zip(b.chunks(n)) {
            c_row
                .iter_mut()
                .zip(b_row)
                .for_each(|(sum, b)| *sum += factor * b);
        }
    }
    c
}
