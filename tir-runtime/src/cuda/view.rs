//! The user's own device memory, as arguments.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop,
};
use tir_core::ir::Scalar;

use crate::args::Kind;
use crate::{Argument, Element, Input, Output};

mod sealed {
    pub trait Sealed {}
}

/// Device memory that `cudarc` manages: a `CudaSlice`, a `CudaView` or a `CudaViewMut`.
pub trait Memory<T>: DevicePtr<T> + sealed::Sealed {}

/// Device memory that can be written: a `CudaSlice` or a `CudaViewMut`.
pub trait MemoryMut<T>: Memory<T> + DevicePtrMut<T> {}

impl<T> sealed::Sealed for CudaSlice<T> {}
impl<T> sealed::Sealed for CudaView<'_, T> {}
impl<T> sealed::Sealed for CudaViewMut<'_, T> {}
impl<T> Memory<T> for CudaSlice<T> {}
impl<T> Memory<T> for CudaView<'_, T> {}
impl<T> Memory<T> for CudaViewMut<'_, T> {}
impl<T> MemoryMut<T> for CudaSlice<T> {}
impl<T> MemoryMut<T> for CudaViewMut<'_, T> {}

/// A row-major array on a GPU, which a kernel reads on a stream.
///
/// A call with such arguments copies nothing. It returns once its work is in the stream, unless the
/// kernel has a result or a check that could fail. If the memory was allocated on another stream, the
/// call comes after what that has been given, and before what it is given later, such as freeing the memory.
pub struct View<'a, T, const RANK: usize>(Borrowed<'a, T, RANK>);

/// A row-major array on a GPU, which a kernel may write on a stream. See [`View`].
pub struct ViewMut<'a, T, const RANK: usize>(Borrowed<'a, T, RANK>);

struct Borrowed<'a, T, const RANK: usize> {
    stream: &'a Arc<CudaStream>,
    /// The stream that the memory was allocated on, and will be freed on.
    home: Arc<CudaStream>,
    address: u64,
    length: usize,
    shape: [usize; RANK],
    _use: SyncOnDrop<'a>,
    _elements: PhantomData<&'a [T]>,
}

impl<'a, T: Element, const RANK: usize> View<'a, T, RANK> {
    /// `memory` with a shape, which the call checks against its length.
    pub fn new(
        stream: &'a Arc<CudaStream>,
        memory: &'a impl Memory<T>,
        shape: [usize; RANK],
    ) -> Self {
        let (home, length) = (memory.stream().clone(), memory.len());
        let (address, _use) = memory.device_ptr(stream);
        Self(Borrowed {
            stream,
            home,
            address,
            length,
            shape,
            _use,
            _elements: PhantomData,
        })
    }
}

impl<'a, T: Element, const RANK: usize> ViewMut<'a, T, RANK> {
    /// `memory` with a shape, which the call checks against its length.
    pub fn new(
        stream: &'a Arc<CudaStream>,
        memory: &'a mut impl MemoryMut<T>,
        shape: [usize; RANK],
    ) -> Self {
        let (home, length) = (memory.stream().clone(), memory.len());
        let (address, _use) = memory.device_ptr_mut(stream);
        Self(Borrowed {
            stream,
            home,
            address,
            length,
            shape,
            _use,
            _elements: PhantomData,
        })
    }
}

impl<T: Element, const RANK: usize> Borrowed<'_, T, RANK> {
    fn argument(&self, mutable: bool) -> Argument<'_> {
        if self.home.context() != self.stream.context() {
            return Argument::invalid(
                "its memory and its stream belong to different CUDA contexts".into(),
            );
        }
        let Self {
            stream,
            address,
            length,
            ..
        } = *self;
        Argument::new(Kind::Device(DeviceArray {
            stream,
            home: &self.home,
            address,
            length,
            mutable,
            elem: T::SCALAR,
            shape: &self.shape,
        }))
    }
}

impl<T: Element, const RANK: usize> Input<T, RANK> for View<'_, T, RANK> {
    fn as_input(&self) -> Argument<'_> {
        self.0.argument(false)
    }
}

impl<T: Element, const RANK: usize> Input<T, RANK> for ViewMut<'_, T, RANK> {
    fn as_input(&self) -> Argument<'_> {
        self.0.argument(false)
    }
}

impl<T: Element, const RANK: usize> Output<T, RANK> for ViewMut<'_, T, RANK> {
    fn as_output(&mut self) -> Argument<'_> {
        self.0.argument(true)
    }
}

impl<T: Element, const RANK: usize> fmt::Debug for View<'_, T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.argument(false).fmt(f)
    }
}

impl<T: Element, const RANK: usize> fmt::Debug for ViewMut<'_, T, RANK> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.argument(true).fmt(f)
    }
}

/// Device memory in the context of `stream`, borrowed for `'a`, uniquely if it is `mutable`.
#[derive(Clone, Copy)]
pub(crate) struct DeviceArray<'a> {
    pub(super) stream: &'a Arc<CudaStream>,
    pub(super) home: &'a Arc<CudaStream>,
    address: u64,
    length: usize,
    mutable: bool,
    elem: Scalar,
    shape: &'a [usize],
}

impl fmt::Display for DeviceArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "&{}{}{:?} on a GPU",
            if self.mutable { "mut " } else { "" },
            self.elem,
            self.shape
        )
    }
}

impl<'a> DeviceArray<'a> {
    /// # Safety
    /// Nothing may follow the pointer of the result, which is only for checking.
    pub(super) unsafe fn described(&self) -> Argument<'a> {
        let start = std::ptr::without_provenance_mut(self.address as usize);
        // SAFETY: the caller's promise.
        unsafe { Argument::dense(start, self.length, self.mutable, self.elem, self.shape) }
    }
}

impl Argument<'_> {
    #[inline]
    pub(crate) fn is_on_device(&self) -> bool {
        matches!(self.kind, Kind::Device(_))
    }
}
