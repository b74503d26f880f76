//! The proof that the iterations of each bound loop are independent.
//!
//! ```text
//! for i on threadIdx.x { y[i] = x[i]; }        is kept
//! for i on threadIdx.x { y[i / 2] += x[i]; }   becomes serial
//! for i on threadIdx.x { y[0] = x[i]; }        is refused
//! ```

use super::reduce::accumulators;
use super::tree::{bound_axis, written};
use crate::analysis::facts::try_map_within;
use crate::analysis::{Accesses, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::{Result, error};

/// Refuses a kernel with a racy bound loop. A reduction that threads cannot share runs serially.
pub(super) fn check(stmt: &Stmt, analyzer: &mut Analyzer) -> Result<Stmt> {
    check_loops(stmt, analyzer, &accumulators(stmt))
}

fn check_loops(
    stmt: &Stmt,
    analyzer: &mut Analyzer,
    partial: &[(Buffer, ThreadAxis)],
) -> Result<Stmt> {
    let stmt = try_map_within(stmt, analyzer, &mut |child, analyzer| {
        check_loops(child, analyzer, partial)
    })?;
    let Some((nest, axis)) = stmt
        .as_loop()
        .and_then(|nest| Some((nest, bound_axis(nest)?)))
    else {
        return Ok(stmt);
    };
    let attempt = format!("cannot bind loop `{}` to `{}`", nest.var, axis.name());
    if holds_return(&stmt) {
        return Err(error!(Compile, "{attempt}: it holds a `return`"));
    }
    let accesses = Accesses::under(&stmt, analyzer);
    // An accumulator looks contested, but each thread along its axis will have its own.
    let Some(buffer) =
        contested(nest, &accesses).find(|buffer| !partial.contains(&(buffer.clone(), axis)))
    else {
        return Ok(stmt);
    };
    let is_block = matches!(axis, ThreadAxis::Block(_));
    if !is_block && accesses.check_race_free_but_reductions(&nest.var).is_ok() {
        return Ok(nest.with_kind(LoopKind::Serial).into());
    }
    let reason = accesses.check_race_free(&nest.var).err();
    let reason =
        reason.unwrap_or_else(|| error!(Compile, "its iterations share `{}`", buffer.name));
    Err(
        error!(Compile, "{attempt}: {}", reason.message()).with_help(match is_block {
            true => "blocks cannot wait for one another: use `rfactor`, or two loop nests",
            false => "give each iteration elements of its own, or leave the loop serial",
        }),
    )
}

/// The buffers from outside `nest` of which one iteration may write what another touches.
pub(super) fn contested<'a>(
    nest: &Loop,
    accesses: &'a Accesses,
) -> impl Iterator<Item = Buffer> + use<'a> {
    let outside = &written(&nest.body) - &nest.body.allocated_buffers();
    let relation = [(nest.var.clone(), Relation::Different)];
    let runs_once = nest.range.extent.as_int() == Some(1);
    outside
        .into_iter()
        .filter(move |buffer| !runs_once && meet(accesses, buffer, &relation))
}

/// Whether a write to `buffer` may meet another access to it, in iterations that are so related.
pub(super) fn meet(accesses: &Accesses, buffer: &Buffer, relation: &[(Var, Relation)]) -> bool {
    let all = || accesses.iter().filter(|access| access.buffer == *buffer);
    let mut writes = all().filter(|access| access.is_write);
    writes.any(|write| all().any(|other| accesses.may_meet(write, other, relation)))
}
