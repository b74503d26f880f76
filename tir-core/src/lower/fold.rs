//! Constant folding that needs no context, for the passes that copy code many times.
//!
//! Every rule holds for wrapping arithmetic as well as for exact. Sums keep their constant last,
//! so that the copies of an unrolled access differ only in that constant.

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Load, Number, Scalar, Stmt, StmtKind, Store, UnaryOp};
use crate::updated;

/// `expr` as something else plus a constant.
pub(super) fn split_constant(expr: &Expr) -> (Option<&Expr>, i64) {
    match (expr.kind(), expr.as_int()) {
        (_, Some(constant)) => (None, constant),
        (ExprKind::Binary(BinaryOp::Add, rest, last), _) => {
            last.as_int().map_or((Some(expr), 0), |c| (Some(rest), c))
        }
        _ => (Some(expr), 0),
    }
}

/// A scalar integer as something else plus a constant. Constants fold in it without making nodes.
pub(super) struct Sum {
    rest: Option<Expr>,
    constant: i64,
}

impl Sum {
    pub fn of(expr: &Expr) -> Self {
        let (rest, constant) = split_constant(expr);
        Self {
            rest: rest.cloned(),
            constant,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let rest = match (self.rest, other.rest) {
            (Some(x), Some(y)) => Some(Expr::binary(BinaryOp::Add, x, y)),
            (x, y) => x.or(y),
        };
        Self {
            rest,
            constant: self.constant.wrapping_add(other.constant),
        }
    }

    pub fn minus(self, other: Self) -> Self {
        let rest = match (self.rest, other.rest) {
            (x, None) => x,
            (x, Some(y)) => Some(x.unwrap_or_else(|| y.like(0)) - y),
        };
        Self {
            rest,
            constant: self.constant.wrapping_sub(other.constant),
        }
    }

    pub fn times(self, other: Self, ty: Scalar) -> Self {
        let (value, factor) = match (&self.rest, &other.rest) {
            (_, None) => (self, other.constant),
            (None, _) => (other, self.constant),
            _ => return Self::of(&(self.into_expr(ty) * other.into_expr(ty))),
        };
        let rest = value.rest.and_then(|rest| match factor {
            0 if !rest.has_call() => None,
            1 => Some(rest),
            _ => Some(rest * constant(factor, ty)),
        });
        Self {
            rest,
            constant: value.constant.wrapping_mul(factor),
        }
    }

    pub fn into_expr(self, ty: Scalar) -> Expr {
        match self.rest {
            None => constant(self.constant, ty),
            Some(rest) if self.constant == 0 => rest,
            Some(rest) => Expr::binary(BinaryOp::Add, rest, constant(self.constant, ty)),
        }
    }
}

fn constant(value: i64, ty: Scalar) -> Expr {
    match ty {
        Scalar::I64 => value.into(),
        _ => Number::from_int(value.into(), ty).into(),
    }
}

/// `a + b`, for scalar integers of one type.
pub(super) fn add(a: &Expr, b: &Expr) -> Expr {
    Sum::of(a).plus(Sum::of(b)).into_expr(a.scalar())
}

/// `a - b`, for scalar integers of one type.
pub(super) fn sub(a: &Expr, b: &Expr) -> Expr {
    Sum::of(a).minus(Sum::of(b)).into_expr(a.scalar())
}

/// `a * b`, for scalar integers of one type.
pub(super) fn mul(a: &Expr, b: &Expr) -> Expr {
    Sum::of(a)
        .times(Sum::of(b), a.scalar())
        .into_expr(a.scalar())
}

/// `a op b`, for operands of one type.
pub(super) fn binary(op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
    use BinaryOp::*;
    let is_integer = a.lanes() == 1 && a.scalar().is_int();
    if let (Some(x), Some(y), true) = (a.as_number(), b.as_number(), is_integer)
        && let Ok(value) = x.binary(op, y)
    {
        return value.into();
    }
    match (op, truth(a), truth(b)) {
        (Add, ..) if is_integer => add(a, b),
        (Sub, ..) if is_integer => sub(a, b),
        (Mul, ..) if is_integer => mul(a, b),
        (Div | FloorDiv, ..) if b.as_int() == Some(1) => a.clone(),
        (And | BitAnd, Some(true), _) | (Or | BitOr, Some(false), _) => b.clone(),
        (And | BitAnd, _, Some(true)) | (Or | BitOr, _, Some(false)) => a.clone(),
        (And | BitAnd | Or | BitOr, Some(_), _) => a.clone(),
        (And | BitAnd | Or | BitOr, _, Some(_)) => b.clone(),
        _ => compare_lanes(op, a, b).unwrap_or_else(|| Expr::binary(op, a.clone(), b.clone())),
    }
}

/// `!condition`.
pub(super) fn not(condition: &Expr) -> Expr {
    match (condition.kind(), truth(condition)) {
        (_, Some(value)) => condition.like((!value).into()),
        (ExprKind::Unary(UnaryOp::Not, inner), _) => inner.clone(),
        _ => !condition,
    }
}

/// The value of a condition that is the same constant in every lane.
pub(super) fn truth(condition: &Expr) -> Option<bool> {
    match condition.kind() {
        ExprKind::Broadcast(lane) => lane.as_bool(),
        _ => condition.as_bool(),
    }
}

/// The comparison of a constant ramp with a constant, if every lane gives the same answer.
fn compare_lanes(op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
    let (ExprKind::Ramp(base, stride), ExprKind::Broadcast(limit)) = (a.kind(), b.kind()) else {
        return None;
    };
    let (base, stride, limit) = (base.as_int()?, stride.as_int()?, limit.as_number()?);
    let mut answers = (0..a.lanes()).map(|lane| {
        let value = i128::from(base) + i128::from(stride) * i128::from(lane);
        Number::from_int(value, a.scalar()).binary(op, limit).ok()
    });
    let first = answers.next()?.filter(|_| op.is_comparison())?;
    answers
        .all(|answer| answer == Some(first))
        .then(|| Expr::from(first).broadcast(a.lanes()))
}

/// Folds the root of an expression whose operands are folded already.
pub(super) fn root(expr: Expr) -> Expr {
    let folded = match expr.kind() {
        ExprKind::Binary(op, a, b) if !expr.scalar().is_float() => Some(binary(*op, a, b)),
        ExprKind::Unary(UnaryOp::Not, a) if a.scalar() == Scalar::Bool => Some(not(a)),
        ExprKind::Unary(op, a) => a.as_number().map(|a| a.unary(*op).into()),
        ExprKind::Cast(a) => a.as_number().map(|a| a.cast(expr.scalar()).into()),
        ExprKind::Select(condition, a, b) | ExprKind::If(condition, a, b) => {
            truth(condition).map(|holds| if holds { a } else { b }.clone())
        }
        ExprKind::Reduce(BinaryOp::BitAnd | BinaryOp::BitOr, mask) => truth(mask).map(Expr::from),
        ExprKind::Load(load) => load.mask.as_ref().and_then(truth).map(|on| match on {
            true => Expr::from(updated!(Load {
                mask: None,
                ..load.clone()
            })),
            false => expr.like(0),
        }),
        _ => None,
    };
    folded.unwrap_or(expr)
}

/// Folds a statement whose parts are folded already.
pub(super) fn statement(stmt: Stmt) -> Stmt {
    let folded = match stmt.kind() {
        StmtKind::If(condition, then, otherwise) => match truth(condition) {
            Some(true) => Some(then.clone()),
            Some(false) => Some(otherwise.clone().unwrap_or_else(Stmt::empty)),
            None => (then.is_empty() && otherwise.iter().all(Stmt::is_empty)).then(Stmt::empty),
        },
        StmtKind::For(inner) => {
            let never = inner.range.extent.as_int().is_some_and(|n| n <= 0);
            (never || inner.body.is_empty()).then(Stmt::empty)
        }
        StmtKind::Assert(check) => (truth(&check.cond) == Some(true)).then(Stmt::empty),
        StmtKind::Store(store) => store.mask.as_ref().and_then(truth).map(|on| match on {
            true => Stmt::from(updated!(Store {
                mask: None,
                ..store.clone()
            })),
            false => Stmt::empty(),
        }),
        _ => None,
    };
    folded.unwrap_or(stmt)
}

/// Replaces the outermost nodes for which `replace` gives something, and folds around them.
pub(super) fn in_expr(expr: &Expr, replace: &dyn Fn(&Expr) -> Option<Expr>) -> Expr {
    if let Some(new) = replace(expr) {
        return in_expr(&new, replace);
    }
    let new = expr.map_children(|child| in_expr(child, replace));
    if new.same(expr) { new } else { root(new) }
}

/// [`in_expr`], on every expression in `stmt`.
pub(super) fn replace(stmt: &Stmt, replace: &dyn Fn(&Expr) -> Option<Expr>) -> Stmt {
    let stmt = stmt.map_own_exprs(|expr| in_expr(expr, replace));
    statement(stmt.map_children(|child| self::replace(child, replace)))
}
