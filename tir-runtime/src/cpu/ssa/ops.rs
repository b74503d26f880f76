//! The builder's vocabulary: one short method for each common instruction.

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, DType, Math, Number, Scalar, UnaryOp};

use super::{Access, Builder, Inst, Op, VOID, Value, WORD};

/// The signed integer type of `bytes` bytes.
pub(in crate::cpu) fn signed(bytes: usize) -> Scalar {
    [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64][bytes.ilog2() as usize]
}

/// The unsigned integer type of `bytes` bytes.
pub(in crate::cpu) fn unsigned(bytes: usize) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][bytes.ilog2() as usize]
}

/// Whether `math` takes many cycles, so that it is worth a branch to skip it.
pub(super) fn is_slow(math: Math) -> bool {
    !math.is_predicate() && !math.is_integer_only() && !matches!(math, Math::Abs | Math::Fma)
}

macro_rules! binary_methods {
    ($($name:ident = $op:ident),+) => {$(
        pub fn $name(&self, a: Value, b: Value) -> Value {
            self.binary(BinaryOp::$op, a, b)
        }
    )+};
}

impl Builder<'_> {
    pub fn inst(&self, value: Value) -> Inst {
        self.function()[value].clone()
    }

    pub fn ty(&self, value: Value) -> DType {
        self.function()[value].ty
    }

    /// The integer in every lane of `value`, if it is such a constant.
    pub fn int_of(&self, value: Value) -> Option<i64> {
        self.function().int(value)
    }

    pub fn constant(&self, number: Number, lanes: u16) -> Value {
        self.intern(Op::Constant(number), number.ty().x(lanes))
    }

    /// A constant with these lanes.
    pub fn numbers(&self, numbers: &[Number]) -> Value {
        let (first, lanes) = (numbers[0], numbers.len() as u16);
        if numbers.iter().all(|&number| number == first) {
            return self.constant(first, lanes);
        }
        self.intern(Op::Lanes(numbers.into()), first.ty().x(lanes))
    }

    /// `value as ty`.
    pub fn int(&self, value: impl Into<i128>, ty: DType) -> Value {
        self.constant(Number::from_int(value.into(), ty.scalar), ty.lanes)
    }

    /// `value as ty`.
    pub fn float(&self, value: f64, ty: DType) -> Value {
        self.constant(Number::from_float(value, ty.scalar), ty.lanes)
    }

    pub fn word(&self, value: i64) -> Value {
        self.int(value, WORD)
    }

    /// `value` as a constant of the type of `like`.
    pub fn like(&self, like: Value, value: impl Into<i128>) -> Value {
        self.int(value, self.ty(like))
    }

    /// The scalar `true`, which is also the mask of an access that has none.
    pub fn always(&self) -> Value {
        self.constant(true.into(), 1)
    }

    pub fn unary(&self, op: UnaryOp, a: Value) -> Value {
        self.emit(Op::Unary(op), self.ty(a), &[a])
    }

    pub fn not(&self, a: Value) -> Value {
        self.unary(UnaryOp::Not, a)
    }

    pub fn binary(&self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let ty = if op.is_comparison() {
            ty.with_scalar(Scalar::Bool)
        } else {
            ty
        };
        self.emit(Op::Binary(op), ty, &[a, b])
    }

    binary_methods!(
        add = Add,
        sub = Sub,
        mul = Mul,
        div = Div,
        min = Min,
        max = Max
    );
    binary_methods!(
        and = BitAnd,
        or = BitOr,
        xor = BitXor,
        eq = Eq,
        ne = Ne,
        lt = Lt,
        le = Le
    );

    pub fn shl(&self, a: Value, bits: u32) -> Value {
        self.binary(BinaryOp::Shl, a, self.like(a, bits))
    }

    pub fn shr(&self, a: Value, bits: u32) -> Value {
        self.binary(BinaryOp::Shr, a, self.like(a, bits))
    }

    pub fn math(&self, math: Math, args: &[Value]) -> Value {
        let ty = self.ty(args[0]);
        let ty = if math.is_predicate() {
            ty.with_scalar(Scalar::Bool)
        } else {
            ty
        };
        self.emit(Op::Math(math), ty, args)
    }

    /// A scalar condition chooses between whole vectors.
    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.ty(then);
        self.emit(
            Op::Select,
            ty,
            &[self.splat(condition, ty.lanes), then, otherwise],
        )
    }

    /// `op(value)`, as as many lanes of `to`.
    pub fn cast(&self, op: Op, value: Value, to: Scalar) -> Value {
        self.emit(op, self.ty(value).with_scalar(to), &[value])
    }

    pub fn convert(&self, value: Value, to: Scalar) -> Value {
        self.cast(Op::Convert, value, to)
    }

    /// The bits of each lane, as a type of the same size.
    pub fn bits_as(&self, value: Value, to: Scalar) -> Value {
        self.cast(Op::Reinterpret, value, to)
    }

    /// `value` in every lane, unless it has those lanes already.
    pub fn splat(&self, value: Value, lanes: u16) -> Value {
        let ty = self.ty(value);
        if ty.lanes == lanes {
            value
        } else {
            self.emit(Op::Splat, ty.scalar.x(lanes), &[value])
        }
    }

    pub fn extract(&self, vector: Value, lane: u16) -> Value {
        let ty = self.ty(vector);
        if ty.is_vector() {
            self.emit(Op::Extract(lane), ty.scalar.into(), &[vector])
        } else {
            vector
        }
    }

    pub fn mask_bits(&self, mask: Value) -> Value {
        self.emit(Op::MaskBits, Scalar::U64.into(), &[mask])
    }

    /// The contiguous lanes at `base + access.offset`.
    pub fn load(&self, ty: DType, access: Access, base: Value) -> Value {
        self.emit(Op::Load(access), ty, &[base, self.word(0), self.always()])
    }

    /// Writes contiguous lanes at `base + access.offset`.
    pub fn store(&self, value: Value, access: Access, base: Value) -> Value {
        self.emit(
            Op::Store(access),
            VOID,
            &[base, self.word(0), self.always(), value],
        )
    }

    /// The value of an instruction that was folded away, and had only an effect.
    pub fn nothing(&self) -> Value {
        self.always()
    }
}
