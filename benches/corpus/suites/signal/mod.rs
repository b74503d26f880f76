//! Signals, simulations, finance, search and sparse data.

mod filters;
mod scans;
mod search;
mod simulations;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    filters::run(bench);
    simulations::run(bench);
    search::run(bench);
    scans::run(bench);
}
