//! The C back end: the system's compiler builds a shared library, which is then loaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use libloading::Library;
use tir_core::emit::{C_ENTRY, CSource, export_c, loadable_c};
use tir_core::ext::*;
use tir_core::ir::{Assert, PrimFunc, Stmt, StmtKind};
use tir_core::limits::FAULT_VALUES;
use tir_core::lower::Lowered;
use tir_core::{Error, ErrorKind, Result, SourceLine, ensure, error};

use crate::abi::{self, Executable};
use crate::target::Backend;
use crate::{Program, Target};

/// Lowering has already fused what may be fused.
const FLAGS: &[&str] = &[
    "-std=c11",
    "-O2",
    "-fPIC",
    "-shared",
    "-ffp-contract=off",
    "-fno-math-errno",
    #[cfg(target_arch = "x86_64")]
    "-march=native",
    #[cfg(target_arch = "x86_64")]
    "-mprefer-vector-width=512",
];

impl Target {
    /// This CPU, through C and the system's compiler: `cc`, or the one that `CC` names.
    ///
    /// The words of `TIR_CFLAGS` are added to its arguments.
    pub fn c() -> Self {
        Self::new(Backend::C)
    }
}

/// A kernel as a C file and a header, to be built into a program that has no JIT.
///
/// The target decides the width of its vectors, and whether it fuses `a * b + c`.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Target, to_c};
///
/// let module = tir::syntax::parse("fn clear<N>(x: &mut Buffer<f32, N>) { x.compute(|i| 0.0); }")?;
/// let c = to_c(&module, Target::baseline())?;
/// assert!(c.header.contains("int tir_clear(float *x, size_t x_length, int64_t N,"));
/// # Ok::<(), tir::Error>(())
/// ```
pub fn to_c(program: &(impl Program + ?Sized), target: Target) -> Result<CSource> {
    let is_cpu = target.machine().device == tir_core::Device::Cpu;
    ensure!(
        is_cpu,
        Compile,
        "C is for CPUs, and the target `{target}` is not one"
    );
    let (module, entry) = program.entry()?;
    export_c(module.func(&entry)?, &target.lower(&module, &entry, &[])?)
}

/// The compiler's command, which is never given to a shell.
fn compiler() -> Command {
    let setting = std::env::var("CC").unwrap_or_default();
    let mut words = setting.split_whitespace();
    // A path with spaces in it is one word.
    let mut command = match std::path::Path::new(&setting).is_file() {
        true => Command::new(&setting),
        false => {
            let mut command = Command::new(words.next().unwrap_or("cc"));
            command.args(words);
            command
        }
    };
    // A sanitizer that was preloaded for the kernels' sake is not meant for the compiler.
    command.env_remove("LD_PRELOAD").stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|cause| {
        error!(Environment, "cannot run the C compiler `{name}`: {cause}")
            .with_help("install GCC or Clang, or name a compiler in `CC`")
    })?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        Environment,
        "the C compiler `{name}` failed:\n{}",
        log.trim_end()
    );
    Ok(())
}

pub(crate) fn available() -> Result<()> {
    static FOUND: std::sync::OnceLock<Result<()>> = std::sync::OnceLock::new();
    FOUND
        .get_or_init(|| run(compiler().arg("--version")))
        .clone()
}

pub(crate) fn compile(lowered: &Lowered) -> Result<Box<dyn Executable>> {
    let failed = |cause: &dyn std::fmt::Display| {
        error!(Environment, "cannot build a library from C: {cause}")
    };
    let folder = tempfile::tempdir().map_err(|cause| failed(&cause))?;
    let source = folder.path().join("kernel.c");
    let built = folder.path().join(libloading::library_filename("kernel"));
    let (numbered, lines) = with_numbered_checks(lowered);
    std::fs::write(&source, loadable_c(&numbered)?).map_err(|cause| failed(&cause))?;
    let extra = std::env::var("TIR_CFLAGS").unwrap_or_default();
    run(compiler()
        .args(FLAGS)
        .args(extra.split_whitespace())
        .arg(&source)
        .arg("-o")
        .arg(&built)
        .arg("-lm"))?;
    // SAFETY: the library was just built, in a private folder, from source that has no initialisers.
    let library = unsafe { Library::new(&built) }.map_err(|cause| failed(&cause))?;
    // SAFETY: `loadable_c` defines the symbol with this type.
    let entry = *unsafe { library.get::<Entry>(C_ENTRY) }.map_err(|cause| failed(&cause))?;
    Ok(Box::new(Loaded {
        entry,
        lines,
        _library: library,
    }))
}

/// Follows the number at the start of a check's message.
const AFTER_NUMBER: char = '#';

/// A failure in C leaves only its message. So each starts with its position in a list of lines.
fn with_numbered_checks(lowered: &Lowered) -> (Lowered, Vec<Option<SourceLine>>) {
    let (mut numbered, mut lines) = (lowered.clone(), Vec::new());
    let mut number = |stmt: &Stmt| {
        let StmtKind::Assert(check) = stmt.kind() else {
            return None;
        };
        let message = format!("{}{AFTER_NUMBER}{}", lines.len(), check.message);
        lines.push(stmt.line());
        Some(Stmt::assert(
            check.cond.clone(),
            message,
            check.values.clone(),
        ))
    };
    for PrimFunc { body, .. } in &mut numbered.module.funcs {
        *body = body.replace(&mut number);
    }
    (numbered, lines)
}

type Entry =
    unsafe extern "C" fn(slots: *const u64, result: *mut u64, context: *mut Context) -> c_int;
type Task = unsafe extern "C" fn(
    captures: *const c_void,
    begin: i64,
    end: i64,
    context: *mut Context,
) -> c_int;

/// The C file's `tir_context`, and after it what only this side knows.
#[derive(Clone, Copy)]
#[repr(C)]
struct Context {
    message: *const c_char,
    values: [i64; FAULT_VALUES],
    depth: i64,
    parallel_for: unsafe extern "C" fn(Task, *const c_void, i64, i64, *mut Context) -> c_int,
    threads: usize,
}

struct Loaded {
    entry: Entry,
    lines: Vec<Option<SourceLine>>,
    _library: Library,
}

impl Executable for Loaded {
    unsafe fn run(&self, slots: &[u64], threads: usize) -> Result<u64> {
        let (message, values) = (c"".as_ptr(), [0; FAULT_VALUES]);
        let (mut context, mut result) = (
            Context {
                message,
                values,
                depth: 0,
                parallel_for,
                threads,
            },
            0,
        );
        // SAFETY: the caller vouches for the slots, and the library is still loaded.
        if unsafe { (self.entry)(slots.as_ptr(), &raw mut result, &raw mut context) } == 0 {
            return Ok(result);
        }
        // SAFETY: a failure leaves one of the library's string literals here.
        let message = unsafe { CStr::from_ptr(context.message) }.to_string_lossy();
        let numbered = message.split_once(AFTER_NUMBER).and_then(|(number, rest)| {
            Some((*self.lines.get(number.parse::<usize>().ok()?)?, rest))
        });
        let (line, message) = numbered.unwrap_or((None, &message));
        Err(Error::new(ErrorKind::Fault, Assert::render(message, context.values)).at_line(line))
    }
}

/// A parallel loop in progress.
struct Loop {
    task: Task,
    captures: *const c_void,
    first: i64,
    context: Context,
    /// The earliest range that failed, by its start.
    failure: Mutex<Option<(i64, Context)>>,
}

unsafe extern "C" fn parallel_for(
    task: Task,
    captures: *const c_void,
    begin: i64,
    end: i64,
    context: *mut Context,
) -> c_int {
    // SAFETY: compiled code passes its own context, and waits for this to return.
    let context = unsafe { &mut *context };
    let state = Loop {
        task,
        captures,
        first: begin,
        context: *context,
        failure: Mutex::new(None),
    };
    let mut threads = abi::Context {
        threads: context.threads,
        ..abi::Context::default()
    };
    let count = end.saturating_sub(begin);
    // SAFETY: lowering proved the loop free of races, and `state` outlives every run of `body`.
    unsafe { abi::parallel_for(&raw mut threads, body, (&raw const state).cast(), count) };
    let failure = state
        .failure
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);
    failure.map_or(0, |(_, failed)| {
        *context = failed;
        1
    })
}

unsafe extern "C" fn body(state: *const u64, _: *mut abi::Context, begin: i64, end: i64) -> u32 {
    // SAFETY: `parallel_for` passed a `Loop`, of which only the mutex is ever written.
    let state = unsafe { &*state.cast::<Loop>() };
    let mut context = state.context;
    // SAFETY: these are iterations of the loop that the task and its captures belong to.
    if unsafe {
        (state.task)(
            state.captures,
            state.first + begin,
            state.first + end,
            &raw mut context,
        )
    } == 0
    {
        return 0;
    }
    let mut failure = state.failure.lock().unwrap_or_else(PoisonError::into_inner);
    if failure.is_none_or(|(start, _)| begin < start) {
        *failure = Some((begin, context));
    }
    1
}
