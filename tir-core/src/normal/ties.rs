//! Lets the order settle the ties of a short `argmax`, which then takes one comparison for each candidate.
//!
//! ```text
//! init at = 0;   wins = x > best || x == best && k < at   =>   wins = x > best
//! ```
//!
//! Ties go by index so that a schedule may take candidates in any order, which does not pay for so few. In order,
//! `at` is its start or an earlier `k`, so `k < at` never holds. Primitives keep the order of what is left.

use crate::analysis::{Selection, Tie};
use crate::ext::*;
use crate::ir::{BinaryOp, Block, Expr, ExprKind, Loop, Stmt};

/// No more than the lanes of one vector.
const SHORT: i64 = 16;

pub(super) fn settle_ties_by_order(stmt: &Stmt) -> Stmt {
    stmt.replace(&mut |stmt| {
        let steps = stmt.as_loop()?;
        Some(
            steps
                .with_body(in_order(steps, steps.body.as_block()?)?.into())
                .into(),
        )
    })
}

fn in_order(steps: &Loop, block: &Block) -> Option<Block> {
    let [axis] = Vec::from_iter(block.reduce_axes())[..] else {
        return None;
    };
    let first = steps
        .range
        .min
        .as_int()
        .filter(|_| steps.range == axis.domain)?;
    let is_short = steps.range.extent.as_int()? <= SHORT && block.predicate.is_none();
    let others_stay = block
        .axes
        .iter()
        .all(|it| it.var == axis.var || !it.value.uses_var(&steps.var));
    let pair = (is_short && others_stay && axis.value.as_var() == Some(&steps.var))
        .then(|| Selection::of(&block.body))??;
    let mut starts = block
        .init
        .as_ref()?
        .as_slice()
        .iter()
        .filter(|it| it.any(|it| it.stores_to(&pair.at.buffer)));
    let start = starts
        .next()?
        .as_store()
        .filter(|it| it.indices == pair.at.indices && starts.next().is_none())?;
    if pair.tie != Tie::Smaller
        || pair.index.as_var() != Some(&axis.var)
        || start.value.as_int()? > first
    {
        return None;
    }
    (!start
        .indices
        .iter()
        .any(|it| it.uses_var(&axis.var) || it.reads_memory()))
    .then_some(())?;
    let is_earlier = pair.index.lt(pair.at.buffer.load(&pair.at.indices));
    let without_ties = |node: &Expr| match node.kind() {
        ExprKind::Binary(BinaryOp::Or, better, tie) => match tie.kind() {
            ExprKind::Binary(BinaryOp::And, _, earlier) if *earlier == is_earlier => {
                Some(better.clone())
            }
            _ => None,
        },
        _ => None,
    };
    let body = block
        .body
        .map_exprs(&mut |it| it.replace(&mut |it| without_ties(it)));
    (!body.same(&block.body)).then(|| block.with(|new| new.body = body))
}
