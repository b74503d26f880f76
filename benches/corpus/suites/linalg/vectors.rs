//! Sweeps over a matrix that read or feed vectors.

use super::{TOLERANCE, axpy, dot, factors};
use crate::Bench;
use crate::case::race;
use crate::data::f64s;

tir::tir! {
    fn atax<M, N>(a: &Buffer<f64, M, N>, x: &Buffer<f64, N>, y: &mut Buffer<f64, N>) {
        y.fill(0.0);
        for i in 0..M {
            let mut t = 0.0;
            for j in 0..N { t += a[[i, j]] * x[j]; }
            for j in 0..N { y[j] += a[[i, j]] * t; }
        }
    }

    fn bicg<M, N>(a: &Buffer<f64, N, M>, p: &Buffer<f64, M>, r: &Buffer<f64, N>, s: &mut Buffer<f64, M>, q: &mut Buffer<f64, N>) {
        s.fill(0.0);
        for i in 0..N {
            q[i] = 0.0;
            for j in 0..M {
                s[j] += r[i] * a[[i, j]];
                q[i] += a[[i, j]] * p[j];
            }
        }
    }

    fn gemver<N>(alpha: f64, beta: f64, a: &mut Buffer<f64, N, N>, u1: &Buffer<f64, N>, v1: &Buffer<f64, N>, u2: &Buffer<f64, N>,
                     v2: &Buffer<f64, N>, y: &Buffer<f64, N>, z: &Buffer<f64, N>, x: &mut Buffer<f64, N>, w: &mut Buffer<f64, N>) {
        for i in 0..N { for j in 0..N { a[[i, j]] += u1[i] * v1[j] + u2[i] * v2[j]; } }
        for i in 0..N { for j in 0..N { x[i] += beta * a[[j, i]] * y[j]; } }
        for i in 0..N { x[i] += z[i]; }
        for i in 0..N { for j in 0..N { w[i] += alpha * a[[i, j]] * x[j]; } }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, (alpha, beta)) = (bench.size(1000), factors());
    let (a, zeros) = (f64s(1, [n, n]), || vec![0.0; n]);
    let [y, z, u1, v1, u2, v2] = [2, 3, 4, 5, 6, 7].map(|seed| f64s(seed, [n]));
    race!(
        bench.case("atax", zeros()).within(TOLERANCE),
        |out| atax(&a, &y, out),
        |out| rust_atax(&a, &y, out),
    );
    race!(
        bench.case("bicg", (zeros(), zeros())).within(TOLERANCE),
        |(s, q)| bicg(&a, &y, &z, s, q),
        |(s, q)| rust_bicg(&a, &y, &z, s, q),
    );
    race!(
        bench
            .case("gemver", (a, zeros(), zeros()))
            .within(TOLERANCE),
        |(a, x, w)| gemver(alpha, beta, a, &u1, &v1, &u2, &v2, &y, &z, x, w),
        |(a, x, w)| {
            for (i, row) in a.chunks_exact_mut(n).enumerate() {
                let (u1, u2) = (u1[i], u2[i]);
                for ((a, v1), v2) in row.iter_mut().zip(&*v1).zip(&*v2) {
                    *a += u1 * v1 + u2 * v2;
                }
            }
            for (row, y) in a.chunks_exact(n).zip(&*y) {
                axpy(beta * y, row, x);
            }
            axpy(1.0, &z, x);
            for (row, w) in a.chunks_exact(n).zip(w) {
                *w += alpha * dot(row, x);
            }
        },
    );
}

fn rust_atax(a: &[f64], x: &[f64], y: &mut [f64]) {
    y.fill(0.0);
    for row in a.chunks_exact(x.len()) {
        axpy(dot(row, x), row, y);
    }
}

fn rust_bicg(a: &[f64], p: &[f64], r: &[f64], s: &mut [f64], q: &mut [f64]) {
    s.fill(0.0);
    for ((row, q), r) in a.chunks_exact(p.len()).zip(q).zip(r) {
        let mut sum = 0.0;
        for ((a, s), p) in row.iter().zip(s.iter_mut()).zip(p) {
            *s += r * a;
            sum += a * p;
        }
        *q = sum;
    }
}
