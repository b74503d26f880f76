//! Random arguments, and a sample of what a call makes of them.

use anyhow::{Result, bail};
use tir::ir::{Number, Param, PrimFunc, Scalar};
use tir::{Argument, Kernel};
use tir_testing::Tolerance;

/// The numbers repeat after so many, and a sample takes one in so many. No row's length shares a factor with them.
const PERIOD: usize = 1_000_003;
const SAMPLED: usize = 251;

pub struct Array {
    pub elem: Scalar,
    shape: Vec<usize>,
    is_output: bool,
    /// In words, so that any element is aligned.
    words: Vec<u64>,
}

pub struct Arrays(pub Vec<Array>);

pub struct Outcome(Vec<Vec<Number>>);

impl Array {
    pub fn bytes(&self) -> &[u8] {
        let length = self.shape.iter().product::<usize>() * self.elem.bytes();
        &bytemuck::cast_slice(&self.words)[..length]
    }

    fn sample(&self) -> Vec<Number> {
        let number = |bytes: &[u8]| {
            let bits = bytes
                .iter()
                .rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Number::from_bits(bits, self.elem)
        };
        self.bytes()
            .chunks(self.elem.bytes())
            .step_by(SAMPLED)
            .map(number)
            .collect()
    }
}

impl Arrays {
    /// Inputs between -1 and 1, or any integers. The sizes of `func` are fixed.
    pub fn random(func: &PrimFunc) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let array = |param: &Param| {
            let buffer = param.as_buffer().expect("the formulas take only arrays");
            let (elem, is_output) = (
                buffer.elem,
                matches!(param, Param::Buffer { mutable: true, .. }),
            );
            let shape = Vec::from_iter(buffer.shape.iter().map(|it| it.as_int().unwrap() as usize));
            let mut draw = || match elem.is_float() {
                true => Number::from_float(rng.f64() * 2.0 - 1.0, elem).to_bits(),
                false => rng.u64(..) >> (64 - elem.bits()),
            };
            let word = |_| {
                (0..64)
                    .step_by(8 * elem.bytes())
                    .fold(0, |word, at| word | draw() << at)
            };
            let length = (shape.iter().product::<usize>() * elem.bytes()).div_ceil(8);
            let mut words =
                Vec::from_iter((0..length.min(PERIOD)).map(word)).repeat(length.div_ceil(PERIOD));
            words.truncate(length);
            Array {
                elem,
                shape,
                is_output,
                words,
            }
        };
        Self(func.params.iter().map(array).collect())
    }

    pub fn arguments(&mut self) -> Vec<Argument<'_>> {
        Vec::from_iter(self.0.iter_mut().map(|array| {
            let length = array.bytes().len();
            let bytes = &mut bytemuck::cast_slice_mut(&mut array.words)[..length];
            match array.is_output {
                true => Argument::bytes_mut(bytes, array.elem, &array.shape),
                false => Argument::bytes(bytes, array.elem, &array.shape),
            }
        }))
    }

    /// Clears the outputs, and calls `kernel`.
    pub fn outcome(&mut self, kernel: &Kernel) -> Result<Outcome> {
        let outputs = self.0.iter_mut().filter(|it| it.is_output);
        outputs.for_each(|it| it.words.fill(0));
        let result = kernel.call(&mut self.arguments())?;
        let samples = self.0.iter().filter(|it| it.is_output).map(Array::sample);
        Ok(Outcome(samples.chain(result.map(|it| vec![it])).collect()))
    }
}

impl Outcome {
    pub fn compare(&self, wanted: &Self) -> Result<()> {
        let tolerance = Tolerance::OfLargest(|ty| if ty.is_half() { 4e-3 } else { 1e-4 });
        for (found, wanted) in self.0.iter().zip(&wanted.0) {
            if let Some(at) = tolerance.first_difference(found, wanted) {
                bail!(
                    "element {} is {}, but {} on the CPU",
                    at * SAMPLED,
                    found[at],
                    wanted[at]
                );
            }
        }
        Ok(())
    }
}
