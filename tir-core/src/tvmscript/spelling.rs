//! TVM's names for types, operators and functions, for the reader and the writer alike.

use crate::ext::*;
use crate::ir::{BinaryOp, DType, LoopKind, Math, Scalar};
use crate::limits::LANES;
use crate::tvm_names::{SCALARS, Table};

/// Marks a function that was declared without `s_tir=True`, which TVM's equality tells apart.
pub(super) const S_TIR: &str = "s_tir";

/// Marks a bound loop that was written as `T.launch_thread`.
pub(super) const LAUNCH_THREAD: &str = "launch_thread";

/// The error that a failed assertion raises unless it names another.
pub(super) const DEFAULT_ERROR: &str = "RuntimeError";

pub(super) const LOOPS: Table<LoopKind> = Table(&[
    (LoopKind::Serial, "serial"),
    (LoopKind::Parallel, "parallel"),
    (LoopKind::Vectorized, "vectorized"),
    (LoopKind::Unrolled, "unroll"),
]);

/// Functions that act as Python's operators do.
pub(super) const OPERATORS: Table<BinaryOp> = Table(&[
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

pub(super) const MATH: Table<Math> = Table(&[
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
pub(super) const C_MATH: Table<Math> = Table(&[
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
