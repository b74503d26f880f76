//! Running a kernel on the GPU and in the interpreter, on the same random arguments.

use tir::ir::{Module, Number, Param, PrimFunc, Scalar};
use tir::{Argument, Kernel, Target};
use tir_core::ir::evaluate_index;

/// Checks that the source for Hopper holds each of `expected`, and none of those that start with `!`.
pub fn source_has(module: &Module, expected: &[&str]) {
    let source = tir::cuda::source(module, Target::cuda_for(90))
        .unwrap_or_else(|error| panic!("{error}\n{module}"));
    for text in expected {
        let holds = text
            .strip_prefix('!')
            .map_or(source.contains(text), |text| !source.contains(text));
        assert!(holds, "expected `{text}` of\n{source}");
    }
}

/// A scalar, or an array in words so that it is aligned.
#[derive(Clone)]
enum Value {
    Scalar(Number),
    Array(Vec<u64>, Scalar, Vec<usize>),
}

/// `sizes` are in the order in which the function declares them. It panics if the results differ.
pub fn with_interpreter([plain, module]: [&Module; 2], sizes: &[i64]) -> tir::Result<()> {
    let inputs = random_arguments(module.entry()?, sizes);
    let [expected, actual] =
        [(plain, Target::interpreter()), (module, Target::cuda())].map(|(module, target)| {
            let mut values = inputs.clone();
            let mut args: Vec<_> = values.iter_mut().map(Value::argument).collect();
            let result = Kernel::compile(module, target)?.call(&mut args)?;
            Ok::<_, tir::Error>(
                values
                    .iter()
                    .map(Value::numbers)
                    .chain([Vec::from_iter(result)])
                    .collect::<Vec<_>>(),
            )
        });
    for (param, (expected, actual)) in expected.unwrap().iter().zip(actual?).enumerate() {
        let largest = expected
            .iter()
            .map(|it| it.to_float().abs())
            .filter(|it| it.is_finite())
            .fold(0.0, f64::max);
        for (at, (&expected, actual)) in expected.iter().zip(actual).enumerate() {
            let tolerance = match expected.ty() {
                Scalar::F16 => 4e-3,
                Scalar::BF16 => 1e-2,
                Scalar::F32 | Scalar::F64 => 1e-5,
                _ => -1.0,
            };
            let is_close = expected == actual
                || (expected.to_float() - actual.to_float()).abs() <= tolerance * largest;
            assert!(
                is_close,
                "sizes {sizes:?}: element {at} of argument {param} is {actual}, not {expected}\n{module}"
            );
        }
    }
    Ok(())
}

fn random_arguments(func: &PrimFunc, sizes: &[i64]) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut number = |ty: Scalar| match ty {
        Scalar::Bool => rng.bool().into(),
        _ if ty.is_float() => Number::from_float(rng.f64() * 2.0 - 1.0, ty),
        _ => Number::from_bits(rng.u64(..), ty),
    };
    let size = |var: &_| {
        Some(Number::from(
            sizes[func.sizes.iter().position(|it| it == var)?],
        ))
    };
    let value = |param: &Param| match param {
        Param::Scalar(var) => Value::Scalar(number(var.dtype().scalar)),
        _ => {
            let buffer = param.as_buffer().unwrap();
            let shape: Vec<_> = buffer
                .shape
                .iter()
                .map(|it| evaluate_index(it, &size).unwrap() as usize)
                .collect();
            let (bits, length) = (buffer.elem.bits() as usize, shape.iter().product::<usize>());
            let mut words = vec![0; (length * bits).div_ceil(64)];
            (0..length).for_each(|at| {
                words[at * bits / 64] |= number(buffer.elem).to_bits() << (at * bits % 64)
            });
            Value::Array(words, buffer.elem, shape)
        }
    };
    func.params.iter().map(value).collect()
}

impl Value {
    fn argument(&mut self) -> Argument<'_> {
        match self {
            Self::Scalar(number) => Argument::scalar(*number),
            Self::Array(words, elem, shape) => {
                let bytes = shape.iter().product::<usize>() * elem.bytes();
                Argument::bytes_mut(&mut bytemuck::cast_slice_mut(words)[..bytes], *elem, shape)
            }
        }
    }

    fn numbers(&self) -> Vec<Number> {
        let Self::Array(words, elem, shape) = self else {
            return Vec::new();
        };
        let bits = elem.bits() as usize;
        let number =
            |at: usize| Number::from_bits(words[at * bits / 64] >> (at * bits % 64), *elem);
        (0..shape.iter().product()).map(number).collect()
    }
}
