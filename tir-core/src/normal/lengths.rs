//! Makes an index of a value from memory that gives an array its length, so that it is as good as a size.
//!
//! ```text
//! let n = lens[b] as i64;             #[index] let length = lens[b] as i64;
//! let mut t = alloc([n]);        =>   let n = length;
//!                                     let mut t = alloc([n]);
//! ```
//!
//! The old name stays data, so `indices.rs` takes the new one for it only where nothing wraps.

use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Scalar, Stmt, StmtKind, Var, VarKind};

/// Sums and products of a value up to this with sizes stay far from overflowing.
const LONGEST: i64 = 1 << 32;

pub(super) fn index_lengths(stmt: &Stmt, facts: &Analyzer) -> Stmt {
    let mut lengths = Vec::new();
    stmt.visit(|stmt| {
        if let StmtKind::Alloc(buffer) = stmt.kind() {
            lengths.extend(buffer.shape.iter().flat_map(|extent| extent.free_vars()));
        }
    });
    lengths.retain(|var| var.kind() == VarKind::Data && var.dtype() == Scalar::I64);
    if lengths.is_empty() {
        return stmt.clone();
    }
    stmt.replace(&mut |stmt| match stmt.kind() {
        StmtKind::Let(var, value) if lengths.contains(var) && value.reads_memory() => {
            let (bounds, length) = (facts.const_bounds(value), Var::index(var.name()));
            let is_modest =
                |end: Option<i64>| end.is_some_and(|it| it.abs_diff(0) <= LONGEST as u64);
            (is_modest(bounds.min) && is_modest(bounds.max)).then(|| {
                Stmt::seq([
                    Stmt::bind(length.clone(), value.clone()),
                    Stmt::bind(var.clone(), length.expr()),
                ])
            })
        }
        _ => None,
    })
}
