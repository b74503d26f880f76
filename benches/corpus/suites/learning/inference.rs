//! Layers of trained models, and what follows them.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, random};

same_tokens! {
    fn residual_rms_norm(update: &[f32], gain: &[f32], stream: &mut [f32], y: &mut [f32]) {
        let n = gain.len();
        for start in (0..stream.len()).step_by(n) {
            let mut squares = 0.0;
            for i in start..start + n {
                stream[i] += update[i];
                squares += stream[i] * stream[i];
            }
            let scale = 1.0 / (squares / n as f32 + 1e-5).sqrt();
            for j in 0..n {
                y[start + j] = stream[start + j] * scale * gain[j];
            }
        }
    }

    fn rotary_embedding(tokens: usize, frequency: &[f32], q: &mut [f32]) {
        let pairs = frequency.len();
        for t in 0..tokens {
            let row = &mut q[2 * t * pairs..2 * (t + 1) * pairs];
            for k in 0..pairs {
                let angle = t as f32 * frequency[k];
                let (sin, cos) = (angle.sin(), angle.cos());
                let (a, b) = (row[2 * k], row[2 * k + 1]);
                row[2 * k] = a * cos - b * sin;
                row[2 * k + 1] = a * sin + b * cos;
            }
        }
    }

    fn decode_attention(query: &[f32], keys: &[f32], values: &[f32], out: &mut [f32]) {
        let d = query.len();
        let (mut peak, mut total) = (f32::NEG_INFINITY, 0.0);
        out.fill(0.0);
        for t in 0..keys.len() / d {
            let score = (0..d).map(|j| query[j] * keys[t * d + j]).sum::<f32>() / (d as f32).sqrt();
            let higher = peak.max(score);
            let (shrink, weight) = ((peak - higher).exp(), (score - higher).exp());
            for j in 0..d {
                out[j] = out[j] * shrink + weight * values[t * d + j];
            }
            total = total * shrink + weight;
            peak = higher;
        }
        for o in out.iter_mut() {
            *o /= total;
        }
    }

    fn q4_matvec(packed: &[u8], scales: &[f32], x: &[f32], y: &mut [f32]) {
        let blocks = x.len() / 32;
        for row in 0..y.len() {
            let mut sum = 0.0;
            for b in 0..blocks {
                let block = row * blocks + b;
                let mut partial = 0.0;
                for k in 0..16 {
                    let byte = packed[block * 16 + k];
                    partial += ((byte & 15) as i32 - 8) as f32 * x[b * 32 + k];
                    partial += ((byte >> 4) as i32 - 8) as f32 * x[b * 32 + k + 16];
                }
                sum += scales[block] * partial;
            }
            y[row] = sum;
        }
    }

    fn quantize_rows(n: usize, x: &[f32], scales: &mut [f32], q: &mut [i8]) {
        for (r, scale) in scales.iter_mut().enumerate() {
            let row = &x[r * n..(r + 1) * n];
            let largest = row.iter().map(|v| v.abs()).fold(1e-12_f32, |a, b| a.max(b));
            *scale = largest / 127.0;
            for j in 0..n {
                q[r * n + j] = (row[j] / *scale).round() as i8;
            }
        }
    }

    #[private]
    fn logistic(x: f32) -> f32 {
        1.0 / (1.0 + (-x).exp())
    }

    fn lstm_cell(n: usize, gates: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
        for b in 0..cell.len() / n {
            let g = &gates[4 * n * b..4 * n * (b + 1)];
            for j in 0..n {
                let c = logistic(g[n + j]) * cell[b * n + j] + logistic(g[j]) * g[2 * n + j].tanh();
                cell[b * n + j] = c;
                hidden[b * n + j] = logistic(g[3 * n + j]) * c.tanh();
            }
        }
    }

    fn causal_conv(channels: usize, taps: usize, dilation: usize, x: &[f32], w: &[f32], y: &mut [f32]) {
        let len = x.len() / channels;
        for c in 0..channels {
            for t in 0..len {
                let mut sum = 0.0_f32;
                for k in 0..taps {
                    if t >= k * dilation {
                        sum += w[c * taps + k] * x[c * len + t - k * dilation];
                    }
                }
                y[c * len + t] = if sum > 0.0 { sum } else { 0.1 * sum };
            }
        }
    }

    fn top_k(logits: &[f32], best: &mut [f32], tokens: &mut [u32]) {
        let k = best.len();
        best.fill(f32::NEG_INFINITY);
        for (token, &logit) in logits.iter().enumerate() {
            if logit <= best[k - 1] {
                continue;
            }
            let mut at = k - 1;
            while at > 0 && best[at - 1] < logit {
                best[at] = best[at - 1];
                tokens[at] = tokens[at - 1];
                at -= 1;
            }
            best[at] = logit;
            tokens[at] = token as u32;
        }
    }

    fn forest_predict(width: usize, samples: &[f32], feature: &[u32], threshold: &[f32], y: &mut [f32]) {
        let trees = threshold.len() / 127;
        for (i, out) in y.iter_mut().enumerate() {
            let sample = &samples[i * width..(i + 1) * width];
            let mut vote = 0.0;
            for tree in 0..trees {
                let (root, mut node) = (tree * 127, 0);
                while node < 63 {
                    let goes_left = sample[feature[root + node] as usize] < threshold[root + node];
                    node = if goes_left { 2 * node + 1 } else { 2 * node + 2 };
                }
                vote += threshold[root + node];
            }
            *out = vote / trees as f32;
        }
    }

    fn suppress_overlaps(limit: f32, boxes: &[f32], keep: &mut [u8]) {
        let area = |i: usize| (boxes[4 * i + 2] - boxes[4 * i]) * (boxes[4 * i + 3] - boxes[4 * i + 1]);
        keep.fill(1);
        for i in 0..keep.len() {
            if keep[i] == 0 {
                continue;
            }
            for j in i + 1..keep.len() {
                let w = boxes[4 * i + 2].min(boxes[4 * j + 2]) - boxes[4 * i].max(boxes[4 * j]);
                let h = boxes[4 * i + 3].min(boxes[4 * j + 3]) - boxes[4 * i + 1].max(boxes[4 * j + 1]);
                let shared = w.max(0.0) * h.max(0.0);
                if shared / (area(i) + area(j) - shared) > limit {
                    keep[j] = 0;
                }
            }
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (rows, n) = (bench.size(128), bench.size(768));
    let (x, gain) = (f32s(1, [rows * n]), f32s(2, [n]));
    let case = bench
        .case(
            "residual_rms_norm",
            (f32s(3, [rows * n]), vec![0.0_f32; rows * n]),
        )
        .within(1e-5);
    race!(case, |(stream, y)| residual_rms_norm(&x, &gain, stream, y));
    let case = bench.case("quantize_rows", (vec![0.0_f32; rows], vec![0_i8; rows * n]));
    race!(case, |(scales, q)| quantize_rows(n, &x, scales, q));
    let (taps, dilation) = (bench.size(4), bench.size(2));
    let w = f32s(4, [rows * taps]);
    let case = bench
        .case("causal_conv", vec![0.0_f32; rows * n])
        .within(1e-5);
    race!(case, |y| causal_conv(rows, taps, dilation, &x, &w, y));

    let (tokens, d) = (bench.size(512), bench.size(64));
    let frequency: Vec<f32> = (0..d).map(|k| 1e-4_f32.powf(k as f32 / d as f32)).collect();
    let case = bench
        .case("rotary_embedding", f32s(5, [2 * tokens * d]))
        .within(1e-5);
    race!(case, |q| rotary_embedding(tokens, &frequency, q));
    let (query, keys, values) = (f32s(6, [d]), f32s(7, [tokens * d]), f32s(8, [tokens * d]));
    let case = bench
        .case("decode_attention", vec![0.0_f32; d])
        .within(1e-4);
    race!(case, |out| decode_attention(&query, &keys, &values, out));

    let (rows, blocks) = (bench.size(256), bench.size(32));
    let packed = random(9, rows * blocks * 16, |rng| rng.u8(..));
    let (scales, x) = (f32s(10, [rows * blocks]), f32s(11, [32 * blocks]));
    let case = bench.case("q4_matvec", vec![0.0_f32; rows]).within(1e-4);
    race!(case, |y| q4_matvec(&packed, &scales, &x, y));

    let (batch, n) = (bench.size(32), bench.size(256));
    let gates = f32s(12, [4 * batch * n]);
    let case = bench
        .case(
            "lstm_cell",
            (f32s(13, [batch * n]), vec![0.0_f32; batch * n]),
        )
        .within(1e-5);
    race!(case, |(cell, hidden)| lstm_cell(n, &gates, cell, hidden));

    let (logits, k) = (f32s(14, [bench.size(100_000)]), bench.size(40));
    let case = bench.case("top_k", (vec![0.0_f32; k], vec![0_u32; k]));
    race!(case, |(best, tokens)| top_k(&logits, best, tokens));

    let (n, width, trees) = (bench.size(500), bench.size(20), bench.size(30));
    let (samples, threshold) = (f32s(15, [n * width]), f32s(16, [127 * trees]));
    let feature = random(17, 127 * trees, |rng| rng.u32(..width as u32));
    let case = bench.case("forest_predict", vec![0.0_f32; n]).within(1e-5);
    race!(case, |y| forest_predict(
        width, &samples, &feature, &threshold, y
    ));

    let boxes = random(18, n, |rng| {
        let (x, y) = (rng.f32(), rng.f32());
        [x, y, x + 0.1 + 0.2 * rng.f32(), y + 0.1 + 0.2 * rng.f32()]
    })
    .concat();
    let case = bench.case("suppress_overlaps", vec![0_u8; n]);
    race!(case, |keep| suppress_overlaps(0.5_f32, &boxes, keep));
}
