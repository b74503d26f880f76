//! The host's part of a function: its checks, allocations and loops, around the launches.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use cudarc::driver::{CudaStream, PushKernelArg};
use rustc_hash::FxHashMap;
use tir_core::emit::CudaProgram;
use tir_core::ext::*;
use tir_core::ir::{Assert, Buffer, Expr, Number, Param, Scalar, Var};
use tir_core::ir::{evaluate, evaluate_index};
use tir_core::limits::{FAULT_VALUES, SIZE};
use tir_core::lower::cuda::HostStep;
use tir_core::{Error, ErrorKind, Result, error};

use super::code::Loaded;
use super::device::failed;
use super::workspace::Temporary;

/// The words of the device's `tir_status`: the check, its values, whether it returned, and what.
const STATUS_WORDS: usize = FAULT_VALUES + 3;
const STATUS_BYTES: usize = STATUS_WORDS * size_of::<u64>();

/// Goes on, or leaves the function with a result.
type Flow = ControlFlow<u64>;

/// The values of a function's parameters and of what it has defined since.
#[derive(Default)]
pub(super) struct Values(FxHashMap<Var, Number>);

impl Values {
    pub fn new(params: &[Param], slots: &[u64]) -> Self {
        let scalar = |(param, &slot): (&Param, &u64)| match param {
            Param::Scalar(var) => Some((var.clone(), Number::from_bits(slot, var.dtype().scalar))),
            _ => None,
        };
        Self(params.iter().zip(slots).filter_map(scalar).collect())
    }

    pub fn number(&self, expr: &Expr) -> Result<Number> {
        evaluate(expr, &|var| self.0.get(var).copied())
    }

    pub fn index(&self, expr: &Expr) -> Result<i64> {
        evaluate_index(expr, &|var| self.0.get(var).copied())
    }

    pub fn product(&self, factors: &[Expr]) -> Result<i64> {
        (factors.iter()).try_fold(1i64, |all, it| {
            Ok(all.saturating_mul(self.index(it)?.max(0)))
        })
    }

    pub fn set(&mut self, var: &Var, value: Number) {
        self.0.insert(var.clone(), value);
    }

    pub fn holds(&self, condition: &Expr) -> Result<bool> {
        Ok(self.number(condition)?.to_bits() != 0)
    }
}

/// # Safety
/// As for [`Code::start`](super::code::Code::start), with the alignment that `program` asks for.
pub(super) unsafe fn run(
    program: &CudaProgram,
    loaded: &Loaded,
    stream: &Arc<CudaStream>,
    params: &[Param],
    slots: &[u64],
) -> Result<u64> {
    let address = |(param, &slot): (&Param, &u64)| Some((param.as_buffer()?.clone(), slot));
    let addresses = params.iter().zip(slots).filter_map(address).collect();
    let values = Values::new(params, slots);
    let mut host = Host {
        program,
        loaded,
        stream,
        values,
        addresses,
        status: None,
    };
    let flow = host.steps(&program.steps);
    // What failed on the device came before anything that failed here.
    host.wait()?;
    Ok(flow?.break_value().unwrap_or(0))
}

struct Host<'a> {
    program: &'a CudaProgram,
    loaded: &'a Loaded,
    stream: &'a Arc<CudaStream>,
    values: Values,
    addresses: FxHashMap<Buffer, u64>,
    /// Held while a launch that reports to it has not been waited for.
    status: Option<Temporary>,
}

impl Host<'_> {
    fn steps(&mut self, steps: &[HostStep]) -> Result<Flow> {
        // What uses them next is on the same stream, and so comes after the launches here.
        let mut temporaries = Vec::new();
        for step in steps {
            let flow = self.step(step, &mut temporaries)?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(Continue(()))
    }

    fn step(&mut self, step: &HostStep, temporaries: &mut Vec<Temporary>) -> Result<Flow> {
        match step {
            HostStep::Let(var, value) => self.values.set(var, self.values.number(value)?),
            HostStep::Assert(check, _) if self.values.holds(&check.cond)? => {}
            HostStep::Assert(check, line) => {
                let values = check.values.iter().map(|value| self.values.index(value));
                return Err(fault(check, values.collect::<Result<Vec<_>>>()?).at_line(*line));
            }
            HostStep::Alloc(buffer, factors) => temporaries.push(self.allocate(buffer, factors)?),
            HostStep::Launch(number) => {
                self.launch(*number)?;
                if self.program.launches[*number].may_return
                    && let Some(result) = self.wait()?
                {
                    return Ok(Break(result));
                }
            }
            HostStep::Read(var, number) => {
                // What it reads may have been checked by a launch before it.
                self.wait()?;
                self.launch(*number)?;
                let value = Number::from_bits(self.wait()?.unwrap_or(0), var.dtype().scalar);
                self.values.set(var, value);
            }
            HostStep::For(var, range, body) => {
                let first = self.values.index(&range.min)?;
                for count in 0..self.values.index(&range.extent)? {
                    self.values
                        .set(var, Number::from(first.wrapping_add(count)));
                    if let Break(result) = self.steps(body)? {
                        return Ok(Break(result));
                    }
                }
            }
            HostStep::While(before, condition, body) => {
                while self.steps(before)?.is_continue() && self.values.holds(condition)? {
                    if let Break(result) = self.steps(body)? {
                        return Ok(Break(result));
                    }
                }
            }
            HostStep::If(condition, then, otherwise) => {
                return self.steps(if self.values.holds(condition)? {
                    then
                } else {
                    otherwise
                });
            }
            HostStep::Return(None) => return Ok(Break(0)),
            HostStep::Return(Some(value)) => {
                return Ok(Break(self.values.number(value)?.to_bits()));
            }
        }
        Ok(Continue(()))
    }

    fn allocate(&mut self, buffer: &Buffer, factors: &[Expr]) -> Result<Temporary> {
        let length = self.values.product(factors)?;
        let bytes = length.clamp(1, SIZE) as usize * buffer.elem.bytes();
        let mut memory = Temporary::new(self.stream, bytes).map_err(|cause| {
            error!(
                Fault,
                "cannot allocate {length} elements for `{}`: {}",
                buffer.name,
                failed(cause).message()
            )
        })?;
        self.addresses.insert(buffer.clone(), memory.address());
        Ok(memory)
    }

    fn launch(&mut self, number: usize) -> Result<()> {
        let launch = &self.program.launches[number];
        let extents = |[x, y, z]: &[Expr; 3]| {
            Ok::<_, Error>([
                self.values.index(x)?,
                self.values.index(y)?,
                self.values.index(z)?,
            ])
        };
        let (grid, block) = (extents(&launch.grid)?, extents(&launch.block)?);
        if grid.iter().chain(&block).any(|&extent| extent < 1) {
            return Ok(());
        }
        let config =
            self.loaded
                .limits
                .check(grid, block, self.values.index(&launch.shared_bytes)?)?;
        // The driver copies as many of each word's low bytes as the parameter has.
        let word = |param: &Param| match param {
            Param::Scalar(var) => self.values.number(&var.expr()).map(|it| it.to_bits()),
            _ => param
                .as_buffer()
                .and_then(|it| self.addresses.get(it).copied())
                .ok_or_else(|| error!(Invalid, "`{}` has no memory", param.name())),
        };
        let mut words = launch.params.iter().map(word).collect::<Result<Vec<_>>>()?;
        if launch.has_status() {
            let status = match self.status.take() {
                Some(status) => status,
                None => {
                    let mut status = Temporary::new(self.stream, STATUS_BYTES).map_err(failed)?;
                    let mut used = status.memory().slice_mut(..STATUS_BYTES);
                    self.stream.memset_zeros(&mut used).map_err(failed)?;
                    status
                }
            };
            words.push(self.status.insert(status).address());
        }
        let mut builder = self.stream.launch_builder(&self.loaded.functions[number]);
        words.iter().for_each(|word| _ = builder.arg(word));
        // SAFETY: these are the parameters that the function was printed with, its accesses are
        // proved or checked, and the caller of `run` vouches for the arguments' memory.
        unsafe { builder.launch(config) }.map(drop).map_err(failed)
    }

    /// Waits for the launches that report to the status, and gives what one of them returned.
    fn wait(&mut self) -> Result<Option<u64>> {
        let Some(mut status) = self.status.take() else {
            return Ok(None);
        };
        let mut words = [0u64; STATUS_WORDS];
        self.stream
            .memcpy_dtoh(
                &status.memory().slice(..STATUS_BYTES),
                bytemuck::cast_slice_mut::<_, u8>(&mut words),
            )
            .and_then(|()| self.stream.synchronize())
            .map_err(failed)?;
        let [check, values @ .., returned, result] = words;
        match (check as usize)
            .checked_sub(1)
            .and_then(|at| self.program.checks.get(at))
        {
            Some((check, line)) => Err(fault(check, values.map(u64::cast_signed)).at_line(*line)),
            None => Ok((returned != 0).then_some(result)),
        }
    }
}

fn fault(check: &Assert, values: impl IntoIterator<Item = i64>) -> Error {
    let typed = values
        .into_iter()
        .zip(&check.values)
        .map(|(value, expr)| match expr.scalar() {
            Scalar::U64 => Number::from(value.cast_unsigned()),
            _ => Number::from(value),
        });
    Error::new(ErrorKind::Fault, Assert::render(&check.message, typed))
}
