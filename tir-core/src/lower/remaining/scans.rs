//! Running totals that a loop looks at, taken across the lanes in a few shifts.
//!
//! ```text
//! s += q[i]; p[i] = s;   =>   t = q[strip];  t += t >> 1 lane;  t += t >> 2;  t += t >> 4;
//!                             p[strip] = s + t;  s += the last lane of t;
//! ```
//!
//! Each total groups its terms in its own way, so this is only for operators that are exact.

use super::body::{Action, Body, Step};
use super::carried::Route;
use super::domain::Domain;
use super::reductions::{combined, terms_of};
use super::strips::Frame;
use crate::analysis::Combiner;
use crate::ir::{Buffer, Expr, Scalar, Stmt, StmtKind, Var};

/// Defines `total`: the initial value of a cell, and `term` in each iteration up to this one.
#[derive(Clone)]
pub(super) struct Scan {
    /// The position of the cell in [`Body::carried`].
    pub carried: usize,
    pub op: Combiner,
    pub term: Expr,
    pub total: Var,
}

/// Gives a scan to each cell that is a running total, and says whether any is.
pub(super) fn recognize(body: &mut Body, domain: &Domain) -> bool {
    let carried = body.carried.len();
    for cell in body.cells.clone() {
        let (chain, ty) = (body.downstream(&cell.before), cell.after.scalar());
        let is_exact =
            |op: Combiner| ty.is_int() || ty != Scalar::Bool && !ty.is_half() && op.is_idempotent();
        let Some((op, terms)) = terms_of(&cell, &chain, body, domain).filter(|it| is_exact(it.0))
        else {
            continue;
        };
        let defines_after = |step: &Step| {
            step.defines()
                .is_some_and(|it| cell.after.as_var() == Some(it))
        };
        let Some(at) = body.steps.iter().position(defines_after) else {
            continue;
        };
        let Some(total) = cell
            .after
            .as_var()
            .cloned()
            .filter(|_| body.steps[at].guard.is_empty())
        else {
            continue;
        };
        let term = Var::data("term", ty);
        let scan = Scan {
            carried: body.carried.len(),
            op,
            term: term.expr(),
            total,
        };
        let steps = [
            Step::bind(&term, combined(&terms, op, &cell.after)),
            Step::always(Action::Scan(scan)),
        ];
        body.steps.splice(at..=at, steps);
        body.take_cell(&cell.before);
        body.carry(cell, Route::NextLane);
    }
    body.carried.len() > carried
}

impl Scan {
    /// Fills `totals` from `terms`, for one strip. Each lane of `so_far` holds the total before it.
    pub fn code(&self, terms: &Buffer, totals: &Buffer, so_far: &Buffer, frame: &Frame) -> Stmt {
        let (width, mut stmts) = (frame.width, Vec::new());
        let combine = |a, b| Expr::binary(self.op.op(), a, b);
        // Lanes that are shifted in from before the strip find the identity.
        let mut padded = |value: &dyn Fn(&Var) -> Expr| {
            let round = frame.temporary("round", terms.elem, 2);
            stmts.extend([
                StmtKind::Alloc(round.clone()).into(),
                frame.each_lane(|lane| round.store([lane], self.op.identity(terms.elem))),
                frame.each_lane(|lane| round.store([lane + width], value(lane))),
            ]);
            round
        };
        let mut round = padded(&|lane| terms.load([lane]));
        for shift in (0..width.ilog2()).map(|step| 1 << step) {
            round = padded(&|lane| {
                combine(
                    round.load([lane + width]),
                    round.load([lane + (width - shift)]),
                )
            });
        }
        stmts.push(frame.each_lane(|lane| {
            let with = |at: Expr| combine(so_far.load([lane]), round.load([at]));
            let total = totals.store([lane], with(lane + width));
            Stmt::seq([total, so_far.store([lane], with((2 * width - 1).into()))])
        }));
        Stmt::seq(stmts)
    }
}
