//! Products, factorisations and solves over a triangle.

use super::{TOLERANCE, axpy, dot, factors, scale};
use crate::Bench;
use crate::case::race;
use crate::data::{Array, f64s};

tir::tir! {
    fn syrk<N, M>(alpha: f64, beta: f64, a: &Buffer<f64, N, M>, c: &mut Buffer<f64, N, N>) {
        for i in 0..N {
            for j in 0..=i { c[[i, j]] *= beta; }
            for k in 0..M {
                for j in 0..=i { c[[i, j]] += alpha * a[[i, k]] * a[[j, k]]; }
            }
        }
    }

    fn trmm<M, N>(alpha: f64, a: &Buffer<f64, M, M>, b: &mut Buffer<f64, M, N>) {
        for i in 0..M {
            for j in 0..N {
                for k in i + 1..M { b[[i, j]] += a[[k, i]] * b[[k, j]]; }
                b[[i, j]] *= alpha;
            }
        }
    }

    fn cholesky<N>(a: &mut Buffer<f64, N, N>) {
        for i in 0..N {
            for j in 0..i {
                for k in 0..j { a[[i, j]] -= a[[i, k]] * a[[j, k]]; }
                a[[i, j]] /= a[[j, j]];
            }
            for k in 0..i { a[[i, i]] -= a[[i, k]] * a[[i, k]]; }
            a[[i, i]] = a[[i, i]].sqrt();
        }
    }

    fn lu<N>(a: &mut Buffer<f64, N, N>) {
        for k in 0..N {
            for i in k + 1..N {
                a[[i, k]] /= a[[k, k]];
                for j in k + 1..N { a[[i, j]] -= a[[i, k]] * a[[k, j]]; }
            }
        }
    }

    fn covariance<N, M>(data: &mut Buffer<f64, N, M>, cov: &mut Buffer<f64, M, M>) {
        let mut mean = alloc::<f64>([M]);
        for j in 0..M {
            mean[j] = 0.0;
            for i in 0..N { mean[j] += data[[i, j]]; }
            mean[j] /= N as f64;
        }
        for i in 0..N { for j in 0..M { data[[i, j]] -= mean[j]; } }
        for i in 0..M {
            for j in i..M {
                cov[[i, j]] = 0.0;
                for k in 0..N { cov[[i, j]] += data[[k, i]] * data[[k, j]]; }
                cov[[i, j]] /= (N - 1) as f64;
                cov[[j, i]] = cov[[i, j]];
            }
        }
    }

    fn trisolv<N>(l: &Buffer<f64, N, N>, b: &Buffer<f64, N>, x: &mut Buffer<f64, N>) {
        for i in 0..N {
            x[i] = b[i];
            for j in 0..i { x[i] -= l[[i, j]] * x[j]; }
            x[i] /= l[[i, i]];
        }
    }

    fn trisolv_sum<N>(l: &Buffer<f64, N, N>, b: &Buffer<f64, N>, x: &mut Buffer<f64, N>) {
        for i in 0..N {
            let s: f64 = (0..i).map(|j| l[[i, j]] * x[j]).sum();
            x[i] = (b[i] - s) / l[[i, i]];
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, (alpha, beta)) = (bench.size(500).max(2), factors());
    let [a, b, c] = [1, 2, 3].map(|seed| f64s(seed, [n, n]));
    race!(
        bench.case("syrk", c).within(TOLERANCE),
        |c| syrk(alpha, beta, &a, c),
        |c| rust_syrk(n, alpha, beta, &a, c),
    );
    race!(
        bench.case("trmm", b).within(TOLERANCE),
        |b| trmm(alpha, &a, b),
        |b| rust_trmm(n, alpha, &a, b),
    );
    race!(
        bench
            .case("cholesky", positive_definite(n))
            .within(TOLERANCE),
        |a| cholesky(a),
        |a| rust_cholesky(n, a),
    );
    race!(
        bench.case("lu", positive_definite(n)).within(TOLERANCE),
        |a| lu(a),
        |a| rust_lu(n, a),
    );
    let outputs = (a, Array::zeros([n, n]));
    race!(
        bench.case("covariance", outputs).within(TOLERANCE),
        |(data, out)| covariance(data, out),
        |(data, out)| rust_covariance(n, data, out),
    );

    let n = bench.size(1000);
    let (lower, b) = (positive_definite(n), f64s(2, [n]));
    race!(
        bench.case("trisolv", vec![0.0; n]).within(TOLERANCE),
        |x| trisolv(&lower, &b, x),
        |x| rust_trisolv(&lower, &b, x),
    );
    race!(
        bench.case("trisolv_sum", vec![0.0; n]).within(TOLERANCE),
        |x| trisolv_sum(&lower, &b, x),
        |x| rust_trisolv(&lower, &b, x),
    );
}

/// Symmetric, with a dominant diagonal.
fn positive_definite(n: usize) -> Array<f64, 2> {
    let noise = f64s(1, [n, n]);
    let element = |at: usize| {
        let (i, j) = (at / n, at % n);
        noise[i * n + j] + noise[j * n + i] + if i == j { 2.0 * n as f64 } else { 0.0 }
    };
    Array::new([n, n], (0..n * n).map(element).collect())
}

fn rust_syrk(n: usize, alpha: f64, beta: f64, a: &[f64], c: &mut [f64]) {
    for (i, (c, row)) in c.chunks_exact_mut(n).zip(a.chunks_exact(n)).enumerate() {
        for (c, other) in c[..=i].iter_mut().zip(a.chunks_exact(n)) {
            *c = beta * *c + alpha * dot(row, other);
        }
    }
}

fn rust_trmm(n: usize, alpha: f64, a: &[f64], b: &mut [f64]) {
    for i in 0..n {
        let (row, below) = b[i * n..].split_at_mut(n);
        for (k, other) in (i + 1..).zip(below.chunks_exact(n)) {
            axpy(a[k * n + i], other, row);
        }
        scale(alpha, row);
    }
}

fn rust_cholesky(n: usize, a: &mut [f64]) {
    for i in 0..n {
        let (above, rest) = a.split_at_mut(i * n);
        let row = &mut rest[..n];
        for (j, other) in above.chunks_exact(n).enumerate() {
            row[j] = (row[j] - dot(&row[..j], &other[..j])) / other[j];
        }
        row[i] = (row[i] - dot(&row[..i], &row[..i])).sqrt();
    }
}

fn rust_lu(n: usize, a: &mut [f64]) {
    for k in 0..n {
        let (pivot, below) = a[k * n..].split_at_mut(n);
        for row in below.chunks_exact_mut(n) {
            row[k] /= pivot[k];
            axpy(-row[k], &pivot[k + 1..], &mut row[k + 1..]);
        }
    }
}

fn rust_covariance(n: usize, data: &mut [f64], out: &mut [f64]) {
    let mut mean = vec![0.0; n];
    for row in data.chunks_exact(n) {
        axpy(1.0, row, &mut mean);
    }
    mean.iter_mut().for_each(|mean| *mean /= n as f64);
    for row in data.chunks_exact_mut(n) {
        axpy(-1.0, &mean, row);
    }
    for i in 0..n {
        let upper = &mut out[i * n + i..(i + 1) * n];
        upper.fill(0.0);
        for row in data.chunks_exact(n) {
            axpy(row[i], &row[i..], upper);
        }
        for j in i..n {
            out[i * n + j] /= (n - 1) as f64;
            out[j * n + i] = out[i * n + j];
        }
    }
}

fn rust_trisolv(lower: &[f64], b: &[f64], x: &mut [f64]) {
    for (i, row) in lower.chunks_exact(b.len()).enumerate() {
        x[i] = (b[i] - dot(&row[..i], &x[..i])) / row[i];
    }
}
