//! Programs that tests of several primitives start from.

pub const SCALE: &str = "fn scale<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    y.compute(|i| x[i] * 2.0);
}";

pub const TRANSPOSE: &str = "fn transpose<M, N>(x: &Buffer<f32, N, M>, y: &mut Buffer<f32, M, N>) {
    y.compute(|i, j| x[[j, i]]);
}";

pub const STAGES: &str = "fn stages<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    let t = compute([M, N], |i, j| x[[i, j]] * 2.0);
    y.compute(|i, j| t[[i, j]] + 1.0);
}";

pub const MATMUL: &str =
    "fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

pub const BLUR: &str =
    "fn blur<M, N>(x: &Buffer<f32, {M + 2}, {N + 2}>, y: &mut Buffer<f32, M, N>) {
    let rows = compute([M + 2, N], |i, j| x[[i, j]] + x[[i, j + 1]] + x[[i, j + 2]]);
    y.compute(|i, j| rows[[i, j]] + rows[[i + 1, j]] + rows[[i + 2, j]]);
}";

pub const NORMALISE: &str = "fn normalise<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    let e = compute([M, N], |i, j| x[[i, j]] * x[[i, j]] + 1.0);
    let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
    y.compute(|i, j| e[[i, j]] / total[i]);
}";

/// `t` needs the values that `x` had at the start.
pub const IN_PLACE: &str = "fn in_place<N>(x: &mut Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    let t = compute([N], |i| x[i] * 2.0);
    x.compute(|i| x[i] + 1.0);
    y.compute(|i| t[i] * x[i]);
}";

pub const PREFIX_SUM: &str = "fn prefix_sum<N>(x: &mut Buffer<f32, N>) {
    for i in 1..N {
        x[i] += x[i - 1];
    }
}";

pub const PAD: &str = "fn pad(x: &Buffer<f32, 5>, y: &mut Buffer<f32, 8>) {
    let t = compute([5], |i| x[i] * 2.0);
    y.compute(|i| if i >= 1 && i < 6 { t[i - 1] } else { 0.0 });
}";
