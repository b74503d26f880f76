//! Finds the temporaries whose first zeros are never seen, since writes cover every read.
//!
//! The proof is easiest on the program as it is written. Schedules keep it true, and may then treat
//! such a temporary as holding nothing at first.
//!
//! ```text
//! let mut t = alloc(…);  t[i] = a[i];  … t[i] …    needs no zeros
//! let mut t = alloc(…);  t[at[i]] += 1;            keeps them
//! ```

use std::cell::LazyCell;

use super::{Accesses, Part};
use crate::ext::*;
use crate::ir::{Buffer, ExprKind, PrimFunc, Rewriter, StmtKind, Substitution};

/// `func`, with those temporaries no longer marked as needing zeros.
pub fn without_unseen_zeros(func: &PrimFunc) -> PrimFunc {
    let mut zeroed: Vec<&Buffer> = Vec::new();
    func.body.visit(|stmt| match stmt.kind() {
        StmtKind::Alloc(buffer) => zeroed.push(buffer),
        StmtKind::Block(block) => zeroed.extend(&block.allocs),
        _ => {}
    });
    // The layout of a replacement must not name a buffer that is replaced too.
    zeroed.retain(|buffer| buffer.zeroed && !buffer.layout_exprs().any(|it| it.reads_memory()));
    if zeroed.is_empty() {
        return func.clone();
    }
    // A handle can reach between the elements.
    func.body.visit_exprs(|expr| {
        if let ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) = expr.kind()
            && (!buffer.strides.is_empty() || buffer.offset.is_some())
        {
            zeroed.retain(|other| *other != buffer);
        }
    });
    let (accesses, mut replacements) = (LazyCell::new(|| Accesses::of(func)), Substitution::new());
    for buffer in zeroed {
        if (accesses.check_written_before_read(buffer, Part::All)).is_ok() {
            replacements.set_buffer(buffer, buffer.without_zeros());
        }
    }
    func.with_body(replacements.stmt(&func.body))
}
