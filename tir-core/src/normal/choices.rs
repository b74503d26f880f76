//! Finds the minima, maxima and updates that are written as choices.
//!
//! ```text
//! if a > b { a } else { b }           =>   a.max(b)                       on integers
//! s = if c { s + x } else { s };      =>   s += if c { x } else { -0.0 };
//! found = if c { true } else { found };   =>   found |= c;
//! ```
//!
//! The analyses then see an update, which they may reorder. An operator's identity leaves every value as it
//! is. Floats that are compared do not become extrema here, since NaN and the two zeros would tell.

use super::conditions::negated;
use super::effects::{as_choice, element};
use crate::analysis::{Combiner, Update};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, Stmt, Store, Var};
use crate::updated;

pub(super) fn recognize_updates(stmt: &Stmt) -> Stmt {
    in_statement(stmt, None)
}

/// `repeats` is the variable of the innermost loop, if it has one and no block hides it.
fn in_statement(stmt: &Stmt, repeats: Option<&Var>) -> Stmt {
    let inner = match stmt.as_loop() {
        Some(inner) => Some(&inner.var),
        None => repeats.filter(|_| stmt.as_block().is_none()),
    };
    let stmt = stmt.map_children(|child| in_statement(child, inner));
    let mut has_choice = false;
    stmt.for_each_expr(|expr| has_choice = has_choice || expr.any(|it| as_choice(it).is_some()));
    if !has_choice || stmt.as_block().is_some() {
        return stmt;
    }
    let stmt = stmt.map_own_exprs(with_extrema);
    let update = stmt.as_store().and_then(|store| as_update(store, repeats));
    update.map_or(stmt, Stmt::from)
}

fn with_extrema(expr: &Expr) -> Expr {
    let expr = expr.map_children(with_extrema);
    let choice = as_choice(&expr).filter(|_| expr.scalar().is_int() && !expr.has_call());
    let extremum = choice.and_then(|(condition, a, b)| extremum(condition, a, b));
    extremum.unwrap_or(expr)
}

fn extremum(condition: &Expr, a: &Expr, b: &Expr) -> Option<Expr> {
    use BinaryOp::*;
    let ExprKind::Binary(op, x, y) = condition.kind() else {
        return None;
    };
    let takes_larger = match op {
        // Indices are compared exactly, and then chosen as data.
        _ if a.is_index() && b.is_index() => return None,
        // The other arm is evaluated either way.
        And => {
            return Some(Expr::if_else(
                x.clone(),
                y.descend(|| extremum(y, a, b))?,
                b.clone(),
            ));
        }
        Gt | Ge | Lt | Le if (x, y) == (a, b) => matches!(op, Gt | Ge),
        Gt | Ge | Lt | Le if (x, y) == (b, a) => matches!(op, Lt | Le),
        _ => return None,
    };
    let op = if takes_larger { Max } else { Min };
    let (a, b) = if b.as_number().is_some() {
        (a, b)
    } else {
        (b, a)
    };
    Some(Expr::binary(op, a.clone(), b.clone()))
}

fn as_update(store: &Store, repeats: Option<&Var>) -> Option<Store> {
    let target = element(store);
    if store.value.has_call()
        || !store.value.uses_buffer(&store.buffer)
        || Update::of(store).is_some()
    {
        return None;
    }
    let mut terms = Terms {
        store,
        is_accumulator: repeats.is_some_and(|var| !target.uses_var(var)),
        target,
        op: None,
    };
    // The first try learns the operator, whose identity the second needs.
    let term = terms.of(&store.value).or_else(|| terms.of(&store.value))?;
    Some(updated!(Store {
        value: Expr::binary(terms.op?.op(), terms.target, term),
        ..store.clone()
    }))
}

/// Reads each arm of a store's value as its target, combined with a term by one operator.
struct Terms<'a> {
    store: &'a Store,
    target: Expr,
    /// Whether a loop repeats the store on one element. Elsewhere an identity would only add work.
    is_accumulator: bool,
    op: Option<Combiner>,
}

impl Terms<'_> {
    fn of(&mut self, value: &Expr) -> Option<Expr> {
        let buffer = &self.store.buffer;
        let is_free = |expr: &Expr| !expr.uses_buffer(buffer);
        if *value == self.target {
            return self
                .is_accumulator
                .then_some(self.op?.identity(buffer.elem));
        }
        let (op, term) = match value.kind() {
            ExprKind::Let(var, named, body) if is_free(named) => {
                let term = value.descend(|| self.of(body))?;
                return Some(Expr::let_in(var.clone(), named.clone(), term));
            }
            _ if let Some((condition, a, b)) = as_choice(value) => {
                let [a, b] = [a, b].map(|arm| value.descend(|| self.of(arm)));
                return is_free(condition).then_some(choice(condition, a?, b?));
            }
            ExprKind::Int(is_set) if buffer.elem == Scalar::Bool => (
                if *is_set == 0 {
                    Combiner::And
                } else {
                    Combiner::Or
                },
                value.clone(),
            ),
            _ if is_one_operation(value, &self.target) => {
                let update = Update::of(&updated!(Store {
                    value: value.clone(),
                    ..self.store.clone()
                }))?;
                (update.op, update.term)
            }
            _ => return None,
        };
        (*self.op.get_or_insert(op) == op).then_some(term)
    }
}

fn choice(condition: &Expr, a: Expr, b: Expr) -> Expr {
    match (a.as_bool(), b.as_bool()) {
        (Some(true), Some(false)) => condition.clone(),
        (Some(false), Some(true)) => negated(condition),
        _ => Expr::if_else(condition.clone(), a, b),
    }
}

/// Whether `value` is an operator on `target` and one more operand, which it always evaluates.
pub(super) fn is_one_operation(value: &Expr, target: &Expr) -> bool {
    matches!(value.kind(), ExprKind::Binary(_, a, b) if !value.is_lazy() && [a, b].contains(&target))
}
