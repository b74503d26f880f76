//! Linear algebra, stencils and dynamic programs, mostly in place and in `f64`.

mod products;
mod stencils;
mod tables;
mod triangular;
mod vectors;

use crate::Bench;

const TOLERANCE: f64 = 1e-11;

pub fn run(bench: &mut Bench) {
    products::run(bench);
    triangular::run(bench);
    vectors::run(bench);
    stencils::run(bench);
    tables::run(bench);
}

/// `alpha` and `beta`, which the Rust compiler cannot see.
fn factors() -> (f64, f64) {
    std::hint::black_box((1.5, 1.2))
}

fn axpy(factor: f64, x: &[f64], y: &mut [f64]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

fn scale(factor: f64, x: &mut [f64]) {
    x.iter_mut().for_each(|x| *x *= factor);
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}
