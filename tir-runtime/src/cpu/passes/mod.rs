//! The mid-end, which serves both tiers. It knows a machine only by its [`Abilities`].
//!
//! Each pass copies a function through a builder: see [`ssa`](super::ssa).

mod addresses;
mod cells;
mod compress;
mod convert;
mod deinterleave;
mod divide;
mod ends;
mod expand;
mod fission;
mod flags;
mod integers;
mod interleave;
mod interval;
mod masked;
mod outline;
mod overwritten;
mod permute;
mod prefix;
mod promote;
mod ranges;
mod records;
mod recurrences;
mod regroup;
mod scatter;
mod split;
mod streams;
mod thread;
mod tighten;
mod totals;
mod weave;

pub(super) use deinterleave::deinterleave;
pub(super) use flags::carry_masks;
pub(super) use integers::{Facts, look_up};
pub(super) use interleave::interleave;
pub(super) use masked::join_masked_stores;
pub(super) use outline::{is_leaf, obstacle, outline};
pub(super) use overwritten::drop_overwritten;
pub(super) use promote::promote;
pub(super) use records::gather_records;
pub(super) use scatter::nearby_indices;
pub(super) use totals::weave_totals;

use super::ssa::{Function, Inst};

/// What a tier can emit.
pub(super) trait Abilities {
    /// Bytes in a vector register.
    fn vector_bytes(&self) -> usize;

    /// How many of those it has.
    fn vector_registers(&self) -> usize;

    /// Whether masks have registers of their own. If not, they become vectors of integers.
    fn has_mask_registers(&self) -> bool;

    /// Whether a contiguous load or store, of lanes of this size, is still quick under a mask.
    fn has_quick_masking(&self, is_store: bool, lane_bytes: usize) -> bool;

    /// Whether one instruction takes any lanes, of this size, from two registers.
    fn shuffles_freely(&self, lane_bytes: usize) -> bool;

    /// Whether a multiplication and an addition fuse into one quick instruction.
    fn has_fma(&self) -> bool;

    /// The bytes of a table, of lanes of this size, that one instruction picks from by index. It may be zero.
    fn permuted_bytes(&self, lane_bytes: usize) -> usize;

    /// The bytes of the longest vector whose lanes one instruction truncates.
    fn truncated_bytes(&self) -> usize;

    /// Whether one instruction widens either half of a register, even as it multiplies, or truncates two registers.
    fn works_on_halves(&self) -> bool {
        false
    }

    /// Whether one quick instruction gives Rust's `as i32` of a float.
    fn converts_as_rust(&self) -> bool {
        false
    }

    /// The most channels that one load parts, or one store interleaves.
    fn interleaved_channels(&self) -> usize {
        1
    }

    /// Whether it can emit `inst`, once that is cut to the size of its registers.
    fn has(&self, function: &Function, inst: &Inst) -> bool;
}

/// Drops the tests whose outcome is known, and joins those that depend on each other.
pub(super) fn simplify_control(function: Function) -> Function {
    let moved = ends::check_at_ends(&function);
    match ranges::use_ranges(moved.as_ref().unwrap_or(&function)).or(moved) {
        Some(simpler) => thread::thread_branches(&simpler),
        None if thread::has_flags(&function) => thread::thread_branches(&function),
        None => function,
    }
}

/// Leaves only what a tier can emit, with addresses that are cheap to compute.
pub(super) fn legalize(function: &Function, abilities: &dyn Abilities) -> Function {
    let narrowed = integers::narrow(function, abilities);
    let function = narrowed.as_ref().unwrap_or(function);
    let expanded = expand::expand(function, abilities);
    let function = expanded.as_ref().unwrap_or(function);
    let split = split::split(function, abilities);
    let function = split.as_ref().unwrap_or(function);
    let distributed = fission::distribute(function, abilities.vector_registers());
    let reduced = addresses::reduce_strength(distributed.as_ref().unwrap_or(function));
    tighten::tighten(&reduced).unwrap_or(reduced)
}
