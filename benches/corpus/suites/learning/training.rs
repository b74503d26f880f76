//! Losses, gradients and optimisers.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, random};

same_tokens! {
    fn adam_step(rate: f32, step: f32, grad: &[f32], weight: &mut [f32], m: &mut [f32], v: &mut [f32]) {
        let (beta1, beta2) = (0.9_f32, 0.999_f32);
        let (bias1, bias2) = (1.0 - beta1.powf(step), 1.0 - beta2.powf(step));
        for i in 0..weight.len() {
            m[i] = beta1 * m[i] + (1.0 - beta1) * grad[i];
            v[i] = beta2 * v[i] + (1.0 - beta2) * grad[i] * grad[i];
            weight[i] -= rate * (m[i] / bias1 / ((v[i] / bias2).sqrt() + 1e-8) + 0.01 * weight[i]);
        }
    }

    fn clip_gradient(limit: f32, grad: &mut [f32]) -> f32 {
        let norm = grad.iter().map(|g| g * g).sum::<f32>().sqrt();
        if norm > limit {
            grad.iter_mut().for_each(|g| *g *= limit / norm);
        }
        norm
    }

    fn cross_entropy(classes: usize, logits: &[f32], labels: &[u32], grad: &mut [f32]) -> f32 {
        let mut loss = 0.0;
        for (i, &label) in labels.iter().enumerate() {
            let row = &logits[i * classes..(i + 1) * classes];
            let out = &mut grad[i * classes..(i + 1) * classes];
            let peak = row.iter().fold(f32::NEG_INFINITY, |a, &b| a.max(b));
            let mut total = 0.0_f32;
            for c in 0..classes {
                out[c] = (row[c] - peak).exp();
                total += out[c];
            }
            for p in out.iter_mut() {
                *p /= total;
            }
            out[label as usize] -= 1.0;
            loss += total.ln() + (peak - row[label as usize]);
        }
        loss / labels.len() as f32
    }

    fn layer_norm_backward(x_hat: &[f32], dy: &[f32], gain: &[f32], rstd: &[f32], dx: &mut [f32], dgain: &mut [f32]) {
        let n = gain.len();
        for r in 0..rstd.len() {
            let (mut plain, mut weighted) = (0.0, 0.0);
            for j in 0..n {
                let g = dy[r * n + j] * gain[j];
                plain += g;
                weighted += g * x_hat[r * n + j];
                dgain[j] += dy[r * n + j] * x_hat[r * n + j];
            }
            for j in 0..n {
                let g = dy[r * n + j] * gain[j];
                dx[r * n + j] = rstd[r] * (g - (plain + x_hat[r * n + j] * weighted) / n as f32);
            }
        }
    }

    fn logistic_epoch(rate: f32, features: &[f32], targets: &[f32], weights: &mut [f32]) {
        let n = weights.len();
        for (i, &target) in targets.iter().enumerate() {
            let sample = &features[i * n..(i + 1) * n];
            let z: f32 = sample.iter().zip(weights.iter()).map(|(x, w)| x * w).sum();
            let error = 1.0 / (1.0 + (-z).exp()) - target;
            for (w, x) in weights.iter_mut().zip(sample.iter()) {
                *w -= rate * error * x;
            }
        }
    }

    fn embedding_backward(width: usize, tokens: &[u32], dy: &[f32], table: &mut [f32]) {
        for t in 0..tokens.len() {
            if tokens[t] == 0 {
                continue;
            }
            let row = tokens[t] as usize * width;
            for j in 0..width {
                table[row + j] += dy[t * width + j];
            }
        }
    }

    fn dropout(seed: u32, chance: f32, x: &mut [f32]) {
        let mut state = seed;
        for value in x.iter_mut() {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            let draw = (state >> 8) as f32 / 16777216.0;
            *value = if draw < chance { 0.0 } else { *value / (1.0 - chance) };
        }
    }

    fn huber_loss(delta: f32, predicted: &[f32], wanted: &[f32], grad: &mut [f32]) -> f32 {
        let mut loss = 0.0;
        for i in 0..predicted.len() {
            let error = predicted[i] - wanted[i];
            if error.abs() <= delta {
                loss += 0.5 * error * error;
                grad[i] = error;
            } else {
                loss += delta * (error.abs() - 0.5 * delta);
                grad[i] = delta * error.signum();
            }
        }
        loss
    }

    fn advantages(actors: usize, reward: &[f32], value: &[f32], ended: &[u8], advantage: &mut [f32]) {
        let steps = reward.len() / actors;
        for actor in 0..actors {
            let mut running = 0.0;
            for t in (0..steps).rev() {
                let i = t * actors + actor;
                let carry = if ended[i] != 0 { 0.0 } else { 0.99 };
                let surprise = reward[i] + carry * value[i + actors] - value[i];
                running = surprise + 0.95 * carry * running;
                advantage[i] = running;
            }
        }
    }

    fn best_splits(bins: usize, grad: &[f32], hess: &[f32], gains: &mut [f32], cuts: &mut [u32]) {
        for feature in 0..gains.len() {
            let g = &grad[feature * bins..(feature + 1) * bins];
            let h = &hess[feature * bins..(feature + 1) * bins];
            let (g_all, h_all): (f32, f32) = (g.iter().sum(), h.iter().sum());
            let (mut g_left, mut h_left) = (0.0, 0.0);
            gains[feature] = 0.0;
            for bin in 0..bins - 1 {
                g_left += g[bin];
                h_left += h[bin];
                let (g_right, h_right) = (g_all - g_left, h_all - h_left);
                let gain = g_left * g_left / (h_left + 1.0) + g_right * g_right / (h_right + 1.0);
                if gain > gains[feature] {
                    gains[feature] = gain;
                    cuts[feature] = bin as u32;
                }
            }
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(100_000);
    let (x, y) = (f32s(1, [n]), f32s(2, [n]));
    let outputs = (y.clone(), f32s(3, [n]), random(4, n, |rng| 0.1 + rng.f32()));
    let case = bench.case("adam_step", outputs).within(1e-5);
    race!(case, |(weight, m, v)| adam_step(
        0.001_f32, 100.0_f32, &x, weight, m, v
    ));
    let case = bench.case("clip_gradient", x.clone()).within(1e-4);
    race!(case, |grad| clip_gradient(1.0_f32, grad));
    let case = bench.case("dropout", x.clone());
    race!(case, |x| dropout(12345_u32, 0.1_f32, x));
    let case = bench.case("huber_loss", vec![0.0_f32; n]).within(1e-4);
    race!(case, |grad| huber_loss(1.0_f32, &x, &y, grad));

    let (rows, n) = (bench.size(256), bench.size(300));
    let (x, dy) = (f32s(5, [rows * n]), f32s(6, [rows * n]));
    let labels = random(7, rows, |rng| rng.u32(..n as u32));
    let case = bench
        .case("cross_entropy", vec![0.0_f32; rows * n])
        .within(1e-5);
    race!(case, |grad| cross_entropy(n, &x, &labels, grad));
    let (gain, rstd) = (f32s(8, [n]), random(9, rows, |rng| 0.5 + rng.f32()));
    let case = bench
        .case(
            "layer_norm_backward",
            (vec![0.0_f32; rows * n], vec![0.0_f32; n]),
        )
        .within(1e-4);
    race!(case, |(dx, dgain)| layer_norm_backward(
        &x, &dy, &gain, &rstd, dx, dgain
    ));
    let targets = random(10, rows, |rng| f32::from(rng.bool()));
    let case = bench.case("logistic_epoch", f32s(11, [n])).within(1e-4);
    race!(case, |weights| logistic_epoch(
        0.01_f32, &x, &targets, weights
    ));
    let words = bench.size(500);
    let tokens = random(12, rows, |rng| rng.u32(..words as u32));
    let case = bench.case("embedding_backward", vec![0.0_f32; words * n]);
    race!(case, |table| embedding_backward(n, &tokens, &dy, table));

    let (steps, actors) = (bench.size(512), bench.size(64));
    let (reward, value) = (f32s(13, [steps * actors]), f32s(14, [(steps + 1) * actors]));
    let ended = random(15, steps * actors, |rng| u8::from(rng.f32() < 0.02));
    let case = bench.case("advantages", vec![0.0_f32; steps * actors]);
    race!(case, |advantage| advantages(
        actors, &reward, &value, &ended, advantage
    ));

    // Whole numbers, so that the order of the sums cannot move a cut.
    let (features, bins) = (bench.size(200), bench.size(255));
    let grad = random(16, features * bins, |rng| f32::from(rng.i8(..)));
    let hess = random(17, features * bins, |rng| f32::from(rng.u8(..)));
    let case = bench.case(
        "best_splits",
        (vec![0.0_f32; features], vec![0_u32; features]),
    );
    race!(case, |(gains, cuts)| best_splits(
        bins, &grad, &hess, gains, cuts
    ));
}
