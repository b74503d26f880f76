//! Searching for a faster schedule, and keeping what was found.

mod bench;
mod records;
mod search;
mod space;

pub(crate) use records::{Offer, installed_offers, records_generation};
pub use records::{Record, Records};
pub use search::{Progress, Tuned, Tuner};
