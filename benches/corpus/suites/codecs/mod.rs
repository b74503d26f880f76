//! The steps of image, video and audio codecs, and of formats for integers.

mod audio;
mod colour;
mod integers;
mod pictures;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    colour::run(bench);
    pictures::run(bench);
    audio::run(bench);
    integers::run(bench);
}
