//! Calls that work on copies of their arrays: the interpreter's, and those that need dense ones.

use tir_core::interp::{Array, Value, run_with_sizes};
use tir_core::ir::Number;
use tir_core::lower::Layout;
use tir_core::{Result, error};

use super::Kernel;
use crate::Argument;
use crate::args::{Kind, RawArray};

/// A row-major copy of an array, in words so that it is aligned for any element.
struct Copy {
    words: Vec<u64>,
    length: usize,
}

impl Copy {
    fn of(array: &RawArray) -> Result<Self> {
        let (mut words, length) = (Vec::new(), array.len() * array.elem.bytes());
        words.try_reserve_exact(length.div_ceil(8)).map_err(|_| {
            error!(
                Fault,
                "cannot allocate a dense copy of an argument of shape {:?}",
                array.shape()
            )
        })?;
        words.resize(length.div_ceil(8), 0);
        let mut copy = Self { words, length };
        array.gather(copy.bytes());
        Ok(copy)
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.length]
    }
}

impl Kernel {
    pub(super) fn call_on_copies(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        let copy = |arg: &Argument| {
            arg.as_array()
                .filter(|array| array.layout != Layout::Dense)
                .map(Copy::of)
                .transpose()
        };
        let mut copies = args.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let dense =
            args.iter_mut()
                .zip(&mut copies)
                .map(|(arg, copy)| match (arg.as_array(), copy) {
                    (Some(array), Some(copy)) => {
                        Argument::bytes_mut(copy.bytes(), array.elem, &array.shape())
                    }
                    _ => arg.reborrow(),
                });
        let result = self.call(&mut dense.collect::<Vec<_>>())?;
        for (arg, copy) in args.iter_mut().zip(&mut copies) {
            if let (Kind::Array(array), Some(copy)) = (&mut arg.kind, copy) {
                array.scatter(copy.bytes());
            }
        }
        Ok(result)
    }

    pub(super) fn interpret(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        let sizes: Vec<_> = args.iter().filter_map(Argument::as_size).collect();
        let values = args.iter().filter_map(|arg| match &arg.kind {
            Kind::Scalar(number) => Some(Ok(Value::Scalar(*number))),
            Kind::Array(array) => Some(to_values(array).map(Value::Array)),
            Kind::Size(..) | Kind::Invalid(_) => None,
        });
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let result = run_with_sizes(&self.0.module, &self.func().name, &mut values, &sizes)?;
        for (arg, value) in args.iter_mut().zip(&values) {
            if let Kind::Array(array) = &mut arg.kind
                && array.mutable
            {
                let bytes = |number: &Number| {
                    number
                        .to_bits()
                        .to_le_bytes()
                        .into_iter()
                        .take(number.ty().bytes())
                };
                array.scatter(&value.numbers().iter().flat_map(bytes).collect::<Vec<_>>());
            }
        }
        Ok(result)
    }
}

fn to_values(array: &RawArray) -> Result<Array> {
    let (mut copy, size) = (Copy::of(array)?, array.elem.bytes());
    let bytes = copy.bytes();
    Ok(Array::from_fn(array.elem, array.shape(), |at| {
        let bits = bytes[at * size..][..size]
            .iter()
            .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        Number::from_bits(bits, array.elem)
    }))
}
