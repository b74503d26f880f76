//! Vectorises the innermost loops that a schedule has left unmarked.
//!
//! ```text
//! for i in 0..n { p[i] = p[i + 1] + q[i]; }
//!   =>  for s in 0..n / 8 {
//!           for l in vector 0..8 { t[l] = p[s * 8 + l + 1]; }
//!           for l in vector 0..8 { p[s * 8 + l] = t[l] + q[s * 8 + l]; }
//!       }
//!       for i in n / 8 * 8..n { p[i] = p[i + 1] + q[i]; }
//! ```
//!
//! A loop becomes *strips* of iterations, and each strip a few *phases*: ordinary vectorised loops, whose
//! lanes are independent. The loop as it was runs whatever the strips do not.
//!
//! | Stage | File |
//! |---|---|
//! | Short loops inside it are written out | `short.rs` |
//! | A way out of the loop becomes a test before each strip | `exits.rs` |
//! | What does not change is named before the loop | `invariants.rs` |
//! | The body becomes a list of guarded steps | `flatten.rs`, `body.rs` |
//! | A scalar that follows from the loop's variable is computed from it | `counters.rs` |
//! | Indices become exact, under tests at run time | `affine.rs`, `domain.rs` |
//! | What was just stored comes from a register | `forwarding.rs` |
//! | Other scalars cross the lanes | `carried.rs`, `reductions.rs`, `scans.rs`, `packs.rs` |
//! | Or each lane has its own, until the end | `selections.rs`, `argmax.rs` |
//! | Masks are avoided where they are slow | `masks.rs` |
//! | Which step must wait for which | `dependences.rs` |
//! | The lanes, and the phases | `plan.rs`, `phases.rs` |
//! | The code, and whether it pays | `strips.rs`, `versions.rs`, `worth.rs` |
//!
//! It runs before checks are inserted, so a mistake here cannot reach outside a buffer. Each phase is
//! also proved free of races afresh, as a marked loop is.

mod affine;
mod argmax;
mod body;
mod carried;
mod counters;
mod dependences;
mod domain;
mod exits;
mod flatten;
mod forwarding;
mod invariants;
mod masks;
mod packs;
mod phases;
mod plan;
mod reductions;
mod scans;
mod selections;
mod short;
mod strips;
mod versions;
mod worth;

use rustc_hash::FxHashSet;

use self::affine::Strides;
use self::body::Body;
use self::domain::Domain;
use super::notes::{LoopNote, Notes, Why};
use super::{Layout, context, fold};
use crate::Machine;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::cost::Guesses;
use crate::ext::*;
use crate::ir::keys::{REMAINING_LOOPS, SCALAR_LOOP};
use crate::ir::{
    Attrs, Buffer, FloatOrder, Loop, LoopKind, Param, PrimFunc, Range, Stmt, StmtKind, Var,
};

/// The iterations of an innermost parallel loop that a thread takes at once. Each is too brief to share.
const PIECE: i64 = 1024;
/// A shorter `argmax` would spend most of its time on the iterations that strips leave over.
const LONG_ARGMAX: i64 = 32;

pub(super) fn vectorize_remaining(
    func: &PrimFunc,
    layouts: &[Layout],
    machine: &Machine,
    notes: &mut Notes,
) -> PrimFunc {
    if !func.has_flag(REMAINING_LOOPS) {
        return func.clone();
    }
    let facts = &mut context::on_entry(func);
    if facts.float_order == FloatOrder::Free {
        facts.float_order = FloatOrder::FreeInSums;
    }
    let laid_out = func.buffers().zip(layouts);
    let strided = laid_out.filter(|(_, layout)| **layout == Layout::Strided);
    let mut site = Site {
        func,
        machine,
        guesses: Guesses::of(func),
        strided: strided.map(|(buffer, _)| buffer).collect(),
        own: None,
        is_repeated: false,
    };
    func.with_body(site.stmt(&func.body, facts, notes))
}

/// What is around a loop.
struct Site<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    guesses: Guesses,
    /// The arguments whose neighbouring elements may lie apart.
    strided: Vec<&'a Buffer>,
    /// Inside a parallel loop, the buffers that each thread has to itself.
    own: Option<FxHashSet<Buffer>>,
    /// Whether another loop is around it.
    is_repeated: bool,
}

impl Site<'_> {
    /// Whether no other thread can be writing `buffer`.
    fn is_undisturbed(&self, buffer: &Buffer) -> bool {
        self.own.as_ref().is_none_or(|own| own.contains(buffer))
            || self.func.params.contains(&Param::input(buffer.clone()))
    }

    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer, notes: &mut Notes) -> Stmt {
        match stmt.kind() {
            StmtKind::For(inner) if inner.attrs.get(SCALAR_LOOP).is_some_and(is_on) => stmt.clone(),
            StmtKind::For(inner) if inner.kind == LoopKind::Vectorized => {
                (self.argmax(inner, &inner.attrs, facts)).unwrap_or_else(|| stmt.clone())
            }
            StmtKind::For(Loop { body, .. }) | StmtKind::While(_, body) if body.any(is_loop) => {
                let earlier = notes.all.len();
                let done = self.outer_loop(stmt, facts, notes);
                (self.around_short_loops(stmt, facts, notes, earlier)).unwrap_or(done)
            }
            StmtKind::For(inner) if inner.kind == LoopKind::Parallel => {
                let (pieces, noted) = (in_pieces(inner), notes.all.len());
                let done = self.outer_loop(&pieces, facts, notes);
                let has_vectors = notes.all[noted..].iter().any(|it| it.fallback.is_none());
                if has_vectors { done } else { stmt.clone() }
            }
            StmtKind::For(inner) if inner.kind != LoopKind::Serial || notes.of(inner).is_some() => {
                stmt.clone()
            }
            StmtKind::For(_) | StmtKind::While(..) => self.innermost_loop(stmt, facts, notes),
            StmtKind::Seq(_) | StmtKind::If(..) => {
                map_within(stmt, facts, &mut |it, facts| self.stmt(it, facts, notes))
            }
            StmtKind::Let(var, value) => {
                self.guesses.define(var, value);
                stmt.clone()
            }
            StmtKind::Alloc(buffer) => {
                if let Some(own) = &mut self.own {
                    own.insert(buffer.clone());
                }
                stmt.clone()
            }
            _ => stmt.clone(),
        }
    }

    fn outer_loop(&mut self, stmt: &Stmt, facts: &mut Analyzer, notes: &mut Notes) -> Stmt {
        let was_repeated = std::mem::replace(&mut self.is_repeated, true);
        let is_parallel = stmt.as_loop().is_some_and(|outer| {
            self.guesses.enter(&outer.var, &outer.range);
            outer.kind == LoopKind::Parallel
        });
        if is_parallel {
            self.own = Some(FxHashSet::default());
        }
        let done = map_within(stmt, facts, &mut |it, facts| self.stmt(it, facts, notes));
        self.own.take_if(|_| is_parallel);
        self.is_repeated = was_repeated;
        done
    }

    /// `stmt` with vectors, if the loops inside it are short, and got none after the `earlier` notes.
    fn around_short_loops(
        &self,
        stmt: &Stmt,
        facts: &Analyzer,
        notes: &mut Notes,
        earlier: usize,
    ) -> Option<Stmt> {
        let has_vectors = |notes: &[LoopNote]| notes.iter().any(|it| it.fallback.is_none());
        let outer = stmt
            .as_loop()
            .filter(|it| it.kind == LoopKind::Serial && it.attrs.is_empty())?;
        if has_vectors(&notes.all[earlier..])
            || self.guesses.length(&outer.range.extent) < LONG_ARGMAX
        {
            return None;
        }
        let (flat, inner) = (
            short::written_out(outer)?.into(),
            notes.all.split_off(earlier),
        );
        let done = self.innermost_loop(&flat, facts, notes);
        if has_vectors(&notes.all[earlier..]) {
            return Some(done);
        }
        notes.all.splice(earlier.., inner);
        None
    }

    fn innermost_loop(&self, stmt: &Stmt, facts: &Analyzer, notes: &mut Notes) -> Stmt {
        let stmt = exits::stopping_once_decided(stmt);
        let mut noted = stmt.as_loop().cloned().unwrap_or_else(|| {
            let var = Var::index("while").at_line(stmt.line());
            Loop::new(var, Range::up_to(0), Stmt::empty())
        });
        let earlier = notes.all.len();
        notes.open(&mut noted);
        let source = Source {
            stmt: &stmt,
            var: &noted.var,
            noted: &noted.attrs,
        };
        let argmax = stmt
            .as_loop()
            .and_then(|it| self.argmax(it, &noted.attrs, facts));
        (argmax.ok_or(()))
            .or_else(|()| self.vectorize(&source, Strides::One, facts))
            .unwrap_or_else(|why| {
                notes.all.truncate(earlier);
                notes.stays_scalar(&stmt, || why);
                stmt.clone()
            })
    }

    fn vectorize(&self, source: &Source, strides: Strides, facts: &Analyzer) -> Result<Stmt, Why> {
        worth::check_length(source, facts)?;
        let mut domain = Domain::of(source, facts);
        let stmts = exits::as_returns(source, &mut domain)?;
        let stmts = invariants::hoist(&stmts, &mut domain, self);
        let mut body = Body::of(&stmts, &domain, self)?;
        counters::compute_from_variable(&mut body, &mut domain);
        let assumes_strides = affine::make_exact(&mut body, &mut domain, strides)?;
        forwarding::to_next_lanes(&mut body, &domain);
        reductions::recognize(&mut body, &domain);
        selections::recognize(&mut body, &mut domain, self);
        packs::recognize(&mut body, &mut domain);
        masks::avoid(&mut body, &mut domain, self);
        let plan = plan::choose(body, domain, self)?;
        let code = strips::Code::of(&plan, source);
        let fewest = worth::fewest_iterations(&plan, &code, source, self)?;
        code.check_race_free(&plan)?;

        let otherwise = (assumes_strides && source.stmt.as_loop().is_some())
            .then(|| self.vectorize(source, Strides::Any, facts).ok());
        let otherwise = otherwise.flatten().unwrap_or_else(|| source.stmt.clone());
        let vectors = versions::assemble(&plan, &code, source, fewest, &otherwise);
        Ok(match self.is_repeated && plan.body.has_exits() {
            true => versions::after_first_rounds(source, vectors),
            false => vectors,
        })
    }

    /// `inner` with vectors, if it is a long `argmax` whose ties go by index.
    fn argmax(&self, inner: &Loop, noted: &Attrs, facts: &Analyzer) -> Option<Stmt> {
        let is_long = || self.guesses.length(&inner.range.extent) >= LONG_ARGMAX;
        let (in_order, holds) = argmax::in_order(inner).filter(|_| is_long())?;
        let source = Source {
            stmt: &in_order.into(),
            var: &inner.var,
            noted,
        };
        let vectors = self.vectorize(&source, Strides::One, facts).ok()?;
        let otherwise = Stmt::from(inner.clone()).duplicate();
        Some(StmtKind::If(holds, vectors, Some(otherwise)).into())
    }
}

/// A `for` or a `while`, as it was written.
struct Source<'a> {
    stmt: &'a Stmt,
    /// The variable of a `for`, or one that counts the rounds of a `while`.
    var: &'a Var,
    /// The annotations of a vectorised loop that stands for it.
    noted: &'a Attrs,
}

impl Source<'_> {
    fn body(&self) -> &Stmt {
        match self.stmt.kind() {
            StmtKind::For(Loop { body, .. }) | StmtKind::While(_, body) => body,
            _ => self.stmt,
        }
    }
}

/// An innermost parallel loop, as one over pieces with a serial loop over each.
fn in_pieces(threads: &Loop) -> Stmt {
    let (Range { min, extent }, var) = (&threads.range, &threads.var);
    let piece = Var::index(format!("{var}_piece")).at_line(var.line());
    let length = domain::simplified(&(extent - &piece * PIECE).min(PIECE));
    let is_even = extent.as_int().is_some_and(|it| it % PIECE == 0);
    let range = Range::new(
        fold::add(min, &(&piece * PIECE)),
        if is_even { PIECE.into() } else { length },
    );
    let mut pieces = threads.with_body(Stmt::serial(var.clone(), range, threads.body.clone()));
    pieces.range = Range::up_to(domain::simplified(&(extent + (PIECE - 1)).div_floor(PIECE)));
    pieces.var = piece;
    pieces.into()
}

fn is_loop(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..))
}

fn is_on(attr: &crate::ir::Attr) -> bool {
    attr.as_int() != Some(0)
}
