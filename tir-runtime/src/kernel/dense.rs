//! Arrays that the runtime owns.

use std::ops::Range;

use tir_core::ir::{Number, Scalar};
use tir_core::{Result, error};

use crate::Argument;
use crate::args::RawArray;
use crate::scratch::{CACHE_LINE, Line, PAGE};

/// A row-major copy of an argument.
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

    /// A copy that starts `offset` bytes past a multiple of `period`.
    fn aligned(array: &RawArray, period: usize, offset: usize) -> Result<Self> {
        let (mut lines, length, shape) =
            (Vec::new(), array.len() * array.elem.bytes(), array.shape());
        let count = length.div_ceil(CACHE_LINE) + period / CACHE_LINE;
        lines.try_reserve_exact(count).map_err(|_| {
            error!(
                Fault,
                "cannot allocate a dense copy of an argument of shape {shape:?}"
            )
        })?;
        lines.resize(count, Line::ZERO);
        let start = offset.wrapping_sub(lines.as_ptr().addr()) % period;
        let mut copy = Self {
            lines,
            span: start..start + length,
            elem: array.elem,
            shape,
        };
        array.gather(copy.bytes_mut());
        Ok(copy)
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
