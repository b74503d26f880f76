//! Running sums of floats, the only arithmetic that lowering may round differently from Rust.

mod blocks;
mod fuse;
mod spell;
mod totals;

pub(super) use blocks::{ONE_BLOCK, Reach, sum_in_blocks};
pub(super) use fuse::fuse_products;
