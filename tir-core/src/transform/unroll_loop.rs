//! `UnrollLoop`.
//!
//! ```text
//! for i in unroll(0..2) { b[i] = a[i]; }   =>   b[0] = a[0]; b[1] = a[1];
//! ```
//!
//! The copies run in the loop's order, so no dependence matters. Each defines variables of its own, and
//! a start that reads memory is not copied, since the body might change it.

use crate::arith::plus;
use crate::ext::*;
use crate::ir::{LoopKind, PrimFunc, Rewriter, Stmt, Substitution};
use crate::limits::{CODE_NODES, UNROLLED_COPIES};
use crate::{Result, error};

/// Replaces each `unroll` loop of a constant extent by that many copies of its body.
///
/// A loop of any other extent stays, and runs serially. More copies of one statement than
/// [`UNROLLED_COPIES`] are refused.
pub fn unroll_loop(func: &PrimFunc) -> Result<PrimFunc> {
    Ok(func.with_body(unroll(&func.body, 1)?))
}

/// `copies` is how many times the loops around `stmt` will repeat it.
fn unroll(stmt: &Stmt, copies: usize) -> Result<Stmt> {
    let marked = stmt
        .as_loop()
        .filter(|inner| inner.kind == LoopKind::Unrolled && !inner.range.min.reads_memory());
    // An empty loop stays too, since it still runs the `init` of a reduction.
    let Some((inner, extent @ 1..)) =
        marked.and_then(|inner| Some((inner, inner.range.extent.as_int()?)))
    else {
        return stmt.try_map_children(|child| unroll(child, copies));
    };
    let refuse = |limit: usize, what: &str| {
        error!(
            Limit,
            "cannot unroll loop `{}`: that makes more than {limit} {what}", inner.var
        )
        .with_help("split the loop, and unroll only the inner part")
    };
    let copies = copies.saturating_mul(extent as usize);
    if copies > UNROLLED_COPIES {
        return Err(refuse(UNROLLED_COPIES, "copies of a statement"));
    }
    let body = unroll(&inner.body, copies)?;
    if body.nodes().saturating_mul(copies) > CODE_NODES {
        return Err(refuse(CODE_NODES, "nodes"));
    }
    let copy = |step| {
        let value = plus(&inner.range.min, &inner.var.expr().like(step));
        Substitution::fresh().set_var(&inner.var, value).stmt(&body)
    };
    Ok(Stmt::seq((0..extent).map(copy)))
}
