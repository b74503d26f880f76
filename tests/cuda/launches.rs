//! The launches that the automatic schedule gives formulas at full size, as the assembler reports them.

use tir::cuda::{LaunchReport, Report, report, source};
use tir::{ErrorKind, Target};

use super::formulas::{Sizes, formula};
use super::{assembled, unless_absent};

/// Each compute capability, with the shared memory that a block may have.
const GPUS: [(u32, u64); 4] = [
    (75, 64 << 10),
    (80, 163 << 10),
    (86, 99 << 10),
    (90, 227 << 10),
];

/// The report of a formula, whose launches are within the GPU's limits and keep everything in registers.
fn legal(name: &str, sizes: Sizes, capability: u32) -> Option<Report> {
    let target = Target::cuda_for(capability);
    let found = unless_absent(report(&formula(name, sizes, target)[1], target))?;
    let (_, shared_bytes) = GPUS.into_iter().find(|it| it.0 == capability).unwrap();
    for launch in &found.launches {
        let ([x, y, z], threads) = (launch.grid, launch.block.iter().product::<i64>());
        let fits = x <= i32::MAX.into() && y.max(z) < 1 << 16 && threads <= 1024;
        assert!(
            fits && launch.shared_bytes <= shared_bytes && launch.spilled_bytes == 0,
            "{name} {sizes:?} on sm_{capability}:\n{found}"
        );
    }
    Some(found)
}

fn holds(name: &str, sizes: Sizes, test: impl Fn(&Report) -> bool) {
    if let Some(found) = legal(name, sizes, 90) {
        assert!(test(&found), "{name} {sizes:?}:\n{found}");
    }
}

fn is_busy(found: &Report) -> bool {
    let is_wide = |it: &LaunchReport| it.grid[0] >= 128;
    found.launches.iter().any(is_wide) && found.launches.iter().all(|it| it.warning.is_none())
}

fn is_one_launch(found: &Report) -> bool {
    found.launches.len() == 1 && found.temporary_bytes == 0 && is_busy(found)
}

fn product(m: i64, n: i64, k: i64) -> [(&'static str, i64); 3] {
    [("M", m), ("N", n), ("K", k)]
}

#[test]
fn rows_and_attention_are_one_launch() {
    for name in ["softmax", "layer_norm"] {
        holds(name, &[("M", 100_000), ("N", 20)], is_one_launch);
        holds(name, &[("M", 4096), ("N", 768)], is_one_launch);
    }
    for name in ["attention", "half_attention"] {
        holds(name, &[("H", 12), ("T", 2000), ("D", 64)], is_one_launch);
    }
}

#[test]
fn loops_that_look_sequential_fill_the_gpu() {
    let names = "dot hottest histogram scatter_add scatter prefix_sum compact deltas shift position first_fall";
    for name in names.split(' ') {
        holds(name, &[("N", 10_000_000)], is_busy);
    }
    holds("argmax", &[("M", 2), ("N", 1_000_000)], is_busy);
    holds("matmul", &product(64, 64, 1_000_000), is_busy);
}

#[test]
fn a_sequential_loop_gets_a_warning() {
    holds("substitution", &[("N", 4096)], |found| {
        found.to_string().contains("warning: it leaves")
    });
}

#[test]
fn extreme_shapes_are_legal() {
    holds("transpose", &[("M", 32), ("N", 5_000_000)], is_one_launch);
    holds("matmul", &product(3_000_000, 64, 64), is_one_launch);
    holds("half_matmul", &product(20_000, 200, 512), is_one_launch);
    holds(
        "bias_relu",
        &[("M", 1 << 24), ("N", 1 << 20)],
        is_one_launch,
    );
}

#[test]
fn products_of_any_shape_are_legal() {
    let shapes = tir_testing::setting("TIR_CUDA_SHAPES").unwrap_or(24);
    let mut rng = fastrand::Rng::with_seed(21);
    for _ in 0..shapes {
        let mut size = || match rng.u8(..4) {
            0 => rng.i64(1..20),
            1 => 8 * rng.i64(1..100),
            2 => rng.i64(20..3000),
            _ => 1 << rng.u32(4..18),
        };
        let sizes = product(size(), size(), size());
        let name = rng
            .choice(["matmul", "half_matmul", "turned_matmul", "byte_matmul"])
            .unwrap();
        legal(name, &sizes, rng.choice(GPUS).unwrap().0);
    }
}

#[test]
fn narrow_products_use_tensor_cores() {
    let cube = product(4096, 4096, 4096);
    let picture = [("B", 8), ("C", 64), ("O", 64), ("H", 56), ("W", 56)];
    for (name, sizes, capability, instruction) in [
        ("half_matmul", &cube[..], 75, "mma.sync"),
        ("byte_matmul", &cube, 75, "mma.sync"),
        ("all_half_matmul", &cube, 86, "mma.sync"),
        ("half_matmul", &cube, 90, "wgmma.wait_group.sync.aligned 1"),
        ("convolution", &picture, 80, "mma.sync"),
        (
            "scores",
            &[("T", 2048), ("H", 16), ("D", 64)],
            80,
            "mma.sync",
        ),
        (
            "block_matmul",
            &[("M", 2048), ("N", 4096), ("B", 128)],
            80,
            "dp4a",
        ),
    ] {
        let target = Target::cuda_for(capability);
        let [_, module] = formula(name, sizes, target);
        assert!(
            source(&module, target).unwrap().contains(instruction),
            "{name} on sm_{capability}"
        );
        if let Some(found) = legal(name, sizes, capability) {
            assert!(is_one_launch(&found), "{name}:\n{found}");
            let log = assembled(&module, capability).unwrap().log;
            assert!(!log.contains("serialized"), "{log}");
        }
    }
}

#[test]
fn an_architecture_that_nvrtc_lacks_is_named() {
    let [_, module] = formula("dot", &[], Target::cuda_for(80));
    if assembled(&module, 80).is_some() {
        let error = tir::cuda::assemble(&module, Target::cuda_for(61)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Environment && error.to_string().contains("sm_61"),
            "{error}"
        );
        assert!(error.to_string().contains("sm_80"), "{error}");
    }
}
