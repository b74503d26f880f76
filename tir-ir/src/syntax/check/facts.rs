//! What is known at the current point of a function, and the proofs that the checker needs.

use rustc_hash::FxHashSet;

use super::{Checked, Checker, now};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, Buffer, Expr, ExprKind, Range, Scope, Stmt, StmtKind, UnaryOp, Var,
};
use crate::stack::with_stack;
use crate::syntax::stage::Loops;
use crate::syntax::wrapping::wrapping_value;

/// A loop of this many steps is soon over, even if the first would have been enough.
const FEW_STEPS: i128 = 1 << 20;

/// Most functions need no proof, so these are only noted until one does.
pub(super) enum Fact {
    Within(Var, Range),
    Equals(Var, Expr),
    Holds(Expr),
}

impl Checker<'_, '_> {
    /// Notes that what follows, to the end of its scope, is inside `loops`.
    pub(super) fn enter(&mut self, loops: &Loops) {
        self.loop_start = now();
        for (var, range) in loops {
            self.bounds.bind_range(var, range);
            self.facts.push(Fact::Within(var.clone(), range.clone()));
        }
    }

    /// An analyzer takes index arithmetic as exact, so what may wrap is made data before it is told.
    fn analyzer(&mut self) -> Analyzer {
        let mut analyzer = self
            .on_entry
            .as_ref()
            .map_or_else(Analyzer::new, Analyzer::for_func);
        for fact in &self.facts {
            match fact {
                Fact::Within(var, range) => analyzer.bind_range(var, range),
                Fact::Equals(var, value) => {
                    analyzer.bind_value(var, &wrapping_value(value, &mut self.bounds))
                }
                Fact::Holds(condition) => {
                    analyzer.assume(&wrapping_value(condition, &mut self.bounds))
                }
            }
        }
        analyzer
    }

    /// Whether `condition` is sure to hold here.
    pub(super) fn is_known(&mut self, condition: &Expr) -> bool {
        self.memo.types.is_settled && {
            let facts = self.analyzer();
            self.proves(condition, &facts)
        }
    }

    /// The value that `var` was given, or the range that it runs through.
    pub(super) fn origin_of(&self, var: &Var) -> Option<&Fact> {
        self.facts
            .iter()
            .rev()
            .find(|fact| matches!(fact, Fact::Within(own, _) | Fact::Equals(own, _) if own == var))
    }

    /// Whether each of `loops` has few steps, or is bounded by the size of a buffer: a parameter,
    /// or one that `term` reads.
    pub(super) fn are_short(&mut self, loops: &Loops, term: &Expr) -> bool {
        if !self.memo.types.is_settled {
            return true;
        }
        let params = self.on_entry.iter().flat_map(|func| func.buffers());
        let mut dims: Vec<Expr> = params.flat_map(|buffer| buffer.shape.clone()).collect();
        term.visit(|node| {
            if let Some(load) = node.as_load() {
                dims.extend(load.buffer.shape.iter().cloned());
            }
        });
        loops.iter().all(|(_, Range { extent, .. })| {
            self.grows_with(extent, &dims, &mut FxHashSet::default()) || {
                let facts = self.analyzer();
                dims.iter().any(|dim| facts.can_prove_le(extent, dim))
            }
        })
    }

    /// Whether `value` can be large only where one of `dims` is. `known` holds variables that pass.
    fn grows_with(&self, value: &Expr, dims: &[Expr], known: &mut FxHashSet<Var>) -> bool {
        use BinaryOp::*;
        if self.bounds.of(value).1 <= FEW_STEPS || dims.contains(value) {
            return true;
        }
        if value.as_var().is_some_and(|var| known.contains(var)) {
            return true;
        }
        let mut follows = |part: &Expr| self.grows_with(part, dims, known);
        let is_above = |part: &Expr, least| self.bounds.of(part).0 >= least;
        let passes = value.descend(|| match value.kind() {
            ExprKind::Var(var) => {
                dims.iter().any(|dim| dim.uses_var(var))
                    || match self.origin_of(var) {
                        Some(Fact::Equals(_, value)) => follows(value),
                        Some(Fact::Within(_, range)) => {
                            follows(&range.min) && follows(&range.extent)
                        }
                        _ => false,
                    }
            }
            ExprKind::Cast(from) => {
                (value.scalar().is_signed() || is_above(from, 0)) && follows(from)
            }
            ExprKind::Binary(Min, a, b) => follows(a) || follows(b),
            ExprKind::Binary(Sub, a, b) => {
                follows(a) && (is_above(b, -FEW_STEPS) || b.is_index() && follows(b))
            }
            ExprKind::Binary(Div | FloorDiv | Shr, a, _) => follows(a),
            ExprKind::Binary(Rem | FloorMod, a, b) => follows(b) || is_above(a, 0) && follows(a),
            ExprKind::Binary(Add | Mul | Max, a, b)
            | ExprKind::Select(_, a, b)
            | ExprKind::If(_, a, b) => follows(a) && follows(b),
            _ => false,
        });
        known.extend(value.as_var().filter(|_| passes).cloned());
        passes
    }

    /// Whether `value` could be negative if it were signed: it comes from a subtraction, or from a
    /// variable or a call that may hold one. A parameter and a length cannot.
    pub(super) fn may_go_below_zero(&self, value: &Expr) -> bool {
        let (mut pending, mut seen) = (vec![value.clone()], FxHashSet::default());
        let may_subtract = |node: &Expr| match node.kind() {
            ExprKind::Binary(BinaryOp::Sub, ..)
            | ExprKind::Unary(UnaryOp::Neg, _)
            | ExprKind::Call(_) => true,
            ExprKind::Load(load) => load.buffer.scope == Scope::Local,
            ExprKind::Int(constant) => *constant < 0,
            _ => false,
        };
        while let Some(part) = pending.pop() {
            if self.lengths.contains(&part) {
                continue;
            }
            if part.any(may_subtract) {
                return true;
            }
            for var in part.free_vars() {
                if let Some(Fact::Equals(_, min) | Fact::Within(_, Range { min, .. })) =
                    self.origin_of(&var)
                    && seen.insert(var)
                {
                    pending.push(min.clone());
                }
            }
        }
        false
    }

    /// Whether an `i64` has the same value as a `u64`.
    pub(super) fn is_natural(&mut self, value: &Expr) -> bool {
        let is_natural = self.bounds.of(value).0 >= 0
            || self.memo.types.is_settled && !value.reads_memory() && {
                let is_natural = wrapping_value(value, &mut self.bounds).ge(0);
                self.analyzer().can_prove(&is_natural)
            };
        if is_natural {
            self.rely_on_constants(value);
        }
        is_natural
    }

    /// Whether `value` is far from both limits of a `usize`, so that it acts as an `i64` does.
    pub(super) fn is_index_like(&mut self, value: &Expr) -> bool {
        self.is_natural(value)
            && (self.bounds.is_moderate(value)
                || self.memo.types.is_settled && !value.reads_memory() && {
                    let is_size = wrapping_value(value, &mut self.bounds).le(crate::limits::SIZE);
                    self.analyzer().can_prove(&is_size)
                })
    }

    /// Whether `stmts` and then `value`, at any point of `loops`, can neither fail nor change what
    /// was defined before `start`.
    pub(super) fn is_harmless(
        &mut self,
        loops: &Loops,
        stmts: &[Stmt],
        value: &Expr,
        start: u64,
    ) -> bool {
        // The first run only gathers types, and its code is thrown away.
        if !self.memo.types.is_settled {
            return true;
        }
        let mut facts = self.analyzer();
        loops
            .iter()
            .for_each(|(var, range)| facts.bind_range(var, range));
        !stmts.iter().any(|stmt| has_effects(stmt, start))
            && stmts.iter().all(|stmt| self.always_runs(stmt, &mut facts))
            && self.always_evaluates(value, &mut facts)
    }

    /// Whether evaluating `value` here is not proved to succeed.
    pub(super) fn may_fail(&mut self, value: &Expr) -> bool {
        let is_doubtful = |node: &Expr| {
            node.as_load().is_some_and(|load| !load.indices.is_empty())
                || node.doubtful_divisor().is_some()
                || node.as_var().is_some() && self.reductions.contains_key(node)
        };
        (value.has_call() || value.any(is_doubtful))
            && !self.is_harmless(&Loops::new(), &[], value, now())
    }

    /// The statements that `evaluate` would emit, and an id below all that they define. Nothing is kept.
    pub(super) fn rehearse(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<(Vec<Stmt>, u64)> {
        let (start, names) = (now(), self.block_names.mark());
        let (stmts, ()) = self.capture(evaluate)?;
        self.block_names.release(names);
        Ok((stmts, start))
    }

    /// Whether the statements that `evaluate` emits have effects.
    pub(super) fn would_have_effects(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<bool> {
        let (stmts, start) = self.rehearse(evaluate)?;
        Ok(stmts.iter().any(|stmt| has_effects(stmt, start)))
    }

    /// Whether the statements that `evaluate` emits have effects or may fail.
    pub(super) fn would_risk_failing(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<bool> {
        let (stmts, start) = self.rehearse(evaluate)?;
        Ok(!self.is_harmless(&Loops::new(), &stmts, &true.into(), start))
    }

    fn always_runs(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> bool {
        let mark = facts.mark();
        let runs = with_stack(|| match stmt.kind() {
            StmtKind::Seq(stmts) => stmts.iter().all(|stmt| self.always_runs(stmt, facts)),
            StmtKind::Alloc(buffer) => buffer.shape.iter().all(|dim| dim.as_int().is_some()),
            StmtKind::Let(_, value) => self.always_evaluates(value, facts),
            StmtKind::Assert(check) => self.proves(&check.cond, facts),
            StmtKind::Store(store) => {
                self.always_evaluates(&store.value, facts)
                    && self.is_inside(&store.buffer, &store.indices, facts)
            }
            StmtKind::If(condition, then, otherwise) => {
                let arms = [
                    (condition.clone(), Some(then)),
                    (!condition, otherwise.as_ref()),
                ];
                self.always_evaluates(condition, facts)
                    && arms.into_iter().all(|(holds, arm)| {
                        facts.scoped(|facts| {
                            facts.assume(&wrapping_value(&holds, &mut self.bounds));
                            arm.is_none_or(|arm| self.always_runs(arm, facts))
                        })
                    })
            }
            StmtKind::For(inner) => {
                self.always_enters(&inner.var, &inner.range, facts)
                    && self.always_runs(&inner.body, facts)
            }
            StmtKind::Block(block) if block.matches.is_empty() && block.allocs.is_empty() => {
                for axis in &block.axes {
                    self.bounds.bind_value(&axis.var, &axis.value);
                    facts.bind_value(&axis.var, &axis.value);
                }
                block
                    .init
                    .iter()
                    .chain([&block.body])
                    .all(|part| self.always_runs(part, facts))
            }
            _ => false,
        });
        facts.rewind(mark);
        if let StmtKind::Let(var, value) = stmt.kind() {
            facts.bind_value(var, &wrapping_value(value, &mut self.bounds));
        }
        runs
    }

    fn always_enters(&mut self, var: &Var, range: &Range, facts: &mut Analyzer) -> bool {
        let enters =
            self.always_evaluates(&range.min, facts) && self.always_evaluates(&range.extent, facts);
        self.bounds.bind_range(var, range);
        facts.bind_range(var, range);
        enters
    }

    fn always_evaluates(&mut self, expr: &Expr, facts: &mut Analyzer) -> bool {
        expr.descend(|| match expr.kind() {
            // It stands for a reduction that waits for a stage of its own.
            ExprKind::Var(_) if let Some(pending) = self.reductions.get(expr).cloned() => facts
                .scoped(|facts| {
                    let inner = pending.reduction;
                    self.always_evaluates(&inner.start, facts)
                        && inner
                            .loops
                            .iter()
                            .all(|(var, range)| self.always_enters(var, range, facts))
                        && self.always_evaluates(&inner.term, facts)
                }),
            ExprKind::Call(_) | ExprKind::RawLoad(..) => false,
            ExprKind::Load(load) => self.is_inside(&load.buffer, &load.indices, facts),
            ExprKind::Let(var, value, body) => {
                self.always_evaluates(value, facts)
                    && facts.scoped(|facts| {
                        facts.bind_value(var, &wrapping_value(value, &mut self.bounds));
                        self.always_evaluates(body, facts)
                    })
            }
            ExprKind::If(condition, then, otherwise) => {
                self.always_evaluates(condition, facts)
                    && self.evaluates_where(condition, then, facts)
                    && self.evaluates_where(&!condition, otherwise, facts)
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let goes_on = if *op == BinaryOp::And {
                    left.clone()
                } else {
                    !left
                };
                self.always_evaluates(left, facts) && self.evaluates_where(&goes_on, right, facts)
            }
            ExprKind::Binary(op, _, by)
                if op.is_division()
                    && !by.scalar().is_float()
                    && by.as_int().is_none_or(|by| by == 0)
                    && !self.proves(&by.not_equals(by.like(0)), facts) =>
            {
                false
            }
            kind => {
                let mut all = true;
                kind.for_each_child(|child| all = all && self.always_evaluates(child, facts));
                all
            }
        })
    }

    fn evaluates_where(&mut self, condition: &Expr, expr: &Expr, facts: &mut Analyzer) -> bool {
        facts.scoped(|facts| {
            facts.assume(&wrapping_value(condition, &mut self.bounds));
            self.always_evaluates(expr, facts)
        })
    }

    fn is_inside(&mut self, buffer: &Buffer, indices: &[Expr], facts: &mut Analyzer) -> bool {
        indices.iter().zip(&buffer.shape).all(|(index, dim)| {
            self.always_evaluates(index, facts)
                && facts.can_prove_le(&0.into(), index)
                && facts.can_prove_lt(index, dim)
        })
    }

    fn proves(&mut self, condition: &Expr, facts: &Analyzer) -> bool {
        facts.can_prove(&wrapping_value(condition, &mut self.bounds))
    }
}

/// Whether `stmt` may write to something that was defined before `start`.
fn has_effects(stmt: &Stmt, start: u64) -> bool {
    let lends_memory = |expr: &Expr| match expr.kind() {
        ExprKind::Call(call) => call.args.iter().any(|arg| matches!(arg, Arg::Buffer(_))),
        _ => false,
    };
    stmt.any_expr(lends_memory)
        || stmt.any(|stmt| match stmt.kind() {
            StmtKind::Store(store) => store.buffer.id() < start,
            kind => matches!(kind, StmtKind::RawStore(..)),
        })
}
