//! PCM audio.

use std::hint::black_box;

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, bytes, random};

same_tokens! {
    fn volume_q12(gain: i32, samples: &mut [i16]) {
        samples.iter_mut().for_each(|s| *s = ((*s as i32 * gain + 2048) >> 12).clamp(-32768, 32767) as i16);
    }

    fn downmix_to_mono(stereo: &[i16], mono: &mut [i16]) {
        for i in 0..mono.len() {
            mono[i] = ((stereo[2 * i] as i32 + stereo[2 * i + 1] as i32) / 2) as i16;
        }
    }

    fn s24_to_float(data: &[u8], samples: &mut [f32]) {
        for (i, sample) in samples.iter_mut().enumerate() {
            let b = &data[3 * i..3 * i + 3];
            let value = (b[0] as i32) | (b[1] as i32) << 8 | (b[2] as i8 as i32) << 16;
            *sample = value as f32 / 8_388_608.0;
        }
    }

    #[private]
    fn mu_law(sample: i16) -> u8 {
        let sign = if sample < 0 { 0x80 } else { 0 };
        let magnitude = (sample as i32).abs().min(32635) as u32 + 0x84;
        let exponent = 24 - magnitude.leading_zeros();
        let mantissa = (magnitude >> (exponent + 3)) & 0x0f;
        !(sign | (exponent << 4) | mantissa) as u8
    }

    fn mu_law_encode(samples: &[i16], codes: &mut [u8]) {
        for (code, &sample) in codes.iter_mut().zip(samples) {
            *code = mu_law(sample);
        }
    }
}

tir::tir! {
    /// The least and the greatest sample of each channel, under each column of a drawing.
    fn waveform_overview<B, N>(audio: &Buffer<i16, B, N, 2>, low: &mut Buffer<i16, B, 2>, high: &mut Buffer<i16, B, 2>) {
        low.compute(|b, c| (0..N).map(|i| audio[[b, i, c]]).min());
        high.compute(|b, c| (0..N).map(|i| audio[[b, i, c]]).max());
    }
}

fn rust_overview(n: usize, audio: &[i16], low: &mut [i16], high: &mut [i16]) {
    for (b, block) in audio.chunks_exact(2 * n).enumerate() {
        let (mut least, mut most) = ([i16::MAX; 2], [i16::MIN; 2]);
        for frame in block.as_chunks::<2>().0 {
            least = [least[0].min(frame[0]), least[1].min(frame[1])];
            most = [most[0].max(frame[0]), most[1].max(frame[1])];
        }
        low[2 * b..][..2].copy_from_slice(&least);
        high[2 * b..][..2].copy_from_slice(&most);
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(96_000);
    let stereo = random(1, 2 * n, |rng| rng.i16(..));
    let gain = black_box(5793_i32);
    let case = bench.case("volume_q12", stereo.clone());
    race!(case, |samples| volume_q12(gain, samples));
    let case = bench.case("downmix_to_mono", vec![0_i16; n]);
    race!(case, |mono| downmix_to_mono(&stereo, mono));
    let case = bench.case("mu_law_encode", vec![0_u8; 2 * n]);
    race!(case, |codes| mu_law_encode(&stereo, codes));
    let data = bytes(2, [3 * n]);
    let case = bench.case("s24_to_float", vec![0.0_f32; n]);
    race!(case, |samples| s24_to_float(&data, samples));

    let (columns, n) = (bench.size(800), bench.size(441));
    let audio = Array::random(3, [columns, n, 2], |rng| rng.i16(..));
    let outputs = (Array::zeros([columns, 2]), Array::zeros([columns, 2]));
    race!(
        bench.case("waveform_overview", outputs),
        |(low, high)| waveform_overview(&audio, low, high),
        |(low, high)| rust_overview(n, &audio, low, high),
    );
}
