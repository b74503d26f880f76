//! Selects arithmetic in vector registers: on vectors, masks and scalar floats.

use iced_x86::Code;
use tir_core::ir::{BinaryOp, DType, Math, Scalar, UnaryOp};

use super::{Opcode, Selector, imm8, size_index, x};
use crate::cpu::ssa::{Inst, Op, Value};
use crate::cpu::wide::mir::{Arg, Reg, Width};

/// Of `opcodes` for packed `f32`, packed `f64`, scalar `f32` and scalar `f64`, the one for `ty`.
fn for_float<T: Copy>(ty: DType, opcodes: [T; 4]) -> T {
    opcodes[usize::from(ty.scalar == Scalar::F64) + 2 * usize::from(!ty.is_vector())]
}

/// Of `opcodes` for signed and unsigned lanes of each size, the one for `ty`.
fn for_integer(ty: DType, opcodes: [&[Opcode]; 2]) -> Option<Opcode> {
    opcodes[usize::from(ty.scalar.is_unsigned())]
        .get(size_index(ty))
        .copied()
}

/// The one instruction that does `op` on two operands of type `ty`, and whether they commute.
fn simple(op: &Op, ty: DType) -> Option<(Opcode, bool)> {
    use BinaryOp::*;
    let is_float = ty.scalar.is_float();
    Some(match op {
        Op::Binary(Add) if is_float => (
            for_float(ty, [x::ADDPS, x::ADDPD, x::ADDSS, x::ADDSD]),
            true,
        ),
        Op::Binary(Sub) if is_float => (
            for_float(ty, [x::SUBPS, x::SUBPD, x::SUBSS, x::SUBSD]),
            false,
        ),
        Op::Binary(Mul) if is_float => (
            for_float(ty, [x::MULPS, x::MULPD, x::MULSS, x::MULSD]),
            true,
        ),
        Op::Binary(Div) if is_float => (
            for_float(ty, [x::DIVPS, x::DIVPD, x::DIVSS, x::DIVSD]),
            false,
        ),
        Op::PickLess => (
            for_float(ty, [x::MINPS, x::MINPD, x::MINSS, x::MINSD]),
            false,
        ),
        Op::PickGreater => (
            for_float(ty, [x::MAXPS, x::MAXPD, x::MAXSS, x::MAXSD]),
            false,
        ),
        Op::Binary(Add) => (
            [x::PADDB, x::PADDW, x::PADDD, x::PADDQ][size_index(ty)],
            true,
        ),
        Op::Binary(Sub) => (x::PSUB[size_index(ty)], false),
        Op::Binary(Mul) => (
            [x::PMULLW, x::PMULLD, x::PMULLQ][size_index(ty).checked_sub(1)?],
            true,
        ),
        Op::Binary(BitAnd) => (x::PAND, true),
        Op::Binary(BitOr) => (x::POR, true),
        Op::Binary(BitXor) => (x::PXOR, true),
        Op::Binary(Min) => {
            let opcodes = [
                &[x::PMINSB, x::PMINSW, x::PMINSD, x::PMINSQ][..],
                &[x::PMINUB, x::PMINUW, x::PMINUD, x::PMINUQ],
            ];
            (for_integer(ty, opcodes)?, true)
        }
        Op::Binary(Max) => {
            let opcodes = [
                &[x::PMAXSB, x::PMAXSW, x::PMAXSD, x::PMAXSQ][..],
                &[x::PMAXUB, x::PMAXUW, x::PMAXUD, x::PMAXUQ],
            ];
            (for_integer(ty, opcodes)?, true)
        }
        Op::Math(Math::SaturatingAdd) => (
            for_integer(ty, [&[x::PADDSB, x::PADDSW], &[x::PADDUSB, x::PADDUSW]])?,
            true,
        ),
        Op::Math(Math::SaturatingSub) => (
            for_integer(ty, [&[x::PSUBSB, x::PSUBSW], &[x::PSUBUSB, x::PSUBUSW]])?,
            false,
        ),
        Op::MulHigh if ty.scalar == Scalar::U16 => (x::PMULHUW, true),
        Op::MulHigh if ty.scalar == Scalar::I16 => (x::PMULHW, true),
        Op::MulHighRounded => (x::PMULHRSW, true),
        Op::MulLowHalves if ty.scalar.is_signed() => (x::PMULDQ, true),
        Op::MulLowHalves => (x::PMULUDQ, true),
        Op::Average => (for_integer(ty, [&[], &[x::PAVGB, x::PAVGW]])?, true),
        Op::MulAddPairs => (x::PMADDWD, true),
        Op::MulAddBytes => (x::PMADDUBSW, false),
        Op::SumDifferences => (x::PSADBW, true),
        Op::Pack => (
            for_integer(
                ty,
                [&[x::PACKSSWB, x::PACKSSDW], &[x::PACKUSWB, x::PACKUSDW]],
            )?,
            false,
        ),
        _ => return None,
    })
}

/// The bytes of one lane of `ty` in which only the top bit is set.
fn sign_bit(ty: DType) -> Vec<u8> {
    (1u64 << 63).to_le_bytes()[8 - ty.scalar.bytes()..].to_vec()
}

impl Selector<'_> {
    pub(super) fn lanewise(&mut self, inst: &Inst) -> Reg {
        let (ty, width, args) = (inst.ty, self.width(inst.ty), &inst.args[..]);
        let is_float = ty.scalar.is_float();
        match inst.op {
            Op::Binary(op) if op.is_comparison() => self.compare_lanes(op, args[0], args[1]),
            _ if width == Width::Mask => self.mask_logic(inst),
            Op::Select => self.blend(args[0], args[1], args[2]),
            Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr)) => {
                self.shift_lanes(op, args[0], args[1])
            }
            Op::Binary(BinaryOp::Mul)
                if !is_float && ty.scalar.bytes() == 8 && !self.isa.features.avx512 =>
            {
                let (a, b) = (self.reg(args[0]), self.reg(args[1]));
                self.multiply_words(a, b)
            }
            Op::Permute | Op::PermuteBlocks => self.permute_by_lane(inst),
            Op::Math(Math::CountOnes) => {
                let opcodes = [x::POPCNTB, x::POPCNTW, x::POPCNTD, x::POPCNTQ];
                self.unary(opcodes[size_index(ty)], args[0], None)
            }
            Op::Math(Math::LeadingZeros) => {
                self.unary([x::PLZCNTD, x::PLZCNTQ][size_index(ty) - 2], args[0], None)
            }
            Op::RotateRight(by) => {
                self.unary([x::PRORD, x::PRORQ][size_index(ty) - 2], args[0], Some(by))
            }
            Op::Unary(UnaryOp::Not) => self.with_pattern(x::PXOR, args[0], &[0xff]),
            Op::Unary(_) if is_float => self.with_pattern(x::XORPS, args[0], &sign_bit(ty)),
            Op::Unary(_) => {
                let args = [Arg::Read(self.pattern(&[0], width)), self.source(args[0])];
                self.vector(x::PSUB[size_index(ty)], width, &args)
            }
            Op::Math(Math::Abs) if is_float => self.with_pattern(
                x::ANDPS,
                args[0],
                &sign_bit(ty).iter().map(|byte| !byte).collect::<Vec<_>>(),
            ),
            Op::Math(Math::Abs) => self.unary(
                [x::PABSB, x::PABSW, x::PABSD, x::PABSQ][size_index(ty)],
                args[0],
                None,
            ),
            Op::Math(Math::Sqrt) => self.unary(
                for_float(ty, [x::SQRTPS, x::SQRTPD, x::SQRTSS, x::SQRTSD]),
                args[0],
                None,
            ),
            Op::Math(Math::RoundEven) => self.round(args[0], 0),
            Op::Math(Math::Floor) => self.round(args[0], 1),
            Op::Math(Math::Ceil) => self.round(args[0], 2),
            Op::Math(Math::Trunc) => self.round(args[0], 3),
            Op::Math(Math::Fma) => self.fused(args[0], args[1], args[2]),
            Op::Math(Math::DotU8I8 | Math::DotBf16) | Op::DotPairs => {
                let opcode = match inst.op {
                    Op::Math(Math::DotU8I8) => x::PDPBUSD,
                    Op::DotPairs => x::PDPWSSD,
                    _ => x::DPBF16PS,
                };
                let swaps = inst.op == Op::DotPairs && self.is_memory(args[1]);
                let [first, second] = if swaps { [2, 1] } else { [1, 2] }.map(|nth| args[nth]);
                let (sum, operands) = (self.reg(args[0]), [self.read(first), self.source(second)]);
                self.update(self.code(opcode, width, &[]), sum, &operands)
            }
            ref op => match simple(op, ty) {
                Some((opcode, commutes)) => {
                    let first = usize::from(
                        commutes && self.is_memory(args[0]) && !self.is_memory(args[1]),
                    );
                    let args = [self.read(args[first]), self.source(args[1 - first])];
                    self.vector(opcode, width, &args)
                }
                None => self.unsupported(ty),
            },
        }
    }

    fn two(&mut self, opcode: Opcode, a: Reg, b: Arg) -> Reg {
        self.vector(opcode, a.width, &[Arg::Read(a), b])
    }

    fn with_pattern(&mut self, opcode: Opcode, value: Value, pattern: &[u8]) -> Reg {
        let reg = self.reg(value);
        let constant = self.pooled(pattern, reg.width);
        self.two(opcode, reg, constant)
    }

    /// The scalar forms also name a register for their other lanes.
    fn unary(&mut self, opcode: Opcode, value: Value, mode: Option<u8>) -> Reg {
        let ty = self.ty(value);
        let mut args = if ty.is_vector() {
            vec![self.source(value)]
        } else {
            vec![self.read(value); 2]
        };
        args.extend(mode.map(imm8));
        self.vector(opcode, self.width(ty), &args)
    }

    fn round(&mut self, value: Value, mode: u8) -> Reg {
        const QUIETLY: u8 = 8;
        let opcode = for_float(
            self.ty(value),
            [x::ROUNDPS, x::ROUNDPD, x::ROUNDSS, x::ROUNDSD],
        );
        self.unary(opcode, value, Some(mode | QUIETLY))
    }

    fn mask_logic(&mut self, inst: &Inst) -> Reg {
        let code = match inst.op {
            Op::Unary(_) => Code::VEX_Knotq_kr_kr,
            Op::Binary(BinaryOp::BitAnd) => Code::VEX_Kandq_kr_kr_kr,
            Op::Binary(BinaryOp::BitOr) => Code::VEX_Korq_kr_kr_kr,
            Op::Binary(BinaryOp::BitXor) => Code::VEX_Kxorq_kr_kr_kr,
            _ => Code::INVALID,
        };
        let args: Vec<Arg> = inst.args.iter().map(|&arg| self.read(arg)).collect();
        self.write(code, Width::Mask, &args)
    }

    /// Two masks end to end, or the lanes of one from `first` on. No other shuffle of masks is made.
    pub(super) fn regroup_mask(&mut self, inst: &Inst, first: u16) -> Reg {
        let (low, each) = (self.read(inst.args[0]), self.ty(inst.args[0]).lanes);
        let (code, args) = match each {
            _ if inst.ty.lanes < each && first == 0 => return self.reg(inst.args[0]),
            _ if inst.ty.lanes < each => (Code::VEX_Kshiftrq_kr_kr_imm8, [low, imm8(first)]),
            8 => (Code::VEX_Kunpckbw_kr_kr_kr, [self.read(inst.args[1]), low]),
            16 => (Code::VEX_Kunpckwd_kr_kr_kr, [self.read(inst.args[1]), low]),
            _ => (Code::VEX_Kunpckdq_kr_kr_kr, [self.read(inst.args[1]), low]),
        };
        self.write(code, Width::Mask, &args)
    }

    /// The mask of the lanes in which `a op b`.
    pub(super) fn compare_lanes(&mut self, op: BinaryOp, a: Value, b: Value) -> Reg {
        use BinaryOp::*;
        let (ty, width) = (self.ty(a), self.width(self.ty(a)));
        if ty.scalar.is_float() || self.isa.features.avx512 {
            let is_swapped = self.is_memory(a) && !self.is_memory(b);
            let (greater, not_less) = if ty.scalar.is_float() {
                (14, 13)
            } else {
                (6, 5)
            };
            let predicate = match op {
                Eq => 0,
                Lt => {
                    if is_swapped {
                        greater
                    } else {
                        1
                    }
                }
                Le => {
                    if is_swapped {
                        not_less
                    } else {
                        2
                    }
                }
                _ => 4,
            };
            let integers = [
                &[x::PCMPB, x::PCMPW, x::PCMPD, x::PCMPQ][..],
                &[x::PCMPUB, x::PCMPUW, x::PCMPUD, x::PCMPUQ],
            ];
            let opcode = for_integer(ty, integers).filter(|_| !ty.scalar.is_float());
            let opcode = opcode.unwrap_or(for_float(ty, [x::CMPPS, x::CMPPD, x::CMPSS, x::CMPSD]));
            let (a, b) = if is_swapped { (b, a) } else { (a, b) };
            let args = [self.read(a), self.source(b), imm8(predicate)];
            return self.vector(
                opcode,
                if self.isa.features.avx512 {
                    Width::Mask
                } else {
                    width
                },
                &args,
            );
        }
        let (opcodes, a, b) = match op {
            Eq => ([x::PCMPEQB, x::PCMPEQW, x::PCMPEQD, x::PCMPEQQ], a, b),
            _ => ([x::PCMPGTB, x::PCMPGTW, x::PCMPGTD, x::PCMPGTQ], b, a),
        };
        let (a, b) = (self.reg(a), self.source(b));
        self.two(opcodes[size_index(ty)], a, b)
    }

    fn blend(&mut self, condition: Value, then: Value, otherwise: Value) -> Reg {
        let (ty, width, test) = (
            self.ty(then),
            self.width(self.ty(then)),
            &self.function[condition],
        );
        let mask = match test.op {
            _ if ty.is_vector() => self.reg(condition),
            Op::Binary(op)
                if self.folding.is_folded(condition)
                    && op.is_comparison()
                    && self.ty(test.args[0]) == ty =>
            {
                self.compare_lanes(op, test.args[0], test.args[1])
            }
            _ => self.spread(condition),
        };
        // A scalar in memory is narrower than what these instructions read.
        let then = if ty.is_vector() {
            self.source(then)
        } else {
            self.read(then)
        };
        let is_zero = self
            .function
            .number(otherwise)
            .is_some_and(|number| number.to_bits() == 0);
        match (self.isa.features.avx512, is_zero) {
            (true, true) => {
                let opcode = x::MOVDQU[size_index(ty)];
                self.vector(opcode, width, &[then, Arg::Mask(mask, true)])
            }
            (true, false) => {
                let args = [self.read(otherwise), then, Arg::Mask(mask, false)];
                self.vector(
                    [x::PBLENDMB, x::PBLENDMW, x::PBLENDMD, x::PBLENDMQ][size_index(ty)],
                    width,
                    &args,
                )
            }
            (false, true) => self.two(x::ANDPS, mask, then),
            (false, false) => {
                let args = [self.read(otherwise), then, Arg::Read(mask)];
                self.vector(
                    [x::PBLENDVB, x::PBLENDVB, x::BLENDVPS, x::BLENDVPD][size_index(ty)],
                    width,
                    &args,
                )
            }
        }
    }

    /// A scalar `bool` as a mask: for every lane in a mask register, or else for the first.
    pub(super) fn spread(&mut self, condition: Value) -> Reg {
        let bit = self.reg(condition);
        let ones = self.update(Code::Neg_rm64, bit, &[]);
        if self.isa.features.avx512 {
            self.write(Code::VEX_Kmovq_kr_r64, Width::Mask, &[Arg::Read(ones)])
        } else {
            self.in_vector(ones)
        }
    }

    fn shift_lanes(&mut self, op: BinaryOp, value: Value, amount: Value) -> Reg {
        let ty = self.ty(value);
        let [by_constant, by_lane] = match op {
            BinaryOp::Shl => [
                [x::PSLLW, x::PSLLD, x::PSLLQ],
                [x::PSLLVW, x::PSLLVD, x::PSLLVQ],
            ],
            _ if ty.scalar.is_signed() => [
                [x::PSRAW, x::PSRAD, x::PSRAQ],
                [x::PSRAVW, x::PSRAVD, x::PSRAVQ],
            ],
            _ => [
                [x::PSRLW, x::PSRLD, x::PSRLQ],
                [x::PSRLVW, x::PSRLVD, x::PSRLVQ],
            ],
        }
        .map(|opcodes| opcodes[size_index(ty) - 1]);
        let (value, limit) = (self.reg(value), i64::from(ty.scalar.bits()) - 1);
        if let Some(amount) = self.function.int(amount) {
            return self.two(by_constant, value, imm8(amount & limit));
        }
        // AVX2 shifts words only all alike, by the first 64 bits of a register.
        if ty.scalar.bytes() == 2 && !self.isa.features.avx512 {
            let opcode = match op {
                BinaryOp::Shl => x::PSLLW_ALL,
                _ if ty.scalar.is_signed() => x::PSRAW_ALL,
                _ => x::PSRLW_ALL,
            };
            let amount = self.with_pattern(x::PAND, amount, &limit.to_le_bytes());
            return self.two(opcode, value, Arg::Read(amount.at(Width::Vec128)));
        }
        let amount = match self.function.is_shift_amount(amount) {
            true => self.reg(amount),
            false => self.with_pattern(x::PAND, amount, &limit.to_le_bytes()[..ty.scalar.bytes()]),
        };
        self.two(by_lane, value, Arg::Read(amount))
    }

    /// Products of 64-bit lanes, from those of their halves.
    fn multiply_words(&mut self, a: Reg, b: Reg) -> Reg {
        let [first, second] = [(a, b), (b, a)].map(|(upper, lower)| {
            let upper = self.two(x::PSRLQ, upper, imm8(32));
            self.two(x::PMULUDQ, upper, Arg::Read(lower))
        });
        let cross = self.two(x::PADDQ, first, Arg::Read(second));
        let (cross, low) = (
            self.two(x::PSLLQ, cross, imm8(32)),
            self.two(x::PMULUDQ, a, Arg::Read(b)),
        );
        self.two(x::PADDQ, cross, Arg::Read(low))
    }

    /// The lanes of one or two registers that each lane of an index names.
    fn permute_by_lane(&mut self, inst: &Inst) -> Reg {
        let (size, table) = (size_index(inst.ty), inst.args[1]);
        let width = self.width(self.ty(table));
        let index = self.reg(inst.args[0]).at(width);
        let picked = match inst.args.get(2) {
            _ if inst.op == Op::PermuteBlocks => {
                let table = self.reg(table);
                self.two(x::PSHUFB, table, Arg::Read(index))
            }
            None => {
                let table = self.source(table);
                self.two(
                    [x::PERMB, x::PERMW, x::PERMPS, x::PERMQ_BY_LANE][size],
                    index,
                    table,
                )
            }
            Some(&second) => {
                let tables = [self.read(table), self.source(second)];
                let opcode = [x::PERMI2B, x::PERMI2W, x::PERMI2D, x::PERMI2Q][size];
                self.update(self.code(opcode, width, &[]), index, &tables)
            }
        };
        picked.at(self.width(inst.ty))
    }

    /// `a * b + c`, in the form that overwrites an operand which is no longer needed.
    fn fused(&mut self, a: Value, b: Value, c: Value) -> Reg {
        let negated = |value| {
            self.folded(value, |op| *op == Op::Unary(UnaryOp::Neg))
                .map(|args| args[0])
        };
        let (forms, [a, b, c]) = match [a, b, c].map(negated) {
            [Some(a), ..] => (NEGATED_PRODUCT, [a, b, c]),
            [_, Some(b), _] => (NEGATED_PRODUCT, [a, b, c]),
            [.., Some(c)] => (NEGATED_ADDEND, [a, b, c]),
            _ => (PLAIN, [a, b, c]),
        };
        let ty = self.ty(c);
        let [times_last, plus_last, accumulate] = forms.map(|opcodes| for_float(ty, opcodes));
        let dying = [(a, b), (b, a)]
            .into_iter()
            .find(|&(factor, _)| self.dies(factor));
        let (opcode, [first, second, third]) = match dying.filter(|_| !self.dies(c)) {
            Some((factor, other)) if self.is_memory(other) && !self.is_memory(c) => {
                (times_last, [factor, c, other])
            }
            Some((factor, other)) => (plus_last, [factor, other, c]),
            None if self.is_memory(a) => (accumulate, [c, b, a]),
            None => (accumulate, [c, a, b]),
        };
        let (first, rest) = (self.reg(first), [self.read(second), self.source(third)]);
        self.update(self.code(opcode, first.width, &[]), first, &rest)
    }
}

/// The 132, 213 and 231 forms of a fused multiply-add.
type Fused = [[Opcode; 4]; 3];

const PLAIN: Fused = [
    [x::FMADD132PS, x::FMADD132PD, x::FMADD132SS, x::FMADD132SD],
    [x::FMADD213PS, x::FMADD213PD, x::FMADD213SS, x::FMADD213SD],
    [x::FMADD231PS, x::FMADD231PD, x::FMADD231SS, x::FMADD231SD],
];
const NEGATED_PRODUCT: Fused = [
    [
        x::FNMADD132PS,
        x::FNMADD132PD,
        x::FNMADD132SS,
        x::FNMADD132SD,
    ],
    [
        x::FNMADD213PS,
        x::FNMADD213PD,
        x::FNMADD213SS,
        x::FNMADD213SD,
    ],
    [
        x::FNMADD231PS,
        x::FNMADD231PD,
        x::FNMADD231SS,
        x::FNMADD231SD,
    ],
];
const NEGATED_ADDEND: Fused = [
    [x::FMSUB132PS, x::FMSUB132PD, x::FMSUB132SS, x::FMSUB132SD],
    [x::FMSUB213PS, x::FMSUB213PD, x::FMSUB213SS, x::FMSUB213SD],
    [x::FMSUB231PS, x::FMSUB231PD, x::FMSUB231SS, x::FMSUB231SD],
];
