//! Searching for a faster schedule, and keeping what was found.

mod bench;
mod records;
mod search;
mod space;

pub use records::{Record, Records};
pub(crate) use records::{recorded_schedule, records_generation};
pub use search::{Progress, Tuned, Tuner};
