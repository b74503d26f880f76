//! `usize`, which the IR holds as an `i64`.
//!
//! Only comparing, dividing and shifting right see the difference. They take the bits as a `u64`,
//! unless the operands are known to be below 2⁶³, as sizes and most indices are.

use rustc_hash::FxHashSet;

use super::facts::Fact;
use super::{Checker, Ty, Typed};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar};

impl Checker<'_, '_> {
    /// The type of a length, and of whatever else Rust counts in a `usize`.
    pub(super) fn length_type(&self) -> Ty {
        let frame = self.frame.as_ref();
        if frame.map_or(self.memo.has_signed_sizes, |frame| frame.has_signed_sizes) {
            Ty::Size
        } else {
            Ty::Usize
        }
    }

    pub(super) fn length_of(&self, count: Expr) -> Typed {
        Typed::wide(count, self.length_type())
    }

    /// The type that `values` have in common, once they are unified.
    pub(super) fn common_type(&mut self, values: &[&Typed]) -> Ty {
        let known = values
            .iter()
            .filter(|value| !matches!(value.ty, Ty::Unknown(_)));
        let is_signed = |value: &&Typed| matches!(value.ty, Ty::Size | Ty::Known(Scalar::I64));
        let among_signed = values.iter().any(is_signed);
        let mut common = None::<Ty>;
        for value in known {
            // Beside a signed value, a `usize` that is also an `i64` counts as a size.
            let is_size = among_signed && value.ty == Ty::Usize && self.is_natural(&value.expr);
            let ty = if is_size { Ty::Size } else { value.ty };
            common = Some(common.map_or(ty, |common| common.join(ty)));
        }
        common.unwrap_or(values[0].ty)
    }

    /// Whether `value` is a `usize` that may be too large for an `i64`.
    pub(super) fn may_be_large(&mut self, value: &Typed) -> bool {
        value.ty == Ty::Usize && !self.is_natural(&value.expr)
    }

    /// Whether `value` scrambles a variable with a constant from outside the macro. Those are
    /// otherwise taken for sizes, but this one may be as large as any.
    fn mixes_in_a_constant(&self, value: &Expr) -> bool {
        use BinaryOp::{BitOr, BitXor, Mul};
        value.any(|node| {
            matches!(node.kind(), ExprKind::Binary(Mul | BitXor | BitOr, ..)) && {
                let vars = node.free_vars();
                (1..vars.len())
                    .contains(&vars.iter().filter(|var| self.items.is_outer(var)).count())
            }
        })
    }

    /// Notes the constants from outside the macro that must be below 2⁶³ for `value` to be.
    pub(super) fn rely_on_constants(&mut self, value: &Expr) {
        if !self.memo.types.is_settled || !self.items.has_outer() {
            return;
        }
        let (mut pending, mut seen) = (vec![value.clone()], FxHashSet::default());
        while let Some(part) = pending.pop() {
            match part.kind() {
                _ if part.scalar() != Scalar::I64 || !seen.insert(part.clone()) => {}
                ExprKind::Var(var) => match self.origin_of(var) {
                    Some(Fact::Equals(_, value)) => pending.push(value.clone()),
                    _ => self.items.take_as_signed(var),
                },
                ExprKind::Binary(BinaryOp::BitAnd, a, b)
                    if a.as_int().or(b.as_int()) >= Some(0) => {}
                ExprKind::Load(_) | ExprKind::Call(_) => {}
                kind => kind.for_each_child(|operand| pending.push(operand.clone())),
            }
        }
    }

    /// `a op b`, on signed values or floats.
    pub(super) fn signed(&mut self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        if sees_sign(op) {
            let operands = [&a, &b].into_iter().filter_map(Expr::as_var);
            operands.for_each(|var| self.items.take_as_signed(var));
        }
        Expr::binary(op, a, b)
    }

    /// `a op b`, on values of `usize`.
    pub(super) fn unsigned(&mut self, op: BinaryOp, a: Expr, b: Expr) -> Expr {
        use BinaryOp::*;
        if !sees_sign(op) {
            return Expr::binary(op, a, b);
        }
        let is_hash = (op == Shr || op.is_division()) && self.mixes_in_a_constant(&a);
        let (a_fits, b_fits) = (
            !is_hash && self.is_natural(&a),
            op == Shr || self.is_natural(&b),
        );
        // The test of one operand's sign must not skip the other, if that may fail or has effects.
        let other = if a_fits { &a } else { &b };
        let matters = a_fits != b_fits && (other.has_call() || self.may_fail(other));
        // Signed comparisons say more to the proofs of what they guard.
        let may_repeat = |large: &Expr| {
            !large.reads_memory()
                && large.nodes() <= Self::CHEAP_NODES
                && !large.any(|node| {
                    matches!(node.kind(), ExprKind::Let(..)) || self.reductions.contains_key(node)
                })
        };
        let line = self.line();
        let signed = |a: &Expr, b: &Expr| Expr::binary(op, a.clone(), b.clone()).at_line(line);
        let with_sign = |joint, sign: Expr| match matters {
            true => Expr::binary(joint, signed(&a, &b), sign),
            false => Expr::binary(joint, sign, signed(&a, &b)),
        };
        match (op, a_fits, b_fits) {
            (_, true, true) => signed(&a, &b),
            (Lt | Le, false, true) if may_repeat(&a) => with_sign(And, a.ge(0)),
            (Gt | Ge, true, false) if may_repeat(&b) => with_sign(And, b.ge(0)),
            (Lt | Le, true, false) if may_repeat(&b) => with_sign(Or, b.lt(0)),
            (Gt | Ge, false, true) if may_repeat(&a) => with_sign(Or, a.lt(0)),
            (Min, false, true) if let Some(a) = saturated(&a) => signed(&a, &b),
            _ if op.is_comparison() => signed(&a.cast(Scalar::U64), &b.cast(Scalar::U64)),
            _ => signed(&a.cast(Scalar::U64), &b.cast(Scalar::U64)).cast(Scalar::I64),
        }
    }
}

fn sees_sign(op: BinaryOp) -> bool {
    use BinaryOp::*;
    op.is_division() || matches!(op, Lt | Le | Gt | Ge | Min | Max | Shr)
}

/// `value.min(i64::MAX)` if it is a float `as usize`, which machines convert faster as signed.
pub(super) fn saturated(value: &Expr) -> Option<Expr> {
    match value.kind() {
        ExprKind::Cast(bits)
            if let ExprKind::Cast(float) = bits.kind()
                && (value.scalar(), bits.scalar()) == (Scalar::I64, Scalar::U64)
                && float.scalar().is_float() =>
        {
            Some(float.cast(Scalar::I64).max(0))
        }
        _ => None,
    }
}
