//! A kernel's machine code, and the contexts that it has been loaded into.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::{CudaContext, CudaFunction, CudaStream};
use cudarc::nvrtc::Ptx;
use tir_core::emit::CudaProgram;
use tir_core::lower::Lowered;
use tir_core::{Result, error};

use super::device::{Limits, failed};
use super::{nvrtc, steps};
use crate::abi::Executable;
use crate::{Kernel, Target};

/// What wide accesses need of an argument's address.
const ALIGNMENT: u64 = 16;

pub(super) struct Code {
    pub lowered: Lowered,
    target: Target,
    aligned: Variant,
    /// Compiled if an argument ever starts where wide accesses cannot reach it.
    unaligned: OnceLock<Result<Variant>>,
}

struct Variant {
    program: CudaProgram,
    cubin: Vec<u8>,
    loaded: Mutex<Vec<Arc<Loaded>>>,
}

pub(super) struct Loaded {
    context: Arc<CudaContext>,
    /// One for each launch.
    pub functions: Vec<CudaFunction>,
    pub limits: Limits,
}

pub(crate) fn compile(lowered: &Lowered, target: Target) -> Result<Box<dyn Executable>> {
    let aligned = Variant::new(lowered, target, true)?;
    Ok(Box::new(Code {
        lowered: lowered.clone(),
        target,
        aligned,
        unaligned: OnceLock::new(),
    }))
}

impl Code {
    pub fn of(kernel: &Kernel) -> Result<&Self> {
        let code = kernel
            .0
            .code
            .as_deref()
            .and_then(|code| (code as &dyn Any).downcast_ref());
        code.ok_or_else(|| {
            error!(
                Argument,
                "a kernel for the target `{}` cannot use the memory of a GPU",
                kernel.target()
            )
            .with_help("compile it for `Target::cuda()`")
        })
    }

    /// Starts the function on `stream`. It waits only if a check may fail or there is a result.
    ///
    /// # Safety
    /// `slots` are checked, dense arguments, whose buffers lie in the memory of the stream's context
    /// and stay there until the stream has done this work.
    pub unsafe fn start(&self, stream: &Arc<CudaStream>, slots: &[u64]) -> Result<u64> {
        let params = &self.lowered.entry().params;
        let is_wide = |at: usize| {
            params[at]
                .as_buffer()
                .is_some_and(|it| self.aligned.program.aligned.contains(it))
        };
        let variant =
            match (0..params.len()).all(|at| slots[at].is_multiple_of(ALIGNMENT) || !is_wide(at)) {
                true => &self.aligned,
                false => {
                    let compiled = self
                        .unaligned
                        .get_or_init(|| Variant::new(&self.lowered, self.target, false));
                    compiled.as_ref().map_err(Clone::clone)?
                }
            };
        let loaded = variant.load(stream.context())?;
        // SAFETY: the caller's promise, and the variant suits the alignment of the buffers.
        unsafe { steps::run(&variant.program, &loaded, stream, params, slots) }
    }
}

impl Variant {
    fn new(lowered: &Lowered, target: Target, aligned: bool) -> Result<Self> {
        let program = CudaProgram::new(lowered, aligned)?;
        let cubin = nvrtc::assemble(&program.source, target)?.cubin;
        Ok(Self {
            program,
            cubin,
            loaded: Mutex::default(),
        })
    }

    fn load(&self, context: &Arc<CudaContext>) -> Result<Arc<Loaded>> {
        let mut all = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = all.iter().find(|loaded| loaded.context == *context) {
            return Ok(loaded.clone());
        }
        let limits = Limits::of(context)?;
        let module = context
            .load_module(Ptx::from_binary(self.cubin.clone()))
            .map_err(failed)?;
        let mut functions = Vec::new();
        for launch in &self.program.launches {
            let function = module.load_function(&launch.name).map_err(failed)?;
            if launch.shared_bytes.as_int() != Some(0) {
                let most = limits.shared_bytes as i32;
                function
                    .set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
                    .map_err(failed)?;
            }
            functions.push(function);
        }
        let loaded = Arc::new(Loaded {
            context: context.clone(),
            functions,
            limits,
        });
        all.push(loaded.clone());
        Ok(loaded)
    }
}
