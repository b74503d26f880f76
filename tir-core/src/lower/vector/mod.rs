//! Turns vectorised loops into vector statements.

mod assertions;
mod compress;
mod counters;
mod cut;
mod dot;
mod lanes;
mod narrow;
mod patterns;
mod reductions;
mod selections;
mod statements;
mod strip;
mod transpose;

pub(super) use compress::PACKS;
pub(super) use cut::{has_gaps, has_slow_masks};
pub(super) use selections::is_selection;
pub(super) use statements::vectorize;
pub(crate) use statements::{has_vector_form, vectorize_expr, vectorize_loop};
pub(super) use strip::{FIXED_LANES, fixed_lanes, lanes, strip_length, strip_mine};
pub(super) use transpose::stage_transposed_loads;
