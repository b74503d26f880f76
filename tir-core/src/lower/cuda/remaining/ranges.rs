//! Cuts a loop's range into runs, within which no iteration reads what another writes.
//!
//! ```text
//! for i in 0..n { x[i] -= x[k]; }        =>   for i in 0..k { … }  x[k] -= x[k];  for i in k + 1..n { … }
//! for i in 64..n { x[i] += x[i - 64]; }  =>   for run in 0..(n - 1) / 64 { for i in its 64 { … } }
//! ```
//!
//! The order of the iterations is the same, so it is for the usual analysis to find them independent.

use super::sweep::*;
use crate::arith::Analyzer;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_total;
use crate::simplify::simplify_stmt;

/// A shorter run is not worth a barrier.
const SHORTEST_RUN: i64 = 8;

/// `stmt` in runs, if it is a loop that has such a read. So are the loops that it holds alone.
pub(super) fn in_runs(stmt: &Stmt, place: &Place) -> Option<Stmt> {
    let own = stmt.as_loop()?;
    let (Range { min, extent }, end) = (&own.range, own.range.end());
    let (var, mut varying) = (&own.var, own.body.defined_vars());
    varying.insert(var.clone());
    let (mut pivots, mut distances) = (Vec::new(), Vec::new());
    for buffer in written_outside(stmt) {
        let loads = loads_of(stmt, &buffer);
        for (store, load) in stores_to(stmt, &buffer)
            .into_iter()
            .flat_map(|it| loads.iter().map(move |load| (it, load)))
        {
            let pairs = store.indices.iter().zip(&load.indices);
            for (_, read) in pairs.filter(|it| it.0.as_var() == Some(var) && it.1.is_index()) {
                match read.uses_any(&varying) {
                    true => distances.extend(
                        place
                            .facts
                            .simplify_index(&(var - read))
                            .as_int()
                            .filter(|it| *it > 0),
                    ),
                    false => pivots.extend(is_total(read, &place.facts).then_some(read)),
                }
            }
        }
    }
    let mut later = place.inside(&[own.counter()]).facts;
    let is_open = |it: &Expr, facts: &Analyzer| !facts.can_prove(it) && !facts.can_prove(&!it);
    let mut tests = Vec::new();
    own.body.visit_exprs(|node| {
        let compares = matches!(node.kind(), ExprKind::Binary(op, a, b) if op.is_comparison() && a.is_index() && b.is_index());
        tests.extend((compares && node.uses_var(var) && is_open(node, &later)).then_some(node));
    });
    later.assume(&var.expr().gt(min));
    // The first iteration is a case of its own.
    pivots.extend(tests.iter().any(|it| !is_open(it, &later)).then_some(min));
    let body =
        || in_runs(&own.body, &place.inside(&[own.counter()])).unwrap_or_else(|| own.body.clone());
    if let Some(&pivot) = pivots.first().filter(|_| is_total(&end, &place.facts)) {
        let (body, after) = (body(), (pivot + 1).max(min));
        let part = |start: &Expr, end: Expr| {
            let range = Range::new(
                place.facts.simplify_index(start),
                place.facts.simplify_index(&(end - start)),
            );
            Stmt::serial(var.clone(), range, body.clone()).duplicate()
        };
        let alone = Stmt::when(
            pivot.ge(min).and(pivot.lt(&end)),
            body.substitute(var, pivot).duplicate(),
        );
        let parts = Stmt::seq([part(min, pivot.min(&end)), alone, part(&after, end)]);
        return Some(simplify_stmt(&parts, &mut place.facts.clone()));
    }
    let length = distances
        .into_iter()
        .min()
        .filter(|it| *it >= SHORTEST_RUN)?;
    let loops = [
        counter("run", div_ceil(extent, length)),
        counter(var.name(), length),
    ];
    let position = &loops[0].0 * length + &loops[1].0;
    Some(nest(
        &loops,
        Stmt::when(
            position.lt(extent),
            own.body.substitute(var, min + &position),
        ),
    ))
}
