//! The CUDA back end: on a GPU if there is one, and otherwise on a stand-in with sanitizers.

#![cfg(all(feature = "cuda", feature = "ndarray", target_os = "linux"))]

mod automatic;
mod calls;
mod compare;
mod dlight;
mod failures;
mod formulas;
#[path = "../../benches/gpu/kernels.rs"]
mod kernels;
mod language;
mod operators;
mod programs;
mod refusals;
mod schedules;
mod simulated;
mod stand_in;
mod streams;

use tir::ir::Module;

/// Runs `module` with each of `sizes`, and compares it with `plain` in the interpreter.
fn check([plain, module]: [&Module; 2], sizes: &[&[i64]], expected: &[&str]) {
    compare::source_has(module, expected);
    if stand_in::has_gpu() {
        for sizes in sizes {
            compare::with_interpreter([plain, module], sizes).unwrap_or_else(|error| {
                let source = tir::cuda::source(module, tir::Target::cuda()).unwrap();
                panic!(
                    "{source}\nsizes {sizes:?}: {error}\n{}",
                    stand_in::REPORT.take()
                );
            });
        }
    }
}
