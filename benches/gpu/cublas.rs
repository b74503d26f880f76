//! The one function of cuBLAS that the benchmark needs, loaded at run time.

use std::ffi::{c_int, c_void};

use anyhow::{Result, ensure};
use tir::cuda::cudarc::driver::{CudaSlice, DevicePtr, DevicePtrMut};
use tir::ir::Scalar;

const CUDA_R_32F: c_int = 0;
const CUDA_R_16F: c_int = 2;
/// Sums in `f32`, and no TF32.
const CUBLAS_COMPUTE_32F: c_int = 68;
const CUBLAS_GEMM_DEFAULT: c_int = -1;

type Create = unsafe extern "C" fn(*mut *mut c_void) -> c_int;
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    *mut c_void, c_int, c_int, c_int, c_int, c_int,
    &f32, u64, c_int, c_int, u64, c_int, c_int,
    &f32, u64, c_int, c_int, c_int, c_int,
) -> c_int;

/// A handle, on the default stream.
pub struct Cublas {
    handle: *mut c_void,
    gemm: Gemm,
}

impl Cublas {
    pub fn new() -> Result<Self> {
        // SAFETY: these are the names and the types in `cublas_api.h`, and the library stays loaded.
        unsafe {
            let mut libraries = [c"libcublas.so.13", c"libcublas.so.12"]
                .into_iter()
                .map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_NOW));
            let library = libraries.find(|it| !it.is_null());
            let library = library.ok_or_else(|| {
                anyhow::anyhow!("cannot find cuBLAS: add its folder to LD_LIBRARY_PATH")
            })?;
            let create = std::mem::transmute::<*mut c_void, Create>(libc::dlsym(
                library,
                c"cublasCreate_v2".as_ptr(),
            ));
            let gemm = std::mem::transmute::<*mut c_void, Gemm>(libc::dlsym(
                library,
                c"cublasGemmEx".as_ptr(),
            ));
            let mut handle = std::ptr::null_mut();
            ensure!(create(&raw mut handle) == 0, "cuBLAS does not start");
            Ok(Self { handle, gemm })
        }
    }

    /// `c = a * b` for row-major matrices of `f32` or `f16`.
    pub fn matmul(
        &self,
        elem: Scalar,
        [m, n, k]: [i64; 3],
        a: &CudaSlice<u8>,
        b: &CudaSlice<u8>,
        c: &mut CudaSlice<u8>,
    ) -> Result<()> {
        let bytes = [m * k, k * n, m * n].map(|it| it as usize * elem.bytes());
        ensure!([a.len(), b.len(), c.len()] == bytes, "wrong size");
        let (stream, m, n, k) = (a.stream(), m.try_into()?, n.try_into()?, k.try_into()?);
        let ty = if elem == Scalar::F16 {
            CUDA_R_16F
        } else {
            CUDA_R_32F
        };
        let (a, b, c) = (
            a.device_ptr(stream).0,
            b.device_ptr(stream).0,
            c.device_ptr_mut(stream).0,
        );
        // SAFETY: the three have the sizes that were just checked. cuBLAS is column-major, so `b` is first.
        #[rustfmt::skip]
        let status = unsafe {
            (self.gemm)(
                self.handle, 0, 0, n, m, k,
                &1.0, b, ty, n, a, ty, k,
                &0.0, c, ty, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
            )
        };
        ensure!(status == 0, "cuBLAS failed with status {status}");
        Ok(())
    }
}
