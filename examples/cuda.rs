//! A softmax on a GPU: first on host arrays, and then on memory that stays there.
//!
//! `cargo run --release --features cuda --example cuda`

use tir::schedule::Schedule;
use tir::{Target, View, ViewMut, cuda, tir};

tir! {
    fn softmax<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        let peak = compute([M], |i| (0..N).map(|j| x[[i, j]]).max());
        let total = compute([M], |i| (0..N).map(|j| (x[[i, j]] - peak[i]).exp()).sum());
        y.compute(|i, j| (x[[i, j]] - peak[i]).exp() / total[i]);
    }
}

/// A block for each row, whose threads share every loop along it.
fn schedule() -> tir::Result<Schedule> {
    let mut s = Schedule::new(softmax::ir());
    let [y, total, peak] = [
        s.get_block("y")?,
        s.get_block("total")?,
        s.get_block("peak")?,
    ];
    let [row, _] = s.get_loops(y)?;
    for stage in [total, peak] {
        s.compute_at(stage, row)?;
    }
    s.bind(row, "blockIdx.x")?;
    for stage in [y, total, peak] {
        let [_, column] = s.get_loops(stage)?;
        let [step, thread] = s.split(column, [None, Some(128)])?;
        s.reorder([thread, step])?;
        s.bind(thread, "threadIdx.x")?;
    }
    Ok(s)
}

fn main() -> anyhow::Result<()> {
    let (s, target) = (schedule()?, Target::cuda());
    println!("{}", cuda::source(&s, target)?);
    if let Err(missing) = target.check_available() {
        println!("It cannot run here: {missing}");
        return Ok(());
    }
    let kernel = softmax::compile(&s, target)?;
    let shape = [64, 1000];
    let x: Vec<f32> = (0..64_000u16).map(|at| f32::from(at).sin()).collect();
    let mut y = vec![0.0; x.len()];
    kernel.call(&View::new(&x, shape), &mut ViewMut::new(&mut y, shape))?;
    println!("The first row sums to {}.", y[..1000].iter().sum::<f32>());

    let stream = cuda::default_stream()?;
    let (input, mut output) = (stream.clone_htod(&x)?, stream.alloc_zeros::<f32>(x.len())?);
    kernel.call(
        &cuda::View::new(&stream, &input, shape),
        &mut cuda::ViewMut::new(&stream, &mut output, shape),
    )?;
    anyhow::ensure!(stream.clone_dtoh(&output)? == y, "the two calls disagree");
    println!("The call on device memory agrees.");
    Ok(())
}
