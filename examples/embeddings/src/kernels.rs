//! Every operation of a BERT encoder.

use tir::tir;

tir! {
    pub fn embed<B, T, E, Words, Places, Types>(
        tokens: &Buffer<u32, B, T>,
        words: &Buffer<f32, Words, E>,
        places: &Buffer<f32, Places, E>,
        types: &Buffer<f32, Types, E>,
        out: &mut Buffer<f32, B, T, E>,
    ) {
        assert!(T <= Places && Types > 0, "the sentence is longer than the model allows");
        out.compute(|b, t, e| words[[tokens[[b, t]] as i64, e]] + types[[0, e]] + places[[t, e]]);
    }

    /// `w` is as PyTorch stores it, with one row for each output.
    pub fn linear<M, N, K>(x: &Buffer<f32, M, K>, w: &Buffer<f32, N, K>, bias: &Buffer<f32, N>, out: &mut Buffer<f32, M, N>) {
        out.compute(|i, j| (0..K).map(|k| x[[i, k]] * w[[j, k]]).sum::<f32>() + bias[j]);
    }

    pub fn linear_gelu<M, N, K>(x: &Buffer<f32, M, K>, w: &Buffer<f32, N, K>, bias: &Buffer<f32, N>, out: &mut Buffer<f32, M, N>) {
        out.compute(|i, j| {
            let y = (0..K).map(|k| x[[i, k]] * w[[j, k]]).sum::<f32>() + bias[j];
            0.5 * y * (1.0 + (y * std::f32::consts::FRAC_1_SQRT_2).erf())
        });
    }

    /// `x = norm(x + update)`, along each row.
    pub fn add_and_norm<M, E>(epsilon: f32, update: &Buffer<f32, M, E>, gain: &Buffer<f32, E>, bias: &Buffer<f32, E>, x: &mut Buffer<f32, M, E>) {
        let sum = compute([M, E], |i, e| x[[i, e]] + update[[i, e]]);
        let mean = compute([M], |i| (0..E).map(|e| sum[[i, e]]).sum::<f32>() / E as f32);
        let scale = compute([M], |i| {
            let squares = (0..E).map(|e| (sum[[i, e]] - mean[i]).powi(2)).sum::<f32>();
            1.0 / (squares / E as f32 + epsilon).sqrt()
        });
        x.compute(|i, e| (sum[[i, e]] - mean[i]) * scale[i] * gain[e] + bias[e]);
    }

    /// `qkv` holds each token's query, key and value for `H` heads. `mask` is 1, or 0 for padding.
    pub fn attend<B, T, H, D>(qkv: &Buffer<f32, B, T, 3, H, D>, mask: &Buffer<f32, B, T>, out: &mut Buffer<f32, B, T, H, D>) {
        let scores = compute([B, H, T, T], |b, h, i, j| {
            let dot = (0..D).map(|d| qkv[[b, i, 0, h, d]] * qkv[[b, j, 1, h, d]]).sum::<f32>();
            dot * (1.0 / (D as f32).sqrt()) + (mask[[b, j]] - 1.0) * 1e30
        });
        let peak = compute([B, H, T], |b, h, i| (0..T).map(|j| scores[[b, h, i, j]]).max());
        let e = compute([B, H, T, T], |b, h, i, j| (scores[[b, h, i, j]] - peak[[b, h, i]]).exp());
        let total = compute([B, H, T], |b, h, i| (0..T).map(|j| e[[b, h, i, j]]).sum());
        out.compute(|b, i, h, d| (0..T).map(|j| e[[b, h, i, j]] * qkv[[b, j, 2, h, d]]).sum::<f32>() / total[[b, h, i]]);
    }

    /// The direction of the mean of each sentence's tokens.
    pub fn pool<B, T, E>(x: &Buffer<f32, B, T, E>, mask: &Buffer<f32, B, T>, out: &mut Buffer<f32, B, E>) {
        let sum = compute([B, E], |b, e| (0..T).map(|t| x[[b, t, e]] * mask[[b, t]]).sum());
        let length = compute([B], |b| (0..E).map(|e| sum[[b, e]] * sum[[b, e]]).sum::<f32>().sqrt());
        out.compute(|b, e| sum[[b, e]] / length[b].max(1e-12));
    }

    pub fn similarity<B, E>(sentences: &Buffer<f32, B, E>, query: &Buffer<f32, E>, out: &mut Buffer<f32, B>) {
        out.compute(|b| (0..E).map(|e| sentences[[b, e]] * query[e]).sum());
    }
}
