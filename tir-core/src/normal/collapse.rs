//! Joins a brief loop to the one around it, when the two only count through one flat range.
//!
//! ```text
//! for p in 0..n { for c in 0..3 { y[3 * p + c] = x[3 * p + c]; } }   =>   for k in 0..3 * n { y[k] = x[k]; }
//! ```
//!
//! Every index is a function of `3 * p + c`, which the new loop counts in the same order.

use super::effects::{is_long, is_loop, rewrite_loops};
use super::exact::is_small;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, Loop, Range, Scalar, Stmt};

pub(super) fn collapse_nests(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |outer: &Loop| brief_inner(outer).is_some();
    rewrite_loops(stmt, facts, &is_candidate, &mut |_, outer, _| {
        let (inner, width) = brief_inner(outer)?;
        let mut moves = false;
        let mut is_flat = |index: &Expr| {
            let linear = Analyzer::new().linear(index);
            let rest = linear.without(&outer.var).without(&inner.var);
            moves = true;
            is_small(index)
                && linear.coefficient(&outer.var) == width * linear.coefficient(&inner.var)
                && !rest.uses(&outer.var)
                && !rest.uses(&inner.var)
        };
        let is_apart = inner.body.any_expr(|expr| {
            let mut is_apart = false;
            expr.walk(&mut |node| {
                let varies = node.uses_var(&outer.var) || node.uses_var(&inner.var);
                is_apart |= varies && node.is_index() && !is_flat(node);
                varies && !node.is_index()
            });
            is_apart
        });
        let var = outer.var.renamed(outer.var.name());
        let body = inner
            .body
            .substitute(&outer.var, 0)
            .substitute(&inner.var, &var);
        let range = Range::new(&outer.range.min * width, &outer.range.extent * width);
        (moves && !is_apart).then(|| Stmt::serial(var, range, body))
    })
}

/// The innermost loop that is all of the body, if it is brief, and its length.
fn brief_inner(outer: &Loop) -> Option<(&Loop, i64)> {
    let inner = outer.body.as_loop().filter(|it| !is_long(it))?;
    let is_plain = [outer, inner]
        .iter()
        .all(|it| it.var.dtype() == Scalar::I64)
        && [&outer.range.min, &outer.range.extent]
            .iter()
            .all(|it| it.is_index() && is_small(it))
        && inner.range.min.as_int() == Some(0)
        && !inner
            .body
            .any(|stmt| is_loop(stmt) || stmt.as_block().is_some());
    Some((
        inner,
        inner
            .range
            .extent
            .as_int()
            .filter(|&width| is_plain && width > 0)?,
    ))
}
