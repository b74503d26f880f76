//! The structs of a `tir!` as Rust items, and their values as arguments.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use tir_ir::ext::*;
use tir_ir::ir::{Param, PrimFunc};
use tir_ir::syntax::tokens::regrouped;
use tir_ir::syntax::{Boundary, Flattened, Function};

use crate::interface::{Interface, element_of, inputs};

/// The names that the language knows without a `use`.
const OWN_NAMES: [&str; 5] = ["f16", "bf16", "Float", "Integer", "Numeric"];

/// The struct as it is written, with its fields in order, and known to the runtime.
pub(crate) fn declaration(record: &syn::ItemStruct, is_valid: bool) -> TokenStream {
    let states_order = |attr: &syn::Attribute| {
        let is_order = |word: TokenTree| ["C", "transparent"].contains(&&*word.to_string());
        matches!(&attr.meta, syn::Meta::List(list) if list.path.is_ident("repr") && list.tokens.clone().into_iter().any(is_order))
    };
    let order = (!record.attrs.iter().any(states_order)).then(|| quote!(#[repr(C)]));
    let mut generics = record.generics.clone();
    for param in generics.type_params_mut() {
        (param.eq_token, param.default) = (None, None);
        (param.bounds).push(syn::parse_quote!(::tir::__private::Composite));
    }
    let (name, params, fields) = (&record.ident, &generics.params, record.fields.members());
    let (_, args, bounds) = generics.split_for_impl();
    let known = is_valid.then(
        || quote!(::tir::__private::composite!([#params] #name #args [#bounds] { #(#fields)* });),
    );
    // Rust does not see the kernels' uses.
    qualified(quote!(#[allow(dead_code)] #order #record #known))
}

/// What Rust can have of `block`. A trait needs all of it.
pub(crate) fn implementation(
    block: &syn::ItemImpl,
    is_kernel_only: impl Fn(usize) -> bool,
) -> TokenStream {
    let is_rust = |attr: &syn::Attribute| {
        !["private", "strict"]
            .iter()
            .any(|own| attr.path().is_ident(own))
    };
    let mut kept = block.clone();
    kept.attrs.retain(is_rust);
    let items = std::mem::take(&mut kept.items).into_iter().enumerate();
    for (_, mut item) in items.filter(|(at, _)| !is_kernel_only(*at)) {
        if let syn::ImplItem::Fn(function) = &mut item {
            function.attrs.retain(is_rust);
        }
        kept.items.push(item);
    }
    if kept.items.len() < block.items.len() && (kept.items.is_empty() || kept.trait_.is_some()) {
        return TokenStream::new();
    }
    qualified(quote!(#[allow(dead_code)] #kept))
}

/// `tokens` with a full path for each name of the language's own.
pub(crate) fn qualified(tokens: impl ToTokens) -> TokenStream {
    let (mut result, mut colons) = (TokenStream::new(), 0);
    for token in tokens.into_token_stream() {
        match &token {
            TokenTree::Ident(name) if colons < 2 && OWN_NAMES.iter().any(|own| name == own) => {
                result.extend(quote::quote_spanned!(name.span()=> ::tir::#name));
            }
            TokenTree::Group(group) => {
                result.extend([regrouped(group, qualified)]);
            }
            _ => result.extend([token.clone()]),
        }
        colons = match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => colons + 1,
            _ => 0,
        };
    }
    result
}

fn names(tokens: impl ToTokens) -> Vec<syn::Ident> {
    let inside = |token| match token {
        TokenTree::Ident(name) => vec![name],
        TokenTree::Group(group) => tir_ir::stack::with_stack(|| names(group.stream())),
        _ => Vec::new(),
    };
    let tokens = tokens.into_token_stream().into_iter();
    tokens.flat_map(inside).collect()
}

/// A variable of the generated function, which no name of the user's can meet.
pub(crate) fn local(name: &str) -> syn::Ident {
    syn::Ident::new(name, Span::mixed_site())
}

impl Interface {
    /// Whether `ty` names nothing but numbers, and so means the same inside the kernel's module.
    fn is_portable(&self, ty: &syn::Type) -> bool {
        names(ty).iter().all(|name| {
            tir_ir::ir::Scalar::from_name(&name.to_string()).is_some()
                || ["usize", "isize", "mut"].iter().any(|own| name == own)
                || self.type_names.contains(name)
                || self.lengths.contains(name)
        })
    }

    /// Adds a parameter that is an array, a tuple or a struct, or a buffer of them.
    pub(crate) fn push_flattened(
        &mut self,
        name: &syn::Ident,
        ty: &syn::Type,
        flattened: &Flattened,
        signature: &PrimFunc,
    ) {
        let params = &signature.params[flattened.params.clone()];
        let is_mutable = params.iter().any(Param::is_output);
        let borrow = if is_mutable { quote!(&mut) } else { quote!(&) };
        let private = quote!(::tir::__private);
        let (exact, any, parts);
        // Rust may know the elements by another name than the linked kernel does.
        let buffer =
            (flattened.buffer.as_ref()).map(|(item, rank)| (element_of(ty).unwrap_or(item), rank));
        if let Some((item, rank)) = buffer {
            let (array, elements) = match is_mutable {
                true => (quote!(#private::CompositesMut), quote!(elements_mut)),
                false => (quote!(#private::Composites), quote!(elements)),
            };
            let holding =
                |item| quote!(#borrow (impl #array<#rank, #item> + ?::core::marker::Sized));
            // The lengths that sizes give are checked at the call.
            let has_sizes = names(item).iter().any(|name| {
                (signature.sizes.iter()).any(|size| name.unraw() == size.name())
                    && !self.lengths.contains(name)
            });
            let stated = qualified(item);
            exact = match self.gives_a_length(ty) && !has_sizes {
                true => qualified(ty),
                false => holding((!has_sizes).then(|| quote!(Item = #stated))),
            };
            any = holding(None);
            let text = name.unraw().to_string();
            parts = quote!(#private::named(#array::<#rank>::#elements(#name), #text)?);
        } else {
            let is_borrowed = referent(ty).is_some();
            let borrow = is_borrowed.then_some(&borrow);
            (exact, any) = (qualified(ty), quote!(#borrow impl #private::Composite));
            parts = match (is_mutable, is_borrowed) {
                (true, _) => quote!(#private::Parts::of_mut(#name)),
                (_, true) => quote!(#private::Parts::of(#name)),
                _ => quote!(#private::Parts::of(&#name)),
            };
        }
        let written = buffer.map_or(ty, |(item, _)| item);
        let portable = if self.is_portable(written) {
            &exact
        } else {
            &any
        };
        self.portable_params.push(quote!(#name: #portable));
        self.params.push(quote!(#name: #exact));
        self.split(&parts, params, flattened.is_whole);
    }

    /// Makes the result the last arguments.
    pub(crate) fn push_result(
        &mut self,
        ty: &syn::Type,
        flattened: &Flattened,
        signature: &PrimFunc,
    ) {
        let result = local("result");
        let payload = crate::interface::type_argument(ty, "Option").map(qualified);
        self.optional_result = payload
            .as_ref()
            .map(|it| quote!(::core::option::Option<#it>));
        self.written_result =
            Some(payload.map_or(qualified(ty), |it| quote!((::core::primitive::bool, #it))));
        let parts = quote!(::tir::__private::Parts::of_mut(&mut #result));
        self.split(&parts, &signature.params[flattened.params.clone()], false);
    }

    /// Notes the `const` generics in the types that Rust sees as they are written.
    pub(crate) fn note_lengths(&mut self, function: &Function, boundary: &Boundary) {
        let values = inputs(function).zip(&boundary.params);
        let values =
            values.filter(|(_, parts)| parts.as_ref().is_some_and(|it| it.buffer.is_none()));
        let mut named: Vec<_> = values.flat_map(|(input, _)| names(&input.ty)).collect();
        named.extend(names(&function.sig.output));
        let lengths = function
            .sig
            .generics
            .const_params()
            .map(|it| it.ident.clone());
        self.lengths = lengths.filter(|it| named.contains(it)).collect();
    }

    /// Whether `ty` is a reference to an array from which Rust can infer one of those.
    pub(crate) fn gives_a_length(&self, ty: &syn::Type) -> bool {
        matches!(referent(ty).map(bare), Some(syn::Type::Array(array))
            if matches!(&names(&array.len)[..], [only] if self.lengths.contains(only)))
    }

    /// Passes each of `params` as a part of `parts`.
    fn split(&mut self, parts: &TokenStream, params: &[Param], is_whole: bool) {
        let whole = local("parts");
        self.splitting.extend(quote!(let mut #whole = #parts;));
        for (leaf, param) in params.iter().enumerate() {
            let part = local(&format!("part{}", self.arguments.len()));
            let value = match param {
                Param::Buffer {
                    buffer, mutable, ..
                } => {
                    let (elem, rank) = (self.rust_type(buffer.elem), buffer.rank());
                    let mutable = mutable.then(|| quote!(mut));
                    match is_whole {
                        true => quote!(&#mutable #whole.whole::<#elem, #rank>()),
                        false => quote!(&#mutable #whole.field::<#elem, #rank, #leaf>()),
                    }
                }
                _ => {
                    let number = param
                        .as_scalar()
                        .map(|var| self.rust_type(var.dtype().scalar));
                    quote!(#whole.number::<#number, #leaf>())
                }
            };
            self.splitting.extend(quote!(let #part = #value;));
            self.pass(&part, param, None);
        }
    }
}

pub(crate) fn bare(ty: &syn::Type) -> &syn::Type {
    match ty {
        syn::Type::Group(syn::TypeGroup { elem, .. })
        | syn::Type::Paren(syn::TypeParen { elem, .. }) => bare(elem),
        other => other,
    }
}

pub(crate) fn referent(ty: &syn::Type) -> Option<&syn::Type> {
    match bare(ty) {
        syn::Type::Reference(reference) => Some(&reference.elem),
        _ => None,
    }
}
