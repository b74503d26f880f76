//! Moves checks out of loops, where the loop fails exactly if the moved check does.
//!
//! ```text
//! for i in 0..n { assert!(i + k < m); a }   =>   if n > 0 { assert!(n - 1 + k < m); }
//!                                                for i in 0..n { a }
//! ```
//!
//! A check that is linear in the loop's variable need only hold at the two ends. It stays behind
//! its guards, and behind a test that the loop is not empty.

use rustc_hash::FxHashSet;

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Assert, Expr, Loop, PrimFunc, Stmt, StmtKind, Var, holds_return};
use crate::lower::context::{self, assuming, excess};
use crate::lower::fold;
use crate::stack::with_stack;

/// The loads that the checks depend on move too, unless `loads_stay`.
pub(crate) fn hoist_checks(func: &PrimFunc, loads_stay: bool) -> PrimFunc {
    func.with_body(hoist(&func.body, loads_stay, &mut context::on_entry(func)))
}

pub(super) fn has_checks(stmt: &Stmt) -> bool {
    stmt.any(|inner| matches!(inner.kind(), StmtKind::Assert(_)))
}

fn hoist(stmt: &Stmt, loads_stay: bool, facts: &mut Analyzer) -> Stmt {
    if !has_checks(stmt) {
        return stmt.clone();
    }
    let stmt = map_within(stmt, facts, &mut |child, facts| {
        hoist(child, loads_stay, facts)
    });
    // A loop that returns may never reach the iteration that would fail.
    let Some(inner) = stmt.as_loop().filter(|_| !holds_return(&stmt)) else {
        return stmt;
    };
    let runs = inner.range.extent.gt(0);
    let mut mover = Mover {
        inner,
        varying: stmt.defined_vars(),
        moves_loads: !loads_stay && !stmt.any_expr(Expr::has_call),
    };
    let (moved, body) = assuming(facts, &runs, |facts| mover.split(&inner.body, true, facts));
    let defines = moved
        .as_slice()
        .iter()
        .any(|moved| matches!(moved.kind(), StmtKind::Let(..)));
    let rest = fold::statement(inner.with_body(body).into());
    if moved.is_empty() || facts.can_prove(&runs) {
        Stmt::seq([moved, rest])
    } else if defines {
        Stmt::when(runs, Stmt::seq([moved, rest]))
    } else {
        Stmt::seq([Stmt::when(runs, moved), rest])
    }
}

struct Mover<'a> {
    inner: &'a Loop,
    /// What the loop defines, and still will.
    varying: FxHashSet<Var>,
    moves_loads: bool,
}

impl Mover<'_> {
    /// What can go before the loop, and what is left. `is_body` says that `stmt` always runs.
    fn split(&mut self, stmt: &Stmt, is_body: bool, facts: &mut Analyzer) -> (Stmt, Stmt) {
        let (mut moved, mut left) = (Vec::new(), Vec::new());
        let mut loads_are_safe = is_body && self.moves_loads && has_checks(stmt);
        for child in stmt.as_slice() {
            let (before, after) = match child.kind() {
                StmtKind::Assert(check) => match self.at_the_ends(check, facts) {
                    Some(ends) => (ends.at_line(child.line()), Stmt::empty()),
                    None => (Stmt::empty(), child.clone()),
                },
                StmtKind::Let(var, value) if loads_are_safe && self.is_constant(value, facts) => {
                    self.varying.remove(var);
                    (child.clone(), Stmt::empty())
                }
                StmtKind::If(guard, then, None) if self.is_invariant(guard, facts) => {
                    let (before, after) = with_stack(|| {
                        assuming(facts, guard, |facts| self.split(then, false, facts))
                    });
                    let guarded = |body| fold::statement(Stmt::when(guard.clone(), body));
                    (guarded(before), guarded(after))
                }
                _ => (Stmt::empty(), child.clone()),
            };
            for done in before.as_slice() {
                if let StmtKind::Assert(check) = done.kind() {
                    facts.assume(&check.cond);
                }
            }
            // A load may rely on any check before it.
            loads_are_safe = loads_are_safe && !has_checks(&after);
            moved.push(before);
            left.push(after);
        }
        (Stmt::seq(moved), Stmt::seq(left))
    }

    fn is_invariant(&self, expr: &Expr, facts: &Analyzer) -> bool {
        !expr.uses_any(&self.varying) && context::is_total(expr, facts)
    }

    /// Whether `value` is the same in every iteration, though it may read memory.
    fn is_constant(&self, value: &Expr, facts: &Analyzer) -> bool {
        // Only a store to the same buffer can change it: what is written overlaps no other buffer, and
        // no load leaves a loop that holds a call.
        let changes = |stmt: &Stmt| match stmt.kind() {
            StmtKind::Store(store) => value.uses_buffer(&store.buffer),
            StmtKind::Alloc(buffer) => value.uses_buffer(buffer),
            _ => false,
        };
        value.scalar().is_int()
            && !value.uses_any(&self.varying)
            && context::divides_safely(value, facts)
            && !(value.reads_memory() && self.inner.body.any(changes))
    }

    fn at_the_ends(&self, check: &Assert, facts: &Analyzer) -> Option<Stmt> {
        let Loop { var, range, .. } = self.inner;
        let last = fold::sub(&range.end(), &1.into());
        let is_movable = |expr: &Expr| {
            let ends = [&range.min, &last];
            ends.into_iter()
                .all(|end| self.is_invariant(&expr.substitute(var, end), facts))
        };
        if !check.values.iter().chain([&check.cond]).all(is_movable) {
            return None;
        }
        let ends = check.cond.conjuncts().into_iter().map(|part| {
            let rise = match part.uses_var(var) {
                true => facts.stride_of(&excess(&part)?, var)?.0,
                false => 0.into(),
            };
            // The excess is linear, so it is greatest at the end that it rises to. With no known sign,
            // both ends are checked.
            let worst = match rise.as_int() {
                Some(..=0) => vec![&range.min],
                Some(_) => vec![&last],
                None => vec![&range.min, &last],
            };
            Some(Stmt::seq(
                worst
                    .into_iter()
                    .map(|end| at(check, &part, var, end, facts)),
            ))
        });
        ends.collect::<Option<Vec<_>>>().map(Stmt::seq)
    }
}

/// The check of `part` in the iteration where `var` is `value`.
fn at(check: &Assert, part: &Expr, var: &Var, value: &Expr, facts: &Analyzer) -> Stmt {
    let cond = facts.simplify(&part.substitute(var, value));
    if facts.can_prove(&cond) {
        return Stmt::empty();
    }
    let values = (check.values.iter()).map(|shown| facts.simplify(&shown.substitute(var, value)));
    Stmt::assert(cond, &check.message, values.collect())
}
