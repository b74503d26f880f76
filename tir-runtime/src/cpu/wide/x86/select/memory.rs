//! Selects loads, stores and memory operands.

use iced_x86::Code;
use tir_core::ir::{BinaryOp, DType, Scalar};

use super::{Selector, imm8, size_index, x};
use crate::cpu::ssa::{Access, Inst, Op, Streaming, Value, bytes};
use crate::cpu::wide::folding::reads_what_is_written;
use crate::cpu::wide::mir::{Address, Arg, Reg, Width};

impl Selector<'_> {
    pub(super) fn address(&mut self, inst: &Inst, access: Access) -> Address {
        let index = Some(inst.args[1])
            .filter(|&index| self.ty(index).is_vector() || self.function.int(index) != Some(0));
        let (base, ahead) = self.stepped(inst.args[0]);
        let Some((index, steps)) = index.map(|index| self.stepped(index)) else {
            return Address::at(base, access.offset + ahead);
        };
        let offset = access.offset + ahead + steps * i32::from(access.scale);
        Address::at(base, offset).plus(index, access.scale)
    }

    /// The load that gives the bits of `value`, if that is folded into its user.
    pub(super) fn folded_load(&self, value: Value) -> Option<Value> {
        let value = self
            .folded(value, |op| *op == Op::Reinterpret)
            .map_or(value, |args| args[0]);
        self.folded(value, |op| matches!(op, Op::Load(_)))
            .map(|_| value)
    }

    /// `value` as a memory operand of just its size, if its load is folded.
    pub(super) fn in_memory(&mut self, value: Value) -> Option<Arg> {
        let inst = &self.function[self.folded_load(value)?];
        Some(Arg::Memory(self.address(inst, inst.op.access()?)))
    }

    /// Whether [`Self::source`] would give a memory operand.
    pub(super) fn is_memory(&self, value: Value) -> bool {
        let (ty, width) = (self.ty(value), self.width(self.ty(value)));
        let is_pooled = self.function[value].op.is_constant() && width >= Width::Vec128;
        let fits = bytes(ty) == width.bytes() || ty.scalar.is_float() && !ty.is_vector();
        is_pooled || fits && self.folded_load(value).is_some()
    }

    /// `value` as the last operand of an instruction for its type: in memory, if that saves a load.
    pub(super) fn source(&mut self, value: Value) -> Arg {
        if !self.is_memory(value) {
            return Arg::Source(self.reg(value));
        }
        let width = self.width(self.ty(value));
        self.in_memory(value).unwrap_or_else(|| {
            self.pooled(
                &self.function.constant_bytes(value).unwrap_or_default(),
                width,
            )
        })
    }

    pub(super) fn load(&mut self, inst: &Inst, access: Access) -> Reg {
        let (ty, width, mask) = (inst.ty, self.width(inst.ty), inst.args[2]);
        if self.ty(inst.args[1]).is_vector() {
            return self.gather(inst, access);
        }
        let mask = self
            .ty(mask)
            .is_vector()
            .then(|| self.memory_mask(mask, ty));
        let memory = Arg::Memory(self.address(inst, access));
        match (mask, bytes(ty)) {
            (Some(mask), _) if self.isa.features.avx512 => {
                let opcode = x::MOVDQU[size_index(ty)];
                self.vector(opcode, width, &[memory, Arg::Mask(mask, true)])
            }
            (Some(mask), _) => {
                let opcode = if ty.scalar.bytes() == 4 {
                    x::MASKMOVPS
                } else {
                    x::MASKMOVPD
                };
                self.vector(opcode, width, &[Arg::Read(mask), memory])
            }
            _ if width == Width::Int64 => self.extend(memory, ty.scalar),
            (_, 2) => {
                let bits = self.extend(memory, Scalar::U16);
                self.in_vector(bits)
            }
            (_, 4) => self.vector(x::MOVSS, width, &[memory]),
            (_, 8) => self.vector(x::MOVSD, width, &[memory]),
            _ => self.vector(x::MOVUPS, width, &[memory]),
        }
    }

    /// `mask`, with the lanes of the register that a `ty` does not fill turned off.
    fn memory_mask(&mut self, mask: Value, ty: DType) -> Reg {
        let mask = self.reg(mask);
        if bytes(ty) >= 16 {
            return mask;
        }
        let own = self.mask_constant((1 << ty.lanes) - 1);
        self.write(
            Code::VEX_Kandq_kr_kr_kr,
            Width::Mask,
            &[Arg::Read(mask), Arg::Read(own)],
        )
    }

    fn gather(&mut self, inst: &Inst, access: Access) -> Reg {
        let width = self.width(inst.ty);
        let mask = match inst.args[2] {
            mask if self.ty(mask).is_vector() => self.reg(mask),
            _ if self.isa.features.avx512 => self.mask_constant(u64::MAX),
            _ => self.pattern(&[0xff], width),
        };
        let opcodes = [[x::GATHERDPS, x::GATHERDPD], [x::GATHERQPS, x::GATHERQPD]];
        let opcode = opcodes[size_index(self.ty(inst.args[1])) - 2][size_index(inst.ty) - 2];
        let (result, used_up) = (self.body.reg(width), self.body.reg(mask.width));
        let memory = Arg::Memory(self.address(inst, access));
        let args = [
            Arg::WriteEarly(result),
            memory,
            Arg::WriteEarly(used_up),
            Arg::Mask(mask, false),
        ];
        self.push(self.code(opcode, width, &args), &args);
        result
    }

    pub(super) fn store(&mut self, inst: &Inst, access: Access) {
        let (mask, value) = (inst.args[2], inst.args[3]);
        let ty = self.ty(value);
        if let Op::Extract(lane) = self.function[value].op
            && self.folding.is_folded(value)
        {
            let (block, lane) = self.block_with(self.function[value].args[0], lane);
            let args = [
                Arg::Memory(self.address(inst, access)),
                Arg::Read(block),
                imm8(lane),
            ];
            let opcode = x::PEXTR[size_index(ty)];
            return self.push(self.code(opcode, Width::Vec128, &[]), &args);
        }
        if self.width(ty) == Width::Int64 {
            return self.store_integer(inst, access);
        }
        let mask = self
            .ty(mask)
            .is_vector()
            .then(|| self.memory_mask(mask, ty));
        let (reg, memory) = (self.reg(value), Arg::Memory(self.address(inst, access)));
        let (opcode, args): (_, &[Arg]) = match (mask, bytes(ty)) {
            (Some(mask), _) if self.isa.features.avx512 => {
                let opcodes = [
                    x::MOVDQU8_STORE,
                    x::MOVDQU16_STORE,
                    x::MOVDQU32_STORE,
                    x::MOVDQU64_STORE,
                ];
                (
                    opcodes[size_index(ty)],
                    &[memory, Arg::Read(reg), Arg::Mask(mask, false)],
                )
            }
            (Some(mask), _) => {
                let opcode = if ty.scalar.bytes() == 4 {
                    x::MASKMOVPS_STORE
                } else {
                    x::MASKMOVPD_STORE
                };
                (opcode, &[memory, Arg::Read(mask), Arg::Read(reg)])
            }
            (_, 2) => (x::PEXTRW, &[memory, Arg::Read(reg), imm8(0)]),
            (_, 4) => (x::MOVSS_STORE, &[memory, Arg::Read(reg)]),
            (_, 8) => (x::MOVSD_STORE, &[memory, Arg::Read(reg)]),
            _ if access.streaming == Streaming::Yes => {
                self.body.streams = true;
                (x::MOVNTPS, &[memory, Arg::Read(reg)])
            }
            _ => (x::MOVUPS_STORE, &[memory, Arg::Read(reg)]),
        };
        self.push(self.code(opcode, reg.width, &[]), args);
    }

    fn store_integer(&mut self, inst: &Inst, access: Access) {
        use Code::*;
        let (value, ty) = (inst.args[3], self.ty(inst.args[3]));
        let memory = Arg::Memory(self.address(inst, access));
        if let Some((forms, other)) = self.change_in_place(inst) {
            let width = self.bits(value);
            let (forms, second) = match self.immediate(other) {
                Some(number) => (forms.with(number), Arg::Immediate(number.into())),
                None => (forms.with_register, Arg::Read(self.general(other))),
            };
            return self.push(forms.at(width), &[memory, second]);
        }
        let (codes, source) = match self.immediate(value) {
            Some(number) => (
                [Mov_rm8_imm8, Mov_rm16_imm16, Mov_rm32_imm32, Mov_rm64_imm32],
                Arg::Immediate(number.into()),
            ),
            None => (
                [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64],
                Arg::Read(self.reg(value).at(Width::general(ty.scalar))),
            ),
        };
        self.push(codes[size_index(ty)], &[memory, source]);
    }

    /// The instruction and its other operand, if `store` only changes what is in memory.
    fn change_in_place(&self, store: &Inst) -> Option<(&'static x::Arithmetic, Value)> {
        let Inst { op, ty, args } = &self.function[store.args[3]];
        let forms = x::Arithmetic::of(op)?;
        let is_old = |&at: &usize| {
            self.folding.is_folded(args[at])
                && reads_what_is_written(&self.function[args[at]], store)
        };
        let sides = if *op == Op::Binary(BinaryOp::Sub) {
            1
        } else {
            2
        };
        let old = (0..sides).find(is_old)?;
        (self.folding.is_folded(store.args[3]) && bytes(*ty) >= 4).then(|| (forms, args[1 - old]))
    }
}
