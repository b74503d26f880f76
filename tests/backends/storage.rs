//! The memory that a test passes for one array.

use tir::ir::{Number, Scalar};
use tir::{Argument, ViewMut};
use tir_core::interp::Array;

/// How the `f32` arrays of a call lie in memory. The others are always dense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Dense,
    /// With a gap after each row.
    Padded,
    /// Column-major and backwards, with a gap after each element.
    Scattered,
}

/// What the gaps hold, and must still hold afterwards.
const GAP: f32 = -777.0;

pub enum Storage {
    Dense(Fenced),
    Strided {
        data: Vec<f32>,
        strides: Vec<isize>,
        positions: Vec<usize>,
    },
}

impl Storage {
    pub fn new(array: &Array, layout: Layout) -> Self {
        let (shape, size) = (array.shape(), array.elem().bytes());
        if layout == Layout::Dense || array.elem() != Scalar::F32 || !(1..=3).contains(&shape.len())
        {
            let bytes = array
                .values()
                .iter()
                .flat_map(|value| value.to_bits().to_le_bytes().into_iter().take(size));
            return Self::Dense(Fenced::new(&bytes.collect::<Vec<_>>()));
        }
        let (mut strides, mut len) = (
            vec![0; shape.len()],
            if layout == Layout::Padded { 1 } else { 2 },
        );
        for step in 0..shape.len() {
            let (dim, sign) = if layout == Layout::Padded {
                (shape.len() - 1 - step, 1)
            } else {
                (step, -1)
            };
            strides[dim] = sign * len as isize;
            len = len * shape[dim] + 3;
        }
        let position = |mut flat: usize| {
            let offsets = shape.iter().zip(&strides).rev().map(|(&extent, &stride)| {
                let index = flat % extent;
                flat /= extent;
                stride.unsigned_abs()
                    * if stride < 0 {
                        extent - 1 - index
                    } else {
                        index
                    }
            });
            offsets.sum()
        };
        let positions: Vec<usize> = (0..array.values().len()).map(position).collect();
        let mut data = vec![GAP; len];
        for (&at, value) in positions.iter().zip(array.values()) {
            data[at] = f32::from_bits(value.to_bits() as u32);
        }
        Self::Strided {
            data,
            strides,
            positions,
        }
    }

    pub fn lend(&mut self, shape: &[usize]) -> Lent<'_> {
        fn view<'a, const RANK: usize>(
            data: &'a mut [f32],
            shape: &[usize],
            strides: &[isize],
        ) -> ViewMut<'a, f32, RANK> {
            ViewMut::strided(data, shape.try_into().unwrap(), strides.try_into().unwrap())
        }
        match (self, shape.len()) {
            (Self::Dense(memory), _) => Lent::Bytes(memory.bytes()),
            (Self::Strided { data, strides, .. }, 1) => Lent::Line(view(data, shape, strides)),
            (Self::Strided { data, strides, .. }, 2) => Lent::Plane(view(data, shape, strides)),
            (Self::Strided { data, strides, .. }, _) => Lent::Solid(view(data, shape, strides)),
        }
    }

    pub fn into_array(self, like: &Array) -> Array {
        let (elem, shape) = (like.elem(), like.shape());
        match self {
            Self::Dense(mut memory) => Array::from_fn(elem, shape, |at| {
                let bytes = &memory.bytes()[at * elem.bytes()..][..elem.bytes()];
                Number::from_bits(
                    bytes
                        .iter()
                        .rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
                    elem,
                )
            }),
            Self::Strided {
                mut data,
                positions,
                ..
            } => {
                let array = Array::from_fn(elem, shape, |at| {
                    std::mem::replace(&mut data[positions[at]], GAP).into()
                });
                assert!(
                    data.iter().all(|&gap| gap == GAP),
                    "a gap between elements was written"
                );
                array
            }
        }
    }
}

/// A borrow of a [`Storage`], in a form that a kernel takes.
pub enum Lent<'a> {
    Bytes(&'a mut [u8]),
    Line(ViewMut<'a, f32, 1>),
    Plane(ViewMut<'a, f32, 2>),
    Solid(ViewMut<'a, f32, 3>),
}

impl Lent<'_> {
    pub fn argument(&mut self, like: &Array) -> Argument<'_> {
        match self {
            Self::Bytes(bytes) => Argument::bytes_mut(bytes, like.elem(), like.shape()),
            Self::Line(view) => Argument::output(view),
            Self::Plane(view) => Argument::output(view),
            Self::Solid(view) => Argument::output(view),
        }
    }
}

/// Bytes that end where an inaccessible page begins, so that an overrun stops the test.
pub struct Fenced {
    mapping: *mut u8,
    accessible: usize,
    len: usize,
}

/// A multiple of every page size in use.
const PAGE: usize = 64 << 10;

impl Fenced {
    fn new(contents: &[u8]) -> Self {
        let accessible = contents.len().next_multiple_of(PAGE);
        // SAFETY: a new anonymous mapping, of which only the part before the fence is opened.
        let mapping = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(
                std::ptr::null_mut(),
                accessible + PAGE,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(
                libc::mprotect(mapping, accessible, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            mapping.cast()
        };
        let mut fenced = Self {
            mapping,
            accessible,
            len: contents.len(),
        };
        fenced.bytes().copy_from_slice(contents);
        fenced
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the last `len` bytes of the accessible part, which this value owns.
        unsafe {
            std::slice::from_raw_parts_mut(self.mapping.add(self.accessible - self.len), self.len)
        }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the mapping that `new` made, to which no borrow is left.
        unsafe { libc::munmap(self.mapping.cast(), self.accessible + PAGE) };
    }
}
