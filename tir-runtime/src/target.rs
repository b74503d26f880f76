//! What to compile for.

use std::fmt;
use std::sync::LazyLock;

use tir_core::{Machine, Result, ensure};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Isa {
    /// Cranelift alone, with what every CPU of this architecture that it supports has.
    Baseline,
    /// Cranelift alone, with what this CPU has.
    Cranelift,
    Avx2,
    Avx512,
}

/// What the CPU that runs this process has.
#[derive(Clone, Copy)]
struct Host {
    isa: Isa,
    fma: bool,
    vnni: bool,
    bf16: bool,
    /// First- and second-level data cache for each core, where the CPU says.
    caches: Option<(usize, usize)>,
}

static HOST: LazyLock<Host> = LazyLock::new(Host::detect);
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));

impl Host {
    #[cfg(target_arch = "x86_64")]
    fn detect() -> Self {
        macro_rules! has {
            ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
        }
        let avx2 = has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt");
        let isa = match avx2 {
            true if has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd") => Isa::Avx512,
            true => Isa::Avx2,
            false => Isa::Cranelift,
        };
        let cpuid = raw_cpuid::CpuId::new();
        let cache = |level| {
            let mut all = cpuid.get_cache_parameters()?;
            let cache = all.find(|cache| {
                cache.level() == level && cache.cache_type() != raw_cpuid::CacheType::Instruction
            })?;
            Some(
                cache.associativity()
                    * cache.physical_line_partitions()
                    * cache.coherency_line_size()
                    * cache.sets(),
            )
        };
        Self {
            isa,
            fma: has!("fma"),
            vnni: has!("avx512vnni"),
            bf16: has!("avx512bf16"),
            caches: cache(1).zip(cache(2)),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn detect() -> Self {
        Self {
            isa: Isa::Cranelift,
            fma: cfg!(target_arch = "aarch64"),
            vnni: false,
            bf16: false,
            caches: None,
        }
    }
}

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
        Self::new(Backend::Cpu(HOST.isa))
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
                isa <= HOST.isa,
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

    /// Its vector width, registers and caches, from which a schedule can take its tile sizes.
    pub fn machine(&self) -> Machine {
        let isa = match self.backend {
            Backend::Cpu(isa) => isa,
            Backend::Interpreter => HOST.isa,
            #[cfg(feature = "c")]
            Backend::C => HOST.isa,
            #[cfg(feature = "cuda")]
            Backend::Cuda(capability) => {
                let mut machine = Machine::cuda();
                machine.compute_capability = capability;
                return machine;
            }
        };
        let mut machine = Machine::cpu(match isa {
            Isa::Baseline | Isa::Cranelift => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        });
        machine.fma |= isa == Isa::Cranelift && HOST.fma;
        machine.dot_u8_i8 = isa == Isa::Avx512 && HOST.vnni;
        machine.dot_bf16 = isa == Isa::Avx512 && HOST.bf16;
        if cfg!(target_arch = "aarch64") {
            machine.vector_registers = 32;
        }
        if let Some(caches) = HOST.caches {
            (machine.l1_bytes, machine.l2_bytes) = caches;
        }
        machine.threads = self.threads;
        machine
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
        f.write_str(match self.backend {
            Backend::Interpreter => "interp",
            Backend::Cpu(Isa::Baseline) => "baseline",
            Backend::Cpu(Isa::Cranelift) => "cranelift",
            Backend::Cpu(Isa::Avx2) => "avx2",
            Backend::Cpu(Isa::Avx512) => "avx512",
            #[cfg(feature = "c")]
            Backend::C => "c",
            #[cfg(feature = "cuda")]
            Backend::Cuda(_) => "cuda",
        })
    }
}
