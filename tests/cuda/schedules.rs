//! The benchmark's schedules, on sizes that leave tails wherever a schedule allows them.

use tir::ir::Module;
use tir::schedule::Schedule;

use super::check;
use super::kernels::{self, Tiles, start};

/// The kernel as written, and as scheduled.
fn scheduled(
    text: &str,
    sizes: &[(&str, i64)],
    steps: impl FnOnce(&mut Schedule) -> tir::Result<()>,
) -> [Module; 2] {
    let mut s = start(text, sizes).unwrap_or_else(|error| panic!("{error}"));
    steps(&mut s).unwrap_or_else(|error| panic!("{error}"));
    [tir::syntax::parse(text).unwrap(), s.module().clone()]
}

#[test]
fn add() {
    let modules = scheduled(kernels::ADD, &[], |s| kernels::add(s, 32));
    check(
        modules.each_ref(),
        &[&[0], &[1], &[263]],
        &["float4", "!status"],
    );
}

#[test]
fn softmax_keeps_a_row_in_registers() {
    let modules = scheduled(kernels::SOFTMAX, &[("N", 500)], |s| kernels::softmax(s, 64));
    check(
        modules.each_ref(),
        &[&[3]],
        &["float e_local[8]", "__shfl_xor_sync", "float4", "!status"],
    );
}

#[test]
fn softmax_of_any_size() {
    let modules = scheduled(kernels::SOFTMAX, &[], |s| kernels::softmax(s, 32));
    check(
        modules.each_ref(),
        &[&[2, 131], &[2, 0]],
        &["__shfl_xor_sync"],
    );
}

#[test]
fn transpose() {
    let modules = scheduled(kernels::TRANSPOSE, &[], |s| {
        kernels::transpose(s, 32, 64, 4)
    });
    check(
        modules.each_ref(),
        &[&[37, 50], &[32, 64]],
        &["__syncthreads", "float4", "!status"],
    );
}

const SMALL: Tiles = Tiles {
    block: [16, 32, 8],
    part: [4, 8],
    ahead: 0,
};

pub fn tiled_matmul() -> [Module; 2] {
    scheduled(kernels::MATMUL, &[], |s| kernels::matmul(s, SMALL))
}

#[test]
fn matmul_with_tails() {
    check(
        tiled_matmul().each_ref(),
        &[&[19, 37, 21], &[1, 1, 0]],
        &["__syncthreads", "!status"],
    );
}

#[test]
fn matmul_that_fetches_ahead() {
    let modules = scheduled(kernels::MATMUL, &[], |s| {
        kernels::matmul(s, Tiles { ahead: 2, ..SMALL })
    });
    check(
        modules.each_ref(),
        &[&[19, 36, 44], &[5, 7, 3]],
        &["cp.async"],
    );
}

const SIZES: [(&str, i64); 3] = [("M", 32), ("N", 64), ("K", 64)];

#[test]
fn warp_matmul() {
    for ty in ["f16", "bf16"] {
        let tiles = Tiles {
            block: [32, 64, 32],
            part: [32, 32],
            ahead: 1,
        };
        let modules = scheduled(&kernels::HALF_MATMUL.replace("f16", ty), &SIZES, |s| {
            kernels::warp_matmul(s, tiles, ty)
        });
        check(
            modules.each_ref(),
            &[&[]],
            &["mma.sync", "ldmatrix", "cp.async", "!status"],
        );
    }
}

#[test]
fn group_matmul() {
    let tiles = Tiles {
        block: [64, 128, 64],
        part: [64, 128],
        ahead: 1,
    };
    let modules = scheduled(
        kernels::HALF_MATMUL,
        &[("M", 64), ("N", 128), ("K", 64)],
        |s| kernels::group_matmul(s, tiles, "f16"),
    );
    check(modules.each_ref(), &[&[]], &["wgmma.mma_async", "!status"]);
}
