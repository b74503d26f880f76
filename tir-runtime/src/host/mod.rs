//! What the CPU that runs this process has.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(any(test, all(target_arch = "aarch64", not(target_vendor = "apple"))))]
mod sysfs;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use tir_core::Machine;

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
    /// Products of `bf16`: AVX-512's, or Arm's.
    pub bf16: bool,
    /// AVX-512's permutations of bytes across a whole register.
    pub vbmi: bool,
    /// AVX-512's counts of the ones in lanes of any size.
    pub popcount: bool,
    /// The vectors that every AArch64 CPU has.
    pub neon: bool,
    /// Arm's dot products of bytes of one sign, and of mixed signs.
    pub dotprod: bool,
    pub i8mm: bool,
}

impl Features {
    pub const NEON: Self = Self {
        fma: true,
        avx2: false,
        avx512: false,
        vnni: false,
        bf16: false,
        vbmi: false,
        popcount: false,
        neon: true,
        dotprod: false,
        i8mm: false,
    };

    /// A CPU that has them, and the caches of this one.
    pub fn machine(self, threads: usize) -> Machine {
        let (vector_bytes, vector_registers) = match self {
            Self { avx512: true, .. } => (64, 32),
            Self { avx2: true, .. } => (32, 16),
            Self { neon: true, .. } => (16, 32),
            _ => (16, 16),
        };
        let mut machine = Machine::cpu(vector_bytes);
        machine.vector_registers = vector_registers;
        machine.fma = self.fma;
        machine.dot_u8_i8 = self.vnni || self.i8mm;
        machine.dot_i8_i8 = self.dotprod;
        machine.dot_bf16 = self.bf16;
        if let Some(caches) = HOST.caches {
            (machine.l1_bytes, machine.l2_bytes) = caches;
        }
        machine.threads = threads;
        machine
    }
}

#[derive(Default)]
pub(crate) struct Host {
    pub features: Features,
    /// First- and second-level data cache for each core, where they are known.
    caches: Option<(usize, usize)>,
}

pub(crate) static HOST: LazyLock<Host> = LazyLock::new(|| {
    cfg_select! {
        target_arch = "x86_64" => {
            Host { features: x86::features(), caches: x86::data_cache(1).zip(x86::data_cache(2)) }
        }
        target_arch = "aarch64" => {
            Host { features: arm::features(), caches: arm::data_cache(1).zip(arm::data_cache(2)) }
        }
        _ => { Host::default() }
    }
});
