//! Calls on the user's own device memory and stream.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DriverError};
use tir_core::ir::{Number, PrimFunc};
use tir_core::{Result, bail, ensure};

use super::code::Code;
use super::device::failed;
use crate::args::Kind;
use crate::kernel::Slots;
use crate::{Argument, Kernel, Target};

/// The handle that names another stream on each thread.
const PER_THREAD: usize = 2;

/// The arguments of a call, of which at least one is device memory.
pub(crate) struct OnDevice<'a> {
    /// As if they were on the host. They are for checking, and for choosing code.
    described: Vec<Argument<'a>>,
    stream: Arc<CudaStream>,
    /// The streams that the arrays will be freed on.
    homes: Vec<Arc<CudaStream>>,
}

impl<'a> OnDevice<'a> {
    pub fn new(func: &PrimFunc, args: &'a [Argument]) -> Result<Self> {
        let (mut stream, mut homes, mut described) = (None, Vec::new(), Vec::new());
        for (at, arg) in args.iter().enumerate() {
            let name = func.params.get(at).map_or("?", |param| param.name());
            described.push(match &arg.kind {
                Kind::Array(_) => bail!(
                    Argument,
                    "argument `{name}` is on the host, and others are on a GPU"
                ),
                Kind::Device(array) => {
                    let is_same = *stream.get_or_insert(array.stream) == array.stream;
                    ensure!(
                        is_same,
                        Argument,
                        "argument `{name}` is for another stream than those before it"
                    );
                    homes.extend((!homes.contains(array.home)).then(|| array.home.clone()));
                    // SAFETY: `described` promises the same.
                    unsafe { array.described() }
                }
                Kind::Scalar(number) => Argument::new(Kind::Scalar(*number)),
                Kind::Size(name, value) => Argument::new(Kind::Size(name, *value)),
                Kind::Invalid(why) => Argument::invalid(why.clone()),
            });
        }
        let Some(stream) = stream.cloned() else {
            bail!(Argument, "no argument is on a GPU")
        };
        Ok(Self {
            described,
            stream,
            homes,
        })
    }

    /// # Safety
    /// Nothing may read or write the arrays through the result.
    pub unsafe fn described(&self) -> &[Argument<'a>] {
        &self.described
    }

    /// The target for the GPU that the arrays are on.
    pub fn target(&self) -> Result<Target> {
        let (major, minor) = self.stream.context().compute_capability().map_err(failed)?;
        Ok(Target::cuda_for((major * 10 + minor) as u32))
    }

    /// `cudarc` orders streams only within one context object, and only if no view is forgotten.
    fn other_homes(&self) -> impl Iterator<Item = &Arc<CudaStream>> {
        self.homes.iter().filter(|home| **home != self.stream)
    }

    /// Keeps each array from being freed before the stream has done all that it has been given.
    fn hold_arrays(&self) -> Result<(), DriverError> {
        // An array may be dropped on another thread.
        if self
            .homes
            .iter()
            .any(|home| home.cu_stream().addr() == PER_THREAD)
        {
            return self.stream.synchronize();
        }
        let joined = self
            .other_homes()
            .try_for_each(|home| home.join(&self.stream));
        joined.or_else(|_| self.stream.synchronize())
    }
}

/// Calls `kernel` on arguments of which at least one is device memory.
pub(crate) fn call(kernel: &Kernel, args: &mut [Argument]) -> Result<Option<Number>> {
    let (code, call) = (Code::of(kernel)?, OnDevice::new(kernel.func(), args)?);
    let mut slots = Slots::new();
    kernel.0.checker.check(&call.described, &mut slots)?;
    (call
        .other_homes()
        .try_for_each(|home| call.stream.join(home)))
    .map_err(failed)?;
    // SAFETY: the arguments were just checked, and their allocation comes before this work. They are borrowed until
    // `hold_arrays` has put their freeing after it.
    let started = unsafe { code.start(&call.stream, bytemuck::cast_slice(&slots)) };
    let held = call.hold_arrays().map_err(failed);
    let bits = started.and_then(|bits| held.map(|()| bits))?;
    Ok(kernel.func().ret.map(|ty| Number::from_bits(bits, ty)))
}
