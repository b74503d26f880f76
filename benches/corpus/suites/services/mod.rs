//! Search, recommendation, ads, telemetry, databases, networks, maps, games, insurance and logistics.

mod business;
mod places;
mod ranking;
mod systems;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    ranking::run(bench);
    systems::run(bench);
    places::run(bench);
    business::run(bench);
}
