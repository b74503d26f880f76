//! The language: the text of a `tir!` body and of a `.tir` file.
//!
//! `source` turns text into `syn` trees within the limits, `check` gives them types and makes the
//! IR, and `print` goes back. `rules` holds what the two directions must agree on.

pub mod accumulate;
mod bounds;
mod check;
mod diagnostic;
mod instantiate;
pub mod names;
mod print;
mod rules;
mod source;
pub mod stage;
mod wrapping;

use proc_macro2::TokenStream;

use crate::ir::Module;
use crate::{Result, ensure, error, limits};
use check::Origin;
pub use check::{Boundary, Flattened, Program};
use diagnostic::Diagnostic;
pub use instantiate::{Constant, load};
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
    let limit = limits::SOURCE_BYTES;
    ensure!(
        text.len() <= limit,
        Limit,
        "the text is longer than the limit of {limit} bytes"
    );
    // Each thread keeps every text that it has lexed, for the sake of spans, until it ends.
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().spawn_scoped(scope, || parse_here(text));
        let worker = worker
            .map_err(|cause| error!(Environment, "cannot start the parser's thread: {cause}"))?;
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse_here(text: &str) -> Result<Module> {
    let code = text.strip_prefix('\u{feff}').unwrap_or(text);
    let module = source::lex(code).and_then(|tokens| {
        source::read(tokens, |source| {
            let program = check::check(source, Origin::File);
            program
                .errors
                .into_iter()
                .next()
                .map_or(Ok(program.module), Err)
        })?
    });
    module.map_err(|diagnostic| diagnostic.located(text, text.len() - code.len()))
}

/// Checks the body of a `tir!`, and gives what `generate` makes of it, followed by any errors.
pub fn expand(
    tokens: TokenStream,
    generate: impl FnOnce(&Source, &Program) -> TokenStream,
) -> TokenStream {
    let expanded = source::read(tokens, |source| {
        let program = check::check(source, Origin::Macro);
        let mut tokens = generate(source, &program);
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
