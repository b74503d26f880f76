//! Gives a short window that is cut off at the edges its full length, and a guard.
//!
//! ```text
//! for u in (x - 1).max(0)..(x + 2).min(w) { a }
//!   =>  for k in 0..3 { let u = x - 1 + k; if u >= 0 && u < w { a } }
//! ```
//!
//! The guard leaves the same iterations, in the same order. The loop can then be written out inside vectors
//! along `x`, as when it was spelt with a guard.

use super::effects::{cannot_fail, rewrite_loops};
use super::exact::is_small;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, Range, Scalar, Stmt};

/// A longer window fills a vector by itself.
const LONGEST_WINDOW: i64 = 15;

pub(super) fn guard_windows(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |inner: &Loop| {
        let is_plain = |bound: &Expr| bound.is_index() && is_small(bound) && cannot_fail(bound);
        let is_clamp = |node: &Expr| {
            matches!(
                node.kind(),
                ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, ..)
            )
        };
        let Range { min, extent } = &inner.range;
        inner.var.dtype() == Scalar::I64
            && extent.any(is_clamp)
            && is_plain(min)
            && is_plain(extent)
            && !inner.body.holds_block()
    };
    rewrite_loops(stmt, facts, &is_candidate, &mut |_, inner, _| {
        let plain = Analyzer::new();
        let starts = limits(&inner.range.min, BinaryOp::Max);
        let ends = limits(&inner.range.end(), BinaryOp::Min);
        let mut pairs = starts
            .iter()
            .flat_map(|start| ends.iter().map(move |end| (start, end)));
        let (start, end, length) = pairs.find_map(|(start, end)| {
            let length = plain.linear(&(end - start)).as_constant()?;
            // Windows overlap, which the blocks of a loop that was tiled by hand do not.
            let slides = plain
                .linear(start)
                .terms()
                .any(|(_, step)| (1..length).contains(&step));
            (slides && length <= LONGEST_WINDOW).then_some((start, end, length))
        })?;
        let step = inner.var.renamed(inner.var.name());
        let position = start + &step;
        let after = starts
            .iter()
            .filter(|it| *it != start)
            .map(|it| position.ge(it));
        let before = ends
            .iter()
            .filter(|it| *it != end)
            .map(|it| position.lt(it));
        let body = Stmt::when(
            Expr::all(after.chain(before)),
            inner.body.substitute(&inner.var, &position),
        );
        Some(Stmt::serial(step, Range::up_to(length), body))
    })
}

/// The values that `bound` is the least of, or the greatest, as `op` says.
fn limits(bound: &Expr, op: BinaryOp) -> Vec<Expr> {
    let plain = Analyzer::new();
    let linear = plain.linear(bound);
    let extreme = linear.terms().find_map(|(term, factor)| match term.kind() {
        ExprKind::Binary(own, a, b) if *own == op && factor == 1 => {
            let sides = [a, b].map(|side| plain.simplify_index(&(bound - &term + side)));
            Some(sides).filter(|sides| sides.iter().all(|side| side.nodes() < bound.nodes()))
        }
        _ => None,
    });
    match extreme {
        Some(sides) => sides.iter().flat_map(|side| limits(side, op)).collect(),
        None => vec![linear.to_expr(Scalar::I64)],
    }
}
