//! Generated code needs nothing in scope, and minds nothing that is.

#[no_implicit_prelude]
mod kernels {
    pub struct Result;
    pub struct Kernel;

    ::tir::tir! {
        pub fn last<N>(x: &Buffer<f32, N>, types: usize) -> f32 {
            x[N - 1 - types]
        }
    }
}

#[test]
fn a_kernel_needs_no_prelude() {
    let _ = (kernels::Result, kernels::Kernel);
    assert_eq!(kernels::last(&[1.0, 2.0, 3.0], 1), Ok(2.0));
}
