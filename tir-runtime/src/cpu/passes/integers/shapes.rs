//! What a value is, whatever conversions and order it is spelt with.
//!
//! ```text
//! (1 + a as u32) + b as u32        =>   the addends a and b, and the constant 1
//! (x.min(255) as i16).max(0)       =>   x, clamped to 0..=255
//! ```

use smallvec::SmallVec;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Scalar, UnaryOp};

use super::super::ranges::Span;
use super::facts::{Fact, Facts, holder, is_resizing};
use crate::cpu::ssa::{Builder, Function, Op, Value};

/// How many definitions deep a shape may lie.
const DEPTH: u32 = 8;

/// A function with its facts.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub function: &'a Function,
    pub facts: &'a Facts,
}

/// A sum of a few values and a constant, on unbounded integers.
#[derive(Default)]
pub(super) struct Addends {
    pub added: SmallVec<[Value; 2]>,
    pub subtracted: SmallVec<[Value; 2]>,
    pub constant: i128,
}

impl View<'_> {
    pub fn fact(self, value: Value) -> Fact {
        self.facts.of(self.function, value)
    }

    pub fn span(self, value: Value) -> Span {
        self.fact(value).span
    }

    /// The number in every lane of `value`, if there is just one.
    pub fn constant(self, value: Value) -> Option<i128> {
        let span = self.span(value);
        (span.low == span.high).then_some(span.low)
    }

    /// `value` without the conversions that keep it the same number.
    pub fn bare(self, mut value: Value) -> Value {
        while is_resizing(self.function, &self.function[value]) && !self.fact(value).wraps {
            value = self.function[value].args[0];
        }
        value
    }

    /// The operands of `value`, if it is such an `op`.
    pub fn operands(self, value: Value, op: BinaryOp) -> Option<[Value; 2]> {
        let inst = &self.function[value];
        (inst.op == Op::Binary(op)).then(|| [inst.args[0], inst.args[1]])
    }

    /// The operands of `value`, if it is what `op` makes of them with no wrapping.
    pub fn exactly(self, value: Value, op: BinaryOp) -> Option<[Value; 2]> {
        let value = self.bare(value);
        self.operands(value, op).filter(|_| !self.fact(value).wraps)
    }

    /// `value` as a sum of at most two values that suit `narrow`.
    pub fn addends(self, value: Value, narrow: Scalar) -> Option<Addends> {
        let mut sum = Addends::default();
        self.add_to(&mut sum, (value, false), narrow, DEPTH)?;
        Some(sum)
    }

    fn add_to(
        self,
        sum: &mut Addends,
        (value, is_negated): (Value, bool),
        narrow: Scalar,
        depth: u32,
    ) -> Option<()> {
        let value = self.bare(value);
        let (inst, fact) = (&self.function[value], self.fact(value));
        let sign = if is_negated { -1 } else { 1 };
        if let Some(constant) = self.constant(value) {
            sum.constant += sign * constant;
            return Some(());
        }
        if fact.suits(narrow) {
            let side = [&mut sum.added, &mut sum.subtracted];
            side.into_iter().nth(is_negated.into())?.push(value);
            return (sum.added.len() + sum.subtracted.len() <= 2).then_some(());
        }
        let signs: &[bool] = match inst.op {
            _ if fact.wraps => return None,
            Op::Binary(BinaryOp::Add) => &[false, false],
            Op::Binary(BinaryOp::Sub) => &[false, true],
            Op::Unary(UnaryOp::Neg) => &[true],
            _ => return None,
        };
        (inst.args.iter().zip(signs)).try_for_each(|(&arg, &negates)| {
            self.add_to(
                sum,
                (arg, negates != is_negated),
                narrow,
                depth.checked_sub(1)?,
            )
        })
    }

    /// What `value` clamps, if anything, and the bounds. Those are its span where it has none.
    pub fn clamped(self, value: Value) -> (Value, Span) {
        let mut base = self.bare(value);
        let bounds = self.span(base);
        for _ in 0..DEPTH {
            let limited = [BinaryOp::Min, BinaryOp::Max]
                .into_iter()
                .find_map(|op| self.operands(base, op))
                .filter(|&[_, limit]| self.constant(limit).is_some());
            let Some([inner, _]) = limited else { break };
            base = self.bare(inner);
        }
        (base, bounds)
    }
}

/// A builder with the facts of what it has built.
#[derive(Clone, Copy)]
pub(super) struct Shaper<'a> {
    pub b: &'a Builder<'a>,
    pub facts: &'a Facts,
}

impl Shaper<'_> {
    /// What `look` finds in the function so far.
    pub fn view<T>(self, look: impl FnOnce(View) -> T) -> T {
        look(View {
            function: &self.b.function(),
            facts: self.facts,
        })
    }

    pub fn fact(self, value: Value) -> Fact {
        self.view(|view| view.fact(value))
    }

    /// `value` within `bounds`, which its type holds, with no needless step.
    pub fn clamp(self, mut value: Value, bounds: Span) -> Value {
        let (b, span) = (self.b, self.fact(value).span);
        if span.low < bounds.low {
            value = b.max(value, b.like(value, bounds.low));
        }
        if span.high > bounds.high {
            value = b.min(value, b.like(value, bounds.high));
        }
        value
    }

    /// The number in `span` that has the low bits `bits`, as a `to`. The span has no two such.
    pub fn widen_within(self, bits: Value, span: Span, to: Scalar) -> Value {
        let (b, narrow) = (self.b, self.b.ty(bits).scalar);
        if let Some(scalar) = holder(span, narrow.bytes()) {
            return b.convert(b.convert(bits, scalar), to);
        }
        let excess = span.high - Span::of(narrow).high;
        let wide = b.convert(b.sub(bits, b.like(bits, excess)), to);
        b.add(wide, b.like(wide, excess))
    }
}

/// `value as scalar`, which stays a splat if it is one.
pub(super) fn retyped(b: &Builder, value: Value, scalar: Scalar) -> Value {
    match b.scalar_of(value) {
        Some(each) => b.splat(b.convert(each, scalar), b.ty(value).lanes),
        None => b.convert(value, scalar),
    }
}

/// The same bits, in lanes of type `scalar`.
pub(super) fn regrouped(b: &Builder, value: Value, scalar: Scalar) -> Value {
    let lanes = crate::cpu::ssa::bytes(b.ty(value)) / scalar.bytes();
    b.emit(Op::Reinterpret, scalar.x(lanes as u16), &[value])
}
