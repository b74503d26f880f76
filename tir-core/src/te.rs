//! Tensor expressions: kernels that are put together at run time.
//!
//! ```
//! # use tir_core as tir;
//! use tir::ir::{Scalar, Var};
//! use tir::te::{self, Reducer};
//!
//! let (m, n) = (Var::index("M"), Var::index("N"));
//! let x = te::placeholder("x", Scalar::F32, [&m, &n]);
//! let total = te::reduce("total", [&m], Reducer::Sum, [&n], |i, j| x.at([&i[0], &j[0]]));
//! let y = te::compute("y", [&m, &n], |i| x.at(i) / total.at([&i[0]]));
//! let normalise = te::create_prim_func("normalise", [&x, &y])?;
//! assert!(normalise.to_string().contains("'total: {"));
//! # Ok::<(), tir::Error>(())
//! ```

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ext::*;
use crate::ir::{
    BinaryOp, Block, Buffer, Expr, Loop, Param, PrimFunc, Range, Rewriter, Scalar, Stmt, StmtKind,
    Substitution, Var, index_var, verify,
};
use crate::syntax::accumulate::wide_name;
use crate::syntax::stage::{Fold, Loops, over_nothing, stage};
use crate::{Result, bail, ensure, error};

/// An input, or an array that a formula defines. Clones stand for the same one.
#[derive(Clone)]
pub struct Tensor(Arc<Node>);

struct Node {
    buffer: Buffer,
    /// None for a placeholder.
    formula: Option<Formula>,
    /// The tensors that the formula reads.
    inputs: Vec<Tensor>,
    /// The tensor whose memory it is written to.
    host: Option<Tensor>,
}

#[derive(Clone)]
enum Formula {
    Map(Loops, Expr),
    Reduce(Loops, Fold),
}

/// How [`reduce`] combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reducer {
    /// Starts from 0.
    Sum,
    /// Starts from 1.
    Product,
    /// Skips NaN, and starts from infinity or the greatest integer.
    Min,
    /// Skips NaN, and starts from minus infinity or the least integer.
    Max,
    /// The row-major position of the first least term, as an `i64`.
    ArgMin,
    /// The row-major position of the first greatest term, as an `i64`.
    ArgMax,
}

thread_local! {
    /// For each formula that is being built, the tensors that it has read. An expression names
    /// only buffers, which do not lead back to their formulas.
    static READS: RefCell<Vec<Vec<Tensor>>> = const { RefCell::new(Vec::new()) };
}

/// A tensor that the caller passes in.
pub fn placeholder(name: &str, elem: Scalar, shape: impl IntoIterator<Item: Into<Expr>>) -> Tensor {
    Tensor::new(Buffer::new(name, elem, shape), None, Vec::new())
}

/// The tensor whose element at each index is `formula(index)`.
pub fn compute(
    name: &str,
    shape: impl IntoIterator<Item: Into<Expr>>,
    formula: impl FnOnce(&[Expr]) -> Expr,
) -> Tensor {
    let loops = loops("i", shape);
    let (value, inputs) = noting_reads(|| formula(&counters(&loops)));
    Tensor::new(
        buffer_over(name, value.scalar(), &loops),
        Some(Formula::Map(loops, value)),
        inputs,
    )
}

/// The tensor whose element at each index combines `term(index, k)` for every `k` within `extents`.
///
/// A sum or a product of `f16` or `bf16` is taken in `f32`, in a block such as `name_sum`, and rounded once.
pub fn reduce(
    name: &str,
    shape: impl IntoIterator<Item: Into<Expr>>,
    reducer: Reducer,
    extents: impl IntoIterator<Item: Into<Expr>>,
    term: impl FnOnce(&[Expr], &[Expr]) -> Expr,
) -> Tensor {
    let (outer, inner) = (loops("i", shape), loops("k", extents));
    let (term, inputs) = noting_reads(|| term(&counters(&outer), &counters(&inner)));
    let op = match reducer {
        Reducer::Sum => BinaryOp::Add,
        Reducer::Product => BinaryOp::Mul,
        Reducer::Min | Reducer::ArgMin => BinaryOp::Min,
        Reducer::Max | Reducer::ArgMax => BinaryOp::Max,
    };
    let position = matches!(reducer, Reducer::ArgMin | Reducer::ArgMax).then(|| {
        let flatten = |so_far: Option<Expr>, (var, range): &(Var, Range)| {
            Some(so_far.map_or(var.expr(), |so_far| so_far * &range.extent + var))
        };
        inner
            .iter()
            .fold(None, flatten)
            .unwrap_or(0.into())
            .cast(Scalar::I64)
    });
    let own = term.scalar();
    let is_widened = own.is_half() && matches!(reducer, Reducer::Sum | Reducer::Product);
    let term = if is_widened {
        term.cast(Scalar::F32)
    } else {
        term
    };
    let reduction = Fold {
        loops: inner,
        start: over_nothing(op, term.scalar()),
        term,
        op,
        position,
    };
    let shape: Vec<Expr> = outer
        .iter()
        .map(|(_, range)| range.extent.clone())
        .collect();
    let own_name = if is_widened {
        wide_name(name, op)
    } else {
        name.into()
    };
    let total = Tensor::new(
        buffer_over(&own_name, reduction.ty(), &outer),
        Some(Formula::Reduce(outer, reduction)),
        inputs,
    );
    match is_widened {
        true => compute(name, shape, |at| total.at(at).cast(own)),
        false => total,
    }
}

fn loops(prefix: &str, extents: impl IntoIterator<Item: Into<Expr>>) -> Loops {
    let counter = |(at, extent): (usize, Expr)| {
        (
            index_var(format!("{prefix}{at}"), &extent),
            Range::up_to(extent),
        )
    };
    extents
        .into_iter()
        .map(Into::into)
        .enumerate()
        .map(counter)
        .collect()
}

fn counters(loops: &Loops) -> Vec<Expr> {
    loops.iter().map(|(var, _)| var.expr()).collect()
}

fn buffer_over(name: &str, elem: Scalar, loops: &Loops) -> Buffer {
    Buffer::scratch(name, elem, loops.iter().map(|(_, range)| &range.extent))
}

fn noting_reads(formula: impl FnOnce() -> Expr) -> (Expr, Vec<Tensor>) {
    READS.with_borrow_mut(|reads| reads.push(Vec::new()));
    let value = formula();
    (value, READS.with_borrow_mut(Vec::pop).unwrap_or_default())
}

impl Tensor {
    fn new(buffer: Buffer, formula: Option<Formula>, inputs: Vec<Self>) -> Self {
        Self(Arc::new(Node {
            buffer,
            formula,
            inputs,
            host: None,
        }))
    }

    /// The element at `indices`, for use in the formula that is being evaluated.
    pub fn at(&self, indices: impl IntoIterator<Item: Into<Expr>>) -> Expr {
        READS.with_borrow_mut(|reads| reads.last_mut().map(|current| current.push(self.clone())));
        self.0.buffer.load(indices)
    }

    /// Its name, element type and shape.
    pub fn buffer(&self) -> &Buffer {
        &self.0.buffer
    }

    /// The same formula, written over the memory of `host` once that has been computed.
    ///
    /// Both need one shape and element type. The formula may read `host` only at the element that
    /// it writes, and nothing may read `host` later.
    #[must_use]
    pub fn sharing_buffer_with(&self, host: &Self) -> Self {
        let (formula, inputs) = (self.0.formula.clone(), self.0.inputs.clone());
        Self(Arc::new(Node {
            buffer: self.buffer().with(|_| {}),
            formula,
            inputs,
            host: Some(host.clone()),
        }))
    }

    fn name(&self) -> &str {
        &self.buffer().name
    }

    /// The buffer that it ends up in.
    fn storage(&self) -> &Buffer {
        std::iter::successors(Some(self), |tensor| tensor.0.host.as_ref())
            .last()
            .unwrap_or(self)
            .buffer()
    }

    /// Its loop nest, and the buffer that this needs beside the tensors'.
    fn nest(&self) -> Option<(Stmt, Option<Buffer>)> {
        let buffer = self.buffer();
        Some(match self.0.formula.as_ref()? {
            Formula::Map(loops, value) => (
                stage(
                    self.name(),
                    loops,
                    &[],
                    None,
                    buffer.store(counters(loops), value.clone()),
                ),
                None,
            ),
            Formula::Reduce(loops, reduction) => {
                let (at, best) = (counters(loops), reduction.companion(buffer));
                let (init, update) =
                    reduction.statements((buffer, &at), best.as_ref().map(|best| (best, &at[..])));
                (
                    stage(self.name(), loops, &reduction.loops, Some(init), update),
                    best,
                )
            }
        })
    }

    /// Checks that writing over `host` loses nothing that the formula itself still needs.
    fn check_sharing(&self, host: &Self) -> Result<()> {
        let (own, other, name, host_name) =
            (self.buffer(), host.buffer(), self.name(), host.name());
        ensure!(
            (own.elem, &own.shape) == (other.elem, &other.shape),
            Invalid,
            "`{name}` and `{host_name}` differ in shape or type, so they cannot share a buffer"
        );
        let is_safe = match &self.0.formula {
            None => bail!(
                Invalid,
                "`{name}` is a placeholder, so it has a buffer of its own"
            ),
            Some(Formula::Map(loops, value)) => !value.any(|node| {
                node.as_load()
                    .is_some_and(|load| load.buffer == *other && load.indices != counters(loops))
            }),
            Some(Formula::Reduce(_, reduction)) => !reduction.term.uses_buffer(other),
        };
        ensure!(
            is_safe,
            Invalid,
            "`{name}` would overwrite elements of `{host_name}` that it has yet to read"
        );
        Ok(())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        crate::stack::with_stack(|| (self.inputs, self.host) = (Vec::new(), None));
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Tensor({}: {})",
            self.buffer().full_region(),
            self.buffer().elem
        )
    }
}

/// The function whose parameters are `tensors`, with a block for each formula that they depend on.
///
/// Formulas run in the order in which they were made. Placeholders are inputs, and tensors that are
/// not listed become temporaries. Tensors that share a buffer make one parameter. A variable that no
/// shape gives becomes a scalar parameter, after the buffers.
pub fn create_prim_func<'a>(
    name: &str,
    tensors: impl IntoIterator<Item = &'a Tensor>,
) -> Result<PrimFunc> {
    let listed: Vec<&Tensor> = tensors.into_iter().collect();
    let all = in_order(&listed);
    let written = check_order(&all)?;
    let mut known = FxHashSet::default();
    let params = listed
        .iter()
        .map(|tensor| tensor.storage())
        .filter(|buffer| known.insert(*buffer));
    let params = params.map(|buffer| Param::buffer(written.contains_key(buffer), buffer.clone()));
    let mut func = PrimFunc::new(name, params.collect(), Stmt::empty());

    let (mut root, mut nests, mut to_storage) = (
        Block::new(Block::ROOT, Stmt::empty()),
        Vec::new(),
        Substitution::new(),
    );
    for tensor in all {
        let is_new = known.insert(tensor.storage());
        let Some((nest, companion)) = tensor.nest() else {
            ensure!(
                !is_new,
                Invalid,
                "the placeholder `{}` is read, but is not among the parameters",
                tensor.name()
            );
            continue;
        };
        root.allocs.extend(
            is_new
                .then(|| tensor.storage().clone())
                .into_iter()
                .chain(companion),
        );
        nests.push(
            to_storage
                .set_buffer(tensor.buffer(), tensor.storage().clone())
                .stmt(&nest),
        );
    }
    root.body = Stmt::seq(nests);
    func.body = root.into();
    func.params
        .extend(free_vars(&func).into_iter().map(Param::Scalar));
    verify(&(&func).into())?;
    Ok(func)
}

/// `roots` and all that they depend on, oldest first.
fn in_order<'a>(roots: &[&'a Tensor]) -> Vec<&'a Tensor> {
    let (mut found, mut pending) = (BTreeMap::new(), roots.to_vec());
    while let Some(tensor) = pending.pop() {
        if found.insert(tensor.buffer(), tensor).is_none() {
            pending.extend(tensor.0.inputs.iter().chain(&tensor.0.host));
        }
    }
    found.into_values().collect()
}

/// Checks that no tensor is read once it is overwritten, and gives the last to write each buffer.
fn check_order<'a>(tensors: &[&'a Tensor]) -> Result<FxHashMap<&'a Buffer, &'a Tensor>> {
    let mut holders: FxHashMap<&Buffer, &Tensor> = FxHashMap::default();
    for tensor in tensors
        .iter()
        .filter(|tensor| tensor.0.formula.is_some() || tensor.0.host.is_some())
    {
        for needed in tensor.0.inputs.iter().chain(&tensor.0.host) {
            if let Some(holder) = holders
                .get(needed.storage())
                .filter(|holder| holder.buffer() != needed.buffer())
            {
                let lost = error!(
                    Invalid,
                    "`{}` needs `{}`, which `{}` has overwritten",
                    tensor.name(),
                    needed.name(),
                    holder.name()
                );
                return Err(lost
                    .with_help("make the tensor that shares the buffer after every other reader"));
            }
        }
        tensor
            .0
            .host
            .iter()
            .try_for_each(|host| tensor.check_sharing(host))?;
        holders.insert(tensor.storage(), tensor);
    }
    Ok(holders)
}

/// The variables that the body uses and nothing defines, oldest first.
fn free_vars(func: &PrimFunc) -> Vec<Var> {
    let (mut used, mut defined) = (BTreeSet::new(), FxHashSet::from_iter(func.sizes.clone()));
    func.body.visit(|stmt| {
        stmt.for_each_expr(|expr| used.extend(expr.free_vars()));
        match stmt.kind() {
            StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => {
                defined.extend([var.clone()])
            }
            StmtKind::Block(block) => {
                defined.extend(block.axes.iter().map(|axis| axis.var.clone()))
            }
            _ => {}
        }
    });
    used.into_iter()
        .filter(|var| !defined.contains(var))
        .collect()
}
