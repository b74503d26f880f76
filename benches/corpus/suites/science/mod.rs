//! Physics, chemistry, geometry and numerical methods. rustc and tir compile the same tokens.

mod fields;
mod methods;
mod particles;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    fields::run(bench);
    methods::run(bench);
    particles::run(bench);
}
