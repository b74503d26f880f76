//! Skips a nest that has nothing to do, however long its outer loops are.
//!
//! ```text
//! for i in 0..m { for j in 0..n { a } }   =>   if n > 0 { for i in 0..m { for j in 0..n { a } } }
//! ```
//!
//! Sound once checks and the `init`s of reductions are statements of their own: all that an idle
//! nest then does is to write buffers that it allocated itself.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, PrimFunc, Stmt, StmtKind, Var, VarKind};
use crate::lower::context;
use crate::lower::fold;
use crate::stack::with_stack;

/// With more ways than this to be busy, a nest is taken to need only what they all do.
const MOST_WAYS: usize = 8;

pub(crate) fn skip_idle_nests(func: &PrimFunc) -> PrimFunc {
    func.with_body(skip(&func.body, &mut context::on_entry(func)))
}

fn skip(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let may_be_empty =
        |stmt: &Stmt| (stmt.as_loop()).is_some_and(|inner| inner.range.extent.as_int() < Some(1));
    if !stmt
        .as_loop()
        .map_or(stmt, |outer| &outer.body)
        .any(may_be_empty)
    {
        return stmt.clone();
    }
    let Some(outer) = stmt.as_loop().filter(|outer| !context::is_tile(outer)) else {
        return map_within(stmt, facts, &mut skip);
    };
    let mut nest = Nest {
        varying: stmt.defined_vars(),
        own: stmt.allocated_buffers(),
        bounds: FxHashMap::default(),
    };
    let is_busy = context::assuming(facts, &outer.range.extent.gt(0), |facts| {
        let ways = nest.ways(&outer.body, facts).into_iter().map(|extents| {
            let tests = extents.iter().map(|extent| extent.gt(0));
            Expr::all(tests.filter(|test| !facts.can_prove(test)))
        });
        ways.fold(false.into(), |a, b| fold::binary(BinaryOp::Or, &a, &b))
    });
    let nest = context::assuming(facts, &is_busy, |facts| map_within(stmt, facts, &mut skip));
    fold::statement(Stmt::when(is_busy, nest))
}

/// A statement has no effect unless, in one of these lists, all the extents are positive.
type Ways = Vec<Vec<Expr>>;

struct Nest<'a> {
    varying: FxHashSet<Var>,
    own: BTreeSet<Buffer>,
    /// The values of the extents that it names.
    bounds: FxHashMap<&'a Var, &'a Expr>,
}

impl<'a> Nest<'a> {
    fn ways(&mut self, stmt: &'a Stmt, facts: &Analyzer) -> Ways {
        let mut is_effect = match stmt.kind() {
            StmtKind::Let(var, value) => {
                if var.kind() == VarKind::Index || !value.is_index() {
                    self.bounds.insert(var, value);
                }
                false
            }
            StmtKind::Store(store) => !self.own.contains(&store.buffer),
            StmtKind::Seq(_) | StmtKind::Alloc(_) | StmtKind::If(..) | StmtKind::For(_) => false,
            _ => true,
        };
        stmt.for_each_expr(|expr| is_effect |= expr.has_call());
        if is_effect {
            return vec![Vec::new()];
        }
        let mut ways = Ways::new();
        let mut guarded = match stmt.kind() {
            StmtKind::If(guard, ..) => self.needs_of_guard(guard, facts),
            _ => Vec::new(),
        };
        stmt.for_each_child(|child| {
            // Only the first arm is under the guard.
            let needed = std::mem::take(&mut guarded);
            for way in self.ways(child, facts) {
                add(&mut ways, [way, needed.clone()].concat());
            }
        });
        if let Some(inner) = stmt.as_loop() {
            let mut needed = Vec::new();
            self.needs(&inner.range.extent, facts, &mut needed);
            if needed.iter().any(|extent| extent.as_int().is_some()) {
                return Ways::new();
            }
            ways.iter_mut()
                .for_each(|way| way.extend_from_slice(&needed));
        }
        ways
    }

    /// What must be positive if `guard` holds, where that asks for a least number of iterations.
    fn needs_of_guard(&self, guard: &Expr, facts: &Analyzer) -> Vec<Expr> {
        let mut needed = Vec::new();
        for part in guard.conjuncts() {
            if let ExprKind::Binary(op @ (BinaryOp::Ge | BinaryOp::Gt), count, least) = part.kind()
                && least.as_int() >= Some((*op == BinaryOp::Ge).into())
                && count.is_index()
                && count.as_int().is_none()
            {
                self.needs(count, facts, &mut needed);
            }
        }
        needed.retain(|extent| extent.as_int().is_none());
        needed
    }

    /// Lists what is known before the nest, and must be positive if `extent` is. It may not be.
    fn needs(&self, extent: &Expr, facts: &Analyzer, needed: &mut Vec<Expr>) {
        with_stack(|| match extent.kind() {
            ExprKind::Int(1..) => {}
            _ if !extent.uses_any(&self.varying) => {
                needed.extend(context::is_total(extent, facts).then(|| extent.clone()))
            }
            ExprKind::Var(var) => (self.bounds.get(var).into_iter())
                .for_each(|value| self.needs(value, facts, needed)),
            ExprKind::Binary(BinaryOp::Min, a, b) => {
                self.needs(a, facts, needed);
                self.needs(b, facts, needed);
            }
            _ => {}
        })
    }
}

fn add(ways: &mut Ways, mut new: Vec<Expr>) {
    let implies = |a: &[Expr], b: &[Expr]| b.iter().all(|extent| a.contains(extent));
    if ways.iter().any(|way| implies(&new, way)) {
        return;
    }
    ways.retain(|way| !implies(way, &new));
    if ways.len() >= MOST_WAYS {
        new.retain(|extent| ways.iter().all(|way| way.contains(extent)));
        ways.clear();
    }
    ways.push(new);
}
