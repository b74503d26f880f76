//! Rewriting token trees, however deep they are.

use proc_macro2::{Group, Span, TokenStream, TokenTree};

use crate::stack::with_stack;

/// `group` with what `rewrite` makes of its tokens, in the same place.
pub fn regrouped(group: &Group, rewrite: impl FnOnce(TokenStream) -> TokenStream) -> TokenTree {
    let mut new = Group::new(group.delimiter(), with_stack(|| rewrite(group.stream())));
    new.set_span(group.span());
    new.into()
}

/// `tokens` as if all were written at `span`, where errors and lines then lie.
pub(super) fn placed(tokens: TokenStream, span: Span) -> TokenStream {
    let place = |mut token| {
        if let TokenTree::Group(group) = &token {
            token = regrouped(group, |inner| placed(inner, span));
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(place).collect()
}
