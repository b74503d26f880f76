//! Names, before a loop, the parts of its subscripts that come from memory and do not change.
//!
//! ```text
//! for j in 0..n { y[start[b] + j] += x[j]; }   =>   let at = start[b];  for j in 0..n { y[at + j] += x[j]; }
//! ```
//!
//! The dependence test never takes two loads for equal, but it does two uses of a name. Other invariants
//! stay, since the back end takes them out, and a `let` would only come between the loops of a nest. Sound
//! when the loop writes nothing that the part reads, and the part cannot fail or is sure to be evaluated.

use super::effects::{
    Changes, always_evaluates, for_each_access, has_init, is_loop, is_total, may_step_reduction,
};
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, Loop, Stmt, StmtKind, Var, holds_return};

pub(super) fn name_invariants(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let mut is_indirect = false;
    for_each_access(stmt, |_, indices| {
        is_indirect |= indices.iter().any(Expr::reads_memory)
    });
    if has_init(stmt) || !(is_indirect || stmt.any(names_position)) {
        return stmt.clone();
    }
    // The outermost loop first, so that a part goes as far out as it can.
    let named = stmt.as_loop().and_then(|inner| named(stmt, inner, facts));
    let Some((lets, guard, nest)) = named else {
        return map_within(stmt, facts, &mut name_invariants);
    };
    let named = Stmt::seq(
        lets.into_iter()
            .chain([map_within(&nest, facts, &mut name_invariants)]),
    );
    guard.map_or(named.clone(), |guard| Stmt::when(guard, named))
}

/// Whether it names an integer that depends on a mutable scalar, and may well be a subscript.
fn names_position(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::Let(_, value) if value.scalar().is_int() && value.any(is_integer_scalar))
}

fn is_integer_scalar(expr: &Expr) -> bool {
    (expr.as_load()).is_some_and(|load| load.indices.is_empty() && expr.scalar().is_int())
}

/// The `let`s, the condition under which they may be evaluated if there is one, and the loop that uses them.
fn named(stmt: &Stmt, old: &Loop, facts: &Analyzer) -> Option<(Vec<Stmt>, Option<Expr>, Stmt)> {
    if may_step_reduction(&old.body) {
        return None;
    }
    let changes = Changes::of(stmt);
    let mut parts: Vec<&Expr> = Vec::new();
    let mut collect = |index, buffer: Option<&Buffer>| {
        Expr::walk(index, &mut |node| {
            let is_wanted = is_integer_scalar(node)
                || node.as_load().is_some()
                    && buffer.is_some_and(|it| changes.written.contains(it));
            let is_part = is_wanted && changes.spare(node);
            if is_part && !parts.contains(&node) {
                parts.push(node);
            }
            // A `let` inside the subscript may define what the part uses.
            !is_part && node.reads_memory() && !matches!(node.kind(), ExprKind::Let(..))
        });
    };
    for_each_access(&old.body, |buffer, indices| {
        indices.iter().for_each(|it| collect(it, Some(buffer)))
    });
    old.body.visit(|stmt| {
        if names_position(stmt) {
            stmt.for_each_expr(|value| collect(value, None));
        }
    });
    let mut defined_in_values = Vec::new();
    old.body.visit_exprs(|node| {
        if let ExprKind::Let(var, ..) = node.kind() {
            defined_in_values.push(var);
        }
    });
    let can_guard = old.range.extent.is_index() && !holds_return(stmt) && !old.body.any(is_loop);
    let mut guard = None;
    parts.retain(|part| {
        let is_sure = || {
            let mut own = Vec::new();
            (old.body.as_slice().iter())
                .for_each(|stmt| stmt.for_each_expr(|expr| own.push((stmt, expr))));
            own.iter()
                .any(|(stmt, expr)| is_simple(stmt) && always_evaluates(expr, part))
        };
        if defined_in_values.iter().any(|var| part.uses_var(var)) {
            return false;
        }
        let is_safe = is_total(part, facts);
        let needs_guard = !is_safe && can_guard && is_sure();
        if needs_guard {
            guard = Some(old.range.extent.gt(0)).filter(|it| !facts.can_prove(it));
        }
        is_safe || needs_guard
    });
    let name = |part: &&Expr| {
        Var::data(
            part.as_load().map_or("at", |it| &it.buffer.name),
            part.dtype(),
        )
    };
    let names: Vec<Var> = parts.iter().map(name).collect();
    let nest = stmt.map_exprs(&mut |expr| {
        expr.replace(&mut |node| match node.reads_memory() {
            true => Some(names[parts.iter().position(|&it| it == node)?].expr()),
            false => Some(node.clone()),
        })
    });
    let lets = names
        .into_iter()
        .zip(&parts)
        .map(|(name, &part)| Stmt::bind(name, part.clone()));
    (!parts.is_empty()).then(|| (lets.collect(), guard, nest))
}

/// Whether it always evaluates all of its own expressions.
fn is_simple(stmt: &Stmt) -> bool {
    matches!(
        stmt.kind(),
        StmtKind::Let(..) | StmtKind::Store(_) | StmtKind::If(..)
    )
}
