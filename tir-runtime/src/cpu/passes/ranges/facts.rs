//! What is known of the scalar integers and conditions of a function, at one point of a walk over it.
//!
//! Each integer has a span, and some are known to be at most another plus a constant. These are
//! statements about whole numbers: a sum or a conversion is seen through only where the spans show
//! that it does not wrap. What is not found within a few steps is not known.

use rustc_hash::FxHashMap;
use tir_core::ir::{BinaryOp, DType, Scalar, UnaryOp};
use tir_core::limits::SIZE;

use super::span::{Span, span_after};
use crate::cpu::ssa::{Branch, Function, Inst, Memory, Op, Value};

/// How many definitions, or known orderings, a question follows one after another.
const DEPTH: u32 = 3;
/// How deep into a condition's `and`s, `or`s and branches a question goes.
pub(super) const CONDITION_DEPTH: u32 = 8;
/// How many of the latest orderings of one value are tried.
const BREADTH: usize = 6;

pub(super) fn is_integer(ty: DType) -> bool {
    !ty.is_vector() && ty.scalar.is_int()
}

/// A comparison of two integers, whose bits are read as a `view`.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub op: BinaryOp,
    pub sides: [Value; 2],
    pub view: Scalar,
}

enum Change {
    Span(Value, Option<Span>),
    Limit(Value),
}

pub(super) struct Facts<'a> {
    pub function: &'a Function,
    /// A condition that is known has a span of one point.
    spans: Vec<Option<Span>>,
    /// For each value, others that it exceeds by at most a constant.
    limits: FxHashMap<Value, Vec<(Value, i128)>>,
    /// The branch that gives each result, and its position there.
    pub origins: FxHashMap<Value, (&'a Branch, usize)>,
    /// What has been assumed, so that it can be forgotten.
    changes: Vec<Change>,
}

impl<'a> Facts<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self {
            function,
            spans: vec![None; function.value_count()],
            limits: FxHashMap::default(),
            origins: FxHashMap::default(),
            changes: Vec::new(),
        }
    }

    /// A point to [go back](Self::forget_since) to.
    pub fn mark(&self) -> usize {
        self.changes.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for change in self.changes.drain(mark..).rev() {
            match change {
                Change::Span(value, old) => self.spans[value.index()] = old,
                Change::Limit(value) => _ = self.limits.entry(value).or_default().pop(),
            }
        }
    }

    pub fn span(&self, value: Value) -> Span {
        self.span_within(value, DEPTH)
    }

    fn span_within(&self, value: Value, depth: u32) -> Span {
        let scalar = self.function[value].ty.scalar;
        if let Some(number) = self.function.number(value).filter(|_| !scalar.is_float()) {
            return Span::point(number.to_int());
        }
        let own = self.spans[value.index()].unwrap_or_else(|| Span::of(scalar));
        match self.step(value).filter(|_| depth > 0) {
            Some((from, by)) => {
                let moved = self.span_within(from, depth - 1).plus(Span::point(by));
                own.meet(moved.wrapped(scalar))
            }
            None => own,
        }
    }

    /// The value and constant whose sum wraps to `value`, if it is a conversion or such a sum.
    fn step(&self, value: Value) -> Option<(Value, i128)> {
        let Inst { op, ty, args } = &self.function[value];
        let from = *args
            .first()
            .filter(|&&from| is_integer(self.function[from].ty))?;
        let by = match op {
            _ if !is_integer(*ty) => return None,
            Op::Convert | Op::Reinterpret => 0,
            Op::Binary(BinaryOp::Add) => self.constant_step(args[1])?,
            _ => return None,
        };
        Some((from, by))
    }

    /// A constant as the distance that adding it goes, which is downwards if its top bit is set.
    pub fn constant_step(&self, value: Value) -> Option<i128> {
        let unused = 64 - self.function[value].ty.scalar.bits();
        Some((self.function.int(value)? << unused >> unused).into())
    }

    /// A value and a constant whose exact sum is `value`.
    pub fn linear(&self, mut value: Value) -> (Value, i128) {
        let mut offset = 0;
        for _ in 0..DEPTH {
            let Some((from, by)) = self.step(value) else {
                break;
            };
            if !(self.span(from).plus(Span::point(by))).fits(self.function[value].ty.scalar) {
                break;
            }
            (value, offset) = (from, offset + by);
        }
        (value, offset)
    }

    /// Notes that `value` lies in `span`, and what that says of what it was made from.
    pub fn narrow(&mut self, mut value: Value, mut span: Span) {
        for _ in 0..=DEPTH {
            span = self.span(value).meet(span);
            let old = self.spans[value.index()].replace(span);
            self.changes.push(Change::Span(value, old));
            let Some((from, by)) = self.step(value) else {
                return;
            };
            let [to, source] = [value, from].map(|value| self.function[value].ty.scalar);
            span = span.plus(Span::point(-by));
            // Equal bits are equal numbers if both types have them.
            let is_exact = match source.bytes() == to.bytes() {
                true => span.fits(source),
                false => self.span(from).fits(to),
            };
            if !is_exact {
                return;
            }
            value = from;
        }
    }

    /// Notes that `a <= b + slack`.
    pub fn limit(&mut self, a: Value, b: Value, slack: i128) {
        let ((a, from_a), (b, from_b)) = (self.linear(a), self.linear(b));
        if [a, b]
            .iter()
            .all(|&side| !self.function[side].op.is_constant())
        {
            let limits = self.limits.entry(a).or_default();
            limits.push((b, slack + from_b - from_a));
            self.changes.push(Change::Limit(a));
        }
    }

    /// Whether `a <= b + slack`.
    pub fn is_at_most(&self, a: Value, b: Value, slack: i128) -> bool {
        self.span(a).high <= self.span(b).low + slack || {
            let ((a, from_a), (b, from_b)) = (self.linear(a), self.linear(b));
            self.follows(a, b, slack + from_b - from_a, DEPTH)
        }
    }

    fn follows(&self, a: Value, b: Value, slack: i128, depth: u32) -> bool {
        if a == b {
            return slack >= 0;
        }
        let limits = self.limits.get(&a).filter(|_| depth > 0);
        self.span(a).high <= self.span(b).low + slack
            || (limits.into_iter().flatten().rev().take(BREADTH))
                .any(|&(limit, excess)| self.follows(limit, b, slack - excess, depth - 1))
    }

    /// Whether all these are scalar integers or conditions, which have spans.
    pub fn are_whole(&self, values: &[Value]) -> bool {
        let mut types = values.iter().map(|&value| self.function[value].ty);
        types.all(|ty| is_integer(ty) || ty == Scalar::Bool)
    }

    /// Notes what the definition of `value` says of it.
    pub fn define(&mut self, value: Value) {
        use BinaryOp::*;
        let function = self.function;
        let Inst { op, ty, args } = &function[value];
        if matches!(op, Op::Load(access) if access.memory == Memory::SIZES) {
            return self.narrow(value, Span::new(0, SIZE.into()));
        }
        if !is_integer(*ty) || !self.are_whole(args) {
            return;
        }
        let span = span_after(op, ty.scalar, |at| self.span(args[at]));
        let Some(span) = span.filter(|span| span.fits(ty.scalar)) else {
            return;
        };
        self.narrow(value, span);
        let (&Op::Binary(op), &[a, b]) = (op, &args[..]) else {
            return;
        };
        let (first, second) = (self.span(a), self.span(b));
        match op {
            Min => [a, b]
                .into_iter()
                .for_each(|side| self.limit(value, side, 0)),
            Max => [a, b]
                .into_iter()
                .for_each(|side| self.limit(side, value, 0)),
            Sub => {
                self.limit(value, a, -second.low);
                if self.is_at_most(b, a, 0) {
                    self.narrow(value, Span::new(0, span.high));
                }
            }
            Rem | FloorMod if second.low >= 0 => self.limit(value, b, -1),
            BitAnd if second.low >= 0 => self.limit(value, b, 0),
            Shr | Div | FloorDiv if first.low >= 0 && second.low >= 0 => self.limit(value, a, 0),
            _ => {}
        }
    }

    /// `condition` as a comparison of integers, or its opposite unless it `holds`.
    pub fn comparison(&self, condition: Value, holds: bool) -> Option<Comparison> {
        use BinaryOp::*;
        let Inst { op, args, .. } = &self.function[condition];
        let (&Op::Binary(op @ (Eq | Ne | Lt | Le)), &[a, b]) = (op, &args[..]) else {
            return None;
        };
        let view = Some(self.function[a].ty)
            .filter(|&ty| is_integer(ty))?
            .scalar;
        let bits = |side: Value| match self.step(side) {
            Some((from, _)) if self.function[side].op == Op::Reinterpret => from,
            _ => side,
        };
        let sides = [a, b].map(bits);
        let comparison = Comparison { op, sides, view };
        Some(if holds {
            comparison
        } else {
            comparison.opposite()
        })
    }

    /// Whether each side reads as it is.
    fn is_plain(&self, Comparison { sides, view, .. }: Comparison) -> bool {
        sides.iter().all(|&side| self.span(side).fits(view))
    }

    pub fn proves(&self, comparison: Comparison) -> bool {
        let Comparison {
            op,
            sides: [a, b],
            view,
        } = comparison;
        let is_plain = self.is_plain(comparison);
        let at_most = |a, b, slack| match is_plain {
            true => self.is_at_most(a, b, slack),
            false => self.span(a).wrapped(view).high <= self.span(b).wrapped(view).low + slack,
        };
        match op {
            BinaryOp::Lt => at_most(a, b, -1),
            BinaryOp::Le => at_most(a, b, 0),
            BinaryOp::Eq => at_most(a, b, 0) && at_most(b, a, 0),
            _ => at_most(a, b, -1) || at_most(b, a, -1),
        }
    }

    pub fn assume_comparison(&mut self, comparison: Comparison) {
        let Comparison {
            op,
            sides: [a, b],
            view,
        } = comparison;
        let ordered = |op, sides| Comparison { op, sides, view };
        let slack = match op {
            BinaryOp::Lt => -1,
            BinaryOp::Le => 0,
            BinaryOp::Eq => {
                self.assume_comparison(ordered(BinaryOp::Le, [b, a]));
                0
            }
            _ => {
                let is_ordered = |&sides: &[Value; 2]| self.proves(ordered(BinaryOp::Le, sides));
                if let Some(sides) = [[a, b], [b, a]].into_iter().find(is_ordered) {
                    self.assume_comparison(ordered(BinaryOp::Lt, sides));
                }
                return;
            }
        };
        let [first, second] = [a, b].map(|side| self.span(side).wrapped(view));
        for (side, span) in [
            (a, first.meet(Span::new(first.low, second.high + slack))),
            (b, second.meet(Span::new(first.low - slack, second.high))),
        ] {
            if span.fits(self.function[side].ty.scalar) {
                self.narrow(side, span);
            }
        }
        if self.is_plain(comparison) {
            self.limit(a, b, slack);
        }
    }

    /// Whether a scalar `bool` is true, if that is known without looking into `and`s and `or`s.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        let Span { low, high } = self.span(condition);
        let is_proved = |&holds: &bool| {
            self.comparison(condition, holds)
                .is_some_and(|it| self.proves(it))
        };
        (low == high)
            .then_some(low != 0)
            .or_else(|| [true, false].into_iter().find(is_proved))
    }

    /// The conditions that are sure to have these values if `condition` is as `holds` says.
    pub fn implied(&self, condition: Value, holds: bool) -> Vec<(Value, bool)> {
        let mut found = vec![(condition, holds)];
        for next in 0..2 * CONDITION_DEPTH as usize {
            let Some(&(condition, holds)) = found.get(next) else {
                break;
            };
            let args = &self.function[condition].args;
            match self.function[condition].op {
                Op::Unary(UnaryOp::Not) => found.push((args[0], !holds)),
                Op::Binary(BinaryOp::BitAnd) if holds => {
                    found.extend(args.iter().map(|&arg| (arg, true)))
                }
                Op::Binary(BinaryOp::BitOr) if !holds => {
                    found.extend(args.iter().map(|&arg| (arg, false)))
                }
                Op::Bound if let Some(&(branch, at)) = self.origins.get(&condition) => {
                    let yields = branch.arms.each_ref().map(|arm| arm.yields[at]);
                    let is_ruled_out = |arm: usize| self.truth(yields[arm]) == Some(!holds);
                    if let Some(taken) = (0..2).find(|&arm| is_ruled_out(1 - arm)) {
                        found.extend([(branch.condition, taken == 0), (yields[taken], holds)]);
                    }
                }
                _ => {}
            }
        }
        found
    }

    pub fn assume(&mut self, condition: Value, holds: bool) {
        for (condition, holds) in self.implied(condition, holds) {
            self.narrow(condition, Span::point(holds.into()));
            if let Some(comparison) = self.comparison(condition, holds) {
                self.assume_comparison(comparison);
            }
        }
    }
}

impl Comparison {
    fn opposite(self) -> Self {
        let [a, b] = self.sides;
        let (op, sides) = match self.op {
            BinaryOp::Lt => (BinaryOp::Le, [b, a]),
            BinaryOp::Le => (BinaryOp::Lt, [b, a]),
            BinaryOp::Eq => (BinaryOp::Ne, [a, b]),
            _ => (BinaryOp::Eq, [a, b]),
        };
        Self { op, sides, ..self }
    }
}
