//! TVM's names for types, operators and functions, for the reader and the writer alike.

use crate::ext::*;
use crate::ir::{BinaryOp, DType, LoopKind, Math, Scalar};
use crate::limits::LANES;

/// Marks a function that was declared without `s_tir=True`, which TVM's equality tells apart.
pub(super) const S_TIR: &str = "s_tir";

/// Marks a bound loop that was written as `T.launch_thread`.
pub(super) const LAUNCH_THREAD: &str = "launch_thread";

/// The error that a failed assertion raises unless it names another.
pub(super) const DEFAULT_ERROR: &str = "RuntimeError";

/// Pairs of a thing and its name. Of several names for one thing, the first is written.
pub(super) struct Names<T: 'static>(&'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Names<T> {
    pub(super) fn name(&self, thing: T) -> Option<&'static str> {
        let found = self.0.iter().find(|(other, _)| *other == thing);
        found.map(|(_, name)| *name)
    }

    pub(super) fn get(&self, name: &str) -> Option<T> {
        let found = self.0.iter().find(|(_, other)| *other == name);
        found.map(|(thing, _)| *thing)
    }
}

pub(super) const SCALARS: Names<Scalar> = Names(&[
    (Scalar::Bool, "bool"),
    (Scalar::I8, "int8"),
    (Scalar::I16, "int16"),
    (Scalar::I32, "int32"),
    (Scalar::I64, "int64"),
    (Scalar::U8, "uint8"),
    (Scalar::U16, "uint16"),
    (Scalar::U32, "uint32"),
    (Scalar::U64, "uint64"),
    (Scalar::F16, "float16"),
    (Scalar::BF16, "bfloat16"),
    (Scalar::F32, "float32"),
    (Scalar::F64, "float64"),
    (Scalar::Handle, "handle"),
    (Scalar::Void, "void"),
    (Scalar::Void, ""),
    (Scalar::Bool, "uint1"),
    (Scalar::Bool, "boolean"),
    (Scalar::I32, "int"),
    (Scalar::F32, "float"),
]);

pub(super) const LOOPS: Names<LoopKind> = Names(&[
    (LoopKind::Serial, "serial"),
    (LoopKind::Parallel, "parallel"),
    (LoopKind::Vectorized, "vectorized"),
    (LoopKind::Unrolled, "unroll"),
]);

/// Constructors that build exactly the node that they name.
pub(super) const NODES: Names<BinaryOp> = Names(&[
    (BinaryOp::Add, "Add"),
    (BinaryOp::Sub, "Sub"),
    (BinaryOp::Mul, "Mul"),
    (BinaryOp::Div, "Div"),
    (BinaryOp::Rem, "Mod"),
    (BinaryOp::FloorDiv, "FloorDiv"),
    (BinaryOp::FloorMod, "FloorMod"),
    (BinaryOp::Min, "Min"),
    (BinaryOp::Max, "Max"),
    (BinaryOp::And, "And"),
    (BinaryOp::Or, "Or"),
    (BinaryOp::BitAnd, "BitwiseAnd"),
    (BinaryOp::BitOr, "BitwiseOr"),
    (BinaryOp::BitXor, "BitwiseXor"),
    (BinaryOp::Shl, "LShift"),
    (BinaryOp::Shr, "RShift"),
    (BinaryOp::Eq, "EQ"),
    (BinaryOp::Ne, "NE"),
    (BinaryOp::Lt, "LT"),
    (BinaryOp::Le, "LE"),
    (BinaryOp::Gt, "GT"),
    (BinaryOp::Ge, "GE"),
]);

/// Functions that act as Python's operators do.
pub(super) const OPERATORS: Names<BinaryOp> = Names(&[
    (BinaryOp::Min, "min"),
    (BinaryOp::Max, "max"),
    (BinaryOp::Div, "truncdiv"),
    (BinaryOp::Div, "div"),
    (BinaryOp::Rem, "truncmod"),
    (BinaryOp::Rem, "fmod"),
    (BinaryOp::FloorDiv, "floordiv"),
    (BinaryOp::FloorDiv, "indexdiv"),
    (BinaryOp::FloorMod, "floormod"),
    (BinaryOp::FloorMod, "indexmod"),
    (BinaryOp::BitAnd, "bitwise_and"),
    (BinaryOp::BitOr, "bitwise_or"),
    (BinaryOp::BitXor, "bitwise_xor"),
    (BinaryOp::Shl, "shift_left"),
    (BinaryOp::Shr, "shift_right"),
]);

pub(super) const MATH: Names<Math> = Names(&[
    (Math::Abs, "fabs"),
    (Math::Sqrt, "sqrt"),
    (Math::Rsqrt, "rsqrt"),
    (Math::Exp, "exp"),
    (Math::Exp2, "exp2"),
    (Math::Ln, "log"),
    (Math::Ln1p, "log1p"),
    (Math::Log2, "log2"),
    (Math::Log10, "log10"),
    (Math::Sigmoid, "sigmoid"),
    (Math::Erf, "erf"),
    (Math::Sin, "sin"),
    (Math::Cos, "cos"),
    (Math::Tan, "tan"),
    (Math::Asin, "asin"),
    (Math::Acos, "acos"),
    (Math::Atan, "atan"),
    (Math::Sinh, "sinh"),
    (Math::Cosh, "cosh"),
    (Math::Tanh, "tanh"),
    (Math::Asinh, "asinh"),
    (Math::Acosh, "acosh"),
    (Math::Atanh, "atanh"),
    (Math::Floor, "floor"),
    (Math::Ceil, "ceil"),
    (Math::Trunc, "trunc"),
    (Math::RoundEven, "nearbyint"),
    (Math::RoundEven, "round"),
    (Math::IsNan, "isnan"),
    (Math::Pow, "pow"),
    (Math::Pow, "power"),
    (Math::Atan2, "atan2"),
    (Math::Hypot, "hypot"),
    (Math::Copysign, "copysign"),
    (Math::Fma, "fma"),
    (Math::CountOnes, "popcount"),
]);

/// Functions that TVM reaches only through C's library, by their names for `double`.
pub(super) const C_MATH: Names<Math> = Names(&[
    (Math::Cbrt, "cbrt"),
    (Math::ExpM1, "expm1"),
    (Math::Round, "round"),
]);

/// The type that TVM calls `name`, such as `float32x4`.
pub(super) fn dtype(name: &str) -> Option<DType> {
    let Some((scalar, lanes)) = name.split_once('x') else {
        return SCALARS.get(name).map(DType::from);
    };
    let lanes = lanes.parse().ok().filter(|n| (1..=LANES).contains(n))?;
    let scalar = SCALARS
        .get(scalar)
        .filter(|ty| Scalar::ELEMENTS.contains(ty));
    Some(scalar?.x(lanes))
}

/// TVM's name for `dtype`.
pub(super) fn dtype_name(dtype: impl Into<DType>) -> String {
    let DType { scalar, lanes, .. } = dtype.into();
    let name = SCALARS.name(scalar).unwrap_or(scalar.name());
    match lanes {
        1 => name.into(),
        _ => format!("{name}x{lanes}"),
    }
}
