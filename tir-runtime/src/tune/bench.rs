//! Timing kernels on private copies of the arguments, and comparing what they compute.

use std::time::{Duration, Instant};

use tir_core::Result;
use tir_core::ir::{Number, Scalar};

use crate::args::{Frozen, Kind};
use crate::kernel::Dense;
use crate::plain::constants;
use crate::{Argument, Kernel};

/// Shorter runs are repeated until they take this long, so that the clock's grain does not matter.
const SAMPLE: Duration = Duration::from_micros(100);

enum Owned {
    Scalar(Number),
    Size(String, i64),
    /// The array that kernels use; and, if they write it, what it held at first.
    Array(Dense, Option<Dense>),
    /// A copy, so that the original does not keep the forms of every trial.
    Constant(Frozen, Scalar, Vec<usize>),
}

pub(super) struct Bench(Vec<Owned>);

/// What a kernel wrote and returned.
pub(super) struct Outputs(Vec<Dense>, Option<Number>);

impl Bench {
    /// `args` have been checked.
    pub fn new(args: &[Argument]) -> Result<Self> {
        let own = |arg: &Argument| match &arg.kind {
            Kind::Scalar(number) => Some(Ok(Owned::Scalar(*number))),
            Kind::Size(name, value) => Some(Ok(Owned::Size((*name).into(), *value))),
            Kind::Array(array) if arg.keeper.is_some() => {
                Some(Frozen::of(array).map(|copy| Owned::Constant(copy, array.elem, array.shape())))
            }
            Kind::Array(array) => Some(Dense::placed_like(array).and_then(|copy| {
                Ok(Owned::Array(
                    copy,
                    array.mutable.then(|| Dense::of(array)).transpose()?,
                ))
            })),
            _ => None,
        };
        args.iter().filter_map(own).collect::<Result<_>>().map(Self)
    }

    fn arguments(&mut self, kernel: &Kernel) -> Vec<Argument<'_>> {
        let func = kernel.func();
        let args = self.0.iter_mut().filter_map(|owned| match owned {
            Owned::Scalar(number) => Some(Argument::scalar(*number)),
            // A size that the schedule has fixed is no longer asked for.
            Owned::Size(name, value) => func
                .sizes
                .iter()
                .any(|size| size.name() == name)
                .then(|| Argument::size(name, *value)),
            Owned::Array(array, _) => Some(array.argument()),
            // SAFETY: it is a copy of an array of this type and shape.
            Owned::Constant(copy, elem, shape) => Some(unsafe { copy.argument(*elem, shape) }),
        });
        args.collect()
    }

    fn reset(&mut self) {
        for owned in &mut self.0 {
            if let Owned::Array(array, Some(initial)) = owned {
                array.copy_from(initial);
            }
        }
    }

    /// The least seconds that a call takes, over about `patience`; sooner, if that is over `hopeless`.
    pub fn time(&mut self, kernel: &Kernel, patience: Duration, hopeless: f64) -> Result<f64> {
        self.reset();
        let mut args = self.arguments(kernel);
        // The first call prepares them.
        if constants(&args).next().is_some() {
            kernel.call(&mut args)?;
        }
        let (started, mut best, mut repeats) = (Instant::now(), f64::INFINITY, 1_u32);
        for sample in 1.. {
            let took = kernel.time(&mut args, repeats)?;
            best = best.min(took.as_secs_f64() / f64::from(repeats));
            repeats = repeats.saturating_mul(if took < SAMPLE { 2 } else { 1 });
            // The first call finds the caches cold and its temporaries not yet made.
            let is_warm = took >= SAMPLE && (sample > 1 || took > 20 * patience);
            if is_warm && (best > hopeless || started.elapsed() > patience) {
                break;
            }
        }
        Ok(best)
    }

    pub fn outputs(&mut self, kernel: &Kernel) -> Result<Outputs> {
        self.reset();
        let result = kernel.call(&mut self.arguments(kernel))?;
        let written = self.0.iter_mut().filter_map(|owned| match owned {
            Owned::Array(array, Some(_)) => array.argument().as_array().map(Dense::of),
            _ => None,
        });
        Ok(Outputs(written.collect::<Result<_>>()?, result))
    }
}

impl Outputs {
    /// Whether integers are equal, and floats as close as reordering a reduction leaves them.
    pub fn agree(&self, other: &Self) -> bool {
        let arrays = self
            .0
            .iter()
            .zip(&other.0)
            .all(|(a, b)| numbers_agree(a.numbers(), b.numbers()));
        arrays && numbers_agree(self.1.into_iter(), other.1.into_iter())
    }
}

fn numbers_agree(
    expected: impl Iterator<Item = Number> + Clone,
    found: impl Iterator<Item = Number>,
) -> bool {
    let scale = expected
        .clone()
        .map(|number| number.to_float().abs())
        .filter(|value| value.is_finite())
        .fold(0.0, f64::max);
    expected.zip(found).all(|(a, b)| {
        let tolerance = match a.ty().bytes() {
            2 => 5e-2,
            4 => 1e-3,
            _ => 1e-9,
        };
        let (x, y) = (a.to_float(), b.to_float());
        a == b
            || a.ty().is_float() && (x.is_nan() && y.is_nan() || (x - y).abs() <= tolerance * scale)
    })
}
