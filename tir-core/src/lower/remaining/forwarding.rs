//! Hands what one iteration stores to a later one that loads it, in a register.
//!
//! ```text
//! p[i] = f(p[i - 1]);                  =>   last = f(last); p[i] = last;
//! … = p[i - 1]; if c { p[i] = v; }     =>   … = if had { last } else { p[i - 1] }; had = c; last = v;
//! ```
//!
//! A vector that straddles two recent stores, or follows one under a mask, waits for them to reach the
//! cache. It is sound where the loop has no other store to that array. In the second form the load is
//! *stale*: its value counts only if the store did not happen, so it may come first.

use super::body::{Body, Cell, Step};
use super::carried::Route;
use super::domain::{Domain, simplified};
use crate::ext::*;
use crate::ir::{Expr, Stmt, Var};
use crate::lower::fold;

/// How many iterations back, or how many strips, a store may be.
const FORWARDED_ITERATIONS: i64 = 3;
const FORWARDED_STRIPS: i64 = 8;

/// A store, and the loads of what it wrote.
struct Flow {
    store: Step,
    /// The elements that it wrote one unit back, two units back, and so on.
    earlier: Vec<Expr>,
    /// Each load's variable, and how many units back it reads.
    loads: Vec<(Var, usize)>,
    /// Whether all of them run in every iteration, the first included.
    is_sure: bool,
}

pub(super) fn to_next_lanes(body: &mut Body, domain: &Domain) {
    for flow in flows(body, domain, 1, FORWARDED_ITERATIONS) {
        let cells = flow.forward(body);
        body.cells.extend(cells);
    }
}

/// For loads of what was stored whole strips before. Says whether there are any.
pub(super) fn to_later_strips(body: &mut Body, domain: &Domain, width: i64) -> bool {
    let carried = body.carried.len();
    let flows = flows(body, domain, width, FORWARDED_STRIPS);
    for flow in flows.iter().filter(|flow| flow.is_sure) {
        for cell in flow.forward(body) {
            body.carry(cell, Route::SameLane);
        }
    }
    body.carried.len() > carried
}

/// Those that span up to `longest` units of so many iterations.
fn flows(body: &Body, domain: &Domain, unit: i64, longest: i64) -> Vec<Flow> {
    let (touches, varying, mut flows) = (body.touches(), body.varying(), Vec::new());
    let moves = |index: &Expr| domain.stride(index).is_some_and(|(stride, _)| stride != 0);
    let is_equal = |(a, b): (&Expr, &Expr)| {
        a == b || a.is_index() && b.is_index() && simplified(&(a - b)).as_int() == Some(0)
    };
    for store in touches.iter().filter(|it| it.is_write) {
        let others = Vec::from_iter(
            (touches.iter()).filter(|it| it.buffer == store.buffer && it.step != store.step),
        );
        if others.iter().all(|it| it.indices == store.indices)
            || others.iter().any(|it| it.is_write)
            || store.indices.iter().any(|it| it.uses_any(&varying))
            || !store.indices.iter().any(moves)
        {
            continue;
        }
        let mut earlier = Vec::from_iter((1..=longest).map(|units| {
            let then = fold::sub(&domain.var.expr(), &(units * unit).into());
            Vec::from_iter(
                store
                    .indices
                    .iter()
                    .map(|it| it.substitute(&domain.var, &then)),
            )
        }));
        let (mut loads, mut is_sure) = (Vec::new(), body.steps[store.step].guard.is_empty());
        for load in others {
            let step = &body.steps[load.step];
            if let Some(at) =
                (earlier.iter()).position(|it| it.iter().zip(load.indices).all(is_equal))
            {
                loads.extend(step.defines().map(|var| (var.clone(), at + 1)));
                is_sure &= step.guard.is_empty();
            }
        }
        earlier.truncate(loads.iter().map(|it| it.1).max().unwrap_or(0));
        flows.extend((!loads.is_empty()).then(|| {
            Flow {
                store: body.steps[store.step].clone(),
                earlier: earlier
                    .into_iter()
                    .map(|it| store.buffer.load(it))
                    .collect(),
                loads,
                is_sure: is_sure && !body.has_exits(),
            }
        }));
    }
    flows
}

impl Flow {
    /// Replaces the loads, and gives the cells that they now read.
    fn forward(&self, body: &mut Body) -> Vec<Cell> {
        let Some(store) = self.store.as_stmt().and_then(Stmt::as_store) else {
            return Vec::new();
        };
        let mut cells = Vec::new();
        let mut delayed = |value: Expr, initial: &dyn Fn(&Expr) -> Expr| {
            let mut values = vec![value];
            for element in &self.earlier {
                let after = values[values.len() - 1].clone();
                let before = Var::data(&store.buffer.name, after.dtype());
                values.push(before.expr());
                let (initial, place) = (initial(element), None);
                cells.push(Cell {
                    initial,
                    place,
                    before,
                    after,
                });
            }
            values
        };
        // The first iteration reads the farthest element and writes its own, so those between are in bounds.
        let values = delayed(store.value.clone(), &|it| {
            if self.is_sure { it.clone() } else { it.like(0) }
        });
        let stored = (!self.is_sure).then(|| delayed(self.store.condition(), &|_| false.into()));
        for (var, distance) in &self.loads {
            let Some(at) = body.steps.iter().position(|it| it.defines() == Some(var)) else {
                continue;
            };
            let (mut load, value) = (body.steps[at].clone(), values[*distance].clone());
            body.steps[at] = Step::bind(var, value.clone());
            if let Some((stored, (_, element))) = stored.as_ref().zip(load.as_let()) {
                let stale = var.renamed(var.name());
                body.steps[at] = Step::bind(
                    var,
                    Expr::select(stored[*distance].clone(), value, stale.expr()),
                );
                load.action = Step::bind(&stale, element.clone()).action;
                body.steps.insert(at, load);
                body.stale.insert(stale);
            }
        }
        cells
    }
}
