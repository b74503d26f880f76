//! Running sums of floats, the only arithmetic that lowering may round differently from Rust.

mod blocks;
mod fuse;
mod running;
mod totals;

pub(crate) use blocks::{BLOCKED_SUMS, may_have_long_sums};
pub(super) use blocks::{Reach, sum_in_blocks};
pub(super) use fuse::fuse_products;
pub(crate) use running::adds_floats;
