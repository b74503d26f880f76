//! `ndarray`'s arrays and views as arguments.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dim, Dimension, IxDyn};

use super::{Argument, Composite, Composites, CompositesMut, Element, Input, Output, Parts};

#[inline]
fn shared<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Argument<'_> {
    // SAFETY: an `ArrayRef`'s elements are valid for as long as it is borrowed.
    unsafe {
        Argument::strided(
            array.as_ptr().cast_mut().cast(),
            false,
            T::SCALAR,
            array.shape(),
            array.strides(),
        )
    }
}

#[inline]
fn unique<T: Element, D: Dimension>(array: &mut ArrayRef<T, D>) -> Argument<'_> {
    // SAFETY: a `&mut ArrayRef` is the only way to its elements, and sees each one once.
    unsafe {
        Argument::strided(
            array.as_mut_ptr().cast(),
            true,
            T::SCALAR,
            array.shape(),
            array.strides(),
        )
    }
}

/// # Safety
/// These describe elements that are borrowed for `'a`, uniquely and once each if they are `WRITTEN`.
#[inline]
unsafe fn parts<'a, C: Composite, const RANK: usize, const WRITTEN: bool>(
    start: *mut C,
    shape: &[usize],
    strides: &[isize],
) -> Result<Parts<'a, C, RANK, WRITTEN>, String> {
    match (shape.try_into(), strides.try_into()) {
        // SAFETY: the caller's promise.
        (Ok(shape), Ok(strides)) => Ok(unsafe { Parts::new(start, shape, Some(strides)) }),
        _ => Err(format!(
            "it must have {RANK} dimension(s), but has shape {shape:?}"
        )),
    }
}

macro_rules! composites {
    ($dim:ty, $array:ty, [$($shared:tt)*], [$($unique:tt)*]) => {
        impl<C: Composite, const RANK: usize, $($shared)*> Composites<RANK> for $array where $dim: Dimension {
            type Item = C;

            #[inline]
            fn elements(&self) -> Result<Parts<'_, C, RANK, false>, String> {
                // SAFETY: an array's elements are valid for as long as it is borrowed.
                unsafe { parts(self.as_ptr().cast_mut(), self.shape(), self.strides()) }
            }
        }

        impl<C: Composite, const RANK: usize, $($unique)*> CompositesMut<RANK> for $array where $dim: Dimension {
            #[inline]
            fn elements_mut(&mut self) -> Result<Parts<'_, C, RANK, true>, String> {
                let array: &mut ArrayRef<C, $dim> = self;
                // SAFETY: a `&mut ArrayRef` is the only way to its elements, and sees each one once.
                unsafe { parts(array.as_mut_ptr(), array.shape(), array.strides()) }
            }
        }
    };
}

macro_rules! arrays {
    ($($dim:ty),+) => {$(
        composites!($dim, ArrayRef<C, $dim>, [], []);
        composites!($dim, ArrayBase<S, $dim>, [S: Data<Elem = C>], [S: DataMut<Elem = C>]);

        impl<T: Element, const RANK: usize> Input<T, RANK> for ArrayRef<T, $dim> where $dim: Dimension {
            #[inline]
            fn as_input(&self) -> Argument<'_> {
                shared(self)
            }

            #[inline]
            fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
                Some((self.as_slice()?, self.shape().try_into().ok()?))
            }
        }

        impl<T: Element, const RANK: usize> Output<T, RANK> for ArrayRef<T, $dim> where $dim: Dimension {
            #[inline]
            fn as_output(&mut self) -> Argument<'_> {
                unique(self)
            }

            #[inline]
            fn __dense_output(&mut self) -> Option<(&mut [T], [usize; RANK])> {
                let shape = self.shape().try_into().ok()?;
                Some((self.as_slice_mut()?, shape))
            }
        }

        impl<T: Element, const RANK: usize, S: Data<Elem = T>> Input<T, RANK> for ArrayBase<S, $dim> where $dim: Dimension {
            #[inline]
            fn as_input(&self) -> Argument<'_> {
                shared(self)
            }

            #[inline]
            fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
                Some((self.as_slice()?, self.shape().try_into().ok()?))
            }
        }

        impl<T: Element, const RANK: usize, S: DataMut<Elem = T>> Output<T, RANK> for ArrayBase<S, $dim> where $dim: Dimension {
            #[inline]
            fn as_output(&mut self) -> Argument<'_> {
                unique(self)
            }

            #[inline]
            fn __dense_output(&mut self) -> Option<(&mut [T], [usize; RANK])> {
                let shape = self.shape().try_into().ok()?;
                Some((self.as_slice_mut()?, shape))
            }
        }
    )+};
}

// The call checks the rank of a dynamic array.
arrays!(Dim<[usize; RANK]>, IxDyn);
