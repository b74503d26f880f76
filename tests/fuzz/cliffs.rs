//! Times random programs with and without the automatic schedule, and lists those that it slows down.
//!
//! ```text
//! TIR_FUZZ_PROGRAMS=1000 cargo test --release --all-features --test fuzz cliffs -- --ignored --nocapture
//! ```

use std::time::{Duration, Instant};

use fastrand::Rng;
use tir::ir::{Module, Param, PrimFunc};
use tir::schedule::Schedule;
use tir::{Argument, Kernel, Target, syntax};
use tir_core::interp::Value;
use tir_testing::{Fenced, Layout, setting};

use crate::case::{Case, iterations};
use crate::program::{Floats, Program, Sizes};
use crate::{oracle, signals};

/// A scheduled program that runs below this part of its unscheduled speed is a cliff.
const FLOOR: f64 = 0.95;
/// Sizes grow until about so many statements run, or one reaches [`LARGEST_SIZE`].
const ITERATIONS: i64 = 500_000;
const LARGEST_SIZE: i64 = 1 << 18;
/// No array is made larger than this.
const MOST_ELEMENTS: f64 = 2e6;
/// A shorter call is mostly its checks.
const SHORTEST_CALL: Duration = Duration::from_micros(5);

struct Timing {
    seed: u64,
    /// The time without the schedule, over the time with it.
    speedup: f64,
    listing: String,
}

#[test]
#[ignore = "it measures time"]
fn cliffs() {
    let first = setting("TIR_FUZZ_SEED").unwrap_or(0);
    let wanted = setting("TIR_FUZZ_PROGRAMS").unwrap_or(200) as usize;
    signals::report_faults();
    let mut timings: Vec<Timing> = (first..).filter_map(time).take(wanted).collect();
    timings.sort_by(|a, b| a.speedup.total_cmp(&b.speedup));
    let cliffs = timings.partition_point(|timing| timing.speedup < FLOOR);
    for timing in &timings[..cliffs] {
        let (seed, speedup) = (timing.seed, timing.speedup);
        println!("=== x{speedup:.2} TIR_FUZZ_SEED={seed}: {}", timing.listing);
    }
    let logs: f64 = timings.iter().map(|timing| timing.speedup.ln()).sum();
    let mean = (logs / wanted as f64).exp();
    println!("{cliffs} of {wanted} programs are below x{FLOOR}; the geometric mean is x{mean:.2}");
}

/// `None` if the program cannot be made long enough to time, or fails.
fn time(seed: u64) -> Option<Timing> {
    signals::now_running(seed);
    let program = Case::new(seed).program();
    let (module, mut rng) = (syntax::parse(&program.text).unwrap(), Rng::with_seed(seed));
    let sizes = large_sizes(&module, &program.sizes[0])?;
    let mut schedule = Schedule::new(&module);
    crate::moves::fix_sizes(&mut schedule, &sizes).ok()?;
    let target = Target::host().with_threads(1);
    let unscheduled = Kernel::compile(&schedule, target).unwrap();
    schedule.auto(&target.machine()).unwrap();
    let kernels = [unscheduled, Kernel::compile(&schedule, target).unwrap()];

    let inputs = oracle::arguments(&module, &program, &sizes, &mut rng);
    let mut bench = Bench::new(&inputs);
    let is_long = bench.run(&kernels[0]).ok()? >= SHORTEST_CALL;
    let expected = bench.memory();
    bench.run(&kernels[1]).unwrap();
    assert!(
        !is_exact(&program, &module.funcs[0]) || bench.memory() == expected,
        "TIR_FUZZ_SEED={seed}: the schedule changes the result at {sizes:?}\n{}",
        program.text
    );
    let mut times = bench.race(&kernels, Duration::from_millis(20));
    if speedup(times) < FLOOR {
        // Noise makes false cliffs.
        times = bench.race(&kernels, Duration::from_millis(200));
    }
    let [without, with] = times;
    is_long.then(|| Timing {
        seed,
        speedup: speedup(times),
        listing: format!(
            "{without:.1?} without the schedule and {with:.1?} with it, at {sizes:?}\n{}",
            program.text
        ),
    })
}

fn speedup([without, with]: [Duration; 2]) -> f64 {
    without.div_duration_f64(with)
}

/// Whether the bits are the same under every schedule, at any size. Those of a NaN are not.
fn is_exact(program: &Program, func: &PrimFunc) -> bool {
    let is_stable = program.largest_float.is_none() && program.floats == Floats::Unsummed;
    is_stable || func.buffers().all(|buffer| !buffer.elem.is_float())
}

/// `sizes`, grown in proportion.
fn large_sizes(module: &Module, sizes: &Sizes) -> Option<Sizes> {
    let func = &module.funcs[0];
    let is_size = |name: &str| func.sizes.iter().any(|size| size.name() == name);
    let elements = |sizes: &Sizes| {
        let value = |var: &tir::ir::Var| {
            let (_, size) = sizes.iter().find(|(name, _)| *name == var.name())?;
            Some((*size).into())
        };
        let extent = |dim| tir_core::ir::evaluate_index(dim, &value).unwrap() as f64;
        let buffers = func.buffers();
        let counts = buffers.map(|buffer| buffer.shape.iter().map(extent).product::<f64>());
        counts.fold(0.0, f64::max)
    };
    let mut sizes = sizes.clone();
    while iterations(module, &sizes) < ITERATIONS {
        let grow = |&(name, size): &(&'static str, i64)| match is_size(name) {
            true => (name, size + size / 3 + 1),
            false => (name, size),
        };
        let grown: Sizes = sizes.iter().map(grow).collect();
        let is_too_large =
            grown.iter().any(|(_, size)| *size > LARGEST_SIZE) || elements(&grown) > MOST_ELEMENTS;
        if grown == sizes || is_too_large {
            break;
        }
        sizes = grown;
    }
    (!func.sizes.is_empty()).then_some(sizes)
}

/// The arguments of a call, which are restored before each one.
struct Bench<'a> {
    inputs: &'a [Value],
    arrays: Vec<(Fenced<'a>, Vec<u8>)>,
}

impl<'a> Bench<'a> {
    fn new(inputs: &'a [Value]) -> Self {
        let with_copy = |array| {
            let layout = Layout::Drawn(None, tir_testing::Edge::Start);
            let mut fenced = Fenced::new(array, layout);
            let copy = fenced.pages.bytes().to_vec();
            (fenced, copy)
        };
        let arrays = inputs.iter().filter_map(Value::as_array).map(with_copy);
        Self {
            inputs,
            arrays: arrays.collect(),
        }
    }

    fn memory(&mut self) -> Vec<Vec<u8>> {
        let arrays = self.arrays.iter_mut();
        arrays
            .map(|(array, _)| array.pages.bytes().to_vec())
            .collect()
    }

    fn run(&mut self, kernel: &Kernel) -> tir::Result<Duration> {
        let mut arrays = self.arrays.iter_mut();
        let argument = |(input, param): (&'a Value, &Param)| {
            let Some(array) = input.as_array() else {
                return Argument::scalar(input.numbers()[0]);
            };
            let (memory, copy) = arrays.next().unwrap();
            let bytes = memory.pages.bytes();
            if matches!(param, Param::Buffer { mutable: false, .. }) {
                return Argument::bytes(bytes, array.elem(), array.shape());
            }
            bytes.copy_from_slice(copy);
            Argument::bytes_mut(bytes, array.elem(), array.shape())
        };
        let arguments = self.inputs.iter().zip(&kernel.func().params).map(argument);
        kernel.time(&mut arguments.collect::<Vec<_>>(), 1)
    }

    /// The best time of each kernel, in turns.
    fn race(&mut self, kernels: &[Kernel; 2], duration: Duration) -> [Duration; 2] {
        let (mut best, mut rounds, started) = ([Duration::MAX; 2], 0, Instant::now());
        while rounds < 3 || started.elapsed() < duration {
            for (best, kernel) in best.iter_mut().zip(kernels) {
                *best = self.run(kernel).unwrap().min(*best);
            }
            rounds += 1;
        }
        best
    }
}
