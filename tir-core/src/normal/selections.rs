//! Writes a search for the best item as `argmax` and `argmin` are written.
//!
//! ```text
//! for i in 0..n { if x[i] > top { top = x[i];  best = f(i); } }
//!     =>   let (mut peak, mut at) = (top, -1);
//!          for i in 0..n { let wins = x[i] > peak || x[i] == peak && i < at;
//!                          at = if wins { i } else { at };  peak = if wins { x[i] } else { peak }; }
//!          if at >= 0 { top = peak;  best = f(at); }
//! ```
//!
//! In order, the test of the positions always goes the way that the plain comparison took a tie, so the same
//! item wins. But it now wins in any order. What else was noted of it is computed once, afterwards.
//!
//! A search that keeps only a position, as `if x[i] > x[best] { best = i; }` does, first gets its `top`.

use super::conditions::mirrored;
use super::effects::{
    Changes, as_choice, assign, declare, element, is_long, is_total, new_scalar, pinned, read,
    rewrite_loops,
};
use super::offers::Offer;
use crate::analysis::facts::learn;
use crate::arith::{Analyzer, is_modest};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, Scalar, Stmt, StmtKind, Store, Var};
use crate::updated;

pub(super) fn recognize_selections(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |inner: &Loop| is_long(inner) && looks_back(inner).is_some();
    let stmt = rewrite_loops(stmt, facts, &is_candidate, &mut |_, old, _| {
        with_best_value(old)
    });
    let is_candidate = |inner: &Loop| is_long(inner) && Search::of(inner).is_some();
    rewrite_loops(&stmt, facts, &is_candidate, &mut |stmt, old, facts| {
        Search::of(old)?.in_any_order(stmt, old, facts)
    })
}

/// For a body `at = if f(i) > f(at) { i } else { at }`: the store, the comparison, `f(i)` and `f(at)`.
fn looks_back(inner: &Loop) -> Option<(&Store, BinaryOp, &Expr, &Expr)> {
    let store = inner.body.as_store().filter(|it| it.buffer.rank() == 0)?;
    let (test, new, old) = as_choice(&store.value)?;
    let ExprKind::Binary(op, a, b) = test.kind() else {
        return None;
    };
    let (op, item, best) = if b.uses_buffer(&store.buffer) {
        (*op, a, b)
    } else {
        (mirrored(*op), b, a)
    };
    let is_same_formula = || best.replace(&mut |node| (node == old).then(|| new.clone())) == *item;
    let is_search = op.is_comparison()
        && (new, old) == (&inner.var.expr(), &element(store))
        && !test.has_call()
        && !best.uses_var(&inner.var)
        && !item.uses_buffer(&store.buffer)
        // Arithmetic on the loop's variable may be exact, where that on `at` wraps.
        && !item.any(|node| node.is_index() && node.uses_var(&inner.var) && !is_modest(node))
        && is_same_formula();
    is_search.then_some((store, op, item, best))
}

/// Such a loop, with `f(at)` kept in a variable.
fn with_best_value(old: &Loop) -> Option<Stmt> {
    let (store, op, item, best) = looks_back(old)?;
    let (mut stmts, top) = (Vec::new(), new_scalar("top", item.scalar()));
    let range = pinned(&old.range, &mut stmts);
    let value = Var::data("item", item.dtype());
    let take = Stmt::seq([
        assign(&top, value.expr()),
        assign(&store.buffer, old.var.expr()),
    ]);
    let offer = Stmt::when(Expr::binary(op, value.expr(), read(&top)), take);
    let body = Stmt::seq([Stmt::bind(value, item.clone()), offer]);
    let runs = range.extent.gt(0);
    let search = updated!(Loop {
        range,
        body,
        ..old.clone()
    })
    .into();
    stmts.push(Stmt::when(
        runs,
        Stmt::seq([declare(&top, best.clone()), search]),
    ));
    Some(Stmt::seq(stmts))
}

/// A body that only offers a candidate, and notes things about it if it wins.
struct Search<'a> {
    lets: &'a [Stmt],
    offer: Offer,
    best: &'a Store,
    notes: Vec<&'a Store>,
}

impl<'a> Search<'a> {
    fn of(inner: &'a Loop) -> Option<Self> {
        let (last, lets) = inner.body.as_slice().split_last()?;
        let StmtKind::If(test, then, None) = last.kind() else {
            return None;
        };
        let mut notes: Vec<&Store> = then
            .as_slice()
            .iter()
            .map(Stmt::as_store)
            .collect::<Option<_>>()?;
        let (at, offer) = notes.iter().enumerate().find_map(|(at, store)| {
            let best = element(store);
            Some((at, Offer::of(test, &store.value, &best, &best)?))
        })?;
        let best = notes.remove(at);
        let has_only_lets = lets.iter().all(|it| matches!(it.kind(), StmtKind::Let(..)));
        has_only_lets.then_some(Self {
            lets,
            offer,
            best,
            notes,
        })
    }

    fn in_any_order(&self, stmt: &Stmt, old: &Loop, facts: &mut Analyzer) -> Option<Stmt> {
        let changes = Changes::of(stmt);
        let stores = || self.notes.iter().chain([&self.best]);
        let is_apart = |it: &&Store| {
            it.indices.iter().all(|index| changes.spare(index)) && is_total(&element(it), facts)
        };
        // Nothing else may see the stores, and only the last to be made may have had an effect.
        let is_unseen = !self
            .lets
            .iter()
            .any(|it| it.any_expr(|value| !changes.spare_memory_of(value)))
            && changes.spare_memory_of(&self.offer.candidate)
            && stores().all(is_apart)
            && !self
                .notes
                .iter()
                .any(|it| it.buffer == self.best.buffer && !differ(it, self.best));
        let are_notes_total = facts.scoped(|facts| {
            facts.bind_range(&old.var, &old.range);
            self.lets.iter().for_each(|stmt| learn(stmt, facts));
            (self.notes.iter())
                .all(|it| changes.spare_memory_of(&it.value) && is_total(&it.value, facts))
        });
        if !is_unseen || !are_notes_total {
            return None;
        }

        let (peak, at) = (
            new_scalar(&self.best.buffer.name, self.best.buffer.elem),
            new_scalar("at", Scalar::I64),
        );
        let mut stmts = Vec::new();
        let range = pinned(&old.range, &mut stmts);
        let first = range.min.cast(Scalar::I64);
        stmts.extend([declare(&peak, element(self.best)), declare(&at, &first - 1)]);

        let (value, position) = (&self.offer.candidate, old.var.expr().cast(Scalar::I64));
        let is_better = if self.offer.is_maximum() {
            value.gt(read(&peak))
        } else {
            value.lt(read(&peak))
        };
        let wins_tie = if self.offer.takes_ties() {
            position.gt(read(&at))
        } else {
            position.lt(read(&at))
        };
        let wins = Var::data("wins", Scalar::Bool);
        let offer = [
            Stmt::bind(
                wins.clone(),
                is_better.or(value.equals(read(&peak)).and(wins_tie)),
            ),
            assign(&at, Expr::if_else(wins.expr(), position, read(&at))),
            assign(
                &peak,
                Expr::if_else(wins.expr(), value.clone(), read(&peak)),
            ),
        ];
        let body = Stmt::seq(self.lets.iter().cloned().chain(offer));
        stmts.push(
            updated!(Loop {
                range,
                body,
                ..old.clone()
            })
            .into(),
        );

        let winner = Stmt::bind(old.var.clone(), read(&at).cast(old.var.dtype().scalar));
        let notes = self.notes.iter().map(|&note| Stmt::from(note.clone()));
        let best = self.best.buffer.store(&self.best.indices, read(&peak));
        let noted = Stmt::seq(
            [winner]
                .into_iter()
                .chain(self.lets.iter().cloned())
                .chain(notes)
                .chain([best]),
        );
        stmts.push(Stmt::when(read(&at).ge(first), noted.duplicate()));
        Some(Stmt::seq(stmts))
    }
}

/// Whether two stores to one buffer plainly write different elements.
fn differ(a: &Store, b: &Store) -> bool {
    let mut pairs = a.indices.iter().zip(&b.indices);
    pairs.any(|(a, b)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b))
}
