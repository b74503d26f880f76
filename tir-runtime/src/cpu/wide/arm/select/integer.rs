//! Selects scalar integer arithmetic. All that is narrower than 64 bits is computed in 32, and
//! [extended](crate::cpu::wide::extension) only if a user needs that.

use tir_core::ir::{BinaryOp, Math, Scalar, UnaryOp};

use super::super::immediates;
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Op, Value};
use crate::cpu::wide::mir::{Arg, Reg, Width};

impl Selector<'_> {
    pub(super) fn is_long(&self, value: Value) -> bool {
        self.ty(value).scalar.bytes() == 8
    }

    /// Whether `value` has all the bits that it is computed in, so that its operands need no extension.
    pub(super) fn is_whole(&self, value: Value) -> bool {
        self.ty(value).scalar.bytes() >= 4
    }

    /// A constant, as the signed number of the bits that it is computed in.
    pub(super) fn number(&self, value: Value) -> Option<i64> {
        let number = self.function.int(value)?;
        Some(if self.is_long(value) {
            number
        } else {
            (number as i32).into()
        })
    }

    pub(super) fn general(&mut self, code: Code, regs: &[Reg]) -> Reg {
        self.write(code, Width::Int64, &reads(regs))
    }

    /// `code` on `values`, in the bits of the first.
    fn general_of(&mut self, code: Code, values: &[Value]) -> Reg {
        let regs = Vec::from_iter(values.iter().map(|&it| self.reg(it)));
        self.general(code.long(self.is_long(values[0])), &regs)
    }

    /// `value` as an operand for which the zero register can stand.
    pub(super) fn or_zero(&mut self, value: Value) -> Arg {
        match self.function.int(value) {
            Some(0) => a::ZERO,
            _ => self.read(value),
        }
    }

    /// The low bits of `reg` as an extended `scalar`.
    fn wrap(&mut self, reg: Reg, scalar: Scalar) -> Reg {
        match scalar.bytes() {
            8 => reg,
            4 => self.general(a::MOV, &[reg]),
            bytes => {
                let code = a::bit_field(scalar.is_signed(), false, 0, 8 * bytes as u32 - 1);
                self.general(code, &[reg])
            }
        }
    }

    /// `value`, from a `reg` in which it may have overflowed 8 or 16 bits.
    pub(super) fn finish(&mut self, reg: Reg, value: Value) -> Reg {
        match !self.is_whole(value) && self.extension.is_needed(value) {
            true => self.wrap(reg, self.ty(value).scalar),
            false => reg,
        }
    }

    /// A conversion from one integer type to another.
    pub(super) fn resize(&mut self, result: Value) -> Reg {
        let value = self.function[result].args[0];
        let (from, to) = (self.ty(value).scalar, self.ty(result).scalar);
        if from.is_signed() && to.bytes() == 8 {
            let inst = &self.function[value];
            if let Op::Extract(lane) = inst.op {
                let (code, vector) = (a::SMOV.whole(), self.reg(inst.args[0]));
                return self.general(code.at_lane(from.bytes(), lane.into()), &[vector]);
            }
            let reloaded = self.reload(value, a::load_signed(true, from.bytes()), Width::Int64);
            return reloaded.unwrap_or_else(|| {
                let reg = self.reg(value);
                self.general(a::bit_field(true, true, 0, from.bits() - 1), &[reg])
            });
        }
        let is_extended = from == Scalar::Bool
            || from.bytes() < to.bytes() && !(from.is_signed() && to == Scalar::U16);
        let reg = self.reg(value);
        match !is_extended && self.extension.is_needed(result) {
            true => self.wrap(reg, to),
            false => reg,
        }
    }

    pub(super) fn integer(&mut self, value: Value) -> Reg {
        use BinaryOp::*;
        let (inst, is_long) = (&self.function[value], self.is_long(value));
        let (scalar, args) = (inst.ty.scalar, &inst.args[..]);
        let quotient = if scalar.is_signed() { a::SDIV } else { a::UDIV };
        let result = match inst.op {
            Op::Binary(op @ (Add | Sub)) => self.sum(op, args[0], args[1]),
            Op::Binary(Mul) => self.product(args[0], args[1]),
            Op::Binary(op @ (Min | Max)) => {
                let [x, y] = [args[0], args[1]].map(|it| self.or_zero(it));
                let is_less = self.compare_integers(Lt, args[0], args[1]);
                let chosen = if op == Min { [x, y] } else { [y, x] };
                self.write(a::CSEL.long(is_long).when(is_less), Width::Int64, &chosen)
            }
            Op::Binary(op @ (Shl | Shr)) => self.shift(op, args[0], args[1]),
            Op::Binary(Div) => self.general_of(quotient, args),
            Op::Binary(Rem) => {
                let [x, y] = [args[0], args[1]].map(|it| self.reg(it));
                let quotient = self.general(quotient.long(is_long), &[x, y]);
                self.general(a::MSUB.long(is_long), &[quotient, y, x])
            }
            Op::Binary(op @ (BitAnd | BitOr | BitXor)) => self.logical(op, args[0], args[1]),
            Op::Unary(_) if scalar == Scalar::Bool => return self.boolean(value),
            Op::Unary(UnaryOp::Neg) => self.general_of(a::NEG, args),
            Op::Unary(_) => self.general_of(a::MVN, args),
            Op::Select => {
                // Both come before the test, since computing them may change the flags.
                let chosen = [args[1], args[2]].map(|it| self.or_zero(it));
                let holds = self.condition(args[0]);
                self.write(a::CSEL.long(is_long).when(holds), Width::Int64, &chosen)
            }
            Op::RotateRight(by) => {
                let (code, reg) = (
                    if is_long { a::EXTR_64 } else { a::EXTR_32 },
                    self.reg(args[0]),
                );
                self.general(code.with(by.into(), 10), &[reg, reg])
            }
            Op::MulHigh => self.general_of(a::UMULH.with(a::LAST_REGISTER, 10), args),
            Op::Math(Math::LeadingZeros) => self.general_of(a::CLZ, args),
            Op::Math(Math::TrailingZeros) => {
                let reversed = self.general_of(a::RBIT, args);
                self.general(a::CLZ.long(is_long), &[reversed])
            }
            Op::Math(Math::CountOnes) => {
                let bits = self.reg(args[0]);
                let bits = self.wrap(bits, scalar);
                let bytes = self.vector(a::TO_VECTOR, &[bits]);
                let counts = self.vector(a::CNT, &[bytes]);
                let total = self.vector(a::ADDV, &[counts]);
                self.lane(total, Scalar::U8, 0)
            }
            _ => self.unsupported(inst.ty),
        };
        match inst.op {
            Op::Binary(Add | Sub | Mul | Shl) | Op::Unary(_) => self.finish(result, value),
            _ => result,
        }
    }

    /// `code` and its last operand, if it can make `value` by shifting that.
    fn shifting(&self, code: Code, value: Value) -> Option<(Code, Value)> {
        let power = self.fused(value, BinaryOp::Mul).and_then(|[x, factor]| {
            let factor = self
                .number(factor)
                .filter(|&it| it > 0 && it.count_ones() == 1)?;
            Some((x, factor.ilog2()))
        });
        let (kind, (shifted, by)) = match power.or_else(|| self.fused_shift(value, BinaryOp::Shl)) {
            Some(left) => (0, left),
            None => {
                let right = self.fused_shift(value, BinaryOp::Shr)?;
                (1 + u32::from(self.ty(right.0).scalar.is_signed()), right)
            }
        };
        self.is_whole(value)
            .then(|| (code.with(kind, 22).with(by, 10), shifted))
    }

    fn sum(&mut self, op: BinaryOp, x: Value, y: Value) -> Reg {
        let (code, fused, numbers, orders) = match op {
            BinaryOp::Add => (
                a::ADD,
                a::MADD,
                [a::ADD_NUMBER, a::SUB_NUMBER],
                &[[x, y], [y, x]][..],
            ),
            _ => (
                a::SUB,
                a::MSUB,
                [a::SUB_NUMBER, a::ADD_NUMBER],
                &[[x, y]][..],
            ),
        };
        if let Some(code) = self
            .number(y)
            .and_then(|it| immediates::arithmetic(numbers, it))
        {
            return self.general_of(code, &[x]);
        }
        for &[total, term] in orders {
            if let Some((code, shifted)) = self.shifting(code, term) {
                return self.general_of(code, &[total, shifted]);
            }
        }
        for &[total, term] in orders {
            if let Some([first, second]) = self.fused(term, BinaryOp::Mul) {
                return self.general_of(fused, &[first, second, total]);
            }
        }
        self.general_of(code, &[x, y])
    }

    fn product(&mut self, x: Value, y: Value) -> Reg {
        match self.number(y).filter(|&it| it > 1) {
            Some(factor) if factor.count_ones() == 1 => {
                self.shift_by(BinaryOp::Shl, x, factor.ilog2())
            }
            Some(factor) if (factor - 1).count_ones() == 1 => {
                self.general_of(a::ADD.with(factor.ilog2(), 10), &[x, x])
            }
            _ => self.general_of(a::MUL, &[x, y]),
        }
    }

    fn logical(&mut self, op: BinaryOp, x: Value, y: Value) -> Reg {
        let [code, inverting, with_bits] = match op {
            BinaryOp::BitAnd => [a::AND, a::BIC, a::AND_BITS],
            BinaryOp::BitOr => [a::ORR, a::ORN, a::ORR_BITS],
            _ => [a::EOR, a::EON, a::EOR_BITS],
        };
        let (is_long, is_whole) = (self.is_long(x), self.is_whole(x));
        if let Some(mask) = self.number(y) {
            if let Some((shifted, by)) = self.fused_shift(x, BinaryOp::Shr)
                && (op, is_whole) == (BinaryOp::BitAnd, true)
                && let last @ 1.. = mask.trailing_ones()
                && last == mask.count_ones()
                && by + last <= self.ty(x).scalar.bits()
            {
                return self
                    .general_of(a::bit_field(false, is_long, by, by + last - 1), &[shifted]);
            }
            if let Some(code) = immediates::logical(with_bits, mask as u64, is_long) {
                return self.general_of(code, &[x]);
            }
        }
        for [kept, other] in [[x, y], [y, x]] {
            if let Some((code, shifted)) = self.shifting(code, other) {
                return self.general_of(code, &[kept, shifted]);
            }
            let inst = &self.function[other];
            if inst.op == Op::Unary(UnaryOp::Not) && is_whole && self.is_local(other) {
                return self.general_of(inverting, &[kept, inst.args[0]]);
            }
        }
        self.general_of(code, &[x, y])
    }

    fn shift_by(&mut self, op: BinaryOp, value: Value, by: u32) -> Reg {
        let (is_signed, is_long) = (self.ty(value).scalar.is_signed(), self.is_long(value));
        let bits = if is_long { 64 } else { 32 };
        let code = match op {
            BinaryOp::Shl => a::bit_field(false, is_long, (bits - by) % bits, bits - 1 - by),
            _ => a::bit_field(is_signed, is_long, by, bits - 1),
        };
        self.general_of(code, &[value])
    }

    fn shift(&mut self, op: BinaryOp, value: Value, amount: Value) -> Reg {
        let scalar = self.ty(value).scalar;
        if let Some(by) = self.function.int(amount) {
            return self.shift_by(op, value, by as u32 % scalar.bits());
        }
        let code = match op {
            BinaryOp::Shl => a::LSLV,
            _ if scalar.is_signed() => a::ASRV,
            _ => a::LSRV,
        };
        let [first, mut amount] = [value, amount].map(|it| self.reg(it));
        if !self.is_whole(value) {
            let low_bits = a::bit_field(false, false, 0, scalar.bits().ilog2() - 1);
            amount = self.general(low_bits, &[amount]);
        }
        self.general(code.long(self.is_long(value)), &[first, amount])
    }
}
