//! How many cycles a nest of loops will take on one core.
//!
//! | Part | File |
//! |---|---|
//! | What sizes and loop variables are taken to be | `guess.rs`, `place.rs` |
//! | The description of a nest: its loops, its strides and what each loop carries | `nest.rs`, `streams.rs` |
//! | The arithmetic in it | `operations.rs` |
//! | The widths of its lanes, and their number | `widths.rs` |
//! | A way to run it, which need not have been applied | `plan.rs` |
//! | What each thing costs on an instruction set | `table.rs` |
//! | The cycles in the core, and those spent waiting for caches | `pipeline/`, `caches.rs` |
//! | The same for a launch on a GPU | `gpu.rs` |
//!
//! These are estimates. They choose among schedules, and no result depends on their being right.

mod caches;
mod gpu;
mod guess;
mod nest;
mod operations;
mod pipeline;
mod place;
mod plan;
mod streams;
mod table;
mod widths;

pub(crate) use gpu::{LAUNCH, MULTIPROCESSORS, RARE, ROUND_TRIP, launch_cycles};
pub use guess::typical_size_key;
pub(crate) use guess::{Guesses, product};
pub(crate) use nest::{Carried, Nest};
pub(crate) use place::Place;
pub(crate) use plan::{Cut, Plan};
pub(crate) use streams::{LONGEST_PERIOD, Stream};
pub(crate) use table::Table;
pub use widths::is_shuffled_table;

use self::table::Class;
use crate::Machine;
use crate::ir::{Loop, LoopKind, Stmt};

/// The share of the shorter of two waits that the longer does not hide.
const UNHIDDEN: f64 = 0.25;

/// The cycles of two things that go on at once.
fn overlapped(a: f64, b: f64) -> f64 {
    a.max(b) + UNHIDDEN * a.min(b)
}

impl Nest {
    /// The cycles of the whole nest, with some of its loops run as `plans` say.
    ///
    /// The others run as they are marked. Lowering vectorises an innermost one where that pays.
    pub fn cycles(&self, plans: &[Plan], machine: &Machine) -> f64 {
        let layout = plan::Layout::of(self, plans, machine);
        let computing = pipeline::cycles(self, &layout, machine);
        let waiting = caches::cycles(self, &layout, machine);
        overlapped(computing, waiting)
    }

    /// The part of [`Nest::cycles`] that the core needs, if it never waits for a cache.
    pub fn computing(&self, plans: &[Plan], machine: &Machine) -> f64 {
        pipeline::cycles(self, &plan::Layout::of(self, plans, machine), machine)
    }
}

/// The cycles of one run of `inner`, whose data is in cache, on vectors of so many `lanes` or on scalars.
/// Its branches are all predicted.
pub(crate) fn loop_cycles(inner: &Loop, lanes: i64, guesses: &Guesses, machine: &Machine) -> f64 {
    let mut nest = Nest::of(&inner.clone().into(), guesses);
    let branches = nest
        .operations
        .iter_mut()
        .filter(|it| it.class == Class::Branch);
    branches.for_each(|it| it.class = Class::Simple);
    let mut cuts = vec![Cut::rest(&inner.var)];
    if lanes > 1 {
        cuts.push(Cut::of(&inner.var, lanes, LoopKind::Vectorized));
    }
    nest.computing(&[Plan::new(cuts)], machine)
}

/// The cycles to read so many `bytes` again, after a sweep over `all` of them has pushed them out of cache.
pub(crate) fn rereading(bytes: f64, all: f64, machine: &Machine) -> f64 {
    let capacities = [
        machine.l1_bytes as f64,
        machine.l2_bytes as f64,
        Table::LAST_CACHE as f64,
    ];
    let missed = capacities
        .iter()
        .rposition(|&capacity| all > capacity * caches::USABLE);
    missed.map_or(0.0, |level| {
        bytes / Table::of(machine).suppliers[level].bytes_per_cycle
    })
}

/// The cycles to write so many bytes to a temporary and read them again, from the second cache at best.
pub(crate) fn round_trip(bytes: f64, machine: &Machine) -> f64 {
    // Each line is filled, written back and filled again.
    3.0 * rereading(bytes, (2.0 * bytes).max(machine.l1_bytes as f64), machine)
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
