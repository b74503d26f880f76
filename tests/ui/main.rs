//! What a crate of its own sees of `tir!`. `TRYBUILD=overwrite` records new error texts.

#[test]
fn mistakes_are_compile_errors_and_right_kernels_run() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.pass("tests/ui/pass/*.rs");
}
