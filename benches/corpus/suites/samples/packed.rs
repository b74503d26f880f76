//! Bit fields, checksums, deltas and statistics of integers.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{bytes, random};

same_tokens! {
    fn expand_nibbles(packed: &[u8], grey: &mut [u8]) {
        for (i, &byte) in packed.iter().enumerate() {
            grey[2 * i] = (byte >> 4) * 17;
            grey[2 * i + 1] = (byte & 15) * 17;
        }
    }

    fn internet_checksum(packet: &[u8]) -> u16 {
        let mut sum: u32 = (0..packet.len() / 2).map(|i| (packet[2 * i] as u32) << 8 | packet[2 * i + 1] as u32).sum();
        if packet.len() % 2 == 1 {
            sum += (packet[packet.len() - 1] as u32) << 8;
        }
        while sum > 0xffff {
            sum = (sum & 0xffff) + (sum >> 16);
        }
        !(sum as u16)
    }

    fn zigzag_deltas(values: &[i32], codes: &mut [u32]) {
        let mut previous = 0;
        for (code, &value) in codes.iter_mut().zip(values.iter()) {
            let delta = value.wrapping_sub(previous);
            *code = ((delta << 1) ^ (delta >> 31)) as u32;
            previous = value;
        }
    }

    fn hottest_reading(words: &[u16]) -> usize {
        // Bit 15 marks a fault, and bits 2 to 13 hold the temperature.
        let (mut hottest, mut position) = (0, 0);
        for (i, &word) in words.iter().enumerate() {
            let temperature = (word >> 2) & 0x0fff;
            if word & 0x8000 == 0 && temperature > hottest {
                hottest = temperature;
                position = i;
            }
        }
        position
    }

    fn equalize_10bit(image: &mut [u16]) {
        let mut below = [0_u32; 1024];
        for &value in image.iter() {
            below[value as usize] += 1;
        }
        for level in 1..1024 {
            below[level] += below[level - 1];
        }
        let mut table = [0_u16; 1024];
        for level in 0..1024 {
            table[level] = (below[level] as u64 * 1023 / image.len() as u64) as u16;
        }
        for value in image.iter_mut() {
            *value = table[*value as usize];
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(460_800);
    let packed = bytes(1, [n]);
    let case = bench.case("expand_nibbles", vec![0_u8; 2 * n]);
    race!(case, |grey| expand_nibbles(&packed, grey));
    let image = random(2, n, |rng| rng.u16(..512) + rng.u16(..512));
    let case = bench.case("equalize_10bit", image);
    race!(case, |image| equalize_10bit(image));

    let packet = bytes(3, [bench.size(65_535)]);
    let case = bench.case("internet_checksum", ());
    race!(case, |_| internet_checksum(&packet));

    let n = bench.size(200_000);
    let values = random(4, n, |rng| rng.i32(-5000..5000));
    let case = bench.case("zigzag_deltas", vec![0_u32; n]);
    race!(case, |codes| zigzag_deltas(&values, codes));
    let words = random(5, n, |rng| rng.u16(..));
    let case = bench.case("hottest_reading", ());
    race!(case, |_| hottest_reading(&words));
}
