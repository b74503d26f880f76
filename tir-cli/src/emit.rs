//! `tir emit`.

use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::options::{Backend, Emit, Stage};
use crate::program::Program;

pub fn emit(mut options: Emit, out: &mut dyn Write) -> Result<()> {
    options.scheduling.specialize = true;
    // The automatic schedule must be one for the machine that the stage belongs to.
    options.call.target = match options.stage {
        Stage::Cuda | Stage::Ptx => Some(Backend::Cuda),
        Stage::C | Stage::CHeader => options.call.target.or(Some(Backend::C)),
        _ => options.call.target,
    };
    let is_for_gpu = matches!(options.call.target, Some(Backend::Cuda));
    ensure!(
        !options.json || is_for_gpu && options.stage == Stage::Report,
        "--json is for `--target cuda --as report`"
    );
    let program = Program::read(&options.call, &options.scheduling)?;
    let (module, name, target) = (&program.module, &*program.name, program.target);
    let text = match options.stage {
        Stage::Steps => program.trace.simplified(false).to_rust(),
        Stage::Scheduled => module.to_string(),
        Stage::Lowered => tir::transform::lowered(&(module, name), target)?.to_string(),
        Stage::Clif => program.compile()?.clif()?,
        Stage::Asm => program.compile()?.assembly()?,
        Stage::C => tir::to_c(&(module, name), target)?.source,
        Stage::CHeader => tir::to_c(&(module, name), target)?.header,
        Stage::Cuda => tir::cuda::source(&(module, name), target)?,
        Stage::Ptx => tir::cuda::assemble(&(module, name), target)?.ptx,
        Stage::Report if options.json => launches(&tir::cuda::report(&(module, name), target)?),
        Stage::Report if is_for_gpu => tir::cuda::report(&(module, name), target)?.to_string(),
        Stage::Report => program.compile()?.report()?.to_string(),
    };
    Ok(writeln!(out, "{}", text.trim_end())?)
}

fn launches(report: &tir::cuda::Report) -> String {
    let launches = report.launches.iter().map(|launch| {
        json!({
            "name": launch.name,
            "grid": launch.grid,
            "block": launch.block,
            "shared_bytes": launch.shared_bytes,
            "registers": launch.registers,
            "spilled_bytes": launch.spilled_bytes,
            "repeats": launch.repeats,
            "varies": launch.varies,
            "warning": launch.warning,
        })
    });
    json!({"launches": Vec::from_iter(launches), "temporary_bytes": report.temporary_bytes})
        .to_string()
}
