//! Mechanics, circuits, control, optics, radar, medical imaging, astronomy, chemistry and CAD.

mod circuits;
mod design;
mod instruments;
mod mechanics;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    mechanics::run(bench);
    circuits::run(bench);
    instruments::run(bench);
    design::run(bench);
}
