//! From a file and its options to a scheduled function and a target.

use std::time::{Duration, Instant};

use anyhow::Result;
use tir::ir::{Module, PrimFunc};
use tir::schedule::{Schedule, Trace};
use tir::{Kernel, Target};

use crate::files;
use crate::inputs::{Filling, Given, Inputs};
use crate::options::{Backend, Call, Scheduling};

pub struct Program {
    pub module: Module,
    pub name: String,
    pub target: Target,
    pub scheduling_time: Duration,
    given: Given,
}

impl Program {
    pub fn read(call: &Call, scheduling: &Scheduling) -> Result<Self> {
        let mut schedule = Schedule::new(files::read_module(&call.file)?);
        if let Some(name) = &call.func {
            schedule.work_on(name)?;
        }
        let original = schedule.func()?.clone();
        let trace = scheduling
            .trace
            .as_ref()
            .map(|path| files::parse(path, Trace::from_json))
            .transpose()?;
        let ((), replaying) =
            timed(|| Ok(trace.map_or(Ok(()), |trace| trace.apply(&mut schedule))?))?;

        // A trace may change the layout of a parameter, so arrays are checked against its result.
        let mut given = Given::read(schedule.func()?, &original, &call.args)?;
        let ((), specializing) = timed(|| match scheduling.specialize {
            true => specialize(&mut schedule, &given),
            false => Ok(()),
        })?;
        given.drop_sizes_not_in(schedule.func()?);
        Ok(Self {
            module: schedule.module().clone(),
            name: original.name,
            target: target(call),
            scheduling_time: replaying + specializing,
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

/// Fixes the sizes that the arguments give.
fn specialize(schedule: &mut Schedule, given: &Given) -> Result<()> {
    let func = schedule.func()?;
    let mut known = given.dimensions(func)?;
    known.retain(|(var, _)| func.sizes.contains(var));
    let sizes: Vec<_> = known
        .iter()
        .map(|(var, size)| (var.name(), *size))
        .collect();
    if !sizes.is_empty() {
        anyhow::bail!("sizes cannot be fixed: {sizes:?}");
    }
    Ok(())
}

fn target(call: &Call) -> Target {
    let target = match call.target.unwrap_or(Backend::Cpu) {
        Backend::Cpu => Target::host(),
        Backend::Interp => Target::interpreter(),
        Backend::Cranelift => Target::cranelift(),
        Backend::Avx2 => Target::avx2(),
        Backend::Avx512 => Target::avx512(),
    };
    let target = call
        .threads
        .map_or(target, |threads| target.with_threads(threads.get()));
    if call.strict { target.strict() } else { target }
}

/// What `work` gives, and how long it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}
