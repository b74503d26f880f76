//! Scalars that each iteration hands to the next.
//!
//! ```text
//! p[i] = q[i] + last; last = q[i];   =>   for l in vector { window[8 + l] = q[i]; }
//!                                         for l in vector { p[i] = q[i] + window[7 + l]; }
//!                                         for l in vector { window[l] = window[8 + l]; }
//! ```
//!
//! The window holds this strip's values after the last one's, so reading it one lane back gives each
//! iteration what the one before left. It lives in registers, where that read is a shuffle.

use super::body::{Action, Body, Cell, Step};
use super::domain::{Domain, simplified};
use crate::ext::*;
use crate::ir::{Expr, Var};
use crate::lower::fold;

/// A load of what was stored up to this many iterations before takes the value from a register.
const FORWARDED_DISTANCE: i64 = 3;

#[derive(Clone)]
pub(super) struct Carried {
    pub cell: Cell,
    pub route: Route,
}

/// Which iteration receives what one hands on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// The next.
    NextLane,
    /// The one in the same lane of the next strip.
    SameLane,
}

impl Body {
    /// Adds the steps that take `cell` along `route`, and gives its position among those carried.
    pub fn carry(&mut self, cell: Cell, route: Route) -> usize {
        let at = self.carried.len();
        (self.steps).insert(0, Step::always(Action::Receive(at, cell.before.clone())));
        (self.steps).push(Step::always(Action::Pass(at, cell.after.clone())));
        self.carried.push(Carried { cell, route });
        at
    }

    /// Has each cell that is left go to the next lane.
    pub fn carry_the_rest(&mut self) {
        for cell in std::mem::take(&mut self.cells) {
            self.carry(cell, Route::NextLane);
        }
        self.prune();
    }
}

/// Turns `p[i - 1]` into a scalar, where each iteration stores `p[i]` and nothing else of `p`.
///
/// A vector that straddles two recent stores would have to wait for both to reach the cache.
pub(super) fn forward_stores(body: &mut Body, domain: &Domain) {
    let (touches, varying) = (body.touches(), body.varying());
    let is_sure = |step: usize| body.steps[step].guard.is_empty();
    let mut forwarded = Vec::new();
    for store in touches.iter().filter(|it| it.is_write && is_sure(it.step)) {
        let others =
            || (touches.iter()).filter(|it| it.buffer == store.buffer && it.step != store.step);
        if others().any(|it| it.is_write) || store.indices.iter().any(|it| it.uses_any(&varying)) {
            continue;
        }
        let earlier = |by: i64| {
            let index =
                |it: &Expr| it.substitute(&domain.var, fold::sub(&domain.var.expr(), &by.into()));
            Vec::from_iter(store.indices.iter().map(index))
        };
        let moves = |index: &Expr| domain.stride(index).is_some_and(|(stride, _)| stride != 0);
        let distance = |indices: &[Expr]| {
            let is_equal = |(a, b): (&Expr, &Expr)| {
                a == b || a.is_index() && b.is_index() && simplified(&(a - b)).as_int() == Some(0)
            };
            (1..=FORWARDED_DISTANCE).find(|&by| indices.iter().zip(&earlier(by)).all(is_equal))
        };
        let loads = others().filter(|it| is_sure(it.step));
        let loads = Vec::from_iter(loads.filter_map(|it| Some((it.step, distance(it.indices)?))));
        // The first iteration reads the farthest and writes its own, so those between are in bounds.
        if let Some(farthest) = loads.iter().map(|it| it.1).max()
            && store.indices.iter().any(moves)
            && !body.has_exits()
        {
            let initials = (1..=farthest).map(|by| store.buffer.load(earlier(by)));
            forwarded.push((store.step, Vec::from_iter(initials), loads));
        }
    }
    for (store, initials, loads) in forwarded {
        let Some(store) = body.steps[store]
            .as_stmt()
            .and_then(|it| it.as_store())
            .cloned()
        else {
            continue;
        };
        let mut values = vec![store.value];
        for initial in initials {
            let before = Var::data(&store.buffer.name, initial.dtype());
            body.cells.push(Cell {
                initial,
                place: None,
                before: before.clone(),
                after: values[values.len() - 1].clone(),
            });
            values.push(before.into());
        }
        for (load, distance) in loads {
            if let Some((var, _)) = body.steps[load].as_let() {
                body.steps[load] = Step::bind(var, values[distance as usize].clone());
            }
        }
    }
}
