//! Companding, prediction and sample formats.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{bytes, f32s, random};

same_tokens! {
    fn a_law_decode(codes: &[u8], samples: &mut [i16]) {
        for (sample, &code) in samples.iter_mut().zip(codes.iter()) {
            let code = code ^ 0x55;
            let mantissa = ((code & 0x0f) as i16) << 4;
            let magnitude = match (code >> 4) & 7 {
                0 => mantissa + 8,
                segment => (mantissa + 0x108) << (segment - 1),
            };
            *sample = if code & 0x80 != 0 { magnitude } else { -magnitude };
        }
    }

    fn adpcm_decode(steps: &[i32], data: &[u8], samples: &mut [i16]) {
        let moves = [-1, -1, -1, -1, 2, 4, 6, 8];
        let (mut predicted, mut index) = (0_i32, 0_i32);
        for (i, sample) in samples.iter_mut().enumerate() {
            let nibble = if i % 2 == 0 { data[i / 2] & 15 } else { data[i / 2] >> 4 };
            let change = ((2 * (nibble & 7) as i32 + 1) * steps[index as usize]) >> 3;
            predicted += if nibble & 8 != 0 { -change } else { change };
            predicted = predicted.clamp(-32768, 32767);
            index = (index + moves[(nibble & 7) as usize]).clamp(0, 88);
            *sample = predicted as i16;
        }
    }

    fn lpc_residual(shift: u32, weights: &[i32], samples: &[i32], residual: &mut [i32]) {
        let order = weights.len();
        for i in order..samples.len() {
            let history = samples[i - order..i].iter().rev();
            let prediction: i64 = weights.iter().zip(history).map(|(&w, &s)| w as i64 * s as i64).sum();
            residual[i - order] = samples[i] - (prediction >> shift) as i32;
        }
    }

    #[private]
    fn put_s24(value: f32, out: &mut [u8]) {
        let sample = (value.clamp(-1.0, 1.0) * 8_388_607.0).round() as i32;
        out[0] = sample as u8;
        out[1] = (sample >> 8) as u8;
        out[2] = (sample >> 16) as u8;
    }

    fn interleave_s24(left: &[f32], right: &[f32], frames: &mut [u8]) {
        for i in 0..left.len() {
            put_s24(left[i], &mut frames[6 * i..6 * i + 3]);
            put_s24(right[i], &mut frames[6 * i + 3..6 * i + 6]);
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(96_000);
    let codes = bytes(1, [n]);
    let case = bench.case("a_law_decode", vec![0_i16; n]);
    race!(case, |samples| a_law_decode(&codes, samples));
    let steps: Vec<i32> = (0..89).map(|i| (7.4 * 1.1_f64.powi(i)) as i32).collect();
    // Mostly small codes, which keep the step from sticking at its largest.
    let data = random(2, n.div_ceil(2), |rng| rng.u8(..) & (rng.u8(..) | 0xbb));
    let case = bench.case("adpcm_decode", vec![0_i16; n]);
    race!(case, |samples| adpcm_decode(&steps, &data, samples));
    let (left, right) = (f32s(3, [n]), f32s(4, [n]));
    let case = bench.case("interleave_s24", vec![0_u8; 6 * n]);
    race!(case, |frames| interleave_s24(&left, &right, frames));

    let (n, order) = (bench.size(48_000), bench.size(12));
    let weights = random(5, order, |rng| rng.i32(-8192..8192));
    let samples = random(6, n + order, |rng| rng.i32(-(1 << 23)..1 << 23));
    let shift = std::hint::black_box(13_u32);
    let case = bench.case("lpc_residual", vec![0_i32; n]);
    race!(case, |rest| lpc_residual(shift, &weights, &samples, rest));
}
