//! What one block hands to another for a `use`: an item, and every item that it needs.
//!
//! ```text
//! { square [::values] [square "b1/0" GAIN "b1/GAIN"] [(GAIN as f32)] "b1/0" { fn square(…) { … } } }
//! ```
//!
//! Those are its name; what to write after its path for the values of the constants that only Rust
//! knows; an identity for each name; those constants; and the items, each after its identity. Blocks
//! that were linked into the exporter are in it too, so a bundle needs nothing else.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, Ident, Item, LitStr, braced, bracketed, parenthesized};

/// An item, with a text that it shares only with its copies in other bundles.
#[derive(Clone)]
pub(super) struct Entry {
    pub id: String,
    pub item: Item,
}

#[derive(Clone)]
pub(in crate::syntax) enum Bundle {
    Items(Box<Contents>),
    /// A constant whose value only Rust knows, which is used as one from outside the macro.
    Ordinary,
    /// It cannot be used, for this reason.
    Refused(String),
}

#[derive(Clone)]
pub(in crate::syntax) struct Contents {
    pub(super) head: Ident,
    pub(super) accessor: TokenStream,
    pub(super) names: Vec<(Ident, String)>,
    pub(super) outer: Vec<Expr>,
    pub(super) entries: Vec<Entry>,
}

impl ToTokens for Bundle {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Contents {
            head,
            accessor,
            names,
            outer,
            entries,
        } = match self {
            Self::Items(contents) => &**contents,
            Self::Ordinary => return tokens.extend(quote!({})),
            Self::Refused(reason) => return tokens.extend(quote!({ #reason })),
        };
        let names = names.iter().map(|(name, id)| quote!(#name #id));
        let entries = entries
            .iter()
            .map(|Entry { id, item }| quote!(#id { #item }));
        tokens.extend(quote!({ #head [#accessor] [#(#names)*] [#((#outer))*] #(#entries)* }));
    }
}

impl Parse for Bundle {
    fn parse(outer: ParseStream) -> syn::Result<Self> {
        let (input, accessor, names, constants);
        braced!(input in outer);
        if input.is_empty() {
            return Ok(Self::Ordinary);
        }
        if let Some(reason) = input.parse::<Option<LitStr>>()? {
            return Ok(Self::Refused(reason.value()));
        }
        let head = input.call(Ident::parse_any)?;
        bracketed!(accessor in input);
        bracketed!(names in input);
        bracketed!(constants in input);
        let text = |input: ParseStream| input.parse().map(|text: LitStr| text.value());
        let constant = |input: ParseStream| {
            let inner;
            parenthesized!(inner in input);
            inner.parse()
        };
        let entry = |input: ParseStream| {
            let id = text(input)?;
            let inner;
            braced!(inner in input);
            Ok(Entry {
                id,
                item: inner.parse()?,
            })
        };
        Ok(Self::Items(Box::new(Contents {
            head,
            accessor: accessor.parse()?,
            names: repeated(&names, |input| {
                Ok((input.call(Ident::parse_any)?, text(input)?))
            })?,
            outer: repeated(&constants, constant)?,
            entries: repeated(&input, entry)?,
        })))
    }
}

pub(in crate::syntax) fn repeated<T>(
    input: ParseStream,
    parse: impl Fn(ParseStream) -> syn::Result<T>,
) -> syn::Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| parse(input))).collect()
}
