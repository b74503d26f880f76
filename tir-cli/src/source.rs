//! From a file in either language, and the values that `--define` gives, to a module.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tir::ir::{Module, Scalar, TypeParam, Var};
use tir::tvmscript::{self, PassedOver};

use crate::files;
use crate::inputs::parse_number;
use crate::options::{Defines, Source};
use crate::report::say;

impl Source {
    pub fn read(&self) -> Result<Module> {
        Ok(read_modules(&[&self.file], &self.defines)?.remove(0))
    }
}

/// Reads each of `paths`. Every definition must be of use to one of them.
pub fn read_modules(paths: &[&Path], defines: &Defines) -> Result<Vec<Module>> {
    let defines: Vec<_> = (defines.all.iter())
        .map(|define| (&*define.name, &*define.value))
        .collect();
    let mut unused: Vec<&str> = Vec::new();
    for (name, _) in &defines {
        ensure!(!unused.contains(name), "`{name}` is defined twice");
        unused.push(name);
    }
    let modules = paths.iter().map(|path| read(path, &defines, &mut unused));
    let modules = modules.collect::<Result<_>>()?;
    if let Some(name) = unused.first() {
        bail!(
            "`--define {name}` names no argument of a factory, and no value that the file leaves open"
        );
    }
    Ok(modules)
}

/// A file that is neither `.tir` nor `.py`, such as a pipe, shows which it is.
fn read(path: &Path, defines: &[(&str, &str)], unused: &mut Vec<&str>) -> Result<Module> {
    let extension = path.extension().unwrap_or_default();
    let module = files::parse(path, |text| {
        let is_python = extension.eq_ignore_ascii_case("py")
            || !extension.eq_ignore_ascii_case("tir") && text.contains(".prim_func");
        if !is_python {
            return tir::syntax::parse_at(text, path);
        }
        let import = tvmscript::import(text, defines)?;
        import
            .passed_over
            .iter()
            .for_each(|function| warn(path, function));
        unused.retain(|name| import.unused_defines.iter().any(|other| other == name));
        Ok(import.module)
    })?;
    if module.funcs.is_empty() {
        say(format_args!(
            "warning: {}: it holds no function",
            path.display()
        ));
    }
    instantiate(module, defines, unused)
}

fn warn(path: &Path, PassedOver { name, reason, .. }: &PassedOver) {
    let line = reason
        .location()
        .map(|at| format!(":{}", at.line))
        .unwrap_or_default();
    let help = reason
        .help()
        .map(|help| format!("; {help}"))
        .unwrap_or_default();
    let (path, reason) = (path.display(), reason.message());
    say(format_args!(
        "warning: {path}{line}: `{name}` is passed over: {reason}{help}"
    ));
}

/// Binds the module's constants and type parameters, if any of them is defined.
fn instantiate(module: Module, defines: &[(&str, &str)], unused: &mut Vec<&str>) -> Result<Module> {
    let generics = module.funcs.iter().map(|func| &func.type_params[..]);
    let generics = generics
        .max_by_key(|params| params.len())
        .unwrap_or_default();
    let is_open = |name: &str| {
        module.consts.iter().any(|var| var.name() == name)
            || generics.iter().any(|param| *param.name == *name)
    };
    if !defines.iter().any(|(name, _)| is_open(name)) {
        return Ok(module);
    }
    unused.retain(|name| !is_open(name));
    let text = |name: &str| {
        let given = defines.iter().find(|define| define.0 == name);
        given
            .map(|define| define.1)
            .with_context(|| format!("`{name}` needs a `--define` too"))
    };
    let element = |TypeParam { name, .. }: &TypeParam| {
        let text = text(name)?;
        let found = Scalar::ELEMENTS
            .iter()
            .copied()
            .find(|ty| ty.to_string() == text);
        found.with_context(|| format!("`{name}` needs a type such as `f32`, not `{text}`"))
    };
    let number = |var: &Var| {
        let (text, ty) = (text(var.name())?, var.dtype().scalar);
        parse_number(text, ty)
            .with_context(|| format!("`{var}` needs a value of type {ty}, not `{text}`"))
    };
    let types = generics.iter().map(element).collect::<Result<Vec<_>>>()?;
    let constants = module
        .consts
        .iter()
        .map(|var| Ok((var.name(), number(var)?)));
    Ok(module.instantiate(&types, &constants.collect::<Result<Vec<_>>>()?)?)
}
