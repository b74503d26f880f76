//! Turns a branch that only decides values into choices between them.
//!
//! ```text
//! if c { p[i] = a; } else { p[i] = b; }   =>   p[i] = if c { a } else { b };
//! if p[i] < 0 { p[i] = 0; }               =>   p[i] = if p[i] < 0 { 0 } else { p[i] };
//! if c { s += x; }                        =>   s = if c { s + x } else { s };
//! ```
//!
//! The choices are lazy, so nothing more is computed. Only one arm ever ran, so the statements of the two
//! may interleave. A store that one arm lacks writes back the old value there, which is done only for an
//! element that is known to exist and to hold a value, and where a later pass gains by it.

use rustc_hash::FxHashSet;

use super::choices::is_one_operation;
use super::conditions::choose;
use super::effects::{always_evaluates, cannot_fail, element, has_init, is_total, local_scalars};
use crate::analysis::Update;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, FloatOrder, Scalar, Stmt, StmtKind, Store, Var, VarKind};

/// A larger branch with several stores stays, since each choice would branch again where it is scalar.
const MERGED_NODES: usize = 128;

pub(super) fn merge_branches(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    if !stmt.any(is_branch) {
        return stmt.clone();
    }
    let mut merger = Merger {
        scalars: local_scalars(stmt),
        ..Merger::default()
    };
    merger.stmt(stmt, facts)
}

fn is_branch(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::If(..))
}

#[derive(Default)]
struct Merger {
    scalars: FxHashSet<Buffer>,
    iteration: Iteration,
    /// The element that the statement before has stored to.
    just_stored: Option<Expr>,
}

/// What is known of the innermost loop's iteration.
#[derive(Clone, Default)]
struct Iteration {
    /// The loop's variable, if it has one.
    var: Option<Var>,
    /// The scalars that it declares, and those of them that have a value by now.
    declared: FxHashSet<Buffer>,
    assigned: FxHashSet<Buffer>,
}

impl Merger {
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let just_stored = self.just_stored.take();
        let new = match stmt.kind() {
            StmtKind::Seq(_) => {
                map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts))
            }
            _ if has_init(stmt) || !stmt.any(is_branch) => stmt.clone(),
            kind => {
                let inner = match kind {
                    StmtKind::For(_) | StmtKind::While(..) => Iteration {
                        var: stmt.as_loop().map(|inner| inner.var.clone()),
                        ..Iteration::default()
                    },
                    // Its axes hide which elements the loop keeps to.
                    StmtKind::Block(_) => Iteration::default(),
                    _ => self.iteration.clone(),
                };
                let outer = std::mem::take(&mut self.iteration);
                let stmt = map_within(stmt, facts, &mut |child, facts| {
                    (self.iteration, self.just_stored) = (inner.clone(), None);
                    self.stmt(child, facts)
                });
                (self.iteration, self.just_stored) = (outer, just_stored);
                self.merged(&stmt, facts).unwrap_or(stmt)
            }
        };
        self.just_stored = new.as_store().map(element);
        match new.kind() {
            StmtKind::Alloc(buffer) if self.scalars.contains(buffer) => {
                self.iteration.declared.insert(buffer.clone());
            }
            StmtKind::Store(store) if self.iteration.declared.contains(&store.buffer) => {
                self.iteration.assigned.insert(store.buffer.clone());
            }
            _ => {}
        }
        new
    }

    fn merged(&self, stmt: &Stmt, facts: &Analyzer) -> Option<Stmt> {
        let StmtKind::If(test, then, otherwise) = stmt.kind() else {
            return None;
        };
        let (mut then, mut otherwise) = (
            then.as_slice(),
            otherwise.as_ref().map_or(&[][..], Stmt::as_slice),
        );
        let is_simple = |stmt: &Stmt| match stmt.kind() {
            StmtKind::Let(var, value) => {
                var.kind() == VarKind::Data && var.dtype() == value.dtype()
            }
            // As a choice, any other update would no longer be known for one.
            StmtKind::Store(store) => {
                !store.indices.iter().any(Expr::reads_memory)
                    && (Update::of(store).is_none()
                        || is_one_operation(&store.value, &element(store)))
            }
            _ => false,
        };
        if !then.iter().chain(otherwise).all(is_simple) || stmt.any_expr(Expr::has_call) {
            return None;
        }
        let folded = [then, otherwise].map(as_one_store);
        if let [Some(a), Some(b)] = &folded {
            (then, otherwise) = (a.as_slice(), b.as_slice());
        }
        let is_single = then.len() <= 1 && otherwise.len() <= 1;
        if !is_single && stmt.nodes() > MERGED_NODES {
            return None;
        }
        let may_keep = |store: &Store| self.may_keep(store, test, is_single, facts);
        let name = Var::data("taken", Scalar::Bool);
        let mut merged = vec![Stmt::bind(name.clone(), test.clone())];
        loop {
            let stores = [then, otherwise].map(|arm| arm.first().and_then(Stmt::as_store));
            if let [Some(a), Some(b)] = stores
                && (&a.buffer, &a.indices) == (&b.buffer, &b.indices)
            {
                let value = choose(name.expr(), a.value.clone(), b.value.clone());
                merged.push(a.buffer.store(&a.indices, value));
                (then, otherwise) = (&then[1..], &otherwise[1..]);
                continue;
            }
            let can_go_alone = |arm: &[Stmt]| {
                arm.first()
                    .is_some_and(|it| it.as_store().is_none_or(may_keep))
            };
            let is_let = |arm: &[Stmt]| arm.first().is_some_and(|it| it.as_store().is_none());
            let from_then = !is_let(otherwise) && can_go_alone(then);
            let arm = match from_then {
                true => &mut then,
                false if can_go_alone(otherwise) => &mut otherwise,
                false => {
                    return (then.is_empty() && otherwise.is_empty()).then(|| named_once(merged));
                }
            };
            merged.push(only_if(&arm[0], &name, from_then));
            *arm = &arm[1..];
        }
    }

    /// Whether the arm that lacks `store` may write the element's old value back.
    fn may_keep(&self, store: &Store, test: &Expr, is_single: bool, facts: &Analyzer) -> bool {
        let (target, Iteration { var, assigned, .. }) = (element(store), &self.iteration);
        if assigned.contains(&store.buffer) {
            return true;
        }
        if !store.indices.iter().all(Expr::is_index) {
            return false;
        }
        let is_tested = || match store.buffer.rank() {
            0 => {
                store.buffer.elem != Scalar::Bool
                    && test.uses_buffer(&store.buffer)
                    && var.is_some()
            }
            _ => always_evaluates(test, &target),
        };
        if is_single && (self.just_stored.as_ref() == Some(&target) || is_tested()) {
            return true;
        }
        // A condition on indices alone stays a guard, which lowering takes out of the loop.
        let is_on_data = !test.conjuncts().iter().all(compares_indices);
        let is_accumulator = var.as_ref().is_some_and(|var| !target.uses_var(var));
        // A plain call's trace is replayed as a hand schedule, and must give the same program.
        let order = match facts.float_order {
            FloatOrder::Free => FloatOrder::FreeInSums,
            order => order,
        };
        let accumulates = match Update::of(store) {
            Some(update) => update.op.may_reorder(store.buffer.elem, order),
            None => store.value.as_bool().is_some(),
        };
        is_on_data
            && is_accumulator
            && accumulates
            && !test.uses_buffer(&store.buffer)
            && is_total(&target, facts)
    }
}

fn compares_indices(condition: &Expr) -> bool {
    let operands = condition.operands();
    !operands.is_empty()
        && !condition.reads_memory()
        && (operands.iter()).all(|it| {
            it.is_index() || it.scalar() == Scalar::Bool && it.descend(|| compares_indices(it))
        })
}

/// An arm that is `let`s and then a store, as that store alone. An empty arm stays so.
fn as_one_store(arm: &[Stmt]) -> Option<Stmt> {
    let Some((last, lets)) = arm.split_last() else {
        return Some(Stmt::empty());
    };
    let store = last.as_store()?;
    let value = lets
        .iter()
        .try_rfold(store.value.clone(), |body, stmt| match stmt.kind() {
            StmtKind::Let(var, value) if !store.indices.iter().any(|it| it.uses_var(var)) => {
                Some(Expr::let_in(var.clone(), value.clone(), body))
            }
            _ => None,
        })?;
    Some(store.buffer.store(&store.indices, value))
}

/// A `let` or a store that has its effect only where `name` is `wanted`.
fn only_if(stmt: &Stmt, name: &Var, wanted: bool) -> Stmt {
    let is_harmless = |value: &Expr| {
        cannot_fail(value)
            && !value.reads_memory()
            && !value.any(|it| matches!(it.kind(), ExprKind::Math(..)))
    };
    let choice = |new: &Expr, old: Expr| match wanted {
        true => Expr::if_else(name.expr(), new.clone(), old),
        false => Expr::if_else(name.expr(), old, new.clone()),
    };
    match stmt.kind() {
        StmtKind::Store(store) => store
            .buffer
            .store(&store.indices, choice(&store.value, element(store))),
        StmtKind::Let(var, value) if !is_harmless(value) => {
            Stmt::bind(var.clone(), choice(value, value.like(0)))
        }
        _ => stmt.clone(),
    }
}

/// `merged`, whose first statement names the condition, without that name if one store uses it.
fn named_once(merged: Vec<Stmt>) -> Stmt {
    match &merged[..] {
        [first, only]
            if let (StmtKind::Let(name, test), Some(_)) = (first.kind(), only.as_store()) =>
        {
            only.substitute(name, test)
        }
        _ => Stmt::seq(merged),
    }
}
