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

/// The extensions that CPU code may use. Code generators ask this, never the width of a vector.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Features {
    /// A multiplication and an addition in one instruction.
    pub fma: bool,
    /// AVX2, with FMA, F16C, BMI1, BMI2 and LZCNT.
    pub avx2: bool,
    /// The F, VL, BW, DQ and CD parts of AVX-512, with all of `avx2`.
    pub avx512: bool,
    /// Dot products of bytes and of words: AVX-512's, or without `avx512`, AVX-VNNI.
    pub vnni: bool,
    /// AVX-512's dot products of `bf16`.
    pub bf16: bool,
    /// AVX-512's permutations of bytes across a whole register.
    pub vbmi: bool,
    /// AVX-512's counts of the ones in lanes of any size.
    pub popcount: bool,
}

impl Isa {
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
        }
    }
}

/// What the CPU that runs this process has.
#[derive(Clone, Copy)]
struct Host {
    features: Features,
    /// First- and second-level data cache for each core, where the CPU says.
    caches: Option<(usize, usize)>,
}

static HOST: LazyLock<Host> = LazyLock::new(Host::detect);
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));

impl Host {
    /// The widest that it can run.
    fn isa(&self) -> Isa {
        match self.features {
            Features { avx512: true, .. } => Isa::Avx512,
            Features { avx2: true, .. } => Isa::Avx2,
            _ => Isa::Cranelift,
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn detect() -> Self {
        macro_rules! has {
            ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
        }
        let avx2 = has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt");
        let avx512 = avx2 && has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd");
        let features = Features {
            fma: has!("fma"),
            avx2,
            avx512,
            vnni: if avx512 {
                has!("avx512vnni")
            } else {
                avx2 && has!("avxvnni")
            },
            popcount: has!("avx512vpopcntdq", "avx512bitalg"),
            bf16: has!("avx512bf16"),
            vbmi: has!("avx512vbmi"),
        };
        Self {
            features,
            caches: data_cache(1).zip(data_cache(2)),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn detect() -> Self {
        Self {
            features: Features {
                fma: cfg!(target_arch = "aarch64"),
                ..Features::default()
            },
            caches: None,
        }
    }
}

/// The bytes in this CPU's data cache of `level`, if it lists its caches.
#[cfg(target_arch = "x86_64")]
fn data_cache(level: u32) -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    // Intel and AMD each list them at a leaf of their own, in the same form. The other leaf is
    // empty, or past the last of its range.
    const LEAVES: [u32; 2] = [4, 0x8000_001d];
    const MOST_CACHES: u32 = 16;
    let is_there = |leaf: &u32| *leaf <= __cpuid(leaf & 0x8000_0000).eax;
    LEAVES.into_iter().filter(is_there).find_map(|leaf| {
        let caches = (0..MOST_CACHES).map(|nth| __cpuid_count(leaf, nth));
        listed_cache(caches.map(|cache| [cache.eax, cache.ebx, cache.ecx]), level)
    })
}

/// The bytes in the data cache of `level`, from what `cpuid` says of each cache in turn.
#[cfg(target_arch = "x86_64")]
fn listed_cache(caches: impl Iterator<Item = [u32; 3]>, level: u32) -> Option<usize> {
    const END: u32 = 0;
    const INSTRUCTIONS: u32 = 2;
    let [_, shape, sets] = caches
        .take_while(|[kind, ..]| kind & 31 != END)
        .find(|[kind, ..]| kind & 31 != INSTRUCTIONS && (kind >> 5) & 7 == level)?;
    let (ways, partitions, line) = (shape >> 22, (shape >> 12) & 0x3ff, shape & 0xfff);
    // Each field holds one less than its count.
    [ways, partitions, line, sets]
        .into_iter()
        .try_fold(1, |bytes: usize, field| {
            bytes.checked_mul(field as usize + 1)
        })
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
        Self::new(Backend::Cpu(HOST.isa()))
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
                isa <= HOST.isa(),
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
            _ => HOST.isa().features(),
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
        let features = self.features();
        let (vector_bytes, vector_registers) = match features {
            Features { avx512: true, .. } => (64, 32),
            Features { avx2: true, .. } => (32, 16),
            _ if cfg!(target_arch = "aarch64") => (16, 32),
            _ => (16, 16),
        };
        let mut machine = Machine::cpu(vector_bytes);
        machine.vector_registers = vector_registers;
        machine.fma = features.fma;
        machine.dot_u8_i8 = features.vnni;
        machine.dot_bf16 = features.bf16;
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
            #[cfg(feature = "c")]
            Backend::C => "c",
            #[cfg(feature = "cuda")]
            Backend::Cuda(_) => "cuda",
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::listed_cache;

    #[test]
    fn sizes_come_from_the_list_of_caches() {
        let caches = [
            // 32 KiB of instructions, 48 KiB of data, and 512 KiB of both.
            [0x122, 0x01c0_003f, 63],
            [0x121, 0x02c0_003f, 63],
            [0x143, 0x01c0_003f, 1023],
            // The end, and what is past it.
            [0, 0, 0],
            [0x163, 0x03c0_003f, 32767],
        ];
        let sizes = [1, 2, 3].map(|level| listed_cache(caches.into_iter(), level));
        assert_eq!(sizes, [Some(48 << 10), Some(512 << 10), None]);
    }
}
