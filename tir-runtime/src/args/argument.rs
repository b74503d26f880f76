//! One argument, with its type erased.

use std::fmt;
use std::marker::PhantomData;

use smallvec::SmallVec;
use tir_core::ir::{Number, Scalar};
use tir_core::limits;
use tir_core::lower::Layout;

use super::{Element, Input, Output};
use crate::prepared::Keeper;

/// An argument of [`Kernel::call`](crate::Kernel::call), which checks it against the function.
///
/// ```
/// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
/// use tir::{Argument, Kernel, Target, View};
///
/// let module = tir::syntax::parse(
///     "fn row<M, N>(at: i64, x: &Buffer<u8, M, N>, y: &mut Buffer<u8, N>) { y.compute(|j| x[[at, j]]); }",
/// )?;
/// let (x, mut y) = ([1_u8, 2, 3, 4], [0_u8; 2]);
/// Kernel::compile(&module, Target::host())?.call(&mut [
///     Argument::scalar(1_i64),
///     View::new(&x, [2, 2]).into(),
///     Argument::output(&mut y),
/// ])?;
/// assert_eq!(y, [3, 4]);
/// # Ok::<(), tir::Error>(())
/// ```
pub struct Argument<'a> {
    pub(crate) kind: Kind<'a>,
    /// That of the constant which the array lies in.
    pub(crate) keeper: Option<&'a Keeper>,
    borrow: PhantomData<&'a mut [u8]>,
}

pub(crate) enum Kind<'a> {
    Scalar(Number),
    Array(RawArray),
    #[cfg(feature = "cuda")]
    Device(crate::cuda::DeviceArray<'a>),
    Size(&'a str, i64),
    /// Why it could not be made. The call reports that, since it knows the argument's name.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: i64,
    /// In elements.
    pub stride: i64,
}

/// Memory in which every index within `axes` leads to an aligned, initialised `elem`.
///
/// If it is `mutable`, no two indices lead to one element, and nothing else can reach any of them.
#[derive(Clone)]
pub(crate) struct RawArray {
    /// The element at index `[0, …, 0]`.
    pub start: *mut u8,
    pub elem: Scalar,
    pub mutable: bool,
    pub layout: Layout,
    pub axes: SmallVec<[Axis; 4]>,
}

// SAFETY: an argument stands for a `&[T]` or a `&mut [T]` of an `Element`, which is `Send + Sync`.
unsafe impl Send for Argument<'_> {}

impl<'a> Argument<'a> {
    #[inline]
    pub(crate) fn new(kind: Kind<'a>) -> Self {
        Self {
            kind,
            keeper: None,
            borrow: PhantomData,
        }
    }

    /// The same array, known to lie in the constant that has `keeper`.
    #[inline]
    pub(crate) fn kept_by(mut self, keeper: &'a Keeper) -> Self {
        self.keeper = Some(keeper);
        self
    }

    /// A number.
    #[inline]
    pub fn scalar(value: impl Into<Number>) -> Self {
        Self::new(Kind::Scalar(value.into()))
    }

    /// A slice, a view or an array that the kernel reads.
    #[inline]
    pub fn input<T: Element, const RANK: usize>(array: &'a (impl Input<T, RANK> + ?Sized)) -> Self {
        array.as_input()
    }

    /// A slice, a view or an array that the kernel may write.
    #[inline]
    pub fn output<T: Element, const RANK: usize>(
        array: &'a mut (impl Output<T, RANK> + ?Sized),
    ) -> Self {
        array.as_output()
    }

    /// The value of a size that no array determines. These follow the function's own arguments.
    pub fn size(name: &'a str, value: i64) -> Self {
        Self::new(Kind::Size(name, value))
    }

    /// A row-major input whose element type and rank are known only at run time.
    ///
    /// `bytes` must be aligned for `elem`, and as long as `shape` says; the call checks both.
    pub fn bytes(bytes: &'a [u8], elem: Scalar, shape: &[usize]) -> Self {
        Self::from_bytes(bytes, bytes.as_ptr().cast_mut(), false, elem, shape)
    }

    /// Like [`Argument::bytes`], for an array that the kernel may write.
    pub fn bytes_mut(bytes: &'a mut [u8], elem: Scalar, shape: &[usize]) -> Self {
        let start = bytes.as_mut_ptr();
        // SAFETY: the same bytes, seen through the pointer that will write them once they are checked.
        let contents = unsafe { std::slice::from_raw_parts(start, bytes.len()) };
        Self::from_bytes(contents, start, true, elem, shape)
    }

    fn from_bytes(
        bytes: &[u8],
        start: *mut u8,
        mutable: bool,
        elem: Scalar,
        shape: &[usize],
    ) -> Self {
        let size = elem.bytes();
        if !Scalar::ELEMENTS.contains(&elem) {
            return Self::invalid(format!("an array cannot hold {elem}"));
        }
        if !bytes.len().is_multiple_of(size)
            || !bytes.is_empty() && !start.addr().is_multiple_of(size)
        {
            return Self::invalid(format!(
                "its bytes are not whole, aligned elements of type {elem}"
            ));
        }
        if let Some(byte) = bytes
            .iter()
            .take_while(|_| elem == Scalar::Bool)
            .find(|&&byte| byte > 1)
        {
            return Self::invalid(format!("it holds the byte {byte}, which is not a bool"));
        }
        // SAFETY: the bytes are borrowed for `'a`, and were just checked to be valid elements.
        unsafe { Self::dense(start, bytes.len() / size, mutable, elem, shape) }
    }

    #[cold]
    pub(crate) fn invalid(why: String) -> Self {
        Self::new(Kind::Invalid(why))
    }

    /// # Safety
    /// `start` is a slice of `len` elements that is borrowed for `'a`, uniquely if `mutable`.
    #[inline]
    pub(crate) unsafe fn dense(
        start: *mut u8,
        len: usize,
        mutable: bool,
        elem: Scalar,
        shape: &[usize],
    ) -> Self {
        let Some(count) = element_count(shape) else {
            return Self::too_large(shape);
        };
        if count != len {
            return Self::invalid(format!(
                "its shape {shape:?} has {count} elements, but its data has {len}"
            ));
        }
        Self::new(Kind::Array(RawArray {
            start,
            elem,
            mutable,
            layout: Layout::Dense,
            axes: row_major(shape),
        }))
    }

    /// # Safety
    /// The parts meet the conditions of [`RawArray`] for `'a`.
    #[inline]
    pub(crate) unsafe fn strided(
        start: *mut u8,
        mutable: bool,
        elem: Scalar,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let Some(count) = element_count(shape) else {
            return Self::too_large(shape);
        };
        let (mut axes, mut layout) = (row_major(shape), Layout::Dense);
        for (at, (axis, &stride)) in axes.iter_mut().zip(strides).enumerate() {
            // A stride that is never taken may be anything, so it keeps its row-major value.
            if count > 0 && axis.len > 1 && axis.stride != stride as i64 {
                axis.stride = stride as i64;
                layout = if at + 1 == shape.len() {
                    Layout::Strided
                } else {
                    Layout::UnitInner
                };
            }
        }
        Self::new(Kind::Array(RawArray {
            start,
            elem,
            mutable,
            layout,
            axes,
        }))
    }

    #[cold]
    fn too_large(shape: &[usize]) -> Self {
        Self::invalid(format!(
            "its shape {shape:?} is past the limit of {} elements",
            limits::SIZE
        ))
    }

    /// The elements and the shape of a dense array of `T` that is neither empty nor a constant.
    #[inline]
    fn dense_parts<T: Element, const RANK: usize>(&self) -> Option<(*mut [T], [usize; RANK])> {
        let array = self.as_array().filter(|_| self.keeper.is_none())?;
        let axes: &[Axis; RANK] = array.axes[..].try_into().ok()?;
        let shape = axes.map(|axis| axis.len as usize);
        let data = std::ptr::slice_from_raw_parts_mut(array.start.cast(), shape.iter().product());
        let fits = array.layout == Layout::Dense && array.elem == T::SCALAR && !data.is_empty();
        fits.then_some((data, shape))
    }

    /// The slice and the shape that it stands for, if it is such an array.
    #[inline]
    pub(crate) fn into_slice<T: Element, const RANK: usize>(
        self,
    ) -> Option<(&'a [T], [usize; RANK])> {
        let (data, shape) = self.dense_parts()?;
        // SAFETY: a dense `RawArray` is that many elements in a row, and they are borrowed for `'a`.
        Some((unsafe { &*data }, shape))
    }

    /// [`Argument::into_slice`], for an array that may be written.
    #[inline]
    pub(crate) fn into_slice_mut<T: Element, const RANK: usize>(
        self,
    ) -> Option<(&'a mut [T], [usize; RANK])> {
        let (data, shape) = self.dense_parts()?;
        // SAFETY: as above; and nothing else reaches a mutable array, whose argument ends here.
        (self.as_array()?.mutable).then(|| (unsafe { &mut *data }, shape))
    }

    /// The same argument, for a shorter time.
    pub(crate) fn reborrow(&mut self) -> Argument<'_> {
        let mut again = Argument::new(match &self.kind {
            Kind::Scalar(number) => Kind::Scalar(*number),
            Kind::Array(array) => Kind::Array(array.clone()),
            #[cfg(feature = "cuda")]
            Kind::Device(array) => Kind::Device(*array),
            Kind::Size(name, value) => Kind::Size(name, *value),
            Kind::Invalid(why) => Kind::Invalid(why.clone()),
        });
        again.keeper = self.keeper;
        again
    }

    /// The same array, only to be read.
    pub(crate) fn to_input(&self) -> Option<Argument<'_>> {
        Some(Argument::new(Kind::Array(RawArray {
            mutable: false,
            ..self.as_array()?.clone()
        })))
    }
}

/// `None` if the dimensions that are not empty multiply to more than the limit.
#[inline]
fn element_count(shape: &[usize]) -> Option<usize> {
    let span = shape
        .iter()
        .try_fold(1_usize, |span, &len| span.checked_mul(len.max(1)))?;
    (span as u64 <= limits::SIZE as u64).then(|| if shape.contains(&0) { 0 } else { span })
}

#[inline]
fn row_major(shape: &[usize]) -> SmallVec<[Axis; 4]> {
    let mut axes = SmallVec::from_elem(Axis { len: 0, stride: 0 }, shape.len());
    let mut stride = 1;
    for (axis, &len) in axes.iter_mut().zip(shape).rev() {
        *axis = Axis {
            len: len as i64,
            stride,
        };
        stride *= len as i64;
    }
    axes
}

impl RawArray {
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len as usize).collect()
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len as usize).product()
    }

    /// The address of each element, in row-major order.
    fn elements(&self) -> impl Iterator<Item = *mut u8> {
        (0..self.len() as i64).map(|position| {
            let step = |(rest, offset), axis: &Axis| {
                (rest / axis.len, offset + rest % axis.len * axis.stride)
            };
            let (_, offset) = self.axes.iter().rev().fold((position, 0), step);
            self.start
                .wrapping_offset(offset as isize * self.elem.bytes() as isize)
        })
    }

    /// Copies the elements to `dense`, in row-major order, as far as it has room.
    pub fn gather(&self, dense: &mut [u8]) {
        if self.layout == Layout::Dense {
            let length = dense.len().min(self.len() * self.elem.bytes());
            // SAFETY: the array's own bytes, and `dense` is borrowed uniquely, so they are apart.
            return unsafe {
                self.start
                    .copy_to_nonoverlapping(dense.as_mut_ptr(), length)
            };
        }
        for (element, copy) in self
            .elements()
            .zip(dense.chunks_exact_mut(self.elem.bytes()))
        {
            // SAFETY: the array's own element, and `dense` is borrowed uniquely, so they are apart.
            unsafe { element.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len()) };
        }
    }

    /// The reverse of [`RawArray::gather`]. It leaves an array that is not mutable alone.
    pub fn scatter(&mut self, dense: &[u8]) {
        for (element, copy) in self
            .elements()
            .zip(dense.chunks_exact(self.elem.bytes()))
            .filter(|_| self.mutable)
        {
            let copy = if self.elem == Scalar::Bool {
                &[copy[0].min(1)]
            } else {
                copy
            };
            // SAFETY: the array's own element, which nothing else can reach, gets a valid value.
            unsafe { element.copy_from_nonoverlapping(copy.as_ptr(), copy.len()) };
        }
    }
}

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Scalar(number) => write!(f, "{number:?}"),
            Kind::Array(array) => write!(
                f,
                "&{}{}{:?}",
                if array.mutable { "mut " } else { "" },
                array.elem,
                array.shape()
            ),
            #[cfg(feature = "cuda")]
            Kind::Device(array) => write!(f, "{array}"),
            Kind::Size(name, value) => write!(f, "{name} = {value}"),
            Kind::Invalid(why) => write!(f, "<{why}>"),
        }
    }
}
