//! Products whose operands are narrower than their lanes.
//!
//! ```text
//! (a as u32 * b as u32) >> 16               =>   mul_high(a, b) as u32
//! (a as i32 * b as i32 + 16384) >> 15       =>   mul_high_rounded(a, b) as i32
//! a as u64 * b as u64                       =>   mul_low_halves(a as u64, b as u64)
//! ```

use tir_core::ir::{BinaryOp, Scalar};

use super::super::Abilities;
use super::super::ranges::Span;
use super::has;
use super::shapes::{Shaper, retyped};
use crate::cpu::ssa::{Op, Value};

/// The bits that [`Op::MulHighRounded`] drops.
const ROUNDED_BITS: u32 = 15;

/// `value >> by`, if it is a product and perhaps a constant, and its upper half has an instruction.
pub(super) fn high_part(
    s: Shaper,
    abilities: &dyn Abilities,
    value: Value,
    by: u32,
) -> Option<Value> {
    use Scalar::*;
    let (b, to, fact) = (s.b, s.b.ty(value).scalar, s.fact(value));
    let (factors, addend) = s.view(|view| {
        let (product, addend) = match view.exactly(value, BinaryOp::Add) {
            Some([product, addend]) => (product, view.constant(addend)?),
            None => (value, 0),
        };
        Some((view.exactly(product, BinaryOp::Mul)?, addend))
    })?;
    let suit = |narrow: Scalar| factors.iter().all(|&it| s.fact(it).suits(narrow));
    let span = Span::new(fact.span.low >> by, fact.span.high >> by);

    let in_lanes_of = |narrow: Scalar| {
        let ([x, y], bits) = (factors.map(|it| retyped(b, it, narrow)), narrow.bits());
        let product = |op: Op, [x, y]: [Value; 2]| {
            // The upper half of a wider product is made from the whole ones.
            let needed = if bits == 32 {
                Op::MulLowHalves
            } else {
                op.clone()
            };
            has(b, abilities, needed, x).then(|| b.emit(op, b.ty(x), &[x, y]))
        };
        // The factors, with one of them raised so that the shift is by `total`.
        let raised = |total: u32| {
            let up = total.checked_sub(by)?;
            let has_room = |it: Value| {
                let span = s.fact(it).span.times(Span::point(1 << up));
                span.is_some_and(|span| span.fits(narrow))
            };
            let [kept, low] = [[x, y], [y, x]].into_iter().find(|it| has_room(it[1]))?;
            Some([kept, b.shl(low, up)])
        };
        if by >= bits && addend % (1 << bits) == 0 {
            let high = b.convert(product(Op::MulHigh, [x, y])?, to);
            return Some(b.shr(b.add(high, b.like(high, addend >> bits)), by - bits));
        }
        let rounds = addend == 1 << (by - 1);
        if narrow == I16
            && rounds
            && let Some(rounded) =
                raised(ROUNDED_BITS).and_then(|it| product(Op::MulHighRounded, it))
        {
            return Some(s.widen_within(rounded, span, to));
        }
        if addend == 0
            && let Some(factors) = raised(bits)
        {
            return product(Op::MulHigh, factors);
        }
        let fits = bits == 16 && by <= bits && span.high - span.low < 1 << bits;
        if !fits || addend != 0 && !rounds || abilities.works_on_halves() {
            return None;
        }
        // The bits that are kept lie across both halves of the product.
        let [high, low] = [product(Op::MulHigh, [x, y])?, b.mul(x, y)].map(|it| b.convert(it, U16));
        let mut kept = b.shl(high, bits - by);
        if by < bits {
            kept = b.or(kept, b.shr(low, by));
        }
        if rounds {
            kept = b.add(kept, b.and(b.shr(low, by - 1), b.like(low, 1)));
        }
        Some(s.widen_within(b.convert(kept, narrow), span, to))
    };
    [I16, U16, I32, U32]
        .into_iter()
        .filter(|&narrow| narrow.bytes() < fact.whole && suit(narrow))
        .find_map(in_lanes_of)
}

/// `x * y`, whose lanes are the low bits of numbers in `spans`, by a quicker instruction if there is one.
pub(super) fn multiply(
    s: Shaper,
    abilities: &dyn Abilities,
    [x, y]: [Value; 2],
    spans: [Span; 2],
) -> Value {
    use Scalar::*;
    let (b, ty) = (s.b, s.b.ty(x));
    let fit = |scalar: &Scalar| spans.iter().all(|span| span.fits(*scalar));
    let quicker = |op: Op, scalar: Scalar, operands: [Value; 2]| {
        let operands = operands.map(|it| retyped(b, it, scalar));
        let product = || b.emit(op.clone(), b.ty(operands[0]), &operands);
        has(b, abilities, op.clone(), operands[0]).then(|| b.convert(product(), ty.scalar))
    };
    // The pair of upper halves adds nothing if one of them is zero.
    let cleared = |at: usize| match [x, y][at] {
        factor if spans[at].low >= 0 => Some(factor),
        factor => (b.scalar_of(factor)).map(|_| b.and(factor, b.like(factor, u16::MAX))),
    };
    let product = match ty.scalar.bytes() {
        // Addresses are made of products of splats and ramps, which later passes take apart.
        _ if [x, y]
            .iter()
            .any(|&it| matches!(b.inst(it).op, Op::Lanes(_))) =>
        {
            None
        }
        8 if fit(&U32) => quicker(Op::MulLowHalves, U64, [x, y]),
        8 if fit(&I32) => quicker(Op::MulLowHalves, I64, [x, y]),
        4 if fit(&I16) => (cleared(1).map(|y| [x, y]))
            .or_else(|| cleared(0).map(|x| [x, y]))
            .and_then(|operands| quicker(Op::MulAddPairs, I32, operands)),
        _ => None,
    };
    product.unwrap_or_else(|| b.mul(x, y))
}
