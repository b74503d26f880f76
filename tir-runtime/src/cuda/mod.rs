//! NVIDIA GPUs, through NVRTC and `cudarc`.

mod call;
mod code;
mod device;
mod host;
mod nvrtc;
mod report;
mod steps;
mod view;
mod workspace;

pub use cudarc;
use tir_core::emit;
use tir_core::{Device, Result, ensure};

pub(crate) use self::call::{OnDevice, call};
pub(crate) use self::code::compile;
pub(crate) use self::device::available;
pub use self::device::default_stream;
pub(crate) use self::host::time;
pub use self::nvrtc::Assembly;
pub use self::report::{LaunchReport, Report, report};
pub(crate) use self::view::DeviceArray;
pub use self::view::{Memory, MemoryMut, View, ViewMut};
pub use self::workspace::release_memory;
use crate::target::Backend;
use crate::{Program, Target};

impl Target {
    /// The first NVIDIA GPU. Where there is none it is `sm_80`, for which source can still be written.
    pub fn cuda() -> Self {
        Self::cuda_for(device::capability().unwrap_or(tir_core::Machine::cuda().compute_capability))
    }

    /// NVIDIA GPUs of one compute capability, such as 90 for `sm_90`.
    pub fn cuda_for(capability: u32) -> Self {
        Self::new(Backend::Cuda(capability))
    }
}

/// The launches of `program`, with their CUDA source. It needs neither a GPU nor NVRTC.
pub fn plan(program: &(impl Program + ?Sized), target: Target) -> Result<emit::CudaProgram> {
    ensure!(
        target.machine().device == Device::Cuda,
        Compile,
        "the target `{target}` is not a GPU"
    );
    let (module, entry) = program.entry()?;
    emit::CudaProgram::new(&target.lower(&module, &entry, &[])?, true)
}

/// `program` as CUDA C that needs no header. It needs neither a GPU nor NVRTC.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Target, cuda};
///
/// let module = tir::syntax::parse(
///     r#"fn clear(x: &mut Buffer<f32, 256>) { #[bind("threadIdx.x")] for i in 0..256 { x[i] = 0.0; } }"#,
/// )?;
/// assert!(cuda::source(&module, Target::cuda_for(80))?.contains("__global__"));
/// # Ok::<(), tir::Error>(())
/// ```
pub fn source(program: &(impl Program + ?Sized), target: Target) -> Result<String> {
    Ok(plan(program, target)?.source)
}

/// `program` as PTX and as machine code. It needs NVRTC, but no GPU.
pub fn assemble(program: &(impl Program + ?Sized), target: Target) -> Result<Assembly> {
    nvrtc::assemble(&source(program, target)?, target)
}
