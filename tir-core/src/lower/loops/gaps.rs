//! Has a vectorised loop store again the elements that it leaves alone, so that its stores need no masks.
//!
//! ```text
//! p[[x, 0]] = a; p[[x, 1]] = b;   =>   …; p[[x, 2]] = p[[x, 2]];
//! if c { p[x] = a; }              =>   p[x] = if c { a } else { p[x] };   // where masks are slow
//! ```
//!
//! A copy of an element to itself changes nothing, if it is in bounds and nothing else uses that element at
//! the same time. The second is proved afresh on the result.

use std::collections::BTreeSet;

use super::held::{hold, updated_pixels};
use crate::analysis::Accesses;
use crate::analysis::facts::{map_within, try_map_within};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Buffer, Expr, Loop, LoopKind, PrimFunc, Scalar, Stmt, StmtKind, Var, VarKind};
use crate::lower::context::{self, is_total, is_within};
use crate::{Machine, Result, ensure};

/// The most channels of a pixel.
const CHANNELS: i64 = 4;

pub(crate) fn fill_gaps(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let mut concurrent = Vec::new();
    let facts = &mut context::on_entry(func);
    let filled = func.with_body(fill(
        &func.body,
        &mut Vec::new(),
        &mut concurrent,
        machine,
        facts,
    ));
    if concurrent.is_empty() {
        return func.clone();
    }
    let accesses = Accesses::of(&filled);
    let is_safe = |(var, kind): &(Var, LoopKind)| match kind {
        LoopKind::Parallel => accesses.check_race_free_as_allocated(var).is_ok(),
        _ => accesses.check_kind(var, *kind).is_ok(),
    };
    match concurrent.iter().all(is_safe) {
        true => filled,
        false => func.clone(),
    }
}

type Marked = Vec<(Var, LoopKind)>;

/// Adds to `concurrent` the loops whose iterations must be proved apart again.
fn fill(
    stmt: &Stmt,
    around: &mut Marked,
    concurrent: &mut Marked,
    machine: &Machine,
    facts: &mut Analyzer,
) -> Stmt {
    let blends = |inner: &Loop| {
        !machine.has_mask_registers() && inner.body.any(|it| narrow_stores(it).is_some())
    };
    let has_gaps = |inner: &Loop| {
        inner.kind == LoopKind::Vectorized
            && (blends(inner) || !pixels(inner).is_empty() || !updated_pixels(inner).is_empty())
    };
    if !stmt.any(|it| it.as_loop().is_some_and(has_gaps)) {
        return stmt.clone();
    }
    let depth = around.len();
    let marked =
        (stmt.as_loop()).filter(|it| matches!(it.kind, LoopKind::Vectorized | LoopKind::Parallel));
    around.extend(marked.map(|it| (it.var.clone(), it.kind)));
    let done = match marked.filter(|it| it.kind == LoopKind::Vectorized) {
        Some(inner) => facts.scoped(|facts| {
            facts.bind_range(&inner.var, &inner.range);
            let mut filled = inner.clone();
            for pixel in updated_pixels(inner) {
                filled.body = hold(&filled.body, &pixel, facts);
            }
            if blends(inner) {
                filled.body = blend_within(&filled.body, facts);
            }
            let copies = Vec::from_iter(pixels(&filled).iter().filter_map(|it| it.copies(facts)));
            if !copies.is_empty() || !filled.body.same(&inner.body) {
                concurrent.extend(around.iter().cloned());
            }
            filled
                .with_body(Stmt::seq([filled.body.clone()].into_iter().chain(copies)))
                .into()
        }),
        None => map_within(stmt, facts, &mut |it, facts| {
            fill(it, around, concurrent, machine, facts)
        }),
    };
    around.truncate(depth);
    done
}

pub(super) fn is_on_data(condition: &Expr) -> bool {
    let is_datum = |node: &Expr| node.as_var().is_some_and(|it| it.kind() == VarKind::Data);
    condition.reads_memory() || condition.any(is_datum)
}

/// The condition and the arm of an `if` on data that only stores elements of under four bytes.
fn narrow_stores(stmt: &Stmt) -> Option<(&Expr, &Stmt)> {
    let StmtKind::If(condition, then, None) = stmt.kind() else {
        return None;
    };
    let is_other = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Store(store) => store.buffer.elem.bytes() >= 4 || store.buffer.rank() == 0,
        StmtKind::For(inner) => {
            inner.range.extent.as_int().is_none() || inner.range.min.as_int().is_none()
        }
        kind => !matches!(kind, StmtKind::Seq(_)),
    };
    (is_on_data(condition) && !then.any(is_other)).then_some((condition, then))
}

/// `stmt`, with each such `if` that always runs as stores that always do.
fn blend_within(stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
    let Some((condition, then)) = narrow_stores(stmt) else {
        return match stmt.kind() {
            StmtKind::Seq(_) | StmtKind::For(_) => map_within(stmt, facts, &mut blend_within),
            _ => stmt.clone(),
        };
    };
    let holds = Var::data("holds", Scalar::Bool);
    match blended(then, &holds, facts) {
        Ok(stores) => Stmt::seq([Stmt::bind(holds, condition.clone()), stores]),
        Err(_) => stmt.clone(),
    }
}

fn blended(stmt: &Stmt, holds: &Var, facts: &mut Analyzer) -> Result<Stmt> {
    let Some(store) = stmt.as_store() else {
        return try_map_within(stmt, facts, &mut |it, facts| blended(it, holds, facts));
    };
    ensure!(
        is_inside(&store.buffer, &store.indices, facts),
        Compile,
        "it may be out of bounds"
    );
    let old = Var::data("old", store.buffer.elem);
    let value = Expr::if_else(holds.expr(), store.value.clone(), old.expr());
    let stored = store
        .buffer
        .store(&store.indices, value)
        .at_line(stmt.line());
    Ok(Stmt::seq([
        Stmt::bind(old, store.buffer.load(&store.indices)),
        stored,
    ]))
}

pub(super) fn is_inside(buffer: &Buffer, indices: &[Expr], facts: &Analyzer) -> bool {
    let is_valid = |(index, extent): (&Expr, _)| {
        index.is_index() && is_total(index, facts) && is_within(index, extent, facts)
    };
    indices.iter().zip(&buffer.shape).all(is_valid)
}

/// The elements side by side that one iteration has to itself.
pub(super) struct Pixel {
    pub buffer: Buffer,
    /// The indices of the first.
    pub first: Vec<Expr>,
    pub channels: i64,
    stored: BTreeSet<i64>,
}

impl Pixel {
    pub fn channel(&self, nth: i64, facts: &Analyzer) -> Vec<Expr> {
        let mut indices = self.first.clone();
        if let Some(last) = indices.last_mut() {
            *last = facts.simplify_index(&(&*last + nth));
        }
        indices
    }

    /// Those of the channels that are not stored, if there are any and they are in bounds.
    fn copies(&self, facts: &Analyzer) -> Option<Stmt> {
        let copy = |channel: i64| {
            let indices = self.channel(channel, facts);
            is_inside(&self.buffer, &indices, facts)
                .then(|| self.buffer.store(&indices, self.buffer.load(&indices)))
        };
        let gaps = (0..self.channels).filter(|channel| !self.stored.contains(channel));
        let copies: Vec<Stmt> = gaps.map(copy).collect::<Option<_>>()?;
        (!copies.is_empty()).then(|| Stmt::seq(copies))
    }
}

/// The pixels that `inner` stores to in every iteration.
fn pixels(inner: &Loop) -> Vec<Pixel> {
    let mut found = Vec::<Pixel>::new();
    for stmt in inner.body.as_slice() {
        let short = stmt.as_loop();
        for store in short
            .map_or(stmt, |it| &it.body)
            .as_slice()
            .iter()
            .filter_map(Stmt::as_store)
        {
            let Some(pixel) = pixel(&store.buffer, &store.indices, inner, short) else {
                continue;
            };
            match found
                .iter_mut()
                .find(|it| (&it.buffer, &it.first) == (&pixel.buffer, &pixel.first))
            {
                Some(same) => same.stored.extend(pixel.stored),
                None => found.push(pixel),
            }
        }
    }
    found.retain(|it| {
        (it.stored.len() as i64) < it.channels
            && !inner.body.allocated_buffers().contains(&it.buffer)
    });
    found
}

/// The pixel of an access in `inner`, which may move with a `short` loop inside that.
pub(super) fn pixel(
    buffer: &Buffer,
    indices: &[Expr],
    inner: &Loop,
    short: Option<&Loop>,
) -> Option<Pixel> {
    let (last, leading) = indices
        .split_last()
        .filter(|_| indices.iter().all(Expr::is_index))?;
    let is_packed = buffer
        .shape
        .last()?
        .as_int()
        .is_some_and(|it| it <= CHANNELS);
    if last.as_var() == Some(&inner.var)
        || !is_packed && leading.iter().any(|it| it.uses_var(&inner.var))
    {
        return None;
    }
    let facts = Analyzer::new();
    let mut position = facts.linear(last);
    let channels = match (position.coefficient(&inner.var), leading.last()) {
        (0, Some(column)) if facts.linear(column).coefficient(&inner.var) == 1 => {
            buffer.shape.last()?.as_int()?
        }
        (step, _) => step,
    };
    (2..=CHANNELS).contains(&channels).then_some(())?;
    let mut stored = 0..1;
    if let Some(short) = short {
        let (first, count) = (short.range.min.as_int()?, short.range.extent.as_int()?);
        (position.coefficient(&short.var) == 1).then_some(())?;
        (position, stored) = (
            position.without(&short.var),
            first..first.checked_add(count)?,
        );
    }
    let phase = position.constant().rem_euclid(channels);
    let start = facts.simplify_index(&(position.to_expr(last.dtype()) - phase));
    let first = Vec::from_iter(leading.iter().cloned().chain([start]));
    let own = inner.body.defined_vars();
    let fits = stored.start >= -phase && stored.end <= channels - phase;
    (fits && !first.iter().any(|it| it.uses_any(&own))).then(|| Pixel {
        buffer: buffer.clone(),
        first,
        channels,
        stored: stored.map(|channel| channel + phase).collect(),
    })
}
