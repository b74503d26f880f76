//! Has a loop fetch its shared tiles some iterations before it uses them.
//!
//! ```text
//! for k in 0..n {           for k in 0..d { fetch(s[k], k); }
//!     fetch(s, k);     =>   for k in 0..n {
//!     use(s);                   wait; barrier(); fetch(s[(k + d) % (d + 1)], k + d); use(s[k % (d + 1)]);
//! }                         }
//! ```
//!
//! The loop asks for it with TVM's `software_pipeline_stage`, whose greatest entry is the distance.
//!
//! Sound when the fetch reads nothing that the kernel writes or the body defines, and is the only
//! writer of its tiles.

use super::tree::*;
use super::variance::Variance;
use crate::Machine;
use crate::ext::*;
use crate::ir::*;

/// Marks the loops of a fetch, whose copies may finish late and whose barriers are placed here.
pub(super) const FETCH: &str = "tir.fetch";

const STAGES: &str = "software_pipeline_stage";

/// More copies of a tile than this never fit in shared memory, or help.
const MAX_DISTANCE: i64 = 15;

pub(super) fn fetch_ahead(kernel: &Stmt, machine: &Machine) -> Stmt {
    if machine.compute_capability < 80 {
        return kernel.clone();
    }
    rewrite(kernel, kernel, &Variance::of(kernel))
}

fn rewrite(stmt: &Stmt, kernel: &Stmt, variance: &Variance) -> Stmt {
    let fetching_ahead = stmt
        .as_loop()
        .and_then(|nest| fetching_ahead(nest, kernel, variance));
    fetching_ahead.unwrap_or_else(|| stmt.map_children(|child| rewrite(child, kernel, variance)))
}

fn fetching_ahead(nest: &Loop, kernel: &Stmt, variance: &Variance) -> Option<Stmt> {
    let stages = nest.attrs.get(STAGES)?.as_list()?;
    let distance = stages
        .iter()
        .filter_map(Attr::as_int)
        .max()?
        .min(MAX_DISTANCE);
    let (min, extent) = (&nest.range.min, &nest.range.extent);
    if distance < 1 || bound_axis(nest).is_some() || !min.is_index() || !extent.is_index() {
        return None;
    }
    let (tiles, fetch, compute) = divide(&nest.body, kernel, variance)?;
    let copies: Vec<_> = tiles
        .iter()
        .map(|tile| stacked(tile, &(distance + 1).into()))
        .collect();
    let in_iteration = |stmt: &Stmt, count: &Expr| {
        let stmt = stmt.duplicate().substitute(&nest.var, min + count);
        let which = count.mod_floor(distance + 1);
        tiles
            .iter()
            .zip(&copies)
            .fold(stmt, |stmt, (old, new)| use_copy(&stmt, old, new, &which))
    };
    // Past the end it commits an empty group, so that the wait can count groups.
    let fetch = |count: Expr| {
        let copies = Stmt::when(count.lt(extent), in_iteration(&marked(&fetch), &count));
        Stmt::seq([copies, call(GpuOp::CommitCopies, [])])
    };
    let (early, count) = (nest.var.renamed("stage"), nest.var.renamed(nest.var.name()));
    let mut body = in_iteration(&compute, &count.expr()).as_slice().to_vec();
    // Products that run on their own go first, so that the fetch hides behind them.
    let waits = |stmt: &Stmt| stmt.any(|it| matches!(gpu_op(it), Some((GpuOp::GroupEnd, _))));
    let at = if body.last().is_some_and(waits) {
        body.len() - 1
    } else {
        0
    };
    body.insert(at, fetch(&count + distance));
    // The wait leaves only later iterations' copies pending. The barrier shows each thread what the
    // others fetched, and frees the last iteration's tile, which this one fills.
    let arrive = [call(GpuOp::WaitCopies, [constant(distance - 1)]), barrier()];
    Some(Stmt::seq(copies.iter().map(alloc).chain([
        counted(&early, distance, LoopKind::Unrolled, fetch(early.expr())),
        counted(
            &count,
            extent,
            LoopKind::Serial,
            Stmt::seq(arrive.into_iter().chain(body)),
        ),
        // The tiles may be filled again, by the next run of this loop.
        barrier(),
    ])))
}

/// The tiles, the statements that fill them, and the rest of `body`.
fn divide(body: &Stmt, kernel: &Stmt, variance: &Variance) -> Option<(Vec<Buffer>, Stmt, Stmt)> {
    let (changing, inner) = (written(kernel), body.defined_vars());
    let is_own_tile = |buffer: &Buffer| {
        let is_allocated = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(it) if it == buffer);
        let writers = body
            .as_slice()
            .iter()
            .filter(|stmt| written(stmt).contains(buffer));
        is_shared(buffer)
            && buffer.const_shape().is_some()
            && body.as_slice().iter().any(is_allocated)
            && writers.count() == 1
            && variance.is_uniform(buffer)
    };
    let is_fetch = |stmt: &&Stmt| {
        stmt.as_loop().is_some()
            && !written(stmt).is_empty()
            && written(stmt).iter().all(is_own_tile)
            && read(stmt).is_disjoint(&changing)
            && !free_names(stmt).0.iter().any(|var| inner.contains(var))
    };
    // A fetch moves before every check in the loop, so it must not follow one.
    let checks = |stmt: &Stmt| stmt.any(|it| matches!(it.kind(), StmtKind::Assert(_)));
    let unchecked = body.as_slice().iter().take_while(|stmt| !checks(stmt));
    let fetches: Vec<&Stmt> = unchecked.filter(is_fetch).collect();
    let fetch = Stmt::seq(fetches.iter().copied().cloned());
    let tiles = written(&fetch);
    let stays = |stmt: &&Stmt| match stmt.kind() {
        StmtKind::Alloc(buffer) => !tiles.contains(buffer),
        _ => !fetches.iter().any(|fetch| fetch.same(stmt)),
    };
    let compute = Stmt::seq(body.as_slice().iter().filter(stays).cloned());
    (!tiles.is_empty()).then(|| (tiles.into_iter().collect(), fetch, compute))
}

/// `stmt`, whose copies may finish late.
pub(super) fn marked(stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(marked);
    let Some(mut nest) = stmt.as_loop().cloned() else {
        return stmt;
    };
    nest.attrs.insert(FETCH.into(), true.into());
    nest.into()
}
