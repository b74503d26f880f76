//! Small walks and edits that the GPU passes share.

use std::collections::BTreeSet;

use crate::Result;
pub(super) use crate::analysis::facts::{learn, map_children as map_within};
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

pub(super) fn call(builtin: Builtin, args: impl IntoIterator<Item = Arg>) -> Stmt {
    let call = Expr::call(
        Callee::Builtin(builtin),
        args.into_iter().collect(),
        Scalar::Void,
    );
    StmtKind::Eval(call).into()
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

/// The operation and its operands, if `stmt` calls a built-in one.
pub(crate) fn builtin(stmt: &Stmt) -> Option<(Builtin, &[Arg])> {
    let StmtKind::Eval(expr) = stmt.kind() else {
        return None;
    };
    match expr.kind() {
        ExprKind::Call(Call {
            callee: Callee::Builtin(builtin),
            args,
            ..
        }) => Some((*builtin, args)),
        _ => None,
    }
}

pub(super) fn buffers_of(args: &[Arg]) -> impl Iterator<Item = &Buffer> {
    args.iter().filter_map(|arg| match arg {
        Arg::Buffer(region) => Some(&region.buffer),
        _ => None,
    })
}

/// What this statement itself writes. A GPU operation writes its first operand.
pub(super) fn target(stmt: &Stmt) -> Option<&Buffer> {
    let stored = stmt.as_store().map(|store| &store.buffer);
    stored.or_else(|| buffers_of(builtin(stmt)?.1).next())
}

/// The buffers that `pick` finds in the statements inside `stmt`.
fn collect<'a>(stmt: &'a Stmt, pick: impl Fn(&'a Stmt) -> Option<&'a Buffer>) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| found.extend(pick(inner).cloned()));
    found
}

pub(super) fn written(stmt: &Stmt) -> BTreeSet<Buffer> {
    collect(stmt, target)
}

pub(super) fn allocated(stmt: &Stmt) -> BTreeSet<Buffer> {
    collect(stmt, |inner| match inner.kind() {
        StmtKind::Alloc(buffer) => Some(buffer),
        _ => None,
    })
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
    stmt.visit(|inner| found.extend(buffers_of(builtin(inner).map_or(&[], |it| it.1)).cloned()));
    found
}

/// The shared buffers that products by four warps read.
pub(super) fn group_operands(stmt: &Stmt) -> BTreeSet<Buffer> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| {
        if let Some((Builtin::GroupMma, args)) = builtin(inner) {
            found.extend(buffers_of(args).skip(1).cloned());
        }
    });
    found
}

/// The variables that `stmt` defines.
pub(super) fn defined(stmt: &Stmt) -> BTreeSet<Var> {
    let mut found = BTreeSet::new();
    stmt.visit(|inner| match inner.kind() {
        StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => _ = found.insert(var.clone()),
        _ => {}
    });
    found
}

/// The variables and the buffers that `stmt` uses and does not define, oldest first.
pub(crate) fn free_names(stmt: &Stmt) -> (Vec<Var>, Vec<Buffer>) {
    let mut vars = BTreeSet::new();
    stmt.visit(|inner| inner.for_each_expr(|expr| vars.extend(expr.free_vars())));
    let buffers = &(&read(stmt) | &written(stmt)) - &allocated(stmt);
    (
        (&vars - &defined(stmt)).into_iter().collect(),
        buffers.into_iter().collect(),
    )
}

/// [`map_within`] for a rewrite that may fail.
pub(super) fn try_map_within(
    stmt: &Stmt,
    analyzer: &mut Analyzer,
    rewrite: &mut dyn FnMut(&Stmt, &mut Analyzer) -> Result<Stmt>,
) -> Result<Stmt> {
    let mut failure = None;
    let mapped = map_within(stmt, analyzer, &mut |child, analyzer| {
        let rewritten = failure.is_none().then(|| rewrite(child, analyzer));
        let rewritten = rewritten.and_then(|it| it.map_err(|error| failure = Some(error)).ok());
        rewritten.unwrap_or_else(|| child.clone())
    });
    failure.map_or(Ok(mapped), Err)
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
    struct Reindex<'a> {
        old: &'a Buffer,
        new: &'a Buffer,
        indices: &'a dyn Fn(Vec<Expr>) -> Vec<Expr>,
    }
    impl Rewriter for Reindex<'_> {
        fn expr(&mut self, expr: &Expr) -> Expr {
            match expr.as_load() {
                Some(load) if load.buffer == *self.old => {
                    self.new.load((self.indices)(self.exprs(&load.indices)))
                }
                _ if expr.uses_buffer(self.old) => self.walk_expr(expr),
                _ => expr.clone(),
            }
        }

        fn stmt(&mut self, stmt: &Stmt) -> Stmt {
            match stmt.as_store() {
                Some(store) if store.buffer == *self.old => {
                    let indices = (self.indices)(self.exprs(&store.indices));
                    self.new.store(indices, self.expr(&store.value))
                }
                _ => self.walk_stmt(stmt),
            }
        }

        fn region(&mut self, region: &Region) -> Region {
            if region.buffer != *self.old {
                return region.clone();
            }
            let start = (self.indices)(region.ranges.iter().map(|it| it.min.clone()).collect());
            let mut ranges: Vec<_> = start.into_iter().map(Range::point).collect();
            for (new, old) in ranges.iter_mut().rev().zip(region.ranges.iter().rev()) {
                new.extent = old.extent.clone();
            }
            Region {
                buffer: self.new.clone(),
                ranges,
            }
        }

        fn buffer(&mut self, buffer: &Buffer) -> Buffer {
            if buffer == self.old { self.new } else { buffer }.clone()
        }
    }
    Reindex { old, new, indices }.stmt(stmt)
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
