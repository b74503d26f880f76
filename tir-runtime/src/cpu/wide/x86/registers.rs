//! The registers, and how a calling convention divides them.

use std::ops::Range;

use iced_x86::Register;
use regalloc2::PReg;

use crate::cpu::wide::isa::Registers;
use crate::cpu::wide::mir::{GENERAL, MASK, VECTOR, Width};

pub(super) const RAX: PReg = PReg::new(0, GENERAL);
pub(super) const RDX: PReg = PReg::new(2, GENERAL);

/// Registers, by their numbers in an encoding. No mask register is preserved.
pub(super) struct Convention {
    arguments: [usize; 2],
    volatile: &'static [usize],
    preserved: &'static [usize],
    /// Those whose first 128 bits are.
    preserved_vectors: Range<usize>,
}

pub(super) const SYSTEM_V: Convention = Convention {
    // `rdi` and `rsi`.
    arguments: [7, 6],
    volatile: &[0, 1, 2, 6, 7, 8, 9, 10, 11],
    preserved: &[3, 5, 12, 13, 14, 15],
    preserved_vectors: 0..0,
};

const WINDOWS: Convention = Convention {
    // `rcx` and `rdx`.
    arguments: [1, 2],
    volatile: &[0, 1, 2, 8, 9, 10, 11],
    preserved: &[3, 5, 6, 7, 12, 13, 14, 15],
    preserved_vectors: 6..16,
};

/// The one by which Rust and Cranelift's code call a nest on this platform.
pub(super) const NATIVE: Convention = if cfg!(windows) { WINDOWS } else { SYSTEM_V };

impl Convention {
    pub fn registers(&self, vector_registers: usize) -> Registers {
        let general = |&number: &usize| PReg::new(number, GENERAL);
        let vectors = |are_preserved: bool| {
            (0..vector_registers)
                .filter(move |number| self.preserved_vectors.contains(number) == are_preserved)
                .map(|number| PReg::new(number, VECTOR))
        };
        // `k0` cannot mask an instruction.
        let masks = (1..8).map(|number| PReg::new(number, MASK));
        let volatile = self.volatile.iter().map(general).chain(masks);
        Registers {
            volatile: volatile.chain(vectors(false)).collect(),
            preserved: self
                .preserved
                .iter()
                .map(general)
                .chain(vectors(true))
                .collect(),
            arguments: self.arguments.each_ref().map(general),
        }
    }
}

/// iced's name for `width` of `reg`.
pub(super) fn register(reg: PReg, width: Width) -> Register {
    let number = reg.hw_enc() as u32;
    match width {
        // iced lists `ah` to `bh` in between.
        Width::Int8 if number >= 4 => Register::SPL + (number - 4),
        Width::Int8 => Register::AL + number,
        Width::Int16 => Register::AX + number,
        Width::Int32 => Register::EAX + number,
        Width::Int64 => Register::RAX + number,
        Width::Mask => Register::K0 + number,
        Width::Vec128 => Register::XMM0 + number,
        Width::Vec256 => Register::YMM0 + number,
        Width::Vec512 => Register::ZMM0 + number,
    }
}
