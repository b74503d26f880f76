//! What the tests share. A comparison has three steps, and there is one way to take each:
//!
//! 1. [`arguments`] makes the arguments of a function;
//! 2. [`interpret`] runs it on them, or `run` calls a kernel with each array against a guard page;
//! 3. a [`Tolerance`] compares two outcomes.
//!
//! [`rewrites`] takes all three for a schedule or a pass.

mod call;
mod compare;
#[cfg(feature = "kernels")]
mod kernel;
mod memory;
pub mod rewrites;

use std::any::Any;
use std::fmt::Debug;

pub use call::{Outcome, Sizes, arguments, array, interpret, sizes_in_order, zeros};
pub use compare::{Tolerance, assert_equal};
#[cfg(feature = "kernels")]
pub use kernel::{available, run};
pub use memory::{Edge, Fenced, Layout, Pages, number_in};

/// Requires an error that mentions `reason`.
#[track_caller]
pub fn assert_fails<T: Debug>(result: tir_core::Result<T>, reason: &str) {
    let error = result.unwrap_err().to_string();
    assert!(
        error.contains(reason),
        "`{error}` does not mention `{reason}`"
    );
}

/// The number in an environment variable, if that is set.
pub fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().expect("a number"))
}

/// The message of a panic that was caught.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref().copied()).unwrap_or_default()
}
