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

/// Rust's own method, which is quicker than the `libm` crate and gives the bits that the caller's code does.
/// Only MinGW's is passed over, since it is wrong for large arguments.
macro_rules! platform {
    ($method:ident, $portable:ident) => {
        platform!(@ |x, _| x.$method(), libm::$portable(x))
    };
    ($method:ident, $portable:ident, y) => {
        platform!(@ |x, y| x.$method(y), libm::$portable(x, y))
    };
    (@ |$x:ident, $y:pat_param| $own:expr, $portable:expr) => {
        float_function!(|$x, $y| if cfg!(all(windows, target_env = "gnu")) { $portable } else { $own })
    };
}

pub(super) const REMAINDER: FloatFunction = float_function!(|x, y| x % y);

/// What computes `math`, if no instruction does. Like the interpreter, `f32` goes by way of `f64`.
pub(super) fn function(math: Math) -> Option<FloatFunction> {
    Some(match math {
        Math::Cbrt => platform!(cbrt, cbrt),
        Math::Exp => platform!(exp, exp),
        Math::Exp2 => platform!(exp2, exp2),
        Math::ExpM1 => platform!(exp_m1, expm1),
        Math::Ln => platform!(ln, log),
        Math::Ln1p => platform!(ln_1p, log1p),
        Math::Log2 => platform!(log2, log2),
        Math::Log10 => platform!(log10, log10),
        Math::Erf => float_function!(|x, _| libm::erf(x)),
        Math::Sin => platform!(sin, sin),
        Math::Cos => platform!(cos, cos),
        Math::Tan => platform!(tan, tan),
        Math::Asin => platform!(asin, asin),
        Math::Acos => platform!(acos, acos),
        Math::Atan => platform!(atan, atan),
        Math::Sinh => platform!(sinh, sinh),
        Math::Cosh => platform!(cosh, cosh),
        Math::Tanh => platform!(tanh, tanh),
        Math::Asinh => float_function!(|x, _| libm::asinh(x)),
        Math::Acosh => float_function!(|x, _| libm::acosh(x)),
        Math::Atanh => float_function!(|x, _| libm::atanh(x)),
        Math::Pow => platform!(powf, pow, y),
        Math::Atan2 => platform!(atan2, atan2, y),
        Math::Hypot => platform!(hypot, hypot, y),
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

macro_rules! each_lane {
    ($abi:literal, $lane:ty) => {{
        unsafe extern $abi fn each_lane(
            result: *mut $lane,
            x: *const $lane,
            y: *const $lane,
            function: FloatFunction,
            lanes: usize,
        ) {
            for lane in 0..lanes {
                // SAFETY: compiled code passes pointers to so many lanes.
                unsafe { *result.add(lane) = function((*x.add(lane)).into(), (*y.add(lane)).into()) as $lane }
            }
        }
        each_lane as *const u8
    }};
    ($lane:ty) => {{
        #[cfg(target_arch = "x86_64")]
        let address = each_lane!("sysv64", $lane);
        #[cfg(not(target_arch = "x86_64"))]
        let address = each_lane!("C", $lane);
        address
    }};
}

/// A function of `(result, x, y, function, lanes)`, whose pointers may be the same. On x86-64 it has
/// System V's convention, whatever the platform.
pub(super) fn lane_by_lane(lane: Scalar) -> *const u8 {
    match lane {
        Scalar::F32 => each_lane!(f32),
        _ => each_lane!(f64),
    }
}

/// What Cranelift calls in place of the instructions that old CPUs lack.
pub(super) fn stand_in(call: LibCall) -> Option<*const u8> {
    macro_rules! function {
        ($float:ty, $owner:ident::$name:ident($($arg:ident),+)) => {{
            extern "C" fn function($($arg: $float),+) -> $float {
                $owner::$name($($arg),+)
            }
            function as *const u8
        }};
    }
    Some(match call {
        LibCall::CeilF32 => function!(f32, f32::ceil(x)),
        LibCall::CeilF64 => function!(f64, f64::ceil(x)),
        LibCall::FloorF32 => function!(f32, f32::floor(x)),
        LibCall::FloorF64 => function!(f64, f64::floor(x)),
        LibCall::TruncF32 => function!(f32, f32::trunc(x)),
        LibCall::TruncF64 => function!(f64, f64::trunc(x)),
        LibCall::NearestF32 => function!(f32, f32::round_ties_even(x)),
        LibCall::NearestF64 => function!(f64, f64::round_ties_even(x)),
        LibCall::FmaF32 => function!(f32, libm::fmaf(x, y, z)),
        LibCall::FmaF64 => function!(f64, libm::fma(x, y, z)),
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
