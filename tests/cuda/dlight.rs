//! Programs that TVM's `dlight` rules scheduled, as TVM prints them less their regions.

#![cfg(feature = "tvmscript")]

use super::kernels::{SOFTMAX, TRANSPOSE};

const MATMUL: &str =
    "fn f<M, N, K>(a: &Buffer<f32, 1, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, 1, M, N>) {
    c.compute(|_, i, j| (0..K).map(|k| a[[0, i, k]] * b[[k, j]]).sum());
}";

const GEMV: &str =
    "fn f<M, N, K>(a: &Buffer<f32, 1, M, K>, b: &Buffer<f32, N, K>, c: &mut Buffer<f32, 1, M, N>) {
    c.compute(|_, i, j| (0..K).map(|k| a[[0, i, k]] * b[[j, k]]).sum());
}";

const ROW_SUMS: &str = "fn f<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    y.compute(|i| (0..N).map(|j| a[[i, j]]).sum());
}";

const COLUMN_SUMS: &str = "fn f<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
    y.compute(|j| (0..M).map(|i| a[[i, j]]).sum());
}";

const RMS_NORM: &str =
    "fn f<M, N>(a: &Buffer<f32, 1, M, N>, w: &Buffer<f32, N>, y: &mut Buffer<f32, 1, M, N>) {
    let squares = compute([M], |i| (0..N).map(|j| a[[0, i, j]] * a[[0, i, j]]).sum());
    y.compute(|_, i, j| a[[0, i, j]] * w[j] * (squares[i] / (N as f32) + 1e-5).rsqrt());
}";

macro_rules! imported {
    ($($name:ident is $plain:ident $sizes:tt has $has:tt)+) => {$(
        #[test]
        fn $name() -> tir::Result<()> {
            let module = tir::tvmscript::parse(include_str!(concat!("dlight/", stringify!($name), ".py.txt")))?;
            super::check([&tir::syntax::parse($plain)?, &module], &[&$sizes], &$has);
            Ok(())
        }
    )+};
}

imported! {
    matmul_tail is MATMUL [] has ["__syncthreads", "float2"]
    gemv is GEMV [] has ["__shfl_xor_sync"]
    lowbatch is GEMV [3] has ["__shfl_xor_sync"]
    softmax is SOFTMAX [] has ["__shfl_xor_sync"]
    softmax_fallback is SOFTMAX [] has ["kernel_2"]
    rowsum is ROW_SUMS [] has ["float A_red_rf_local[1]"]
    colsum is COLUMN_SUMS [] has ["float A_red_rf_local[1]"]
    rms is RMS_NORM [] has ["rsqrtf"]
    transpose is TRANSPOSE [] has ["__syncthreads"]
}
