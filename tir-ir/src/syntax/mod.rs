//! The language: the text of a `tir!` body and of a `.tir` file.
//!
//! `source` turns text into `syn` trees within the limits, `link` adds the items of other blocks, `check`
//! gives them types and makes the IR, and `print` goes back. `rules` holds what the two directions must agree on.

pub mod accumulate;
mod bounds;
mod check;
mod diagnostic;
mod instantiate;
mod link;
pub mod names;
mod outer;
mod overrun;
mod print;
mod rules;
mod source;
pub mod stage;
pub mod tokens;
mod wrapping;

use std::path::Path;

use proc_macro2::TokenStream;

use crate::ir::Module;
use crate::{Result, ensure, error, limits};
use check::Origin;
pub use check::{Boundary, Flattened, Program};
use diagnostic::Diagnostic;
pub use instantiate::load;
pub use link::{Export, Guess};
pub use outer::{AsItIs, Constant, Converted, Outer, OuterValue, Outside, TableEntry};
pub use print::print;
pub use source::{Function, Source};

/// Parses, type-checks and verifies the text of a `.tir` file, which is that of a `tir!` body.
///
/// ```
/// # use tir_ir as tir;
/// let module = tir::syntax::parse(
///     "pub fn scale<N>(factor: f32, x: &mut Buffer<f32, N>) {
///          x.compute(|i| factor * x[i]);
///      }",
/// )?;
/// assert_eq!(module.entry()?.name, "scale");
/// # Ok::<(), tir::Error>(())
/// ```
pub fn parse(text: &str) -> Result<Module> {
    parse_in_thread(text, None)
}

/// [`parse`], for the text of the file at `path`, which may `use` the items of other files.
///
/// `use math::square;` takes `square` from `math.tir` in the same folder, as a private function.
///
/// ```no_run
/// # use tir_ir as tir;
/// let path = "kernels/energy.tir";
/// let module = tir::syntax::parse_at(&std::fs::read_to_string(path)?, path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn parse_at(text: &str, path: impl AsRef<Path>) -> Result<Module> {
    parse_in_thread(text, Some(path.as_ref()))
}

fn parse_in_thread(text: &str, path: Option<&Path>) -> Result<Module> {
    let limit = limits::SOURCE_BYTES;
    ensure!(
        text.len() <= limit,
        Limit,
        "the text is longer than the limit of {limit} bytes"
    );
    // Each thread keeps every text that it has lexed, for the sake of spans, until it ends.
    std::thread::scope(|scope| {
        let parse = || link::Files::default().check(text, path, |_, program| program.module);
        let worker = std::thread::Builder::new().spawn_scoped(scope, parse);
        let worker = worker
            .map_err(|cause| error!(Environment, "cannot start the parser's thread: {cause}"))?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Checks the body of a `tir!`, and gives what `generate` makes of it, followed by any errors.
///
/// If it needs items of other blocks, it gives what `fetch` makes of their paths instead. That must call
/// the macro again, on `@{ body }` and a bundle for each. No other block has this one's `id`.
pub fn expand(
    tokens: TokenStream,
    id: &str,
    fetch: impl FnOnce(&[&syn::Path]) -> TokenStream,
    generate: impl FnOnce(&Source, &Program, &[Export]) -> TokenStream,
) -> TokenStream {
    let expanded = source::read(tokens, |input| {
        let unit = link::Unit::new(input.items);
        if input.bundles.is_none() && unit.wanted().next().is_some() {
            return fetch(&Vec::from_iter(unit.wanted()));
        }
        let linked = unit.link(input.bundles.unwrap_or_default(), id, Origin::Macro);
        let (linked, program) = linked.check();
        let mut tokens = generate(&linked.for_rust(), &program, &linked.exports(&program));
        tokens.extend(
            program
                .errors
                .into_iter()
                .map(Diagnostic::into_compile_error),
        );
        tokens
    });
    expanded.unwrap_or_else(Diagnostic::into_compile_error)
}

/// Whether `name`, just as it is, can name a variable in Rust.
pub fn is_identifier(name: &str) -> bool {
    !name.contains('#') && syn::parse_str::<syn::Ident>(name).is_ok_and(|ident| ident == name)
}
