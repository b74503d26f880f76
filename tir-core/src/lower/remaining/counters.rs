//! Computes from the loop's variable each scalar that follows from it.
//!
//! ```text
//! k += 2; p[k] = …;          =>   p[k_0 + 2 * i + 2] = …;
//! … q[last] …; last = i;     =>   … q[i - 1] …, once the first iteration has run by itself
//! ```
//!
//! Integers wrap, so a product gives what the additions would. Such a scalar is stored once, after the
//! strips.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Cell, Step};
use super::domain::Domain;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Var};
use crate::lower::fold;

/// The most iterations that run before the strips, for scalars that trail one another.
const MOST_PEELED: i64 = 4;
/// How many operations of a counter's update are looked through.
const UPDATE_NODES: usize = 64;

pub(super) fn compute_from_variable(body: &mut Body, domain: &mut Domain) {
    let (definitions, mut varying) = (body.definitions(), body.varying());
    varying.insert(domain.var.clone());
    let mut closed = Vec::new();
    for cell in body.cells.clone() {
        let mut update = Update {
            counter: &cell.before,
            definitions: &definitions,
            varying: &varying,
            budget: UPDATE_NODES,
        };
        if let Some(step) = update.added(&cell.after) {
            let value = counted(&cell, &step, domain);
            body.steps.insert(0, Step::bind(&cell.before, value));
            closed.extend(body.take_cell(&cell.before));
        }
    }
    // Each round may give the next one a scalar that trails by one more iteration.
    loop {
        let follows = |cell: &Cell| Some((cell.before.clone(), body.formula(&cell.after)?));
        let following = Vec::from_iter(body.cells.iter().filter_map(follows));
        let may_peel = domain.range.is_some() && !body.has_exits() && domain.peeled < MOST_PEELED;
        let mut peels = false;
        for (before, formula) in following {
            let used = FxHashSet::from_iter([before.clone()]);
            let is_used = body.steps.iter().any(|step| step.uses_any(&used))
                || (body.cells.iter().chain(&closed)).any(|cell| cell.after.uses_var(&before));
            if is_used && !(may_peel && before.dtype().scalar.int_range().is_some()) {
                continue;
            }
            if is_used {
                let (lets, value) = formula.at(&domain.var, &domain.var - 1);
                let lets = lets.into_iter().map(|it| Step::always(Action::Run(it)));
                body.steps
                    .splice(..0, lets.chain([Step::bind(&before, value)]));
                peels = true;
            }
            closed.extend(body.take_cell(&before));
        }
        if !peels {
            break;
        }
        domain.peeled += 1;
    }
    domain.facts.assume(&domain.var.expr().ge(domain.first()));
    for cell in closed {
        match body.formula(&cell.after).zip(cell.place.clone()) {
            Some((formula, place)) => body.last_values.push((place, formula)),
            // Its update passes through something else, so the last lane hands it on.
            None => body.cells.push(Cell {
                before: cell.before.renamed(cell.before.name()),
                ..cell
            }),
        }
    }
    body.prune();
}

/// What `cell` starts an iteration with, if each adds `step` to it.
fn counted(cell: &Cell, step: &Expr, domain: &mut Domain) -> Expr {
    let initial = domain
        .hoist(cell.before.name(), cell.initial.clone())
        .expr();
    let done = fold::sub(&domain.var.expr(), &domain.origin()).cast(initial.scalar());
    &initial + fold::mul(&done, step)
}

struct Update<'a> {
    counter: &'a Var,
    definitions: &'a FxHashMap<Var, Expr>,
    varying: &'a FxHashSet<Var>,
    budget: usize,
}

impl Update<'_> {
    /// What `value` adds to the counter, if that is the same in every iteration.
    fn added(&mut self, value: &Expr) -> Option<Expr> {
        self.budget = self.budget.checked_sub(1)?;
        let is_fixed = |term: &Expr| {
            !term.uses_any(self.varying)
                && crate::lower::context::is_total(term, &Default::default())
        };
        match value.kind() {
            _ if !value.scalar().is_int() => None,
            ExprKind::Var(var) if var == self.counter => Some(value.like(0)),
            ExprKind::Var(var) => self.added(self.definitions.get(var)?),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if is_fixed(b) => {
                Some(fold::binary(*op, &self.added(a)?, b))
            }
            ExprKind::Binary(BinaryOp::Add, a, b) if is_fixed(a) => {
                Some(fold::add(&self.added(b)?, a))
            }
            ExprKind::Select(_, a, b) => {
                self.added(a).filter(|a| self.added(b).as_ref() == Some(a))
            }
            _ => None,
        }
    }
}
