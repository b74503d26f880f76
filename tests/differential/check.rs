//! Runs a function in every way that tir can, and compares each outcome with Rust's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tir::ir::{Number, Param};
use tir::schedule::Schedule;
use tir::{Argument, ErrorKind, Kernel, Target, syntax};
use tir_testing::{Edge, Pages, panic_message};

use crate::Case;
use crate::call::{Call, LONG, OUTPUTS, Outcome, Values};

/// One function in so many goes to the C compiler, which takes longer than all the rest.
#[cfg(feature = "c")]
const IN_C: u64 = 3;

/// Says how tir differs from the `wanted` outcome of each call, if it does.
pub fn agrees(case: &Case, wanted: &[Outcome]) -> Result<(), String> {
    catch_unwind(AssertUnwindSafe(|| everywhere(case, wanted)))
        .unwrap_or_else(|panic| Err(format!("tir panicked: {}", panic_message(&*panic))))
}

fn everywhere(case: &Case, wanted: &[Outcome]) -> Result<(), String> {
    let mut outcomes = case.calls.iter().zip(wanted);
    let always_panics = outcomes.all(|(call, wanted)| wanted.is_none() || call.len() == 0);
    let module = match syntax::parse(&case.function.as_tir()) {
        Err(error) if always_panics && error.message().contains("for every size") => return Ok(()),
        parsed => parsed.map_err(|error| format!("{error:?}"))?,
    };
    let printed = module.to_string();
    (syntax::parse(&printed).and_then(|again| Ok(tir::ir::structural_equal(&module, &again)?)))
        .map_err(|error| format!("printed and parsed: {error:?}\n{printed}"))?;
    let plain = Schedule::new(module);
    let check = |way: &str, kernel: tir::Result<Kernel>, takes: &dyn Fn(&Call) -> bool| {
        let kernel = kernel.map_err(|error| format!("{way}: {error:?}"))?;
        let calls = case.calls.iter().zip(wanted);
        (calls.filter(|(call, _)| takes(call))).try_for_each(|(call, wanted)| {
            compare(run(&kernel, case, call), wanted).map_err(|difference| {
                let (len, arguments) = (call.len(), call.spell());
                format!("{way}, length {len}: {difference}\n// kernel{arguments}")
            })
        })
    };
    let interpreted = Kernel::compile(&plain, Target::interpreter());
    check("interpreted", interpreted, &|call| call.len() < LONG)?;
    check(
        "as written",
        Kernel::compile(&plain, Target::host()),
        &|_| true,
    )?;
    #[cfg(feature = "c")]
    if case.seed.is_multiple_of(IN_C) && Target::c().check_available().is_ok() {
        check("in C", Kernel::compile(&plain, Target::c()), &|_| true)?;
    }
    check("automatic", automatic(plain.clone()), &|_| true)?;

    // Compiling is most of the cost, so only two calls get code of their own.
    let longest = case.calls.last().unwrap().len();
    let kernel = with_length(&plain, longest).and_then(automatic);
    check("automatic with fixed sizes", kernel, &|call| {
        call.len() == longest
    })?;
    let one = Rng::with_seed(case.seed).choice(&case.calls).unwrap();
    let kernel = with_length(&with_numbers(&plain, one), one.len()).and_then(automatic);
    let way = format!("automatic with length {} and fixed integers", one.len());
    check(&way, kernel, &|call| std::ptr::eq(call, one))
}

fn with_length(plain: &Schedule, len: usize) -> tir::Result<Schedule> {
    let sizes = plain.func()?.sizes.iter();
    let mut fixed = plain.clone();
    fixed.specialize(
        sizes
            .map(|size| (size.name(), len as i64))
            .collect::<Vec<_>>(),
    )?;
    Ok(fixed)
}

/// Fixes those of `p` and `q` that a first plain call would.
fn with_numbers(plain: &Schedule, call: &Call) -> Schedule {
    let [_, _, p, q, ..] = &call.0;
    tir::tune::with_integers_fixed(plain, |var| {
        let given = if var.name() == "p" { p } else { q };
        given
            .get(0)
            .cast(var.dtype().scalar)
            .to_int()
            .try_into()
            .ok()
    })
}

fn automatic(mut schedule: Schedule) -> tir::Result<Kernel> {
    schedule.auto(&Target::host().machine())?;
    Kernel::compile(&schedule, Target::host())
}

fn run(kernel: &Kernel, case: &Case, call: &Call) -> tir::Result<[Values; 4]> {
    let mut memory = (call.0.each_ref()).map(|values| Pages::new(&values.bytes, Edge::End));
    let arguments = call.0.iter().zip(&mut memory).zip(&kernel.func().params);
    let arguments = arguments.map(|((values, pages), param)| {
        let (elem, shape) = (values.ty.scalar, [values.len]);
        match param {
            // A `usize` may be passed as either type of its width.
            Param::Scalar(var) => Argument::scalar(values.get(0).cast(var.dtype().scalar)),
            _ => Argument::bytes_mut(pages.bytes(), elem, &shape),
        }
    });
    let result: Option<Number> = kernel.call(&mut arguments.collect::<Vec<_>>())?;
    let result = Values::new(case.function.signature.result, 1, || result.unwrap());
    let [y, z, seen] = [4, 5, 6].map(|at| Values {
        bytes: memory[at].bytes().to_vec(),
        ..call.0[at]
    });
    Ok([y, z, seen, result])
}

fn compare(got: tir::Result<[Values; 4]>, wanted: &Outcome) -> Result<(), String> {
    match (got, wanted) {
        (Err(error), None) if error.kind() == ErrorKind::Fault => Ok(()),
        (Err(error), _) => Err(format!("only tir fails: {error:?}")),
        (Ok(_), None) => Err("only Rust panics".into()),
        (Ok(got), Some(wanted)) => {
            for ((name, got), wanted) in OUTPUTS.iter().zip(&got).zip(wanted) {
                if let Some(at) = got.first_difference(wanted) {
                    let (got, wanted) = (got.spell(at), wanted.spell(at));
                    return Err(format!("{name} at {at} is {got}, but {wanted} in Rust"));
                }
            }
            Ok(())
        }
    }
}
