//! The Rust signature of a kernel.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use tir_ir::ext::*;
use tir_ir::ir::{Param, PrimFunc, Scalar};
use tir_ir::syntax::Function;

/// The pieces from which each typed function of a kernel is put together.
#[derive(Default)]
pub(crate) struct Interface {
    /// `T: Float`, for each type parameter.
    pub generics: Vec<TokenStream>,
    pub type_names: Vec<syn::Ident>,
    pub params: Vec<TokenStream>,
    /// For each parameter, the call of a constructor that both `Argument` and `Passed` have.
    pub arguments: Vec<TokenStream>,
    /// The dimensions of all the parameters together.
    pub dimensions: usize,
    pub result: TokenStream,
    /// A closure from what the runtime returns to the result.
    pub convert: TokenStream,
}

impl Interface {
    pub(crate) fn new(function: &Function, signature: &PrimFunc) -> syn::Result<Self> {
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
        for (input, param) in inputs(function).zip(&signature.params) {
            interface.push(input, param)?;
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
        Self {
            params: function
                .sig
                .inputs
                .iter()
                .map(|_| quote!(_: impl ::core::marker::Sized))
                .collect(),
            result: quote!(()),
            convert: quote!(::core::mem::drop),
            ..Self::default()
        }
    }

    fn push(&mut self, input: &syn::PatType, param: &Param) -> syn::Result<()> {
        let name = match &*input.pat {
            syn::Pat::Ident(pattern) => pattern.ident.to_token_stream(),
            other => other.to_token_stream(),
        };
        let (ty, argument) = match param {
            Param::Buffer {
                buffer, mutable, ..
            } => {
                let (elem, rank) = (self.rust_type(buffer.elem), buffer.rank());
                self.dimensions += rank;
                match mutable {
                    true => (
                        quote!(&mut (impl ::tir::Output<#elem, #rank> + ?::core::marker::Sized)),
                        quote!(output::<#elem, #rank>(#name)),
                    ),
                    false => (
                        quote!(&(impl ::tir::Input<#elem, #rank> + ?::core::marker::Sized)),
                        quote!(input::<#elem, #rank>(#name)),
                    ),
                }
            }
            Param::Scalar(var) if var.dtype() != Scalar::Handle => match size_type(&input.ty) {
                Some(size) => (size, quote!(scalar(#name as i64))),
                None => (self.rust_type(var.dtype().scalar), quote!(scalar(#name))),
            },
            _ => {
                let message = "Rust cannot pass a pointer to a kernel\nhelp: take a `&Buffer`, or mark the function `#[private]`";
                return Err(syn::Error::new_spanned(&input.ty, message));
            }
        };
        self.params.push(quote!(#name: #ty));
        self.arguments.push(argument);
        Ok(())
    }

    fn rust_type(&self, ty: Scalar) -> TokenStream {
        match ty {
            Scalar::Param(at, _) => self.type_names[usize::from(at)].to_token_stream(),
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

fn inputs(function: &Function) -> impl Iterator<Item = &syn::PatType> {
    function.sig.inputs.iter().filter_map(|input| match input {
        syn::FnArg::Typed(typed) => Some(typed),
        syn::FnArg::Receiver(_) => None,
    })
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
