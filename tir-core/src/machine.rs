//! What schedules and lowering know about the machine: sizes and abilities, never instructions.

/// The family of back end that will consume a lowered program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Machine code or C for a CPU.
    Cpu,
    /// CUDA C for an NVIDIA GPU.
    Cuda,
}

/// The registers, caches and abilities of a machine.
///
/// `Target::machine` gives that of a target, from which a schedule can take its tile sizes.
///
/// ```
/// # use tir_core as tir;
/// use tir::{Machine, ir::Scalar};
///
/// assert_eq!(Machine::cpu(32).lanes(Scalar::F32), 8);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Machine {
    /// CPU or GPU.
    pub device: Device,
    /// Bytes in one vector register.
    pub vector_bytes: usize,
    /// Vector registers that a loop can keep values in.
    pub vector_registers: usize,
    /// Whether `a * b + c` is one instruction.
    pub fma: bool,
    /// Whether a `u8`×`i8` dot product is one instruction.
    pub dot_u8_i8: bool,
    /// Whether an `i8`×`i8` dot product is one instruction, and a `u8`×`u8` one.
    pub dot_i8_i8: bool,
    /// Whether a `bf16` dot product is one instruction.
    pub dot_bf16: bool,
    /// Bytes of first-level data cache for each core.
    pub l1_bytes: usize,
    /// Bytes of second-level cache for each core.
    pub l2_bytes: usize,
    /// Threads that a parallel loop runs on.
    pub threads: usize,
    /// A GPU's compute capability, such as 80 for 8.0. Zero on a CPU.
    pub compute_capability: u32,
}

impl Machine {
    /// A CPU with vectors of `vector_bytes`, and what such a CPU usually has besides.
    pub fn cpu(vector_bytes: usize) -> Self {
        Self {
            device: Device::Cpu,
            vector_bytes,
            vector_registers: if vector_bytes >= 64 { 32 } else { 16 },
            fma: vector_bytes >= 32,
            dot_u8_i8: false,
            dot_i8_i8: false,
            dot_bf16: false,
            l1_bytes: 32 << 10,
            l2_bytes: if vector_bytes >= 64 {
                1 << 20
            } else {
                512 << 10
            },
            threads: 1,
            compute_capability: 0,
        }
    }

    /// An NVIDIA GPU.
    pub fn cuda() -> Self {
        Self {
            device: Device::Cuda,
            fma: true,
            compute_capability: 80,
            ..Self::cpu(16)
        }
    }

    /// Refuses figures that no machine has.
    pub(crate) fn check(&self) -> crate::Result<()> {
        let figures = [
            ("vector_bytes", self.vector_bytes, 1 << 10),
            ("vector_registers", self.vector_registers, 1 << 10),
            ("l1_bytes", self.l1_bytes, 1 << 30),
            ("l2_bytes", self.l2_bytes, 1 << 30),
            ("threads", self.threads, 1 << 20),
        ];
        for (name, value, most) in figures {
            crate::ensure!(
                (1..=most).contains(&value),
                Invalid,
                "the machine's `{name}` is {value}, but must be from 1 to {most}"
            );
        }
        Ok(())
    }

    /// The most shared memory that a GPU gives one block.
    pub(crate) fn shared_bytes(&self) -> i64 {
        let kibibytes = match self.compute_capability {
            90 | 100 | 103 | 110 => 227,
            80 | 87 => 163,
            80.. => 99,
            75 => 64,
            _ => 48,
        };
        kibibytes << 10
    }

    /// Whether its vectors are Arm's, which are short and many.
    pub(crate) fn is_neon(&self) -> bool {
        self.vector_bytes == 16 && self.vector_registers >= 32
    }

    /// Whether one instruction adds the products of pairs of `i16`.
    pub(crate) fn dot_i16(&self) -> bool {
        !self.is_neon()
    }

    /// Whether one instruction adds four products of some kind of bytes to a sum.
    pub(crate) fn dot_bytes(&self) -> bool {
        self.dot_u8_i8 || self.dot_i8_i8
    }

    /// Whether a store under a mask is as quick as any other, and one instruction packs the chosen lanes.
    pub(crate) fn has_mask_registers(&self) -> bool {
        self.vector_bytes >= 64
    }

    /// Whether a few instructions pack the chosen lanes of a register.
    pub(crate) fn packs_lanes(&self) -> bool {
        self.vector_bytes >= 32
    }

    /// How many elements of `ty` fill a vector register.
    pub fn lanes(&self, ty: crate::ir::Scalar) -> i64 {
        (self.vector_bytes / ty.bytes()).max(1) as i64
    }
}
