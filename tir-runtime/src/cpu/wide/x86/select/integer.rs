//! Selects scalar integer arithmetic. All that is narrower than 64 bits is computed in 32, and
//! [extended](crate::cpu::wide::extension) only if a user needs that.

use iced_x86::Code::{self, *};
use tir_core::ir::{BinaryOp, Math, Scalar, UnaryOp};

use super::{General, Selector, imm8, x};
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::{Address, Arg, Condition, Reg, Width};
use crate::cpu::wide::x86::registers::{RAX, RDX};

const ANDN: General = General(VEX_Andn_r32_r32_rm32, VEX_Andn_r64_r64_rm64);

/// `factor` as 1, 3, 5 or 9, shifted left.
fn as_address(factor: i64) -> Option<(u8, u32)> {
    let shift = factor.trailing_zeros();
    let odd = factor.checked_shr(shift)?;
    matches!(odd, 1 | 3 | 5 | 9).then_some((odd as u8, shift))
}

impl Selector<'_> {
    /// The part of a general register in which `value` is computed.
    pub(super) fn bits(&self, value: Value) -> Width {
        Width::general(self.ty(value).scalar).max(Width::Int32)
    }

    pub(super) fn general(&mut self, value: Value) -> Reg {
        self.reg(value).at(self.bits(value))
    }

    /// Whether `value` is a folded load that an instruction can read as it is.
    pub(super) fn is_whole_load(&self, value: Value) -> bool {
        self.ty(value).scalar.bytes() >= 4 && self.folded_load(value).is_some()
    }

    /// `value` as an operand that may be in memory.
    pub(super) fn operand(&mut self, value: Value) -> Arg {
        if let Some(number) = self.function.int(value).filter(|_| self.within.is_some()) {
            return self.pooled(&number.to_le_bytes(), self.bits(value));
        }
        let memory = self.is_whole_load(value).then(|| self.in_memory(value));
        (memory.flatten()).unwrap_or_else(|| Arg::Source(self.general(value)))
    }

    /// Reads the `scalar` in `source`, and extends it.
    pub(super) fn extend(&mut self, source: Arg, scalar: Scalar) -> Reg {
        let (code, width) = match scalar {
            Scalar::I8 => (Movsx_r32_rm8, Width::Int32),
            Scalar::I16 => (Movsx_r32_rm16, Width::Int32),
            Scalar::U8 | Scalar::Bool => (Movzx_r32_rm8, Width::Int32),
            Scalar::U16 => (Movzx_r32_rm16, Width::Int32),
            Scalar::I32 | Scalar::U32 => (Mov_r32_rm32, Width::Int32),
            _ => (Mov_r64_rm64, Width::Int64),
        };
        self.write(code, width, &[source]).at(Width::Int64)
    }

    /// The low bits of `reg` as an extended `scalar`.
    pub(super) fn wrap(&mut self, reg: Reg, scalar: Scalar) -> Reg {
        if scalar.bytes() == 8 {
            reg
        } else {
            self.extend(Arg::Read(reg.at(Width::general(scalar))), scalar)
        }
    }

    /// `value`, from a `reg` in which it may have overflowed 8 or 16 bits.
    pub(super) fn finish(&mut self, reg: Reg, value: Value) -> Reg {
        let scalar = self.ty(value).scalar;
        if scalar.bytes() < 4 && self.extension.is_needed(value) {
            self.wrap(reg, scalar)
        } else {
            reg.at(Width::Int64)
        }
    }

    /// A conversion from one integer type to another.
    pub(super) fn resize(&mut self, result: Value) -> Reg {
        let value = self.function[result].args[0];
        let (from, to) = (self.ty(value).scalar, self.ty(result).scalar);
        if from.is_signed() && to.bytes() == 8 {
            let source = (self.in_memory(value))
                .unwrap_or_else(|| Arg::Read(self.reg(value).at(Width::general(from))));
            let codes = [Movsx_r64_rm8, Movsx_r64_rm16, Movsxd_r64_rm32];
            return self.write(
                codes[from.bytes().ilog2() as usize],
                Width::Int64,
                &[source],
            );
        }
        let is_extended = from == Scalar::Bool
            || from.bytes() < to.bytes() && !(from.is_signed() && to == Scalar::U16);
        let reg = self.reg(value);
        if !is_extended && self.extension.is_needed(result) {
            self.wrap(reg, to)
        } else {
            reg
        }
    }

    pub(super) fn integer(&mut self, value: Value) -> Reg {
        use BinaryOp::*;
        let (inst, width) = (&self.function[value], self.bits(value));
        let (scalar, args) = (inst.ty.scalar, &inst.args[..]);
        let count = |selector: &mut Self, forms: General| {
            let source = selector.operand(args[0]);
            selector.write(forms.at(width), width, &[source])
        };
        let result = match inst.op {
            Op::Binary(Add) => self.sum(args[0], args[1]),
            Op::Binary(Mul) => self.product(args[0], args[1]),
            Op::Binary(op @ (Min | Max)) => self.extremum(op, args[0], args[1]),
            Op::Binary(op @ (Shl | Shr)) => self.shift(op, args[0], args[1]),
            Op::Binary(op @ (Div | Rem)) => self.divide(args[0], args[1])[usize::from(op == Rem)],
            Op::Binary(_) => self.two_operands(inst),
            Op::Unary(_) if scalar == Scalar::Bool => return self.boolean(value),
            Op::Unary(op) => {
                let forms = match op {
                    UnaryOp::Neg => General(Neg_rm32, Neg_rm64),
                    _ => General(Not_rm32, Not_rm64),
                };
                let reg = self.general(args[0]);
                self.update(forms.at(width), reg, &[])
            }
            Op::Select => self.choice(args[0], args[1], args[2]),
            Op::RotateRight(by) => {
                let forms = General(VEX_Rorx_r32_rm32_imm8, VEX_Rorx_r64_rm64_imm8);
                let args = [self.operand(args[0]), imm8(by)];
                self.write(forms.at(width), width, &args)
            }
            Op::MulHigh => {
                let args = [Arg::ReadIn(self.reg(args[0]), RAX), self.operand(args[1])];
                self.double_width(Mul_rm64, &args)[1]
            }
            Op::Math(Math::CountOnes) => count(self, General(Popcnt_r32_rm32, Popcnt_r64_rm64)),
            Op::Math(Math::LeadingZeros) => count(self, General(Lzcnt_r32_rm32, Lzcnt_r64_rm64)),
            Op::Math(Math::TrailingZeros) => count(self, General(Tzcnt_r32_rm32, Tzcnt_r64_rm64)),
            _ => self.unsupported(inst.ty),
        };
        match inst.op {
            Op::Binary(Add | Sub | Mul | Shl) | Op::Unary(_) => self.finish(result, value),
            _ => result.at(Width::Int64),
        }
    }

    /// Whether `value` will be in a register that nothing else needs.
    fn is_free(&self, value: Value) -> bool {
        self.dies(value) || self.folding.is_folded(value)
    }

    /// The operands of an instruction that commutes, with the better one to overwrite first.
    fn commuted(&self, a: Value, b: Value) -> [Value; 2] {
        let rank = |value| match self.function.int(value) {
            Some(_) => 0,
            None if self.is_whole_load(value) => 2,
            None if self.is_free(value) => 3,
            None => 1,
        };
        if rank(b) > rank(a) { [b, a] } else { [a, b] }
    }

    pub(super) fn with_number(&mut self, forms: &x::Arithmetic, first: Reg, number: i32) -> Reg {
        let code = forms.with(number).at(first.width);
        self.update(code, first, &[Arg::Immediate(number.into())])
    }

    /// Subtraction and the bitwise operations.
    fn two_operands(&mut self, inst: &Inst) -> Reg {
        let Some(forms) = x::Arithmetic::of(&inst.op) else {
            return self.unsupported(inst.ty);
        };
        let ([mut a, mut b], width) = ([inst.args[0], inst.args[1]], self.bits(inst.args[0]));
        if inst.op != Op::Binary(BinaryOp::Sub) {
            [a, b] = self.commuted(a, b);
        }
        if inst.op == Op::Binary(BinaryOp::BitAnd)
            && inst.ty.scalar.bytes() >= 4
            && let Some(result) = self.masked(a, b).or_else(|| self.masked(b, a))
        {
            return result;
        }
        let first = self.general(a);
        if let Some(number) = self.immediate(b) {
            return self.with_number(forms, first, number);
        }
        let second = self.operand(b);
        self.update(forms.with_source.at(width), first, &[second])
    }

    /// `value & mask`, if one instruction also makes the mask or needs none.
    fn masked(&mut self, value: Value, mask: Value) -> Option<Reg> {
        let (Inst { op, args, .. }, width) = (&self.function[mask], self.bits(value));
        if let Some(ones) = self.function.int(mask) {
            let is_all_ones = |low: &Scalar| ones == (1 << low.bits()) - 1;
            let low = [Scalar::U8, Scalar::U16, Scalar::U32]
                .into_iter()
                .find(is_all_ones)?;
            let source = (self.in_memory(value))
                .unwrap_or_else(|| Arg::Read(self.reg(value).at(Width::general(low))));
            return Some(self.extend(source, low));
        }
        let forms = match op {
            _ if !self.folding.is_folded(mask) => return None,
            Op::Unary(UnaryOp::Not) => {
                let args = [Arg::Read(self.general(args[0])), self.operand(value)];
                return Some(self.write(ANDN.at(width), width, &args));
            }
            Op::Unary(UnaryOp::Neg) if args[0] == value => {
                General(VEX_Blsi_r32_rm32, VEX_Blsi_r64_rm64)
            }
            Op::Binary(BinaryOp::Add)
                if args[0] == value && self.immediate(args[1]) == Some(-1) =>
            {
                General(VEX_Blsr_r32_rm32, VEX_Blsr_r64_rm64)
            }
            _ => return None,
        };
        let source = self.operand(value);
        Some(self.write(forms.at(width), width, &[source]))
    }

    fn address_of(&mut self, address: Address, width: Width) -> Reg {
        let code = General(Lea_r32_m, Lea_r64_m).at(width);
        self.write(code, width, &[Arg::Memory(address)])
    }

    /// `value` as an operand, a small factor and a scale, if it is a folded product that addresses can make.
    fn scaled(&self, value: Value) -> Option<(Value, u8, u8)> {
        let Inst { op, args, .. } = &self.function[value];
        let (factor, shift) = match (op, self.function.int(*args.get(1)?)?) {
            (Op::Binary(BinaryOp::Mul), factor) => as_address(factor)?,
            (Op::Binary(BinaryOp::Shl), bits @ 1..=3) => (1, bits as u32),
            _ => return None,
        };
        (self.folding.is_folded(value) && shift <= 3).then(|| (args[0], factor, 1 << shift))
    }

    /// `value` times 1, 3, 5 or 9.
    fn multiple(&mut self, value: Value, factor: u8) -> Reg {
        let (reg, width) = (self.reg(value), self.bits(value));
        match factor {
            1 => reg,
            _ => {
                (self.address_of(Address::at(reg, 0).plus(reg, factor - 1), width)).at(Width::Int64)
            }
        }
    }

    fn sum(&mut self, a: Value, b: Value) -> Reg {
        let ([a, b], width) = (self.commuted(a, b), self.bits(a));
        let indexed = |(base, index)| Some((base, self.scaled(index)?));
        let address = match (
            self.immediate(b),
            [(a, b), (b, a)].into_iter().find_map(indexed),
        ) {
            (Some(offset), Some((_, (half, factor, 2)))) => {
                let half = self.multiple(half, factor);
                Address::at(half, offset).plus(half, 1)
            }
            (Some(offset), _) => Address::at(self.reg(a), offset),
            (_, Some((base, (index, factor, scale)))) => {
                Address::at(self.reg(base), 0).plus(self.multiple(index, factor), scale)
            }
            _ if self.is_whole_load(b) || self.function.int(b).is_some() || self.is_free(a) => {
                let (first, second) = (self.general(a), self.operand(b));
                return self.update(x::ADD.with_source.at(width), first, &[second]);
            }
            _ => Address::at(self.reg(a), 0).plus(self.reg(b), 1),
        };
        self.address_of(address, width)
    }

    /// By a constant, it takes two quick instructions instead of one that takes three cycles.
    fn product(&mut self, a: Value, b: Value) -> Reg {
        let ([a, b], width) = (self.commuted(a, b), self.bits(a));
        let shl = General(Shl_rm32_imm8, Shl_rm64_imm8).at(width);
        if let Some((factor, shift)) = self.function.int(b).and_then(as_address) {
            let reg = self.multiple(a, factor);
            return match shift {
                0 => reg,
                1 => self.address_of(Address::at(reg, 0).plus(reg, 1), width),
                _ => self.update(shl, reg.at(width), &[imm8(shift)]),
            };
        }
        let Some(factor) = self.immediate(b) else {
            let (first, second) = (self.general(a), self.operand(b));
            let forms = General(Imul_r32_rm32, Imul_r64_rm64);
            return self.update(forms.at(width), first, &[second]);
        };
        for (forms, power) in [
            (&x::SUB, i64::from(factor) + 1),
            (&x::ADD, i64::from(factor) - 1),
        ] {
            if power > 1 && power.count_ones() == 1 {
                let reg = self.general(a);
                let shifted = self.update(shl, reg, &[imm8(power.ilog2())]);
                return self.update(forms.with_source.at(width), shifted, &[Arg::Read(reg)]);
            }
        }
        let args = [self.operand(a), Arg::Immediate(factor.into())];
        let forms = General(Imul_r32_rm32_imm32, Imul_r64_rm64_imm32);
        self.write(forms.at(width), width, &args)
    }

    fn extremum(&mut self, op: BinaryOp, a: Value, b: Value) -> Reg {
        let ([a, b], width) = (self.commuted(a, b), self.bits(a));
        let first = self.general(a);
        let second = match self.function.int(b) {
            Some(0) if op == BinaryOp::Max && self.ty(a).scalar.is_signed() => {
                let args = [Arg::Read(self.sign(first)), Arg::Read(first)];
                return self.write(ANDN.at(width), width, &args);
            }
            Some(_) => self.operand(b),
            None => Arg::Source(self.general(b)),
        };
        let less = match self.ty(a).scalar.is_signed() {
            true => Condition::Less,
            false => Condition::Below,
        };
        self.push(x::CMP.with_source.at(width), &[Arg::Read(first), second]);
        let replaces = if op == BinaryOp::Max {
            less
        } else {
            less.inverse()
        };
        self.update(x::on(replaces).copy.at(width), first, &[second])
    }

    fn choice(&mut self, condition: Value, then: Value, otherwise: Value) -> Reg {
        // A value that is changed or else kept stays in its register.
        let is_changed = |[old, new]: &[Value; 2]| {
            self.function[*new].args.first() == Some(old) && self.is_local(*old)
        };
        let [kept, other] = ([[otherwise, then], [then, otherwise]]
            .into_iter()
            .find(is_changed))
        .unwrap_or_else(|| self.commuted(otherwise, then));
        // Both come before the test, since computing them may change the flags.
        let (first, second) = (self.general(kept), self.operand(other));
        let holds = self.condition(condition);
        let replaces = if other == then {
            holds
        } else {
            holds.inverse()
        };
        self.update(x::on(replaces).copy.at(first.width), first, &[second])
    }

    fn shift(&mut self, op: BinaryOp, value: Value, amount: Value) -> Reg {
        let (scalar, first) = (self.ty(value).scalar, self.general(value));
        let [by_constant, by_register] = match op {
            BinaryOp::Shl => [
                General(Shl_rm32_imm8, Shl_rm64_imm8),
                General(VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64),
            ],
            _ if scalar.is_signed() => [
                General(Sar_rm32_imm8, Sar_rm64_imm8),
                General(VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64),
            ],
            _ => [
                General(Shr_rm32_imm8, Shr_rm64_imm8),
                General(VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64),
            ],
        }
        .map(|forms| forms.at(first.width));
        let limit = scalar.bits() as i32 - 1;
        if let Some(amount) = self.function.int(amount) {
            return self.update(by_constant, first, &[imm8(amount & i64::from(limit))]);
        }
        let mut amount = self.reg(amount).at(first.width);
        if scalar.bytes() < 4 {
            amount = self.with_number(&x::AND, amount, limit);
        }
        let args = [Arg::Read(first), Arg::Read(amount)];
        self.write(by_register, first.width, &args)
    }

    /// The top bit of `reg`, in every bit.
    fn sign(&mut self, reg: Reg) -> Reg {
        let code = General(Sar_rm32_imm8, Sar_rm64_imm8).at(reg.width);
        self.update(code, reg, &[imm8(reg.width.bytes() as u8 * 8 - 1)])
    }

    /// The quotient and the remainder.
    fn divide(&mut self, a: Value, b: Value) -> [Reg; 2] {
        let (low, divisor) = (self.general(a), self.general(b));
        let (high, forms) = if self.ty(a).scalar.is_signed() {
            (self.sign(low), General(Idiv_rm32, Idiv_rm64))
        } else {
            (self.word(0), General(Div_rm32, Div_rm64))
        };
        let args = [
            Arg::ReadIn(low, RAX),
            Arg::ReadIn(high, RDX),
            Arg::Read(divisor),
        ];
        self.double_width(forms.at(low.width), &args)
    }

    /// An instruction that writes `rax` and `rdx`, which it returns.
    fn double_width(&mut self, code: Code, args: &[Arg]) -> [Reg; 2] {
        let results = [(); 2].map(|()| self.body.reg(Width::Int64));
        let written = [Arg::WriteIn(results[0], RAX), Arg::WriteIn(results[1], RDX)];
        self.push(code, &[args, &written].concat());
        results
    }
}
