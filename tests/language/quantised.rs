//! The blocks of quantised weights that GGUF files hold, as structs from another `tir!`.

#![expect(clippy::needless_range_loop, reason = "the loops are kernels too")]

use formats::{Q4, Q4K, Q8, WEIGHTS};
use tir::f16;

mod formats {
    tir::tir! {
        pub const WEIGHTS: usize = 32;

        #[derive(Clone, Copy, Debug)]
        pub struct Q8 { pub scale: f16, pub codes: [i8; WEIGHTS] }

        #[derive(Clone, Copy, Debug)]
        pub struct Q4 { pub scale: f16, pub codes: [u8; WEIGHTS / 2] }

        #[derive(Clone, Copy, Debug)]
        pub struct Q4K { pub scale: f16, pub floor: f16, pub packed: [u8; 12], pub codes: [u8; 128] }

        impl Q4K {
            /// The scale and the floor of one of its eight groups, which have six bits each.
            pub fn group(&self, at: usize) -> (f32, f32) {
                let p = &self.packed;
                let (scale, floor) = match at {
                    0..4 => (p[at] & 63, p[at + 4] & 63),
                    _ => (p[at + 4] & 15 | p[at - 4] >> 6 << 4, p[at + 4] >> 4 | p[at] >> 6 << 4),
                };
                (self.scale.to_f32() * scale as f32, self.floor.to_f32() * floor as f32)
            }
        }
    }
}

/// Scales that are powers of two keep every sum exact, in any order.
fn blocks<B>(len: usize, make: impl Fn(f16, &mut dyn FnMut(usize) -> u8) -> B) -> Vec<B> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    let scale = |at: usize| f16::from_f32([0.5, -1.0, 0.25][at % 3]);
    (0..len)
        .map(|at| make(scale(at), &mut |_| random.u8(..)))
        .collect()
}

fn q8(len: usize) -> Vec<Q8> {
    blocks(len, |scale, byte| Q8 {
        scale,
        codes: std::array::from_fn(byte).map(u8::cast_signed),
    })
}

fn q4(len: usize) -> Vec<Q4> {
    blocks(len, |scale, byte| Q4 {
        scale,
        codes: std::array::from_fn(byte),
    })
}

fn q4k(len: usize) -> Vec<Q4K> {
    blocks(len, |scale, byte| Q4K {
        scale,
        floor: -scale,
        packed: std::array::from_fn(&mut *byte),
        codes: std::array::from_fn(byte),
    })
}

same_effects_as_rust! {
    { use self::formats::{Q4, Q4K, Q8, WEIGHTS}; }

    fn quantise(x: &[f32], blocks: &mut [Q8]) -> () {
        for (block, x) in blocks.iter_mut().zip(x.chunks_exact(WEIGHTS)) {
            let scale = x.iter().fold(0.0_f32, |most, v| most.max(v.abs())) / 127.0;
            block.scale = f16::from_f32(scale);
            for j in 0..WEIGHTS { block.codes[j] = (x[j] / scale).round() as i8; }
        }
    } for [(&crate::language::noise(5 * WEIGHTS)[..], &mut q8(5)[..])];
    fn dequantise_q4(blocks: &[Q4], y: &mut [f32]) -> () {
        for (block, y) in blocks.iter().zip(y.chunks_exact_mut(WEIGHTS)) {
            let (low, high) = y.split_at_mut(WEIGHTS / 2);
            for (j, code) in block.codes.iter().enumerate() {
                low[j] = ((code & 15) as i32 - 8) as f32 * block.scale.to_f32();
                high[j] = ((code >> 4) as i32 - 8) as f32 * block.scale.to_f32();
            }
        }
    } for [(&q4(3)[..], &mut [0.0; 3 * WEIGHTS][..])];
    fn q8_by_q8(weights: &[Q8], x: &[Q8], y: &mut [f32]) -> () {
        for (to, row) in y.iter_mut().zip(weights.chunks_exact(x.len())) {
            *to = row.iter().zip(x).map(|(a, b)| {
                let dot: i32 = a.codes.iter().zip(&b.codes).map(|(&p, &q)| p as i32 * q as i32).sum();
                a.scale.to_f32() * b.scale.to_f32() * dot as f32
            }).sum();
        }
    } for [(&q8(15)[..], &q8(3)[..], &mut [0.0; 5][..])];
    fn q4k_by_floats(weights: &[Q4K], x: &[f32], y: &mut [f32]) -> () {
        for (to, row) in y.iter_mut().zip(weights.chunks_exact(x.len() / 256)) {
            *to = 0.0;
            for (block, x) in row.iter().zip(x.chunks_exact(256)) {
                for group in 0..8 {
                    let (scale, floor) = block.group(group);
                    for j in 0..32 {
                        let code = block.codes[group / 2 * 32 + j] >> (group % 2 * 4) & 15;
                        *to += (scale * code as f32 - floor) * x[group * 32 + j];
                    }
                }
            }
        }
    } for [(&q4k(6)[..], &Vec::from_iter((0..512).map(|i| (i % 7 - 3) as f32))[..], &mut [0.0; 3][..])];
}
