//! What the rules of selection can take. Legalising rewrites everything else.

use tir_core::ir::{BinaryOp, Math, Scalar};

use super::{Arm, WHOLE};
use crate::cpu::library;
use crate::cpu::passes::Abilities;
use crate::cpu::ssa::{Function, Inst, Op, Streaming, bytes};

impl Abilities for Arm {
    fn vector_bytes(&self) -> usize {
        WHOLE
    }

    fn vector_registers(&self) -> usize {
        32
    }

    fn has_mask_registers(&self) -> bool {
        false
    }

    fn has_quick_masking(&self, _: bool, _: usize) -> bool {
        false
    }

    fn shuffles_freely(&self, _: usize) -> bool {
        false
    }

    fn has_fma(&self) -> bool {
        true
    }

    fn permuted_bytes(&self, lane_bytes: usize) -> usize {
        if lane_bytes == 1 { 4 * WHOLE } else { 0 }
    }

    fn truncated_bytes(&self) -> usize {
        WHOLE
    }

    fn works_on_halves(&self) -> bool {
        true
    }

    fn converts_as_rust(&self) -> bool {
        true
    }

    fn interleaved_channels(&self) -> usize {
        4
    }

    fn has(&self, function: &Function, inst: &Inst) -> bool {
        use {BinaryOp::*, Math::*};
        let ty = function.operand_type(inst);
        let (scalar, size, is_vector) = (ty.scalar, ty.scalar.bytes(), ty.is_vector());
        let (is_float, to) = (scalar.is_float(), inst.ty.scalar);
        match inst.op {
            _ if library::called_by(inst).is_some() => true,
            Op::Binary(Min | Max) => !is_float && (!is_vector || size < 8),
            Op::Binary(Div | Rem) => is_float || !is_vector,
            Op::Binary(Mul) => is_float || !is_vector || size < 8,
            Op::Math(Sqrt | Floor | Ceil | Trunc | Round | RoundEven | Fma) => true,
            Op::Math(Abs) => is_float || scalar.is_signed() && is_vector,
            Op::Math(CountOnes) => is_vector || size >= 4,
            Op::Math(LeadingZeros) if is_vector => size < 8,
            Op::Math(LeadingZeros | TrailingZeros) => !is_vector && size >= 4,
            Op::Math(SaturatingAdd | SaturatingSub) => is_vector,
            Op::Math(DotU8I8) => is_vector && self.features.i8mm,
            Op::Math(DotBf16) => is_vector && self.features.bf16,
            Op::DotBytes(_) => is_vector && self.features.dotprod,
            // A dot product with ones adds up distances in fewer steps.
            Op::SumDifferences => !self.features.dotprod,
            Op::Reduce(Add | Min | Max) => scalar.is_int() && size < 8 && bytes(ty) == WHOLE,
            Op::Math(_) | Op::Reduce(_) | Op::Compress | Op::Saturate | Op::Lookup => false,
            Op::MulAddPairs | Op::DotPairs | Op::MulAddBytes => false,
            Op::MulHigh if is_vector => matches!(size, 2 | 4),
            Op::MulHigh => size == 8,
            Op::Convert if is_float => to.bytes() >= 4,
            // By way of `f64`, it would round twice.
            Op::Convert if to == Scalar::F32 && size == 8 => !is_vector,
            Op::Convert if to.is_float() => size >= 4,
            Op::Convert => to.bytes() >= size || bytes(ty) <= WHOLE,
            Op::Extract(_) => scalar != Scalar::Bool,
            Op::Load(access) | Op::Store(access) => {
                access.streaming == Streaming::No
                    && (inst.args[1..3].iter()).all(|&arg| !function[arg].ty.is_vector())
            }
            _ => true,
        }
    }
}
