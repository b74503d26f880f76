//! The part of a loop's body that gives some of its stores, to be run ahead of the whole.
//!
//! ```text
//! let v = x[i]; if v > 0 { out[k] = v; k += 1; }   =>   let v = x[i]; if v > 0 { k += 1; }
//! ```

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::sweep::{is_loop, loads_of, only_checks, written_outside};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;
use crate::lower::safety::with_checks;

/// What `body` does to the `wanted` buffers, with those of its checks that can come along. It must not depend on the
/// `unstable` ones, nor on anything else that the body has written by then.
pub(super) fn slice(
    body: &Stmt,
    wanted: &BTreeSet<Buffer>,
    unstable: &BTreeSet<Buffer>,
    facts: &Analyzer,
) -> Option<Stmt> {
    let with = |checks: &[Stmt]| {
        sliced(body, wanted, unstable, &|check| {
            checks.iter().any(|it| it.same(check))
        })
    };
    let (bare, mut checks) = (with(&[])?, Vec::new());
    body.visit(|stmt| {
        checks.extend(matches!(stmt.kind(), StmtKind::Assert(_)).then(|| stmt.clone()))
    });
    let looks_at_no_more = |checked: &Stmt| {
        (wanted.iter()).all(|it| loads_of(checked, it).len() == loads_of(&bare, it).len())
    };
    if let Some(checked) = with(&checks).filter(looks_at_no_more) {
        return Some(checked.duplicate());
    }
    checks.retain(|it| with(std::slice::from_ref(it)).is_some_and(|it| looks_at_no_more(&it)));
    // What is left may have been proved from a check that is not.
    Some(with_checks(&with(&checks)?, &mut facts.clone()).duplicate())
}

/// The same with all the checks, for a slice that takes the place of `body`.
pub(super) fn checked_slice(
    body: &Stmt,
    wanted: &BTreeSet<Buffer>,
    unstable: &BTreeSet<Buffer>,
) -> Option<Stmt> {
    Some(sliced(body, wanted, unstable, &|_| true)?.duplicate())
}

fn sliced(
    body: &Stmt,
    wanted: &BTreeSet<Buffer>,
    unstable: &BTreeSet<Buffer>,
    keeps_check: &dyn Fn(&Stmt) -> bool,
) -> Option<Stmt> {
    let slicer = Slicer {
        own: body.allocated_buffers(),
        buffers: wanted.clone(),
        vars: FxHashSet::default(),
        keeps_check,
    };
    let sliced = slicer.settle(body);
    let used = &read(&sliced) & &(&written_outside(body) - wanted);
    (used.is_disjoint(unstable) && used.iter().all(|it| is_read_first(body, it))).then_some(sliced)
}

/// Whether no read of `buffer` in `body` can come after a write.
fn is_read_first(body: &Stmt, buffer: &Buffer) -> bool {
    let (mut is_written, mut is_first) = (false, true);
    body.visit(|stmt| {
        let repeats = is_loop(stmt) && written(stmt).contains(buffer);
        is_first &= !(repeats && read(stmt).contains(buffer));
        stmt.for_each_expr(|expr| is_first &= !(is_written && expr.uses_buffer(buffer)));
        is_written |= stmt.stores_to(buffer);
    });
    is_first
}

struct Slicer<'a> {
    own: BTreeSet<Buffer>,
    /// What is needed.
    buffers: BTreeSet<Buffer>,
    vars: FxHashSet<Var>,
    keeps_check: &'a dyn Fn(&Stmt) -> bool,
}

impl Slicer<'_> {
    /// A loop may need what a later statement in it makes, so this goes on until nothing is added.
    fn settle(mut self, body: &Stmt) -> Stmt {
        loop {
            let before = (self.buffers.len(), self.vars.len());
            let sliced = self.stmt(body);
            if before == (self.buffers.len(), self.vars.len()) {
                return sliced;
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let kept = match stmt.kind() {
            StmtKind::Seq(stmts) => {
                let backwards = Vec::from_iter(stmts.iter().rev().map(|it| self.stmt(it)));
                return Stmt::seq(backwards.into_iter().rev());
            }
            StmtKind::Let(var, _) => self.vars.contains(var).then(|| stmt.clone()),
            StmtKind::Alloc(buffer) | StmtKind::Store(Store { buffer, .. }) => {
                self.buffers.contains(buffer).then(|| stmt.clone())
            }
            StmtKind::Assert(_) => (self.keeps_check)(stmt).then(|| stmt.clone()),
            _ => {
                let inside = stmt.map_children(|child| self.stmt(child));
                (!written(&inside).is_empty() || only_checks(&inside)).then_some(inside)
            }
        };
        let Some(kept) = kept else {
            return Stmt::empty();
        };
        kept.for_each_expr(|expr| {
            self.vars.extend(expr.free_vars());
            let used = self.own.iter().filter(|it| expr.uses_buffer(it));
            self.buffers.extend(used.cloned());
        });
        kept
    }
}
