//! Folds that look at single bits, and at ranges between constants.
//!
//! ```text
//! ((x << 8) | y) & 255   =>   y & 255
//! (x << 5) | (x >> 27)   =>   rotate x right by 27
//! 48 <= c && c <= 57     =>   (c - 48) as unsigned <= 9
//! ```

use tir_core::ir::{BinaryOp, Number, Scalar};

use super::{Builder, Op, Value, unsigned};

/// How many definitions are searched for the ones that a mask ignores.
const DEPTH: u32 = 12;

impl Builder<'_> {
    /// The first operand of `value` and its constant second one, if it is such an `op`.
    fn with_constant(&self, value: Value, op: BinaryOp) -> Option<(Value, i64)> {
        let first = self.operand_of(value, &Op::Binary(op))?;
        let constant = self.int_of(self.function()[value].args[1])?;
        let is_shift = matches!(op, BinaryOp::Shl | BinaryOp::Shr);
        let kept = if is_shift {
            i64::from(self.ty(value).scalar.bits()) - 1
        } else {
            -1
        };
        Some((first, constant & kept))
    }

    /// `up | down` as a rotation, if they shift one value by distances that add up to its width.
    pub(super) fn rotation(&self, up: Value, down: Value) -> Option<Value> {
        let (value, left) = self.with_constant(up, BinaryOp::Shl)?;
        let ((same, right), ty) = (self.with_constant(down, BinaryOp::Shr)?, self.ty(up));
        let is_rotation = value == same && left + right == i64::from(ty.scalar.bits());
        (is_rotation && matches!(ty.scalar, Scalar::U32 | Scalar::U64))
            .then(|| self.emit(Op::RotateRight(right as u8), ty, &[value]))
    }

    /// `value >> by` as one shift, if `value` is another.
    pub(super) fn joined_shift(&self, value: Value, by: i64) -> Option<Value> {
        let (inner, first) = self.with_constant(value, BinaryOp::Shr)?;
        let room = i64::from(self.ty(value).scalar.bits()) - first;
        (0..room)
            .contains(&by)
            .then(|| self.shr(inner, (first + by) as u32))
    }

    /// Whether `value` is masked to be either `bit` or zero.
    pub(super) fn is_single_bit(&self, value: Value, bit: i64) -> bool {
        let mask = self.with_constant(value, BinaryOp::BitAnd);
        bit.count_ones() == 1 && mask.is_some_and(|(_, mask)| mask == bit)
    }

    /// A simpler value that has the same bits under `mask`.
    pub(super) fn under_mask(&self, value: Value, mask: i64) -> Option<Value> {
        self.ignoring(value, mask, DEPTH)
    }

    fn ignoring(&self, value: Value, mask: i64, depth: u32) -> Option<Value> {
        use BinaryOp::*;
        let (inst, depth) = (self.inst(value), depth.checked_sub(1)?);
        if let Op::Binary(BitOr | BitXor) = inst.op {
            let is_clear = |part: Value| {
                let shifted = self.with_constant(part, Shl).map(|(_, by)| -1 << by);
                let ones = self.with_constant(part, BitAnd).map(|(_, ones)| ones);
                shifted.or(ones).is_some_and(|ones| ones & mask == 0)
            };
            let kept = inst.args[1 - (0..2).find(|&at| is_clear(inst.args[at]))?];
            return Some(self.ignoring(kept, mask, depth).unwrap_or(kept));
        }
        let (inner, by) = self
            .with_constant(value, Shr)
            .filter(|_| inst.ty.scalar.is_unsigned())?;
        Some(self.shr(self.ignoring(inner, mask << by, depth)?, by as u32))
    }

    /// `lanes < count`, if `count` is clamped in a way that none of these constant lanes can tell.
    pub(super) fn below_unclamped(&self, lanes: Value, count: Value) -> Option<Value> {
        let Op::Lanes(numbers) = self.inst(lanes).op else {
            return None;
        };
        let (raised, most) =
            self.with_constant(self.operand_of(count, &Op::Splat)?, BinaryOp::Min)?;
        let (free, least) = self.with_constant(raised, BinaryOp::Max)?;
        let is_within = |lane: &Number| (least.into()..most.into()).contains(&lane.to_int());
        (self.ty(free).scalar.is_signed() && numbers.iter().all(is_within))
            .then(|| self.lt(lanes, self.splat(free, numbers.len() as u16)))
    }

    /// `above && below` as one comparison, if they put one integer between two constants.
    pub(super) fn between(&self, above: Value, below: Value) -> Option<Value> {
        let order = |test: Value| match self.inst(test) {
            inst if inst.op == Op::Binary(BinaryOp::Lt) => Some((inst.args[0], 1, inst.args[1])),
            inst if inst.op == Op::Binary(BinaryOp::Le) => Some((inst.args[0], 0, inst.args[1])),
            _ => None,
        };
        let ((low, past, value), (same, short, high)) = (order(above)?, order(below)?);
        let scalar =
            Some(self.ty(value).scalar).filter(|scalar| scalar.is_int() && value == same)?;
        let number = |value| Some(self.function().number(value)?.to_int());
        let (least, most) = (number(low)? + past, number(high)? - short);
        (least <= most).then(|| {
            let offset = self.bits_as(
                self.sub(value, self.like(value, least)),
                unsigned(scalar.bytes()),
            );
            self.le(offset, self.like(offset, most - least))
        })
    }
}
