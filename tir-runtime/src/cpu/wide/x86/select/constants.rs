//! Selects constants: immediates, and reads of the pool.

use iced_x86::Code;

use super::{Selector, x};
use crate::cpu::ssa::Value;
use crate::cpu::wide::isa::InstructionSet;
use crate::cpu::wide::mir::{Arg, Reg, Width};

pub(super) fn imm8(value: impl Into<i64>) -> Arg {
    Arg::Immediate(Width::Int8, value.into())
}

/// An immediate that is extended to 64 bits.
pub(super) fn imm32(value: i32) -> Arg {
    Arg::Immediate(Width::Int32, value.into())
}

impl Selector<'_> {
    pub(super) fn constant(&mut self, value: Value) -> Reg {
        let width = self.width(self.ty(value));
        match (width, self.function.int(value)) {
            (Width::Int64, Some(number)) => self.word(number),
            (Width::Mask, _) => {
                let lanes = self.function.constant_bytes(value).unwrap_or_default();
                self.mask_constant(
                    lanes
                        .iter()
                        .rev()
                        .fold(0, |bits, &lane| bits << 1 | u64::from(lane)),
                )
            }
            _ => self.pattern(
                &self.function.constant_bytes(value).unwrap_or_default(),
                width,
            ),
        }
    }

    pub(super) fn mask_constant(&mut self, bits: u64) -> Reg {
        let constant = self.body.constant(&bits.to_le_bytes(), Width::Mask);
        self.write(
            self.isa.moves(Width::Mask).load,
            Width::Mask,
            &[Arg::Constant(constant)],
        )
    }

    /// A register filled with `pattern`.
    pub(super) fn pattern(&mut self, pattern: &[u8], width: Width) -> Reg {
        if pattern.iter().all(|&byte| byte == 0) {
            return self.vector(x::XORPS, width, &[Arg::Again, Arg::Again]);
        }
        let constant = self.pooled(pattern, width);
        self.write(self.isa.moves(width).load, width, &[constant])
    }

    /// A memory operand filled with `pattern`.
    pub(super) fn pooled(&mut self, pattern: &[u8], width: Width) -> Arg {
        Arg::Constant(self.body.constant(pattern, width))
    }

    /// A scalar integer as an immediate, if it is a constant that fits one.
    pub(super) fn immediate(&self, value: Value) -> Option<Arg> {
        self.function
            .int(value)
            .and_then(|value| i32::try_from(value).ok())
            .map(imm32)
    }

    /// Unlike the usual `xor` for zero, this leaves the flags alone.
    pub(super) fn word(&mut self, value: i64) -> Reg {
        match i32::try_from(value) {
            Ok(small) => self.write(Code::Mov_rm64_imm32, Width::Int64, &[imm32(small)]),
            Err(_) => self.write(
                Code::Mov_r64_imm64,
                Width::Int64,
                &[Arg::Immediate(Width::Int64, value)],
            ),
        }
    }
}
