//! Arrays whose element type is known only at run time.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result};
use tir::Argument;
use tir::ir::{Number, Scalar};

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;

/// Elements in row-major order, starting on a cache line.
pub struct Array {
    pub elem: Scalar,
    pub shape: Vec<usize>,
    storage: Vec<u8>,
    used: Range<usize>,
}

impl Array {
    pub fn zeros(elem: Scalar, shape: Vec<usize>) -> Result<Self> {
        let mut storage = Vec::new();
        let padded = byte_count(elem, &shape).and_then(|bytes| bytes.checked_add(ALIGNMENT));
        let padded = padded.filter(|padded| storage.try_reserve_exact(*padded).is_ok());
        let padded =
            padded.with_context(|| format!("there is no memory for {elem} of shape {shape:?}"))?;
        storage.resize(padded, 0_u8);
        let start = storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let used = start..start + padded - ALIGNMENT;
        Ok(Self {
            elem,
            shape,
            storage,
            used,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.used.clone()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.used.clone()]
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = Number> {
        self.bytes().chunks_exact(self.elem.bytes()).map(|element| {
            let mut bits = [0; 8];
            bits[low_bytes(element.len())].copy_from_slice(element);
            Number::from_bits(u64::from_ne_bytes(bits), self.elem)
        })
    }

    /// Sets the elements in order, converting each of `values`.
    pub fn fill(&mut self, values: impl Iterator<Item = Number>) {
        let (elem, size) = (self.elem, self.elem.bytes());
        for (element, value) in self.bytes_mut().chunks_exact_mut(size).zip(values) {
            element.copy_from_slice(&value.cast(elem).to_bits().to_ne_bytes()[low_bytes(size)]);
        }
    }

    pub fn converted(&self, elem: Scalar) -> Result<Self> {
        let mut array = Self::zeros(elem, self.shape.clone())?;
        array.fill(self.elements());
        Ok(array)
    }

    pub fn argument(&mut self, mutable: bool) -> Argument<'_> {
        let bytes = &mut self.storage[self.used.clone()];
        match mutable {
            true => Argument::bytes_mut(bytes, self.elem, &self.shape),
            false => Argument::bytes(bytes, self.elem, &self.shape),
        }
    }
}

/// The size of an array, unless that overflows.
pub fn byte_count(elem: Scalar, shape: &[usize]) -> Option<usize> {
    shape
        .iter()
        .try_fold(elem.bytes(), |bytes, &extent| bytes.checked_mul(extent))
}

/// Where the least significant bytes of a `u64` lie.
fn low_bytes(count: usize) -> Range<usize> {
    if cfg!(target_endian = "little") {
        0..count
    } else {
        8 - count..8
    }
}

/// The type, the shape and the first few elements.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let mut shown: Vec<_> = self
            .elements()
            .take(SHOWN)
            .map(|number| number.to_string())
            .collect();
        shown.extend((self.elements().len() > SHOWN).then(|| "…".into()));
        write!(f, "{}{:?} = [{}]", self.elem, self.shape, shown.join(", "))
    }
}
