//! Rewrites what a tier lacks in terms of what it has, and failing that, lane by lane.
//!
//! ```text
//! min(x, y)   =>   select(x < y, x, y)      for `i64` lanes, where no instruction does it
//! ```
//!
//! What a rule emits is expanded in its turn, so a rule may use anything simpler than what it replaces.
//! The minimum of floats is a single pick where one operand is known not to be NaN. A running minimum
//! that starts from a number is such an operand, since a minimum is NaN only if both operands are.

use std::cell::RefCell;

use rustc_hash::FxHashSet;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType, Math, Scalar, UnaryOp};

use super::interval::Interval;
use super::{Abilities, compress, convert, divide, integers, permute, prefix, scatter};
use crate::cpu::ssa::{
    Branch, Builder, Copier, Expand, Function, Inst, Loop, Op, Region, Rewrite, Value, Values,
    signed, unsigned,
};

/// How long a chain of minima and maxima is followed.
const CHAIN: u32 = 64;
/// How far back an operand of a minimum is followed, to see whether it comes from a loop.
const CARRIED_DEPTH: u32 = 3;

/// `None` if the tier has everything.
pub(super) fn expand(source: &Function, abilities: &dyn Abilities) -> Option<Function> {
    let (mut is_needed, mut quotients) = (false, FxHashSet::default());
    source.for_each_inst(&source.body.nodes, |_, inst| {
        let divides = matches!(inst.op, Op::Binary(op) if op.is_division() && (op != BinaryOp::Div || inst.ty.scalar.is_int()));
        if divides && matches!(inst.op, Op::Binary(BinaryOp::Div | BinaryOp::FloorDiv)) {
            quotients.insert(inst.args.clone());
        }
        let shifts = matches!(inst.op, Op::Binary(BinaryOp::Shl | BinaryOp::Shr)) && inst.ty.is_vector() && !source.is_shift_amount(inst.args[1]);
        is_needed = is_needed || divides || shifts || is_slow_store(source, inst, abilities) || !abilities.has(source, inst);
    });
    if !is_needed {
        return None;
    }
    let rules = Rules {
        abilities,
        never_nan: RefCell::default(),
    };
    let builder = Builder::expanding(&rules);
    Pass {
        copier: Copier::new(source, &builder),
        rules: &rules,
        quotients,
    }
    .nodes(&source.body.nodes);
    Some(builder.finish())
}

/// Whether `inst` stores contiguous lanes under a mask, which the tier can do but is slow at.
fn is_slow_store(function: &Function, inst: &Inst, abilities: &dyn Abilities) -> bool {
    let is_vector = |nth: usize| function[inst.args[nth]].ty.is_vector();
    matches!(inst.op, Op::Store(_))
        && !is_vector(1)
        && is_vector(2)
        && !abilities.has_quick_masking(true, function.operand_type(inst).scalar.bytes())
        && abilities.has(function, inst)
}

struct Pass<'a> {
    copier: Copier<'a>,
    rules: &'a Rules<'a>,
    /// The operands of each division.
    quotients: FxHashSet<Values>,
}

impl<'a> Rewrite<'a> for Pass<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    /// A remainder shares the division that gives its quotient.
    fn inst(&mut self, value: Value) {
        let (inst, b) = (&self.copier.source[value], self.copier.builder);
        if is_slow_store(self.copier.source, inst, self.rules.abilities) {
            let args = self.copier.args(value);
            if prefix::store_sparingly(
                b,
                &Inst {
                    args,
                    ..inst.clone()
                },
            )
            .is_some()
            {
                return;
            }
        }
        let is_remainder = match inst.op {
            Op::Binary(BinaryOp::Rem) => inst.ty.scalar.is_int(),
            Op::Binary(BinaryOp::FloorMod) => inst.ty.scalar.is_unsigned(),
            _ => false,
        };
        match self.copier.args(value)[..] {
            [x, y]
                if is_remainder && b.int_of(y).is_none() && self.quotients.contains(&inst.args) =>
            {
                self.copier.set(value, b.sub(x, b.mul(b.div(x, y), y)));
            }
            _ => self.copier.copy(value),
        }
    }

    /// Notes the results that are NaN in neither arm, such as those of a loop that may be empty.
    fn branch(&mut self, source: &'a Branch) {
        self.copy_branch(source);
        let is_copied =
            |value: Value| self.copier.has(value) || self.copier.source[value].op.is_constant();
        for (at, &result) in source.results.iter().enumerate() {
            let interval = |value| {
                self.rules
                    .interval(self.copier.builder, self.copier.get(value))
            };
            let is_never_nan =
                |arm: &Region| is_copied(arm.yields[at]) && interval(arm.yields[at]).is_some();
            if self.copier.source[result].ty.scalar.is_float()
                && source.arms.iter().all(is_never_nan)
            {
                self.rules
                    .never_nan
                    .borrow_mut()
                    .insert(self.copier.get(result));
            }
        }
    }

    /// Notes the running minima and maxima that start from a number, and so are never NaN.
    fn repeat(&mut self, source: &'a Loop) {
        let (function, b) = (self.copier.source, self.copier.builder);
        let inits = self.carry(&source.inits);
        let is_extremum = |at: &usize| {
            b.ty(inits[*at]).scalar.is_float()
                && self.rules.interval(b, inits[*at]).is_some()
                && is_extremum_of(function, source.body.yields[*at], source.params[*at])
        };
        let extrema: Vec<usize> = (0..inits.len()).filter(is_extremum).collect();
        let rules = self.rules;
        let note = |values: &[Value]| {
            rules
                .never_nan
                .borrow_mut()
                .extend(extrema.iter().map(|&at| values[at]))
        };
        let results = b.repeat_like(source, inits, &source.writes, |params| {
            note(params);
            self.bind(&source.params, params);
            self.nodes(&source.body.nodes);
            (
                self.carry(&source.body.yields),
                source.repeat.map(|value| self.copier.get(value)),
            )
        });
        note(&results);
        self.bind(&source.results, &results);
    }
}

/// Whether `value` is the minimum or maximum of `running` and other things.
fn is_extremum_of(function: &Function, value: Value, running: Value) -> bool {
    let mut pending = vec![value];
    for _ in 0..CHAIN {
        match pending.pop() {
            Some(next) if next == running => return true,
            Some(next)
                if matches!(function[next].op, Op::Binary(BinaryOp::Min | BinaryOp::Max)) =>
            {
                pending.extend(&function[next].args);
            }
            Some(next) if matches!(function[next].op, Op::PickLess | Op::PickGreater) => {
                pending.push(function[next].args[1])
            }
            _ => {}
        }
    }
    false
}

/// Whether the float `value` is made from a parameter or a result of a loop or a branch.
fn is_carried(function: &Function, value: Value, depth: u32) -> bool {
    let Inst { op, ty, args } = &function[value];
    let from_carried = |&arg: &Value| is_carried(function, arg, depth - 1);
    ty.scalar.is_float() && (*op == Op::Bound || depth > 0 && args.iter().any(from_carried))
}

struct Rules<'a> {
    abilities: &'a dyn Abilities,
    never_nan: RefCell<FxHashSet<Value>>,
}

impl Expand for Rules<'_> {
    fn expand(&self, b: &Builder, inst: &Inst) -> Option<Value> {
        let (ty, args) = (inst.ty, &inst.args[..]);
        if let Op::Binary(op) = inst.op
            && op.is_division()
            && let Some(simpler) = divide::expand(b, op, args[0], args[1])
        {
            return Some(simpler);
        }
        // Machines do not wrap the amounts of lanes. Done here, it can leave a loop.
        if let (Op::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr)), 4..) =
            (&inst.op, ty.scalar.bytes())
            && ty.is_vector()
            && !b.function().is_shift_amount(args[1])
        {
            let wrapped = b.and(args[1], b.like(args[1], ty.scalar.bits() - 1));
            return Some(b.binary(*op, args[0], wrapped));
        }
        if self.abilities.has(&b.function(), inst) {
            return None;
        }
        if let Some(formula) = integers::expand(b, inst, self.abilities) {
            return Some(formula);
        }
        let formula = match inst.op {
            Op::Binary(op) => self.binary(b, op, args[0], args[1]),
            Op::Math(math) => self.math(b, math, args),
            Op::MulHigh if ty.scalar.bytes() < 8 => {
                let size = if ty.is_vector() {
                    2 * ty.scalar.bytes()
                } else {
                    8
                };
                let wide = if ty.scalar.is_signed() {
                    signed(size)
                } else {
                    unsigned(size)
                };
                let product = b.mul(b.convert(args[0], wide), b.convert(args[1], wide));
                Some(b.convert(b.shr(product, ty.scalar.bits()), ty.scalar))
            }
            // With `|` it would be taken for a rotation again.
            Op::RotateRight(by) => Some(b.xor(
                b.shr(args[0], by.into()),
                b.shl(args[0], ty.scalar.bits() - u32::from(by)),
            )),
            Op::MulAddPairs => {
                let product = |shift| {
                    let half = |value| b.shr(b.shl(value, shift), 16);
                    b.mul(half(args[0]), half(args[1]))
                };
                Some(b.add(product(16), product(0)))
            }
            Op::Convert
                if b.ty(args[0]).scalar.is_float()
                    && convert::is_long(ty)
                    && !self.abilities.has(
                        &b.function(),
                        &Inst {
                            op: Op::ConvertInRange,
                            ..inst.clone()
                        },
                    ) =>
            {
                Some(convert::to_long(b, args[0], ty.scalar))
            }
            Op::Convert if b.ty(args[0]).scalar.is_float() && ty.scalar.is_int() => {
                Some(convert::saturate(
                    b,
                    args[0],
                    ty.scalar,
                    self.interval(b, args[0]),
                    self.abilities,
                ))
            }
            Op::Convert if ty.scalar.is_float() && convert::is_long(b.ty(args[0])) => {
                Some(convert::from_long(b, args[0], ty.scalar))
            }
            Op::Convert if ty.scalar.is_float() => convert::int_to_float(b, args[0], ty.scalar),
            Op::FromHalf => Some(convert::from_half(b, args[0])),
            Op::ToHalf => Some(convert::to_half(b, args[0])),
            Op::Reduce(op) => Some(reduce(b, op, args[0], self.abilities)),
            Op::Unzip(_) | Op::Zip(_) => Some(permute::channels(b, inst)),
            Op::Compress => Some(compress::expand(b, args[0], args[1], self.abilities)),
            Op::Extract(lane) if ty == Scalar::Bool => {
                let chunk = b.ty(args[0]).lanes.min(64);
                let bits = b.mask_bits(b.slice(args[0], lane / chunk * chunk, chunk));
                Some(b.convert(
                    b.and(bits, b.like(bits, 1u64 << (lane % chunk))),
                    Scalar::Bool,
                ))
            }
            Op::Load(_) | Op::Store(_) => {
                (prefix::expand(b, inst)).or_else(|| Some(scatter::expand(b, inst, self.abilities)))
            }
            Op::Prefetch(_) => Some(b.nothing()),
            _ => None,
        };
        formula.or_else(|| (ty.is_vector() && inst.op.is_lanewise()).then(|| lane_by_lane(b, inst)))
    }
}

impl Rules<'_> {
    fn interval(&self, b: &Builder, value: Value) -> Option<Interval> {
        Interval::of(&b.function(), value, &self.never_nan.borrow())
    }

    fn binary(&self, b: &Builder, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        use BinaryOp::*;
        let ty = b.ty(x);
        let (scalar, size) = (ty.scalar, ty.scalar.bytes());
        let widened = |x, y| {
            let wide = if scalar.is_signed() {
                signed(2 * size)
            } else {
                unsigned(2 * size)
            };
            b.convert(b.binary(op, b.convert(x, wide), b.convert(y, wide)), scalar)
        };
        Some(match op {
            Min | Max
                if scalar.is_float() && integers::has(b, self.abilities, Op::Extremum(op), x) =>
            {
                // It ignores only a quiet NaN, which is the kind that arithmetic gives.
                let quiet = |value| match b.inst(value).op {
                    _ if self.interval(b, value).is_some() => value,
                    Op::Binary(_)
                    | Op::Extremum(_)
                    | Op::Convert
                    | Op::Math(Math::Fma | Math::Sqrt) => value,
                    _ => b.emit(Op::Extremum(Max), ty, &[value; 2]),
                };
                let result = b.emit(Op::Extremum(op), ty, &[x, y].map(quiet));
                if [x, y].iter().any(|&it| self.interval(b, it).is_some()) {
                    self.never_nan.borrow_mut().insert(result);
                }
                result
            }
            Min | Max if scalar.is_float() => {
                // The machine's pick gives its second operand if either is NaN.
                let pick = |x, y| {
                    b.emit(
                        if op == Min {
                            Op::PickLess
                        } else {
                            Op::PickGreater
                        },
                        ty,
                        &[x, y],
                    )
                };
                let result = match (self.interval(b, x), self.interval(b, y)) {
                    (_, Some(_)) => pick(x, y),
                    (Some(_), _) => pick(y, x),
                    _ => {
                        // The test for NaN takes longest, so it is of the operand that comes first.
                        let waits = |value| is_carried(&b.function(), value, CARRIED_DEPTH);
                        let (x, y) = if waits(y) && !waits(x) {
                            (y, x)
                        } else {
                            (x, y)
                        };
                        return Some(b.select(b.eq(y, y), pick(x, y), x));
                    }
                };
                self.never_nan.borrow_mut().insert(result);
                result
            }
            Ne => b.not(b.eq(x, y)),
            Le => b.not(b.lt(y, x)),
            Lt if scalar.is_unsigned() => {
                let shifted =
                    |it| b.bits_as(b.xor(it, b.like(it, 1i128 << (8 * size - 1))), signed(size));
                b.lt(shifted(x), shifted(y))
            }
            Min => b.select(b.lt(x, y), x, y),
            Max => b.select(b.lt(x, y), y, x),
            Mul if size == 1 => widened(x, y),
            Shl | Shr if size <= 2 => widened(x, b.and(y, b.like(y, scalar.bits() - 1))),
            Shr if scalar == Scalar::I64 => {
                let sign = b.select(b.lt(x, b.like(x, 0)), b.like(x, -1), b.like(x, 0));
                let [flipped, amount] =
                    [b.xor(x, sign), y].map(|value| b.bits_as(value, Scalar::U64));
                b.xor(b.bits_as(b.binary(Shr, flipped, amount), scalar), sign)
            }
            _ => return None,
        })
    }

    fn math(&self, b: &Builder, math: Math, args: &[Value]) -> Option<Value> {
        let (x, ty) = (args[0], b.ty(args[0]));
        let (scalar, bits) = (ty.scalar, ty.scalar.bits());
        let (one, infinity) = (b.int(1, ty), b.float(f64::INFINITY, ty));
        Some(match math {
            Math::Abs if scalar.is_unsigned() => x,
            Math::Abs => b.max(x, b.unary(UnaryOp::Neg, x)),
            Math::Rsqrt => b.div(one, b.math(Math::Sqrt, args)),
            Math::Sigmoid => b.div(
                one,
                b.add(one, b.math(Math::Exp, &[b.unary(UnaryOp::Neg, x)])),
            ),
            Math::IsNan => b.ne(x, x),
            Math::IsInfinite => b.eq(b.math(Math::Abs, args), infinity),
            Math::IsFinite => b.lt(b.math(Math::Abs, args), infinity),
            Math::Round => {
                // With a whole half, the number just below one half would round up.
                let almost_half = if bits == 32 {
                    0.5f32.next_down().into()
                } else {
                    0.5f64.next_down()
                };
                b.math(
                    Math::Trunc,
                    &[b.add(x, b.math(Math::Copysign, &[b.float(almost_half, ty), x]))],
                )
            }
            Math::Copysign => {
                let [size, sign] =
                    [x, args[1]].map(|value| b.bits_as(value, unsigned(scalar.bytes())));
                let sign_bit = b.like(sign, 1i128 << (bits - 1));
                b.bits_as(
                    b.or(b.and(size, b.not(sign_bit)), b.and(sign, sign_bit)),
                    scalar,
                )
            }
            Math::CountOnes | Math::LeadingZeros | Math::TrailingZeros if !ty.is_vector() => {
                let wide = b.convert(b.bits_as(x, unsigned(scalar.bytes())), Scalar::U64);
                let count = match math {
                    Math::LeadingZeros => b.sub(b.math(math, &[wide]), b.like(wide, 64 - bits)),
                    Math::TrailingZeros => b.math(math, &[b.or(wide, b.like(wide, 1i128 << bits))]),
                    _ => b.math(math, &[wide]),
                };
                b.convert(count, scalar)
            }
            Math::SaturatingAdd | Math::SaturatingSub => {
                saturating(b, math == Math::SaturatingAdd, x, args[1])?
            }
            Math::DotU8I8 if integers::has(b, self.abilities, Op::DotBytes(Scalar::I8), x) => {
                let dot = |sum, left| b.emit(Op::DotBytes(Scalar::I8), ty, &[sum, left, args[2]]);
                let lowest = b.like(x, 0x8080_8080u32);
                b.sub(dot(x, b.xor(args[1], lowest)), dot(b.like(x, 0), lowest))
            }
            Math::DotU8I8 => {
                let halves = |value, scalar: Scalar| {
                    b.emit(Op::Reinterpret, scalar.x(2 * ty.lanes), &[value])
                };
                let (left, right) = (halves(args[1], Scalar::U16), halves(args[2], Scalar::I16));
                let even = [b.and(left, b.like(left, 0xff)), b.shr(b.shl(right, 8), 8)];
                let odd = [b.shr(left, 8), b.shr(right, 8)];
                [even, odd].into_iter().fold(x, |sum, pair| {
                    b.add(
                        sum,
                        b.emit(
                            Op::MulAddPairs,
                            ty,
                            &pair.map(|value| b.emit(Op::Reinterpret, ty, &[value])),
                        ),
                    )
                })
            }
            Math::DotBf16 => {
                let upper = [1, 2].map(|n| b.and(args[n], b.like(args[n], 0xffff_0000u32)));
                let lower = [1, 2].map(|n| b.shl(args[n], 16));
                [upper, lower].into_iter().fold(x, |sum, pair| {
                    let [left, right] = pair.map(|value| b.bits_as(value, Scalar::F32));
                    // The product is exact, so fusing changes nothing but the speed.
                    if self.abilities.has_fma() {
                        b.math(Math::Fma, &[left, right, sum])
                    } else {
                        b.add(sum, b.mul(left, right))
                    }
                })
            }
            _ => return None,
        })
    }
}

fn saturating(b: &Builder, is_add: bool, x: Value, y: Value) -> Option<Value> {
    let scalar = b.ty(x).scalar;
    if scalar.is_unsigned() {
        return Some(if is_add {
            b.add(b.min(x, b.not(y)), y)
        } else {
            b.sub(b.max(x, y), y)
        });
    }
    let wrapped = if is_add { b.add(x, y) } else { b.sub(x, y) };
    let flipped = b.and(
        b.xor(x, wrapped),
        b.xor(y, if is_add { wrapped } else { x }),
    );
    let limit = b.xor(
        b.shr(x, scalar.bits() - 1),
        b.like(x, scalar.int_range()?.1),
    );
    Some(b.select(b.lt(flipped, b.like(x, 0)), limit, wrapped))
}

/// Combines the halves of `vector` until one lane is left.
fn reduce(b: &Builder, op: BinaryOp, mut vector: Value, abilities: &dyn Abilities) -> Value {
    use BinaryOp::*;
    if let Some(mask) = b
        .mask_of_ones(vector)
        .filter(|&mask| op == Add && b.ty(mask).lanes <= 64)
    {
        return b.convert(
            b.math(Math::CountOnes, &[b.mask_bits(mask)]),
            b.ty(vector).scalar,
        );
    }
    loop {
        let DType { scalar, lanes, .. } = b.ty(vector);
        if lanes == 1 {
            return vector;
        }
        let whole = Inst {
            op: Op::Reduce(op),
            ty: scalar.into(),
            args: [vector][..].into(),
        };
        if abilities.has(&b.function(), &whole) {
            return b.emit(whole.op, whole.ty, &whole.args);
        }
        if scalar == Scalar::Bool && lanes <= 64 {
            let negated = b.operand_of(vector, &Op::Unary(UnaryOp::Not));
            let bits = b.mask_bits(negated.unwrap_or(vector));
            let with = |is_on| {
                b.like(
                    bits,
                    i128::from(is_on != negated.is_some()) * ((1 << lanes) - 1),
                )
            };
            match op {
                And | BitAnd | Min => return b.eq(bits, with(true)),
                Or | BitOr | Max => return b.ne(bits, with(false)),
                _ => {}
            }
        }
        // Only one integer need leave its register.
        if lanes == 2 && scalar.is_int() && scalar.bytes() == 4 {
            return b.extract(b.binary(op, vector, b.shuffle(vector, vector, [1, 1])), 0);
        }
        vector = b.binary(
            op,
            b.slice(vector, 0, lanes / 2),
            b.slice(vector, lanes / 2, lanes / 2),
        );
    }
}

fn lane_by_lane(b: &Builder, inst: &Inst) -> Value {
    b.pack((0..inst.ty.lanes).map(|lane| {
        let args: Values = inst.args.iter().map(|&arg| b.extract(arg, lane)).collect();
        b.emit(inst.op.clone(), inst.ty.scalar.into(), &args)
    }))
}
