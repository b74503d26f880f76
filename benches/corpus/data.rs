//! The arrays of a case: how they are made, passed, restored and compared.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use fastrand::Rng;
use tir::ir::{Number, Scalar};
use tir::{Argument, Element, Input, Output, View, ViewMut};

/// `len` values that depend only on `seed`.
pub fn random<T>(seed: u64, len: usize, mut draw: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    // Neighbouring seeds would give streams that are shifted copies of each other.
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
    (0..len).map(|_| draw(&mut rng)).collect()
}

/// Elements in row-major order, with their shape. To plain Rust it is a slice.
#[derive(Clone)]
pub struct Array<T, const RANK: usize> {
    elements: Vec<T>,
    shape: [usize; RANK],
}

impl<T: Element, const RANK: usize> Array<T, RANK> {
    pub fn new(shape: [usize; RANK], elements: Vec<T>) -> Self {
        assert_eq!(elements.len(), shape.iter().product::<usize>());
        Self { elements, shape }
    }

    pub fn zeros(shape: [usize; RANK]) -> Self {
        Self::new(shape, vec![T::default(); shape.iter().product()])
    }

    pub fn random(seed: u64, shape: [usize; RANK], draw: impl FnMut(&mut Rng) -> T) -> Self {
        Self::new(shape, random(seed, shape.iter().product(), draw))
    }
}

/// Values between -1 and 1.
pub fn f64s<const RANK: usize>(seed: u64, shape: [usize; RANK]) -> Array<f64, RANK> {
    Array::random(seed, shape, |rng| rng.f64() * 2.0 - 1.0)
}

/// Values between -1 and 1.
pub fn f32s<const RANK: usize>(seed: u64, shape: [usize; RANK]) -> Array<f32, RANK> {
    Array::random(seed, shape, |rng| rng.f32() * 2.0 - 1.0)
}

pub fn bytes<const RANK: usize>(seed: u64, shape: [usize; RANK]) -> Array<u8, RANK> {
    Array::random(seed, shape, |rng| rng.u8(..))
}

impl<T, const RANK: usize> Deref for Array<T, RANK> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T, const RANK: usize> DerefMut for Array<T, RANK> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

impl<T: Element, const RANK: usize> Input<T, RANK> for Array<T, RANK> {
    #[inline]
    fn as_input(&self) -> Argument<'_> {
        View::new(&self.elements, self.shape).into()
    }
}

impl<T: Element, const RANK: usize> Output<T, RANK> for Array<T, RANK> {
    #[inline]
    fn as_output(&mut self) -> Argument<'_> {
        ViewMut::new(&mut self.elements, self.shape).into()
    }
}

/// An array of any type and rank.
pub trait Memory {
    fn elem(&self) -> Scalar;
    fn shape(&self) -> Vec<usize>;
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    fn numbers(&self) -> Vec<Number>;
}

macro_rules! memory {
    ($([$($generics:tt)*] $ty:ty: |$array:ident| $shape:expr;)+) => {$(
        impl<T: Element + Pod, $($generics)*> Memory for $ty {
            fn elem(&self) -> Scalar {
                T::SCALAR
            }

            fn shape(&self) -> Vec<usize> {
                let $array = self;
                $shape.into()
            }

            fn bytes(&self) -> &[u8] {
                bytemuck::cast_slice(&self[..])
            }

            fn bytes_mut(&mut self) -> &mut [u8] {
                bytemuck::cast_slice_mut(&mut self[..])
            }

            fn numbers(&self) -> Vec<Number> {
                self.iter().map(|&element| element.into()).collect()
            }
        }

        impl<T: Element + Pod, $($generics)*> Outputs for $ty {
            fn arrays(&mut self) -> Vec<&mut dyn Memory> {
                vec![self]
            }
        }
    )+};
}

memory! {
    [const RANK: usize] Array<T, RANK>: |array| array.shape;
    [] Vec<T>: |array| [array.len()];
    [const LEN: usize] Box<[T; LEN]>: |array| [array.len()];
}

/// What a kernel writes: an array, or a tuple of them.
pub trait Outputs {
    fn arrays(&mut self) -> Vec<&mut dyn Memory>;
}

macro_rules! tuples {
    ($(($($part:ident: $ty:ident),*))+) => {$(
        impl<$($ty: Memory),*> Outputs for ($($ty,)*) {
            fn arrays(&mut self) -> Vec<&mut dyn Memory> {
                let ($($part,)*) = self;
                vec![$($part),*]
            }
        }
    )+};
}

tuples!(() (a: A, b: B) (a: A, b: B, c: C) (a: A, b: B, c: C, d: D));

/// An argument of a plain call, with its type erased.
pub enum Passed<'a> {
    Input(&'a dyn Memory),
    Output(&'a mut dyn Memory),
    Number(Number),
}

impl Passed<'_> {
    pub fn as_memory(&self) -> Option<&dyn Memory> {
        match self {
            Self::Input(array) => Some(*array),
            Self::Output(array) => Some(*array),
            Self::Number(_) => None,
        }
    }

    pub fn argument(&mut self) -> Argument<'_> {
        match self {
            Self::Input(array) => Argument::bytes(array.bytes(), array.elem(), &array.shape()),
            Self::Output(array) => {
                let (elem, shape) = (array.elem(), array.shape());
                Argument::bytes_mut(array.bytes_mut(), elem, &shape)
            }
            Self::Number(number) => Argument::scalar(*number),
        }
    }
}

impl<'a, A: Memory> From<&'a A> for Passed<'a> {
    fn from(array: &'a A) -> Self {
        Self::Input(array)
    }
}

impl<'a, A: Memory> From<&'a mut A> for Passed<'a> {
    fn from(array: &'a mut A) -> Self {
        Self::Output(array)
    }
}

/// What a kernel returns: a number or nothing.
pub trait Returned {
    fn number(self) -> Option<Number>;
}

impl Returned for () {
    fn number(self) -> Option<Number> {
        None
    }
}

macro_rules! numbers {
    ($($ty:ty as $held:ty),+) => {$(
        impl From<$ty> for Passed<'_> {
            fn from(value: $ty) -> Self {
                Self::Number((value as $held).into())
            }
        }

        impl Returned for $ty {
            fn number(self) -> Option<Number> {
                Some((self as $held).into())
            }
        }
    )+};
}

numbers!(
    f32 as f32, f64 as f64, i8 as i8, i16 as i16, i32 as i32, i64 as i64
);
numbers!(u8 as u8, u16 as u16, u32 as u32, u64 as u64, usize as i64);
