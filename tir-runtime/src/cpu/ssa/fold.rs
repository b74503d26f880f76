//! Local simplification: constants, identities and one spelling for each operation.
//!
//! ```text
//! 3 > x * 1   =>   x < 3
//! ```
//!
//! The builder calls it on each instruction, whose operands are folded already. One spelling lets it
//! see that two values are equal, and spares the tiers a rule for each of the others.

use smallvec::SmallVec;
use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType, Math, Number, Scalar, UnaryOp};

use super::{Builder, Inst, Op, Value, bytes};

impl Builder<'_> {
    /// A simpler value equal to `inst`. Without one, it leaves `inst` in its usual spelling.
    pub(super) fn fold(&self, inst: &mut Inst) -> Option<Value> {
        if inst.op.is_constant() {
            return Some(self.intern(inst.op.clone(), inst.ty));
        }
        self.normalize(inst);
        if let Some(constant) = self.evaluate(inst) {
            return Some(constant);
        }
        let (ty, args) = (inst.ty, &inst.args[..]);
        match inst.op {
            Op::Unary(op) => self.operand_of(args[0], &Op::Unary(op)),
            Op::Binary(op) => self.fold_binary(op, ty, args[0], args[1]),
            Op::Select => self.fold_select(ty, args[0], args[1], args[2]),
            Op::Convert => self.fold_convert(ty, args[0]),
            Op::Reinterpret if self.ty(args[0]) == ty => Some(args[0]),
            Op::Reinterpret => {
                let source = self.operand_of(args[0], &Op::Reinterpret)?;
                Some(self.emit(Op::Reinterpret, ty, &[source]))
            }
            Op::Extract(lane) => self.fold_extract(args[0], lane),
            // A lane need not leave its register to fill another.
            Op::Splat if ty.scalar != Scalar::Bool && ty.scalar.bytes() >= 4 => {
                match self.inst(args[0]) {
                    Inst {
                        op: Op::Extract(lane),
                        args,
                        ..
                    } if self.ty(args[0]) == ty => {
                        Some(self.shuffle(args[0], args[0], vec![lane; ty.lanes.into()]))
                    }
                    _ => None,
                }
            }
            Op::Shuffle(ref lanes) => {
                if let Some(scalar) = self.scalar_of(args[0]).filter(|_| args[0] == args[1]) {
                    return Some(self.splat(scalar, ty.lanes));
                }
                let count = self.ty(args[0]).lanes;
                let is_whole = |at: u16| lanes.iter().copied().eq(at * count..(at + 1) * count);
                (0..2)
                    .find(|&at| is_whole(at))
                    .map(|at| args[usize::from(at)])
            }
            Op::Check(_) => self
                .int_of(args[0])
                .filter(|&holds| holds != 0)
                .map(|_| self.nothing()),
            Op::Load(_) if self.int_of(args[2]) == Some(0) => Some(self.int(0, ty)),
            // A load that waits for its mask can lengthen a loop's chain of dependences.
            Op::Load(_) if self.ty(args[2]).is_vector() => {
                let whole = self.loaded_without_mask(inst)?;
                Some(self.emit(Op::Select, ty, &[args[2], whole, self.int(0, ty)]))
            }
            Op::Store(_) if self.int_of(args[2]) == Some(0) => Some(self.nothing()),
            _ => None,
        }
    }

    /// The first operand of `value`, if `op` computes it.
    pub fn operand_of(&self, value: Value, op: &Op) -> Option<Value> {
        let inst = &self.function()[value];
        (inst.op == *op).then(|| inst.args[0])
    }

    fn normalize(&self, inst: &mut Inst) {
        use BinaryOp::*;
        match &mut inst.op {
            Op::Binary(op) => {
                let is_bool = inst.ty.scalar == Scalar::Bool;
                let (usual, swap) = match *op {
                    Gt => (Lt, true),
                    Ge => (Le, true),
                    And | Min if is_bool => (BitAnd, false),
                    Or | Max if is_bool => (BitOr, false),
                    Add | Mul | Min | Max | BitAnd | BitOr | BitXor | Eq | Ne => {
                        let function = self.function();
                        (*op, function[inst.args[0]].op.is_constant())
                    }
                    other => (other, false),
                };
                *op = usual;
                if swap {
                    inst.args.swap(0, 1);
                }
            }
            Op::Load(_) | Op::Store(_)
                if self.ty(inst.args[2]).is_vector()
                    && self.int_of(inst.args[2]).is_some_and(|on| on != 0) =>
            {
                inst.args[2] = self.always();
            }
            _ => {}
        }
    }

    /// The value of `inst`, if all its operands are constants.
    fn evaluate(&self, inst: &Inst) -> Option<Value> {
        let function = self.function();
        if inst.args.is_empty() || !inst.args.iter().all(|&arg| function[arg].op.is_constant()) {
            return None;
        }
        let (scalar, first) = (inst.ty.scalar, inst.args[0]);
        let is_uniform = inst.args.iter().all(|&arg| function.number(arg).is_some());
        let count = if is_uniform && inst.op.is_lanewise() {
            1
        } else {
            usize::from(inst.ty.lanes)
        };
        let lane = |at: usize| {
            let arg = |n: usize| function.lane(inst.args[n], at);
            match &inst.op {
                Op::Unary(op) => Some(arg(0)?.unary(*op)),
                Op::Binary(op) => {
                    let result = arg(0)?.binary(*op, arg(1)?).ok()?;
                    let is_mask = result.ty() != scalar;
                    Some(if is_mask {
                        result.cast(scalar).unary(UnaryOp::Neg)
                    } else {
                        result
                    })
                }
                Op::Math(math @ (Math::Abs | Math::Sqrt | Math::Fma)) => {
                    let args: Option<SmallVec<[Number; 3]>> = (0..math.arity()).map(arg).collect();
                    Number::math(*math, &args?)
                }
                Op::Select => arg(if arg(0)?.to_bits() != 0 { 1 } else { 2 }),
                Op::Convert => Some(arg(0)?.cast(scalar)),
                Op::Splat => function.number(first),
                Op::Extract(lane) => function.lane(first, usize::from(*lane)),
                Op::Insert(lane) => arg(usize::from(usize::from(*lane) == at)),
                Op::Shuffle(lanes) => {
                    let (lane, count) = (lanes[at], function[first].ty.lanes);
                    function.lane(
                        inst.args[usize::from(lane / count)],
                        usize::from(lane % count),
                    )
                }
                Op::Reinterpret => {
                    let (mut bits, size) = ([0; 8], function[first].ty.scalar.bytes());
                    for (byte, from) in bits[..scalar.bytes()].iter_mut().zip(at * scalar.bytes()..)
                    {
                        *byte =
                            function.lane(first, from / size)?.to_bits().to_le_bytes()[from % size];
                    }
                    Some(Number::from_bits(u64::from_le_bytes(bits), scalar))
                }
                _ => None,
            }
        };
        let numbers: SmallVec<[Number; 1]> = (0..count).map(lane).collect::<Option<_>>()?;
        drop(function);
        Some(if count == 1 {
            self.constant(numbers[0], inst.ty.lanes)
        } else {
            self.numbers(&numbers)
        })
    }

    fn fold_binary(&self, op: BinaryOp, ty: DType, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        let operands = self.ty(a).scalar;
        if operands == Scalar::Bool && ty.is_vector() && matches!(op, Eq | Ne) {
            return Some(self.xor(a, if op == Eq { self.not(b) } else { b }));
        }
        if operands == Scalar::Bool && op.is_comparison() {
            return Some(self.binary(op, self.convert(a, Scalar::U8), self.convert(b, Scalar::U8)));
        }
        if operands.is_float() {
            return None;
        }
        // Arithmetic on splats stays scalar, where it is cheaper and addresses can use it.
        if matches!(op, Add | Sub | Mul)
            && ty.is_vector()
            && let (Some(a), Some(b)) = (self.scalar_of(a), self.scalar_of(b))
        {
            return Some(self.splat(self.binary(op, a, b), ty.lanes));
        }
        if (op, operands) == (BitAnd, Scalar::Bool)
            && let Some(range) = self.between(a, b).or_else(|| self.between(b, a))
        {
            return Some(range);
        }
        match op {
            Lt if ty.scalar == Scalar::Bool
                && let Some(mask) = self.below_unclamped(a, b) =>
            {
                return Some(mask);
            }
            Sub if self.int_of(a) == Some(0) => return Some(self.unary(UnaryOp::Neg, b)),
            BitOr if let Some(rotated) = self.rotation(a, b).or_else(|| self.rotation(b, a)) => {
                return Some(rotated);
            }
            _ => {}
        }
        let constant = self.int_of(b)?;
        let is_ones = Number::from_int(-1, operands).to_int() as i64 == constant;
        match (op, constant) {
            (Add | Sub | BitOr | BitXor | Shl | Shr, 0) | (Mul | Div | FloorDiv, 1) => Some(a),
            (Mul | BitAnd, 0) => Some(b),
            (Rem | FloorMod, 1) => Some(self.int(0, ty)),
            (BitAnd, _) if is_ones => Some(a),
            (BitOr, _) if is_ones => Some(b),
            (BitAnd, _) if !ty.is_vector() => Some(self.and(self.under_mask(a, constant)?, b)),
            (Shr, _) => self.joined_shift(a, constant),
            (Sub, _) => Some(self.add(a, self.unary(UnaryOp::Neg, b))),
            (Ne, 0)
                if ty.scalar == Scalar::Bool
                    && let Some(mask) = self.mask_of_ones(a) =>
            {
                Some(mask)
            }
            (Ne, 0) => self
                .operand_of(a, &Op::Convert)
                .filter(|&source| self.ty(source) == ty && ty.scalar == Scalar::Bool),
            (Eq | Ne, _) if !ty.is_vector() && self.is_single_bit(a, constant) => {
                Some(self.binary(if op == Eq { Ne } else { Eq }, a, self.like(a, 0)))
            }
            (Add, _)
                if ty.is_vector()
                    && let Some(other) = self.operand_of(a, &Op::Reinterpret)
                    && self.ty(other).lanes == ty.lanes
                    && self.ty(other).scalar.is_int()
                    && self.inst(other).op == Op::Binary(Add)
                    && self.int_of(self.inst(other).args[1]).is_some() =>
            {
                Some(self.bits_as(self.add(other, self.like(other, constant)), ty.scalar))
            }
            (Add | Mul | BitAnd, _) => {
                let inner = self.inst(a);
                let is_chain = inner.op == Op::Binary(op) && self.int_of(inner.args[1]).is_some();
                is_chain.then(|| self.binary(op, inner.args[0], self.binary(op, inner.args[1], b)))
            }
            _ => None,
        }
    }

    /// The lanes in which `vector` is one, if it is zero in the others.
    pub fn mask_of_ones(&self, vector: Value) -> Option<Value> {
        let Inst { op, ty, args } = self.inst(vector);
        let is_flags =
            op == Op::Select && ty.is_vector() && self.ty(args[0]).scalar == Scalar::Bool;
        (is_flags && (self.int_of(args[1]), self.int_of(args[2])) == (Some(1), Some(0)))
            .then(|| args[0])
    }

    /// The scalar that is in every lane of `vector`.
    pub fn scalar_of(&self, vector: Value) -> Option<Value> {
        let number = self.function().number(vector);
        number
            .map(|number| self.constant(number, 1))
            .or_else(|| self.operand_of(vector, &Op::Splat))
    }

    fn fold_select(&self, ty: DType, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(known) = self.int_of(condition) {
            return Some(if known != 0 { a } else { b });
        }
        if a == b {
            return Some(a);
        }
        if ty.scalar == Scalar::Bool {
            return Some(match (self.int_of(a), self.int_of(b)) {
                (Some(1), _) => self.or(condition, b),
                _ if a == condition => self.or(condition, b),
                _ if b == condition => self.and(condition, a),
                (_, Some(1)) => self.or(self.not(condition), a),
                _ => self.or(self.and(condition, a), self.and(self.not(condition), b)),
            });
        }
        if !ty.is_vector() {
            match [a, b].map(|value| self.int_of(value)) {
                [Some(1), Some(0)] => return Some(self.convert(condition, ty.scalar)),
                [Some(0), Some(1)] => return Some(self.convert(self.not(condition), ty.scalar)),
                _ => {}
            }
        }
        let test = self.inst(condition);
        match test.op {
            Op::Unary(UnaryOp::Not) => Some(self.select(test.args[0], b, a)),
            Op::Binary(BinaryOp::Lt) if ty.scalar.is_float() && test.args[..] == [a, b] => {
                Some(self.emit(Op::PickLess, ty, &[a, b]))
            }
            Op::Binary(BinaryOp::Lt) if ty.scalar.is_float() && test.args[..] == [b, a] => {
                Some(self.emit(Op::PickGreater, ty, &[a, b]))
            }
            _ => None,
        }
    }

    fn fold_convert(&self, ty: DType, value: Value) -> Option<Value> {
        let (from, to) = (self.ty(value).scalar, ty.scalar);
        if from == to {
            return Some(value);
        }
        if to == Scalar::Bool {
            return Some(self.ne(value, self.like(value, 0)));
        }
        if from == Scalar::Bool {
            let is_direct = to.is_int() && !ty.is_vector();
            return (!is_direct).then(|| self.select(value, self.int(1, ty), self.int(0, ty)));
        }
        if from.is_int() && to.is_int() && from.bytes() == to.bytes() {
            return Some(self.bits_as(value, to));
        }
        if let Some(scalar) = self.operand_of(value, &Op::Splat) {
            return Some(self.splat(self.convert(scalar, to), ty.lanes));
        }
        if let Some(source) = self.operand_of(value, &Op::Convert)
            && to.is_int()
            && let (Some(narrow), Some(wide)) =
                (self.ty(source).scalar.int_range(), from.int_range())
            && wide.0 <= narrow.0
            && narrow.1 <= wide.1
        {
            return Some(self.convert(source, to));
        }
        // Narrowing commutes with wrapping arithmetic, so a ramp is built in the narrow type.
        if from.is_int() && to.is_int() && bytes(ty) < bytes(self.ty(value)) && ty.is_vector() {
            let (op, a, b) = self.ramp_step(value)?;
            // Bytes are multiplied by widening them, which this would undo for ever.
            if op == BinaryOp::Mul && to.bytes() == 1 {
                return None;
            }
            return Some(self.binary(op, self.convert(a, to), self.convert(b, to)));
        }
        None
    }

    /// The parts of `vector`, if it adds or multiplies a splat and constant lanes or another such.
    fn ramp_step(&self, vector: Value) -> Option<(BinaryOp, Value, Value)> {
        let function = self.function();
        let is_simple =
            |value: Value| function[value].op.is_constant() || function[value].op == Op::Splat;
        let step = |value: Value| match (&function[value].op, &function[value].args[..]) {
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Mul)), &[a, b]) => Some((*op, a, b)),
            _ => None,
        };
        let is_part = |value| {
            is_simple(value) || step(value).is_some_and(|(_, a, b)| is_simple(a) && is_simple(b))
        };
        step(vector)
            .filter(|&(_, a, b)| function[vector].ty.scalar.is_int() && is_part(a) && is_part(b))
    }

    fn fold_extract(&self, mut vector: Value, lane: u16) -> Option<Value> {
        if let Some((op, a, b)) = self.ramp_step(vector) {
            return Some(self.binary(op, self.extract(a, lane), self.extract(b, lane)));
        }
        loop {
            let Inst { op, args, .. } = self.inst(vector);
            match op {
                Op::Splat => return Some(args[0]),
                Op::Insert(at) if at == lane => return Some(args[1]),
                Op::Insert(_) => vector = args[0],
                _ => return None,
            }
        }
    }
}
