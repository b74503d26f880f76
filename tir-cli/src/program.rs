//! From a file and its options to a scheduled function and a target.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use tir::ir::{Module, PrimFunc, Var};
use tir::schedule::{Schedule, Trace};
use tir::tune::{Records, with_integers_fixed};
use tir::{Kernel, Target};

use crate::files;
use crate::inputs::{Filling, Given, Inputs};
use crate::options::{Backend, Call, Scheduling};
use crate::report::say;

pub struct Program {
    pub module: Module,
    /// As it was read.
    pub plain: Module,
    pub trace: Trace,
    pub name: String,
    pub target: Target,
    pub scheduling_time: Duration,
    given: Given,
}

impl Program {
    pub fn read(call: &Call, scheduling: &Scheduling) -> Result<Self> {
        let mut schedule = Schedule::new(call.source.read()?);
        if let Some(name) = &call.func {
            schedule.work_on(name)?;
        }
        let original = schedule.func()?.clone();
        // Records are of the function with no marks.
        let plain = schedule.clone();
        let constants = Vec::from_iter(call.constants.iter().map(String::as_str));
        if !constants.is_empty() {
            schedule.mark_constant(constants)?;
        }
        let trace = scheduling
            .trace
            .as_ref()
            .map(|path| files::parse(path, Trace::from_json))
            .transpose()?;
        let ((), replaying) =
            timed(|| Ok(trace.map_or(Ok(()), |trace| trace.apply(&mut schedule))?))?;

        // A trace may change the layout of a parameter, so arrays are checked against its result.
        let mut given = Given::read(schedule.func()?, &original, call)?;
        let sizes = given.settle(schedule.func()?)?;
        let target = target(call);
        let ((), choosing) = timed(|| {
            if let Some(path) = &scheduling.records
                && let Some(found) = recorded(path, &plain, call)?
            {
                schedule = found;
                return Ok(());
            }
            let is_automatic = scheduling.auto || scheduling.records.is_some();
            if (is_automatic || scheduling.specialize) && !sizes.is_empty() {
                let sizes = sizes.iter().map(|(var, size)| (var.name(), *size));
                schedule.specialize(sizes.collect::<Vec<_>>())?;
            }
            if is_automatic {
                let is_fixed = |var: &Var| sizes.iter().any(|(size, _)| size == var);
                let func = schedule.func()?;
                let value = |var: &Var| given.integer(func, var).filter(|_| !is_fixed(var));
                schedule = with_integers_fixed(&schedule, value);
                schedule.auto(&target.machine())?;
            }
            Ok(())
        })?;
        given.drop_sizes_not_in(schedule.func()?);
        Ok(Self {
            module: schedule.module().clone(),
            plain: plain.module().clone(),
            trace: schedule.trace().clone(),
            name: original.name,
            target,
            scheduling_time: replaying + choosing,
            given,
        })
    }

    pub fn func(&self) -> Result<&PrimFunc> {
        Ok(self.module.func(&self.name)?)
    }

    pub fn compile(&self) -> Result<Kernel> {
        Ok(Kernel::compile(&(&self.module, &*self.name), self.target)?)
    }

    pub fn into_inputs(self, filling: Filling) -> Result<Inputs> {
        self.given.complete(self.module.func(&self.name)?, filling)
    }
}

/// The best schedule on record for this call. Lines that cannot be used are reported.
fn recorded(path: &Path, plain: &Schedule, call: &Call) -> Result<Option<Schedule>> {
    let (records, func) = (Records::load(path)?, plain.func()?);
    let mut inputs = Given::read(func, func, call)?.complete(func, Filling::Random)?;
    let found = records.find(
        &(plain.module(), &*func.name),
        &inputs.arguments(),
        target(call),
    );
    for reason in records.skipped() {
        say(format_args!("warning: `{}`: {reason}", path.display()));
    }
    if found.is_none() {
        say(
            "warning: no record is for this kernel, sizes and target, so the automatic schedule is used",
        );
    }
    Ok(found)
}

fn target(call: &Call) -> Target {
    let target = match call.target.unwrap_or(Backend::Cpu) {
        Backend::Cpu => Target::host(),
        Backend::Interp => Target::interpreter(),
        Backend::C => Target::c(),
        Backend::Cuda => call.sm.map_or_else(Target::cuda, Target::cuda_for),
        Backend::Cranelift => Target::cranelift(),
        Backend::Avx2 => Target::avx2(),
        Backend::Avx512 => Target::avx512(),
        Backend::Neon => Target::neon(),
    };
    let target = call
        .threads
        .map_or(target, |threads| target.with_threads(threads.get()));
    target.with_strict_math(call.strict)
}

/// What `work` gives, and how long it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}
