//! Nests as boxes of points, which can be numbered and dealt out.
//!
//! ```text
//! for k in 0..n { let a = x[k]; for j in k..n { y[j] += a; } }
//!   =>  for j in 0..n { for k in 0..n { if k <= j { let a = x[k]; y[j] += a; } } }   // `j` is independent
//! ```

use std::collections::BTreeSet;

use crate::analysis::{Access, Accesses, Relation};
use crate::arith::Analyzer;
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_total;
use crate::lower::cuda::races::meet;
use crate::lower::cuda::tree::*;
use crate::lower::fold;

/// Marks a loop whose iterations are known to be independent, within one of each loop around it.
pub(super) const INDEPENDENT: &str = "tir.independent";
/// A triangle's box is twice as large. A narrow band is better left as a loop.
const MOST_WASTE: i64 = 4;
/// A loop of no more iterations than this is no work to share.
const BRIEF: i64 = 8;

pub(super) type Counter = (Var, Range);

/// Loops none of whose ranges moves with another, around a body.
#[derive(Clone)]
pub(super) struct Sweep {
    pub loops: Vec<Counter>,
    pub body: Stmt,
}

impl Sweep {
    /// `stmt` with its independent loops outermost, and the one that runs along memory last of them.
    /// With none, the body is `stmt`.
    pub fn independent(stmt: &Stmt, place: &Place) -> Self {
        let loops = perfect(stmt, place);
        let Some(innermost) = loops.last().filter(|_| !holds_return(stmt)) else {
            return Self::once(stmt);
        };
        let whole = around(loops.iter(), innermost.body.clone());
        let accesses = std::cell::LazyCell::new(|| Accesses::under(&whole, &place.facts));
        let outside = written_outside(stmt);
        let mut chosen: Vec<(usize, Range, Option<Expr>)> = Vec::new();
        for (at, own) in loops.iter().enumerate() {
            let Some((range, guard)) = boxed(own, &loops[..at], place) else {
                continue;
            };
            let same = (chosen.iter()).map(|(at, ..)| (loops[*at].var.clone(), Relation::Same));
            let relation = Vec::from_iter(same.chain([(own.var.clone(), Relation::Different)]));
            let is_known = chosen.len() == at && own.attrs.contains_key(INDEPENDENT);
            if is_known || !outside.iter().any(|it| meet(&accesses, it, &relation)) {
                chosen.push((at, range, guard));
            }
        }
        let Some(&(last, ..)) = chosen.last() else {
            return Self::once(stmt);
        };
        let is_left = |at: &usize| chosen.iter().all(|it| it.0 != *at);
        let left = Vec::from_iter((0..last).filter(is_left).map(|at| &loops[at]));
        let (inner, outer) = (chosen.iter().filter_map(|it| it.2.clone()))
            .partition(|guard| left.iter().any(|it| guard.uses_var(&it.var)));
        // A range that moves with a chosen loop must not be evaluated outside that loop's own.
        let is_safe = |it: &&Loop| is_total(&it.range.end(), &place.facts);
        if !Vec::is_empty(&inner) && !left.iter().all(is_safe) {
            return Self::once(stmt);
        }
        let body = guarded(inner, loops[last].body.clone());
        let counters = (chosen.into_iter()).map(|(at, range, _)| (loops[at].var.clone(), range));
        let mut sweep = Self {
            loops: counters.collect(),
            body: guarded(outer, around(left.into_iter(), body)),
        };
        if sweep.loops.len() > 1 {
            let nest = place.describe(&whole);
            let closeness = |at: &usize| nest.closeness(&sweep.loops[*at].0);
            let best = (0..sweep.loops.len()).max_by(|a, b| closeness(a).total_cmp(&closeness(b)));
            sweep.loops[best.unwrap_or(0)..].rotate_left(1);
        }
        sweep
    }

    /// One with no loops.
    pub fn once(body: &Stmt) -> Self {
        Self {
            loops: Vec::new(),
            body: body.clone(),
        }
    }

    pub fn with_body(&self, body: Stmt) -> Self {
        Self {
            loops: self.loops.clone(),
            body,
        }
    }

    /// Its loops, which are independent, marked so around its body.
    pub fn stmt(&self) -> Stmt {
        independent(&self.loops, self.body.clone())
    }

    pub fn points(&self) -> Expr {
        count(&self.loops)
    }

    /// The body for the point with this number, if there is one.
    pub fn at(&self, point: &Expr) -> Stmt {
        let mut digits = Substitution::new();
        set_digits(&mut digits, &self.loops, point);
        Stmt::when(point.lt(self.points()), digits.stmt(&self.body))
    }

    /// How many neighbouring points one wide access would serve.
    pub fn lanes(&self, place: &Place) -> i64 {
        let Some((var, _)) = self.loops.last().filter(|_| !self.body.any(is_loop)) else {
            return 1;
        };
        let nest = place.describe(&self.stmt());
        let level = nest.position(var).unwrap_or(0);
        let along = (nest.streams.iter()).filter(|it| it.step_along(level) == Some(1));
        along.map(|it| 16 / it.elem_bytes()).min().unwrap_or(1)
    }
}

/// `loops`, marked as independent, around `body`.
pub(super) fn independent(loops: &[Counter], body: Stmt) -> Stmt {
    loops.iter().rfold(body, |body, (var, range)| {
        let mut marked = Loop::new(var.clone(), range.clone(), body);
        marked.attrs.insert(INDEPENDENT.into(), true.into());
        marked.into()
    })
}

pub(super) fn counter(name: &str, extent: impl Into<Expr>) -> Counter {
    (Var::index(name), Range::up_to(extent))
}

/// The number of points in `loops`.
pub(super) fn count(loops: &[Counter]) -> Expr {
    let length = |range: &Range| fold::binary(BinaryOp::Max, &range.extent, &0.into());
    (loops.iter()).fold(1.into(), |all, (_, range)| {
        match (all.as_int(), range.extent.as_int()) {
            // Lowering refuses a count that is too large, provided that it has not wrapped.
            (Some(all), Some(extent)) => all.saturating_mul(extent.max(0)).into(),
            _ => fold::mul(&all, &length(range)),
        }
    })
}

/// Gives the variables of `loops` their values at the point with this number.
pub(super) fn set_digits(digits: &mut Substitution, loops: &[Counter], point: &Expr) {
    let mut rest = point.clone();
    for (at, (var, range)) in loops.iter().enumerate().rev() {
        let extent = fold::binary(BinaryOp::Max, &range.extent, &1.into());
        let digit = if at == 0 {
            rest.clone()
        } else {
            rest.mod_floor(&extent)
        };
        digits.set_var(var, fold::add(&range.min, &digit));
        rest = rest.div_floor(extent);
    }
}

pub(super) fn div_ceil(count: &Expr, by: i64) -> Expr {
    match count.as_int() {
        Some(count) => (count.saturating_add(by - 1) / by).into(),
        None => (count + (by - 1)).div_floor(by),
    }
}

/// The loop `stmt` and those that it holds alone, once the definitions and guards between them have moved in.
/// Each has all the rest as its body.
pub(super) fn perfect(stmt: &Stmt, place: &Place) -> Vec<Loop> {
    let changing = written(stmt);
    let mut loops = Vec::from_iter(stmt.as_loop().cloned());
    while let Some(mut inner) =
        (loops.last()).and_then(|it| sunk(&it.body, &changing, &place.facts))
    {
        let moves = |bound: &Expr| loops.iter().any(|it| bound.uses_var(&it.var));
        if moves(&inner.range.min) && !moves(&inner.range.extent) {
            inner.body = (inner.body).substitute(&inner.var, &inner.var + &inner.range.min);
            inner.range = Range::up_to(&inner.range.extent);
        }
        loops.push(inner);
    }
    loops
}

/// `body` as one loop, if what comes before that can as well be done in each iteration.
fn sunk(body: &Stmt, changing: &BTreeSet<Buffer>, facts: &Analyzer) -> Option<Loop> {
    let (last, before) = body.as_slice().split_last()?;
    let (inner, is_guarded) = match last.kind() {
        StmtKind::For(inner) => (inner.clone(), false),
        StmtKind::If(guard, then, None) if !changing.iter().any(|it| guard.uses_buffer(it)) => {
            let inner = sunk(then, changing, facts)?;
            let body = Stmt::when(guard.clone(), inner.body.clone());
            (inner.with_body(body), true)
        }
        _ => return None,
    };
    let end = &inner.range.min + &inner.range.extent;
    let can_sink = |stmt: &Stmt| {
        read(stmt).is_disjoint(changing)
            && match stmt.kind() {
                StmtKind::Let(var, _) => !end.uses_var(var),
                _ => only_checks(stmt) && !is_guarded && facts.can_prove(&inner.range.extent.gt(0)),
            }
    };
    let is_safe = before.is_empty() && !is_guarded || is_total(&end, facts);
    (is_safe && before.iter().all(can_sink))
        .then(|| inner.with_body(Stmt::seq(before.iter().chain([&inner.body]).cloned())))
}

/// A range that holds all that `own` takes as the `outer` loops run, and the guard that then keeps it to its own.
pub(super) fn boxed(own: &Loop, outer: &[Loop], place: &Place) -> Option<(Range, Option<Expr>)> {
    let (Range { min, extent }, end) = (&own.range, own.range.end());
    let moves = |bound: &Expr| outer.iter().any(|it| bound.uses_var(&it.var));
    if !moves(min) && !moves(extent) {
        let is_safe = outer.is_empty() || is_total(&end, &place.facts);
        return is_safe.then(|| (own.range.clone(), None));
    }
    let counters = Vec::from_iter(outer.iter().map(Loop::counter));
    let least = place.facts.bounds_over(min, &counters).min?;
    let length = place.facts.bounds_over(&end, &counters).max? - &least;
    let range = Range::new(least, place.facts.simplify_index(&length));
    let typical = place.inside(&counters).guesses.length(extent);
    let is_close = place.guesses.length(&range.extent) <= MOST_WASTE * typical;
    let is_safe = [&range.end(), &end].map(|it| is_total(it, &place.facts)) == [true; 2];
    let (var, has_start) = (own.var.expr(), moves(min));
    let guard = (has_start.then(|| var.ge(min)).into_iter()).chain([var.lt(&end)]);
    (is_close && is_safe && !moves(&range.end())).then(|| (range, Some(Expr::all(guard))))
}

pub(super) fn is_loop(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..))
}

/// Whether `stmt` is or holds a loop that may be worth sharing.
pub(super) fn is_long(stmt: &Stmt) -> bool {
    stmt.any(|inner| match inner.kind() {
        StmtKind::For(_) => {
            let loops = Vec::from_iter(inner.nested_loops().map(Loop::counter));
            count(&loops).as_int().is_none_or(|points| points > BRIEF)
        }
        kind => matches!(kind, StmtKind::While(..)),
    })
}

/// About how many statements `stmt` runs.
pub(super) fn weight(stmt: &Stmt, place: &Place) -> f64 {
    let mut inside = 1.0;
    stmt.for_each_child(|child| inside += weight(child, place));
    inside * (stmt.as_loop()).map_or(1, |it| place.guesses.length(&it.range.extent)) as f64
}

/// The buffers that `stmt` writes and does not allocate.
pub(super) fn written_outside(stmt: &Stmt) -> BTreeSet<Buffer> {
    &written(stmt) - &stmt.allocated_buffers()
}

/// Whether either may write what the other uses.
pub(super) fn interfere(a: &Stmt, b: &Stmt) -> bool {
    let disturbs = |a, b: &Stmt| written(a).iter().any(|buffer| b.uses_buffer(buffer));
    disturbs(a, b) || disturbs(b, a)
}

pub(super) fn has_checks(stmt: &Stmt) -> bool {
    stmt.any(|inner| matches!(inner.kind(), StmtKind::Assert(_)))
}

/// Whether all that `stmt` does is to fail or not.
pub(super) fn only_checks(stmt: &Stmt) -> bool {
    has_checks(stmt) && written(stmt).is_empty() && !holds_return(stmt)
}

/// Whether the host can do `stmt` ahead of the launches before it.
pub(super) fn is_declaration(stmt: &Stmt) -> bool {
    read(stmt).is_empty()
        && (matches!(stmt.kind(), StmtKind::Let(..) | StmtKind::Alloc(_))
            || only_checks(stmt) && !stmt.any(is_loop))
}

/// The indices of each load and store of `buffer`.
pub(super) fn elements_of<'a>(stmt: &'a Stmt, buffer: &Buffer) -> Vec<&'a [Expr]> {
    let stores = stores_to(stmt, buffer)
        .into_iter()
        .map(|it| &it.indices[..]);
    let loads = loads_of(stmt, buffer).into_iter().map(|it| &it.indices[..]);
    stores.chain(loads).collect()
}

pub(super) fn stores_to<'a>(stmt: &'a Stmt, buffer: &Buffer) -> Vec<&'a Store> {
    let mut stores = Vec::new();
    stmt.visit(|inner| stores.extend(inner.as_store().filter(|it| it.buffer == *buffer)));
    stores
}

pub(super) fn loads_of<'a>(stmt: &'a Stmt, buffer: &Buffer) -> Vec<&'a Load> {
    let mut loads = Vec::new();
    stmt.visit_exprs(|node| loads.extend(node.as_load().filter(|it| it.buffer == *buffer)));
    loads
}

/// `element = value`, for an expression that is a load.
pub(super) fn assign(element: &Expr, value: Expr) -> Stmt {
    let load = element.as_load().expect("only an element is assigned to");
    load.buffer.store(&load.indices, value)
}

/// Whether `access` is written with these `indices`.
pub(super) fn is_spelt(access: &Access, indices: &[Expr]) -> bool {
    (access.spelling().ranges.iter().map(|it| &it.min)).eq(indices)
}

pub(super) fn has_while(stmt: &Stmt) -> bool {
    stmt.any(|inner| matches!(inner.kind(), StmtKind::While(..)))
}
