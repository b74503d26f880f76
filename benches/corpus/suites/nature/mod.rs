//! Weather, oceans, hydrology, agriculture, ecology, epidemics, genetics, neurons, earthquakes and satellites.

mod earth;
mod land;
mod life;
mod weather;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    weather::run(bench);
    land::run(bench);
    life::run(bench);
    earth::run(bench);
}
