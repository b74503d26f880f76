//! Constructors, operators and simple queries for expressions. None of them simplifies.

use easy_ext::ext;

use super::{
    Arg, BinaryOp, Builtin, Call, Callee, DType, Expr, ExprKind, Load, Math, Number, Scalar,
    UnaryOp, Var, VarKind,
};
use crate::ext::*;

impl Expr {
    /// The constant `value` as a `dtype` of any kind, in every lane.
    pub fn int(value: i64, dtype: impl Into<DType>) -> Self {
        let DType { scalar, lanes } = dtype.into();
        if scalar.is_float() {
            return Self::float(value as f64, scalar.x(lanes));
        }
        Self::new(ExprKind::Int(value), scalar).broadcast(lanes)
    }

    /// The constant `value` as a floating-point `dtype`, in every lane.
    pub fn float(value: f64, dtype: impl Into<DType>) -> Self {
        let DType { scalar, lanes } = dtype.into();
        Self::new(ExprKind::Float(value.to_bits()), scalar).broadcast(lanes)
    }

    /// The constant `value`, with this expression's type.
    #[must_use]
    pub fn like(&self, value: i64) -> Self {
        Self::int(value, self.dtype())
    }

    /// `op` on exactly these operands. The operators and named methods first give them one type.
    pub fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        let scalar = if op.is_comparison() {
            Scalar::Bool
        } else {
            a.scalar()
        };
        let dtype = a.dtype().with_scalar(scalar);
        Self::new(ExprKind::Binary(op, a, b), dtype)
    }

    /// `op` on operands brought to one type: a constant takes the other's type if it fits, the
    /// narrower signed integer is widened, and a scalar is broadcast.
    pub fn combine(op: BinaryOp, a: impl Into<Self>, b: impl Into<Self>) -> Self {
        let (a, b) = unify(a.into(), b.into());
        Self::binary(op, a, b)
    }

    /// `op` on one operand.
    pub fn unary(op: UnaryOp, value: Self) -> Self {
        let dtype = value.dtype();
        Self::new(ExprKind::Unary(op, value), dtype)
    }

    /// `function(args…)`.
    pub fn math(function: Math, args: impl IntoIterator<Item = Self>) -> Self {
        let args: Vec<Self> = args.into_iter().collect();
        let dtype = args.first().map_or(Scalar::Void.into(), Self::dtype);
        let scalar = if function.is_predicate() {
            Scalar::Bool
        } else {
            dtype.scalar
        };
        Self::new(ExprKind::Math(function, args), dtype.with_scalar(scalar))
    }

    /// A choice that may evaluate both arms.
    pub fn select(condition: Self, then: Self, otherwise: Self) -> Self {
        let dtype = then.dtype();
        Self::new(ExprKind::Select(condition, then, otherwise), dtype)
    }

    /// A choice that evaluates one arm.
    pub fn if_else(condition: Self, then: Self, otherwise: Self) -> Self {
        let dtype = then.dtype();
        Self::new(ExprKind::If(condition, then, otherwise), dtype)
    }

    /// `{ let var = value; body }`.
    pub fn let_in(var: Var, value: Self, body: Self) -> Self {
        let dtype = body.dtype();
        Self::new(ExprKind::Let(var, value, body), dtype)
    }

    /// The vector `base, base + stride, …`.
    pub fn ramp(base: Self, stride: Self, lanes: u16) -> Self {
        let dtype = base.scalar().x(lanes);
        Self::new(ExprKind::Ramp(base, stride), dtype)
    }

    /// The chosen `lanes` of `vectors` laid end to end.
    pub fn shuffle(vectors: Vec<Self>, lanes: Vec<u16>) -> Self {
        let scalar = vectors.first().map_or(Scalar::Void, Self::scalar);
        let dtype = scalar.x(lanes.len().try_into().unwrap_or(u16::MAX));
        Self::new(ExprKind::Shuffle(vectors, lanes), dtype)
    }

    /// The lanes of `vector`, combined by `op`.
    pub fn reduce(op: BinaryOp, vector: Self) -> Self {
        let scalar = vector.scalar();
        Self::new(ExprKind::Reduce(op, vector), scalar)
    }

    /// A call that gives a `result`, which is [`Scalar::Void`] for none.
    pub fn call(callee: Callee, args: Vec<Arg>, result: impl Into<DType>) -> Self {
        Self::new(ExprKind::Call(Call { callee, args }), result)
    }

    /// A call of a built-in operation.
    pub fn builtin(
        builtin: Builtin,
        args: impl IntoIterator<Item = Self>,
        result: impl Into<DType>,
    ) -> Self {
        Self::call(
            Callee::Builtin(builtin),
            args.into_iter().map(Arg::Value).collect(),
            result,
        )
    }

    /// This scalar in each of `lanes`; itself if it has that many already.
    #[must_use]
    pub fn broadcast(&self, lanes: u16) -> Self {
        if self.lanes() == lanes {
            return self.clone();
        }
        Self::new(ExprKind::Broadcast(self.clone()), self.scalar().x(lanes))
    }

    /// `self as scalar`; itself if it has that type, and a constant if it is an integer that fits.
    #[must_use]
    pub fn cast(&self, scalar: Scalar) -> Self {
        match self.as_int() {
            _ if self.scalar() == scalar => self.clone(),
            Some(value) if fits(value, scalar) => Self::int(value, scalar),
            _ => Self::new(
                ExprKind::Cast(self.clone()),
                self.dtype().with_scalar(scalar),
            ),
        }
    }

    /// The same bits as another type.
    #[must_use]
    pub fn bitcast(&self, dtype: impl Into<DType>) -> Self {
        Self::new(ExprKind::Bitcast(self.clone()), dtype)
    }

    /// All of `conditions`, joined by `&&`; `true` if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions
            .into_iter()
            .reduce(|a, b| a.and(b))
            .unwrap_or_else(|| true.into())
    }

    /// Its value, if it is an integer constant that fits in an `i64`.
    pub fn as_int(&self) -> Option<i64> {
        match (self.kind(), self.scalar()) {
            (_, Scalar::Bool) | (ExprKind::Int(..0), Scalar::U64) => None,
            (ExprKind::Int(value), _) => Some(*value),
            _ => None,
        }
    }

    /// Its value, if it is `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        match (self.kind(), self.scalar()) {
            (ExprKind::Int(value), Scalar::Bool) => Some(*value != 0),
            _ => None,
        }
    }

    /// Its value as written, if it is a floating-point constant.
    pub fn as_float(&self) -> Option<f64> {
        match self.kind() {
            ExprKind::Float(bits) => Some(f64::from_bits(*bits)),
            _ => None,
        }
    }

    /// Its value, if it is a scalar constant of a concrete type.
    pub fn as_number(&self) -> Option<Number> {
        match (self.kind(), self.scalar()) {
            (_, Scalar::Param(..)) => None,
            (ExprKind::Int(value), ty) => Some(Number::from_int((*value).into(), ty)),
            (ExprKind::Float(bits), ty) => Some(Number::from_float(f64::from_bits(*bits), ty)),
            _ => None,
        }
    }

    /// The variable, if that is all it is.
    pub fn as_var(&self) -> Option<&Var> {
        match self.kind() {
            ExprKind::Var(var) => Some(var),
            _ => None,
        }
    }

    /// The load, if that is all it is.
    pub fn as_load(&self) -> Option<&Load> {
        match self.kind() {
            ExprKind::Load(load) => Some(load),
            _ => None,
        }
    }
}

/// What only the compiler needs of [`Expr`].
#[ext(ExprBuild)]
pub impl Expr
where
    Self: Sized,
{
    /// The constant `value as ty`: an infinity gives an integer type's limit.
    fn saturating(value: f64, ty: Scalar) -> Self {
        match ty {
            _ if ty.is_float() => Self::float(value, ty),
            Scalar::Bool => (value > 0.0).into(),
            // The cast is folded once the type is bound.
            Scalar::Param(..) => Self::from(value).cast(ty),
            _ => super::Number::from(value).cast(ty).into(),
        }
    }

    /// The call, if that is all it is.
    fn as_call(&self) -> Option<&Call> {
        match self.kind() {
            ExprKind::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The operands of a chain of `&&`, in order, less any literal `true`.
    fn conjuncts(&self) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(next) = pending.pop() {
            match next.kind() {
                ExprKind::Binary(BinaryOp::And, a, b) => pending.extend([b, a]),
                _ if next.as_bool() == Some(true) => {}
                _ => found.push(next.clone()),
            }
        }
        found
    }
}

fn fits(value: i64, scalar: Scalar) -> bool {
    scalar
        .int_range()
        .is_some_and(|(min, max)| (min..=max).contains(&value.into()))
}

fn unify(a: Expr, b: Expr) -> (Expr, Expr) {
    if a.dtype() == b.dtype() {
        return (a, b);
    }
    let adopt = |constant: &Expr, other: &Expr| match (constant.as_int(), other.scalar()) {
        (Some(value), ty) if ty.is_float() || fits(value, ty) => Some(other.like(value)),
        (None, ty) if ty.is_float() => constant
            .as_float()
            .map(|value| Expr::float(value, other.dtype())),
        _ => None,
    };
    if let Some(b) = adopt(&b, &a) {
        return (a, b);
    }
    if let Some(a) = adopt(&a, &b) {
        return (a, b);
    }
    let lanes = a.lanes().max(b.lanes());
    let widest = a.scalar().max(b.scalar());
    let signed = a.scalar().is_signed() && b.scalar().is_signed();
    let convert = |value: Expr| if signed { value.cast(widest) } else { value }.broadcast(lanes);
    (convert(a), convert(b))
}

macro_rules! methods {
    ($($method:ident $op:ident),+) => {
        impl Expr {$(
            #[doc = concat!("[`BinaryOp::", stringify!($op), "`], by [`Expr::combine`].")]
            #[must_use]
            pub fn $method(&self, other: impl Into<Self>) -> Self {
                Self::combine(BinaryOp::$op, self, other)
            }
        )+}
    };
}
methods!(div_floor FloorDiv, mod_floor FloorMod, min Min, max Max, and And, or Or);
methods!(equals Eq, not_equals Ne, lt Lt, le Le, gt Gt, ge Ge);

macro_rules! operators {
    ($($op:ident $method:ident),+) => {$(
        operators!(@each $op $method: Expr, &Expr, &Var);
    )+};
    (@each $op:ident $method:ident: $($left:ty),+) => {$(
        impl<Right: Into<Expr>> std::ops::$op<Right> for $left {
            type Output = Expr;

            fn $method(self, right: Right) -> Expr {
                Expr::combine(BinaryOp::$op, self, right)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);
operators!(BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr);

macro_rules! unary_operators {
    ($($op:ident $method:ident $operand:ty),+) => {$(
        impl std::ops::$op for $operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::unary(UnaryOp::$op, self.into())
            }
        }
    )+};
}
unary_operators!(Neg neg Expr, Neg neg &Expr, Not not Expr, Not not &Expr);

macro_rules! conversions {
    ($($from:ty: |$value:ident| $expr:expr;)+) => {$(
        impl From<$from> for Expr {
            fn from($value: $from) -> Self {
                $expr
            }
        }
    )+};
}
conversions! {
    &Expr: |expr| expr.clone();
    &Var: |var| Self::new(ExprKind::Var(var.clone()), var.dtype());
    Var: |var| Self::from(&var);
    bool: |value| Self::int(value.into(), Scalar::Bool);
    i64: |value| Self::int(value, Scalar::I64);
    f64: |value| Self::float(value, Scalar::F64);
    Number: |number| if number.ty().is_float() {
        Self::float(number.to_float(), number.ty())
    } else {
        Self::int(number.to_int() as i64, number.ty())
    };
    Load: |load| {
        let lanes = load.indices.iter().map(Self::lanes).max().unwrap_or(1);
        let dtype = load.buffer.elem.x(lanes);
        Self::new(ExprKind::Load(load), dtype)
    };
}

/// A new loop variable or axis of the same type as `like`.
pub fn index_var(name: impl Into<String>, like: &Expr) -> Var {
    let scalar = if like.scalar() == Scalar::I32 {
        Scalar::I32
    } else {
        Scalar::I64
    };
    Var::new(name, scalar, VarKind::Index)
}
