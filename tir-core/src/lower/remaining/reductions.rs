//! Finds the scalars that a loop only accumulates into, however that is spelt.
//!
//! ```text
//! let t = s + a; s = if c { t - b } else { t };   =>   s = s + a + if c { -b } else { 0 };
//! ```
//!
//! The result is one update, which a vectorised loop can make. That reorders the terms, so it is only for
//! operators that a plain call may reorder.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Cell, Step};
use super::domain::Domain;
use crate::analysis::Combiner;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Load, Math, Stmt, StmtKind, Var};
use crate::lower::context::is_total;

/// How many operations of an update are looked through.
const UPDATE_NODES: usize = 512;

#[derive(Clone)]
pub(super) struct Reduction {
    op: Combiner,
    place: Load,
    /// A scalar that takes the terms first, where `place` shares its buffer with another cell.
    apart: Option<Buffer>,
}

impl Reduction {
    pub fn start(&self) -> Stmt {
        Stmt::seq(self.apart.iter().flat_map(|own| {
            let identity = own.store([0; 0], self.op.identity(own.elem));
            [StmtKind::Alloc(own.clone()).into(), identity]
        }))
    }

    pub fn finish(&self) -> Stmt {
        Stmt::seq(self.apart.iter().map(|own| {
            let all = Expr::binary(self.op.op(), self.place.clone().into(), own.load([0; 0]));
            self.place.clone().into_store(all).into()
        }))
    }

    pub fn is_of_floats(&self) -> bool {
        self.place.buffer.elem.is_float()
    }
}

pub(super) fn recognize(body: &mut Body, domain: &Domain) {
    let places = Vec::from_iter(body.cells.iter().filter_map(|cell| cell.place.clone()));
    for cell in body.cells.clone() {
        let chain = body.downstream(&cell.before);
        let Some(place) = cell
            .place
            .clone()
            .filter(|_| body.is_only_for(&chain, &[&cell.before]))
        else {
            continue;
        };
        let Some((op, terms)) = terms_of(&cell, &chain, body, domain) else {
            continue;
        };
        let is_shared =
            (places.iter()).any(|other| other.buffer == place.buffer && *other != place);
        let apart =
            is_shared.then(|| Buffer::scratch(&place.buffer.name, place.buffer.elem, [0; 0]));
        let target = (apart.as_ref()).map_or(place.clone(), |own| Load::new(own, Vec::new(), None));
        let update = (terms.iter()).fold(target.clone().into(), |all, term| term.onto(all, op));
        body.take_cell(&cell.before);
        body.steps.retain(|step| !step.uses_any(&chain));
        (body.steps).push(Step::always(Action::Run(target.into_store(update).into())));
        body.reductions.push(Reduction { op, place, apart });
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Term {
    Plain(Expr),
    Subtracted(Expr),
    Fused(Expr, Expr),
}

impl Term {
    fn onto(&self, so_far: Expr, op: Combiner) -> Expr {
        match self.clone() {
            Self::Plain(term) => Expr::binary(op.op(), so_far, term),
            Self::Subtracted(term) => Expr::binary(BinaryOp::Sub, so_far, term),
            Self::Fused(a, b) => Expr::math(Math::Fma, [a, b, so_far]),
        }
    }
}

/// All of `terms` as one, of the type of `like`.
pub(super) fn combined(terms: &[Term], op: Combiner, like: &Expr) -> Expr {
    let first = match terms.first() {
        None => return op.identity(like.scalar()),
        Some(Term::Plain(term)) => term.clone(),
        Some(Term::Subtracted(term)) => -term,
        Some(Term::Fused(a, b)) => a * b,
    };
    terms[1..]
        .iter()
        .fold(first, |all, term| term.onto(all, op))
}

/// What one iteration combines `cell` with, if their order is free. `chain` is all that depends on it.
pub(super) fn terms_of(
    cell: &Cell,
    chain: &FxHashSet<Var>,
    body: &Body,
    domain: &Domain,
) -> Option<(Combiner, Vec<Term>)> {
    let mut update = Update {
        target: &cell.before,
        chain,
        definitions: body.definitions(),
        known: FxHashMap::default(),
        op: None,
        budget: UPDATE_NODES,
    };
    // A term that runs only for some values of the cell cannot be taken out of order.
    let needed = body.upstream([&cell.after]);
    let mut own =
        (body.steps.iter()).filter(|it| it.defines().is_some_and(|var| needed.contains(var)));
    if own.any(|step| step.guard.iter().any(|part| part.uses_any(chain))) {
        return None;
    }
    let terms = update.terms(&cell.after)?;
    let is_free = |op: &Combiner| op.may_reorder(cell.after.scalar(), domain.facts.float_order);
    Some((update.op.filter(is_free)?, terms))
}

struct Update<'a> {
    target: &'a Var,
    chain: &'a FxHashSet<Var>,
    definitions: FxHashMap<Var, Expr>,
    known: FxHashMap<Var, Vec<Term>>,
    op: Option<Combiner>,
    budget: usize,
}

impl Update<'_> {
    fn terms(&mut self, value: &Expr) -> Option<Vec<Term>> {
        self.budget = self.budget.checked_sub(1)?;
        let is_free = |operand: &Expr| !operand.uses_any(self.chain);
        let (op, so_far, term) = match value.kind() {
            ExprKind::Var(var) if var == self.target => return Some(Vec::new()),
            ExprKind::Var(var) if self.known.contains_key(var) => {
                return self.known.get(var).cloned();
            }
            ExprKind::Var(var) => {
                let terms = self.terms(&self.definitions.get(var)?.clone())?;
                self.known.insert(var.clone(), terms.clone());
                return Some(terms);
            }
            ExprKind::Select(condition, a, b) | ExprKind::If(condition, a, b)
                if is_free(condition) =>
            {
                return self.choice(condition, a, b);
            }
            ExprKind::Binary(BinaryOp::Sub, a, b) if is_free(b) => {
                (Combiner::Sum, a, Term::Subtracted(b.clone()))
            }
            // Its second operand ran only while the first was undecided.
            ExprKind::Binary(_, _, b)
                if value.is_lazy() && is_free(b) && !is_total(b, &Analyzer::new()) =>
            {
                return None;
            }
            ExprKind::Binary(op, a, b) if is_free(b) => {
                (Combiner::of(*op)?, a, Term::Plain(b.clone()))
            }
            ExprKind::Binary(op, a, b) if is_free(a) && *op != BinaryOp::Sub => {
                // Terms in the second operand would no longer wait for the first.
                (!value.is_lazy() || b.as_var().is_some()).then_some(())?;
                (Combiner::of(*op)?, b, Term::Plain(a.clone()))
            }
            ExprKind::Math(Math::Fma, args)
                if let [a, b, c] = &args[..]
                    && is_free(a)
                    && is_free(b) =>
            {
                (Combiner::Sum, c, Term::Fused(a.clone(), b.clone()))
            }
            _ => return None,
        };
        (*self.op.get_or_insert(op) == op).then_some(())?;
        let mut terms = value.descend(|| self.terms(so_far))?;
        terms.push(term);
        Some(terms)
    }

    /// The terms that both arms start with, and then a choice of the rest.
    fn choice(&mut self, condition: &Expr, a: &Expr, b: &Expr) -> Option<Vec<Term>> {
        let (mut ours, theirs) = crate::stack::with_stack(|| self.terms(a).zip(self.terms(b)))?;
        let shared = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
        // A product stays fused: where it is not added, its factors give −0.0.
        if let ([Term::Fused(x, y)], []) = (&ours[shared..], &theirs[shared..]) {
            let factor = |it: &Expr, zero| {
                Expr::if_else(condition.clone(), it.clone(), Expr::float(zero, it.dtype()))
            };
            self.budget = self.budget.checked_sub((x.nodes() + y.nodes()) / 8)?;
            ours[shared] = Term::Fused(factor(x, -0.0), factor(y, 0.0));
            return Some(ours);
        }
        let [a, b] = [&ours, &theirs].map(|terms| Some(combined(&terms[shared..], self.op?, a)));
        let rest = Expr::if_else(condition.clone(), a?, b?);
        self.budget = self.budget.checked_sub(rest.nodes() / 8)?;
        ours.truncate(shared);
        ours.push(Term::Plain(rest));
        Some(ours)
    }
}
