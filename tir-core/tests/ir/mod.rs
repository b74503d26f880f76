//! The IR's contract, its comparisons, and the meaning that the interpreter gives it.

mod compare;
mod meaning;
mod signature;
mod verifier;

use tir_core::Result;
use tir_core::interp::{Value, run};
use tir_core::ir::Module;

fn parse(text: &str) -> Module {
    tir_core::syntax::parse(text).unwrap()
}

/// Runs the only public function of `text`, and gives its last argument afterwards.
fn last_after(text: &str, mut args: Vec<Value>) -> Result<Value> {
    let module = parse(text);
    run(&module, &module.entry()?.name, &mut args)?;
    Ok(args.pop().unwrap())
}
