//! The `tir!` macro. Programs use it through the `tir-dsl` package.

#![forbid(unsafe_code)]

mod aliases;
mod cfg;
mod constants;
mod generate;
mod interface;
mod link;
mod records;

use proc_macro::TokenStream;

#[expect(
    missing_docs,
    reason = "`tir-dsl` documents it, where its example can run"
)]
#[proc_macro]
pub fn tir(input: TokenStream) -> TokenStream {
    let input = input.into();
    let expanded = cfg::split(&input).unwrap_or_else(|| {
        let id = &link::identity(&input);
        let fetch = |paths: &[&syn::Path]| link::fetch(paths, &input);
        tir_ir::syntax::expand(input.clone(), id, fetch, |source, program, exports| {
            generate::items(
                source,
                program,
                &link::Exporter {
                    id,
                    exports,
                    program,
                },
            )
        })
    });
    expanded.into()
}
