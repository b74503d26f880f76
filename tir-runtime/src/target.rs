//! What to compile for.

use std::fmt;
use std::sync::LazyLock;

use tir_core::{Machine, Result, ensure};

use crate::host::{Features, HOST};

/// A back end, with the options that it compiles and runs under.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::Target;
///
/// let repeatable = Target::host().with_threads(1).with_strict_math(true);
/// assert_eq!(repeatable.machine().threads, 1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub(crate) backend: Backend,
    /// The most threads that a parallel loop uses.
    pub(crate) threads: usize,
    pub(crate) strict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    Interpreter,
    Cpu(Isa),
    #[cfg(feature = "c")]
    C,
    /// With the compute capability.
    #[cfg(feature = "cuda")]
    Cuda(u32),
}

/// The instructions that CPU code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Isa {
    /// Cranelift alone, with what every CPU of this architecture that it supports has.
    Baseline,
    /// Cranelift alone, with what this CPU has.
    Cranelift,
    Avx2,
    Avx512,
    Neon,
}

impl Isa {
    /// The widest that this CPU can run.
    fn widest() -> Self {
        let mut all = [Self::Avx512, Self::Avx2, Self::Neon].into_iter();
        all.find(|isa| isa.runs_here()).unwrap_or(Self::Cranelift)
    }

    fn runs_here(self) -> bool {
        match self {
            Self::Baseline | Self::Cranelift => true,
            Self::Avx2 => HOST.features.avx2,
            Self::Avx512 => HOST.features.avx512,
            Self::Neon => HOST.features.neon,
        }
    }

    /// What it requires, and those of its optional extensions that this CPU has.
    fn features(self) -> Features {
        let (none, host) = (Features::default(), HOST.features);
        let avx2 = Features {
            fma: true,
            avx2: true,
            ..none
        };
        match self {
            Self::Baseline => none,
            Self::Cranelift => Features {
                fma: host.fma,
                ..none
            },
            // On a CPU with AVX-512 it stands for older ones, most of which have no dot products.
            Self::Avx2 => Features {
                vnni: host.vnni && !host.avx512,
                ..avx2
            },
            Self::Avx512 => Features {
                avx512: true,
                vnni: host.vnni,
                bf16: host.bf16,
                vbmi: host.vbmi,
                popcount: host.popcount,
                ..avx2
            },
            Self::Neon if host.neon => host,
            Self::Neon => Features::NEON,
        }
    }
}

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));

impl Target {
    pub(crate) fn new(backend: Backend) -> Self {
        Self {
            backend,
            threads: *CORES,
            strict: false,
        }
    }

    /// This CPU, with the widest vectors that it has.
    pub fn host() -> Self {
        Self::new(Backend::Cpu(Isa::widest()))
    }

    /// The interpreter, which is slow and defines what a program means.
    pub fn interpreter() -> Self {
        Self::new(Backend::Interpreter)
    }

    /// This CPU through Cranelift alone, with 128-bit vectors.
    pub fn cranelift() -> Self {
        Self::new(Backend::Cpu(Isa::Cranelift))
    }

    /// Cranelift alone, without optional instructions such as AVX and FMA.
    pub fn baseline() -> Self {
        Self::new(Backend::Cpu(Isa::Baseline))
    }

    /// An x86-64 CPU with AVX2 and FMA. Compiling fails if this one lacks them.
    pub fn avx2() -> Self {
        Self::new(Backend::Cpu(Isa::Avx2))
    }

    /// An x86-64 CPU with AVX-512. Compiling fails if this one lacks it.
    pub fn avx512() -> Self {
        Self::new(Backend::Cpu(Isa::Avx512))
    }

    /// An AArch64 CPU, with the dot products that this one has. Compiling fails on any other.
    pub fn neon() -> Self {
        Self::new(Backend::Cpu(Isa::Neon))
    }

    /// Runs parallel loops on at most `threads` threads, the calling one included.
    ///
    /// The default is one for each core. The others come from the caller's `rayon` pool, whose size
    /// is a limit too.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self {
            threads: threads.clamp(1, 1 << 12),
            ..self
        }
    }

    /// With `true`, never fuses `a * b + c`, so that one schedule gives the same bits on every CPU.
    #[must_use]
    pub fn with_strict_math(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Fails, saying what is missing, unless kernels for this target can run here.
    pub fn check_available(&self) -> Result<()> {
        match self.backend {
            Backend::Interpreter => {}
            Backend::Cpu(isa) => ensure!(
                isa.runs_here(),
                Environment,
                "this CPU cannot run code for the target `{self}`"
            ),
            #[cfg(feature = "c")]
            Backend::C => crate::c::available()?,
            #[cfg(feature = "cuda")]
            Backend::Cuda(_) => crate::cuda::available()?,
        }
        Ok(())
    }

    /// The extensions that its code for the CPU may use.
    pub(crate) fn features(&self) -> Features {
        match self.backend {
            Backend::Cpu(isa) => isa.features(),
            _ => Isa::widest().features(),
        }
    }

    /// Its vector width, registers and caches, from which a schedule can take its tile sizes.
    pub fn machine(&self) -> Machine {
        #[cfg(feature = "cuda")]
        if let Backend::Cuda(capability) = self.backend {
            let mut machine = Machine::cuda();
            machine.compute_capability = capability;
            return machine;
        }
        self.features().machine(self.threads)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::host()
    }
}

/// The back end's name, such as `avx2`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Target {
    pub(crate) fn name(&self) -> &'static str {
        match self.backend {
            Backend::Interpreter => "interp",
            Backend::Cpu(Isa::Baseline) => "baseline",
            Backend::Cpu(Isa::Cranelift) => "cranelift",
            Backend::Cpu(Isa::Avx2) => "avx2",
            Backend::Cpu(Isa::Avx512) => "avx512",
            Backend::Cpu(Isa::Neon) => "neon",
            #[cfg(feature = "c")]
            Backend::C => "c",
            #[cfg(feature = "cuda")]
            Backend::Cuda(_) => "cuda",
        }
    }
}
