//! `nalgebra`'s matrices, vectors and views as arguments. An index is `[[row, column]]`, as it is there.

use nalgebra::{Dim, Matrix, RawStorage, RawStorageMut};

use super::{Argument, Composite, Composites, CompositesMut, Element, Input, Output, Parts};

/// The shape and the strides of `matrix`, as one dimension if it is a vector, or as two.
#[inline]
fn layout<const RANK: usize, T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> Result<([usize; RANK], [isize; RANK]), String> {
    let ((rows, columns), (down, across)) = (matrix.shape(), matrix.strides());
    let axes = [(rows, down), (columns, across)];
    let axes = match (RANK, rows, columns) {
        (2, ..) | (_, _, 1) => &axes[..],
        (_, 1, _) => &axes[1..],
        _ => return Err(format!("it must be a vector, but is {rows} × {columns}")),
    };
    Ok((
        std::array::from_fn(|at| axes[at].0),
        std::array::from_fn(|at| axes[at].1 as isize),
    ))
}

/// # Safety
/// `start` is that of a matrix with this `layout`, which is borrowed for `'a`, uniquely if `mutable`.
#[inline]
unsafe fn argument<'a, T: Element, const RANK: usize>(
    start: *mut T,
    mutable: bool,
    layout: Result<([usize; RANK], [isize; RANK]), String>,
) -> Argument<'a> {
    match layout {
        // SAFETY: the caller's promise. A mutable matrix sees each element once.
        Ok((shape, strides)) => unsafe {
            Argument::strided(start.cast(), mutable, T::SCALAR, &shape, &strides)
        },
        Err(why) => Argument::invalid(why),
    }
}

macro_rules! matrices {
    ($($rank:literal),+) => {$(
        impl<T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>> Input<T, $rank> for Matrix<T, R, C, S> {
            #[inline]
            fn as_input(&self) -> Argument<'_> {
                // SAFETY: it is borrowed.
                unsafe { argument::<T, $rank>(self.as_ptr().cast_mut(), false, layout(self)) }
            }
        }

        impl<T: Element, R: Dim, C: Dim, S: RawStorageMut<T, R, C>> Output<T, $rank> for Matrix<T, R, C, S> {
            #[inline]
            fn as_output(&mut self) -> Argument<'_> {
                let layout = layout(self);
                // SAFETY: it is borrowed uniquely.
                unsafe { argument::<T, $rank>(self.as_mut_ptr(), true, layout) }
            }
        }

        impl<T: Composite, R: Dim, C: Dim, S: RawStorage<T, R, C>> Composites<$rank> for Matrix<T, R, C, S> {
            type Item = T;

            #[inline]
            fn elements(&self) -> Result<Parts<'_, T, $rank, false>, String> {
                let (shape, strides) = layout(self)?;
                // SAFETY: these are its elements, and it is borrowed.
                Ok(unsafe { Parts::new(self.as_ptr().cast_mut(), shape, Some(strides)) })
            }
        }

        impl<T: Composite, R: Dim, C: Dim, S: RawStorageMut<T, R, C>> CompositesMut<$rank> for Matrix<T, R, C, S> {
            #[inline]
            fn elements_mut(&mut self) -> Result<Parts<'_, T, $rank, true>, String> {
                let (shape, strides) = layout(self)?;
                // SAFETY: these are its elements, once each, and it is borrowed uniquely.
                Ok(unsafe { Parts::new(self.as_mut_ptr(), shape, Some(strides)) })
            }
        }
    )+};
}
matrices!(1, 2);
