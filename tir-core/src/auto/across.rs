//! Laying the result of a product out along another axis, so that its tiles have their vectors there.
//!
//! ```text
//! y[[o, i, j]] = Σ x[[c, 2 * i + r, 2 * j + s]] * w[[o, c, r, s]]   =>   sums[[i, j, o]] = Σ …;
//!                                                                        y[[o, i, j]] = sums[[i, j, o]]
//! ```
//!
//! Each pixel is then a scalar, so strides, borders and short rows cost no shuffles and no masks. The price
//! is a packed copy of the weights, and stores that go lane by lane.

use super::stage::Stage;
use super::sweep::{Axis, Stride};
use super::{Planner, unsuitable};
use crate::Result;
use crate::cost::{Stream, Table};
use crate::ir::Var;
use crate::schedule::{BufferIndex, IndexMap};

impl Planner<'_> {
    /// Turns `stage` along an axis of its weights, if the cost model finds that faster.
    pub(super) fn turn_across(&mut self, stage: &Stage) -> Result<()> {
        let ([result], true) = (&stage.writes[..], self.starts_afresh(stage)) else {
            return Err(unsuitable());
        };
        let is_window = stage.reductions().filter(|step| step.length > 1).count() > 1;
        let usual = stage.column();
        let is_of_weights = |axis: &&Axis| {
            let mut operands =
                (stage.reads.iter()).filter(|it| stage.reductions().any(|step| it.uses(step)));
            let is_weight = |read: &Stream| {
                read.uses(axis)
                    && usual.is_none_or(|usual| !read.uses(usual))
                    && (is_window || self.can_prepare(stage, read, axis))
            };
            axis.length >= stage.lanes(self.machine)
                && operands.clone().any(is_weight)
                && operands.any(|read| !read.uses(axis))
        };
        let axis = stage
            .spatial()
            .rfind(is_of_weights)
            .ok_or_else(unsuitable)?;
        let local = match self.is_internal(stage) {
            true => stage.clone(),
            false => {
                self.s.cache_write(stage.block, 0, "local")?;
                Stage::of(self.s, stage.block)?
            }
        };
        let mut turned = self.lay_along(&local, &axis.var)?;
        if is_window && let Some(deep) = self.attempt(|this| this.step_through_channels(&turned)) {
            turned = deep;
        }
        // Passes and bands will see to the caches, either way.
        let computing = |stage: &Stage| {
            let best = self.proposals(stage).first();
            let plan = best.map_or(&[][..], |best| std::slice::from_ref(&best.plan));
            stage.nest.computing(plan, self.machine)
        };
        let is_packed = |read: &&Stream| read.uses(axis) && !self.can_prepare(stage, read, axis);
        let moved = (stage.reads.iter().filter(is_packed)).chain([result]);
        let moved: i64 = moved.map(|it| stage.footprint(it)).sum();
        let pays = computing(&turned) + moved as f64 * Table::LANE_ALONE < computing(stage);
        let is_chosen =
            self.suits_tiles(&turned) && self.choices.flag(&stage.name, "turning", pays);
        is_chosen.then_some(()).ok_or_else(unsuitable)
    }

    /// Makes the longest step of a window the last, in the loops and in the pixels, if that makes a dot product.
    fn step_through_channels(&mut self, stage: &Stage) -> Result<Stage> {
        let column = stage.column().ok_or_else(unsuitable)?;
        let deepest = stage.reductions().max_by_key(|step| step.length);
        let deepest = deepest.ok_or_else(unsuitable)?;
        let pixels = (stage.reads.iter()).find(|it| it.uses(deepest) && !it.uses(column));
        let pixels = pixels
            .filter(|it| it.elem_bytes() <= 2)
            .ok_or_else(unsuitable)?;
        let others = stage.reductions().filter(|step| step.var != deepest.var);
        (self.s).reorder(Vec::from_iter(others.chain([deepest]).map(|it| it.handle)))?;
        let axes = self.s.block_of(stage.block)?.axes;
        let mut order = Vec::from_iter(0..axes.len());
        order.sort_by_key(|&at| axes[at].var == deepest.var);
        self.s.reorder_block_iter_var(stage.block, order)?;
        if pixels.step(deepest) != Stride::Near(1) {
            let reads = self.s.block_of(stage.block)?.reads;
            let read = reads.iter().position(|it| it.buffer == pixels.buffer);
            let read = read.ok_or_else(unsuitable)?;
            if self.s.func()?.buffers().any(|it| *it == pixels.buffer) {
                self.s.cache_read(stage.block, read, "global")?;
            }
            let map = with_last(pixels, &deepest.var)?;
            (self.s).transform_layout(stage.block, BufferIndex::Read(read), map)?;
        }
        let deep = Stage::of(self.s, stage.block)?;
        (self.dot_depth(&deep) > 1)
            .then_some(deep)
            .ok_or_else(unsuitable)
    }

    /// Gives the temporary that `stage` writes the dimension of `column` as its last.
    pub(super) fn lay_along(&mut self, stage: &Stage, column: &Var) -> Result<Stage> {
        let [write] = &stage.writes[..] else {
            return Err(unsuitable());
        };
        let map = with_last(write, column)?;
        (self.s).transform_layout(stage.block, BufferIndex::Write(0), map)?;
        Stage::of(self.s, stage.block)
    }
}

/// The layout in which the dimension that `access` indexes by `var` comes last.
fn with_last(access: &Stream, var: &Var) -> Result<IndexMap> {
    let dim = (access.indices.iter()).position(|index| index.as_var() == Some(var));
    let dim = dim.ok_or_else(unsuitable)?;
    Ok(IndexMap::from_fn(access.indices.len(), |indices| {
        let mut indices = indices.to_vec();
        indices[dim..].rotate_left(1);
        indices
    }))
}
