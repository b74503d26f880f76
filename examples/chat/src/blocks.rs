//! GGUF's blocks of 32 quantised numbers, and the kernels that make and read them.

use tir::tir;

tir! {
    pub const BLOCK: usize = 32;

    /// Q8_0: number `j` is `scale * codes[j]`.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    #[repr(C)]
    pub struct Q8 { pub scale: f16, pub codes: [i8; BLOCK] }

    /// Q4_0: byte `j` holds number `j` in its low half and number `j + 16` in its high half, each plus 8.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    #[repr(C)]
    pub struct Q4 { pub scale: f16, pub codes: [u8; BLOCK / 2] }

    #[private]
    fn inverse(scale: f32) -> f32 {
        if scale == 0.0 { 0.0 } else { 1.0 / scale }
    }

    #[private]
    fn to_q8(x: impl Fn(usize) -> f32) -> Q8 {
        let scale = (0..BLOCK).map(|j| x(j).abs()).max() / 127.0;
        let steps = inverse(scale);
        Q8 { scale: f16::from_f32(scale), codes: std::array::from_fn(|j| (x(j) * steps).round() as i8) }
    }

    /// The number that is farthest from zero gets the code -8, which has no opposite.
    #[private]
    fn to_q4(x: impl Fn(usize) -> f32) -> Q4 {
        let farthest = (0..BLOCK).map(|j| x(j).abs()).argmax();
        let scale = x(farthest as usize) / -8.0;
        let steps = inverse(scale);
        let code = |j: usize| ((x(j) * steps + 8.5) as u8).min(15);
        Q4 { scale: f16::from_f32(scale), codes: std::array::from_fn(|j| code(j) | code(j + BLOCK / 2) << 4) }
    }

    #[varies(N, B)]
    pub fn quantise_q8<N, B>(w: &Buffer<bf16, N, B, BLOCK>, blocks: &mut Buffer<Q8, N, B>) {
        blocks.compute(|n, b| to_q8(|j| w[[n, b, j]] as f32));
    }

    #[varies(N, B)]
    pub fn quantise_q4<N, B>(w: &Buffer<bf16, N, B, BLOCK>, blocks: &mut Buffer<Q4, N, B>) {
        blocks.compute(|n, b| to_q4(|j| w[[n, b, j]] as f32));
    }

    #[varies(M)]
    pub fn rows_q8<M, N, B>(rows: &Buffer<u32, M>, w: &Buffer<Q8, N, B>, y: &mut Buffer<f32, M, B, BLOCK>) {
        y.compute(|m, b, j| w[[rows[m], b]].scale as f32 * w[[rows[m], b]].codes[j] as f32);
    }

    /// The inputs are quantised too, so that the sum within a block is one of integers.
    #[varies(M, N, B)]
    pub fn linear_q8<M, N, B>(x: &Buffer<f32, M, B, BLOCK>, w: &Buffer<Q8, N, B>, y: &mut Buffer<f32, M, N>) {
        let xq = compute([M, B], |m, b| to_q8(|j| x[[m, b, j]]));
        y.compute(|m, n| (0..B).map(|b| {
            let (w, x) = (&w[[n, b]], &xq[[m, b]]);
            let dot = (0..BLOCK).map(|j| w.codes[j] as i32 * x.codes[j] as i32).sum::<i32>();
            w.scale as f32 * x.scale as f32 * dot as f32
        }).sum());
    }

    #[varies(M, N, B)]
    pub fn linear_q4<M, N, B>(x: &Buffer<f32, M, B, BLOCK>, w: &Buffer<Q4, N, B>, y: &mut Buffer<f32, M, N>) {
        let xq = compute([M, B], |m, b| to_q8(|j| x[[m, b, j]]));
        y.compute(|m, n| (0..B).map(|b| {
            let (w, x) = (&w[[n, b]], &xq[[m, b]]);
            let dot = (0..BLOCK / 2).map(|j| {
                let (low, high) = ((w.codes[j] & 15) as i32 - 8, (w.codes[j] >> 4) as i32 - 8);
                low * x.codes[j] as i32 + high * x.codes[j + BLOCK / 2] as i32
            }).sum::<i32>();
            w.scale as f32 * x.scale as f32 * dot as f32
        }).sum());
    }
}

#[cfg(test)]
mod tests {
    use tir::{View, ViewMut, bf16, f16};

    use super::*;

    /// A block of `first + step * j`, and a block of zeros.
    fn ramp_and_zeros(first: f32, step: f32) -> Vec<bf16> {
        let ramp = (0..BLOCK).map(|j| first + step * j as f32);
        ramp.chain([0.0; BLOCK]).map(bf16::from_f32).collect()
    }

    #[test]
    fn q8_is_ggufs() -> tir::Result<()> {
        let (w, mut blocks) = (ramp_and_zeros(-63.5, 2.0), [Q8::default(); 2]);
        quantise_q8(
            &View::new(&w, [1, 2, BLOCK]),
            &mut ViewMut::new(&mut blocks, [1, 2]),
        )?;
        let scale = f16::from_f32(0.5);
        let codes = std::array::from_fn(|j| -127 + 4 * j as i8);
        assert_eq!(blocks, [Q8 { scale, codes }, Q8::default()]);
        assert_eq!(size_of::<Q8>(), 34);
        Ok(())
    }

    #[test]
    fn q4_is_ggufs() -> tir::Result<()> {
        let (w, mut blocks) = (ramp_and_zeros(16.0, -1.0), [Q4::default(); 2]);
        quantise_q4(
            &View::new(&w, [1, 2, BLOCK]),
            &mut ViewMut::new(&mut blocks, [1, 2]),
        )?;
        assert_eq!(blocks.map(|block| block.scale.to_f32()), [-2.0, 0.0]);
        assert_eq!(blocks[0].codes[..4], [0x80, 0x91, 0x91, 0xa2]);
        assert_eq!(blocks[0].codes[15], 0xf8, "the last code is clamped");
        assert_eq!(blocks[1].codes, [0x88; 16]);
        assert_eq!(size_of::<Q4>(), 18);
        Ok(())
    }
}
