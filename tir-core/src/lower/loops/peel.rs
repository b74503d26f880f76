//! Writes out the first or the last iteration of a loop that asks for it.
//!
//! ```text
//! #[attr("tir.peel" = [1, 1])] for t in 0..5 { a(t) }   =>   a(0); for t in 1..4 { a(t) } a(4)
//! ```
//!
//! The guards of a tile at a border are then constants, and those of the other tiles are proved.

use super::unroll::iteration;
use crate::ir::{Attr, Loop, LoopKind, PrimFunc, Range, Stmt};
use crate::stack::with_stack;

/// On a serial loop of constant bounds: whether to write out its first iteration, and whether its last.
const PEEL: &str = "tir.peel";

pub(crate) fn peel_ends(func: &PrimFunc) -> PrimFunc {
    fn peel(stmt: &Stmt) -> Stmt {
        let peeled = stmt.as_loop().and_then(peeled);
        peeled.unwrap_or_else(|| with_stack(|| stmt.map_children(peel)))
    }
    func.with_body(peel(&func.body))
}

fn peeled(outer: &Loop) -> Option<Stmt> {
    let [first, last] = outer.attrs.get(PEEL).and_then(Attr::as_list)? else {
        return None;
    };
    let (start, count) = (outer.range.min.as_int()?, outer.range.extent.as_int()?);
    let end = start.checked_add(count)?;
    if outer.kind != LoopKind::Serial || count < 2 {
        return None;
    }
    let [first, last] = [first, last].map(|it| i64::from(it.as_int() == Some(1)));
    let alone = |at: i64| iteration(&outer.body, &outer.var, &at.into());
    let mut rest = outer.clone();
    rest.range = Range::new(start + first, count - first - last);
    let parts = [
        (first == 1).then(|| alone(start)),
        (count > first + last).then(|| rest.into()),
        (last == 1).then(|| alone(end - 1)),
    ];
    Some(Stmt::seq(parts.into_iter().flatten()))
}
