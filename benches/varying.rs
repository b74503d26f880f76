//! Plain calls whose sizes or arguments vary, against code in which they are constants.
//!
//! `cargo bench --bench varying`

use std::time::{Duration, Instant};

use tir::schedule::Schedule;
use tir::{Result, Target, View, ViewMut, f16, tir};

tir! {
    fn attend<H, G, T, D>(q: &Buffer<f32, H, G, D>, k: &Buffer<f16, H, T, D>, v: &Buffer<f16, H, T, D>, y: &mut Buffer<f32, H, G, D>) {
        let s = compute([H, G, T], |h, g, t| (0..D).map(|d| q[[h, g, d]] * k[[h, t, d]] as f32).sum::<f32>() * (D as f32).rsqrt());
        let peak = compute([H, G], |h, g| (0..T).map(|t| s[[h, g, t]]).max());
        let e = compute([H, G, T], |h, g, t| (s[[h, g, t]] - peak[[h, g]]).exp());
        let total = compute([H, G], |h, g| (0..T).map(|t| e[[h, g, t]]).sum());
        y.compute(|h, g, d| (0..T).map(|t| e[[h, g, t]] * v[[h, t, d]] as f32).sum::<f32>() / total[[h, g]]);
    }

    fn linear<M, N, K>(x: &Buffer<f32, M, K>, w: &Buffer<f32, N, K>, y: &mut Buffer<f32, M, N>) {
        y.compute(|m, n| (0..K).map(|k| x[[m, k]] * w[[n, k]]).sum());
    }

    fn convolve<C, F, S, R>(stride: i64, x: &Buffer<f32, C, S, S>, w: &Buffer<f32, F, C, 3, 3>, y: &mut Buffer<f32, F, R, R>) {
        y.compute(|f, i, j| grid(C, 3, 3).map(|(c, r, s)| x[[c, stride * i + r, stride * j + s]] * w[[f, c, r, s]]).sum());
    }

    fn convolve_by_two<C, F, S, R>(x: &Buffer<f32, C, S, S>, w: &Buffer<f32, F, C, 3, 3>, y: &mut Buffer<f32, F, R, R>) {
        y.compute(|f, i, j| grid(C, 3, 3).map(|(c, r, s)| x[[c, 2 * i + r, 2 * j + s]] * w[[f, c, r, s]]).sum());
    }
}

/// Prints the best times of `call(true)`, the plain call, and of `call(false)`, taken in turns.
fn compare(name: &str, mut call: impl FnMut(bool) -> Result<()>) -> Result<()> {
    call(true).and(call(false))?;
    let (started, mut best) = (Instant::now(), [f64::INFINITY; 2]);
    while started.elapsed() < Duration::from_secs(1) {
        for (best, is_plain) in best.iter_mut().zip([true, false]) {
            let before = Instant::now();
            call(is_plain)?;
            *best = best.min(before.elapsed().as_secs_f64() * 1e6);
        }
    }
    let [plain, fixed] = best;
    println!("{name:28} {plain:10.1} {fixed:10.1} {:6.2}", plain / fixed);
    Ok(())
}

fn scheduled_for(module: tir::ir::Module, sizes: &[(&str, usize)]) -> Result<Schedule> {
    let mut s = Schedule::new(module);
    let sizes = sizes.iter().map(|&(name, size)| (name, size as i64));
    s.specialize(sizes.collect::<Vec<_>>())?;
    s.auto(&Target::host().machine())?;
    Ok(s)
}

fn growing_cache() -> Result<()> {
    let [h, g, d] = [8, 4, 64];
    let (q, mut y) = (vec![0.5; h * g * d], vec![0.0; h * g * d]);
    let (q, mut y) = (View::new(&q, [h, g, d]), ViewMut::new(&mut y, [h, g, d]));
    let cache = vec![f16::from_f32(0.25); h * 2000 * d];
    for t in 1..=2000 {
        let cache = View::new(&cache[..h * t * d], [h, t, d]);
        attend(&q, &cache, &cache, &mut y)?;
        if [30, 100, 1000, 2000].contains(&t) {
            let s = scheduled_for(attend::ir(), &[("H", h), ("G", g), ("T", t), ("D", d)])?;
            let fixed = attend::compile(&s, Target::host())?;
            compare(&format!("a cache of {t} rows"), |is_plain| match is_plain {
                true => attend(&q, &cache, &cache, &mut y),
                false => fixed.call(&q, &cache, &cache, &mut y),
            })?;
        }
    }
    Ok(())
}

fn varying_rows() -> Result<()> {
    let [n, k] = [1536, 576];
    let (x, w, mut y) = (vec![0.5; 200 * k], vec![0.5; n * k], vec![0.0; 200 * n]);
    let w = View::new(&w, [n, k]);
    for m in (190..200).chain([1, 2, 4, 12, 20, 50, 128]) {
        let x = View::new(&x[..m * k], [m, k]);
        let mut y = ViewMut::new(&mut y[..m * n], [m, n]);
        linear(&x, &w, &mut y)?;
        if m < 190 {
            let s = scheduled_for(linear::ir(), &[("M", m), ("N", n), ("K", k)])?;
            let fixed = linear::compile(&s, Target::host())?;
            compare(&format!("a layer on {m} rows"), |is_plain| match is_plain {
                true => linear(&x, &w, &mut y),
                false => fixed.call(&x, &w, &mut y),
            })?;
        }
    }
    Ok(())
}

fn stride_as_an_argument() -> Result<()> {
    let (x, w) = (vec![0.5; 64 * 57 * 57], vec![0.5; 128 * 64 * 9]);
    let (x, w) = (View::new(&x, [64, 57, 57]), View::new(&w, [128, 64, 3, 3]));
    let mut y = vec![0.0; 128 * 28 * 28];
    let mut y = ViewMut::new(&mut y, [128, 28, 28]);
    compare("a stride of 2", |is_plain| match is_plain {
        true => convolve(2, &x, &w, &mut y),
        false => convolve_by_two(&x, &w, &mut y),
    })
}

fn main() -> Result<()> {
    println!(
        "{:28} {:>10} {:>10} {:>6}",
        "µs", "varying", "constant", "ratio"
    );
    growing_cache()?;
    varying_rows()?;
    stride_as_an_argument()
}
