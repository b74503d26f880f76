//! Econometrics, surveys, tests, sport, language, music, type, planning, numerical methods and qubits.

mod arts;
mod methods;
mod people;
mod sport;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    people::run(bench);
    sport::run(bench);
    arts::run(bench);
    methods::run(bench);
}
