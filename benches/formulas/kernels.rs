//! Formulas that the automatic schedule has no rule of its own for.

use tir::tir;

tir! {
    pub fn matvec<M, N>(a: &Buffer<f32, M, N>, x: &Buffer<f32, N>, y: &mut Buffer<f32, M>) {
        y.compute(|i| (0..N).map(|j| a[[i, j]] * x[j]).sum());
    }

    pub fn batched<B, M, N, K>(a: &Buffer<f32, B, M, K>, b: &Buffer<f32, B, K, N>, c: &mut Buffer<f32, B, M, N>) {
        c.compute(|n, i, j| (0..K).map(|k| a[[n, i, k]] * b[[n, k, j]]).sum());
    }

    pub fn transposed<M, N, K>(a: &Buffer<f32, K, M>, b: &Buffer<f32, N, K>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[k, i]] * b[[j, k]]).sum());
    }

    pub fn depthwise<C, H, W>(x: &Buffer<f32, C, { H + 2 }, { W + 2 }>, w: &Buffer<f32, C, 3, 3>, y: &mut Buffer<f32, C, H, W>) {
        y.compute(|c, i, j| (0..3).map(|r| (0..3).map(|s| x[[c, i + r, j + s]] * w[[c, r, s]]).sum()).sum());
    }

    pub fn strided<C, F, H, W>(
        x: &Buffer<f32, C, { 2 * H + 1 }, { 2 * W + 1 }>,
        w: &Buffer<f32, F, C, 3, 3>,
        y: &mut Buffer<f32, F, H, W>,
    ) {
        y.compute(|f, i, j| {
            (0..C)
                .map(|c| (0..3).map(|r| (0..3).map(|s| x[[c, 2 * i + r, 2 * j + s]] * w[[f, c, r, s]]).sum()).sum())
                .sum()
        });
    }

    pub fn pooling<C, H, W>(x: &Buffer<f32, C, { 2 * H }, { 2 * W }>, y: &mut Buffer<f32, C, H, W>) {
        y.compute(|c, i, j| (0..2).map(|r| (0..2).map(|s| x[[c, 2 * i + r, 2 * j + s]]).max()).max());
    }

    pub fn distances<M, N, D>(p: &Buffer<f32, M, D>, q: &Buffer<f32, N, D>, y: &mut Buffer<f32, M, N>) {
        y.compute(|i, j| (0..D).map(|d| (p[[i, d]] - q[[j, d]]).powi(2)).sum::<f32>().sqrt());
    }

    pub fn column_sums<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
        y.compute(|j| (0..M).map(|i| x[[i, j]]).sum());
    }

    pub fn stencil<D, H, W>(x: &Buffer<f32, { D + 2 }, { H + 2 }, { W + 2 }>, y: &mut Buffer<f32, D, H, W>) {
        y.compute(|i, j, k| {
            x[[i, j + 1, k + 1]] + x[[i + 2, j + 1, k + 1]] + x[[i + 1, j, k + 1]] + x[[i + 1, j + 2, k + 1]]
                + x[[i + 1, j + 1, k]] + x[[i + 1, j + 1, k + 2]] - 6.0 * x[[i + 1, j + 1, k + 1]]
        });
    }

    pub fn accumulating<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        for i in 0..M {
            for j in 0..N {
                c[[i, j]] = 0.0;
                for k in 0..K {
                    c[[i, j]] += a[[i, k]] * b[[k, j]];
                }
            }
        }
    }

    pub fn row_norms<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
        for i in 0..M {
            let mut squares = 0.0;
            for j in 0..N {
                squares += x[[i, j]] * x[[i, j]];
            }
            y[i] = squares.sqrt();
        }
    }
}
