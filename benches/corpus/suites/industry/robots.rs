//! Robotics and machine control.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, random};

same_tokens! {
    fn arm_tips(lengths: &[f32], angles: &[f32], tip_x: &mut [f32], tip_y: &mut [f32]) {
        let joints = lengths.len();
        for pose in 0..tip_x.len() {
            let (mut heading, mut x, mut y) = (0.0_f32, 0.0, 0.0);
            for (j, &length) in lengths.iter().enumerate() {
                heading += angles[pose * joints + j];
                x += length * heading.cos();
                y += length * heading.sin();
            }
            tip_x[pose] = x;
            tip_y[pose] = y;
        }
    }

    fn systematic_resample(offset: f32, weights: &[f32], chosen: &mut [u32]) {
        let step = 1.0 / chosen.len() as f32;
        let (mut source, mut reached) = (0, weights[0]);
        for (i, out) in chosen.iter_mut().enumerate() {
            let target = (i as f32 + offset) * step;
            while reached < target && source + 1 < weights.len() {
                source += 1;
                reached += weights[source];
            }
            *out = source as u32;
        }
    }

    fn feed_rates(acceleration: f32, lengths: &[f32], speed: &mut [f32]) {
        for i in 1..speed.len() {
            let reachable = (speed[i - 1] * speed[i - 1] + 2.0 * acceleration * lengths[i - 1]).sqrt();
            speed[i] = speed[i].min(reachable);
        }
        for i in (1..speed.len()).rev() {
            let stoppable = (speed[i] * speed[i] + 2.0 * acceleration * lengths[i - 1]).sqrt();
            speed[i - 1] = speed[i - 1].min(stoppable);
        }
    }

    fn ransac_inliers(slack: f32, lines: &[f32], x: &[f32], y: &[f32], inliers: &mut [u32]) {
        for (k, count) in inliers.iter_mut().enumerate() {
            let (a, b, c) = (lines[3 * k], lines[3 * k + 1], lines[3 * k + 2]);
            let distances = x.iter().zip(y.iter()).map(|(px, py)| (a * px + b * py + c).abs());
            *count = distances.filter(|&d| d < slack).count() as u32;
        }
    }
}

tir::tir! {
    fn integrate_attitudes<N>(dt: f32, rates: &Buffer<f32, N, 3>, q: &mut Buffer<f32, N, 4>) {
        for i in 0..N {
            let (a, b, c) = (0.5 * dt * rates[[i, 0]], 0.5 * dt * rates[[i, 1]], 0.5 * dt * rates[[i, 2]]);
            let (w, x, y, z) = (q[[i, 0]], q[[i, 1]], q[[i, 2]], q[[i, 3]]);
            let turned = [w - x * a - y * b - z * c, x + w * a + y * c - z * b, y + w * b - x * c + z * a, z + w * c + x * b - y * a];
            let norm = turned.iter().map(|v| v * v).sum::<f32>().sqrt();
            for k in 0..4 {
                q[[i, k]] = turned[k] / norm;
            }
        }
    }

    /// One step of value iteration, over a dense model.
    fn bellman_backup<S, A>(moves: &Buffer<f32, S, A, S>, reward: &Buffer<f32, S, A>, value: &Buffer<f32, S>, next: &mut Buffer<f32, S>) {
        next.compute(|s| {
            (0..A).map(|a| reward[[s, a]] + 0.95 * (0..S).map(|t| moves[[s, a, t]] * value[t]).sum::<f32>()).max()
        });
    }
}

fn rust_attitudes(dt: f32, rates: &[f32], q: &mut [f32]) {
    for (q, rate) in q.as_chunks_mut().0.iter_mut().zip(rates.as_chunks().0) {
        let ([w, x, y, z], [a, b, c]) = (*q, rate.map(|r| 0.5 * dt * r));
        let turned = [
            w - x * a - y * b - z * c,
            x + w * a + y * c - z * b,
            y + w * b - x * c + z * a,
            z + w * c + x * b - y * a,
        ];
        let norm = turned.iter().map(|v| v * v).sum::<f32>().sqrt();
        *q = turned.map(|v| v / norm);
    }
}

fn rust_bellman(moves: &[f32], reward: &[f32], value: &[f32], next: &mut [f32]) {
    let (states, actions) = (value.len(), reward.len() / value.len());
    let expected = |odds: &[f32]| odds.iter().zip(value).map(|(p, v)| p * v).sum::<f32>();
    for (s, best) in next.iter_mut().enumerate() {
        let rows = moves[s * actions * states..].chunks_exact(states);
        let choices = reward[s * actions..][..actions].iter().zip(rows);
        let worths = choices.map(|(gain, odds)| gain + 0.95 * expected(odds));
        *best = worths.fold(f32::NEG_INFINITY, f32::max);
    }
}

pub fn run(bench: &mut Bench) {
    let (poses, joints) = (bench.size(3000), bench.size(7));
    let lengths = random(1, joints, |rng| 0.2 + rng.f32());
    let angles = f32s(2, [poses * joints]);
    let outputs = (vec![0.0_f32; poses], vec![0.0_f32; poses]);
    let case = bench.case("arm_tips", outputs).within(1e-4);
    race!(case, |(x, y)| arm_tips(&lengths, &angles, x, y));

    let n = bench.size(20_000);
    let weights = random(3, n, |rng| 2.0 * rng.f32() / n as f32);
    let case = bench.case("systematic_resample", vec![0_u32; n]);
    race!(case, |chosen| systematic_resample(
        0.4_f32, &weights, chosen
    ));
    let lengths = random(4, n, |rng| rng.f32());
    let case = bench.case("feed_rates", random(5, n, |rng| 100.0 * rng.f32()));
    race!(case, |speed| feed_rates(500.0_f32, &lengths, speed));
    let rates = f32s(6, [n, 3]);
    race!(
        bench
            .case("integrate_attitudes", f32s(7, [n, 4]))
            .within(1e-5),
        |q| integrate_attitudes(0.01_f32, &rates, q),
        |q| rust_attitudes(0.01, &rates, q),
    );

    let (n, tries) = (bench.size(2000), bench.size(200));
    let (lines, x, y) = (f32s(8, [3 * tries]), f32s(9, [n]), f32s(10, [n]));
    let case = bench.case("ransac_inliers", vec![0_u32; tries]);
    race!(case, |found| ransac_inliers(0.1_f32, &lines, &x, &y, found));

    let (states, actions) = (bench.size(200), bench.size(5));
    let odds = |rng: &mut fastrand::Rng| 2.0 * rng.f32() / states as f32;
    let moves = Array::random(11, [states, actions, states], odds);
    let (reward, value) = (f32s(12, [states, actions]), f32s(13, [states]));
    race!(
        bench
            .case("bellman_backup", Array::zeros([states]))
            .within(1e-4),
        |next| bellman_backup(&moves, &reward, &value, next),
        |next| rust_bellman(&moves, &reward, &value, next),
    );
}
