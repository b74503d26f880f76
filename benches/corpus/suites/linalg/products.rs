//! Matrix products, in several spellings.

use super::{TOLERANCE, axpy, factors, scale};
use crate::Bench;
use crate::case::race;
use crate::data::f64s;

tir::tir! {
    fn gemm<M, N, K>(alpha: f64, beta: f64, a: &Buffer<f64, M, K>, b: &Buffer<f64, K, N>, c: &mut Buffer<f64, M, N>) {
        for i in 0..M {
            for j in 0..N { c[[i, j]] *= beta; }
            for k in 0..K {
                for j in 0..N { c[[i, j]] += alpha * a[[i, k]] * b[[k, j]]; }
            }
        }
    }

    fn gemm_formula<M, N, K>(alpha: f64, beta: f64, a: &Buffer<f64, M, K>, b: &Buffer<f64, K, N>, c: &mut Buffer<f64, M, N>) {
        c.compute(|i, j| beta * c[[i, j]] + alpha * (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum::<f64>());
    }

    #[private]
    fn product<M, N, K>(alpha: f64, beta: f64, a: &Buffer<f64, M, K>, b: &Buffer<f64, K, N>, c: &mut Buffer<f64, M, N>) {
        c.compute(|i, j| beta * c[[i, j]] + alpha * (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum::<f64>());
    }

    fn gemm_helper<M, N, K>(alpha: f64, beta: f64, a: &Buffer<f64, M, K>, b: &Buffer<f64, K, N>, c: &mut Buffer<f64, M, N>) {
        product(alpha, beta, a, b, c);
    }

    fn gemm_flat(n: usize, alpha: f64, beta: f64, a: &[f64], b: &[f64], c: &mut [f64]) {
        for i in 0..n {
            for j in 0..n { c[i * n + j] *= beta; }
            for k in 0..n {
                for j in 0..n { c[i * n + j] += alpha * a[i * n + k] * b[k * n + j]; }
            }
        }
    }

    fn mm2<I, J, K, L>(alpha: f64, beta: f64, a: &Buffer<f64, I, K>, b: &Buffer<f64, K, J>, c: &Buffer<f64, J, L>, d: &mut Buffer<f64, I, L>) {
        let mut tmp = alloc::<f64>([I, J]);
        for i in 0..I {
            for j in 0..J {
                tmp[[i, j]] = 0.0;
                for k in 0..K { tmp[[i, j]] += alpha * a[[i, k]] * b[[k, j]]; }
            }
        }
        for i in 0..I {
            for j in 0..L {
                d[[i, j]] *= beta;
                for k in 0..J { d[[i, j]] += tmp[[i, k]] * c[[k, j]]; }
            }
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, (alpha, beta)) = (bench.size(500), factors());
    let [a, b, c, d] = [1, 2, 3, 4].map(|seed| f64s(seed, [n, n]));
    race!(
        bench.case("gemm", c.clone()).within(TOLERANCE),
        |c| gemm(alpha, beta, &a, &b, c),
        |c| rust_gemm(n, alpha, beta, &a, &b, c),
    );
    race!(
        bench.case("gemm_formula", c.clone()).within(TOLERANCE),
        |c| gemm_formula(alpha, beta, &a, &b, c),
        |c| rust_gemm(n, alpha, beta, &a, &b, c),
    );
    race!(
        bench.case("gemm_helper", c.clone()).within(TOLERANCE),
        |c| gemm_helper(alpha, beta, &a, &b, c),
        |c| rust_gemm(n, alpha, beta, &a, &b, c),
    );
    let (flat_a, flat_b) = (a.to_vec(), b.to_vec());
    race!(
        bench.case("gemm_flat", c.to_vec()).within(TOLERANCE),
        |c| gemm_flat(n, alpha, beta, &flat_a, &flat_b, c),
        |c| rust_gemm(n, alpha, beta, &flat_a, &flat_b, c),
    );
    race!(
        bench.case("2mm", d).within(TOLERANCE),
        |d| mm2(alpha, beta, &a, &b, &c, d),
        |d| {
            let mut first = vec![0.0; n * n];
            rust_gemm(n, alpha, 0.0, &a, &b, &mut first);
            rust_gemm(n, 1.0, beta, &first, &c, d);
        },
    );
}

fn rust_gemm(n: usize, alpha: f64, beta: f64, a: &[f64], b: &[f64], c: &mut [f64]) {
    for (a, c) in a.chunks_exact(n).zip(c.chunks_exact_mut(n)) {
        scale(beta, c);
        for (a, b) in a.iter().zip(b.chunks_exact(n)) {
            axpy(alpha * a, b, c);
        }
    }
}
