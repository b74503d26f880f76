//! Arrays that never change, and so can keep what kernels make of them.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use tir_core::ir::Scalar;
use tir_core::{Error, Result, error};

use super::{Argument, Composite, Composites, Element, Input, Kind, Parts, RawArray};
use crate::prepared::Keeper;
use crate::scratch::{CACHE_LINE, Line};

/// An array that never changes, such as a model's weights. It goes wherever a kernel takes a `&Buffer`.
///
/// What a plain call computes from constants alone, such as a packed or transposed copy, it computes
/// once. That is kept with the constant, and freed with its last clone. Clones are cheap, and share it.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Constant, View};
///
/// let stored = vec![0.5_f32; 6];
/// let weights = Constant::new(&View::new(&stored, [2, 3]))?;
/// drop(stored);
/// assert_eq!(weights.shape(), [2, 3]);
/// # Ok::<(), tir::Error>(())
/// ```
pub struct Constant<T, const RANK: usize> {
    frozen: Arc<Frozen>,
    /// Its elements are those of `frozen`, in row-major order.
    shape: [usize; RANK],
    element: PhantomData<fn() -> T>,
}

/// Elements that start on a cache line, and are never written again.
pub(crate) struct Frozen {
    /// The padding of a struct stays uninitialised.
    lines: Vec<MaybeUninit<Line>>,
    keeper: Keeper,
}

impl<T: Composite, const RANK: usize> Constant<T, RANK> {
    /// A copy of a slice, a `Vec`, a [`View`](crate::View) or another crate's array, of numbers or of structs.
    ///
    /// It fails if the view is not valid, or if there is no memory for the copy.
    pub fn new(array: &(impl Composites<RANK, Item = T> + ?Sized)) -> Result<Self> {
        let elements = array.elements().map_err(invalid)?;
        let shape = elements.shape();
        let mut frozen = Frozen::with_room(&shape, size_of::<T>())?;
        elements.gather(frozen.bytes_mut());
        Ok(Self::of(frozen, shape))
    }
}

impl<T: Element, const RANK: usize> Constant<T, RANK> {
    /// [`Constant::new`], for any [`Input`], such as an array type of your own.
    pub fn from_input(array: &(impl Input<T, RANK> + ?Sized)) -> Result<Self> {
        let argument = array.as_input();
        match &argument.kind {
            Kind::Array(array)
                if array.elem == T::SCALAR
                    && let Ok(shape) = array.shape().try_into() =>
            {
                Ok(Self::of(Frozen::of(array)?, shape))
            }
            Kind::Invalid(why) => Err(invalid(why)),
            _ => Err(invalid(format_args!(
                "it must be an array of {} with {RANK} dimension(s), but is {argument:?}",
                T::SCALAR
            ))),
        }
    }
}

impl<T, const RANK: usize> Constant<T, RANK> {
    fn of(frozen: Frozen, shape: [usize; RANK]) -> Self {
        Self {
            frozen: frozen.into(),
            shape,
            element: PhantomData,
        }
    }

    /// The length of each dimension.
    pub fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// The memory that it now keeps for kernels, besides its own elements.
    pub fn prepared_bytes(&self) -> usize {
        self.frozen.keeper.bytes()
    }
}

fn invalid(why: impl fmt::Display) -> Error {
    error!(Argument, "the array cannot be made a constant: {why}")
}

impl Frozen {
    fn with_room(shape: &[usize], size: usize) -> Result<Self> {
        let bytes = (shape.iter()).fold(size, |bytes, &len| bytes.saturating_mul(len));
        let (mut lines, count) = (Vec::new(), bytes.div_ceil(CACHE_LINE));
        (lines.try_reserve_exact(count))
            .map_err(|_| error!(Fault, "cannot allocate a constant of shape {shape:?}"))?;
        lines.resize(count, MaybeUninit::uninit());
        Ok(Self {
            lines,
            keeper: Keeper::new(),
        })
    }

    /// A row-major copy.
    pub fn of(array: &RawArray) -> Result<Self> {
        let mut frozen = Self::with_room(&array.shape(), array.elem.bytes())?;
        frozen.lines.fill(MaybeUninit::new(Line::ZERO));
        // SAFETY: every byte has just been written.
        array.gather(unsafe { frozen.bytes_mut().assume_init_mut() });
        Ok(frozen)
    }

    fn bytes_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        let length = size_of_val(&self.lines[..]);
        // SAFETY: the same memory, of which nothing is assumed either way.
        unsafe { std::slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), length) }
    }

    fn start(&self) -> *mut u8 {
        self.lines.as_ptr().cast_mut().cast()
    }

    /// # Safety
    /// It holds an array of this type and shape.
    #[inline]
    pub unsafe fn argument(&self, elem: Scalar, shape: &[usize]) -> Argument<'_> {
        let len = (shape.iter()).fold(1_usize, |count, &len| count.saturating_mul(len));
        // SAFETY: the caller's promise, and the elements are borrowed.
        unsafe { Argument::dense(self.start(), len, false, elem, shape) }.kept_by(&self.keeper)
    }
}

impl<T: Element, const RANK: usize> Input<T, RANK> for Constant<T, RANK> {
    #[inline]
    fn as_input(&self) -> Argument<'_> {
        // SAFETY: it was made as a copy of such an array.
        unsafe { self.frozen.argument(T::SCALAR, &self.shape) }
    }

    /// The direct call would run code that knows of no constant.
    #[inline(always)]
    fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
        None
    }
}

impl<T: Composite, const RANK: usize> Composites<RANK> for Constant<T, RANK> {
    type Item = T;

    #[inline]
    fn elements(&self) -> Result<Parts<'_, T, RANK, false>, String> {
        // SAFETY: it holds these elements in a row, and they are borrowed. Only their numbers are ever
        // reached, for which a cache line is alignment enough.
        let parts = unsafe { Parts::new(self.frozen.start().cast(), self.shape, None) };
        Ok(parts.kept_by(&self.frozen.keeper))
    }
}

impl<'a> Argument<'a> {
    /// Like [`Argument::bytes`], for a [`Constant`].
    pub fn constant_bytes(bytes: &'a Constant<u8, 1>, elem: Scalar, shape: &[usize]) -> Self {
        let Constant { frozen, .. } = bytes;
        // SAFETY: it holds that many bytes, which are borrowed for `'a`.
        let contents = unsafe { std::slice::from_raw_parts(frozen.start(), bytes.shape[0]) };
        Self::bytes(contents, elem, shape).kept_by(&frozen.keeper)
    }
}

impl<T, const RANK: usize> Clone for Constant<T, RANK> {
    fn clone(&self) -> Self {
        Self {
            frozen: self.frozen.clone(),
            ..*self
        }
    }
}

impl<T, const RANK: usize> fmt::Debug for Constant<T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Constant");
        fields.field("shape", &self.shape).finish_non_exhaustive()
    }
}
