//! Sums and products of `f16` and `bf16` are taken in `f32` and rounded once, as the `half` crate's are.
//!
//! A generic function does not know whether that applies. It marks each such update with a cast
//! that does nothing, `s += cast::<T>(x)`, and binding `T` then widens the update or drops the mark.

use rustc_hash::FxHashMap;

use super::stage::{Loops, from_zero, length_of_loop, stage};
use crate::analysis::infer_regions;
use crate::ext::*;
use crate::ir::{
    AxisKind, BinaryOp, Block, Buffer, Expr, ExprKind, PrimFunc, Rewriter, Scalar, Scope, Stmt,
    StmtKind, Store, TypeBound,
};

/// `term` with the mark, if its type may turn out to be of half precision.
pub(super) fn marked(term: &Expr) -> Expr {
    match term.scalar() {
        Scalar::Param(_, TypeBound::Float | TypeBound::Numeric) if unmarked(term).is_none() => {
            Expr::new(ExprKind::Cast(term.clone()), term.dtype())
        }
        _ => term.clone(),
    }
}

/// What is under the mark, if `term` has one.
pub(super) fn unmarked(term: &Expr) -> Option<&Expr> {
    match (term.kind(), term.scalar()) {
        (ExprKind::Cast(inner), Scalar::Param(..)) if inner.dtype() == term.dtype() => Some(inner),
        _ => None,
    }
}

/// `func` with its marked updates fit for `types`, which are yet to replace its parameters.
pub(crate) fn settle_accumulators(func: &PrimFunc, types: &[Scalar]) -> PrimFunc {
    let mut settler = Settler {
        types,
        func,
        widened: FxHashMap::default(),
        temporaries: Vec::new(),
    };
    func.body.visit(|stmt| {
        if let Some(store) = stmt.as_store()
            && settler.is_half(store)
            && store.buffer.rank() == 0
            && store.buffer.scope == Scope::Local
        {
            let wide = store.buffer.with(|info| info.elem = Scalar::F32);
            settler.widened.insert(store.buffer.clone(), wide);
        }
    });
    let body = settler.stmt(&func.body);
    let Some(root) = body.as_block().filter(|_| !settler.temporaries.is_empty()) else {
        return func.with_body(body);
    };
    let mut root = root.clone();
    root.allocs.append(&mut settler.temporaries);
    func.with_body(root.into())
}

/// The operator and the term of a marked update.
fn marked_update(store: &Store) -> Option<(BinaryOp, &Expr, &Expr)> {
    match store.value.kind() {
        ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Mul), so_far, term)
            if let Some(inner) = unmarked(term)
                && so_far
                    .as_load()
                    .is_some_and(|load| load.buffer == store.buffer) =>
        {
            Some((*op, so_far, inner))
        }
        _ => None,
    }
}

struct Settler<'a> {
    types: &'a [Scalar],
    func: &'a PrimFunc,
    /// The `f32` variable that replaces each one that accumulates.
    widened: FxHashMap<Buffer, Buffer>,
    /// What the root block is to allocate.
    temporaries: Vec<Buffer>,
}

impl Settler<'_> {
    fn is_half(&self, store: &Store) -> bool {
        marked_update(store).is_some()
            && matches!(store.buffer.elem, Scalar::Param(at, _) if self.types.get(usize::from(at)).is_some_and(|ty| ty.is_half()))
    }

    /// Two stages in place of `nest`, if it is one that accumulates in a half-precision buffer.
    fn split_stage(&mut self, nest: &Stmt) -> Option<Stmt> {
        let (mut inner, mut depth) = (nest, 0);
        while let Some(outer) = inner.as_loop() {
            (inner, depth) = (&outer.body, depth + 1);
        }
        let block = inner.as_block().filter(|block| block.axes.len() == depth)?;
        let (start, update) = (block.init.as_ref()?.as_store()?, block.body.as_store()?);
        let (op, _, term) = marked_update(update)
            .filter(|_| self.is_half(update) && !self.widened.contains_key(&update.buffer))?;
        let axes = |kind| -> Loops {
            let axes = block.axes.iter().filter(|axis| axis.kind == kind);
            axes.map(|axis| axis.counter()).collect()
        };
        let (spatial, reduce) = (axes(AxisKind::Spatial), axes(AxisKind::Reduce));
        let name = wide_name(&block.name, op);
        let wide = Buffer::scratch(
            &name,
            Scalar::F32,
            spatial.iter().map(|(_, range)| length_of_loop(range)),
        );
        let at = from_zero(&spatial);
        let next = Expr::binary(op, wide.load(&at), self.expr(term).cast(Scalar::F32));
        let init = wide.store(&at, in_f32(&start.value));
        let rounded = update
            .buffer
            .store(&update.indices, wide.load(&at).cast(update.buffer.elem));
        let stages = [
            stage(&name, &spatial, &reduce, Some(init), wide.store(&at, next)),
            stage(&block.name, &spatial, &[], None, rounded),
        ];
        let is_known_at_entry = |dim: &Expr| {
            !dim.reads_memory()
                && dim
                    .free_vars()
                    .iter()
                    .all(|var| self.func.sizes.contains(var))
        };
        if self.func.root().is_some() && wide.shape.iter().all(is_known_at_entry) {
            self.temporaries.push(wide);
            return Some(Stmt::seq(stages));
        }
        Some(Stmt::seq(
            [StmtKind::Alloc(wide).into()].into_iter().chain(stages),
        ))
    }
}

/// The name of the stage that accumulates for the one called `name`.
pub fn wide_name(name: &str, op: BinaryOp) -> String {
    format!(
        "{name}_{}",
        if op == BinaryOp::Add {
            "sum"
        } else {
            "product"
        }
    )
}

fn in_f32(value: &Expr) -> Expr {
    let constant = value
        .as_float()
        .map(|value| Expr::float(value, Scalar::F32));
    let constant = constant.or(value.as_int().map(|value| Expr::int(value, Scalar::F32)));
    constant.unwrap_or_else(|| value.cast(Scalar::F32))
}

impl Rewriter for Settler<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr
            .as_load()
            .and_then(|load| self.widened.get(&load.buffer))
        {
            Some(wide) => wide.load([0; 0]).cast(expr.scalar()),
            None if self.widened.is_empty() => expr.clone(),
            None => self.walk_expr(expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if let Some(stages) = self.split_stage(stmt) {
            return stages;
        }
        let Some(store) = stmt.as_store() else {
            let stmt = self.walk_stmt(stmt);
            return match stmt.as_block() {
                Some(block) if !block.axes.is_empty() && !self.widened.is_empty() => {
                    let (reads, writes) = infer_regions(block);
                    Block {
                        reads,
                        writes,
                        ..block.clone()
                    }
                    .into()
                }
                _ => stmt,
            };
        };
        match (
            self.widened.get(&store.buffer).cloned(),
            marked_update(store),
        ) {
            (Some(wide), Some((op, _, term))) => {
                let next = Expr::binary(op, wide.load([0; 0]), self.expr(term).cast(Scalar::F32));
                wide.store([0; 0], next)
            }
            (Some(wide), None) => wide.store([0; 0], in_f32(&self.expr(&store.value))),
            (None, Some((op, so_far, term))) => {
                let value = Expr::binary(op, so_far.clone(), term.clone());
                self.walk_stmt(
                    &Store {
                        value,
                        ..store.clone()
                    }
                    .into(),
                )
            }
            (None, None) => self.walk_stmt(stmt),
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.widened.get(buffer).unwrap_or(buffer).clone()
    }
}
