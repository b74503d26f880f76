//! `tir emit`.

use std::io::Write;

use anyhow::Result;

use crate::options::{Emit, Stage};
use crate::program::Program;

pub fn emit(mut options: Emit, out: &mut dyn Write) -> Result<()> {
    options.scheduling.specialize = true;
    let program = Program::read(&options.call, &options.scheduling)?;
    let (module, name, target) = (&program.module, &*program.name, program.target);
    let text = match options.stage {
        Stage::Scheduled => module.to_string(),
        Stage::Lowered => target.lower(module, name, &[])?.module.to_string(),
        Stage::Clif => program.compile()?.clif()?,
        Stage::Asm => program.compile()?.assembly()?,
        Stage::Report => program.compile()?.report()?.to_string(),
    };
    Ok(writeln!(out, "{}", text.trim_end())?)
}
