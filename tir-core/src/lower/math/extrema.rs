//! Running minima and maxima that need no test for NaN.
//!
//! `max` ignores a NaN on either side, which takes three instructions. A temporary that starts from
//! a number and only ever takes maxima is never NaN, and a comparison that keeps it takes one.

use rustc_hash::FxHashSet;

use crate::analysis::{Accesses, Part};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, PrimFunc, StmtKind, Store, Var};
use crate::updated;

/// Whether no element that `func` reads from `buffer` can be NaN.
pub(crate) fn is_never_nan(buffer: &Buffer, func: &PrimFunc) -> bool {
    let starts_here = || {
        func.buffers().all(|param| param != buffer)
            || (Accesses::of(func).check_written_before_read(buffer, Part::All)).is_ok()
    };
    !writers(func).1.contains(buffer) && starts_here()
}

/// The buffers that take extrema, and those that are given anything but extrema and numbers.
fn writers(func: &PrimFunc) -> (FxHashSet<&Buffer>, FxHashSet<&Buffer>) {
    let (mut running, mut others) = (FxHashSet::default(), FxHashSet::default());
    func.body.visit(|stmt| match stmt.kind() {
        StmtKind::Store(store) if extremum(store).is_some() => running.extend([&store.buffer]),
        StmtKind::Store(store) if is_number(&store.value) => {}
        StmtKind::Store(store) => others.extend([&store.buffer]),
        StmtKind::Let(_, call) | StmtKind::Eval(call) if call.has_call() => {
            call.kind()
                .for_each_buffer(|passed| others.extend([passed]));
        }
        _ => {}
    });
    (running, others)
}

pub(crate) fn simplify_extrema(func: &PrimFunc) -> PrimFunc {
    let (running, mut others) = writers(func);
    others.extend(func.buffers());
    if running.is_subset(&others) {
        return func.clone();
    }
    func.with_body(func.body.replace(&mut |stmt| {
        let store = stmt
            .as_store()
            .filter(|store| !others.contains(&store.buffer))?;
        let (beats, so_far, term) = extremum(store)?;
        let term = without_nan(term, &others).unwrap_or_else(|| term.clone());
        let value = winner(beats, term, so_far.clone());
        Some(
            updated!(Store {
                value,
                ..store.clone()
            })
            .into(),
        )
    }))
}

/// `a` if it beats `b`, which it never does if it is NaN.
fn winner(beats: BinaryOp, a: Expr, b: Expr) -> Expr {
    let [x, y] = ["next", "best"].map(|name| Var::data(name, a.dtype()));
    let choice = Expr::select(Expr::binary(beats, x.expr(), y.expr()), x.expr(), y.expr());
    Expr::let_in(x, a, Expr::let_in(y, b, choice))
}

fn comparison(op: BinaryOp) -> Option<BinaryOp> {
    match op {
        BinaryOp::Min => Some(BinaryOp::Lt),
        BinaryOp::Max => Some(BinaryOp::Gt),
        _ => None,
    }
}

/// The quick form of extrema of buffers that hold no NaN, which are all but the `others`.
fn without_nan(expr: &Expr, others: &FxHashSet<&Buffer>) -> Option<Expr> {
    let operand = |operand| expr.descend(|| without_nan(operand, others));
    match expr.kind() {
        ExprKind::Load(load) if !others.contains(&load.buffer) => Some(expr.clone()),
        ExprKind::Binary(op, a, b) => Some(winner(comparison(*op)?, operand(a)?, operand(b)?)),
        ExprKind::Reduce(op, vector) => {
            let (beats, mut best) = (comparison(*op)?, operand(vector)?);
            while let half @ 1.. = best.lanes() / 2 {
                let all = Var::data("lanes", best.dtype());
                let part =
                    |first: u16| Expr::shuffle(vec![all.expr()], (first..first + half).collect());
                let halved = winner(beats, part(0), part(half));
                best = Expr::let_in(all, best, halved);
            }
            Some(best)
        }
        _ => None,
    }
}

fn is_number(value: &Expr) -> bool {
    match value.kind() {
        ExprKind::Broadcast(lane) => is_number(lane),
        _ => value.as_float().is_some_and(|value| !value.is_nan()),
    }
}

/// For `x = x.max(term)`: the comparison by which `term` wins, the load of `x`, and `term`.
fn extremum(store: &Store) -> Option<(BinaryOp, &Expr, &Expr)> {
    let (beats, a, b) = match store.value.kind() {
        _ if !store.buffer.elem.is_float() => return None,
        ExprKind::Binary(op, a, b) => (comparison(*op)?, a, b),
        _ => return None,
    };
    let is_own = |side: &Expr| {
        side.as_load()
            .is_some_and(|load| load.buffer == store.buffer)
    };
    [(beats, a, b), (beats, b, a)]
        .into_iter()
        .find(|(_, so_far, _)| is_own(so_far))
}
