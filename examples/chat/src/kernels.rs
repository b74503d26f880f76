//! Every operation of a Llama decoder, but for those on [quantised blocks](crate::blocks).

use tir::tir;

tir! {
    #[varies(M)]
    pub fn rows_bf16<M, N, K>(rows: &Buffer<u32, M>, w: &Buffer<bf16, N, K>, y: &mut Buffer<f32, M, K>) {
        y.compute(|m, k| w[[rows[m], k]] as f32);
    }

    #[varies(M, N, K)]
    pub fn linear_bf16<M, N, K>(x: &Buffer<f32, M, K>, w: &Buffer<bf16, N, K>, y: &mut Buffer<f32, M, N>) {
        y.compute(|m, n| (0..K).map(|k| x[[m, k]] * w[[n, k]] as f32).sum());
    }

    /// Adds `update` to `x`, and scales each row of that to a root mean square of one.
    #[varies(M)]
    pub fn add_and_norm<M, E>(epsilon: f32, update: &Buffer<f32, M, E>, gain: &Buffer<f32, E>, x: &mut Buffer<f32, M, E>, y: &mut Buffer<f32, M, E>) {
        x.compute(|m, e| x[[m, e]] + update[[m, e]]);
        let scale = compute([M], |m| ((0..E).map(|e| x[[m, e]] * x[[m, e]]).sum::<f32>() / E as f32 + epsilon).rsqrt());
        y.compute(|m, e| x[[m, e]] * scale[m] * gain[e]);
    }

    /// The cosines and the sines by which the positions from `start` on turn each of `P` pairs.
    #[varies(M)]
    pub fn angles<M, P>(start: f32, base: f32, turns: &mut Buffer<f32, M, 2, P>) {
        let speed = compute([P], |p| base.powf(-(p as f32) / P as f32));
        turns.compute(|m, part, p| {
            let angle = (start + m as f32) * speed[p];
            if part == 0 { angle.cos() } else { angle.sin() }
        });
    }

    /// Parts each token's heads into queries, keys and values, and turns the first two by its position.
    /// A pair has one number in each half of a head.
    #[varies(M)]
    pub fn rotate<M, H, KV, P>(
        qkv: &Buffer<f32, M, {H + 2 * KV}, 2, P>,
        turns: &Buffer<f32, M, 2, P>,
        q: &mut Buffer<f32, M, H, 2, P>,
        k: &mut Buffer<f16, M, KV, 2, P>,
        v: &mut Buffer<f16, M, KV, 2, P>,
    ) {
        let turned = |m: i64, h: i64, half: i64, p: i64| {
            let (a, b, cos, sin) = (qkv[[m, h, 0, p]], qkv[[m, h, 1, p]], turns[[m, 0, p]], turns[[m, 1, p]]);
            if half == 0 { a * cos - b * sin } else { b * cos + a * sin }
        };
        q.compute(|m, h, half, p| turned(m, h, half, p));
        k.compute(|m, h, half, p| turned(m, H + h, half, p) as f16);
        v.compute(|m, h, half, p| qkv[[m, H + KV + h, half, p]] as f16);
    }

    /// The `M` queries are the last of `T` tokens, and each sees those up to its own. `G` heads share a key and a value.
    #[varies(M, T)]
    pub fn attend<M, T, KV, G, D>(q: &Buffer<f32, M, KV, G, D>, k: &Buffer<f16, T, KV, D>, v: &Buffer<f16, T, KV, D>, y: &mut Buffer<f32, M, KV, G, D>) {
        assert!(M <= T);
        let s = compute([KV, G, M, T], |h, g, i, j| (0..D).map(|d| q[[i, h, g, d]] * k[[j, h, d]] as f32).sum::<f32>() * (D as f32).rsqrt());
        let peak = compute([KV, G, M], |h, g, i| (0..=T - M + i).map(|j| s[[h, g, i, j]]).max());
        let e = compute([KV, G, M, T], |h, g, i, j| (s[[h, g, i, j]] - peak[[h, g, i]]).exp());
        let total = compute([KV, G, M], |h, g, i| (0..=T - M + i).map(|j| e[[h, g, i, j]]).sum());
        y.compute(|i, h, g, d| (0..=T - M + i).map(|j| e[[h, g, i, j]] * v[[j, h, d]] as f32).sum::<f32>() / total[[h, g, i]]);
    }

    /// SwiGLU: the first half of each row gates the second.
    #[varies(M)]
    pub fn gate<M, I>(x: &Buffer<f32, M, 2, I>, y: &mut Buffer<f32, M, I>) {
        y.compute(|m, i| x[[m, 0, i]] * x[[m, 0, i]].sigmoid() * x[[m, 1, i]]);
    }

    pub fn likeliest<V>(logits: &Buffer<f32, V>) -> u32 {
        (0..V).map(|t| logits[t]).argmax() as u32
    }

    /// Draws a token from the softmax. `chance` is uniform between 0 and 1.
    pub fn draw<V>(logits: &Buffer<f32, V>, temperature: f32, chance: f32) -> u32 {
        let peak = (0..V).map(|t| logits[t]).max();
        let weight = compute([V], |t| ((logits[t] - peak) / temperature).exp());
        let mut left = chance * (0..V).map(|t| weight[t]).sum::<f32>();
        for t in 0..V {
            left -= weight[t];
            if left < 0.0 {
                return t as u32;
            }
        }
        // Rounding left something over.
        likeliest(logits)
    }
}

#[cfg(test)]
mod tests {
    use super::draw;

    #[test]
    fn tokens_are_drawn_in_proportion() -> tir::Result<()> {
        // At this temperature their shares are 1, 9 and 4 in 14.
        let logits = [1.0_f32, 3.0, 2.0].map(f32::ln);
        for (fourteenths, token) in [(0.9, 0), (1.1, 1), (9.9, 1), (10.1, 2), (14.1, 1)] {
            assert_eq!(draw(&logits, 0.5, fourteenths / 14.0)?, token);
        }
        Ok(())
    }
}
