//! `#[cfg(…)]`, which only the compiler can evaluate.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::quote;
use tir_ir::stack::with_stack;
use tir_ir::syntax::tokens::regrouped;

/// Two calls of the macro, of which the compiler keeps one: with the first `cfg` in `tokens` decided
/// as true, and as false. None if every `cfg` has been decided.
pub(crate) fn split(tokens: &TokenStream) -> Option<TokenStream> {
    let predicate = first_predicate(tokens)?;
    let [kept, dropped] = [true, false].map(|holds| decide(tokens, &predicate.to_string(), holds));
    Some(quote! {
        #[cfg(#predicate)]
        ::tir::tir! { #kept }
        #[cfg(not(#predicate))]
        ::tir::tir! { #dropped }
    })
}

/// The predicate of the `[cfg(predicate)]` that `tokens` start with, after a `#`.
fn leading_predicate(tokens: &[TokenTree]) -> Option<TokenStream> {
    let [TokenTree::Punct(hash), TokenTree::Group(attribute), ..] = tokens else {
        return None;
    };
    let is_attribute = hash.as_char() == '#' && attribute.delimiter() == Delimiter::Bracket;
    let list: syn::MetaList = is_attribute.then(|| syn::parse2(attribute.stream()).ok())??;
    (list.path.is_ident("cfg") && list.tokens.to_string() != "false").then_some(list.tokens)
}

fn first_predicate(tokens: &TokenStream) -> Option<TokenStream> {
    let tokens: Vec<TokenTree> = tokens.clone().into_iter().collect();
    (0..tokens.len()).find_map(|at| match &tokens[at] {
        TokenTree::Group(group) => with_stack(|| first_predicate(&group.stream())),
        _ => leading_predicate(&tokens[at..]),
    })
}

/// `tokens` with each `#[cfg(predicate)]` removed if it holds, and otherwise made `#[cfg(false)]`.
fn decide(tokens: &TokenStream, predicate: &str, holds: bool) -> TokenStream {
    let tokens: Vec<TokenTree> = tokens.clone().into_iter().collect();
    let (mut decided, mut rest) = (TokenStream::new(), &tokens[..]);
    while let Some(first) = rest.first() {
        let is_match = leading_predicate(rest).is_some_and(|own| own.to_string() == predicate);
        match first {
            _ if is_match => decided.extend((!holds).then(|| quote!(#[cfg(false)]))),
            TokenTree::Group(group) => {
                decided.extend([regrouped(group, |inner| decide(&inner, predicate, holds))]);
            }
            other => decided.extend([other.clone()]),
        }
        rest = &rest[1 + usize::from(is_match)..];
    }
    decided
}
