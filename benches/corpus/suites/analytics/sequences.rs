//! Bioinformatics, text and hashing.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{f32s, random};

same_tokens! {
    fn reverse_complement(dna: &[u8], other: &mut [u8]) {
        for (out, &base) in other.iter_mut().zip(dna.iter().rev()) {
            *out = match base {
                b'A' => b'T',
                b'C' => b'G',
                b'G' => b'C',
                b'T' => b'A',
                _ => b'N',
            };
        }
    }

    #[private]
    fn base_code(base: u8) -> usize {
        ((base >> 1) & 3) as usize
    }

    fn count_kmers(k: usize, dna: &[u8], counts: &mut [u32]) {
        let mask = (1 << (2 * k)) - 1;
        let mut kmer = 0;
        for (i, &base) in dna.iter().enumerate() {
            kmer = ((kmer << 2) | base_code(base)) & mask;
            if i + 1 >= k {
                counts[kmer] += 1;
            }
        }
    }

    fn motif_scores(dna: &[u8], weights: &[f32], scores: &mut [f32]) {
        let width = weights.len() / 4;
        for start in 0..scores.len() {
            scores[start] = (0..width).map(|k| weights[4 * k + base_code(dna[start + k])]).sum();
        }
    }

    fn smith_waterman(a: &[u8], b: &[u8], row: &mut [i32], gaps: &mut [i32]) -> i32 {
        let mut best = 0;
        for &x in a {
            let (mut diagonal, mut left, mut gap) = (0_i32, 0_i32, 0_i32);
            for j in 0..b.len() {
                gaps[j] = (gaps[j] - 1).max(row[j] - 4);
                gap = (gap - 1).max(left - 4);
                let aligned = diagonal + if x == b[j] { 2 } else { -3 };
                left = aligned.max(gap).max(gaps[j]).max(0);
                diagonal = row[j];
                row[j] = left;
                best = left.max(best);
            }
        }
        best
    }

    fn viterbi(dna: &[u8], moves: &[f32], emits: &[f32], score: &mut [f32], next: &mut [f32], from: &mut [u32]) {
        let states = score.len();
        for (t, &base) in dna.iter().enumerate() {
            for to in 0..states {
                let (mut best, mut origin) = (f32::NEG_INFINITY, 0);
                for s in 0..states {
                    let candidate = score[s] + moves[s * states + to];
                    if candidate > best {
                        best = candidate;
                        origin = s;
                    }
                }
                next[to] = best + emits[4 * to + base_code(base)];
                from[t * states + to] = origin as u32;
            }
            score.copy_from_slice(next);
        }
    }

    fn word_count(text: &[u8]) -> usize {
        let (mut words, mut in_word) = (0, false);
        for &byte in text {
            let is_space = byte == b' ' || byte == b'\n' || byte == b'\t';
            if !is_space && !in_word {
                words += 1;
            }
            in_word = !is_space;
        }
        words
    }

    fn parse_numbers(text: &[u8], numbers: &mut [u32]) -> usize {
        let (mut at, mut count) = (0, 0);
        while at < text.len() {
            let mut value = 0_u32;
            while at < text.len() && text[at] >= b'0' && text[at] <= b'9' {
                value = value.wrapping_mul(10).wrapping_add((text[at] - b'0') as u32);
                at += 1;
            }
            numbers[count] = value;
            count += 1;
            at += 1;
        }
        count
    }

    fn base64_encode(alphabet: &[u8], data: &[u8], text: &mut [u8]) {
        for i in 0..data.len() / 3 {
            let group = (data[3 * i] as usize) << 16 | (data[3 * i + 1] as usize) << 8 | data[3 * i + 2] as usize;
            text[4 * i] = alphabet[group >> 18];
            text[4 * i + 1] = alphabet[(group >> 12) & 63];
            text[4 * i + 2] = alphabet[(group >> 6) & 63];
            text[4 * i + 3] = alphabet[group & 63];
        }
    }

    fn adler32(data: &[u8]) -> u32 {
        let (mut a, mut b) = (1_u32, 0_u32);
        for start in (0..data.len()).step_by(5552) {
            for &byte in &data[start..(start + 5552).min(data.len())] {
                a += byte as u32;
                b += a;
            }
            a %= 65521;
            b %= 65521;
        }
        (b << 16) | a
    }

    #[private]
    fn murmur_mix(key: u32) -> u32 {
        let mut h = key ^ (key >> 16);
        h = h.wrapping_mul(0x85eb_ca6b);
        h ^= h >> 13;
        h = h.wrapping_mul(0xc2b2_ae35);
        h ^ (h >> 16)
    }

    fn minhash(shingles: &[u32], seeds: &[u32], signature: &mut [u32]) {
        signature.fill(u32::MAX);
        for &shingle in shingles {
            for (least, &seed) in signature.iter_mut().zip(seeds.iter()) {
                *least = murmur_mix(shingle ^ seed).min(*least);
            }
        }
    }
}

fn letters(seed: u64, len: usize, alphabet: &[u8]) -> Vec<u8> {
    random(seed, len, |rng| alphabet[rng.usize(..alphabet.len())])
}

pub fn run(bench: &mut Bench) {
    let (n, k) = (bench.size(100_000), bench.size(6));
    let dna = letters(1, n, b"ACGT");
    let case = bench.case("reverse_complement", vec![0_u8; n]);
    race!(case, |other| reverse_complement(&dna, other));
    let case = bench.case("count_kmers", vec![0_u32; 1 << (2 * k)]);
    race!(case, |counts| count_kmers(k, &dna, counts));
    let text = letters(2, n, b"etaoinshrdlucmfw.,   \n");
    let case = bench.case("word_count", ());
    race!(case, |_| word_count(&text));
    let case = bench.case("adler32", ());
    race!(case, |_| adler32(&text));
    let text = letters(3, n, b"0123456789,,");
    let case = bench.case("parse_numbers", vec![0_u32; n]);
    race!(case, |numbers| parse_numbers(&text, numbers));
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/".to_vec();
    let data = random(4, 3 * n, |rng| rng.u8(..));
    let case = bench.case("base64_encode", vec![0_u8; 4 * n]);
    race!(case, |text| base64_encode(&alphabet, &data, text));

    let (n, width) = (bench.size(20_000), bench.size(12));
    let (dna, weights) = (letters(5, n + width - 1, b"ACGT"), f32s(6, [4 * width]));
    let case = bench.case("motif_scores", vec![0.0_f32; n]).within(1e-5);
    race!(case, |scores| motif_scores(&dna, &weights, scores));

    let n = bench.size(400);
    let (a, b) = (letters(7, bench.size(300), b"ACGT"), letters(8, n, b"ACGT"));
    let case = bench.case("smith_waterman", (vec![0_i32; n], vec![0_i32; n]));
    race!(case, |(row, gaps)| smith_waterman(&a, &b, row, gaps));
    let states = bench.size(24);
    let (moves, emits) = (f32s(9, [states * states]), f32s(10, [4 * states]));
    let outputs = (
        vec![0.0_f32; states],
        vec![0.0_f32; states],
        vec![0_u32; n * states],
    );
    let case = bench.case("viterbi", outputs);
    race!(case, |(score, next, from)| viterbi(
        &b, &moves, &emits, score, next, from
    ));

    let hashes = bench.size(128);
    let (shingles, seeds) = (
        random(11, bench.size(3000), |rng| rng.u32(..)),
        random(12, hashes, |rng| rng.u32(..)),
    );
    let case = bench.case("minhash", vec![0_u32; hashes]);
    race!(case, |signature| minhash(&shingles, &seeds, signature));
}
