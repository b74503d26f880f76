//! Parts of a neural network, for the kernels of other crates to call.
//!
//! A [`Block`] holds [`BLOCK`] weights. Each kernel is an ordinary function too:
//!
//! ```
//! # #![deny(warnings)]
//! tir::tir! {
//!     use layers::activations::relu;
//!
//!     pub fn relu6(x: f32) -> f32 { relu(x).min(6.0) }
//! }
//!
//! assert_eq!(layers::activations::relu(9.0)?, 9.0);
//! assert_eq!(relu6(9.0)?, 6.0);
//! # Ok::<(), tir::Error>(())
//! ```

#![forbid(unsafe_code)]

pub use quantised::{BLOCK, Block, linear};

/// Functions of one number.
pub mod activations {
    /// No other crate can name this, but [`gelu()`] takes its value along.
    const CUBIC: f32 = 0.044715;

    tir::tir! {
        #[private]
        fn cube(x: f32) -> f32 { x * x * x }

        /// The rectifier.
        pub fn relu<T: Float>(x: T) -> T { x.max(0.0) }

        /// The Gaussian error linear unit, in its usual approximation.
        pub fn gelu(x: f32) -> f32 {
            0.5 * x * (1.0 + (0.7978846 * (x + CUBIC * cube(x))).tanh())
        }
    }
}

mod quantised {
    tir::tir! {
        /// The number of weights that share a scale.
        pub const BLOCK: usize = 32;

        /// Weights of eight bits each.
        #[derive(Clone, Copy, Debug)]
        pub struct Block {
            /// What each code is multiplied by.
            pub scale: f32,
            /// The weights over the scale.
            pub codes: [i8; BLOCK],
        }

        /// Sets `y` to the `activation` of the product of a matrix, which has `B` blocks in a row, and `x`.
        pub fn linear<M, B>(
            weights: &Buffer<Block, M, B>,
            x: &Buffer<f32, {B * BLOCK}>,
            y: &mut Buffer<f32, M>,
            activation: impl Fn(f32) -> f32,
        ) {
            y.compute(|i| {
                let term = |(b, k)| weights[[i, b]].scale * weights[[i, b]].codes[k] as f32 * x[b * BLOCK + k];
                activation(grid(B, BLOCK).map(term).sum())
            });
        }
    }
}
