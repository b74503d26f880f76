//! `ndarray`'s arrays and views as arguments.

use ndarray::{ArrayBase, ArrayRef, Data, DataMut, Dim, Dimension, IxDyn};

use super::{Argument, Element, Input, Output};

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

macro_rules! arrays {
    ($($dim:ty),+) => {$(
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
