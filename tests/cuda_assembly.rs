//! The real NVRTC assembles every kernel of the CUDA tests. It needs no GPU.

#![cfg(feature = "cuda")]

#[path = "cuda/dlight.rs"]
mod dlight;
#[path = "cuda/formulas.rs"]
mod formulas;
#[path = "../benches/gpu/kernels.rs"]
mod kernels;
#[path = "cuda/launches.rs"]
mod launches;
#[path = "cuda/programs.rs"]
mod programs;
#[path = "cuda/schedules.rs"]
mod schedules;

use kernels::{Tiles, start};
use tir::cuda::{Assembly, assemble};
use tir::ir::Module;
use tir::{ErrorKind, Target};

/// Nothing, if there is no NVRTC.
fn unless_absent<T>(result: tir::Result<T>) -> Option<T> {
    match result {
        Err(error)
            if error.kind() == ErrorKind::Environment && std::env::var_os("CI").is_none() =>
        {
            println!("skipped: {error}");
            None
        }
        result => Some(result.unwrap_or_else(|error| panic!("{error}"))),
    }
}

fn assembled(module: &Module, capability: u32) -> Option<Assembly> {
    unless_absent(assemble(module, Target::cuda_for(capability)))
}

fn check([_, module]: [&Module; 2], _sizes: &[&[i64]], _expected: &[&str]) {
    for assembly in [80, 90]
        .into_iter()
        .filter_map(|capability| assembled(module, capability))
    {
        assert!(assembly.cubin.starts_with(b"\x7fELF") && assembly.ptx.contains(".entry"));
    }
}

#[test]
fn the_benchmark_kernels_keep_everything_in_registers() -> tir::Result<()> {
    let (cube, matrix) = (
        [("M", 4096), ("N", 4096), ("K", 4096)],
        [("M", 16384), ("N", 4096)],
    );
    let tiles = |block, part, ahead| Tiles { block, part, ahead };
    let mut all = [
        start(kernels::ADD, &[])?,
        start(kernels::SOFTMAX, &matrix)?,
        start(kernels::TRANSPOSE, &matrix)?,
        start(kernels::MATMUL, &cube)?,
        start(kernels::HALF_MATMUL, &cube)?,
        start(kernels::HALF_MATMUL, &cube)?,
    ];
    kernels::add(&mut all[0], 256)?;
    kernels::softmax(&mut all[1], 256)?;
    kernels::transpose(&mut all[2], 64, 256, 4)?;
    kernels::matmul(&mut all[3], tiles([128, 128, 16], [8, 8], 1))?;
    kernels::warp_matmul(&mut all[4], tiles([128, 256, 64], [64, 64], 2), "f16")?;
    kernels::group_matmul(&mut all[5], tiles([128, 256, 64], [64, 256], 3), "f16")?;
    for Assembly { log, .. } in all.iter().filter_map(|s| assembled(s.module(), 90)) {
        assert!(
            log.contains(" 0 bytes stack frame, 0 bytes spill stores"),
            "{log}"
        );
        assert!(!log.contains("serialized"), "{log}");
    }
    Ok(())
}

#[test]
fn a_missing_driver_is_an_error_that_says_what_to_install() {
    match tir::cuda::default_stream() {
        Ok(_) => println!("skipped: this machine has a GPU"),
        Err(error) => {
            assert_eq!(Target::cuda().check_available(), Err(error.clone()));
            assert!(
                error.kind() == ErrorKind::Environment && error.help().unwrap().contains("install"),
                "{error}"
            );
        }
    }
}
