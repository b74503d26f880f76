//! The workloads, as plain formulas.

use tir::tir;

tir! {
    pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    pub fn dense_gelu<M, N, K>(
        x: &Buffer<f32, M, K>,
        w: &Buffer<f32, K, N>,
        bias: &Buffer<f32, N>,
        out: &mut Buffer<f32, M, N>,
    ) {
        let dots = compute([M, N], |i, j| (0..K).map(|k| x[[i, k]] * w[[k, j]]).sum());
        let y = compute([M, N], |i, j| dots[[i, j]] + bias[j]);
        out.compute(|i, j| 0.5 * y[[i, j]] * (1.0 + (y[[i, j]] * 0.70710678).erf()));
    }

    /// 3×3 with zero padding, channels last, and a ReLU.
    pub fn conv2d<B, H, W, C, O>(
        x: &Buffer<f32, B, H, W, C>,
        w: &Buffer<f32, 3, 3, C, O>,
        bias: &Buffer<f32, O>,
        out: &mut Buffer<f32, B, H, W, O>,
    ) {
        let padded = compute([B, H + 2, W + 2, C], |n, i, j, c| {
            if 1 <= i && i <= H && 1 <= j && j <= W { x[[n, i - 1, j - 1, c]] } else { 0.0 }
        });
        let sums = compute([B, H, W, O], |n, i, j, o| {
            (0..3)
                .map(|r| (0..3).map(|s| (0..C).map(|c| padded[[n, i + r, j + s, c]] * w[[r, s, c, o]]).sum()).sum())
                .sum()
        });
        out.compute(|n, i, j, o| (sums[[n, i, j, o]] + bias[o]).max(0.0));
    }

    pub fn softmax<M, N>(x: &Buffer<f32, M, N>, out: &mut Buffer<f32, M, N>) {
        let peak = compute([M], |i| (0..N).map(|j| x[[i, j]]).max());
        let e = compute([M, N], |i, j| (x[[i, j]] - peak[i]).exp());
        let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
        let scale = compute([M], |i| 1.0 / total[i]);
        out.compute(|i, j| e[[i, j]] * scale[i]);
    }

    pub fn layer_norm<M, N>(
        x: &Buffer<f32, M, N>,
        gamma: &Buffer<f32, N>,
        beta: &Buffer<f32, N>,
        out: &mut Buffer<f32, M, N>,
    ) {
        let total = compute([M], |i| (0..N).map(|j| x[[i, j]]).sum());
        let mean = compute([M], |i| total[i] / N as f32);
        let squares = compute([M], |i| (0..N).map(|j| (x[[i, j]] - mean[i]) * (x[[i, j]] - mean[i])).sum());
        let scale = compute([M], |i| 1.0 / (squares[i] / N as f32 + 1e-5).sqrt());
        out.compute(|i, j| (x[[i, j]] - mean[i]) * scale[i] * gamma[j] + beta[j]);
    }

    pub fn blur<H, W>(x: &Buffer<f32, { H + 2 }, { W + 2 }>, out: &mut Buffer<f32, H, W>) {
        let rows = compute([H + 2, W], |i, j| (x[[i, j]] + x[[i, j + 1]] + x[[i, j + 2]]) * 0.33333334);
        out.compute(|i, j| (rows[[i, j]] + rows[[i + 1, j]] + rows[[i + 2, j]]) * 0.33333334);
    }

    pub fn multiply<M, N>(a: &Buffer<f32, M, N>, b: &Buffer<f32, M, N>, out: &mut Buffer<f32, M, N>) {
        out.compute(|i, j| a[[i, j]] * b[[i, j]]);
    }

    pub fn transpose<M, N>(x: &Buffer<f32, N, M>, out: &mut Buffer<f32, M, N>) {
        out.compute(|i, j| x[[j, i]]);
    }

    pub fn attention<H, T, D>(
        q: &Buffer<f32, H, T, D>,
        k: &Buffer<f32, H, T, D>,
        v: &Buffer<f32, H, T, D>,
        out: &mut Buffer<f32, H, T, D>,
    ) {
        let dots = compute([H, T, T], |h, i, j| (0..D).map(|d| q[[h, i, d]] * k[[h, j, d]]).sum());
        let peak = compute([H, T], |h, i| (0..T).map(|j| dots[[h, i, j]]).max());
        let e = compute([H, T, T], |h, i, j| ((dots[[h, i, j]] - peak[[h, i]]) * 0.125).exp());
        let total = compute([H, T], |h, i| (0..T).map(|j| e[[h, i, j]]).sum());
        let scale = compute([H, T], |h, i| 1.0 / total[[h, i]]);
        let mixed = compute([H, T, D], |h, i, d| (0..T).map(|j| e[[h, i, j]] * v[[h, j, d]]).sum());
        out.compute(|h, i, d| mixed[[h, i, d]] * scale[[h, i]]);
    }
}
