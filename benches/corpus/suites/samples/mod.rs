//! Pixels, audio samples and packed integers.

mod audio;
mod packed;
mod pixels;
mod windows;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    pixels::run(bench);
    windows::run(bench);
    audio::run(bench);
    packed::run(bench);
}
