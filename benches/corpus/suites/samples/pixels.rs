//! Colour conversions, contrast and scaling.

use std::hint::black_box;

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

same_tokens! {
    fn pack_rgb565(rgb: &[u8], screen: &mut [u16]) {
        for (i, pixel) in screen.iter_mut().enumerate() {
            let r = rgb[3 * i] as u16 >> 3;
            let g = rgb[3 * i + 1] as u16 >> 2;
            let b = rgb[3 * i + 2] as u16 >> 3;
            *pixel = (r << 11) | (g << 5) | b;
        }
    }

    #[private]
    fn scale_by(value: u8, alpha: u8) -> u8 {
        let t = value as u32 * alpha as u32 + 128;
        ((t + (t >> 8)) >> 8) as u8
    }

    fn premultiply_alpha(rgba: &mut [u8]) {
        for at in (0..rgba.len()).step_by(4) {
            let alpha = rgba[at + 3];
            for c in 0..3 {
                rgba[at + c] = scale_by(rgba[at + c], alpha);
            }
        }
    }

    fn window_level(low: u16, high: u16, scan: &[u16], display: &mut [u8]) {
        let gain = 255.0 / (high - low) as f32;
        for (out, &value) in display.iter_mut().zip(scan.iter()) {
            *out = if value <= low {
                0
            } else if value >= high {
                255
            } else {
                ((value - low) as f32 * gain + 0.5) as u8
            };
        }
    }

    fn motion_mask(threshold: u8, frame: &[u8], background: &[u8], mask: &mut [u8]) -> u32 {
        let mut moving = 0;
        for i in 0..frame.len() {
            if frame[i].abs_diff(background[i]) > threshold {
                mask[i] = 255;
                moving += 1;
            } else {
                mask[i] = 0;
            }
        }
        moving
    }
}

tir::tir! {
    fn rgb_to_ycbcr<H, W>(rgb: &Buffer<u8, H, W, 3>, planes: &mut Buffer<u8, 3, H, W>) {
        for y in 0..H {
            for x in 0..W {
                let (r, g, b) = (rgb[[y, x, 0]] as i32, rgb[[y, x, 1]] as i32, rgb[[y, x, 2]] as i32);
                planes[[0, y, x]] = (((66 * r + 129 * g + 25 * b + 128) >> 8) + 16) as u8;
                planes[[1, y, x]] = (((-38 * r - 74 * g + 112 * b + 128) >> 8) + 128) as u8;
                planes[[2, y, x]] = (((112 * r - 94 * g - 18 * b + 128) >> 8) + 128) as u8;
            }
        }
    }

    fn mipmap_rgba<H, W>(src: &Buffer<u8, H, W, 4>, dst: &mut Buffer<u8, {H / 2}, {W / 2}, 4>) {
        dst.compute(|y, x, c| {
            let total: u16 = grid(2, 2).map(|(i, j)| src[[2 * y + i, 2 * x + j, c]] as u16).sum();
            ((total + 2) / 4) as u8
        });
    }
}

fn rust_ycbcr(rgb: &[u8], planes: &mut [u8]) {
    let (luma, chroma) = planes.split_at_mut(rgb.len() / 3);
    let (cb, cr) = chroma.split_at_mut(luma.len());
    let outputs = luma.iter_mut().zip(cb).zip(cr);
    for (((y, cb), cr), pixel) in outputs.zip(rgb.as_chunks::<3>().0) {
        let [r, g, b] = pixel.map(i32::from);
        *y = (((66 * r + 129 * g + 25 * b + 128) >> 8) + 16) as u8;
        *cb = (((-38 * r - 74 * g + 112 * b + 128) >> 8) + 128) as u8;
        *cr = (((112 * r - 94 * g - 18 * b + 128) >> 8) + 128) as u8;
    }
}

fn rust_mipmap(w: usize, src: &[u8], dst: &mut [u8]) {
    for (out, rows) in dst.chunks_exact_mut(w / 2 * 4).zip(src.chunks_exact(8 * w)) {
        let (top, bottom) = rows.split_at(4 * w);
        let pairs = top.as_chunks::<8>().0.iter().zip(bottom.as_chunks::<8>().0);
        for (out, (a, b)) in out.as_chunks_mut::<4>().0.iter_mut().zip(pairs) {
            *out = std::array::from_fn(|c| {
                let total = a[c] as u16 + a[c + 4] as u16 + b[c] as u16 + b[c + 4] as u16;
                ((total + 2) / 4) as u8
            });
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (h, w) = (bench.size(720), bench.size(1280));
    let rgb = bytes(1, [h, w, 3]);
    let case = bench.case("pack_rgb565", vec![0_u16; h * w]);
    let flat = rgb.to_vec();
    race!(case, |screen| pack_rgb565(&flat, screen));
    race!(
        bench.case("rgb_to_ycbcr", Array::zeros([3, h, w])),
        |planes| rgb_to_ycbcr(&rgb, planes),
        |planes| rust_ycbcr(&rgb, planes),
    );
    let scan = random(2, h * w, |rng| rng.u16(..4096));
    let (low, high) = black_box((600_u16, 3400_u16));
    let case = bench.case("window_level", vec![0_u8; h * w]);
    race!(case, |display| window_level(low, high, &scan, display));
    let (frame, background) = (bytes(3, [h * w]), bytes(4, [h * w]));
    let limit = black_box(120_u8);
    let case = bench.case("motion_mask", vec![0_u8; h * w]);
    race!(case, |mask| motion_mask(limit, &frame, &background, mask));

    let (h, w) = (bench.size(600) + 1, bench.size(800) + 1);
    let case = bench.case("premultiply_alpha", bytes(5, [h * w * 4]));
    race!(case, |rgba| premultiply_alpha(rgba));
    let rgba = bytes(6, [h, w, 4]);
    race!(
        bench.case("mipmap_rgba", Array::zeros([h / 2, w / 2, 4])),
        |dst| mipmap_rgba(&rgba, dst),
        |dst| rust_mipmap(w, &rgba, dst),
    );
}
