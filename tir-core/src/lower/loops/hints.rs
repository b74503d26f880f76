//! Annotations that ask for particular instructions. None of them changes a result.

use rustc_hash::FxHashSet;

use crate::ext::*;
use crate::ir::{
    Buffer, Builtin, Expr, ExprKind, Loop, LoopKind, PrimFunc, Scalar, Stmt, StmtKind, Store,
};
use crate::lower::fold;
use crate::updated;

/// On a loop: how many iterations ahead to prefetch what its body loads.
pub(super) const PREFETCH: &str = "tir.prefetch";

/// On a loop: its stores to outputs go around the caches.
const STREAM: &str = "tir.stream";

const CACHE_LINE_BYTES: i64 = 64;

/// Opens the blocks that stand for an instruction, and vectorises their outer loops.
pub(crate) fn apply_block_hints(func: &PrimFunc) -> PrimFunc {
    fn open(stmt: &Stmt) -> Stmt {
        let stmt = stmt.map_children(open);
        let Some(block) = stmt.as_block() else {
            return stmt;
        };
        match block.body.as_loop() {
            Some(lanes) if lanes.kind == LoopKind::Serial && !block.attrs.is_empty() => {
                lanes.with_kind(LoopKind::Vectorized).into()
            }
            _ => block.body.clone(),
        }
    }
    match func.root() {
        Some(root) => func.with_body(open(&root.body)),
        None => func.clone(),
    }
}

pub(crate) fn stream_stores(func: &PrimFunc) -> PrimFunc {
    let stream = &mut |stmt: &Stmt| {
        let store = stmt
            .as_store()
            .filter(|store| func.buffers().any(|output| *output == store.buffer))?;
        Some(Stmt::from(updated!(Store {
            streaming: true,
            ..store.clone()
        })))
    };
    func.with_body(func.body.replace(&mut |stmt| {
        let is_marked = stmt.as_loop()?.attrs.get(STREAM)?.as_int()? != 0;
        is_marked.then(|| stmt.replace(stream))
    }))
}

/// Runs on flat, unrolled code.
pub(crate) fn prefetch(func: &PrimFunc) -> PrimFunc {
    fn visit(stmt: &Stmt) -> Stmt {
        let stmt = stmt.map_children(visit);
        let marked = stmt
            .as_loop()
            .and_then(|inner| Some((inner, inner.attrs.get(PREFETCH)?.as_int()?)));
        match marked {
            Some((inner, distance)) => {
                let body = prefetches(inner, distance)
                    .into_iter()
                    .chain([inner.body.clone()]);
                inner.with_body(Stmt::seq(body)).into()
            }
            None => stmt,
        }
    }
    func.with_body(visit(&func.body))
}

/// One prefetch for each cache line that the iteration `distance` ahead starts to load from.
fn prefetches(inner: &Loop, distance: i64) -> Vec<Stmt> {
    let defined = inner.body.defined_vars();
    let local = inner.body.allocated_buffers();
    let (mut lines, mut stmts) = (
        FxHashSet::<(&Buffer, Option<Expr>, i64)>::default(),
        Vec::new(),
    );
    inner.body.visit_exprs(|expr| {
        let Some(load) = expr.as_load().filter(|load| !local.contains(&load.buffer)) else {
            return;
        };
        let first = match load.indices[0].kind() {
            ExprKind::Ramp(base, _) => base,
            _ => &load.indices[0],
        };
        // A prefetch may be out of bounds, but computing its address must not fail.
        let divides = first.any(|node| node.doubtful_divisor().is_some());
        if first.lanes() > 1 || divides || !first.uses_var(&inner.var) || first.uses_any(&defined) {
            return;
        }
        let (base, offset) = fold::split_constant(first);
        let line = offset.div_euclid(CACHE_LINE_BYTES / load.buffer.elem.bytes() as i64);
        if lines.insert((&load.buffer, base.cloned(), line)) {
            let ahead = load
                .buffer
                .address_of([first.substitute(&inner.var, &inner.var + distance)]);
            stmts.push(
                StmtKind::Eval(Expr::builtin(Builtin::Prefetch, [ahead], Scalar::Void)).into(),
            );
        }
    });
    stmts
}
