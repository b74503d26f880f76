//! The IR's contract, its comparisons, and the meaning that the interpreter gives it.

mod compare;
mod meaning;
mod signature;
mod verifier;

use tir_core::Result;
use tir_core::interp::{Array, Value, run};
use tir_core::ir::{Module, Number};

fn parse(text: &str) -> Module {
    tir_core::syntax::parse(text).unwrap()
}

fn array<T: Into<Number> + Default + Copy>(values: &[T]) -> Value {
    Array::from_values([values.len()], values.iter().copied()).into()
}

/// Runs the only public function of `text`, and gives its last argument afterwards.
fn last_after(text: &str, mut args: Vec<Value>) -> Result<Value> {
    let module = parse(text);
    run(&module, &module.entry()?.name, &mut args)?;
    Ok(args.pop().unwrap())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    let error = result.unwrap_err().to_string();
    assert!(
        error.contains(reason),
        "`{error}` does not mention `{reason}`"
    );
}
