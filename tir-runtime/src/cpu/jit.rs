//! Executable memory. It is written first, then made executable and no longer writable, and it is
//! unmapped with its owner.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use cranelift_codegen::Context;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleError};
use tir_core::{Error, Result, error};

use super::ssa::{Call, Function, FunctionId, Op};
use super::{cranelift, library, wide};
use crate::abi::{Entry, Executable, MachineCode, Sites};

/// The functions of one kernel. The first is its entry.
pub(super) struct Jit {
    module: ManuallyDrop<JITModule>,
    ids: Vec<FuncId>,
    /// Each that is defined, with the bytes of its code.
    sizes: Vec<(FuncId, usize)>,
    /// The bytes of stack that they take together.
    frames: usize,
    takes_scratch: bool,
}

/// What Cranelift was given, and what it made of that.
#[derive(Default)]
pub(super) struct Listing {
    pub clif: String,
    #[cfg_attr(not(feature = "asm"), allow(unused, reason = "only listings read it"))]
    pub assembly: String,
}

fn failure(error: ModuleError) -> Error {
    match error {
        ModuleError::Allocation { .. } | ModuleError::Backend(_) => {
            error!(Environment, "cannot get executable memory: {error}")
        }
        _ => error!(Compile, "Cranelift cannot compile the kernel: {error:?}"),
    }
}

/// Makes the instructions that were written at `start` those that a core fetches. On Arm that takes
/// cleaning the data cache too, which Cranelift leaves to the kernel.
///
/// # Safety
/// So many `bytes` there are readable.
unsafe fn show_to_fetches(start: *const u8, bytes: usize) {
    cfg_select! {
        all(target_arch = "aarch64", target_vendor = "apple") => {
            unsafe extern "C" {
                fn sys_icache_invalidate(start: *const u8, bytes: usize);
            }
            // SAFETY: the caller's promise.
            unsafe { sys_icache_invalidate(start, bytes) }
        }
        // Other C libraries do not link it. Linux does the same as it makes a page executable.
        all(target_arch = "aarch64", target_os = "linux", target_env = "gnu") => {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            // SAFETY: the caller's promise.
            unsafe { __clear_cache(start, start.add(bytes)) }
        }
        _ => { _ = (start, bytes); }
    }
}

impl Jit {
    /// Declares a function for each of `kinds`.
    pub fn new(isa: OwnedTargetIsa, kinds: impl Iterator<Item = Call>) -> Result<Self> {
        let mut builder = JITBuilder::with_isa(isa, Box::new(|call| call.to_string()));
        builder.symbol_lookup_fn(Box::new(|name| {
            library::stand_in(name.parse::<LibCall>().ok()?)
        }));
        let mut jit = Self {
            module: ManuallyDrop::new(JITModule::new(builder)),
            ids: Vec::new(),
            sizes: Vec::new(),
            frames: 0,
            takes_scratch: false,
        };
        for kind in kinds {
            let signature = cranelift::signature(jit.module.isa(), kind);
            jit.ids.push(
                jit.module
                    .declare_anonymous_function(&signature)
                    .map_err(failure)?,
            );
        }
        Ok(jit)
    }

    pub fn define_wide(&mut self, id: FunctionId, code: &wide::MachineCode) -> Result<()> {
        self.frames += code.frame_bytes;
        self.sizes.push((self.ids[id.0], code.bytes().len()));
        self.module
            .define_function_bytes(self.ids[id.0], wide::ALIGNMENT as u64, code.bytes(), &[])
            .map_err(failure)
    }

    /// Compiles `function` with Cranelift. The listing is empty unless it `is_listed`.
    pub fn define(
        &mut self,
        id: FunctionId,
        function: &Function,
        kind: Call,
        too_deep: u32,
        is_listed: bool,
    ) -> Result<Listing> {
        function.for_each_inst(&function.body.nodes, |_, inst| {
            self.takes_scratch |= matches!(inst.op, Op::Allocate(_));
        });
        let mut context = Context::for_function(cranelift::emit(
            function,
            kind,
            &mut *self.module,
            &self.ids,
            too_deep,
        ));
        let clif = if is_listed {
            context.func.display().to_string()
        } else {
            String::new()
        };
        context.set_disasm(is_listed);
        self.module
            .define_function(self.ids[id.0], &mut context)
            .map_err(failure)?;
        let code = context.take_compiled_code();
        (self.sizes).extend(
            code.iter()
                .map(|code| (self.ids[id.0], code.code_buffer().len())),
        );
        let frame = code.as_ref().and_then(|code| code.buffer.frame_layout());
        self.frames += frame.map_or(0, |frame| frame.frame_to_fp_offset as usize);
        let assembly = code.and_then(|code| code.vcode).unwrap_or_default();
        Ok(Listing { clif, assembly })
    }

    pub fn finish(mut self, sites: Sites) -> Result<Native> {
        self.module.finalize_definitions().map_err(failure)?;
        for &(id, size) in &self.sizes {
            // SAFETY: the function's code is mapped, and is so long.
            unsafe { show_to_fetches(self.module.get_finalized_function(id), size) };
        }
        let address = self.module.get_finalized_function(self.ids[0]);
        // SAFETY: the first function was declared with the signature of an `Entry`.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        Ok(Native {
            code: MachineCode::new(entry, sites, self.frames, self.takes_scratch),
            _memory: Mutex::new(self),
        })
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the module is not used again. Its code runs only through a `Native`, which owns
        // this and is borrowed for as long as a call lasts.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// A kernel as machine code.
pub(super) struct Native {
    code: MachineCode,
    /// Never locked: the mutex only makes it `Sync`.
    _memory: Mutex<Jit>,
}

impl Executable for Native {
    unsafe fn run(&self, slots: &[u64], threads: usize) -> Result<u64> {
        // SAFETY: the caller vouches for the slots, and the code lives as long as `self`.
        unsafe { self.code.call(slots.as_ptr(), threads) }
    }

    fn machine_code(&self) -> Option<MachineCode> {
        Some(self.code.clone())
    }
}
