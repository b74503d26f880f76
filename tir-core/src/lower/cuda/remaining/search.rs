//! Loops that do nothing until they find something, and then leave.
//!
//! ```text
//! for i in 0..n { if x[i] < 0 { return i; } }
//!   =>  first = n;  for i in 0..n { if x[i] < 0 { first = first.min(i); } }
//!       for i in first..n { if x[i] < 0 { return i; } }
//! ```
//!
//! The first loop looks further than the original might have, so a check that would fail counts as a find.

use std::collections::BTreeSet;

use super::fission::Statements;
use super::sweep::*;
use crate::cost::{Place, RARE};
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;

/// One thread is through a shorter search before the launches would be.
const LONG_SEARCH: i64 = 256;

/// The sequence `body`, in which each long search starts at its first find.
pub(super) fn with_head_starts(body: &Stmt, place: &Place) -> Stmt {
    let (mut stmts, mut place) = (Vec::new(), place.clone());
    for (at, stmt) in body.as_slice().iter().enumerate() {
        let returning = stmt.as_loop().filter(|_| holds_return(stmt));
        if let Some(own) = returning
            && let Some((find, first)) = first_find(own, &place)
        {
            let start = Var::index("start");
            let mut rest = Loop::new(
                own.var.clone(),
                Range::new(&start, own.range.end() - &start),
                own.body.clone(),
            );
            rest.attrs.insert(RARE.into(), true.into());
            stmts.extend([find, Stmt::bind(start, first), rest.into()]);
        } else {
            if let Some((own, next, goes_on)) =
                breaking(&body.as_slice()[..at], &body.as_slice()[at..])
                && let Some((find, first)) = first_find(&own, &place)
            {
                stmts.extend([find, Stmt::when(goes_on, assign(&next, first))]);
            }
            stmts.push(stmt.clone());
        }
        place.pass(stmt);
    }
    Stmt::seq(stmts)
}

/// `stmt`, in which each loop with a `break` tests that its counter is in its range. It always is, but the analysis of
/// what a `while` touches cannot tell.
pub(super) fn with_ranges_stated(stmt: &Stmt) -> Stmt {
    if stmt.as_loop().and_then(bound_axis).is_some() {
        return stmt.clone();
    }
    let stmt = stmt.map_children(with_ranges_stated);
    let StmtKind::Seq(old) = stmt.kind() else {
        return stmt;
    };
    let stated = |at: usize| {
        let (before, after) = old.split_at(at.checked_sub(1)?);
        let (own, ..) = breaking(before, after)?;
        let is_inside = own
            .var
            .expr()
            .ge(&own.range.min)
            .and(own.var.expr().lt(own.range.end()));
        Some(old[at].map_children(|body| {
            let (all, last) = (body.as_slice(), body.as_slice().len() - 1);
            let guarded = Stmt::when(is_inside.clone(), own.body.clone());
            Stmt::seq([all[0].clone(), all[1].clone(), guarded, all[last].clone()])
        }))
    };
    Stmt::seq((0..old.len()).map(|at| stated(at).unwrap_or_else(|| old[at].clone())))
}

/// The loop that `break` has made a `while` of, with its counter and the flag that keeps it going:
///
/// ```text
/// next = min;  let end = next + extent;  alloc again;  // `before`
/// again = goes_on && next < end;  while again { let i = next; next = i + 1; body; again = …; }
/// ```
fn breaking(before: &[Stmt], after: &[Stmt]) -> Option<(Loop, Expr, Expr)> {
    let ([.., start, end, _], [test, repeat, ..]) = (before, after) else {
        return None;
    };
    let (StmtKind::Let(end, limit), StmtKind::While(again, body)) = (end.kind(), repeat.kind())
    else {
        return None;
    };
    let (start, [name, step, body @ .., last]) = (start.as_store()?, body.as_slice()) else {
        return None;
    };
    let (next, body) = (
        start.buffer.load(&start.indices),
        Stmt::seq(body.iter().cloned()),
    );
    let (StmtKind::Let(var, now), ExprKind::Binary(BinaryOp::Add, from, extent)) =
        (name.kind(), limit.kind())
    else {
        return None;
    };
    let [goes_on, is_inside] = test.as_store()?.value.conjuncts().try_into().ok()?;
    let sets = |stmt: &Stmt, element: &Expr, value: Expr| {
        (stmt.as_store())
            .is_some_and(|it| it.buffer.load(&it.indices) == *element && it.value == value)
    };
    let is_it = [now, from] == [&next; 2]
        && sets(step, &next, var + 1)
        && is_inside == next.lt(end)
        && [test, last]
            .iter()
            .all(|it| sets(it, again, goes_on.and(&is_inside)))
        && matches!(before.last()?.kind(), StmtKind::Alloc(_))
        && !body.uses_buffer(&start.buffer)
        && !goes_on.uses_any(&body.defined_vars())
        && !goes_on.uses_buffer(&start.buffer)
        && [&start.value, extent, &var.expr()]
            .iter()
            .all(|it| it.is_index());
    is_it.then(|| {
        (
            Loop::new(var.clone(), Range::new(&start.value, extent), body),
            next,
            goes_on,
        )
    })
}

/// Statements that find the first iteration of `own` to do anything, or else its end, and the element that they set.
fn first_find(own: &Loop, place: &Place) -> Option<(Stmt, Expr)> {
    let changed = written_outside(&own.body);
    let always_acts = |it: &Stmt| it.as_store().is_some_and(|it| changed.contains(&it.buffer));
    // Such a loop might never end, in an iteration that would not have been reached.
    let own_values = own.body.defined_vars();
    let is_unbounded = |it: &Loop| {
        let most = place
            .facts
            .bounds_over(&it.range.extent, &[own.counter()])
            .max;
        most.is_none_or(|it| it.uses_any(&own_values))
    };
    let is_it = place.guesses.length(&own.range.extent) > LONG_SEARCH
        && !Statements::of(&own.body).stmts.iter().any(always_acts)
        && !has_while(&own.body)
        && !own.body.any(|it| it.as_loop().is_some_and(is_unbounded))
        && !any_loop(&own.clone().into(), |_| true);
    is_it.then_some(())?;
    let cells = [("first", Scalar::I64), ("is_idle", Scalar::Bool)]
        .map(|(name, ty)| Buffer::scratch(name, ty, [0; 0]));
    let [first, is_idle] = cells.each_ref().map(|it| it.load([0; 0]));
    let body = Stmt::seq([
        alloc(&cells[1]),
        assign(&is_idle, true.into()),
        until_it_acts(&own.body, &changed, &is_idle),
        Stmt::when(!&is_idle, assign(&first, first.min(&own.var))),
    ]);
    let start = assign(&first, own.range.end().max(&own.range.min));
    let find = nest(&[own.counter()], body).duplicate();
    Some((Stmt::seq([alloc(&cells[0]), start, find]), first))
}

/// `body`, which clears `is_idle` and stops where it would have failed, returned or written a `changed` buffer.
fn until_it_acts(body: &Stmt, changed: &BTreeSet<Buffer>, is_idle: &Expr) -> Stmt {
    let acts = assign(is_idle, false.into());
    body.as_slice().iter().rfold(Stmt::empty(), |rest, stmt| {
        let probe = match stmt.kind() {
            StmtKind::Assert(check) => Stmt::when(!&check.cond, acts.clone()),
            StmtKind::Return(_) => acts.clone(),
            StmtKind::Store(store) if changed.contains(&store.buffer) => acts.clone(),
            _ => stmt.map_children(|it| {
                Stmt::when(is_idle.clone(), until_it_acts(it, changed, is_idle))
            }),
        };
        match probe.any(|it| it.as_store() == acts.as_store()) {
            true => Stmt::seq([probe, Stmt::when(is_idle.clone(), rest)]),
            false => Stmt::seq([stmt.clone(), rest]),
        }
    })
}
