//! One function with its element types bound: which shapes get code of their own, and that code.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tir_core::auto::Choices;
use tir_core::ir::{Expr, Module, PrimFunc, verify};
use tir_core::lower::Layout;
use tir_core::schedule::Schedule;
use tir_core::{ErrorKind, Result, internal};

use super::Key;
use crate::cache::Cache;
use crate::kernel::{Checker, Slots};
use crate::tune::recorded_schedule;
use crate::{Argument, Kernel, Target};

/// How many of a function's shapes get code of their own at once.
const FIRST_SHAPES: usize = 4;
/// The nanoseconds in shared code that earn a later shape its own: a few compilations' worth.
const EARNING_NANOS: u64 = 20_000_000;
/// Accounts of more shapes than this are forgotten.
const MOST_SHAPES: usize = 1024;

static KERNELS: Cache<Key, Result<Kernel>> = Cache::new(512);

pub(super) struct Instance {
    plain: Schedule,
    checker: Checker,
    shapes: Mutex<Shapes>,
}

#[derive(Default)]
struct Shapes {
    seen: usize,
    spent: FxHashMap<Key, Arc<AtomicU64>>,
}

pub(super) fn has_earned_code(spent: &AtomicU64) -> bool {
    spent.load(Ordering::Relaxed) >= EARNING_NANOS
}

impl Instance {
    pub fn new(module: &Module, name: &str) -> Result<Arc<Self>> {
        verify(module)?;
        let mut plain = Schedule::new(module);
        plain.work_on(name)?;
        Ok(Arc::new(Self {
            checker: Checker::new(plain.func()?),
            plain,
            shapes: Mutex::default(),
        }))
    }

    /// The code for `args`, whose key is `key`; and their account, if that code is the shared one.
    pub fn kernel_for(
        &self,
        key: &Key,
        args: &[Argument],
    ) -> Result<(Kernel, Option<Arc<AtomicU64>>)> {
        let mut slots = Slots::new();
        let dense = self.checker.check(args, &mut slots)?;
        let spent = self.account(key, args);
        if has_earned_code(&spent) {
            return Ok((cached(key, || self.compile_for(args, &slots, dense))?, None));
        }
        // Brief calls share code that never asks for threads.
        let brief = super::is_brief(args);
        let target = if brief {
            Target::host().with_threads(1)
        } else {
            Target::host()
        };
        // The key of the shared code has a word that no array's can be.
        let function = key.len()
            - args
                .iter()
                .filter_map(Argument::as_array)
                .map(|array| 1 + array.axes.len())
                .sum::<usize>();
        let shared = key[..function]
            .iter()
            .copied()
            .chain([u64::MAX, dense.into(), brief.into()])
            .collect();
        Ok((
            cached(&shared, || {
                compile_automatically(&self.plain, dense, target)
            })?,
            Some(spent),
        ))
    }

    fn account(&self, key: &Key, args: &[Argument]) -> Arc<AtomicU64> {
        let mut shapes = self.shapes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(spent) = shapes.spent.get(key) {
            return spent.clone();
        }
        if shapes.spent.len() >= MOST_SHAPES {
            shapes.spent.clear();
        }
        shapes.seen += 1;
        let at_once = shapes.seen <= FIRST_SHAPES
            || self.checker.func.sizes.is_empty()
            || self.recorded(args, Ok).is_some();
        shapes
            .spent
            .entry(key.clone())
            .or_insert(Arc::new(AtomicU64::new(if at_once {
                EARNING_NANOS
            } else {
                0
            })))
            .clone()
    }

    fn recorded<T>(&self, args: &[Argument], finish: impl Fn(Schedule) -> Result<T>) -> Option<T> {
        let dense = args
            .iter()
            .filter_map(Argument::as_array)
            .all(|array| array.layout == Layout::Dense);
        dense.then(|| recorded_schedule(&self.plain, args, Target::host(), finish))?
    }

    fn compile_for(&self, args: &[Argument], slots: &Slots, dense: bool) -> Result<Kernel> {
        match self.recorded(args, |schedule| Kernel::compile(&schedule, Target::host())) {
            Some(kernel) => Ok(kernel),
            None => compile_automatically(
                &specialized(&self.plain, &self.checker.func, slots),
                dense,
                Target::host(),
            ),
        }
    }
}

/// `plain` with the sizes of `func` fixed at their values in `slots`, as far as it lets them be.
pub(crate) fn specialized(plain: &Schedule, func: &PrimFunc, slots: &Slots) -> Schedule {
    let values = func.sizes.iter().zip(&slots[func.params.len()..]);
    // Only shapes are in the key, so a size that is read from anything else stays symbolic.
    let dims = || func.buffers().flat_map(|buffer| &buffer.shape);
    let uses_scalars = |dim: &&Expr| dim.free_vars().iter().any(|var| !func.sizes.contains(var));
    let solved_by_scalars = dims().any(|dim| uses_scalars(&dim) && dim.as_var().is_none());
    let gives =
        |dim: &Expr, size| dim.as_var() == Some(size) || !solved_by_scalars && dim.uses_var(size);

    let sizes: Vec<(&str, i64)> = values
        .filter(|(size, _)| dims().any(|dim| gives(dim, *size)))
        .map(|(size, &value)| (size.name(), value))
        .collect();
    let mut schedule = plain.clone();
    if !sizes.is_empty() {
        // A refusal leaves the sizes symbolic, which is only slower.
        let _ = schedule.specialize(sizes);
    }
    schedule
}

fn cached(key: &Key, compile: impl FnOnce() -> Result<Kernel>) -> Result<Kernel> {
    let kernel = KERNELS.get_or_insert_with(key, compile);
    // A shortage may pass, unlike a fault in the program.
    if kernel
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::Environment)
    {
        KERNELS.remove(key);
    }
    kernel
}

fn compile_automatically(plain: &Schedule, dense: bool, target: Target) -> Result<Kernel> {
    let mut scheduled = plain.clone();
    scheduled.auto_with(&target.machine(), dense, &mut Choices::default())?;
    Kernel::compile(&scheduled, target).or_else(|cause| {
        if cause.kind() == ErrorKind::Environment {
            return Err(cause);
        }
        let kernel = Kernel::compile(plain, target)?;
        let name = &kernel.func().name;
        internal::report(
            format_args!("`{name}` runs unscheduled, as its automatic schedule does not compile"),
            cause,
        );
        Ok(kernel)
    })
}
