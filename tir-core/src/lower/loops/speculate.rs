//! Lets a tile at an edge compute whole, where the extra elements of a temporary are never read.
//!
//! ```text
//! tile { if o + t < n { acc[t] += x[o + t]; } }  tile { if o + t < n { y[o + t] = acc[t]; } }
//!   =>  tile { if o < n { acc[t] += x[(o + t).min(n - 1)]; } }
//!       tile { if o + t < n { y[o + t] = acc[t]; } }
//! ```
//!
//! If the guard of a store is a condition on the stored element's indices, and every load of that
//! temporary is under the same condition, then what fails it is dead. The guard can go, and the
//! accumulators of a partial tile need no masks. Operands that would be out of bounds are clamped
//! or read as zero.

use rustc_hash::FxHashMap;

use crate::analysis::facts::map_within;
use crate::arith::{Analyzer, Linear};
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Load, Loop, LoopKind, PrimFunc, Range, Stmt, StmtKind, Store, Var,
};
use crate::lower::context::{self, assuming, excess, is_tile, is_within, when_all};
use crate::updated;

pub(crate) fn drop_harmless_guards(func: &PrimFunc) -> PrimFunc {
    let is_temporary = |buffer: &Buffer| func.buffers().all(|param| param != buffer);
    if !func
        .body
        .any(|stmt| guarded_store(stmt).is_some_and(|(_, store)| is_temporary(&store.buffer)))
    {
        return func.clone();
    }
    let mut survey = Survey::default();
    survey.stmt(&func.body);
    let mut speculator = Speculator {
        survey,
        tile: Vec::new(),
    };
    func.with_body(speculator.stmt(&func.body, &mut context::on_entry(func)))
}

fn guarded_store(stmt: &Stmt) -> Option<(&Expr, &Store)> {
    match stmt.kind() {
        StmtKind::If(guard, then, None) => Some((guard, then.as_store()?)),
        _ => None,
    }
}

struct Temporary<'a> {
    /// When it is allocated, as a count of the definitions so far.
    time: usize,
    /// Whether it is allocated inside a parallel loop.
    is_in_parallel: bool,
    /// Each load, with the guards around it.
    loads: Vec<(&'a Load, Vec<&'a Expr>)>,
}

#[derive(Default)]
struct Survey<'a> {
    temporaries: FxHashMap<&'a Buffer, Temporary<'a>>,
    times: FxHashMap<&'a Var, usize>,
    guards: Vec<&'a Expr>,
    is_in_parallel: bool,
}

impl<'a> Survey<'a> {
    fn stmt(&mut self, stmt: &'a Stmt) {
        stmt.for_each_expr(|expr| self.expr(expr));
        let outer = (self.guards.len(), self.is_in_parallel);
        let time = self.times.len();
        match stmt.kind() {
            StmtKind::Alloc(buffer) => {
                let (is_in_parallel, loads) = (self.is_in_parallel, Vec::new());
                self.temporaries.insert(
                    buffer,
                    Temporary {
                        time,
                        is_in_parallel,
                        loads,
                    },
                );
            }
            StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => {
                self.times.insert(var, time);
                self.is_in_parallel |= stmt
                    .as_loop()
                    .is_some_and(|inner| inner.kind == LoopKind::Parallel);
            }
            // Threads might meet on a dead element.
            StmtKind::Store(Store { buffer, .. })
                if (self.temporaries.get(buffer))
                    .is_some_and(|shared| shared.is_in_parallel != self.is_in_parallel) =>
            {
                self.temporaries.remove(buffer);
            }
            StmtKind::If(guard, _, None) => self.guards.push(guard),
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child));
        self.guards.truncate(outer.0);
        self.is_in_parallel = outer.1;
    }

    fn expr(&mut self, expr: &'a Expr) {
        expr.walk(&mut |node| {
            match node.kind() {
                ExprKind::Load(load) => {
                    if let Some(temporary) = self.temporaries.get_mut(&load.buffer) {
                        temporary.loads.push((load, self.guards.clone()));
                    }
                }
                ExprKind::Call(_) => node
                    .kind()
                    .for_each_buffer(|passed| drop(self.temporaries.remove(passed))),
                _ => {}
            }
            node.reads_memory()
        });
    }

    /// Whether the element that `store` writes is never read when `excess` is positive.
    fn is_dead_if_positive(&self, excess: &Expr, store: &Store) -> bool {
        let Some(temporary) = self.temporaries.get(&store.buffer) else {
            return false;
        };
        let plain = Analyzer::new();
        // Write `excess` as a weighted sum of the indices, plus a rest that is fixed while the
        // temporary lives. It is then a property of the element, and each load's guards must bound it
        // by zero.
        let (mut rest, mut weights) = (plain.linear(excess), Vec::new());
        for index in &store.indices {
            let index = plain.linear(index);
            let weight = index.terms().next().and_then(|(term, step)| {
                let (_, total) = rest.terms().find(|(other, _)| *other == term)?;
                total.checked_div(step)
            });
            weights.push(weight.unwrap_or(0));
            rest = rest - &(index * weight.unwrap_or(0));
        }
        let is_fixed = |var: &Var| {
            self.times
                .get(var)
                .is_none_or(|&time| time < temporary.time)
        };
        let is_guarded = |(load, guards): &(&Load, Vec<&Expr>)| {
            let weighted = load.indices.iter().zip(&weights);
            let at_load: Linear = weighted.fold(rest.clone(), |sum, (index, &weight)| {
                sum + &(plain.linear(index) * weight)
            });
            let mut known = guards
                .iter()
                .flat_map(|guard| guard.conjuncts())
                .filter_map(|part| context::excess(&part));
            known.any(|known| (plain.linear(&known) - &at_load).as_constant() >= Some(0))
        };
        rest.terms()
            .all(|(term, _)| term.free_vars().iter().all(is_fixed))
            && store.indices.iter().all(Expr::is_index)
            && temporary.loads.iter().all(is_guarded)
    }
}

struct Speculator<'a> {
    survey: Survey<'a>,
    /// The unrolled and vectorised loops around the statement in hand.
    tile: Vec<(Var, Range, LoopKind)>,
}

impl Speculator<'_> {
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        if let Some((guard, store)) = guarded_store(stmt) {
            return self
                .unguarded(guard, store, facts)
                .unwrap_or_else(|| stmt.clone());
        }
        let depth = self.tile.len();
        let inner = stmt.as_loop().filter(|inner| is_tile(inner));
        self.tile
            .extend(inner.map(|inner| (inner.var.clone(), inner.range.clone(), inner.kind)));
        let stmt = map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts));
        self.tile.truncate(depth);
        stmt
    }

    fn unguarded(&self, guard: &Expr, store: &Store, facts: &mut Analyzer) -> Option<Stmt> {
        let loops: Vec<_> = self
            .tile
            .iter()
            .map(|(var, range, _)| (var.clone(), range.clone()))
            .collect();
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for part in guard.conjuncts() {
            if !context::is_total(&part, facts) {
                return None;
            }
            // A guard on unrolled loops alone is decided by unrolling.
            let vars = part.free_vars();
            let in_tile = vars
                .iter()
                .filter(|var| loops.iter().any(|(own, _)| own == *var))
                .count();
            let is_lane =
                |(var, _, kind): &(Var, _, _)| *kind == LoopKind::Vectorized && vars.contains(var);
            let is_mask = (1..vars.len()).contains(&in_tile) || self.tile.iter().any(is_lane);
            let excess = excess(&part)
                .filter(|excess| is_mask && self.survey.is_dead_if_positive(excess, store));
            match excess.and_then(|excess| facts.bounds_over(&excess, &loops).min) {
                Some(least) => {
                    // A tile that is wholly outside is still skipped.
                    let is_needed = facts.simplify(&least.le(0));
                    kept.extend((!facts.can_prove(&is_needed)).then_some(is_needed));
                    dropped.push(part);
                }
                None => kept.push(part),
            }
        }
        let value = assuming(facts, &Expr::all(kept.iter().cloned()), |facts| {
            let is_safe = !dropped.is_empty()
                && is_inside(&store.buffer, &store.indices, facts)
                && context::divides_safely(&store.value, facts);
            is_safe.then(|| self.safe_value(&store.value, &dropped, facts))
        })?;
        Some(when_all(
            kept,
            updated!(Store {
                value,
                ..store.clone()
            })
            .into(),
        ))
    }

    /// `value`, with each load that relied on the `dropped` guards made safe without them.
    fn safe_value(&self, value: &Expr, dropped: &[Expr], facts: &mut Analyzer) -> Expr {
        match value.kind() {
            _ if !value.reads_memory() => value.clone(),
            ExprKind::Load(load) if is_inside(&load.buffer, &load.indices, facts) => value.clone(),
            ExprKind::Load(load) => self.clamped(load, facts).unwrap_or_else(|| {
                let mut alone = dropped.iter().filter(|guard| {
                    assuming(facts, guard, |facts| {
                        is_inside(&load.buffer, &load.indices, facts)
                    })
                });
                let guard = alone
                    .next()
                    .cloned()
                    .unwrap_or_else(|| Expr::all(dropped.iter().cloned()));
                Expr::if_else(guard, value.clone(), value.like(0))
            }),
            _ => value.map_children(|operand| self.safe_value(operand, dropped, facts)),
        }
    }

    /// A load that repeats the last row, which costs nothing in a loop that stays on one row.
    fn clamped(&self, load: &Load, facts: &Analyzer) -> Option<Expr> {
        let moves_by_lane = |index: &Expr| {
            (self.tile.iter())
                .any(|(var, _, kind)| *kind == LoopKind::Vectorized && index.uses_var(var))
        };
        let indices = load
            .indices
            .iter()
            .zip(&load.buffer.shape)
            .map(|(index, extent)| {
                if is_within(index, extent, facts) {
                    return Some(index.clone());
                }
                let clamped = index.min(extent - 1);
                (index.is_index() && !moves_by_lane(index) && is_within(&clamped, extent, facts))
                    .then_some(clamped)
            });
        Some(load.buffer.load(indices.collect::<Option<Vec<_>>>()?))
    }
}

fn is_inside(buffer: &Buffer, indices: &[Expr], facts: &Analyzer) -> bool {
    (indices.iter().zip(&buffer.shape)).all(|(index, extent)| is_within(index, extent, facts))
}
