//! The corpus under the automatic schedule for CUDA.

use anyhow::{Result, ensure};
use tir::cuda::{LaunchReport, report};
use tir::schedule::Schedule;
use tir::{Kernel, Target};

use crate::stand_in;

/// Each compute capability that is assembled for, with the shared memory that a block may have.
const GPUS: [(u32, u64); 3] = [(80, 163 << 10), (86, 99 << 10), (90, 227 << 10)];

fn scheduled(plain: &Schedule, target: Target) -> tir::Result<Schedule> {
    let mut schedule = plain.clone();
    schedule.auto(&target.machine())?;
    Ok(schedule)
}

/// `plain`, compiled for this machine's GPU or for the stand-in.
pub fn compiled(plain: &Schedule) -> Result<Kernel> {
    ensure!(stand_in::has_gpu(), "there is nothing to run CUDA on");
    Ok(Kernel::compile(
        &scheduled(plain, Target::cuda())?,
        Target::cuda(),
    )?)
}

/// What the stand-in has found wrong.
pub fn findings() -> String {
    stand_in::REPORT.take()
}

/// Assembles `fixed` for each GPU, checks that its launches are legal, and prints those of the last.
pub fn print_launches(name: &str, fixed: &Schedule) -> Result<()> {
    let mut launches = Vec::new();
    for (capability, shared_bytes) in GPUS {
        let target = Target::cuda_for(capability);
        launches = report(&scheduled(fixed, target)?, target)?.launches;
        for launch in &launches {
            let ([x, y, z], threads) = (launch.grid, launch.block.iter().product::<i64>());
            let is_legal = x <= i32::MAX.into() && y.max(z) < 1 << 16 && threads <= 1024;
            ensure!(
                is_legal && launch.shared_bytes <= shared_bytes,
                "on sm_{capability}: {launch:?}"
            );
        }
    }
    let shape = |it: &LaunchReport| {
        let [blocks, threads] = [it.grid, it.block].map(|it| it.iter().product::<i64>());
        let notes = [
            (it.repeats != Some(1), " repeated"),
            (it.spilled_bytes > 0, " spills"),
            (it.warning.is_some(), " idle"),
        ];
        let notes = notes
            .into_iter()
            .filter_map(|(holds, note)| holds.then_some(note));
        format!("{blocks} x {threads}{}", String::from_iter(notes))
    };
    println!(
        "{name:<28}{}",
        Vec::from_iter(launches.iter().map(shape)).join(", ")
    );
    Ok(())
}
