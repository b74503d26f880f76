//! Handing items from one `tir!` to another, which a macro can do only by way of other macros.
//!
//! ```text
//! tir! { pub fn square… }       =>   pub mod square { pub use … as __tir; }    a macro that holds its bundle
//! tir! { use math::square; … }  =>   math::square::__tir! { [::tir::tir] @{ use math::square; … } }
//!                               =>   tir! { @{ use math::square; … } { the bundle } }
//! ```
//!
//! Whatever imports or re-exports an item takes its macro along. A function's is in its module, so that a
//! kernel may be called `concat`. That of a struct, an alias or a constant has the item's own name.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Item, Path, Visibility};
use tir_ir::syntax::{Export, Function, Program};

/// A text that no other call of the macro has, in any crate.
pub(crate) fn identity(input: &TokenStream) -> String {
    let mut hasher = DefaultHasher::new();
    // The span's text has the number of the expansion, which tells apart those of one `macro_rules!`.
    (format!("{:?}", Span::call_site()), input.to_string()).hash(&mut hasher);
    for variable in ["CARGO_CRATE_NAME", "CARGO_PKG_VERSION"] {
        std::env::var_os(variable).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

/// A `use` does not say what it imports, so the first letter says where the macro is.
fn is_in_module(name: &Ident) -> bool {
    !name.unraw().to_string().starts_with(char::is_uppercase)
}

/// Calls the macro of each of `paths` in turn, and then `tir!` on `input` and their bundles.
pub(crate) fn fetch(paths: &[&Path], input: &TokenStream) -> TokenStream {
    let (mut macros, mut probes) = (Vec::new(), TokenStream::new());
    for path in paths {
        let Some(name) = path.segments.last().map(|last| &last.ident) else {
            continue;
        };
        let inside = is_in_module(name).then(|| quote_spanned!(name.span()=> ::__tir));
        macros.push(quote!(#path #inside));
        let help = match inside {
            Some(_) => {
                "declare it in one; a `#[private] fn` must be `pub`, and the name of a type must start with a capital"
            }
            None => "declare it in one, or else move this `use` outside the macro",
        };
        let message = format!("`{name}` is no item that a `tir!` lets others use\nhelp: {help}");
        // Where the item has no macro, the outer name is not hidden.
        probes.extend(quote_spanned! {path.span()=>
            #[allow(unused, clippy::all, clippy::pedantic)]
            const _: () = {
                use {::core::compile_error as __item, ::tir::__private::no_item as __item};
                {
                    use #path as __item;
                    __item #inside! { #message }
                }
            };
        });
    }
    let (first, rest) = macros.split_at(1);
    quote!(#probes #(#first)*! { #([#rest])* [::tir::tir] @{ #input } })
}

/// The module that stands for a helper which other blocks may use.
pub(crate) fn helper(function: &Function, exported: &TokenStream) -> TokenStream {
    let Function {
        attrs, vis, sig, ..
    } = function;
    let (name, docs) = (
        &sig.ident,
        attrs.iter().filter(|attr| attr.path().is_ident("doc")),
    );
    let about = format!(
        "A helper, which another `tir!` can `use` and call.\n\n```text\n{}\n```",
        quote!(#sig)
    );
    quote! {
        #(#docs)*
        #[doc = ""]
        #[doc = #about]
        #[allow(unused, non_snake_case, unreachable_pub)]
        #vis mod #name { #exported }
    }
}

/// The items that let other blocks use the exports of one.
pub(crate) struct Exporter<'a> {
    pub id: &'a str,
    pub exports: &'a [Export],
    pub program: &'a Program,
}

impl Exporter<'_> {
    /// What goes in the module of the function `name`, if that is exported.
    pub(crate) fn in_module(&self, name: &Ident) -> Option<TokenStream> {
        let is_it = |export: &&Export| matches!(&export.item, Item::Fn(function) if function.sig.ident == *name);
        let export = self.exports.iter().find(is_it)?;
        let hidden = hidden();
        let values = (!export.constants.is_empty())
            .then(|| quote!(#hidden #[derive(Debug, Clone, Copy)] pub struct Constants;));
        let bundle = is_in_module(name).then(|| self.bundle(export, &format_ident!("__tir")));
        Some(quote!(#values #bundle))
    }

    /// What goes beside the items.
    pub(crate) fn beside(&self) -> impl Iterator<Item = TokenStream> {
        self.exports.iter().filter_map(|export| {
            let (name, vis) = declaration(&export.item)?;
            if is_in_module(name) && !matches!(export.item, Item::Fn(_)) {
                return None;
            }
            let (hidden, values) = (
                hidden(),
                export
                    .constants
                    .iter()
                    .map(|&at| crate::constants::value(self.program, at, &[])),
            );
            let (lints, positions) = (crate::constants::lints(), 0_usize..);
            let rest = quote! {
                (at: ::core::primitive::usize) -> ::tir::__private::Outside {
                    match at { #(#positions => #values,)* _ => ::core::unreachable!() }
                }
            };
            let accessor = match Accessor::of(&export.item) {
                _ if export.constants.is_empty() => quote!(),
                Accessor::InModule => {
                    quote!(impl #name::Constants { #hidden #lints pub fn __value #rest })
                }
                Accessor::Associated => quote!(impl #name { #hidden #lints pub fn __value #rest }),
                Accessor::Namesake => quote!(#hidden #lints #vis fn #name #rest),
            };
            let bundle = (!is_in_module(name)).then(|| self.bundle(export, name));
            Some(quote!(#accessor #bundle))
        })
    }

    /// The macro `alias`, which adds the bundle of `export` to its tokens and hands them on.
    fn bundle(&self, export: &Export, alias: &Ident) -> Option<TokenStream> {
        let (name, vis) = declaration(&export.item)?;
        let bundle = export.bundle(match Accessor::of(&export.item) {
            Accessor::InModule => quote!(::Constants::__value),
            Accessor::Associated => quote!(::__value),
            Accessor::Namesake => quote!(),
        });
        let (unique, hidden) = (format_ident!("__tir_{}_{}", self.id, name), hidden());
        let (exported, vis) = match vis {
            Visibility::Public(_) => (quote!(#[macro_export]), quote!(pub)),
            _ if is_in_module(name) => (quote!(), quote!(pub(crate))),
            _ => (quote!(), quote!(#vis)),
        };
        let lints = quote!(#[allow(unused, non_local_definitions, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery)]);
        Some(quote! {
            #hidden #lints #exported
            macro_rules! #unique {
                ([$($next:tt)*] $($rest:tt)*) => { $($next)*! { $($rest)* #bundle } };
                ($probe:literal) => {};
            }
            #hidden #lints
            #vis use #unique as #alias;
        })
    }
}

/// Where the function stands that gives the values of an item's constants from outside the macro.
enum Accessor {
    InModule,
    Associated,
    /// Beside it, under its own name, which no value has.
    Namesake,
}

impl Accessor {
    fn of(item: &Item) -> Self {
        match item {
            Item::Fn(_) => Self::InModule,
            Item::Struct(record) if !matches!(record.fields, syn::Fields::Named(_)) => {
                Self::Associated
            }
            _ => Self::Namesake,
        }
    }
}

fn hidden() -> TokenStream {
    quote!(#[doc(hidden)])
}

fn declaration(item: &Item) -> Option<(&Ident, &Visibility)> {
    match item {
        Item::Fn(item) => Some((&item.sig.ident, &item.vis)),
        Item::Const(item) => Some((&item.ident, &item.vis)),
        Item::Struct(item) => Some((&item.ident, &item.vis)),
        Item::Type(item) => Some((&item.ident, &item.vis)),
        _ => None,
    }
}
