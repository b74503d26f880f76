//! Where a kernel's own buffers live. A scope is a wish: what threads exchange must be shared.
//!
//! ```text
//! alloc t in registers;                             alloc t in shared memory;
//! for i on threadIdx.x { t[i] = x[i]; }        =>   for i on threadIdx.x { t[i] = x[i]; }
//! for j on threadIdx.x { y[j] = t[63 - j]; }        for j on threadIdx.x { y[j] = t[63 - j]; }
//! ```
//!
//! The other way round, a shared buffer in which threads would overwrite one another's values gets a
//! copy for each. Blocks cannot wait for one another, so a kernel in which they exchange anything is
//! refused.

use rustc_hash::FxHashMap;

use super::races::meet;
use super::spread::{Node, Spreader, is_copied_along, unsynchronized};
use super::threads::{Axis, Threads};
use super::tree::*;
use super::variance::Temporary;
use crate::analysis::{Access, Accesses, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::{Error, Result, error};

/// Moves and copies buffers until each thread can reach what it uses, and divides the kernel.
pub(super) fn place(mut kernel: Stmt, analyzer: &Analyzer) -> Result<(Threads, Vec<Node>)> {
    // The axes along which a buffer has been given a copy for each thread.
    let mut copied: FxHashMap<Buffer, Vec<ThreadAxis>> = FxHashMap::default();
    // Moving or copying a buffer changes who writes it, so each change starts the analysis again.
    'again: loop {
        let threads = Threads::of(&kernel, analyzer)?;
        let mut spreader = Spreader::new(&threads, &kernel, analyzer);
        let nodes = spreader.nodes(&kernel)?;
        let code = threads.around(&unsynchronized(&nodes));
        let accesses = Accesses::under(&without_allocs(&code), analyzer);
        let scopes = loops_around_allocs(&code);
        for buffer in written(&kernel) {
            let temporary = spreader.variance.temporary(&buffer);
            for axis in &threads.axes {
                let is_block = matches!(axis.kind, ThreadAxis::Block(_));
                // For a buffer from outside, `races` has settled an axis whose one loop holds all of
                // the kernel.
                let Some(temporary) = temporary else {
                    if is_block
                        && !axis.is_outermost
                        && threads.share(&accesses, &buffer, axis, &[])
                    {
                        return Err(between_blocks(&buffer, axis));
                    }
                    continue;
                };
                if !is_copied_along(&buffer, axis.kind) {
                    let done = copied.get(&buffer).cloned().unwrap_or_default();
                    if let Some(owner) = owner(temporary, axis)
                        && !done.contains(&axis.kind)
                        && threads.share(&accesses, &buffer, axis, &[])
                    {
                        let copies = stacked(&buffer, &axis.extent);
                        kernel = use_copy(&kernel, &buffer, &copies, &owner.expr());
                        copied.insert(copies, [done, vec![axis.kind]].concat());
                        continue 'again;
                    }
                    continue;
                }
                let is_distributed = |along: Option<ThreadAxis>| {
                    let mut all = spreader.distributed.iter();
                    all.any(|(it, axis)| *it == buffer && along.is_none_or(|along| along == *axis))
                };
                if !temporary.divided.contains(&axis.kind) || is_distributed(Some(axis.kind)) {
                    continue;
                }
                // Only accesses to one copy can meet, and each run of its scope has another.
                let is_divided = |var: &Var| {
                    threads
                        .axes
                        .iter()
                        .any(|it| it.var == *var && temporary.divided.contains(&it.kind))
                };
                let same = scopes
                    .get(&buffer)
                    .into_iter()
                    .flatten()
                    .filter(|var| !is_divided(var));
                if threads.share(&accesses, &buffer, axis, &Vec::from_iter(same.cloned())) {
                    if is_block {
                        return Err(between_blocks(&buffer, axis));
                    }
                    if is_distributed(None) {
                        return Err(error!(
                            Compile,
                            "cannot keep `{}` in registers: threads along `{}` share it",
                            buffer.name,
                            axis.kind.name()
                        ));
                    }
                    let shared = buffer.with(|info| info.scope = Scope::Shared);
                    kernel = reindex(&kernel, &buffer, &shared, &|indices| indices);
                    continue 'again;
                }
            }
        }
        return Ok((threads, nodes));
    }
}

/// The loop on `axis` of which each iteration needs a buffer of its own.
fn owner<'a>(temporary: &Temporary, axis: &'a Axis) -> Option<&'a Var> {
    axis.loops
        .iter()
        .map(|nest| &nest.var)
        .find(|var| temporary.varies.contains(var))
}

fn between_blocks(buffer: &Buffer, axis: &Axis) -> Error {
    error!(
        Compile,
        "blocks along `{}` would race on `{}`",
        axis.kind.name(),
        buffer.name
    )
    .with_help("blocks cannot wait for one another: bind the axis once, around all of the kernel")
}

impl Threads {
    /// Whether two positions along `axis` may touch one element of `buffer`, and one of them write it.
    pub(super) fn share(
        &self,
        accesses: &Accesses,
        buffer: &Buffer,
        axis: &Axis,
        same: &[Var],
    ) -> bool {
        let is_block = |axis: &&Axis| matches!(axis.kind, ThreadAxis::Block(_));
        // Threads are compared within one block. Blocks are compared wherever they lie along other
        // axes.
        let blocks = self
            .axes
            .iter()
            .filter(|it| is_block(it) && !is_block(&axis));
        let mut same = Vec::from_iter(blocks.map(|it| &it.var).chain(same).cloned());
        same.sort();
        same.dedup();
        let same = same.into_iter().map(|var| (var, Relation::Same));
        let relation = Vec::from_iter(same.chain([(axis.var.clone(), Relation::Different)]));
        axis.extent.as_int() != Some(1) && meet(accesses, buffer, &relation)
    }
}

/// For each buffer that `code` allocates, the variables of the loops around the allocation.
fn loops_around_allocs(code: &Stmt) -> FxHashMap<Buffer, Vec<Var>> {
    fn walk(stmt: &Stmt, around: &mut Vec<Var>, found: &mut FxHashMap<Buffer, Vec<Var>>) {
        let depth = around.len();
        match stmt.kind() {
            StmtKind::Alloc(buffer) => _ = found.insert(buffer.clone(), around.clone()),
            StmtKind::For(nest) => around.push(nest.var.clone()),
            _ => {}
        }
        stmt.for_each_child(|child| with_stack(|| walk(child, around, found)));
        around.truncate(depth);
    }
    let mut found = FxHashMap::default();
    walk(code, &mut Vec::new(), &mut found);
    found
}

/// Shrinks each buffer that is not shared to the part that one thread uses.
/// Its part may move with the loops around the allocation, since no value outlives their iteration.
pub(super) fn shrink_registers(kernel: &Stmt, analyzer: &Analyzer) -> Stmt {
    let accesses = Accesses::under(kernel, analyzer);
    let inner = kernel.defined_vars();
    let scopes = loops_around_allocs(kernel);
    let mut kernel = kernel.clone();
    for buffer in kernel
        .allocated_buffers()
        .iter()
        .filter(|buffer| !is_shared(buffer))
    {
        let keep = &scopes[buffer];
        let Some(region) =
            accesses.region_of(accesses.iter().filter(|it| it.buffer == *buffer), keep)
        else {
            continue;
        };
        let is_known = |var: &Var| keep.contains(var) || !inner.contains(var);
        let narrower = |(range, whole): (Range, &Expr)| {
            let extent = range
                .extent
                .as_int()
                .filter(|&it| it > 0 && whole.as_int().is_none_or(|all| it < all));
            let is_fixed = range.min.is_index() && range.min.free_vars().iter().all(is_known);
            if extent.is_some() && is_fixed {
                range
            } else {
                Range::up_to(whole)
            }
        };
        let region = Vec::from_iter(region.into_iter().zip(&buffer.shape).map(narrower));
        let own = Vec::from_iter(accesses.iter().filter(|it| it.buffer == *buffer));
        let gaps = Vec::from_iter(
            region
                .iter()
                .enumerate()
                .map(|(dim, it)| gaps(&own, dim, it, analyzer)),
        );
        let extent =
            |(range, gaps): (&Range, &Option<(i64, i64)>)| match (range.extent.as_int(), gaps) {
                (Some(extent), Some((period, used))) => (((extent - 1) / period + 1) * used).into(),
                _ => range.extent.clone(),
            };
        let shape = Vec::from_iter(region.iter().zip(&gaps).map(extent));
        if shape != buffer.shape {
            let small = buffer.with(|info| (info.shape, info.strides) = (shape, Vec::new()));
            let rebase = |(dim, index): (usize, Expr)| {
                let index = analyzer.simplify_index(&(index - &region[dim].min));
                gaps[dim].map_or(index.clone(), |(period, used)| {
                    index.div_floor(period) * used + index.mod_floor(period)
                })
            };
            kernel = reindex(&kernel, buffer, &small, &|indices| {
                indices.into_iter().enumerate().map(rebase).collect()
            });
        }
    }
    kernel
}

/// `(period, used)`, if a thread touches only the first few of every so many elements of `range`.
fn gaps(
    accesses: &[&Access],
    dim: usize,
    range: &Range,
    analyzer: &Analyzer,
) -> Option<(i64, i64)> {
    let offset = |access: &Access| &access.region[dim].min - &range.min;
    let strides = analyzer.linear(&offset(accesses.first()?));
    let period = strides
        .terms()
        .map(|(_, stride)| stride)
        .max()
        .filter(|&it| it > 1)?;
    range.extent.as_int()?;
    let mut used = 1;
    for access in accesses {
        let inside = analyzer.with_ranges(&access.loops);
        let within = inside.simplify_index(&offset(access).mod_floor(period));
        used = used.max(inside.const_bounds(&within).max? + access.region[dim].extent.as_int()?);
    }
    (used < period).then_some((period, used))
}
