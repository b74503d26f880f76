//! The ways in which a sweep could run, ranked by the cost model.
//!
//! | Shape | Loops, outermost first |
//! |---|---|
//! | As written | unchanged, and left to the vectoriser in lowering |
//! | Interchanged | the longest strides outermost |
//! | Along | the others, then one in vectors |
//! | Around | the same, with channels and a window inside the lanes; see `channels.rs` |
//! | Flat | the last few fused into one run of vectors |
//! | Streamed | strips of accumulators that stay in cache while the rows of a reduction go by |
//! | Jammed | several rows at once, which share loads or hide each other's latency |
//! | Transposed | square tiles, loaded along one axis and stored along the other |
//! | Tiled | a block of accumulators in registers; see `tile.rs` |
//!
//! A proposer only says what is possible. None knows whether it pays.

use super::sweep::{Axis, Stride, Sweep};
use super::tile_shape::MOST_VECTORS;
use super::{Planner, ceil_div};
use crate::cost::{Cut, Plan, Stream, Table};
use crate::ext::*;
use crate::ir::LoopKind::{Serial, Unrolled, Vectorized};
use crate::ir::{Expr, Stmt, Var};

/// The rows that are computed at once. More would need more address registers than there are.
pub(super) const JAMMED_ROWS: i64 = 4;
/// Instructions in a body beyond which copies of it overflow the cache of decoded instructions.
pub(super) const JAMMED_BODY: i64 = 52;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    AsWritten,
    Interchanged,
    Along,
    Around,
    /// Over so many axes.
    Flat(usize),
    Streamed,
    Jammed,
    Transposed,
    Tiled,
}

#[derive(Clone)]
pub(super) struct Proposal {
    pub shape: Shape,
    pub plan: Plan,
    pub cycles: f64,
}

impl Shape {
    /// How much faster than the simplest it must seem, for the model's error and the longer compilation.
    fn doubt(self) -> f64 {
        match self {
            Self::Along | Self::Around | Self::Flat(_) | Self::Tiled | Self::Jammed => 1.0,
            _ => 1.05,
        }
    }
}

fn whole<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> impl Iterator<Item = Cut> {
    axes.into_iter().map(|axis| Cut::rest(&axis.var))
}

impl Sweep {
    /// A plan in which the axes of `inner` come last, cut as it says, and the others stay as they are.
    pub(super) fn ending_in(&self, inner: impl IntoIterator<Item = Cut>) -> Plan {
        let inner = Vec::from_iter(inner);
        let stays = |axis: &&Axis| inner.iter().all(|cut| cut.var != axis.var);
        let outer = Vec::from_iter(whole(self.axes.iter().filter(stays)));
        Plan::new(outer.into_iter().chain(inner))
    }

    /// The axis along which rows could be computed at once, with vectors along `column`.
    pub(super) fn jammed_row(&self, column: &Axis) -> Option<&Axis> {
        self.spatial()
            .rfind(|axis| axis.var != column.var && axis.length > 1)
    }

    /// The axes, with those that take the longest steps through memory first.
    fn by_stride(&self) -> Vec<&Axis> {
        let reach = |axis: &&Axis| {
            let step = |it: &Stream| {
                it.step_along(axis.level)
                    .map_or(i64::MAX, i64::saturating_abs)
            };
            let bytes = self
                .accesses()
                .map(|it| step(it).saturating_mul(it.elem_bytes()).min(Table::PAGE));
            std::cmp::Reverse(bytes.sum::<i64>())
        };
        let mut axes = Vec::from_iter(&self.axes);
        axes.sort_by_key(reach);
        axes
    }
}

impl Planner<'_> {
    /// The proposals for `sweep`, in the order in which to try them.
    pub(super) fn proposals<'a>(&self, sweep: &'a Sweep) -> &'a [Proposal] {
        sweep.proposals.get_or_init(|| {
            let costed = self.plans(sweep).into_iter().map(|(shape, plan)| Proposal {
                cycles: sweep.nest.cycles(std::slice::from_ref(&plan), self.machine)
                    * shape.doubt(),
                shape,
                plan,
            });
            let mut all = Vec::from_iter(costed);
            all.sort_by(|a, b| a.cycles.total_cmp(&b.cycles));
            let first = self.choices.choose(&sweep.name, "shape", 0, 1..all.len());
            all[..=first].rotate_right(1);
            all
        })
    }

    /// The cycles of `sweep` under its first proposal.
    pub(super) fn cycles(&self, sweep: &Sweep) -> f64 {
        self.proposals(sweep)
            .first()
            .map_or(0.0, |best| best.cycles)
    }

    fn plans(&self, sweep: &Sweep) -> Vec<(Shape, Plan)> {
        let mut plans = Vec::from_iter(self.flat(sweep));
        plans.extend(
            self.usual_tiles(sweep)
                .into_iter()
                .map(|plan| (Shape::Tiled, plan)),
        );
        let by_stride = sweep.by_stride();
        let is_reordered = !by_stride.is_sorted_by_key(|axis| axis.level);
        let is_useful = |axis: &&Axis| axis.length > 1 && sweep.is_independent(axis);
        for axis in sweep.axes.iter().rev().filter(is_useful) {
            let along = || Cut::rest(&axis.var).with_kind(Vectorized);
            if !axis.reduces && sweep.reductions().next().is_some() {
                // Accumulators that all fit the registers have no reason to be in memory.
                let fits = axis.fixed && axis.length <= MOST_VECTORS * sweep.lanes(self.machine);
                if !(fits && sweep.is_tiled_along(axis)) {
                    plans.push((Shape::Streamed, self.streamed(sweep, axis, 1)));
                }
            } else {
                plans.push((Shape::Along, sweep.ending_in([along()])));
                let others = by_stride
                    .iter()
                    .copied()
                    .filter(|other| other.var != axis.var);
                if !others.clone().is_sorted_by_key(|axis| axis.level) {
                    plans.push((Shape::Along, Plan::new(whole(others).chain([along()]))));
                }
                // Lanes keep their own best only while a loop stays with one `argmax`.
                if !(axis.reduces && sweep.writes.iter().any(|it| it.is_selection)) {
                    plans.extend(self.jammed(sweep, axis).map(|plan| (Shape::Jammed, plan)));
                }
            }
            plans.extend(self.around(sweep, axis));
        }
        plans.extend(self.transposed(sweep).map(|plan| (Shape::Transposed, plan)));
        if is_reordered {
            plans.push((Shape::Interchanged, Plan::new(whole(by_stride))));
        }
        plans.extend(
            self.jammed_recurrences(sweep)
                .map(|plan| (Shape::Jammed, plan)),
        );
        plans.push((Shape::AsWritten, Plan::new([])));
        plans
    }

    /// With a strip for each of so many `threads`. They must not choose a shape, since that may order a sum.
    pub(super) fn streamed(&self, sweep: &Sweep, axis: &Axis, threads: i64) -> Plan {
        let lanes = sweep.lanes(self.machine);
        let fitting = (self.machine.l1_bytes / 2 / self.machine.vector_bytes) as i64;
        let vectors = ceil_div(axis.length, lanes * threads).clamp(8, fitting.max(8));
        let vectors = match axis.fixed {
            true => vectors.min(ceil_div(axis.length, lanes)),
            false => vectors,
        };
        let vectors =
            self.choices
                .scale(&sweep.name, "strip", vectors, ceil_div(axis.length, lanes));
        // Several rows are taken at once, so that the accumulators are stored less often.
        let last = sweep
            .reductions()
            .next_back()
            .filter(|_| !sweep.has_inner_loops());
        // A short reduction would spend much of its time in a partial group.
        let rows = match last.filter(|it| it.fixed && it.length < 8 * JAMMED_ROWS) {
            Some(short)
                if short.length * sweep.size() <= JAMMED_ROWS * JAMMED_BODY
                    && short.length <= 4 * JAMMED_ROWS =>
            {
                short.length
            }
            Some(short) => (1..2 * JAMMED_ROWS)
                .rfind(|rows| short.length % rows == 0)
                .unwrap_or(1),
            None => JAMMED_ROWS,
        };
        let rows = self.choices.choose(&sweep.name, "rows", rows, [8, 2, 1]);
        let strips = [Cut::rest(&axis.var)]
            .into_iter()
            .chain(whole(sweep.reductions()));
        let rows = last.map(|last| Cut::of(&last.var, rows.min(last.length), Unrolled));
        let tile = rows
            .into_iter()
            .chain([Cut::of(&axis.var, lanes, Vectorized)]);
        sweep.ending_in(
            strips
                .chain([Cut::of(&axis.var, vectors, Serial)])
                .chain(tile),
        )
    }

    /// Rows of a stencil that share what they load, or dot products that share an operand.
    fn jammed(&self, sweep: &Sweep, column: &Axis) -> Option<Plan> {
        let row = sweep
            .jammed_row(column)
            .filter(|_| sweep.size() <= JAMMED_BODY && !sweep.has_inner_loops())?;
        let is_shared = |read: &Stream, row: &Axis| {
            let is_above = |other: &Stream| {
                other
                    .distance_to(read, row.level)
                    .is_some_and(|rows| rows < JAMMED_ROWS)
            };
            read.uses(column)
                && (column.reduces && !read.uses(row) || sweep.reads.iter().any(is_above))
        };
        let shares = |row: &&Axis| {
            sweep.is_independent(row) && sweep.reads.iter().any(|read| is_shared(read, row))
        };
        if !shares(&row) {
            return None;
        }
        let lanes = sweep.lanes(self.machine);
        let count = self
            .choices
            .choose(&sweep.name, "rows", JAMMED_ROWS, [8, 2, 6])
            .min(row.length);
        if !column.reduces {
            let vectors = (2 * Table::CACHE_LINE / self.machine.vector_bytes as i64).clamp(2, 4);
            return Some(sweep.ending_in(whole([row, column]).chain([
                Cut::of(&row.var, count, Unrolled),
                Cut::of(&column.var, vectors, Unrolled),
                Cut::of(&column.var, lanes, Vectorized),
            ])));
        }
        // Beside a diagonal each row takes guarded steps of its own, which only a long row makes up for.
        if column.leans_on(row) && column.length < 2 * count * lanes {
            return None;
        }
        let second = (sweep.spatial().rev())
            .find(|axis| axis.level < row.level && axis.length > 1)
            .filter(shares);
        let fitting = (self.machine.vector_registers as i64 / 2 / count).max(1);
        let rows = second
            .map(|axis| (axis, fitting.min(axis.length)))
            .into_iter()
            .chain([(row, count)]);
        let lanes =
            sweep.nest.lanes(column.level, self.machine) * if second.is_some() { 1 } else { 2 };
        let steps = sweep
            .reductions()
            .filter(|step| step.var != column.var)
            .chain([column]);
        let tile = rows
            .clone()
            .map(|(axis, count)| Cut::of(&axis.var, count, Unrolled));
        let outer = whole(rows.map(|(axis, _)| axis).chain(steps));
        Some(
            sweep.ending_in(
                outer
                    .chain(tile)
                    .chain([Cut::of(&column.var, lanes, Vectorized)]),
            ),
        )
    }

    /// Independent rows whose steps each wait for the one before.
    fn jammed_recurrences(&self, sweep: &Sweep) -> Option<Plan> {
        let steps = sweep
            .axes
            .last()
            .filter(|last| !sweep.is_independent(last))?;
        let row = sweep
            .jammed_row(steps)
            .filter(|row| sweep.is_independent(row))?;
        let rows = Cut::of(&row.var, JAMMED_ROWS.min(row.length), Unrolled);
        let is_light = sweep.size() <= JAMMED_BODY && !sweep.has_inner_loops();
        is_light.then(|| sweep.ending_in(whole([row, steps]).chain([rows])))
    }

    /// The innermost axes as one long run, where every buffer is contiguous across them.
    fn flat(&self, sweep: &Sweep) -> Option<(Shape, Plan)> {
        let (last, lanes) = (sweep.axes.last()?, sweep.lanes(self.machine));
        let spans = |count: usize| {
            let axes = &sweep.axes[sweep.axes.len() - count..];
            let ends_in_them = |access: &Stream| {
                let Some(first) = access.indices.len().checked_sub(count) else {
                    return false;
                };
                let is_whole = |(dim, axis): (usize, &Axis)| {
                    access.indices[first + dim].as_var() == Some(&axis.var)
                        && (dim == 0
                            || access.buffer.shape[first + dim].as_int() == Some(axis.length))
                };
                let moves = |index: &Expr| axes.iter().any(|axis| index.uses_var(&axis.var));
                axes.iter().enumerate().all(is_whole)
                    && !access.is_indirect
                    && !access.indices[..first].iter().any(moves)
            };
            let is_alike = |axis: &Axis| {
                axis.fixed && axis.reduces == last.reduces && sweep.is_independent(axis)
            };
            sweep
                .accesses()
                .all(|access| ends_in_them(access) || !axes.iter().any(|axis| access.uses(axis)))
                && axes.iter().all(is_alike)
        };
        let count = (2..=sweep.axes.len())
            .take_while(|&count| self.dense && spans(count))
            .last()?;
        // An axis that is more than an index would have to be divided out again in every lane.
        let is_needed = |axis: &Axis| sweep.body.any(|stmt| uses_as_value(stmt, &axis.var));
        let is_whole_vectors = last.length % lanes == 0 && last.length >= 8 * lanes;
        if is_whole_vectors
            || last.length >= lanes / 2 && sweep.axes.iter().rev().take(count).any(is_needed)
        {
            return None;
        }
        let lanes = Cut::of(
            &last.var,
            sweep.nest.lanes(last.level, self.machine),
            Vectorized,
        );
        let plan = Plan {
            is_flat: true,
            ..Plan::new(whole(&sweep.axes).chain([lanes]))
        };
        Some((Shape::Flat(count), plan))
    }

    /// Square tiles, which lowering loads along the source's rows and transposes in registers.
    fn transposed(&self, sweep: &Sweep) -> Option<Plan> {
        let column = sweep
            .column()
            .filter(|_| sweep.reductions().next().is_none())?;
        let across = sweep
            .reads
            .iter()
            .find(|read| read.step(column) == Stride::Far && !read.is_indirect)?;
        let source = sweep
            .axes
            .iter()
            .find(|axis| across.step_along(axis.level) == Some(1))?;
        let lanes = sweep.lanes(self.machine);
        let suits = 2 * lanes <= self.machine.vector_registers as i64
            && [source, column]
                .iter()
                .all(|axis| axis.length >= lanes / 2 && sweep.is_independent(axis));
        if !suits || sweep.has_inner_loops() {
            return None;
        }
        // Stores that go through the caches hold up the loads, which then need longer runs to be prefetched.
        let usual = if self.is_internal(sweep) || self.streams_single_vectors() {
            8
        } else {
            32
        };
        let tiles = (self.choices).choose(&sweep.name, "block", usual, [8, 32, 4, 16, 2, 1, 64]);
        // An output is written in whole cache lines, so that none has to be fetched twice.
        let vectors = match self.is_internal(sweep) {
            true => 1,
            false => (Table::CACHE_LINE / self.machine.vector_bytes as i64).max(1),
        };
        Some(sweep.ending_in(whole([source, column]).chain([
            Cut::of(
                &source.var,
                tiles.min(ceil_div(source.length, lanes)),
                Serial,
            ),
            Cut::of(&source.var, lanes, Unrolled),
            Cut::of(&column.var, vectors, Unrolled),
            Cut::of(&column.var, lanes, Vectorized),
        ])))
    }
}

/// Whether `stmt` itself uses `var` outside the indices of its accesses.
fn uses_as_value(stmt: &Stmt, var: &Var) -> bool {
    let mut found = false;
    let mut search = |expr: &Expr| {
        expr.walk(&mut |node| {
            found |= node.as_var() == Some(var);
            node.as_load().is_none()
        })
    };
    match stmt.as_store() {
        Some(store) => search(&store.value),
        None => stmt.for_each_expr(search),
    }
    found
}
