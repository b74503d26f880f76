//! Simplifies scalar code by what branches, checks and loops say of its integers.
//!
//! ```text
//! if i < n { check 0 <= i && i < n; check 0 <= k && k < n; x = i / 7 }    // for a size n, and i from 0
//!   =>   if i < n { check (k as u64) < (n as u64); x = (i as u64) / 7 }
//! ```
//!
//! A condition is simplified where it is used, and any other value where it is defined. Each is
//! replaced by one that is equal wherever the [facts](facts) of that point hold, which they do
//! wherever it is visible. A check goes only if it cannot fail there.

mod facts;
mod induction;
mod span;

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Scalar, UnaryOp};

use self::facts::{CONDITION_DEPTH, Facts, is_integer};
pub(super) use self::span::{Span, span_after};
use crate::cpu::ssa::{
    Branch, Builder, Copier, Function, Inst, Loop, Node, Op, Region, Repeat, Rewrite, Value,
    unsigned,
};

/// It leaves every branch a branch. `None` if no loop tests, divides or converts scalars, so that little is lost.
pub(super) fn use_ranges(source: &Function) -> Option<Function> {
    let (mut facts, mut is_worthwhile) = (Facts::new(source), false);
    source.body.walk(&mut |node| match node {
        Node::Branch(inner) => {
            let results = inner.results.iter().enumerate();
            (facts.origins).extend(results.map(|(at, &result)| (result, (&**inner, at))));
        }
        Node::Loop(inner) => is_worthwhile = is_worthwhile || may_gain(source, inner),
        Node::Inst(_) => {}
    });
    if !is_worthwhile {
        return None;
    }
    let builder = Builder::keeping_branches();
    let copier = Copier::new(source, &builder);
    Ranges { copier, facts }.nodes(&source.body.nodes);
    Some(builder.finish())
}

fn may_gain(function: &Function, source: &Loop) -> bool {
    let mut does = matches!(source.repeat, Repeat::While(_));
    function.for_each_inst(&source.body.nodes, |_, inst| {
        does |= match inst.op {
            Op::Convert => inst.ty.scalar.is_float() && function[inst.args[0]].ty == Scalar::U64,
            Op::Binary(op) => {
                op.is_division() && is_integer(inst.ty) && {
                    let by = function.int(inst.args[1]);
                    matches!(op, BinaryOp::Div | BinaryOp::Rem)
                        || by.is_none_or(|by| by.count_ones() > 1)
                }
            }
            _ => matches!(inst.op, Op::Check(_)),
        }
    });
    does
}

struct Ranges<'a> {
    copier: Copier<'a>,
    facts: Facts<'a>,
}

impl<'a> Ranges<'a> {
    /// The simplest value that equals `value` here.
    fn used(&mut self, value: Value) -> Value {
        let ty = self.copier.source[value].ty;
        match self.facts.span(value) {
            _ if ty == Scalar::Bool => self.condition(value, CONDITION_DEPTH / 2),
            // A constant waits for nothing.
            Span { low, high } if low == high && is_integer(ty) => self.copier.builder.int(low, ty),
            _ => self.copier.get(value),
        }
    }

    fn condition(&mut self, value: Value, depth: u32) -> Value {
        let (b, inst) = (self.copier.builder, &self.copier.source[value]);
        if let Some(known) = self.facts.truth(value) {
            return b.constant(known.into(), 1);
        }
        match (&inst.op, depth.checked_sub(1)) {
            (Op::Unary(UnaryOp::Not), Some(depth)) => b.not(self.condition(inst.args[0], depth)),
            (&Op::Binary(op @ (BinaryOp::BitAnd | BinaryOp::BitOr)), Some(depth)) => {
                let parts = [0, 1].map(|at| self.condition(inst.args[at], depth));
                let are_open = parts.iter().all(|&part| b.int_of(part).is_none());
                let is_range = op == BinaryOp::BitAnd && are_open;
                (is_range
                    .then(|| self.in_range(inst.args[0], inst.args[1]))
                    .flatten())
                .unwrap_or_else(|| b.binary(op, parts[0], parts[1]))
            }
            _ => self.copier.get(value),
        }
    }

    /// `0 <= x && x < high` as one unsigned comparison, which takes what is negative for large.
    fn in_range(&self, above: Value, below: Value) -> Option<Value> {
        use BinaryOp::{Le, Lt};
        let (source, b) = (self.copier.source, self.copier.builder);
        let (above, below) = (&source[above], &source[below]);
        let (Op::Binary(Le), &Op::Binary(op @ (Lt | Le))) = (&above.op, &below.op) else {
            return None;
        };
        let is_range = source.int(above.args[0]) == Some(0)
            && above.args[1] == below.args[0]
            && is_integer(source[below.args[1]].ty)
            && self.facts.span(below.args[1]).low >= 0;
        is_range.then(|| {
            let [x, high] = [0, 1].map(|at| self.copier.get(below.args[at]));
            let scalar = unsigned(b.ty(x).scalar.bytes());
            b.binary(op, b.bits_as(x, scalar), b.bits_as(high, scalar))
        })
    }

    /// A cheaper way to compute `value`, if its operands are scalar integers.
    fn simpler(&self, value: Value) -> Option<Value> {
        use BinaryOp::*;
        let (source, b, facts) = (self.copier.source, self.copier.builder, &self.facts);
        let Inst { op, ty, args } = &source[value];
        if !args.iter().all(|&arg| is_integer(source[arg].ty)) {
            return None;
        }
        let (get, span) = (
            |at: usize| self.copier.get(args[at]),
            |at: usize| facts.span(args[at]),
        );
        match *op {
            Op::Binary(op @ (Min | Max)) => {
                let lesser = (0..2).find(|&at| facts.is_at_most(args[at], args[1 - at], 0))?;
                Some(get(if op == Min { lesser } else { 1 - lesser }))
            }
            Op::Binary(BitAnd) => {
                let mask = source.number(args[1])?.to_int();
                (mask & (mask + 1) == 0 && span(0).is_within(Span::new(0, mask))).then(|| get(0))
            }
            Op::Binary(op) if op.is_division() && span(0).low >= 0 && span(1).low >= 0 => {
                let is_shift = source.int(args[1]).is_some_and(|by| by.count_ones() == 1);
                let is_short = !is_shift && span(0).union(span(1)).fits(Scalar::U32);
                let scalar = unsigned(ty.scalar.bytes().min(if is_short { 4 } else { 8 }));
                let [x, y] = [0, 1].map(|at| b.convert(get(at), scalar));
                let op = if matches!(op, Div | FloorDiv) {
                    Div
                } else {
                    Rem
                };
                Some(b.convert(b.binary(op, x, y), ty.scalar))
            }
            // Machines convert signed integers to floats sooner.
            Op::Convert if ty.scalar.is_float() => {
                let is_signed = source[args[0]].ty == Scalar::U64 && span(0).fits(Scalar::I64);
                is_signed.then(|| b.convert(b.bits_as(get(0), Scalar::I64), ty.scalar))
            }
            Op::Convert if ty.scalar.bytes() == 8 => match facts.linear(value) {
                (base, by) if base != value && source[base].ty == *ty => {
                    Some(b.add(self.copier.get(base), b.int(by, *ty)))
                }
                // Extending with zeros is free.
                _ => (source[args[0]].ty == Scalar::I32 && span(0).low >= 0)
                    .then(|| b.convert(b.bits_as(get(0), Scalar::U32), ty.scalar)),
            },
            _ => None,
        }
    }

    /// Copies `region`, and returns what it yields with the span of each.
    fn region(&mut self, region: &'a Region) -> (Vec<Value>, Vec<Span>) {
        self.nodes(&region.nodes);
        let spans = region.yields.iter().map(|&value| self.facts.span(value));
        let spans = spans.collect();
        (self.carry(&region.yields), spans)
    }

    fn note_results(&mut self, results: &[Value], spans: &[Span]) {
        for (&result, &span) in results.iter().zip(spans) {
            if is_integer(self.copier.source[result].ty) {
                self.facts.narrow(result, span);
            }
        }
    }
}

impl<'a> Rewrite<'a> for Ranges<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn carry(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.used(value)).collect()
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        self.facts.define(value);
        let copy = self.simpler(value).unwrap_or_else(|| {
            let mut args = self.copier.args(value);
            if matches!(inst.op, Op::Check(_) | Op::Select | Op::Convert) {
                args[0] = self.used(inst.args[0]);
            }
            b.emit(inst.op.clone(), inst.ty, &args)
        });
        self.copier.set(value, copy);
        if let Op::Check(_) = inst.op {
            self.facts.assume(inst.args[0], true);
        }
    }

    fn branch(&mut self, source: &'a Branch) {
        let (b, mut spans) = (self.copier.builder, Vec::new());
        let results = b.branch(self.used(source.condition), |taken| {
            let mark = self.facts.mark();
            self.facts.assume(source.condition, taken);
            let (yields, own) = self.region(&source.arms[usize::from(!taken)]);
            self.facts.forget_since(mark);
            spans = match spans.is_empty() {
                true => own,
                false => own.iter().zip(&spans).map(|(a, &b)| a.union(b)).collect(),
            };
            yields
        });
        self.bind(&source.results, &results);
        self.note_results(&source.results, &spans);
    }

    fn repeat(&mut self, source: &'a Loop) {
        let (b, mut spans) = (self.copier.builder, Vec::new());
        let results = b.repeat_like(
            source,
            self.carry(&source.inits),
            &source.writes,
            |params| {
                let (mark, yields);
                mark = self.facts.mark();
                self.bind(&source.params, params);
                self.facts.enter(source);
                (yields, spans) = self.region(&source.body);
                let repeat = source.repeat.map(|value| self.used(value));
                self.facts.forget_since(mark);
                (yields, repeat)
            },
        );
        self.bind(&source.results, &results);
        self.note_results(&source.results, &spans);
    }
}
