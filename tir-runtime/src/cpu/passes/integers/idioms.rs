//! Names what arithmetic on widened integers means, so that it needs no wide lanes.
//!
//! ```text
//! (a as u32 + b as u32 + 1) / 2             =>   average(a, b) as u32
//! (a as i32 - b as i32).abs()               =>   (a.max(b) - a.min(b)) as i32
//! (a as i32 + b as i32).min(255)            =>   a.saturating_add(b) as i32
//! if v > 255 { 255 } else { v as u8 }       =>   v.min(255) as u8
//! ```
//!
//! Each rule looks at what has been rewritten already, so they compose. Each holds on unbounded
//! integers, and applies only where the facts show that nothing wraps.

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Math, Scalar, UnaryOp};

use super::super::Abilities;
use super::super::ranges::Span;
use super::facts::{Facts, is_resizing};
use super::shapes::{Addends, Shaper, View, retyped};
use super::{floats, is_integers, products};
use crate::cpu::ssa::{Builder, Copier, Function, Inst, Op, Rewrite, Value, signed, unsigned};

/// How many terms of a sum are followed back to its accumulator.
const TERMS: u32 = 8;

pub(super) fn name(source: &Function, abilities: &dyn Abilities) -> Function {
    let (builder, facts) = (Builder::keeping_branches(), Facts::default());
    let shaper = Shaper {
        b: &builder,
        facts: &facts,
    };
    Idioms {
        copier: Copier::new(source, &builder),
        shaper,
        abilities,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

struct Idioms<'a> {
    copier: Copier<'a>,
    shaper: Shaper<'a>,
    abilities: &'a dyn Abilities,
}

impl<'a> Rewrite<'a> for Idioms<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        self.copier.copy(value);
        let (function, inst) = (self.copier.source, &self.copier.source[value]);
        if is_integers(inst.ty) || inst.ty.is_vector() && is_integers(function.operand_type(inst)) {
            let named = self.named(self.copier.get(value));
            self.copier.set(value, named);
        }
    }
}

/// The types that are narrower than `bytes`, narrowest first.
fn narrower(bytes: usize) -> impl Iterator<Item = Scalar> {
    let widths = [1, 2, 4].into_iter().filter(move |&it| it < bytes);
    widths.flat_map(|bytes| [unsigned(bytes), signed(bytes)])
}

impl Idioms<'_> {
    /// A value equal to `value`, and of its type.
    fn named(&self, value: Value) -> Value {
        use BinaryOp::*;
        let (s, b) = (self.shaper, self.shaper.b);
        let Inst { op, ty, args } = b.inst(value);
        let better = match op {
            Op::Binary(op) if op.is_comparison() => (self.decided(op, [args[0], args[1]]))
                .or_else(|| self.against_scalar(op, [args[0], args[1]])),
            Op::Convert if ty.scalar.is_float() => floats::of_low_bits(s, args[0]),
            _ if !is_integers(ty) => None,
            Op::Binary(op) if op.is_division() => self.by_power_of_two(op, args[0], args[1]),
            Op::Binary(Mul) => (b.int_of(args[1]))
                .filter(|&by| by > 1 && by.count_ones() == 1)
                .map(|by| b.shl(args[0], by.ilog2())),
            Op::Binary(Shr) => match b.int_of(args[1]) {
                Some(1) => self.average(args[0]),
                Some(by) if (2..ty.scalar.bits().into()).contains(&by) => {
                    products::high_part(s, self.abilities, args[0], by as u32)
                }
                _ => None,
            },
            Op::Convert | Op::Binary(Min | Max)
                if let Some(narrow) = floats::truncated(s, value) =>
            {
                Some(narrow)
            }
            Op::Binary(Min | Max) => self.saturated(value),
            Op::Math(Math::Abs) => self.difference(args[0]),
            Op::Select => (self.extremum(args[0], args[1], args[2]))
                .or_else(|| self.limit(args[0], args[1], args[2]))
                .or_else(|| self.magnitude(args[0], args[1], args[2]))
                .or_else(|| self.masked_terms(args[0], args[1], args[2])),
            _ => None,
        };
        better.map_or(value, |better| b.convert(better, ty.scalar))
    }

    /// An ordering of integers whose spans leave it no choice.
    fn decided(&self, op: BinaryOp, sides: [Value; 2]) -> Option<Value> {
        let (b, [x, y]) = (self.shaper.b, sides.map(|it| self.shaper.fact(it).span));
        let slack = match op {
            _ if !is_integers(b.ty(sides[0])) => return None,
            BinaryOp::Lt => 0,
            BinaryOp::Le => 1,
            _ => return None,
        };
        let (always, never) = (x.high < y.low + slack, x.low >= y.high + slack);
        (always || never).then(|| b.constant(always.into(), b.ty(sides[0]).lanes))
    }

    /// A comparison of narrow lanes with a wide scalar, which decides it alone where it is out of their span.
    fn against_scalar(&self, op: BinaryOp, mut sides: [Value; 2]) -> Option<Value> {
        let (s, b) = (self.shaper, self.shaper.b);
        let at =
            (sides.iter()).position(|&it| is_integers(b.ty(it)) && b.inst(it).op == Op::Splat)?;
        let (lanes, count) = (s.fact(sides[1 - at]), b.ty(sides[at]).lanes);
        if lanes.whole >= s.fact(sides[at]).whole
            || matches!(b.inst(sides[1 - at]).op, Op::Lanes(_))
        {
            return None;
        }
        let scalar = b.scalar_of(sides[at])?;
        let within = s.clamp(scalar, lanes.span);
        let mut outside = [within; 2];
        (sides[at], outside[at]) = (b.splat(within, count), scalar);
        let [test, decided] = [sides, outside].map(|[x, y]| b.binary(op, x, y));
        let is_inside = b.eq(within, scalar);
        let [keeps, forces] =
            [is_inside, b.and(b.not(is_inside), decided)].map(|it| b.splat(it, count));
        Some(b.or(b.and(test, keeps), forces))
    }

    fn by_power_of_two(&self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        use BinaryOp::*;
        let b = self.shaper.b;
        let by = b.int_of(y).filter(|&by| by > 1 && by.count_ones() == 1)?;
        let floors = matches!(op, FloorDiv | FloorMod) || self.shaper.fact(x).span.low >= 0;
        floors.then(|| match op {
            Div | FloorDiv => self.named(b.shr(x, by.ilog2())),
            _ => b.and(x, b.like(x, by - 1)),
        })
    }

    /// The narrowest type in which `value` is a sum that `take` has a use for.
    fn as_sum<T>(&self, value: Value, take: impl Fn(Scalar, Addends) -> Option<T>) -> Option<T> {
        narrower(self.shaper.fact(value).whole)
            .find_map(|narrow| take(narrow, self.shaper.view(|it| it.addends(value, narrow))?))
    }

    /// `sum >> 1`.
    fn average(&self, sum: Value) -> Option<Value> {
        let b = self.shaper.b;
        self.as_sum(sum, |narrow, sum| {
            let (&[x, y], 0 | 1) = (&sum.added[..], sum.constant) else {
                return None;
            };
            let [x, y] = [x, y].map(|it| retyped(b, it, narrow));
            let (differing, rounds_up) = (b.xor(x, y), sum.constant == 1);
            let upper = || b.emit(Op::Average, b.ty(x), &[x, y]);
            Some(match (narrow, rounds_up) {
                (Scalar::U8 | Scalar::U16, true) => upper(),
                (Scalar::U8, false) => b.sub(upper(), b.and(differing, b.like(x, 1))),
                (_, true) => b.sub(b.or(x, y), b.shr(differing, 1)),
                (_, false) => b.add(b.and(x, y), b.shr(differing, 1)),
            })
        })
    }

    /// `sum` as one operation on two values of type `narrow`, and whether that subtracts.
    fn two_sides(&self, narrow: Scalar, sum: &Addends) -> Option<([Value; 2], bool)> {
        let b = self.shaper.b;
        let own = |value| retyped(b, value, narrow);
        let constant = |like: Value, number: i128| {
            (Span::point(number).fits(narrow)).then(|| b.int(number, narrow.x(b.ty(like).lanes)))
        };
        match (&sum.added[..], &sum.subtracted[..], sum.constant) {
            (&[x, y], [], 0) => Some(([own(x), own(y)], false)),
            (&[x], &[y], 0) => Some(([own(x), own(y)], true)),
            (&[x], [], number) => Some(([own(x), constant(x, number.abs())?], number < 0)),
            ([], &[y], number) => Some(([constant(y, number)?, own(y)], true)),
            _ => None,
        }
    }

    /// `signed.abs()`.
    fn difference(&self, signed: Value) -> Option<Value> {
        let b = self.shaper.b;
        self.as_sum(signed, |narrow, sum| {
            let ([x, y], _) = self.two_sides(narrow, &sum).filter(|it| it.1)?;
            let distance = b.sub(b.max(x, y), b.min(x, y));
            Some(b.convert(distance, unsigned(narrow.bytes())))
        })
    }

    /// A sum or a difference that is clamped to the type of its operands, or further.
    fn saturated(&self, value: Value) -> Option<Value> {
        let (s, b) = (self.shaper, self.shaper.b);
        let (base, bounds) = s.view(|view| view.clamped(value));
        let saturating = self.as_sum(base, |narrow, sum| {
            let suits = narrow.bytes() <= 2 && bounds.fits(narrow);
            let (operands, subtracts) = self.two_sides(narrow, &sum).filter(|_| suits)?;
            let math = [Math::SaturatingAdd, Math::SaturatingSub][usize::from(subtracts)];
            Some(b.math(math, &operands))
        });
        saturating.map(|sum| s.clamp(sum, bounds))
    }

    /// The operands of `condition`, if it tests that one integer is below another, and whether they may be equal.
    fn order(&self, condition: Value) -> Option<([Value; 2], bool)> {
        self.shaper.view(|view| {
            let strict = view.operands(condition, BinaryOp::Lt);
            let sides = strict.or_else(|| view.operands(condition, BinaryOp::Le))?;
            is_integers(view.function[sides[0]].ty).then_some((sides, strict.is_none()))
        })
    }

    /// `if a < b { a } else { b }`, and the opposite.
    fn extremum(&self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        let (b, (sides, _)) = (self.shaper.b, self.order(condition)?);
        let [low, high, x, y] = self
            .shaper
            .view(|view| [sides[0], sides[1], then, otherwise].map(|it| view.bare(it)));
        let op = match (x, y) {
            _ if (x, y) == (low, high) => BinaryOp::Min,
            _ if (x, y) == (high, low) => BinaryOp::Max,
            _ => return None,
        };
        Some(b.binary(op, then, otherwise))
    }

    /// A choice that gives a constant on one side of that constant, and the value itself on the other.
    fn limit(&self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        let (s, ([low, high], or_equal)) = (self.shaper, self.order(condition)?);
        let (tested, bounds) = s.view(|view| {
            // The arms are for values up to `last`, and past it.
            let (tested, last, arms) = match (view.constant(low), view.constant(high)) {
                (_, Some(limit)) => (low, limit - i128::from(!or_equal), [then, otherwise]),
                (Some(limit), _) => (high, limit - i128::from(or_equal), [otherwise, then]),
                _ => return None,
            };
            let fixed = arms.iter().position(|&arm| view.constant(arm).is_some())?;
            let limit = view
                .constant(arms[fixed])
                .filter(|it| (last..=last + 1).contains(it))?;
            let (base, bounds) = view.clamped(view.low_bits_of(arms[1 - fixed]));
            let is_limit = base == view.bare(tested) && Span::point(limit).is_within(bounds);
            is_limit.then_some(match fixed {
                0 => (tested, Span::new(limit, bounds.high)),
                _ => (tested, Span::new(bounds.low, limit)),
            })
        })?;
        let fits = bounds.fits(s.b.ty(tested).scalar);
        fits.then(|| self.named(s.clamp(tested, bounds)))
    }

    /// `if a < b { b - a } else { a - b }`, and `if a < 0 { -a } else { a }`.
    fn magnitude(&self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        let (s, b, ([low, high], _)) = (self.shaper, self.shaper.b, self.order(condition)?);
        let is_difference = |view: View, arm: Value, from: Value, taken: Value| {
            let is = |a, b| view.bare(a) == view.bare(b);
            match (&view.function[arm].op, &view.function[arm].args[..]) {
                _ if view.constant(taken) == Some(0) && is(arm, from) => true,
                (Op::Binary(BinaryOp::Sub), &[x, y]) => is(x, from) && is(y, taken),
                (Op::Unary(UnaryOp::Neg), &[y]) => view.constant(from) == Some(0) && is(y, taken),
                _ => false,
            }
        };
        let is_match = s.view(|it| {
            is_difference(it, then, high, low) && is_difference(it, otherwise, low, high)
        });
        let (scalar, own) = (b.ty(low).scalar, b.ty(then).scalar);
        (is_match && own.bytes() <= scalar.bytes()).then(|| {
            match [low, high].map(|it| b.int_of(it) == Some(0)) {
                [_, true] => self.named(b.math(Math::Abs, &[low])),
                [true, _] => self.named(b.math(Math::Abs, &[high])),
                _ => b.sub(b.max(low, high), b.min(low, high)),
            }
        })
    }

    /// `if c { s + t } else { s }` as `s + if c { t } else { 0 }`, where the terms are narrower than their sum.
    fn masked_terms(&self, condition: Value, then: Value, total: Value) -> Option<Value> {
        let (s, b) = (self.shaper, self.shaper.b);
        let (mut terms, mut rest) = (Vec::new(), then);
        for _ in 0..TERMS {
            let Inst { op, args, .. } = b.inst(rest);
            let Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)) = op else {
                return None;
            };
            let at = usize::from(op == BinaryOp::Add && args[1] == total);
            terms.push((op, args[1 - at]));
            rest = args[at];
            if rest == total {
                let is_narrow = |&(_, term): &(_, Value)| s.fact(term).low < s.fact(total).low;
                let add = |sum, &(op, term): &(_, Value)| {
                    b.binary(op, sum, b.select(condition, term, b.like(term, 0)))
                };
                return (terms.iter().all(is_narrow)).then(|| terms.iter().rfold(total, add));
            }
        }
        None
    }
}

impl View<'_> {
    /// What `value` is the low bits of.
    fn low_bits_of(self, mut value: Value) -> Value {
        let size = |value: Value| self.function[value].ty.scalar.bytes();
        while is_resizing(self.function, &self.function[value])
            && size(self.function[value].args[0]) >= size(value)
        {
            value = self.function[value].args[0];
        }
        value
    }
}
