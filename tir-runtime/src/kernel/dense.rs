//! Arrays that the runtime owns.

use std::ops::Range;

use tir_core::ir::{Number, Scalar};
use tir_core::{Result, error};

use crate::Argument;
use crate::args::RawArray;
use crate::scratch::{CACHE_LINE, Line, PAGE};

/// A row-major array: a copy of an argument, or what a preparation wrote.
pub(crate) struct Dense {
    lines: Vec<Line>,
    /// The bytes of `lines` that hold it.
    span: Range<usize>,
    elem: Scalar,
    shape: Vec<usize>,
}

impl Dense {
    /// A copy that starts on a cache line.
    pub fn of(array: &RawArray) -> Result<Self> {
        Self::aligned(array, CACHE_LINE, 0)
    }

    /// A copy at the array's own place in a page, for timing. That place decides which vectors straddle
    /// lines, whether stores can stream, and which loads the CPU takes to depend on a store.
    pub fn placed_like(array: &RawArray) -> Result<Self> {
        Self::aligned(array, PAGE, array.start.addr() % PAGE)
    }

    /// Zeros that start on a cache line.
    pub fn zeros(elem: Scalar, shape: Vec<usize>) -> Result<Self> {
        Self::zeros_at(elem, shape, CACHE_LINE, 0)
    }

    /// A copy that starts `offset` bytes past a multiple of `period`.
    fn aligned(array: &RawArray, period: usize, offset: usize) -> Result<Self> {
        let mut copy = Self::zeros_at(array.elem, array.shape(), period, offset)?;
        array.gather(copy.bytes_mut());
        Ok(copy)
    }

    fn zeros_at(elem: Scalar, shape: Vec<usize>, period: usize, offset: usize) -> Result<Self> {
        let length = (shape.iter()).fold(elem.bytes(), |bytes, &len| bytes.saturating_mul(len));
        let (mut lines, count) = (
            Vec::new(),
            length.div_ceil(CACHE_LINE) + period / CACHE_LINE,
        );
        lines.try_reserve_exact(count).map_err(|_| {
            error!(
                Fault,
                "cannot allocate a dense copy of an argument of shape {shape:?}"
            )
        })?;
        lines.resize(count, Line::ZERO);
        let start = offset.wrapping_sub(lines.as_ptr().addr()) % period;
        Ok(Self {
            lines,
            span: start..start + length,
            elem,
            shape,
        })
    }

    /// `other` is a copy of the same array.
    pub fn copy_from(&mut self, other: &Self) {
        self.bytes_mut().copy_from_slice(other.bytes());
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[self.span.clone()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[self.span.clone()]
    }

    pub fn argument(&mut self) -> Argument<'_> {
        Argument::bytes_mut(
            &mut bytemuck::cast_slice_mut(&mut self.lines)[self.span.clone()],
            self.elem,
            &self.shape,
        )
    }

    pub fn input(&self) -> Argument<'_> {
        Argument::bytes(self.bytes(), self.elem, &self.shape)
    }

    /// Its address, as compiled code takes it.
    pub fn slot(&self) -> i64 {
        self.bytes().as_ptr().expose_provenance() as i64
    }

    pub fn strides(&self) -> impl Iterator<Item = i64> {
        let stride = |inner: usize| self.shape[inner..].iter().product::<usize>() as i64;
        (1..=self.shape.len()).map(stride)
    }

    pub fn numbers(&self) -> impl Iterator<Item = Number> + Clone {
        let bits = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        self.bytes()
            .chunks(self.elem.bytes())
            .map(move |bytes| Number::from_bits(bits(bytes), self.elem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_starts_on_a_line_or_where_its_original_does() {
        let numbers: Vec<u16> = (0..5000).collect();
        for skipped in [0, 1, 31, 2047, 4999] {
            let original = &numbers[skipped..];
            let argument = Argument::input(original);
            let array = argument.as_array().unwrap();
            let [plain, placed] = [Dense::of, Dense::placed_like].map(|copy| copy(array).unwrap());
            assert_eq!(plain.bytes().as_ptr().addr() % CACHE_LINE, 0);
            assert_eq!(
                placed.bytes().as_ptr().addr() % PAGE,
                original.as_ptr().addr() % PAGE
            );
            for copy in [plain, placed] {
                assert_eq!(copy.bytes(), bytemuck::cast_slice::<_, u8>(original));
            }
        }
    }
}
