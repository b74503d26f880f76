//! Each pixel from those around it, with clamped borders.

use super::frame;
use crate::Bench;
use crate::case::race;
use crate::data::{Array, bytes};

tir::tir! {
    fn gauss5_rgb<H, W>(src: &Buffer<u8, H, W, 3>, dst: &mut Buffer<u8, H, W, 3>) {
        const TAPS: [u16; 5] = [1, 4, 6, 4, 1];
        let v = compute([H, W, 3], |y, x, c| (0..5).map(|k| TAPS[k] * src[[(y + k - 2).clamp(0, H - 1), x, c]] as u16).sum::<u16>());
        dst.compute(|y, x, c| (((0..5).map(|k| TAPS[k] * v[[y, (x + k - 2).clamp(0, W - 1), c]]).sum::<u16>() + 128) >> 8) as u8);
    }

    fn gauss5_grey<H, W>(src: &Buffer<u8, H, W>, dst: &mut Buffer<u8, H, W>) {
        let v = compute([H, W], |y, x| {
            let p = |d: i64| src[[(y + d).clamp(0, H - 1), x]] as u16;
            p(-2) + 4 * p(-1) + 6 * p(0) + 4 * p(1) + p(2)
        });
        dst.compute(|y, x| {
            let p = |d: i64| v[[y, (x + d).clamp(0, W - 1)]];
            ((p(-2) + 4 * p(-1) + 6 * p(0) + 4 * p(1) + p(2) + 128) >> 8) as u8
        });
    }

    fn sobel<H, W>(src: &Buffer<u8, H, W>, dst: &mut Buffer<u8, H, W>) {
        dst.compute(|y, x| {
            let p = |dy: i64, dx: i64| src[[(y + dy).clamp(0, H - 1), (x + dx).clamp(0, W - 1)]] as i16;
            let gx = p(-1, 1) + 2 * p(0, 1) + p(1, 1) - p(-1, -1) - 2 * p(0, -1) - p(1, -1);
            let gy = p(1, -1) + 2 * p(1, 0) + p(1, 1) - p(-1, -1) - 2 * p(-1, 0) - p(-1, 1);
            (gx.abs() + gy.abs()).min(255) as u8
        });
    }

    fn median3_rgb<H, W>(src: &Buffer<u8, H, W, 3>, dst: &mut Buffer<u8, H, W, 3>) {
        let sort3 = |a: u8, b: u8, c: u8| (a.min(b).min(c), a.min(b).max(a.max(b).min(c)), a.max(b).max(c));
        dst.compute(|y, x, c| {
            let p = |dy: i64, dx: i64| src[[(y + dy).clamp(0, H - 1), (x + dx).clamp(0, W - 1), c]];
            let (l0, m0, h0) = sort3(p(-1, -1), p(0, -1), p(1, -1));
            let (l1, m1, h1) = sort3(p(-1, 0), p(0, 0), p(1, 0));
            let (l2, m2, h2) = sort3(p(-1, 1), p(0, 1), p(1, 1));
            sort3(l0.max(l1).max(l2), sort3(m0, m1, m2).1, h0.min(h1).min(h2)).1
        });
    }

    fn resize_rgb<H, W, OH, OW>(src: &Buffer<u8, H, W, 3>, dst: &mut Buffer<u8, OH, OW, 3>) {
        let (sy, sx) = (H as f32 / OH as f32, W as f32 / OW as f32);
        dst.compute(|y, x, c| {
            let fy = ((y as f32 + 0.5) * sy - 0.5).max(0.0);
            let fx = ((x as f32 + 0.5) * sx - 0.5).max(0.0);
            let (y0, x0) = ((fy as i64).min(H - 1), (fx as i64).min(W - 1));
            let (y1, x1) = ((y0 + 1).min(H - 1), (x0 + 1).min(W - 1));
            let (wy, wx) = (fy - y0 as f32, fx - x0 as f32);
            let top = src[[y0, x0, c]] as f32 * (1.0 - wx) + src[[y0, x1, c]] as f32 * wx;
            let bottom = src[[y1, x0, c]] as f32 * (1.0 - wx) + src[[y1, x1, c]] as f32 * wx;
            (top * (1.0 - wy) + bottom * wy + 0.5) as u8
        });
    }
}

pub fn run(bench: &mut Bench) {
    let [h, w] = frame(bench);
    let (rgb, plane) = (bytes(1, [h, w, 3]), bytes(2, [h, w]));
    race!(
        bench.case("gauss5_rgb", Array::zeros([h, w, 3])),
        |out| gauss5_rgb(&rgb, out),
        |out| rust_gauss([h, w, 3], &rgb, out),
    );
    for (name, w) in [("gauss5_grey", w), ("gauss5_grey_1366", bench.size(1366))] {
        let plane = bytes(2, [h, w]);
        race!(
            bench.case(name, Array::zeros([h, w])),
            |out| gauss5_grey(&plane, out),
            |out| rust_gauss([h, w, 1], &plane, out),
        );
    }
    race!(
        bench.case("sobel", Array::zeros([h, w])),
        |out| sobel(&plane, out),
        |out| rust_sobel([h, w], &plane, out),
    );
    race!(
        bench.case("median3_rgb", Array::zeros([h, w, 3])),
        |out| median3_rgb(&rgb, out),
        |out| rust_median([h, w], &rgb, out),
    );
    let small = [bench.size(450), bench.size(800)];
    race!(
        bench.case("resize_rgb", Array::zeros([small[0], small[1], 3])),
        |out| resize_rgb(&rgb, out),
        |out| rust_resize([h, w], small, rgb.as_chunks().0, out.as_chunks_mut().0),
    );
}

fn rust_gauss([h, w, c]: [usize; 3], image: &[u8], out: &mut [u8]) {
    let weigh = |a: u16, b: u16, c: u16, d: u16, e: u16| a + 4 * b + 6 * c + 4 * d + e;
    let len = w * c;
    let mut sums = vec![0_u16; len + 4 * c];
    for (y, out) in out.chunks_exact_mut(len).enumerate() {
        let row = |dy: isize| &image[y.saturating_add_signed(dy).min(h - 1) * len..][..len];
        let columns = row(-2)
            .iter()
            .zip(row(-1))
            .zip(row(0))
            .zip(row(1))
            .zip(row(2));
        for (sum, ((((&a, &b), &c), &d), &e)) in sums[2 * c..].iter_mut().zip(columns) {
            *sum = weigh(a.into(), b.into(), c.into(), d.into(), e.into());
        }
        for i in 0..2 * c {
            sums[i] = sums[2 * c + i % c];
            sums[len + 2 * c + i] = sums[len + c + i % c];
        }
        let from = |dx: usize| &sums[dx * c..];
        let windows = sums
            .iter()
            .zip(from(1))
            .zip(from(2))
            .zip(from(3))
            .zip(from(4));
        for (out, ((((&a, &b), &c), &d), &e)) in out.iter_mut().zip(windows) {
            *out = ((weigh(a, b, c, d, e) + 128) >> 8) as u8;
        }
    }
}

/// Sets each value of `out` from three pixels of each of the three rows around it.
fn map_windows<const CHANNELS: usize>(
    [h, w]: [usize; 2],
    image: &[u8],
    out: &mut [u8],
    value: impl Fn(&[u8], &[u8], &[u8]) -> u8,
) {
    let (len, mut rows) = (w * CHANNELS, [const { Vec::<u8>::new() }; 3]);
    for (y, out) in out.chunks_exact_mut(len).enumerate() {
        for (padded, y) in rows
            .iter_mut()
            .zip([y.saturating_sub(1), y, (y + 1).min(h - 1)])
        {
            let row = &image[y * len..][..len];
            padded.clear();
            padded.extend(&row[..CHANNELS]);
            padded.extend(row);
            padded.extend(&row[len - CHANNELS..]);
        }
        let windows = |at: usize| rows[at].windows(2 * CHANNELS + 1);
        for (((out, up), here), down) in out
            .iter_mut()
            .zip(windows(0))
            .zip(windows(1))
            .zip(windows(2))
        {
            *out = value(up, here, down);
        }
    }
}

fn rust_sobel(shape: [usize; 2], image: &[u8], out: &mut [u8]) {
    map_windows::<1>(shape, image, out, |up, here, down| {
        let weigh = |a: u8, b: u8, c: u8| a as i16 + 2 * b as i16 + c as i16;
        let across = weigh(up[2], here[2], down[2]) - weigh(up[0], here[0], down[0]);
        let along = weigh(down[0], down[1], down[2]) - weigh(up[0], up[1], up[2]);
        (across.abs() + along.abs()).min(255) as u8
    });
}

fn rust_median(shape: [usize; 2], image: &[u8], out: &mut [u8]) {
    let sort = |a: u8, b: u8, c: u8| {
        (
            a.min(b).min(c),
            a.min(b).max(a.max(b).min(c)),
            a.max(b).max(c),
        )
    };
    map_windows::<3>(shape, image, out, |up, here, down| {
        let (l0, m0, h0) = sort(up[0], here[0], down[0]);
        let (l1, m1, h1) = sort(up[3], here[3], down[3]);
        let (l2, m2, h2) = sort(up[6], here[6], down[6]);
        sort(l0.max(l1).max(l2), sort(m0, m1, m2).1, h0.min(h1).min(h2)).1
    });
}

fn rust_resize([h, w]: [usize; 2], to: [usize; 2], image: &[[u8; 3]], out: &mut [[u8; 3]]) {
    let neighbours = |i: usize, from: usize, to: usize| {
        let place = ((i as f32 + 0.5) * (from as f32 / to as f32) - 0.5).max(0.0);
        let first = (place as usize).min(from - 1);
        (first, (first + 1).min(from - 1), place - first as f32)
    };
    let columns: Vec<_> = (0..to[1]).map(|x| neighbours(x, w, to[1])).collect();
    for (y, out) in out.chunks_exact_mut(to[1]).enumerate() {
        let (y0, y1, wy) = neighbours(y, h, to[0]);
        let (upper, lower) = (&image[y0 * w..][..w], &image[y1 * w..][..w]);
        for (out, &(x0, x1, wx)) in out.iter_mut().zip(&columns) {
            for (c, out) in out.iter_mut().enumerate() {
                let top = upper[x0][c] as f32 * (1.0 - wx) + upper[x1][c] as f32 * wx;
                let bottom = lower[x0][c] as f32 * (1.0 - wx) + lower[x1][c] as f32 * wx;
                *out = (top * (1.0 - wy) + bottom * wy + 0.5) as u8;
            }
        }
    }
}
