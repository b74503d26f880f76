//! From CUDA source to machine code.

use std::ffi::{CString, c_char, c_int};
use std::sync::LazyLock;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use tir_core::{Error, Result, error};

use crate::Target;

/// What NVRTC makes of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assembly {
    /// The portable assembly.
    pub ptx: String,
    /// The machine code. This is what is loaded, since an older driver refuses newer PTX.
    pub cubin: Vec<u8>,
    /// The assembler's report, with each launch's registers and spills.
    pub log: String,
}

pub(super) fn available() -> Result<()> {
    // SAFETY: this only tries to open NVRTC, as every later call would.
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    IS_PRESENT.then_some(()).ok_or_else(|| {
        error!(
            Environment,
            "cannot find NVRTC, which compiles CUDA kernels"
        )
        .with_help(
            "install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, \
             and add the folder of `libnvrtc.so` to `LD_LIBRARY_PATH`",
        )
    })
}

pub(super) fn assemble(source: &str, target: Target) -> Result<Assembly> {
    available()?;
    let capability = target.machine().compute_capability;
    check_architecture(capability)?;
    // `wgmma` exists only in the instruction set that is particular to this one generation.
    let variant = if capability == 90 { "a" } else { "" };
    let options = [
        format!("--gpu-architecture=sm_{capability}{variant}"),
        // Lowering has fused what may be fused.
        "--fmad=false".into(),
        "--ptxas-options=-v".into(),
        "--disable-warnings".into(),
    ];
    let source = CString::new(source).map_err(|cause| error!(Compile, "{cause}"))?;
    let unit = Unit(result::create_program(&source, Some(c"kernel.cu")).map_err(failed)?);
    // SAFETY: the program is alive, and so is its source.
    let compiled = unsafe { result::compile_program(unit.0, &options) };
    let text = |bytes: Vec<u8>| {
        String::from_utf8_lossy(&bytes)
            .trim_end_matches('\0')
            .to_owned()
    };
    let log = text(
        unit.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)
            .map_err(failed)?,
    );
    compiled.map_err(|cause| {
        error!(
            Compile,
            "NVRTC refused the kernel ({:?}):\n{}",
            cause.0,
            log.trim_end()
        )
    })?;
    Ok(Assembly {
        ptx: text(
            unit.output(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)
                .map_err(failed)?,
        ),
        cubin: unit
            .output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)
            .map_err(failed)?,
        log,
    })
}

fn check_architecture(capability: u32) -> Result<()> {
    static KNOWN: LazyLock<Result<Vec<c_int>, NvrtcError>> = LazyLock::new(|| {
        let mut count = 0;
        // SAFETY: NVRTC is present, and writes one integer.
        unsafe { sys::nvrtcGetNumSupportedArchs(&raw mut count) }.result()?;
        let mut all = vec![0; count as usize];
        // SAFETY: there is room for as many as it said.
        unsafe { sys::nvrtcGetSupportedArchs(all.as_mut_ptr()) }.result()?;
        Ok(all)
    });
    let known = KNOWN.as_ref().map_err(|cause| failed(*cause))?;
    if known.iter().any(|&it| it as u32 == capability) {
        return Ok(());
    }
    let names = Vec::from_iter(known.iter().map(|it| format!("sm_{it}"))).join(", ");
    let is_older = known.iter().all(|&it| capability < it as u32);
    Err(error!(
        Environment,
        "this NVRTC cannot compile for sm_{capability}, but only for {names}"
    )
    .with_help(match is_older {
        true => "use the NVRTC of an older CUDA, with the feature `cuda-any-version`",
        false => "check the compute capability, or else install a newer NVRTC",
    }))
}

fn failed(cause: NvrtcError) -> Error {
    error!(Environment, "NVRTC failed: {:?}", cause.0)
}

struct Unit(nvrtcProgram);

impl Unit {
    /// One of NVRTC's results, given the functions that measure it and that copy it.
    fn output(
        &self,
        measure: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        copy: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>, NvrtcError> {
        let mut size = 0;
        // SAFETY: the program is alive.
        unsafe { measure(self.0, &raw mut size) }.result()?;
        let mut bytes = vec![0u8; size];
        // SAFETY: there is room for as many bytes as NVRTC said that it writes.
        unsafe { copy(self.0, bytes.as_mut_ptr().cast()) }.result()?;
        Ok(bytes)
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        // SAFETY: the program was created here, and is not used again.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
