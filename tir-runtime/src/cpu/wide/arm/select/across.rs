//! Selects what makes a scalar of all the lanes of a vector.

use tir_core::ir::{BinaryOp, Scalar};

use super::super::{HALF, WHOLE};
use super::{Selector, a};
use crate::cpu::ssa::{Op, Value, bytes, unsigned};
use crate::cpu::wide::mir::Reg;

impl Selector<'_> {
    pub(super) fn reduce(&mut self, op: BinaryOp, vector: Value) -> Reg {
        let ty = self.ty(vector);
        let code = match op {
            BinaryOp::Add => a::ADDV.lanes(ty),
            BinaryOp::Min => a::SMINV.signed_as(ty),
            _ => a::SMAXV.signed_as(ty),
        };
        let total = self.vector_of(code, &[vector]);
        self.lane(total, ty.scalar, 0)
    }

    /// Each lane keeps its own bit, and they are added up.
    pub(super) fn mask_bits(&mut self, mask: Value) -> Reg {
        let (ty, mut weights) = (self.ty(mask), [0; WHOLE]);
        let size = ty.scalar.bytes();
        (0..usize::from(ty.lanes)).for_each(|lane| weights[lane * size] = 1 << (lane % HALF));
        let operands = [self.reg(mask), self.pattern(&weights)];
        let bits = self.vector(a::V_AND.whole(), &operands);
        if usize::from(ty.lanes) > HALF {
            let bytes = (0..3).fold(bits, |sums, _| self.vector(a::ADDP.whole(), &[sums, sums]));
            return self.lane(bytes, Scalar::U16, 0);
        }
        let total = self.vector(a::ADDV.whole().sized(size.min(4)), &[bits]);
        self.lane(total, unsigned(size.min(4)), 0)
    }

    /// Adds the whole masks whose bits make up `bits`, and says whether that is all that it has.
    fn masks_in(&self, bits: Value, shift: u32, masks: &mut Vec<Value>) -> bool {
        let inst = &self.function[bits];
        match (&inst.op, &inst.args[..]) {
            (Op::MaskBits, &[mask]) => {
                masks.push(mask);
                bytes(self.ty(mask)) == WHOLE && shift + u32::from(self.ty(mask).lanes) <= u64::BITS
            }
            _ if masks.len() > WHOLE => false,
            (Op::Binary(BinaryOp::BitOr), &[x, y]) => {
                self.function[y].op != inst.op
                    && self.masks_in(y, shift, masks)
                    && self.masks_in(x, shift, masks)
            }
            (Op::Binary(BinaryOp::Shl), &[x, by]) if shift == 0 => {
                matches!(self.function.int(by), Some(by @ 1..64) if self.masks_in(x, by as u32, masks))
            }
            _ => false,
        }
    }

    /// A word that is zero just where `bits` is, if those are the bits of masks. It takes fewer steps.
    pub(super) fn any_lane(&mut self, bits: Value) -> Option<Reg> {
        let mut masks = Vec::new();
        (self.is_only_for_user(bits) && self.masks_in(bits, 0, &mut masks)).then_some(())?;
        let masks = Vec::from_iter(masks.into_iter().map(|it| self.reg(it)));
        let any =
            (masks.into_iter()).reduce(|any, mask| self.vector(a::V_ORR.whole(), &[any, mask]))?;
        let halved = self.vector(a::UMAXP.whole().sized(4), &[any, any]);
        Some(self.lane(halved, Scalar::U64, 0))
    }
}
