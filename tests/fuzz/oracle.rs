//! What must hold of a scheduled program.

use std::any::Any;

use fastrand::Rng;
use tir::ir::{LoopKind, Module, Stmt, structural_equal, verify};
use tir::schedule::{Schedule, Trace};
use tir::{Device, ErrorKind, Kernel, Target, syntax};
use tir_core::interp::Value;
use tir_testing::{Edge, Layout, Outcome, Tolerance, interpret, panic_message, run};

use crate::case::iterations;
use crate::program::{Floats, Program, Sizes};

/// The interpreter is most of a long case's cost, so one of more iterations than this runs scheduled only on a back end.
const INTERPRETED_TWICE: i64 = 20_000;

pub struct Failure {
    /// The stage or the back end at fault.
    pub place: String,
    pub message: String,
}

impl Failure {
    fn new(place: impl ToString, message: impl ToString) -> Self {
        Self {
            place: place.to_string(),
            message: message.to_string(),
        }
    }

    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        Self::new("panic", panic_message(panic))
    }
}

pub fn check_well_formed(module: &Module) -> Result<(), Failure> {
    verify(module).map_err(|error| Failure::new("verifier", error))
}

/// The schedule must replay and print faithfully, and give the original's numbers everywhere.
pub fn check(
    original: &Module,
    schedule: &Schedule,
    program: &Program,
    targets: &[Target],
    seed: u64,
) -> Result<(), Failure> {
    let (scheduled, mut rng) = (schedule.module(), Rng::with_seed(seed));
    let func = &original.funcs[0];
    let tolerance = match program.floats {
        Floats::Close => Tolerance::OfLargest(|_| 1e-9),
        _ => Tolerance::RelativeSameNan(0.0),
    };
    // Nothing is wanted of a run that must fail.
    let compare = |place: &str, sizes, found: tir::Result<Outcome>, wanted: &Option<Outcome>| {
        match (found, wanted) {
            (Ok(found), Some(wanted)) => tolerance.compare(func, &found, wanted),
            (Ok(_), None) => Err("an error is lost".into()),
            (Err(error), None) if error.kind() == ErrorKind::Fault => Ok(()),
            (Err(error), _) => Err(error.to_string()),
        }
        .map_err(|why| Failure::new(place, format!("{sizes:?}: {why}")))
    };
    let mut runs = Vec::new();
    for sizes in &program.sizes {
        let inputs = arguments(original, program, sizes, &mut rng);
        let expected = match interpret(original, &func.name, &inputs, sizes) {
            Ok(outcome) if is_stable(program, &outcome) => Some(outcome),
            Err(_) if program.needs_every_element => None,
            // A schedule may remove an error in an element that nothing needs.
            _ => continue,
        };
        if targets.is_empty() || iterations(scheduled, sizes) < INTERPRETED_TWICE {
            let actual = interpret(scheduled, &func.name, &inputs, sizes);
            compare("interp", sizes, actual, &expected)?;
        }
        runs.push((sizes, inputs, expected));
    }
    let mut replayed = Schedule::new(original);
    let replay =
        Trace::from_json(&schedule.trace().to_json()).and_then(|trace| trace.apply(&mut replayed));
    let copies = [
        ("replay", replay.map(|()| replayed.module().clone())),
        ("printer", syntax::parse(&syntax::print(scheduled))),
    ];
    for (place, copy) in copies {
        let copy = copy.map_err(|error| Failure::new(place, error))?;
        structural_equal(&copy, scheduled).map_err(|difference| Failure::new(place, difference))?;
    }

    if unrolls_past_the_limit(&scheduled.funcs[0].body, 1) {
        return Ok(());
    }
    // What cannot run here is still compiled, now and then.
    if seed.is_multiple_of(4) {
        tir_runtime::compile_for_aarch64(scheduled, &scheduled.funcs[0].name)
            .map_err(|error| Failure::new("aarch64", error))?;
    }
    #[cfg(feature = "cuda")]
    if seed.is_multiple_of(2)
        && let Err(error) = tir::cuda::source(scheduled, Target::cuda_for(80))
        && !is_unfit_for_gpu(schedule, &error)
    {
        return Err(Failure::new("cuda source", error));
    }

    for &target in targets {
        let kernel = match Kernel::compile(scheduled, target.with_threads(2)) {
            Err(error)
                if target.machine().device == Device::Cuda
                    && is_unfit_for_gpu(schedule, &error) =>
            {
                continue;
            }
            compiled => compiled.map_err(|error| Failure::new(target, error))?,
        };
        // The same layouts on each target, so that a failure on one can be shrunk on that one alone.
        let mut rng = rng.clone();
        for (sizes, inputs, expected) in &runs {
            let strides = (rng.u8(..3) == 0).then(|| rng.u64(..));
            for edge in [Edge::Start, Edge::End] {
                let actual = run(&kernel, inputs, sizes, Layout::Drawn(strides, edge));
                // An error that was expected could hide it.
                #[cfg(all(feature = "cuda", target_os = "linux"))]
                if let found = crate::stand_in::REPORT.take()
                    && !found.is_empty()
                {
                    return Err(Failure::new(target, found));
                }
                compare(&target.to_string(), sizes, actual, expected)?;
            }
        }
    }
    Ok(())
}

/// Whether the loops that the schedule marked make more copies than any back end accepts.
fn unrolls_past_the_limit(stmt: &Stmt, outer: usize) -> bool {
    let unrolled = stmt
        .as_loop()
        .filter(|inner| inner.kind == LoopKind::Unrolled);
    let extent = unrolled.and_then(|inner| inner.range.extent.as_int());
    let copies = outer * extent.map_or(1, |extent| extent.max(0) as usize);
    let mut is_past = copies > tir::limits::UNROLLED_COPIES;
    stmt.for_each_child(|child| is_past = is_past || unrolls_past_the_limit(child, copies));
    is_past
}

/// A CPU runs every other schedule, but a GPU may refuse one that was made by hand.
fn is_unfit_for_gpu(schedule: &Schedule, error: &tir::Error) -> bool {
    let is_bound = |stmt: &Stmt| stmt.as_loop().is_some_and(|it| it.kind != LoopKind::Serial);
    let is_automatic = schedule.trace().to_rust().contains("bind_remaining_loops")
        && !schedule.func().is_ok_and(|func| func.body.any(is_bound));
    !is_automatic && matches!(error.kind(), ErrorKind::Compile | ErrorKind::Limit)
}

/// Whether the floats stayed small enough for the order of a sum to matter no more than the tolerance allows.
fn is_stable(program: &Program, (values, _): &Outcome) -> bool {
    let floats = values
        .iter()
        .flat_map(Value::numbers)
        .filter(|number| number.ty().is_float());
    let is_within = |largest| {
        floats
            .into_iter()
            .all(|number| number.to_float().abs() <= largest)
    };
    program.largest_float.is_none_or(is_within)
}

/// Small whole numbers, which make ties common, or else sevenths, which also round. Recurrences get
/// numbers that keep most of them from growing.
pub fn arguments(module: &Module, program: &Program, sizes: &Sizes, rng: &mut Rng) -> Vec<Value> {
    tir_testing::arguments(&module.funcs[0], sizes, |param, ty| {
        if ty.is_float() && program.largest_float.is_some() {
            return match program.floats {
                Floats::Whole => rng.choice([-1.0, 0.0, 0.0, 0.0, 1.0]).unwrap().into(),
                _ => ((rng.f64() - 0.5) / 5.0).into(),
            };
        }
        if ty.is_float() && program.floats != Floats::Whole {
            return (rng.i64(-20..=20) as f64 / 7.0).into();
        }
        let limit = program.index_limit(param.name(), sizes);
        rng.i64(limit.map_or(-3..4, |limit| 0..limit.max(1))).into()
    })
}
