//! Decides how each marked loop runs on a CPU. What is not proved safe runs serially.
//!
//! ```text
//! for i in parallel { y[0] = x[i]; }                   =>   for i { y[0] = x[i]; }
//! alloc t; for i in parallel { t = x[i]; y[i] = t; }   =>   for i in parallel { alloc t; … }
//! ```
//!
//! The proof is made here, on the program as it will run, so nothing rests on what a schedule checked.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use crate::analysis::{Accesses, running_sums};
use crate::ext::*;
use crate::ir::{
    Buffer, Builtin, Callee, Expr, Loop, LoopKind, PrimFunc, Rewriter, Stmt, StmtKind,
    Substitution, ThreadAxis, holds_return,
};
use crate::lower::notes::Notes;
use crate::lower::vector::is_selection;
use crate::stack::with_stack;

/// The most elements that a temporary may have, if each lane is to have its own.
const LANE_PRIVATE_ELEMENTS: i64 = 4096;

/// `callees_are_serial` says that no function which can be called has a parallel loop.
pub(crate) fn settle_loop_kinds(
    func: &PrimFunc,
    callees_are_serial: bool,
    notes: &mut Notes,
) -> PrimFunc {
    let mut settler = Settler {
        func,
        accesses: OnceCell::new(),
        callees_are_serial,
        notes,
    };
    func.with_body(settler.stmt(&func.body, false))
}

struct Settler<'a> {
    func: &'a PrimFunc,
    accesses: OnceCell<Accesses>,
    callees_are_serial: bool,
    notes: &'a mut Notes,
}

/// The temporaries that each iteration needs a copy of, or why the loop must be serial.
type Verdict = Result<Vec<Buffer>, String>;

impl Settler<'_> {
    fn accesses(&self) -> &Accesses {
        self.accesses.get_or_init(|| Accesses::of(self.func))
    }

    /// `is_nested` says that a parallel or vectorised loop is around `stmt`.
    fn stmt(&mut self, stmt: &Stmt, is_nested: bool) -> Stmt {
        match stmt.kind() {
            StmtKind::For(marked) if marked.kind != LoopKind::Serial => {
                self.settle(marked, is_nested)
            }
            _ if stmt.calls(Builtin::Barrier) => Stmt::empty(),
            _ => stmt.map_children(|child| self.stmt(child, is_nested)),
        }
    }

    fn settle(&mut self, marked: &Loop, is_nested: bool) -> Stmt {
        let mut settled = marked.clone();
        self.notes.open(&mut settled);
        let verdict = match marked.kind {
            LoopKind::Unrolled if marked.range.extent.as_int().is_some() => Ok(Vec::new()),
            LoopKind::Unrolled => Err("its extent is not a constant".into()),
            LoopKind::Vectorized => self.check_vectorized(marked),
            LoopKind::Parallel | LoopKind::Bound(ThreadAxis::Block(_)) => {
                settled.kind = LoopKind::Parallel;
                self.check_parallel(marked, is_nested)
            }
            _ => Err("a CPU has no such threads".into()),
        };
        let private = verdict.unwrap_or_else(|reason| {
            self.notes.fall_back(&mut settled, reason);
            Vec::new()
        });
        let is_concurrent = matches!(settled.kind, LoopKind::Parallel | LoopKind::Vectorized);
        settled.body = with_stack(|| self.stmt(&marked.body, is_nested || is_concurrent));
        // The proof took these to be private to an iteration, so they are made so.
        for shared in private {
            let own = shared.with(|_| {});
            let body = Substitution::new()
                .set_buffer(&shared, own.clone())
                .stmt(&settled.body);
            settled.body = Stmt::seq([StmtKind::Alloc(own).into(), body]);
        }
        settled.into()
    }

    fn check_parallel(&self, marked: &Loop, is_nested: bool) -> Verdict {
        if is_nested {
            return Err("it is inside a parallel or vectorised loop".into());
        }
        if holds_return(&marked.body) {
            return Err("it may return".into());
        }
        if !self.callees_are_serial && marked.body.any_expr(calls_function) {
            return Err("it may call a function that has a parallel loop".into());
        }
        let accesses = self.accesses();
        // A temporary that needs no copies is better shared.
        if accesses.check_race_free_as_allocated(&marked.var).is_ok() {
            return Ok(Vec::new());
        }
        let race_free = accesses.check_kind(&marked.var, marked.kind);
        race_free.map_err(|error| error.message().to_owned())?;
        Ok(self.temporaries(marked).1)
    }

    fn check_vectorized(&self, marked: &Loop) -> Verdict {
        let body = &marked.body;
        if body.any(|stmt| {
            stmt.as_loop()
                .is_some_and(|inner| inner.kind == LoopKind::Vectorized)
        }) {
            return Err("a loop inside it is vectorised".into());
        }
        if holds_return(body) || body.any_expr(calls_function) {
            return Err("it returns or calls a function".into());
        }
        // Its lanes share one pair. `strip_mine` gives each its own, or else the vectoriser refuses the
        // loop.
        if is_selection(marked) {
            return Ok(Vec::new());
        }
        let race_free = self.accesses().check_kind(&marked.var, marked.kind);
        race_free.map_err(|error| error.message().to_owned())?;
        // Even if only one lane has terms, they would be summed apart from what came before.
        if self.func.is_strict() && !running_sums(&marked.clone().into()).is_empty() {
            return Err("it would reorder a sum in a strict function".into());
        }
        let (own, private) = self.temporaries(marked);
        match own
            .iter()
            .chain(&private)
            .find(|buffer| !fits_in_each_lane(buffer))
        {
            Some(large) => Err(format!("each lane would need all of `{}`", large.name)),
            None => Ok(private),
        }
    }

    /// The buffers that a loop allocates, and the others that the race check takes to be private.
    fn temporaries(&self, marked: &Loop) -> (Vec<Buffer>, Vec<Buffer>) {
        let own = Vec::from_iter(marked.body.allocated_buffers());
        let accesses = self.accesses();
        let mut seen: FxHashSet<&Buffer> = self.func.buffers().chain(&own).collect();
        let written = accesses
            .inside(&marked.var)
            .filter(|access| access.is_write);
        let private = written
            .map(|access| &access.buffer)
            .filter(|buffer| seen.insert(buffer) && accesses.is_private(buffer, &marked.var));
        let private = private.cloned().collect();
        (own, private)
    }
}

fn fits_in_each_lane(buffer: &Buffer) -> bool {
    let shape = buffer.const_shape().filter(|_| buffer.strides.is_empty());
    let elements = shape.and_then(|shape| shape.into_iter().try_fold(1, i64::checked_mul));
    elements.is_some_and(|elements| elements <= LANE_PRIVATE_ELEMENTS)
}

fn calls_function(expr: &Expr) -> bool {
    expr.as_call()
        .is_some_and(|call| !matches!(call.callee, Callee::Builtin(_)))
}
