//! Selects constants: immediates, and reads of the pool.

use iced_x86::Code;

use super::{Selector, x};
use crate::cpu::ssa::Value;
use crate::cpu::wide::isa::InstructionSet;
use crate::cpu::wide::mir::{Arg, Reg, Width};

pub(super) fn imm8(value: impl Into<i64>) -> Arg {
    Arg::Byte(value.into())
}

impl Selector<'_> {
    pub(super) fn constant(&mut self, value: Value) -> Reg {
        let width = self.width(self.ty(value));
        match (width, self.function.int(value)) {
            (Width::Int64, Some(number)) if self.bits(value) == Width::Int32 => {
                self.word((number as u32).into())
            }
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
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        let number = self.function.int(value)?;
        match self.bits(value) {
            Width::Int32 => Some(number as i32),
            _ => number.try_into().ok(),
        }
    }

    /// Unlike the usual `xor` for zero, this leaves the flags alone.
    pub(super) fn word(&mut self, value: i64) -> Reg {
        let number = Arg::Immediate(value);
        let (code, width, source) = match (u32::try_from(value), i32::try_from(value)) {
            (Ok(_), _) => (Code::Mov_r32_imm32, Width::Int32, number),
            (_, Ok(_)) => (Code::Mov_rm64_imm32, Width::Int64, number),
            _ if self.within.is_none() => (Code::Mov_r64_imm64, Width::Int64, number),
            // A loop keeps what is in the pool in a register, if it has one to spare.
            _ => {
                let pooled = self.pooled(&value.to_le_bytes(), Width::Int64);
                (Code::Mov_r64_rm64, Width::Int64, pooled)
            }
        };
        self.write(code, width, &[source]).at(Width::Int64)
    }
}
