//! The Rust functions that compiled code calls, besides those of [`abi`](crate::abi).

use std::cell::Cell;

use cranelift_codegen::ir::LibCall;
use tir_core::ir::{BinaryOp, Math, Scalar};
use tir_core::limits::CALL_DEPTH;
use tir_core::stack::with_stack;

use super::ssa::{Inst, Op};
use crate::abi::{Context, Entry, with_room};
use crate::scratch;

/// A function of floats. One that has a single operand ignores the second.
pub(super) type FloatFunction = extern "C" fn(f64, f64) -> f64;

macro_rules! float_function {
    (|$x:ident, $y:pat_param| $value:expr) => {{
        extern "C" fn function($x: f64, $y: f64) -> f64 {
            $value
        }
        function as FloatFunction
    }};
}

pub(super) const REMAINDER: FloatFunction = float_function!(|x, y| x % y);

/// What computes `math`, if no instruction does. Like the interpreter, `f32` goes by way of `f64`.
pub(super) fn function(math: Math) -> Option<FloatFunction> {
    Some(match math {
        Math::Cbrt => float_function!(|x, _| x.cbrt()),
        Math::Exp => float_function!(|x, _| x.exp()),
        Math::Exp2 => float_function!(|x, _| x.exp2()),
        Math::ExpM1 => float_function!(|x, _| x.exp_m1()),
        Math::Ln => float_function!(|x, _| x.ln()),
        Math::Ln1p => float_function!(|x, _| x.ln_1p()),
        Math::Log2 => float_function!(|x, _| x.log2()),
        Math::Log10 => float_function!(|x, _| x.log10()),
        Math::Erf => float_function!(|x, _| libm::erf(x)),
        Math::Sin => float_function!(|x, _| x.sin()),
        Math::Cos => float_function!(|x, _| x.cos()),
        Math::Tan => float_function!(|x, _| x.tan()),
        Math::Asin => float_function!(|x, _| x.asin()),
        Math::Acos => float_function!(|x, _| x.acos()),
        Math::Atan => float_function!(|x, _| x.atan()),
        Math::Sinh => float_function!(|x, _| x.sinh()),
        Math::Cosh => float_function!(|x, _| x.cosh()),
        Math::Tanh => float_function!(|x, _| x.tanh()),
        Math::Asinh => float_function!(|x, _| libm::asinh(x)),
        Math::Acosh => float_function!(|x, _| libm::acosh(x)),
        Math::Atanh => float_function!(|x, _| libm::atanh(x)),
        Math::Pow => float_function!(|x, y| x.powf(y)),
        Math::Atan2 => float_function!(|x, y| x.atan2(y)),
        Math::Hypot => float_function!(|x, y| x.hypot(y)),
        _ => return None,
    })
}

/// What computes each lane of `inst`, if no instruction does.
pub(super) fn called_by(inst: &Inst) -> Option<FloatFunction> {
    match inst.op {
        _ if !matches!(inst.ty.scalar, Scalar::F32 | Scalar::F64) => None,
        Op::Math(math) => function(math),
        Op::Binary(BinaryOp::Rem) => Some(REMAINDER),
        _ => None,
    }
}

/// The type of a lane, which is computed in `f64`.
pub(super) trait Lane: Copy + Into<f64> {
    fn rounded(value: f64) -> Self;
}

impl Lane for f32 {
    fn rounded(value: f64) -> Self {
        value as f32
    }
}

impl Lane for f64 {
    fn rounded(value: f64) -> Self {
        value
    }
}

/// # Safety
/// Each pointer is to so many `lanes`. They may be the same.
pub(super) unsafe extern "C" fn each_lane<T: Lane>(
    result: *mut T,
    x: *const T,
    y: *const T,
    function: FloatFunction,
    lanes: usize,
) {
    for lane in 0..lanes {
        // SAFETY: the caller's promise.
        unsafe {
            *result.add(lane) = T::rounded(function((*x.add(lane)).into(), (*y.add(lane)).into()))
        }
    }
}

/// What Cranelift calls in place of the instructions that old CPUs lack.
pub(super) fn stand_in(call: LibCall) -> Option<*const u8> {
    macro_rules! method {
        ($float:ident::$method:ident($($arg:ident),+)) => {{
            extern "C" fn function($($arg: $float),+) -> $float {
                $float::$method($($arg),+)
            }
            function as *const u8
        }};
    }
    Some(match call {
        LibCall::CeilF32 => method!(f32::ceil(x)),
        LibCall::CeilF64 => method!(f64::ceil(x)),
        LibCall::FloorF32 => method!(f32::floor(x)),
        LibCall::FloorF64 => method!(f64::floor(x)),
        LibCall::TruncF32 => method!(f32::trunc(x)),
        LibCall::TruncF64 => method!(f64::trunc(x)),
        LibCall::NearestF32 => method!(f32::round_ties_even(x)),
        LibCall::NearestF64 => method!(f64::round_ties_even(x)),
        LibCall::FmaF32 => method!(f32::mul_add(x, y, z)),
        LibCall::FmaF64 => method!(f64::mul_add(x, y, z)),
        _ => return None,
    })
}

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Calls a function of the module, with stack to spare, and gives back its scratch afterwards.
/// Returns its status, or `too_deep` if too many calls are in progress.
///
/// # Safety
/// `function` may be called with these `slots` and this `context`.
pub(super) unsafe extern "C" fn call(
    context: *mut Context,
    function: Entry,
    slots: *const u64,
    too_deep: u64,
) -> u32 {
    let depth = DEPTH.get();
    if depth >= CALL_DEPTH {
        return too_deep as u32;
    }
    DEPTH.set(depth + 1);
    // SAFETY: the caller's promise.
    let (frames, run) = unsafe { ((*context).frames, || function(slots, context)) };
    let status = with_stack(|| with_room(frames, || scratch::scoped(run)));
    DEPTH.set(depth);
    status
}
