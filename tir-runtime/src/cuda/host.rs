//! Calls with host arrays, which are copied to the GPU and back.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};
use tir_core::ir::Param;
use tir_core::{Result, ensure};

use super::code::Code;
use super::device::{default_stream, failed};
use super::steps::Values;
use crate::abi::Executable;
use crate::kernel::Slots;
use crate::{Argument, Kernel};

/// The arguments of a call, with a copy on the device in place of each array.
struct Copies {
    stream: Arc<CudaStream>,
    slots: Vec<u64>,
    /// The copy of each array that is not empty, by the position of its parameter.
    arrays: Vec<(usize, CudaSlice<u8>)>,
}

impl Copies {
    /// # Safety
    /// As for [`Executable::run`].
    unsafe fn new(code: &Code, slots: &[u64]) -> Result<Self> {
        let params = &code.lowered.entry().params;
        let values = Values::new(params, slots);
        let mut copies = Self {
            stream: default_stream()?,
            slots: slots.into(),
            arrays: Vec::new(),
        };
        for (at, param) in params.iter().enumerate() {
            let Some(buffer) = param.as_buffer() else {
                continue;
            };
            let bytes = values.index(&buffer.shape[0])? as usize * buffer.elem.bytes();
            copies.slots[at] = 0;
            if bytes > 0 {
                // SAFETY: the slot is a dense array of this many bytes.
                let array = unsafe { std::slice::from_raw_parts(address(slots[at]), bytes) };
                let copy = copies.stream.clone_htod(array).map_err(failed)?;
                copies.slots[at] = copy.device_ptr(&copies.stream).0;
                copies.arrays.push((at, copy));
            }
        }
        // The arrays may be pinned, and then a copy is still reading them.
        copies.stream.synchronize().map_err(failed)?;
        Ok(copies)
    }

    fn start(&self, code: &Code) -> Result<u64> {
        // SAFETY: the slots were checked, and each array is a copy that is freed on this stream.
        unsafe { code.start(&self.stream, &self.slots) }
    }
}

fn address(slot: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(slot as usize)
}

impl Executable for Code {
    unsafe fn run(&self, slots: &[u64], _threads: usize) -> Result<u64> {
        // SAFETY: the caller's promise.
        let copies = unsafe { Copies::new(self, slots) }?;
        let result = copies.start(self)?;
        let params = &self.lowered.entry().params;
        for (at, copy) in &copies.arrays {
            if matches!(params[*at], Param::Buffer { mutable: true, .. }) {
                // SAFETY: the slot is an output, which nothing else can reach, as long as its copy.
                let array =
                    unsafe { std::slice::from_raw_parts_mut(address(slots[*at]), copy.len()) };
                copies
                    .stream
                    .memcpy_dtoh(copy, array)
                    .and_then(|()| copies.stream.synchronize())
                    .map_err(failed)?;
            }
        }
        Ok(result)
    }
}

/// The time that the first GPU takes over `calls` calls, on copies of dense host arrays.
pub(crate) fn time(kernel: &Kernel, args: &[Argument], calls: u32) -> Result<Duration> {
    let (code, mut slots) = (Code::of(kernel)?, Slots::new());
    ensure!(
        !args.iter().any(Argument::is_on_device) && kernel.0.checker.check(args, &mut slots)?,
        Argument,
        "a GPU is timed only on dense arrays of the host"
    );
    // SAFETY: the arguments were just checked, and are dense and on the host.
    let copies = unsafe { Copies::new(code, bytemuck::cast_slice(&slots)) }?;
    let now = || {
        (copies
            .stream
            .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT)))
        .map_err(failed)
    };
    let start = now()?;
    (0..calls).try_for_each(|_| copies.start(code).map(drop))?;
    let milliseconds = start.elapsed_ms(&now()?).map_err(failed)?;
    Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
}
