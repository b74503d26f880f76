//! The `image` crate's `ImageBuffer` as an argument.
//!
//! | A kernel's parameter | Takes |
//! |---|---|
//! | `Buffer<u8, H, W, C>` | Any image with `C` channels |
//! | `Buffer<u8, H, W>` | A grey one |
//! | `Buffer<[u8; 3], H, W>`, `&[[u8; 3]]` | The pixels of an RGB one, and likewise for 2 and 4 channels |
//! | `&[u8]` | All the samples of any |

use std::ops::{Deref, DerefMut};

use image::{ImageBuffer, Luma, LumaA, Pixel, Rgb, Rgba};

use super::{Argument, Composite, Composites, CompositesMut, Element, Input, Output, Parts};
use super::{View, ViewMut};

/// Rows, columns and channels.
fn shape<P: Pixel, C: Deref<Target = [P::Subpixel]>>(image: &ImageBuffer<P, C>) -> [usize; 3] {
    let (width, height) = image.dimensions();
    [height as usize, width as usize, P::CHANNEL_COUNT.into()]
}

/// How many of `stored` samples belong to an image of this shape, whose container may be longer.
fn used(shape: [usize; 3], stored: usize) -> usize {
    shape.into_iter().fold(1, usize::saturating_mul).min(stored)
}

macro_rules! samples {
    ($([$($generics:tt)*] $pixel:ty, $rank:literal: |$whole:pat_param, $count:ident| $shape:expr;)+) => {$(
        impl<T: Element, C: Deref<Target = [T]>, $($generics)*> Input<T, $rank> for ImageBuffer<$pixel, C>
        where
            $pixel: Pixel<Subpixel = T>,
        {
            fn as_input(&self) -> Argument<'_> {
                let ($whole, $count) = (shape(self), used(shape(self), self.len()));
                View::new(&(**self)[..$count], $shape).into()
            }
        }

        impl<T: Element, C: DerefMut<Target = [T]>, $($generics)*> Output<T, $rank> for ImageBuffer<$pixel, C>
        where
            $pixel: Pixel<Subpixel = T>,
        {
            fn as_output(&mut self) -> Argument<'_> {
                let ($whole, $count) = (shape(self), used(shape(self), self.len()));
                ViewMut::new(&mut (**self)[..$count], $shape).into()
            }
        }
    )+};
}

samples! {
    [P] P, 3: |whole, count| whole;
    [] Luma<T>, 2: |[rows, columns, _], count| [rows, columns];
    [P] P, 1: |_, count| [count];
}

/// The shape of the pixels of an image, as rows or in one run, if it has stored that many.
fn grid<const RANK: usize>(
    [rows, columns, _]: [usize; 3],
    stored: usize,
) -> Result<[usize; RANK], String> {
    let all = rows.checked_mul(columns).filter(|&all| all <= stored);
    let all = all.ok_or("it holds fewer pixels than its size says")?;
    Ok(std::array::from_fn(|at| {
        if RANK == 1 { all } else { [rows, columns][at] }
    }))
}

macro_rules! pixels {
    ($($pixel:ident $channels:literal $rank:literal),+) => {$(
        impl<T: Element + Composite, C: Deref<Target = [T]>> Composites<$rank> for ImageBuffer<$pixel<T>, C>
        where
            $pixel<T>: Pixel<Subpixel = T>,
        {
            type Item = [T; $channels];

            fn elements(&self) -> Result<Parts<'_, Self::Item, $rank, false>, String> {
                let (whole, pixels) = (shape(self), self.as_chunks().0);
                let grid = grid(whole, pixels.len())?;
                // SAFETY: the slice is borrowed, and has at least that many pixels.
                Ok(unsafe { Parts::new(pixels.as_ptr().cast_mut(), grid, None) })
            }
        }

        impl<T: Element + Composite, C: DerefMut<Target = [T]>> CompositesMut<$rank> for ImageBuffer<$pixel<T>, C>
        where
            $pixel<T>: Pixel<Subpixel = T>,
        {
            fn elements_mut(&mut self) -> Result<Parts<'_, Self::Item, $rank, true>, String> {
                let (whole, pixels) = (shape(self), self.as_chunks_mut().0);
                let grid = grid(whole, pixels.len())?;
                // SAFETY: the slice is borrowed uniquely, and has at least that many pixels.
                Ok(unsafe { Parts::new(pixels.as_mut_ptr(), grid, None) })
            }
        }
    )+};
}
pixels!(LumaA 2 1, LumaA 2 2, Rgb 3 1, Rgb 3 2, Rgba 4 1, Rgba 4 2);
