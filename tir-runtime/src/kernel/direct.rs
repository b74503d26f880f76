//! The direct call: from typed, dense arguments to machine code, in a few comparisons.
//!
//! ```text
//! fn f<N>(x: &Buffer<f32, { N + 2 }>, y: &mut Buffer<f32, N, 4>)      the words of a call: x0, y0, y1
//!
//! forms    an input of `f32` with one dimension, an output of `f32` with two
//! ranges   y0 is within the limit of a size, and y1 is 4
//! ties     x0 = 1 * y0 + 2
//! sizes    N = y0
//! ```
//!
//! Sound because a call that meets all four is one that the [`Checker`](super::Checker) accepts, and gets
//! the same slots. Any other call is declined, and left to the checker, which says what is wrong. So is
//! every call of a function whose signature does not have this form.

use std::mem::MaybeUninit;

use tir_core::ext::*;
use tir_core::ir::{BinaryOp, Expr, ExprKind, PrimFunc, Scalar, Var, VarKind};
use tir_core::limits::SIZE;
use tir_core::{Error, Result};

use super::Kernel;
use crate::abi::MachineCode;
use crate::args::{Arguments, Forms, List, Ranges, Returned, declared_words};
use crate::threads::Threads;

/// With a factor and an offset up to this, a tie cannot overflow.
const LARGEST_TERM: i64 = i64::MAX / SIZE / 2;

#[derive(Clone)]
pub(super) struct Direct {
    forms: Forms,
    ranges: Ranges,
    /// Whether it has any ties or sizes.
    is_open: bool,
    ties: Box<[Tie]>,
    /// The word that gives each size.
    sizes: Box<[usize]>,
    code: MachineCode,
    threads: Threads,
}

/// A word that must be `factor * source + offset`. Words are given by their positions.
#[derive(Clone)]
struct Tie {
    word: usize,
    source: usize,
    factor: i64,
    offset: i64,
}

impl Direct {
    /// `code` is that of `func`, for dense arguments.
    pub fn new(func: &PrimFunc, code: MachineCode, threads: Threads) -> Option<Self> {
        if (func.buffers()).any(|buffer| !buffer.strides.is_empty() || buffer.offset.is_some()) {
            return None;
        }
        let words = declared_words(&func.params);
        let own_word = |var: &Var| {
            let earlier = func
                .params
                .iter()
                .position(|it| it.as_scalar() == Some(var))?;
            Some(declared_words(&func.params[..earlier]).len())
        };
        let source_of = |var: &Var| {
            own_word(var).or_else(|| words.iter().position(|word| word.as_var() == Some(var)))
        };
        let (mut ranges, mut ties) = (Vec::new(), Vec::new());
        for (word, declared) in words.iter().enumerate() {
            if let Some(var) = declared.as_var().filter(|var| source_of(var) == Some(word)) {
                ranges.push(range_of(var));
                continue;
            }
            let (var, factor, offset) = affine(declared).filter(|_| declared.is_index())?;
            let Some(var) = var else {
                ranges.push((offset, offset));
                continue;
            };
            if factor.unsigned_abs().max(offset.unsigned_abs()) > LARGEST_TERM as u64 {
                return None;
            }
            ranges.push((1, SIZE));
            ties.push(Tie {
                word,
                source: source_of(var)?,
                factor,
                offset,
            });
        }
        Some(Self {
            forms: Forms::of(&func.params)?,
            ranges: Ranges::new(ranges)?,
            is_open: !(ties.is_empty() && func.sizes.is_empty()),
            ties: ties.into(),
            sizes: func.sizes.iter().map(source_of).collect::<Option<_>>()?,
            code,
            threads,
        })
    }

    /// Writes the slots of a call with `args`, unless it is declined.
    #[inline(always)]
    fn fill<A: List, const ROOM: usize>(
        &self,
        args: &A,
        slots: &mut [MaybeUninit<u64>; ROOM],
    ) -> Option<()> {
        if !(self.forms.admit(args) && self.ranges.admit(args)) {
            return None;
        }
        args.write_slots(slots);
        let rest = &mut slots[A::COUNT..];
        if !self.is_open {
            args.write_strides(rest);
            return Some(());
        }
        let words = &mut [0; ROOM][..A::WORDS];
        args.write_words(words);
        for tie in &self.ties {
            if *words.get(tie.word)? != tie.factor * words.get(tie.source)? + tie.offset {
                return None;
            }
        }
        let (sizes, strides) = rest.split_at_mut_checked(self.sizes.len())?;
        for (slot, &source) in sizes.iter_mut().zip(&self.sizes) {
            slot.write(words.get(source)?.cast_unsigned());
        }
        args.write_strides(strides.get_mut(..A::DIMENSIONS)?);
        Some(())
    }

    /// # Safety
    /// It is that of `kernel`, or a copy with narrower ranges.
    #[inline(always)]
    unsafe fn call<R: Returned, const ROOM: usize>(
        &self,
        kernel: &Kernel,
        args: &mut impl List,
    ) -> Option<Result<R>> {
        let mut slots = [MaybeUninit::uninit(); ROOM];
        self.fill(args, &mut slots)?;
        let (code, slots) = (&self.code, slots.as_ptr().cast());
        // SAFETY: these are the slots that the checker would have made, of arrays that `args` borrows, and
        // the code lives as long as the kernel.
        let slot = (self.threads).run(move |threads| unsafe { code.call(slots, threads) });
        Some(match slot {
            Ok(slot) => Ok(R::returned(slot)),
            Err(error) => Err(kernel.stopped(error)),
        })
    }
}

/// A kernel's direct call, for only some of the arguments that it takes.
pub(crate) struct Shortcut {
    direct: Direct,
    kernel: Kernel,
}

impl Shortcut {
    pub fn new(kernel: &Kernel, within: &Ranges) -> Option<Self> {
        let (mut direct, kernel) = (kernel.0.direct.clone()?, kernel.clone());
        direct.ranges = direct.ranges.intersection(within)?;
        Some(Self { direct, kernel })
    }

    /// As [`call_directly`].
    #[inline(always)]
    pub fn call<R: Returned, const ROOM: usize>(&self, args: &mut impl List) -> Option<Result<R>> {
        // SAFETY: `new` only narrowed the ranges.
        unsafe { self.direct.call::<R, ROOM>(&self.kernel, args) }
    }
}

/// What a size or an integer parameter may be. A size is the length of an array, so it is positive.
fn range_of(var: &Var) -> (i64, i64) {
    match (var.kind(), var.dtype().scalar) {
        (VarKind::Index, Scalar::I32) => (-SIZE, i32::MAX.into()),
        (VarKind::Index, _) => (-SIZE, SIZE),
        _ => (i64::MIN, i64::MAX),
    }
}

/// Index arithmetic as `factor * var + offset`.
fn affine(index: &Expr) -> Option<(Option<&Var>, i64, i64)> {
    index.descend(|| match index.kind() {
        ExprKind::Int(value) => Some((None, 0, *value)),
        ExprKind::Var(var) => Some((Some(var), 1, 0)),
        ExprKind::Cast(inner) => affine(inner),
        ExprKind::Binary(op, a, b) => match (op, affine(a)?, affine(b)?) {
            (BinaryOp::Add, (var, factor, offset), (None, _, by))
            | (BinaryOp::Add, (None, _, by), (var, factor, offset)) => {
                Some((var, factor, offset.checked_add(by)?))
            }
            (BinaryOp::Sub, (var, factor, offset), (None, _, by)) => {
                Some((var, factor, offset.checked_sub(by)?))
            }
            (BinaryOp::Mul, (var, factor, offset), (None, _, by))
            | (BinaryOp::Mul, (None, _, by), (var, factor, offset)) => {
                Some((var, factor.checked_mul(by)?, offset.checked_mul(by)?))
            }
            _ => None,
        },
        _ => None,
    })
}

/// Runs `kernel`, unless it declines the call.
///
/// `ROOM` is enough for the slots: one for each argument, and two for each dimension.
#[inline(always)]
pub fn call_directly<R: Returned, const ROOM: usize>(
    kernel: &Kernel,
    mut args: impl Arguments,
) -> Option<Result<R>> {
    let Some(direct) = &kernel.0.direct else {
        return None;
    };
    // SAFETY: it is the kernel's own.
    unsafe { direct.call::<R, ROOM>(kernel, &mut args) }
}

/// Makes the checked call, in a function of its own that keeps it out of the direct call's way.
#[cold]
#[inline(never)]
pub fn out_of_line<R>(checked: impl FnOnce() -> R) -> R {
    checked()
}

impl Kernel {
    #[cold]
    pub(super) fn stopped(&self, error: Error) -> Error {
        error.in_kernel(&self.func().name)
    }
}
