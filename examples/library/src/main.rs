//! A layer that is made of another crate's kernels, and compiled as one. Run it with `cargo run -p library`.

#![forbid(unsafe_code)]

use layers::{BLOCK, Block};
use tir::View;

tir::tir! {
    use layers::activations::{gelu, relu};
    use layers::{Block, linear};

    fn layer<const SMOOTH: bool, M, B>(weights: &Buffer<Block, M, B>, x: &[f32], y: &mut [f32]) {
        linear(weights, x, y, |sum| if SMOOTH { gelu(sum) } else { relu(sum) });
    }
}

/// The outputs of two neurons, whose sums are 1 and −1, under each activation.
fn outputs() -> tir::Result<[[f32; 2]; 2]> {
    let scale = 1.0 / BLOCK as f32;
    let blocks = [1, -1].map(|code| Block {
        scale,
        codes: [code; BLOCK],
    });
    let (weights, x) = (View::new(&blocks, [2, 1]), [1.0; BLOCK]);
    let [mut sharp, mut smooth] = [[0.0; 2]; 2];
    layer::<false>(&weights, &x, &mut sharp)?;
    layer::<true>(&weights, &x, &mut smooth)?;
    Ok([sharp, smooth])
}

fn main() -> tir::Result<()> {
    let [sharp, smooth] = outputs()?;
    println!("relu: {sharp:?}\ngelu: {smooth:?}");
    Ok(())
}

#[test]
fn both_activations() -> tir::Result<()> {
    let [sharp, smooth] = outputs()?;
    assert_eq!(sharp, [1.0, 0.0]);
    assert_eq!(smooth.map(|y| (y * 1e4).round()), [8412.0, -1588.0]);
    Ok(())
}
