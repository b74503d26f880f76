//! Images: bytes, interleaved channels and borders.

mod pixels;
mod totals;
mod windows;

use crate::Bench;

pub fn run(bench: &mut Bench) {
    pixels::run(bench);
    windows::run(bench);
    totals::run(bench);
}

/// The height and width of a frame.
fn frame(bench: &mut Bench) -> [usize; 2] {
    // A trace has a line for each block that runs.
    let height = if bench.options.trace { 24 } else { 720 };
    [bench.size(height), bench.size(bench.options.width.into())]
}
