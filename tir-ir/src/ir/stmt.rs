//! Statements.

use std::fmt;
use std::sync::Arc;

use easy_ext::ext;

use super::{Attrs, Block, Buffer, Builtin, Call, Callee, Expr, Range, Var};
use crate::SourceLine;
use crate::ext::*;
use crate::stack::with_stack;

/// A statement.
#[derive(Clone)]
pub struct Stmt(pub(super) Arc<Node>);

pub(super) struct Node {
    pub kind: StmtKind,
    pub line: Option<SourceLine>,
}

/// What a [`Stmt`] does.
///
/// What `Let`, `Alloc`, `DeclBuffer` and `Assert` establish holds for the rest of their `Seq`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StmtKind {
    /// Statements in order. [`Stmt::seq`] never nests one in another, or makes one of length 1.
    Seq(Vec<Stmt>),
    /// Defines a variable.
    Let(Var, Expr),
    /// Allocates a buffer of zeros. A mutable scalar is one of rank 0.
    Alloc(Buffer),
    /// `(buffer, handle)`: views the memory at a handle as a buffer.
    DeclBuffer(Buffer, Expr),
    /// Stops the kernel with an error unless a condition holds.
    Assert(Assert),
    /// Writes an element, or a vector of them.
    Store(Store),
    /// `(handle, index, value)`: writes the element that lies `index` past the handle.
    RawStore(Expr, Expr, Expr),
    /// A counted loop.
    For(Loop),
    /// `(condition, body)`.
    While(Expr, Stmt),
    /// `(condition, then, otherwise)`.
    If(Expr, Stmt, Option<Stmt>),
    /// A block, with the values of its axes.
    Block(Block),
    /// Evaluates a call for its effect.
    Eval(Expr),
    /// Leaves the function.
    Return(Option<Expr>),
}

/// `buffer[indices] = value`. The value is evaluated first, and lanes are written in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Store {
    /// What is written.
    pub buffer: Buffer,
    /// One integer for each dimension.
    pub indices: Vec<Expr>,
    /// Of the buffer's element type, with as many lanes as the indices.
    pub value: Expr,
    /// Lanes where it is false touch no memory.
    pub mask: Option<Expr>,
    /// A hint that the data will not be read again soon.
    pub streaming: bool,
}

/// A check at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assert {
    /// What must hold.
    pub cond: Expr,
    /// The error's text. Each `{}` in turn stands for one of the values, while any are left.
    pub message: String,
    /// Scalar integers, evaluated only on failure: at most [`FAULT_VALUES`](crate::limits::FAULT_VALUES).
    pub values: Vec<Expr>,
}

/// What only the compiler needs of [`Assert`].
#[ext(AssertExt)]
pub impl Assert
where
    Self: Sized,
{
    /// A check that `cond` holds.
    fn new(cond: Expr, message: String, values: Vec<Expr>) -> Self {
        Self {
            cond,
            message,
            values,
        }
    }

    /// `message` with its placeholders filled in.
    fn render(message: &str, values: impl IntoIterator<Item: fmt::Display>) -> String {
        let (mut text, mut rest) = (String::new(), message);
        for value in values {
            let Some((before, after)) = rest.split_once("{}") else {
                break;
            };
            text += &format!("{before}{value}");
            rest = after;
        }
        text + rest
    }
}

/// `for var in range { body }`. A loop is identified by its variable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// An index variable.
    pub var: Var,
    /// Evaluated once, before the first iteration.
    pub range: Range,
    /// How it should run. Every kind means what a serial loop means.
    pub kind: LoopKind,
    /// What it repeats.
    pub body: Stmt,
    /// Hints.
    pub attrs: Attrs,
}

impl Loop {
    /// A serial loop.
    pub fn new(var: Var, range: Range, body: Stmt) -> Self {
        Self {
            var,
            range,
            kind: LoopKind::Serial,
            body,
            attrs: Attrs::new(),
        }
    }

    /// The same loop around another body.
    #[must_use]
    pub fn with_body(&self, body: Stmt) -> Self {
        Self {
            body: body.at_line(self.body.line()),
            ..self.clone()
        }
    }

    /// The same loop, of another kind.
    #[must_use]
    pub fn with_kind(&self, kind: LoopKind) -> Self {
        Self {
            kind,
            ..self.clone()
        }
    }
}

/// What only the compiler needs of [`Loop`].
#[ext(LoopExt)]
pub impl Loop {
    /// Its variable, with the range that it runs over.
    fn counter(&self) -> (Var, Range) {
        (self.var.clone(), self.range.clone())
    }
}

/// How a loop should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoopKind {
    /// One iteration after another.
    Serial,
    /// On several threads.
    Parallel,
    /// In the lanes of vectors.
    Vectorized,
    /// As copies of the body.
    Unrolled,
    /// Across a GPU's blocks or threads.
    Bound(ThreadAxis),
}

/// One of the three dimensions of a GPU's grid or block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "CUDA's names")]
pub enum Dim {
    X,
    Y,
    Z,
}

/// What a loop is bound to on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ThreadAxis {
    /// `blockIdx`.
    Block(Dim),
    /// `threadIdx`.
    Thread(Dim),
    /// `vthread`: iterations interleaved within one thread.
    Virtual(Option<Dim>),
}

/// Every axis, with its name.
pub const THREAD_AXES: [(ThreadAxis, &str); 10] = [
    (ThreadAxis::Block(Dim::X), "blockIdx.x"),
    (ThreadAxis::Block(Dim::Y), "blockIdx.y"),
    (ThreadAxis::Block(Dim::Z), "blockIdx.z"),
    (ThreadAxis::Thread(Dim::X), "threadIdx.x"),
    (ThreadAxis::Thread(Dim::Y), "threadIdx.y"),
    (ThreadAxis::Thread(Dim::Z), "threadIdx.z"),
    (ThreadAxis::Virtual(Some(Dim::X)), "vthread.x"),
    (ThreadAxis::Virtual(Some(Dim::Y)), "vthread.y"),
    (ThreadAxis::Virtual(Some(Dim::Z)), "vthread.z"),
    (ThreadAxis::Virtual(None), "vthread"),
];

impl ThreadAxis {
    /// How it is written, such as `threadIdx.x`.
    pub fn name(self) -> &'static str {
        THREAD_AXES
            .iter()
            .find(|(axis, _)| *axis == self)
            .map_or("", |(_, name)| name)
    }

    /// The axis that is written `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        THREAD_AXES
            .iter()
            .find(|(_, text)| *text == name)
            .map(|(axis, _)| *axis)
    }
}

impl Stmt {
    /// What it does.
    pub fn kind(&self) -> &StmtKind {
        &self.0.kind
    }

    /// The statements in order, with sequences among them spliced in.
    pub fn seq(stmts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for stmt in stmts {
            match stmt.kind() {
                StmtKind::Seq(inner) => flat.extend_from_slice(inner),
                _ => flat.push(stmt),
            }
        }
        match <[Self; 1]>::try_from(flat) {
            Ok([only]) => only,
            Err(flat) => StmtKind::Seq(flat).into(),
        }
    }

    /// Does nothing.
    pub fn empty() -> Self {
        Self::seq([])
    }

    /// A serial loop.
    pub fn serial(var: Var, range: Range, body: Self) -> Self {
        Loop::new(var, range, body).into()
    }

    /// `if condition { then }`.
    pub fn when(condition: Expr, then: Self) -> Self {
        StmtKind::If(condition, then, None).into()
    }

    /// `let var = value;`.
    pub fn bind(var: Var, value: Expr) -> Self {
        StmtKind::Let(var, value).into()
    }

    /// `assert!(cond, message, values…)`.
    pub fn assert(cond: Expr, message: impl Into<String>, values: Vec<Expr>) -> Self {
        StmtKind::Assert(Assert {
            cond,
            message: message.into(),
            values,
        })
        .into()
    }

    /// The statements of a sequence, or else just this one.
    pub fn as_slice(&self) -> &[Self] {
        match self.kind() {
            StmtKind::Seq(stmts) => stmts,
            _ => std::slice::from_ref(self),
        }
    }

    /// Whether it is a sequence of nothing.
    pub fn is_empty(&self) -> bool {
        self.as_slice().is_empty()
    }

    /// The loop, if it is one.
    pub fn as_loop(&self) -> Option<&Loop> {
        match self.kind() {
            StmtKind::For(inner) => Some(inner),
            _ => None,
        }
    }

    /// The block, if it is one.
    pub fn as_block(&self) -> Option<&Block> {
        match self.kind() {
            StmtKind::Block(inner) => Some(inner),
            _ => None,
        }
    }

    /// The store, if it is one.
    pub fn as_store(&self) -> Option<&Store> {
        match self.kind() {
            StmtKind::Store(inner) => Some(inner),
            _ => None,
        }
    }
}

/// What only the compiler needs of [`Stmt`].
#[ext(StmtExt)]
pub impl Stmt
where
    Self: Sized,
{
    /// Whether both are the very same node, as after a rewrite that changed nothing.
    fn same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it is a store to `buffer`.
    fn stores_to(&self, buffer: &Buffer) -> bool {
        self.as_store().is_some_and(|store| store.buffer == *buffer)
    }

    /// Whether it is or holds a block.
    fn holds_block(&self) -> bool {
        self.any(|inner| inner.as_block().is_some())
    }

    /// The loop that it is, and each loop that is the whole body of the one before.
    fn nested_loops(&self) -> impl Iterator<Item = &Loop> {
        std::iter::successors(self.as_loop(), |outer| outer.body.as_loop())
    }

    /// The call, if it is one that is made for its effect.
    fn as_call(&self) -> Option<&Call> {
        match self.kind() {
            StmtKind::Eval(value) => value.as_call(),
            _ => None,
        }
    }

    /// Whether it is a call of `builtin`.
    fn calls(&self, builtin: Builtin) -> bool {
        (self.as_call()).is_some_and(|call| call.callee == Callee::Builtin(builtin))
    }
}

/// Serial loops, outermost first, around `body`.
pub fn nest(loops: &[(Var, Range)], body: Stmt) -> Stmt {
    let around = |body, (var, range): &(Var, Range)| Stmt::serial(var.clone(), range.clone(), body);
    loops.iter().rfold(body, around)
}

/// Copies of `loops`, outermost first, around `body`.
pub fn around<'a>(loops: impl DoubleEndedIterator<Item = &'a Loop>, body: Stmt) -> Stmt {
    loops.rfold(body, |body, outer| outer.with_body(body).into())
}

impl From<StmtKind> for Stmt {
    fn from(kind: StmtKind) -> Self {
        let line = match &kind {
            StmtKind::For(inner) => inner.var.line(),
            _ => None,
        };
        Self(Arc::new(Node { kind, line: None })).at_line(line)
    }
}

macro_rules! conversions {
    ($($variant:ident($from:ty)),+) => {$(
        impl From<$from> for Stmt {
            fn from(inner: $from) -> Self {
                StmtKind::$variant(inner).into()
            }
        }
    )+};
}
conversions!(For(Loop), Block(Block), Store(Store), Assert(Assert));

impl Drop for Stmt {
    fn drop(&mut self) {
        if let Some(node) = Arc::get_mut(&mut self.0) {
            with_stack(|| node.kind = StmtKind::Return(None));
        }
    }
}

impl fmt::Debug for Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_stack(|| self.kind().fmt(f))
    }
}
