//! The heat equation on a plate with fixed edges, beside the same loops in plain Rust.
//!
//! `cargo run --release --example heat -- [heat.png]`

use std::time::Instant;

use anyhow::{Context, ensure};
use image::{Rgb, RgbImage};
use tir::{View, ViewMut, tir};

const SIDE: usize = 256;
const STEPS: usize = 1000;

/// Diffusivity × time step / cell size². The scheme is stable up to a quarter.
const RATE: f64 = 0.24;

tir! {
    fn step<H, W>(now: &Buffer<f64, H, W>, next: &mut Buffer<f64, H, W>) {
        for y in 1..H - 1 {
            for x in 1..W - 1 {
                let around = now[[y - 1, x]] + now[[y + 1, x]] + now[[y, x - 1]] + now[[y, x + 1]];
                next[[y, x]] = now[[y, x]] + RATE * (around - 4.0 * now[[y, x]]);
            }
        }
    }
}

fn step_in_tir(now: &[f64], next: &mut [f64]) -> tir::Result<()> {
    step(
        &View::new(now, [SIDE, SIDE]),
        &mut ViewMut::new(next, [SIDE, SIDE]),
    )
}

fn step_in_rust(now: &[f64], next: &mut [f64]) -> tir::Result<()> {
    for y in 1..SIDE - 1 {
        for x in 1..SIDE - 1 {
            let at = y * SIDE + x;
            let around = now[at - SIDE] + now[at + SIDE] + now[at - 1] + now[at + 1];
            next[at] = now[at] + RATE * (around - 4.0 * now[at]);
        }
    }
    Ok(())
}

/// A cold plate with a hot left edge and a hot disc.
fn start() -> Vec<f64> {
    let is_hot = |y: usize, x: usize| {
        x == 0 || y.abs_diff(SIDE / 3).pow(2) + x.abs_diff(SIDE * 2 / 3).pow(2) < (SIDE / 6).pow(2)
    };
    (0..SIDE * SIDE)
        .map(|at| is_hot(at / SIDE, at % SIDE).into())
        .collect()
}

fn simulate(name: &str, step: fn(&[f64], &mut [f64]) -> tir::Result<()>) -> tir::Result<Vec<f64>> {
    let (mut now, mut next, started) = (start(), start(), Instant::now());
    let mut best = f64::INFINITY;
    for _ in 0..STEPS {
        let before = Instant::now();
        step(&now, &mut next)?;
        best = best.min(before.elapsed().as_secs_f64());
        std::mem::swap(&mut now, &mut next);
    }
    println!(
        "{name}: {STEPS} steps in {:.1?}, the fastest in {:.1} µs",
        started.elapsed(),
        best * 1e6
    );
    Ok(now)
}

/// From black through red and yellow to white.
fn glow(heat: f64) -> Rgb<u8> {
    Rgb([0.0, 1.0, 2.0].map(|threshold| ((heat * 3.0 - threshold) * 255.0) as u8))
}

fn main() -> anyhow::Result<()> {
    let output = std::env::args().nth(1).unwrap_or("heat.png".into());
    let plate = simulate("tir, compiling included", step_in_tir)?;
    let expected = simulate("plain Rust", step_in_rust)?;
    let difference = plate
        .iter()
        .zip(&expected)
        .map(|(a, b)| (a - b).abs())
        .sum::<f64>();
    ensure!(difference < 1e-9, "the two differ by {difference} in all");

    let picture = RgbImage::from_fn(SIDE as u32, SIDE as u32, |x, y| {
        glow(plate[y as usize * SIDE + x as usize])
    });
    picture
        .save(&output)
        .with_context(|| format!("cannot write {output}"))?;
    println!("wrote {output}");
    Ok(())
}
