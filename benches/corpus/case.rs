//! One kernel on one set of arguments: checked against plain Rust, and then timed in turns with it.

use std::collections::HashSet;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tir::ir::{Module, Number, Scalar};
use tir::schedule::Schedule;
use tir::{Argument, Kernel, Target};
use tir_core::auto::{Choices, schedule_with};

use crate::Bench;
use crate::data::{Outputs, Passed, Returned};
use crate::table::Row;

/// The contestants take turns for at least so long, and so many times.
const DURATION: Duration = Duration::from_millis(400);
const ROUNDS: u32 = 3;
/// Each of the many other candidates gets less.
const CANDIDATE_DURATION: Duration = Duration::from_millis(30);

/// Runs a [`Case`]: `race!(case, |outputs| kernel(arguments), |outputs| the same in Rust)`.
///
/// Without the last part, the Rust form is the one that [`same_tokens`] made.
macro_rules! race {
    ($case:expr, |$outputs:pat_param| $kernel:ident($($arg:expr),* $(,)?) $(,)?) => {
        $crate::case::race!($case, |$outputs| $kernel($($arg),*), |$outputs| rust::$kernel($($arg),*))
    };
    ($case:expr, |$outputs:pat_param| $kernel:ident $(::<$ty:ty>)? ($($arg:expr),* $(,)?), $rust:expr $(,)?) => {
        $case.race(
            $kernel::ir$(::<$ty>)?,
            |$outputs| $kernel($($arg),*),
            |$outputs, take| take(&mut [$($crate::data::Passed::from($arg)),*]),
            $rust,
        )
    };
}

/// Makes each function both a kernel and, in a module `rust`, a Rust function. A helper is `#[private]`.
macro_rules! same_tokens {
    (@rust private $function:item) => { $function };
    (@rust $function:item) => { #[inline(never)] $function };
    ($($(#[$private:ident])? fn $name:ident($($param:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block)+) => {
        tir::tir! { $($(#[$private])? fn $name($($param: $ty),*) $(-> $result)? $body)+ }

        // They are written as users write kernels, not as they write Rust.
        #[allow(unused, clippy::all)]
        mod rust {
            use super::*;

            $($crate::case::same_tokens! {
                @rust $($private)? pub fn $name($($param: $ty),*) $(-> $result)? $body
            })+
        }
    };
}

pub(crate) use {race, same_tokens};

#[must_use]
pub struct Case<'b, O> {
    bench: &'b mut Bench,
    settings: Settings,
    outputs: O,
}

struct Settings {
    name: &'static str,
    /// How far a float may be from Rust's, as a part of the largest in its array.
    tolerance: f64,
    /// The calls in one sample.
    calls: u32,
}

impl Bench {
    /// A case whose kernel writes `outputs`. They are restored before each sample.
    pub fn case<O: Outputs>(&mut self, name: &'static str, outputs: O) -> Case<'_, O> {
        let settings = Settings {
            name,
            tolerance: 0.0,
            calls: 1,
        };
        Case {
            bench: self,
            settings,
            outputs,
        }
    }
}

type Take<'t> = &'t mut dyn FnMut(&mut [Passed]);

impl<O: Outputs> Case<'_, O> {
    /// Allows for sums in another order, and for tir's own math functions.
    pub fn within(mut self, tolerance: f64) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// For a kernel that is over too soon to time one call.
    pub fn repeated(mut self, calls: u32) -> Self {
        self.settings.calls = calls;
        self
    }

    pub fn race<R: Returned>(
        self,
        ir: fn() -> Module,
        mut plain: impl FnMut(&mut O) -> tir::Result<R>,
        mut arguments: impl FnMut(&mut O, Take),
        mut rust: impl FnMut(&mut O) -> R,
    ) {
        let Self {
            bench,
            settings,
            mut outputs,
        } = self;
        if !bench.wants(settings.name) {
            return;
        }
        let mut ways = Ways {
            start: (outputs.arrays().iter().map(|array| array.bytes().to_vec())).collect(),
            outputs,
            plain: &mut |outputs, calls| {
                (1..calls)
                    .try_for_each(|_| plain(black_box(outputs)).map(|it| _ = black_box(it)))?;
                plain(outputs).map(R::number)
            },
            rust: &mut |outputs, calls| {
                (1..calls).for_each(|_| _ = black_box(rust(black_box(outputs))));
                Ok(rust(black_box(outputs)).number())
            },
            arguments: &mut arguments,
        };
        bench.checked += 1;
        if let Err(error) = ways.run(bench, &settings, ir()) {
            let shapes = ways.with_arguments(|passed| {
                let arrays = passed.iter().filter_map(Passed::as_memory);
                arrays.map(|array| array.shape()).collect::<Vec<_>>()
            });
            eprintln!("{} FAILED, on shapes {shapes:?}: {error:#}", settings.name);
            bench.failures += 1;
        }
    }
}

/// Makes so many calls, and gives the last one's result.
type Calls<'c, O> = &'c mut dyn FnMut(&mut O, u32) -> tir::Result<Option<Number>>;

/// The ways to run one case, all on the same memory.
struct Ways<'w, O> {
    outputs: O,
    /// The bytes of each output before a call.
    start: Vec<Vec<u8>>,
    plain: Calls<'w, O>,
    rust: Calls<'w, O>,
    arguments: &'w mut dyn FnMut(&mut O, Take),
}

#[derive(Clone, Copy)]
enum Way<'k> {
    Plain,
    Rust,
    Compiled(&'k Kernel),
}

impl<O: Outputs> Ways<'_, O> {
    fn run(&mut self, bench: &mut Bench, settings: &Settings, ir: Module) -> Result<()> {
        if bench.options.trace {
            return self.trace(settings);
        }
        let (target, ir) = (Target::installed(), Schedule::new(ir));
        let fixed = self.with_arguments(|passed| with_sizes_fixed(&ir, passed))?;
        #[cfg(all(feature = "cuda", target_os = "linux"))]
        if bench.options.cuda {
            return match bench.sweep {
                Some(_) => self.check_on_gpu(settings, [&fixed, &ir]),
                None => crate::cuda::print_launches(settings.name, &fixed),
            };
        }
        let unscheduled = Kernel::compile(&fixed, target)?;
        let wanted = self.outcome(Way::Rust)?;
        let mut check = |what, way| {
            let found = self.outcome(way).context(what)?;
            compare(&found, &wanted, settings.tolerance).context(what)
        };
        check("with no schedule", Way::Compiled(&unscheduled))?;
        check("the plain call", Way::Plain)?;
        if bench.sweep.is_some() {
            // A plain call soon stops fixing sizes that vary.
            let scheduled = automatic(fixed, target)?;
            return check("with fixed sizes", Way::Compiled(&scheduled));
        }

        let ways = [Way::Plain, Way::Rust, Way::Compiled(&unscheduled)];
        let [plain, rust, unscheduled] = self.best_times(ways, settings.calls, DURATION)?;
        let mut one_thread = None;
        if target.machine().threads > 1 {
            let serial = automatic(fixed.clone(), target.with_threads(1))?;
            let ways = [Way::Plain, Way::Compiled(&serial)];
            let [shared, serial] = self.best_times(ways, settings.calls, DURATION)?;
            one_thread = Some(plain * serial / shared);
        }
        let mut compiling = Duration::MAX;
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let fixed = self.with_arguments(|passed| with_sizes_fixed(&ir, passed))?;
            let _kernel = automatic(fixed, target)?;
            compiling = compiling.min(started.elapsed());
        }
        let library = match &mut bench.peer {
            Some(peer) if peer.has(settings.name) => {
                self.restore();
                self.with_arguments(|passed| peer.time(settings.name, passed, &wanted))
                    .map(Some)?
            }
            _ => None,
        };
        let candidate = (bench.options.candidates)
            .then(|| self.best_candidate(&fixed, target, settings, &wanted))
            .transpose()?;
        let row = Row {
            candidate: candidate.map(|ratio| ratio * plain),
            suite: bench.suite,
            name: settings.name,
            plain,
            rust,
            unscheduled,
            library,
            one_thread,
            compiling,
        };
        if bench.rows.is_empty() {
            crate::print_head();
        }
        row.print();
        bench.rows.push(row);
        Ok(())
    }

    /// Open sizes are taken to be large, so those get the launches of large arrays.
    #[cfg(all(feature = "cuda", target_os = "linux"))]
    fn check_on_gpu(&mut self, settings: &Settings, plain: [&Schedule; 2]) -> Result<()> {
        let wanted = self.outcome(Way::Rust)?;
        println!("{}", settings.name);
        for (plain, what) in plain
            .into_iter()
            .zip(["with fixed sizes", "with open sizes"])
        {
            let kernel = crate::cuda::compiled(plain).context(what)?;
            let found = self.outcome(Way::Compiled(&kernel));
            let found = found.with_context(|| format!("{what}: {}", crate::cuda::findings()))?;
            // A GPU also reorders the sums that a CPU leaves alone.
            compare(&found, &wanted, settings.tolerance.max(1e-6)).context(what)?;
        }
        Ok(())
    }

    fn trace(&mut self, settings: &Settings) -> Result<()> {
        self.sample(Way::Plain, 1)?;
        println!("traced {}", settings.name);
        for way in [Way::Plain, Way::Rust] {
            self.restore();
            mark_in_trace();
            match way {
                Way::Plain => (self.plain)(&mut self.outputs, 1),
                _ => (self.rust)(&mut self.outputs, 1),
            }?;
            mark_in_trace();
        }
        Ok(())
    }

    /// The time of the fastest candidate that the cost model ranked, over that of the one that it chose.
    fn best_candidate(
        &mut self,
        fixed: &Schedule,
        target: Target,
        settings: &Settings,
        wanted: &[Vec<Number>],
    ) -> Result<f64> {
        let scheduled = |choices: &mut Choices| {
            let mut s = fixed.clone();
            schedule_with(&mut s, &target.machine(), true, choices).map(|()| s)
        };
        let mut preferred = Choices::default();
        let chosen = scheduled(&mut preferred)?;
        let (mut seen, mut best) = (HashSet::from([chosen.to_string()]), 1.0_f64);
        let chosen = Kernel::compile(&chosen, target)?;
        for mut choices in preferred.neighbours() {
            let other = scheduled(&mut choices)?;
            if !seen.insert(other.to_string()) {
                continue;
            }
            let kernel = Kernel::compile(&other, target)?;
            let found = self.outcome(Way::Compiled(&kernel))?;
            compare(&found, wanted, settings.tolerance).with_context(|| other.trace().to_rust())?;
            let ways = [Way::Compiled(&kernel), Way::Compiled(&chosen)];
            let mut ratio = |duration| {
                self.best_times(ways, settings.calls, duration)
                    .map(|[a, b]| a / b)
            };
            // The least of many brief timings would be mostly luck.
            if ratio(CANDIDATE_DURATION)? < best * 0.95 {
                best = best.min(ratio(DURATION)?);
            }
        }
        Ok(best)
    }

    fn with_arguments<T>(&mut self, mut take: impl FnMut(&mut [Passed]) -> T) -> T {
        let mut result = None;
        (self.arguments)(&mut self.outputs, &mut |passed| result = Some(take(passed)));
        result.expect("`race!` hands over the arguments")
    }

    fn restore(&mut self) {
        for (array, start) in self.outputs.arrays().into_iter().zip(&self.start) {
            array.bytes_mut().copy_from_slice(start);
        }
    }

    /// Restores the outputs, and makes `calls` calls. It gives the last one's result, and their time.
    fn sample(&mut self, way: Way, calls: u32) -> tir::Result<(Option<Number>, Duration)> {
        self.restore();
        let started = Instant::now();
        let result = match way {
            Way::Plain => (self.plain)(&mut self.outputs, calls),
            Way::Rust => (self.rust)(&mut self.outputs, calls),
            Way::Compiled(kernel) => {
                return self.with_arguments(|passed| {
                    let mut args: Vec<Argument> = passed.iter_mut().map(Passed::argument).collect();
                    let started = Instant::now();
                    let result = (0..calls).try_fold(None, |_, _| kernel.call(&mut args))?;
                    Ok((result, started.elapsed()))
                });
            }
        };
        Ok((result?, started.elapsed()))
    }

    /// What each output holds after one call, and then the result if there is one.
    fn outcome(&mut self, way: Way) -> tir::Result<Vec<Vec<Number>>> {
        let (result, _) = self.sample(way, 1)?;
        let arrays = self
            .outputs
            .arrays()
            .into_iter()
            .map(|array| array.numbers());
        Ok(arrays.chain(result.map(|number| vec![number])).collect())
    }

    /// The seconds of one call.
    fn best_times<const N: usize>(
        &mut self,
        ways: [Way; N],
        calls: u32,
        duration: Duration,
    ) -> Result<[f64; N]> {
        let (mut best, mut rounds, started) = ([Duration::MAX; N], 0, Instant::now());
        while rounds < ROUNDS || started.elapsed() < duration {
            for (best, way) in best.iter_mut().zip(ways) {
                *best = self.sample(way, calls)?.1.min(*best);
            }
            rounds += 1;
        }
        Ok(best.map(|best| best.as_secs_f64() / f64::from(calls)))
    }
}

#[inline(never)]
fn mark_in_trace() {
    black_box("mark");
}

/// `ir` with the sizes and integers fixed that a first plain call on `passed` would fix.
fn with_sizes_fixed(ir: &Schedule, passed: &[Passed]) -> tir::Result<Schedule> {
    let func = ir.func()?;
    let (mut shapes, mut integers) = (Vec::new(), Vec::new());
    for (param, passed) in func.params.iter().zip(passed) {
        match passed {
            Passed::Number(number) if number.ty().is_float() => {}
            Passed::Number(number) => integers.push((param.name(), number.to_int() as i64)),
            _ => shapes.extend(
                passed
                    .as_memory()
                    .map(|array| (param.name(), array.shape())),
            ),
        }
    }
    let shapes: Vec<_> = (shapes.iter().map(|(name, shape)| (*name, &shape[..]))).collect();
    let sizes = func.infer_sizes(&shapes, &integers)?;
    let sizes = sizes.iter().filter(|(size, _)| func.sizes.contains(size));
    let sizes: Vec<_> = sizes.map(|(size, value)| (size.name(), *value)).collect();
    let mut fixed = ir.clone();
    fixed.specialize(sizes)?;
    Ok(tir::tune::with_integers_fixed(&fixed, |var| {
        let given = integers.iter().find(|(name, _)| *name == var.name());
        given.map(|(_, value)| *value)
    }))
}

fn automatic(mut schedule: Schedule, target: Target) -> tir::Result<Kernel> {
    schedule.auto(&target.machine())?;
    Kernel::compile(&schedule, target)
}

fn compare(found: &[Vec<Number>], wanted: &[Vec<Number>], tolerance: f64) -> Result<()> {
    ensure!(found.len() == wanted.len(), "only one gives a result");
    for (output, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        let magnitudes = wanted.iter().map(|number| number.to_float().abs());
        let slack = tolerance * magnitudes.fold(0.0, f64::max);
        let is_close = |a: &Number, b: &Number| {
            // A sample that is cut from a float which may differ can fall on the other side.
            let is_sample = a.ty() == Scalar::I16 && tolerance > 0.0;
            let slack = if is_sample { 1.0 } else { slack };
            a == b
                || (a.ty().is_float() || is_sample) && (a.to_float() - b.to_float()).abs() <= slack
        };
        if let Some(at) = found.iter().zip(wanted).position(|(a, b)| !is_close(a, b)) {
            let (found, wanted) = (found[at], wanted[at]);
            bail!("element {at} of output {output} is {found}, but {wanted} in Rust");
        }
    }
    Ok(())
}
