//! What each integer can be, and the narrowest lanes in which it can be made.
//!
//! ```text
//! 77 * (r as u32) + 128   =>   in 128..=19763, and made in 2 bytes
//! (word & 255) + 1        =>   in 1..=256, but made in 4, since `word` is
//! ```
//!
//! The low bits of a sum, a product or a bit operation depend only on the low bits of its operands, so it
//! may be computed in any lanes, and is whole in those that hold its span. Any other operation needs
//! lanes that hold its operands too.

use std::cell::RefCell;

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Math, Number, Scalar, UnaryOp};

use super::super::interval::Interval;
use super::super::ranges::{Span, span_after};
use crate::cpu::ssa::{Function, Inst, Op, Value, signed, unsigned};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Fact {
    pub(super) span: Span,
    /// Whether it may differ from what its operation gives on unbounded integers.
    pub(super) wraps: bool,
    /// The fewest bytes in which it is made whole, without narrowing anything that it is made from.
    pub(super) whole: usize,
    /// The same for its low bits alone. For a mask, the bytes of what was compared.
    pub(super) low: usize,
}

impl Fact {
    /// Whether it is made in lanes of type `scalar`, or narrower ones, and fits them.
    pub(super) fn suits(self, scalar: Scalar) -> bool {
        self.span.fits(scalar) && self.low <= scalar.bytes()
    }
}

/// The facts of one function, which may still be growing.
#[derive(Default)]
pub(in crate::cpu) struct Facts(RefCell<Vec<Fact>>);

impl Facts {
    pub(super) fn of(&self, function: &Function, value: Value) -> Fact {
        let mut known = self.0.borrow_mut();
        for next in function.values(known.len()..value.index() + 1) {
            let fact = derive(function, next, &known);
            known.push(fact);
        }
        known[value.index()]
    }
}

/// The type of `bytes` bytes that holds all of `span`, unsigned if either does.
pub(super) fn holder(span: Span, bytes: usize) -> Option<Scalar> {
    [unsigned(bytes), signed(bytes)]
        .into_iter()
        .find(|&scalar| span.fits(scalar))
}

/// How an operation may change the width of its lanes. Each has the fewest bytes that it takes.
#[derive(Clone, Copy)]
pub(super) enum Freedom {
    /// The low bits of its result depend only on the low bits of its operands.
    Modular(usize),
    /// It needs lanes that hold all of its operands.
    Exact(usize),
    Fixed,
}

impl Freedom {
    pub fn of(function: &Function, inst: &Inst, span: impl Fn(Value) -> Span) -> Self {
        use BinaryOp::*;
        let operand = function.operand_type(inst);
        if !operand.scalar.is_int() {
            return Self::Fixed;
        }
        match inst.op {
            Op::Convert | Op::Reinterpret if is_resizing(function, inst) => Self::Modular(1),
            Op::Binary(Add | Sub | BitAnd | BitOr | BitXor) | Op::Unary(_) | Op::Select => {
                Self::Modular(1)
            }
            Op::Shuffle(_) => Self::Modular(1),
            Op::Binary(Mul) => Self::Modular(2),
            Op::Binary(op @ (Shl | Shr)) => {
                let amount = span(inst.args[1]);
                let holds = |bytes: &usize| amount.is_within(Span::new(0, 8 * *bytes as i128 - 1));
                // Few machines shift narrow lanes each by its own amount.
                let widths = match function[inst.args[1]].op {
                    Op::Constant(_) | Op::Splat => &[1, 2, 4][..],
                    _ => &[4],
                };
                match widths.iter().copied().find(holds) {
                    Some(least) if op == Shl => Self::Modular(least),
                    Some(least) => Self::Exact(least),
                    None => Self::Fixed,
                }
            }
            Op::Binary(op) if op.is_division() => Self::Exact(2),
            Op::Binary(_) | Op::Math(Math::Abs) => Self::Exact(1),
            Op::Math(Math::CountOnes) if span(inst.args[0]).low >= 0 => Self::Exact(1),
            _ => Self::Fixed,
        }
    }
}

/// Whether `inst` turns each integer into another.
pub(super) fn is_resizing(function: &Function, inst: &Inst) -> bool {
    let operand = function.operand_type(inst);
    matches!(inst.op, Op::Convert | Op::Reinterpret)
        && operand.scalar.is_int()
        && inst.ty.scalar.is_int()
        && operand.lanes == inst.ty.lanes
}

/// What the lanes of an [exact](Freedom::Exact) operation must hold.
pub(super) fn operand_span(inst: &Inst, own: Span, span: impl Fn(Value) -> Span) -> Span {
    let first = span(inst.args[0]);
    match inst.op {
        Op::Binary(op) if op.is_division() => first.union(span(inst.args[1])).union(own),
        Op::Binary(_) => first.union(span(inst.args[1])),
        _ => first,
    }
}

fn derive(function: &Function, value: Value, known: &[Fact]) -> Fact {
    let (inst, of) = (&function[value], |value: Value| known[value.index()]);
    let (scalar, span_of) = (inst.ty.scalar, |value| of(value).span);
    let unbounded = (scalar.is_int()).then(|| unbounded_span(function, value, span_of));
    let unbounded = unbounded.flatten();
    let span = unbounded.map_or(Span::of(scalar), |span| reduced(span, scalar));
    let own = function.operand_type(inst).scalar.bytes();
    let widest = |pick: fn(Fact) -> usize| inst.args.iter().map(|&arg| pick(of(arg))).max();
    let (whole, low) = match (&inst.op, Freedom::of(function, inst, span_of)) {
        (Op::Constant(_) | Op::Lanes(_) | Op::Splat, _) => (span.bytes(), 1),
        (_, Freedom::Modular(least)) => {
            let low = widest(|it| it.low).unwrap_or(1).max(least);
            let [whole, low] = [low.max(span.bytes()), low].map(|it| it.min(scalar.bytes()));
            (whole, low)
        }
        (_, Freedom::Exact(least)) => {
            let needed = operand_span(inst, span, span_of).bytes();
            let bytes = widest(|it| it.whole).unwrap_or(1).max(needed).max(least);
            (bytes.min(own), bytes.min(own))
        }
        (Op::Binary(_) | Op::Unary(_) | Op::Math(_), _) if scalar == Scalar::Bool => {
            let bytes = widest(|it| it.low).unwrap_or(1);
            (bytes, bytes)
        }
        _ => (scalar.bytes(), scalar.bytes()),
    };
    Fact {
        span,
        wraps: unbounded != Some(span),
        whole,
        low,
    }
}

/// What `span` wraps to in `scalar`.
fn reduced(span: Span, scalar: Scalar) -> Span {
    let (all, period) = (Span::of(scalar), 1i128 << scalar.bits());
    let turns = span.low.saturating_sub(all.low).div_euclid(period);
    let back = turns.checked_mul(-period);
    back.map_or(all, |back| span.plus(Span::point(back)).wrapped(scalar))
}

/// The operands of `max(a, b) - min(a, b)`.
pub(super) fn difference_of(function: &Function, value: Value) -> Option<[Value; 2]> {
    let operands = |value: Value, op| {
        let inst = &function[value];
        (inst.op == Op::Binary(op)).then(|| [inst.args[0], inst.args[1]])
    };
    let [larger, smaller] = operands(value, BinaryOp::Sub)?;
    let [a, b] = operands(larger, BinaryOp::Max)?;
    operands(smaller, BinaryOp::Min).filter(|&pair| pair == [a, b] || pair == [b, a])
}

/// The span of the integer `value` before it wraps.
fn unbounded_span(function: &Function, value: Value, span: impl Fn(Value) -> Span) -> Option<Span> {
    use BinaryOp::*;
    let inst = &function[value];
    let (scalar, arg) = (inst.ty.scalar, |nth: usize| span(inst.args[nth]));
    let bits = i128::from(scalar.bits());
    Some(match &inst.op {
        Op::Constant(number) => Span::point(number.to_int()),
        Op::Lanes(numbers) => {
            (numbers.iter().map(|it| Span::point(it.to_int()))).reduce(Span::union)?
        }
        Op::Splat | Op::Extract(_) => arg(0),
        Op::Shuffle(_) => arg(0).union(arg(1)),
        Op::Lookup => arg(1),
        Op::Convert if function[inst.args[0]].ty == Scalar::Bool => Span::new(0, 1),
        Op::Convert if function[inst.args[0]].ty.scalar.is_float() => {
            let float = Interval::of(function, inst.args[0], &Default::default())?;
            let [low, high] =
                [float.low, float.high].map(|it| Number::from_float(it, scalar).to_int());
            Span::new(low, high)
        }
        Op::Convert | Op::Reinterpret if !is_resizing(function, inst) => return None,
        Op::Binary(Sub) if let Some([a, b]) = difference_of(function, value) => {
            let (a, b) = (span(a), span(b));
            Span::new(0, (a.high - b.low).max(b.high - a.low))
        }
        Op::Binary(Mul) if inst.args[0] == inst.args[1] => Span::new(0, arg(0).times(arg(0))?.high),
        Op::Unary(UnaryOp::Not) => arg(0).negated().plus(Span::point(-1)),
        Op::Average => arg(0).union(arg(1)),
        Op::MulHigh => {
            let product = arg(0).times(arg(1))?;
            Span::new(product.low >> bits, product.high >> bits)
        }
        op => span_after(op, scalar, arg)?,
    })
}
