//! The error of a bad index, and keeping a simplification from losing an error.
//!
//! ```text
//! x[i + 1] * 0   =>   0     only where `i + 1` is known to be in bounds
//! n / n          =>   1     only where `n` is known to be positive
//! ```
//!
//! The analyzer reasons about values, and drops an operand that cannot change one. It never makes up a
//! load or a division, so a result that has as many which may fail as the original has lost none.

use crate::analysis::facts::map_operands;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Assert, BinaryOp, Buffer, Expr, ExprKind, Scalar};

/// The check of one index.
pub(crate) fn in_bounds(buffer: &Buffer, dim: usize, index: &Expr) -> Assert {
    let extent = buffer.shape[dim].cast(Scalar::I64);
    Assert::new(
        index.ge(0).and(index.lt(&extent)),
        out_of_bounds("index {}", buffer, dim),
        vec![index.clone(), extent],
    )
}

pub(crate) fn out_of_bounds(what: &str, buffer: &Buffer, dim: usize) -> String {
    let name = shown(buffer);
    format!("{what} is out of bounds for dimension {dim} of `{name}`, whose length is {{}}")
}

/// A buffer's name, which must not be mistaken for a placeholder.
pub(crate) fn shown(buffer: &Buffer) -> String {
    buffer.name.replace("{}", "{ }")
}

/// `simplified`, unless it lacks a part of `original` that may fail where `facts` hold.
pub(crate) fn keeping_failures(original: &Expr, simplified: Expr, facts: &Analyzer) -> Expr {
    let has_fewer = !simplified.same(original) && fallible(&simplified) < fallible(original);
    if has_fewer && unproved(&simplified, facts) < unproved(original, facts) {
        original.clone()
    } else {
        simplified
    }
}

/// Whether `expr` is not proved to succeed where `facts` hold.
pub(crate) fn may_fail(expr: &Expr, facts: &Analyzer) -> bool {
    fallible(expr) > 0 && unproved(expr, facts) > 0
}

/// Whether this node, apart from its operands, may fail where `facts` hold.
pub(crate) fn node_may_fail(node: &Expr, facts: &Analyzer) -> bool {
    match node.kind() {
        ExprKind::Load(load) => !(load.indices.iter().zip(&load.buffer.shape))
            .all(|(index, extent)| facts.can_prove(&index.ge(0).and(index.lt(extent)))),
        ExprKind::RawLoad(..) => true,
        _ => (node.doubtful_divisor()).is_some_and(|divisor| !facts.can_prove(&divisor.gt(0))),
    }
}

/// How many nodes of `expr` could fail, if nothing were known.
fn fallible(expr: &Expr) -> usize {
    let mut count = 0;
    expr.visit(|node| {
        count += usize::from(match node.kind() {
            ExprKind::Load(load) => !load.indices.is_empty(),
            ExprKind::RawLoad(..) => true,
            _ => node.failing_divisor().is_some(),
        });
    });
    count
}

/// How many nodes of `expr` may be reached and may fail.
fn unproved(expr: &Expr, facts: &Analyzer) -> usize {
    fn count(expr: &Expr, facts: &mut Analyzer) -> usize {
        expr.descend(|| {
            if let Some((condition, taken)) = decided_choice(expr, facts) {
                return count(condition, facts) + taken.map_or(0, |arm| count(arm, facts));
            }
            let mut total = usize::from(node_may_fail(expr, facts));
            map_operands(expr, facts, &mut |operand, facts, _| {
                total += count(operand, facts);
                operand.clone()
            });
            total
        })
    }
    count(expr, &mut facts.clone())
}

/// The condition of a choice that always goes one way, and what is evaluated after it.
fn decided_choice<'e>(expr: &'e Expr, facts: &Analyzer) -> Option<(&'e Expr, Option<&'e Expr>)> {
    let (condition, then, otherwise) = match expr.kind() {
        ExprKind::If(condition, a, b) | ExprKind::Select(condition, a, b) => {
            (condition, Some(a), Some(b))
        }
        ExprKind::Binary(BinaryOp::And, a, b) => (a, Some(b), None),
        ExprKind::Binary(BinaryOp::Or, a, b) => (a, None, Some(b)),
        _ => return None,
    };
    let holds = facts.simplify(condition).as_bool()?;
    Some((condition, if holds { then } else { otherwise }))
}
