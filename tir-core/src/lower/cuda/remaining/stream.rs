//! Computes the elements of a long temporary row again in each loop that needs them, and so stores none.
//!
//! ```text
//! for j { s[j] = f(j); }  for j { top = top.max(s[j]); }  for d { for j { y[d] += g(s[j], top) * v[[j, d]]; } }
//!   =>  for j { s = f(j); top = top.max(s); }  for j { s = f(j); for d { y[d] += g(s, top) * v[[j, d]]; } }
//! ```

use std::collections::BTreeSet;

use super::fission::Statements;
use super::scalars::as_values;
use super::slice::{checked_slice, slice};
use super::sweep::*;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;

/// A shorter row costs little to keep.
pub(super) const LONG_ROW: i64 = 32;

/// `body` without its longest temporary rows, if they have more than `kept` elements and all their uses allow.
pub(super) fn streamed(body: &Stmt, kept: i64, place: &Place) -> Option<Stmt> {
    let Statements { guards, stmts } = Statements::of(body);
    let mut rows = BTreeSet::new();
    for stmt in &stmts {
        if let StmtKind::Alloc(row) = stmt.kind()
            && let [length] = &row.shape[..]
            && place.guesses.length(length) > kept
        {
            rows.insert(row.clone());
        }
    }
    let longest = rows
        .iter()
        .max_by_key(|it| place.guesses.length(&it.shape[0]))?
        .shape
        .clone();
    rows.retain(|row| row.shape == longest);
    let uses_rows = |stmt: &Stmt| rows.iter().any(|row| stmt.uses_buffer(row));

    let mut along = Vec::new();
    for stmt in stmts
        .iter()
        .filter(|it| it.allocated_buffers().is_disjoint(&rows))
    {
        match uses_rows(stmt) && !is_along(stmt, &rows) {
            true => along.extend(turned(stmt, &rows, place)?),
            false => along.push(stmt.clone()),
        }
    }
    let along = with_readers_joined(along, &rows);
    let mut done = Vec::new();
    for (at, stmt) in along.iter().enumerate() {
        let Some(own) = stmt.as_loop().filter(|_| uses_rows(stmt)) else {
            done.push(stmt.clone());
            continue;
        };
        let wanted = &written_outside(stmt) - &rows;
        let facts = &place.inside(&[own.counter()]).facts;
        let mut parts = Vec::from_iter(rows.iter().map(alloc));
        for (earlier, writer) in along[..at]
            .iter()
            .enumerate()
            .filter(|it| !written(it.1).is_disjoint(&rows))
        {
            let theirs = writer.as_loop()?;
            let changed = &written(&Stmt::seq(along[earlier..=at].iter().cloned())) - &rows;
            let part = slice(
                &theirs.body,
                &rows,
                &changed,
                &place.inside(&[theirs.counter()]).facts,
            )?;
            let is_fresh = (&read(&part) - &part.allocated_buffers()).is_disjoint(&changed);
            (is_fresh && !has_checks(writer)).then_some(())?;
            let covers = own
                .var
                .expr()
                .ge(&theirs.range.min)
                .and(own.var.expr().lt(theirs.range.end()));
            let guards = Vec::from_iter((!facts.can_prove(&covers)).then_some(covers));
            parts.push(guarded(guards, part.substitute(&theirs.var, &own.var)));
        }
        let mut body = Stmt::seq(parts.into_iter().chain([own.body.clone()]));
        for row in &rows {
            body = reindex(
                &body,
                row,
                &Buffer::scratch(&row.name, row.elem, [0; 0]),
                &|_| Vec::new(),
            );
        }
        if !wanted.is_empty() || has_checks(stmt) {
            let needed = checked_slice(&body, &wanted, &BTreeSet::new())?;
            done.push(Stmt::serial(
                own.var.clone(),
                own.range.clone(),
                as_values(&needed),
            ));
        }
    }
    Some(guarded(guards, Stmt::seq(done)))
}

/// Whether `stmt` is a loop of which each iteration uses only its own element of each row.
fn is_along(stmt: &Stmt, rows: &BTreeSet<Buffer>) -> bool {
    let is_own = |own: &Loop, row| {
        (elements_of(stmt, row).iter()).all(|it| it[0].as_var() == Some(&own.var))
    };
    (stmt.as_loop()).is_some_and(|own| rows.iter().all(|row| is_own(own, row)))
}

/// `for d { a; for j { b } c }` as `for d { a }  for j { for d { b } }  for d { c }`.
fn turned(stmt: &Stmt, rows: &BTreeSet<Buffer>, place: &Place) -> Option<Vec<Stmt>> {
    let sweep = Sweep::independent(stmt, place);
    let body = Statements::of(&sweep.body);
    let uses_rows = |stmt: &Stmt| rows.iter().any(|row| stmt.uses_buffer(row));
    let at = body
        .stmts
        .iter()
        .position(uses_rows)
        .filter(|_| !sweep.loops.is_empty())?;
    let (temporaries, bodies) = body.cut(&[at, at + 1], &sweep.loops, place)?;
    let nests = bodies.into_iter().map(|body| {
        let nest = sweep.with_body(body).stmt().duplicate();
        if !uses_rows(&nest) {
            return Some(nest);
        }
        let loops = perfect(&nest, place);
        let (outer, inner) = (&loops[..sweep.loops.len()], loops.get(sweep.loops.len())?);
        let is_fixed = matches!(boxed(inner, outer, place), Some((_, None)));
        let turned = Stmt::serial(
            inner.var.clone(),
            inner.range.clone(),
            around(outer.iter(), inner.body.clone()),
        );
        (is_fixed && is_along(&turned, rows)).then_some(turned)
    });
    temporaries
        .iter()
        .map(|it| Some(alloc(it)))
        .chain(nests)
        .collect()
}

/// `stmts`, in which a loop that reads the rows has joined the next one, where nothing from there on needs its results.
fn with_readers_joined(mut stmts: Vec<Stmt>, rows: &BTreeSet<Buffer>) -> Vec<Stmt> {
    let uses_rows = |stmt: &Stmt| rows.iter().any(|row| stmt.uses_buffer(row));
    let mut at = 0;
    while let Some(next) = (at + 1..stmts.len()).find(|&it| uses_rows(&stmts[it])) {
        if let (Some(first), Some(second)) = (stmts[at].as_loop(), stmts[next].as_loop())
            && first.range == second.range
            && uses_rows(&stmts[at])
            && !stmts[at + 1..=next]
                .iter()
                .any(|it| interfere(it, &stmts[at]))
            && !has_checks(&stmts[at])
        {
            let both = Stmt::seq([
                first.body.substitute(&first.var, &second.var),
                second.body.clone(),
            ]);
            stmts[next] = Stmt::serial(second.var.clone(), second.range.clone(), both);
            stmts.remove(at);
            at = next - 1;
        } else {
            at = next;
        }
    }
    stmts
}
