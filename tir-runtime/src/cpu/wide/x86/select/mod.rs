//! The rules that choose instructions, a file for each kind of value. One set of rules serves AVX2,
//! AVX-512 and every width.

mod condition;
mod constants;
mod convert;
mod integer;
mod lanewise;
mod memory;
mod shuffle;

use iced_x86::Code;
use tir_core::ir::DType;

use self::constants::imm8;
use super::X86;
use super::calls::LIBRARY_CALL;
use super::opcodes::{self as x, General, Opcode};
use crate::cpu::library;
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::{Arg, Reg, Width};

type Selector<'a> = crate::cpu::wide::select::Selector<'a, X86>;

/// The position of a lane's size in tables for 1, 2, 4 and 8 bytes.
fn size_index(ty: DType) -> usize {
    ty.scalar.bytes().ilog2() as usize
}

impl Selector<'_> {
    /// Hands `value` to the rules for its kind.
    pub(super) fn value(&mut self, value: Value) -> Reg {
        let inst = &self.function[value];
        let (ty, operand) = (inst.ty, self.function.operand_type(inst));
        match inst.op {
            _ if let Some(function) = library::called_by(inst) => {
                self.call_library(LIBRARY_CALL, inst, function)
            }
            Op::Constant(_) | Op::Lanes(_) => self.constant(value),
            Op::Load(access) => self.load(inst, access),
            Op::Reinterpret => self.reinterpret(value),
            Op::Convert if [ty, operand].map(|ty| self.width(ty)) == [Width::Int64; 2] => {
                self.resize(value)
            }
            Op::Convert | Op::ConvertInRange | Op::FromHalf | Op::ToHalf => self.convert(inst),
            Op::Shuffle(ref lanes) if self.width(ty) == Width::Mask => {
                self.regroup_mask(inst, lanes[0])
            }
            Op::Compress => self.compress(inst),
            Op::Splat | Op::Extract(_) | Op::Insert(_) | Op::Shuffle(_) | Op::MaskBits => {
                self.move_lanes(inst)
            }
            Op::Binary(op) if op.is_comparison() && !operand.is_vector() => self.boolean(value),
            _ if self.width(operand) == Width::Int64 => self.integer(value),
            _ => self.lanewise(inst),
        }
    }

    pub(super) fn store_or_prefetch(&mut self, inst: &Inst) {
        let access = inst.op.access().expect("it is an access");
        if let Op::Store(_) = inst.op {
            return self.store(inst, access);
        }
        let address = self.address(inst, access);
        self.push(Code::Prefetcht0_m8, &[Arg::Memory(address)]);
    }

    /// The form of `opcode` for the widest of `width` and the registers in `args`.
    fn code(&self, opcode: Opcode, mut width: Width, args: &[Arg]) -> Code {
        for mut arg in args.iter().copied() {
            arg.for_each_reg(|reg, _| width = width.max(reg.width));
        }
        opcode.code(self.isa.features.avx512, width.max(Width::Vec128))
    }

    /// [`Self::write`], for a vector instruction.
    fn vector(&mut self, opcode: Opcode, width: Width, args: &[Arg]) -> Reg {
        self.write(self.code(opcode, width, args), width, args)
    }

    /// What the abilities exclude. The encoder refuses it, and Cranelift takes over.
    fn unsupported(&mut self, ty: DType) -> Reg {
        self.write(Code::INVALID, self.width(ty), &[])
    }
}
