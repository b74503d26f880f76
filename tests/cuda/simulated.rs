//! The PTX that NVRTC makes of the tensor cores' kernels, on the simulator.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tir::ir::{Module, Scalar};
use tir::{ErrorKind, Kernel, Target};
use tir_testing::{Layout, array, run, zeros};

use crate::compare::on_targets;
use crate::formulas::{Sizes, formula};
use crate::kernels::{self, Tiles, start};
use crate::stand_in::{EDIT, IS_SIMULATED, REPORT, can_simulate, has_gpu, is_real};

fn simulate(modules: &[Module; 2], capability: u32, sizes: &[i64]) {
    IS_SIMULATED.set(true);
    on_targets(
        modules.each_ref(),
        sizes,
        [Target::host(), Target::cuda_for(capability)],
    )
    .unwrap_or_else(|error| panic!("{error}\n{}", REPORT.take()));
}

fn automatic(name: &str, capability: u32, fixed: Sizes, sizes: &[i64], instruction: &str) {
    let target = Target::cuda_for(capability);
    let modules = formula(name, fixed, target);
    assert!(
        tir::cuda::source(&modules[1], target)
            .unwrap()
            .contains(instruction),
        "{name}"
    );
    if can_simulate() {
        simulate(&modules, capability, sizes);
    }
}

#[test]
fn warps() {
    for (name, capability) in [
        ("half_matmul", 75),
        ("half_matmul", 80),
        ("turned_matmul", 80),
    ] {
        automatic(
            name,
            capability,
            &[("N", 40), ("K", 104)],
            &[24],
            "mma.sync",
        );
    }
}

#[test]
fn groups_of_warps() {
    for name in ["half_matmul", "turned_matmul"] {
        automatic(name, 90, &[("M", 72), ("N", 136), ("K", 328)], &[], "wgmma");
    }
}

#[test]
fn bytes() {
    for capability in [75, 80] {
        automatic(
            "byte_matmul",
            capability,
            &[("N", 24), ("K", 80)],
            &[19],
            "mma.sync",
        );
    }
    automatic("block_matmul", 80, &[("B", 9)], &[3, 5], "dp4a");
}

#[test]
fn schedules_by_hand() -> tir::Result<()> {
    let plain = start(kernels::HALF_MATMUL, &[("M", 64), ("N", 64), ("K", 192)])?;
    let (mut warps, mut groups) = (plain.clone(), plain.clone());
    let tiles = |part| Tiles {
        block: [64; 3],
        part,
        ahead: 2,
    };
    kernels::warp_matmul(&mut warps, tiles([32, 32]), "f16")?;
    kernels::group_matmul(&mut groups, tiles([64, 64]), "f16")?;
    for (s, capability) in [(warps, 80), (groups, 90)]
        .into_iter()
        .filter(|_| can_simulate())
    {
        simulate(&[&plain, &s].map(|it| it.module().clone()), capability, &[]);
    }
    Ok(())
}

#[test]
fn the_simulator_notices_a_wrong_layout_or_a_missing_wait() {
    for (capability, old, new) in [
        (80, ".trans.shared", ".shared"),
        (80, "cp.async.wait_group 1", "cp.async.wait_group 2"),
        (
            90,
            "wgmma.wait_group.sync.aligned 1",
            "wgmma.wait_group.sync.aligned 2",
        ),
    ] {
        let modules = formula(
            "half_matmul",
            &[("N", 64), ("K", 320)],
            Target::cuda_for(capability),
        );
        if can_simulate() {
            simulate(&modules, capability, &[9]);
            EDIT.set(Some((old, new, 0..usize::MAX)));
            assert!(
                catch_unwind(AssertUnwindSafe(|| simulate(&modules, capability, &[9]))).is_err(),
                "{old}"
            );
            EDIT.set(None);
        }
    }
}

/// A product whose last row is gathered from outside its table.
fn gather_out_of_bounds(capability: u32) -> tir::Error {
    let target = Target::cuda_for(capability);
    let [_, module] = formula(
        "gathered_matmul",
        &[("M", 32), ("N", 32), ("K", 32), ("V", 31)],
        target,
    );
    let halves = |rows| zeros(Scalar::F16, [rows, 32]);
    let args = [
        array(0..32u8),
        halves(31),
        halves(32),
        zeros(Scalar::F32, [32, 32]),
    ];
    run(
        &Kernel::compile(&module, target).unwrap(),
        &args,
        &[],
        Layout::Dense,
    )
    .unwrap_err()
}

#[test]
fn a_failed_check_leaves_no_warp_short_of_a_thread() {
    let capabilities = match has_gpu() {
        true if is_real() => vec![Target::cuda().machine().compute_capability],
        true => vec![80, 90],
        false => Vec::new(),
    };
    for capability in capabilities {
        for is_simulated in [false, can_simulate()] {
            IS_SIMULATED.set(is_simulated);
            let error = gather_out_of_bounds(capability);
            assert_eq!(REPORT.take(), "");
            assert!(
                error.kind() == ErrorKind::Fault && error.message().contains("index 31"),
                "{error}\n{}",
                REPORT.take()
            );
        }
    }
}

#[test]
fn the_stand_in_notices_a_thread_that_exits_before_a_product() {
    for is_simulated in [false, true].into_iter().filter(|_| can_simulate()) {
        IS_SIMULATED.set(is_simulated);
        let (old, new) = match is_simulated {
            false => ("failed = true; goto", "return; goto"),
            true => ("atom.global.cas", "exit;\natom.global.cas"),
        };
        EDIT.set(Some((old, new, 0..usize::MAX)));
        gather_out_of_bounds(80);
        assert!(REPORT.take().contains("without some of its lanes"));
    }
}
