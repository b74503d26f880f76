//! TVMScript in and out.

#![cfg(feature = "tvmscript")]

mod factories;
mod files;
mod limits;
mod meaning;
mod refusals;
mod spellings;
mod writing;

use tir_core::interp::{Array, Value, run};
use tir_core::ir::Module;
use tir_core::{syntax, tvmscript};
use tir_testing::assert_equal;

/// A kernel with a parameter of each kind, around `body`.
fn kernel(body: &str) -> String {
    let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "@T.prim_func(s_tir=True)\n\
         def main(A: T.Buffer((16,), \"int32\"), F: T.Buffer((4, 4), \"float32\"), \
         i: T.int32, l: T.int64, u: T.uint8, x: T.float32, b: T.bool):\n{body}"
    )
}

/// Reads `source`, and checks that writing it in either language loses nothing.
#[track_caller]
fn read(source: &str) -> Module {
    let module = tvmscript::parse(source).unwrap();
    let python = tvmscript::print(&module).unwrap();
    let again = tvmscript::parse(&python).unwrap_or_else(|error| panic!("{error}\n{python}"));
    assert_equal(&module, &again);
    let rust = syntax::print(&module);
    let again = syntax::parse(&rust).unwrap_or_else(|error| panic!("{error}\n{rust}"));
    assert_equal(&module, &again);
    module
}

/// The first `count` elements of `A` after a [`kernel`] runs with `i = 7`, `l = -3`, `u = 200`,
/// `x = 2.5` and `b = True`.
#[track_caller]
fn results(module: &Module, count: usize) -> Vec<i128> {
    let mut args = [
        Array::from_values([16], [0_i32; 16]).into(),
        Array::from_values([4, 4], (0..16_u8).map(f32::from)).into(),
        Value::from(7_i32),
        Value::from(-3_i64),
        Value::from(200_u8),
        Value::from(2.5_f32),
        Value::from(true),
    ];
    run(module, "main", &mut args).unwrap();
    args[0].numbers()[..count]
        .iter()
        .map(|number| number.to_int())
        .collect()
}
