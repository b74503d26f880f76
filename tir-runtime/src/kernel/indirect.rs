//! Calls that work on copies of their arrays: the interpreter's, and those that need dense ones.

use tir_core::Result;
use tir_core::interp::{Array, Value, run_with_sizes};
use tir_core::ir::Number;
use tir_core::lower::Layout;

use super::{Dense, Kernel};
use crate::Argument;
use crate::args::{Kind, RawArray};

impl Kernel {
    pub(super) fn call_on_copies(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        let copy = |arg: &Argument| {
            arg.as_array()
                .filter(|array| array.layout != Layout::Dense)
                .map(Dense::of)
                .transpose()
        };
        let mut copies = args.iter().map(copy).collect::<Result<Vec<_>>>()?;
        let dense = args.iter_mut().zip(&mut copies).map(|(arg, copy)| {
            copy.as_mut()
                .map_or_else(|| arg.reborrow(), Dense::argument)
        });
        let result = self.call(&mut dense.collect::<Vec<_>>())?;
        for (arg, copy) in args.iter_mut().zip(&copies) {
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
            _ => None,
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
    let (count, most) = (array.len(), tir_core::limits::INTERPRETED_ELEMENTS);
    tir_core::ensure!(
        count <= most,
        Limit,
        "an argument has {count} elements; the interpreter's limit is {most}"
    );
    let copy = Dense::of(array)?;
    let mut numbers = copy.numbers();
    Ok(Array::from_fn(array.elem, array.shape(), |_| {
        numbers.next().unwrap_or(false.into())
    }))
}
