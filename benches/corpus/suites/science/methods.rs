//! Numerical methods, and dense and banded linear algebra.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f64s, random};

same_tokens! {
    fn thomas(lower: &[f64], diagonal: &[f64], upper: &[f64], scratch: &mut [f64], x: &mut [f64]) {
        let n = x.len();
        scratch[0] = upper[0] / diagonal[0];
        x[0] /= diagonal[0];
        for i in 1..n {
            let pivot = diagonal[i] - lower[i] * scratch[i - 1];
            scratch[i] = upper[i] / pivot;
            x[i] = (x[i] - lower[i] * x[i - 1]) / pivot;
        }
        for i in (0..n - 1).rev() {
            x[i] -= scratch[i] * x[i + 1];
        }
    }

    fn banded_matvec(half: usize, bands: &[f64], x: &[f64], y: &mut [f64]) {
        let (n, width) = (x.len(), 2 * half + 1);
        for i in 0..n {
            let mut sum = 0.0;
            for j in i.saturating_sub(half)..(i + half + 1).min(n) {
                sum += bands[i * width + j + half - i] * x[j];
            }
            y[i] = sum;
        }
    }

    #[private]
    fn inner(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b.iter()).map(|(a, b)| a * b).sum()
    }

    fn gram_schmidt(rows: usize, n: usize, q: &mut [f64]) {
        for i in 0..rows {
            let norm = inner(&q[i * n..(i + 1) * n], &q[i * n..(i + 1) * n]).sqrt();
            for value in q[i * n..(i + 1) * n].iter_mut() {
                *value /= norm;
            }
            for j in i + 1..rows {
                let overlap = inner(&q[i * n..(i + 1) * n], &q[j * n..(j + 1) * n]);
                for k in 0..n {
                    q[j * n + k] -= overlap * q[i * n + k];
                }
            }
        }
    }

    fn conjugate_gradient(a: &[f64], x: &mut [f64], r: &mut [f64], p: &mut [f64], ap: &mut [f64]) {
        let n = x.len();
        p.copy_from_slice(r);
        let mut residual = inner(r, r);
        for _ in 0..12 {
            if residual < 1e-24 {
                break;
            }
            for i in 0..n {
                ap[i] = inner(&a[i * n..(i + 1) * n], p);
            }
            let alpha = residual / inner(p, ap);
            for i in 0..n {
                x[i] += alpha * p[i];
                r[i] -= alpha * ap[i];
            }
            let next = inner(r, r);
            for i in 0..n {
                p[i] = r[i] + next / residual * p[i];
            }
            residual = next;
        }
        // The work vectors hold only rounding errors by now.
        r.fill(0.0);
        p.fill(0.0);
        ap.fill(0.0);
    }

    fn givens_hessenberg(n: usize, h: &mut [f64]) {
        for k in 0..n - 1 {
            let (a, b) = (h[k * n + k], h[(k + 1) * n + k]);
            if b == 0.0 {
                continue;
            }
            let r = (a * a + b * b).sqrt();
            let (c, s) = (a / r, b / r);
            for j in k..n {
                let (top, bottom) = (h[k * n + j], h[(k + 1) * n + j]);
                h[k * n + j] = c * top + s * bottom;
                h[(k + 1) * n + j] = c * bottom - s * top;
            }
        }
    }

    fn chebyshev_series(coefficients: &[f64], xs: &[f64], ys: &mut [f64]) {
        for (y, &x) in ys.iter_mut().zip(xs.iter()) {
            let (mut b1, mut b2) = (0.0, 0.0);
            for &c in coefficients.iter().skip(1).rev() {
                (b1, b2) = (2.0 * x * b1 - b2 + c, b1);
            }
            *y = x * b1 - b2 + coefficients[0];
        }
    }

    fn simpson_planck(panels: usize, from: f64, to: f64) -> f64 {
        let radiance = |x: f64| x * x * x / (x.exp() - 1.0);
        let h = (to - from) / (2 * panels) as f64;
        let mut total = radiance(from) + radiance(to);
        for i in 1..2 * panels {
            let weight = if i % 2 == 1 { 4.0 } else { 2.0 };
            total += weight * radiance(from + i as f64 * h);
        }
        total * h / 3.0
    }

    fn kepler_newton(mean: &[f64], eccentricity: &[f64], anomaly: &mut [f64]) {
        for i in 0..mean.len() {
            let (m, e) = (mean[i], eccentricity[i]);
            let mut x = m;
            for _ in 0..20 {
                let step = (x - e * x.sin() - m) / (1.0 - e * x.cos());
                x -= step;
                if step.abs() < 1e-12 {
                    break;
                }
            }
            anomaly[i] = x;
        }
    }

    fn divided_differences(x: &[f64], c: &mut [f64]) {
        let n = x.len();
        for order in 1..n {
            for i in (order..n).rev() {
                c[i] = (c[i] - c[i - 1]) / (x[i] - x[i - order]);
            }
        }
    }

    fn sturm_counts(diagonal: &[f64], off: &[f64], shifts: &[f64], below: &mut [u32]) {
        for (s, &shift) in shifts.iter().enumerate() {
            let (mut q, mut count) = (1.0_f64, 0);
            for i in 0..diagonal.len() {
                q = diagonal[i] - shift - off[i] * off[i] / q;
                if q.abs() < 1e-30 {
                    q = -1e-30;
                }
                if q < 0.0 {
                    count += 1;
                }
            }
            below[s] = count;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(20_000);
    let (lower, upper, diagonal) = (
        f64s(1, [n]),
        f64s(2, [n]),
        random(3, n, |rng| 3.0 + rng.f64()),
    );
    let case = bench
        .case("thomas", (vec![0.0_f64; n], f64s(4, [n])))
        .within(1e-12);
    race!(case, |(scratch, x)| thomas(
        &lower, &diagonal, &upper, scratch, x
    ));

    let (n, half) = (bench.size(5000), bench.size(10));
    let (bands, x) = (f64s(5, [n * (2 * half + 1)]), f64s(6, [n]));
    let case = bench.case("banded_matvec", vec![0.0_f64; n]).within(1e-12);
    race!(case, |y| banded_matvec(half, &bands, &x, y));

    let rows = bench.size(48);
    let n = rows + bench.size(208);
    let case = bench.case("gram_schmidt", f64s(7, [rows * n])).within(1e-9);
    race!(case, |q| gram_schmidt(rows, n, q));

    let n = bench.size(200);
    let a: Vec<f64> = (0..n * n)
        .map(|c| 0.6_f64.powi((c / n).abs_diff(c % n) as i32))
        .collect();
    let vectors = (
        vec![0.0_f64; n],
        f64s(8, [n]),
        vec![0.0_f64; n],
        vec![0.0_f64; n],
    );
    let case = bench.case("conjugate_gradient", vectors).within(1e-8);
    race!(case, |(x, r, p, ap)| conjugate_gradient(&a, x, r, p, ap));

    let n = bench.size(400);
    let case = bench.case("givens_hessenberg", f64s(9, [n * n]));
    race!(case, |h| givens_hessenberg(n, h));

    let (n, terms) = (bench.size(10_000), bench.size(16));
    let (coefficients, xs) = (f64s(10, [terms]), f64s(11, [n]));
    let case = bench.case("chebyshev_series", vec![0.0_f64; n]);
    race!(case, |ys| chebyshev_series(&coefficients, &xs, ys));
    let case = bench.case("simpson_planck", ()).within(1e-11);
    race!(case, |_| simpson_planck(n, 0.1_f64, 20.0_f64));

    let n = bench.size(3000);
    let (mean, eccentricity) = (
        random(12, n, |rng| rng.f64() * 6.0),
        random(13, n, |rng| rng.f64() * 0.7),
    );
    let case = bench.case("kepler_newton", vec![0.0_f64; n]).within(1e-10);
    race!(case, |anomaly| kepler_newton(&mean, &eccentricity, anomaly));

    let n = bench.size(500);
    let x: Vec<f64> = (0..n).map(|i| i as f64 * 0.02).collect();
    let case = bench.case("divided_differences", f64s(14, [n]));
    race!(case, |c| divided_differences(&x, c));

    let m = bench.size(100);
    let (diagonal, off, shifts) = (f64s(15, [n]), f64s(16, [n]), f64s(17, [m]));
    let case = bench.case("sturm_counts", vec![0_u32; m]);
    race!(case, |below| sturm_counts(&diagonal, &off, &shifts, below));
}
