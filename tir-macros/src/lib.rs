//! The `tir!` macro. Programs use it through the `tir-dsl` package.

#![forbid(unsafe_code)]

mod cfg;
mod generate;
mod interface;

use proc_macro::TokenStream;

/// Defines kernels, which are checked now and compiled when they are first called.
///
/// Each `fn` becomes a Rust function that returns a `Result`, and a module of the same name with:
///
/// - `ir()`, the kernel and its helpers as IR, from which a schedule starts;
/// - `compile(&schedule, target)`, which gives a `Kernel` whose `call` is typed like the function.
///
/// A `#[private] fn` is a helper that only the other kernels call. The manual's page on the
/// language says what a body may hold.
#[proc_macro]
pub fn tir(input: TokenStream) -> TokenStream {
    let input = input.into();
    let expanded =
        cfg::split(&input).unwrap_or_else(|| tir_core::syntax::expand(input, generate::items));
    expanded.into()
}
