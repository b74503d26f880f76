//! Machine learning, audio, control and graphics. rustc and tir compile the same tokens.

mod inference;
mod media;
mod training;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    inference::run(bench);
    media::run(bench);
    training::run(bench);
}
