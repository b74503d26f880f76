//! Arrays, tuples and structs as arguments: each is split into numbers and arrays of numbers.
//!
//! ```text
//! &[Point]    =>   whole elements: `f32`s of shape [len, 2]
//! &mut [Hit]  =>   the field `t`: `f32`s of shape [len], 3 apart;  the field `id`: `u8`s, 12 apart
//! ```
//!
//! A part never covers padding. Parts that may be written never overlap, since each leaf is given out
//! once. What depends only on the types is checked as the caller compiles.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use tir_core::{Result, error};

use super::composite::{Composite, Leaf};
use super::passed::type_code;
use super::{Argument, Element, Input, Output};
use crate::prepared::Keeper;

/// What a buffer of arrays, tuples or structs accepts as an input.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array with {RANK} dimension(s) that a kernel can take",
    note = "give a slice its shape with `tir::View::new(&data, [rows, columns])`"
)]
pub trait Composites<const RANK: usize> {
    /// The type of its elements.
    type Item: Composite;

    /// Its elements, or why it is not valid.
    fn elements(&self) -> Result<Parts<'_, Self::Item, RANK, false>, String>;
}

/// What such a buffer accepts as an output.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mutable array with {RANK} dimension(s) that a kernel can take",
    note = "give a slice its shape with `tir::ViewMut::new(&mut data, [rows, columns])`"
)]
pub trait CompositesMut<const RANK: usize>: Composites<RANK> {
    /// Its elements, or why it is not valid.
    fn elements_mut(&mut self) -> Result<Parts<'_, Self::Item, RANK, true>, String>;
}

/// Elements that are being split. Every index within `shape` leads to one that is borrowed for `'a`.
/// If they are `WRITTEN`, it is borrowed uniquely, and no other index leads to it.
pub struct Parts<'a, C, const RANK: usize, const WRITTEN: bool> {
    start: *mut C,
    shape: [usize; RANK],
    /// In elements. None is row-major.
    strides: Option<[isize; RANK]>,
    /// The first leaf that has not been given out.
    next: usize,
    /// That of the constant which they are.
    keeper: Option<&'a Keeper>,
    borrow: PhantomData<&'a mut C>,
}

/// Numbers within elements, under the same conditions as [`Parts`].
pub struct Part<'a, T, const RANK: usize, const WRITTEN: bool> {
    start: *mut T,
    shape: [usize; RANK],
    strides: [isize; RANK],
    /// Whether the direct call can take it: it is dense, and no constant.
    is_direct: bool,
    keeper: Option<&'a Keeper>,
    borrow: PhantomData<&'a mut T>,
}

/// The elements of the argument `name`.
#[inline(always)]
pub fn named<P>(elements: Result<P, String>, name: &str) -> Result<P> {
    elements.map_err(|why| error!(Argument, "argument `{name}` is not valid: {why}"))
}

impl<'a, C: Composite> Parts<'a, C, 0, false> {
    /// One value that the kernel reads.
    #[inline(always)]
    pub fn of(value: &'a C) -> Self {
        // SAFETY: it is borrowed for `'a`.
        unsafe { Self::new(std::ptr::from_ref(value).cast_mut(), [], None) }
    }

    /// The leaf at this position, which is one number.
    #[inline(always)]
    pub fn number<T: Element, const LEAF: usize>(&self) -> T {
        let offset = const { leaf::<C, T>(LEAF, 0).offset };
        // SAFETY: the layout has a `T` there.
        unsafe { self.start.byte_add(offset).cast::<T>().read() }
    }
}

impl<'a, C: Composite, const RANK: usize> Parts<'a, C, RANK, false> {
    /// The same elements, known to be the constant that has `keeper`.
    #[inline]
    pub(super) fn kept_by(self, keeper: &'a Keeper) -> Self {
        let keeper = Some(keeper);
        Self { keeper, ..self }
    }

    pub(super) fn shape(&self) -> [usize; RANK] {
        self.shape
    }

    /// Copies the elements to `dense`, in row-major order, as far as it has room.
    pub(super) fn gather(&self, dense: &mut [MaybeUninit<u8>]) {
        let count = (self.shape.iter()).fold(1_usize, |count, &len| count.saturating_mul(len));
        let count = count.min(dense.len().checked_div(size_of::<C>()).unwrap_or(0));
        // Elements that follow one another are copied together.
        let (mut run, mut outer) = (1_usize, RANK);
        while outer > 0 && self.strides.is_none_or(|it| it[outer - 1] == run as isize) {
            outer -= 1;
            run = run.saturating_mul(self.shape[outer]);
        }
        let strides = self.strides.unwrap_or([0; RANK]);
        let runs =
            dense[..count * size_of::<C>()].chunks_mut(run.saturating_mul(size_of::<C>()).max(1));
        for (position, copy) in runs.enumerate() {
            let step = |(rest, offset): (usize, isize), axis: usize| {
                let len = self.shape[axis];
                (rest / len, offset + (rest % len) as isize * strides[axis])
            };
            let (_, offset) = (0..outer).rev().fold((position, 0), step);
            // SAFETY: these are its own elements, and `dense` is borrowed uniquely, so they are apart.
            unsafe {
                let first = self.start.offset(offset).cast::<MaybeUninit<u8>>();
                first.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len());
            }
        }
    }
}

impl<'a, C: Composite> Parts<'a, C, 0, true> {
    /// One value that the kernel may write.
    #[inline(always)]
    pub fn of_mut(value: &'a mut C) -> Self {
        // SAFETY: it is borrowed uniquely for `'a`.
        unsafe { Self::new(value, [], None) }
    }
}

impl<'a, C: Composite, const RANK: usize, const WRITTEN: bool> Parts<'a, C, RANK, WRITTEN> {
    /// # Safety
    /// The arguments meet the conditions of the type.
    #[inline(always)]
    pub(super) unsafe fn new(
        start: *mut C,
        shape: [usize; RANK],
        strides: Option<[isize; RANK]>,
    ) -> Self {
        Self {
            start,
            shape,
            strides,
            next: 0,
            keeper: None,
            borrow: PhantomData,
        }
    }

    /// The leaf at this position in every element. Leaves are taken in order.
    #[inline(always)]
    pub fn field<T: Element, const ALL: usize, const LEAF: usize>(
        &mut self,
    ) -> Part<'a, T, ALL, WRITTEN> {
        let leaf = const { &leaf::<C, T>(LEAF, ALL - RANK) };
        assert!(self.next <= LEAF, "a field is taken twice");
        self.next = LEAF + 1;
        self.part(leaf.offset, &leaf.axes)
    }

    /// All the bytes of each element, as `T`s along a last dimension.
    #[inline(always)]
    pub fn whole<T: Element, const ALL: usize>(&mut self) -> Part<'a, T, ALL, WRITTEN> {
        const {
            assert!(
                ALL == RANK + 1
                    && align_of::<C>() >= size_of::<T>()
                    && C::LAYOUT.can_be_seen_as(T::SCALAR, WRITTEN),
                "Rust has reordered or padded the fields of this element: declare a struct for it inside `tir!`"
            );
        }
        assert!(!WRITTEN || self.next == 0, "an output is taken twice");
        self.next = usize::MAX;
        self.part(0, &[(size_of::<C>() / size_of::<T>(), size_of::<T>())])
    }

    /// `inner` has the lengths and the strides in bytes of the dimensions within an element.
    #[inline(always)]
    fn part<T, const ALL: usize>(
        &self,
        offset: usize,
        inner: &[(usize, usize)],
    ) -> Part<'a, T, ALL, WRITTEN> {
        let (mut shape, mut strides) = ([0; ALL], [0; ALL]);
        let (mut elements, mut numbers, mut is_dense) = (1_isize, 1_isize, true);
        for axis in (0..ALL).rev() {
            let bytes;
            (shape[axis], bytes) = match axis.checked_sub(RANK) {
                Some(own) => (inner[own].0, inner[own].1 as isize),
                None => {
                    let step = self.strides.map_or(elements, |strides| strides[axis]);
                    elements = elements.wrapping_mul(self.shape[axis] as isize);
                    (self.shape[axis], step.wrapping_mul(size_of::<C>() as isize))
                }
            };
            strides[axis] = bytes / size_of::<T>() as isize;
            is_dense &= strides[axis] == numbers && shape[axis] > 0;
            numbers = numbers.wrapping_mul(shape[axis] as isize);
        }
        Part {
            start: self.start.wrapping_byte_add(offset).cast(),
            shape,
            strides,
            is_direct: is_dense && self.keeper.is_none(),
            keeper: self.keeper,
            borrow: PhantomData,
        }
    }
}

/// The leaf of `C` at this position, which must have the type `T` and `rank` dimensions.
const fn leaf<C: Composite, T: Element>(position: usize, rank: usize) -> Leaf {
    match C::LAYOUT.leaf(position) {
        Ok(leaf) if leaf.rank == rank && type_code(leaf.elem) == type_code(T::SCALAR) => {
            assert!(
                align_of::<T>() == size_of::<T>(),
                "strides must be whole numbers"
            );
            leaf
        }
        _ => panic!("the fields of this argument are not those that the kernel declares"),
    }
}

impl<T: Element, const RANK: usize, const WRITTEN: bool> Part<'_, T, RANK, WRITTEN> {
    #[inline]
    fn argument(&self, mutable: bool) -> Argument<'_> {
        let start = self.start.cast();
        // SAFETY: the conditions of the type. Only `as_output`, which borrows it uniquely, says `mutable`.
        let mut argument =
            unsafe { Argument::strided(start, mutable, T::SCALAR, &self.shape, &self.strides) };
        argument.keeper = self.keeper;
        argument
    }

    #[inline(always)]
    fn dense(&self) -> Option<*mut [T]> {
        let numbers =
            || std::ptr::slice_from_raw_parts_mut(self.start, self.shape.iter().product());
        self.is_direct.then(numbers)
    }
}

impl<T: Element, const RANK: usize> Input<T, RANK> for Part<'_, T, RANK, false> {
    #[inline]
    fn as_input(&self) -> Argument<'_> {
        self.argument(false)
    }

    #[inline(always)]
    fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
        // SAFETY: a dense part is that many numbers in a row.
        Some((unsafe { &*self.dense()? }, self.shape))
    }
}

impl<T: Element, const RANK: usize> Output<T, RANK> for Part<'_, T, RANK, true> {
    #[inline]
    fn as_output(&mut self) -> Argument<'_> {
        self.argument(true)
    }

    #[inline(always)]
    fn __dense_output(&mut self) -> Option<(&mut [T], [usize; RANK])> {
        // SAFETY: a dense part is that many numbers in a row, which nothing else reaches.
        Some((unsafe { &mut *self.dense()? }, self.shape))
    }
}

macro_rules! dense {
    ($([$($consts:tt)*] $ty:ty, $rank:literal: |$this:ident| $shape:expr;)+) => {$(
        impl<C: Composite, $($consts)*> Composites<$rank> for $ty {
            type Item = C;

            #[inline(always)]
            fn elements(&self) -> Result<Parts<'_, C, $rank, false>, String> {
                let $this = self;
                // SAFETY: these elements are in a row, and borrowed.
                Ok(unsafe { Parts::new(self.as_ptr().cast_mut().cast(), $shape, None) })
            }
        }

        impl<C: Composite, $($consts)*> CompositesMut<$rank> for $ty {
            #[inline(always)]
            fn elements_mut(&mut self) -> Result<Parts<'_, C, $rank, true>, String> {
                let $this = &*self;
                let shape = $shape;
                // SAFETY: these elements are in a row, and borrowed uniquely.
                Ok(unsafe { Parts::new(self.as_mut_ptr().cast(), shape, None) })
            }
        }
    )+};
}

dense! {
    [] [C], 1: |data| [data.len()];
    [] Vec<C>, 1: |data| [data.len()];
    [const N: usize] [C; N], 1: |data| [data.len()];
    [const N: usize] [[C; N]], 2: |rows| [rows.len(), N];
    [const N: usize] Vec<[C; N]>, 2: |rows| [rows.len(), N];
    [const M: usize, const N: usize] [[C; N]; M], 2: |rows| [rows.len(), N];
}

macro_rules! pointers {
    ($($shared:ty),+; $($unique:ty),+) => {
        $(impl<const RANK: usize, A: Composites<RANK> + ?Sized> Composites<RANK> for $shared {
            type Item = A::Item;

            #[inline(always)]
            fn elements(&self) -> Result<Parts<'_, A::Item, RANK, false>, String> {
                A::elements(self)
            }
        })+

        $(impl<const RANK: usize, A: CompositesMut<RANK> + ?Sized> CompositesMut<RANK> for $unique {
            #[inline(always)]
            fn elements_mut(&mut self) -> Result<Parts<'_, A::Item, RANK, true>, String> {
                A::elements_mut(self)
            }
        })+
    };
}
pointers!(&A, &mut A, Box<A>, std::rc::Rc<A>, std::sync::Arc<A>; &mut A, Box<A>);
