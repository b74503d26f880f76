//! What must hold of a scheduled program.

use std::any::Any;

use fastrand::Rng;
use tir::ir::{LoopKind, Module, Number, Stmt, Var, structural_equal, verify};
use tir::schedule::{Schedule, Trace};
use tir::{Argument, Device, ErrorKind, Kernel, Target, syntax};
use tir_core::interp::{Array, Value, run_with_sizes};
use tir_core::ir::evaluate_index;

use crate::memory::{Edge, Fenced};
use crate::program::{Floats, Program, Sizes};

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
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Self::new(
            "panic",
            text.or(panic.downcast_ref::<&str>().copied())
                .unwrap_or_default(),
        )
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
    let mut runs = Vec::new();
    for sizes in &program.sizes {
        let inputs = arguments(original, program, sizes, &mut rng);
        // A schedule may remove an error, so there is nothing to compare after one.
        let Ok(expected) = interpret(original, &inputs, sizes) else {
            continue;
        };
        let actual = interpret(scheduled, &inputs, sizes)
            .map_err(|error| Failure::new("interp", format!("{sizes:?}: {error}")))?;
        compare(original, &expected, &actual)
            .map_err(|difference| Failure::new("interp", format!("{sizes:?}: {difference}")))?;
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
        && !is_unfit_for_gpu(&error)
    {
        return Err(Failure::new("cuda source", error));
    }

    for &target in targets {
        let kernel = match Kernel::compile(scheduled, target.with_threads(2)) {
            Err(error) if target.machine().device == Device::Cuda && is_unfit_for_gpu(&error) => {
                continue;
            }
            compiled => compiled.map_err(|error| Failure::new(target, error))?,
        };
        // The same layouts on each target, so that a failure on one can be shrunk on that one alone.
        let mut rng = rng.clone();
        for (sizes, inputs, expected) in &runs {
            let layout = rng.u64(..);
            for edge in [Edge::Start, Edge::End] {
                let failure = |message| Failure::new(target, format!("{sizes:?}: {message}"));
                let actual = call(&kernel, inputs, sizes, layout, edge).map_err(failure)?;
                compare(original, expected, &actual).map_err(failure)?;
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

/// A CPU runs every other schedule, but a GPU may refuse one.
fn is_unfit_for_gpu(error: &tir::Error) -> bool {
    matches!(error.kind(), ErrorKind::Compile | ErrorKind::Limit)
}

/// Small whole numbers, which make ties common, or else sevenths, which also round.
fn arguments(module: &Module, program: &Program, sizes: &Sizes, rng: &mut Rng) -> Vec<Value> {
    let size_of = |var: &Var| {
        sizes
            .iter()
            .find(|(name, _)| *name == var.name())
            .map(|(_, size)| Number::from(*size))
    };
    let arrays = module.funcs[0].buffers().map(|buffer| {
        let shape: Vec<usize> = buffer
            .shape
            .iter()
            .map(|extent| evaluate_index(extent, &size_of).unwrap() as usize)
            .collect();
        let values = program
            .index_limit(&buffer.name, sizes)
            .map_or(-3..4, |limit| 0..limit.max(1));
        let rounds = buffer.elem.is_float() && program.floats != Floats::Whole;
        let number = |_| match rounds {
            true => (rng.i64(-20..=20) as f64 / 7.0).into(),
            false => rng.i64(values.clone()).into(),
        };
        Array::from_fn(buffer.elem, shape, number).into()
    });
    arrays.collect()
}

/// Those of `sizes` that the function has.
fn sizes_of<'a>(func: &tir::ir::PrimFunc, sizes: &'a Sizes) -> Vec<(&'a str, i64)> {
    sizes
        .iter()
        .copied()
        .filter(|(name, _)| func.sizes.iter().any(|size| size.name() == *name))
        .collect()
}

fn interpret(module: &Module, inputs: &[Value], sizes: &Sizes) -> tir::Result<Vec<Value>> {
    let (func, mut args) = (&module.funcs[0], inputs.to_vec());
    run_with_sizes(module, &func.name, &mut args, &sizes_of(func, sizes))?;
    Ok(args)
}

/// Calls the kernel with every array against a page that may not be touched.
fn call(
    kernel: &Kernel,
    inputs: &[Value],
    sizes: &Sizes,
    layout: u64,
    edge: Edge,
) -> Result<Vec<Value>, String> {
    let mut rng = Rng::with_seed(layout);
    let is_dense = rng.u8(..3) > 0;
    let fence = |value: &Value| {
        Fenced::new(
            value.as_array().unwrap(),
            (!is_dense).then_some(&mut rng),
            edge,
        )
    };
    let mut arrays: Vec<Fenced> = inputs.iter().map(fence).collect();
    let is_output = kernel
        .func()
        .params
        .iter()
        .map(|param| matches!(param, tir::ir::Param::Buffer { mutable: true, .. }));
    let mut views: Vec<_> = arrays
        .iter_mut()
        .zip(is_output)
        .map(|(array, is_output)| array.view(is_output))
        .collect();
    let mut args: Vec<Argument> = views.iter_mut().map(|view| view.argument()).collect();
    args.extend(
        sizes_of(kernel.func(), sizes)
            .into_iter()
            .map(|(name, size)| Argument::size(name, size)),
    );
    kernel.call(&mut args).map_err(|error| error.to_string())?;
    drop(args);
    drop(views);
    arrays
        .iter()
        .map(|array| array.read().map(Value::from))
        .collect()
}

fn compare(module: &Module, expected: &[Value], actual: &[Value]) -> Result<(), String> {
    for (param, (expected, actual)) in module.funcs[0]
        .params
        .iter()
        .zip(expected.iter().zip(actual))
    {
        let differs = |(a, b): &(&Number, &Number)| {
            a != b && !(a.ty().is_float() && a.to_float() == b.to_float())
        };
        if let Some((at, (a, b))) = expected
            .numbers()
            .iter()
            .zip(actual.numbers())
            .enumerate()
            .find(|(_, pair)| differs(pair))
        {
            return Err(format!(
                "element {at} of `{}` is {b}, not {a}",
                param.name()
            ));
        }
    }
    Ok(())
}
