//! Type aliases, from inside the macro for Rust, and from outside it for the kernels.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use tir_ir::syntax::{Guess, Source};

use crate::records::qualified;

/// The aliases and the `use`s that mean something to Rust too, and a check of each guess at a type.
pub(crate) fn declarations(source: &Source) -> TokenStream {
    let is_rust = |alias: &&syn::ItemType| {
        let ty = &alias.ty;
        let text = quote!(#ty).to_string();
        let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        !words.any(|word| ["Buffer", "Simd", "Handle", "impl"].contains(&word))
    };
    let check = |(name, guess): &(Ident, Guess)| {
        let guess = match guess {
            Guess::Within(bound) => {
                let bound = format_ident!("Any{}", bound.name());
                quote!(::tir::__private::#bound)
            }
            Guess::Exactly(ty) => {
                let ty = format_ident!("{ty}");
                quote!(#ty)
            }
        };
        quote_spanned!(name.span()=> const _: () = <#name as ::tir::__private::TakenFor<#guess>>::CHECK;)
    };
    let aliases = source.aliases.iter().filter(is_rust).map(qualified);
    let (uses, checks) = (&source.uses, source.guesses.iter().map(check));
    quote! {
        #(#[allow(unused, type_alias_bounds)] #aliases)*
        #(#[allow(unused, clippy::all, clippy::pedantic)] #uses)*
        #(#checks)*
    }
}

/// What brings `types` from around the macro into the module `kernel`: the items inside it, and beside it.
pub(crate) fn for_kernel(kernel: &Ident, types: &[&Ident]) -> (TokenStream, TokenStream) {
    let alias = Vec::from_iter((0..types.len()).map(|at| quote!(::tir::__private::Alias<#at>)));
    (
        quote!(#(type #types = <Definition as #alias>::Type;)*),
        quote!(#(impl #alias for #kernel::Definition { type Type = #types; })*),
    )
}
