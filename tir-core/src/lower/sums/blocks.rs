//! Takes long sums of `f32` in blocks, so that their error does not grow with their length.
//!
//! ```text
//! for k in 0..K { s += x[k]; }   =>   for block in 0..K.div_ceil(1536) {
//!                                         if block > 0 { total += s as f64; s = -0.0; }
//!                                         for k in the block { s += x[k]; }
//!                                     }
//!                                     if K > 1536 { s = (total + s as f64) as f32; }
//! ```
//!
//! The loop itself is unchanged, and a short sum pays only for a count. Moving an element's value to
//! its `total` and back keeps the sum, whichever elements are moved, since nothing else in the loop
//! uses them. So the moves need only stay in bounds, and away from other threads' elements.

use super::spell::spell_additions;
use super::totals::Totals;
use crate::analysis::Accesses;
use crate::analysis::SUM_BLOCK as BLOCK;
use crate::analysis::facts::map_within;
use crate::analysis::{Addition, RunningSum, adds_floats, float_term, running_sums};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::keys::BLOCKED_SUMS;
use crate::ir::{
    Buffer, Expr, Loop, LoopKind, PrimFunc, Range, Scalar, Scope, Stmt, StmtKind, Var, holds_return,
};
use crate::lower::context;
use crate::updated;
use crate::{Device, Machine};

/// The annotation of a loop that is one block already, whatever later passes make of its bounds.
pub(crate) const ONE_BLOCK: &str = "tir.one_block";

/// The sums that one run of the pass takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// All but a tile's own accumulators. Later passes would hide the others behind copies.
    InMemory,
    /// All that are left, once the tiles have their final form.
    All,
}

pub(crate) fn sum_in_blocks(func: &PrimFunc, machine: &Machine, reach: Reach) -> PrimFunc {
    if !func.has_flag(BLOCKED_SUMS) || func.is_strict() {
        return func.clone();
    }
    let mut blocker = Blocker {
        func,
        machine,
        reach,
        is_in_vector: false,
        is_in_parallel: false,
        is_repeated: false,
    };
    let body = spell_additions(&func.body);
    func.with_body(blocker.stmt(&body, &mut context::on_entry(func)))
}

struct Blocker<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    reach: Reach,
    is_in_vector: bool,
    is_in_parallel: bool,
    /// Whether a loop is around the statement in hand, on a CPU.
    is_repeated: bool,
}

impl Blocker<'_> {
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        if !adds_floats(stmt) {
            return stmt.clone();
        }
        let (kind, outer) = (
            stmt.as_loop().map(|inner| inner.kind),
            (self.is_in_vector, self.is_in_parallel, self.is_repeated),
        );
        self.is_in_vector |= kind == Some(LoopKind::Vectorized);
        self.is_repeated |= self.machine.device == Device::Cpu
            && matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..));
        self.is_in_parallel |= kind == Some(LoopKind::Parallel);
        let inside = map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts));
        (self.is_in_vector, self.is_in_parallel, self.is_repeated) = outer;
        match stmt.kind() {
            StmtKind::For(threads) if threads.kind == LoopKind::Parallel && !inside.same(stmt) => {
                let is_race_free = |stmt: &Stmt| {
                    (Accesses::under(stmt, facts).check_race_free_as_allocated(&threads.var))
                        .is_ok()
                };
                if moves_only_its_own(stmt) || is_race_free(&inside) {
                    return inside;
                }
                // Accuracy comes before threads.
                let serial = inside
                    .as_loop()
                    .map(|it| it.clone().with_kind(LoopKind::Serial));
                serial.map_or(inside, Stmt::from)
            }
            StmtKind::For(inner) if inner.kind != LoopKind::Serial => inside,
            // The sums are found in the loop as it was, since the blocks of inner loops look at them.
            _ => self.in_blocks(stmt, &inside, facts).unwrap_or(inside),
        }
    }

    /// `done`, which is the loop `original` with its inner loops in blocks, in blocks itself.
    fn in_blocks(&self, original: &Stmt, done: &Stmt, facts: &mut Analyzer) -> Option<Stmt> {
        let (mut all_totals, mut ends, mut terms) = (Vec::new(), Vec::new(), None::<Expr>);
        for sum in running_sums(original) {
            let each = terms_in_one_iteration(&sum, original);
            if self.suits(&sum, original, facts)
                && may_be_long(original, &each, facts)
                && let Some(totals) = self.totals(&sum, original, facts)
            {
                all_totals.push(totals);
                ends.extend(sum.ends);
                terms = Some(terms.map_or(each.clone(), |terms| terms.max(&each)));
            }
        }
        let terms = facts.simplify(&terms?);
        let counter = Counter::new(all_totals);
        let short = unless_long(done, &terms, facts)
            .filter(|_| self.is_repeated && !self.is_in_vector && ends.is_empty());
        let done = counter.before_returns(done);
        let repeated = match done.kind() {
            StmtKind::For(inner)
                if ends.is_empty()
                    && let Some(terms @ ..=BLOCK_OF_TWO) = terms.as_int() =>
            {
                split(inner, BLOCK / terms.max(1), counter.count(BLOCK.into()))
            }
            _ => done.map_children(|body| {
                let is_end = ends.iter().cloned().reduce(|a, b| a | b);
                let at_ends = is_end.map(|is_end| Stmt::when(is_end, counter.give_back()));
                let before = [counter.count(terms.clone())].into_iter().chain(at_ends);
                Stmt::seq(before.chain([body.clone()]))
            }),
        };
        let blocked = counter.around(repeated);
        Some(match short {
            Some((is_short, short)) => StmtKind::If(is_short, short, Some(blocked)).into(),
            None => blocked,
        })
    }

    fn suits(&self, sum: &RunningSum, repeating: &Stmt, facts: &Analyzer) -> bool {
        let is_per_thread = self.machine.device == Device::Cpu || sum.buffer.scope == Scope::Local;
        let mut inside = repeating.defined_vars();
        repeating.as_loop().map(|own| inside.remove(&own.var));
        let is_known = |end: &Expr| !end.uses_any(&inside) && context::is_total(end, facts);
        sum.buffer.elem == Scalar::F32 && is_per_thread && sum.ends.iter().all(is_known)
    }

    fn totals(&self, sum: &RunningSum, repeating: &Stmt, facts: &mut Analyzer) -> Option<Totals> {
        let totals = Totals::of(sum, repeating, self.machine, facts)?;
        let is_wanted = match totals.fit_in_registers() {
            true => self.reach == Reach::All || !totals.are_a_whole_temporary(self.func),
            false => !self.is_in_vector && self.machine.device == Device::Cpu,
        };
        let has_threads = repeating
            .any(|stmt| (stmt.as_loop()).is_some_and(|inner| inner.kind == LoopKind::Parallel));
        is_wanted.then(|| totals.placed(self.is_in_vector, has_threads && !self.is_in_parallel))
    }
}

/// The largest loop that gets a second copy, for runs that are within one block.
const COPIED_NODES: usize = 160;

/// A test that a small loop adds no more than a block, and a copy of it for then. A short run, such as a
/// row of a sparse matrix, would otherwise spend longer on counting than on adding.
fn unless_long(repeating: &Stmt, terms: &Expr, facts: &Analyzer) -> Option<(Expr, Stmt)> {
    let mut short = repeating.as_loop()?.clone();
    let extent = &short.range.extent;
    let is_short = extent.le(BLOCK / terms.as_int().filter(|&terms| terms > 0)?);
    let is_cheap =
        extent.is_index() && context::is_total(extent, facts) && repeating.nodes() <= COPIED_NODES;
    short.attrs.insert(ONE_BLOCK.into(), true.into());
    (is_cheap && !facts.can_prove(&!&is_short)).then(|| (is_short, Stmt::from(short).duplicate()))
}

/// The most terms that an iteration can add, if a block is to hold two iterations.
const BLOCK_OF_TWO: i64 = BLOCK / 2;

/// Whether every sum inside a parallel loop is a temporary of one iteration.
fn moves_only_its_own(threads: &Stmt) -> bool {
    let own = threads.allocated_buffers();
    !threads.any(|stmt| {
        (stmt.as_store()).is_some_and(|it| !own.contains(&it.buffer) && float_term(it).is_some())
    })
}

/// At least as many additions as one iteration of `repeating` makes to one element, up to a block.
fn terms_in_one_iteration(sum: &RunningSum, repeating: &Stmt) -> Expr {
    let mut inside = repeating.defined_vars();
    repeating.as_loop().map(|own| inside.remove(&own.var));
    let repeats = |step: &Addition, around: &Stmt| match around.as_loop() {
        // Lanes are combined in a tree.
        Some(inner) if inner.kind == LoopKind::Vectorized => 1.into(),
        Some(inner) if step.store.indices.iter().any(|it| it.uses_var(&inner.var)) => 1.into(),
        Some(Loop { range, .. })
            if !range.extent.uses_any(&inside)
                && context::is_total(&range.extent, &Analyzer::new()) =>
        {
            range.extent.max(0).min(BLOCK)
        }
        _ => Expr::from(BLOCK),
    };
    let of_step = |step: &Addition| {
        let loops = step.loops.iter().map(|around| repeats(step, around));
        loops.fold(Expr::from(1), |all, count| (all * count).min(BLOCK))
    };
    let all = sum
        .steps
        .iter()
        .map(of_step)
        .fold(Expr::from(0), |all, count| all + count);
    Analyzer::new().simplify(&all.min(BLOCK))
}

fn may_be_long(repeating: &Stmt, terms: &Expr, facts: &Analyzer) -> bool {
    let most = |expr: &Expr| facts.const_bounds(expr).max.unwrap_or(i64::MAX);
    repeating.as_loop().is_none_or(|inner| {
        !inner.attrs.contains_key(ONE_BLOCK)
            && most(&inner.range.extent).saturating_mul(most(terms)) > BLOCK
    })
}

/// `inner` as runs of at most `most` iterations, each after `before`.
fn split(inner: &Loop, most: i64, before: Stmt) -> Stmt {
    let mut stmts = Vec::new();
    let mut held = |bound: &Expr| {
        if !bound.reads_memory() {
            return bound.clone();
        }
        let var = Var::data("bound", bound.dtype());
        stmts.push(Stmt::bind(var.clone(), bound.clone()));
        var.expr()
    };
    let (min, extent) = (held(&inner.range.min), held(&inner.range.extent));
    let block = Var::index(format!("{}_block", inner.var)).at_line(inner.var.line());
    // Runs of one length keep a constant extent.
    let even = (extent.as_int())
        .and_then(|extent| (most / 2 + 1..=most).rfind(|length| extent % length == 0));
    let length = even.unwrap_or(most);
    let (start, blocks) = (&block * length, (extent.max(0) - 1).div_floor(length) + 1);
    let mut run = updated!(Loop {
        range: Range::new(
            crate::lower::fold::add(&min, &start),
            even.map_or_else(|| (&extent - &start).min(length), Expr::from),
        ),
        ..inner.clone()
    });
    run.attrs.insert(ONE_BLOCK.into(), true.into());
    let blocks = Range::up_to(Analyzer::new().simplify(&blocks));
    stmts.push(Stmt::serial(block, blocks, Stmt::seq([before, run.into()])));
    Stmt::seq(stmts)
}

/// Counts the terms in the current block, and ends the block when it is full.
struct Counter {
    terms: Buffer,
    has_totals: Buffer,
    totals: Vec<Totals>,
}

impl Counter {
    const SCALAR: [i64; 0] = [];

    fn new(totals: Vec<Totals>) -> Self {
        let scalar = |name, ty| {
            Buffer::scratch(name, ty, Self::SCALAR).with(|info| info.scope = Scope::Local)
        };
        Self {
            terms: scalar("terms", Scalar::I64),
            has_totals: scalar("has_totals", Scalar::Bool),
            totals,
        }
    }

    fn for_each(&self, stmt: fn(&Totals) -> Stmt) -> Stmt {
        Stmt::seq(self.totals.iter().map(stmt))
    }

    /// Makes room in the block for `more` terms.
    fn count(&self, more: Expr) -> Stmt {
        let set = |scalar: &Buffer, value: Expr| scalar.store(Self::SCALAR, value);
        let with_more = self.terms.load(Self::SCALAR) + more;
        let end_block = [
            Stmt::when(
                !self.has_totals.load(Self::SCALAR),
                self.for_each(Totals::start),
            ),
            self.for_each(Totals::take),
            set(&self.has_totals, true.into()),
            set(&self.terms, 0.into()),
        ];
        Stmt::seq([
            Stmt::when(with_more.gt(BLOCK), Stmt::seq(end_block)),
            set(&self.terms, with_more),
        ])
    }

    /// Makes each sum whole again.
    fn give_back(&self) -> Stmt {
        let is_whole = self.has_totals.store(Self::SCALAR, false.into());
        Stmt::when(
            self.has_totals.load(Self::SCALAR),
            Stmt::seq([self.for_each(Totals::give_back), is_whole]),
        )
    }

    fn before_returns(&self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Return(_) => Stmt::seq([self.give_back(), stmt.clone()]),
            _ if holds_return(stmt) => stmt.map_children(|child| self.before_returns(child)),
            _ => stmt.clone(),
        }
    }

    fn around(&self, repeated: Stmt) -> Stmt {
        let declare = |scalar: &Buffer| {
            let zero = scalar.store(Self::SCALAR, Expr::int(0, scalar.elem));
            Stmt::seq([StmtKind::Alloc(scalar.clone()).into(), zero])
        };
        Stmt::seq([
            declare(&self.terms),
            declare(&self.has_totals),
            self.for_each(Totals::allocate),
            repeated,
            self.give_back(),
        ])
    }
}
