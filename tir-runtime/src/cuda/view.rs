//! Calls on the user's own device memory and stream.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop,
};
use tir_core::ir::{Number, Scalar};
use tir_core::{Result, bail, ensure};

use super::code::Code;
use crate::args::Kind;
use crate::kernel::Slots;
use crate::{Argument, Element, Input, Kernel, Output};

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
/// kernel has a result or a check that could fail. `cudarc` orders other streams after that work
/// when the view is dropped.
pub struct View<'a, T, const RANK: usize>(Borrowed<'a, T, RANK>);

/// A row-major array on a GPU, which a kernel may write on a stream. See [`View`].
pub struct ViewMut<'a, T, const RANK: usize>(Borrowed<'a, T, RANK>);

struct Borrowed<'a, T, const RANK: usize> {
    stream: &'a Arc<CudaStream>,
    /// The context that the memory belongs to is the stream's.
    is_reachable: bool,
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
        let (is_reachable, length) = (memory.stream().context() == stream.context(), memory.len());
        let (address, _use) = memory.device_ptr(stream);
        Self(Borrowed {
            stream,
            is_reachable,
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
        let (is_reachable, length) = (memory.stream().context() == stream.context(), memory.len());
        let (address, _use) = memory.device_ptr_mut(stream);
        Self(Borrowed {
            stream,
            is_reachable,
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
        if !self.is_reachable {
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
    stream: &'a Arc<CudaStream>,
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

/// Calls `kernel` on arguments of which at least one is device memory.
pub(crate) fn call(kernel: &Kernel, args: &mut [Argument]) -> Result<Option<Number>> {
    let code = Code::of(kernel)?;
    let (mut stream, mut described) = (None, Vec::new());
    for (at, arg) in args.iter_mut().enumerate() {
        let name = || {
            kernel
                .func()
                .params
                .get(at)
                .map_or("?", |param| param.name())
        };
        described.push(match arg.kind {
            Kind::Array(_) => bail!(
                Argument,
                "argument `{}` is on the host, and others are on a GPU",
                name()
            ),
            Kind::Device(array) => {
                let is_same = *stream.get_or_insert(array.stream) == array.stream;
                ensure!(
                    is_same,
                    Argument,
                    "argument `{}` is for another stream than those before it",
                    name()
                );
                let start = std::ptr::without_provenance_mut(array.address as usize);
                // SAFETY: only the checker sees this argument, and it never follows the pointer.
                unsafe {
                    Argument::dense(start, array.length, array.mutable, array.elem, array.shape)
                }
            }
            _ => arg.reborrow(),
        });
    }
    let mut slots = Slots::new();
    kernel.0.checker.check(&described, &mut slots)?;
    let Some(stream) = stream else {
        bail!(Argument, "no argument is on a GPU")
    };
    // SAFETY: the arguments were just checked. `cudarc` frees memory only after the uses that its
    // guards record, and the views hold those guards until after this call.
    let bits = unsafe { code.start(stream, bytemuck::cast_slice(&slots)) }?;
    Ok(kernel.func().ret.map(|ty| Number::from_bits(bits, ty)))
}

impl Argument<'_> {
    #[inline]
    pub(crate) fn is_on_device(&self) -> bool {
        matches!(self.kind, Kind::Device(_))
    }
}
