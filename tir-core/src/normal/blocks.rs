//! Turns into plain statements the blocks that are only a part of a stage.
//!
//! ```text
//! for n { 'y: { let mut s;                          for n { let mut s = -0.0;
//!     for k { 's: { init(s = -0.0); s += …; } }  =>     for k { s += …; }
//!     y[n] = s; } }                                     y[n] = s; }
//! ```
//!
//! A formula that calls a helper, or a reduction inside a plain loop, then looks like the loops that one
//! would write by hand. A block stays if it holds no loop, its axes say all that its loops change, and it is
//! not one row of a triangle.
//!
//! Axes only name index arithmetic. An `init` runs at the first step, or alone if there is none, so it may
//! go before the loops of the steps when those are the innermost.

use rustc_hash::FxHashSet;

use super::arrays::element_count;
use super::effects::cannot_fail;
use crate::ext::*;
use crate::ir::{
    AxisKind, Block, Buffer, Expr, Loop, Rewriter, Stmt, StmtKind, Substitution, Var, around,
};
use crate::stack::with_stack;

pub(super) fn dissolve_partial_blocks(stmt: &Stmt) -> Stmt {
    Dissolver::default().stmt(stmt)
}

#[derive(Default)]
struct Dissolver {
    /// The variables of the loops so far, and of the `let`s that depend on them.
    varying: FxHashSet<Var>,
    /// Those of the loops alone.
    counters: FxHashSet<Var>,
    /// The small arrays that those loops declare, which may become scalars.
    arrays: Vec<Buffer>,
    depth: usize,
    /// Whether the statement in hand was in a block that is now gone.
    is_exposed: bool,
}

impl Dissolver {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let loops: Vec<&Loop> = stmt.nested_loops().collect();
        let leans =
            |it: &&Loop| it.range.end().is_index() && it.range.end().uses_any(&self.counters);
        let is_a_row = loops.iter().any(leans);
        self.varying.extend(loops.iter().map(|it| it.var.clone()));
        self.counters.extend(loops.iter().map(|it| it.var.clone()));
        let body = loops.last().map_or(stmt, |innermost| &innermost.body);
        let new = match body.kind() {
            StmtKind::Block(block) => {
                let plain = (is_a_row || self.is_partial(block)).then(|| plain_nest(&loops, block));
                let Some(plain) = plain.flatten() else {
                    return stmt.clone();
                };
                let was_exposed = std::mem::replace(&mut self.is_exposed, true);
                let plain = with_stack(|| self.stmt(&plain));
                self.is_exposed = was_exposed;
                return plain;
            }
            StmtKind::Let(var, value) => {
                if value.uses_any(&self.varying) {
                    self.varying.insert(var.clone());
                }
                return stmt.clone();
            }
            StmtKind::Alloc(buffer) => {
                if self.depth > 0 && buffer.rank() > 0 && element_count(buffer).is_some() {
                    self.arrays.push(buffer.clone());
                }
                return stmt.clone();
            }
            _ => {
                let declared = self.arrays.len();
                self.depth += loops.len();
                let new = body.map_children(|child| self.stmt(child));
                self.depth -= loops.len();
                self.arrays.truncate(declared);
                new
            }
        };
        match new.same(body) {
            true => stmt.clone(),
            false => around(loops.into_iter(), new),
        }
    }

    fn is_partial(&self, block: &Block) -> bool {
        let is_nest = |stmt: &Stmt| stmt.as_loop().is_some() || stmt.as_block().is_some();
        let varies = |part: &Stmt| part.any_expr(|expr| expr.uses_any(&self.varying));
        let reads_array = self
            .arrays
            .iter()
            .any(|it| block.body.any_expr(|expr| expr.uses_buffer(it)));
        self.is_exposed || block.body.any(is_nest) || varies(&block.body) || reads_array
    }
}

/// `loops` around what `block` does.
fn plain_nest(loops: &[&Loop], block: &Block) -> Option<Stmt> {
    let has_plain_header = block.predicate.is_none()
        && block.matches.is_empty()
        && (block.init.is_none() || block.allocs.is_empty())
        && block.axes.iter().all(|axis| axis.value.is_index());
    if !has_plain_header {
        return None;
    }
    let mut values: Substitution = (block.axes.iter())
        .map(|axis| (axis.var.clone(), axis.value.cast(axis.var.dtype().scalar)))
        .collect();
    let Some(init) = &block.init else {
        let allocs = block.allocs.iter().cloned().map(StmtKind::Alloc);
        let body = Stmt::seq(allocs.map(Stmt::from).chain([block.body.clone()]));
        return Some(around(loops.iter().copied(), values.stmt(&body)));
    };
    let first_step = loops.len().checked_sub(block.reduce_axes().count())?;
    let (outer, steps) = loops.split_at(first_step);
    let init = values.stmt(init);
    let is_fixed = |expr: &Expr| !steps.iter().any(|step| expr.uses_var(&step.var));
    let is_fixed_bound = |expr: &Expr| {
        (expr.is_index() || !expr.reads_memory() && cannot_fail(expr)) && is_fixed(expr)
    };
    let are_steps = block.reduce_axes().zip(steps).all(|(axis, step)| {
        axis.value.as_var() == Some(&step.var)
            && values.range(&axis.domain).min == step.range.min
            && is_fixed_bound(&step.range.min)
            && is_fixed_bound(&step.range.extent)
    });
    let mut others = (block.axes.iter()).filter(|axis| axis.kind != AxisKind::Reduce);
    if !are_steps || !others.all(|axis| is_fixed(&axis.value)) || init.any_expr(|it| !is_fixed(it))
    {
        return None;
    }
    let steps = around(steps.iter().copied(), values.stmt(&block.body));
    Some(around(outer.iter().copied(), Stmt::seq([init, steps])))
}
