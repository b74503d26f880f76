//! Directly nested loops and what is inside them, as the proposers see it.
//!
//! This adds names to the description in [`Nest`], and handles on the loops. It knows nothing more.

use std::cell::OnceCell;

use super::propose::Proposal;
use crate::Machine;
use crate::cost::{Carried, Nest, Place, Stream, product};
use crate::ir::{Range, Stmt, Var, nest};
use crate::schedule::LoopRef;

/// The longest step, in elements, that stays near enough for shuffles.
const NEAR: i64 = 8;

pub(super) struct Sweep {
    pub name: String,
    /// Outermost first.
    pub axes: Vec<Axis>,
    pub body: Stmt,
    /// Neither holds what an iteration allocates, and `reads` leaves out what is written.
    pub reads: Vec<Stream>,
    pub writes: Vec<Stream>,
    pub nest: Nest,
    pub proposals: OnceCell<Vec<Proposal>>,
}

#[derive(Clone)]
pub(super) struct Axis {
    pub var: Var,
    pub range: Range,
    pub handle: LoopRef,
    /// Its position among the axes, and in the nest.
    pub level: usize,
    /// Whether its iterations all update the same elements.
    pub reduces: bool,
    /// The extent of its loop, which is a guess unless `fixed`.
    pub length: i64,
    pub fixed: bool,
    /// Whether the loop covers only a band of the axis.
    pub is_banded: bool,
}

impl Axis {
    /// [`Sweep::new`] fills in the rest.
    pub fn new(var: Var, range: Range, handle: LoopRef) -> Self {
        Self {
            var,
            range,
            handle,
            level: 0,
            reduces: false,
            length: 1,
            fixed: false,
            is_banded: false,
        }
    }

    /// Whether its bounds move with `outer`.
    pub fn leans_on(&self, outer: &Self) -> bool {
        self.range.min.uses_var(&outer.var) || self.range.extent.uses_var(&outer.var)
    }
}

/// How far an access moves when an axis advances by one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stride {
    Still,
    /// This many elements, in either direction.
    Near(i64),
    Far,
}

impl Stream {
    pub(super) fn uses(&self, axis: &Axis) -> bool {
        self.varies_with(axis.level)
    }

    pub(super) fn step(&self, axis: &Axis) -> Stride {
        match self.step_along(axis.level).map(i64::saturating_abs) {
            _ if !self.uses(axis) => Stride::Still,
            Some(step @ 1..=NEAR) => Stride::Near(step),
            _ => Stride::Far,
        }
    }

    /// The axis that each index is, if each is just one.
    pub(super) fn plain_axes(&self) -> Option<Vec<&Var>> {
        let varying = self.indices.iter().filter(|index| index.as_int().is_none());
        varying
            .map(|index| index.as_var().filter(|_| !self.is_indirect))
            .collect()
    }
}

impl Sweep {
    pub fn new(name: String, mut axes: Vec<Axis>, body: Stmt, place: &Place) -> Self {
        let loops = Vec::from_iter(
            axes.iter()
                .map(|axis| (axis.var.clone(), axis.range.clone())),
        );
        let nest = place.describe(&nest(&loops, body.clone()));
        let shared = nest.streams.iter().filter(|stream| !stream.is_private());
        let (writes, reads): (Vec<_>, Vec<_>) = shared.cloned().partition(|stream| stream.is_write);
        for (level, axis) in axes.iter_mut().enumerate() {
            let own = &nest.levels[level];
            (axis.level, axis.length, axis.fixed) = (level, own.trips, own.is_fixed);
            let accumulates =
                |write: &Stream| write.is_read && !write.is_indirect && !write.uses(axis);
            axis.reduces |= !writes.is_empty() && writes.iter().all(accumulates);
        }
        Self {
            name,
            axes,
            body,
            reads,
            writes,
            nest,
            proposals: OnceCell::new(),
        }
    }

    pub fn spatial(&self) -> impl DoubleEndedIterator<Item = &Axis> + Clone {
        self.axes.iter().filter(|axis| !axis.reduces)
    }

    pub fn reductions(&self) -> impl DoubleEndedIterator<Item = &Axis> + Clone {
        self.axes.iter().filter(|axis| axis.reduces)
    }

    pub fn axis(&self, var: &Var) -> Option<&Axis> {
        self.axes.iter().find(|axis| axis.var == *var)
    }

    pub fn has_inner_loops(&self) -> bool {
        self.nest.levels.len() > self.axes.len()
    }

    /// Whether the iterations of `axis` could run at once, with partial results if need be.
    pub fn is_independent(&self, axis: &Axis) -> bool {
        self.nest.carried(axis.level) <= Carried::Reductions
    }

    /// Whether it reads, under other indices, a buffer that it writes.
    pub fn is_in_place(&self) -> bool {
        self.reads_from(self).next().is_some()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Stream> + Clone {
        self.reads.iter().chain(&self.writes)
    }

    /// Its reads of what `producer` writes.
    pub fn reads_from<'a>(
        &'a self,
        producer: &'a Self,
    ) -> impl Iterator<Item = &'a Stream> + Clone {
        let is_produced = |read: &&Stream| {
            producer
                .writes
                .iter()
                .any(|write| write.buffer == read.buffer)
        };
        self.reads.iter().filter(is_produced)
    }

    /// Roughly the instructions of its body, loads included.
    pub fn size(&self) -> i64 {
        self.nest.instructions() + self.reads.len() as i64
    }

    /// How many times its body runs within its own loops.
    pub fn points(&self) -> i64 {
        product(self.axes.iter().map(|axis| axis.length))
    }

    /// How many different elements `access` touches within those loops, if no two iterations share one.
    pub fn footprint(&self, access: &Stream) -> i64 {
        let used = self.axes.iter().filter(|axis| access.uses(axis));
        product(used.map(|axis| axis.length))
    }

    /// How many elements of the result use each element of `access`.
    pub fn reuses(&self, access: &Stream) -> i64 {
        let others = self.spatial().filter(|axis| !access.uses(axis));
        product(others.map(|axis| axis.length))
    }

    /// The axis along which what it writes is contiguous.
    pub fn column(&self) -> Option<&Axis> {
        let is_contiguous = |axis| {
            self.writes
                .iter()
                .all(|write| write.step(axis) == Stride::Near(1))
        };
        self.spatial()
            .rfind(|axis| axis.length > 1 && is_contiguous(axis))
    }

    /// The lanes of a vector of the widest elements that it touches.
    pub fn lanes(&self, machine: &Machine) -> i64 {
        let each = self
            .accesses()
            .map(|access| machine.lanes(access.buffer.elem));
        each.min().unwrap_or(1)
    }
}
