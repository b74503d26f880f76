//! `impl` blocks, whose functions and constants become helpers that are expanded in place.
//!
//! ```text
//! impl<T> Add for Pair<T> { type Output = Self; fn add(self, other: Self) -> Self::Output { … } }
//!     =>   fn add<T>(self: Pair<T>, other: Pair<T>) -> Pair<T> { … }
//! ```
//!
//! Rust gets each function too, unless it uses what only kernels have. One that Rust gets may hold
//! anything, as long as no kernel calls it.

use std::rc::Rc;

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use rustc_hash::FxHashMap;
use syn::{ImplItem, Type};

use super::attributes::find;
use super::program::{Items, Origin};
use super::signature::identifiers;
use super::types::{bare_type, type_name};
use super::{Checked, Checker, Diagnostic, advise, name_of, refuse};
use crate::syntax::source::{Function, is_disabled};
use crate::syntax::tokens::{placed, regrouped};

/// The names in a signature that mean nothing to Rust, or give it no operators.
const KERNEL_TYPES: [&str; 5] = ["Buffer", "Simd", "Float", "Integer", "Numeric"];

/// The methods that Rust's numbers, slices and iterators lack.
const KERNEL_METHODS: &[&str] = &[
    "rsqrt",
    "sigmoid",
    "erf",
    "erfc",
    "div_floor",
    "mod_floor",
    "argmax",
    "argmin",
    "compute",
    "dim",
    "assign",
];

/// A function or a constant of an `impl`. A constant is a function with no parameters.
pub(super) struct Method {
    /// The type that it is implemented for.
    pub owner: Type,
    /// Its generics start with those of the `impl`, and no `Self` is left in it.
    pub function: Function,
    /// The type parameters of the `impl`.
    pub outer_generics: Vec<String>,
    pub is_of_trait: bool,
    pub is_constant: bool,
}

/// The position of an `impl` in the source, and that of an item within it.
pub(in crate::syntax) type Member = (usize, usize);

impl Method {
    /// The name of the struct or the type of number that it belongs to.
    pub(super) fn owner_name(&self) -> String {
        type_name(referent(&self.owner)).map_or(String::new(), |(name, _)| name)
    }

    pub(super) fn new(block: &syn::ItemImpl, item: &ImplItem) -> Checked<Option<Self>> {
        let (attrs, tokens) = match item {
            ImplItem::Fn(syn::ImplItemFn {
                attrs, sig, block, ..
            }) => (attrs, quote!(#sig #block)),
            ImplItem::Const(syn::ImplItemConst {
                attrs,
                ident,
                ty,
                expr,
                ..
            }) => (
                attrs,
                quote::quote_spanned!(ident.span()=> fn #ident() -> #ty { #expr }),
            ),
            ImplItem::Type(_) => return Ok(None),
            other => {
                return advise(
                    other,
                    "an `impl` holds functions, constants and types",
                    "write it out",
                );
            }
        };
        if is_disabled(attrs) {
            return Ok(None);
        }
        let syn::ItemFn {
            mut sig,
            block: body,
            ..
        } = syn::parse2(without_self(tokens, block))?;
        if let Some(syn::FnArg::Receiver(receiver)) = sig.inputs.first_mut() {
            // `&mut self` becomes `self: &mut Point`.
            receiver.ty = syn::parse2(without_self(receiver.ty.to_token_stream(), block))?;
            receiver.mutability = receiver.mutability.filter(|_| receiver.reference.is_none());
            (receiver.reference, receiver.colon_token) =
                (None, Some(syn::Token![:](receiver.self_token.span)));
        }
        let mut outer: syn::Generics =
            syn::parse2(without_self(block.generics.to_token_stream(), block))?;
        // Without a bound, a parameter would be taken for a size.
        outer
            .type_params_mut()
            .for_each(|it| it.bounds.push(syn::parse_quote!(Sized)));
        sig.generics.params = outer
            .params
            .into_iter()
            .chain(sig.generics.params)
            .collect();
        let bounds = block
            .generics
            .where_clause
            .iter()
            .flat_map(|it| it.predicates.clone());
        sig.generics.make_where_clause().predicates.extend(bounds);
        let shared = ["private", "strict"].map(|name| find(&block.attrs, name));
        Ok(Some(Self {
            owner: (*block.self_ty).clone(),
            function: Function {
                attrs: attrs
                    .iter()
                    .chain(shared.into_iter().flatten())
                    .cloned()
                    .collect(),
                vis: syn::Visibility::Inherited,
                sig,
                body: Ok(*body),
            },
            outer_generics: block
                .generics
                .type_params()
                .map(|it| name_of(&it.ident))
                .collect(),
            is_of_trait: block.trait_.is_some(),
            is_constant: matches!(item, ImplItem::Const(_)),
        }))
    }
}

/// What `ty` borrows, or else itself.
pub(super) fn referent(ty: &Type) -> &Type {
    match bare_type(ty) {
        Type::Reference(reference) => referent(&reference.elem),
        other => other,
    }
}

/// An `impl IndexMut`, with the `Output` that it has from the `impl Index` among `all`.
fn with_inherited_types(block: &syn::ItemImpl, all: &[syn::ItemImpl]) -> Option<syn::ItemImpl> {
    let index_of = |block: &syn::ItemImpl, name: &str| {
        let last = block.trait_.as_ref()?.1.segments.last()?;
        (last.ident == name).then(|| (block.self_ty.clone(), last.arguments.clone()))
    };
    let wanted = Some(index_of(block, "IndexMut")?);
    let parent = all.iter().find(|it| index_of(it, "Index") == wanted)?;
    let types = (parent.items.iter()).filter(|item| matches!(item, ImplItem::Type(_)));
    let mut complete = block.clone();
    complete.items.extend(types.cloned());
    Some(complete)
}

/// `tokens` with `Self` and its associated types written out.
fn without_self(tokens: TokenStream, block: &syn::ItemImpl) -> TokenStream {
    let own = for_any_position(&block.self_ty);
    let associated = |item: &ImplItem| match item {
        ImplItem::Type(it) => {
            let ty = replaced(for_any_position(&it.ty), &own, &FxHashMap::default());
            Some((name_of(&it.ident), ty))
        }
        _ => None,
    };
    replaced(
        tokens,
        &own,
        &block.items.iter().filter_map(associated).collect(),
    )
}

/// `Pair::<T>`, which an expression needs and a type allows.
fn for_any_position(ty: &Type) -> TokenStream {
    let mut ty = bare_type(ty).clone();
    if let Type::Path(path) = &mut ty {
        for segment in &mut path.path.segments {
            if let syn::PathArguments::AngleBracketed(list) = &mut segment.arguments {
                list.colon2_token.get_or_insert_default();
            }
        }
    }
    ty.into_token_stream()
}

fn replaced(
    tokens: TokenStream,
    own: &TokenStream,
    types: &FxHashMap<String, TokenStream>,
) -> TokenStream {
    let (tokens, mut result) = (Vec::from_iter(tokens), TokenStream::new());
    let mut rest = &tokens[..];
    loop {
        rest = match rest {
            [] => return result,
            [
                TokenTree::Ident(name),
                TokenTree::Punct(_),
                TokenTree::Punct(colon),
                TokenTree::Ident(member),
                rest @ ..,
            ] if name == "Self"
                && colon.as_char() == ':'
                && let Some(ty) = types.get(&name_of(member)) =>
            {
                result.extend(placed(ty.clone(), member.span()));
                rest
            }
            [TokenTree::Ident(name), rest @ ..] if name == "Self" => {
                result.extend(placed(own.clone(), name.span()));
                rest
            }
            [TokenTree::Group(group), rest @ ..] => {
                result.extend([regrouped(group, |inner| replaced(inner, own, types))]);
                rest
            }
            [other, rest @ ..] => {
                result.extend([other.clone()]);
                rest
            }
        };
    }
}

impl Items<'_> {
    /// Makes the module's methods known, and gives each with its position.
    pub(super) fn declare_methods(
        &mut self,
        errors: &mut Vec<Diagnostic>,
    ) -> Vec<(Member, Rc<Method>)> {
        let mut all = Vec::new();
        for (at, block) in self.source.impls.iter().enumerate() {
            let complete = with_inherited_types(block, &self.source.impls);
            for (position, item) in block.items.iter().enumerate() {
                match Method::new(complete.as_ref().unwrap_or(block), item) {
                    Ok(method) => all.extend(method.map(|it| ((at, position), Rc::new(it)))),
                    Err(error) => errors.push(error),
                }
            }
        }
        for (_, method) in &all {
            let ident = &method.function.sig.ident;
            let namesakes = self.methods.entry(name_of(ident)).or_default();
            let is_same = |it: &Rc<Method>| {
                !it.is_of_trait && !method.is_of_trait && it.owner == method.owner
            };
            if namesakes.iter().any(is_same) {
                let twice = refuse(
                    ident,
                    format!("`{}` already has a `{ident}`", method.owner_name()),
                );
                errors.push(twice.help("rename one of them"));
            }
            namesakes.push(method.clone());
        }
        all
    }

    /// Checks each method alone, and gives those that Rust cannot have.
    pub(super) fn check_methods(
        &mut self,
        methods: &[(Member, Rc<Method>)],
        errors: &mut Vec<Diagnostic>,
    ) -> Vec<Member> {
        let mut not_rust = Vec::new();
        for (member, method) in methods {
            let function = &method.function;
            self.goes_beyond_rust = false;
            note_signature(self, function);
            let constants = self.outer.len();
            let checked = self.twice(|checker| checker.check_alone(function.as_helper()?));
            // What only Rust can run may name constants that no kernel could take.
            if checked.is_err() {
                self.outer.truncate(constants);
            }
            if self.goes_beyond_rust || self.origin == Origin::File {
                errors.extend(checked.err());
                not_rust.push(*member);
            }
        }
        not_rust
    }
}

/// Notes that the code in hand is no Rust, if that goes for the signature of a method that it calls.
pub(super) fn note_signature(items: &mut Items, function: &Function) {
    let names = identifiers([&function.sig]);
    items.goes_beyond_rust |= find(&function.attrs, "private").is_some()
        || KERNEL_TYPES.iter().any(|name| names.contains(*name));
}

impl Checker<'_, '_> {
    /// Notes whether the code in hand does what Rust could not.
    pub(super) fn note_beyond_rust(&mut self, is_beyond: bool) {
        self.items.goes_beyond_rust |= is_beyond;
    }

    /// [`Checker::note_beyond_rust`], for the language's own method `call` on `receiver`.
    pub(super) fn note_method(&mut self, call: &syn::ExprMethodCall, receiver: &super::Value) {
        let name = call.method.to_string();
        let is_half = matches!(receiver, super::Value::Scalar(it) if it.expr.scalar().is_half());
        self.note_beyond_rust(
            KERNEL_METHODS.contains(&name.as_str())
                || is_half && !name.starts_with("to_") && !name.starts_with("is_")
                || ["max", "min"].contains(&name.as_str())
                    && call.args.is_empty()
                    && self.memo.types.is_settled
                    && !self
                        .memo
                        .types
                        .lessons
                        .options
                        .contains(&super::address(call)),
        );
    }
}
