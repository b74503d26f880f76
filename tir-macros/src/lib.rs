//! The `tir!` macro. Programs use it through the `tir-dsl` package.

#![forbid(unsafe_code)]

mod cfg;
mod generate;
mod interface;
mod records;

use proc_macro::TokenStream;

#[expect(
    missing_docs,
    reason = "`tir-dsl` documents it, where its example can run"
)]
#[proc_macro]
pub fn tir(input: TokenStream) -> TokenStream {
    let input = input.into();
    let expanded =
        cfg::split(&input).unwrap_or_else(|| tir_ir::syntax::expand(input, generate::items));
    expanded.into()
}
