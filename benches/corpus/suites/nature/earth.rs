//! Seismology and remote sensing.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, random};

same_tokens! {
    // The samples at which a trace's short-term energy first outruns its long-term energy, and how many.
    fn pick_arrivals(trace: &[i32], picks: &mut [u32]) -> usize {
        let (mut short, mut long) = (0.0_f64, 1e4_f64);
        let (mut triggered, mut found) = (false, 0);
        for (i, &count) in trace.iter().enumerate() {
            let energy = (count as f64).powi(2);
            short += (energy - short) / 20.0;
            long += (energy - long) / 500.0;
            if !triggered && short > 3.0 * long && found < picks.len() {
                picks[found] = i as u32;
                found += 1;
                triggered = true;
            } else if short < 1.5 * long {
                triggered = false;
            }
        }
        found
    }

    // Corrects a gather of seismic traces for normal moveout, and stacks them.
    fn moveout_stack(dt: f32, offsets: &[f32], velocity: &[f32], gather: &[f32], stack: &mut [f32]) {
        let n = stack.len();
        for i in 0..n {
            let t0 = i as f32 * dt;
            let (mut sum, mut fold) = (0.0, 0);
            for (trace, &x) in offsets.iter().enumerate() {
                let at = (t0 * t0 + (x / velocity[i]).powi(2)).sqrt() / dt;
                let k = at as usize;
                if k + 1 < n {
                    let part = at - k as f32;
                    sum += gather[trace * n + k] * (1.0 - part) + gather[trace * n + k + 1] * part;
                    fold += 1;
                }
            }
            stack[i] = if fold > 0 { sum / fold as f32 } else { 0.0 };
        }
    }

    // The greatest vegetation index of each pixel over a season's clear scenes, and its scene.
    fn greenest_pixels(red: &[u16], infrared: &[u16], flags: &[u8], best: &mut [f32], when: &mut [u8]) {
        let pixels = best.len();
        best.fill(-1.0);
        for scene in 0..red.len() / pixels {
            for p in 0..pixels {
                let at = scene * pixels + p;
                let (r, nir) = (red[at] as f32, infrared[at] as f32);
                let ndvi = (nir - r) / (nir + r);
                if flags[at] & 0b1010 == 0 && ndvi > best[p] {
                    best[p] = ndvi;
                    when[p] = scene as u8;
                }
            }
        }
    }
}

tir::tir! {
    /// The angle between each pixel's spectrum and each mineral's.
    fn spectral_angles<P, B, M>(cube: &Buffer<f32, P, B>, minerals: &Buffer<f32, M, B>, angle: &mut Buffer<f32, P, M>) {
        let pixel_norm = compute([P], |p| (0..B).map(|b| cube[[p, b]].powi(2)).sum::<f32>().sqrt());
        let mineral_norm = compute([M], |m| (0..B).map(|b| minerals[[m, b]].powi(2)).sum::<f32>().sqrt());
        angle.compute(|p, m| {
            let dot: f32 = (0..B).map(|b| cube[[p, b]] * minerals[[m, b]]).sum();
            (dot / (pixel_norm[p] * mineral_norm[m])).clamp(-1.0, 1.0).acos()
        });
    }

    /// Lee's filter for the speckle of a radar image, over windows of five by five.
    fn despeckle<H, W>(noise: f32, image: &Buffer<f32, H, W>, out: &mut Buffer<f32, {H - 4}, {W - 4}>) {
        out.compute(|y, x| {
            let mean = grid(5, 5).map(|(i, j)| image[[y + i, x + j]]).sum::<f32>() / 25.0;
            let variance = grid(5, 5).map(|(i, j)| (image[[y + i, x + j]] - mean).powi(2)).sum::<f32>() / 25.0;
            mean + variance / (variance + noise) * (image[[y + 2, x + 2]] - mean)
        });
    }
}

fn rust_angles(bands: usize, cube: &[f32], minerals: &[f32], angle: &mut [f32]) {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let norms: Vec<f32> = minerals
        .chunks_exact(bands)
        .map(|m| dot(m, m).sqrt())
        .collect();
    for (row, pixel) in angle
        .chunks_exact_mut(norms.len())
        .zip(cube.chunks_exact(bands))
    {
        let length = dot(pixel, pixel).sqrt();
        for ((out, mineral), norm) in row.iter_mut().zip(minerals.chunks_exact(bands)).zip(&norms) {
            *out = (dot(pixel, mineral) / (length * norm))
                .clamp(-1.0, 1.0)
                .acos();
        }
    }
}

fn rust_despeckle(w: usize, noise: f32, image: &[f32], out: &mut [f32]) {
    for (y, row) in out.chunks_exact_mut(w - 4).enumerate() {
        let rows: [&[f32]; 5] = std::array::from_fn(|i| &image[(y + i) * w..][..w]);
        for (x, out) in row.iter_mut().enumerate() {
            let window = || rows.iter().flat_map(|row| &row[x..x + 5]);
            let mean = window().sum::<f32>() / 25.0;
            let variance = window().map(|v| (v - mean).powi(2)).sum::<f32>() / 25.0;
            *out = mean + variance / (variance + noise) * (rows[2][x + 2] - mean);
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(60_000);
    let trace = random(1, n, |rng| {
        rng.i32(-150..150) * if rng.u32(..400) == 0 { 20 } else { 1 }
    });
    let case = bench.case("pick_arrivals", vec![0_u32; 256]);
    race!(case, |picks| pick_arrivals(&trace, picks));

    let (traces, n) = (bench.size(60), bench.size(1500));
    let offsets: Vec<f32> = (0..traces).map(|i| 25.0 * i as f32).collect();
    let velocity: Vec<f32> = (0..n).map(|i| 1500.0 + 2.0 * i as f32).collect();
    let gather = f32s(2, [traces * n]);
    let case = bench.case("moveout_stack", vec![0.0_f32; n]).within(1e-5);
    race!(case, |stack| moveout_stack(
        0.004_f32, &offsets, &velocity, &gather, stack
    ));

    let (scenes, n) = (bench.size(12), bench.size(128 * 128));
    let [red, infrared] = [3, 4].map(|seed| random(seed, scenes * n, |rng| rng.u16(100..6000)));
    let flags = random(5, scenes * n, |rng| [0_u8, 0, 0, 1, 2, 8][rng.usize(..6)]);
    let case = bench.case("greenest_pixels", (vec![0.0_f32; n], vec![0_u8; n]));
    race!(case, |(best, when)| greenest_pixels(
        &red, &infrared, &flags, best, when
    ));

    let (n, bands, kinds) = (bench.size(600), bench.size(216) + 8, bench.size(10));
    let cube = Array::random(6, [n, bands], |rng| rng.f32());
    let minerals = Array::random(7, [kinds, bands], |rng| rng.f32());
    race!(
        bench
            .case("spectral_angles", Array::zeros([n, kinds]))
            .within(1e-4),
        |angle| spectral_angles(&cube, &minerals, angle),
        |angle| rust_angles(bands, &cube, &minerals, angle),
    );

    let (h, w) = (bench.size(196), bench.size(252));
    let image = Array::random(8, [h + 4, w + 4], |rng| rng.f32());
    race!(
        bench.case("despeckle", Array::zeros([h, w])).within(1e-5),
        |out| despeckle(0.05_f32, &image, out),
        |out| rust_despeckle(w + 4, 0.05, &image, out),
    );
}
