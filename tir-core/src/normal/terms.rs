//! Writes out a reduction of a few steps whose results are only the terms of another, such as a distance
//! within a sum of forces.
//!
//! ```text
//! t = compute(|i, j| (0..3).map(|k| d(i, j, k)).sum());   =>   t = compute(|i, j| d(i, j, 0) + d(i, j, 1) + d(i, j, 2));
//! y = compute(|i| (0..N).map(|j| f(t[[i, j]])).sum());
//! ```
//!
//! It is then elementwise, and can be inlined. The steps keep their order, and each reads only the element
//! that the one before has written, so the last value is the same.

use crate::analysis::Update;
use crate::ext::*;
use crate::ir::{AxisKind, Block, Buffer, Expr, Loop, Stmt, StmtKind, Store, around};
use crate::updated;

/// As many as a point has coordinates, or a pixel channels.
const MOST_STEPS: i64 = 4;

pub(super) fn write_out_terms(stmt: &Stmt) -> Stmt {
    if !stmt.holds_block() || stmt.as_block().is_some() {
        return stmt.clone();
    }
    let stmt = stmt.map_children(write_out_terms);
    let StmtKind::Seq(stages) = stmt.kind() else {
        return stmt;
    };
    let written = |at: usize| {
        let is_term = |buffer: &Buffer| {
            let reads = |stage: &&Stmt| stage.any_expr(|expr| expr.uses_buffer(buffer));
            let reader = stages[at + 1..].iter().find(reads);
            reader
                .and_then(nest)
                .is_some_and(|(_, block)| block.init.is_some())
        };
        written_out(&stages[at], is_term)
    };
    let new = Vec::from_iter((0..stages.len()).map(written));
    if new.iter().all(Option::is_none) {
        return stmt;
    }
    Stmt::seq((new.into_iter().zip(stages)).map(|(new, old)| new.unwrap_or_else(|| old.clone())))
}

fn nest(stage: &Stmt) -> Option<(Vec<&Loop>, &Block)> {
    let loops = Vec::from_iter(stage.nested_loops());
    let block = loops.last()?.body.as_block()?;
    Some((loops, block))
}

fn written_out(stage: &Stmt, is_term: impl Fn(&Buffer) -> bool) -> Option<Stmt> {
    let (loops, block) = nest(stage)?;
    let (steps, outer) = loops.split_last()?;
    let (start, update) = (block.init.as_ref()?.as_store()?, block.body.as_store()?);
    let (own, others): (Vec<_>, Vec<_>) =
        (block.axes.iter().cloned()).partition(|it| it.kind == AxisKind::Reduce);
    let [step] = &own[..] else { return None };
    let (first, count) = (steps.range.min.as_int()?, steps.range.extent.as_int()?);
    let is_fixed = |expr: &Expr| !expr.uses_var(&steps.var) && !expr.uses_var(&step.var);
    let suits = (1..=MOST_STEPS).contains(&count)
        && step.value.as_var() == Some(&steps.var)
        && step.domain == steps.range
        && (block.predicate.is_none() && block.matches.is_empty() && block.allocs.is_empty())
        && others.iter().all(|it| {
            is_fixed(&it.value) && is_fixed(&it.domain.min) && is_fixed(&it.domain.extent)
        })
        && (&start.buffer, &start.indices, &start.mask) == (&update.buffer, &update.indices, &None)
        && (!start.value.reads_memory()
            && is_fixed(&start.value)
            && start
                .indices
                .iter()
                .all(|it| it.as_var().is_some() && is_fixed(it)))
        && !update.value.uses_var(&steps.var)
        && Update::of(update).is_some()
        && is_term(&update.buffer);
    if !suits {
        return None;
    }
    let element = update.buffer.load(&update.indices);
    let value = (0..count).fold(start.value.clone(), |so_far, nth| {
        let at = Expr::int(first + nth, step.var.dtype().scalar);
        let next = update.value.substitute(&step.var, at);
        next.replace(&mut |node| (*node == element).then(|| so_far.clone()))
    });
    let body = Stmt::from(updated!(Store {
        value,
        ..update.clone()
    }))
    .at_line(block.body.line());
    let block = block.with(|block| (block.axes, block.init, block.body) = (others, None, body));
    Some(around(outer.iter().copied(), block.into()))
}
