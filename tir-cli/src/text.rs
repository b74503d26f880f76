//! The commands that read a module and print one.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tir::ir::{Module, structural_equal};
use tir::schedule::{Schedule, Trace};
use tir::transform::Pass;

use crate::files::{self, read_module};
use crate::options::{Language, Replay};

pub fn print(module: &Module, language: Language, out: &mut dyn Write) -> Result<()> {
    let text = match language {
        Language::Tir => tir::syntax::print(module),
        Language::Tvmscript => tir::tvmscript::print(module)?,
    };
    Ok(out.write_all(text.as_bytes())?)
}

pub fn schedule(options: &Replay, out: &mut dyn Write) -> Result<()> {
    let mut schedule = Schedule::new(read_module(&options.file)?);
    if let Some(name) = &options.func {
        schedule.work_on(name)?;
    }
    files::parse(&options.trace, Trace::from_json)?.apply(&mut schedule)?;
    let steps = match options.to.language {
        language if !options.steps => return print(schedule.module(), language, out),
        Language::Tir => schedule.trace().to_rust(),
        Language::Tvmscript => schedule.trace().to_string(),
    };
    Ok(writeln!(out, "{}", steps.trim_end())?)
}

pub fn pass(file: &Path, names: &[String], language: Language, out: &mut dyn Write) -> Result<()> {
    let passes = names
        .iter()
        .map(|name| name.trim().parse())
        .collect::<tir::Result<Vec<Pass>>>()?;
    let run = |module, pass: &Pass| pass.run(&module).with_context(|| format!("{pass} failed"));
    print(
        &passes.iter().try_fold(read_module(file)?, run)?,
        language,
        out,
    )
}

pub fn equal(a: &Path, b: &Path) -> Result<()> {
    structural_equal(&read_module(a)?, &read_module(b)?)
        .with_context(|| format!("`{}` and `{}` differ", a.display(), b.display()))
}
