//! Prediction, transforms, interpolation and dithering.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

same_tokens! {
    #[private]
    fn paeth(a: i16, b: i16, c: i16) -> u8 {
        let p = a + b - c;
        let (pa, pb, pc) = ((p - a).abs(), (p - b).abs(), (p - c).abs());
        if pa <= pb && pa <= pc {
            a as u8
        } else if pb <= pc {
            b as u8
        } else {
            c as u8
        }
    }

    fn paeth_filter(stride: usize, rgb: &[u8], filtered: &mut [u8]) {
        for y in 0..rgb.len() / stride {
            for x in 0..stride {
                let i = y * stride + x;
                let left = if x >= 3 { rgb[i - 3] } else { 0 };
                let up = if y > 0 { rgb[i - stride] } else { 0 };
                let corner = if x >= 3 && y > 0 { rgb[i - stride - 3] } else { 0 };
                filtered[i] = rgb[i].wrapping_sub(paeth(left as i16, up as i16, corner as i16));
            }
        }
    }

    fn floyd_steinberg(width: usize, image: &mut [u8], errors: &mut [i16]) {
        // `errors[x + 1]` is what the row above has passed down to column `x`.
        for y in 0..image.len() / width {
            let (mut right, mut diagonal) = (0, 0);
            for x in 0..width {
                let wanted = image[y * width + x] as i16 + (errors[x + 1] + right) / 16;
                let shown = if wanted > 127 { 255 } else { 0 };
                let error = wanted - shown;
                image[y * width + x] = shown as u8;
                errors[x] += 3 * error;
                errors[x + 1] = 5 * error + diagonal;
                right = 7 * error;
                diagonal = error;
            }
            errors[0] = 0;
        }
    }

    fn quantize_blocks(reciprocals: &[u16], coefficients: &mut [i16], nonzero: &mut [u8]) {
        for (b, count) in nonzero.iter_mut().enumerate() {
            *count = 0;
            for (c, &reciprocal) in coefficients[64 * b..64 * b + 64].iter_mut().zip(reciprocals) {
                let level = (((*c as i32).abs() * reciprocal as i32 + 0x8000) >> 16) as i16;
                *c = if *c < 0 { -level } else { level };
                *count += (level != 0) as u8;
            }
        }
    }

    fn lift_53_rows(width: usize, image: &[i16], low: &mut [i16], high: &mut [i16]) {
        let half = width / 2;
        for y in 0..image.len() / width {
            let row = &image[y * width..(y + 1) * width];
            let at = y * half;
            for i in 0..half {
                let next = if i + 1 < half { row[2 * i + 2] } else { row[2 * i] };
                high[at + i] = row[2 * i + 1] - ((row[2 * i] + next) >> 1);
            }
            for i in 0..half {
                low[at + i] = row[2 * i] + ((high[at + i.saturating_sub(1)] + high[at + i] + 2) >> 2);
            }
        }
    }
}

tir::tir! {
    /// H.264's samples half-way between columns, from a padded plane.
    fn half_pixels<H, W>(src: &Buffer<u8, H, {W + 5}>, dst: &mut Buffer<u8, H, W>) {
        let taps: [i32; 6] = [1, -5, 20, 20, -5, 1];
        dst.compute(|y, x| {
            let total: i32 = (0..6).map(|k| taps[k] * src[[y, x + k]] as i32).sum();
            ((total + 16) >> 5).clamp(0, 255) as u8
        });
    }

    /// The green plane of an RGGB mosaic, less its border.
    fn demosaic_green<H, W>(raw: &Buffer<u16, H, W>, green: &mut Buffer<u16, H, W>) {
        for y in 1..H - 1 {
            for x in 1..W - 1 {
                let (left, right, up, down) = (raw[[y, x - 1]], raw[[y, x + 1]], raw[[y - 1, x]], raw[[y + 1, x]]);
                green[[y, x]] = if (x + y) % 2 == 1 {
                    raw[[y, x]]
                } else if left.abs_diff(right) < up.abs_diff(down) {
                    (left + right) / 2
                } else {
                    (up + down) / 2
                };
            }
        }
    }

    /// The energy that adaptive quantisation looks at.
    fn macroblock_variance<R, C>(luma: &Buffer<u8, {16 * R}, {16 * C}>, variance: &mut Buffer<u32, R, C>) {
        for (r, c) in grid(R, C) {
            let (mut sum, mut squares) = (0_u32, 0_u32);
            for (i, j) in grid(16, 16) {
                let value = luma[[16 * r + i, 16 * c + j]] as u32;
                sum += value;
                squares += value * value;
            }
            variance[[r, c]] = squares - sum * sum / 256;
        }
    }
}

fn rust_half_pixels(w: usize, src: &[u8], dst: &mut [u8]) {
    for (out, row) in dst.chunks_exact_mut(w).zip(src.chunks_exact(w + 5)) {
        for (out, six) in out.iter_mut().zip(row.windows(6)) {
            let terms = six.iter().zip([1, -5, 20, 20, -5, 1]);
            let total: i32 = terms.map(|(&value, tap)| tap * value as i32).sum();
            *out = ((total + 16) >> 5).clamp(0, 255) as u8;
        }
    }
}

fn rust_green(w: usize, raw: &[u16], green: &mut [u16]) {
    for y in 1..raw.len() / w - 1 {
        let [above, here, below] = [y - 1, y, y + 1].map(|y| &raw[y * w..][..w]);
        let out = &mut green[y * w..][..w];
        for x in 1..w - 1 {
            let (left, right, up, down) = (here[x - 1], here[x + 1], above[x], below[x]);
            out[x] = if (x + y) % 2 == 1 {
                here[x]
            } else if left.abs_diff(right) < up.abs_diff(down) {
                (left + right) / 2
            } else {
                (up + down) / 2
            };
        }
    }
}

fn rust_variance(columns: usize, luma: &[u8], variance: &mut [u32]) {
    let strips = luma.chunks_exact(256 * columns);
    for (out, strip) in variance.chunks_exact_mut(columns).zip(strips) {
        for (c, out) in out.iter_mut().enumerate() {
            let (mut sum, mut squares) = (0_u32, 0_u32);
            for row in strip.chunks_exact(16 * columns) {
                for &value in &row[16 * c..][..16] {
                    sum += value as u32;
                    squares += value as u32 * value as u32;
                }
            }
            *out = squares - sum * sum / 256;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (h, w) = (bench.size(240), bench.size(321));
    let rgb = bytes(1, [h * w * 3]);
    let case = bench.case("paeth_filter", vec![0_u8; h * w * 3]);
    race!(case, |filtered| paeth_filter(3 * w, &rgb, filtered));
    let case = bench.case("floyd_steinberg", (bytes(2, [h * w]), vec![0_i16; w + 1]));
    race!(case, |(image, errors)| floyd_steinberg(w, image, errors));

    let blocks = bench.size(7200);
    let reciprocals = random(3, 64, |rng| u16::MAX / rng.u16(8..120));
    let coefficients = random(4, 64 * blocks, |rng| rng.i16(-1024..1024) >> rng.u32(..8));
    let case = bench.case("quantize_blocks", (coefficients, vec![0_u8; blocks]));
    race!(case, |(c, counts)| quantize_blocks(&reciprocals, c, counts));

    let (h, half) = (bench.size(480), bench.size(427));
    let image = random(5, 2 * h * half, |rng| rng.i16(-2048..2048));
    let bands = (vec![0_i16; h * half], vec![0_i16; h * half]);
    let case = bench.case("lift_53_rows", bands);
    race!(case, |(low, high)| lift_53_rows(
        2 * half,
        &image,
        low,
        high
    ));

    let (h, w) = (bench.size(720), bench.size(1280));
    let padded = bytes(6, [h, w + 5]);
    race!(
        bench.case("half_pixels", Array::zeros([h, w])),
        |dst| half_pixels(&padded, dst),
        |dst| rust_half_pixels(w, &padded, dst),
    );
    let raw = Array::random(7, [h, w], |rng| rng.u16(..4096));
    race!(
        bench.case("demosaic_green", Array::zeros([h, w])),
        |green| demosaic_green(&raw, green),
        |green| rust_green(w, &raw, green),
    );

    let (rows, columns) = (bench.size(45), bench.size(80));
    let luma = bytes(8, [16 * rows, 16 * columns]);
    race!(
        bench.case("macroblock_variance", Array::zeros([rows, columns])),
        |variance| macroblock_variance(&luma, variance),
        |variance| rust_variance(columns, &luma, variance),
    );
}
