//! What the rules of selection can take. Legalising rewrites everything else.

use tir_core::ir::{BinaryOp, Math, Scalar};

use super::X86;
use crate::cpu::library;
use crate::cpu::passes::{Abilities, nearby_indices};
use crate::cpu::ssa::{Function, Inst, Op, Streaming, bytes};

impl Abilities for X86 {
    fn vector_bytes(&self) -> usize {
        if self.features.avx512 { 64 } else { 32 }
    }

    fn vector_registers(&self) -> usize {
        if self.features.avx512 { 32 } else { 16 }
    }

    fn has_mask_registers(&self) -> bool {
        self.features.avx512
    }

    fn has_quick_masking(&self, is_store: bool, lane_bytes: usize) -> bool {
        self.features.avx512 || !is_store && lane_bytes >= 4
    }

    fn shuffles_freely(&self, lane_bytes: usize) -> bool {
        self.features.avx512 && (lane_bytes > 1 || self.features.vbmi)
    }

    fn has_fma(&self) -> bool {
        self.features.fma
    }

    fn permuted_bytes(&self, lane_bytes: usize) -> usize {
        match (lane_bytes, self.features.avx512) {
            (1, _) if !self.features.vbmi => 16,
            (_, true) => 128,
            (4, _) => 32,
            _ => 0,
        }
    }

    fn truncated_bytes(&self) -> usize {
        if self.features.avx512 { 64 } else { 16 }
    }

    fn has(&self, function: &Function, inst: &Inst) -> bool {
        use {BinaryOp::*, Math::*};
        let ty = function.operand_type(inst);
        let (scalar, size, is_vector) = (ty.scalar, ty.scalar.bytes(), ty.is_vector());
        let is_float = scalar.is_float();
        let has_lanes = size < 8 || self.features.avx512;
        match inst.op {
            _ if library::called_by(inst).is_some() => true,
            Op::Binary(Min | Max) => !is_float && (!is_vector || has_lanes),
            // AVX2 has only `==` and a signed `>` for integers.
            Op::Binary(op @ (Ne | Le | Lt)) if is_vector && scalar.is_int() => {
                self.features.avx512 || op == Lt && scalar.is_signed()
            }
            Op::Binary(Div | Rem) => is_float || !is_vector,
            Op::Binary(Mul) => !is_vector || size > 1,
            Op::Binary(op @ (Shl | Shr)) if is_vector => match size {
                1 => false,
                2 => {
                    self.features.avx512
                        || matches!(function[inst.args[1]].op, Op::Constant(_) | Op::Splat)
                }
                _ => has_lanes || op == Shl || scalar.is_unsigned(),
            },
            Op::Math(Sqrt | Floor | Ceil | Trunc | RoundEven | Fma) => true,
            Op::Math(Abs) => is_float || scalar.is_signed() && is_vector && has_lanes,
            Op::Math(CountOnes) if is_vector => self.features.popcount,
            Op::Math(LeadingZeros) if is_vector => self.features.avx512 && size >= 4,
            Op::Math(CountOnes | LeadingZeros | TrailingZeros) => !is_vector && size >= 4,
            Op::Math(SaturatingAdd | SaturatingSub) => is_vector && size <= 2,
            Op::Math(DotU8I8) | Op::DotPairs => is_vector && self.features.vnni,
            Op::Math(DotBf16) => is_vector && self.features.bf16,
            Op::Math(_) | Op::Reduce(_) => false,
            Op::Compress => self.features.avx512 && size >= 4 && (16..=64).contains(&bytes(ty)),
            Op::MulHigh => size == if is_vector { 2 } else { 8 },
            Op::Saturate | Op::Lookup | Op::Extremum(_) | Op::DotBytes(_) => false,
            Op::RotateRight(_) => !is_vector || self.features.avx512,
            Op::MulAddPairs => is_vector,
            Op::Convert if is_float => match inst.ty.scalar {
                Scalar::U32 | Scalar::U64 => self.features.avx512,
                to => to.is_float(),
            },
            Op::Convert if inst.ty.scalar.is_float() => match scalar {
                Scalar::I32 => true,
                Scalar::I64 => !is_vector || self.features.avx512,
                Scalar::U32 => is_vector && self.features.avx512,
                Scalar::U64 => self.features.avx512,
                _ => false,
            },
            Op::Convert => inst.ty.scalar.bytes() >= size || bytes(ty) <= self.truncated_bytes(),
            Op::ConvertInRange => {
                !is_vector || inst.ty.scalar == Scalar::I32 || self.features.avx512
            }
            Op::Extract(_) => scalar != Scalar::Bool,
            Op::Load(access) | Op::Store(access) => {
                let (index, is_masked) = (
                    &function[inst.args[1]],
                    function[inst.args[2]].ty.is_vector(),
                );
                match access.streaming {
                    Streaming::IfAligned => false,
                    Streaming::Yes => bytes(ty) >= 16 && !is_masked && !index.ty.is_vector(),
                    // Single loads beat a gather if their addresses cost nothing.
                    Streaming::No if index.ty.is_vector() => {
                        matches!(inst.op, Op::Load(_))
                            && size >= 4
                            && ty.lanes >= 4
                            && (is_masked || !index.op.is_constant())
                            && nearby_indices(function, inst, self).is_none()
                    }
                    Streaming::No => {
                        !is_masked || self.features.avx512 || size >= 4 && bytes(ty) >= 16
                    }
                }
            }
            _ => true,
        }
    }
}
