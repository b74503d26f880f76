//! Finds a running maximum or minimum of floats that is written with a comparison.
//!
//! ```text
//! for i { top = if x[i] > top { x[i] } else { top }; }
//!     =>   let mut peak = -∞;   for i { peak = peak.max(x[i]); }
//!          if peak == 0.0 && peak > top { peak = the first x[i] that is zero; }
//!          top = if peak > top { peak } else { top };
//! ```
//!
//! `max` may be taken in any order, and skips a NaN as the comparison does. The last line keeps a `top` that
//! starts as NaN, or is never beaten. That leaves the sign of a zero, which is the one thing that the order
//! decides, so it is looked up again.

use super::effects::{
    Changes, as_choice, assign, declare, element, for_each_access, is_long, is_total,
    may_step_reduction, new_scalar, pinned, read, rewrite_loops,
};
use super::exits::until;
use super::offers::Offer;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Loop, Math, Scalar, Stmt, StmtKind, Store, holds_return,
};
use crate::updated;

pub(super) fn recognize_extrema(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |inner: &Loop| {
        is_long(inner) && inner.body.as_slice().iter().any(|it| offered(it).is_some())
    };
    rewrite_loops(stmt, facts, &is_candidate, &mut in_any_order)
}

/// The store, if `stmt` keeps the best float so far, and what it offers.
fn offered(stmt: &Stmt) -> Option<(&Store, Offer)> {
    let store = stmt.as_store().filter(|it| it.buffer.elem.is_float())?;
    let (condition, new, old) = as_choice(&store.value)?;
    let offer = Offer::of(condition, new, old, &element(store))?;
    (!offer.candidate.uses_buffer(&store.buffer)).then_some((store, offer))
}

fn in_any_order(stmt: &Stmt, old: &Loop, facts: &mut Analyzer) -> Option<Stmt> {
    if holds_return(stmt) || may_step_reduction(&old.body) || stmt.any_expr(Expr::has_call) {
        return None;
    }
    let (changes, declared) = (Changes::of(stmt), stmt.allocated_buffers());
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let range = pinned(&old.range, &mut before);
    let counted = updated!(Loop {
        range,
        ..old.clone()
    });
    let stmts = old.body.as_slice();
    let mut body = stmts.to_vec();
    let offers = (stmts.iter().enumerate()).filter_map(|(at, it)| Some((at, offered(it)?)));
    for (at, (store, offer)) in offers {
        let (candidate, best) = (&offer.candidate, element(store));
        let uses = |stmt: &Stmt| {
            let mut count = 0;
            for_each_access(stmt, |buffer, _| {
                count += usize::from(*buffer == store.buffer)
            });
            count
        };
        let is_alone = uses(stmt) == uses(&stmts[at]) && !declared.contains(&store.buffer);
        if !is_alone || !store.indices.iter().all(|it| changes.spare(it)) || !is_total(&best, facts)
        {
            continue;
        }
        let peak = new_scalar(&store.buffer.name, store.buffer.elem);
        let wins = Expr::binary(offer.beats, read(&peak), best.clone());
        if may_be_negative_zero(candidate, &stmts[..at]) {
            let Some(lets) = changes.slice(&stmts[..at], candidate) else {
                continue;
            };
            let search = find_zero(&offer, &peak, &counted.with_body(Stmt::seq(lets)));
            after.push(Stmt::when(read(&peak).equals(0).and(&wins), search));
        }
        let (op, worst) = match offer.is_maximum() {
            true => (BinaryOp::Max, f64::NEG_INFINITY),
            false => (BinaryOp::Min, f64::INFINITY),
        };
        before.push(declare(&peak, Expr::float(worst, peak.elem)));
        body[at] = assign(&peak, Expr::binary(op, read(&peak), candidate.clone()));
        after.push(
            store
                .buffer
                .store(&store.indices, Expr::if_else(wins, read(&peak), best)),
        );
    }
    before.push(counted.with_body(Stmt::seq(body)).into());
    (!after.is_empty()).then(|| Stmt::seq(before.into_iter().chain(after)))
}

/// `before` has the `let`s that `value` may name.
fn may_be_negative_zero(value: &Expr, before: &[Stmt]) -> bool {
    match value.kind() {
        ExprKind::Math(Math::Abs | Math::Exp, _) => false,
        ExprKind::Binary(BinaryOp::Mul, a, b) => a != b,
        ExprKind::Cast(from) => from.scalar().is_float(),
        ExprKind::Var(name) => before.iter().all(|stmt| match stmt.kind() {
            StmtKind::Let(var, value) if var == name => may_be_negative_zero(value, &[]),
            _ => true,
        }),
        _ => true,
    }
}

/// Sets `peak` to the zero that wins a tie. The body of `counted` defines what the candidate needs.
fn find_zero(offer: &Offer, peak: &Buffer, counted: &Loop) -> Stmt {
    let search = |then: Vec<Stmt>| {
        let test = Stmt::when(offer.candidate.equals(0), Stmt::seq(then));
        counted.with_body(Stmt::seq([counted.body.clone(), test]))
    };
    let take = assign(peak, offer.candidate.clone());
    if offer.takes_ties() {
        return Stmt::from(search(vec![take])).duplicate();
    }
    let stop = new_scalar("stop", Scalar::Bool);
    let first = until(&stop, &search(vec![take, assign(&stop, true.into())]));
    Stmt::seq([declare(&stop, false.into()), first]).duplicate()
}
