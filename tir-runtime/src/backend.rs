//! From a module to the code of the target's back end.

use tir_core::constants::{Hoisted, hoist_constants};
use tir_core::ext::*;
use tir_core::ir::{Expr, Module, Scalar, verify};
use tir_core::lower::{Layout, Lowered, Options, lower};
use tir_core::{ErrorKind, Result, bail, internal};

use crate::abi::Executable;
use crate::prepared::MOST_FORMS;
use crate::tables::compile_with_tables;
use crate::target::Backend;
use crate::{Program, Target};

/// `program` as the back end of `target` receives it, to read. Its form may change in any release.
///
/// The target need not be available. What runs once for constants comes last, in functions of its own.
pub fn lowered(program: &(impl Program + ?Sized), target: Target) -> Result<Module> {
    let (module, entry) = program.entry()?;
    verify(&module)?;
    let Some(hoisted) = target.hoist_constants(&module, &entry) else {
        return Ok(target.lower(&module, &entry, &[])?.module);
    };
    let mut all = target.lower(&hoisted.rest, &entry, &[])?.module;
    for (number, preparation) in hoisted.preparations.into_iter().enumerate() {
        let mut own = target.lower(&preparation.func.into(), &entry, &[])?.module;
        own.funcs[0].name = format!("{entry}_prepare_{number}");
        all.funcs.append(&mut own.funcs);
    }
    Ok(all)
}

impl Target {
    /// `entry` in two parts, if some of it depends only on constants, and this target keeps such results.
    pub(crate) fn hoist_constants(&self, module: &Module, entry: &str) -> Option<Hoisted> {
        let keeps = self.machine().device == tir_core::Device::Cpu
            && !matches!(self.backend, Backend::Interpreter);
        // With more than a constant keeps, each call would push out what the next needs.
        keeps.then(|| hoist_constants(module, entry, MOST_FORMS))?
    }

    /// Lowers `entry` as compiling for this target does, for buffers with these `layouts`.
    pub(crate) fn lower(
        &self,
        module: &Module,
        entry: &str,
        layouts: &[Layout],
    ) -> Result<Lowered> {
        self.lower_explaining(module, entry, layouts, false)
    }

    /// [`Target::lower`], with all that a report needs if it `explains`.
    pub(crate) fn lower_explaining(
        &self,
        module: &Module,
        entry: &str,
        layouts: &[Layout],
        explains: bool,
    ) -> Result<Lowered> {
        let mut options = Options::new(self.machine());
        options.explains = explains;
        options.layouts = layouts.to_vec();
        options.strict = self.strict;
        let lowered = lower(module, entry, &options)?;
        verify(&lowered.module).map_err(|cause| {
            // Only now are writes through handles plain stores, which must not reach an input.
            match cause.kind() == ErrorKind::Invalid && !has_handles(module) {
                true => internal::report("lowering made invalid IR", cause),
                false => cause,
            }
        })?;
        Ok(lowered)
    }

    /// The code of `entry`, for buffers with these `layouts`.
    pub(crate) fn build(
        &self,
        module: &Module,
        entry: &str,
        layouts: &[Layout],
    ) -> Result<Box<dyn Executable>> {
        let compile = |module: &Module| self.compile(&self.lower(module, entry, layouts)?);
        match self.machine().device {
            tir_core::Device::Cpu => compile_with_tables(module, entry, compile),
            _ => compile(module),
        }
    }

    pub(crate) fn compile(&self, lowered: &Lowered) -> Result<Box<dyn Executable>> {
        match self.backend {
            Backend::Interpreter => bail!(
                Compile,
                "the interpreter does not compile `{}`",
                lowered.entry().name
            ),
            Backend::Cpu(_) => crate::cpu::compile(lowered, self),
            #[cfg(feature = "c")]
            Backend::C => crate::c::compile(lowered),
            #[cfg(feature = "cuda")]
            Backend::Cuda(_) => crate::cuda::compile(lowered, *self),
        }
    }

    /// Whether its code can read arguments where they lie, whatever their strides.
    pub(crate) fn takes_strides(&self) -> bool {
        !matches!(self.machine().device, tir_core::Device::Cuda)
    }
}

fn has_handles(module: &Module) -> bool {
    let holds_one = |expr: &Expr| expr.any(|node| node.scalar() == Scalar::Handle);
    (module.funcs.iter()).any(|func| func.body.any_expr(holds_one))
}
