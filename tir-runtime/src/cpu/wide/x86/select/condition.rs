//! Selects scalar conditions, which live in the flags wherever they can.

use iced_x86::Code;
use tir_core::ir::{BinaryOp, Scalar};

use super::{General, Selector, x};
use crate::cpu::ssa::{Op, Value};
use crate::cpu::wide::mir::{Arg, Condition, Reg, Width};

/// Compare 8, 16, 32 and 64 lanes of a mask with zero.
const KORTEST: [Code; 4] = [
    Code::VEX_Kortestb_kr_kr,
    Code::VEX_Kortestw_kr_kr,
    Code::VEX_Kortestd_kr_kr,
    Code::VEX_Kortestq_kr_kr,
];

impl Selector<'_> {
    /// A scalar comparison or negation, as zero or one.
    pub(super) fn boolean(&mut self, value: Value) -> Reg {
        let code = x::on(self.evaluate(value)).set;
        // Setting a byte of any other register would wait for what was there.
        let zero = self.word(0).at(Width::Int8);
        self.update(code, zero, &[]).at(Width::Int64)
    }

    pub(in crate::cpu::wide::x86) fn test(&mut self, value: Value) {
        let reg = Arg::Read(self.general(value));
        self.push(Code::Test_rm32_r32, &[reg, reg]);
    }

    /// Sets the flags by a comparison or a negation.
    pub(in crate::cpu::wide::x86) fn evaluate(&mut self, value: Value) -> Condition {
        let (inst, args) = (&self.function[value], &self.function[value].args);
        match inst.op {
            Op::Binary(op) if self.ty(args[0]).scalar.is_float() => {
                self.compare_floats(op, args[0], args[1])
            }
            Op::Binary(op) => self.compare_integers(op, args[0], args[1]),
            _ => self.condition(args[0]).inverse(),
        }
    }

    fn compare_floats(&mut self, op: BinaryOp, a: Value, b: Value) -> Condition {
        if matches!(op, BinaryOp::Eq | BinaryOp::Ne) {
            let mask = self.compare_lanes(op, a, b);
            let bits = self.in_general(mask).at(Width::Int32);
            self.push(Code::Test_rm32_imm32, &[Arg::Read(bits), Arg::Immediate(1)]);
            return Condition::NotEqual;
        }
        // With the operands swapped, NaN makes both false.
        let args = [self.read(b), self.source(a)];
        let opcode = match self.ty(a).scalar {
            Scalar::F32 => x::UCOMISS,
            _ => x::UCOMISD,
        };
        self.push(self.code(opcode, Width::Vec128, &[]), &args);
        match op {
            BinaryOp::Lt => Condition::Above,
            _ => Condition::NotBelow,
        }
    }

    fn compare_integers(&mut self, op: BinaryOp, a: Value, b: Value) -> Condition {
        use Condition::*;
        let is_constant = |value| self.function.int(value).is_some();
        let is_swapped = is_constant(a) || self.is_whole_load(a) && !is_constant(b);
        let ([a, b], width) = (if is_swapped { [b, a] } else { [a, b] }, self.bits(a));
        if let Some(&[mask]) = self.folded(a, |op| *op == Op::MaskBits)
            && self.width(self.ty(mask)) == Width::Mask
            && let Some(code) = KORTEST.get((self.ty(mask).lanes.ilog2() as usize).wrapping_sub(3))
        {
            let mask = self.read(mask);
            self.push(*code, &[mask, mask]);
        } else if self.immediate(b) == Some(0) {
            self.test_bits(a);
        } else {
            let first = Arg::Read(self.general(a));
            let (forms, second) = match self.immediate(b) {
                Some(number) => (x::CMP.with(number), Arg::Immediate(number.into())),
                None => (x::CMP.with_source, self.operand(b)),
            };
            self.push(forms.at(width), &[first, second]);
        }
        let mut order = match self.ty(a).scalar.is_signed() {
            true => [Less, Greater],
            false => [Below, Above],
        };
        order.rotate_left(is_swapped.into());
        match op {
            BinaryOp::Eq => Equal,
            BinaryOp::Lt => order[0],
            BinaryOp::Le => order[1].inverse(),
            _ => NotEqual,
        }
    }

    /// Sets the flags as a comparison with zero would.
    fn test_bits(&mut self, value: Value) {
        let (width, mut forms) = (
            self.bits(value),
            General(Code::Test_rm32_r32, Code::Test_rm64_r64),
        );
        let args = match self.folded(value, |op| *op == Op::Binary(BinaryOp::BitAnd)) {
            Some(&[a, b]) if let Some(mask) = self.immediate(b) => {
                forms = General(Code::Test_rm32_imm32, Code::Test_rm64_imm32);
                [Arg::Read(self.general(a)), Arg::Immediate(mask.into())]
            }
            Some(&[a, b]) => [a, b].map(|part| Arg::Read(self.general(part))),
            _ => [Arg::Read(self.general(value)); 2],
        };
        self.push(forms.at(width), &args);
    }
}
