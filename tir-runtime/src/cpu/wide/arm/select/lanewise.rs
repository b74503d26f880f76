//! Selects arithmetic on vectors of integers, comparisons and choices.

use tir_core::ir::{BinaryOp, DType, Math, Scalar, UnaryOp};

use super::super::WHOLE;
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::Reg;

/// The one instruction that does `op` on lanes of type `ty`.
fn simple(op: &Op, ty: DType) -> Option<Code> {
    use {BinaryOp::*, Math::*};
    Some(match op {
        Op::Binary(Mul) => a::V_MUL.lanes(ty),
        Op::Binary(Min) => a::SMIN.signed_as(ty),
        Op::Binary(Max) => a::SMAX.signed_as(ty),
        Op::Binary(BitAnd) => a::V_AND.whole(),
        Op::Binary(BitOr) => a::V_ORR.whole(),
        Op::Binary(BitXor) => a::V_EOR.whole(),
        Op::Unary(UnaryOp::Not) => a::V_NOT.whole(),
        Op::Unary(UnaryOp::Neg) => a::V_NEG.lanes(ty),
        Op::Math(Abs) => a::V_ABS.lanes(ty),
        Op::Math(LeadingZeros) => a::V_CLZ.lanes(ty),
        Op::Math(SaturatingAdd) => a::SQADD.signed_as(ty),
        Op::Math(SaturatingSub) => a::SQSUB.signed_as(ty),
        Op::Average => a::SRHADD.signed_as(ty),
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn lanewise(&mut self, inst: &Inst) -> Reg {
        use BinaryOp::*;
        let (ty, args) = (inst.ty, &inst.args[..]);
        let size = ty.scalar.bytes();
        match inst.op {
            Op::Binary(op) if op.is_comparison() => self.compare_lanes(op, args[0], args[1]),
            Op::Binary(op @ (Add | Sub)) => self.add_lanes(op, args[0], args[1]),
            Op::Binary(op @ (Shl | Shr)) => self.shift_lanes(op, args[0], args[1]),
            Op::Binary(Mul) if let Some(halves) = self.halves(args) => {
                self.vector(halves.code(a::SMULL), &halves.regs)
            }
            Op::Binary(op @ (BitAnd | BitOr))
                if let Some(operands) = self.one_inverted(args[0], args[1]) =>
            {
                self.vector_of(
                    if op == BitAnd { a::V_BIC } else { a::V_ORN }.whole(),
                    &operands,
                )
            }
            Op::MulLowHalves => self.multiply_low_halves(args[0], args[1]),
            Op::MulHigh => {
                let products = self.whole_products(args);
                self.vector(a::UZP2.lanes(ty), &products)
            }
            // It saturates only where both factors are the least number.
            Op::MulHighRounded
                if args
                    .iter()
                    .any(|&it| self.function.int(it) > Some(i16::MIN.into())) =>
            {
                self.vector_of(a::SQRDMULH.lanes(ty), args)
            }
            Op::MulHighRounded => {
                let ([low, high], code) = (self.whole_products(args), a::RSHRN.right(size, 15));
                let first = self.vector(code, &[low]);
                self.update(code.upper(true), first, &reads(&[high]))
            }
            Op::DotBytes(_) | Op::Math(Math::DotU8I8) => self.dot(inst),
            Op::SumDifferences => {
                let distances = self.vector_of(a::SABD.whole().unsigned(true), args);
                self.add_up_bytes(distances, size)
            }
            Op::Math(Math::CountOnes) => {
                let counts = self.vector_of(a::CNT.whole(), args);
                self.add_up_bytes(counts, size)
            }
            Op::RotateRight(by) => {
                let (reg, by) = (self.reg(args[0]), u32::from(by));
                let upper = self.vector(a::SHL.whole().left(size, ty.scalar.bits() - by), &[reg]);
                self.update(a::SRI.whole().right(size, by), upper, &reads(&[reg]))
            }
            ref op => match simple(op, ty) {
                Some(code) => self.vector_of(code, args),
                None => self.unsupported(ty),
            },
        }
    }

    /// The sum of the bytes in each lane of this `size`.
    fn add_up_bytes(&mut self, bytes: Reg, size: usize) -> Reg {
        (0..size.ilog2()).fold(bytes, |sums, step| {
            self.vector(a::SADDLP.whole().sized(1 << step).unsigned(true), &[sums])
        })
    }

    /// Operands that commute, with what one of them inverts in second place.
    fn one_inverted(&self, x: Value, y: Value) -> Option<[Value; 2]> {
        [[x, y], [y, x]].into_iter().find_map(|[kept, other]| {
            let inst = self.source(other);
            (inst.op == Op::Unary(UnaryOp::Not) && self.is_local(other))
                .then(|| [kept, inst.args[0]])
        })
    }

    fn dot(&mut self, inst: &Inst) -> Reg {
        let (x, y) = (inst.args[1], inst.args[2]);
        let [whole, by_second, by_first] = match inst.op {
            Op::DotBytes(scalar) => [a::SDOT, a::SDOT_LANE, a::SDOT_LANE]
                .map(|code| code.sized(4).unsigned(scalar == Scalar::U8)),
            _ => [a::USDOT, a::USDOT_LANE, a::SUDOT_LANE],
        };
        let (code, factors) = if let Some((reg, lane)) = self.repeated_lane(y) {
            (by_second.by_lane(4, lane), [self.reg(x), reg])
        } else if let Some((reg, lane)) = self.repeated_lane(x) {
            (by_first.by_lane(4, lane), [self.reg(y), reg])
        } else {
            (whole, [self.reg(x), self.reg(y)])
        };
        let total = self.reg(inst.args[0]);
        self.update(code.whole(), total, &reads(&factors))
    }

    fn add_lanes(&mut self, op: BinaryOp, x: Value, y: Value) -> Reg {
        let (ty, is_sum) = (self.ty(x), op == BinaryOp::Add);
        let orders = &[[x, y], [y, x]][..1 + usize::from(is_sum)];
        if let Some((code, operands)) = orders.iter().find_map(|&[x, y]| self.idiom(op, x, y)) {
            return self.vector_of(code, &operands);
        }
        for &[total, term] in orders {
            if let Some(factors) = self.fused(term, BinaryOp::Mul) {
                return self.add_product(is_sum, total, factors);
            }
        }
        for &[total, term] in orders.iter().filter(|_| is_sum) {
            if let Some((shifted, by)) = self.fused_shift(term, BinaryOp::Shr) {
                let code = a::SSRA.whole().right(ty.scalar.bytes(), by);
                let code = code.unsigned(self.ty(shifted).scalar.is_unsigned());
                let (total, shifted) = (self.reg(total), self.read(shifted));
                return self.update(code, total, &[shifted]);
            }
        }
        let [both, second, neither] = match is_sum {
            true => [a::SADDL, a::SADDW, a::V_ADD],
            false => [a::SSUBL, a::SSUBW, a::V_SUB],
        };
        if let Some(halves) = self.halves(&[x, y]) {
            return self.vector(halves.code(both), &halves.regs);
        }
        for &[total, term] in orders {
            if let Some(half) = self.halves(&[term]) {
                let total = self.reg(total);
                return self.vector(half.code(second), &[total, half.regs[0]]);
            }
        }
        self.vector_of(neither.lanes(ty), &[x, y])
    }

    /// The one instruction for `x op y` and its operands, if that is a distance, a mean or sums of neighbours.
    fn idiom(&self, op: BinaryOp, x: Value, y: Value) -> Option<(Code, [Value; 2])> {
        use BinaryOp::*;
        let (first, ty) = (self.source(x), self.source(x).ty);
        let ends: [Value; 2] = first.args[..].try_into().ok()?;
        let is_on_ends = |value, op| self.operands(value, op) == Some(ends);
        let with_one = |op| {
            self.operands(y, op)
                .filter(|it| self.function.int(it[1]) == Some(1))
        };
        let halves_difference =
            |op| with_one(op).is_some_and(|it| is_on_ends(it[0], BitXor) && self.ty(it[0]) == ty);
        let takes = |inst: &Inst, first: u16| match &inst.op {
            Op::Shuffle(lanes) => {
                inst.args[..] == ends
                    && lanes
                        .iter()
                        .copied()
                        .eq((first..).step_by(2).take(lanes.len()))
            }
            _ => false,
        };
        let is_whole = bytes(self.ty(ends[0])) == WHOLE;
        let code = match (op, &first.op) {
            (Add, Op::Shuffle(_)) if is_whole && takes(first, 0) && takes(self.source(y), 1) => {
                a::ADDP.lanes(ty)
            }
            _ if ty.scalar.bytes() == 8 => return None,
            (Sub, Op::Binary(Max)) if is_on_ends(y, Min) => a::SABD.signed_as(ty),
            (Sub, Op::Average) if halves_difference(BitAnd) => a::SHADD.signed_as(ty),
            (Add, Op::Binary(BitAnd)) if halves_difference(Shr) => a::SHADD.signed_as(ty),
            (Sub, Op::Binary(BitOr)) if halves_difference(Shr) => a::SRHADD.signed_as(ty),
            _ => return None,
        };
        Some((code, ends))
    }

    fn shift_lanes(&mut self, op: BinaryOp, value: Value, amount: Value) -> Reg {
        let (ty, is_left) = (self.ty(value), op == BinaryOp::Shl);
        let (size, limit) = (ty.scalar.bytes(), ty.scalar.bits() as u8 - 1);
        let is_unsigned = ty.scalar.is_unsigned();
        match self
            .function
            .int(amount)
            .map(|by| u32::from(by as u8 & limit))
        {
            Some(0) => return self.vector_of(a::COPY_VECTOR, &[value]),
            Some(by) if is_left => {
                return (self.widen_and_shift(value, by))
                    .unwrap_or_else(|| self.vector_of(a::SHL.whole().left(size, by), &[value]));
            }
            Some(by) => {
                return self.vector_of(
                    a::SSHR.whole().right(size, by).unsigned(is_unsigned),
                    &[value],
                );
            }
            None => {}
        }
        // Only the lowest byte of each amount counts, and to the right is by a negative one.
        let amounts = match self.function.constant_bytes(amount) {
            Some(bytes) => {
                let signed = |byte: u8| {
                    if is_left {
                        byte & limit
                    } else {
                        (byte & limit).wrapping_neg()
                    }
                };
                self.pattern(&Vec::from_iter(bytes.into_iter().map(signed)))
            }
            None => {
                let mut amounts = self.reg(amount);
                if !self.function.is_shift_amount(amount) {
                    let limits = self.pattern(&[limit]);
                    amounts = self.vector(a::V_AND.whole(), &[amounts, limits]);
                }
                match is_left {
                    true => amounts,
                    false => self.vector(a::V_NEG.lanes(ty), &[amounts]),
                }
            }
        };
        let value = self.reg(value);
        self.vector(a::SSHL.signed_as(ty), &[value, amounts])
    }

    /// The mask of the lanes in which `x op y`.
    pub(super) fn compare_lanes(&mut self, op: BinaryOp, x: Value, y: Value) -> Reg {
        let ty = self.ty(x);
        if op == BinaryOp::Ne {
            if let Some(bits) = self.tested_bits(x, y) {
                return self.vector_of(a::CMTST.lanes(ty), &bits);
            }
            let equal = self.compare_lanes(BinaryOp::Eq, x, y);
            return self.vector(a::V_NOT.whole(), &[equal]);
        }
        let [float, integer] = match op {
            BinaryOp::Eq => [a::FCMEQ, a::CMEQ],
            BinaryOp::Lt => [a::FCMGT, a::CMGT],
            _ => [a::FCMGE, a::CMGE],
        };
        let code = match ty.scalar.is_float() {
            true => float.whole().of_float(ty.scalar),
            false => integer.signed_as(ty),
        };
        self.vector_of(code, &[y, x])
    }

    /// What has a bit in common where `x != y`, if `y` is an integer zero.
    fn tested_bits(&self, x: Value, y: Value) -> Option<[Value; 2]> {
        (self.function.int(y) == Some(0)).then(|| self.fused(x, BinaryOp::BitAnd).unwrap_or([x, x]))
    }

    pub(super) fn blend(&mut self, condition: Value, then: Value, otherwise: Value) -> Reg {
        let Inst { op, args, .. } = &self.function[condition];
        let is_own = self.is_only_for_user(condition);
        let opposite = match op {
            _ if !is_own => None,
            Op::Unary(UnaryOp::Not) => Some(self.reg(args[0])),
            Op::Binary(BinaryOp::Ne) if self.tested_bits(args[0], args[1]).is_none() => {
                Some(self.compare_lanes(BinaryOp::Eq, args[0], args[1]))
            }
            Op::Binary(BinaryOp::Eq) if self.tested_bits(args[0], args[1]).is_some() => {
                Some(self.compare_lanes(BinaryOp::Ne, args[0], args[1]))
            }
            _ => None,
        };
        match opposite {
            Some(mask) => self.blend_by((mask, true), otherwise, then),
            None => {
                let mask = (self.reg(condition), self.dies(condition));
                self.blend_by(mask, then, otherwise)
            }
        }
    }

    /// Chooses by a mask, which may be overwritten if it `is_spent`.
    pub(super) fn blend_by(
        &mut self,
        (mask, is_spent): (Reg, bool),
        then: Value,
        otherwise: Value,
    ) -> Reg {
        let is_zero = |value| {
            self.function
                .number(value)
                .is_some_and(|it| it.to_bits() == 0)
        };
        let is_carried = |value| self.function[value].op == Op::Bound && self.dies(value);
        let keeps = |value| is_carried(value) || !is_spent && self.dies(value);
        let (code, first, second) = match () {
            _ if is_zero(otherwise) => (a::V_AND, None, then),
            _ if is_zero(then) => (a::V_BIC, None, otherwise),
            _ if keeps(otherwise) => (a::BIT, Some(otherwise), then),
            _ if keeps(then) => (a::BIF, Some(then), otherwise),
            _ => {
                let arms = [self.read(then), self.read(otherwise)];
                return self.update(a::BSL.whole(), mask, &arms);
            }
        };
        let operands = [self.reg(second), mask];
        match first.map(|it| self.reg(it)) {
            Some(first) => self.update(code.whole(), first, &reads(&operands)),
            None => self.vector(code.whole(), &operands),
        }
    }
}
