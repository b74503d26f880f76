//! Slices with a shape.

use super::{Argument, Composite, Composites, CompositesMut, Element, Input, Output, Parts};

/// A slice seen as an array of `RANK` dimensions, for a kernel to read.
///
/// The call checks that the shape fits the slice. Its elements may be arrays, tuples or structs.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::View;
///
/// let data = [0.0_f32; 6];
/// let matrix = View::new(&data, [2, 3]);
/// assert_eq!(matrix.permuted([1, 0]).shape(), [3, 2]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T, const RANK: usize> {
    data: &'a [T],
    grid: Grid<RANK>,
}

/// Like [`View`], for a kernel to write. The call also checks that no element is seen twice.
#[derive(Debug)]
pub struct ViewMut<'a, T, const RANK: usize> {
    data: &'a mut [T],
    grid: Grid<RANK>,
}

#[derive(Clone, Copy, Debug)]
struct Grid<const RANK: usize> {
    shape: [usize; RANK],
    /// `None` is row-major over the whole slice.
    strides: Option<[isize; RANK]>,
    problem: Option<&'static str>,
}

macro_rules! constructors {
    ($view:ident, $slice:ty) => {
        impl<'a, T, const RANK: usize> $view<'a, T, RANK> {
            /// All of `data`, in row-major order.
            #[inline]
            pub fn new(data: $slice, shape: [usize; RANK]) -> Self {
                Self {
                    data,
                    grid: Grid {
                        shape,
                        strides: None,
                        problem: None,
                    },
                }
            }

            /// Part of `data`, with `strides` in elements. The view's lowest address is the start of
            /// `data`, so a negative stride runs back towards it.
            #[inline]
            pub fn strided(data: $slice, shape: [usize; RANK], strides: [isize; RANK]) -> Self {
                Self {
                    data,
                    grid: Grid {
                        shape,
                        strides: Some(strides),
                        problem: None,
                    },
                }
            }

            /// The same elements with the dimensions in this order: `[1, 0]` transposes a matrix.
            #[must_use]
            pub fn permuted(self, order: [usize; RANK]) -> Self {
                Self {
                    grid: self.grid.permuted(order, self.data.len()),
                    data: self.data,
                }
            }

            /// The same slice with another shape. The view must have come from `new`.
            pub fn reshaped<const NEW: usize>(self, shape: [usize; NEW]) -> $view<'a, T, NEW> {
                let problem = self
                    .grid
                    .strides
                    .map(|_| "a view with strides cannot be reshaped");
                $view {
                    data: self.data,
                    grid: Grid {
                        shape,
                        strides: None,
                        problem: self.grid.problem.or(problem),
                    },
                }
            }

            /// The length of each dimension.
            pub fn shape(&self) -> [usize; RANK] {
                self.grid.shape
            }
        }

        impl<C: Composite, const RANK: usize> Composites<RANK> for $view<'_, C, RANK> {
            type Item = C;

            #[inline(always)]
            fn elements(&self) -> Result<Parts<'_, C, RANK, false>, String> {
                // SAFETY: the slice is borrowed for as long as the view is.
                unsafe { (self.grid).parts(self.data.as_ptr().cast_mut(), self.data.len()) }
            }
        }

        impl<T: Element, const RANK: usize> Input<T, RANK> for $view<'_, T, RANK> {
            #[inline]
            fn as_input(&self) -> Argument<'_> {
                let (data, grid) = (&*self.data, self.grid);
                View { data, grid }.into()
            }

            #[inline(always)]
            fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
                Some((self.data, self.grid.dense_shape()?))
            }
        }
    };
}
constructors!(View, &'a [T]);
constructors!(ViewMut, &'a mut [T]);

impl<T: Element, const RANK: usize> Output<T, RANK> for ViewMut<'_, T, RANK> {
    #[inline]
    fn as_output(&mut self) -> Argument<'_> {
        let (data, grid) = (&mut *self.data, self.grid);
        ViewMut { data, grid }.into()
    }

    #[inline(always)]
    fn __dense_output(&mut self) -> Option<(&mut [T], [usize; RANK])> {
        Some((self.data, self.grid.dense_shape()?))
    }
}

impl<C: Composite, const RANK: usize> CompositesMut<RANK> for ViewMut<'_, C, RANK> {
    #[inline(always)]
    fn elements_mut(&mut self) -> Result<Parts<'_, C, RANK, true>, String> {
        // SAFETY: the slice is borrowed uniquely for as long as the view is.
        unsafe { self.grid.parts(self.data.as_mut_ptr(), self.data.len()) }
    }
}

impl<'a, T: Element, const RANK: usize> From<View<'a, T, RANK>> for Argument<'a> {
    #[inline]
    fn from(View { data, grid }: View<'a, T, RANK>) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { grid.argument(data.as_ptr().cast_mut(), data.len(), false) }
    }
}

impl<'a, T: Element, const RANK: usize> From<ViewMut<'a, T, RANK>> for Argument<'a> {
    #[inline]
    fn from(ViewMut { data, grid }: ViewMut<'a, T, RANK>) -> Self {
        // SAFETY: the slice is borrowed uniquely for `'a`.
        unsafe { grid.argument(data.as_mut_ptr(), data.len(), true) }
    }
}

impl<const RANK: usize> Grid<RANK> {
    /// The shape of a view that came from `new`.
    #[inline(always)]
    fn dense_shape(&self) -> Option<[usize; RANK]> {
        (self.strides.is_none() && self.problem.is_none()).then_some(self.shape)
    }

    fn permuted(mut self, order: [usize; RANK], len: usize) -> Self {
        let product = |dims: &[usize]| {
            dims.iter()
                .fold(1_usize, |all, &dim| all.saturating_mul(dim))
        };
        if !(0..RANK).all(|axis| order.contains(&axis)) {
            self.problem = Some("the order given to `permuted` must name each dimension once");
        } else if self.strides.is_some() || product(&self.shape) == len {
            let row_major =
                || std::array::from_fn(|axis| product(&self.shape[axis + 1..]) as isize);
            let strides = self.strides.unwrap_or_else(row_major);
            (self.shape, self.strides) = (
                order.map(|axis| self.shape[axis]),
                Some(order.map(|axis| strides[axis])),
            );
        }
        self
    }

    /// # Safety
    /// `data` is a slice of `len` elements that is borrowed for `'a`, uniquely if `mutable`.
    #[inline]
    unsafe fn argument<'a, T: Element>(
        &self,
        data: *mut T,
        len: usize,
        mutable: bool,
    ) -> Argument<'a> {
        let shape = &self.shape;
        match (self.problem, &self.strides) {
            (Some(problem), _) => Argument::invalid(problem.into()),
            // SAFETY: the caller's promise.
            (None, None) => unsafe { Argument::dense(data.cast(), len, mutable, T::SCALAR, shape) },
            (None, Some(strides)) => match first_element(shape, strides, len, mutable) {
                // SAFETY: the caller's promise, and every element was just found to lie in the slice.
                Ok(first) => unsafe {
                    Argument::strided(data.add(first).cast(), mutable, T::SCALAR, shape, strides)
                },
                Err(why) => Argument::invalid(format!(
                    "its shape {shape:?} with strides {strides:?} {why}"
                )),
            },
        }
    }

    /// # Safety
    /// `data` is a slice of `len` elements that is borrowed for `'a`, uniquely if it is `WRITTEN`.
    #[inline(always)]
    unsafe fn parts<'a, C: Composite, const WRITTEN: bool>(
        &self,
        data: *mut C,
        len: usize,
    ) -> Result<Parts<'a, C, RANK, WRITTEN>, String> {
        let shape = self.shape;
        let count = || (shape.iter()).try_fold(1_usize, |count, &dim| count.checked_mul(dim));
        let first = match (self.problem, self.strides) {
            (Some(problem), _) => return Err(problem.into()),
            (None, None) if count() == Some(len) => 0,
            (None, None) => {
                return Err(format!(
                    "its shape {shape:?} does not fit its {len} elements"
                ));
            }
            (None, Some(strides)) => first_element(&shape, &strides, len, WRITTEN)
                .map_err(|why| format!("its shape {shape:?} with strides {strides:?} {why}"))?,
        };
        // SAFETY: the caller's promise, and every element was just found to lie in the slice.
        Ok(unsafe { Parts::new(data.add(first), shape, self.strides) })
    }
}

/// Where index `[0, …, 0]` lies in a slice of `len` elements.
fn first_element<const RANK: usize>(
    shape: &[usize; RANK],
    strides: &[isize; RANK],
    len: usize,
    mutable: bool,
) -> Result<usize, String> {
    if shape.contains(&0) {
        return Ok(0);
    }
    let mut axes: [_; RANK] = std::array::from_fn(|axis| (strides[axis], shape[axis] - 1));
    axes.sort_unstable_by_key(|(stride, _)| stride.unsigned_abs());
    let (mut first, mut last) = (0_usize, 0_usize);
    for (stride, steps) in axes.into_iter().filter(|&(_, steps)| steps > 0) {
        // Elements are distinct if each stride steps over all that the smaller ones reach.
        if mutable && stride.unsigned_abs() <= last {
            return Err("overlaps itself, which an output must not".into());
        }
        let reach = stride.unsigned_abs().saturating_mul(steps);
        last = last.saturating_add(reach);
        first = first.saturating_add(if stride < 0 { reach } else { 0 });
    }
    if last >= len {
        return Err(format!("reaches element {last}, but its data has {len}"));
    }
    Ok(first)
}
