//! What holds of a loop's parameters at the start of every iteration.
//!
//! ```text
//! if 0 < i { j = i; loop { …; j -= 1; while 0 < j } }   =>   0 < j <= i
//! ```
//!
//! A part of a `while` loop's condition holds of the parameters if it holds of their first values too.
//! A span holds if it has the first value, and gives a next value within itself. A parameter that only rises, or only falls, stays on one side of its first value as long as no step
//! wraps, which that condition or the number of iterations must show.

use tir_core::ir::{BinaryOp, Scalar};

use super::facts::{Comparison, Facts, is_integer};
use super::span::{Span, span_after};
use crate::cpu::ssa::{Inst, Loop, Op, Repeat, Value};

/// How many sums and choices are followed from a parameter's next value back to it.
const STEP_DEPTH: u32 = 6;
/// How often a span is widened, in the search for one that a loop keeps to.
const ROUNDS: usize = 3;

impl Facts<'_> {
    /// Assumes it all, given what holds before `source`.
    pub fn enter(&mut self, source: &Loop) {
        let kept = match source.repeat {
            Repeat::While(condition) => self.kept_comparisons(source, condition),
            Repeat::Times(_) => Vec::new(),
        };
        let assume_kept =
            |facts: &mut Self| kept.iter().for_each(|&it| facts.assume_comparison(it));
        assume_kept(self);
        for (at, &param) in source.params.iter().enumerate() {
            let (ty, init) = (self.function[param].ty, source.inits[at]);
            if is_integer(ty) {
                self.narrow(param, self.closed_span(source, at));
            }
            let steps =
                is_integer(ty).then(|| self.steps(source, at, source.body.yields[at], STEP_DEPTH));
            let Some(steps) = steps.flatten() else {
                continue;
            };
            let (first, all) = (self.span(init), Span::of(ty.scalar));
            let span = match source.repeat {
                Repeat::Times(count) => {
                    let taken = Span::new(0, (self.span(count).high - 1).max(0));
                    let span = steps.times(taken).map(|way| first.plus(way));
                    span.filter(|span| span.fits(ty.scalar))
                }
                Repeat::While(_) => {
                    let guesses = [first.low.min(0), all.low]
                        .map(|low| Span::new(low, first.high))
                        .into_iter()
                        .chain([Span::new(first.low, all.high)]);
                    guesses.into_iter().find(|&guess| {
                        let mark = self.mark();
                        self.narrow(param, guess);
                        assume_kept(self);
                        let next = self.span(param).plus(steps);
                        self.forget_since(mark);
                        next.is_within(guess)
                    })
                }
            };
            let Some(span) = span else {
                continue;
            };
            self.narrow(param, span);
            if steps.low >= 0 {
                self.limit(init, param, 0);
            }
            if steps.high <= 0 {
                self.limit(param, init, 0);
            }
            if let (Repeat::Times(count), ..=1) = (source.repeat, steps.high) {
                self.limit_by_count(param, init, count);
            }
        }
        assume_kept(self);
    }

    /// A span that has the first value of parameter `at`, and that no iteration leaves.
    fn closed_span(&self, source: &Loop, at: usize) -> Span {
        let (param, next) = (source.params[at], source.body.yields[at]);
        let mut span = self.span(source.inits[at]);
        for _ in 0..ROUNDS {
            let later = self.foresee(source, (param, span), next, STEP_DEPTH);
            if later.is_within(span) {
                return span;
            }
            span = span.union(later);
        }
        let later = self.foresee(source, (param, self.span(param)), next, STEP_DEPTH);
        self.span(source.inits[at]).union(later)
    }

    /// The span that `value` will have in an iteration of `source` in which one parameter is as `given`.
    fn foresee(&self, source: &Loop, given: (Value, Span), value: Value, depth: u32) -> Span {
        let Inst { op, ty, args } = &self.function[value];
        if value == given.0 {
            return given.1;
        }
        let is_open = depth > 0 && self.function.depth(value) >= source.depth;
        if !is_open || !is_integer(*ty) || !self.are_whole(args) {
            return self.span(value);
        }
        let of = |value| self.foresee(source, given, value, depth - 1);
        let span = match self.origins.get(&value) {
            Some(&(branch, at)) => {
                Some(of(branch.arms[0].yields[at]).union(of(branch.arms[1].yields[at])))
            }
            None => span_after(op, ty.scalar, |at| of(args[at])),
        };
        span.map_or_else(|| self.span(value), |span| span.wrapped(ty.scalar))
    }

    /// Notes that `param < init + count`.
    fn limit_by_count(&mut self, param: Value, init: Value, count: Value) {
        self.limit(param, count, self.span(init).high - 1);
        if let Inst {
            op: Op::Binary(BinaryOp::Sub),
            args,
            ..
        } = &self.function[count]
            && args[1] == init
            && self.span(init).plus(self.span(count)).fits(Scalar::I64)
        {
            self.limit(param, args[0], -1);
        }
    }

    /// The comparisons that each iteration starts with. The flags that it does are assumed at once.
    fn kept_comparisons(&mut self, source: &Loop, condition: Value) -> Vec<Comparison> {
        let position = |value| source.body.yields.iter().position(|&next| next == value);
        let mut kept = Vec::new();
        for (condition, holds) in self.implied(condition, true) {
            if let Some(at) = position(condition)
                && self.truth(source.inits[at]) == Some(holds)
            {
                self.narrow(source.params[at], Span::point(holds.into()));
            }
            let of = |values: &[Value]| {
                let comparison = self.comparison(condition, holds)?;
                let [a, b] = comparison
                    .sides
                    .map(|side| match self.function.depth(side) {
                        depth if depth < source.depth => Some(side),
                        _ => position(side).map(|at| values[at]),
                    });
                Some(Comparison {
                    sides: [a?, b?],
                    ..comparison
                })
            };
            if of(&source.inits).is_some_and(|first| self.proves(first)) {
                kept.extend(of(&source.params));
            }
        }
        kept
    }

    /// What has been added to parameter `at` to give `value`, if that is all that was done to it.
    fn steps(&self, source: &Loop, at: usize, value: Value, depth: u32) -> Option<Span> {
        if value == source.params[at] {
            return Some(Span::point(0));
        }
        let (Inst { op, args, .. }, depth) = (&self.function[value], depth.checked_sub(1)?);
        let to = |value| self.steps(source, at, value, depth);
        let amount = |by| {
            self.constant_step(by)
                .map_or_else(|| self.span(by), Span::point)
        };
        match op {
            Op::Binary(BinaryOp::Add) => {
                (0..2).find_map(|side| Some(to(args[side])?.plus(amount(args[1 - side]))))
            }
            Op::Binary(BinaryOp::Sub) => Some(to(args[0])?.plus(amount(args[1]).negated())),
            Op::Select => Some(to(args[1])?.union(to(args[2])?)),
            _ => {
                let (branch, result) = *self.origins.get(&value)?;
                let [then, otherwise] = &branch.arms;
                Some(to(then.yields[result])?.union(to(otherwise.yields[result])?))
            }
        }
    }
}
