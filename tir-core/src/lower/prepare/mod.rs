//! Brings a function with no blocks to the small language that the later passes work on.

mod calls;
mod handles;
mod scalarize;
mod select;
mod share;
mod untangle;
mod widen;

pub(super) use calls::{callees, pass_sizes};
pub(super) use handles::{is_handle_param, resolve_handles};
pub(super) use scalarize::scalarize;
pub(super) use select::guard_failing_arms;
pub(super) use share::share_repeated;
pub(super) use untangle::untangle;
pub(super) use widen::widen;
