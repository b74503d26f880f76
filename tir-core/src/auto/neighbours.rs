//! Running neighbouring sweeps over the same arrays a band at a time, so that the later ones find them in cache.
//!
//! ```text
//! for i { m[i] = … }              for band { for i in band { m[i] = … }
//! for i { w[i] -= m[i] }     =>              for i in band { w[i] -= m[i] } }
//! ```
//!
//! Unlike the stages of `fuse.rs`, these may write outputs and work in place. Nothing is computed twice.

use super::propose::JAMMED_ROWS;
use super::stage::Stage;
use super::sweep::Axis;
use super::{Planner, ceil_div, unsuitable};
use crate::Result;
use crate::cost::{Stream, rereading};
use crate::schedule::LoopRef;

/// The share of two sweeps' cycles that bands must save, which is about the model's error.
const WORTHWHILE: f64 = 0.08;
/// More would share little with the first, and each is checked against all the others.
const MOST_NEIGHBOURS: usize = 6;

impl Planner<'_> {
    /// Joins to `last` the stages just before it, which end `earlier`. Gives them all, the last first.
    pub(super) fn fuse_neighbours(
        &mut self,
        last: &Stage,
        earlier: &[Stage],
    ) -> Result<Vec<Stage>> {
        let mut group = vec![(last, self.slowest_axis(last).ok_or_else(unsuitable)?)];
        for stage in earlier.iter().rev().take(MOST_NEIGHBOURS) {
            let is_alike =
                |axis: &&Axis| axis.fixed && axis.length.abs_diff(group[0].1.length) <= 2;
            match self.slowest_axis(stage).filter(is_alike) {
                Some(axis) if self.gains_by_joining(stage, &group) => group.push((stage, axis)),
                _ => break,
            }
        }
        if group.len() == 1 || !self.choices.flag(&last.name, "neighbours", true) {
            return Err(unsuitable());
        }
        let rows = self.rows_in_cache(&group);
        let mut bands = self.bands(last, group[0].1, rows)?;
        let mut joined = 1;
        for &(stage, axis) in &group[1..] {
            let merged = self.attempt(|this| {
                let own = this.bands(stage, axis, rows)?;
                this.s.merge([own, bands])
            });
            let Some(merged) = merged else { break };
            (bands, joined) = (merged, joined + 1);
        }
        if joined == 1 {
            return Err(unsuitable());
        }
        group[..joined]
            .iter()
            .map(|(stage, _)| Stage::of(self.s, stage.block))
            .collect()
    }

    /// The axis along which the largest access takes its longest steps, if the stage could be cut there.
    fn slowest_axis<'a>(&self, stage: &'a Stage) -> Option<&'a Axis> {
        let largest = stage.accesses().max_by_key(|it| bytes(stage, it))?;
        let step = |axis: &&Axis| largest.step_along(axis.level).map(i64::saturating_abs);
        let axis = stage
            .axes
            .iter()
            .filter(|axis| axis.length > 1)
            .max_by_key(step)?;
        let is_plain = axis.fixed
            && !(axis.reduces && stage.has_init)
            && !stage.axes.iter().any(|it| it.leans_on(axis));
        // Where the core is the limit, the tiles have their own use for the caches.
        (is_plain && stage.shared_operand_bytes() == 0).then_some(axis)
    }

    fn gains_by_joining(&self, stage: &Stage, group: &[(&Stage, &Axis)]) -> bool {
        let stages = || group.iter().map(|(stage, _)| *stage);
        let is_shared = |access: &&Stream| {
            stages()
                .flat_map(|it| it.accesses())
                .any(|it| it.buffer == access.buffer)
        };
        let shared = distinct_bytes(stage.accesses().filter(is_shared).map(|it| (stage, it)));
        let all = distinct_bytes(
            stages()
                .chain([stage])
                .flat_map(|stage| stage.accesses().map(move |it| (stage, it))),
        );
        let saved = rereading(shared as f64, all as f64, self.machine);
        saved > 0.0
            && saved > WORTHWHILE * (self.cycles(stage) + self.cycles(group[group.len() - 1].0))
    }

    fn rows_in_cache(&self, group: &[(&Stage, &Axis)]) -> i64 {
        let moving = group.iter().flat_map(|&(stage, axis)| {
            stage
                .accesses()
                .filter(|it| it.uses(axis))
                .map(move |it| (stage, it))
        });
        let (last, axis) = group[0];
        let row = ceil_div(distinct_bytes(moving), axis.length).max(1);
        // Whole vectors of single elements, or else the few rows that are computed at once.
        let unit = if last.axes.len() == 1 {
            4 * last.lanes(self.machine)
        } else {
            JAMMED_ROWS
        };
        let rows = (self.machine.l1_bytes as i64 / 2 / row / unit).max(1) * unit;
        self.choices.scale(&last.name, "band", rows, axis.length)
    }

    fn bands(&mut self, stage: &Stage, axis: &Axis, rows: i64) -> Result<LoopRef> {
        let [bands, _] = self.s.split(axis.handle, [None, Some(rows)])?;
        let outer = stage.axes[..axis.level].iter().map(|outer| outer.handle);
        self.s
            .reorder(Vec::from_iter([bands].into_iter().chain(outer)))?;
        Ok(bands)
    }
}

fn bytes(stage: &Stage, access: &Stream) -> i64 {
    stage.footprint(access).saturating_mul(access.elem_bytes())
}

/// The bytes of these accesses, with each buffer counted once.
fn distinct_bytes<'a>(accesses: impl Iterator<Item = (&'a Stage, &'a Stream)>) -> i64 {
    let mut largest = rustc_hash::FxHashMap::default();
    for (stage, access) in accesses {
        let most = largest.entry(&access.buffer).or_insert(0);
        *most = bytes(stage, access).max(*most);
    }
    largest.values().sum()
}
