//! Arrays that the runtime owns.

use tir_core::ir::{Number, Scalar};
use tir_core::{Result, error};

use crate::Argument;
use crate::args::RawArray;

const LINE_BYTES: usize = 64;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE_BYTES]);

// SAFETY: a line is plain bytes, with no padding.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as for `Zeroable`.
unsafe impl bytemuck::Pod for Line {}

/// A row-major copy of an argument, aligned to a cache line.
pub(crate) struct Dense {
    lines: Vec<Line>,
    length: usize,
    elem: Scalar,
    shape: Vec<usize>,
}

impl Dense {
    pub fn of(array: &RawArray) -> Result<Self> {
        let (mut lines, length, shape) =
            (Vec::new(), array.len() * array.elem.bytes(), array.shape());
        lines
            .try_reserve_exact(length.div_ceil(LINE_BYTES))
            .map_err(|_| {
                error!(
                    Fault,
                    "cannot allocate a dense copy of an argument of shape {shape:?}"
                )
            })?;
        lines.resize(length.div_ceil(LINE_BYTES), Line([0; LINE_BYTES]));
        array.gather(&mut bytemuck::cast_slice_mut(&mut lines)[..length]);
        Ok(Self {
            lines,
            length,
            elem: array.elem,
            shape,
        })
    }

    /// `other` is a copy of the same array.
    pub fn copy_from(&mut self, other: &Self) {
        self.lines.copy_from_slice(&other.lines);
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.length]
    }

    pub fn argument(&mut self) -> Argument<'_> {
        Argument::bytes_mut(
            &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.length],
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
