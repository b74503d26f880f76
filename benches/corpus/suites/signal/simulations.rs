//! Kernels that are mostly arithmetic.

use std::hint::black_box;

use crate::Bench;
use crate::case::race;
use crate::data::{Array, f32s, random};

tir::tir! {
    fn nbody<N>(pos: &Buffer<f32, N, 3>, mass: &Buffer<f32, N>, acc: &mut Buffer<f32, N, 3>) {
        for i in 0..N {
            let mut a = [0.0f32; 3];
            for j in 0..N {
                let d = [pos[[j, 0]] - pos[[i, 0]], pos[[j, 1]] - pos[[i, 1]], pos[[j, 2]] - pos[[i, 2]]];
                let r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
                let s = mass[j] / (r2 * r2.sqrt());
                for c in 0..3 { a[c] += s * d[c]; }
            }
            for c in 0..3 { acc[[i, c]] = a[c]; }
        }
    }

    fn mandelbrot<H, W>(limit: u32, out: &mut Buffer<u32, H, W>) {
        out.compute(|y, x| {
            let (cr, ci) = (x as f32 * (3.0 / W as f32) - 2.0, y as f32 * (2.0 / H as f32) - 1.0);
            let (mut zr, mut zi, mut n) = (0.0f32, 0.0f32, 0);
            while n < limit && zr * zr + zi * zi <= 4.0 {
                (zr, zi) = (zr * zr - zi * zi + cr, 2.0 * zr * zi + ci);
                n += 1;
            }
            n
        });
    }

    #[private]
    fn cdf<T: Float>(x: T) -> T { 0.5 * (1.0 + (x * std::f64::consts::FRAC_1_SQRT_2 as T).erf()) }

    fn black_scholes<T: Float, N>(r: T, vol: T, s: &Buffer<T, N>, k: &Buffer<T, N>, t: &Buffer<T, N>, call: &mut Buffer<T, N>, put: &mut Buffer<T, N>) {
        for i in 0..N {
            let root = vol * t[i].sqrt();
            let d1 = ((s[i] / k[i]).ln() + (r + 0.5 * vol * vol) * t[i]) / root;
            let paid = k[i] * (-r * t[i]).exp();
            call[i] = s[i] * cdf(d1) - paid * cdf(d1 - root);
            put[i] = call[i] - s[i] + paid;
        }
    }

    fn monte_carlo(n: i64, seed: u32) -> i64 {
        // Philox 2x32-10.
        let philox = |counter: u32, seed: u32| {
            let (mut a, mut b, mut key) = (counter, 0u32, seed);
            for _ in 0..10 {
                let p = a as u64 * 0xD256D193;
                (a, b) = ((p >> 32) as u32 ^ key ^ b, p as u32);
                key = key.wrapping_add(0x9E3779B9);
            }
            (a, b)
        };
        (0..n).filter(|&i| {
            let (a, b) = philox(i as u32, seed);
            let (x, y) = ((a >> 8) as f32 / 16777216.0, (b >> 8) as f32 / 16777216.0);
            x * x + y * y < 1.0
        }).count()
    }

    fn batch4x4<B>(a: &Buffer<f32, B, 4, 4>, b: &Buffer<f32, B, 4, 4>, c: &mut Buffer<f32, B, 4, 4>) {
        c.compute(|n, i, j| (0..4).map(|k| a[[n, i, k]] * b[[n, k, j]]).sum());
    }
}

// SAFETY: the C library's functions have these signatures, and take any value.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erff(x: f32) -> f32;
}

macro_rules! race_black_scholes {
    ($bench:ident, $name:literal, $ty:ident, $erf:ident, $tolerance:literal) => {
        let n = $bench.size(100_000);
        let between =
            |seed, low: $ty, high: $ty| random(seed, n, |rng| low + (high - low) * rng.$ty());
        let (s, k, t) = (
            between(1, 70.0, 130.0),
            between(2, 70.0, 130.0),
            between(3, 0.1, 2.1),
        );
        let (rate, vol): ($ty, $ty) = black_box((0.02, 0.3));
        race!(
            $bench
                .case($name, (vec![0.0; n], vec![0.0; n]))
                .within($tolerance),
            |(call, put)| black_scholes::<$ty>(rate, vol, &s, &k, &t, call, put),
            |(call, put)| {
                let cdf = |x: $ty| 0.5 * (1.0 + $erf(x * std::$ty::consts::FRAC_1_SQRT_2));
                for i in 0..n {
                    let root = vol * t[i].sqrt();
                    let d1 = ((s[i] / k[i]).ln() + (rate + 0.5 * vol * vol) * t[i]) / root;
                    let paid = k[i] * (-rate * t[i]).exp();
                    call[i] = s[i] * cdf(d1) - paid * cdf(d1 - root);
                    put[i] = call[i] - s[i] + paid;
                }
            },
        );
    };
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(1024);
    let (places, masses) = (f32s(1, [n, 3]), random(2, n, |rng| rng.f32() * 2.0 + 0.5));
    race!(
        bench.case("nbody", Array::zeros([n, 3])).within(1e-4),
        |pulls| nbody(&places, &masses, pulls),
        |pulls| rust_nbody(places.as_chunks().0, &masses, pulls.as_chunks_mut().0),
    );

    let (shape, limit) = ([bench.size(256), bench.size(384)], black_box(200_u32));
    race!(
        bench.case("mandelbrot", Array::zeros(shape)),
        |out| mandelbrot(limit, out),
        |out| rust_mandelbrot(shape, limit, out),
    );

    race_black_scholes!(bench, "black_scholes_f32", f32, erff, 1e-5);
    race_black_scholes!(bench, "black_scholes_f64", f64, erf, 1e-13);

    let (n, seed) = (bench.size(1_000_000) as i64, black_box(7_u32));
    race!(
        bench.case("monte_carlo", ()),
        |()| monte_carlo(n, seed),
        |()| (0..n as u32).filter(|&i| is_in_circle(i, seed)).count() as i64,
    );

    let shape = [bench.size(2000), 4, 4];
    let (a, b) = (f32s(1, shape), f32s(2, shape));
    race!(
        bench.case("batch4x4", Array::zeros(shape)).within(1e-6),
        |c| batch4x4(&a, &b, c),
        |c| rust_batch4x4(a.as_chunks().0, b.as_chunks().0, c.as_chunks_mut().0),
    );
}

fn rust_nbody(places: &[[f32; 3]], masses: &[f32], pulls: &mut [[f32; 3]]) {
    for (p, pull) in places.iter().zip(pulls) {
        let mut sum = [0.0; 3];
        for (q, mass) in places.iter().zip(masses) {
            let d = [q[0] - p[0], q[1] - p[1], q[2] - p[2]];
            let r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
            let strength = mass / (r2 * r2.sqrt());
            for (sum, d) in sum.iter_mut().zip(d) {
                *sum += strength * d;
            }
        }
        *pull = sum;
    }
}

fn rust_mandelbrot([height, width]: [usize; 2], limit: u32, out: &mut [u32]) {
    for (y, row) in out.chunks_exact_mut(width).enumerate() {
        for (x, out) in row.iter_mut().enumerate() {
            let cr = x as f32 * (3.0 / width as f32) - 2.0;
            let ci = y as f32 * (2.0 / height as f32) - 1.0;
            let (mut zr, mut zi, mut steps) = (0.0, 0.0, 0);
            while steps < limit && zr * zr + zi * zi <= 4.0 {
                (zr, zi) = (zr * zr - zi * zi + cr, 2.0 * zr * zi + ci);
                steps += 1;
            }
            *out = steps;
        }
    }
}

fn is_in_circle(counter: u32, seed: u32) -> bool {
    let (mut a, mut b, mut key) = (counter, 0, seed);
    for _ in 0..10 {
        let product = u64::from(a) * 0xD256_D193;
        (a, b) = ((product >> 32) as u32 ^ key ^ b, product as u32);
        key = key.wrapping_add(0x9E37_79B9);
    }
    let (x, y) = ((a >> 8) as f32 / 16777216.0, (b >> 8) as f32 / 16777216.0);
    x * x + y * y < 1.0
}

fn rust_batch4x4(a: &[[f32; 16]], b: &[[f32; 16]], c: &mut [[f32; 16]]) {
    for ((c, a), b) in c.iter_mut().zip(a).zip(b) {
        *c = std::array::from_fn(|at| (0..4).map(|k| a[at / 4 * 4 + k] * b[k * 4 + at % 4]).sum());
    }
}
