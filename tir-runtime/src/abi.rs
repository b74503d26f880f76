//! How compiled code is called, and the services that it calls in turn.
//!
//! Each parameter of the lowered entry takes one slot: a buffer's pointer, an integer extended by
//! its sign, or the bits of a float or a `bool` in the low end.

use std::sync::Arc;

use tir_core::ext::*;
use tir_core::ir::Assert;
use tir_core::{Error, ErrorKind, Result, SourceLine, limits};

pub(crate) use crate::scratch::{acquire, release};
use crate::tables::Tables;
pub(crate) use crate::threads::parallel_for;

/// A compiled function. It returns 0 or [`LEFT`], or else the [`Sites`] code of the check that failed.
pub(crate) type Entry = unsafe extern "C" fn(slots: *const u64, context: *mut Context) -> u32;

/// The status of a nest that met a `return`. No check has it as its site.
pub(crate) const LEFT: u32 = u32::MAX;

/// The outlined body of a parallel loop, which runs the iterations `begin..end`.
pub(crate) type Body =
    unsafe extern "C" fn(captures: *const u64, context: *mut Context, begin: i64, end: i64) -> u32;

/// What one thread of one call writes besides its outputs.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Context {
    /// What a failed check reports.
    pub values: [i64; limits::FAULT_VALUES],
    /// The function's result, in the form of a slot.
    pub result: u64,
    /// The most threads that a parallel loop may use.
    pub threads: usize,
    /// The bytes of stack that the kernel's functions take together, if that is known.
    pub frames: usize,
}

/// Frames up to this size are no more than any Rust function may take unchecked.
const SMALL_FRAMES: usize = 8 << 10;
/// For the services that compiled code calls.
const SPARE_STACK: usize = 256 << 10;

/// Runs compiled code whose functions take `frames` bytes of stack, on a new stack if need be.
#[inline]
pub(crate) fn with_room<R>(frames: usize, run: impl FnOnce() -> R) -> R {
    if frames <= SMALL_FRAMES {
        run()
    } else {
        stacker::maybe_grow(frames + SPARE_STACK, frames + 4 * SPARE_STACK, run)
    }
}

/// The messages of the places where a compiled function can fail.
#[derive(Debug, Default)]
pub(crate) struct Sites(Vec<(String, usize, Option<SourceLine>)>);

impl Sites {
    /// The code, never 0, of a new site whose message takes that many of [`Context::values`].
    pub fn add(&mut self, message: impl Into<String>, values: usize) -> u32 {
        self.add_at(None, message, values)
    }

    /// [`Sites::add`], for a site at a line of the source.
    pub fn add_at(
        &mut self,
        line: Option<SourceLine>,
        message: impl Into<String>,
        values: usize,
    ) -> u32 {
        self.0.push((message.into(), values, line));
        self.0.len() as u32
    }

    /// The error for a code that compiled code returned.
    #[cold]
    pub fn error(&self, code: u32, values: &[i64]) -> Error {
        let site = (code as usize).checked_sub(1).and_then(|at| self.0.get(at));
        let message = site.map_or_else(
            || format!("the kernel stopped with code {code}"),
            |(message, count, _)| Assert::render(message, values.iter().take(*count)),
        );
        Error::new(ErrorKind::Fault, message).at_line(site.and_then(|site| site.2))
    }
}

/// What a back end makes of a lowered module.
pub(crate) trait Executable: std::any::Any + Send + Sync {
    /// Runs it on at most `threads` threads, and gives its result in the form of a slot.
    ///
    /// # Safety
    /// `slots` are arguments that were checked against the function that was lowered, with the
    /// layouts that it was lowered for, and stay valid throughout.
    unsafe fn run(&self, slots: &[u64], threads: usize) -> Result<u64>;

    /// Its entry, if that is all that `run` calls. It is valid for as long as `self` lives.
    fn machine_code(&self) -> Option<MachineCode> {
        None
    }
}

/// The entry of native code, and what a call of it must provide.
#[derive(Clone)]
pub(crate) struct MachineCode {
    entry: Entry,
    sites: Arc<Sites>,
    frames: usize,
    tables: Option<Arc<Tables>>,
    /// Whether it takes scratch memory, much stack, or tables.
    needs_memory: bool,
}

impl MachineCode {
    /// Its functions take `frames` bytes of stack together, and call [`acquire`] only if it `takes_scratch`.
    pub fn new(entry: Entry, sites: Sites, frames: usize, takes_scratch: bool) -> Self {
        Self {
            entry,
            sites: sites.into(),
            frames,
            tables: None,
            needs_memory: takes_scratch || frames > SMALL_FRAMES,
        }
    }

    /// The same, for calls that leave out the slots of `tables`.
    pub fn with_tables(self, tables: Arc<Tables>) -> Self {
        Self {
            tables: Some(tables),
            needs_memory: true,
            ..self
        }
    }

    /// Runs it, and afterwards frees any scratch memory that it left behind.
    ///
    /// # Safety
    /// As for [`Executable::run`]; and the code is still alive.
    #[inline(always)]
    pub unsafe fn call(&self, slots: *const u64, threads: usize) -> Result<u64> {
        let mut context = Context {
            values: [0; limits::FAULT_VALUES],
            result: 0,
            threads,
            frames: self.frames,
        };
        // SAFETY: the caller vouches for the code and the slots, and the context outlives the call.
        let status = unsafe {
            match self.needs_memory {
                false => (self.entry)(slots, &raw mut context),
                true => self.call_with_memory(slots, &mut context),
            }
        };
        match status {
            0 | LEFT => Ok(context.result),
            code => Err(self.sites.error(code, &context.values)),
        }
    }

    /// # Safety
    /// As for [`MachineCode::call`].
    unsafe fn call_with_memory(&self, slots: *const u64, context: &mut Context) -> u32 {
        let with_tables = self.tables.as_ref().map(|tables| {
            // SAFETY: the caller gives every slot but the tables'.
            tables.among(unsafe { std::slice::from_raw_parts(slots, tables.given) })
        });
        let slots = with_tables.as_ref().map_or(slots, |all| all.as_ptr());
        // SAFETY: the caller's promise.
        let run = || unsafe { (self.entry)(slots, context) };
        with_room(self.frames, || crate::scratch::scoped(run))
    }
}
