//! Neighbourhoods, each with its own kind of border.

use std::hint::black_box;

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

tir::tir! {
    /// The border repeats the edge.
    fn erode3<H, W>(src: &Buffer<u8, H, W>, dst: &mut Buffer<u8, H, W>) {
        dst.compute(|y, x| {
            grid(3, 3).map(|(i, j)| src[[(y + i - 1).clamp(0, H - 1), (x + j - 1).clamp(0, W - 1)]]).min()
        });
    }

    #[private]
    fn mirror(i: i64, len: i64) -> i64 {
        if i < 0 { -i } else if i >= len { 2 * len - 2 - i } else { i }
    }

    fn sharpen_rgb<H, W>(src: &Buffer<u8, H, W, 3>, dst: &mut Buffer<u8, H, W, 3>) {
        dst.compute(|y, x, c| {
            let at = |dy: i64, dx: i64| src[[mirror(y + dy, H), mirror(x + dx, W), c]] as i16;
            (5 * at(0, 0) - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1)).clamp(0, 255) as u8
        });
    }

    /// Compares each pixel with the mean of 5×5, in which what lies outside is black.
    fn adaptive_threshold<H, W>(src: &Buffer<u8, H, W>, bias: u16, dst: &mut Buffer<u8, H, W>) {
        let across = compute([H, W], |y, x| {
            (x - 2..x + 3).filter(|&j| j >= 0 && j < W).map(|j| src[[y, j]] as u16).sum::<u16>()
        });
        dst.compute(|y, x| {
            let total: u16 = ((y - 2).max(0)..(y + 3).min(H)).map(|i| across[[i, x]]).sum();
            if src[[y, x]] as u16 + bias > total / 25 { 255 } else { 0 }
        });
    }
}

same_tokens! {
    fn repair_hot_pixels(width: usize, margin: u16, raw: &[u16], fixed: &mut [u16]) {
        let height = raw.len() / width;
        fixed.copy_from_slice(raw);
        for y in 1..height - 1 {
            for x in 1..width - 1 {
                let i = y * width + x;
                let (left, right, up, down) = (raw[i - 1], raw[i + 1], raw[i - width], raw[i + width]);
                let brightest = left.max(right).max(up).max(down);
                if raw[i] > brightest.saturating_add(margin) {
                    fixed[i] = ((left as u32 + right as u32 + up as u32 + down as u32) / 4) as u16;
                }
            }
        }
    }
}

fn rust_erode(w: usize, src: &[u8], dst: &mut [u8]) {
    let last = src.len() / w - 1;
    let row = |y: usize| &src[y * w..][..w];
    let mut columns = vec![0; w + 2];
    for (y, out) in dst.chunks_exact_mut(w).enumerate() {
        let (up, here, down) = (row(y.saturating_sub(1)), row(y), row(last.min(y + 1)));
        for (x, least) in columns[1..=w].iter_mut().enumerate() {
            *least = up[x].min(here[x]).min(down[x]);
        }
        (columns[0], columns[w + 1]) = (columns[1], columns[w]);
        for (out, three) in out.iter_mut().zip(columns.windows(3)) {
            *out = three[0].min(three[1]).min(three[2]);
        }
    }
}

fn rust_sharpen(w: usize, src: &[u8], dst: &mut [u8]) {
    let (len, h) = (3 * w, src.len() / (3 * w));
    let row = |y: usize| &src[y * len..][..len];
    for (y, out) in dst.chunks_exact_mut(len).enumerate() {
        let below = if y + 1 == h { h - 2 } else { y + 1 };
        let (up, here, down) = (row(y.abs_diff(1)), row(y), row(below));
        let sharp = |i: usize, left: u8, right: u8| {
            let around = up[i] as i16 + down[i] as i16 + left as i16 + right as i16;
            (5 * here[i] as i16 - around).clamp(0, 255) as u8
        };
        for i in 3..len - 3 {
            out[i] = sharp(i, here[i - 3], here[i + 3]);
        }
        for (first, last) in (0..3).zip(len - 3..) {
            out[first] = sharp(first, here[first + 3], here[first + 3]);
            out[last] = sharp(last, here[last - 3], here[last - 3]);
        }
    }
}

fn rust_adaptive(w: usize, src: &[u8], bias: u16, dst: &mut [u8]) {
    let h = src.len() / w;
    let mut columns = vec![0_u16; w + 4];
    for (y, out) in dst.chunks_exact_mut(w).enumerate() {
        columns.fill(0);
        for row in src[y.saturating_sub(2) * w..h.min(y + 3) * w].chunks_exact(w) {
            for (total, &value) in columns[2..].iter_mut().zip(row) {
                *total += value as u16;
            }
        }
        for ((out, &value), five) in out.iter_mut().zip(&src[y * w..]).zip(columns.windows(5)) {
            let mean = five.iter().sum::<u16>() / 25;
            *out = if value as u16 + bias > mean { 255 } else { 0 };
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (h, w) = (bench.size(720), bench.size(1279));
    let (grey, bias) = (bytes(1, [h, w]), black_box(7_u16));
    race!(
        bench.case("erode3", Array::zeros([h, w])),
        |dst| erode3(&grey, dst),
        |dst| rust_erode(w, &grey, dst),
    );
    race!(
        bench.case("adaptive_threshold", Array::zeros([h, w])),
        |dst| adaptive_threshold(&grey, bias, dst),
        |dst| rust_adaptive(w, &grey, bias, dst),
    );

    // A mirror needs two pixels each way.
    let (h, w) = (bench.size(719) + 1, bench.size(1279) + 1);
    let rgb = bytes(2, [h, w, 3]);
    race!(
        bench.case("sharpen_rgb", Array::zeros([h, w, 3])),
        |dst| sharpen_rgb(&rgb, dst),
        |dst| rust_sharpen(w, &rgb, dst),
    );

    let (h, w) = (bench.size(480), bench.size(752));
    let raw = random(3, h * w, |rng| match rng.u8(..100) {
        0 => rng.u16(30_000..),
        _ => rng.u16(1000..1400),
    });
    let margin = black_box(2000_u16);
    let case = bench.case("repair_hot_pixels", vec![0_u16; h * w]);
    race!(case, |fixed| repair_hot_pixels(w, margin, &raw, fixed));
}
