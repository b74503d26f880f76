//! Calls on a few elements, whose time is mostly that of the call. Rust inlines its forms.

use std::hint::black_box;

use crate::Bench;
use crate::case::race;
use crate::data::{Array, f32s};

const CALLS: u32 = 1000;

tir::tir! {
    fn saxpy<N>(a: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) { y.compute(|i| y[i] + a * x[i]); }

    fn sdot(x: &[f32], y: &[f32]) -> f32 { x.iter().zip(y.iter()).map(|(a, b)| a * b).sum() }

    fn small_mm<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }
}

pub fn run(bench: &mut Bench) {
    for (name, n) in [("tiny_axpy_8", 8), ("tiny_axpy_64", 64)] {
        let n = bench.size(n);
        let x = f32s(1, [n]);
        race!(
            bench.case(name, f32s(2, [n])).repeated(CALLS),
            |y| saxpy(0.5_f32, black_box(&x), y),
            |y| for (y, x) in y.iter_mut().zip(black_box(&x).iter()) {
                *y += 0.5 * x;
            },
        );
    }

    let (x, y) = (f32s(1, [64]), f32s(2, [64]));
    race!(
        bench.case("tiny_dot_64", ()).within(1e-5).repeated(CALLS),
        |()| sdot(black_box(&x), &y),
        |()| black_box(&x).iter().zip(&*y).map(|(a, b)| a * b).sum(),
    );

    let shape = black_box([8, 8]);
    let (a, b, c) = (f32s(1, shape), f32s(2, shape), Array::zeros(shape));
    race!(
        bench.case("tiny_mm_8", c).within(1e-5).repeated(CALLS),
        |c| small_mm(&a, &b, c),
        |c| rust_mm(
            black_box(&a).as_chunks().0,
            b.as_chunks().0,
            c.as_chunks_mut().0
        ),
    );
}

fn rust_mm(a: &[[f32; 8]], b: &[[f32; 8]], c: &mut [[f32; 8]]) {
    for (c, a) in c.iter_mut().zip(a) {
        let mut sums = [0.0; 8];
        for (a, b) in a.iter().zip(&b[..8]) {
            for (sum, b) in sums.iter_mut().zip(b) {
                *sum += a * b;
            }
        }
        *c = sums;
    }
}
