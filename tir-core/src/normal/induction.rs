//! Computes a counter from the loop's variable, so that no iteration waits for the one before.
//!
//! ```text
//! for i in 0..n {                 let first = k;
//!     k += 1;  p[k] = q[i];  =>   for i in 0..n { k = first + 3 * i;  k += 1;  p[k] = q[i];  k += 2; }
//!     k += 2; }                   k = first + 3 * n.max(0);
//! ```
//!
//! The new stores give `k` the values that it has there anyway, wrapping included. Each iteration now sets
//! `k` before reading it, so `scalars.rs` makes `let`s of it. An outer loop then finds a step of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::effects::{
    Changes, assign, cannot_fail, local_scalars, may_step_reduction, pinned, read,
};
use crate::arith::{minus, plus, times};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Loop, Scalar, Stmt, StmtKind, Var};
use crate::updated;

pub(super) fn close_counters(stmt: &Stmt) -> Stmt {
    let mut scalars = local_scalars(stmt);
    scalars.retain(|scalar| scalar.elem.is_int());
    match scalars.is_empty() {
        true => stmt.clone(),
        false => close_in(stmt, &scalars),
    }
}

fn close_in(stmt: &Stmt, scalars: &FxHashSet<Buffer>) -> Stmt {
    let stmt = stmt.map_children(|child| close_in(child, scalars));
    let Some(old) = stmt.as_loop() else {
        return stmt;
    };
    let stores = old.body.as_slice().iter().filter_map(Stmt::as_store);
    let mut stored: Vec<&Buffer> = stores.map(|it| &it.buffer).collect();
    stored.retain(|buffer| scalars.contains(buffer));
    stored.sort();
    stored.dedup();
    if stored.is_empty() || may_step_reduction(&old.body) {
        return stmt;
    }
    let changes = Changes::of(&stmt);
    let counters: Vec<(&Buffer, Expr)> = (stored.into_iter())
        .filter_map(|scalar| Some((scalar, step_of(scalar, &old.body, &changes)?)))
        .collect();
    if counters.is_empty() {
        return stmt;
    }
    let (mut before, mut body, mut after) = (Vec::new(), Vec::new(), Vec::new());
    let range = pinned(&old.range, &mut before);
    let wide = |value: &Expr| value.cast(Scalar::I64);
    let rounds = minus(&wide(&old.var.expr()), &wide(&range.min));
    for (counter, step) in counters {
        let first = Var::data(&counter.name, counter.elem);
        let advanced =
            |rounds: &Expr| assign(counter, &first + times(rounds, &step).cast(counter.elem));
        before.push(Stmt::bind(first.clone(), read(counter)));
        body.push(advanced(&rounds));
        after.push(advanced(&wide(&range.extent).max(0)));
    }
    let body = Stmt::seq(body.into_iter().chain([old.body.clone()]));
    before.push(
        updated!(Loop {
            range,
            body,
            ..old.clone()
        })
        .into(),
    );
    Stmt::seq(before.into_iter().chain(after))
}

/// What each run of `body` adds to `counter`, as an `i64` that is the same in every run, and cannot fail.
pub(super) fn step_of(counter: &Buffer, body: &Stmt, changes: &Changes) -> Option<Expr> {
    let mut offsets = Offsets {
        counter,
        changes,
        now: 0.into(),
        lets: FxHashMap::default(),
    };
    for stmt in body.as_slice() {
        match stmt.kind() {
            StmtKind::Alloc(buffer) if buffer == counter => return None,
            StmtKind::Let(var, value) if var.dtype() == counter.elem => {
                let offset = offsets.of(value);
                offsets.lets.extend(offset.map(|offset| (var, offset)));
            }
            StmtKind::Store(store) if store.buffer == *counter => {
                offsets.now = offsets.of(&store.value)?
            }
            _ if stmt.any(|inner| inner.stores_to(counter)) => return None,
            _ => {}
        }
    }
    Some(offsets.now)
}

/// How far values are from what the counter held at the start of the iteration.
struct Offsets<'a> {
    counter: &'a Buffer,
    changes: &'a Changes,
    now: Expr,
    lets: FxHashMap<&'a Var, Expr>,
}

impl Offsets<'_> {
    fn of(&self, value: &Expr) -> Option<Expr> {
        let fixed = |term: &Expr| {
            (self.changes.spare(term) && cannot_fail(term)).then(|| term.cast(Scalar::I64))
        };
        value.descend(|| match value.kind() {
            ExprKind::Load(load) if load.buffer == *self.counter => Some(self.now.clone()),
            ExprKind::Var(var) => self.lets.get(var).cloned(),
            ExprKind::Binary(BinaryOp::Add, a, b) => match fixed(b) {
                Some(term) => Some(plus(&self.of(a)?, &term)),
                None => Some(plus(&fixed(a)?, &self.of(b)?)),
            },
            ExprKind::Binary(BinaryOp::Sub, a, b) => Some(minus(&self.of(a)?, &fixed(b)?)),
            _ => None,
        })
    }
}
