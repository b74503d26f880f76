//! Codes for integers, and a checksum.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{bytes, random};

same_tokens! {
    fn varint_encode(values: &[u32], encoded: &mut [u8]) -> usize {
        let mut len = 0;
        for &value in values {
            let mut rest = value;
            while rest >= 0x80 {
                encoded[len] = rest as u8 | 0x80;
                rest >>= 7;
                len += 1;
            }
            encoded[len] = rest as u8;
            len += 1;
        }
        len
    }

    fn rice_parameters(partition: usize, residuals: &[u32], parameters: &mut [u8]) {
        for (p, parameter) in parameters.iter_mut().enumerate() {
            let part = &residuals[p * partition..(p + 1) * partition];
            let mut fewest = u32::MAX;
            for k in 0..15_u32 {
                let bits: u32 = part.iter().map(|&r| (r >> k) + 1 + k).sum();
                if bits < fewest {
                    fewest = bits;
                    *parameter = k as u8;
                }
            }
        }
    }

    #[private]
    fn hex_digit(nibble: u8) -> u8 {
        match nibble {
            0..=9 => b'0' + nibble,
            _ => b'a' + nibble - 10,
        }
    }

    fn hex_encode(data: &[u8], text: &mut [u8]) {
        for i in 0..data.len() {
            text[2 * i] = hex_digit(data[i] >> 4);
            text[2 * i + 1] = hex_digit(data[i] & 0xf);
        }
    }

    fn crc32(table: &[u32], data: &[u8]) -> u32 {
        !data.iter().fold(u32::MAX, |crc, &byte| table[((crc ^ byte as u32) & 0xff) as usize] ^ (crc >> 8))
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(50_000);
    let values = random(1, n, |rng| rng.u32(..) >> rng.u32(..32));
    let case = bench.case("varint_encode", vec![0_u8; 5 * n]);
    race!(case, |encoded| varint_encode(&values, encoded));

    let (parts, len) = (bench.size(180), bench.size(256));
    let residuals = random(2, parts * len, |rng| rng.u32(..4096) >> rng.u32(..8));
    let case = bench.case("rice_parameters", vec![0_u8; parts]);
    race!(case, |best| rice_parameters(len, &residuals, best));

    let n = bench.size(200_000);
    let data = bytes(3, [n]);
    let case = bench.case("hex_encode", vec![0_u8; 2 * n]);
    race!(case, |text| hex_encode(&data, text));
    let divide = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    let table: Vec<u32> = (0..256).map(|byte| (0..8).fold(byte, divide)).collect();
    let case = bench.case("crc32", ());
    race!(case, |_| crc32(&table, &data));
}
