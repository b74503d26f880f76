//! Compiled functions.

mod check;
mod dense;
mod direct;
mod indirect;
mod staged;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tir_core::ext::*;
use tir_core::ir::{LoopKind, Module, Number, PrimFunc, Stmt, verify};
use tir_core::lower::Layout;
use tir_core::schedule::Schedule;
use tir_core::{ErrorKind, Result, error, internal};

pub(crate) use self::check::{Checker, Slots};
pub(crate) use self::dense::Dense;
use self::direct::Direct;
pub(crate) use self::direct::Shortcut;
pub use self::direct::{call_directly, out_of_line};
use self::staged::Staged;
use crate::abi::Executable;
use crate::cache::Cache;
use crate::target::Backend;
use crate::threads::Threads;
use crate::{Argument, Target};

/// The most layouts besides the dense one that a kernel keeps code for.
const STRIDED_VARIANTS: usize = 16;

/// What can be compiled: a module, a function of one, or a schedule.
pub trait Program: sealed::Sealed {
    /// The module, and the name of the function to call.
    #[doc(hidden)]
    fn entry(&self) -> Result<(Module, String)>;
}

mod sealed {
    use super::{Module, PrimFunc, Schedule};

    pub trait Sealed {}
    impl Sealed for Module {}
    impl Sealed for PrimFunc {}
    impl Sealed for Schedule {}
    impl Sealed for (&Module, &str) {}
    impl<P: Sealed + ?Sized> Sealed for &P {}
}

/// Its only public function, or else `main`.
impl Program for Module {
    fn entry(&self) -> Result<(Module, String)> {
        Ok((self.clone(), Module::entry(self)?.name.clone()))
    }
}

impl Program for PrimFunc {
    fn entry(&self) -> Result<(Module, String)> {
        Ok((self.into(), self.name.clone()))
    }
}

/// The function that it works on.
impl Program for Schedule {
    fn entry(&self) -> Result<(Module, String)> {
        Ok((self.module().clone(), self.func()?.name.clone()))
    }
}

/// The function with that name.
impl Program for (&Module, &str) {
    fn entry(&self) -> Result<(Module, String)> {
        Ok((self.0.clone(), self.1.into()))
    }
}

impl<P: Program + ?Sized> Program for &P {
    fn entry(&self) -> Result<(Module, String)> {
        P::entry(self)
    }
}

/// A compiled function, whose arguments are checked at each call.
///
/// It is cheap to clone and safe to call from many threads at once. Its code is freed with the last clone.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Argument, Kernel, Target};
///
/// let module = tir::syntax::parse(
///     "fn scale<N>(factor: f32, x: &mut Buffer<f32, N>) { for i in 0..N { x[i] *= factor; } }",
/// )?;
/// let kernel = Kernel::compile(&module, Target::host())?;
/// let mut x = [1.0_f32, 2.0];
/// kernel.call(&mut [Argument::scalar(3.0_f32), Argument::output(&mut x)])?;
/// assert_eq!(x, [3.0, 6.0]);
/// # Ok::<(), tir::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    /// What runs at each call.
    pub module: Module,
    pub checker: Checker,
    pub target: Target,
    /// For dense arguments. The interpreter has none, nor has a function that is `staged`.
    pub code: Option<Box<dyn Executable>>,
    staged: Option<Staged>,
    /// The way into `code` for typed calls, if it has one.
    direct: Option<Direct>,
    threads: Threads,
    /// Compiled when first needed; `None` where the function needs dense arguments.
    strided: Cache<Vec<Layout>, Option<Arc<dyn Executable>>>,
}

impl Kernel {
    /// Compiles `program` as it stands, with no automatic schedule.
    pub fn compile(program: &(impl Program + ?Sized), target: Target) -> Result<Self> {
        let (module, entry) = program.entry()?;
        Self::build(module, &entry, target)
    }

    fn build(module: Module, entry: &str, target: Target) -> Result<Self> {
        target.check_available()?;
        verify(&module)?;
        let func = module.func(entry)?;
        if module.is_open(func) {
            let unbound = error!(
                Compile,
                "`{entry}` has type parameters or constants that are not bound"
            );
            return Err(unbound.with_help("bind them with `Module::instantiate`"));
        }
        let Some(hoisted) = target.hoist_constants(&module, entry) else {
            return Self::build_whole(module, entry, target);
        };
        let checker = Checker::new(func);
        let staged = match Staged::new(&module, entry, hoisted, target) {
            Ok(staged) => staged,
            Err(cause) if cause.kind() == ErrorKind::Environment => return Err(cause),
            Err(cause) => {
                let whole = Self::build_whole(module, entry, target)?;
                internal::report(
                    format_args!("`{entry}` prepares its constants at each call"),
                    cause,
                );
                return Ok(whole);
            }
        };
        Ok(Self(Arc::new(Compiled {
            module: staged.rest.0.module.clone(),
            checker,
            target,
            code: None,
            staged: Some(staged),
            direct: None,
            threads: Threads::new(1, false),
            strided: Cache::new(0),
        })))
    }

    /// All of `entry`, which is verified, whether or not it has constants.
    fn build_whole(module: Module, entry: &str, target: Target) -> Result<Self> {
        let func = module.func(entry)?;
        let code = match target.backend {
            Backend::Interpreter => None,
            _ => Some(target.build(&module, entry, &[])?),
        };
        let (checker, strided) = (Checker::new(func), Cache::new(STRIDED_VARIANTS));
        let is_parallel = |stmt: &Stmt| {
            stmt.as_loop()
                .is_some_and(|it| it.kind == LoopKind::Parallel)
        };
        let threads = Threads::new(
            target.threads,
            module.funcs.iter().any(|it| it.body.any(is_parallel)),
        );
        let direct = (code.as_ref())
            .and_then(|code| Direct::new(func, code.machine_code()?, threads.clone()));
        Ok(Self(Arc::new(Compiled {
            module,
            checker,
            target,
            code,
            staged: None,
            direct,
            threads,
            strided,
        })))
    }

    /// Runs it on `args`, one for each parameter, and gives its result if it has one.
    ///
    /// Arguments with unusual strides make it compile again for those, once.
    #[inline]
    pub fn call(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        (self.dispatch(args)).map_err(|error| self.stopped(error))
    }

    #[inline]
    fn dispatch(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        #[cfg(feature = "cuda")]
        if args.iter().any(Argument::is_on_device) {
            return crate::cuda::call(self, args);
        }
        let Compiled { checker, code, .. } = &*self.0;
        let mut slots = Slots::new();
        let all_dense = checker.check(args, &mut slots)?;
        match code {
            // SAFETY: the arguments were just checked, and are as dense as this code expects.
            Some(code) if all_dense => unsafe { self.run(&**code, &slots) },
            Some(_) => self.call_strided(args, &slots),
            // SAFETY: the arguments were just checked.
            None if let Some(staged) = &self.0.staged => unsafe {
                staged.call(args, &mut slots, all_dense)
            },
            None => self.interpret(args),
        }
    }

    /// How long `calls` calls on `args` take, one after another.
    ///
    /// A GPU is timed by its own clock, on copies of host arrays that are made first and not brought back.
    pub fn time(&self, args: &mut [Argument], calls: u32) -> Result<Duration> {
        #[cfg(feature = "cuda")]
        if self.0.target.machine().device == tir_core::Device::Cuda {
            return crate::cuda::time(self, args, calls);
        }
        let start = Instant::now();
        (0..calls).try_for_each(|_| self.call(args).map(drop))?;
        Ok(start.elapsed())
    }

    /// # Safety
    /// As for [`Executable::run`].
    #[inline]
    unsafe fn run(&self, code: &dyn Executable, slots: &Slots) -> Result<Option<Number>> {
        let slots = bytemuck::cast_slice(slots);
        // SAFETY: the caller's promise.
        let bits = (self.0.threads).run(|threads| unsafe { code.run(slots, threads) })?;
        Ok(self
            .func()
            .ret
            .map(|ty| Number::from_bits(bits & u64::MAX >> (64 - ty.bits()), ty)))
    }

    fn call_strided(&self, args: &mut [Argument], slots: &Slots) -> Result<Option<Number>> {
        let Compiled {
            module,
            target,
            strided,
            ..
        } = &*self.0;
        let layouts: Vec<Layout> = check::arrays(args).map(|array| array.layout).collect();
        let code = strided.get_or_insert_with(&layouts, || {
            let code = (target.takes_strides())
                .then(|| target.build(module, &self.func().name, &layouts))?;
            code.ok().map(Arc::from)
        });
        match code {
            // SAFETY: the caller checked the arguments, and this code was lowered for their layouts.
            Some(code) => unsafe { self.run(&*code, slots) },
            None => self.call_on_copies(args),
        }
    }

    /// The function that it was compiled from.
    pub fn func(&self) -> &PrimFunc {
        &self.0.checker.func
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.0.target
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<_> = self
            .func()
            .params
            .iter()
            .map(|param| param.name())
            .collect();
        write!(
            f,
            "Kernel({}({}) for {})",
            self.func().name,
            params.join(", "),
            self.target()
        )
    }
}
