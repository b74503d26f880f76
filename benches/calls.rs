//! What a plain call costs on tiny arrays, against a Rust function that is called through a pointer.
//!
//! `cargo bench --bench calls`

use std::hint::black_box;
use std::time::{Duration, Instant};

use tir::schedule::Schedule;
use tir::{Result, Target, View, ViewMut, tir};

tir! {
    fn axpy<N>(alpha: f32, x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        for i in 0..N {
            y[i] += alpha * x[i];
        }
    }

    fn add<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>, c: &mut Buffer<f32, N>) {
        c.compute(|i| a[i] + b[i]);
    }

    fn dot<N>(a: &Buffer<i32, N>, b: &Buffer<i32, N>) -> i32 {
        (0..N).map(|i| a[i] * b[i]).sum()
    }

    fn scale<M, N>(factor: f32, x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
        y.compute(|i, j| factor * x[[i, j]]);
    }
}

mod rust {
    pub fn axpy(alpha: f32, x: &[f32], y: &mut [f32]) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y += alpha * x);
    }

    pub fn add(a: &[f32], b: &[f32], c: &mut [f32]) {
        (c.iter_mut().zip(a).zip(b)).for_each(|((c, a), b)| *c = a + b);
    }

    pub fn dot(a: &[i32], b: &[i32]) -> i32 {
        let products = a.iter().zip(b).map(|(a, b)| a.wrapping_mul(*b));
        products.fold(0, i32::wrapping_add)
    }

    pub fn scale(factor: f32, x: &[f32], y: &mut [f32]) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = factor * x);
    }
}

const CALLS: usize = 4096;

#[repr(align(64))]
struct Aligned<T>([T; 64]);

/// The nanoseconds that one call takes, in a batch that goes through `lengths`.
#[inline(never)]
fn time(lengths: &[usize], mut call: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    lengths.iter().try_for_each(|&length| call(length))?;
    Ok(started.elapsed().as_secs_f64() * 1e9 / lengths.len() as f64)
}

/// Prints the best time of each, taken in turns.
fn compare(
    name: &str,
    lengths: &[usize],
    mut ours: impl FnMut(&mut [f32], usize) -> Result<()>,
    mut theirs: impl FnMut(&mut [f32], usize),
) -> Result<()> {
    let lengths: Vec<usize> = lengths.iter().copied().cycle().take(CALLS).collect();
    let Aligned(output) = &mut Aligned([0.0; 64]);
    let (started, mut tir, mut rust) = (Instant::now(), f64::INFINITY, f64::INFINITY);
    for round in 0.. {
        tir = tir.min(time(&lengths, |length| ours(output, length))?);
        rust = rust.min(time(&lengths, |length| {
            theirs(output, length);
            Ok(())
        })?);
        if round > 2 && started.elapsed() > Duration::from_millis(500) {
            break;
        }
    }
    println!("{name:32} {tir:6.1} {rust:6.1} {:6.2}", tir / rust);
    Ok(())
}

fn main() -> Result<()> {
    println!("{:32} {:>6} {:>6} {:>6}", "ns", "tir", "Rust", "ratio");
    let (Aligned(x), Aligned(whole)) = black_box(&(Aligned([0.5_f32; 64]), Aligned([3_i32; 64])));
    let rust_axpy: fn(f32, &[f32], &mut [f32]) = black_box(rust::axpy);
    let rust_add: fn(&[f32], &[f32], &mut [f32]) = black_box(rust::add);
    let rust_dot: fn(&[i32], &[i32]) -> i32 = black_box(rust::dot);
    let rust_scale: fn(f32, &[f32], &mut [f32]) = black_box(rust::scale);

    compare(
        "axpy of 16",
        &[16],
        |y, n| axpy(0.5, &x[..n], &mut y[..n]),
        |y, n| rust_axpy(0.5, &x[..n], &mut y[..n]),
    )?;
    compare(
        "dot of 16",
        &[16],
        |_, n| dot(&whole[..n], &whole[..n]).map(|sum| _ = black_box(sum)),
        |_, n| _ = black_box(rust_dot(&whole[..n], &whole[..n])),
    )?;
    compare(
        "scale of 4 by 4",
        &[4],
        |y, n| {
            let x = View::new(&x[..n * n], [n, n]);
            scale(0.5, &x, &mut ViewMut::new(&mut y[..n * n], [n, n]))
        },
        |y, n| rust_scale(0.5, &x[..n * n], &mut y[..n * n]),
    )?;
    // Each of these leaves `add` with more code to choose from.
    let varying: Vec<usize> = (9..=24).collect();
    for (name, lengths) in [
        ("add of 16", &[16][..]),
        ("add of 8, 16 and 32 in turn", &[8, 16, 32]),
        ("add of 9 to 24 in turn", &varying),
    ] {
        compare(
            name,
            lengths,
            |y, n| add(&x[..n], &x[..n], &mut y[..n]),
            |y, n| rust_add(&x[..n], &x[..n], &mut y[..n]),
        )?;
    }
    let mut s = Schedule::new(add::ir());
    s.auto(&Target::host().with_threads(1).machine())?;
    let kernel = add::compile(&s, Target::host())?;
    compare(
        "add of 16, compiled for any size",
        &[16],
        |y, n| kernel.call(&x[..n], &x[..n], &mut y[..n]),
        |y, n| rust_add(&x[..n], &x[..n], &mut y[..n]),
    )
}
