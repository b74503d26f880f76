//! Gives a loop that takes its variable apart a loop for each part.
//!
//! ```text
//! for k in 0..h * w { y[k] = x[[k % w, k / w]]; }   =>   for i in 0..h { for j in 0..w { y[i * w + j] = x[[j, i]]; } }
//! ```
//!
//! The same iterations run in the same order, and the quotients and remainders then simplify away.

use super::effects::{cannot_fail, rewrite_loops};
use super::exact::is_small;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Loop, Range, Scalar, Stmt};

/// A shorter inner loop would not fill a vector, which the flat loop can.
const SHORTEST_ROW: i64 = 16;

pub(super) fn split_flat_loops(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |flat: &Loop| !divisors(flat).is_empty();
    rewrite_loops(stmt, facts, &is_candidate, &mut |_, flat, facts| {
        let mut divisors = divisors(flat);
        divisors.sort_by_key(|it| (it.nodes(), it.as_int()));
        let width = *divisors.first()?;
        let rows = rows(&flat.range.extent, width, facts)?;
        let [row, column] = ["row", "column"].map(|name| flat.var.renamed(name));
        let position = Stmt::bind(flat.var.clone(), &row * width + &column);
        let inner = Stmt::serial(
            column,
            Range::up_to(width),
            Stmt::seq([position, flat.body.clone()]),
        );
        Some(Stmt::serial(row, Range::up_to(rows), inner))
    })
}

/// What the loop's variable itself is divided by.
fn divisors(flat: &Loop) -> Vec<&Expr> {
    let (Range { min, extent }, mut divisors) = (&flat.range, Vec::new());
    let is_plain = min.as_int() == Some(0) && flat.var.dtype() == Scalar::I64 && extent.is_index();
    if !is_plain || !is_small(extent) || !cannot_fail(extent) || flat.body.holds_block() {
        return divisors;
    }
    flat.body.visit_exprs(|node| match node.kind() {
        ExprKind::Binary(op, a, by)
            if op.is_division() && a.as_var() == Some(&flat.var) && node.is_index() =>
        {
            divisors.push(by);
        }
        _ => {}
    });
    divisors
}

/// `count / width`, if that leaves nothing over.
fn rows(count: &Expr, width: &Expr, facts: &Analyzer) -> Option<Expr> {
    let rows = match (width.as_int(), width.as_var()) {
        (Some(width @ SHORTEST_ROW..), _) => facts.simplify_index(&count.div_floor(width)),
        (_, Some(var)) if count.uses_var(var) => facts.stride_of(count, var)?.0,
        _ => return None,
    };
    let is_whole = facts.can_prove(&width.ge(0)) && facts.can_prove_equal(&(&rows * width), count);
    (is_whole && rows.is_index()).then_some(rows)
}
