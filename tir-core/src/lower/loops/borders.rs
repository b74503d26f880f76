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
//! constants it is one vector instead, whose loads are then shuffles.
//!
//! It runs before checks are inserted, so the interior needs none that only a border did.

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
/// The nodes that the loops over a window may be written out to.
const WINDOW_NODES: usize = 1500;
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
        let (first, past) = (&whole.range.min, &whole.range.end());
        let length = whole.range.extent.as_int();
        let has_slow_masks = || vector::has_slow_masks(whole, self.machine);
        let is_plain = |bound: &Expr| {
            let bounds = facts.const_bounds(bound);
            bound.is_index() && bounds.at_least(-LARGEST_BOUND) && bounds.at_most(LARGEST_BOUND)
        };
        let may_suit = length.is_none_or(|it| it > SHORTEST_INTERIOR)
            && (has(whole, is_uneven) || has(whole, is_comparison) && has_slow_masks())
            && is_plain(first)
            && is_plain(past)
            && context::is_total(past, facts);
        may_suit.then_some(())?;

        let mut guesses = self.guesses_within(whole);
        let (body, limits) = facts.scoped(|facts| {
            facts.bind_range(&whole.var, &whole.range);
            interior::of(whole, facts, &mut guesses)
        });
        let kinds = limits.kinds;
        let needs_masks = kinds.guards && has_slow_masks();
        (kinds.bends || kinds.wraps || kinds.is_uneven || needs_masks).then_some(())?;

        facts.scoped(|facts| {
            let mut stmts = Vec::from_iter(limits.definitions());
            stmts.iter().for_each(|stmt| learn(stmt, facts));
            let (mut start, mut end) = bounds(whole, &limits, facts);
            let lanes = vector::lanes(whole, self.machine);
            let fixed = [first, &start, &end, past].map(Expr::as_int);
            let mut interior = whole.with_body(unroll_window(&body).unwrap_or(body));
            let mut edge = whole.clone();
            let mut has_vector_edges = false;
            if let [Some(first), Some(from), Some(to), Some(past)] = fixed {
                let step = vector::strip_length(&interior, self.machine);
                let rounded =
                    |width: i64| (width.max(0) as u64).next_multiple_of(step as u64) as i64;
                let [left, right] = [from - first, past - to].map(rounded);
                let shuffled = (whole.kind == LoopKind::Vectorized
                    && are_shuffles(kinds)
                    && !needs_masks
                    && left.max(right) <= step)
                    .then(|| unroll_window(&whole.body));
                let inside = past - right - first - left;
                match shuffled.flatten() {
                    Some(body) if inside == 0 || inside >= step => {
                        (start, end) = ((first + left).into(), (past - right).into());
                        (edge.body, has_vector_edges) = (body, true);
                    }
                    // Its one vector has constant indices as it is.
                    Some(_) if past - first <= step => return None,
                    _ if to - from < SHORTEST_INTERIOR => return None,
                    _ => {}
                }
            } else if length.is_some_and(|it| it <= VECTORS_OF_A_TILE * lanes) {
                return None;
            }

            let longest = (VECTORS_OF_AN_EDGE * lanes)
                .max(guesses.length(&whole.range.extent) / PARTS_OF_A_LOOP);
            let edge = |from: &Expr, to: &Expr, facts: &mut Analyzer| {
                let is_long = guesses.value(&(to - from)).is_some_and(|it| it > longest);
                let mut part = updated!(Loop {
                    range: between(from, to, facts),
                    attrs: without_note(&edge.attrs),
                    ..edge.clone()
                });
                if !is_long && !has_vector_edges {
                    part.kind = LoopKind::Serial;
                    part.attrs = Attrs::from_iter([(SCALAR_LOOP.into(), 1.into())]);
                }
                tidied(part, facts).duplicate()
            };
            stmts.push(edge(first, &start.min(past), facts));
            interior.range = between(&start, &end, facts);
            let tests = limits.tests.iter().filter(|it| !facts.can_prove(it));
            let holds = Expr::all(tests.cloned());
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
            stmts.push(edge(&resumes, past, facts));
            Some(Stmt::seq(stmts))
        })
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

/// The first iteration of the interior, and the one past its last. Either may be the greater.
fn bounds(whole: &Loop, limits: &Limits, facts: &Analyzer) -> (Expr, Expr) {
    let tightest = |own: Expr, others: &[Expr], op: BinaryOp| {
        let tighter = |all: Expr, next: &Expr| simple(&Expr::binary(op, all, next.clone()), facts);
        others.iter().fold(simple(&own, facts), tighter)
    };
    (
        tightest(whole.range.min.clone(), &limits.starts, BinaryOp::Max),
        tightest(whole.range.end(), &limits.ends, BinaryOp::Min),
    )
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

/// Whether the lanes of a vector at an edge lie near each other, at indices that fold to constants.
fn are_shuffles(kinds: Kinds) -> bool {
    !kinds.wraps && !kinds.has_data
}

/// `body` with all its loops marked to be written out, if they are few and short.
fn unroll_window(body: &Stmt) -> Option<Stmt> {
    fn marked(stmt: &Stmt) -> Stmt {
        let stmt = stmt.map_children(marked);
        match stmt.as_loop() {
            Some(inner) => inner.with_kind(LoopKind::Unrolled).into(),
            None => stmt,
        }
    }
    let must_stay = |stmt: &Stmt| match stmt.kind() {
        StmtKind::For(inner) => inner.range.extent.as_int().is_none(),
        kind => matches!(kind, StmtKind::While(..)),
    };
    let has_loops = body.any(|stmt| stmt.as_loop().is_some());
    (!body.any(must_stay))
        .then(|| marked(body))
        .filter(|it| !has_loops || context::unrolled_size(it) <= WINDOW_NODES)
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
