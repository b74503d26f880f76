//! Small walks and edits that the GPU passes share.

use std::collections::BTreeSet;

use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;

pub(super) fn bound_axis(nest: &Loop) -> Option<ThreadAxis> {
    match nest.kind {
        LoopKind::Bound(axis) => Some(axis),
        _ => None,
    }
}

/// Whether `stmt` is or holds a loop that is bound to an axis that passes `test`.
pub(super) fn any_loop(stmt: &Stmt, test: impl Fn(ThreadAxis) -> bool) -> bool {
    stmt.any(|inner| inner.as_loop().and_then(bound_axis).is_some_and(&test))
}

pub(super) fn is_shared(buffer: &Buffer) -> bool {
    matches!(buffer.scope, Scope::Shared | Scope::SharedDyn)
}

pub(super) fn alloc(buffer: &Buffer) -> Stmt {
    StmtKind::Alloc(buffer.clone()).into()
}

/// A new buffer for one thread.
pub(super) fn registers(name: impl Into<String>, elem: Scalar, shape: &[i64]) -> Buffer {
    Buffer::new(name, elem, shape.iter().copied()).with(|info| info.scope = Scope::Local)
}

/// `for var in 0..extent`, of the given kind.
pub(super) fn counted(var: &Var, extent: impl Into<Expr>, kind: LoopKind, body: Stmt) -> Stmt {
    Loop::new(var.clone(), Range::up_to(extent), body)
        .with_kind(kind)
        .into()
}

/// `body` under `conditions`, if there are any.
pub(super) fn guarded(conditions: Vec<Expr>, body: Stmt) -> Stmt {
    if conditions.is_empty() {
        body
    } else {
        Stmt::when(Expr::all(conditions), body)
    }
}

pub(super) fn call(op: GpuOp, args: impl IntoIterator<Item = Arg>) -> Stmt {
    let call = Expr::call(Callee::Gpu(op), args.into_iter().collect(), Scalar::Void);
    StmtKind::Eval(call).into()
}

pub(super) fn barrier() -> Stmt {
    StmtKind::Eval(Expr::builtin(Builtin::Barrier, [], Scalar::Void)).into()
}

/// The operators that an operation names by position.
pub(crate) const OPERATORS: &[BinaryOp] = BinaryOp::ALL;

pub(super) fn operator(op: BinaryOp) -> Arg {
    constant(OPERATORS.iter().take_while(|it| **it != op).count() as i64)
}

/// [`GpuOp::ShuffleXor`].
pub(super) fn shuffled(value: &Expr, distance: impl Into<Expr>, lanes: i64) -> Expr {
    let args = [value.clone(), distance.into(), lanes.into()].map(Arg::Value);
    Expr::call(Callee::Gpu(GpuOp::ShuffleXor), args.into(), value.dtype())
}

pub(super) fn constant(value: i64) -> Arg {
    Arg::Value(value.into())
}

/// `length` elements along the last dimension, from `start`.
pub(super) fn run(buffer: &Buffer, start: Vec<Expr>, length: i64) -> Arg {
    let mut ranges: Vec<_> = start.into_iter().map(Range::point).collect();
    if let Some(last) = ranges.last_mut() {
        last.extent = length.into();
    }
    Arg::Buffer(Region {
        buffer: buffer.clone(),
        ranges,
    })
}

/// The operation and its operands, if `stmt` is one of a GPU's.
pub(crate) fn gpu_op(stmt: &Stmt) -> Option<(GpuOp, &[Arg])> {
    let call = stmt.as_call()?;
    match call.callee {
        Callee::Gpu(op) => Some((op, &call.args)),
        _ => None,
    }
}

pub(super) fn buffers_of(args: &[Arg]) -> impl Iterator<Item = &Buffer> {
    args.iter().filter_map(|arg| Some(&arg.as_region()?.buffer))
}

/// What this statement itself writes. A GPU operation writes its first operand.
pub(super) fn target(stmt: &Stmt) -> Option<&Buffer> {
    let stored = stmt.as_store().map(|store| &store.buffer);
    stored.or_else(|| buffers_of(gpu_op(stmt)?.1).next())
}

pub(super) fn written(stmt: &Stmt) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| found.extend(target(inner).cloned()));
    found
}

/// The buffers that expressions inside `stmt` read or pass to an operation.
pub(super) fn read(stmt: &Stmt) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit_exprs(|expr| {
        expr.kind()
            .for_each_buffer(|buffer| _ = found.insert(buffer.clone()))
    });
    found
}

/// The buffers that GPU operations inside `stmt` take.
pub(super) fn passed(stmt: &Stmt) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| found.extend(buffers_of(gpu_op(inner).map_or(&[], |it| it.1)).cloned()));
    found
}

/// The shared buffers that products by four warps read.
pub(super) fn group_operands(stmt: &Stmt) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| {
        if let Some((GpuOp::GroupMma, args)) = gpu_op(inner) {
            found.extend(buffers_of(args).skip(1).cloned());
        }
    });
    found
}

/// The variables and the buffers that `stmt` uses and does not define, oldest first.
pub(crate) fn free_names(stmt: &Stmt) -> (Vec<Var>, Vec<Buffer>) {
    let mut vars = BTreeSet::new();
    stmt.visit(|inner| inner.for_each_expr(|expr| vars.extend(expr.free_vars())));
    let buffers = &(&read(stmt) | &written(stmt)) - &stmt.allocated_buffers();
    let defined = stmt.defined_vars();
    vars.retain(|var| !defined.contains(var));
    (Vec::from_iter(vars), Vec::from_iter(buffers))
}

pub(super) fn without_blocks(stmt: &Stmt) -> Stmt {
    match stmt.as_block() {
        Some(block) => without_blocks(&block.body),
        None => stmt.map_children(without_blocks),
    }
}

/// Replaces `old` by `new`, and the indices of each access by what `indices` makes of them.
pub(super) fn reindex(
    stmt: &Stmt,
    old: &Buffer,
    new: &Buffer,
    indices: &dyn Fn(Vec<Expr>) -> Vec<Expr>,
) -> Stmt {
    Reindex { old, new, indices }.rewriter().stmt(stmt)
}

struct Reindex<'a> {
    old: &'a Buffer,
    new: &'a Buffer,
    indices: &'a dyn Fn(Vec<Expr>) -> Vec<Expr>,
}

impl Redirect for Reindex<'_> {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        Some((self.whole(buffer)?, (self.indices)(indices.to_vec())))
    }

    fn whole(&self, buffer: &Buffer) -> Option<Buffer> {
        (buffer == self.old).then(|| self.new.clone())
    }
}

/// `copies` of `buffer`, along a new first dimension.
pub(super) fn stacked(buffer: &Buffer, copies: &Expr) -> Buffer {
    buffer.with(|info| {
        if let Some(stride) = info.strides.first() {
            let stride = Analyzer::new().simplify_index(&(stride * &info.shape[0]));
            info.strides.insert(0, stride);
        }
        info.shape.insert(0, copies.clone());
    })
}

/// Makes the accesses to `old` use the copy `which` of its [`stacked`] form.
pub(super) fn use_copy(stmt: &Stmt, old: &Buffer, stacked: &Buffer, which: &Expr) -> Stmt {
    reindex(stmt, old, stacked, &|indices| {
        [vec![which.clone()], indices].concat()
    })
}

/// `stmt` as if its buffers came from outside, so that an analysis sees one copy of each.
pub(super) fn without_allocs(stmt: &Stmt) -> Stmt {
    match stmt.kind() {
        StmtKind::Alloc(_) => Stmt::empty(),
        _ => stmt.map_children(without_allocs),
    }
}
