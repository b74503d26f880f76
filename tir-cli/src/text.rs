//! The commands that read a module and print one.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tir::ir::{Module, structural_equal};
use tir::schedule::{Schedule, Trace};
use tir::transform::Pass;

use crate::files;
use crate::options::{Defines, Language, Replay, Source};
use crate::source::read_modules;

pub fn print(module: &Module, language: Language, out: &mut dyn Write) -> Result<()> {
    let text = match language {
        Language::Tir => tir::syntax::print(module),
        Language::Tvmscript => tir::tvmscript::print(module)?,
    };
    Ok(out.write_all(text.as_bytes())?)
}

pub fn schedule(options: &Replay, out: &mut dyn Write) -> Result<()> {
    let mut schedule = Schedule::new(options.source.read()?);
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

pub fn pass(
    source: &Source,
    names: &[String],
    language: Language,
    out: &mut dyn Write,
) -> Result<()> {
    let passes = names
        .iter()
        .map(|name| name.trim().parse())
        .collect::<tir::Result<Vec<Pass>>>()?;
    let run = |module, pass: &Pass| pass.run(&module).with_context(|| format!("{pass} failed"));
    print(&passes.iter().try_fold(source.read()?, run)?, language, out)
}

pub fn equal(a: &Path, b: &Path, defines: &Defines) -> Result<()> {
    let modules = read_modules(&[a, b], defines)?;
    structural_equal(&modules[0], &modules[1])
        .with_context(|| format!("`{}` and `{}` differ", a.display(), b.display()))
}
