//! Audio, control, and graphics on floats.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, f64s, random};

same_tokens! {
    fn compressor(threshold: f32, ratio: f32, samples: &mut [f32]) {
        let mut envelope = 0.0_f32;
        for sample in samples.iter_mut() {
            let level = sample.abs();
            let speed = if level > envelope { 0.1 } else { 0.001 };
            envelope += speed * (level - envelope);
            if envelope > threshold {
                *sample *= (threshold + (envelope - threshold) / ratio) / envelope;
            }
        }
    }

    fn mix_to_stereo(tracks: &[f32], pan: &[f32], bus: &mut [f32], pcm: &mut [i16]) {
        let frames = bus.len() / 2;
        bus.fill(0.0);
        for (track, &p) in pan.iter().enumerate() {
            let (left, right) = ((1.0 - p).sqrt(), p.sqrt());
            for (i, &sample) in tracks[track * frames..(track + 1) * frames].iter().enumerate() {
                bus[2 * i] += left * sample;
                bus[2 * i + 1] += right * sample;
            }
        }
        for (out, &sample) in pcm.iter_mut().zip(bus.iter()) {
            *out = ((0.25 * sample).clamp(-1.0, 1.0) * 32767.0) as i16;
        }
    }

    fn feedback_echo(feedback: f32, dry: &[f32], line: &mut [f32], wet: &mut [f32]) {
        let mut head = 0;
        for i in 0..dry.len() {
            let delayed = line[head];
            line[head] = dry[i] + feedback * delayed;
            wet[i] = 0.7 * dry[i] + 0.3 * delayed;
            head += 1;
            if head == line.len() {
                head = 0;
            }
        }
    }

    fn cubic_resample(speed: f64, x: &[f32], y: &mut [f32]) {
        let last = x.len() - 1;
        for (i, out) in y.iter_mut().enumerate() {
            let position = i as f64 * speed;
            let k = (position as usize).min(last);
            let t = (position - position.floor()) as f32;
            let (a, b, c, d) = (x[k.saturating_sub(1)], x[k], x[(k + 1).min(last)], x[(k + 2).min(last)]);
            *out = b + 0.5 * t * (c - a + t * (2.0 * a - 5.0 * b + 4.0 * c - d + t * (3.0 * (b - c) + d - a)));
        }
    }

    fn goertzel_bank(samples: &[f32], coefficients: &[f32], power: &mut [f32]) {
        for (out, &c) in power.iter_mut().zip(coefficients.iter()) {
            let (mut s1, mut s2) = (0.0, 0.0);
            for &sample in samples {
                let s = sample + c * s1 - s2;
                s2 = s1;
                s1 = s;
            }
            *out = s1 * s1 + s2 * s2 - c * s1 * s2;
        }
    }

    fn pid_bank(dt: f32, setpoint: &[f32], measured: &[f32], integral: &mut [f32], last: &mut [f32], drive: &mut [f32]) {
        let (kp, ki, kd) = (0.8, 0.5, 0.002);
        for i in 0..drive.len() {
            let error = setpoint[i] - measured[i];
            let wanted: f32 = kp * error + ki * integral[i] + kd * (error - last[i]) / dt;
            drive[i] = wanted.clamp(-1.0, 1.0);
            if drive[i] == wanted {
                integral[i] += error * dt;
            }
            last[i] = error;
        }
    }

    fn kalman_track(dt: f64, noise: f64, readings: &[f64], track: &mut [f64]) {
        let (mut x, mut v) = (readings[0], 0.0);
        let (mut pxx, mut pxv, mut pvv) = (1.0, 0.0, 1.0);
        for (i, &z) in readings.iter().enumerate() {
            x += v * dt;
            pxx += dt * (2.0 * pxv + dt * pvv);
            pxv += dt * pvv;
            pvv += 0.01;
            let (kx, kv) = (pxx / (pxx + noise), pxv / (pxx + noise));
            let surprise = z - x;
            x += kx * surprise;
            v += kv * surprise;
            pvv -= kv * pxv;
            pxv *= 1.0 - kx;
            pxx *= 1.0 - kx;
            track[i] = x;
        }
    }

    fn skin_vertices(rest: &[f32], bones: &[f32], joints: &[u32], weights: &[f32], posed: &mut [f32]) {
        for v in 0..rest.len() / 3 {
            let (x, y, z) = (rest[3 * v], rest[3 * v + 1], rest[3 * v + 2]);
            let mut point = [0.0_f32; 3];
            for k in 4 * v..4 * v + 4 {
                let start = 12 * joints[k] as usize;
                let m = &bones[start..start + 12];
                for r in 0..3 {
                    point[r] += weights[k] * (m[4 * r] * x + m[4 * r + 1] * y + m[4 * r + 2] * z + m[4 * r + 3]);
                }
            }
            posed[3 * v..3 * v + 3].copy_from_slice(&point);
        }
    }

    fn trace_spheres(n: usize, spheres: &[f32], depth: &mut [f32]) {
        for row in 0..n {
            for column in 0..n {
                let (u, v) = (column as f32 / n as f32 - 0.5, row as f32 / n as f32 - 0.5);
                let dz = 1.0 / (u * u + v * v + 1.0).sqrt();
                let (dx, dy) = (u * dz, v * dz);
                let mut nearest = 100.0;
                for s in (0..spheres.len()).step_by(4) {
                    let (x, y, z, radius) = (spheres[s], spheres[s + 1], spheres[s + 2], spheres[s + 3]);
                    let along = x * dx + y * dy + z * dz;
                    let inside = radius * radius - (x * x + y * y + z * z - along * along);
                    if inside >= 0.0 {
                        let t = along - inside.sqrt();
                        if t > 0.0 && t < nearest {
                            nearest = t;
                        }
                    }
                }
                depth[row * n + column] = nearest;
            }
        }
    }

    #[private]
    fn to_srgb(linear: f32) -> f32 {
        if linear <= 0.0031308 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
    }

    fn filmic_tone_map(exposure: f32, radiance: &[f32], display: &mut [f32]) {
        for (out, &value) in display.iter_mut().zip(radiance.iter()) {
            let x = value * exposure;
            let mapped = x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14);
            *out = to_srgb(mapped.clamp(0.0, 1.0));
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(48_000);
    let x = f32s(1, [n]);
    let case = bench.case("compressor", x.clone()).within(1e-5);
    race!(case, |samples| compressor(0.3_f32, 4.0_f32, samples));
    let line = vec![0.0_f32; bench.size(4410)];
    let case = bench.case("feedback_echo", (line, vec![0.0_f32; n]));
    race!(case, |(line, wet)| feedback_echo(0.6_f32, &x, line, wet));
    let case = bench.case("cubic_resample", vec![0.0_f32; n]);
    race!(case, |y| cubic_resample(0.91875_f64, &x, y));
    let measured = f32s(2, [n]);
    let case = bench.case("pid_bank", (f32s(3, [n]), f32s(4, [n]), vec![0.0_f32; n]));
    race!(case, |(integral, last, drive)| pid_bank(
        0.01_f32, &x, &measured, integral, last, drive
    ));
    let radiance = random(5, n, |rng| 4.0 * rng.f32().powi(3));
    let case = bench.case("filmic_tone_map", vec![0.0_f32; n]).within(1e-5);
    race!(case, |display| filmic_tone_map(0.6_f32, &radiance, display));

    let (frames, count) = (bench.size(4096), bench.size(16));
    let (tracks, pan) = (f32s(6, [count * frames]), random(7, count, |rng| rng.f32()));
    let case = bench
        .case(
            "mix_to_stereo",
            (vec![0.0_f32; 2 * frames], vec![0_i16; 2 * frames]),
        )
        .within(1e-5);
    race!(case, |(bus, pcm)| mix_to_stereo(&tracks, &pan, bus, pcm));
    let (samples, coefficients) = (
        f32s(8, [frames]),
        random(9, count, |rng| 2.0 * (3.0 * rng.f32()).cos()),
    );
    let case = bench.case("goertzel_bank", vec![0.0_f32; count]);
    race!(case, |power| goertzel_bank(&samples, &coefficients, power));

    let n = bench.size(10_000);
    let readings = f64s(10, [n]);
    let case = bench.case("kalman_track", vec![0.0_f64; n]).within(1e-11);
    race!(case, |track| kalman_track(
        0.1_f64, 0.5_f64, &readings, track
    ));
    let count = bench.size(60);
    let (rest, bones) = (f32s(11, [3 * n]), f32s(12, [12 * count]));
    let (joints, weights) = (
        random(13, 4 * n, |rng| rng.u32(..count as u32)),
        random(14, 4 * n, |rng| 0.5 * rng.f32()),
    );
    let case = bench
        .case("skin_vertices", vec![0.0_f32; 3 * n])
        .within(1e-5);
    race!(case, |posed| skin_vertices(
        &rest, &bones, &joints, &weights, posed
    ));

    let (n, count) = (bench.size(96), bench.size(16));
    let spheres = random(15, count, |rng| {
        [
            4.0 * rng.f32() - 2.0,
            4.0 * rng.f32() - 2.0,
            4.0 + 4.0 * rng.f32(),
            0.2 + 0.5 * rng.f32(),
        ]
    })
    .concat();
    let case = bench.case("trace_spheres", vec![0.0_f32; n * n]);
    race!(case, |depth| trace_spheres(n, &spheres, depth));
}
