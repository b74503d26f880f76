//! Why a loop has no vectors, and why a nest has no threads.

use super::{Remark, RemarkKind, loops_within, outermost_loops, remark_on, repeats};
use crate::Machine;
use crate::analysis::Accesses;
use crate::cost::{Guesses, Nest, Table};
use crate::ext::*;
use crate::ir::{
    Expr, Loop, LoopKind, PrimFunc, Rewriter, Stmt, StmtKind, Substitution, holds_return,
};
use crate::lower::Why;
use crate::stack::with_stack;

/// The candidates for a function whose marked loops are settled, and which has no checks yet.
pub(in crate::lower) fn serial_loops(func: &PrimFunc, machine: &Machine) -> Vec<Remark> {
    let func = &with_indices_as_written(func);
    let explainer = Explainer {
        func,
        machine,
        accesses: Accesses::of(func),
    };
    let mut remarks = Vec::new();
    func.body.visit(|stmt| {
        let is_vectorized = (stmt.as_loop()).is_some_and(|it| it.kind == LoopKind::Vectorized);
        if repeats(stmt) && !is_vectorized {
            remarks.push(remark_on(stmt, RemarkKind::Scalar, explainer.scalar(stmt)));
        }
    });
    for nest in outermost_loops(&func.body) {
        let guesses = Guesses::of(func);
        if machine.threads == 1 || !nest.any(is_parallel) {
            let why = explainer.not_threaded(nest, guesses);
            remarks.push(remark_on(nest, RemarkKind::NotThreaded, why));
        } else {
            explainer.serial_within(nest, guesses, &mut remarks);
        }
    }
    remarks
}

fn is_parallel(stmt: &Stmt) -> bool {
    (stmt.as_loop()).is_some_and(|it| it.kind == LoopKind::Parallel)
}

/// `func` with the loads back in its indices, so that a race names `y[k[i]]` and not `y[at]`.
fn with_indices_as_written(func: &PrimFunc) -> PrimFunc {
    let mut loads = Substitution::new();
    func.body.visit(|stmt| {
        if let StmtKind::Let(var, value) = stmt.kind()
            && var.name() == "at"
            && value.reads_memory()
            && !value.has_call()
        {
            let value = loads.expr(value);
            loads.set_var(var, value);
        }
    });
    func.with_body(loads.stmt(&func.body))
}

struct Explainer<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    accesses: Accesses,
}

impl Explainer<'_> {
    /// The loop, if all its iterations are sure to run, and their count is known when it starts.
    fn counted<'s>(&self, repeat: &'s Stmt) -> Result<&'s Loop, Why> {
        let Some(inner) = repeat.as_loop() else {
            let why = Why::new(
                "it is a `while` or may `break`, so how often it runs is not known when it starts",
            );
            return Err(why.with_help("where the count is known, write a `for` with no `break`"));
        };
        if holds_return(&inner.body) {
            let help = "keep the result in a variable, and return it after the loop";
            return Err(Why::new("it may return").with_help(help));
        }
        Ok(inner)
    }

    fn scalar(&self, repeat: &Stmt) -> Why {
        let inner = match self.counted(repeat) {
            Ok(inner) => inner,
            Err(why) => return why,
        };
        if inner.body.any_expr(Expr::has_call) {
            return Why::new("it calls a function that is not inlined")
                .with_help("write a recursion as a loop, and mark the caller of a `#[strict]` helper `#[strict]` too");
        }
        let is_looked_up = |stmt: &Stmt| {
            let varies = |index: &Expr| index.reads_memory() && index.uses_var(&inner.var);
            (stmt.as_store()).is_some_and(|store| store.indices.iter().any(varies))
        };
        if inner.body.any(is_looked_up)
            && let Err(race) = self.accesses.check_race_free(&inner.var)
        {
            let help = "where you can, loop over the elements that are written, and look up what each one reads";
            return Why::new(race.message()).with_help(help);
        }
        let Err(race) = self.accesses.check_kind(&inner.var, LoopKind::Vectorized) else {
            return Why::new(
                "its iterations are independent, but the schedule gives it no vectors",
            )
            .with_help("mark it `#[vectorize]`");
        };
        let sums_floats = self.func.is_strict() && crate::analysis::adds_floats(&inner.body);
        Why::new(race.message()).with_help(match sums_floats {
            true => "remove `#[strict]`, if the order of a sum of floats may change",
            false => "vectors need independent iterations: write the results to another buffer, or put a loop over independent rows or channels inside this one",
        })
    }

    fn is_brief(&self, nest: &Stmt, guesses: &Guesses) -> bool {
        Nest::of(nest, guesses).cycles(&[], self.machine) < Table::WORTH_SHARING
    }

    fn is_race_free(&self, inner: &Loop) -> bool {
        self.accesses.check_race_free(&inner.var).is_ok()
    }

    /// Remarks on the long nests that run on one thread beside the parallel ones inside `repeat`.
    fn serial_within(&self, repeat: &Stmt, mut guesses: Guesses, remarks: &mut Vec<Remark>) {
        if is_parallel(repeat) {
            return;
        }
        if let Some(outer) = repeat.as_loop() {
            guesses.enter(&outer.var, &outer.range);
        }
        for nest in loops_within(repeat) {
            if nest.any(is_parallel) {
                with_stack(|| self.serial_within(nest, guesses.clone(), remarks));
            } else if !self.is_brief(nest, &guesses) {
                let why = self.not_threaded(nest, guesses.clone());
                remarks.push(remark_on(nest, RemarkKind::NotThreaded, why));
            }
        }
    }

    fn not_threaded(&self, nest: &Stmt, guesses: Guesses) -> Why {
        if self.is_brief(nest, &guesses) {
            return Why::new("it has too little work to share");
        }
        if self.machine.threads == 1 {
            return Why::new("the target has one thread");
        }
        let why = match self.counted(nest) {
            Ok(outer) => match self.accesses.check_race_free(&outer.var) {
                Ok(()) => {
                    let reason = "its iterations are independent, but the schedule does not share them";
                    return Why::new(reason).with_help("mark it `#[parallel]`");
                }
                Err(race) => Why::new(race.message()).with_help(
                    match self.accesses.check_race_free_but_reductions(&outer.var) {
                        Ok(()) => "use `rfactor` in a schedule, to give each thread its own partial result",
                        Err(_) => "threads need independent iterations: write the results to another buffer, or make several calls at once",
                    },
                ),
            },
            Err(why) => why,
        };
        match self.independent_within(nest, guesses) {
            Some((inner, false)) => why.with_help(format!(
                "mark loop `{}` inside it `#[parallel]`, since its iterations are independent",
                inner.var
            )),
            Some((inner, true)) => Why {
                reason: format!(
                    "{}; and loop `{}` inside it has too little work to share",
                    why.reason, inner.var
                ),
                help: why.help,
            },
            None => why,
        }
    }

    /// An outermost loop inside `repeat` that threads could share, and whether it is brief. One that is
    /// not brief comes first.
    fn independent_within<'s>(
        &self,
        repeat: &'s Stmt,
        mut guesses: Guesses,
    ) -> Option<(&'s Loop, bool)> {
        if let Some(outer) = repeat.as_loop() {
            guesses.enter(&outer.var, &outer.range);
        }
        let found = loops_within(repeat)
            .into_iter()
            .filter_map(|stmt| match stmt.as_loop() {
                Some(inner) if self.is_race_free(inner) => {
                    Some((inner, self.is_brief(stmt, &guesses)))
                }
                _ => with_stack(|| self.independent_within(stmt, guesses.clone())),
            });
        found.min_by_key(|(_, is_brief)| *is_brief)
    }
}
