//! The errors that a crate of its own gets from `tir!`. `TRYBUILD=overwrite` records new texts.
//!
//! Programs that compile are tested elsewhere: one here would make trybuild build every dependency, not just check it.

#[test]
fn mistakes_are_compile_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/fail/*.rs");
}
