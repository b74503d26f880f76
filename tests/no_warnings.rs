//! Generated code raises no warnings, whether or not it is used.

#![deny(
    warnings,
    missing_docs,
    missing_debug_implementations,
    unreachable_pub,
    unused_qualifications,
    unused_results
)]
#![forbid(unsafe_code)]

tir::tir! {
    /// Doubles `x`.
    pub fn double<T: Numeric, N>(X: &mut Buffer<T, N>) {
        X.compute(|i| X[i] * 2);
    }

    fn never_called() {}
}

#[test]
fn a_kernel_builds_under_every_lint() -> tir::Result<()> {
    let mut x = [1, 2];
    double(&mut x)?;
    assert_eq!(x, [2, 4]);
    Ok(())
}
