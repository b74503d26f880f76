//! The simplifier.
//!
//! ```text
//! with j in 0..4:   (4 * i + j) / 4 + 0   =>   i        2 * i + 1 < 8   =>   i < 4
//! ```
//!
//! Integer arithmetic goes to its normal form and back. Anything else is simplified a node at a time.
//! Whether an expression wraps depends on its form, so a rewrite must not turn data that might wrap
//! into index arithmetic. Floats are only folded as constants, and calls keep their number and their
//! order.

use super::atom::{Atom, Kind};
use super::normalize::{Meaning, is_tractable};
use super::{Analyzer, Linear};
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, Call, Expr, ExprKind, Load, Number, Range, Region, Scalar, UnaryOp, VarKind,
};

/// A constant beyond this, such as `i64::MAX` for "no limit", leaves too little room to be subtracted from.
pub const FAR: u64 = 1 << 56;

/// Whether `node` is a constant `i64` beyond [`FAR`].
pub fn is_far(node: &Expr) -> bool {
    node.scalar() == Scalar::I64 && node.as_int().is_some_and(|it| it.unsigned_abs() > FAR)
}

impl Analyzer {
    /// An equal expression that is no more complex, for use as data.
    pub fn simplify(&self, expr: &Expr) -> Expr {
        self.keeping_variables().data(expr)
    }

    /// An equal expression in canonical form, for use as an index, an extent or an axis's value.
    pub fn simplify_index(&self, expr: &Expr) -> Expr {
        self.keeping_variables().position(expr)
    }

    fn position(&self, expr: &Expr) -> Expr {
        if expr.is_index() {
            return self.simplified(expr, Meaning::Exact);
        }
        let simplified = self.data(expr);
        // What wrapped must not become exact by losing its last piece of data.
        let keeps_value = !simplified.is_index() || self.is_exact_as_data(&simplified);
        if keeps_value {
            simplified
        } else {
            expr.clone()
        }
    }

    fn data(&self, expr: &Expr) -> Expr {
        self.simplified(expr, Meaning::Wrapping)
    }

    fn simplified(&self, expr: &Expr, meaning: Meaning) -> Expr {
        match expr.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) => expr.clone(),
            ExprKind::Var(var) if self.value_of(var).is_none() && expr.scalar() != Scalar::Bool => {
                expr.clone()
            }
            _ if expr.dtype() == Scalar::Bool => {
                expr.descend(|| self.condition(expr).at_line(expr.line()))
            }
            _ => expr.descend(|| {
                let simple = (self.canonical(expr, meaning))
                    .unwrap_or_else(|| self.piecewise(expr, meaning));
                // Data may lie at the limits of its type, where exact arithmetic has no room.
                let is_stranded = !expr.is_index() && simple.is_index() && simple.any(is_far);
                if is_stranded { expr.clone() } else { simple }.at_line(expr.line())
            }),
        }
    }

    /// Integer arithmetic, by way of its normal form.
    fn canonical(&self, expr: &Expr, meaning: Meaning) -> Option<Expr> {
        let is_arithmetic = match expr.kind() {
            ExprKind::Binary(op, ..) => op.is_arithmetic(),
            kind => matches!(
                kind,
                ExprKind::Var(_) | ExprKind::Cast(_) | ExprKind::Unary(UnaryOp::Neg, _)
            ),
        };
        let is_integer = expr.dtype() == Scalar::I32 || expr.dtype() == Scalar::I64;
        if !is_arithmetic || !is_integer || !is_tractable(expr) || expr.reads_memory() {
            return None;
        }
        let value = self.value(expr, meaning);
        let has_opaque = value
            .terms
            .iter()
            .any(|(atom, _)| atom.any_leaf(&mut |leaf| leaf.as_var().is_none()));
        let result = value.to_expr(expr.dtype());
        if has_opaque || result.dtype() != expr.dtype() {
            return None;
        }
        let is_expanded = || {
            value
                .terms
                .iter()
                .any(|(atom, _)| matches!(atom.kind(), Kind::Product(_) | Kind::Unexpanded { .. }))
        };
        if result == *expr {
            Some(expr.clone())
        } else if result.nodes() > expr.nodes() && is_expanded() {
            None
        } else {
            // The new spelling has other intermediate values, which must not wrap to another result.
            (meaning == Meaning::Exact || self.value(&result, meaning) == value).then_some(result)
        }
    }

    /// Simplifies the operands, and then the node itself.
    fn piecewise(&self, expr: &Expr, meaning: Meaning) -> Expr {
        let positions =
            |indices: &[Expr]| indices.iter().map(|index| self.position(index)).collect();
        let rebuilt = match expr.kind() {
            ExprKind::Load(load) => {
                let mask = load.mask.as_ref().map(|mask| self.data(mask));
                Load {
                    buffer: load.buffer.clone(),
                    indices: positions(&load.indices),
                    mask,
                }
                .into()
            }
            ExprKind::AddressOf(buffer, indices) => Expr::new(
                ExprKind::AddressOf(buffer.clone(), positions(indices)),
                expr.dtype(),
            ),
            ExprKind::RawLoad(handle, index) => Expr::new(
                ExprKind::RawLoad(self.data(handle), self.position(index)),
                expr.dtype(),
            ),
            ExprKind::Call(call) => {
                let args = call.args.iter().map(|arg| self.argument(arg)).collect();
                Expr::new(
                    ExprKind::Call(Call {
                        callee: call.callee.clone(),
                        args,
                    }),
                    expr.dtype(),
                )
            }
            ExprKind::Let(var, value, body) => {
                let value = if var.kind() == VarKind::Index {
                    self.position(value)
                } else {
                    self.data(value)
                };
                Expr::let_in(var.clone(), value, self.data(body))
            }
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.data(condition);
                let arm = |arm: &Expr, holds: bool| self.given(&condition, holds, arm).data(arm);
                match condition.as_bool() {
                    Some(holds) => return self.data(if holds { then } else { otherwise }),
                    None => {
                        Expr::if_else(condition.clone(), arm(then, true), arm(otherwise, false))
                    }
                }
            }
            _ => expr.map_children(|child| self.simplified(child, meaning)),
        };
        if rebuilt == *expr {
            return fold(expr, meaning).unwrap_or_else(|| expr.clone());
        }
        fold(&rebuilt, meaning)
            .or_else(|| self.canonical(&rebuilt, meaning))
            .unwrap_or(rebuilt)
    }

    fn argument(&self, arg: &Arg) -> Arg {
        match arg {
            Arg::Value(value) => Arg::Value(self.position(value)),
            Arg::Buffer(region) => {
                let simplified = |range: &Range| {
                    Range::new(self.position(&range.min), self.position(&range.extent))
                };
                Arg::Buffer(Region {
                    buffer: region.buffer.clone(),
                    ranges: region.ranges.iter().map(simplified).collect(),
                })
            }
        }
    }

    /// The facts under which `guarded` is evaluated.
    fn given(&self, condition: &Expr, holds: bool, guarded: &Expr) -> Self {
        let mut inner = self.clone();
        if guarded.depth() > 1 && is_tractable(condition) {
            inner.assume(&if holds { condition.clone() } else { !condition });
        }
        inner
    }

    fn condition(&self, expr: &Expr) -> Expr {
        match expr.kind() {
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let neutral = *op == BinaryOp::And;
                let a = self.data(a);
                if a.as_bool() == Some(!neutral) {
                    return a;
                }
                let b = self.given(&a, neutral, b).data(b);
                match (a.as_bool(), b.as_bool()) {
                    (Some(_), _) => b,
                    (_, Some(value)) if value == neutral => a,
                    (_, Some(_)) if !a.has_call() => b,
                    _ => Expr::binary(*op, a, b),
                }
            }
            ExprKind::Unary(UnaryOp::Not, operand) => match negated(operand) {
                Some(opposite) => self.data(&opposite),
                None => self.piecewise(expr, Meaning::Wrapping),
            },
            ExprKind::Binary(op, a, b) if op.is_comparison() && a.scalar().is_int() => {
                if let Some(constant) = self.decided(expr) {
                    return constant;
                }
                let simplified = self.comparison(*op, a, b);
                let may_show_more = simplified != *expr && !(a.is_index() && b.is_index());
                may_show_more
                    .then(|| self.decided(&simplified))
                    .flatten()
                    .unwrap_or(simplified)
            }
            ExprKind::Binary(op, a, b) if op.is_comparison() => {
                let (op, a, b) = ascending(*op, a, b);
                self.piecewise(&Expr::binary(op, a.clone(), b.clone()), Meaning::Wrapping)
            }
            ExprKind::Var(_) => self.decided(expr).unwrap_or_else(|| expr.clone()),
            _ => self.piecewise(expr, Meaning::Wrapping),
        }
    }

    fn decided(&self, condition: &Expr) -> Option<Expr> {
        let formula = self.formula(condition);
        if self.proves(&formula) {
            Some(true.into())
        } else {
            self.proves(&formula.not()).then(|| false.into())
        }
    }

    fn comparison(&self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        let (op, a, b) = ascending(op, a, b);
        if !a.is_index() || !b.is_index() {
            let (left, right) = (self.data(a), self.data(b));
            let stays_wrapped = !left.is_index() || !right.is_index();
            return if stays_wrapped {
                Expr::binary(op, left, right)
            } else {
                Expr::binary(op, a.clone(), b.clone())
            };
        }
        let (left, right) = (self.index(a), self.index(b));
        let (new_left, new_right) = balance(op, &left, &right);
        if (&new_left, &new_right) == (&left, &right) {
            return Expr::binary(op, self.position(a), self.position(b));
        }
        Expr::combine(
            op,
            new_left.to_expr(a.dtype()),
            new_right.to_expr(a.dtype()),
        )
    }
}

/// The same comparison with `<` for `>`, unless that would change the order of calls.
fn ascending<'a>(op: BinaryOp, a: &'a Expr, b: &'a Expr) -> (BinaryOp, &'a Expr, &'a Expr) {
    match op {
        BinaryOp::Gt if !a.has_call() && !b.has_call() => (BinaryOp::Lt, b, a),
        BinaryOp::Ge if !a.has_call() && !b.has_call() => (BinaryOp::Le, b, a),
        _ => (op, a, b),
    }
}

/// Cancels what both sides of a comparison share. Against a constant, the other side is left with
/// no constant of its own and with coprime coefficients, of which one at least is positive.
fn balance(op: BinaryOp, left: &Linear, right: &Linear) -> (Linear, Linear) {
    let difference = left.clone() - right;
    // A difference that overflows a coefficient would overflow when it is evaluated, too.
    let is_new =
        |(atom, _): &(Atom, i64)| left.coefficient_of(atom) == 0 && right.coefficient_of(atom) == 0;
    if difference.terms.iter().any(is_new) {
        return (left.clone(), right.clone());
    }
    let is_on_left = |atom: &Atom, coefficient: i64| {
        right.coefficient_of(atom) == 0 || (left.coefficient_of(atom) != 0 && coefficient > 0)
    };
    let (mut on_left, on_right) = difference.partition(is_on_left);
    if !on_left.terms.is_empty() && !on_right.terms.is_empty() {
        let is_unchanged = difference.terms.len() == left.terms.len() + right.terms.len();
        if is_unchanged && (left.constant == 0 || right.constant == 0) {
            return (left.clone(), right.clone());
        }
        let shift = difference.constant.max(0);
        on_left.constant = shift;
        return (on_left, -(on_right - shift));
    }
    let variable = Linear {
        terms: difference.terms.clone(),
        constant: 0,
    };
    let stays_left = if on_left.terms.is_empty() {
        variable.terms.iter().all(|term| term.1 > 0)
    } else {
        variable.terms.iter().any(|term| term.1 > 0)
    };
    let is_equality = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
    let factor = variable.common_factor();
    let can_flip = factor != 0 && variable.terms.iter().all(|term| term.1 != i64::MIN);
    let Some(constant) = difference.constant.checked_neg().filter(|_| can_flip) else {
        return (left.clone(), right.clone());
    };
    let (variable, bound) = if stays_left {
        (variable, constant)
    } else {
        (-variable, difference.constant)
    };
    if is_equality && bound % factor != 0 {
        return (left.clone(), right.clone());
    }
    let rounds_up = (op == BinaryOp::Lt) == stays_left && bound % factor != 0;
    let bound = Linear::from(bound.div_euclid(factor) + i64::from(rounds_up));
    let variable = variable.separate(factor).0;
    if stays_left || is_equality {
        (variable, bound)
    } else {
        (bound, variable)
    }
}

/// The opposite of a condition, when that needs no `!` on the outside.
fn negated(condition: &Expr) -> Option<Expr> {
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, operand) => Some(operand.clone()),
        ExprKind::Binary(op, a, b) => {
            let opposite = match op {
                BinaryOp::And => return Some((!a).or(!b)),
                BinaryOp::Or => return Some((!a).and(!b)),
                BinaryOp::Eq => BinaryOp::Ne,
                BinaryOp::Ne => BinaryOp::Eq,
                // With a NaN, both `a < b` and `a >= b` are false.
                _ if !a.scalar().is_int() => return None,
                BinaryOp::Lt => BinaryOp::Ge,
                BinaryOp::Le => BinaryOp::Gt,
                BinaryOp::Gt => BinaryOp::Le,
                BinaryOp::Ge => BinaryOp::Lt,
                _ => return None,
            };
            Some(Expr::binary(opposite, a.clone(), b.clone()))
        }
        _ => None,
    }
}

/// Folds constants and drops neutral operands, in one node whose operands are simplified.
fn fold(expr: &Expr, meaning: Meaning) -> Option<Expr> {
    let number = |operand: &Expr| operand.as_number().filter(|_| meaning == Meaning::Wrapping);
    let is = |operand: &Expr, value: i64| match operand.kind() {
        ExprKind::Broadcast(lane) => lane.as_int() == Some(value),
        _ => operand.as_int() == Some(value),
    };
    match expr.kind() {
        ExprKind::Cast(operand) if operand.dtype() == expr.dtype() => Some(operand.clone()),
        ExprKind::Cast(operand) if !matches!(expr.scalar(), Scalar::Param(..)) => {
            Some(number(operand)?.cast(expr.scalar()).into())
        }
        ExprKind::Unary(op, operand) => Some(number(operand)?.unary(*op).into()),
        ExprKind::Binary(op, a, b) => match op {
            BinaryOp::Add
            | BinaryOp::Sub
            | BinaryOp::BitOr
            | BinaryOp::BitXor
            | BinaryOp::Shl
            | BinaryOp::Shr
                if is(b, 0) =>
            {
                Some(a.clone())
            }
            BinaryOp::Add | BinaryOp::BitOr | BinaryOp::BitXor if is(a, 0) => Some(b.clone()),
            BinaryOp::Mul | BinaryOp::Div | BinaryOp::FloorDiv if is(b, 1) => Some(a.clone()),
            BinaryOp::Mul if is(a, 1) => Some(b.clone()),
            BinaryOp::Mul if (is(a, 0) || is(b, 0)) && !expr.has_call() => Some(expr.like(0)),
            _ => Number::binary(number(a)?, *op, number(b)?)
                .ok()
                .map(Expr::from),
        },
        ExprKind::Select(condition, then, otherwise) if !expr.has_call() => {
            match condition.as_bool() {
                Some(holds) => Some(if holds { then } else { otherwise }.clone()),
                None => (then == otherwise).then(|| then.clone()),
            }
        }
        _ => None,
    }
}
