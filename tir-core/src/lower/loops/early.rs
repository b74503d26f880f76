//! Loads narrow elements before a condition on data, since most machines can mask them only one by one.
//!
//! ```text
//! if c { y[i] = 255 / b[i]; }   =>   let loaded = b[i]; if c { y[i] = 255 / loaded; }
//! ```
//!
//! Sound for an input, which nothing writes, at an index that is in bounds whatever the condition says.

use crate::Machine;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Load, LoopKind, Param, PrimFunc, Stmt, StmtKind, Var};
use crate::lower::context::{self, is_total, is_within};

pub(crate) fn load_early(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    if machine.has_mask_registers() {
        return func.clone();
    }
    func.with_body(rewrite(
        &func.body,
        false,
        func,
        &mut context::on_entry(func),
    ))
}

fn rewrite(stmt: &Stmt, in_vector: bool, func: &PrimFunc, facts: &mut Analyzer) -> Stmt {
    if !stmt.any(masks_narrow_loads) {
        return stmt.clone();
    }
    let (early, stmt) = match in_vector && masks_narrow_loads(stmt) {
        true => loaded_first(stmt, func, facts),
        false => (Vec::new(), stmt.clone()),
    };
    let in_vector =
        in_vector || (stmt.as_loop()).is_some_and(|inner| inner.kind == LoopKind::Vectorized);
    let stmt = map_within(&stmt, facts, &mut |child, facts| {
        rewrite(child, in_vector, func, facts)
    });
    Stmt::seq(early.into_iter().chain([stmt]))
}

fn narrow_load(node: &Expr) -> Option<&Load> {
    let is_array = |load: &&Load| load.buffer.rank() > 0 && load.indices.iter().all(Expr::is_index);
    (node.as_load().filter(is_array)).filter(|_| node.scalar().bytes() < 4)
}

fn masks_narrow_loads(stmt: &Stmt) -> bool {
    let is_datum =
        |node: &Expr| node.as_load().is_some() || !node.is_index() && node.as_var().is_some();
    matches!(stmt.kind(), StmtKind::If(condition, ..) if condition.any(is_datum))
        && stmt.any_expr(|expr| expr.any(|node| narrow_load(node).is_some()))
}

/// Names for the loads in the `if` that are safe before it, and the `if` with those.
fn loaded_first(stmt: &Stmt, func: &PrimFunc, facts: &Analyzer) -> (Vec<Stmt>, Stmt) {
    let (inner, mut named) = (stmt.defined_vars(), Vec::<(Var, Expr)>::new());
    let is_safe = |load: &&Load| {
        let is_valid = |(index, extent): (&Expr, _)| {
            !index.uses_any(&inner) && is_total(index, facts) && is_within(index, extent, facts)
        };
        func.params.contains(&Param::input(load.buffer.clone()))
            && load.indices.iter().zip(&load.buffer.shape).all(is_valid)
    };
    let rest = stmt.map_exprs(&mut |expr| {
        if expr.any(|node| matches!(node.kind(), ExprKind::Let(..))) {
            return expr.clone();
        }
        expr.replace(&mut |node| {
            narrow_load(node).filter(is_safe)?;
            if named.iter().all(|it| it.1 != *node) {
                named.push((Var::data("loaded", node.dtype()), node.clone()));
            }
            Some(named.iter().find(|it| it.1 == *node)?.0.expr())
        })
    });
    let lets = named.into_iter().map(|(name, load)| Stmt::bind(name, load));
    (lets.collect(), rest)
}
