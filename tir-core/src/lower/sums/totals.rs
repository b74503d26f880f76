//! The `f64` totals that hold the finished blocks of a running sum: one for each element of a box
//! around those that the sum's loop updates.

use crate::analysis::{Addition, RunningSum};
use crate::arith::{Analyzer, Interval};
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, Loop, LoopKind, PrimFunc, Range, Scalar, Scope, Stmt, StmtKind, Var,
};
use crate::lower::context::{self, is_within, when_all};
use crate::lower::fold;
use crate::{Device, Machine};

/// Each total takes two of a GPU thread's registers, which a larger tile cannot spare.
const MOST_ON_A_GPU: i64 = 8;

pub(super) struct Totals {
    sum: Buffer,
    totals: Buffer,
    /// The box, which lies within `sum`.
    ranges: Vec<Range>,
    /// How many elements along the last dimension move at once.
    lanes: i64,
    fit_in_registers: bool,
    is_threaded: bool,
}

impl Totals {
    /// `None` if it is not known before the loop `repeating` which elements it may update.
    pub fn of(
        sum: &RunningSum,
        repeating: &Stmt,
        machine: &Machine,
        facts: &Analyzer,
    ) -> Option<Self> {
        let buffer = sum.buffer;
        let box_of = |is_guarded: bool| -> Option<Vec<Range>> {
            let dims = 0..buffer.rank();
            dims.map(|dim| range_of(sum, dim, is_guarded, repeating, facts))
                .collect()
        };
        let mut ranges = box_of(false)?;
        let vector = (sum.steps[0].loops.iter().filter_map(|it| it.as_loop()))
            .find(|inner| inner.kind == LoopKind::Vectorized)
            .filter(|inner| {
                (sum.steps[0].store.indices.last()).is_some_and(|it| it.uses_var(&inner.var))
            });
        let lanes = vector
            .and_then(|inner| inner.range.extent.as_int())
            .unwrap_or(1);
        let (lanes, room) = match machine.device {
            Device::Cpu => (lanes, lanes * machine.vector_registers as i64),
            Device::Cuda => (1, MOST_ON_A_GPU),
        };
        let elements =
            (ranges.iter()).try_fold(1_i64, |all, range| all.checked_mul(range.extent.as_int()?));
        let fit_in_registers = elements.is_some_and(|elements| elements <= room)
            && (machine.device == Device::Cuda || sum.steps.iter().all(is_one_tile));

        // A whole tile moves in whole vectors, but a larger box must keep to its own thread's part.
        let guarded = (!fit_in_registers).then(|| box_of(true)).flatten();
        let mut shape = Vec::new();
        for (at, (range, dim)) in ranges.iter_mut().zip(&buffer.shape).enumerate() {
            let is_constant = range.extent.as_int().is_some();
            shape.push(match (fit_in_registers, is_constant) {
                (true, _) => range.extent.clone(),
                (_, true) => facts.simplify(&range.extent.min(dim).max(0)),
                _ => dim.clone(),
            });
            let limit = guarded
                .as_ref()
                .map_or(range.clone(), |guarded| guarded[at].clone());
            if limit != *range
                || !is_within(&range.min, dim, facts)
                || !facts.can_prove_le(&range.end(), dim)
            {
                let start = facts.simplify(&range.min.max(&limit.min).max(0));
                let end = range.end().min(limit.end()).min(dim);
                *range = Range::new(&start, facts.simplify(&(end - &start).min(&shape[at])));
            }
        }
        let name = format!("{}_total", buffer.name);
        Some(Self {
            sum: buffer.clone(),
            totals: Buffer::scratch(name, Scalar::F64, shape)
                .with(|info| info.scope = Scope::Local),
            ranges,
            lanes,
            fit_in_registers,
            is_threaded: false,
        })
    }

    /// Whether the elements are so few that the loop may keep them in registers.
    pub fn fit_in_registers(&self) -> bool {
        self.fit_in_registers
    }

    /// Whether the box is all of a buffer that `func` allocates.
    pub fn are_a_whole_temporary(&self, func: &PrimFunc) -> bool {
        func.buffers().all(|param| *param != self.sum)
            && self.sum.const_shape() == self.totals.const_shape()
    }

    /// The same totals, moved by loops that suit those around them.
    pub fn placed(self, is_in_vector: bool, is_threaded: bool) -> Self {
        Self {
            lanes: if is_in_vector { 1 } else { self.lanes },
            is_threaded: is_threaded && !self.fit_in_registers && self.ranges.len() > 1,
            ..self
        }
    }

    pub fn allocate(&self) -> Stmt {
        StmtKind::Alloc(self.totals.clone()).into()
    }

    pub fn start(&self) -> Stmt {
        self.for_each(|_, total| self.totals.store(total, Expr::float(-0.0, Scalar::F64)))
    }

    /// Moves each element of the sum into its total.
    pub fn take(&self) -> Stmt {
        self.for_each(|element, total| {
            Stmt::seq([
                self.totals.store(total, self.both(element, total)),
                self.sum.store(element, Expr::float(-0.0, Scalar::F32)),
            ])
        })
    }

    pub fn give_back(&self) -> Stmt {
        self.for_each(|element, total| {
            (self.sum).store(element, self.both(element, total).cast(Scalar::F32))
        })
    }

    fn both(&self, element: &[Expr], total: &[Expr]) -> Expr {
        self.totals.load(total) + self.sum.load(element).cast(Scalar::F64)
    }

    /// Loops over the box, around `body` of the indices of an element and of its total.
    fn for_each(&self, body: impl Fn(&[Expr], &[Expr]) -> Stmt) -> Stmt {
        let (mut loops, mut offsets, mut guard) = (Vec::new(), Vec::new(), None);
        for (dim, Range { extent, .. }) in self.ranges.iter().enumerate() {
            // Accumulators stay in registers only if every index is a constant.
            let kind = match extent.as_int() {
                Some(_) if self.fit_in_registers => LoopKind::Unrolled,
                _ if self.is_threaded && dim == 0 => LoopKind::Parallel,
                _ => LoopKind::Serial,
            };
            let var = Var::index("element");
            if dim + 1 < self.ranges.len() || self.lanes == 1 {
                offsets.push(var.expr());
                loops.push((var, extent.clone(), kind));
                continue;
            }
            let lane = Var::index("lane");
            let offset = &var * self.lanes + &lane;
            if extent
                .as_int()
                .is_none_or(|extent| extent % self.lanes != 0)
            {
                guard = Some(offset.lt(extent));
            }
            let vectors =
                Analyzer::new().simplify(&(extent + (self.lanes - 1)).div_floor(self.lanes));
            loops.extend([
                (var, vectors, kind),
                (lane, self.lanes.into(), LoopKind::Vectorized),
            ]);
            offsets.push(offset);
        }
        let element: Vec<Expr> = (self.ranges.iter().zip(&offsets))
            .map(|(range, offset)| fold::add(&range.min, offset))
            .collect();
        let body = when_all(guard, body(&element, &offsets));
        loops.into_iter().rfold(body, |body, (var, extent, kind)| {
            Loop::new(var, Range::up_to(extent), body)
                .with_kind(kind)
                .into()
        })
    }
}

/// Whether every loop that moves `step` from one element to another will be written out.
fn is_one_tile(step: &Addition) -> bool {
    let moves = |inner: &&Loop| step.store.indices.iter().any(|it| it.uses_var(&inner.var));
    (step
        .loops
        .iter()
        .filter_map(|it| it.as_loop())
        .filter(moves))
    .all(context::is_tile)
}

/// The indices along `dim` that the steps of `sum` may update, within their guards if `is_guarded`.
fn range_of(
    sum: &RunningSum,
    dim: usize,
    is_guarded: bool,
    repeating: &Stmt,
    facts: &Analyzer,
) -> Option<Range> {
    let inside = repeating.defined_vars();
    let intervals = sum.steps.iter().map(|step| {
        let index = &step.store.indices[dim];
        if !index.uses_any(&inside) {
            return Some(Interval::point(index));
        }
        let around = [repeating].into_iter().chain(step.loops.iter().copied());
        let loops: Vec<(Var, Range)> = (around.filter_map(Stmt::as_loop))
            .map(|inner| inner.counter())
            .collect();
        let guards = if is_guarded { &step.guards[..] } else { &[] };
        index
            .is_index()
            .then(|| facts.bounds_under(index, &loops, guards))
    });
    let intervals: Vec<Interval> = intervals.collect::<Option<_>>()?;
    let all =
        (intervals.into_iter()).reduce(|a, b| if a == b { a } else { facts.union(&a, &b) })?;
    let is_known = |bound: &Expr| !bound.uses_any(&inside) && context::is_total(bound, facts);
    (facts.range_of(&all)).filter(|range| is_known(&range.min) && is_known(&range.extent))
}
