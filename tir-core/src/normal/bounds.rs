//! Asserts on entry that the last step of the first stage is in bounds, where that shows that all of them are.
//!
//! ```text
//! let t = compute([n], |i| x[i] * 2.0);   =>   assert!(n <= 0 || n - 1 < N);
//!                                              let t = compute([n], |i| x[i] * 2.0);
//! ```
//!
//! A schedule may then copy or skip those elements, in any stage. The assertion fails only where that very
//! read would have, with its message, and nothing that the caller can see has been written before either.

use super::effects::cannot_fail;
use super::exact::is_small;
use crate::analysis::{Access, Accesses};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::in_bounds;
use crate::ir::{Assert, Expr, PrimFunc, Rewriter, Stmt, StmtKind, Substitution};

pub(super) fn assert_first_bounds(func: &PrimFunc) -> Option<PrimFunc> {
    let root = func.root().filter(|root| root.is_bare_root())?;
    let stmts = root.body.as_slice();
    let at = (stmts.iter()).position(|stmt| !matches!(stmt.kind(), StmtKind::Assert(_)))?;
    let nest = &stmts[at];
    let store = nest
        .nested_loops()
        .last()?
        .body
        .as_block()?
        .body
        .as_store()?;
    if !root.allocs.contains(&store.buffer) {
        return None;
    }
    let (mut facts, mut checks) = (Analyzer::for_func(func), Vec::new());
    for read in Accesses::under(nest, &facts).iter() {
        if !read.exact || read.in_init || func.buffers().all(|param| *param != read.buffer) {
            continue;
        }
        for dim in 0..read.region.len() {
            if let Some(check) = check_of_last_step(read, dim, &facts) {
                facts.assume(&check.cond);
                checks.push(Stmt::from(check).at_line(nest.line()));
            }
        }
    }
    if checks.is_empty() {
        return None;
    }
    let body = Stmt::seq([&stmts[..at], &checks, &stmts[at..]].concat());
    Some(func.with_body(root.with(|root| root.body = body).into()))
}

/// An assertion that proves an index of `read`, if it needs one.
fn check_of_last_step(read: &Access, dim: usize, facts: &Analyzer) -> Option<Assert> {
    let (index, extent) = (&read.region[dim].min, &read.buffer.shape[dim]);
    let is_proved = |facts: &Analyzer| {
        let mut inside = facts.with_ranges(&read.loops);
        inside.assume_all(&read.guards);
        inside.can_prove_lt(index, extent)
    };
    let is_plain = |it: &Expr| it.is_index() && is_small(it) && cannot_fail(it);
    if !is_plain(index) || !is_plain(extent) || is_proved(facts) {
        return None;
    }
    let (mut last, mut skipped) = (Substitution::new(), Vec::new());
    for (var, range) in &read.loops {
        let range =
            Some(last.range(range)).filter(|it| is_plain(&it.min) && is_plain(&it.extent))?;
        skipped.push(range.extent.le(0));
        last.set_var(var, range.end() - 1);
    }
    let is_simple = |guard: &Expr| cannot_fail(guard) && guard.nodes() <= 32;
    read.guards.iter().all(is_simple).then_some(())?;
    skipped.extend(read.guards.iter().map(|guard| !last.expr(guard)));
    skipped.retain(|test| !facts.can_prove(&!test));
    let index = facts.simplify_index(&last.expr(index));
    let cond = (skipped.into_iter()).rfold(index.lt(extent), |rest, test| test.or(rest));

    // A call that must fail is for lowering to report.
    let mut assuming = facts.clone();
    assuming.assume(&cond);
    (!facts.can_prove(&index.ge(extent)) && is_proved(&assuming)).then(|| {
        let Assert {
            message, values, ..
        } = in_bounds(&read.buffer, dim, &index);
        Assert::new(cond, message, values)
    })
}
