//! Lowering for CUDA.
//!
//! A bound loop means what a serial loop means. `map_to_threads` rewrites each nest of them as the
//! code of one thread, or refuses if it cannot prove that the threads together compute the same.
//! Lowering then checks and flattens that code like any other, and `divide` cuts the result
//! into launches and the steps of the host. Between the two, `bind_remaining` may write the code of threads for the
//! nests that have no bound loop.

mod barriers;
mod bytes;
mod fetch_ahead;
mod fragments;
mod launches;
mod products;
mod races;
mod reduce;
mod remaining;
mod spread;
mod storage;
mod threads;
mod tree;
mod variance;
mod vector_accesses;
mod virtual_threads;

pub(crate) use launches::{Division, Kernel, Shared, divide};
pub use launches::{HostStep, Launch};
pub(super) use remaining::bind_remaining;
pub(crate) use tree::{OPERATORS, free_names, gpu_op};

use self::tree::{any_loop, bound_axis};
use crate::analysis::facts::{learn, try_map_within};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::simplify::simplify;
use crate::{Machine, Result};

/// Threads in a warp.
const WARP: i64 = 32;

/// Rewrites each kernel of `func` as one loop for each axis, around the code of one thread.
///
/// The only blocks in `func` are those of intrinsics, and there are none in the result.
pub(super) fn map_to_threads(func: &PrimFunc, machine: &Machine) -> Result<PrimFunc> {
    let func = simplify(&func.with_body(normalize(&func.body)))?;
    let body = host(&func.body, &mut Analyzer::for_func(&func), machine)?;
    Ok(func.with_body(tree::without_blocks(&body)))
}

/// The passes over one kernel.
fn kernel(body: &Stmt, analyzer: &mut Analyzer, machine: &Machine) -> Result<Stmt> {
    let body = reduce::across_threads(body, analyzer);
    // Everything below relies on the independence of each bound loop's iterations.
    let body = races::check(&body, analyzer)?;
    let body = virtual_threads::interleave(&body, analyzer);
    let body = products::use_tensor_cores(&body, analyzer, machine);
    let body = fetch_ahead::fetch_ahead(&body, machine);
    let (threads, body) = storage::place(body, analyzer)?;
    let code = barriers::insert(&threads, &body, analyzer)?;
    Ok(storage::shrink_registers(&threads.around(&code), analyzer))
}

/// Finds the kernels among the statements that the host runs.
fn host(body: &Stmt, analyzer: &mut Analyzer, machine: &Machine) -> Result<Stmt> {
    // Memory on the chip lasts for one launch, so the whole scope of such a buffer must be one.
    let stmts = body.as_slice();
    let on_chip =
        |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(it) if it.scope != Scope::Global);
    let last_for_host = stmts.iter().rposition(needs_host).map_or(0, |at| at + 1);
    let start = (last_for_host..stmts.len()).find(|&at| on_chip(&stmts[at]));
    let tail = start.map(|at| Stmt::seq(stmts[at..].iter().cloned()));
    let tail = tail.filter(|tail| any_loop(tail, |_| true) && !needs_host(tail));
    let head = &stmts[..start.filter(|_| tail.is_some()).unwrap_or(stmts.len())];
    analyzer.scoped(|analyzer| {
        let mut mapped = Vec::new();
        for stmt in head {
            mapped.push(match stmt.as_loop().and_then(bound_axis) {
                None if !any_loop(stmt, |_| true) => stmt.clone(),
                None if needs_host(stmt) => {
                    try_map_within(stmt, analyzer, &mut |body, analyzer| {
                        host(body, analyzer, machine)
                    })?
                }
                _ => kernel(stmt, analyzer, machine)?,
            });
            learn(stmt, analyzer);
        }
        mapped.extend(
            tail.map(|tail| kernel(&tail, analyzer, machine))
                .transpose()?,
        );
        Ok(Stmt::seq(mapped))
    })
}

/// Whether the threads of one block cannot run all of `stmt`.
fn needs_host(stmt: &Stmt) -> bool {
    any_loop(stmt, |axis| matches!(axis, ThreadAxis::Block(_)))
        || any_loop(stmt, |_| true) && holds_return(stmt)
}

/// Starts bound loops at zero, and drops what means nothing on a GPU or is decided here.
fn normalize(stmt: &Stmt) -> Stmt {
    match stmt.kind() {
        StmtKind::Block(block) if block.attrs.is_empty() || block.name == Block::ROOT => {
            normalize(&block.body)
        }
        _ if stmt.calls(Builtin::Barrier) || stmt.calls(Builtin::Prefetch) => Stmt::empty(),
        StmtKind::For(nest) => {
            let mut nest = nest.with_body(normalize(&nest.body));
            nest.attrs.remove(fetch_ahead::FETCH);
            let (var, min) = (nest.var.clone(), nest.range.min.clone());
            let once = nest.range.extent.as_int() == Some(1) && !min.reads_memory();
            match nest.kind {
                LoopKind::Bound(_) if min.reads_memory() => nest.kind = LoopKind::Serial,
                LoopKind::Parallel => nest.kind = LoopKind::Serial,
                LoopKind::Bound(_) if min.as_int() != Some(0) => {
                    nest.body = nest.body.substitute(&var, &var + &min);
                    nest.range = Range::up_to(&nest.range.extent);
                }
                _ => {}
            }
            match nest.kind {
                // It marks where a launch starts, but its variable would only hinder proofs.
                LoopKind::Bound(ThreadAxis::Block(_)) if once => {
                    nest.with_body(nest.body.substitute(&var, 0i64)).into()
                }
                _ if once => nest.body.substitute(&var, &nest.range.min),
                _ => nest.into(),
            }
        }
        _ => stmt.map_children(normalize),
    }
}
