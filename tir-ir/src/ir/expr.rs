//! Expressions.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use easy_ext::ext;

use super::ops::GpuOp;
use super::{BinaryOp, Buffer, Builtin, DType, Math, Region, Scalar, Store, UnaryOp, Var, VarKind};
use crate::SourceLine;
use crate::ext::*;
use crate::stack::with_stack;

/// A typed expression.
///
/// `==` and `Hash` compare the whole tree, with variables and buffers by identity, and are quick.
/// The comparisons of the language are methods, such as [`Expr::equals`] and [`Expr::lt`].
///
/// ```
/// # use tir_ir as tir;
/// use tir::ir::{Scalar, Var};
///
/// let (i, n) = (Var::index("i"), Var::index("n"));
/// let inside = (&i * 4 + 3).lt(&n);
/// assert_eq!(inside.to_string(), "i * 4 + 3 < n");
/// assert_eq!(inside.scalar(), Scalar::Bool);
/// ```
#[derive(Clone)]
pub struct Expr(pub(super) Arc<Node>);

pub(super) struct Node {
    kind: ExprKind,
    pub dtype: DType,
    hash: u64,
    summary: Summary,
    pub line: Option<SourceLine>,
}

/// Facts about a whole tree, kept at its root so that passes can skip it without a walk.
#[derive(Clone, Copy)]
struct Summary {
    /// One bit for each variable and buffer that it mentions, by id modulo 64.
    mentions: u64,
    nodes: u32,
    depth: u32,
    is_index: bool,
    reads_memory: bool,
    has_call: bool,
}

/// What an [`Expr`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExprKind {
    /// A scalar integer or `bool`. A `u64` is held as its bits.
    Int(i64),
    /// A scalar float as written, in the bits of an `f64`; it is rounded to its type when used.
    Float(u64),
    /// A variable.
    Var(Var),
    /// Rust's `as`, to the expression's type. To `bool` it is `!= 0`.
    Cast(Expr),
    /// The same bits as the expression's type. The lanes may differ, but not the total size.
    Bitcast(Expr),
    /// An operator on one value.
    Unary(UnaryOp, Expr),
    /// An operator on two values.
    Binary(BinaryOp, Expr, Expr),
    /// A pure function.
    Math(Math, Vec<Expr>),
    /// `(condition, then, otherwise)`, which may evaluate both arms, and makes the calls in both. Unless it
    /// has calls, the arm that is not taken cannot fail.
    Select(Expr, Expr, Expr),
    /// `(condition, then, otherwise)`, which evaluates one arm, in each lane.
    If(Expr, Expr, Expr),
    /// `(variable, value, body)`.
    Let(Var, Expr, Expr),
    /// An element, or a vector of them.
    Load(Load),
    /// `(base, stride)`: the vector `base, base + stride, …`.
    Ramp(Expr, Expr),
    /// A scalar in every lane.
    Broadcast(Expr),
    /// The chosen lanes of the operands laid end to end. One chosen lane gives a scalar.
    Shuffle(Vec<Expr>, Vec<u16>),
    /// The lanes of a vector combined, in any order, by an associative and commutative operator.
    Reduce(BinaryOp, Expr),
    /// A handle to an element, which is not read.
    AddressOf(Buffer, Vec<Expr>),
    /// A handle to the start of a buffer's memory.
    Data(Buffer),
    /// `(handle, index)`: the element of the expression's type that lies `index` past the handle.
    RawLoad(Expr, Expr),
    /// A call.
    Call(Call),
}

/// `buffer[indices]`. Vector indices, all of one length, give a vector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Load {
    /// What is read.
    pub buffer: Buffer,
    /// One integer for each dimension.
    pub indices: Vec<Expr>,
    /// Lanes where it is false touch no memory, and give zero.
    pub mask: Option<Expr>,
}

impl Load {
    /// `buffer[indices]`, under `mask` if there is one.
    pub fn new(buffer: &Buffer, indices: Vec<Expr>, mask: Option<Expr>) -> Self {
        Self {
            buffer: buffer.clone(),
            indices,
            mask,
        }
    }
}

/// What only the compiler needs of [`Load`].
#[ext(LoadExt)]
pub impl Load
where
    Self: Sized,
{
    /// A store of `value` to the same place.
    fn into_store(self, value: Expr) -> Store {
        let Self {
            buffer,
            indices,
            mask,
        } = self;
        Store {
            buffer,
            indices,
            value,
            mask,
            streaming: false,
        }
    }
}

/// A call, as a value or for its effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Call {
    /// What is called.
    pub callee: Callee,
    /// Evaluated in order.
    pub args: Vec<Arg>,
}

/// The target of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Callee {
    /// A function of the same module.
    Func(String),
    /// An operation of the compiler.
    Builtin(Builtin),
    /// A C function. Nothing about it can be checked, so safe code cannot run it.
    Extern(String),
    /// An instruction of a GPU, which only lowering makes.
    #[doc(hidden)]
    Gpu(GpuOp),
    /// `(vector, mask)`: the lanes that the mask chooses, in order, and then zeros. Only lowering makes it.
    #[doc(hidden)]
    Compress,
}

/// An argument of a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arg {
    /// A scalar or a handle.
    Value(Expr),
    /// A buffer or a slice of one, matched to the parameter as by a [`MatchBuffer`](super::MatchBuffer).
    Buffer(Region),
}

/// What only the compiler needs of [`Arg`].
#[ext(ArgExt)]
pub impl Arg {
    /// The scalar or handle, if it is one.
    fn as_value(&self) -> Option<&Expr> {
        match self {
            Arg::Value(value) => Some(value),
            Arg::Buffer(_) => None,
        }
    }

    /// The buffer or slice, if it is one.
    fn as_region(&self) -> Option<&Region> {
        match self {
            Arg::Value(_) => None,
            Arg::Buffer(region) => Some(region),
        }
    }
}

impl Expr {
    /// An expression of any kind. The named constructors work out the type for you.
    pub fn new(kind: ExprKind, dtype: impl Into<DType>) -> Self {
        let dtype = dtype.into();
        let (hash, summary) = (
            FxBuildHasher.hash_one((&kind, dtype)),
            Summary::of(&kind, dtype),
        );
        Self(Arc::new(Node {
            kind,
            dtype,
            hash,
            summary,
            line: None,
        }))
    }

    /// What it computes.
    pub fn kind(&self) -> &ExprKind {
        &self.0.kind
    }

    /// Its type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The type of each lane.
    pub fn scalar(&self) -> Scalar {
        self.0.dtype.scalar
    }

    /// One for a scalar.
    pub fn lanes(&self) -> u16 {
        self.0.dtype.lanes
    }

    /// Whether it is `i32` or `i64` arithmetic on constants and [`VarKind::Index`] variables alone.
    ///
    /// As an index, an extent, an axis's value or both sides of a comparison, such an expression is
    /// exact whatever its type. Anywhere else it wraps, like all arithmetic on data.
    pub fn is_index(&self) -> bool {
        self.0.summary.is_index
    }
}

/// What only the compiler needs of [`Expr`].
#[ext(ExprSummary)]
pub impl Expr
where
    Self: Sized,
{
    /// Whether both are the very same node, as after a rewrite that changed nothing.
    fn same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it holds a load or a call.
    fn reads_memory(&self) -> bool {
        self.0.summary.reads_memory
    }

    /// Whether it holds a call, which may have effects.
    fn has_call(&self) -> bool {
        self.0.summary.has_call
    }

    /// The longest path to a leaf, which is itself one deep.
    fn depth(&self) -> usize {
        self.0.summary.depth as usize
    }

    /// Its nodes, counting a shared one at each use.
    fn nodes(&self) -> usize {
        self.0.summary.nodes as usize
    }

    /// False only if it mentions nothing in `mentions`, a union of [`mention`] bits.
    fn may_mention(&self, mentions: u64) -> bool {
        self.0.summary.mentions & mentions != 0
    }

    /// Runs a step of a recursive walk over this expression, growing the stack if it is deep.
    #[inline]
    fn descend<R>(&self, step: impl FnOnce() -> R) -> R {
        if self.depth() > SHALLOW {
            with_stack(step)
        } else {
            step()
        }
    }
}

/// Trees up to this deep are safe to recurse over on any stack.
const SHALLOW: usize = 12;

/// The bit that stands for the variable or buffer with this id in [`Expr::may_mention`].
pub fn mention(id: u64) -> u64 {
    1 << (id % 64)
}

impl Summary {
    fn of(kind: &ExprKind, dtype: DType) -> Self {
        let is_index = match kind {
            ExprKind::Int(_) | ExprKind::Unary(UnaryOp::Neg, _) => true,
            ExprKind::Ramp(..) | ExprKind::Broadcast(_) => true,
            ExprKind::Var(var) => var.kind() == VarKind::Index,
            ExprKind::Cast(value) => value.scalar().bytes() <= dtype.scalar.bytes(),
            ExprKind::Binary(op, ..) => op.is_arithmetic(),
            _ => false,
        };
        let has_call = matches!(kind, ExprKind::Call(_));
        let mut summary = Self {
            mentions: 0,
            nodes: 1,
            depth: 1,
            is_index: is_index && matches!(dtype.scalar, Scalar::I32 | Scalar::I64),
            reads_memory: has_call || matches!(kind, ExprKind::Load(_) | ExprKind::RawLoad(..)),
            has_call,
        };
        if let ExprKind::Var(var) | ExprKind::Let(var, ..) = kind {
            summary.mentions = mention(var.id());
        }
        kind.for_each_buffer(|buffer| summary.mentions |= mention(buffer.id()));
        kind.for_each_child(|child| {
            let child = child.0.summary;
            summary.mentions |= child.mentions;
            summary.nodes = summary.nodes.saturating_add(child.nodes);
            summary.depth = summary.depth.max(child.depth.saturating_add(1));
            summary.is_index &= child.is_index;
            summary.reads_memory |= child.reads_memory;
            summary.has_call |= child.has_call;
        });
        summary
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.summary.depth as usize > SHALLOW {
            with_stack(|| self.kind = ExprKind::Int(0));
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.same(other)
            || self.0.hash == other.0.hash
                && self.dtype() == other.dtype()
                && self.descend(|| self.kind() == other.kind())
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.descend(|| match self.kind() {
            ExprKind::Int(value) => write!(f, "{value}"),
            ExprKind::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            ExprKind::Var(var) => write!(f, "{var:?}"),
            ExprKind::Binary(op, a, b) => write!(f, "({a:?} {op} {b:?})"),
            ExprKind::Load(Load {
                buffer,
                indices,
                mask: None,
            }) => write!(f, "{buffer:?}{indices:?}"),
            kind => write!(f, "{kind:?}: {}", self.dtype()),
        })
    }
}
