//! The automatic schedule.
