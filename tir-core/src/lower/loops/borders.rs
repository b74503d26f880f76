//! Splits a loop whose accesses are clamped, mirrored, wrapped or guarded into an interior and two edges.
//!
//! ```text
//! for x in vector 0..w { b[x] = a[(x - 1).max(0)] + a[(x + 1).min(w - 1)]; }
//!   =>  for x in 0..1.min(w) { as it was }
//!       for x in vector 1..w - 1 { b[x] = a[x - 1] + a[x + 1]; }
//!       for x in 1.max(w - 1)..w { as it was }
//! ```
//!
//! The three run the same iterations in the same order, and `interior.rs` proves the simpler body for those
//! of the second. An edge is scalar, so there is as much code for any width. Where its indices are all
//! constants it is one vector instead, whose loads are then shuffles: see `edges.rs`.
//!
//! It runs before checks are inserted, so the interior needs none that only a border did.

use super::edges::with_constant_lanes;
use super::interior::{self, Kinds, Limits};
use crate::Machine;
use crate::analysis::facts::{learn, map_within};
use crate::arith::Analyzer;
use crate::cost::{Guesses, typical_size_key};
use crate::ext::*;
use crate::ir::keys::{REMAINING_LOOPS, SCALAR_LOOP};
use crate::ir::{
    Attrs, BinaryOp, Expr, ExprKind, Loop, LoopKind, Math, PrimFunc, Range, Stmt, StmtKind, Var,
};
use crate::lower::notes::without_note;
use crate::lower::{context, fold, vector};
use crate::simplify::simplify_stmt;
use crate::updated;

/// A loop of up to so many vectors may be part of a register tile, whose bounds must stay constants.
const VECTORS_OF_A_TILE: i64 = 8;
/// An edge of more than so many vectors, and of more than this part of the loop, is no mere border.
const VECTORS_OF_AN_EDGE: i64 = 2;
const PARTS_OF_A_LOOP: i64 = 8;
/// A shorter interior is not worth a loop of its own.
const SHORTEST_INTERIOR: i64 = 8;
/// Within this, no bound that is made from the loop's own can overflow.
const LARGEST_BOUND: i64 = 1 << 56;

pub(crate) fn split_at_borders(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let mut splitter = Splitter {
        func,
        machine,
        guesses: Guesses::of(func),
    };
    let takes_serial = func.has_flag(REMAINING_LOOPS);
    func.with_body(splitter.stmt(&func.body, takes_serial, &mut context::on_entry(func)))
}

struct Splitter<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    guesses: Guesses,
}

impl Splitter<'_> {
    fn stmt(&mut self, stmt: &Stmt, mut takes_serial: bool, facts: &mut Analyzer) -> Stmt {
        match stmt.kind() {
            StmtKind::Let(var, value) => self.guesses.define(var, value),
            StmtKind::For(whole) => {
                takes_serial &= !whole.attrs.contains_key(SCALAR_LOOP);
                let is_loop =
                    |it: &Stmt| matches!(it.kind(), StmtKind::For(_) | StmtKind::While(..));
                let is_left =
                    takes_serial && whole.kind == LoopKind::Serial && !whole.body.any(is_loop);
                if is_left || whole.kind == LoopKind::Vectorized {
                    return self.split(whole, facts).unwrap_or_else(|| stmt.clone());
                }
                self.guesses.enter(&whole.var, &whole.range);
            }
            _ => {}
        }
        if !stmt.any(|it| it.as_loop().is_some()) {
            return stmt.clone();
        }
        map_within(stmt, facts, &mut |it, facts| {
            self.stmt(it, takes_serial, facts)
        })
    }

    fn split(&self, whole: &Loop, facts: &mut Analyzer) -> Option<Stmt> {
        let has_awkward_masks = self.may_have_borders(whole, facts)?;
        let mut guesses = self.guesses_within(whole);
        let (body, limits) = facts.scoped(|facts| {
            facts.bind_range(&whole.var, &whole.range);
            interior::of(whole, facts, &mut guesses)
        });
        let Kinds {
            bends,
            wraps,
            guards,
            is_uneven,
            ..
        } = limits.kinds;
        let is_needed = bends || wraps || guards && has_awkward_masks;
        ((is_needed || is_uneven) && limits.are_total(facts)).then_some(())?;

        facts.scoped(|facts| {
            let mut stmts = Vec::from_iter(limits.definitions());
            stmts.iter().for_each(|stmt| learn(stmt, facts));
            let (first, past) = (&whole.range.min, &whole.range.end());
            let mut interior = whole.with_body(body);
            let (start, end, vector_edge) = self.place(whole, &interior, &limits, facts)?;
            // What wraps all along the loop is no border.
            let [inside, all] = [&(&end - &start), &whole.range.extent].map(|it| guesses.value(it));
            if wraps
                && !bends
                && inside
                    .zip(all)
                    .is_some_and(|(inside, all)| inside <= all / 2)
            {
                return None;
            }

            let longest = (VECTORS_OF_AN_EDGE * vector::lanes(whole, self.machine))
                .max(guesses.length(&whole.range.extent) / PARTS_OF_A_LOOP);
            // A mere guard that fails for much of the loop is left to masks.
            let edge = |from: &Expr, to: &Expr, facts: &mut Analyzer| {
                let is_long = guesses.value(&(to - from)).is_some_and(|it| it > longest);
                let mut part = updated!(Loop {
                    range: between(from, to, facts),
                    attrs: without_note(&whole.attrs),
                    body: vector_edge.as_ref().unwrap_or(&whole.body).clone(),
                    ..whole.clone()
                });
                if !is_long && vector_edge.is_none() {
                    part.kind = LoopKind::Serial;
                    part.attrs = Attrs::from_iter([(SCALAR_LOOP.into(), 1.into())]);
                }
                Some(tidied(part, facts).duplicate())
                    .filter(|it| is_needed || !is_long || it.is_empty())
            };

            stmts.push(edge(first, &start.min(past), facts)?);
            interior.range = between(&start, &end, facts);
            let holds = Expr::all(
                limits
                    .tests
                    .iter()
                    .filter(|it| !facts.can_prove(it))
                    .cloned(),
            );
            let interior = context::assuming(facts, &holds, |facts| tidied(interior, facts));
            stmts.push(fold::statement(Stmt::when(holds.clone(), interior)));
            let mut resumes = end.max(&start);
            if holds.as_bool() != Some(true) {
                let chosen = Var::index("resumes");
                stmts.push(Stmt::bind(
                    chosen.clone(),
                    Expr::select(holds, end, start.clone()),
                ));
                resumes = chosen.expr().min(past).max(&start);
            }
            stmts.push(edge(&resumes, past, facts)?);
            Some(Stmt::seq(stmts))
        })
    }

    /// A quick look, which most loops fail. It gives whether the accesses are slow under a mask.
    fn may_have_borders(&self, whole: &Loop, facts: &Analyzer) -> Option<bool> {
        let (length, is_uneven) = (whole.range.extent.as_int(), has(whole, is_uneven));
        let may_suit = length.is_none_or(|it| it > SHORTEST_INTERIOR)
            && (is_uneven
                || has(whole, is_comparison)
                    && length.is_none_or(|it| it > vector::lanes(whole, self.machine)));
        may_suit.then_some(())?;
        let is_plain = |bound: &Expr| {
            let bounds = facts.const_bounds(bound);
            bound.is_index()
                && bounds.at_least(-LARGEST_BOUND)
                && bounds.at_most(LARGEST_BOUND)
                && context::is_total(bound, facts)
        };
        let is_awkward = vector::has_slow_masks(whole, self.machine) || vector::has_gaps(whole);
        ((is_uneven || is_awkward) && is_plain(&whole.range.min) && is_plain(&whole.range.end()))
            .then_some(is_awkward)
    }

    /// The first iteration of `interior`, the one past its last, and the body of the edges if they are to
    /// be vectors. Either bound may be the greater.
    fn place(
        &self,
        whole: &Loop,
        interior: &Loop,
        limits: &Limits,
        facts: &Analyzer,
    ) -> Option<(Expr, Expr, Option<Stmt>)> {
        let tightest = |own: &Expr, others: &[Expr], op: BinaryOp| {
            let tighter =
                |all: Expr, next: &Expr| simple(&Expr::binary(op, all, next.clone()), facts);
            others.iter().fold(simple(own, facts), tighter)
        };
        let (first, past) = (&whole.range.min, &whole.range.end());
        let start = tightest(first, &limits.starts, BinaryOp::Max);
        let end = tightest(past, &limits.ends, BinaryOp::Min);
        let [Some(first), Some(from), Some(to), Some(past)] =
            [first, &start, &end, &simple(past, facts)].map(Expr::as_int)
        else {
            let tile = VECTORS_OF_A_TILE * vector::lanes(whole, self.machine);
            let is_long = whole.range.extent.as_int().is_none_or(|it| it > tile);
            return is_long.then_some((start, end, None));
        };
        let step = vector::strip_length(interior, self.machine);
        let [left, right] =
            [from - first, past - to].map(|width| (width.max(0) + step - 1) / step * step);
        // The lanes of a wrapped vector lie far apart.
        let are_near = !limits.kinds.wraps && !limits.kinds.has_data;
        let suits_vectors =
            whole.kind == LoopKind::Vectorized && are_near && left.max(right) <= step;
        let inside = past - right - first - left;
        match suits_vectors.then(|| with_constant_lanes(whole)).flatten() {
            Some(edge) if inside >= 0 => {
                Some(((first + left).into(), (past - right).into(), Some(edge)))
            }
            // It is all edge.
            Some(edge) => {
                let middle = Expr::from(past.min(first + step));
                Some((middle.clone(), middle, Some(edge)))
            }
            // The indices of a single vector are constants as they are.
            None if past - first <= step && !limits.kinds.guards && !limits.kinds.has_data => None,
            None => (to - from >= SHORTEST_INTERIOR).then_some((start, end, None)),
        }
    }

    /// An argument that nothing is known of, and that is not the length, is taken to be a small radius.
    fn guesses_within(&self, whole: &Loop) -> Guesses {
        let mut guesses = self.guesses.clone();
        guesses.enter(&whole.var, &whole.range);
        for argument in self
            .func
            .params
            .iter()
            .filter_map(|param| param.as_scalar())
        {
            let is_typical = self.func.attrs.contains_key(&typical_size_key(argument));
            if !is_typical && !whole.range.extent.uses_var(argument) {
                guesses.define(argument, &1.into());
            }
        }
        guesses
    }
}

/// The facts may see through an index variable to the data that define it.
fn simple(index: &Expr, facts: &Analyzer) -> Expr {
    Some(facts.simplify_index(index))
        .filter(Expr::is_index)
        .unwrap_or_else(|| index.clone())
}

fn between(from: &Expr, to: &Expr, facts: &Analyzer) -> Range {
    Range::new(simple(from, facts), simple(&(to - from), facts))
}

/// `part`, with what its range decides folded away.
fn tidied(part: Loop, facts: &mut Analyzer) -> Stmt {
    if facts.const_bounds(&part.range.extent).at_most(0) {
        return Stmt::empty();
    }
    let body = facts.scoped(|facts| {
        facts.bind_range(&part.var, &part.range);
        simplify_stmt(&part.body, facts)
    });
    fold::statement(part.with_body(body).into())
}

/// Whether some arithmetic on positions in the body passes `test`.
fn has(whole: &Loop, test: fn(&Expr) -> bool) -> bool {
    let is_found = |node: &Expr| !node.reads_memory() && test(node);
    whole.body.any_expr(|expr| expr.any(is_found))
}

fn is_comparison(node: &Expr) -> bool {
    matches!(node.kind(), ExprKind::Binary(op, a, _) if op.is_comparison() && a.scalar().is_int())
}

/// Whether `node` may be a border that a count of lanes cannot describe.
fn is_uneven(node: &Expr) -> bool {
    use BinaryOp::*;
    match node.kind() {
        ExprKind::Binary(Min | Max | Rem | FloorMod | FloorDiv | Eq | Ne, a, _) => {
            a.scalar().is_int()
        }
        ExprKind::Math(Math::Abs, _) | ExprKind::If(..) | ExprKind::Select(..) => {
            node.scalar().is_int()
        }
        _ => false,
    }
}
