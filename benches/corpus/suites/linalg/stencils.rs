//! Stencils in time loops.

use std::hint::black_box;

use super::TOLERANCE;
use crate::Bench;
use crate::case::race;
use crate::data::f64s;

tir::tir! {
    fn jacobi2d<N>(steps: i64, a: &mut Buffer<f64, N, N>, b: &mut Buffer<f64, N, N>) {
        for _ in 0..steps {
            for i in 1..N - 1 { for j in 1..N - 1 {
                b[[i, j]] = 0.2 * (a[[i, j]] + a[[i, j - 1]] + a[[i, j + 1]] + a[[i + 1, j]] + a[[i - 1, j]]);
            } }
            for i in 1..N - 1 { for j in 1..N - 1 {
                a[[i, j]] = 0.2 * (b[[i, j]] + b[[i, j - 1]] + b[[i, j + 1]] + b[[i + 1, j]] + b[[i - 1, j]]);
            } }
        }
    }

    fn fdtd2d<T, X, Y>(fict: &Buffer<f64, T>, ex: &mut Buffer<f64, X, Y>, ey: &mut Buffer<f64, X, Y>, hz: &mut Buffer<f64, X, Y>) {
        for t in 0..T {
            for j in 0..Y { ey[[0, j]] = fict[t]; }
            for i in 1..X { for j in 0..Y { ey[[i, j]] -= 0.5 * (hz[[i, j]] - hz[[i - 1, j]]); } }
            for i in 0..X { for j in 1..Y { ex[[i, j]] -= 0.5 * (hz[[i, j]] - hz[[i, j - 1]]); } }
            for i in 0..X - 1 { for j in 0..Y - 1 {
                hz[[i, j]] -= 0.7 * (ex[[i, j + 1]] - ex[[i, j]] + ey[[i + 1, j]] - ey[[i, j]]);
            } }
        }
    }

    fn seidel2d<N>(steps: i64, a: &mut Buffer<f64, N, N>) {
        for _ in 0..steps {
            for i in 1..N - 1 { for j in 1..N - 1 {
                a[[i, j]] = (a[[i - 1, j - 1]] + a[[i - 1, j]] + a[[i - 1, j + 1]] + a[[i, j - 1]] + a[[i, j]] + a[[i, j + 1]]
                    + a[[i + 1, j - 1]] + a[[i + 1, j]] + a[[i + 1, j + 1]]) / 9.0;
            } }
        }
    }

    #[private]
    fn heat_step<N>(a: &Buffer<f64, N, N, N>, b: &mut Buffer<f64, N, N, N>) {
        for i in 1..N - 1 { for j in 1..N - 1 { for k in 1..N - 1 {
            let c = a[[i, j, k]];
            b[[i, j, k]] = 0.125 * (a[[i + 1, j, k]] - 2.0 * c + a[[i - 1, j, k]])
                + 0.125 * (a[[i, j + 1, k]] - 2.0 * c + a[[i, j - 1, k]])
                + 0.125 * (a[[i, j, k + 1]] - 2.0 * c + a[[i, j, k - 1]]) + c;
        } } }
    }

    fn heat3d<N>(steps: i64, a: &mut Buffer<f64, N, N, N>, b: &mut Buffer<f64, N, N, N>) {
        for _ in 0..steps {
            heat_step(a, b);
            heat_step(b, a);
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, steps) = (bench.size(400), black_box(10_i64));
    let grid = |seed| f64s(seed, [n, n]);
    race!(
        bench.case("jacobi2d", (grid(1), grid(2))).within(TOLERANCE),
        |(a, b)| jacobi2d(steps, a, b),
        |(a, b)| for _ in 0..steps {
            jacobi_step(n, a, b);
            jacobi_step(n, b, a);
        },
    );
    let (source, fields) = (f64s(4, [steps as usize]), (grid(1), grid(2), grid(3)));
    race!(
        bench.case("fdtd2d", fields).within(TOLERANCE),
        |(ex, ey, hz)| fdtd2d(&source, ex, ey, hz),
        |(ex, ey, hz)| for &value in source.iter() {
            fdtd_step(n, value, ex, ey, hz);
        },
    );
    race!(
        bench.case("seidel2d", grid(1)).within(TOLERANCE),
        |a| seidel2d(steps, a),
        |a| (0..steps).for_each(|_| seidel_step(n, a)),
    );

    let n = bench.size(64);
    let cubes = (f64s(1, [n, n, n]), f64s(2, [n, n, n]));
    race!(
        bench.case("heat3d", cubes).within(TOLERANCE),
        |(a, b)| heat3d(steps, a, b),
        |(a, b)| for _ in 0..steps {
            heat_step(n, a, b);
            heat_step(n, b, a);
        },
    );
}

fn jacobi_step(n: usize, a: &[f64], b: &mut [f64]) {
    for i in 1..n - 1 {
        let row = |i: usize| &a[i * n..][..n];
        let (up, here, down, out) = (row(i - 1), row(i), row(i + 1), &mut b[i * n..][..n]);
        for j in 1..n - 1 {
            out[j] = 0.2 * (here[j] + here[j - 1] + here[j + 1] + down[j] + up[j]);
        }
    }
}

fn fdtd_step(n: usize, source: f64, ex: &mut [f64], ey: &mut [f64], hz: &mut [f64]) {
    ey[..n].fill(source);
    for ((e, h), up) in ey[n..].iter_mut().zip(&hz[n..]).zip(&*hz) {
        *e -= 0.5 * (h - up);
    }
    for (e, h) in ex.chunks_exact_mut(n).zip(hz.chunks_exact(n)) {
        for (e, h) in e[1..].iter_mut().zip(h.windows(2)) {
            *e -= 0.5 * (h[1] - h[0]);
        }
    }
    for i in 0..n - 1 {
        let (h, x) = (&mut hz[i * n..][..n], &ex[i * n..][..n]);
        let (y, below) = (&ey[i * n..][..n], &ey[(i + 1) * n..][..n]);
        for j in 0..n - 1 {
            h[j] -= 0.7 * (x[j + 1] - x[j] + below[j] - y[j]);
        }
    }
}

fn seidel_step(n: usize, a: &mut [f64]) {
    for i in 1..n - 1 {
        let (up, rest) = a[(i - 1) * n..].split_at_mut(n);
        let (here, rest) = rest.split_at_mut(n);
        let down = &rest[..n];
        for j in 1..n - 1 {
            let sum = up[j - 1] + up[j] + up[j + 1] + here[j - 1] + here[j] + here[j + 1];
            here[j] = (sum + down[j - 1] + down[j] + down[j + 1]) / 9.0;
        }
    }
}

fn heat_step(n: usize, a: &[f64], b: &mut [f64]) {
    for i in 1..n - 1 {
        for j in 1..n - 1 {
            let row = |i: usize, j: usize| &a[(i * n + j) * n..][..n];
            let (here, out) = (row(i, j), &mut b[(i * n + j) * n..][..n]);
            let (front, back, down, up) =
                (row(i + 1, j), row(i - 1, j), row(i, j + 1), row(i, j - 1));
            for k in 1..n - 1 {
                out[k] = 0.125 * (front[k] - 2.0 * here[k] + back[k])
                    + 0.125 * (down[k] - 2.0 * here[k] + up[k])
                    + 0.125 * (here[k + 1] - 2.0 * here[k] + here[k - 1])
                    + here[k];
            }
        }
    }
}
