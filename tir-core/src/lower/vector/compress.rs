//! Packing the chosen lanes of a register, which some machines have one instruction for.
//!
//! ```text
//! for l in 0..16 { packed[n] = v[l]; n += takes[l]; }
//!   =>  packed[0..16] = compress(v[0..16], takes[0..16] != 0);  n += the sum of takes[0..16];
//! ```
//!
//! Only a loop that lowering has made itself is taken. Its count starts at zero, each of `takes` is one or
//! zero, and nothing reads `packed` past the count.

use crate::ir::{Arg, BinaryOp, Buffer, Callee, Expr, ExprKind, Loop, Stmt};

/// The annotation of such a loop.
pub(crate) const PACKS: &str = "tir.packs";

pub(super) fn of(inner: &Loop) -> Option<Stmt> {
    inner.attrs.get(PACKS)?;
    let lanes = u16::try_from(inner.range.extent.as_int()?).ok()?;
    let all = || [Expr::ramp(0.into(), 1.into(), lanes)];
    let whole = |element: &Expr| element.as_load().map(|it| Buffer::load(&it.buffer, all()));
    let [_, copies @ .., count] = inner.body.as_slice() else {
        return None;
    };
    let count = count.as_store()?;
    let ExprKind::Binary(BinaryOp::Add, so_far, takes) = count.value.kind() else {
        return None;
    };
    let takes = whole(takes)?;
    let compress = |copy: &Stmt| {
        let values = whole(&copy.as_store()?.value)?;
        let args = [values.clone(), takes.not_equals(0)].map(Arg::Value);
        let packed = Expr::call(Callee::Compress, args.into(), values.dtype());
        Some(copy.as_store()?.buffer.store(all(), packed))
    };
    let mut stmts: Vec<Stmt> = copies.iter().map(compress).collect::<Option<_>>()?;
    let counted = so_far + Expr::reduce(BinaryOp::Add, takes);
    stmts.push(count.buffer.store(&count.indices, counted));
    Some(Stmt::seq(stmts))
}
