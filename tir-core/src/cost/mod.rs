//! How many cycles a nest of loops will take on one core.
//!
//! | Part | File |
//! |---|---|
//! | What sizes and loop variables are taken to be | `guess.rs` |
//! | The description of a nest: its loops, its strides and what each loop carries | `nest.rs`, `streams.rs` |
//! | The arithmetic in it | `operations.rs` |
//! | A way to run it, which need not have been applied | `plan.rs` |
//! | What each thing costs on an instruction set | `table.rs` |
//! | The cycles in the core, and those spent waiting for caches | `pipeline.rs`, `caches.rs` |
//!
//! These are estimates. They choose among schedules, and no result depends on their being right.

mod caches;
mod guess;
mod nest;
mod operations;
mod pipeline;
mod plan;
mod streams;
mod table;

pub use guess::typical_size_key;
pub(crate) use guess::{Guesses, product};
pub(crate) use nest::{Carried, Level, Nest};
pub(crate) use plan::{Cut, Plan};
pub(crate) use streams::Stream;
pub(crate) use table::Table;

use self::table::Class;
use crate::Machine;
use crate::ir::{Loop, LoopKind, Stmt};

/// The share of the shorter of computing and waiting that the longer does not hide.
const UNHIDDEN: f64 = 0.25;

impl Nest {
    /// The cycles of the whole nest, with some of its loops run as `plans` say.
    ///
    /// The others run as they are marked. Lowering vectorises an innermost one where that pays.
    pub fn cycles(&self, plans: &[Plan], machine: &Machine) -> f64 {
        let layout = plan::Layout::of(self, plans, machine);
        let computing = pipeline::cycles(self, &layout, machine);
        let waiting = caches::cycles(self, &layout, machine);
        computing.max(waiting) + UNHIDDEN * computing.min(waiting)
    }
}

/// The cycles of one run of `inner`, whose data is in cache, on vectors of so many `lanes` or on scalars.
pub(crate) fn loop_cycles(inner: &Loop, lanes: i64, guesses: &Guesses, machine: &Machine) -> f64 {
    let nest = Nest::of(&inner.clone().into(), guesses);
    let mut cuts = vec![Cut::rest(&inner.var)];
    if lanes > 1 {
        cuts.push(Cut::of(&inner.var, lanes, LoopKind::Vectorized));
    }
    let plans = [Plan::new(cuts)];
    pipeline::cycles(&nest, &plan::Layout::of(&nest, &plans, machine), machine)
}

/// Whether vectors of so many `lanes` gain by a branch around `arm`, even if it is often mispredicted.
pub(crate) fn is_worth_skipping(arm: &Stmt, lanes: i64) -> bool {
    let nest = Nest::of(arm, &Guesses::default());
    let cycles = nest.operations.iter().map(|it| match it.class {
        Class::Call | Class::DivideIntegers => it.class.instructions() * lanes as f64,
        class => class.instructions(),
    });
    cycles.sum::<f64>() / Table::VECTOR_UNITS > Table::MISPREDICTION
}
