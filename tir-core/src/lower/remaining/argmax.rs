//! Gives a loop that is one `argmax` the form that a user would write.
//!
//! ```text
//! if x > best || x == best && i < at { best = x; at = i; }   =>   if x > best { best = x; at = i; }
//! ```
//!
//! Ties go by index so that a schedule may take the candidates in any order. But where the index only rises,
//! and starts no lower than `at`, the order decides as well. That takes half the comparisons, and the lanes
//! need not hold an index of 64 bits.

use crate::analysis::{Selection, Tie};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Loop, LoopKind, Stmt, StmtKind, Store, Var};

/// The loop with no test of indices, and the condition under which that changes nothing.
pub(super) fn in_order(inner: &Loop) -> Option<(Loop, Expr)> {
    let is_guarded = inner
        .body
        .any(|stmt| matches!(stmt.kind(), StmtKind::If(..)));
    let selection = Selection::of_one_step(&inner.body).filter(|it| it.skips_nan && !is_guarded)?;
    let Selection {
        best,
        at,
        value,
        index,
        ..
    } = &selection;
    let (rise, _) = Analyzer::new().stride_of(index, &inner.var)?;
    let is_fixed = |index: &Expr| index.is_index() && !index.uses_var(&inner.var);
    (index.is_index()
        && rise.as_int() > Some(0)
        && best.indices.iter().chain(&at.indices).all(is_fixed))
    .then_some(())?;
    let op = match (selection.tie, selection.is_max) {
        (Tie::Smaller, true) => BinaryOp::Gt,
        (Tie::Smaller, false) => BinaryOp::Lt,
        (Tie::Larger, true) => BinaryOp::Ge,
        (Tie::Larger, false) => BinaryOp::Le,
        _ => return None,
    };
    let old = |store: &Store| store.buffer.load(&store.indices);
    let (candidate, wins) = (
        Var::data("candidate", value.dtype()),
        Var::data("wins", crate::ir::Scalar::Bool),
    );
    let take = |store: &Store, new: Expr| {
        store
            .buffer
            .store(&store.indices, Expr::select(wins.expr(), new, old(store)))
    };
    let body = [
        Stmt::bind(candidate.clone(), value.clone()),
        Stmt::bind(wins.clone(), Expr::binary(op, candidate.expr(), old(best))),
        take(at, index.clone()),
        take(best, candidate.expr()),
    ];
    // Writing out the `let`s of `value` must not have put a load into an index.
    let is_tangled = |node: &Expr| {
        node.as_load()
            .is_some_and(|load| load.indices.iter().any(Expr::reads_memory))
            || node.variable_divisor().is_some()
    };
    let holds = [
        inner.range.extent.gt(0),
        old(at).le(index.substitute(&inner.var, &inner.range.min)),
        old(best).equals(old(best)),
    ];
    let serial = inner.with_body(Stmt::seq(body)).with_kind(LoopKind::Serial);
    (!value.any(is_tangled)).then(|| (serial, Expr::all(holds)))
}
