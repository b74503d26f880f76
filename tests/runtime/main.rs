//! Calls from safe Rust: arguments, the plain call, the automatic schedule, tuning and load.

mod arguments;
#[cfg(feature = "ndarray")]
mod arrays;
mod attention;
mod automatic;
mod constants;
mod conventions;
mod direct;
mod empty;
mod extremes;
#[cfg(all(feature = "image", feature = "nalgebra"))]
mod foreign;
mod growth;
mod inference;
mod integers;
mod lines;
mod nests;
mod pixels;
mod reports;
mod sums;
mod tuning;
mod workloads;

use tir::ir::Module;
use tir::{Kernel, Program, Target, tir};
use tir_core::interp::{Array, Value};
use tir_testing::{Layout, Tolerance, available, run};

tir! {
    fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    fn copy<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M, N>) {
        y.compute(|i, j| x[[i, j]]);
    }
}

/// Small integers, which every order of summing adds to the same float.
fn numbers(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.i8(-4..=4).into()).collect()
}

/// The CPU tiers that this machine can run.
fn tiers() -> impl Iterator<Item = Target> {
    available([
        Target::cranelift(),
        Target::avx2(),
        Target::avx512(),
        Target::neon(),
    ])
    .into_iter()
}

/// Checks `scheduled` on `target` against `module`, compiled as written for the simplest tier.
#[track_caller]
fn assert_same_outputs(
    module: &Module,
    scheduled: &impl Program,
    target: Target,
    shapes: &[Vec<usize>],
) {
    let plain = Kernel::compile(module, Target::baseline()).unwrap();
    let (func, mut args) = (plain.func(), Vec::<Value>::new());
    for (buffer, shape) in func.buffers().zip(shapes) {
        let values = numbers(shape.iter().product(), args.len() as u64);
        args.push(Array::from_fn(buffer.elem, shape.clone(), |at| values[at].into()).into());
    }
    let [wanted, found] = [&plain, &Kernel::compile(scheduled, target).unwrap()]
        .map(|kernel| run(kernel, &args, &[], Layout::Dense).unwrap());
    if let Err(difference) = Tolerance::RelativeSameNan(1e-4).compare(func, &found, &wanted) {
        panic!("{} on {target} with {shapes:?}: {difference}", func.name);
    }
}
