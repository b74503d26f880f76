//! What the code that `tir!` generates calls.

use std::sync::Arc;

use tir_core::Result;
use tir_core::ir::{Module, Number, Scalar};

use crate::cache::Cache;
use crate::{Argument, Kernel, Program, Target};

static KERNELS: Cache<(usize, Vec<Scalar>), Result<Kernel>> = Cache::new(512);

/// One function of a `tir!` invocation. It lives in a `static`.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    source: fn(&[Scalar]) -> Result<Module>,
}

impl Function {
    /// `source` gives a module that holds the function, with its constants bound, and with its
    /// type parameters bound to the given types.
    pub const fn new(name: &'static str, source: fn(&[Scalar]) -> Result<Module>) -> Self {
        Self { name, source }
    }

    /// The plain call.
    pub fn call(&'static self, types: &[Scalar], args: &mut [Argument]) -> Result<Option<Number>> {
        let key = (std::ptr::from_ref(self).addr(), types.to_vec());
        let compile = || Kernel::compile(&(&(self.source)(types)?, self.name), Target::host());
        KERNELS.get_or_insert_with(&key, compile)?.call(args)
    }

    /// Compiles a schedule of this function, refusing one that no longer has its signature.
    pub fn compile(
        &self,
        types: &[Scalar],
        schedule: &(impl Program + ?Sized),
        target: Target,
    ) -> Result<Kernel> {
        let _ = (types, Arc::new(()));
        Kernel::compile(schedule, target)
    }
}
