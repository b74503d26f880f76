//! Adds narrow terms to wide lanes, several terms to a lane.
//!
//! ```text
//! a as i32 * b as i32, of bytes    =>   dot_u8_i8(total, a, b), or mul_add_pairs(a as i16, b as i16)
//! a.abs_diff(b) as u32             =>   sum_differences(a, b)
//! ```
//!
//! Any factors that fit 16 bits will do. Bytes of the wrong sign are moved by a constant, whose own
//! product is added back. [`Op::MulAddBytes`] is used only where no pair can pass 16 bits.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType, Math, Scalar};

use super::super::Abilities;
use super::super::ranges::Span;
use super::facts::difference_of;
use super::has;
use super::shapes::{Shaper, View, regrouped, retyped};
use crate::cpu::ssa::{Op, Value};

/// How deep in a sum its products are looked for.
const DEPTH: u32 = 6;
/// With fewer lanes, a term is not worth folding.
const FEWEST_LANES: u16 = 8;

/// An instruction that multiplies bytes, and their types.
type Bytes = (Op, [Scalar; 2]);

const DOTS: &[Bytes] = &[
    (Op::DotBytes(Scalar::I8), [Scalar::I8; 2]),
    (Op::DotBytes(Scalar::U8), [Scalar::U8; 2]),
    (Op::Math(Math::DotU8I8), [Scalar::U8, Scalar::I8]),
    (Op::MulAddBytes, [Scalar::U8, Scalar::I8]),
];

/// One of the things that a term adds up.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub kind: Kind,
    /// The lanes in which it is not zero.
    pub mask: Option<Value>,
    pub is_negated: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Of factors that suit `i16`.
    Product([Value; 2]),
    /// The distance between two bytes of this type.
    Distance([Value; 2], Scalar),
    Plain(Value),
}

impl Part {
    pub fn map(self, map: impl Fn(Value) -> Value) -> Self {
        let kind = match self.kind {
            Kind::Product(factors) => Kind::Product(factors.map(&map)),
            Kind::Distance(ends, scalar) => Kind::Distance(ends.map(&map), scalar),
            Kind::Plain(value) => Kind::Plain(map(value)),
        };
        Self {
            kind,
            mask: self.mask.map(map),
            ..self
        }
    }
}

impl View<'_> {
    /// The parts of `term`, which are added in lanes of its type.
    pub(super) fn parts(self, term: Value) -> Vec<Part> {
        let whole = Part {
            kind: Kind::Plain(term),
            mask: None,
            is_negated: false,
        };
        self.special_parts(whole, term, self.function[term].ty, DEPTH)
            .unwrap_or(vec![whole])
    }

    /// `None` unless some part of `value` is a product or a distance.
    fn special_parts(self, like: Part, value: Value, ty: DType, depth: u32) -> Option<Vec<Part>> {
        use {BinaryOp::*, Scalar::*};
        // A distance of signed bytes is read as an unsigned one.
        let mut value = self.bare(value);
        let mut inst = &self.function[value];
        let suit = |pair: [Value; 2], scalar| pair.iter().all(|&it| self.fact(it).suits(scalar));
        if (inst.ty.scalar, &inst.op) == (U8, &Op::Reinterpret)
            && let Some(ends) = difference_of(self.function, inst.args[0])
            && self.function[ends[0]].ty == I8.x(ty.lanes)
        {
            let kind = Kind::Distance(ends, I8);
            return Some(vec![Part { kind, ..like }]);
        }
        let is_as_wide = |value: Value| self.function[value].ty.scalar.bytes() == ty.scalar.bytes();
        if inst.op == Op::Reinterpret && is_as_wide(value) && is_as_wide(inst.args[0]) {
            value = inst.args[0];
            inst = &self.function[value];
        }
        if self.fact(value).wraps && !is_as_wide(value) || !inst.ty.scalar.is_int() {
            return None;
        }
        let (args, depth) = (&inst.args[..], depth.checked_sub(1)?);
        let kind = match inst.op {
            Op::Binary(Sub) if let Some(ends) = difference_of(self.function, value) => {
                Kind::Distance(ends, [U8, I8].into_iter().find(|&it| suit(ends, it))?)
            }
            Op::Binary(Mul) if ty.scalar.bytes() >= 4 && suit([args[0], args[1]], I16) => {
                Kind::Product([args[0], args[1]].map(|it| self.bare(it)))
            }
            Op::Binary(op @ (Add | Sub)) => {
                let side = |nth: usize| Part {
                    kind: Kind::Plain(args[nth]),
                    is_negated: like.is_negated != (op == Sub && nth == 1),
                    ..like
                };
                let found = [0, 1].map(|nth| self.special_parts(side(nth), args[nth], ty, depth));
                let any = found.iter().any(Option::is_some);
                let each = (0..)
                    .zip(found)
                    .map(|(nth, it)| it.unwrap_or(vec![side(nth)]));
                return any.then(|| each.flatten().collect());
            }
            Op::Select if like.mask.is_none() && self.constant(args[2]) == Some(0) => {
                let mask = Some(args[0]);
                return self.special_parts(Part { mask, ..like }, args[1], ty, depth);
            }
            _ => return None,
        };
        Some(vec![Part { kind, ..like }])
    }

    /// The bytes in each lane of what the instruction for `part` would take.
    pub(super) fn bytes_taken(self, part: Part) -> usize {
        match part.kind {
            Kind::Product([x, y]) => self.fact(x).low.max(self.fact(y).low),
            Kind::Distance(..) => 1,
            Kind::Plain(value) => self.fact(value).whole,
        }
    }
}

/// Sums of pairs of bytes, which a total has taken last. While they fit 16 bits, more can join them.
#[derive(Clone, Copy)]
pub(super) struct Pairs {
    /// The total without them.
    before: Value,
    sums: Value,
    span: Span,
}

/// A sum in the making.
pub(super) struct Total<'a> {
    pub shaper: Shaper<'a>,
    pub abilities: &'a dyn Abilities,
    pub value: Value,
    /// Whether each lane takes the terms next to each other. Otherwise it may take any.
    pub is_ordered: bool,
    /// By the totals that end in them.
    pub pairs: &'a RefCell<FxHashMap<Value, Pairs>>,
}

impl Total<'_> {
    /// `is_shared` tells the factors that other products have too.
    pub fn add(&mut self, part: Part, is_shared: [bool; 2]) {
        let (s, b) = (self.shaper, self.shaper.b);
        let ty = b.ty(self.value);
        let is_folded = match part.kind {
            Kind::Product(factors) => self.product(part, factors, is_shared),
            Kind::Distance(ends, scalar) => {
                let flip = |it| b.xor(it, b.like(it, if scalar.is_signed() { 0x80 } else { 0 }));
                let [x, y] = ends.map(|it| flip(retyped(b, it, Scalar::U8)));
                self.distance(part, [x, y]).or_else(|| {
                    let kind = Kind::Plain(b.sub(b.max(x, y), b.min(x, y)));
                    self.add(Part { kind, ..part }, is_shared);
                    Some(())
                })
            }
            Kind::Plain(value) if s.fact(value).whole < ty.scalar.bytes() => {
                let (fact, byte) = (s.fact(value), retyped(b, value, Scalar::U8));
                let one = b.int(1, Scalar::I8.x(b.ty(value).lanes));
                (fact
                    .suits(Scalar::U8)
                    .then(|| self.distance(part, [byte, b.like(byte, 0)])))
                .flatten()
                .or_else(|| {
                    fact.suits(Scalar::I16)
                        .then(|| self.product(part, [value, one], [false, true]))?
                })
            }
            Kind::Plain(_) => None,
        };
        if is_folded.is_none() {
            let wide = |value| retyped(b, value, ty.scalar);
            let value = match part.kind {
                Kind::Product([x, y]) => b.mul(wide(x), wide(y)),
                Kind::Distance([x, y], _) => {
                    b.sub(b.max(wide(x), wide(y)), b.min(wide(x), wide(y)))
                }
                Kind::Plain(value) => wide(value),
            };
            self.take(self.masked(part, value), part.is_negated);
        }
    }

    fn masked(&self, part: Part, value: Value) -> Value {
        let b = self.shaper.b;
        (part.mask).map_or(value, |mask| b.select(mask, value, b.like(value, 0)))
    }

    /// Adds `sums`, which have the total's type of lane, and any number of them.
    fn take(&mut self, mut sums: Value, is_negated: bool) {
        let (b, lanes) = (self.shaper.b, self.shaper.b.ty(self.value).lanes);
        while let half = b.ty(sums).lanes / 2
            && half >= lanes
        {
            let side = |nth: u16| match self.is_ordered {
                true => b.shuffle(sums, sums, (0..half).map(|at| 2 * at + nth)),
                false => b.slice(sums, nth * half, half),
            };
            sums = b.add(side(0), side(1));
        }
        let op = if is_negated {
            BinaryOp::Sub
        } else {
            BinaryOp::Add
        };
        self.value = b.binary(op, self.value, self.padded(sums, lanes));
    }

    /// `value` and then zeros, in at least so many `lanes`.
    fn padded(&self, mut value: Value, lanes: u16) -> Value {
        let b = self.shaper.b;
        while b.ty(value).lanes < lanes {
            value = b.shuffle(value, b.like(value, 0), 0..2 * b.ty(value).lanes);
        }
        value
    }

    fn distance(&mut self, part: Part, ends: [Value; 2]) -> Option<()> {
        let b = self.shaper.b;
        // Each sum takes 11 bits, which a total of bytes would add up in two parts.
        let holds_sums = b.ty(self.value).scalar.bytes() > 1;
        let suits = !self.is_ordered && holds_sums && b.ty(ends[0]).lanes >= FEWEST_LANES;
        (suits && has(b, self.abilities, Op::SumDifferences, ends[0])).then_some(())?;
        let ends = ends.map(|it| regrouped(b, self.padded(self.masked(part, it), 16), Scalar::U64));
        let sums = b.emit(Op::SumDifferences, b.ty(ends[0]), &ends);
        // The bits above each sum are zeros, whatever lanes they are read as.
        self.take(regrouped(b, sums, b.ty(self.value).scalar), part.is_negated);
        Some(())
    }

    fn product(&mut self, part: Part, factors: [Value; 2], is_shared: [bool; 2]) -> Option<()> {
        let (s, b) = (self.shaper, self.shaper.b);
        let (ty, lanes) = (b.ty(self.value), b.ty(factors[0]).lanes);
        let suits = ty.scalar.bytes() >= 4 && lanes >= FEWEST_LANES;
        let has = |op: &Op| has(b, self.abilities, op.clone(), factors[0]);
        let (has_words, dots) = (has(&Op::MulAddPairs), DOTS.iter().filter(|(op, _)| has(op)));
        (suits && (has_words || dots.clone().next().is_some())).then_some(())?;
        let facts = factors.map(|it| s.fact(it));
        let all = (facts[0].span.times(facts[1].span)?).times(Span::new(0, lanes.into()))?;
        if ty.scalar.bytes() == 8 && !self.is_ordered && all.fits(Scalar::I32) {
            // Widening comes last, when there is least to widen.
            let value = b.int(0, Scalar::I32.x((2 * ty.lanes).min(lanes / 2)));
            let mut words = Self { value, ..*self };
            words.product(
                Part {
                    is_negated: false,
                    ..part
                },
                factors,
                is_shared,
            )?;
            self.take(b.convert(words.value, ty.scalar), part.is_negated);
            return Some(());
        }
        // The constant that brings a factor into bytes of this type.
        let offset = |nth: usize, scalar: Scalar| {
            let (span, all) = (facts[nth].span, Span::of(scalar));
            let offset = if span.fits(scalar) {
                0
            } else {
                all.low - span.low
            };
            let fit = [span.plus(Span::point(offset)), Span::point(offset)];
            (facts[nth].low == 1 && fit.iter().all(|it| it.fits(scalar))).then_some(offset)
        };
        let arrangement = |(left, (op, scalars)): (usize, &'static Bytes)| {
            let offsets = [offset(left, scalars[0])?, offset(1 - left, scalars[1])?];
            let spans = [left, 1 - left].map(|nth| facts[nth].span);
            let moved = offsets.iter().position(|&it| it != 0);
            let reach = [0, 1].map(|at| match offsets[at] {
                0 => spans[at],
                offset => (spans[at].plus(Span::point(offset))).union(Span::point(offset)),
            });
            let pair = reach[0].times(reach[1])?.times(Span::point(2))?;
            let is_exact = *op != Op::MulAddBytes || pair.fits(Scalar::I16);
            // The product of the constant is made once for all that share the other factor.
            let cost = moved.map_or(0, |at| 2 - u8::from(is_shared[[1 - left, left][at]]));
            let rank = (*op == Op::MulAddBytes, cost);
            (is_exact && offsets.contains(&0)).then_some((
                rank,
                op,
                [(left, scalars[0]), (1 - left, scalars[1])],
                offsets,
                pair,
            ))
        };
        let choices = dots.flat_map(|bytes| [(0, bytes), (1, bytes)]);
        let in_bytes = choices.filter_map(arrangement).min_by_key(|it| it.0);
        match in_bytes.filter(|_| !self.is_ordered || lanes >= 4 * ty.lanes) {
            Some((_, op, sides, offsets, pair)) => {
                // A masked lane is zero.
                let pair = pair.union(Span::point(0));
                let mut bytes = sides.map(|(nth, scalar)| retyped(b, factors[nth], scalar));
                let moved = usize::from(offsets[1] != 0);
                bytes[1 - moved] = self.masked(part, bytes[1 - moved]);
                let offset = b.like(bytes[moved], offsets[moved]);
                bytes[moved] = b.add(bytes[moved], offset);
                self.add_bytes(op, bytes, part.is_negated, pair);
                if offsets[moved] != 0 {
                    bytes[moved] = offset;
                    self.add_bytes(op, bytes, !part.is_negated, pair);
                }
            }
            None if !has_words => return None,
            None => {
                let [x, y] = factors.map(|it| retyped(b, it, Scalar::I16));
                let is_square = factors[0] == factors[1];
                let span = facts[0].span.times(facts[1].span)?;
                let span = if is_square {
                    Span::new(0, span.high)
                } else {
                    span
                };
                self.add_words([self.masked(part, x), y], span, part.is_negated);
            }
        }
        Some(())
    }

    /// Adds the products of `bytes` by `op`: in fours, or else in pairs that have this `span`.
    fn add_bytes(&mut self, op: &Op, bytes: [Value; 2], is_negated: bool, span: Span) {
        let b = self.shaper.b;
        if *op != Op::MulAddBytes {
            let fours = bytes.map(|it| regrouped(b, it, Scalar::I32));
            if self.accumulate(op, fours, is_negated).is_none() {
                let args = [b.like(fours[0], 0), fours[0], fours[1]];
                let sums = b.emit(op.clone(), b.ty(fours[0]), &args);
                self.take(b.convert(sums, b.ty(self.value).scalar), is_negated);
            }
            return;
        }
        let pairs = bytes.map(|it| regrouped(b, it, Scalar::I16));
        let (before, sums) = (self.value, b.emit(Op::MulAddBytes, b.ty(pairs[0]), &pairs));
        let last = (self.pairs.borrow().get(&before).copied())
            .filter(|last| b.ty(last.sums) == b.ty(sums));
        let joined = last.and_then(|last| {
            let (op, span) = match is_negated {
                true => (BinaryOp::Sub, last.span.plus(span.negated())),
                false => (BinaryOp::Add, last.span.plus(span)),
            };
            let sums = span
                .fits(Scalar::I16)
                .then(|| b.binary(op, last.sums, sums))?;
            Some(Pairs { sums, span, ..last })
        });
        let is_negated = is_negated && joined.is_none();
        let pairs = joined.unwrap_or(Pairs { before, sums, span });
        self.value = pairs.before;
        self.add_words(
            [pairs.sums, b.like(sums, 1)],
            Span::of(Scalar::I16),
            is_negated,
        );
        if !is_negated {
            self.pairs.borrow_mut().insert(self.value, pairs);
        }
    }

    /// Adds the products of `words`, which are in `span`.
    fn add_words(&mut self, words: [Value; 2], span: Span, is_negated: bool) {
        let (s, b) = (self.shaper, self.shaper.b);
        let pairs = words.map(|it| regrouped(b, it, Scalar::I32));
        if self.accumulate(&Op::DotPairs, pairs, is_negated).is_none() {
            let (sums, to) = (
                b.emit(Op::MulAddPairs, b.ty(pairs[0]), &pairs),
                b.ty(self.value).scalar,
            );
            let sums = match to.bytes() {
                4 => b.convert(sums, to),
                _ => s.widen_within(sums, span.plus(span), to),
            };
            self.take(sums, is_negated);
        }
    }

    /// Adds by `op`, which takes the total as its first operand, if that suits.
    fn accumulate(&mut self, op: &Op, operands: [Value; 2], is_negated: bool) -> Option<()> {
        let b = self.shaper.b;
        let (ty, lanes) = (b.ty(self.value), b.ty(operands[0]).lanes);
        let fits =
            ty.scalar.bytes() == 4 && (lanes == ty.lanes || lanes > ty.lanes && !self.is_ordered);
        let is_first = b.int_of(self.value) == Some(0) && *op == Op::DotPairs;
        (fits && !is_negated && !is_first && has(b, self.abilities, op.clone(), operands[0])).then(
            || {
                for start in (0..lanes).step_by(ty.lanes.into()) {
                    let [x, y] = operands.map(|it| b.slice(it, start, ty.lanes));
                    let total = b.convert(self.value, Scalar::I32);
                    self.value = b.convert(b.emit(op.clone(), b.ty(x), &[total, x, y]), ty.scalar);
                }
            },
        )
    }
}
