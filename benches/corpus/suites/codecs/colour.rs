//! Pixel formats.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes};

same_tokens! {
    fn rgb_to_hsv(rgb: &[u8], hsv: &mut [u8]) {
        for p in 0..rgb.len() / 3 {
            let (r, g, b) = (rgb[3 * p] as f32, rgb[3 * p + 1] as f32, rgb[3 * p + 2] as f32);
            let value = r.max(g).max(b);
            let chroma = value - r.min(g).min(b);
            let mut hue = if chroma == 0.0 {
                0.0
            } else if value == r {
                30.0 * (g - b) / chroma
            } else if value == g {
                60.0 + 30.0 * (b - r) / chroma
            } else {
                120.0 + 30.0 * (r - g) / chroma
            };
            if hue < 0.0 {
                hue += 180.0;
            }
            hsv[3 * p] = hue as u8;
            hsv[3 * p + 1] = if value > 0.0 { (255.0 * chroma / value) as u8 } else { 0 };
            hsv[3 * p + 2] = value as u8;
        }
    }

    fn unpack_raw10(packed: &[u8], pixels: &mut [u16]) {
        // Four bytes of high bits are followed by one with the low bits of all four.
        for group in 0..packed.len() / 5 {
            let low = packed[5 * group + 4] as u16;
            for k in 0..4 {
                pixels[4 * group + k] = (packed[5 * group + k] as u16) << 2 | (low >> (2 * k)) & 3;
            }
        }
    }

    fn threshold_to_bits(width: usize, grey: &[u8], bitmap: &mut [u8]) {
        let stride = width.div_ceil(8);
        bitmap.fill(0);
        for y in 0..grey.len() / width {
            for x in 0..width {
                if grey[y * width + x] < 128 {
                    bitmap[y * stride + x / 8] |= 0x80 >> (x % 8);
                }
            }
        }
    }
}

tir::tir! {
    /// A BMP file holds its rows from the bottom up.
    fn bgra_to_rgb_flipped<H, W>(bgra: &Buffer<u8, H, W, 4>, rgb: &mut Buffer<u8, H, W, 3>) {
        rgb.compute(|y, x, c| bgra[[H - 1 - y, x, 2 - c]]);
    }

    fn yuyv_to_i420<H, W>(
        yuyv: &Buffer<u8, {2 * H}, {4 * W}>,
        luma: &mut Buffer<u8, {2 * H}, {2 * W}>,
        u: &mut Buffer<u8, H, W>,
        v: &mut Buffer<u8, H, W>,
    ) {
        let mean = |y: i64, x: i64| ((yuyv[[2 * y, x]] as u16 + yuyv[[2 * y + 1, x]] as u16 + 1) >> 1) as u8;
        luma.compute(|y, x| yuyv[[y, 2 * x]]);
        u.compute(|y, x| mean(y, 4 * x + 1));
        v.compute(|y, x| mean(y, 4 * x + 3));
    }
}

fn rust_flipped(w: usize, bgra: &[u8], rgb: &mut [u8]) {
    for (out, row) in rgb.chunks_exact_mut(3 * w).zip(bgra.rchunks_exact(4 * w)) {
        for (out, &[b, g, r, _]) in out.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
            *out = [r, g, b];
        }
    }
}

fn rust_i420(w: usize, yuyv: &[u8], luma: &mut [u8], u: &mut [u8], v: &mut [u8]) {
    for (out, &[y, _]) in luma.iter_mut().zip(yuyv.as_chunks().0) {
        *out = y;
    }
    let mean = |a: u8, b: u8| ((a as u16 + b as u16 + 1) >> 1) as u8;
    let chroma = u.chunks_exact_mut(w).zip(v.chunks_exact_mut(w));
    for ((u, v), rows) in chroma.zip(yuyv.chunks_exact(8 * w)) {
        let (top, bottom) = rows.as_chunks::<4>().0.split_at(w);
        for ((u, v), (a, b)) in u.iter_mut().zip(v).zip(top.iter().zip(bottom)) {
            (*u, *v) = (mean(a[1], b[1]), mean(a[3], b[3]));
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(320 * 240);
    let rgb = bytes(1, [3 * n]);
    let case = bench.case("rgb_to_hsv", vec![0_u8; 3 * n]);
    race!(case, |hsv| rgb_to_hsv(&rgb, hsv));

    let groups = bench.size(320 * 720);
    let packed = bytes(2, [5 * groups]);
    let case = bench.case("unpack_raw10", vec![0_u16; 4 * groups]);
    race!(case, |pixels| unpack_raw10(&packed, pixels));

    let (h, w) = (bench.size(350), bench.size(413));
    let grey = bytes(3, [h * w]);
    let case = bench.case("threshold_to_bits", vec![0_u8; h * w.div_ceil(8)]);
    race!(case, |bitmap| threshold_to_bits(w, &grey, bitmap));

    let (h, w) = (bench.size(720), bench.size(1277));
    let bgra = bytes(4, [h, w, 4]);
    race!(
        bench.case("bgra_to_rgb_flipped", Array::zeros([h, w, 3])),
        |rgb| bgra_to_rgb_flipped(&bgra, rgb),
        |rgb| rust_flipped(w, &bgra, rgb),
    );

    let (h, w) = (bench.size(360), bench.size(640));
    let yuyv = bytes(5, [2 * h, 4 * w]);
    let [y, u, v] = [[2 * h, 2 * w], [h, w], [h, w]].map(Array::zeros);
    race!(
        bench.case("yuyv_to_i420", (y, u, v)),
        |(y, u, v)| yuyv_to_i420(&yuyv, y, u, v),
        |(y, u, v)| rust_i420(w, &yuyv, y, u, v),
    );
}
