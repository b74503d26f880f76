//! `tir run`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::files::Replacement;
use crate::inputs::{Filling, choices};
use crate::npy;
use crate::options::Run;
use crate::program::Program;

pub fn run(options: &Run, out: &mut dyn Write) -> Result<()> {
    let program = Program::read(&options.call, &options.scheduling)?;
    let func = program.func()?;
    let buffers = || func.buffers().map(|buffer| buffer.name.as_str());
    for save in &options.saves {
        let (owner, name) = (&func.name, &save.name);
        ensure!(
            buffers().any(|buffer| buffer == name),
            "`{owner}` has no buffer `{name}` to save{}",
            choices(buffers())
        );
    }
    let kernel = program.compile()?;
    let mut inputs = program.into_inputs(Filling::Zeros)?;
    let result = kernel.call(&mut inputs.arguments())?;

    // Every file is written before any replaces an old one.
    let mut replacements = Vec::new();
    for (name, array, is_output) in inputs.arrays() {
        for save in options.saves.iter().filter(|save| save.name == name) {
            replacements.push(Replacement::stage(Path::new(&save.value), |file| {
                npy::write(array, file)
            })?);
        }
        if is_output && options.saves.is_empty() && result.is_none() {
            writeln!(out, "{name}: {array}")?;
        }
    }
    replacements.into_iter().try_for_each(Replacement::commit)?;
    if let Some(result) = result {
        writeln!(out, "{result}")?;
    }
    Ok(())
}
