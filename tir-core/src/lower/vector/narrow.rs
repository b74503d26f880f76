//! Keeps positions and indices in narrow lanes, where they take fewer registers.
//!
//! ```text
//! (at[i] as i64) < n   =>   n > 0 && at[i] <= (n - 1).min(u32::MAX) as u32
//! i as f32             =>   i as i32 as f32, where the whole vector fits
//! ```
//!
//! Each gives the same value in every lane.

use super::lanes::{Lanes, affine};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar};
use crate::lower::fold;

/// Whether `value` is a vector of narrower integers, as `i64`s.
pub(super) fn is_widened(value: &Expr) -> bool {
    let is_narrow = |ty: Scalar| ty.is_int() && ty.bytes() < 8;
    value.lanes() > 1
        && value.scalar() == Scalar::I64
        && matches!(value.kind(), ExprKind::Cast(narrow) if is_narrow(narrow.scalar()))
}

impl Lanes {
    /// A comparison of widened integers with a scalar, as the check of a gather is, in their own type.
    pub fn narrow_comparison(&self, op: BinaryOp, x: &Expr, y: &Expr) -> Option<Expr> {
        use BinaryOp::*;
        let (wide, limit, is_below) = match op {
            Lt | Ge => (x, y, op == Lt),
            Gt | Le => (y, x, op == Gt),
            _ => return None,
        };
        let ExprKind::Cast(narrow) = wide.kind() else {
            return None;
        };
        (self.is_for_machine && is_widened(wide) && limit.lanes() == 1).then_some(())?;
        let (least, most) = narrow.scalar().int_range()?;
        let [least, most] = [least, most].map(|end| Expr::from(end as i64));
        let within = fold::binary(
            Min,
            &fold::binary(Max, limit, &fold::add(&least, &1.into())),
            &fold::add(&most, &1.into()),
        );
        let last = fold::sub(&within, &1.into()).cast(narrow.scalar());
        let has_any = self.spread(&fold::binary(Gt, limit, &least));
        let below = fold::binary(BitAnd, &has_any, &narrow.le(self.spread(&last)));
        Some(if is_below { below } else { fold::not(&below) })
    }

    /// A ramp of 64 bits as floats, by way of `i32` where it fits: few machines convert wider lanes.
    pub fn positions_as_floats(&self, scalar: &Expr, ramp: &Expr, ty: Scalar) -> Option<Expr> {
        const HALF: i64 = 1 << 30;
        let (base, stride) =
            affine(ramp).filter(|_| ramp.lanes() > 1 && ramp.scalar().bytes() == 8)?;
        let reach =
            stride.as_int().filter(|it| it.unsigned_abs() < 1 << 16)? * i64::from(self.count);
        let narrow =
            Expr::ramp(base.cast(Scalar::I32), stride.cast(Scalar::I32), self.count).cast(ty);
        let bounds = self.constant_facts().const_bounds(scalar);
        if !scalar.reads_memory() && bounds.at_least(-HALF) && bounds.at_most(HALF) {
            return Some(narrow);
        }
        let least = if base.scalar().is_signed() {
            -HALF
        } else {
            (-reach).max(0)
        };
        let fits = (&base - base.like(least))
            .cast(Scalar::U64)
            .lt(HALF - least);
        Some(Expr::if_else(fits, narrow, ramp.cast(ty)))
    }
}
