//! Selects scalar conditions, which live in the flags wherever they can.

use tir_core::ir::BinaryOp;

use super::super::immediates;
use super::{Selector, a, reads};
use crate::cpu::ssa::{Op, Value};
use crate::cpu::wide::mir::{Arg, Condition, Reg, Width};

impl Selector<'_> {
    /// A scalar comparison or negation, as zero or one.
    pub(super) fn boolean(&mut self, value: Value) -> Reg {
        let code = a::CSINC.when(self.evaluate(value).inverse());
        self.write(code, Width::Int64, &[a::ZERO, a::ZERO])
    }

    pub(in crate::cpu::wide::arm) fn test(&mut self, value: Value) {
        let reg = self.read(value);
        self.push(a::CMP_NUMBER, &[reg]);
    }

    /// Sets the flags by a comparison or a negation.
    pub(in crate::cpu::wide::arm) fn evaluate(&mut self, value: Value) -> Condition {
        let (inst, args) = (&self.function[value], &self.function[value].args);
        match inst.op {
            Op::Binary(op) if self.ty(args[0]).scalar.is_float() => {
                self.compare_floats(op, args[0], args[1])
            }
            Op::Binary(op) => self.compare_integers(op, args[0], args[1]),
            _ => self.condition(args[0]).inverse(),
        }
    }

    /// With the operands swapped, NaN makes both orders false.
    pub(super) fn compare_floats(&mut self, op: BinaryOp, x: Value, y: Value) -> Condition {
        let args = [self.read(y), self.read(x)];
        self.push(a::FCMP.of_float(self.ty(x).scalar), &args);
        match op {
            BinaryOp::Eq => Condition::Equal,
            BinaryOp::Lt => Condition::Greater,
            BinaryOp::Le => Condition::NotLess,
            _ => Condition::NotEqual,
        }
    }

    pub(super) fn compare_integers(&mut self, op: BinaryOp, x: Value, y: Value) -> Condition {
        use Condition::*;
        let is_swapped = self.number(x).is_some();
        let ([x, y], is_long) = (if is_swapped { [y, x] } else { [x, y] }, self.is_long(x));
        let tests_bits = matches!(op, BinaryOp::Eq | BinaryOp::Ne) && self.number(y) == Some(0);
        let with_number = (self.number(y))
            .and_then(|it| immediates::arithmetic([a::CMP_NUMBER, a::CMN_NUMBER], it));
        if tests_bits && let Some(bits) = self.any_lane(x) {
            self.push(a::CMP_NUMBER.long(true), &[Arg::Read(bits)]);
        } else if tests_bits
            && let Some([bits, mask]) = self.fused(x, BinaryOp::BitAnd).filter(|_| self.is_whole(x))
        {
            let first = self.reg(bits);
            let with_bits = (self.number(mask))
                .and_then(|it| immediates::logical(a::TST_BITS, it as u64, is_long));
            let (code, args) = match with_bits {
                Some(code) => (code, reads(&[first])),
                None => (a::TST.long(is_long), reads(&[first, self.reg(mask)])),
            };
            self.push(code, &args);
        } else {
            let (code, args) = match with_number {
                Some(code) => (code, reads(&[self.reg(x)])),
                None => (a::CMP, reads(&[self.reg(x), self.reg(y)])),
            };
            self.push(code.long(is_long), &args);
        }
        let mut order = match self.ty(x).scalar.is_signed() {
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
}
