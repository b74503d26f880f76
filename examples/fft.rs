//! A complex FFT of 4,096 points, beside the same loops in plain Rust and beside `rustfft`.
//!
//! `cargo run --release --features num-complex --example fft`

use std::f64::consts::TAU;
use std::hint::black_box;
use std::time::Instant;

use anyhow::ensure;
use num_complex::{Complex, Complex32};

/// Gives its functions to Rust, and to the kernel as helpers.
macro_rules! passes {
    ($($function:item)+) => {
        $($function)+

        mod kernel {
            use super::*;

            tir::tir! {
                const N: usize = 4096;

                $(#[private] $function)+

                pub fn fft(roots: &[[Complex32; N / 4]; 4], x: &[Complex32; N], y: &mut [Complex32; N]) {
                    let (mut a, mut b) = (alloc::<Complex32>([N]), alloc::<Complex32>([N]));
                    all_passes(roots, x, &mut a, &mut b, y);
                }
            }
        }
    };
}

const N: usize = 4096;

passes! {
    /// The transform of four points.
    fn butterfly([a, b, c, d]: [Complex32; 4]) -> [Complex32; 4] {
        let (even, odd) = (a - c, b - d);
        let turned = Complex::new(odd.im, -odd.re);
        [(a + c) + (b + d), even + turned, (a + c) - (b + d), even - turned]
    }

    /// Splits each of `S` interleaved transforms into four, in Stockham's order, so nothing is sorted later.
    fn pass<const S: usize>(roots: &[[Complex32; N / 4]; 4], x: &[Complex32; N], y: &mut [Complex32; N]) {
        for p in 0..N / 4 / S {
            for q in 0..S {
                let parts = butterfly(std::array::from_fn(|k| x[k * (N / 4) + p * S + q]));
                y[4 * p * S + q] = parts[0];
                for k in 1..4 {
                    y[(4 * p + k) * S + q] = parts[k] * roots[k][p * S];
                }
            }
        }
    }

    fn all_passes(
        roots: &[[Complex32; N / 4]; 4],
        x: &[Complex32; N],
        a: &mut [Complex32; N],
        b: &mut [Complex32; N],
        y: &mut [Complex32; N],
    ) {
        pass::<1>(roots, x, a);
        pass::<4>(roots, a, b);
        pass::<16>(roots, b, a);
        pass::<64>(roots, a, b);
        pass::<256>(roots, b, a);
        pass::<1024>(roots, a, y);
    }
}

/// The least time of a call, in microseconds.
fn best_time(mut transform: impl FnMut() -> tir::Result<()>) -> tir::Result<f64> {
    let (started, mut best) = (Instant::now(), f64::INFINITY);
    transform()?;
    while best.is_infinite() || started.elapsed().as_secs_f64() < 0.5 {
        let before = Instant::now();
        (0..10).try_for_each(|_| transform())?;
        best = best.min(before.elapsed().as_secs_f64() * 1e5);
    }
    Ok(best)
}

fn main() -> anyhow::Result<()> {
    let root = |power: usize| Complex::cis(-TAU * power as f64 / N as f64);
    let narrow = |z: Complex<f64>| Complex::new(z.re as f32, z.im as f32);
    let roots = std::array::from_fn(|k| std::array::from_fn(|p| narrow(root(k * p))));
    let mut random = fastrand::Rng::with_seed(1);
    let x: [_; N] = std::array::from_fn(|_| Complex::new(random.f32() - 0.5, random.f32() - 0.5));
    let [mut in_tir, mut in_rust, mut in_rustfft, mut a, mut b] = [[Complex32::ZERO; N]; 5];

    let tir = best_time(|| kernel::fft(&roots, black_box(&x), &mut in_tir))?;
    let rust = best_time(|| {
        all_passes(&roots, black_box(&x), &mut a, &mut b, &mut in_rust);
        Ok(())
    })?;
    let plan = rustfft::FftPlanner::new().plan_fft_forward(N);
    let mut scratch = vec![Complex32::ZERO; plan.get_immutable_scratch_len()];
    let rustfft = best_time(|| {
        plan.process_immutable_with_scratch(black_box(&x), &mut in_rustfft, &mut scratch);
        Ok(())
    })?;

    ensure!(in_tir == in_rust, "the same loops give other bits");
    let errors = in_tir.iter().zip(&in_rustfft).map(|(a, b)| (a - b).norm());
    let error = errors.fold(0.0, f32::max);
    ensure!(error < 1e-3, "the results differ from rustfft's by {error}");
    println!("tir        {tir:6.2} µs");
    println!(
        "plain Rust {rust:6.2} µs, so tir has {:.2} times its speed",
        rust / tir
    );
    println!(
        "rustfft    {rustfft:6.2} µs, so tir has {:.2} times its speed",
        rustfft / tir
    );
    Ok(())
}
