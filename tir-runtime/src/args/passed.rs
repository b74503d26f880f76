//! The arguments of a typed call, in a form that the optimiser of the caller's crate sees through.
//!
//! All of this is inlined into the function that `tir!` generates. The arguments are a list of types,
//! `(a, (b, ()))`, so every count and position is a constant, and the list itself never reaches memory.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use tir_core::ext::*;
use tir_core::ir::{Expr, Param, Scalar};
use tir_core::limits::SIZE;

use super::{Element, Input, Output};

const NUMBER: u16 = 0;
const INPUT: u16 = 1;
const OUTPUT: u16 = 2;

/// A number, an input or an output, as `ROLE` says.
///
/// If it `is_dense`, an array's slot leads to `len` elements, which are borrowed for `'a`, uniquely if it
/// is an output. Its dimensions are then positive, and multiply to `len`.
pub struct Passed<'a, T = u8, const RANK: usize = 0, const ROLE: u16 = NUMBER> {
    /// The number, or the address of the first element.
    slot: u64,
    shape: [usize; RANK],
    /// Zero for a number.
    len: usize,
    /// Whether it is a number, or an array that is row-major, has no gaps and is not empty.
    is_dense: bool,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a> Passed<'a> {
    /// A number.
    #[inline(always)]
    pub fn scalar<T: Element>(value: T) -> Passed<'a, T> {
        Passed {
            slot: value.to_slot(),
            shape: [],
            len: 0,
            is_dense: true,
            borrow: PhantomData,
        }
    }

    /// An array that the kernel reads.
    #[inline(always)]
    pub fn input<T: Element, const RANK: usize>(
        array: &'a (impl Input<T, RANK> + ?Sized),
    ) -> Passed<'a, T, RANK, INPUT> {
        let (data, shape) = array.__dense_input().unwrap_or((&[], [0; RANK]));
        Passed::array(data.as_ptr().expose_provenance(), data.len(), shape)
    }

    /// An array that the kernel may write.
    #[inline(always)]
    pub fn output<T: Element, const RANK: usize>(
        array: &'a mut (impl Output<T, RANK> + ?Sized),
    ) -> Passed<'a, T, RANK, OUTPUT> {
        let (data, shape) = array.__dense_output().unwrap_or((&mut [], [0; RANK]));
        Passed::array(data.as_mut_ptr().expose_provenance(), data.len(), shape)
    }
}

impl<T: Element, const RANK: usize, const ROLE: u16> Passed<'_, T, RANK, ROLE> {
    const FORM: Form = Form::new(T::SCALAR, ROLE, RANK);
    const IS_INTEGER: bool = Self::FORM.0 < Form::new(Scalar::Bool, NUMBER, 0).0;
    const WORDS: usize = RANK + Self::IS_INTEGER as usize;

    #[inline(always)]
    fn array(start: usize, len: usize, shape: [usize; RANK]) -> Self {
        let count = shape
            .iter()
            .try_fold(1_usize, |count, &dim| count.checked_mul(dim));
        Self {
            slot: start as u64,
            shape,
            len,
            is_dense: count == Some(len) && (1..=SIZE as u64).contains(&(len as u64)),
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    fn word(&self, at: usize) -> i64 {
        match Self::IS_INTEGER {
            true => self.slot.cast_signed(),
            false => self.shape[at] as i64,
        }
    }
}

/// The arguments of a call: `()`, or the first and a list of the others.
#[expect(private_bounds, reason = "sealed")]
pub trait Arguments: List {}

impl<A: List> Arguments for A {}

/// What the runtime asks of [`Arguments`]. A slice that is too short makes a method panic.
///
/// A call's *words* decide which code may run it. They are the dimensions of its arrays and the values
/// of its integers, in order.
pub(crate) trait List {
    const COUNT: usize = 0;
    const WORDS: usize = 0;
    const DIMENSIONS: usize = 0;

    /// Whether each is dense, and has its form.
    #[inline(always)]
    fn fit(&self, _forms: &[Form]) -> bool {
        true
    }

    /// Whether each word is within its range, which is given by its start and its span.
    #[inline(always)]
    fn are_within(&self, _ranges: &[(i64, u64)]) -> bool {
        true
    }

    /// The elements of all the arrays.
    #[inline(always)]
    fn elements(&self) -> usize {
        0
    }

    #[inline(always)]
    fn write_slots(&self, _slots: &mut [MaybeUninit<u64>]) {}

    #[inline(always)]
    fn write_words(&self, _words: &mut [i64]) {}

    #[inline(always)]
    fn write_strides(&self, _slots: &mut [MaybeUninit<u64>]) {}
}

impl List for () {}

impl<T: Element, const RANK: usize, const ROLE: u16, Rest: List> List
    for (Passed<'_, T, RANK, ROLE>, Rest)
{
    const COUNT: usize = 1 + Rest::COUNT;
    const WORDS: usize = Passed::<T, RANK, ROLE>::WORDS + Rest::WORDS;
    const DIMENSIONS: usize = RANK + Rest::DIMENSIONS;

    #[inline(always)]
    fn fit(&self, forms: &[Form]) -> bool {
        self.0.is_dense && forms[0] == Passed::<T, RANK, ROLE>::FORM && self.1.fit(&forms[1..])
    }

    #[inline(always)]
    fn are_within(&self, ranges: &[(i64, u64)]) -> bool {
        let (own, others) = ranges.split_at(Self::WORDS - Rest::WORDS);
        for (at, &(least, span)) in own.iter().enumerate() {
            if self.0.word(at).wrapping_sub(least).cast_unsigned() > span {
                return false;
            }
        }
        self.1.are_within(others)
    }

    #[inline(always)]
    fn elements(&self) -> usize {
        self.0.len.wrapping_add(self.1.elements())
    }

    #[inline(always)]
    fn write_slots(&self, slots: &mut [MaybeUninit<u64>]) {
        slots[0].write(self.0.slot);
        self.1.write_slots(&mut slots[1..]);
    }

    #[inline(always)]
    fn write_words(&self, words: &mut [i64]) {
        let (own, others) = words.split_at_mut(Self::WORDS - Rest::WORDS);
        for (at, word) in own.iter_mut().enumerate() {
            *word = self.0.word(at);
        }
        self.1.write_words(others);
    }

    #[inline(always)]
    fn write_strides(&self, slots: &mut [MaybeUninit<u64>]) {
        let mut stride = 1;
        for axis in (0..RANK).rev() {
            slots[axis].write(stride as u64);
            stride *= self.0.shape[axis];
        }
        self.1.write_strides(&mut slots[RANK..]);
    }
}

/// The type, the role and the rank of an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Form(u16);

impl Form {
    /// That of no argument, and of no parameter.
    const END: Self = Self(u16::MAX);

    const fn new(ty: Scalar, role: u16, rank: usize) -> Self {
        assert!(rank <= u8::MAX as usize);
        Self(type_code(ty) | role << 4 | (rank as u16) << 8)
    }

    /// The form that `param` takes.
    fn of(param: &Param) -> Option<Self> {
        match param {
            Param::Scalar(var) if !var.dtype().is_vector() => {
                Some(Self::new(var.dtype().scalar, NUMBER, 0))
            }
            Param::Buffer {
                buffer, mutable, ..
            } => Some(Self::new(
                buffer.elem,
                if *mutable { OUTPUT } else { INPUT },
                buffer.rank(),
            )),
            _ => None,
        }
    }
}

/// Integers come first. No argument has the last code.
pub(super) const fn type_code(ty: Scalar) -> u16 {
    match ty {
        Scalar::I8 => 0,
        Scalar::I16 => 1,
        Scalar::I32 => 2,
        Scalar::I64 => 3,
        Scalar::U8 => 4,
        Scalar::U16 => 5,
        Scalar::U32 => 6,
        Scalar::U64 => 7,
        Scalar::Bool => 8,
        Scalar::F16 => 9,
        Scalar::BF16 => 10,
        Scalar::F32 => 11,
        Scalar::F64 => 12,
        _ => 15,
    }
}

/// What each word of a call is declared to be: a dimension, or an integer parameter.
pub(crate) fn declared_words(params: &[Param]) -> Vec<Expr> {
    let mut words = Vec::new();
    for param in params {
        let integer = (param.as_scalar()).filter(|var| var.dtype().scalar.is_int());
        words.extend(integer.map(|var| var.expr()));
        words.extend((param.as_buffer().into_iter()).flat_map(|buffer| buffer.shape.clone()));
    }
    words
}

/// The most arguments, and the most words, that a direct call has. Tables of this length need no pointer
/// and no check of an index.
const MOST: usize = 32;

/// The forms that a function takes, and then [`Form::END`].
#[derive(Clone)]
pub(crate) struct Forms([Form; MOST + 1]);

impl Forms {
    pub fn of(params: &[Param]) -> Option<Self> {
        let mut forms = [Form::END; MOST + 1];
        for (form, param) in forms[..MOST]
            .get_mut(..params.len())?
            .iter_mut()
            .zip(params)
        {
            *form = Form::of(param)?;
        }
        Some(Self(forms))
    }

    /// Whether `args` are dense, and have these forms.
    #[inline(always)]
    pub fn admit<A: List>(&self, args: &A) -> bool {
        A::COUNT <= MOST && self.0[A::COUNT] == Form::END && args.fit(&self.0)
    }
}

/// A range for each word of a call: its least value, and how far above that its greatest is.
#[derive(Clone)]
pub(crate) struct Ranges([(i64, u64); MOST]);

impl Ranges {
    /// Each is given by its least and its greatest value. `None` if one is empty, or they are too many.
    pub fn new(ranges: impl IntoIterator<Item = (i64, i64)>) -> Option<Self> {
        let mut all = [(i64::MIN, u64::MAX); MOST];
        for (at, (least, most)) in ranges.into_iter().enumerate() {
            *all.get_mut(at).filter(|_| least <= most)? = (least, most.abs_diff(least));
        }
        Some(Self(all))
    }

    /// What both admit.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let most = |&(least, span): &(i64, u64)| least.saturating_add_unsigned(span);
        let pairs = self.0.iter().zip(&other.0);
        Self::new(pairs.map(|(a, b)| (a.0.max(b.0), most(a).min(most(b)))))
    }

    #[inline(always)]
    pub fn admit<A: List>(&self, args: &A) -> bool {
        A::WORDS <= MOST && args.are_within(&self.0)
    }
}

/// What a kernel can give its Rust caller.
pub trait Returned {
    /// The value that compiled code left in a slot.
    fn returned(slot: u64) -> Self;
}

impl<T: Element> Returned for T {
    #[inline(always)]
    fn returned(slot: u64) -> Self {
        T::from_slot(slot)
    }
}

impl Returned for () {
    #[inline(always)]
    fn returned(_: u64) -> Self {}
}
