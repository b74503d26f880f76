//! Selects conversions, and moves between kinds of register.

use iced_x86::Code;
use tir_core::ir::{DType, Scalar};

use super::{Opcode, Selector, imm8, size_index, x};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::{Arg, Reg, Width};

/// The instructions between integer lanes of 1 and 2, 1 and 4, 2 and 4, 1 and 8, 2 and 8, and 4 and 8 bytes.
const SIGN_EXTEND: [Opcode; 6] = [
    x::PMOVSXBW,
    x::PMOVSXBD,
    x::PMOVSXWD,
    x::PMOVSXBQ,
    x::PMOVSXWQ,
    x::PMOVSXDQ,
];
const ZERO_EXTEND: [Opcode; 6] = [
    x::PMOVZXBW,
    x::PMOVZXBD,
    x::PMOVZXWD,
    x::PMOVZXBQ,
    x::PMOVZXWQ,
    x::PMOVZXDQ,
];
const TRUNCATE: [Opcode; 6] = [
    x::PMOVWB,
    x::PMOVDB,
    x::PMOVDW,
    x::PMOVQB,
    x::PMOVQW,
    x::PMOVQD,
];

fn between(opcodes: [Opcode; 6], narrow: DType, wide: DType) -> Opcode {
    opcodes[size_index(wide) * (size_index(wide) - 1) / 2 + size_index(narrow)]
}

impl Selector<'_> {
    /// The bits of `reg` at the start of a vector register.
    pub(super) fn in_vector(&mut self, reg: Reg) -> Reg {
        if reg.width == Width::Int64 {
            self.vector(x::MOVQ_FROM_GENERAL, Width::Vec128, &[Arg::Read(reg)])
        } else {
            reg
        }
    }

    /// The first 64 bits of `reg` in a general register.
    pub(super) fn in_general(&mut self, reg: Reg) -> Reg {
        match reg.width {
            Width::Int64 => reg,
            Width::Mask => self.write(Code::VEX_Kmovq_r64_kr, Width::Int64, &[Arg::Read(reg)]),
            _ => self.vector(
                x::MOVQ_TO_GENERAL,
                Width::Int64,
                &[Arg::Read(reg.at(Width::Vec128))],
            ),
        }
    }

    /// The bits of `reg` as a `ty`.
    fn retype(&mut self, reg: Reg, ty: DType) -> Reg {
        if self.width(ty) != Width::Int64 {
            return self.in_vector(reg);
        }
        let bits = self.in_general(reg);
        self.wrap(bits, ty.scalar)
    }

    pub(super) fn reinterpret(&mut self, result: Value) -> Reg {
        let (ty, value) = (self.ty(result), self.function[result].args[0]);
        let load = &self.function[value];
        if let (Op::Load(access), true) = (&load.op, self.folding.is_folded(value)) {
            return self.load(&Inst { ty, ..load.clone() }, *access);
        }
        let reg = self.reg(value);
        if [reg.width, self.width(ty)] == [Width::Int64; 2] {
            return self.finish(reg, result);
        }
        self.retype(reg, ty)
    }

    pub(super) fn convert(&mut self, inst: &Inst) -> Reg {
        use Scalar::*;
        let (value, to, width) = (inst.args[0], inst.ty, self.width(inst.ty));
        let from = self.ty(value);
        let opcode = match (&inst.op, from.scalar, to.scalar) {
            (Op::ToHalf, ..) => {
                let args = [self.read(value), imm8(0)];
                let bits = self.vector(x::CVTPS2PH, Width::vector(bytes(to)), &args);
                return self.retype(bits, to);
            }
            (Op::FromHalf, ..) => x::CVTPH2PS,
            (_, F32 | F64, U32 | U64) => return self.saturate_to_unsigned(value, to),
            _ if !to.is_vector() => return self.convert_scalar(value, to),
            (_, I32, F32) => x::CVTDQ2PS,
            (_, I32, F64) => x::CVTDQ2PD,
            (_, I64, F32) => x::CVTQQ2PS,
            (_, I64, F64) => x::CVTQQ2PD,
            (_, U32, F32) => x::CVTUDQ2PS,
            (_, U32, F64) => x::CVTUDQ2PD,
            (_, U64, F32) => x::CVTUQQ2PS,
            (_, U64, F64) => x::CVTUQQ2PD,
            (_, F32, I32) => x::CVTTPS2DQ,
            (_, F64, I32) => x::CVTTPD2DQ,
            (_, F32, I64) => x::CVTTPS2QQ,
            (_, F64, I64) => x::CVTTPD2QQ,
            (_, F32, F64) => x::CVTPS2PD,
            (_, F64, F32) => x::CVTPD2PS,
            _ if bytes(from) < bytes(to) => between(
                if from.scalar.is_signed() {
                    SIGN_EXTEND
                } else {
                    ZERO_EXTEND
                },
                from,
                to,
            ),
            _ if self.isa.features.avx512 => between(TRUNCATE, to, from),
            _ => {
                let reg = self.reg(value);
                return self.truncate_lanes(reg, from, to.scalar.bytes());
            }
        };
        // These read from memory just what fills their result.
        let folds = bytes(from) <= bytes(to) && bytes(to) >= 16;
        let source = folds
            .then(|| self.in_memory(value))
            .flatten()
            .unwrap_or_else(|| {
                let reg = self.reg(value);
                Arg::Read(self.in_vector(reg))
            });
        self.vector(opcode, width, &[source])
    }

    /// Rust's `as`. The maximum takes NaN to zero, and the conversion takes what is too large to all ones.
    fn saturate_to_unsigned(&mut self, value: Value, to: DType) -> Reg {
        let (from, reg) = (self.ty(value), self.reg(value));
        let (is_double, is_long) = (from.scalar == Scalar::F64, to.scalar == Scalar::U64);
        let (max, conversions) = match (to.is_vector(), is_double) {
            (true, false) => (x::MAXPS, [x::CVTTPS2UDQ, x::CVTTPS2UQQ]),
            (true, true) => (x::MAXPD, [x::CVTTPD2UDQ, x::CVTTPD2UQQ]),
            (false, false) => (x::MAXSS, [x::CVTTSS2USI_32, x::CVTTSS2USI]),
            (false, true) => (x::MAXSD, [x::CVTTSD2USI_32, x::CVTTSD2USI]),
        };
        let zero = self.pattern(&[0], reg.width);
        let floored = self.vector(max, reg.width, &[Arg::Read(reg), Arg::Read(zero)]);
        let width = self.width(to);
        let written = if to == Scalar::U32 {
            Width::Int32
        } else {
            width
        };
        self.vector(
            conversions[usize::from(is_long)],
            written,
            &[Arg::Read(floored)],
        )
        .at(width)
    }

    /// The first `size` bytes of each lane of `reg`, which holds a `ty`.
    pub(super) fn truncate_lanes(&mut self, reg: Reg, ty: DType, size: usize) -> Reg {
        let kept: Vec<usize> = (0..bytes(ty))
            .filter(|at| at % ty.scalar.bytes() < size)
            .collect();
        self.shuffle_bytes([reg, reg], &kept)
    }

    fn convert_scalar(&mut self, value: Value, to: DType) -> Reg {
        use Scalar::*;
        let (from, reg) = (self.ty(value).scalar, self.reg(value));
        let source = Arg::Read(reg);
        match (from, to.scalar) {
            (F32, F64) => self.vector(x::CVTSS2SD, Width::Vec128, &[source, source]),
            (F64, F32) => self.vector(x::CVTSD2SS, Width::Vec128, &[source, source]),
            (_, F32 | F64) => {
                // The other lanes come from a fresh zero, so that it waits for nothing else.
                let zero = Arg::Read(self.pattern(&[0], Width::Vec128));
                let opcodes = match from {
                    I64 => [x::CVTSI2SS, x::CVTSI2SD],
                    U64 => [x::CVTUSI2SS, x::CVTUSI2SD],
                    _ => [x::CVTSI2SS_32, x::CVTSI2SD_32],
                };
                let opcode = opcodes[usize::from(to == F64)];
                let source = Arg::Read(reg.at(self.bits(value)));
                self.vector(opcode, Width::Vec128, &[zero, source])
            }
            (_, I64) => self.vector(
                if from == F32 {
                    x::CVTTSS2SI
                } else {
                    x::CVTTSD2SI
                },
                Width::Int64,
                &[source],
            ),
            _ => {
                let low = self.vector(
                    if from == F32 {
                        x::CVTTSS2SI_32
                    } else {
                        x::CVTTSD2SI_32
                    },
                    Width::Int32,
                    &[source],
                );
                low.at(Width::Int64)
            }
        }
    }
}
