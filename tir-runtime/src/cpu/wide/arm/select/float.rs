//! Selects arithmetic on floats, single or in vectors.

use tir_core::ir::{BinaryOp, Math, UnaryOp};

use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::Reg;

/// The one instruction that does `op`, for a scalar and for a vector.
fn simple(op: &Op) -> Option<[Code; 2]> {
    use {BinaryOp::*, Math::*};
    Some(match op {
        Op::Binary(Add) => [a::FADD, a::V_FADD],
        Op::Binary(Sub) => [a::FSUB, a::V_FSUB],
        Op::Binary(Mul) => [a::FMUL, a::V_FMUL],
        Op::Binary(Div) => [a::FDIV, a::V_FDIV],
        Op::Extremum(Min) => [a::FMINNM, a::V_FMINNM],
        Op::Extremum(_) => [a::FMAXNM, a::V_FMAXNM],
        Op::Unary(UnaryOp::Neg) => [a::FNEG, a::V_FNEG],
        Op::Math(Abs) => [a::FABS, a::V_FABS],
        Op::Math(Sqrt) => [a::FSQRT, a::V_FSQRT],
        Op::Math(Floor) => [a::FRINTM, a::V_FRINTM],
        Op::Math(Ceil) => [a::FRINTP, a::V_FRINTP],
        Op::Math(Trunc) => [a::FRINTZ, a::V_FRINTZ],
        Op::Math(Round) => [a::FRINTA, a::V_FRINTA],
        Op::Math(RoundEven) => [a::FRINTN, a::V_FRINTN],
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn float(&mut self, inst: &Inst) -> Reg {
        let (ty, args) = (self.function.operand_type(inst), &inst.args[..]);
        let (scalar, is_vector) = (ty.scalar, ty.is_vector());
        let lanes = |code: Code| code.whole().of_float(scalar);
        match inst.op {
            Op::Binary(op) if op.is_comparison() => self.compare_lanes(op, args[0], args[1]),
            Op::Math(Math::Fma) => self.multiply_add(args[0], args[1], args[2]),
            Op::Math(Math::DotBf16) => {
                let (total, factors) =
                    (self.reg(args[0]), [self.read(args[1]), self.read(args[2])]);
                // `bfdot` would round otherwise.
                let odd = self.update(a::BFMLAL.upper(true), total, &factors);
                self.update(a::BFMLAL, odd, &factors)
            }
            Op::Binary(BinaryOp::Mul)
                if let Some((regs, lane)) = self.with_element(args[0], args[1]) =>
            {
                self.vector(lanes(a::FMUL_LANE).by_lane(scalar.bytes(), lane), &regs)
            }
            Op::Math(Math::Abs)
                if is_vector && let Some(ends) = self.fused(args[0], BinaryOp::Sub) =>
            {
                self.vector_of(lanes(a::FABD), &ends)
            }
            Op::PickLess | Op::PickGreater => {
                let (x, y) = (args[0], args[1]);
                let [low, high] = if inst.op == Op::PickLess {
                    [x, y]
                } else {
                    [y, x]
                };
                if is_vector {
                    let mask = self.compare_lanes(BinaryOp::Lt, low, high);
                    return self.blend_by((mask, true), x, y);
                }
                let chosen = [self.reg(x), self.reg(y)];
                let holds = self.compare_floats(BinaryOp::Lt, low, high);
                self.vector(a::FCSEL.of_float(scalar).when(holds), &chosen)
            }
            Op::Select => {
                let chosen = [self.reg(args[1]), self.reg(args[2])];
                let holds = self.condition(args[0]);
                self.vector(a::FCSEL.of_float(scalar).when(holds), &chosen)
            }
            ref op => match simple(op) {
                Some([_, code]) if is_vector => self.vector_of(lanes(code), args),
                Some([code, _]) => self.vector_of(code.of_float(scalar), args),
                None => self.unsupported(inst.ty),
            },
        }
    }

    /// The register and the lane that the vector `value` repeats, if a loop would otherwise have to spread it.
    pub(super) fn repeated_lane(&mut self, value: Value) -> Option<(Reg, usize)> {
        let size = self.ty(value).scalar.bytes();
        let Inst { op, ty, args } = &self.function[self.bare(value)];
        match op {
            _ if ty.scalar.bytes() != size || !self.is_local(self.bare(value)) => None,
            Op::Splat => self.element(args[0]),
            Op::Shuffle(lanes) if lanes.iter().all(|&lane| lane == lanes[0]) => {
                let count = self.ty(args[0]).lanes;
                let source = self.reg(args[usize::from(lanes[0] / count)]);
                Some((source, (lanes[0] % count).into()))
            }
            _ => None,
        }
    }

    /// Two factors that commute, of which the second is only a lane of its register.
    pub(super) fn with_element(&mut self, x: Value, y: Value) -> Option<([Reg; 2], usize)> {
        [[x, y], [y, x]].into_iter().find_map(|[whole, repeated]| {
            let (reg, lane) = self.repeated_lane(repeated)?;
            Some(([self.reg(whole), reg], lane))
        })
    }

    fn multiply_add(&mut self, x: Value, y: Value, total: Value) -> Reg {
        let (ty, mut subtracts) = (self.ty(total), false);
        let [x, y] = [x, y].map(|factor| match &self.function[factor] {
            inst if inst.op == Op::Unary(UnaryOp::Neg) && self.is_local(factor) => {
                subtracts = !subtracts;
                inst.args[0]
            }
            _ => factor,
        });
        let [single, whole, by_lane] = match subtracts {
            true => [a::FMSUB, a::FMLS, a::FMLS_LANE],
            false => [a::FMADD, a::FMLA, a::FMLA_LANE],
        };
        if !ty.is_vector() {
            return self.vector_of(single.of_float(ty.scalar), &[x, y, total]);
        }
        let (code, factors) = match self.with_element(x, y) {
            Some((factors, lane)) => (by_lane.by_lane(ty.scalar.bytes(), lane), factors),
            None => (whole, [self.reg(x), self.reg(y)]),
        };
        let total = self.reg(total);
        self.update(code.whole().of_float(ty.scalar), total, &reads(&factors))
    }
}
