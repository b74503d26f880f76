//! Spells as `+=` each store that only adds to its own element, so that its sum can be found.
//!
//! ```text
//! let t = s + x; s = t;                  =>   s += x;
//! s = if c { s + x } else { s };         =>   s += if c { x } else { -0.0 };
//! ```
//!
//! Folds, tuples and inlined helpers all come out in the forms on the left. No result changes, since
//! each addition keeps its operands, and adding −0.0 changes nothing.

use crate::analysis::{Combiner, float_term};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Loop, LoopKind, Scalar, Stmt, StmtKind, Store, Var};
use crate::updated;

/// The most nodes that a value may grow to as its `let`s are written out.
const MOST_NODES: usize = 1024;

pub(super) fn spell_additions(stmt: &Stmt) -> Stmt {
    within(stmt, &mut Vec::new())
}

/// `counters` has the variable of each serial loop around `stmt`, and `None` for a `while`.
fn within(stmt: &Stmt, counters: &mut Vec<Option<Var>>) -> Stmt {
    let outer = counters.len();
    match stmt.kind() {
        StmtKind::For(Loop { var, kind, .. }) if *kind == LoopKind::Serial => {
            counters.push(Some(var.clone()));
        }
        StmtKind::While(..) => counters.push(None),
        _ => {}
    }
    let inside = stmt.map_children(|child| within(child, counters));
    counters.truncate(outer);

    let is_repeated = |store: &Store| {
        let moves = |var: &Var| store.indices.iter().any(|index| index.uses_var(var));
        counters.iter().any(|var| !var.as_ref().is_some_and(moves))
    };
    let (mut stmts, mut at, mut is_changed) = (inside.as_slice().to_vec(), 0, false);
    while at < stmts.len() {
        let after = stmts.len() - at;
        if stmts[at].as_store().is_some_and(is_repeated)
            && let Some(spelled) = with_addition(&stmts, at)
        {
            (stmts, is_changed) = (spelled, true);
        }
        at = stmts.len() - after + 1;
    }
    if is_changed { Stmt::seq(stmts) } else { inside }
}

/// `stmts` with the store `at` as a `+=`, and without the `let`s that held its old value.
fn with_addition(stmts: &[Stmt], at: usize) -> Option<Vec<Stmt>> {
    let store = stmts[at].as_store()?;
    let is_plain = store.mask.is_none() && store.indices.iter().all(Expr::is_index);
    if store.buffer.elem != Scalar::F32 || !is_plain || float_term(store).is_some() {
        return None;
    }
    let is_straight = |stmt: &&Stmt| {
        matches!(stmt.kind(), StmtKind::Let(..) | StmtKind::Store(_))
            && !stmt.any_expr(Expr::has_call)
    };
    let start = at - stmts[..at].iter().rev().take_while(is_straight).count();

    let (mut kept, mut moved) = (stmts[..start].to_vec(), Vec::<(&Var, Expr)>::new());
    let written_out = |expr: &Expr, moved: &[(&Var, Expr)]| {
        moved.iter().try_fold(expr.clone(), |expr, (var, value)| {
            Some(expr.substitute(var, value)).filter(|expr| expr.nodes() <= MOST_NODES)
        })
    };
    for stmt in &stmts[start..at] {
        if let StmtKind::Let(var, value) = stmt.kind() {
            let value = written_out(value, &moved)?;
            if value.uses_buffer(&store.buffer) {
                moved.push((var, value));
                continue;
            }
        }
        let overwrites = |it: &Store| moved.iter().any(|(_, value)| value.uses_buffer(&it.buffer));
        if stmt.as_store().is_some_and(overwrites) {
            return None;
        }
        kept.push(stmt.clone());
    }

    let value = written_out(&store.value, &moved)?;
    let with = |value| {
        updated!(Store {
            value,
            ..store.clone()
        })
    };
    let addition = match float_term(&with(value.clone())) {
        Some(_) => with(value),
        None => with(store.buffer.load(&store.indices) + one_term(&value, store)?),
    };
    float_term(&addition)?;
    kept.push(addition.into());
    kept.extend_from_slice(&stmts[at + 1..]);
    let is_used = |var: &Var| kept.iter().any(|stmt| stmt.uses_var(var));
    (!moved.iter().any(|(var, _)| is_used(var))).then_some(kept)
}

/// What `value` adds to the element of `store`, if on each path that is one term or none.
fn one_term(value: &Expr, store: &Store) -> Option<Expr> {
    let element = store.buffer.load(&store.indices);
    let of = |part: &Expr| value.descend(|| one_term(part, store));
    Some(match value.kind() {
        _ if *value == element => Combiner::Sum.identity(Scalar::F32),
        ExprKind::Binary(BinaryOp::Add, a, b) if *a == element => b.clone(),
        ExprKind::Binary(BinaryOp::Add, a, b) if *b == element => a.clone(),
        ExprKind::Binary(BinaryOp::Sub, a, b) if *a == element => -b,
        ExprKind::If(condition, a, b) => Expr::if_else(condition.clone(), of(a)?, of(b)?),
        ExprKind::Select(condition, a, b) => Expr::select(condition.clone(), of(a)?, of(b)?),
        ExprKind::Let(var, bound, body) if !bound.uses_buffer(&store.buffer) => {
            Expr::let_in(var.clone(), bound.clone(), of(body)?)
        }
        ExprKind::Let(var, bound, body) if !bound.has_call() => {
            of(&Some(body.substitute(var, bound)).filter(|it| it.nodes() <= MOST_NODES)?)?
        }
        _ => return None,
    })
}
