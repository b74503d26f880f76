//! Running minima and maxima that need no test for NaN.
//!
//! `max` ignores a NaN on either side, which takes three instructions. A temporary that starts from
//! a number and only ever takes maxima is never NaN, and a comparison that keeps it takes one.

use rustc_hash::FxHashSet;

use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, PrimFunc, StmtKind, Store, Var};

pub(crate) fn simplify_extrema(func: &PrimFunc) -> PrimFunc {
    let (mut running, mut others) = (
        FxHashSet::default(),
        func.buffers().collect::<FxHashSet<&Buffer>>(),
    );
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
    if running.is_subset(&others) {
        return func.clone();
    }
    func.with_body(func.body.replace(&mut |stmt| {
        let store = stmt
            .as_store()
            .filter(|store| !others.contains(&store.buffer))?;
        let (beats, so_far, term) = extremum(store)?;
        let next = Var::data("next", term.dtype());
        let choice = Expr::select(
            Expr::binary(beats, next.expr(), so_far.clone()),
            next.expr(),
            so_far.clone(),
        );
        let value = Expr::let_in(next, term.clone(), choice);
        Some(
            Store {
                value,
                ..store.clone()
            }
            .into(),
        )
    }))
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
        ExprKind::Binary(BinaryOp::Min, a, b) => (BinaryOp::Lt, a, b),
        ExprKind::Binary(BinaryOp::Max, a, b) => (BinaryOp::Gt, a, b),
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
