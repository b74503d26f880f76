//! One pass over a vector, with state that is carried along.

use crate::Bench;
use crate::case::race;
use crate::data::{f32s, random};

tir::tir! {
    fn prefix_sum<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
        let mut run = 0;
        for i in 0..N { run += x[i]; y[i] = run; }
    }

    fn compact(x: &[f32], above: f32, out: &mut [f32]) -> usize {
        let mut n = 0;
        for &v in x {
            if v > above { out[n] = v; n += 1; }
        }
        n
    }

    fn stats(x: &[f32], out: &mut [f32; 4]) {
        let (mut lo, mut hi, mut sum, mut squares) = (f32::INFINITY, f32::NEG_INFINITY, 0.0, 0.0);
        for &v in x { lo = lo.min(v); hi = hi.max(v); sum += v; squares += v * v; }
        (out[0], out[1], out[2], out[3]) = (lo, hi, sum, squares);
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(100_000);
    let counts = random(1, n, |rng| rng.i32(0..256));
    race!(
        bench.case("prefix_sum", vec![0; n]),
        |y| prefix_sum(&counts, y),
        |y| rust_prefix_sum(&counts, y),
    );

    let x = f32s(1, [n]);
    race!(
        bench.case("compact", vec![0.0; n]),
        |out| compact(&x, 0.0_f32, out),
        |out| rust_compact(&x, 0.0, out),
    );
    race!(
        bench.case("stats", vec![0.0; 4]).within(1e-4),
        |out| stats(&x, out),
        |out| out.copy_from_slice(&rust_stats(&x)),
    );
}

fn rust_prefix_sum(x: &[i32], y: &mut [i32]) {
    let mut total = 0;
    for (y, x) in y.iter_mut().zip(x) {
        total += x;
        *y = total;
    }
}

fn rust_compact(x: &[f32], above: f32, out: &mut [f32]) -> usize {
    let mut count = 0;
    for &value in x {
        if value > above {
            out[count] = value;
            count += 1;
        }
    }
    count
}

fn rust_stats(x: &[f32]) -> [f32; 4] {
    let (mut least, mut most, mut sum, mut squares) = (f32::INFINITY, f32::NEG_INFINITY, 0.0, 0.0);
    for &value in x {
        least = least.min(value);
        most = most.max(value);
        sum += value;
        squares += value * value;
    }
    [least, most, sum, squares]
}
