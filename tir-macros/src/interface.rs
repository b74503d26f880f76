//! The Rust signature of a kernel.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use tir_ir::ext::*;
use tir_ir::ir::{Param, PrimFunc, Scalar};
use tir_ir::syntax::{Boundary, Function};

use crate::records::qualified;

/// The pieces from which each typed function of a kernel is put together.
#[derive(Default)]
pub(crate) struct Interface {
    /// `T: Float`, for each type parameter.
    pub generics: Vec<TokenStream>,
    pub type_names: Vec<syn::Ident>,
    /// What the IR's type parameters are called: the aliases from outside the macro, and then those.
    pub all_types: Vec<syn::Ident>,
    /// The `const` generics that are the lengths of arrays which are passed or returned by value.
    pub lengths: Vec<syn::Ident>,
    pub params: Vec<TokenStream>,
    /// The same for use inside the kernel's module, where the user's types have no names.
    pub portable_params: Vec<TokenStream>,
    /// The statements that split arrays, tuples and structs into the arguments.
    pub splitting: TokenStream,
    /// The type of a result that the kernel writes to its last arguments.
    pub written_result: Option<TokenStream>,
    /// If that is a flag and a payload, the `Option` that Rust gets.
    pub optional_result: Option<TokenStream>,
    /// For each parameter, the call of a constructor that both `Argument` and `Passed` have.
    pub arguments: Vec<TokenStream>,
    /// The dimensions of all the parameters together.
    pub dimensions: usize,
    pub result: TokenStream,
    /// A closure from what the runtime returns to the result.
    pub convert: TokenStream,
}

impl Interface {
    pub(crate) fn new(
        function: &Function,
        signature: &PrimFunc,
        boundary: &Boundary,
        outer_types: &[&syn::Ident],
    ) -> syn::Result<Self> {
        let mut interface = Self::default();
        for generic in function.sig.generics.type_params() {
            let name = generic.ident.unraw().to_string();
            if let Some(param) = signature
                .type_params
                .iter()
                .find(|param| param.name == name)
            {
                let (name, bound) = (&generic.ident, format_ident!("{}", param.bound.name()));
                interface.generics.push(quote!(#name: ::tir::#bound));
                interface.type_names.push(name.clone());
            }
        }
        let outer_types = outer_types.iter().copied();
        interface.all_types = outer_types.chain(&interface.type_names).cloned().collect();
        interface.note_lengths(function, boundary);
        for (input, flattened) in inputs(function).zip(&boundary.params) {
            let syn::Pat::Ident(syn::PatIdent { ident, .. }) = &*input.pat else {
                continue;
            };
            match flattened {
                Some(parts) => interface.push_flattened(ident, &input.ty, parts, signature),
                None => interface.push(
                    ident,
                    &input.ty,
                    &signature.params[interface.arguments.len()],
                )?,
            }
        }
        if let (syn::ReturnType::Type(_, ty), Some(parts)) =
            (&function.sig.output, &boundary.result)
        {
            interface.push_result(ty, parts, signature);
        }
        check_sizes(function, signature)?;
        (interface.result, interface.convert) = match (&function.sig.output, signature.ret) {
            (syn::ReturnType::Type(_, written), Some(ty)) => {
                let ty = interface.rust_type(ty);
                let number =
                    quote!(number.map(<#ty as ::tir::Element>::from_number).unwrap_or_default());
                match size_type(written) {
                    Some(size) => (size.clone(), quote!(|number| #number as #size)),
                    None => (ty, quote!(|number| #number)),
                }
            }
            _ => (quote!(()), quote!(::core::mem::drop)),
        };
        Ok(interface)
    }

    /// One that accepts any arguments, for a kernel whose signature is wrong.
    pub(crate) fn unchecked(function: &Function) -> Self {
        let params = vec![quote!(_: impl ::core::marker::Sized); function.sig.inputs.len()];
        Self {
            portable_params: params.clone(),
            params,
            result: quote!(()),
            convert: quote!(::core::mem::drop),
            ..Self::default()
        }
    }

    fn push(&mut self, name: &syn::Ident, written: &syn::Type, param: &Param) -> syn::Result<()> {
        let sizes = element_of(written).and_then(size_type);
        let (ty, value) = match param {
            Param::Buffer {
                buffer, mutable, ..
            } => {
                let (elem, rank) = (
                    sizes.clone().unwrap_or(self.rust_type(buffer.elem)),
                    buffer.rank(),
                );
                let ty = match mutable {
                    _ if self.gives_a_length(written) => qualified(written),
                    true => {
                        quote!(&mut (impl ::tir::Output<#elem, #rank> + ?::core::marker::Sized))
                    }
                    false => quote!(&(impl ::tir::Input<#elem, #rank> + ?::core::marker::Sized)),
                };
                (ty, quote!(#name))
            }
            Param::Scalar(var) if var.dtype() != Scalar::Handle => match size_type(written) {
                Some(size) => (size, quote!(#name as i64)),
                None => (self.rust_type(var.dtype().scalar), quote!(#name)),
            },
            _ => {
                let message = "Rust cannot pass a pointer to a kernel\nhelp: take a `&Buffer`, or mark the function `#[private]`";
                return Err(syn::Error::new_spanned(written, message));
            }
        };
        self.params.push(quote!(#name: #ty));
        self.portable_params.push(quote!(#name: #ty));
        self.pass(&value, param, sizes);
        Ok(())
    }

    /// Makes `value` the argument for `param`. A buffer of `i64`s may hold `sizes` in Rust.
    pub(crate) fn pass(
        &mut self,
        value: &impl ToTokens,
        param: &Param,
        sizes: Option<TokenStream>,
    ) {
        self.arguments.push(match param.as_buffer() {
            Some(buffer) => {
                let (elem, rank) = (sizes.unwrap_or(self.rust_type(buffer.elem)), buffer.rank());
                self.dimensions += rank;
                match param.is_output() {
                    true => quote!(output::<#elem, #rank>(#value)),
                    false => quote!(input::<#elem, #rank>(#value)),
                }
            }
            None => quote!(scalar(#value)),
        });
    }

    pub(crate) fn rust_type(&self, ty: Scalar) -> TokenStream {
        match ty {
            Scalar::Param(at, _) => self.all_types[usize::from(at)].to_token_stream(),
            _ => number_type(ty),
        }
    }
}

pub(crate) fn number_type(ty: Scalar) -> TokenStream {
    let name = syn::Ident::new(ty.name(), Span::call_site());
    match ty {
        Scalar::F16 | Scalar::BF16 => quote!(::tir::#name),
        _ => quote!(::core::primitive::#name),
    }
}

pub(crate) fn inputs(function: &Function) -> impl Iterator<Item = &syn::PatType> {
    function.sig.inputs.iter().filter_map(|input| match input {
        syn::FnArg::Typed(typed) => Some(typed),
        syn::FnArg::Receiver(_) => None,
    })
}

/// The type of the elements of a borrowed buffer.
pub(crate) fn element_of(ty: &syn::Type) -> Option<&syn::Type> {
    match crate::records::bare(crate::records::referent(ty)?) {
        syn::Type::Slice(syn::TypeSlice { elem, .. })
        | syn::Type::Array(syn::TypeArray { elem, .. }) => Some(elem),
        other => type_argument(other, "Buffer").or(type_argument(other, "Vec")),
    }
}

/// The `T` of `name<T, …>`.
pub(crate) fn type_argument<'t>(ty: &'t syn::Type, name: &str) -> Option<&'t syn::Type> {
    let syn::Type::Path(path) = crate::records::bare(ty) else {
        return None;
    };
    let last = path
        .path
        .segments
        .last()
        .filter(|last| last.ident == name)?;
    match &last.arguments {
        syn::PathArguments::AngleBracketed(list)
            if let Some(syn::GenericArgument::Type(ty)) = list.args.first() =>
        {
            Some(ty)
        }
        _ => None,
    }
}

/// `usize` and `isize`, which Rust callers keep although the kernel holds an `i64`.
fn size_type(ty: &syn::Type) -> Option<TokenStream> {
    let tokens = ty.to_token_stream();
    matches!(tokens.to_string().as_str(), "usize" | "isize").then_some(tokens)
}

/// A typed call has no way to give a size but through the shape of an argument.
fn check_sizes(function: &Function, signature: &PrimFunc) -> syn::Result<()> {
    let is_given = |size: &&_| {
        signature
            .buffers()
            .flat_map(|buffer| buffer.layout_exprs())
            .any(|dim| dim.uses_var(size))
    };
    let Some(size) = signature.sizes.iter().find(|size| !is_given(size)) else {
        return Ok(());
    };
    let generics = &function.sig.generics;
    let written = generics
        .type_params()
        .map(|param| &param.ident)
        .chain(generics.const_params().map(|param| &param.ident));
    let at = written
        .into_iter()
        .find(|ident| ident.unraw() == size.name())
        .unwrap_or(&function.sig.ident);
    let parameter = size.name().to_lowercase();
    let message = format!(
        "no argument gives the size `{size}`\nhelp: use it in the shape of a buffer, or make it a parameter `{parameter}: i64`"
    );
    Err(syn::Error::new_spanned(at, message))
}
