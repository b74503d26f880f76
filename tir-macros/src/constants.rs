//! The Rust expressions for the constants that the front end cannot see.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{ConstParam, Ident};
use tir_ir::ir::Var;
use tir_ir::syntax::{OuterValue, Program};

use crate::interface::number_type;
use crate::records::local;

/// The user's expressions are Rust's to check, but not to lint twice.
pub(crate) fn lints() -> TokenStream {
    quote!(#[allow(unused, nonstandard_style, trivial_numeric_casts, clippy::all, clippy::pedantic)])
}

/// A name for the named constant at `position` that hides none of the user's constants.
pub(crate) fn generic_name(position: usize) -> Ident {
    format_ident!("__CONSTANT_{position}")
}

/// The `Outside` for the constant at `at`, in a kernel whose caller names `generics`.
pub(crate) fn value(program: &Program, at: usize, generics: &[&ConstParam]) -> TokenStream {
    let (var, private) = (&program.module.consts[at], quote!(::tir::__private));
    let ty = number_type(var.dtype().scalar);
    let entry = local("entry");
    let number = match &program.constants[at].value {
        OuterValue::Number(tokens) => {
            quote_spanned!(tokens.span()=> ::tir::__private::Constant::<#ty>::number(#tokens))
        }
        OuterValue::Length(table, axis) => {
            let length = (0..*axis).fold(
                quote!(#entry.len()),
                |inner, _| quote!(#entry.first().map_or(0, |#entry| #inner)),
            );
            quote!(#private::Constant::<#ty>::number({ let #entry = &#table; #length }))
        }
        // A mistake may have kept its type from being inferred.
        OuterValue::Entries(..) if !program.is_valid() => {
            quote!(#private::Constant::<::core::primitive::bool>::number(false))
        }
        OuterValue::Entries(table, rank, cast) => {
            // With the macro's own hygiene, Rust's errors about an entry would point at the whole macro.
            let entry = Ident::new("__entry", table.span());
            let value = match cast {
                Some(cast) => quote_spanned! {table.span()=> {
                    use ::tir::__private::AsItIs as _;
                    ::tir::__private::Converted(*#entry).widened() as #cast
                }},
                None => quote_spanned!(table.span()=> *#entry),
            };
            let number =
                quote_spanned!(table.span()=> ::tir::__private::TableEntry::<#ty>::number(#value));
            let entries = local("entries");
            let each =
                |inner, _| quote_spanned!(table.span()=> for #entry in #entry.iter() { #inner });
            let loops = (0..*rank).fold(quote!(#entries.push(#number);), each);
            return quote!({
                let (#entry, mut #entries) = (&#table, ::std::vec::Vec::new());
                #loops
                #private::Outside::Table(#entries)
            });
        }
        OuterValue::Imported(tokens) => return tokens.clone(),
        OuterValue::Generic(name) => match generics
            .iter()
            .position(|own| own.ident == *name)
            .map(generic_name)
        {
            Some(own) => {
                let check = sign_check(program, var, &quote!(#own), "make it a `u64`");
                quote!({ const { #check }; #private::Constant::<::core::primitive::i64>::number(#own as ::core::primitive::i64) })
            }
            // It is another kernel's.
            None => quote!(#private::Constant::<::core::primitive::bool>::number(false)),
        },
    };
    quote!(#private::Outside::Number(#number))
}

/// The front end cannot see a constant's value, so Rust refuses one that it would have misread.
pub(crate) fn sign_checks(program: &Program) -> impl Iterator<Item = TokenStream> {
    let constants = program.module.consts.iter().zip(&program.constants);
    constants.filter_map(|(var, outer)| {
        let OuterValue::Number(tokens) = &outer.value else {
            return None;
        };
        let check = sign_check(
            program,
            var,
            tokens,
            "declare it inside `tir!`, or use it `as u64`",
        )?;
        let lints = lints();
        Some(quote_spanned!(tokens.span()=> #lints const _: () = #check;))
    })
}

fn sign_check(
    program: &Program,
    var: &Var,
    tokens: &TokenStream,
    help: &str,
) -> Option<TokenStream> {
    let message = format!("a kernel takes `{var}` for a size, but it is 2^63 or more: {help}");
    let check = quote_spanned!(tokens.span()=> ::core::assert!(((#tokens) as i128) < 1 << 63, "{}", #message));
    program.signed_constants.contains(var).then_some(check)
}
