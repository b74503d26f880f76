//! Each pixel from the one at its place.

use std::hint::black_box;

use super::frame;
use crate::Bench;
use crate::case::race;
use crate::data::{Array, bytes};

tir::tir! {
    fn grey<H, W>(rgb: &Buffer<u8, H, W, 3>, out: &mut Buffer<u8, H, W>) {
        out.compute(|y, x| {
            let (r, g, b) = (rgb[[y, x, 0]] as u32, rgb[[y, x, 1]] as u32, rgb[[y, x, 2]] as u32);
            ((77 * r + 150 * g + 29 * b + 128) >> 8) as u8
        });
    }

    fn blend_rgba<H, W>(src: &Buffer<u8, H, W, 4>, dst: &mut Buffer<u8, H, W, 4>) {
        dst.compute(|y, x, c| {
            let a = src[[y, x, 3]] as u16;
            ((src[[y, x, c]] as u16 * a + dst[[y, x, c]] as u16 * (255 - a) + 127) / 255) as u8
        });
    }

    fn lut<H, W>(src: &Buffer<u8, H, W, 3>, table: &[u8; 256], dst: &mut Buffer<u8, H, W, 3>) {
        dst.compute(|y, x, c| table[src[[y, x, c]] as usize]);
    }

    fn brighten_rgb<H, W>(src: &Buffer<u8, H, W, 3>, by: u8, dst: &mut Buffer<u8, H, W, 3>) {
        dst.compute(|y, x, c| src[[y, x, c]].saturating_add(by));
    }

    fn normalize_chw<H, W>(src: &Buffer<u8, H, W, 3>, mean: &[f32; 3], scale: &[f32; 3], dst: &mut Buffer<f32, 3, H, W>) {
        dst.compute(|c, y, x| (src[[y, x, c]] as f32 - mean[c]) * scale[c]);
    }

    fn nv12_to_rgb<H, W>(luma: &Buffer<u8, H, W>, uv: &Buffer<u8, {H / 2}, {W / 2}, 2>, rgb: &mut Buffer<u8, H, W, 3>) {
        for (y, x) in grid(H, W) {
            let c = 298 * (luma[[y, x]] as i32 - 16).max(0) + 128;
            let (d, e) = (uv[[y / 2, x / 2, 0]] as i32 - 128, uv[[y / 2, x / 2, 1]] as i32 - 128);
            rgb[[y, x, 0]] = ((c + 409 * e) >> 8).clamp(0, 255) as u8;
            rgb[[y, x, 1]] = ((c - 100 * d - 208 * e) >> 8).clamp(0, 255) as u8;
            rgb[[y, x, 2]] = ((c + 516 * d) >> 8).clamp(0, 255) as u8;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let [h, w] = frame(bench);
    let (rgb, rgba) = (bytes(1, [h, w, 3]), bytes(3, [h, w, 4]));
    race!(
        bench.case("grey", Array::zeros([h, w])),
        |out| grey(&rgb, out),
        |out| rust_grey(&rgb, out),
    );
    race!(
        bench.case("blend_rgba", bytes(4, [h, w, 4])),
        |out| blend_rgba(&rgba, out),
        |out| rust_blend(&rgba, out),
    );
    let table = bytes(5, [256]);
    race!(
        bench.case("lut_rgb", Array::zeros([h, w, 3])),
        |out| lut(&rgb, &table, out),
        |out| rust_lut(&rgb, &table.as_chunks().0[0], out),
    );
    let by = black_box(40_u8);
    race!(
        bench.case("brighten_rgb", Array::zeros([h, w, 3])),
        |out| brighten_rgb(&rgb, by, out),
        |out| rust_brighten(&rgb, by, out),
    );
    let (means, scales) = black_box((Box::new([123.0, 116.0, 103.0]), Box::new([0.017; 3])));
    race!(
        bench.case("normalize_chw", Array::zeros([3, h, w])),
        |out| normalize_chw(&rgb, &means, &scales, out),
        |out| rust_normalize(&rgb, &means, &scales, out),
    );

    let [h, w] = [h, w].map(|length| length.next_multiple_of(2));
    let (luma, chroma) = (bytes(2, [h, w]), bytes(6, [h / 2, w / 2, 2]));
    race!(
        bench.case("nv12_to_rgb", Array::zeros([h, w, 3])),
        |out| nv12_to_rgb(&luma, &chroma, out),
        |out| rust_nv12(w, &luma, &chroma, out),
    );
}

fn rust_grey(rgb: &[u8], out: &mut [u8]) {
    for (out, &[r, g, b]) in out.iter_mut().zip(rgb.as_chunks().0) {
        *out = ((77 * r as u32 + 150 * g as u32 + 29 * b as u32 + 128) >> 8) as u8;
    }
}

fn rust_blend(top: &[u8], out: &mut [u8]) {
    for (out, top) in out
        .as_chunks_mut::<4>()
        .0
        .iter_mut()
        .zip(top.as_chunks::<4>().0)
    {
        let alpha = top[3] as u16;
        for (out, &top) in out.iter_mut().zip(top) {
            *out = ((top as u16 * alpha + *out as u16 * (255 - alpha) + 127) / 255) as u8;
        }
    }
}

fn rust_lut(image: &[u8], table: &[u8; 256], out: &mut [u8]) {
    for (out, &value) in out.iter_mut().zip(image) {
        *out = table[value as usize];
    }
}

fn rust_brighten(image: &[u8], by: u8, out: &mut [u8]) {
    for (out, value) in out.iter_mut().zip(image) {
        *out = value.saturating_add(by);
    }
}

fn rust_normalize(rgb: &[u8], means: &[f32; 3], scales: &[f32; 3], out: &mut [f32]) {
    for (c, plane) in out.chunks_exact_mut(rgb.len() / 3).enumerate() {
        let (mean, scale) = (means[c], scales[c]);
        for (out, pixel) in plane.iter_mut().zip(rgb.as_chunks::<3>().0) {
            *out = (pixel[c] as f32 - mean) * scale;
        }
    }
}

fn rust_nv12(w: usize, luma: &[u8], chroma: &[u8], out: &mut [u8]) {
    for (y, (out, luma)) in out
        .chunks_exact_mut(w * 3)
        .zip(luma.chunks_exact(w))
        .enumerate()
    {
        let chroma = chroma[y / 2 * w..][..w].as_chunks::<2>().0;
        let pairs = out
            .as_chunks_mut::<6>()
            .0
            .iter_mut()
            .zip(luma.as_chunks::<2>().0);
        for ((out, luma), &[u, v]) in pairs.zip(chroma) {
            let (d, e) = (u as i32 - 128, v as i32 - 128);
            for k in 0..2 {
                let c = 298 * (luma[k] as i32 - 16).max(0) + 128;
                out[3 * k] = ((c + 409 * e) >> 8).clamp(0, 255) as u8;
                out[3 * k + 1] = ((c - 100 * d - 208 * e) >> 8).clamp(0, 255) as u8;
                out[3 * k + 2] = ((c + 516 * d) >> 8).clamp(0, 255) as u8;
            }
        }
    }
}
