//! Planning for [constants](crate::constants), whose copies are made once and so cost nothing.
//!
//! ```text
//! w[[j, k]]   =>   packed[[j / panel, k, j % panel]]
//! ```
//!
//! The panel follows from the machine and the operand, never from the rows. A tile of few rows takes
//! several panels at once, so that code for any number of rows reads the same copy.

use super::stage::Stage;
use super::sweep::{Axis, Sweep};
use super::tile_shape::NARROW;
use super::{Planner, ceil_div, unsuitable};
use crate::constants::{Steady, marked};
use crate::cost::{Guesses, Stream, product};
use crate::ir::Buffer;
use crate::schedule::{divisor_of, loads_of};
use crate::{Device, Result};

impl Planner<'_> {
    /// What is constant. A GPU keeps nothing between calls.
    pub(super) fn steady(&self) -> Steady {
        let func = self.s.func().ok();
        (func.filter(|_| self.machine.device == Device::Cpu))
            .map_or_else(Steady::default, Steady::of)
    }

    pub(super) fn is_constant(&self, buffer: &Buffer) -> bool {
        self.s
            .func()
            .is_ok_and(|func| match func.buffers().any(|param| param == buffer) {
                true => marked(func).any(|(_, constant)| constant == buffer),
                false => self.steady().has_buffer(buffer),
            })
    }

    /// Whether `producer` is to run once, which it would not as a part of `consumer`.
    pub(super) fn is_kept_from(&self, producer: &Stage, consumer: &Stage) -> bool {
        let steady = self.steady();
        // It is quicker to read the few elements that a broadcast repeats.
        let is_broadcast = matches!(&producer.reads[..], [only]
            if producer.size() == 1 && producer.footprint(only) < producer.points());
        producer.runs_once(&steady) && !consumer.runs_once(&steady) && !is_broadcast
    }

    /// Whether a tile along `column` could read a copy of `read` that is made once, and is no larger.
    pub(super) fn can_prepare(&self, sweep: &Sweep, read: &Stream, column: &Axis) -> bool {
        let is_no_larger = || {
            let load = read.buffer.load(&read.indices);
            let used = sweep.axes.iter().filter(|axis| read.uses(axis));
            let copied = used.map(|axis| ceil_div(axis.length, divisor_of(&axis.var, &load)));
            self.s.func().is_ok_and(|func| {
                let guesses = Guesses::of(func);
                product(copied) <= product(read.buffer.shape.iter().map(|dim| guesses.length(dim)))
            })
        };
        self.is_constant(&read.buffer)
            && !read.is_indirect
            && sweep.reductions().any(|step| read.uses(step))
            && column.length >= sweep.lanes(self.machine)
            && is_no_larger()
            // A copy for a stage that itself runs once would be read once.
            && !sweep.writes.iter().all(|write| self.is_constant(&write.buffer))
    }

    /// The vectors across one panel of a constant.
    pub(super) fn panel_vectors(&self, sweep: &Sweep, column: &Axis) -> i64 {
        let width = match self.widens_slowly(sweep, column) {
            true => NARROW * sweep.lanes(self.machine),
            false => self.usual_width(sweep),
        };
        let width = width.min(column.length);
        ceil_div(width, sweep.lanes(self.machine))
    }

    /// Makes `stage` read all of a constant in panels, and gives the stage that copies it.
    pub(super) fn prepare(&mut self, stage: &Stage, read: &Stream, column: &Axis) -> Result<Stage> {
        let (block, load) = (
            self.s.block_of(stage.block)?,
            read.buffer.load(&read.indices),
        );
        let position = loads_of(&block.body).iter().position(|it| **it == load);
        let step = stage.reductions().next_back().ok_or_else(unsuitable)?;
        let tiles = Vec::from_iter(block.axes.iter().map(|axis| match &axis.var {
            var if *var == column.var => {
                self.panel_vectors(stage, column) * stage.lanes(self.machine)
            }
            var if *var == step.var => self.dot_depth(stage),
            _ => 1,
        }));
        let position = position.ok_or_else(unsuitable)?;
        let copy = self.s.pack_constant(stage.block, position, tiles)?;
        Stage::of(self.s, copy)
    }
}

impl Sweep {
    pub(super) fn runs_once(&self, steady: &Steady) -> bool {
        let is_steady = |write: &Stream| steady.has_buffer(&write.buffer);
        !self.writes.is_empty() && self.writes.iter().all(is_steady)
    }
}
