//! The registers, and how a calling convention divides them.

use iced_x86::Register;
use regalloc2::PReg;

use crate::cpu::wide::isa::Registers;
use crate::cpu::wide::mir::{GENERAL, MASK, VECTOR, Width};

pub(super) const RAX: PReg = PReg::new(0, GENERAL);
pub(super) const RDX: PReg = PReg::new(2, GENERAL);

/// General registers, by their numbers in an encoding. No vector or mask register is preserved.
pub(super) struct Convention {
    arguments: [usize; 2],
    volatile: &'static [usize],
    preserved: &'static [usize],
}

const SYSTEM_V: Convention = Convention {
    // `rdi` and `rsi`.
    arguments: [7, 6],
    volatile: &[0, 1, 2, 6, 7, 8, 9, 10, 11],
    preserved: &[3, 5, 12, 13, 14, 15],
};

impl Convention {
    /// The one by which Cranelift's code calls a nest on this platform, if the tier has it.
    pub const NATIVE: Option<&Self> = if cfg!(all(target_arch = "x86_64", not(windows))) {
        Some(&SYSTEM_V)
    } else {
        None
    };

    pub fn registers(&self, vector_registers: usize) -> Registers {
        let general = |&number: &usize| PReg::new(number, GENERAL);
        // `k0` cannot mask an instruction.
        let masks = (1..8).map(|number| PReg::new(number, MASK));
        let vectors = (0..vector_registers).map(|number| PReg::new(number, VECTOR));
        Registers {
            volatile: (self
                .volatile
                .iter()
                .map(general)
                .chain(masks)
                .chain(vectors))
            .collect(),
            preserved: self.preserved.iter().map(general).collect(),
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
