//! CAD, manufacturing and chemical engineering.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    // The volume inside a closed mesh of triangles.
    fn mesh_volume(points: &[f64], faces: &[u32]) -> f64 {
        let six_times: f64 = (0..faces.len() / 3).map(|f| {
            let p = |corner: usize, axis: usize| points[3 * faces[3 * f + corner] as usize + axis];
            p(0, 0) * (p(1, 1) * p(2, 2) - p(1, 2) * p(2, 1))
                - p(0, 1) * (p(1, 0) * p(2, 2) - p(1, 2) * p(2, 0))
                + p(0, 2) * (p(1, 0) * p(2, 1) - p(1, 1) * p(2, 0))
        }).sum();
        six_times / 6.0
    }

    // Evaluates a cubic B-spline at each parameter, by de Boor's algorithm.
    fn de_boor(knots: &[f64], control: &[f64], at: &[f64], curve: &mut [f64]) {
        for (out, &t) in curve.iter_mut().zip(at) {
            let mut span = 3;
            while span + 1 < control.len() && knots[span + 1] <= t {
                span += 1;
            }
            let mut d = [0.0; 4];
            for j in 0..4 {
                d[j] = control[span - 3 + j];
            }
            for r in 1..4 {
                for j in (r..4).rev() {
                    let low = knots[span - 3 + j];
                    let alpha = (t - low) / (knots[span + 1 + j - r] - low);
                    d[j] = (1.0 - alpha) * d[j - 1] + alpha * d[j];
                }
            }
            *out = d[3];
        }
    }

    // The vapour fraction of each flashed mixture, by bisecting the Rachford-Rice equation.
    fn flash_fractions(feed: &[f64], ratios: &[f64], vapour: &mut [f64]) {
        let species = feed.len();
        for cell in 0..vapour.len() {
            let k = &ratios[cell * species..(cell + 1) * species];
            let (mut low, mut high) = (0.0, 1.0);
            for _ in 0..30 {
                let beta = 0.5 * (low + high);
                let excess: f64 = feed.iter().zip(k).map(|(z, k)| z * (k - 1.0) / (1.0 + beta * (k - 1.0))).sum();
                if excess > 0.0 {
                    low = beta;
                } else {
                    high = beta;
                }
            }
            vapour[cell] = 0.5 * (low + high);
        }
    }

    // The heat capacity of a gas mixture in each cell, from NASA's polynomials of two ranges.
    fn mixture_heat_capacity(fits: &[f64], fractions: &[f64], kelvin: &[f64], cp: &mut [f64]) {
        let species = fits.len() / 10;
        for (cell, &t) in kelvin.iter().enumerate() {
            let range = if t < 1000.0 { 0 } else { 5 };
            let mut total = 0.0;
            for s in 0..species {
                let a = &fits[10 * s + range..10 * s + range + 5];
                total += fractions[cell * species + s] * (a[0] + t * (a[1] + t * (a[2] + t * (a[3] + t * a[4]))));
            }
            cp[cell] = 8.314462618 * total;
        }
    }
}

tir::tir! {
    /// The lowest height of a milling cutter over each point, at which it does not gouge the part.
    fn drop_cutter<H, W, K>(part: &Buffer<f32, {H + K - 1}, {W + K - 1}>, tool: &Buffer<f32, K, K>, height: &mut Buffer<f32, H, W>) {
        height.compute(|y, x| grid(K, K).map(|(i, j)| part[[y + i, x + j]] - tool[[i, j]]).max());
    }
}

fn rust_cutter(w: usize, k: usize, part: &[f32], tool: &[f32], height: &mut [f32]) {
    for (y, out) in height.chunks_exact_mut(w).enumerate() {
        out.fill(f32::NEG_INFINITY);
        for (i, profile) in tool.chunks_exact(k).enumerate() {
            for (j, lift) in profile.iter().enumerate() {
                for (out, z) in out.iter_mut().zip(&part[(y + i) * (w + k - 1) + j..]) {
                    *out = out.max(z - lift);
                }
            }
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(10_000);
    let points = f64s(1, [3 * (n + 64)]);
    let faces = random(2, 2 * n, |rng| {
        let first = rng.u32(..n as u32);
        [first, first + rng.u32(1..32), first + rng.u32(32..64)]
    });
    let (faces, case) = (faces.concat(), bench.case("mesh_volume", ()));
    race!(case.within(1e-9), |_| mesh_volume(&points, &faces));

    let (spans, n) = (bench.size(24), bench.size(8000));
    let knot = |i: usize| (i.clamp(3, spans + 3) - 3) as f64 / spans as f64;
    let knots: Vec<f64> = (0..spans + 7).map(knot).collect();
    let control = f64s(3, [spans + 3]);
    let at: Vec<f64> = (0..n).map(|i| i as f64 / n as f64).collect();
    let case = bench.case("de_boor", vec![0.0_f64; n]);
    race!(case, |curve| de_boor(&knots, &control, &at, curve));

    let (species, n) = (bench.size(9), bench.size(1000));
    let feed = random(4, species, |rng| 2.0 * rng.f64() / species as f64);
    let ratios = random(5, n * species, |rng| (4.0 * rng.f64() - 2.0).exp());
    let case = bench.case("flash_fractions", vec![0.0_f64; n]).within(1e-8);
    race!(case, |vapour| flash_fractions(&feed, &ratios, vapour));

    let (species, n) = (bench.size(53), bench.size(2000));
    let fit = |rng: &mut fastrand::Rng| [4.0, 1e-3, -1e-7, 1e-10, -1e-14].map(|a| a * rng.f64());
    let fits = random(6, 2 * species, fit).concat();
    let parts = random(7, n * species, |rng| 2.0 * rng.f64() / species as f64);
    let kelvin = random(8, n, |rng| 300.0 + 2000.0 * rng.f64());
    let case = bench.case("mixture_heat_capacity", vec![0.0_f64; n]);
    race!(case.within(1e-12), |cp| mixture_heat_capacity(
        &fits, &parts, &kelvin, cp
    ));

    let (h, w, k) = (bench.size(120), bench.size(160), bench.size(11));
    let (part, tool) = (f32s(9, [h + k - 1, w + k - 1]), f32s(10, [k, k]));
    race!(
        bench.case("drop_cutter", Array::zeros([h, w])),
        |height| drop_cutter(&part, &tool, height),
        |height| rust_cutter(w, k, &part, &tool, height),
    );
}
