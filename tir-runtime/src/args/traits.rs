//! The Rust types that stand for buffers.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::{Argument, Element};

/// What a `&Buffer` of `RANK` dimensions accepts: slices, arrays and `Vec`s for one dimension,
/// nested arrays for two, a [`View`](crate::View), and `ndarray`'s arrays and views.
///
/// Implement it, and [`Output`], to pass an array type of your own. The call checks what it gives.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Argument, Input, View};
///
/// struct Image {
///     pixels: Vec<u8>,
///     width: usize,
///     height: usize,
/// }
///
/// impl Input<u8, 2> for Image {
///     fn as_input(&self) -> Argument<'_> {
///         View::new(&self.pixels, [self.height, self.width]).into()
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of `{T}` with {RANK} dimension(s)",
    note = "give a slice its shape with `tir::View::new(&data, [rows, columns])`, or turn on the `ndarray` feature"
)]
pub trait Input<T: Element, const RANK: usize> {
    /// This array, to be read.
    fn as_input(&self) -> Argument<'_>;

    /// Its elements and its shape, if it is row-major with no gaps. The call checks that they agree.
    #[doc(hidden)]
    #[inline]
    fn __dense_input(&self) -> Option<(&[T], [usize; RANK])> {
        self.as_input().into_slice()
    }
}

/// What a `&mut Buffer` of `RANK` dimensions accepts: the mutable forms of what [`Input`] does.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mutable array of `{T}` with {RANK} dimension(s)",
    note = "give a slice its shape with `tir::ViewMut::new(&mut data, [rows, columns])`, or turn on the `ndarray` feature"
)]
pub trait Output<T: Element, const RANK: usize> {
    /// This array, to be read and written.
    fn as_output(&mut self) -> Argument<'_>;

    /// As for an [`Input`].
    #[doc(hidden)]
    #[inline]
    fn __dense_output(&mut self) -> Option<(&mut [T], [usize; RANK])> {
        self.as_output().into_slice_mut()
    }
}

#[inline]
fn shared<'a, T: Element>(data: &'a [T], shape: &[usize]) -> Argument<'a> {
    // SAFETY: the slice is borrowed for `'a`.
    unsafe {
        Argument::dense(
            data.as_ptr().cast_mut().cast(),
            data.len(),
            false,
            T::SCALAR,
            shape,
        )
    }
}

#[inline]
fn unique<'a, T: Element>(data: &'a mut [T], shape: &[usize]) -> Argument<'a> {
    // SAFETY: the slice is borrowed uniquely for `'a`.
    unsafe { Argument::dense(data.as_mut_ptr().cast(), data.len(), true, T::SCALAR, shape) }
}

macro_rules! dense {
    ($([$($consts:tt)*] $ty:ty, $rank:literal: |$this:ident| $shape:expr, $read:expr, $write:expr;)+) => {$(
        impl<T: Element, $($consts)*> Input<T, $rank> for $ty {
            #[inline]
            fn as_input(&self) -> Argument<'_> {
                let $this = self;
                shared($read, &$shape)
            }

            #[inline(always)]
            fn __dense_input(&self) -> Option<(&[T], [usize; $rank])> {
                let $this = self;
                Some(($read, $shape))
            }
        }

        impl<T: Element, $($consts)*> Output<T, $rank> for $ty {
            #[inline]
            fn as_output(&mut self) -> Argument<'_> {
                let $this = self;
                let shape = $shape;
                unique($write, &shape)
            }

            #[inline(always)]
            fn __dense_output(&mut self) -> Option<(&mut [T], [usize; $rank])> {
                let $this = self;
                let shape = $shape;
                Some(($write, shape))
            }
        }
    )+};
}

dense! {
    [] [T], 1: |data| [data.len()], data, data;
    [] Vec<T>, 1: |data| [data.len()], data, data;
    [const N: usize] [T; N], 1: |data| [N], data, data;
    [const N: usize] [[T; N]], 2: |rows| [rows.len(), N], rows.as_flattened(), rows.as_flattened_mut();
    [const N: usize] Vec<[T; N]>, 2: |rows| [rows.len(), N], rows.as_flattened(), rows.as_flattened_mut();
    [const M: usize, const N: usize] [[T; N]; M], 2: |rows| [M, N], rows.as_flattened(), rows.as_flattened_mut();
}

macro_rules! pointers {
    ($trait:ident $method:ident $dense:ident($($mutable:tt)?): $($pointer:ty),+) => {
        pointers!(@each $trait $method $dense [$($mutable)?] $($pointer),+);
    };
    (@each $trait:ident $method:ident $dense:ident $mutable:tt $($pointer:ty),+) => {
        $(pointers!(@one $trait $method $dense $mutable $pointer);)+
    };
    (@one $trait:ident $method:ident $dense:ident [$($mutable:tt)?] $pointer:ty) => {
        impl<T: Element, const RANK: usize, A: $trait<T, RANK> + ?Sized> $trait<T, RANK> for $pointer {
            #[inline]
            fn $method(&$($mutable)? self) -> Argument<'_> {
                A::$method(self)
            }

            #[inline(always)]
            fn $dense(&$($mutable)? self) -> Option<(&$($mutable)? [T], [usize; RANK])> {
                A::$dense(self)
            }
        }
    };
}
pointers!(Input as_input __dense_input(): &A, &mut A, Box<A>, Rc<A>, Arc<A>);
pointers!(Output as_output __dense_output(mut): &mut A, Box<A>);

impl<T: Element> Input<T, 1> for Cow<'_, [T]> {
    fn as_input(&self) -> Argument<'_> {
        shared(self, &[self.len()])
    }
}
