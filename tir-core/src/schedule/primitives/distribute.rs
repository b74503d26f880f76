//! Taking imperfect nests of plain loops apart, into one nest for each stage.
//!
//! After the split, a later iteration's first stage runs before an earlier one's second. That is
//! harmless because the iterations are independent. Within one iteration the stages keep their order,
//! and each scalar between them has an element for that iteration.

use super::expansion::Expansion;
use super::prelude::*;
use crate::analysis::Update;
use crate::ext::*;

/// A nest of constant extents with no more iterations than this is a part of its neighbours' stage.
const BRIEF_NEST: i64 = 32;

primitive! {
    /// Gives each stage of a plain `for` nest its own copy of the loops around it, as if it had been
    /// written with `compute`. A scalar that passes from one stage to another becomes a temporary.
    ///
    /// It is never refused. Only loops whose iterations are independent are copied, and a store that
    /// starts a reduction stays with it. Follow it with [`wrap_in_blocks`](Self::wrap_in_blocks).
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    ///         for i in 0..M {
    ///             let mut total = 0.0;
    ///             for j in 0..N { total += x[[i, j]]; }
    ///             y[i] = total.sqrt();
    ///         }
    ///     }",
    /// )?);
    /// s.distribute_loops()?;
    ///
    /// let after = parse(
    ///     "fn f<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    ///         'root: {
    ///             let mut total = alloc::<f32>([M]);
    ///             for i in 0..M {
    ///                 total[i] = 0.0;
    ///                 for j in 0..N { total[i] += x[[i, j]]; }
    ///             }
    ///             for i in 0..M { y[i] = total[i].sqrt(); }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn distribute_loops();
    static DISTRIBUTE_LOOPS = ("DistributeLoops", distribute_loops).names_function();
}

fn distribute_loops(step: &mut Step) -> Result<()> {
    let root = step.func.root().cloned();
    let mut root = root.unwrap_or_else(|| Block::new(Block::ROOT, step.func.body.clone()));
    let mut distributor = Distributor {
        func: &step.func,
        accesses: None,
        temporaries: Vec::new(),
    };
    root.body = distributor.stmt(&root.body);
    root.allocs.append(&mut distributor.temporaries);
    step.func.body = root.into();
    Ok(())
}

struct Distributor<'a> {
    func: &'a PrimFunc,
    accesses: Option<Accesses>,
    /// The scalars that have become buffers.
    temporaries: Vec<Buffer>,
}

impl Distributor<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        if stmt.as_block().is_some() {
            return stmt.clone();
        }
        let inherited = self.temporaries.len();
        let stmt = stmt.map_children(|child| self.stmt(child));
        stmt.as_loop()
            .and_then(|outer| self.distribute(outer, inherited))
            .unwrap_or(stmt)
    }

    /// The temporaries from `inherited` on were made inside the loop, and gain a dimension for it.
    fn distribute(&mut self, outer: &Loop, inherited: usize) -> Option<Stmt> {
        // A scalar's allocation may lie between the stores that start a reduction.
        let is_scalar =
            |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(buffer) if buffer.rank() == 0);
        let mut body = outer.body.as_slice().to_vec();
        body.sort_by_key(|stmt| !is_scalar(stmt));
        let stages = stages(&body, is_long_nest);
        if stages.len() < 2 || !self.may_copy(outer) {
            return None;
        }

        let mut expansion = Expansion::new(outer, outer.range.extent.clone());
        for buffer in self.temporaries.drain(inherited..) {
            expansion.widen(&buffer);
        }
        let nests = expansion.nests(&stages);
        self.temporaries.extend(expansion.temporaries());
        Some(Stmt::seq(nests))
    }

    fn may_copy(&mut self, outer: &Loop) -> bool {
        let is_of_sizes = |bound: &Expr| is_of_sizes(bound, self.func);
        let is_simple = |stmt: &Stmt| match stmt.kind() {
            // A widened scalar is allocated once, so it would not start from zero again.
            StmtKind::Alloc(buffer) => {
                buffer.rank() == 0 && buffer.offset.is_none() && !buffer.needs_zeros()
            }
            StmtKind::Let(var, _) => Scalar::ELEMENTS
                .iter()
                .any(|&element| var.dtype() == element),
            StmtKind::Store(_) | StmtKind::For(_) | StmtKind::If(..) | StmtKind::While(..) => true,
            _ => false,
        };
        outer.kind == LoopKind::Serial
            && [&outer.range.min, &outer.range.extent].into_iter().all(is_of_sizes)
            && outer.body.as_slice().iter().all(is_simple)
            && !outer.body.holds_block()
            && !holds_return(&outer.body)
            && !outer.body.any_expr(takes_address)
            && !outer.body.any(|stmt| matches!(stmt.kind(), StmtKind::Alloc(buffer) if !buffer.layout_exprs().all(is_of_sizes)))
            // Inner loops have been copied since, but the iterations touch what they did.
            && self.accesses.get_or_insert_with(|| Accesses::of(self.func)).check_race_free_as_allocated(&outer.var).is_ok()
    }
}

/// Whether it is a loop that is worth scheduling apart from the statements beside it.
pub(crate) fn is_long_nest(stmt: &Stmt) -> bool {
    let Some(outer) = stmt.as_loop() else {
        return false;
    };
    let mut nest = stmt.nested_loops();
    let iterations = nest.try_fold(1_i64, |all, inner| {
        all.checked_mul(inner.range.extent.as_int()?)
    });
    let starts_long_nest = || {
        let innermost = stmt.nested_loops().last().unwrap_or(outer);
        started_nest(&innermost.body).is_some_and(is_long_nest)
    };
    outer.range.extent.is_index()
        && (iterations.is_none_or(|count| count > BRIEF_NEST) || starts_long_nest())
}

/// How many of the last statements of `before` set up the elements that `nest` only accumulates into.
pub(super) fn starting_stores(before: &[Stmt], nest: &Stmt) -> usize {
    let loops: Vec<&Loop> = nest.nested_loops().collect();
    let Some(innermost) = loops.last() else {
        return 0;
    };
    let is_fixed =
        |expr: &Expr| is_movable(expr) && !loops.iter().any(|step| expr.uses_var(&step.var));
    let is_let = |stmt: &&Stmt| matches!(stmt.kind(), StmtKind::Let(..));
    let updates = innermost
        .body
        .as_slice()
        .iter()
        .filter(|stmt| !is_let(stmt));
    let updates: Option<Vec<&Store>> = updates
        .map(|stmt| stmt.as_store().filter(|store| Update::of(store).is_some()))
        .collect();
    let updates = updates.unwrap_or_default();
    let Some(start) = before.len().checked_sub(updates.len()) else {
        return 0;
    };
    let starts = |(stmt, update): (&Stmt, &&Store)| {
        stmt.as_store().is_some_and(|store| {
            (&store.buffer, &store.indices) == (&update.buffer, &update.indices)
                && store.indices.iter().all(is_fixed)
        })
    };
    let is_rectangular = loops.iter().all(|step| {
        step.kind == LoopKind::Serial && is_fixed(&step.range.min) && is_fixed(&step.range.extent)
    });
    if is_rectangular && before[start..].iter().zip(&updates).all(starts) {
        updates.len()
    } else {
        0
    }
}

/// The nest in `body`, if all the rest is stores that start it.
pub(crate) fn started_nest(body: &Stmt) -> Option<&Stmt> {
    let (nest, before) = body.as_slice().split_last()?;
    (!before.is_empty() && starting_stores(before, nest) == before.len()).then_some(nest)
}

/// Cuts a body into long nests, each with the stores that start it, and the runs between them.
pub(super) fn stages(mut body: &[Stmt], is_stage: fn(&Stmt) -> bool) -> Vec<&[Stmt]> {
    let mut stages = Vec::new();
    while let Some(at) = body.iter().position(is_stage) {
        let start = at - starting_stores(&body[..at], &body[at]);
        stages.extend([&body[..start], &body[start..=at]]);
        body = &body[at + 1..];
    }
    stages.push(body);
    stages.retain(|stage| !stage.is_empty());
    stages
}

/// Whether `expr` reaches memory in a way that could not be sent to a wider buffer.
pub(super) fn takes_address(expr: &Expr) -> bool {
    let passes_buffer = |call: &Call| call.args.iter().any(|arg| arg.as_region().is_some());
    expr.any(|node| node.scalar() == Scalar::Handle || node.as_call().is_some_and(passes_buffer))
}
