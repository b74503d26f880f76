//! Loops that may end early: by `return`, by `break`, or as a `while` does.
//!
//! ```text
//! for i in 0..n { if q[i] < 0 { break; } p[i] = 1; }
//!   =>  for each strip { if any q[i] < 0 { stop } else { p[strip] = 1; } }
//!       the loop as it was, from the strip that stopped
//! ```
//!
//! A strip changes nothing until it knows that none of its iterations leaves. Finding that out reads
//! further than the loop might have, so those loads are kept in bounds, and nothing in it may fail.

use super::body::{Body, Step};
use super::domain::Domain;
use super::{Site, Source};
use crate::analysis::facts::learn;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Scalar, Stmt, StmtKind, UnaryOp, holds_return};
use crate::lower::context::{assuming, is_within, may_fail_to_divide};
use crate::lower::fold;
use crate::lower::notes::Why;

/// The `bool` that `condition` tests, and the value that it asks of it.
fn as_flag(condition: &Expr) -> Option<(&Buffer, bool)> {
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, inner) => as_flag(inner).map(|(flag, is)| (flag, !is)),
        ExprKind::Load(load) if load.indices.is_empty() && load.buffer.elem == Scalar::Bool => {
            Some((&load.buffer, true))
        }
        _ => None,
    }
}

/// An `any` or an `all`, as a loop that does nothing once the answer is known.
pub(super) fn stopping_once_decided(stmt: &Stmt) -> Stmt {
    let undecided = |body: &Stmt| {
        let (last, before) = body.as_slice().split_last()?;
        let store = last.as_store()?;
        let flag = store.buffer.load(&store.indices);
        as_flag(&flag)?;
        let goes_on = |decided: bool| if decided { !&flag } else { flag.clone() };
        match (before, store.value.kind()) {
            ([], ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b)) if *a == flag => {
                let then = store.buffer.store(&store.indices, b.clone());
                Some(Stmt::when(goes_on(*op == BinaryOp::Or), then))
            }
            // The form that `untangle` gives it.
            ([alloc, choice], ExprKind::Load(chosen)) => {
                let (StmtKind::Alloc(own), StmtKind::If(tested, a, Some(b))) =
                    (alloc.kind(), choice.kind())
                else {
                    return None;
                };
                let gives = |arm: &Stmt, value: bool| {
                    arm.stores_to(own)
                        && arm
                            .as_store()
                            .is_some_and(|it| it.value.as_bool() == Some(value))
                };
                let (decided, rest) = if gives(a, true) {
                    (true, b)
                } else {
                    (false, a)
                };
                (*own == chosen.buffer && *tested == flag && (decided || gives(b, false))).then(
                    || {
                        Stmt::when(
                            goes_on(decided),
                            Stmt::seq([alloc, rest, last].map(Stmt::clone)),
                        )
                    },
                )
            }
            _ => None,
        }
    };
    let rewritten = |inner: &crate::ir::Loop| Some(inner.with_body(undecided(&inner.body)?).into());
    stmt.as_loop()
        .and_then(rewritten)
        .unwrap_or_else(|| stmt.clone())
}

/// The flags that keep a loop going, each with the value that does so.
fn flags_of(source: &Source) -> Vec<(Buffer, bool)> {
    let body = source.body();
    let mut conditions = Vec::new();
    match (source.stmt.kind(), body.kind()) {
        (StmtKind::For(_), StmtKind::If(guard, _, None)) => conditions.push(guard),
        (StmtKind::While(again, _), _) => {
            conditions.push(again);
            // It is computed last, and from a choice if that is lazy.
            for stmt in body.as_slice().iter().rev().take(2) {
                match stmt.kind() {
                    StmtKind::Store(store) if again.uses_buffer(&store.buffer) => {
                        conditions.push(&store.value)
                    }
                    StmtKind::If(first, _, Some(otherwise))
                        if otherwise
                            .as_store()
                            .is_some_and(|it| it.value.as_bool() == Some(false)) =>
                    {
                        conditions.push(first)
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    let (own, mut flags) = (body.allocated_buffers(), Vec::<(Buffer, bool)>::new());
    for part in conditions.into_iter().flat_map(Expr::conjuncts) {
        if let Some((flag, value)) = as_flag(&part)
            && !own.contains(flag)
            && body.any(|stmt| stmt.stores_to(flag))
            && flags.iter().all(|(known, _)| known != flag)
        {
            flags.push((flag.clone(), value));
        }
    }
    flags
}

/// The body of a loop, in which a bare `return` stands for anything that a strip cannot do.
pub(super) fn as_returns(source: &Source, domain: &mut Domain) -> Result<Stmt, Why> {
    let flags = flags_of(source);
    let usual = |buffer: &Buffer| flags.iter().find(|(flag, _)| flag == buffer).map(|it| it.1);
    let as_usual = |node: &Expr| Some(usual(&node.as_load()?.buffer)?.into());
    if let StmtKind::While(again, _) = source.stmt.kind()
        && fold::in_expr(again, &as_usual).as_bool() != Some(true)
    {
        return Err("it never changes its condition".into());
    }
    if flags.is_empty() && !holds_return(source.body()) {
        return Ok(source.body().clone());
    }
    for (flag, value) in &flags {
        let now = domain.hoist(&flag.name, flag.load([0; 0])).expr();
        domain.test(if *value { now } else { !now });
    }
    let body = cut(&fold::replace(source.body(), &as_usual), &usual);
    match body.kind() {
        StmtKind::Return(_) => Err("it ends in its first iteration".into()),
        _ => Ok(body),
    }
}

fn cut(stmt: &Stmt, usual: &dyn Fn(&Buffer) -> Option<bool>) -> Stmt {
    let leave = || Stmt::from(StmtKind::Return(None));
    let leave_if = |condition| fold::statement(Stmt::when(condition, leave()));
    let leaves = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Return(_));
    let stmt = stmt.map_children(|child| cut(child, usual));
    match stmt.kind() {
        StmtKind::Store(store) => match usual(&store.buffer) {
            Some(true) => leave_if(fold::not(&store.value)),
            Some(false) => leave_if(store.value.clone()),
            None => stmt,
        },
        // The loop as it was then fails, if it gets that far.
        StmtKind::Assert(check) => leave_if(fold::not(&check.cond)),
        StmtKind::If(_, a, Some(b)) if leaves(a) && leaves(b) => leave(),
        _ if stmt.as_slice().iter().any(leaves) => leave(),
        _ => stmt,
    }
}

/// Sees to it that the steps at these positions cannot fail, in any iteration of a strip. An error names
/// what may.
pub(super) fn make_safe(
    steps: &[usize],
    body: &Body,
    domain: &mut Domain,
    site: &Site,
) -> Result<(), String> {
    let (varying, mut facts) = (body.varying(), domain.facts.clone());
    let lets = body.steps.iter().filter_map(Step::guarded);
    (lets.filter(|it| matches!(it.kind(), StmtKind::Let(..))))
        .for_each(|it| learn(&it, &mut facts));
    for step in steps.iter().map(|&at| &body.steps[at]) {
        let mut nodes = Vec::new();
        step.for_each_expr(|expr| expr.visit(|node| nodes.push(node)));
        assuming(&mut facts, &step.condition(), |facts| {
            for node in nodes {
                if may_fail_to_divide(node, facts) {
                    return Err("a divisor may be zero".to_owned());
                }
                let Some(load) = node.as_load() else { continue };
                let name = &load.buffer.name;
                if !site.is_undisturbed(&load.buffer) {
                    return Err(format!("other threads may be writing `{name}`"));
                }
                for (index, extent) in load.indices.iter().zip(&load.buffer.shape) {
                    let is_kept_inside = is_within(index, extent, facts)
                        || !index.uses_any(&varying)
                            && domain.require(&index.ge(0)).is_some()
                            && domain.require(&index.lt(extent)).is_some();
                    if !is_kept_inside {
                        return Err(format!("an index into `{name}` may be out of bounds"));
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
