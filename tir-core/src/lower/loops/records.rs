//! Branches around the update of a long scalar `argmax`, which few candidates make.
//!
//! ```text
//! let wins = x > best || …;         =>   if x >= best {
//! at = if wins { i } else { at };            let wins = …; at = …; best = …;
//! best = if wins { x } else { best };    }
//! ```
//!
//! Of `n` candidates in no special order, about `ln n` set a record. So the branch is predicted, where each
//! choice would wait for the one before. A candidate that is worse, or NaN, changes nothing.

use crate::analysis::Selection;
use crate::cost::{Guesses, Table};
use crate::ir::{LoopKind, PrimFunc, Stmt, StmtKind};

pub(crate) fn branch_on_records(func: &PrimFunc) -> PrimFunc {
    func.with_body(visit(&func.body, &mut Guesses::of(func)))
}

fn visit(stmt: &Stmt, guesses: &mut Guesses) -> Stmt {
    match stmt.kind() {
        StmtKind::For(inner) if inner.kind == LoopKind::Vectorized => stmt.clone(),
        StmtKind::For(inner) => {
            let is_long = guesses.enter(&inner.var, &inner.range) >= Table::LONG_SELECTION;
            match is_long.then(|| with_branch(&inner.body)).flatten() {
                Some(body) => inner.with_body(body).into(),
                None => stmt.map_children(|body| visit(body, guesses)),
            }
        }
        _ => stmt.map_children(|child| visit(child, guesses)),
    }
}

fn with_branch(body: &Stmt) -> Option<Stmt> {
    let (before, update) = body.as_slice().split_last_chunk::<3>()?;
    let update =
        matches!(update[0].kind(), StmtKind::Let(..)).then(|| Stmt::seq(update.clone()))?;
    let Selection {
        best,
        value,
        is_max,
        skips_nan,
        ..
    } = Selection::of_one_step(&update)?;
    let record = best.buffer.load(&best.indices);
    let may_win = if is_max {
        value.ge(record)
    } else {
        value.le(record)
    };
    // Any check of the candidate lies before it, so it can be computed again.
    (skips_nan && value.lanes() == 1)
        .then(|| Stmt::seq(before.iter().cloned().chain([Stmt::when(may_win, update)])))
}
