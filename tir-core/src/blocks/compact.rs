//! `CompactBufferAllocation`.
//!
//! ```text
//! for i in 0..N {                           for i in 0..N {
//!     let mut t = alloc::<f32>([N, 8]);  =>     let mut t = alloc::<f32>([1, 8]);
//!     for j in 0..8 { t[[i, j]] = …; } }        for j in 0..8 { t[[0, j]] = …; } }
//! ```
//!
//! Sound because all accesses in one lifetime of the buffer move by the same origin, and so meet
//! exactly where they did. A buffer whose layout can be seen, through strides, a handle or a call,
//! stays as it is.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::footprint::Lifetime;
use crate::Result;
use crate::analysis::{Access, Accesses};
use crate::arith::Analyzer;
use crate::arith::minus;
use crate::ext::*;
use crate::ir::keys::{DIM_ALIGN, EXPLICIT_REGIONS};
use crate::ir::{
    Arg, Attr, Block, Buffer, Callee, Dim, Expr, ExprKind, Loop, LoopKind, Param, PrimFunc, Range,
    Redirect, Region, Rewriter, Scalar, Scope, Stmt, StmtKind, ThreadAxis, Var,
};

/// Shrinks each allocation to the region that is accessed while it lives, and rebases its indices.
///
/// - A `shared` buffer keeps room for every thread and virtual thread around it, and a `warp`
///   buffer for every `threadIdx.x`.
/// - An access through a buffer's raw handle counts as the `reads` and `writes` that its block
///   declares for that buffer, or else as all of it. **A false hint can so change the result.**
/// - `storage_align` annotations become strides.
///
/// The new indices are left as differences, for `simplify` to tidy.
pub fn compact_buffer_allocation(func: &PrimFunc) -> Result<PrimFunc> {
    let mut hinted = Hinted::default();
    let explicit = func.with_body(hinted.stmt(&func.body));
    let accesses = LazyCell::new(|| Accesses::of(&explicit));
    let addressed = addressed_buffers(&explicit.body);
    Ok(compact(
        func,
        &accesses,
        addressed,
        &alignments(func),
        Goal::Smallest,
    ))
}

/// The pass as compilation runs it: on true accesses, in a function with no matched buffers.
pub(super) fn compact_to_tiles(
    func: &PrimFunc,
    accesses: &LazyCell<Accesses, impl FnOnce() -> Accesses>,
    alignments: &Alignments,
) -> PrimFunc {
    compact(
        func,
        accesses,
        addressed_buffers(&func.body),
        alignments,
        Goal::Tiles,
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Smallest,
    Tiles,
}

fn compact(
    func: &PrimFunc,
    accesses: &LazyCell<Accesses, impl FnOnce() -> Accesses>,
    addressed: FxHashSet<Buffer>,
    alignments: &Alignments,
    goal: Goal,
) -> PrimFunc {
    let mut allocations = Vec::new();
    find_allocations(&func.body, &mut Vec::new(), &mut allocations);
    allocations.retain(|(buffer, _)| {
        buffer.rank() > 0 && buffer.strides.is_empty() && !addressed.contains(buffer)
    });
    if allocations.is_empty() {
        return func.clone();
    }
    let scalars = func.params.iter().filter_map(Param::as_scalar);
    let sizes = func.sizes.iter().chain(scalars).cloned().collect();
    let mut rebase = Rebase {
        goal,
        analyzer: Analyzer::for_func(func),
        buffers: FxHashMap::default(),
    };
    for (buffer, loops) in allocations {
        let accesses: &[&Access] = &accesses.of_buffer(buffer).collect::<Vec<_>>();
        // A loop whose iterations share the memory counts as varying, so there is room for all of them.
        let loops: Vec<_> = loops
            .iter()
            .filter(|inner| !is_shared_across(buffer.scope, inner.kind, goal))
            .collect();
        let fixed: Vec<Var> = loops.iter().map(|inner| inner.var.clone()).collect();
        let ranges: Vec<Range> = rebase.analyzer.scoped(|analyzer| {
            loops
                .iter()
                .for_each(|inner| analyzer.bind_range(&inner.var, &inner.range));
            let footprint = Lifetime {
                buffer,
                accesses,
                fixed: &fixed,
                sizes: &sizes,
                analyzer,
            };
            let ranges = buffer.shape.iter().enumerate().map(|(dim, size)| {
                match goal {
                    Goal::Smallest => footprint.tightest(dim),
                    Goal::Tiles => footprint.tile(dim),
                }
                .unwrap_or_else(|| Range::up_to(size))
            });
            ranges.collect()
        });
        let aligned = alignments.get(buffer);
        if aligned.is_some() || ranges != buffer.full_region().ranges {
            let (origin, shape): (Vec<_>, Vec<_>) = ranges
                .into_iter()
                .map(|range| (range.min, range.extent))
                .unzip();
            let strides = aligned.map_or_else(Vec::new, |aligned| {
                aligned_strides(&shape, aligned, &rebase.analyzer)
            });
            let compacted = buffer.with(|info| (info.shape, info.strides) = (shape, strides));
            rebase.buffers.insert(buffer.clone(), (compacted, origin));
        }
    }
    func.with_body(rebase.rewriter().stmt(&func.body))
}

/// Lists each allocation with the loops around it.
fn find_allocations<'a>(
    stmt: &'a Stmt,
    loops: &mut Vec<&'a Loop>,
    found: &mut Vec<(&'a Buffer, Vec<&'a Loop>)>,
) {
    let depth = loops.len();
    match stmt.kind() {
        StmtKind::Alloc(buffer) => found.push((buffer, loops.clone())),
        StmtKind::Block(block) => {
            found.extend(block.allocs.iter().map(|buffer| (buffer, loops.clone())))
        }
        StmtKind::For(inner) => loops.push(inner),
        _ => {}
    }
    stmt.for_each_child(|child| find_allocations(child, loops, found));
    loops.truncate(depth);
}

/// Whether all iterations of a loop around the allocation have the same memory on a GPU.
fn is_shared_across(scope: Scope, kind: LoopKind, goal: Goal) -> bool {
    let LoopKind::Bound(axis) = kind else {
        return false;
    };
    match scope {
        // Compilation gives each thread its own copy of a global buffer that is allocated inside it.
        Scope::Global => goal == Goal::Smallest,
        Scope::Shared | Scope::SharedDyn => !matches!(axis, ThreadAxis::Block(_)),
        Scope::Warp => axis == ThreadAxis::Thread(Dim::X),
        _ => false,
    }
}

/// The buffers whose layout something depends on: a handle, or the parameter of another function.
fn addressed_buffers(body: &Stmt) -> FxHashSet<Buffer> {
    let (mut addressed, mut matches) = (FxHashSet::default(), Vec::new());
    body.visit(|stmt| {
        matches.extend(stmt.as_block().into_iter().flat_map(|block| &block.matches));
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |expr| {
                let needs_layout = match expr.kind() {
                    ExprKind::Call(call) => matches!(call.callee, Callee::Func(_)),
                    kind => matches!(kind, ExprKind::AddressOf(..) | ExprKind::Data(_)),
                };
                if needs_layout {
                    expr.kind()
                        .for_each_buffer(|buffer| addressed.extend([buffer.clone()]));
                }
                !expr.is_index()
            });
        });
    });
    // Inner views first, so that the need for a layout passes outwards through a view of a view.
    for matched in matches.iter().rev() {
        let has_fixed_stride = matched
            .buffer
            .strides
            .iter()
            .rev()
            .skip(1)
            .any(|stride| stride.as_var().is_none());
        if has_fixed_stride || addressed.contains(&matched.buffer) {
            addressed.insert(matched.source.buffer.clone());
        }
    }
    addressed
}

/// Rewrites the hints that the pass follows into calls that take those regions, so that they count
/// as accesses. The result is only analysed.
#[derive(Default)]
struct Hinted {
    /// The regions that each enclosing block declares, outermost first.
    declared: Vec<Vec<Region>>,
}

fn touch(regions: impl IntoIterator<Item = Region>) -> Expr {
    let args = regions.into_iter().map(Arg::Buffer).collect();
    Expr::call(Callee::Extern(String::new()), args, Scalar::Handle)
}

impl Rewriter for Hinted {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let ExprKind::Data(buffer) = expr.kind() else {
            return self.walk_expr(expr);
        };
        let is_hint = |region: &&Region| region.buffer == *buffer;
        let innermost = self
            .declared
            .iter()
            .rfind(|regions| regions.iter().any(|region| is_hint(&region)));
        let hints = innermost.into_iter().flatten().filter(is_hint);
        match innermost {
            Some(_) if hints.clone().all(|hint| *hint != buffer.full_region()) => {
                touch(hints.cloned())
            }
            _ => expr.clone(),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let Some(block) = stmt.as_block() else {
            return self.walk_stmt(stmt);
        };
        self.declared
            .push([&block.reads[..], &block.writes].concat());
        let inner = stmt.map_children(|child| self.stmt(child));
        self.declared.pop();
        let explicit = EXPLICIT_REGIONS
            .into_iter()
            .zip([&block.reads, &block.writes])
            .flat_map(|(key, regions)| {
                let positions = block
                    .attrs
                    .get(key)
                    .and_then(Attr::as_list)
                    .unwrap_or_default();
                positions
                    .iter()
                    .filter_map(|at| regions.get(usize::try_from(at.as_int()?).ok()?))
            });
        let sources = block.matches.iter().map(|matched| &matched.source);
        let touched = Stmt::from(StmtKind::Eval(touch(sources.chain(explicit).cloned())));
        let block = inner.as_block().unwrap_or(block);
        block
            .with(|block| block.body = Stmt::seq([touched, block.body.clone()]))
            .into()
    }
}

/// For each buffer and dimension, the `(factor, offset)` that its stride must leave.
pub(super) type Alignments = FxHashMap<Buffer, FxHashMap<usize, (i64, i64)>>;

/// Collects the well-formed `storage_align` annotations.
pub(super) fn alignments(func: &PrimFunc) -> Alignments {
    let mut found = Alignments::default();
    let mut note = |block: &Block, entry: &Attr| {
        let numbers: Option<Vec<i64>> = entry.as_list()?.iter().map(Attr::as_int).collect();
        let [write, dim, factor @ 1..=0xffff_ffff, offset] = numbers?[..] else {
            return None;
        };
        let buffer = &block.writes.get(usize::try_from(write).ok()?)?.buffer;
        let dims = found.entry(buffer.clone()).or_default();
        dims.insert(
            usize::try_from(dim).ok()?,
            (factor, offset.rem_euclid(factor)),
        )
    };
    func.body.visit(|stmt| {
        if let Some(block) = stmt.as_block() {
            for entry in block
                .attrs
                .get(DIM_ALIGN)
                .and_then(Attr::as_list)
                .unwrap_or_default()
            {
                note(block, entry);
            }
        }
    });
    found
}

fn aligned_strides(
    shape: &[Expr],
    aligned: &FxHashMap<usize, (i64, i64)>,
    analyzer: &Analyzer,
) -> Vec<Expr> {
    let mut strides = shape.to_vec();
    let mut stride = shape[0].like(1);
    for (dim, size) in shape.iter().enumerate().rev() {
        if let Some(&(factor, offset)) = aligned.get(&dim) {
            // The least stride from here up that leaves `offset` when divided by `factor`.
            stride = &stride + (stride.like(offset) - &stride).mod_floor(factor);
        }
        strides[dim] = analyzer.simplify_index(&stride);
        stride = &strides[dim] * size;
    }
    strides
}

/// Swaps in the compacted buffers, and subtracts their origins from every index.
struct Rebase {
    goal: Goal,
    analyzer: Analyzer,
    buffers: FxHashMap<Buffer, (Buffer, Vec<Expr>)>,
}

impl Rebase {
    fn shift(&self, index: &Expr, origin: &Expr) -> Expr {
        if origin.as_int() == Some(0) {
            return index.clone();
        }
        let index = if index.is_index() {
            index.clone()
        } else {
            index.cast(Scalar::I64)
        };
        let shifted = minus(&index, origin);
        match self.goal {
            Goal::Tiles if shifted.is_index() && shifted.lanes() == 1 => {
                self.analyzer.simplify_index(&shifted)
            }
            _ => shifted,
        }
    }
}

impl Redirect for Rebase {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let (compacted, origin) = self.buffers.get(buffer)?;
        let dims = indices.iter().zip(origin);
        let indices = dims.map(|(index, origin)| self.shift(index, origin));
        Some((compacted.clone(), indices.collect()))
    }

    fn whole(&self, buffer: &Buffer) -> Option<Buffer> {
        Some(self.buffers.get(buffer)?.0.clone())
    }
}
