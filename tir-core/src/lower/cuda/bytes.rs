//! Sums of products of bytes, four at a time.
//!
//! ```text
//! for j in 0..32 { s += a[j] as i32 * b[j] as i32; }
//!   =>  for j in 0..8 { s += dot_bytes(a[4 * j..] as a word, b[4 * j..] as a word); }
//! ```

use super::tree::*;
use crate::analysis::{Combiner, Update};
use crate::ir::*;
use crate::span::Span;

const BYTES: i64 = 4;

pub(super) fn use_dot_products(stmt: &Stmt) -> Stmt {
    let packed = stmt.as_loop().and_then(in_words);
    packed.unwrap_or_else(|| stmt.map_children(use_dot_products))
}

/// The narrowest type of byte that holds the integer `value`.
pub(super) fn byte_type(value: &Expr) -> Option<Scalar> {
    let span = Span::by_types(value)?;
    [Scalar::I8, Scalar::U8]
        .into_iter()
        .find(|it| span.fits(*it))
}

fn in_words(nest: &Loop) -> Option<Stmt> {
    let trips =
        (nest.range.extent.as_int()).filter(|it| it % BYTES == 0 && bound_axis(nest).is_none())?;
    let (last, lets) = nest.body.as_slice().split_last()?;
    let store = last.as_store().filter(|it| it.buffer.elem == Scalar::I32)?;
    let mut term = Update::of(store).filter(|it| it.op == Combiner::Sum)?.term;
    for definition in lets.iter().rev() {
        let StmtKind::Let(var, value) = definition.kind() else {
            return None;
        };
        let is_data = var.kind() == VarKind::Data && !value.uses_buffer(&store.buffer);
        (is_data && store.indices.iter().all(|it| !it.uses_var(var))).then_some(())?;
        term = term.substitute(var, value);
        Span::by_types(&term)?;
    }
    (!store.indices.iter().any(|it| it.uses_var(&nest.var))).then_some(())?;
    let word = nest.var.renamed(nest.var.name());
    let pack = |factor: &Expr| {
        let ty = byte_type(factor)?;
        let bytes = (0..BYTES).map(|at| {
            let own = factor.substitute(&nest.var, &nest.range.min + &word * BYTES + at);
            own.cast(Scalar::U8).cast(Scalar::U32) << (8 * at)
        });
        let all = bytes.reduce(|all, byte| all | byte)?;
        Some(Arg::Value(all.cast(if ty.is_signed() {
            Scalar::I32
        } else {
            Scalar::U32
        })))
    };
    let (mut total, mut pending) = (store.buffer.load(&store.indices), vec![&term]);
    while let Some(next) = pending.pop() {
        match next.kind() {
            ExprKind::Binary(BinaryOp::Add, a, b) => pending.extend([a, b]),
            ExprKind::Binary(BinaryOp::Mul, a, b) => {
                let args = vec![pack(a)?, pack(b)?];
                total = total + Expr::call(Callee::Gpu(GpuOp::DotBytes), args, Scalar::I32);
            }
            _ => return None,
        }
    }
    let body = store.buffer.store(&store.indices, total);
    let kind = match nest.kind {
        LoopKind::Vectorized => LoopKind::Unrolled,
        kind => kind,
    };
    Some(counted(&word, trips / BYTES, kind, body))
}
