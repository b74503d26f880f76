//! The rules that choose instructions, a file for each kind of value.
//!
//! A short vector lies at the start of a whole register, whose other lanes hold anything.

mod across;
mod channels;
mod condition;
mod convert;
mod float;
mod integer;
mod lanewise;
mod memory;
mod narrowing;
mod shuffle;
mod widening;

use smallvec::SmallVec;
use tir_core::ir::{BinaryOp, DType};

use super::Arm;
use super::opcodes::{self as a, Code};
use crate::cpu::library;
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::isa::InstructionSet;
use crate::cpu::wide::mir::{self, Arg, Reg, Width};

type Selector<'a> = crate::cpu::wide::select::Selector<'a, Arm>;

/// How many instructions back a rule looks for one that it can use.
const REACH: usize = 256;

fn reads(regs: &[Reg]) -> SmallVec<[Arg; 4]> {
    regs.iter().copied().map(Arg::Read).collect()
}

impl<'a> Selector<'a> {
    /// Hands `value` to the rules for its kind.
    pub(super) fn value(&mut self, value: Value) -> Reg {
        let inst = &self.function[value];
        let (ty, operand) = (inst.ty, self.function.operand_type(inst));
        match inst.op {
            _ if let Some(function) = library::called_by(inst) => {
                self.call_library(a::CALL, inst, function)
            }
            Op::Constant(_) | Op::Lanes(_) => self.constant(value),
            Op::Load(_) => self.load(inst),
            Op::Reinterpret => self.reinterpret(value),
            Op::Convert if self.is_general(ty) && self.is_general(operand) => self.resize(value),
            Op::Convert | Op::ConvertInRange | Op::FromHalf | Op::ToHalf => self.convert(inst),
            Op::Splat | Op::Extract(_) | Op::Insert(_) | Op::Shuffle(_) => self.move_lanes(inst),
            Op::Permute | Op::PermuteBlocks => {
                let regs = Vec::from_iter(inst.args.iter().map(|&arg| self.reg(arg)));
                self.look_up(&regs[1..], regs[0])
            }
            Op::Unzip(channel) => self.unzip(inst, channel.into()),
            Op::Zip(nth) => self.zip(inst, nth.into()),
            Op::Pack => self.pack(inst),
            Op::MaskBits => self.mask_bits(inst.args[0]),
            Op::Reduce(op) => self.reduce(op, inst.args[0]),
            Op::Binary(op) if op.is_comparison() && !operand.is_vector() => self.boolean(value),
            Op::Select if ty.is_vector() => self.blend(inst.args[0], inst.args[1], inst.args[2]),
            _ if self.is_general(operand) => self.integer(value),
            _ if operand.scalar.is_float() => self.float(inst),
            _ => self.lanewise(inst),
        }
    }

    fn is_general(&self, ty: DType) -> bool {
        self.width(ty) == Width::Int64
    }

    fn constant(&mut self, value: Value) -> Reg {
        match self
            .number(value)
            .filter(|_| self.is_general(self.ty(value)))
        {
            Some(number) if self.is_long(value) => self.word(number),
            Some(number) => self.word((number as u32).into()),
            None => self.pattern(&self.function.constant_bytes(value).unwrap_or_default()),
        }
    }

    /// A loop keeps what is in the pool in a register, if it has one to spare. The encoder may spell it out.
    fn pooled(&mut self, pattern: &[u8], width: Width) -> (Code, Arg) {
        let constant = self.body.constant(pattern, width);
        (self.isa.moves(width).load, Arg::Constant(constant))
    }

    fn word(&mut self, number: i64) -> Reg {
        let (code, constant) = self.pooled(&number.to_le_bytes(), Width::Int64);
        self.write(code, Width::Int64, &[constant])
    }

    /// A vector register filled with `pattern`.
    fn pattern(&mut self, pattern: &[u8]) -> Reg {
        let (code, constant) = self.pooled(pattern, Width::Vec128);
        self.write(code, Width::Vec128, &[constant])
    }

    /// The same for a register of any `width`, as an operand of what is made [once](Self::once).
    fn pattern_once(&mut self, pattern: &[u8], width: Width) -> Reg {
        let (code, constant) = self.pooled(pattern, width);
        self.once(code, width, &[constant])
    }

    /// [`Self::write`], for a vector instruction on `regs`.
    fn vector(&mut self, code: Code, regs: &[Reg]) -> Reg {
        self.write(code, Width::Vec128, &reads(regs))
    }

    /// The same, on the registers of `values`.
    fn vector_of(&mut self, code: Code, values: &[Value]) -> Reg {
        let regs: SmallVec<[Reg; 4]> = values.iter().map(|&it| self.reg(it)).collect();
        self.vector(code, &regs)
    }

    /// The last instructions of this block, the latest first.
    fn recent(&self) -> impl Iterator<Item = &mir::Inst<Code>> {
        self.body[self.block].insts.iter().rev().take(REACH)
    }

    /// [`Self::write`], unless a recent instruction has that result. It must not read memory or the flags.
    fn once(&mut self, code: Code, width: Width, args: &[Arg]) -> Reg {
        let earlier = self.recent().find_map(|inst| match inst.args[..] {
            [Arg::Write(result), ref rest @ ..] if inst.code == code && rest == args => {
                Some(result)
            }
            _ => None,
        });
        earlier.unwrap_or_else(|| self.write(code, width, args))
    }

    /// What `value` is the bits of, in the same kind of register.
    fn bare(&self, value: Value) -> Value {
        let inst = &self.function[value];
        match inst.op {
            Op::Reinterpret if self.width(self.ty(inst.args[0])) == self.width(inst.ty) => {
                inst.args[0]
            }
            _ => value,
        }
    }

    /// What computes `value`, up to the sign of its lanes.
    fn source(&self, value: Value) -> &'a Inst {
        let bare = self.bare(value);
        let [own, other] = [value, bare].map(|it| self.ty(it).scalar);
        let is_alike = own.bytes() == other.bytes() && own.is_int() && other.is_int();
        &self.function[if is_alike { bare } else { value }]
    }

    /// Whether nothing is left of `value` if its user does its work.
    fn is_only_for_user(&self, value: Value) -> bool {
        [value, self.bare(value)]
            .iter()
            .all(|&it| self.folding.is_used_once(it) && self.is_local(it))
    }

    /// The operands of `value`, if `op` computes it.
    fn operands(&self, value: Value, op: BinaryOp) -> Option<[Value; 2]> {
        let inst = self.source(value);
        (inst.op == Op::Binary(op)).then(|| [inst.args[0], inst.args[1]])
    }

    /// The same, if its user may as well do that.
    fn fused(&self, value: Value, op: BinaryOp) -> Option<[Value; 2]> {
        (self.operands(value, op)).filter(|_| self.is_only_for_user(value))
    }

    /// What `value` shifts and by how much, if its user may as well do that.
    fn fused_shift(&self, value: Value, op: BinaryOp) -> Option<(Value, u32)> {
        let [shifted, by] = self.fused(value, op)?;
        let by = self.function.int(by)? as u32 % self.ty(shifted).scalar.bits();
        (by > 0).then_some((shifted, by))
    }

    fn unsupported(&mut self, ty: DType) -> Reg {
        self.write(a::UNSUPPORTED, self.width(ty), &[])
    }
}
