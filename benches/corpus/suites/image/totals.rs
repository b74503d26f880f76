//! Counts and sums over an image.

use super::frame;
use crate::Bench;
use crate::case::race;
use crate::data::{Array, bytes};

tir::tir! {
    fn histogram<H, W>(src: &Buffer<u8, H, W>, counts: &mut [u32; 256]) {
        counts.fill(0);
        for (y, x) in grid(H, W) { counts[src[[y, x]] as usize] += 1; }
    }

    fn integral<H, W>(src: &Buffer<u8, H, W>, sum: &mut Buffer<u32, {H + 1}, {W + 1}>) {
        for x in 0..=W { sum[[0, x]] = 0; }
        for y in 0..H {
            let mut run = 0u32;
            sum[[y + 1, 0]] = 0;
            for x in 0..W {
                run += src[[y, x]] as u32;
                sum[[y + 1, x + 1]] = sum[[y, x + 1]] + run;
            }
        }
    }

    /// For each 16x16 block, the best of 16x16 offsets into a padded reference frame.
    fn sad_match<BY, BX>(cur: &Buffer<u8, {BY * 16}, {BX * 16}>, prev: &Buffer<u8, {BY * 16 + 16}, {BX * 16 + 16}>, best: &mut Buffer<i32, BY, BX>) {
        best.compute(|by, bx| {
            (0..256).map(|d| {
                grid(16, 16).map(|(i, j)| cur[[by * 16 + i, bx * 16 + j]].abs_diff(prev[[by * 16 + d / 16 + i, bx * 16 + d % 16 + j]]) as u32).sum::<u32>()
            }).argmin() as i32
        });
    }
}

pub fn run(bench: &mut Bench) {
    let [h, w] = frame(bench);
    let plane = bytes(2, [h, w]);
    race!(
        bench.case("histogram", Box::new([0; 256])),
        |counts| histogram(&plane, counts),
        |counts| rust_histogram(&plane, counts),
    );
    race!(
        bench.case("integral", Array::zeros([h + 1, w + 1])),
        |sums| integral(&plane, sums),
        |sums| rust_integral(w, &plane, sums),
    );

    let blocks = [bench.size(18), bench.size(22)];
    let [h, w] = blocks.map(|count| count * 16);
    let (current, previous) = (bytes(7, [h, w]), bytes(8, [h + 16, w + 16]));
    race!(
        bench.case("sad_match", Array::zeros(blocks)),
        |best| sad_match(&current, &previous, best),
        |best| rust_match(w, &current, &previous, best),
    );
}

fn rust_histogram(image: &[u8], counts: &mut [u32; 256]) {
    counts.fill(0);
    for &value in image {
        counts[value as usize] += 1;
    }
}

fn rust_integral(w: usize, image: &[u8], sums: &mut [u32]) {
    sums[..=w].fill(0);
    for (y, row) in image.chunks_exact(w).enumerate() {
        let (up, here) = sums[y * (w + 1)..].split_at_mut(w + 1);
        let mut total = 0;
        here[0] = 0;
        for ((sum, up), &value) in here[1..].iter_mut().zip(&up[1..]).zip(row) {
            total += value as u32;
            *sum = up + total;
        }
    }
}

fn rust_match(w: usize, current: &[u8], previous: &[u8], best: &mut [i32]) {
    for (block, best) in best.iter_mut().enumerate() {
        let (y, x) = (block / (w / 16) * 16, block % (w / 16) * 16);
        let row_difference = |offset: usize, i: usize| -> u32 {
            let ours = &current[(y + i) * w + x..][..16];
            let theirs = &previous[(y + offset / 16 + i) * (w + 16) + x + offset % 16..][..16];
            let pairs = ours.iter().zip(theirs);
            pairs
                .map(|(&a, &b)| (a as i32 - b as i32).unsigned_abs())
                .sum()
        };
        let difference = |&offset: &usize| (0..16).map(|i| row_difference(offset, i)).sum::<u32>();
        *best = (0..256).min_by_key(difference).unwrap_or(0) as i32;
    }
}
