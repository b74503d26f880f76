//! Makes exact the indices that are linear in the loop's variable, though they hold data.
//!
//! ```text
//! p[i * step + k]        =>   p[i + k], if step == 1 and k is small
//! leave unless j + i < n =>   no exit, and strips that end before n - j
//! ```
//!
//! Arithmetic on data wraps, so nothing can be proved of it. But sums and products give the exact result
//! modulo their type's range, and so give it outright where it fits that type. Tests see to that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Step, resolved};
use super::domain::{Domain, simplified};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Load, Scalar, UnaryOp, Var, VarKind};
use crate::lower::context::is_total;
use crate::lower::fold;
use crate::lower::notes::Why;

/// The largest factor and constant of an exact index. With operands and sizes, they cannot overflow.
const LARGEST_FACTOR: u64 = 1 << 12;
const LARGEST_CONSTANT: u64 = 1 << 40;
/// How many operations of an index are looked through.
const INDEX_NODES: usize = 128;

/// What a stride that is data is taken to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strides {
    One,
    Any,
}

/// Says whether it took a stride to be one.
pub(super) fn make_exact(
    body: &mut Body,
    domain: &mut Domain,
    strides: Strides,
) -> Result<bool, Why> {
    let is_plain = |step: &&Step| step.guard.is_empty() && step.is_arithmetic();
    let plain = body.steps.iter().filter(is_plain).filter_map(Step::as_let);
    let mut exact = Exact {
        definitions: plain.map(|(var, it)| (var.clone(), it.clone())).collect(),
        varying: body.varying(),
        domain,
        strides,
        assumes_strides: false,
        may_limit: true,
        budget: 0,
    };
    let (definitions, mut steps) = (body.definitions(), Vec::new());
    for step in body.steps.drain(..) {
        match &step.guard[..] {
            [leaves] if step.is_exit() => {
                exact.split_exit(&fold::not(leaves), &definitions, &mut steps)
            }
            _ => steps.push(step),
        }
    }
    let mut indices = FxHashMap::<Var, Expr>::default();
    for mut step in steps {
        step.map_exprs(|expr| {
            exact.expr(&expr.replace(&mut |it| indices.get(it.as_var()?).cloned()))
        });
        if let Action::Run(stmt) = &mut step.action {
            let moved = stmt.redirected(|buffer, at| Some((buffer.clone(), exact.indices(at))));
            *stmt = moved.at_line(stmt.line());
        }
        let is_open =
            |part: &Expr| !is_exact_comparison(part) || !exact.domain.facts.can_prove(part);
        step.guard.retain(is_open);
        if step.is_exit() && step.guard.is_empty() {
            return Err("it ends in its first iteration".into());
        }
        if let Some((var, value)) = step
            .as_let()
            .filter(|(var, _)| var.kind() == VarKind::Index)
            && step.is_arithmetic()
            && let Some(index) = exact.attempt(true, |exact| exact.value(value))
        {
            indices.insert(var.clone(), index.clone());
            step = Step::bind(var, index);
        }
        body.steps.push(step);
    }
    body.prune();
    Ok(exact.assumes_strides)
}

fn is_exact_comparison(condition: &Expr) -> bool {
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, inner) => is_exact_comparison(inner),
        ExprKind::Binary(op, a, b) => op.is_comparison() && a.is_index() && b.is_index(),
        _ => false,
    }
}

struct Exact<'a> {
    domain: &'a mut Domain,
    /// The `let`s that are only arithmetic.
    definitions: FxHashMap<Var, Expr>,
    /// All that the body defines.
    varying: FxHashSet<Var>,
    strides: Strides,
    assumes_strides: bool,
    /// Whether strips may be kept from the iterations in which a value wraps.
    may_limit: bool,
    budget: usize,
}

impl Exact<'_> {
    /// Adds an exit for each part of `stays` that cannot be a limit instead.
    fn split_exit(
        &mut self,
        stays: &Expr,
        definitions: &FxHashMap<Var, Expr>,
        steps: &mut Vec<Step>,
    ) {
        let value = resolved(stays, definitions);
        match value.kind() {
            ExprKind::Unary(UnaryOp::Not, inner)
                if let ExprKind::Unary(UnaryOp::Not, same) =
                    resolved(inner, definitions).kind()
                    && !same.reads_memory() =>
            {
                self.split_exit(same, definitions, steps)
            }
            ExprKind::Binary(BinaryOp::And | BinaryOp::BitAnd, a, b) if !value.reads_memory() => {
                value.descend(|| [a, b].map(|part| self.split_exit(part, definitions, steps)));
            }
            _ if self.limit(value).is_some() => {}
            _ => {
                // What stays an exit may still have a first part that bounds the rest.
                let inner = match value.kind() {
                    ExprKind::Unary(UnaryOp::Not, inner) => fold::not(resolved(inner, definitions)),
                    _ => value.clone(),
                };
                self.limit(&inner.conjuncts().first().cloned().unwrap_or(inner));
                steps.push(Step {
                    guard: vec![fold::not(stays)],
                    action: Action::Exit,
                })
            }
        }
    }

    /// Keeps strips to the iterations in which `stays` holds.
    fn limit(&mut self, stays: &Expr) -> Option<()> {
        let (comparison, is_negated) = match stays.kind() {
            ExprKind::Unary(UnaryOp::Not, inner) => (inner, true),
            _ => (stays, false),
        };
        self.attempt(true, |exact| {
            let comparison = exact.comparison(comparison)?;
            (exact.domain).require(&if is_negated { !comparison } else { comparison })
        })
    }

    /// Keeps what `change` asks of the domain only if it succeeds.
    fn attempt<T>(
        &mut self,
        may_limit: bool,
        change: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let before = (self.domain.clone(), self.assumes_strides);
        (self.budget, self.may_limit) = (INDEX_NODES, may_limit);
        let changed = change(self);
        if changed.is_none() {
            (*self.domain, self.assumes_strides) = before;
        }
        changed
    }

    fn moves(&self, value: &Expr) -> bool {
        value.uses_var(&self.domain.var) || value.uses_any(&self.varying)
    }

    fn is_settled(&self, index: &Expr) -> bool {
        index.is_index() && !index.uses_any(&self.varying)
    }

    fn expr(&mut self, expr: &Expr) -> Expr {
        use BinaryOp::{Ge, Gt, Le, Lt};
        match expr.kind() {
            _ if expr.is_index() => expr.clone(),
            ExprKind::Load(load) => {
                let indices = self.indices(&load.indices);
                Expr::from(Load::new(&load.buffer, indices, None)).at_line(expr.line())
            }
            ExprKind::Binary(Lt | Le | Gt | Ge, ..)
                if self.moves(expr)
                    && !expr.reads_memory()
                    && let Some(exact) = self.attempt(false, |exact| exact.comparison(expr)) =>
            {
                exact
            }
            _ => expr.map_children(|operand| self.expr(operand)),
        }
    }

    fn indices(&mut self, indices: &[Expr]) -> Vec<Expr> {
        let mut exact = |index: &Expr| match self.is_settled(index) {
            true => None,
            false => self.attempt(true, |exact| exact.value(index)),
        };
        (indices
            .iter()
            .map(|index| exact(index).unwrap_or_else(|| index.clone())))
        .collect()
    }

    fn comparison(&mut self, comparison: &Expr) -> Option<Expr> {
        match comparison.kind() {
            _ if is_exact_comparison(comparison) && !comparison.uses_any(&self.varying) => {
                Some(comparison.clone())
            }
            ExprKind::Binary(op, a, b) if op.is_comparison() => {
                Some(Expr::binary(*op, self.value(a)?, self.value(b)?))
            }
            _ => None,
        }
    }

    /// An index that equals `value` in every strip.
    fn value(&mut self, value: &Expr) -> Option<Expr> {
        let linear = Analyzer::new().linear(&self.congruent(value)?);
        let is_small = linear
            .terms()
            .all(|(_, it)| it.unsigned_abs() <= LARGEST_FACTOR)
            && linear.constant().unsigned_abs() <= LARGEST_CONSTANT;
        let index = is_small.then(|| linear.to_expr(Scalar::I64))?;
        let (least, most) = value.scalar().int_range()?;
        let ends = [
            (least > i64::MIN.into()).then(|| index.ge(least as i64)),
            (most < i64::MAX.into()).then(|| index.le(most as i64)),
        ];
        // A short type is most likely meant to wrap.
        let may_limit =
            self.may_limit && value.scalar().bytes() >= 4 || !index.uses_var(&self.domain.var);
        for fits in ends.iter().flatten() {
            (may_limit || self.domain.facts.can_prove(fits)).then_some(())?;
            self.domain.require(fits)?;
        }
        Some(index)
    }

    /// An index that equals `value` modulo the range of its type.
    fn congruent(&mut self, value: &Expr) -> Option<Expr> {
        use BinaryOp::{Add, Mul, Shl, Sub};
        self.budget = self.budget.checked_sub(1)?;
        Some(match value.kind() {
            _ if !value.scalar().is_int() => return None,
            ExprKind::Int(constant) => (*constant).into(),
            ExprKind::Var(var) if *var == self.domain.var => value.clone(),
            ExprKind::Var(var) if self.varying.contains(var) => {
                self.congruent(&self.definitions.get(var)?.clone())?
            }
            ExprKind::Binary(op @ (Add | Sub), a, b) => {
                Expr::binary(*op, self.congruent(a)?, self.congruent(b)?)
            }
            ExprKind::Unary(UnaryOp::Neg, a) => -self.congruent(a)?,
            ExprKind::Binary(Shl, a, b) if let Some(bits @ 0..8) = b.as_int() => {
                self.congruent(a)? * (1 << bits)
            }
            ExprKind::Binary(Mul, a, b) if b.as_int().is_some() => {
                self.congruent(a)? * b.as_int()?
            }
            ExprKind::Binary(Mul, a, b) if a.as_int().is_some() => {
                self.congruent(b)? * a.as_int()?
            }
            ExprKind::Cast(a)
                if a.scalar().is_int() && a.scalar().bytes() >= value.scalar().bytes() =>
            {
                self.congruent(a)?
            }
            _ if !self.moves(value) => self.operand(value)?,
            ExprKind::Cast(a) => self.value(a)?,
            ExprKind::Binary(Mul, a, b) => {
                let (moving, stride) = if self.moves(a) { (a, b) } else { (b, a) };
                let is_datum =
                    !self.moves(stride) && !stride.is_index() && is_total(stride, &Analyzer::new());
                (is_datum && self.strides == Strides::One && self.may_limit).then_some(())?;
                let moving = self.congruent(moving)?;
                simplified(&moving)
                    .uses_var(&self.domain.var)
                    .then_some(())?;
                self.domain.test(stride.equals(stride.like(1)))?;
                self.assumes_strides = true;
                moving
            }
            _ => return None,
        })
    }

    fn operand(&mut self, value: &Expr) -> Option<Expr> {
        is_total(value, &Analyzer::new()).then_some(())?;
        let is_exact = value.is_index()
            && value.scalar() == Scalar::I64
            && (self.domain.is_modest(value) || self.domain.is_operand(value));
        Some(match is_exact {
            true => value.clone(),
            false => self.domain.operand(value),
        })
    }
}
