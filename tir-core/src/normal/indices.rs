//! Turns integer data into index arithmetic where it is a position, and folds what is then known.
//!
//! ```text
//! let row = (i as u32) * 8;   assert!(row < 64);   y[(row + 1) as usize] = …   =>   y[i * 8 + 1] = …
//! if i > 0 { i - 1 } else { 0 }                                                =>   (i - 1).max(0)
//! ```
//!
//! Dependence tests and vectors need indices that are exact. Data wraps, so it becomes an index only where
//! the analyzer's bounds show that it does not. The one exception is the language's own: modest sums and
//! products of sizes and loop variables do not wrap in a subscript.

use rustc_hash::FxHashMap;

use super::conditions::{choose, negated};
use super::effects::{as_choice, cannot_fail, is_total};
use super::exact::{as_extremum, as_index, as_polynomial, is_small};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::keeping_failures;
use crate::ir::{
    Arg, BinaryOp, Block, Buffer, Expr, ExprKind, Load, Loop, Range, Rewriter, Scalar, Stmt,
    StmtKind, Store, Substitution, UnaryOp, Var, VarKind, evaluate,
};
use crate::stack::with_stack;
use crate::updated;

/// The bounds of a larger value from memory are slow to find, and seldom say more than its type.
const BOUNDED_NODES: usize = 32;

pub(super) fn make_indices_exact(stmt: &Stmt, facts: &Analyzer) -> Stmt {
    let mut indexer = Indexer {
        facts: facts.clone(),
        aliases: FxHashMap::default(),
        reshaped: None,
        steps: Vec::new(),
    };
    let stmt = indexer.stmt(stmt);
    (indexer.reshaped).map_or_else(|| stmt.clone(), |mut buffers| buffers.stmt(&stmt))
}

struct Indexer {
    facts: Analyzer,
    /// The index arithmetic that each name stands for. That of a data variable may wrap.
    aliases: FxHashMap<Var, Expr>,
    /// Replaces the buffers whose shapes have changed, if any has.
    reshaped: Option<Substitution>,
    /// The loops of a reduction that may be empty. Its `init` is found even then, so only its body may
    /// rely on their ranges.
    steps: Vec<(Var, Range)>,
}

impl Indexer {
    fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.facts.mark();
        let result = with_stack(|| inside(self));
        self.facts.rewind(mark);
        result
    }

    fn assuming<T>(&mut self, condition: &Expr, inside: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            this.facts.assume(condition);
            inside(this)
        })
    }

    /// Whether index arithmetic has a name to replace, or constants to fold.
    fn is_untidy(&self, index: &Expr) -> bool {
        index.any(|node| match node.kind() {
            ExprKind::Var(var) => self.aliases.contains_key(var),
            ExprKind::Binary(op, a, b) => matches!(
                (op, a.as_int(), b.as_int()),
                (_, Some(_), Some(_)) | (BinaryOp::Add | BinaryOp::Mul, Some(0), _)
            ),
            _ => false,
        })
    }

    /// An integer in a place where index arithmetic is exact. `accept` has a last say on data.
    fn position(&mut self, old: &Expr, accept: fn(&Expr, &mut Analyzer) -> Option<Expr>) -> Expr {
        if old.is_index() {
            if !self.is_untidy(old) {
                return old.clone();
            }
            let named = old.replace(&mut |node| self.aliases.get(node.as_var()?).cloned());
            let new = keeping_failures(&named, self.facts.simplify_index(&named), &self.facts);
            // Constants that overflow are for lowering to report, in the user's terms.
            return if is_small(&new) { new } else { old.clone() };
        }
        let data = self.expr(old);
        let index = accept(&data, &mut self.facts);
        index.unwrap_or_else(|| if data.is_index() { old.clone() } else { data })
    }

    fn subscripts(&mut self, indices: &[Expr]) -> Vec<Expr> {
        let accept = |data: &Expr, facts: &mut Analyzer| {
            as_index(data, facts).or_else(|| as_polynomial(data, facts))
        };
        indices.iter().map(|it| self.position(it, accept)).collect()
    }

    /// A [position](Self::position) that keeps its type.
    fn bound(&mut self, old: &Expr) -> Expr {
        let new = self.position(old, as_index);
        let new = self.without_idle_limits(&new);
        if new.scalar() == old.scalar() {
            return new;
        }
        let narrow = self.facts.linear(&new).to_expr(old.dtype());
        let is_equal = narrow.is_index() && self.facts.linear(&narrow) == self.facts.linear(&new);
        if is_equal && narrow.scalar() == old.scalar() {
            narrow
        } else {
            old.clone()
        }
    }

    /// Drops the side of a minimum or a maximum that never wins, as `zip` and `skip` leave them.
    fn without_idle_limits(&self, bound: &Expr) -> Expr {
        let ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) = bound.kind() else {
            return bound.clone();
        };
        if !bound.is_index() || !is_small(bound) || !is_total(bound, &self.facts) {
            return bound.clone();
        }
        let (a, b) = (self.without_idle_limits(a), self.without_idle_limits(b));
        let wins = |a: &Expr, b: &Expr| match op {
            BinaryOp::Min => self.facts.can_prove_le(a, b),
            _ => self.facts.can_prove_le(b, a),
        };
        if wins(&a, &b) {
            a
        } else if wins(&b, &a) {
            b
        } else {
            Some(Expr::binary(*op, a, b))
                .filter(|new| new != bound)
                .unwrap_or_else(|| bound.clone())
        }
    }

    fn comparison(&mut self, old: &Expr, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        let new = if a.is_index() && b.is_index() {
            Expr::combine(op, self.position(a, as_index), self.position(b, as_index))
        } else {
            let (a, b) = (self.expr(a), self.expr(b));
            let data = Expr::binary(op, a.clone(), b.clone());
            match self.exact_comparison(op, &a, &b) {
                _ if a.as_number().is_some() && b.as_number().is_some() => return folded(data),
                Some(exact) => exact,
                None if a.is_index() && b.is_index() => return old.clone(),
                None => return data,
            }
        };
        let new = self.as_bound(new);
        let is_constant = a.as_int().is_some() && b.as_int().is_some();
        if new == *old && !is_constant {
            new
        } else {
            self.decided(new)
        }
    }

    /// `a != b` as `a > b` or `a < b`, if that is the only way for them to differ. A loop can be cut at a bound.
    fn as_bound(&self, test: Expr) -> Expr {
        let ExprKind::Binary(BinaryOp::Ne, a, b) = test.kind() else {
            return test;
        };
        let is_at_most =
            |a: &Expr, b: &Expr| a.is_index() && b.is_index() && self.facts.can_prove_le(a, b);
        if is_at_most(b, a) {
            a.gt(b)
        } else if is_at_most(a, b) {
            a.lt(b)
        } else {
            test
        }
    }

    fn exact_comparison(&mut self, op: BinaryOp, a: &Expr, b: &Expr) -> Option<Expr> {
        let limit = as_index(b, &mut self.facts)?;
        if let Some(value) = as_index(a, &mut self.facts) {
            return Some(Expr::binary(op, value, limit));
        }
        // One unsigned comparison tests both ends of a range.
        let ExprKind::Cast(signed) = a.kind() else {
            return None;
        };
        if (a.scalar(), signed.scalar()) != (Scalar::U64, Scalar::I64) {
            return None;
        }
        let value = as_index(signed, &mut self.facts)?;
        let upper = Expr::binary(op, value.clone(), limit);
        match op {
            BinaryOp::Lt | BinaryOp::Le => Some(value.ge(0).and(upper)),
            BinaryOp::Gt | BinaryOp::Ge => Some(value.lt(0).or(upper)),
            _ => Some(upper),
        }
    }

    fn decided(&mut self, condition: Expr) -> Expr {
        match condition.reads_memory() || !is_total(&condition, &self.facts) {
            false if self.facts.can_prove(&condition) => true.into(),
            false if self.facts.can_prove(&!&condition) => false.into(),
            _ => condition,
        }
    }

    /// Rewrites an operand that is evaluated only where `condition` holds.
    fn operand_under(&mut self, condition: &Expr, operand: &Expr) -> Expr {
        match condition.reads_memory() && condition.conjuncts().iter().all(Expr::reads_memory) {
            true => self.expr(operand),
            false => self.assuming(condition, |this| this.expr(operand)),
        }
    }

    fn choice(&mut self, old: &Expr, (condition, a, b): (&Expr, &Expr, &Expr)) -> Expr {
        let condition = self.expr(condition);
        if let Some(holds) = condition.as_bool().filter(|_| !old.has_call()) {
            return self.expr(if holds { a } else { b });
        }
        let a = self.operand_under(&condition, a);
        let b = self.operand_under(&!&condition, b);
        as_extremum(&condition, &a, &b, &mut self.facts).unwrap_or_else(|| match old.is_lazy() {
            true => choose(condition, a, b),
            false => Expr::select(condition, a, b),
        })
    }

    fn logical(&mut self, op: BinaryOp, a: &Expr, b: &Expr) -> Expr {
        let (a, neutral) = (self.expr(a), op == BinaryOp::And);
        match a.as_bool() {
            Some(holds) if holds == neutral => return self.expr(b),
            Some(_) => return a,
            None => {}
        }
        let b = self.operand_under(&if neutral { a.clone() } else { !&a }, b);
        match b.as_bool() {
            Some(holds) if holds == neutral => a,
            Some(_) if cannot_fail(&a) => b,
            _ => Expr::binary(op, a, b),
        }
    }

    /// Notes what `var` stands for, and gives its new value.
    fn define(&mut self, var: &Var, old: &Expr) -> Expr {
        self.aliases.remove(var);
        let is_exact = var.kind() == VarKind::Index;
        let value = if is_exact {
            self.bound(old)
        } else {
            self.expr(old)
        };
        if value.reads_memory() && value.nodes() > BOUNDED_NODES {
            return value;
        }
        if !var.dtype().scalar.is_int() {
            self.facts.bind_value(var, &value);
            return value;
        }
        let is_free = value.is_index() && is_small(&value) && is_total(&value, &self.facts);
        let index = match is_exact {
            true => is_free.then(|| value.clone()),
            false => as_index(&value, &mut self.facts),
        };
        match &index {
            None if is_exact => self.bind_bounds(var, &value),
            _ => self.facts.bind_value(var, index.as_ref().unwrap_or(&value)),
        }
        // Narrow data keeps its name outside positions, where 64 bits would only be slower.
        let is_wide = is_exact || var.dtype() == Scalar::I64;
        let alias = match index {
            Some(index) if is_wide || index.as_int().is_some() => Some(index),
            _ => (is_wide && is_free || value.as_int().is_some()).then(|| value.clone()),
        };
        self.aliases.extend(alias.map(|alias| (var.clone(), alias)));
        value
    }

    /// Tells the analyzer that `var` equals `value`, without having it put one for the other.
    fn bind_bounds(&mut self, var: &Var, value: &Expr) {
        if value.is_index() {
            return self.facts.assume(&var.expr().equals(value));
        }
        let bounds = self.facts.const_bounds(value);
        let ends = [
            bounds.min.map(|min| var.expr().ge(min)),
            bounds.max.map(|max| var.expr().le(max)),
        ];
        self.facts.assume_all(ends.iter().flatten());
    }

    fn repeat(&mut self, stmt: &Stmt, old: &Loop) -> Stmt {
        let range = self.range(&old.range);
        // The `init` of a block tells its loops apart, and runs even if they do not.
        let is_plain = || !old.body.holds_block() && range.min.scalar() == old.var.dtype().scalar;
        match range.extent.as_int() {
            Some(..=0) if is_plain() && cannot_fail(&range.min) => return Stmt::empty(),
            Some(1) if is_plain() => {
                let once = Stmt::seq([Stmt::bind(old.var.clone(), range.min), old.body.clone()]);
                return with_stack(|| self.stmt(&once));
            }
            _ => {}
        }
        let reduces = |block: &Block| block.reduce_axes().any(|it| it.value.uses_var(&old.var));
        let is_idle_step = old.body.holds_block()
            && !self.facts.const_bounds(&range.extent).at_least(1)
            && old.body.any(|it| it.as_block().is_some_and(reduces));
        let depth = self.steps.len();
        let body = self.scoped(|this| {
            match is_idle_step || depth > 0 {
                true => this.steps.push((old.var.clone(), range.clone())),
                false => this.facts.bind_range(&old.var, &range),
            }
            this.stmt(&old.body)
        });
        self.steps.truncate(depth);
        match range == old.range && body.same(&old.body) {
            true => stmt.clone(),
            false => updated!(Loop {
                range,
                body,
                ..old.clone()
            })
            .into(),
        }
    }

    fn branch(&mut self, stmt: &Stmt, old: &Expr, then: &Stmt, otherwise: Option<&Stmt>) -> Stmt {
        let condition = self.expr(old);
        if let Some(holds) = condition.as_bool() {
            let taken = if holds { Some(then) } else { otherwise };
            return taken.map_or_else(Stmt::empty, |arm| with_stack(|| self.stmt(arm)));
        }
        let mut taken = [condition.clone(), !&condition].into_iter();
        let stmt = stmt.map_children(|arm| {
            let holds = taken.next().unwrap_or_else(|| true.into());
            self.assuming(&holds, |this| this.stmt(arm))
        });
        stmt.map_own_exprs(|_| condition.clone())
    }

    fn block(&mut self, stmt: &Stmt, old: &Block) -> Stmt {
        let mut new = old.clone();
        new.predicate = old.predicate.as_ref().map(|it| self.expr(it));
        let mut steps = Vec::new();
        if self.steps.is_empty() {
            self.facts.assume_all(&new.predicate);
        }
        for axis in &mut new.axes {
            (axis.value, axis.domain) = (self.bound(&axis.value), self.range(&axis.domain));
            if self.steps.is_empty() {
                self.bind_bounds(&axis.var, &axis.value);
            }
        }
        if !self.steps.is_empty() && !old.body.holds_block() {
            steps = std::mem::take(&mut self.steps);
            steps
                .iter()
                .for_each(|(var, range)| self.facts.bind_range(var, range));
            self.facts.assume_all(&new.predicate);
            new.axes
                .iter()
                .for_each(|axis| self.bind_bounds(&axis.var, &axis.value));
        }
        old.allocs
            .iter()
            .for_each(|it| drop(self.define_buffer(it)));
        new.body = self.stmt(&old.body);
        self.steps.append(&mut steps);
        // An `init` also runs when a loop around it does not.
        let facts = std::mem::take(&mut self.facts);
        new.init = old.init.as_ref().map(|init| self.stmt(init));
        self.facts = facts;
        let is_same = (&new.predicate, &new.axes) == (&old.predicate, &old.axes)
            && new.body.same(&old.body)
            && new
                .init
                .iter()
                .zip(&old.init)
                .all(|(new, old)| new.same(old));
        if is_same { stmt.clone() } else { new.into() }
    }
}

/// The value of an operation on integer constants, unless it fails.
fn folded(expr: Expr) -> Expr {
    let is_exact = |it: &Expr| it.scalar().int_range().is_some();
    let is_constant = |it: &&Expr| is_exact(it) && it.as_number().is_some();
    if !is_exact(&expr) || expr.reads_memory() || !expr.operands().iter().all(is_constant) {
        return expr;
    }
    evaluate(&expr, &|_| None).map_or(expr, Expr::from)
}

impl Rewriter for Indexer {
    /// A value as data. It may come back as index arithmetic, which wraps there too.
    fn expr(&mut self, old: &Expr) -> Expr {
        let new = old.descend(|| match old.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) => old.clone(),
            ExprKind::Var(var) => self.aliases.get(var).unwrap_or(old).cast(old.scalar()),
            _ if old.is_index() && !self.is_untidy(old) => old.clone(),
            ExprKind::Load(load) => {
                Load::new(&load.buffer, self.subscripts(&load.indices), None).into()
            }
            ExprKind::Binary(op, a, b) if op.is_comparison() && a.scalar().is_int() => {
                self.comparison(old, *op, a, b)
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => self.logical(*op, a, b),
            ExprKind::Unary(UnaryOp::Not, operand) if old.scalar() == Scalar::Bool => {
                negated(&self.expr(operand))
            }
            ExprKind::Let(var, value, body) => self.scoped(|this| {
                let (value, body) = (this.define(var, value), this.expr(body));
                match body.uses_var(var) || !is_total(&value, &this.facts) {
                    true => Expr::let_in(var.clone(), value, body),
                    false => body,
                }
            }),
            ExprKind::Call(call) => {
                let args = call.args.iter().map(|arg| match arg {
                    Arg::Buffer(region) => Arg::Buffer(self.region(region)),
                    // The callee may take it as an index.
                    Arg::Value(value) => Arg::Value(match self.expr(value) {
                        new if new.is_index() => value.clone(),
                        new => new,
                    }),
                    other => other.clone(),
                });
                Expr::call(call.callee.clone(), args.collect(), old.dtype())
            }
            _ if let Some(choice) = as_choice(old) => self.choice(old, choice),
            _ => match folded(self.walk_expr(old)) {
                new if new.is_index() && cannot_fail(&new) => self.facts.simplify(&new),
                new => new,
            },
        });
        if new == *old {
            old.clone()
        } else {
            new.at_line(old.line())
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Let(var, value) => stmt.map_own_exprs(|_| self.define(var, value)),
            StmtKind::Assert(check) => {
                let condition = self.expr(&check.cond);
                if self.decided(condition.clone()).as_bool() == Some(true) {
                    return Stmt::empty();
                }
                let stmt = stmt.map_own_exprs(|expr| self.expr(expr));
                self.facts.assume(&condition);
                stmt
            }
            StmtKind::Store(old) => {
                let new = updated!(Store {
                    value: self.expr(&old.value),
                    indices: self.subscripts(&old.indices),
                    ..old.clone()
                });
                if new == *old {
                    stmt.clone()
                } else {
                    new.into()
                }
            }
            StmtKind::For(old) => self.repeat(stmt, old),
            StmtKind::If(condition, then, otherwise) => {
                self.branch(stmt, condition, then, otherwise.as_ref())
            }
            StmtKind::Block(old) => self.scoped(|this| this.block(stmt, old)),
            StmtKind::While(..) => self.scoped(|this| this.walk_stmt(stmt)),
            _ => self.walk_stmt(stmt),
        }
    }

    fn range(&mut self, range: &Range) -> Range {
        Range::new(self.bound(&range.min), self.bound(&range.extent))
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        let shape: Vec<Expr> = buffer.shape.iter().map(|it| self.bound(it)).collect();
        // A negative dimension is an error only if it is reached.
        if shape != buffer.shape && !shape.iter().any(|it| it.as_int().is_some_and(|it| it < 0)) {
            let new = buffer.with(|info| info.shape = shape);
            self.reshaped
                .get_or_insert_default()
                .set_buffer(buffer, new);
        }
        buffer.clone()
    }
}
