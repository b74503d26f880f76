//! Reshapes loops so that whole tiles run as straight-line code with no guards.

mod accumulate;
mod borders;
mod eager;
mod early;
mod edges;
mod gaps;
mod guards;
mod held;
mod hints;
mod idle;
mod interior;
mod peel;
mod records;
mod speculate;
mod stop;
mod unroll;
mod version;

pub(super) use accumulate::accumulate_locally;
pub(super) use borders::split_at_borders;
pub(super) use eager::choose_eagerly;
pub(super) use early::load_early;
pub(super) use gaps::fill_gaps;
pub(super) use guards::lift_guards;
pub(super) use hints::{apply_block_hints, prefetch, stream_stores};
pub(super) use idle::skip_idle_nests;
pub(super) use peel::peel_ends;
pub(super) use records::branch_on_records;
pub(super) use speculate::drop_harmless_guards;
pub(super) use stop::stop_when_idle;
pub(super) use unroll::{check_marked_copies, mark_unrolled, unroll};
pub(super) use version::version_tiles;
