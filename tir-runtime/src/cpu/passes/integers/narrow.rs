//! Computes each vector of integers in the narrowest lanes that its users cannot tell from its own.
//!
//! ```text
//! ((77 * r as u32 + 150 * g as u32) >> 8) as u8   =>   ((77 * r as u16 + 150 * g as u16) >> 8) as u8
//! (v >> 8).clamp(0, 255) as u8                    =>   saturate(v >> 8)
//! ```
//!
//! A value gets lanes that hold all of it, or else as many bytes as any user takes: see [`Freedom`]. So
//! one that is extended is whole, and one that is not whole is only ever truncated. Conversions cost too,
//! so neither is moved to where it would be done more often.

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Math, Scalar};

use super::super::Abilities;
use super::super::ranges::Span;
use super::facts::{Facts, Freedom, holder, operand_span};
use super::shapes::{Shaper, View, retyped};
use super::{is_integers, products, quotients, resize};
use crate::cpu::ssa::{
    Builder, Copier, Function, Inst, Node, Op, Rewrite, Value, Values, signed, unsigned,
};

pub(super) fn narrow(source: &Function, abilities: &dyn Abilities) -> Function {
    let (builder, [old, new]) = (Builder::keeping_branches(), <[Facts; 2]>::default());
    let view = View {
        function: source,
        facts: &old,
    };
    // A second round knows which values some user widens anyway.
    let (_, widened) = plan(
        view,
        abilities.vector_bytes(),
        &vec![0; source.value_count()],
    );
    Narrow {
        copier: Copier::new(source, &builder),
        view,
        shaper: Shaper {
            b: &builder,
            facts: &new,
        },
        abilities,
        lanes: plan(view, abilities.vector_bytes(), &widened).0,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

/// The type that each instruction works on, if it is free to change, and the most bytes that are taken of
/// each value. `widened` are those of an earlier round.
fn plan(view: View, vector_bytes: usize, widened: &[usize]) -> (Vec<Option<Scalar>>, Vec<usize>) {
    let (function, mut insts) = (view.function, Vec::new());
    let mut wanted = vec![0; function.value_count()];
    function.body.walk(&mut |node| match node {
        Node::Inst(value) => insts.push(*value),
        _ => node.for_each_use(function, |it| {
            wanted[it.index()] = function[it].ty.scalar.bytes()
        }),
    });
    let mut lanes = vec![None; function.value_count()];
    for &value in insts.iter().rev() {
        let inst = &function[value];
        let chosen = is_integers(function.operand_type(inst))
            .then(|| choose(view, value, wanted[value.index()], vector_bytes, widened));
        lanes[value.index()] = chosen.flatten();
        for (nth, &arg) in inst.args.iter().enumerate() {
            let taken = taken_as(view, inst, nth, lanes[value.index()]);
            let bytes = taken.bytes().min(function[arg].ty.scalar.bytes());
            wanted[arg.index()] = bytes.max(wanted[arg.index()]);
        }
    }
    (lanes, wanted)
}

/// The lanes for `value`, of which its users take so many `wanted` bytes.
fn choose(
    view: View,
    value: Value,
    wanted: usize,
    vector_bytes: usize,
    widened: &[usize],
) -> Option<Scalar> {
    let (function, fact, span) = (view.function, view.fact(value), |it| view.span(it));
    let (inst, mut bytes) = (&function[value], fact.whole);
    let own = match inst.ty.scalar {
        Scalar::Bool => function.operand_type(inst).scalar,
        scalar => scalar,
    };
    // The mask of a remainder is as wide as what it masks already.
    let is_numbered = |&arg: &Value| matches!(function[arg].op, Op::Lanes(_));
    if inst.ty.scalar == Scalar::Bool && inst.args.iter().any(is_numbered) {
        return None;
    }
    let count = |test: &dyn Fn(Value) -> bool| {
        let varies = |arg: Value| !matches!(function[arg].op, Op::Constant(_) | Op::Splat);
        (inst.args.iter().filter(|&&arg| varies(arg) && test(arg))).count()
    };
    // In one register, wide lanes are no slower, and several users may share one widened operand.
    let is_free = wanted * usize::from(inst.ty.lanes) <= vector_bytes
        && count(&|arg| view.fact(arg).whole >= bytes) <= 1
        && inst.op != Op::Binary(BinaryOp::Mul);
    let has_wide_operands = count(&|arg| widened[arg.index()] < wanted) == 0;
    let may_stay_wide = (is_free || has_wide_operands && matches!(inst.op, Op::Binary(_)))
        && !matches!(inst.op, Op::Select | Op::Math(Math::CountOnes))
        && !matches!(inst.op, Op::Binary(op) if op.is_division());
    if may_stay_wide {
        bytes = bytes.max(wanted);
    }
    let held = match Freedom::of(function, inst, span) {
        Freedom::Modular(least) => {
            let narrowest = wanted.max(least).min(bytes);
            bytes = match count(&|arg| view.fact(arg).low > narrowest) {
                0 | 1 => narrowest,
                _ => narrowest.max(fact.low),
            };
            fact.span
        }
        Freedom::Exact(_) => {
            let operands = operand_span(inst, fact.span, span);
            // The bits that a shift brings down may all lie in narrower lanes.
            if inst.op == Op::Binary(BinaryOp::Shr)
                && holder(operands, bytes / 2 + bytes % 2).is_none()
            {
                let reach = wanted + (span(inst.args[1]).high as usize).div_ceil(8);
                bytes = bytes.min(reach.next_power_of_two().max(view.fact(inst.args[0]).low));
            }
            operands
        }
        Freedom::Fixed => return None,
    };
    Some(match inst.op {
        // Some machines compare only signed lanes.
        _ if inst.ty.scalar == Scalar::Bool && held.fits(signed(bytes)) => signed(bytes),
        _ if bytes == own.bytes() => own,
        Op::Math(Math::Abs) if held.low < 0 => signed(bytes),
        _ => holder(held, bytes).unwrap_or(unsigned(bytes)),
    })
}

/// The type in which `inst` takes its `nth` operand, if it works on `lanes`.
fn taken_as(view: View, inst: &Inst, nth: usize, lanes: Option<Scalar>) -> Scalar {
    let (arg, own) = (inst.args[nth], view.function[inst.args[nth]].ty);
    // Machines convert and gather by `i32`.
    let prefers_i32 = inst.op == Op::Convert || inst.op.access().is_some() && nth == 1;
    match lanes {
        _ if !is_integers(own) => own.scalar,
        Some(scalar) => scalar,
        None if prefers_i32 && view.span(arg).fits(Scalar::I32) => Scalar::I32,
        None => own.scalar,
    }
}

struct Narrow<'a> {
    /// A copy may have narrower lanes than its original.
    copier: Copier<'a>,
    view: View<'a>,
    shaper: Shaper<'a>,
    abilities: &'a dyn Abilities,
    lanes: Vec<Option<Scalar>>,
}

impl Narrow<'_> {
    /// The original `value`, as `to`.
    fn get(&self, value: Value, to: Scalar) -> Value {
        let (b, copy) = (self.shaper.b, self.copier.get(value));
        if !is_integers(b.ty(copy)) {
            return copy;
        }
        let (from, span) = (b.ty(copy).scalar, self.view.span(value));
        if from.bytes() < to.bytes() {
            let whole = holder(span, from.bytes()).expect("what is extended is whole");
            return retyped(b, retyped(b, copy, whole), to);
        }
        let varies = b.scalar_of(copy).is_none() && !b.inst(copy).op.is_constant();
        let is_truncated = from.bytes() > to.bytes() && varies;
        let saturated = is_truncated.then(|| self.saturated(copy, span, to.bytes()));
        retyped(b, saturated.flatten().unwrap_or(copy), to)
    }

    /// `copy`, which is in `span`, in lanes of `bytes` by saturating, if that saves a clamp or a mask.
    fn saturated(&self, copy: Value, span: Span, bytes: usize) -> Option<Value> {
        let (s, b, to) = (self.shaper, self.shaper.b, holder(span, bytes)?);
        let is_possible = |value: Value| {
            let scalar = b.ty(value).scalar;
            (bytes + 1..8).contains(&scalar.bytes()) && b.inst(value).op != Op::Convert
        };
        let saturate = |value: Value, to| {
            let value = b.convert(value, signed(b.ty(value).scalar.bytes()));
            b.cast(Op::Saturate, value, to)
        };
        let (base, bounds) = s.view(|view| view.clamped(copy));
        let is_signed = s.fact(base).span.fits(signed(b.ty(base).scalar.bytes()));
        if let Some(to) = holder(bounds, bytes)
            && is_possible(base)
            && is_signed
            && s.fact(base).span != bounds
        {
            // A bound that the base keeps by itself needs no instruction.
            let (own, all) = (s.fact(base).span, Span::of(to));
            let low = if own.low < bounds.low {
                bounds.low
            } else {
                all.low
            };
            let high = if own.high > bounds.high {
                bounds.high
            } else {
                all.high
            };
            return Some(s.clamp(saturate(base, to), Span::new(low, high)));
        }
        let is_quicker = !resize::truncates_quickly(b.ty(copy), bytes, self.abilities);
        (is_possible(copy) && is_quicker).then(|| saturate(copy, to))
    }
}

impl<'a> Rewrite<'a> for Narrow<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        let lanes = self.lanes[value.index()];
        let args: Values = (inst.args.iter().enumerate())
            .map(|(nth, &arg)| self.get(arg, taken_as(self.view, inst, nth, lanes)))
            .collect();
        let spans = || [0, 1].map(|nth| self.view.span(inst.args[nth]));
        let copy = match (&inst.op, lanes) {
            (_, None) => b.emit(inst.op.clone(), inst.ty, &args),
            (Op::Convert | Op::Reinterpret, _) => args[0],
            (Op::Binary(BinaryOp::Mul), _) => {
                products::multiply(self.shaper, self.abilities, [args[0], args[1]], spans())
            }
            (&Op::Binary(op), _) => (op.is_division())
                .then(|| quotients::divide(b, op, [args[0], args[1]], spans()))
                .flatten()
                .unwrap_or_else(|| b.binary(op, args[0], args[1])),
            (op, Some(scalar)) => b.emit(op.clone(), inst.ty.with_scalar(scalar), &args),
        };
        self.copier.set(value, copy);
    }

    fn carry(&mut self, values: &[Value]) -> Vec<Value> {
        let whole = |&value: &Value| self.get(value, self.copier.source[value].ty.scalar);
        values.iter().map(whole).collect()
    }
}
