//! Sharpens a picture by unsharp masking and marks its Harris corners, in one fused pass.
//!
//! `cargo run --release --example corners -- [photo.jpg [corners.png]]`
//!
//! With no picture it draws one. `benches/peers/corners.py` times the same pipeline in Halide.

use std::time::{Duration, Instant};

use anyhow::Context;
use image::{GrayImage, Luma};
use tir::ir::Scalar;
use tir::schedule::Schedule;
use tir::{Target, View, ViewMut, tir};

/// The least Harris response that counts as a corner.
const THRESHOLD: f32 = 2e7;

/// The rows and columns of the output that are computed together, while their inputs are in cache.
const TILE: [i64; 2] = [40, 320];

/// Each stage, last first, with how many of its rows are computed at once to share their loads.
const STAGES: [(&str, i64); 6] = [
    ("marked", 4),
    ("dy", 6),
    ("dx", 6),
    ("sharp", 1),
    ("soft", 4),
    ("padded", 1),
];

tir! {
    /// Corners are white, and the rest is the sharpened picture at three quarters of its brightness.
    fn corners<H, W>(picture: &Buffer<u8, H, W>, marked: &mut Buffer<u8, H, W>) {
        let padded = compute([H + 8, W + 8], |y, x| {
            picture[[(y - 4).clamp(0, H - 1), (x - 4).clamp(0, W - 1)]] as f32
        });

        let blur = |a: f32, b: f32, c: f32, d: f32, e: f32| (a + e + (b + d) * 4.0 + c * 6.0) * 0.0625;
        let soft = compute([H + 4, W + 8], |y, x| {
            let at = |down| padded[[y + down, x]];
            blur(at(0), at(1), at(2), at(3), at(4))
        });
        let sharp = compute([H + 4, W + 4], |y, x| {
            let at = |right| soft[[y, x + right]];
            padded[[y + 2, x + 2]] * 2.0 - blur(at(0), at(1), at(2), at(3), at(4))
        });

        let dx = compute([H + 2, W + 2], |y, x| {
            let across = |down| sharp[[y + down, x + 2]] - sharp[[y + down, x]];
            (across(0) + across(1) * 2.0 + across(2)) * 0.125
        });
        let dy = compute([H + 2, W + 2], |y, x| {
            let along = |right| sharp[[y + 2, x + right]] - sharp[[y, x + right]];
            (along(0) + along(1) * 2.0 + along(2)) * 0.125
        });

        marked.compute(|y, x| {
            let window = |a, b| {
                let term = |down, right| a[[y + down, x + right]] * b[[y + down, x + right]];
                let row = |down| term(down, 0) + term(down, 1) + term(down, 2);
                row(0) + row(1) + row(2)
            };
            let (xx, xy, yy) = (window(&dx, &dx), window(&dx, &dy), window(&dy, &dy));
            let response = xx * yy - xy * xy - (xx + yy) * (xx + yy) * 0.04;
            let shade = sharp[[y + 2, x + 2]].max(0.0).min(255.0) * 0.75;
            (if response > THRESHOLD { 255.0 } else { shade }) as u8
        });
    }
}

/// Computes every stage for one tile at a time, so that no whole intermediate picture is stored.
fn fused(height: i64, width: i64) -> tir::Result<Schedule> {
    let mut s = Schedule::new(corners::ir());
    s.specialize([("H", height), ("W", width)])?;
    let [y, x] = s.get_loops("marked")?;
    let [yo, yi] = s.split(y, [None, Some(TILE[0])])?;
    let [xo, xi] = s.split(x, [None, Some(TILE[1])])?;
    s.reorder([yo, xo, yi, xi])?;
    for (stage, _) in &STAGES[1..] {
        s.compute_at(*stage, xo)?;
    }
    let lanes = Target::host().machine().lanes(Scalar::F32);
    for (stage, together) in STAGES {
        let [_, _, rows, mut columns] = s.get_loops(stage)?;
        if together > 1 {
            let [bands, rows] = s.split(rows, [None, Some(together)])?;
            let [vectors, vector] = s.split(columns, [None, Some(lanes)])?;
            s.reorder([bands, vectors, rows, vector])?;
            s.unroll(rows)?;
            columns = vector;
        }
        s.vectorize(columns)?;
    }
    s.parallel(yo)?;
    Ok(s)
}

/// A chessboard on a gradient.
fn test_card() -> GrayImage {
    GrayImage::from_fn(1920, 1080, |x, y| {
        let is_light = (x / 96 + y / 96).is_multiple_of(2);
        Luma([(x / 32) as u8 + if is_light { 170 } else { 10 }])
    })
}

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let picture = match args.next() {
        Some(path) => image::open(&path)
            .with_context(|| format!("cannot read {path}"))?
            .into_luma8(),
        None => test_card(),
    };
    let output = args.next().unwrap_or("corners.png".into());
    let (width, height) = picture.dimensions();

    let started = Instant::now();
    let kernel = corners::compile(&fused(height.into(), width.into())?, Target::host())?;
    println!("scheduled and compiled in {:.1?}", started.elapsed());

    let (mut marked, shape) = (
        GrayImage::new(width, height),
        [height as usize, width as usize],
    );
    let mut best = Duration::MAX;
    for _ in 0..50 {
        let started = Instant::now();
        kernel.call(
            &View::new(&picture, shape),
            &mut ViewMut::new(&mut marked, shape),
        )?;
        best = best.min(started.elapsed());
    }
    println!("{width}x{height} in {:.3} ms", best.as_secs_f64() * 1e3);
    marked
        .save(&output)
        .with_context(|| format!("cannot write {output}"))?;
    println!("wrote {output}");
    Ok(())
}
