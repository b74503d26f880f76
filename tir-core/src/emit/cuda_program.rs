//! All that the runtime needs to run a function on a GPU.

use super::cuda::{cuda, kernel_name};
use crate::ir::{Assert, Buffer};
use crate::lower::Lowered;
use crate::lower::cuda::{Division, HostStep, Launch, divide};
use crate::{Result, SourceLine};

/// CUDA source, and the steps that run it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CudaProgram {
    /// One `__global__` function for each launch. It needs no header.
    pub source: String,
    /// What the host does, given the parameters of the lowered entry.
    pub steps: Vec<HostStep>,
    /// What [`HostStep::Launch`] refers to.
    pub launches: Vec<Launch>,
    /// The checks on the device. The one that failed reports its position here, from 1.
    pub checks: Vec<(Assert, Option<SourceLine>)>,
    /// The parameters that must be aligned to 16 bytes.
    pub aligned: Vec<Buffer>,
}

impl CudaProgram {
    /// Prints a function that was lowered for CUDA.
    ///
    /// If `aligned`, its parameters may be accessed in vectors, and [`CudaProgram::aligned`] lists those.
    pub fn new(lowered: &Lowered, aligned: bool) -> Result<Self> {
        let func = lowered.entry();
        let Division {
            steps,
            launches,
            kernels,
            aligned,
        } = divide(func, aligned, &|at| kernel_name(&func.name, at))?;
        let (source, checks) = cuda(&launches, &kernels)?;
        Ok(Self {
            source,
            steps,
            launches,
            checks,
            aligned,
        })
    }
}
