//! Inlining the stages that cost less to compute again than to store.
//!
//! ```text
//! b[i] = a[i] + 1; c[i] = b[i] * 2   =>   c[i] = (a[i] + 1) * 2
//! ```
//!
//! It weighs the instructions that would be repeated against the cost of storing an element.

use super::stage::{IndexSize, Stage};
use super::vector::{JAMMED_ROWS, LIGHT_STENCIL, distinct_columns};
use super::{Planner, unsuitable};
use crate::{Device, Result};

/// About what storing an element and keeping it in cache costs, in instructions.
const STORING: f64 = 10.0;
/// Inlining stops before a body grows past this, so that chains of stages cannot blow it up.
const LARGEST_BODY: i64 = 400;
/// Nor does an index grow past this. Each stage copies it for every use of its axis, and the division
/// of a reshape is free only while it is the last step to an address.
const LARGEST_INDEX: IndexSize = IndexSize {
    nodes: 64,
    divisions: 1,
};

impl Planner<'_> {
    pub(super) fn inline_cheap_stages(&mut self) -> Result<()> {
        let mut stages = self.stages()?;
        for at in 0..stages.len() {
            let (earlier, later) = stages.split_at_mut(at + 1);
            let producer = &earlier[at];
            let mut consumers: Vec<&mut Stage> = later
                .iter_mut()
                .filter(|stage| stage.reads_from(producer).next().is_some())
                .collect();
            if self.should_inline(producer, &consumers)
                && let Some(merged) = self.attempt(|this| this.inline(producer, &consumers))
            {
                for (consumer, merged) in consumers.iter_mut().zip(merged) {
                    **consumer = merged;
                }
            }
        }
        Ok(())
    }

    /// Gives what becomes of the `consumers`.
    fn inline(&mut self, producer: &Stage, consumers: &[&mut Stage]) -> Result<Vec<Stage>> {
        self.s.compute_inline(producer.block)?;
        let merge = |consumer: &&mut Stage| {
            let merged = Stage::of(self.s, consumer.block)?;
            let allowed = LARGEST_INDEX
                .max(producer.largest_index)
                .max(consumer.largest_index);
            (merged.largest_index.max(allowed) == allowed)
                .then_some(merged)
                .ok_or_else(unsuitable)
        };
        consumers.iter().map(merge).collect()
    }

    fn should_inline(&mut self, producer: &Stage, consumers: &[&mut Stage]) -> bool {
        if producer.reduces() || consumers.is_empty() || !self.is_internal(producer) {
            return false;
        }
        let copies = |consumer: &Stage| consumer.reads_from(producer).count() as i64;
        let size = producer.size();
        if consumers
            .iter()
            .any(|consumer| consumer.operations + copies(consumer) * size > LARGEST_BODY)
        {
            return false;
        }
        let total: f64 = consumers
            .iter()
            .map(|consumer| self.evaluations(producer, consumer) * consumer.points() as f64)
            .sum();
        let repeats = total / producer.points() as f64 - 1.0;
        let extra = size - 1;
        if repeats < 0.1 || extra <= 0 {
            return true;
        }
        let cost = repeats * extra as f64;
        cost < 16.0 * STORING
            && self
                .choices
                .flag(&producer.name, "inlining", cost <= STORING)
    }

    /// How often an inlined `producer` would be computed for each element of `consumer`.
    fn evaluations(&self, producer: &Stage, consumer: &Stage) -> f64 {
        let reads = consumer.reads_from(producer);
        let copies = reads.clone().count() as i64;
        let is_light = consumer.size() + copies * (producer.size() - 1) <= LIGHT_STENCIL;
        let row = consumer
            .column()
            .and_then(|column| consumer.stencil_row(column));
        match row.filter(|_| is_light && self.machine.device == Device::Cpu) {
            // The rows that are computed at once share all but their halo.
            Some(row) => {
                let columns = distinct_columns(reads, row) as f64;
                columns + (copies as f64 - columns) / JAMMED_ROWS as f64
            }
            None => copies as f64,
        }
    }
}
