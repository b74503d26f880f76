//! The errors with which a primitive declines.

use crate::{Error, ErrorKind, Result};

/// A refusal: why, and a way out. The schedule adds what was attempted, and shows where.
pub(super) fn refuse(reason: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Schedule, reason).with_help(help)
}

/// The refusal of a step that would reorder the floats of a strict function.
pub(super) fn keeps_float_order() -> Error {
    refuse(
        "that would change how its floats are rounded",
        "remove `#[strict]` from the function",
    )
}

pub(super) trait OrHelp {
    /// Adds a way out to the refusal of an analysis.
    fn or_help(self, help: &str) -> Self;
}

impl<T> OrHelp for Result<T> {
    fn or_help(self, help: &str) -> Self {
        self.map_err(|error| error.with_help(help))
    }
}
