//! Calls from safe Rust: arguments, the plain call, the automatic schedule, tuning and load.

mod arguments;
#[cfg(feature = "ndarray")]
mod arrays;
mod automatic;
mod conventions;
mod empty;
mod extremes;
mod growth;
mod sums;
mod tuning;
mod workloads;

use std::fmt::Debug;

use tir::ir::{Module, Number, Param};
use tir::{Argument, Kernel, Program, Target, tir};
use tir_core::interp::Array;

tir! {
    fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    fn copy<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M, N>) {
        y.compute(|i, j| x[[i, j]]);
    }
}

#[track_caller]
fn assert_fails<T: Debug>(result: tir::Result<T>, reason: &str) {
    let error = result.unwrap_err().to_string();
    assert!(
        error.contains(reason),
        "`{error}` does not mention `{reason}`"
    );
}

/// Small integers, which every order of summing adds to the same float.
fn numbers(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.i8(-4..=4).into()).collect()
}

/// The CPU tiers that this machine can run.
fn tiers() -> impl Iterator<Item = Target> {
    let all = [Target::cranelift(), Target::avx2(), Target::avx512()].into_iter();
    all.filter(|tier| {
        tier.check_available()
            .inspect_err(|why| eprintln!("skipped: {why}"))
            .is_ok()
    })
}

/// What `program`, whose parameters are all buffers, leaves in arrays of these shapes.
fn outputs(program: &impl Program, target: Target, shapes: &[Vec<usize>]) -> Vec<Array> {
    let kernel = Kernel::compile(program, target).unwrap();
    let elems: Vec<_> = kernel
        .func()
        .params
        .iter()
        .filter_map(Param::as_buffer)
        .map(|buffer| buffer.elem)
        .collect();
    let fill = |(seed, (elem, shape)): (usize, (&tir::ir::Scalar, &Vec<usize>))| {
        let values = numbers(shape.iter().product(), seed as u64).into_iter();
        let bytes = values.flat_map(|value| {
            Number::from(value)
                .cast(*elem)
                .to_bits()
                .to_le_bytes()
                .into_iter()
                .take(elem.bytes())
        });
        bytes.collect::<Vec<u8>>()
    };
    let mut data: Vec<Vec<u8>> = elems.iter().zip(shapes).enumerate().map(fill).collect();
    let args = data
        .iter_mut()
        .zip(&elems)
        .zip(shapes)
        .map(|((bytes, &elem), shape)| Argument::bytes_mut(bytes, elem, shape));
    kernel.call(&mut args.collect::<Vec<_>>()).unwrap();
    let read = |((bytes, &elem), shape): ((&Vec<u8>, &tir::ir::Scalar), &Vec<usize>)| {
        let bits = |at: usize| {
            bytes
                .chunks(elem.bytes())
                .nth(at)
                .unwrap()
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        Array::from_fn(elem, shape.clone(), |at| Number::from_bits(bits(at), elem))
    };
    data.iter().zip(&elems).zip(shapes).map(read).collect()
}

/// Checks `scheduled` on `target` against `module`, compiled as written for the simplest tier.
#[track_caller]
fn assert_same_outputs(
    module: &Module,
    scheduled: &impl Program,
    target: Target,
    shapes: &[Vec<usize>],
) {
    let name = &module.funcs[0].name;
    for (expected, found) in outputs(module, Target::baseline(), shapes)
        .iter()
        .zip(outputs(scheduled, target, shapes))
    {
        for (at, (a, b)) in expected.values().iter().zip(found.values()).enumerate() {
            let close = (a.to_float() - b.to_float()).abs() <= 1e-4 * a.to_float().abs().max(1.0);
            assert!(
                a == b || close,
                "{name} on {target} with {shapes:?}: element {at} is {b}, not {a}"
            );
        }
    }
}
