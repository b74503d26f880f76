//! Selects what halves the size of lanes, alone or after a shift. Each such instruction fills the lower
//! or the upper half of a register.
//!
//! ```text
//! ((x + 128) >> 8) as u8   =>   rshrn x, 8
//! ```

use tir_core::ir::{BinaryOp, UnaryOp};

use super::super::WHOLE;
use super::{Code, Selector, a, reads};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::Reg;

/// An instruction for the lower half, with its operands.
type Step = (Code, Vec<Value>);

/// How far logic is followed, to see that it is on masks.
const MASK_DEPTH: u32 = 3;

impl Selector<'_> {
    /// What `value` shifts right and by how much, if its lanes have twice this `size` and one step can do both.
    fn shifted_down(&self, value: Value, size: usize) -> Option<(Value, u32)> {
        let bare = self.bare(value);
        (self.fused_shift(bare, BinaryOp::Shr)).filter(|&(_, by)| {
            self.ty(bare).scalar.bytes() == 2 * size
                && by as usize <= 8 * size
                && self.is_only_for_user(value)
        })
    }

    /// The step that gives the low `size` bytes of each lane, if it also does what made `value`.
    fn shifting_step(&self, value: Value, size: usize) -> Option<Step> {
        let (shifted, by) = self.shifted_down(value, size)?;
        // What an addition carries out lies above the bits that are kept.
        Some(match self.fused(shifted, BinaryOp::Add) {
            Some([x, half]) if self.function.int(half) == Some(1 << (by - 1)) => {
                (a::RSHRN.right(size, by), vec![x])
            }
            Some(terms) if by as usize == 8 * size => (a::ADDHN.sized(size), terms.into()),
            _ => (a::SHRN.right(size, by), vec![shifted]),
        })
    }

    fn both_halves(&mut self, [(low, first), (high, second)]: [Step; 2]) -> Reg {
        let lower = self.vector_of(low, &first);
        let regs = Vec::from_iter(second.into_iter().map(|it| self.reg(it)));
        self.update(high.upper(true), lower, &reads(&regs))
    }

    /// The low `to` bytes of each lane of `value`.
    pub(super) fn truncate(&mut self, value: Value, to: usize) -> Reg {
        let mut size = self.ty(value).scalar.bytes() / 2;
        let (code, operands) =
            (self.shifting_step(value, size)).unwrap_or((a::XTN.sized(size), vec![value]));
        let mut reg = self.vector_of(code, &operands);
        while size > to {
            size /= 2;
            reg = self.vector(a::XTN.sized(size), &[reg]);
        }
        reg
    }

    /// The even lanes of this `size` of two registers, if both are shifted first.
    pub(super) fn shift_and_truncate(&mut self, sources: [Value; 2], size: usize) -> Option<Reg> {
        let [low, high] = sources.map(|it| self.shifting_step(it, size));
        let steps = [low?, high?];
        let takes_upper = |(code, _): &Step| *code == a::SHRN.right(size, 8 * size as u32);
        Some(match steps.iter().all(takes_upper) {
            true => self.vector_of(a::UZP2.whole().sized(size), &[steps[0].1[0], steps[1].1[0]]),
            false => self.both_halves(steps),
        })
    }

    /// Whether each lane of `value` is all ones or zeros.
    fn is_mask(&self, value: Value, depth: u32) -> bool {
        use BinaryOp::*;
        let Inst { op, args, .. } = &self.function[value];
        match op {
            Op::Binary(op) if op.is_comparison() => true,
            Op::Binary(BitAnd | BitOr | BitXor) | Op::Unary(UnaryOp::Not) | Op::Pack => {
                let is_signed = self.ty(value).scalar.is_signed();
                is_signed && depth > 0 && args.iter().all(|&arg| self.is_mask(arg, depth - 1))
            }
            _ => false,
        }
    }

    pub(super) fn pack(&mut self, inst: &Inst) -> Reg {
        let (size, is_unsigned) = (inst.ty.scalar.bytes(), inst.ty.scalar.is_unsigned());
        if !is_unsigned && inst.args.iter().all(|&arg| self.is_mask(arg, MASK_DEPTH)) {
            return self.vector_of(a::UZP1.lanes(inst.ty), &inst.args);
        }
        let step = |value: Value| match self.shifted_down(value, size) {
            Some((shifted, by)) if self.ty(shifted).scalar.is_signed() => (
                if is_unsigned { a::SQSHRUN } else { a::SQSHRN }.right(size, by),
                vec![shifted],
            ),
            Some((shifted, by)) if is_unsigned => {
                (a::SQSHRN.unsigned(true).right(size, by), vec![shifted])
            }
            _ => (
                if is_unsigned { a::SQXTUN } else { a::SQXTN }.sized(size),
                vec![value],
            ),
        };
        let steps = [step(inst.args[0]), step(inst.args[1])];
        match bytes(self.ty(inst.args[0])) {
            WHOLE => self.both_halves(steps),
            _ => self.vector_of(steps[0].0, &steps[0].1),
        }
    }
}
