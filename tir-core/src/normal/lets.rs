//! Writes a value where it is used, when its name serves one statement only.
//!
//! ```text
//! let (a, b) = (x[i], y[i]);   let t = s + a * b;   s = t;      =>      s = s + x[i] * y[i];
//! ```
//!
//! Sums, products and copies then look the same however many names they went through. A value moves only
//! past statements that do not write what it reads, and if it may fail, only to where it is sure to be
//! evaluated. Index arithmetic is left to `indices.rs`, since its meaning depends on its place.

use rustc_hash::FxHashMap;

use super::effects::{always_evaluates, cannot_fail, has_init, is_total};
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Rewriter, Stmt, StmtKind, Store, Substitution, Var, VarKind};
use crate::updated;

/// A larger value keeps its name, so that a long chain of them does not become one deep tree.
const MOVED_NODES: usize = 128;
/// How many of the latest `let`s may still move. Each store looks at them all.
const PENDING_LETS: usize = 64;

pub(super) fn inline_lets(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let stmt = without_copies(&without_let_expressions(stmt, false));
    let mut uses = FxHashMap::default();
    stmt.visit(|stmt| {
        if let StmtKind::Let(var, _) = stmt.kind() {
            uses.insert(var.clone(), 0);
        }
    });
    if uses.is_empty() {
        return stmt;
    }
    stmt.visit_exprs(|node| {
        (node.as_var().and_then(|var| uses.get_mut(var)).into_iter()).for_each(|count| *count += 1);
    });
    inline_in(&stmt, &uses, facts)
}

fn is_plain_name(var: &Var, value: &Expr) -> bool {
    var.kind() == VarKind::Data
        && var.dtype() == value.dtype()
        && !value.is_index()
        && !value.has_call()
}

fn is_atom(value: &Expr) -> bool {
    value.as_var().is_some() || value.as_number().is_some()
}

fn count_uses(expr: &Expr, var: &Var) -> usize {
    let mut count = 0;
    if expr.uses_var(var) {
        expr.visit(|node| count += usize::from(node.as_var() == Some(var)));
    }
    count
}

/// Whether it is no dearer to write `value` out so many times than to name it.
fn is_worth_moving(value: &Expr, uses: usize) -> bool {
    let loaded = match value.kind() {
        ExprKind::Cast(integer) if integer.scalar().is_int() && value.scalar().is_int() => integer,
        _ => value,
    };
    let is_direct_load = (loaded.as_load()).is_some_and(|it| it.indices.iter().all(Expr::is_index));
    uses > 0
        && uses * value.nodes() <= MOVED_NODES
        && (uses == 1 || is_direct_load || is_atom(value))
}

/// Replaces the names that only stand for another name, or for a constant.
fn without_copies(stmt: &Stmt) -> Stmt {
    let mut copies = Substitution::new();
    let is_copy = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(var, value) if is_plain_name(var, value) && is_atom(value));
    if !stmt.any(is_copy) {
        return stmt.clone();
    }
    let rest = stmt.replace(&mut |stmt| match stmt.kind() {
        StmtKind::Let(var, value) if is_copy(stmt) => {
            let value = copies.expr(value);
            copies.set_var(var, value);
            Some(Stmt::empty())
        }
        _ => None,
    });
    copies.stmt(&rest)
}

/// Inlines the `let`s inside expressions. One that is left around a plain statement's value goes before it.
fn without_let_expressions(stmt: &Stmt, is_in_block: bool) -> Stmt {
    let is_in_block = is_in_block || stmt.as_block().is_some();
    let mut has_let = false;
    stmt.for_each_expr(|expr| {
        has_let = has_let || expr.any(|node| matches!(node.kind(), ExprKind::Let(..)));
    });
    let stmt = stmt.map_children(|child| without_let_expressions(child, is_in_block));
    if !has_let {
        return stmt;
    }
    let stmt = stmt.map_own_exprs(inline_in_expression);
    let mut lets = Vec::new();
    let last = match stmt.kind() {
        _ if is_in_block => return stmt,
        StmtKind::Store(store) => Stmt::from(updated!(Store {
            value: peel_lets(&store.value, &mut lets),
            ..store.clone()
        })),
        StmtKind::Let(var, value) if var.kind() == VarKind::Data => {
            Stmt::bind(var.clone(), peel_lets(value, &mut lets))
        }
        _ => return stmt,
    };
    match lets.is_empty() {
        true => stmt,
        false => Stmt::seq(lets.into_iter().chain([last])),
    }
}

fn peel_lets(mut value: &Expr, lets: &mut Vec<Stmt>) -> Expr {
    // Another expression may define the same variables.
    let mut renaming = Substitution::new();
    while let ExprKind::Let(var, named, body) = value.kind() {
        let own = var.renamed(var.name());
        lets.push(Stmt::bind(own.clone(), renaming.expr(named)));
        renaming.set_var(var, own);
        value = body;
    }
    renaming.expr(value)
}

fn inline_in_expression(expr: &Expr) -> Expr {
    if expr.is_index() {
        return expr.clone();
    }
    let expr = expr.map_children(inline_in_expression);
    match expr.kind() {
        ExprKind::Let(var, value, body)
            if is_plain_name(var, value)
                && !body.has_call()
                && expr.nodes() <= MOVED_NODES
                && is_worth_moving(value, count_uses(body, var))
                && (cannot_fail(value) || always_evaluates(body, &var.expr())) =>
        {
            body.substitute(var, value)
        }
        _ => expr,
    }
}

/// A `let` that may still move, and its place in the new sequence.
struct Pending {
    var: Var,
    value: Expr,
    at: usize,
}

fn inline_in(stmt: &Stmt, uses: &FxHashMap<Var, usize>, facts: &mut Analyzer) -> Stmt {
    if !stmt.any(|inner| matches!(inner.kind(), StmtKind::Let(..))) {
        return stmt.clone();
    }
    let facts = if has_init(stmt) {
        &mut Analyzer::new()
    } else {
        facts
    };
    let stmt = map_within(stmt, facts, &mut |child, facts| {
        inline_in(child, uses, facts)
    });
    let StmtKind::Seq(old) = stmt.kind() else {
        return stmt;
    };
    let (mut new, mut pending, mut is_changed) = (Vec::new(), Vec::<Pending>::new(), false);
    for stmt in old {
        let mut stmt = stmt.clone();
        // The latest first, since its value may be where an earlier one is used.
        for it in std::mem::take(&mut pending).into_iter().rev() {
            match inline_into(&stmt, &it, uses[&it.var], facts) {
                Some(inlined) => (stmt, new[it.at], is_changed) = (inlined, Stmt::empty(), true),
                None => pending.push(it),
            }
        }
        pending.truncate(PENDING_LETS);
        pending.reverse();
        match stmt.kind() {
            _ if has_call(&stmt) => pending.clear(),
            StmtKind::Let(var, value) => {
                let may_move = is_plain_name(var, value) && is_worth_moving(value, uses[var]);
                pending.extend(may_move.then(|| Pending {
                    var: var.clone(),
                    value: value.clone(),
                    at: new.len(),
                }));
            }
            StmtKind::Store(store) => pending.retain(|it| !it.value.uses_buffer(&store.buffer)),
            StmtKind::Alloc(_) | StmtKind::Assert(_) => {}
            _ => pending.clear(),
        }
        new.push(stmt);
    }
    if is_changed { Stmt::seq(new) } else { stmt }
}

fn has_call(stmt: &Stmt) -> bool {
    let mut found = false;
    stmt.for_each_expr(|expr| found |= expr.has_call());
    found
}

/// `stmt` with the value in place of its name, if `stmt` itself has all its `uses`.
fn inline_into(
    stmt: &Stmt,
    Pending { var, value, .. }: &Pending,
    uses: usize,
    facts: &Analyzer,
) -> Option<Stmt> {
    use StmtKind::{If, Let, Return, Store};
    if !matches!(stmt.kind(), Let(..) | Store(_) | If(..) | Return(_)) {
        return None;
    }
    let mut own = Vec::new();
    stmt.for_each_expr(|expr| own.push(expr));
    let can_move = own.iter().map(|it| count_uses(it, var)).sum::<usize>() == uses
        && !has_call(stmt)
        && (own.iter().any(|it| always_evaluates(it, &var.expr())) || is_total(value, facts));
    can_move.then(|| stmt.map_own_exprs(|expr| expr.substitute(var, value)))
}
