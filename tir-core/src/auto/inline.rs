//! Inlining the stages that cost less to compute again than to store.
//!
//! ```text
//! b[i] = a[i] + 1; c[i] = b[i] * 2   =>   c[i] = (a[i] + 1) * 2
//! ```
//!
//! It weighs the cycles that would be repeated against those of storing an element and loading it again.

use super::propose::{JAMMED_BODY, JAMMED_ROWS};
use super::stage::Stage;
use super::sweep::Axis;
use super::{Planner, unsuitable};
use crate::cost::{Stream, product, round_trip};
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Stmt};
use crate::{Device, Result};

/// The instructions that a thread can run in the time that it takes to store an element and load it.
const STORING_ON_A_GPU: f64 = 10.0;
/// The tuner may try inlining that seems up to so many times dearer than storing.
const WORTH_TUNING: f64 = 16.0;
/// Inlining stops before a body grows past this, so that chains of stages cannot blow it up.
const LARGEST_BODY: i64 = 400;
/// Nor does an index grow past this. Each stage copies it for every use of its axis, and the division
/// of a reshape is free only while it is the last step to an address.
const LARGEST_INDEX: IndexSize = IndexSize {
    nodes: 64,
    divisions: 1,
};

impl Planner<'_> {
    /// Gives the stages that are left.
    pub(super) fn inline_cheap_stages(&mut self) -> Result<Vec<Stage>> {
        let (mut stages, mut left) = (self.stages()?, Vec::new());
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
            } else {
                left.push(producer.clone());
            }
        }
        Ok(left)
    }

    /// Gives what becomes of the `consumers`.
    fn inline(&mut self, producer: &Stage, consumers: &[&mut Stage]) -> Result<Vec<Stage>> {
        self.s.compute_inline(producer.block)?;
        let merge = |consumer: &&mut Stage| {
            let merged = Stage::of(self.s, consumer.block)?;
            let allowed = (LARGEST_INDEX.max(IndexSize::within(&producer.body)))
                .max(IndexSize::within(&consumer.body));
            (IndexSize::within(&merged.body).max(allowed) == allowed)
                .then_some(merged)
                .ok_or_else(unsuitable)
        };
        consumers.iter().map(merge).collect()
    }

    fn should_inline(&mut self, producer: &Stage, consumers: &[&mut Stage]) -> bool {
        if producer.reduces() || consumers.is_empty() || !self.is_internal(producer) {
            return false;
        }
        if consumers.iter().any(|it| self.is_kept_from(producer, it)) {
            return false;
        }
        let copies = |consumer: &Stage| consumer.reads_from(producer).count() as i64;
        let size = producer.size();
        if consumers
            .iter()
            .any(|consumer| consumer.size() + copies(consumer) * size > LARGEST_BODY)
        {
            return false;
        }
        let total: f64 = consumers
            .iter()
            .map(|consumer| {
                self.evaluations(producer, consumer) * visits(producer, consumer) as f64
            })
            .sum();
        let repeats = total / needed_points(producer, consumers) as f64 - 1.0;
        let extra = size - 1;
        if repeats < 0.1 || extra <= 0 {
            return true;
        }
        let bytes = producer
            .writes
            .iter()
            .map(|write| write.elem_bytes())
            .sum::<i64>();
        let (computing, storing) = match self.machine.device {
            Device::Cpu => {
                let best = self
                    .proposals(producer)
                    .first()
                    .map(|best| std::slice::from_ref(&best.plan));
                let computing = producer
                    .nest
                    .computing(best.unwrap_or_default(), self.machine);
                // What is stored is most often read again within a band, from the second cache.
                (
                    computing / producer.points() as f64,
                    round_trip(bytes as f64, self.machine),
                )
            }
            _ => (extra as f64, STORING_ON_A_GPU),
        };
        let cost = repeats * computing / storing;
        cost < WORTH_TUNING && self.choices.flag(&producer.name, "inlining", cost <= 1.0)
    }

    /// How often an inlined `producer` would be computed for each element of `consumer`.
    fn evaluations(&self, producer: &Stage, consumer: &Stage) -> f64 {
        let reads = consumer.reads_from(producer);
        let copies = reads.clone().count() as i64;
        let is_light = consumer.size() + copies * (producer.size() - 1) <= JAMMED_BODY;
        let row = consumer
            .column()
            .and_then(|column| consumer.jammed_row(column))
            .filter(|_| !consumer.reduces());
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

/// How often `consumer` comes to its reads. Loops inside its body are taken to go through all of `producer`.
fn visits(producer: &Stage, consumer: &Stage) -> i64 {
    let reuses = consumer.reads_from(producer).map(|it| consumer.reuses(it));
    match reuses
        .max()
        .filter(|&it| it > 1 && consumer.has_inner_loops())
    {
        Some(reuses) => product([reuses, producer.points()]).max(consumer.points()),
        None => consumer.points(),
    }
}

/// The elements of `producer` that would be computed. Bands leave out those that no triangle or window reads.
fn needed_points(producer: &Stage, consumers: &[&mut Stage]) -> i64 {
    let needed = |consumer: &Stage, read: &Stream| match consumer
        .axes
        .iter()
        .any(|it| read.uses(it) && consumer.is_leaning(it))
    {
        true => consumer.footprint(read),
        false => producer.points(),
    };
    let sweeps = consumers.iter().filter(|it| !it.axes.is_empty());
    let each = sweeps.flat_map(|it| it.reads_from(producer).map(|read| needed(it, read)));
    each.max().unwrap_or(i64::MAX).min(producer.points())
}

/// How many of `reads` are left when those that differ only along `row` count as one.
fn distinct_columns<'a>(reads: impl Iterator<Item = &'a Stream> + Clone, row: &Axis) -> usize {
    let is_below = |read: &Stream| {
        reads
            .clone()
            .any(|other| read.distance_to(other, row.level).is_some())
    };
    reads.clone().filter(|read| !is_below(read)).count()
}

/// The most that any one index of a stage has of each.
#[derive(Clone, Copy, Default, PartialEq)]
struct IndexSize {
    nodes: usize,
    /// Divisions within divisions, not counting those that are shifts.
    divisions: usize,
}

impl IndexSize {
    fn max(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.max(other.nodes),
            divisions: self.divisions.max(other.divisions),
        }
    }

    fn within(body: &Stmt) -> Self {
        let mut largest = Self::default();
        let mut measure = |node: &Expr| {
            let indices = match node.as_load() {
                Some(load) => &load.indices[..],
                None if node.is_index() => std::slice::from_ref(node),
                None => return true,
            };
            for index in indices {
                let (nodes, divisions) = (index.nodes(), nested_divisions(index));
                largest = largest.max(Self { nodes, divisions });
            }
            false
        };
        body.visit(|stmt| stmt.for_each_expr(|expr| expr.walk(&mut measure)));
        largest
    }
}

fn nested_divisions(index: &Expr) -> usize {
    let is_shift = |by: &Expr| by.as_int().is_some_and(|by| by.count_ones() == 1);
    let divides =
        matches!(index.kind(), ExprKind::Binary(op, _, by) if op.is_division() && !is_shift(by));
    let mut inside = 0;
    index.descend(|| {
        (index.kind()).for_each_child(|child| inside = inside.max(nested_divisions(child)))
    });
    inside + usize::from(divides)
}
