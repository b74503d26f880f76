//! Selects scalar integer arithmetic, and conditions.

use iced_x86::Code;
use tir_core::ir::{BinaryOp, Math, Scalar, UnaryOp};

use super::{Selector, imm8, imm32, x};
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::{Address, Arg, Condition, Reg, Width};
use crate::cpu::wide::x86::registers::{RAX, RDX};

impl Selector<'_> {
    /// Extends the `scalar` in `source` to 64 bits.
    pub(super) fn extend(&mut self, source: Arg, scalar: Scalar) -> Reg {
        let (code, width) = match scalar {
            Scalar::I8 => (Code::Movsx_r64_rm8, Width::Int64),
            Scalar::I16 => (Code::Movsx_r64_rm16, Width::Int64),
            Scalar::I32 => (Code::Movsxd_r64_rm32, Width::Int64),
            Scalar::U8 | Scalar::Bool => (Code::Movzx_r32_rm8, Width::Int32),
            Scalar::U16 => (Code::Movzx_r32_rm16, Width::Int32),
            Scalar::U32 => (Code::Mov_r32_rm32, Width::Int32),
            _ => (Code::Mov_r64_rm64, Width::Int64),
        };
        self.write(code, width, &[source]).at(Width::Int64)
    }

    /// The low bits of `reg` as a `scalar`.
    pub(super) fn wrap(&mut self, reg: Reg, scalar: Scalar) -> Reg {
        if scalar.bytes() == 8 {
            reg
        } else {
            self.extend(Arg::Read(reg.at(Width::general(scalar))), scalar)
        }
    }

    pub(super) fn integer(&mut self, inst: &Inst) -> Reg {
        let (scalar, args) = (inst.ty.scalar, &inst.args[..]);
        let count = |selector: &mut Self, code| {
            let source = selector.source(args[0]);
            selector.write(code, Width::Int64, &[source])
        };
        match inst.op {
            Op::Binary(op) => self.arithmetic(op, scalar, args[0], args[1]),
            Op::Unary(op) => {
                let reg = self.reg(args[0]);
                if scalar == Scalar::Bool {
                    return self.update(Code::Xor_rm64_imm32, reg, &[imm32(1)]);
                }
                let result = self.update(
                    if op == UnaryOp::Neg {
                        Code::Neg_rm64
                    } else {
                        Code::Not_rm64
                    },
                    reg,
                    &[],
                );
                self.wrap(result, scalar)
            }
            Op::Select => {
                let (then, otherwise) = (self.read(args[1]), self.reg(args[2]));
                let code = x::on(self.condition(args[0])).copy;
                self.update(code, otherwise, &[then])
            }
            Op::MulHigh => {
                let args = [Arg::ReadIn(self.reg(args[0]), RAX), self.read(args[1])];
                self.double_width(Code::Mul_rm64, &args)[1]
            }
            Op::Math(Math::CountOnes) => count(self, Code::Popcnt_r64_rm64),
            Op::Math(Math::LeadingZeros) => count(self, Code::Lzcnt_r64_rm64),
            Op::Math(Math::TrailingZeros) => count(self, Code::Tzcnt_r64_rm64),
            _ => self.unsupported(inst.ty),
        }
    }

    /// An instruction that writes `rax` and `rdx`, which it returns.
    fn double_width(&mut self, code: Code, args: &[Arg]) -> [Reg; 2] {
        let results = [(); 2].map(|()| self.body.reg(Width::Int64));
        self.push(
            code,
            &[
                args,
                &[Arg::WriteIn(results[0], RAX), Arg::WriteIn(results[1], RDX)],
            ]
            .concat(),
        );
        results
    }

    fn arithmetic(&mut self, op: BinaryOp, scalar: Scalar, a: Value, b: Value) -> Reg {
        use BinaryOp::*;
        use Code::*;
        let (first, constant) = (self.reg(a), self.function.int(b));
        let result = match (op, self.immediate(b)) {
            (Add, Some(Arg::Immediate(_, offset))) => self.write(
                Lea_r64_m,
                Width::Int64,
                &[Arg::Memory(Address::at(first, offset as i32))],
            ),
            (Add, _) => {
                let address = Address {
                    index: Some(self.reg(b)),
                    ..Address::at(first, 0)
                };
                self.write(Lea_r64_m, Width::Int64, &[Arg::Memory(address)])
            }
            (Mul, _) if let Some(factor) = constant.filter(|factor| factor.count_ones() == 1) => {
                self.update(Shl_rm64_imm8, first, &[imm8(factor.trailing_zeros())])
            }
            (Mul, Some(factor)) => self.write(
                Imul_r64_rm64_imm32,
                Width::Int64,
                &[Arg::Read(first), factor],
            ),
            (Min | Max, _) => {
                let (second, less) = (
                    self.read(b),
                    if scalar.is_signed() {
                        Condition::Less
                    } else {
                        Condition::Below
                    },
                );
                self.push(Cmp_r64_rm64, &[Arg::Read(first), second]);
                self.update(
                    x::on(if op == Max { less } else { less.inverse() }).copy,
                    first,
                    &[second],
                )
            }
            (Shl | Shr, _) => self.shift(op, scalar, first, b),
            (Div, _) => {
                let high = if scalar.is_signed() {
                    self.update(Sar_rm64_imm8, first, &[imm8(63)])
                } else {
                    self.word(0)
                };
                let args = [
                    Arg::ReadIn(first, RAX),
                    Arg::ReadIn(high, RDX),
                    self.read(b),
                ];
                self.double_width(
                    if scalar.is_signed() {
                        Idiv_rm64
                    } else {
                        Div_rm64
                    },
                    &args,
                )[0]
            }
            (_, immediate) => {
                let (with_register, with_immediate) = match op {
                    Sub => (Sub_r64_rm64, Sub_rm64_imm32),
                    Mul => (Imul_r64_rm64, INVALID),
                    BitAnd => (And_r64_rm64, And_rm64_imm32),
                    BitOr => (Or_r64_rm64, Or_rm64_imm32),
                    BitXor => (Xor_r64_rm64, Xor_rm64_imm32),
                    _ => (INVALID, INVALID),
                };
                let (code, second) = immediate.map_or_else(
                    || (with_register, self.source(b)),
                    |arg| (with_immediate, arg),
                );
                self.update(code, first, &[second])
            }
        };
        if matches!(op, Add | Sub | Mul | Shl) {
            self.wrap(result, scalar)
        } else {
            result
        }
    }

    fn shift(&mut self, op: BinaryOp, scalar: Scalar, value: Reg, amount: Value) -> Reg {
        let (by_constant, by_register) = match op {
            BinaryOp::Shl => (Code::Shl_rm64_imm8, Code::VEX_Shlx_r64_rm64_r64),
            _ if scalar.is_signed() => (Code::Sar_rm64_imm8, Code::VEX_Sarx_r64_rm64_r64),
            _ => (Code::Shr_rm64_imm8, Code::VEX_Shrx_r64_rm64_r64),
        };
        let limit = scalar.bits() as i32 - 1;
        if let Some(amount) = self.function.int(amount) {
            return self.update(by_constant, value, &[imm8(amount & i64::from(limit))]);
        }
        let mut amount = self.reg(amount);
        if scalar.bytes() < 8 {
            amount = self.update(Code::And_rm64_imm32, amount, &[imm32(limit)]);
        }
        self.write(
            by_register,
            Width::Int64,
            &[Arg::Read(value), Arg::Read(amount)],
        )
    }

    /// A scalar comparison, as zero or one.
    pub(super) fn boolean(&mut self, comparison: Value) -> Reg {
        let code = x::on(self.compare(&self.function[comparison])).set;
        let byte = self.write(code, Width::Int8, &[]);
        self.extend(Arg::Read(byte), Scalar::Bool)
    }

    /// Sets the flags, and returns the condition on them under which `value` is true.
    pub(in crate::cpu::wide::x86) fn condition(&mut self, value: Value) -> Condition {
        if self
            .folded(
                value,
                |op| matches!(op, Op::Binary(op) if op.is_comparison()),
            )
            .is_some()
        {
            return self.compare(&self.function[value]);
        }
        let reg = self.read(value);
        self.push(Code::Test_rm64_r64, &[reg, reg]);
        Condition::NotEqual
    }

    fn compare(&mut self, inst: &Inst) -> Condition {
        use {BinaryOp::*, Condition::*};
        let (op, scalar) = (
            if let Op::Binary(op) = inst.op { op } else { Ne },
            self.ty(inst.args[0]).scalar,
        );
        if scalar.is_float() && matches!(op, Lt | Le) {
            // With the operands swapped, NaN makes both false.
            let args = [self.read(inst.args[1]), self.source(inst.args[0])];
            self.push(
                self.code(
                    if scalar == Scalar::F32 {
                        x::UCOMISS
                    } else {
                        x::UCOMISD
                    },
                    Width::Vec128,
                    &[],
                ),
                &args,
            );
            return if op == Lt { Above } else { NotBelow };
        }
        if scalar.is_float() {
            let mask = self.compare_lanes(op, inst.args[0], inst.args[1]);
            let bits = self.in_general(mask);
            self.push(Code::Test_rm64_imm32, &[Arg::Read(bits), imm32(1)]);
            return NotEqual;
        }
        let is_swapped = self.immediate(inst.args[0]).is_some();
        let (a, b) = (
            inst.args[usize::from(is_swapped)],
            inst.args[usize::from(!is_swapped)],
        );
        let first = self.read(a);
        let (code, second) = self.immediate(b).map_or_else(
            || (Code::Cmp_r64_rm64, self.source(b)),
            |arg| (Code::Cmp_rm64_imm32, arg),
        );
        self.push(code, &[first, second]);
        let [less, greater] = if scalar.is_signed() {
            [Less, Greater]
        } else {
            [Below, Above]
        };
        let [less, greater] = if is_swapped {
            [greater, less]
        } else {
            [less, greater]
        };
        match op {
            Eq => Equal,
            Lt => less,
            Le => greater.inverse(),
            _ => NotEqual,
        }
    }
}
