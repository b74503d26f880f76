//! Reductions across threads: each accumulates its own part, and shuffles combine the parts.
//!
//! ```text
//! for k on threadIdx.x { s[0] += x[k]; }   =>   p = 0; for k on threadIdx.x { p += x[k]; }
//!                                               all_reduce(p);
//!                                               s[0] += p;
//! ```
//!
//! Sound when that update is the loop's only use of the buffer, and names the same element in every
//! iteration. If that element may be out of bounds, the threads also find out whether any of them made
//! the update, and touch it only then.

use super::WARP;
use super::threads::Threads;
use super::tree::*;
use crate::analysis::Update;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::{is_total, is_within};

const DIMS: [Dim; 3] = [Dim::X, Dim::Y, Dim::Z];

/// Gives each thread its own accumulator for every element that a whole thread loop updates.
pub(super) fn across_threads(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let stmt = map_within(stmt, facts, &mut across_threads);
    match stmt.as_loop() {
        Some(
            nest @ Loop {
                kind: LoopKind::Bound(ThreadAxis::Thread(dim)),
                ..
            },
        ) => {
            let outside = &written(&nest.body) - &nest.body.allocated_buffers();
            reduce_each(nest, *dim, &Vec::from_iter(outside), facts)
        }
        _ => stmt,
    }
}

/// `nest`, with an accumulator for each of `buffers` that it does nothing with but update.
fn reduce_each(nest: &Loop, dim: Dim, buffers: &[Buffer], facts: &Analyzer) -> Stmt {
    let rewrite = |at: usize| {
        SoleUpdate::find(nest, &buffers[at])?.rewrite(nest, dim, &buffers[at + 1..], facts)
    };
    (0..buffers.len())
        .find_map(rewrite)
        .unwrap_or_else(|| nest.clone().into())
}

/// Each accumulator, with the axis along which every thread has its own.
pub(super) fn accumulators(stmt: &Stmt) -> Vec<(Buffer, ThreadAxis)> {
    let mut found = Vec::new();
    stmt.visit(|inner| {
        found.extend(
            operands(inner).map(|(own, _, dim)| (own.buffer.clone(), ThreadAxis::Thread(dim))),
        );
    });
    found
}

fn operands(stmt: &Stmt) -> Option<(&Region, BinaryOp, Dim)> {
    let (GpuOp::AllReduce, [Arg::Buffer(own), Arg::Value(op), Arg::Value(dim)]) = gpu_op(stmt)?
    else {
        return None;
    };
    Some((
        own,
        OPERATORS[op.as_int()? as usize],
        DIMS[dim.as_int()? as usize],
    ))
}

/// The only use of a buffer inside a loop: `buffer[indices] = buffer[indices] op term`.
struct SoleUpdate {
    store: Store,
    update: Update,
    /// The statements around it, outermost first, up to the loop.
    path: Vec<Stmt>,
}

impl SoleUpdate {
    fn find(nest: &Loop, buffer: &Buffer) -> Option<Self> {
        let mut path = vec![nest.body.clone()];
        let store = loop {
            let stmt = path.last()?.clone();
            if let Some(store) = stmt.as_store() {
                break store.clone();
            }
            let (mut users, mut in_header) = (Vec::new(), false);
            stmt.for_each_child(|child| {
                users.extend(child.uses_buffer(buffer).then(|| child.clone()))
            });
            stmt.for_each_expr(|expr| in_header |= expr.uses_buffer(buffer));
            let [only] = users
                .try_into()
                .ok()
                .filter(|_| !in_header && stmt.as_block().is_none())?;
            path.push(only);
        };
        path.pop();
        let update = Update::of(&store)?;
        let fixed = |index: &Expr| !index.uses_var(&nest.var) && !index.reads_memory();
        (store.buffer == *buffer && store.indices.iter().all(fixed)).then_some(Self {
            store,
            update,
            path,
        })
    }

    fn rewrite(&self, nest: &Loop, dim: Dim, others: &[Buffer], facts: &Analyzer) -> Option<Stmt> {
        let mut inner = nest.body.defined_vars();
        let is_indexed_by = |var: &Var| self.store.indices.iter().any(|index| index.uses_var(var));
        if inner.iter().any(is_indexed_by) {
            return self.with_spatial_loops_outside(nest, dim, &is_indexed_by, facts);
        }
        inner.insert(nest.var.clone());
        let (buffer, indices) = (&self.store.buffer, &self.store.indices);
        let own = registers(format!("{}_partial", buffer.name), buffer.elem, &[]);
        let (op, identity) = (self.update.op.op(), self.update.op.identity(buffer.elem));
        let mut body = reindex(&nest.body, buffer, &own, &|_| Vec::new());
        let total = Expr::binary(op, buffer.load(indices), own.load(NO_INDICES));
        let mut last = buffer.store(indices, total);
        // The last store keeps the guards that mean the same outside the loop. Where the others fail,
        // it adds the identity.
        let is_outer = |guard: &Expr| !guard.reads_memory() && !guard.uses_any(&inner);
        let guards: Vec<Expr> = self.guards().filter(is_outer).collect();
        let mut partials = vec![(own.clone(), op, identity)];
        if !self.is_in_bounds(&guards, facts) {
            let ran = registers(format!("{}_updated", buffer.name), Scalar::I32, &[]);
            let [no, yes] = [0, 1].map(|flag| Expr::int(flag, Scalar::I32));
            body = body.replace(&mut |stmt| {
                (stmt.as_store()?.buffer == own)
                    .then(|| Stmt::seq([stmt.clone(), ran.store(NO_INDICES, yes.clone())]))
            });
            last = Stmt::when(ran.load(NO_INDICES).equals(yes), last);
            partials.push((ran, BinaryOp::BitOr, no));
        }
        let mut code = Vec::new();
        for (partial, _, identity) in &partials {
            code.extend([alloc(partial), partial.store(NO_INDICES, identity.clone())]);
        }
        code.push(reduce_each(&nest.with_body(body), dim, others, facts));
        for (partial, op, _) in &partials {
            let combine = [
                run(partial, Vec::new(), 1),
                operator(*op),
                constant(dim as i64),
            ];
            code.push(call(GpuOp::AllReduce, combine));
        }
        code.push(guarded(guards, last));
        Some(Stmt::seq(code))
    }

    /// Whether the element surely exists where `guards` hold.
    fn is_in_bounds(&self, guards: &[Expr], facts: &Analyzer) -> bool {
        let mut facts = facts.clone();
        facts.assume_all(guards);
        let mut dims = self.store.indices.iter().zip(&self.store.buffer.shape);
        dims.all(|(index, extent)| is_total(index, &facts) && is_within(index, extent, &facts))
    }

    /// The conditions under which the update runs.
    fn guards(&self) -> impl Iterator<Item = Expr> {
        self.path.iter().flat_map(|stmt| match stmt.kind() {
            StmtKind::If(condition, then, _) if then.uses_buffer(&self.store.buffer) => {
                condition.conjuncts()
            }
            StmtKind::If(condition, ..) => vec![!condition],
            _ => Vec::new(),
        })
    }

    /// The same nest, with the loops that choose the element moved out of the thread loop.
    fn with_spatial_loops_outside(
        &self,
        nest: &Loop,
        dim: Dim,
        is_spatial: &dyn Fn(&Var) -> bool,
        facts: &Analyzer,
    ) -> Option<Stmt> {
        let vars = Stmt::from(nest.clone()).defined_vars();
        let is_fixed = |expr: &Expr| !expr.reads_memory() && !expr.uses_any(&vars);
        // Only a perfect nest with fixed bounds can be reordered. Its guards go innermost.
        let mut loops = Vec::new();
        for stmt in &self.path {
            match stmt.kind() {
                StmtKind::For(inner)
                    if is_fixed(&inner.range.min) && is_fixed(&inner.range.extent) =>
                {
                    loops.push(inner);
                }
                StmtKind::If(_, _, None) => {}
                _ => return None,
            }
        }
        let (spatial, reduced): (Vec<&Loop>, _) = loops.iter().partition(|it| is_spatial(&it.var));
        let wrap = |loops: Vec<&Loop>, body| {
            loops
                .iter()
                .rfold(body, |body, it| it.with_body(body).into())
        };
        let update = guarded(self.guards().collect(), self.store.clone().into());
        let inner = nest.with_body(wrap(reduced, update));
        let mut facts = facts.clone();
        for outer in &spatial {
            facts.bind_range(&outer.var, &outer.range);
        }
        Some(wrap(
            spatial,
            reduce_each(
                &inner,
                dim,
                std::slice::from_ref(&self.store.buffer),
                &facts,
            ),
        ))
    }
}

const NO_INDICES: [Expr; 0] = [];

/// The code for `stmt` if it is a [`GpuOp::AllReduce`]: afterwards every thread holds the total.
/// `repeats` says that it is inside a loop.
pub(super) fn expand(stmt: &Stmt, threads: &Threads, repeats: bool) -> Option<Stmt> {
    let (
        Region {
            buffer: own,
            ranges,
        },
        op,
        dim,
    ) = operands(stmt)?;
    // Each virtual thread has an accumulator of its own.
    let copy = Vec::from_iter(ranges.iter().map(|range| range.min.clone()));
    let value = own.load(&copy);
    let add = |term: Expr| own.store(&copy, Expr::binary(op, value.clone(), term));
    let axis = |dim: Dim| threads.position(ThreadAxis::Thread(dim));
    let together = shuffled_lanes(DIMS.map(|dim| axis(dim).1.as_int()), dim as usize);
    let mut code = Vec::new();
    // Lanes swap with partners twice as far in each step, which leaves the group's total in all of
    // them.
    if let Some((stride, lanes @ 2..)) = together {
        let (step, mine) = (Var::index("step"), Var::data("mine", own.elem));
        let distance = Expr::binary(BinaryOp::Shl, stride.into(), step.expr());
        let theirs = shuffled(&mine.expr(), distance, WARP);
        let both = Expr::binary(op, mine.expr(), theirs);
        let body = Stmt::seq([Stmt::bind(mine, value.clone()), own.store(&copy, both)]);
        code.push(counted(
            &step,
            i64::from(lanes.ilog2()),
            LoopKind::Unrolled,
            body,
        ));
    }
    let lanes = together.map_or(1, |(_, lanes)| lanes);
    let (position, extent) = axis(dim);
    let parts = extent
        .as_int()
        .map_or(extent, |extent| (extent / lanes).into());
    if parts.as_int() == Some(1) {
        return Some(Stmt::seq(code));
    }
    // The warps exchange their totals through shared memory.
    let (others, mut shape): (Vec<_>, Vec<_>) =
        DIMS.into_iter().filter(|it| *it != dim).map(axis).unzip();
    shape.insert(0, parts.clone());
    let scratch =
        Buffer::new(format!("{}s", own.name), own.elem, shape).with(|it| it.scope = Scope::Shared);
    let at = |part: Expr| [vec![part], others.clone()].concat();
    let part = Var::index("part");
    code.push(alloc(&scratch));
    // A slow thread may still be reading the totals of the last iteration.
    code.extend(repeats.then(barrier));
    code.extend([
        Stmt::when(
            position.mod_floor(lanes).equals(0),
            scratch.store(at(position.div_floor(lanes)), value.clone()),
        ),
        barrier(),
        own.store(&copy, scratch.load(at(0i64.into()))),
        Stmt::serial(
            part.clone(),
            Range::new(1i64, parts - 1),
            add(scratch.load(at(part.expr()))),
        ),
    ]);
    Some(Stmt::seq(code))
}

/// The distance between neighbours along `dim`, and how many of them a warp holds, if all warps agree.
fn shuffled_lanes(extents: [Option<i64>; 3], dim: usize) -> Option<(i64, i64)> {
    let product = |extents: &[Option<i64>]| {
        extents
            .iter()
            .try_fold(1i64, |all, it| all.checked_mul((*it)?))
    };
    let (stride, extent) = (product(&extents[..dim])?, extents[dim]?);
    if product(&extents)? % WARP != 0 || stride < 1 || WARP % stride != 0 {
        return None;
    }
    // The greatest power of two that divides the extent: such groups never straddle two warps.
    Some((
        stride,
        (1 << extent.trailing_zeros().min(5)).min(WARP / stride),
    ))
}
