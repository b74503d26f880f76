//! Compiling a schedule behind a function's Rust signature.

use tir_core::ir::{Param, PrimFunc, Scalar};
use tir_core::schedule::Schedule;
use tir_core::{Result, error};

use super::Function;
use crate::{Kernel, Target};

impl Function {
    /// Compiles a schedule of this function, refusing one that no longer has its signature.
    pub fn compile(&self, types: &[Scalar], schedule: &Schedule, target: Target) -> Result<Kernel> {
        let name = self.name;
        let scheduled = schedule.module().func(name).map_err(|_| {
            error!(Compile, "the schedule is not one of `{name}`")
                .with_help(format!("start it from `{name}::ir()`"))
        })?;
        if tir_core::changed_signature(schedule)
            || !has_same_types((self.source)(types)?.func(name)?, scheduled)
        {
            return Err(error!(
                Compile,
                "the schedule's function does not have the signature of `{name}`"
            )
            .with_help(
                "compile it with `Kernel::compile`, whose arguments are checked at each call",
            ));
        }
        Kernel::compile(&(schedule.module(), name), target)
    }
}

/// Shapes may differ, since a schedule can fix sizes. Each call checks them.
fn has_same_types(a: &PrimFunc, b: &PrimFunc) -> bool {
    let kind = |param: &Param| match param {
        Param::Buffer {
            buffer, mutable, ..
        } => Some((buffer.elem, Some((buffer.rank(), *mutable)))),
        Param::Scalar(var) => Some((var.dtype().scalar, None)),
        _ => None,
    };
    a.ret == b.ret && a.params.iter().map(kind).eq(b.params.iter().map(kind))
}
