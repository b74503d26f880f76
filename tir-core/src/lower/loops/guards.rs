//! Turns the guard around a loop's body into the loop's own bounds, or moves it outside.
//!
//! ```text
//! for i in 0..8 { if o + i < n && p < m { a } }   =>   if p < m { for i in 0..8.min(n - o) { a } }
//! for i in 0..t { if i < s { a } else { b } }     =>   for i in 0..s { a }  for i in s..t { b }
//! ```

use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Expr, Loop, LoopKind, PrimFunc, Range, Stmt, StmtKind, Var};
use crate::lower::context::{self, excess, is_tile, when_all};
use crate::lower::fold;
use crate::updated;

/// A larger body hides the cost of a branch, and is not worth copying.
const PEELED_NODES: usize = 1000;

pub(crate) fn lift_guards(func: &PrimFunc) -> PrimFunc {
    func.with_body(lift(&func.body, None, &mut context::on_entry(func)))
}

/// `lane` is the variable of the vectorised loop around `stmt`.
fn lift(stmt: &Stmt, lane: Option<&Var>, facts: &mut Analyzer) -> Stmt {
    if !stmt.any(|inner| {
        inner
            .as_loop()
            .is_some_and(|inner| guarded_body(inner).is_some())
    }) {
        return stmt.clone();
    }
    let vector = stmt.as_loop().filter(|it| it.kind == LoopKind::Vectorized);
    let inside = lane.or(vector.map(|it| &it.var));
    let stmt = map_within(stmt, facts, &mut |it, facts| lift(it, inside, facts));
    let lifted = stmt.as_loop().and_then(|inner| {
        let (guard, then, otherwise) = guarded_body(inner)?;
        // A window that started elsewhere in each lane would have to gather.
        let is_window = inner.range.extent.as_int().is_some();
        if lane.is_some_and(|lane| is_window && guard.uses_var(lane) && guard.uses_var(&inner.var))
        {
            return None;
        }
        let guard = Guard::new(inner, guard, facts);
        match otherwise {
            None => guard.tighten(then),
            Some(otherwise) => guard.peel(then, otherwise),
        }
    });
    lifted.unwrap_or(stmt)
}

/// The condition and arms of the `if` that is all that a loop does.
fn guarded_body(inner: &Loop) -> Option<(&Expr, Stmt, Option<&Stmt>)> {
    let (last, before) = inner.body.as_slice().split_last()?;
    let StmtKind::If(guard, then, otherwise) = last.kind() else {
        return None;
    };
    let only_allocates = |stmt: &Stmt| {
        otherwise.is_none()
            && matches!(stmt.kind(), StmtKind::Alloc(buffer) if !guard.uses_buffer(buffer))
    };
    before.iter().all(only_allocates).then(|| {
        let then = match before {
            [] => then.clone(),
            _ => Stmt::seq(before.iter().chain([then]).cloned()),
        };
        (guard, then, otherwise.as_ref())
    })
}

/// A guard, sorted by what its parts say about a loop.
struct Guard<'a> {
    inner: &'a Loop,
    facts: &'a Analyzer,
    invariant: Vec<Expr>,
    /// The guard fails before each of these iterations.
    starts: Vec<Expr>,
    /// The guard fails from each of these iterations on.
    ends: Vec<Expr>,
    others: Vec<Expr>,
}

impl<'a> Guard<'a> {
    fn new(inner: &'a Loop, condition: &Expr, facts: &'a Analyzer) -> Self {
        let [invariant, starts, ends, others] = Default::default();
        let mut guard = Self {
            inner,
            facts,
            invariant,
            starts,
            ends,
            others,
        };
        for part in condition.conjuncts() {
            // What leaves the body is evaluated once, even for an empty loop, so it must not read or
            // fail.
            if !context::is_total(&part, facts) {
                guard.others.push(part);
            } else if !part.uses_var(&inner.var) {
                guard.invariant.push(part);
            } else if is_tile(inner) || guard.add_bound(&part).is_none() {
                guard.others.push(part);
            }
        }
        guard
    }

    fn add_bound(&mut self, part: &Expr) -> Option<()> {
        let excess = excess(part)?;
        // The facts may see through an index variable to the data that defines it, which wraps.
        let (step, base) = [self.facts, &Analyzer::new()]
            .into_iter()
            .filter_map(|facts| facts.stride_of(&excess, &self.inner.var))
            .find(|(_, base)| base.is_index())?;
        // The part holds where `step * i + base <= 0`: up to some iteration if that rises, and from one
        // if it falls.
        match step.as_int()? {
            0 | i64::MIN => return None,
            step @ 1.. => self.ends.push((base.like(step) - base).div_floor(step)),
            step => self.starts.push((base - step - 1).div_floor(-step)),
        }
        Some(())
    }

    /// The start and end of the iterations that pass the bounds. The end may be the smaller.
    fn bounds(&self) -> (Expr, Expr) {
        let range = &self.inner.range;
        let start = self.starts.iter().fold(range.min.clone(), |a, b| a.max(b));
        let end = self.ends.iter().fold(range.end(), |a, b| a.min(b));
        (start, end)
    }

    fn is_bounded(&self) -> bool {
        !(self.starts.is_empty() && self.ends.is_empty())
    }

    /// The loop over `start..end`, around `body`.
    fn part(&self, start: &Expr, end: &Expr, body: Stmt) -> Stmt {
        let simple = |bound: &Expr| match bound.is_index() {
            true => self.facts.simplify_index(bound),
            false => bound.clone(),
        };
        let extent = if start == end {
            0.into()
        } else {
            simple(&fold::sub(end, start))
        };
        let range = Range::new(simple(start), extent);
        if range.extent.as_int() == Some(1) && range.min.is_index() {
            return super::unroll::iteration(&body, &self.inner.var, &range.min);
        }
        fold::statement(
            updated!(Loop {
                range,
                body,
                ..self.inner.clone()
            })
            .into(),
        )
    }

    fn tighten(self, body: Stmt) -> Option<Stmt> {
        if self.invariant.is_empty() && !self.is_bounded() {
            return None;
        }
        let body = when_all(self.others.iter().cloned(), body);
        let (start, end) = self.bounds();
        let tight = match self.is_bounded() {
            true => self.part(&start, &end, body),
            false => self.inner.with_body(body).into(),
        };
        Some(when_all(self.invariant, tight))
    }

    /// The start and end of the iterations in which some element of the tile `body` passes its guard.
    fn busy(&self, mut body: &Stmt) -> (Expr, Expr) {
        let (first, past, mut tile) = (
            self.inner.range.min.clone(),
            self.inner.range.end(),
            Vec::new(),
        );
        while let Some(inner) = body.as_loop().filter(|inner| is_tile(inner)) {
            tile.push(inner.counter());
            body = &inner.body;
        }
        let StmtKind::If(guard, _, None) = body.kind() else {
            return (first, past);
        };
        let parts = guard.conjuncts();
        if !parts.iter().all(|part| context::is_total(part, self.facts)) {
            return (first, past);
        }
        let holds_somewhere =
            |part: &Expr| Some(self.facts.bounds_over(&excess(part)?, &tile).min?.le(0));
        let needed = Expr::all(parts.iter().filter_map(holds_somewhere));
        let Guard { starts, ends, .. } = Guard::new(self.inner, &needed, self.facts);
        let starts = starts
            .iter()
            .filter(|start| !self.facts.can_prove(&first.ge(*start)));
        let ends = ends
            .iter()
            .filter(|end| !self.facts.can_prove(&past.le(*end)));
        (
            starts.fold(first.clone(), |a, b| a.max(b)),
            ends.fold(past.clone(), |a, b| a.min(b)),
        )
    }

    fn peel(self, then: Stmt, otherwise: &Stmt) -> Option<Stmt> {
        let has_loops = then.any(|stmt| stmt.as_loop().is_some_and(|inner| !is_tile(inner)));
        let is_small = !has_loops && context::unrolled_size(&then) <= PEELED_NODES;
        // Each arm then appears once, and the last tile's masks become constants.
        let is_fixed_tail = self.starts.is_empty()
            && self.invariant.is_empty()
            && self
                .facts
                .simplify_index(&self.bounds().1)
                .as_int()
                .is_some();
        if !(self.inner.kind == LoopKind::Serial
            && self.is_bounded()
            && self.others.is_empty()
            && (is_small || is_fixed_tail))
        {
            return None;
        }
        let (past, (first_busy, past_busy)) = (self.inner.range.end(), self.busy(otherwise));
        let (mut start, mut end) = self.bounds();
        // With `first <= start <= end`, no iteration falls into two of the three loops.
        if !self.starts.is_empty() {
            start = self.facts.simplify_index(&start.min(&past));
        }
        end = self.facts.simplify_index(&end.max(&start));
        if !self.invariant.is_empty() {
            end = Expr::select(
                Expr::all(self.invariant.iter().cloned()),
                end,
                start.clone(),
            );
        }
        let first = if self.starts.is_empty() {
            &start
        } else {
            &first_busy
        };
        let before = self.part(first, &start, otherwise.clone());
        let after = self.part(&end, &past_busy, otherwise.clone());
        Some(Stmt::seq([
            before.duplicate(),
            self.part(&start, &end, then),
            after.duplicate(),
        ]))
    }
}
