//! Selects conversions, and moves between kinds of register.

use tir_core::ir::{DType, Scalar};

use super::super::HALF;
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::{Reg, Width};

impl Selector<'_> {
    /// The vector register and the lane that the scalar `value` is taken from, if it is.
    pub(super) fn lane_of(&mut self, value: Value) -> Option<(Reg, usize)> {
        let Inst { op, ty, args } = &self.function[value];
        match *op {
            _ if ty.is_vector() => None,
            Op::Extract(lane) => Some((self.reg(args[0]), lane.into())),
            Op::Reinterpret if !self.is_general(self.ty(args[0])) => Some((self.reg(args[0]), 0)),
            _ => None,
        }
    }

    /// The same for any scalar that need not pass through a general register to get there.
    pub(super) fn element(&mut self, value: Value) -> Option<(Reg, usize)> {
        let ty = self.ty(value);
        (self.lane_of(value)).or_else(|| match self.is_general(ty) {
            true => {
                let load = a::load(true, bytes(ty));
                Some((self.reload(self.bare(value), load, Width::Vec128)?, 0))
            }
            false => Some((self.reg(value), 0)),
        })
    }

    /// The bits of `value` at the start of a vector register.
    fn in_vector(&mut self, value: Value) -> Reg {
        match self.element(value) {
            Some((reg, 0)) => reg,
            _ if !self.is_general(self.ty(value)) => self.reg(value),
            _ => {
                let reg = self.reg(value);
                self.once(a::TO_VECTOR, Width::Vec128, &reads(&[reg]))
            }
        }
    }

    /// One integer `lane` of `vector`, extended.
    pub(super) fn lane(&mut self, vector: Reg, scalar: Scalar, lane: usize) -> Reg {
        let code = match scalar.is_signed() && scalar.bytes() < 4 {
            true => a::SMOV,
            false => a::UMOV.upper(scalar.bytes() == 8),
        };
        self.general(code.at_lane(scalar.bytes(), lane), &[vector])
    }

    /// The first bits of `vector` as a `ty`.
    fn retype(&mut self, vector: Reg, ty: DType) -> Reg {
        match self.is_general(ty) {
            true => self.lane(vector, ty.scalar, 0),
            false => vector,
        }
    }

    pub(super) fn reinterpret(&mut self, result: Value) -> Reg {
        let (ty, value) = (self.ty(result), self.function[result].args[0]);
        match [self.ty(value), ty].map(|it| self.is_general(it)) {
            [true, true] => {
                let reg = self.reg(value);
                self.finish(reg, result)
            }
            [false, true] if bytes(ty) >= 4 || ty.scalar.is_unsigned() => {
                let reloaded = self.reload(value, a::load(false, bytes(ty)), Width::Int64);
                reloaded.unwrap_or_else(|| {
                    let vector = self.reg(value);
                    self.retype(vector, ty)
                })
            }
            _ => {
                let vector = self.in_vector(value);
                self.retype(vector, ty)
            }
        }
    }

    pub(super) fn convert(&mut self, inst: &Inst) -> Reg {
        let (value, to) = (inst.args[0], inst.ty);
        let from = self.ty(value).scalar;
        let (size, wanted) = (from.bytes(), to.scalar.bytes());
        match inst.op {
            Op::FromHalf => return self.widen_floats(value),
            Op::ToHalf => {
                let bits = self.vector_of(a::FCVTN, &[value]);
                return self.retype(bits, to);
            }
            _ if !to.is_vector() => return self.convert_scalar(value, to.scalar),
            _ => {}
        }
        match (from.is_float(), to.scalar.is_float()) {
            (true, true) if size < wanted => self.widen_floats(value),
            (true, true) => self.vector_of(a::FCVTN.of_float(from), &[value]),
            (true, false) => {
                let (float, reg) = match size < wanted {
                    true => (Scalar::F64, self.widen_floats(value)),
                    false => (from, self.reg(value)),
                };
                let is_unsigned = to.scalar.is_unsigned();
                let code = a::V_FCVTZS.whole().of_float(float).unsigned(is_unsigned);
                let whole = self.vector(code, &[reg]);
                match size > wanted {
                    true => self.vector(a::SQXTN.sized(wanted).unsigned(is_unsigned), &[whole]),
                    false => whole,
                }
            }
            (false, true) => {
                let code = a::V_SCVTF
                    .whole()
                    .of_float(to.scalar)
                    .unsigned(from.is_unsigned());
                let reg = self.widen(value, wanted);
                self.vector(code, &[reg])
            }
            (false, false) if size < wanted => self.widen(value, wanted),
            (false, false) => self.truncate(value, wanted),
        }
    }

    /// From the bits of `f16` to `f32`, or from that to `f64`.
    fn widen_floats(&mut self, value: Value) -> Reg {
        let ty = self.ty(value);
        let (reg, offset) = match self.part_of(value) {
            Some((reg, offset)) if offset % HALF == 0 => (reg, offset),
            _ if ty.is_vector() => (self.reg(value), 0),
            _ => (self.in_vector(value), 0),
        };
        let to = if ty.scalar.bytes() == 4 {
            Scalar::F64
        } else {
            Scalar::F32
        };
        self.vector(a::FCVTL.of_float(to).upper(offset > 0), &[reg])
    }

    fn convert_scalar(&mut self, value: Value, to: Scalar) -> Reg {
        let (from, reg) = (self.ty(value).scalar, self.reg(value));
        let between = |codes: [Code; 2], integer: Scalar, float: Scalar| {
            let code = codes[usize::from(integer.is_unsigned())];
            code.long(integer.bytes() == 8).of_float(float)
        };
        match (from, to) {
            (Scalar::F32, Scalar::F64) => self.vector(a::TO_DOUBLE, &[reg]),
            (Scalar::F64, Scalar::F32) => self.vector(a::TO_SINGLE, &[reg]),
            _ if to.is_float() => self.vector(between([a::SCVTF, a::UCVTF], from, to), &[reg]),
            _ => self.general(between([a::FCVTZS, a::FCVTZU], to, from), &[reg]),
        }
    }
}
