//! Lowering: from a scheduled module to the form that back ends compile.
//!
//! # The lowered form
//!
//! It is ordinary IR, which the verifier accepts and the interpreter runs.
//!
//! **Signature.** A function's parameters are, in order: the original ones, then its sizes, then
//! every stride of every buffer parameter, in elements. Sizes, strides and the integer parameters
//! that appear in shapes are `i64`, whatever they were declared as, and `sizes` is empty. A buffer
//! is now of rank 1 and points at the element `[0, …, 0]`, so negative strides give
//! negative indices; its shape is only for the interpreter. The caller of the entry has checked
//! shapes, declared strides, layouts and overlap. If there are sizes, the annotation
//! `tir.first_size` gives the position of the first; none is negative or past the limit.
//!
//! **Memory.** There are no blocks, matched or declared buffers, raw accesses or handles, except
//! that the operand of a prefetch is an `AddressOf`. Buffers have rank 1, and indices and loop
//! variables are `i64`. An allocation has between 0 and [`SIZE`](crate::limits::SIZE) elements. One
//! that is small, and whose indices are all constants, is meant for registers. It need not start as
//! zeros, but back ends see to it that no uninitialised memory can be read.
//!
//! **Safety.** Every access and integer division that is evaluated is valid: it was proved so, or
//! it is dominated by an `Assert`. Back ends check only allocation failure and the depth of calls.
//! `If`, `&&` and `||` are lazy, and the proofs rely on that.
//!
//! **Calls** are the whole value of a `Let` or an `Eval`. They take scalars and rank-1 regions, of
//! which only the start matters. A `compress` of a vector is the whole value of a store.
//!
//! **Loops** on the CPU are serial or parallel. A parallel loop is free of races, never returns and
//! is never inside another. For CUDA, loops keep their kinds and no vectors are made.
//!
//! **Vectors** have a power-of-two number of lanes, as many as fill one register with some of the
//! data of their loop; wider values need several. The index of a vector access is a
//! `Ramp` (contiguous if its stride is 1) or any `i64` vector.
//! Lanes that a mask turns off may be out of bounds. Masks are combined with `&`, `|` and `!`;
//! `If`, `&&` and `||` have scalar conditions, though the arms of an `If` may be vectors.
//!
//! **Arithmetic** on the CPU has no `f16` or `bf16` operands, except in casts to and from `f32`,
//! bit casts, choices, shuffles and accesses. The `f32` functions `exp`, `exp2`, `ln`, `log2`,
//! `tanh`, `sigmoid`, `erf`, `sin`, `cos`, `powf` and `rsqrt` are gone, in favour of polynomials
//! and `Let` expressions. Back ends fuse no product: lowering has made each `mul_add` that may be.

mod context;
pub mod cuda;
mod explain;
mod flatten;
mod fold;
mod loops;
mod math;
mod notes;
mod pipeline;
mod prepare;
mod remaining;
mod safety;
mod sums;
mod vector;

pub use crate::cost::is_shuffled_table;
pub use explain::{Remark, RemarkKind};
pub use notes::{LoopNote, Why};
pub use pipeline::lower;
pub(crate) use vector::{has_vector_form, vectorize_expr, vectorize_loop};

use crate::Machine;
use crate::ir::{Module, PrimFunc};

/// What is known about the strides of a buffer argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, with no gaps.
    #[default]
    Dense,
    /// The last dimension has stride 1.
    UnitInner,
    /// Nothing.
    Strided,
}

/// What to lower for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// The machine that will run it.
    pub machine: Machine,
    /// One for each buffer parameter of the entry. Those left out are dense.
    pub layouts: Vec<Layout>,
    /// Never fuse a product, into a sum or inside a math function.
    pub strict: bool,
    /// Also note why unmarked loops stay scalar, for a report. The code is the same.
    pub explains: bool,
}

impl Options {
    /// For dense arguments on `machine`, with fusing allowed.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            layouts: Vec::new(),
            strict: false,
            explains: false,
        }
    }
}

/// A module in the [lowered form](self).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lowered {
    /// The entry, and then the functions that it calls.
    pub module: Module,
    /// What became of each loop that was marked, in program order. A serial one was not marked.
    pub notes: Vec<LoopNote>,
    /// Only for a report: what may be said of each loop, if the machine code bears it out.
    pub candidates: Vec<Remark>,
}

impl Lowered {
    /// The function that the runtime calls.
    pub fn entry(&self) -> &PrimFunc {
        &self.module.funcs[0]
    }
}
