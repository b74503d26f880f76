//! Filters and transforms.

use std::f64::consts::PI;
use std::hint::black_box;

use crate::Bench;
use crate::case::race;
use crate::data::{Array, f32s, f64s, random};

tir::tir! {
    fn fir<N, K>(x: &Buffer<f32, {N + K - 1}>, h: &Buffer<f32, K>, y: &mut Buffer<f32, N>) {
        y.compute(|i| (0..K).map(|k| h[k] * x[i + K - 1 - k]).sum());
    }

    fn fir_i16<N, K>(x: &Buffer<i16, {N + K - 1}>, h: &Buffer<i16, K>, y: &mut Buffer<i16, N>) {
        y.compute(|i| ((0..K).map(|k| h[k] as i32 * x[i + k] as i32).sum::<i32>() >> 15).clamp(-32768, 32767) as i16);
    }

    /// Interleaved channels; transposed direct form II.
    fn biquad<T, C>(k: &[f32; 5], x: &Buffer<f32, T, C>, y: &mut Buffer<f32, T, C>) {
        let (b0, b1, b2, a1, a2) = (k[0], k[1], k[2], k[3], k[4]);
        for c in 0..C {
            let (mut s1, mut s2) = (0.0, 0.0);
            for t in 0..T {
                let v = x[[t, c]];
                let out = b0 * v + s1;
                s1 = b1 * v - a1 * out + s2;
                s2 = b2 * v - a2 * out;
                y[[t, c]] = out;
            }
        }
    }

    fn cmul<N>(a: &Buffer<f32, N, 2>, b: &Buffer<f32, N, 2>, c: &mut Buffer<f32, N, 2>) {
        for i in 0..N {
            c[[i, 0]] = a[[i, 0]] * b[[i, 0]] - a[[i, 1]] * b[[i, 1]];
            c[[i, 1]] = a[[i, 0]] * b[[i, 1]] + a[[i, 1]] * b[[i, 0]];
        }
    }

    /// The language has no `reverse_bits`.
    #[private]
    fn reverse(v: u32) -> u32 {
        let v = (v >> 1 & 0x55555555) | (v & 0x55555555) << 1;
        let v = (v >> 2 & 0x33333333) | (v & 0x33333333) << 2;
        let v = (v >> 4 & 0x0F0F0F0F) | (v & 0x0F0F0F0F) << 4;
        let v = (v >> 8 & 0x00FF00FF) | (v & 0x00FF00FF) << 8;
        v.rotate_left(16)
    }

    /// In place, on split parts. The twiddles of the stage with `half` butterflies start at `half`.
    fn fft<N>(wr: &Buffer<f64, N>, wi: &Buffer<f64, N>, re: &mut Buffer<f64, N>, im: &mut Buffer<f64, N>) {
        let bits = N.trailing_zeros();
        for i in 0..N {
            let j = (reverse(i as u32) >> (32 - bits)) as i64;
            if i < j { re.swap(i, j); im.swap(i, j); }
        }
        let mut half = 1;
        while half < N {
            for start in (0..N).step_by(2 * half) {
                for k in 0..half {
                    let (p, q) = (start + k, start + k + half);
                    let tr = wr[half + k] * re[q] - wi[half + k] * im[q];
                    let ti = wr[half + k] * im[q] + wi[half + k] * re[q];
                    re[q] = re[p] - tr;
                    im[q] = im[p] - ti;
                    re[p] += tr;
                    im[p] += ti;
                }
            }
            half *= 2;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, k) = (bench.size(100_000), bench.size(63));
    let (x, taps) = (f32s(1, [n + k - 1]), f32s(2, [k]));
    race!(
        bench.case("fir", vec![0.0; n]).within(1e-5),
        |y| fir(&x, &taps, y),
        |y| rust_fir(&x, &taps, y),
    );

    let k = bench.size(64);
    let x = random(1, n + k - 1, |rng| rng.i16(..));
    let taps = random(2, k, |rng| rng.i16(..) >> 5);
    race!(
        bench.case("fir_i16", vec![0; n]),
        |y| fir_i16(&x, &taps, y),
        |y| rust_fir_i16(&x, &taps, y),
    );

    let shape @ [_, channels] = [bench.size(4096), bench.size(64)];
    let (x, k) = (
        f32s(1, shape),
        black_box(Box::new([0.2, 0.4, 0.2, -0.4, 0.2])),
    );
    race!(
        bench.case("biquad", Array::zeros(shape)),
        |y| biquad(&k, &x, y),
        |y| rust_biquad(channels, *k, &x, y),
    );

    let shape = [bench.size(16384), 2];
    let (a, b) = (f32s(1, shape), f32s(2, shape));
    race!(
        bench.case("cmul", Array::zeros(shape)),
        |c| cmul(&a, &b, c),
        |c| rust_cmul(&a, &b, c),
    );

    let n = bench.size(4096).next_power_of_two().max(2);
    let (cosines, sines): (Vec<f64>, Vec<f64>) = (0..n).map(twiddle).unzip();
    race!(
        bench
            .case("fft", (f64s(1, [n]), f64s(2, [n])))
            .within(1e-12),
        |(re, im)| fft(&cosines, &sines, re, im),
        |(re, im)| rust_fft(&cosines, &sines, re, im),
    );
}

fn twiddle(at: usize) -> (f64, f64) {
    let half = 1 << at.max(1).ilog2();
    let angle = -PI * at.saturating_sub(half) as f64 / half as f64;
    (angle.cos(), angle.sin())
}

fn rust_fir(x: &[f32], taps: &[f32], y: &mut [f32]) {
    const BLOCK: usize = 1024;
    for (block, y) in y.chunks_mut(BLOCK).enumerate() {
        y.fill(0.0);
        for (j, tap) in taps.iter().enumerate() {
            for (y, x) in y.iter_mut().zip(&x[block * BLOCK + taps.len() - 1 - j..]) {
                *y += tap * x;
            }
        }
    }
}

fn rust_fir_i16(x: &[i16], taps: &[i16], y: &mut [i16]) {
    for (y, x) in y.iter_mut().zip(x.windows(taps.len())) {
        let products = x.iter().zip(taps).map(|(&x, &tap)| x as i32 * tap as i32);
        *y = (products.sum::<i32>() >> 15).clamp(-32768, 32767) as i16;
    }
}

fn rust_biquad(channels: usize, [b0, b1, b2, a1, a2]: [f32; 5], x: &[f32], y: &mut [f32]) {
    let (mut s1, mut s2) = (vec![0.0; channels], vec![0.0; channels]);
    for (x, y) in x.chunks_exact(channels).zip(y.chunks_exact_mut(channels)) {
        for (((x, y), s1), s2) in x.iter().zip(y).zip(&mut s1).zip(&mut s2) {
            let out = b0 * x + *s1;
            (*s1, *s2, *y) = (b1 * x - a1 * out + *s2, b2 * x - a2 * out, out);
        }
    }
}

fn rust_cmul(a: &[f32], b: &[f32], c: &mut [f32]) {
    let pairs = a.as_chunks::<2>().0.iter().zip(b.as_chunks::<2>().0);
    for (c, (a, b)) in c.as_chunks_mut().0.iter_mut().zip(pairs) {
        *c = [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]];
    }
}

fn rust_fft(wr: &[f64], wi: &[f64], re: &mut [f64], im: &mut [f64]) {
    let n = re.len();
    for i in 0..n {
        let j = ((i as u32).reverse_bits() >> (32 - n.trailing_zeros())) as usize;
        if i < j {
            re.swap(i, j);
            im.swap(i, j);
        }
    }
    let mut half = 1;
    while half < n {
        let (wr, wi) = (&wr[half..][..half], &wi[half..][..half]);
        for (re, im) in re
            .chunks_exact_mut(2 * half)
            .zip(im.chunks_exact_mut(2 * half))
        {
            let ((pr, qr), (pi, qi)) = (re.split_at_mut(half), im.split_at_mut(half));
            let (qr, qi) = (&mut qr[..half], &mut qi[..half]);
            for k in 0..half {
                let (tr, ti) = (wr[k] * qr[k] - wi[k] * qi[k], wr[k] * qi[k] + wi[k] * qr[k]);
                (qr[k], qi[k]) = (pr[k] - tr, pi[k] - ti);
                (pr[k], pi[k]) = (pr[k] + tr, pi[k] + ti);
            }
        }
        half *= 2;
    }
}
