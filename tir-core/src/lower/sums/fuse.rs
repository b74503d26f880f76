//! Fuses products into running sums, and nowhere else.
//!
//! ```text
//! for k in 0..K { s += a[k] * b[k]; }   =>   for k in 0..K { s = a[k].mul_add(b[k], s); }
//! ```
//!
//! A product that was fused in one use and rounded in another would differ from itself, and
//! `a * a - b * b` could be negative for equal arguments. A sum's roundings are free already.

use crate::analysis::{adds_floats, running_sums};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Math, PrimFunc, Stmt, Store};
use crate::updated;

pub(crate) fn fuse_products(func: &PrimFunc) -> PrimFunc {
    func.with_body(fuse(&func.body, &mut Vec::new()))
}

/// `steps` are those of the running sums of the loops around `stmt`.
fn fuse(stmt: &Stmt, steps: &mut Vec<Stmt>) -> Stmt {
    if let Some(store) = stmt.as_store() {
        if store.buffer.elem.is_half() || !steps.iter().any(|step| step.same(stmt)) {
            return stmt.clone();
        }
        let value = fused(&store.value, &store.buffer);
        return updated!(Store {
            value,
            ..store.clone()
        })
        .into();
    }
    if !adds_floats(stmt) {
        return stmt.clone();
    }
    let outer = steps.len();
    let own = running_sums(stmt).into_iter().flat_map(|sum| sum.steps);
    steps.extend(own.map(|step| step.stmt.clone()));
    let fused = stmt.map_children(|child| fuse(child, steps));
    steps.truncate(outer);
    fused
}

/// `value`, which adds terms to an element of `sum`, with a `mul_add` for each that is a product.
fn fused(value: &Expr, sum: &Buffer) -> Expr {
    let ExprKind::Binary(op, left, right) = value.kind() else {
        return value.clone();
    };
    let (so_far, term) = match left.uses_buffer(sum) {
        true => (left, right),
        false => (right, left),
    };
    let so_far = value.descend(|| fused(so_far, sum));
    match (op, factors(term)) {
        (BinaryOp::Add, Some([a, b])) => Expr::math(Math::Fma, [a, b, so_far]),
        (_, Some([a, b])) => Expr::math(Math::Fma, [-a, b, so_far]),
        _ => Expr::binary(*op, so_far, term.clone()),
    }
}

/// The factors of a product, or of a choice between one and a zero: that zero is itself times 0.0.
fn factors(term: &Expr) -> Option<[Expr; 2]> {
    match term.kind() {
        ExprKind::Binary(BinaryOp::Mul, a, b) => Some([a.clone(), b.clone()]),
        ExprKind::If(holds, product, zero)
            if zero.as_float() == Some(0.0)
                && let ExprKind::Binary(BinaryOp::Mul, a, b) = product.kind() =>
        {
            let chosen =
                |factor: &Expr, otherwise| Expr::if_else(holds.clone(), factor.clone(), otherwise);
            Some([chosen(a, zero.clone()), chosen(b, zero.like(0))])
        }
        _ => None,
    }
}
