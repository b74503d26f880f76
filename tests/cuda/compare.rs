//! Running a kernel on the GPU and in the interpreter, on the same random arguments.

use tir::ir::{Module, Number, Scalar};
use tir::{Kernel, Target};
use tir_testing::{Layout, Tolerance, arguments, run, sizes_in_order};

/// Checks that the source for Hopper holds each of `expected`, and none of those that start with `!`.
pub fn source_has(module: &Module, expected: &[&str]) {
    let source = tir::cuda::source(module, Target::cuda_for(90))
        .unwrap_or_else(|error| panic!("{error}\n{module}"));
    for text in expected {
        let holds = text
            .strip_prefix('!')
            .map_or(source.contains(text), |text| !source.contains(text));
        assert!(holds, "expected `{text}` of\n{source}");
    }
}

pub const TOLERANCE: Tolerance = Tolerance::OfLargest(|ty| match ty {
    Scalar::F16 => 4e-3,
    Scalar::BF16 => 1e-2,
    _ => 1e-5,
});

/// `sizes` are in the order in which the function declares them. It panics if the results differ.
pub fn with_interpreter(modules: [&Module; 2], sizes: &[i64]) -> tir::Result<()> {
    on_targets(modules, sizes, [Target::interpreter(), Target::cuda()])
}

pub fn on_targets(
    [plain, module]: [&Module; 2],
    sizes: &[i64],
    [reference, target]: [Target; 2],
) -> tir::Result<()> {
    let (func, mut rng) = (module.entry()?, fastrand::Rng::with_seed(7));
    let args = arguments(func, &sizes_in_order(func, sizes), |_, ty| match ty {
        Scalar::Bool => rng.bool().into(),
        _ if ty.is_float() => Number::from_float(rng.f64() * 2.0 - 1.0, ty),
        _ => Number::from_bits(rng.u64(..), ty),
    });
    let on =
        |module: &Module, target| run(&Kernel::compile(module, target)?, &args, &[], Layout::Dense);
    let wanted = on(plain, reference).unwrap();
    if let Err(difference) = TOLERANCE.compare(func, &on(module, target)?, &wanted) {
        panic!("sizes {sizes:?}: {difference}\n{module}");
    }
    Ok(())
}
