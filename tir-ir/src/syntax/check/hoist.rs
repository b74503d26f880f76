//! Giving each reduction within a formula a stage of its own.
//!
//! ```text
//! y[i] = x[i] / (sum over k of x[k])   =>   y_sum = sum over k of x[k];
//!                                           y[i] = x[i] / y_sum;
//! ```
//!
//! A term takes along the `let`s and the conditions that were around it, so that it is not evaluated
//! where the formula would have skipped it.

use rustc_hash::FxHashMap;

use super::reduce::Pending;
use super::view::View;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Range, Stmt, Var};
use crate::syntax::accumulate::{marked, unmarked};
use crate::syntax::names::{Names, Verbatim};
use crate::syntax::stage::{Fold, Loops, from_zero, length_of_loop, over_nothing, stage};

/// What lies between the top of a formula and a reduction in it.
enum Context {
    Let(Var, Expr),
    /// The reduction is evaluated only where this holds.
    Guard(Expr),
}

/// Splits one formula into stages.
pub(super) struct Hoister<'a> {
    reductions: &'a FxHashMap<Expr, Pending>,
    names: &'a mut Names<Verbatim>,
    subject: &'a str,
    /// Whatever the formula defines has a greater id.
    start: u64,
    /// The formula's own loops, then those of the reductions around the current point.
    loops: Loops,
    context: Vec<Context>,
    temporaries: Vec<Buffer>,
    stages: Vec<Stmt>,
    is_possible: bool,
}

impl<'a> Hoister<'a> {
    pub(super) fn new(
        reductions: &'a FxHashMap<Expr, Pending>,
        names: &'a mut Names<Verbatim>,
        subject: &'a str,
        start: u64,
        loops: Loops,
    ) -> Self {
        Self {
            reductions,
            names,
            subject,
            start,
            loops,
            context: Vec::new(),
            temporaries: Vec::new(),
            stages: Vec::new(),
            is_possible: true,
        }
    }

    /// The temporaries and stages that set `target` to `value` at each point of the loops. None
    /// if the loops of a reduction vary from point to point.
    pub(super) fn stages(
        mut self,
        target: &View,
        value: &Expr,
        reads_target: bool,
    ) -> Option<(Vec<Buffer>, Vec<Stmt>)> {
        let (name, loops) = (self.names.claim(self.subject), self.loops.clone());
        let element = target.element(loops.iter().map(|(var, _)| var)).indices();
        let last = match self.pending(value) {
            // Accumulating in the target would change what the terms read.
            Some(Pending { reduction, .. }) if !reads_target => {
                let reduction = self.detached(reduction);
                self.accumulate(&name, &reduction, &loops, (&target.buffer, &element))
            }
            _ => {
                let store = target.buffer.store(element, self.extract(value));
                stage(&name, &loops, &[], None, store)
            }
        };
        self.stages.push(last);
        self.is_possible.then_some((self.temporaries, self.stages))
    }

    fn pending(&self, expr: &Expr) -> Option<&'a Pending> {
        expr.as_var().and_then(|_| self.reductions.get(expr))
    }

    /// `expr` with each reduction replaced by a load of its result.
    fn extract(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            _ if let Some(pending) = self.pending(expr) => self.hoist(pending),
            ExprKind::Let(var, value, body) => {
                let value = self.extract(value);
                Expr::let_in(
                    var.clone(),
                    value.clone(),
                    self.within(Context::Let(var.clone(), value), body),
                )
            }
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.extract(condition);
                let then = self.within(Context::Guard(condition.clone()), then);
                Expr::if_else(
                    condition.clone(),
                    then,
                    self.within(Context::Guard(!condition), otherwise),
                )
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let left = self.extract(left);
                let goes_on = if *op == BinaryOp::And {
                    left.clone()
                } else {
                    !&left
                };
                Expr::binary(*op, left, self.within(Context::Guard(goes_on), right))
            }
            _ => expr.map_children(|child| self.extract(child)),
        })
    }

    fn within(&mut self, context: Context, expr: &Expr) -> Expr {
        self.context.push(context);
        let extracted = self.extract(expr);
        self.context.pop();
        extracted
    }

    /// `reduction` with no others inside it, and needing nothing from around it but the loops.
    fn detached(&mut self, reduction: &Fold) -> Fold {
        let is_guarded = self
            .context
            .iter()
            .any(|context| matches!(context, Context::Guard(_)));
        let may_fail = |node: &Expr| matches!(node.kind(), ExprKind::Binary(op, _, by) if op.is_division() && by.as_int().is_none());
        // The loops of a stage run outside those conditions, so their bounds must not need them.
        let is_fixed = |bound: &Expr| {
            !bound.reads_memory()
                && bound.free_vars().iter().all(|var| var.id() < self.start)
                && !(is_guarded && bound.any(may_fail))
        };
        self.is_possible &= reduction
            .loops
            .iter()
            .all(|(_, range)| is_fixed(&range.min) && is_fixed(&range.extent));

        let start = self.extract(&reduction.start);
        self.loops.extend(reduction.loops.clone());
        let term = self.extract(&reduction.term);
        self.loops
            .truncate(self.loops.len() - reduction.loops.len());
        let unused = over_nothing(reduction.op, term.scalar());
        // A mark stays on the outside of the term.
        let term = match unmarked(&term) {
            Some(term) => marked(&self.in_context(term.clone(), &unused)),
            None => self.in_context(term, &unused),
        };
        Fold {
            term,
            start: self.in_context(start, &unused),
            ..reduction.clone()
        }
    }

    /// `value` where the formula would have evaluated it, and `unused` elsewhere.
    fn in_context(&self, value: Expr, unused: &Expr) -> Expr {
        self.context
            .iter()
            .rev()
            .fold(value, |value, context| match context {
                Context::Let(var, bound) if value.uses_var(var) => {
                    Expr::let_in(var.clone(), bound.clone(), value)
                }
                Context::Guard(holds) if value.depth() > 1 || value.reads_memory() => {
                    Expr::if_else(holds.clone(), value, unused.clone())
                }
                _ => value,
            })
    }

    /// Computes a reduction ahead, for each point of the loops that it depends on.
    fn hoist(
        &mut self,
        Pending {
            reduction, method, ..
        }: &Pending,
    ) -> Expr {
        let reduction = self.detached(reduction);
        let is_used = |(var, _): &&(Var, Range)| {
            reduction.term.uses_var(var) || reduction.start.uses_var(var)
        };
        let loops: Loops = self.loops.iter().filter(is_used).cloned().collect();
        let name = self.names.claim(&format!("{}_{method}", self.subject));
        let buffer = self.temporary(&name, reduction.ty(), &loops);
        let stage = self.accumulate(&name, &reduction, &loops, (&buffer, &from_zero(&loops)));
        self.stages.push(stage);
        buffer.load(from_zero(&loops))
    }

    fn accumulate(
        &mut self,
        name: &str,
        reduction: &Fold,
        loops: &Loops,
        result: (&Buffer, &[Expr]),
    ) -> Stmt {
        let best = reduction
            .position
            .as_ref()
            .map(|_| self.temporary(&format!("{name}_best"), reduction.term.scalar(), loops));
        let at = from_zero(loops);
        let (init, update) =
            reduction.statements(result, best.as_ref().map(|best| (best, &at[..])));
        stage(name, loops, &reduction.loops, Some(init), update)
    }

    fn temporary(&mut self, name: &str, elem: crate::ir::Scalar, loops: &Loops) -> Buffer {
        let buffer = Buffer::scratch(
            name,
            elem,
            loops.iter().map(|(_, range)| length_of_loop(range)),
        );
        self.temporaries.push(buffer.clone());
        buffer
    }
}
