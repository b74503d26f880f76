//! The automatic schedule's rules for CUDA.

use tir::Target;

use super::check;
use super::kernels::{self, start};

fn automatic(
    text: &str,
    fixed: &[(&str, i64)],
    capability: u32,
    sizes: &[&[i64]],
    expected: &[&str],
) {
    let mut s = start(text, fixed).unwrap_or_else(|error| panic!("{error}"));
    s.auto(&Target::cuda_for(capability).machine()).unwrap();
    check(
        [&tir::syntax::parse(text).unwrap(), s.module()],
        sizes,
        expected,
    );
}

#[test]
fn elementwise() {
    let text =
        "fn f<M, N>(x: &Buffer<f32, M, N>, bias: &Buffer<f32, N>, y: &mut Buffer<f32, M, N>) {
        let shifted = compute([M, N], |i, j| x[[i, j]] + bias[j]);
        y.compute(|i, j| shifted[[i, j]].max(0.0));
    }";
    automatic(
        text,
        &[],
        80,
        &[&[9, 132], &[7, 5], &[0, 3], &[3, 0]],
        &["blockIdx.x", "!kernel_1"],
    );
}

#[test]
fn softmax_is_one_launch() {
    automatic(
        kernels::SOFTMAX,
        &[("N", 200)],
        80,
        &[&[3]],
        &["__shfl_xor_sync", "!kernel_1"],
    );
    automatic(
        kernels::SOFTMAX,
        &[],
        80,
        &[&[2, 300]],
        &["__shfl_xor_sync", "!kernel_1"],
    );
}

#[test]
fn row_and_column_sums() {
    let text = "fn f<M, N>(x: &Buffer<i32, M, N>, rows: &mut Buffer<i32, M>, columns: &mut Buffer<i32, N>) {
        rows.compute(|i| (0..N).map(|j| x[[i, j]]).sum());
        columns.compute(|j| (0..M).map(|i| x[[i, j]]).max());
    }";
    automatic(
        text,
        &[],
        80,
        &[&[5, 70], &[0, 3]],
        &["__shfl_xor_sync", "threadIdx.y"],
    );
}

#[test]
fn a_long_sum_takes_two_launches() {
    let text = "fn f<N>(x: &Buffer<i32, N>, total: &mut Buffer<i32, 1>) { total.compute(|_| (0..N).map(|i| x[i]).sum()); }";
    automatic(
        text,
        &[("N", 20_000)],
        80,
        &[&[]],
        &["blockIdx.x", "kernel_1"],
    );
}

#[test]
fn transpose() {
    automatic(
        kernels::TRANSPOSE,
        &[("M", 40), ("N", 70)],
        80,
        &[&[]],
        &["__syncthreads"],
    );
}

#[test]
fn batched_matmul_with_an_epilogue_and_tails() {
    let text = "fn f<B, M, N, K>(a: &Buffer<f32, B, M, K>, w: &Buffer<f32, N, K>, bias: &Buffer<f32, N>, y: &mut Buffer<f32, B, M, N>) {
        let sums = compute([B, M, N], |b, i, j| (0..K).map(|k| a[[b, i, k]] * w[[j, k]]).sum());
        y.compute(|b, i, j| (sums[[b, i, j]] + bias[j]).max(0.0));
    }";
    automatic(
        text,
        &[("M", 33), ("N", 20), ("K", 36)],
        80,
        &[&[2]],
        &["cp.async", "!kernel_1"],
    );
}

#[test]
fn matmul_of_any_size() {
    automatic(
        kernels::MATMUL,
        &[],
        80,
        &[&[9, 12, 20], &[3, 3, 0]],
        &["cp.async", "!kernel_1", "!status"],
    );
}

#[test]
fn half_precision_matmuls_use_tensor_cores_in_every_layout() {
    let transposed = kernels::HALF_MATMUL
        .replace("f16, M, K", "f16, K, M")
        .replace("a[[i, k]]", "a[[k, i]]")
        .replace("f16, K, N", "f16, N, K")
        .replace("b[[k, j]]", "b[[j, k]]");
    for text in [kernels::HALF_MATMUL, &transposed] {
        let sizes = [("M", 24), ("N", 40), ("K", 72)];
        automatic(
            text,
            &sizes,
            80,
            &[&[]],
            &["mma.sync", "ldmatrix", "!kernel_1"],
        );
        automatic(
            text,
            &sizes,
            90,
            &[&[]],
            &["wgmma.mma_async", "cp.async", "!kernel_1"],
        );
    }
}

#[test]
fn plain_loops() {
    let text = "fn f<M, N>(x: &mut Buffer<i32, M, N>) {
        for i in 0..M { let mut sum = 0; for j in 0..N { sum += x[[i, j]]; x[[i, j]] = sum; } }
    }";
    automatic(text, &[], 80, &[&[130, 3]], &["threadIdx.x"]);
}

#[test]
fn long_sums_are_taken_in_blocks() {
    let text = "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
        y.compute(|j| (0..M).map(|i| x[[i, j]]).sum());
    }";
    automatic(text, &[], 80, &[&[4001, 3], &[0, 2]], &["double"]);
}
