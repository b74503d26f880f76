//! Geometry, games, robotics, cryptography, the earth sciences, chemistry, logistics and text.

mod ciphers;
mod earth;
mod geometry;
mod planning;
mod robots;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    geometry::run(bench);
    robots::run(bench);
    ciphers::run(bench);
    earth::run(bench);
    planning::run(bench);
}
