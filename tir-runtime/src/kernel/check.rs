//! The checks that stand between safe Rust and compiled code.
//!
//! Overlap needs none here: an output is borrowed uniquely, and a view that overlaps itself is
//! refused when it becomes an [`Argument`].

use smallvec::SmallVec;
use tir_core::ext::*;
use tir_core::ir::{ArrayShapes, Param, PrimFunc, Signature};
use tir_core::lower::Layout;
use tir_core::{Error, Result, error};

use crate::Argument;
use crate::args::{Kind, RawArray};

/// The arguments of a lowered function: see [`abi`](crate::abi).
pub(crate) type Slots = SmallVec<[i64; 64]>;

pub(crate) struct Checker {
    pub func: PrimFunc,
    signature: Signature,
}

impl Checker {
    /// `func` is verified.
    pub fn new(func: &PrimFunc) -> Self {
        Self {
            func: func.clone(),
            signature: Signature::new(func),
        }
    }

    /// Checks `args` and puts them in `slots`, which is empty. Says whether every array is dense.
    pub fn check(&self, args: &[Argument], slots: &mut Slots) -> Result<bool> {
        let params = &self.func.params;
        let Some((args, sizes)) = args.split_at_checked(params.len()) else {
            return Err(self.wrong_count(args.len()));
        };
        for (param, arg) in params.iter().zip(args) {
            slots.push(match (param, &arg.kind) {
                (Param::Scalar(var), Kind::Scalar(number)) if var.dtype() == number.ty() => {
                    number.to_slot()
                }
                (
                    Param::Buffer {
                        buffer, mutable, ..
                    },
                    Kind::Array(array),
                ) if (array.elem, array.axes.len()) == (buffer.elem, buffer.shape.len())
                    && (array.mutable || !mutable) =>
                {
                    array.start.expose_provenance() as i64
                }
                _ => return Err(mismatch(param, arg)),
            });
        }
        slots.resize(self.signature.slots(), 0);
        if sizes.is_empty() {
            self.signature.bind(slots, &Shapes(args), &[])?;
        } else {
            let named: Option<Vec<_>> = sizes.iter().map(Argument::as_size).collect();
            let named = named.ok_or_else(|| self.wrong_count(args.len() + sizes.len()))?;
            self.signature.bind(slots, &Shapes(args), &named)?;
        }
        let mut all_dense = true;
        for array in arrays(args) {
            array.axes.iter().for_each(|axis| slots.push(axis.stride));
            all_dense &= array.layout == Layout::Dense;
        }
        Ok(all_dense)
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> Error {
        let (name, expected) = (&self.func.name, self.func.params.len());
        error!(
            Argument,
            "`{name}` takes {expected} arguments, but {given} were given"
        )
    }
}

#[cold]
fn mismatch(param: &Param, arg: &Argument) -> Error {
    let problem = match (param, &arg.kind) {
        (_, Kind::Invalid(why)) => format!("is not valid: {why}"),
        (Param::Scalar(var), _) => {
            format!("must be a scalar of type {}, but is {arg:?}", var.dtype())
        }
        (Param::Buffer { buffer, .. }, Kind::Array(array)) if array.elem != buffer.elem => {
            format!("must hold {}, but holds {}", buffer.elem, array.elem)
        }
        (Param::Buffer { buffer, .. }, Kind::Array(array)) if array.axes.len() != buffer.rank() => {
            format!(
                "must have {} dimension(s), but has shape {:?}",
                buffer.rank(),
                array.shape()
            )
        }
        (_, Kind::Array(_)) => "is written by the kernel, so it must be passed as an output".into(),
        _ => format!("must be an array, but is {arg:?}"),
    };
    error!(Argument, "argument `{}` {problem}", param.name())
}

impl<'a> Argument<'a> {
    #[inline]
    pub(crate) fn as_array(&self) -> Option<&RawArray> {
        match &self.kind {
            Kind::Array(array) => Some(array),
            _ => None,
        }
    }

    pub(crate) fn as_size(&self) -> Option<(&'a str, i64)> {
        match self.kind {
            Kind::Size(name, value) => Some((name, value)),
            _ => None,
        }
    }
}

pub(super) fn arrays<'a>(args: &'a [Argument]) -> impl Iterator<Item = &'a RawArray> {
    args.iter().filter_map(Argument::as_array)
}

struct Shapes<'a>(&'a [Argument<'a>]);

impl ArrayShapes for Shapes<'_> {
    #[inline]
    fn dim(&self, param: usize, axis: usize) -> i64 {
        self.0[param]
            .as_array()
            .map_or(0, |array| array.axes[axis].len)
    }

    #[inline]
    fn stride(&self, param: usize, axis: usize) -> i64 {
        self.0[param]
            .as_array()
            .map_or(0, |array| array.axes[axis].stride)
    }
}
