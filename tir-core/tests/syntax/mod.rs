//! The front end on text: what it makes of programs, and that printing loses nothing.

mod limits;
mod long_form;
mod meaning;
mod overruns;
mod random;
mod short_form;
mod tensors;

use tir_core::ir::Module;
use tir_core::syntax::{parse, print};
use tir_testing::assert_equal;

/// Parses `text`, and checks that its printed form gives the same module and the same text again.
#[track_caller]
fn round_trip(text: &str) -> Module {
    let module = parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let printed = print(&module);
    let again = parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert_equal(&again, &module);
    assert_eq!(print(&again), printed);
    module
}

/// Checks that `text` prints as `expected`, which starts on its second line.
#[track_caller]
fn prints_as(text: &str, expected: &str) {
    let printed = print(&round_trip(text));
    assert!(printed == expected.trim_start(), "it prints as:\n{printed}");
}
