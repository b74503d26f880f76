//! `tir emit`.

use std::io::Write;

use anyhow::Result;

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
        Stage::Report => program.compile()?.report()?.to_string(),
    };
    Ok(writeln!(out, "{}", text.trim_end())?)
}
