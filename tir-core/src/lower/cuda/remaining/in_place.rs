//! Loops that read what other iterations write.
//!
//! ```text
//! for i { p[i] = p[i + 1] + q[i]; }   =>   old = p;  for i { p[i] = old[i + 1] + q[i]; }
//! for i { p[i] = p[i - 1] + q[i]; }   =>   s = p[first - 1];  for i { s += q[i]; p[i] = s; }
//! for i { p[i] = last; last = q[i]; }   =>   for i { p[i] = if i > first { q[i - 1] } else { last }; }  last = q[end - 1];
//! ```

use super::carried::Run;
use super::slice::slice;
use super::split::heaviest_loop;
use super::sweep::*;
use crate::analysis::{Access, Accesses, Relation};
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_within;
use crate::lower::cuda::tree::*;

/// `stmt`, after what lets it do without one such read, if that is all that `run` leaves unexplained of some buffer.
pub(super) fn without_reads_across(stmt: &Stmt, run: &Run, place: &Place) -> Option<Vec<Stmt>> {
    let own = stmt.as_loop()?;
    (run.unexplained.iter()).find_map(|buffer| {
        with_one_value(own, buffer, place)
            .or_else(|| with_old_values(stmt, &other_elements(stmt, buffer), place))
    })
}

/// The same for the longest loop of `body`, other than by a copy: other points may be writing the array.
pub(super) fn with_value_carried(body: &Stmt, place: &Place) -> Option<Stmt> {
    let stmt = heaviest_loop(body, place)?;
    let (own, run) = (stmt.as_loop()?, Run::of_outermost(stmt, place)?);
    let stmts = Stmt::seq(
        run.unexplained
            .iter()
            .find_map(|it| with_one_value(own, it, place))?,
    );
    Some(body.replace(&mut |it| it.same(stmt).then(|| stmts.clone())))
}

/// The loads of `buffer` that are written like none of its stores.
fn other_elements(stmt: &Stmt, buffer: &Buffer) -> Vec<Expr> {
    let (stores, mut others) = (stores_to(stmt, buffer), Vec::new());
    let is_other =
        |it: &Load| it.buffer == *buffer && stores.iter().all(|store| store.indices != it.indices);
    stmt.visit_exprs(|node| {
        others.extend(node.as_load().is_some_and(is_other).then(|| node.clone()))
    });
    others
}

fn with_one_value(own: &Loop, buffer: &Buffer, place: &Place) -> Option<Vec<Stmt>> {
    match (
        &other_elements(&own.body, buffer)[..],
        &stores_to(&own.body, buffer)[..],
    ) {
        ([], _) => with_previous_value(own, buffer, place),
        (others, [store]) => with_running_value(own, store, others, place),
        _ => None,
    }
}

/// For a loop in which each iteration sets `scalar` afresh, for the next to read.
fn with_previous_value(own: &Loop, scalar: &Buffer, place: &Place) -> Option<Vec<Stmt>> {
    (scalar.rank() == 0 && own.body.as_slice().iter().any(|it| it.stores_to(scalar)))
        .then_some(())?;
    let (wanted, facts) = (
        [scalar.clone()].into(),
        place.inside(&[own.counter()]).facts,
    );
    let setting = slice(&own.body, &wanted, &written_outside(&own.body), &facts)?;
    loads_of(&setting, scalar).is_empty().then_some(())?;
    let before = |next: Expr| setting.duplicate().substitute(&own.var, next - 1);
    let copy = Buffer::scratch(&scalar.name, scalar.elem, [0; 0]);
    let in_copy = |stmt: &Stmt| reindex(stmt, scalar, &copy, &|it| it);
    let start = StmtKind::If(
        own.var.expr().gt(&own.range.min),
        in_copy(&before(own.var.expr())),
        Some(copy.store([0; 0], scalar.load([0; 0]))),
    );
    let body = Stmt::seq([alloc(&copy), start.into(), in_copy(&own.body)]);
    let last = Stmt::when(own.range.extent.gt(0), before(own.range.end()));
    Some(vec![own.with_body(body).into(), last])
}

/// For a loop that reads what the iteration before has just stored.
fn with_running_value(
    own: &Loop,
    store: &Store,
    others: &[Expr],
    place: &Place,
) -> Option<Vec<Stmt>> {
    let (last, before) = own.body.as_slice().split_last()?;
    let previous = &others[0].as_load()?.indices;
    let is_previous = |(index, stored): (&Expr, &Expr)| {
        index.is_index()
            && place
                .facts
                .can_prove_equal(index, &stored.substitute(&own.var, &own.var - 1))
    };
    let first = others[0].substitute(&own.var, &own.range.min);
    let mut runs = place.facts.clone();
    runs.assume(&own.range.extent.gt(0));
    let mut dims = first.as_load()?.indices.iter().zip(&store.buffer.shape);
    let is_it = last.as_store() == Some(store)
        && others.iter().all(|it| *it == others[0])
        && !before
            .iter()
            .any(|it| it.any_expr(|it| it.any(|node| *node == others[0])))
        && previous.iter().zip(&store.indices).all(is_previous)
        && !first.uses_any(&own.body.defined_vars())
        && dims.all(|(index, extent)| is_within(index, extent, &runs));
    let cell = Buffer::scratch(
        format!("{}_last", store.buffer.name),
        store.buffer.elem,
        [0; 0],
    );
    let value = is_it.then(|| cell.load([0; 0]))?;
    let next = (store.value).replace(&mut |node| (*node == others[0]).then(|| value.clone()));
    let steps = [
        assign(&value, next),
        store.buffer.store(&store.indices, value.clone()),
    ];
    let body = Stmt::seq(before.iter().cloned().chain(steps));
    let start = Stmt::when(own.range.extent.gt(0), assign(&value, first));
    Some(vec![
        alloc(&cell),
        start,
        Stmt::serial(own.var.clone(), own.range.clone(), body),
    ])
}

/// For a loop whose loads `others`, of one buffer, read only what it has not yet stored.
fn with_old_values(stmt: &Stmt, others: &[Expr], place: &Place) -> Option<Vec<Stmt>> {
    let (buffer, accesses) = (
        &others.first()?.as_load()?.buffer,
        Accesses::under(stmt, &place.facts),
    );
    let is_seen = |write: &Access, read: &Access| {
        let mut relation = Vec::new();
        let mut common = (write.loops.iter().zip(&read.loops)).take_while(|(a, b)| a.0 == b.0);
        let is_carried = common.any(|((var, _), _)| {
            let earlier = [&relation[..], &[(Var::clone(var), Relation::Before)]].concat();
            relation.push((var.clone(), Relation::Same));
            accesses.may_meet(write, read, &earlier)
        });
        is_carried || write.order < read.order && accesses.may_meet(write, read, &relation)
    };
    let stores = stores_to(stmt, buffer);
    let is_other = |it: &&Access| !stores.iter().any(|store| is_spelt(it, &store.indices));
    let is_new = |read| (accesses.of_buffer(buffer)).any(|it| it.is_write && is_seen(it, read));
    // A `while` is no loop to the accesses.
    if has_while(stmt) || accesses.of_buffer(buffer).filter(is_other).any(is_new) {
        return None;
    }
    let old = Buffer::scratch(format!("{}_old", buffer.name), buffer.elem, &buffer.shape);
    let loops = Vec::from_iter(buffer.shape.iter().map(|extent| counter("element", extent)));
    let at = || loops.iter().map(|it| &it.0);
    let mut from_copy =
        |node: &Expr| Some(old.load(&node.as_load().filter(|_| others.contains(node))?.indices));
    let main = stmt.map_exprs(&mut |expr| expr.replace(&mut from_copy));
    Some(vec![
        alloc(&old),
        independent(&loops, old.store(at(), buffer.load(at()))),
        main,
    ])
}
