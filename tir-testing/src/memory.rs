//! Arrays that lie against inaccessible pages, so that one stray element faults.

use fastrand::Rng;
use region::{Allocation, Protection};
use tir_core::interp::Array;
use tir_core::ir::{Number, Scalar};
use tir_core::{Result, ensure};

/// The inaccessible bytes on each side. It is a multiple of every page size in use.
const GUARD: usize = 64 << 10;

/// Which end of some memory touches an inaccessible page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    /// The lowest address.
    Start,
    /// The highest address.
    End,
}

/// Bytes between two guards.
pub struct Pages {
    mapping: Allocation,
    start: usize,
    len: usize,
}

impl Pages {
    /// A copy of `contents`, with one edge against a guard.
    pub fn new(contents: &[u8], edge: Edge) -> Self {
        let (len, open) = (contents.len(), contents.len().next_multiple_of(GUARD));
        let mapping = region::alloc(open + 2 * GUARD, Protection::NONE).unwrap();
        if open > 0 {
            let first = mapping.as_ptr::<u8>().wrapping_add(GUARD);
            // SAFETY: these pages lie in the new mapping, which nothing else uses.
            unsafe { region::protect(first, open, Protection::READ_WRITE) }.unwrap();
        }
        let start = GUARD + if edge == Edge::End { open - len } else { 0 };
        let mut pages = Self {
            mapping,
            start,
            len,
        };
        pages.bytes().copy_from_slice(contents);
        pages
    }

    /// What it holds.
    pub fn bytes(&mut self) -> &mut [u8] {
        let mapping = self.mapping.as_mut_ptr::<u8>();
        // SAFETY: they lie in the open pages of the mapping, which is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(mapping.add(self.start), self.len) }
    }
}

/// The element at a position in memory.
pub fn number_in(bytes: &[u8], elem: Scalar, at: usize) -> Number {
    let (mut word, size) = ([0; 8], elem.bytes());
    word[..size].copy_from_slice(&bytes[at * size..][..size]);
    Number::from_bits(u64::from_le_bytes(word), elem)
}

/// How the arrays of a call lie in memory. Each ends at a guard, unless another edge is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Row-major.
    Dense,
    /// With a gap after each row.
    Padded,
    /// Column-major and backwards, with a gap after each element.
    Scattered,
    /// Row-major without a seed. With one, some dimensions are permuted, reversed or spaced out.
    Drawn(Option<u64>, Edge),
}

impl Layout {
    /// The strides of an array, and how many elements its memory has room for.
    fn strides(self, shape: &[usize]) -> (Vec<isize>, usize) {
        let mut rng = match self {
            Self::Drawn(seed, _) => seed.map(Rng::with_seed),
            _ => None,
        };
        let mut sometimes = || rng.as_mut().is_some_and(|rng| rng.u8(..4) == 0);
        let is_scattered = self == Self::Scattered;
        let mut dims: Vec<usize> = (0..shape.len()).rev().collect();
        if is_scattered || sometimes() {
            dims.reverse();
        }
        let (mut strides, mut room) = (vec![0; shape.len()], 1 + usize::from(is_scattered));
        for dim in dims {
            let stride = room + usize::from(sometimes());
            let sign = if is_scattered || sometimes() { -1 } else { 1 };
            strides[dim] = sign * stride as isize;
            room += stride * shape[dim].saturating_sub(1);
            room += 3 * usize::from(matches!(self, Self::Padded | Self::Scattered));
        }
        (strides, if shape.contains(&0) { 0 } else { room })
    }
}

/// A copy of an array in [`Pages`].
pub struct Fenced<'a> {
    /// The memory, gaps included.
    pub pages: Pages,
    pub(crate) original: &'a Array,
    pub(crate) strides: Vec<isize>,
    /// Where each element lies, in row-major order.
    positions: Vec<usize>,
    /// The memory with nothing but gaps, which hold a value that no test uses.
    blank: Vec<u8>,
}

impl<'a> Fenced<'a> {
    /// Lays out a copy of `array`.
    pub fn new(array: &'a Array, layout: Layout) -> Self {
        let (elem, size) = (array.elem(), array.elem().bytes());
        let (strides, room) = layout.strides(array.shape());
        let mut positions = vec![0];
        for (&len, &stride) in array.shape().iter().zip(&strides) {
            let offset =
                move |at| stride.unsigned_abs() * if stride < 0 { len - 1 - at } else { at };
            let line = |start: usize| (0..len).map(move |at| start + offset(at));
            positions = positions.into_iter().flat_map(line).collect();
        }
        let (gap, edge) = match layout {
            Layout::Drawn(_, edge) => (0x5a5a_5a5a_5a5a_5a5a, edge),
            _ => (Number::from_int(-777, elem).to_bits(), Edge::End),
        };
        let blank = gap.to_le_bytes()[..size].repeat(room);
        let mut pages = Pages::new(&blank, edge);
        let bytes = pages.bytes();
        for (at, number) in positions.iter().zip(array.values()) {
            bytes[at * size..][..size].copy_from_slice(&number.to_bits().to_le_bytes()[..size]);
        }
        Self {
            pages,
            original: array,
            strides,
            positions,
            blank,
        }
    }

    /// The elements, provided that nothing was written between them.
    pub fn into_array(mut self) -> Result<Array> {
        let (elem, bytes) = (self.original.elem(), self.pages.bytes());
        let array = Array::from_fn(elem, self.original.shape(), |at| {
            let (at, size) = (self.positions[at], elem.bytes());
            let number = number_in(bytes, elem, at);
            bytes[at * size..][..size].copy_from_slice(&self.blank[..size]);
            number
        });
        let (is_intact, strides) = (*bytes == *self.blank, self.strides);
        ensure!(
            is_intact,
            Invalid,
            "a write fell between the elements, with strides {strides:?}"
        );
        Ok(array)
    }
}
