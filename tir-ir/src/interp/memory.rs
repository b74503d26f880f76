//! Allocations, and the views and handles that reach them.

use crate::ext::*;
use crate::ir::{Buffer, MatchBuffer, Number, Region, Scalar};
use crate::{Result, bail, ensure, error};

/// One scalar, and whether it is known.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub number: Number,
    /// Where an unspecified value came from, as a position in [`Memory::origins`].
    pub unspecified: Option<u32>,
}

impl From<Number> for Lane {
    fn from(number: Number) -> Self {
        Self {
            number,
            unspecified: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Input,
    Output,
    Temporary,
}

pub(super) struct Allocation {
    pub buffer: Buffer,
    pub role: Role,
    pub cells: Vec<Lane>,
}

/// A position in an allocation, which need not lie within it.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub allocation: usize,
    pub offset: i64,
}

#[derive(Clone)]
pub(super) struct Dimension {
    pub extent: i64,
    pub stride: i64,
    /// The indices that also lie within whatever the view was cut from.
    valid: std::ops::Range<i64>,
}

#[derive(Clone)]
pub(super) struct View {
    pub start: Handle,
    pub dims: Vec<Dimension>,
    /// False if it was cut at a place outside its source.
    reachable: bool,
}

impl View {
    /// Row-major, unless `strides` are given.
    pub fn new(start: Handle, shape: &[i64], strides: &[i64]) -> Self {
        let row_major = |axis: usize| {
            shape[axis + 1..]
                .iter()
                .fold(1_i64, |all, &dim| all.saturating_mul(dim.max(0)))
        };
        let dims = shape.iter().enumerate().map(|(axis, &extent)| Dimension {
            extent,
            stride: strides
                .get(axis)
                .copied()
                .unwrap_or_else(|| row_major(axis)),
            valid: 0..extent,
        });
        Self {
            start,
            dims: dims.collect(),
            reachable: true,
        }
    }

    /// The view of `buffer`, which is matched to `source`, whose ranges have the values `bounds`.
    pub fn cut(&self, buffer: &Buffer, source: &Region, bounds: &[(i64, i64)]) -> Result<Self> {
        let kept = MatchBuffer::source_dims(buffer, source);
        let mins: Vec<i64> = bounds.iter().map(|bound| bound.0).collect();
        let mut view = Self {
            start: self.address(&mins),
            dims: Vec::new(),
            reachable: self.reachable,
        };
        for (axis, (dim, &(min, extent))) in self.dims.iter().zip(bounds).enumerate() {
            if kept.contains(&axis) {
                let valid = dim.valid.start.saturating_sub(min).max(0)
                    ..dim.valid.end.saturating_sub(min).min(extent);
                view.dims.push(Dimension {
                    extent,
                    stride: dim.stride,
                    valid,
                });
            } else {
                let (name, other) = (&buffer.name, &source.buffer.name);
                ensure!(
                    extent == 1,
                    Fault,
                    "`{name}` drops dimension {axis} of `{other}`, whose extent is {extent}"
                );
                view.reachable &= dim.valid.contains(&min);
            }
        }
        Ok(view)
    }

    /// Where `indices` lead, in or out of bounds.
    pub fn address(&self, indices: &[i64]) -> Handle {
        let step = |offset: i64, (dim, index): (&Dimension, &i64)| {
            offset.saturating_add(dim.stride.saturating_mul(*index))
        };
        Handle {
            offset: self.dims.iter().zip(indices).fold(self.start.offset, step),
            ..self.start
        }
    }

    pub fn locate(&self, buffer: &Buffer, indices: &[i64]) -> Result<Handle> {
        if self.reachable
            && self
                .dims
                .iter()
                .zip(indices)
                .all(|(dim, index)| dim.valid.contains(index))
        {
            return Ok(self.address(indices));
        }
        let (name, shape): (_, Vec<i64>) = (
            &buffer.name,
            self.dims.iter().map(|dim| dim.extent).collect(),
        );
        match indices
            .iter()
            .zip(&shape)
            .position(|(index, &extent)| !(0..extent).contains(index))
        {
            Some(axis) => {
                let (index, extent) = (indices[axis], shape[axis]);
                bail!(
                    Fault,
                    "index {index} is out of bounds for dimension {axis} of `{name}`, whose length is {extent}"
                )
            }
            None => bail!(
                Fault,
                "index {indices:?} of `{name}` is out of bounds for the buffer that it is a part of"
            ),
        }
    }
}

#[derive(Default)]
pub(super) struct Memory {
    /// A stack: nothing outlives the scope that allocated it.
    pub allocations: Vec<Allocation>,
    origins: Vec<String>,
}

impl Memory {
    pub fn push(&mut self, buffer: &Buffer, role: Role, cells: Vec<Lane>) -> Handle {
        self.allocations.push(Allocation {
            buffer: buffer.clone(),
            role,
            cells,
        });
        Handle {
            allocation: self.allocations.len() - 1,
            offset: 0,
        }
    }

    /// A value of which nothing is known, blamed on `origin`.
    pub fn unspecified(&mut self, origin: &str, ty: Scalar) -> Lane {
        let at = self
            .origins
            .iter()
            .position(|known| known == origin)
            .unwrap_or_else(|| {
                self.origins.push(origin.into());
                self.origins.len() - 1
            });
        Lane {
            number: Number::from_bits(0, ty),
            unspecified: Some(at as u32),
        }
    }

    /// The number in `lane`, which is about to reach `place`.
    pub fn known(&self, lane: Lane, place: impl std::fmt::Display) -> Result<Number> {
        match lane.unspecified {
            None => Ok(lane.number),
            Some(origin) => bail!(
                Fault,
                "an unwritten element of `{}` reaches {place}",
                self.origins[origin as usize]
            ),
        }
    }

    pub fn allocate(
        &mut self,
        buffer: &Buffer,
        shape: &[i64],
        strides: &[i64],
        offset: i64,
    ) -> Result<View> {
        let mut view = View::new(
            Handle {
                allocation: 0,
                offset,
            },
            shape,
            strides,
        );
        let last: Vec<i64> = shape.iter().map(|dim| dim.saturating_sub(1)).collect();
        let count = if shape.iter().any(|&dim| dim <= 0) {
            0
        } else {
            view.address(&last).offset.saturating_add(1)
        };
        let name = &buffer.name;
        ensure!(
            (0..=crate::limits::INTERPRETED_ELEMENTS as i64).contains(&count),
            Fault,
            "cannot allocate `{name}` with shape {shape:?}"
        );
        let first = match buffer.zeroed {
            true => Number::from_bits(0, buffer.elem).into(),
            false => self.unspecified(name, buffer.elem),
        };
        let cells = vec![first; count as usize];
        view.start.allocation = self.push(buffer, Role::Temporary, cells).allocation;
        Ok(view)
    }

    fn position(&self, at: Handle, elem: Scalar) -> Result<usize> {
        let Allocation { buffer, cells, .. } = &self.allocations[at.allocation];
        let (name, count) = (&buffer.name, cells.len());
        ensure!(
            buffer.elem == elem,
            Fault,
            "`{name}` holds {}, but is accessed as {elem}",
            buffer.elem
        );
        usize::try_from(at.offset)
            .ok()
            .filter(|&position| position < count)
            .ok_or_else(|| {
                error!(
                    Fault,
                    "index {} is out of bounds for the memory of `{name}`, whose length is {count}",
                    at.offset
                )
            })
    }

    pub fn read(&self, at: Handle, elem: Scalar) -> Result<Lane> {
        Ok(self.allocations[at.allocation].cells[self.position(at, elem)?])
    }

    pub fn write(&mut self, at: Handle, lane: Lane) -> Result<()> {
        let position = self.position(at, lane.number.ty())?;
        let Allocation {
            buffer,
            role,
            cells,
        } = &mut self.allocations[at.allocation];
        ensure!(
            *role != Role::Input,
            Fault,
            "it writes to `{}`, which is an input",
            buffer.name
        );
        cells[position] = lane;
        Ok(())
    }
}
