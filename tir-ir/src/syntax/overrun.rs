//! Finds an access that is out of bounds whatever the sizes are.
//!
//! ```text
//! for x in 0..W { b[x] = a[x + 1]; }   with W >= 1, the loop reaches x = W - 1, and W is outside `a`
//! ```
//!
//! Sound because the access is sure to run: no condition guards it, nothing before it returns, and each
//! loop around it is proved to have a step if no argument is empty. A loop then reaches its first and its
//! last value, so an index that is outside at such a corner fails. One sample of the sizes rules out
//! nearly every corner, which keeps proofs rare.

use rustc_hash::FxHashMap;

use crate::SourceLine;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, PrimFunc, Range, Stmt, StmtKind, Var, VarKind,
    evaluate_index, holds_return,
};
use crate::stack::with_stack;

/// The value of every size in the sample. It has many divisors, as sizes that preconditions accept do.
const SAMPLE: i64 = 240;

/// The most loops whose both ends are tried for one index. The others stay at their last value.
const MOST_LOOPS: usize = 4;

/// The most nodes of a formula that takes a variable's place.
const MOST_NODES: usize = 64;

/// An index that is sure to leave its dimension.
#[derive(Clone)]
pub(super) struct Overrun {
    pub buffer: Buffer,
    pub axis: usize,
    pub index: Expr,
    /// A value that it takes, and whether that is below zero.
    pub reaches: (Expr, bool),
    pub line: Option<SourceLine>,
}

pub(super) fn find(func: &PrimFunc) -> Option<Overrun> {
    let mut search = Search {
        func,
        loops: Vec::new(),
        formulas: FxHashMap::default(),
        line: None,
        facts: None,
    };
    search.stmt(&func.body).err().map(|overrun| *overrun)
}

struct Search<'f> {
    func: &'f PrimFunc,
    loops: Vec<(Var, Range)>,
    /// The `let`s and the axes so far, in terms of sizes and loop variables.
    formulas: FxHashMap<Var, Expr>,
    line: Option<SourceLine>,
    facts: Option<Analyzer>,
}

type Found = Result<(), Box<Overrun>>;

impl Search<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> Found {
        self.line = stmt.line().or(self.line);
        with_stack(|| match stmt.kind() {
            StmtKind::Seq(stmts) => {
                let always_fails = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Assert(check) if check.cond.as_bool() == Some(false));
                let end = stmts
                    .iter()
                    .position(|stmt| always_fails(stmt) || holds_return(stmt));
                stmts
                    .iter()
                    .take(end.map_or(stmts.len(), |end| end + 1))
                    .try_for_each(|stmt| self.stmt(stmt))
            }
            StmtKind::Let(var, value) => self.expr(value).map(|()| self.define(var, value)),
            StmtKind::Store(store) if store.mask.is_none() => {
                self.expr(&store.value)?;
                self.access(&store.buffer, &store.indices, self.line)
            }
            StmtKind::For(inner) if !holds_return(&inner.body) => {
                let range = Range::new(
                    self.plain(&inner.range.min),
                    self.plain(&inner.range.extent),
                );
                self.loops.push((inner.var.clone(), range));
                self.stmt(&inner.body)?;
                self.loops.pop();
                Ok(())
            }
            StmtKind::Block(block) if block.predicate.is_none() => {
                block
                    .axes
                    .iter()
                    .for_each(|axis| self.define(&axis.var, &axis.value));
                self.stmt(&block.body)
            }
            StmtKind::If(value, ..)
            | StmtKind::While(value, _)
            | StmtKind::Eval(value)
            | StmtKind::Return(Some(value)) => self.expr(value),
            StmtKind::Assert(check) => self.expr(&check.cond),
            _ => Ok(()),
        })
    }

    fn expr(&mut self, expr: &Expr) -> Found {
        expr.descend(|| match expr.kind() {
            _ if !expr.reads_memory() => Ok(()),
            ExprKind::If(first, ..)
            | ExprKind::Select(first, ..)
            | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => self.expr(first),
            ExprKind::Let(var, value, body) => {
                self.expr(value)?;
                self.define(var, value);
                self.expr(body)
            }
            ExprKind::Load(load) if load.mask.is_some() => Ok(()),
            ExprKind::Load(load) => {
                self.access(&load.buffer, &load.indices, expr.line().or(self.line))
            }
            kind => {
                let mut found = Ok(());
                kind.for_each_child(|child| {
                    found = std::mem::replace(&mut found, Ok(())).and_then(|()| self.expr(child))
                });
                found
            }
        })
    }

    fn define(&mut self, var: &Var, value: &Expr) {
        if var.kind() == VarKind::Index && var.dtype() == value.dtype() && value.is_index() {
            let formula = self.plain(value);
            if formula.nodes() <= MOST_NODES {
                self.formulas.insert(var.clone(), formula);
            }
        }
    }

    fn plain(&self, expr: &Expr) -> Expr {
        expr.replace(&mut |node| self.formulas.get(node.as_var()?).cloned())
    }

    fn access(&mut self, buffer: &Buffer, indices: &[Expr], line: Option<SourceLine>) -> Found {
        for (axis, (index, dim)) in indices.iter().zip(&buffer.shape).enumerate() {
            self.expr(index)?;
            if index.is_index()
                && index.lanes() == 1
                && index.nodes() <= MOST_NODES
                && let Some(reaches) = self.outside(&self.plain(index), &self.plain(dim))
            {
                let (buffer, index) = (buffer.clone(), index.clone());
                return Err(Overrun {
                    buffer,
                    axis,
                    index,
                    reaches,
                    line,
                }
                .into());
            }
        }
        Ok(())
    }

    /// A value of `index` that is proved to be reached, and to lie outside `0..dim`.
    fn outside(&mut self, index: &Expr, dim: &Expr) -> Option<(Expr, bool)> {
        let moving = (0..self.loops.len())
            .rev()
            .filter(|&at| index.uses_var(&self.loops[at].0));
        let moving: Vec<usize> = moving.take(MOST_LOOPS).collect();
        (0..1_usize << moving.len()).find_map(|corner| {
            let is_first = |at: usize| {
                moving
                    .iter()
                    .zip(0..)
                    .any(|(own, bit)| *own == at && corner >> bit & 1 == 1)
            };
            let is_negative = self.sampled(index, dim, &is_first)?;
            self.proved(index, dim, &is_first, is_negative)
                .map(|value| (value, is_negative))
        })
    }

    /// Whether `index` is below zero rather than too large, if the sample has it outside at this corner.
    fn sampled(&self, index: &Expr, dim: &Expr, is_first: &dyn Fn(usize) -> bool) -> Option<bool> {
        let mut values: Vec<(&Var, i64)> = Vec::new();
        let evaluate = |expr: &Expr, values: &[(&Var, i64)]| {
            let value = |var: &Var| {
                let counter = values
                    .iter()
                    .find(|(own, _)| *own == var)
                    .map(|(_, value)| *value);
                let is_size = self.func.sizes.contains(var)
                    || self
                        .func
                        .params
                        .iter()
                        .any(|param| param.as_scalar() == Some(var));
                let value = counter
                    .or(is_size.then_some(SAMPLE))
                    .filter(|_| var.kind() == VarKind::Index)?;
                Some(crate::ir::Number::from(value).cast(var.dtype().scalar))
            };
            evaluate_index(expr, &value)
                .ok()
                .filter(|_| expr.is_index())
        };
        for (at, (var, range)) in self.loops.iter().enumerate() {
            let (min, extent) = (
                evaluate(&range.min, &values)?,
                evaluate(&range.extent, &values)?,
            );
            let steps = if is_first(at) {
                0
            } else {
                extent.checked_sub(1)?
            };
            values.push((var, min.checked_add(steps).filter(|_| extent > 0)?));
        }
        let index = evaluate(index, &values)?;
        (index < 0 || index >= evaluate(dim, &values)?).then_some(index < 0)
    }

    fn proved(
        &mut self,
        index: &Expr,
        dim: &Expr,
        is_first: &dyn Fn(usize) -> bool,
        is_negative: bool,
    ) -> Option<Expr> {
        let func = self.func;
        let facts = self.facts.get_or_insert_with(|| {
            let mut facts = Analyzer::for_func(func);
            let dims = func.buffers().flat_map(|buffer| &buffer.shape);
            dims.filter(|dim| dim.as_int().is_none())
                .for_each(|dim| facts.assume(&dim.ge(1)));
            facts
        });
        let mut values: FxHashMap<Var, Expr> = FxHashMap::default();
        let at_corner = |expr: &Expr, values: &FxHashMap<Var, Expr>| {
            expr.replace(&mut |node| values.get(node.as_var()?).cloned())
        };
        for (at, (var, range)) in self.loops.iter().enumerate() {
            let [min, extent] = [&range.min, &range.extent]
                .map(|end| at_corner(end, &values).cast(var.dtype().scalar));
            let value = if is_first(at) { min } else { min + &extent - 1 };
            if !(value.is_index()
                && value.nodes() <= 4 * MOST_NODES
                && facts.can_prove_le(&extent.like(1), &extent))
            {
                return None;
            }
            values.insert(var.clone(), value);
        }
        let [index, dim] = [index, dim].map(|expr| at_corner(expr, &values));
        let is_outside = match is_negative {
            true => facts.can_prove_lt(&index, &index.like(0)),
            false => facts.can_prove_le(&dim, &index),
        };
        is_outside.then(|| facts.simplify(&index))
    }
}
