//! The driver, the default device, and the limits on a launch.

use std::sync::{Arc, LazyLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, LaunchConfig, result};
use tir_core::{Error, Result, bail, ensure, error};

/// The first device. Asking for it makes no context, which takes far longer.
static FIRST: LazyLock<Result<sys::CUdevice>> = LazyLock::new(|| {
    // SAFETY: this only tries to open the driver, as every later call would.
    if !unsafe { sys::is_culib_present() } {
        return Err(
            error!(Environment, "cannot find the CUDA driver, `libcuda`")
                .with_help("install the NVIDIA driver on a machine with an NVIDIA GPU"),
        );
    }
    result::init().and_then(|()| result::device::get(0)).map_err(|cause| {
        error!(Environment, "the CUDA driver finds no GPU that it can use ({:?})", cause.0)
            .with_help("install a driver that suits the GPU, and see what `nvidia-smi` and `CUDA_VISIBLE_DEVICES` say")
    })
});

pub(crate) fn available() -> Result<()> {
    FIRST.clone().and_then(|_| super::nvrtc::available())
}

/// The compute capability of the first device.
pub(super) fn capability() -> Result<u32> {
    let device = FIRST.clone()?;
    // SAFETY: the driver gave out this device.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) }.map_err(failed);
    let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok((major * 10 + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?) as u32)
}

/// The default stream of the first GPU, on which calls with host arrays run.
///
/// Unlike `cudarc`, which panics, it gives an error where there is no driver.
pub fn default_stream() -> Result<Arc<CudaStream>> {
    static CONTEXT: LazyLock<Result<Arc<CudaContext>>> = LazyLock::new(|| {
        FIRST
            .clone()
            .and_then(|_| CudaContext::new(0).map_err(failed))
    });
    Ok(CONTEXT.clone()?.default_stream())
}

pub(super) fn failed(cause: DriverError) -> Error {
    match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => error!(Fault, "the GPU is out of memory"),
        CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => error!(
            Environment,
            "the kernel was compiled for another kind of GPU"
        )
        .with_help("compile it for `Target::cuda_for` that GPU's compute capability"),
        code => error!(Environment, "the CUDA driver failed with {code:?}"),
    }
}

/// What a device allows one launch.
pub(super) struct Limits {
    grid: [i64; 3],
    block: [i64; 3],
    threads: i64,
    pub shared_bytes: i64,
}

impl Limits {
    pub fn of(context: &CudaContext) -> Result<Self> {
        use Attribute::*;
        let ask = |which| context.attribute(which).map(i64::from).map_err(failed);
        Ok(Self {
            grid: [
                ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                ask(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            block: [
                ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                ask(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            threads: ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            shared_bytes: ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        })
    }

    /// A launch with these positive extents, if the device allows it.
    pub fn check(
        &self,
        grid: [i64; 3],
        block: [i64; 3],
        shared_bytes: i64,
    ) -> Result<LaunchConfig> {
        for (name, extents, limits) in [
            ("blockIdx", grid, self.grid),
            ("threadIdx", block, self.block),
        ] {
            for ((extent, limit), axis) in extents.into_iter().zip(limits).zip(["x", "y", "z"]) {
                if extent > limit {
                    return Err(error!(Limit, "the loop bound to `{name}.{axis}` has {extent} iterations, and this GPU allows {limit}")
                        .with_help("split the loop, and bind only a part of it"));
                }
            }
        }
        let threads: i64 = block.iter().product();
        ensure!(
            threads <= self.threads,
            Limit,
            "a block has {threads} threads, and this GPU allows {}",
            self.threads
        );
        if !(0..=self.shared_bytes).contains(&shared_bytes) {
            bail!(
                Limit,
                "a block needs {shared_bytes} bytes of shared memory, and this GPU allows {}",
                self.shared_bytes
            );
        }
        let narrow = |[x, y, z]: [i64; 3]| (x as u32, y as u32, z as u32);
        Ok(LaunchConfig {
            grid_dim: narrow(grid),
            block_dim: narrow(block),
            shared_mem_bytes: shared_bytes as u32,
        })
    }
}
