//! Giving a reduction the range that a mask leaves it, where that saves enough terms.
//!
//! ```text
//! for j in 0..N { y[i] += if j <= i { … } else { 0.0 } }   =>   for j in 0..=i { y[i] += … }
//! ```

use super::stage::Stage;
use super::{Planner, unsuitable};
use crate::Result;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, LoopKind};

/// The share of the terms that must go, which is about the model's error. Padding takes fewer.
const WORTHWHILE: f64 = 0.1;
/// And so many vectors of them, since the shorter loop ends in a partial one.
const FEWEST_VECTORS: i64 = 2;

impl Planner<'_> {
    pub(super) fn skip_masked_terms(&mut self) -> Result<()> {
        if !(self.s.func()?.body).any_expr(|expr| expr.any(compares_indices)) {
            return Ok(());
        }
        // The stages with a mask, and the elementwise ones that pass it on.
        let mut masked: Vec<Stage> = Vec::new();
        for stage in self.stages()? {
            let is_masked = stage.body.any_expr(|expr| expr.any(compares_indices))
                || masked
                    .iter()
                    .any(|it| stage.reads_from(it).next().is_some());
            if is_masked && stage.has_init {
                self.attempt(|this| this.shorten(&stage));
            } else if is_masked {
                masked.push(stage);
            }
        }
        Ok(())
    }

    /// Takes the masks of triangles and bands out of vectors, where nothing reads what they hide.
    pub(super) fn drop_unread_arms(&mut self, stages: &mut [Stage]) {
        for stage in stages {
            let relates_axes = |node: &Expr| {
                let used = stage.spatial().filter(|axis| node.uses_var(&axis.var));
                compares_indices(node) && used.count() > 1
            };
            // A scalar loop passes over the arm that it does not take.
            let is_in_vectors = || {
                let best = self.proposals(stage).first();
                best.is_some_and(|it| {
                    it.plan
                        .cuts
                        .iter()
                        .any(|cut| cut.kind == LoopKind::Vectorized)
                })
            };
            if stage.body.any_expr(|expr| expr.any(relates_axes))
                && is_in_vectors()
                && let Some(plain) = self.attempt(|this| {
                    this.s.drop_unread_arms(stage.block)?;
                    Stage::of(this.s, stage.block)
                })
            {
                *stage = plain;
            }
        }
    }

    fn shorten(&mut self, stage: &Stage) -> Result<()> {
        let terms = |stage: &Stage| stage.reductions().next().map_or(0, |axis| axis.length);
        let fewest = FEWEST_VECTORS * stage.lanes(self.machine);
        if terms(stage) < fewest {
            return Err(unsuitable());
        }
        self.s.skip_masked_terms(stage.block)?;
        let saved = terms(stage) - terms(&Stage::of(self.s, stage.block)?);
        let pays = saved >= fewest && saved as f64 >= WORTHWHILE * terms(stage) as f64;
        (self.choices.flag(&stage.name, "skipping", pays))
            .then_some(())
            .ok_or_else(unsuitable)
    }
}

fn compares_indices(node: &Expr) -> bool {
    use BinaryOp::{Ge, Gt, Le, Lt};
    matches!(node.kind(), ExprKind::Binary(Lt | Le | Gt | Ge, a, b) if a.is_index() && b.is_index())
}
