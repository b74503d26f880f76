//! Which divisions can fail, as far as their spelling shows.

use easy_ext::ext;

use super::{Expr, ExprKind};
use crate::ext::*;

/// What only the compiler needs of [`Expr`]. Each question is about the node, not its operands.
#[ext(ExprDivision)]
pub impl Expr
where
    Self: Sized,
{
    /// The divisor, if it is an integer division or remainder.
    fn integer_divisor(&self) -> Option<&Expr> {
        match self.kind() {
            ExprKind::Binary(op, _, by) if op.is_division() && by.scalar().is_int() => Some(by),
            _ => None,
        }
    }

    /// The integer divisor, unless it is a constant.
    fn variable_divisor(&self) -> Option<&Expr> {
        self.integer_divisor().filter(|by| by.as_int().is_none())
    }

    /// The integer divisor, unless it is a positive constant.
    fn doubtful_divisor(&self) -> Option<&Expr> {
        self.integer_divisor().filter(|by| by.as_int() < Some(1))
    }

    /// The divisor, unless it is a float or a constant other than 0 and -1, which never fail.
    fn failing_divisor(&self) -> Option<&Expr> {
        let ExprKind::Binary(op, _, by) = self.kind() else {
            return None;
        };
        let may_fail = !by.scalar().is_float() && matches!(by.as_int(), None | Some(0 | -1));
        (op.is_division() && may_fail).then_some(by)
    }

    /// With 1 in place of any extent of 0 that divides a position, which `is_position` recognises.
    /// The axes of fused loops divide by extents, and an `init` runs even when those are empty.
    fn without_zero_divisors(&self, is_position: &dyn Fn(&Expr) -> bool) -> Expr {
        let expr = self.map_children(|child| child.without_zero_divisors(is_position));
        match expr.kind() {
            ExprKind::Binary(op, dividend, by)
                if expr.variable_divisor().is_some() && is_position(dividend) =>
            {
                Expr::binary(*op, dividend.clone(), by + by.equals(0).cast(by.scalar()))
            }
            _ => expr,
        }
    }
}
