//! Computes after a loop the value that its last iteration leaves in a scalar.
//!
//! ```text
//! for i in 0..n { let v = q[i] + 1.0;  p[i] = v;  t = v; }
//!     =>   for i in 0..n { let v = q[i] + 1.0;  p[i] = v; }   if n > 0 { t = q[n - 1] + 1.0; }
//! ```
//!
//! The iterations then no longer write one place. Sound when the loop does nothing else with the scalar,
//! and writes nothing that the value reads. The loop still computes whatever could fail.

use rustc_hash::FxHashMap;

use super::effects::{
    Changes, cannot_fail, for_each_access, may_step_reduction, passed_buffers, pinned,
    rewrite_loops,
};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Loop, Stmt, Store, Var, holds_return};
use crate::updated;

pub(super) fn sink_last_values(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let is_candidate = |inner: &Loop| {
        inner
            .body
            .as_slice()
            .iter()
            .any(|it| overwrite(it).is_some())
    };
    rewrite_loops(stmt, facts, &is_candidate, &mut |stmt, old, _| {
        sunk(stmt, old)
    })
}

/// The store, if `stmt` gives a scalar a value that does not depend on its old one.
fn overwrite(stmt: &Stmt) -> Option<&Store> {
    (stmt.as_store()).filter(|it| it.buffer.rank() == 0 && !it.value.uses_buffer(&it.buffer))
}

fn sunk(stmt: &Stmt, old: &Loop) -> Option<Stmt> {
    if holds_return(stmt) || may_step_reduction(&old.body) {
        return None;
    }
    let (changes, declared) = (Changes::of(stmt), stmt.allocated_buffers());
    let mut accesses = FxHashMap::<_, usize>::default();
    for_each_access(stmt, |buffer, _| *accesses.entry(buffer).or_default() += 1);
    let passed = passed_buffers(stmt);
    let (stmts, mut body, mut after) = (old.body.as_slice(), Vec::new(), Vec::new());
    let mut before = Vec::new();
    let range = pinned(&old.range, &mut before);
    for (at, stmt) in stmts.iter().enumerate() {
        let is_alone = |it: &&Store| {
            accesses[&it.buffer] == 1
                && !declared.contains(&it.buffer)
                && !passed.contains(&it.buffer)
        };
        let store = overwrite(stmt).filter(is_alone);
        let Some((store, lets)) =
            store.and_then(|it| Some((it, changes.slice(&stmts[..at], &it.value)?)))
        else {
            body.push(stmt.clone());
            continue;
        };
        if !cannot_fail(&store.value) {
            body.push(Stmt::bind(
                Var::data(&store.buffer.name, store.buffer.elem),
                store.value.clone(),
            ));
        }
        let last = Stmt::bind(
            old.var.clone(),
            (range.end() - 1).cast(old.var.dtype().scalar),
        );
        after.push(Stmt::seq([last].into_iter().chain(lets).chain([stmt.clone()])).duplicate());
    }
    if after.is_empty() {
        return None;
    }
    let after = Stmt::when(range.extent.gt(0), Stmt::seq(after));
    before.extend([
        updated!(Loop {
            range,
            body: Stmt::seq(body),
            ..old.clone()
        })
        .into(),
        after,
    ]);
    Some(Stmt::seq(before))
}
