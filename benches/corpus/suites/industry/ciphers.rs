//! Cryptography, error correction and text.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{bytes, random};

same_tokens! {
    #[private]
    fn quarter_round(s: &mut [u32], a: usize, b: usize, c: usize, d: usize) {
        s[a] = s[a].wrapping_add(s[b]);
        s[d] = (s[d] ^ s[a]).rotate_left(16);
        s[c] = s[c].wrapping_add(s[d]);
        s[b] = (s[b] ^ s[c]).rotate_left(12);
        s[a] = s[a].wrapping_add(s[b]);
        s[d] = (s[d] ^ s[a]).rotate_left(8);
        s[c] = s[c].wrapping_add(s[d]);
        s[b] = (s[b] ^ s[c]).rotate_left(7);
    }

    fn chacha20(key: &[u32], words: &mut [u32]) {
        for block in 0..words.len() / 16 {
            let mut start = [0_u32; 16];
            start.copy_from_slice(key);
            start[12] = block as u32;
            let mut s = [0_u32; 16];
            s.copy_from_slice(&start);
            for _ in 0..10 {
                quarter_round(&mut s, 0, 4, 8, 12);
                quarter_round(&mut s, 1, 5, 9, 13);
                quarter_round(&mut s, 2, 6, 10, 14);
                quarter_round(&mut s, 3, 7, 11, 15);
                quarter_round(&mut s, 0, 5, 10, 15);
                quarter_round(&mut s, 1, 6, 11, 12);
                quarter_round(&mut s, 2, 7, 8, 13);
                quarter_round(&mut s, 3, 4, 9, 14);
            }
            for i in 0..16 {
                words[16 * block + i] ^= s[i].wrapping_add(start[i]);
            }
        }
    }

    fn negacyclic_product(a: &[i16], b: &[i16], product: &mut [i16]) {
        let n = a.len();
        for k in 0..n {
            let mut total = 0_i32;
            for i in 0..=k {
                total += a[i] as i32 * b[k - i] as i32;
            }
            for i in k + 1..n {
                total -= a[i] as i32 * b[n + k - i] as i32;
            }
            product[k] = total.rem_euclid(3329) as i16;
        }
    }

    fn long_multiply(a: &[u32], b: &[u32], product: &mut [u32]) {
        product.fill(0);
        for (i, &x) in a.iter().enumerate() {
            let mut carry = 0_u64;
            for (j, &y) in b.iter().enumerate() {
                let t = x as u64 * y as u64 + product[i + j] as u64 + carry;
                product[i + j] = t as u32;
                carry = t >> 32;
            }
            product[i + b.len()] = carry as u32;
        }
    }

    fn raid6_parity(disks: &[u8], p: &mut [u8], q: &mut [u8]) {
        let len = p.len();
        for disk in (0..disks.len() / len).rev() {
            for i in 0..len {
                let byte = disks[disk * len + i];
                let doubled = (q[i] << 1) ^ if q[i] & 0x80 != 0 { 0x1d } else { 0 };
                p[i] ^= byte;
                q[i] = doubled ^ byte;
            }
        }
    }

    fn luhn_valid(digits: &[u8], valid: &mut [u8]) {
        for card in 0..valid.len() {
            let number = &digits[16 * card..16 * (card + 1)];
            let total: u32 = number.iter().rev().enumerate().map(|(place, &digit)| {
                let d = (digit - b'0') as u32;
                if place % 2 == 0 { d } else if d > 4 { 2 * d - 9 } else { 2 * d }
            }).sum();
            valid[card] = (total % 10 == 0) as u8;
        }
    }

    fn horspool_count(text: &[u8], pattern: &[u8]) -> u32 {
        let m = pattern.len();
        let mut shift = [m; 256];
        for i in 0..m - 1 {
            shift[pattern[i] as usize] = m - 1 - i;
        }
        let (mut at, mut found) = (0, 0);
        while at + m <= text.len() {
            if (0..m).rev().all(|i| text[at + i] == pattern[i]) {
                found += 1;
            }
            at += shift[text[at + m - 1] as usize];
        }
        found
    }
}

pub fn run(bench: &mut Bench) {
    let words = |seed, len| random(seed, len, |rng| rng.u32(..));
    let (key, message) = (words(1, 16), words(2, 16 * bench.size(1000)));
    let case = bench.case("chacha20", message);
    race!(case, |message| chacha20(&key, message));
    let (a, b) = (words(3, bench.size(256)), words(4, bench.size(256)));
    let case = bench.case("long_multiply", vec![0_u32; a.len() + b.len()]);
    race!(case, |product| long_multiply(&a, &b, product));

    let n = bench.size(512);
    let a = random(5, n, |rng| rng.i16(0..3329));
    let b = random(6, n, |rng| rng.i16(-3..=3));
    let case = bench.case("negacyclic_product", vec![0_i16; n]);
    race!(case, |product| negacyclic_product(&a, &b, product));

    let len = bench.size(65_536);
    let disks = bytes(7, [bench.size(8) * len]);
    let case = bench.case("raid6_parity", (vec![0_u8; len], vec![0_u8; len]));
    race!(case, |(p, q)| raid6_parity(&disks, p, q));

    let cards = bench.size(10_000);
    let digits = random(8, 16 * cards, |rng| rng.u8(b'0'..=b'9'));
    let case = bench.case("luhn_valid", vec![0_u8; cards]);
    race!(case, |valid| luhn_valid(&digits, valid));

    let letters = |seed, len| random(seed, len, |rng| rng.u8(b'a'..=b'h'));
    let (text, pattern) = (letters(9, bench.size(100_000)), letters(10, bench.size(5)));
    let case = bench.case("horspool_count", ());
    race!(case, |_| horspool_count(&text, &pattern));
}
