//! The Rust items that a `tir!` expands to.

use proc_macro2::{Literal, TokenStream};
use quote::quote;
use tir_ir::ir::{Callee, ExprKind, Module, encode};
use tir_ir::syntax::{Function, Program, Source};

use crate::constants::{self, generic_name};
use crate::interface::Interface;
use crate::link::Exporter;
use crate::records::{declaration, implementation, local};
use syn::ext::IdentExt;

/// Attributes that the front end has used up, or that could not be fulfilled.
const CONSUMED: [&str; 7] = [
    "strict",
    "varies",
    "defer_checks",
    "index",
    "attr",
    "name",
    "expect",
];

/// The most arguments that a direct call takes. Their list is a type as deep as it is long.
const MOST_DIRECT: usize = 32;

/// Every kernel gets its items, even a wrong one, so that its callers still type-check.
pub(crate) fn items(source: &Source, program: &Program, exporter: &Exporter) -> TokenStream {
    let constants = &source.constants;
    let mut items = quote!(#(#[allow(unused)] #constants)*);
    let structs = source.structs.iter().zip(&program.valid_structs);
    items.extend(structs.map(|(record, &is_valid)| declaration(record, is_valid)));
    let impls = source.impls.iter().enumerate();
    items.extend(impls.map(|(at, block)| {
        implementation(block, |item| program.kernel_only.contains(&(at, item)))
    }));
    let outer_types = Vec::from_iter(source.outer_types().map(|(name, _)| name));
    let mut names = std::collections::HashSet::new();
    for (function, signature) in source.functions.iter().zip(&program.signatures) {
        if !names.insert(&function.sig.ident) {
            continue;
        }
        let exported = exporter.in_module(&function.sig.ident);
        if function.is_helper() {
            items.extend(exported.map(|exported| crate::link::helper(function, &exported)));
            continue;
        }
        let interface = signature.as_ref().and_then(|signature| {
            Interface::new(
                function,
                signature,
                program
                    .boundaries
                    .get(&function.sig.ident.unraw().to_string())?,
                &outer_types,
            )
            .map_err(|error| items.extend(error.into_compile_error()))
            .ok()
        });
        let name = signature.as_ref().map_or("", |signature| &signature.name);
        let (aliases, beside) = crate::aliases::for_kernel(&function.sig.ident, &outer_types);
        items.extend(beside);
        items.extend(kernel(
            function,
            name,
            &interface.unwrap_or_else(|| Interface::unchecked(function)),
            &quote!(#exported #aliases),
        ));
        items.extend(definition(function, name, program));
    }
    items.extend(constants::sign_checks(program));
    items.extend(crate::aliases::declarations(source));
    items.extend(exporter.beside());
    items
}

/// The typed function, and the module of the same name.
fn kernel(
    function: &Function,
    name: &str,
    interface: &Interface,
    inside: &TokenStream,
) -> TokenStream {
    let Function {
        attrs, vis, sig, ..
    } = function;
    let Interface {
        generics,
        type_names,
        all_types,
        lengths,
        params,
        portable_params,
        splitting,
        written_result,
        optional_result,
        arguments,
        dimensions,
        result,
        convert,
    } = interface;
    let ident = &sig.ident;
    let attrs = attrs
        .iter()
        .filter(|attr| !CONSUMED.iter().any(|own| attr.path().is_ident(own)));
    let types = quote!(&[#(<#all_types as ::tir::Element>::SCALAR),*]);
    let room = arguments.len() + 2 * dimensions;
    let direct = quote!(call_directly::<#result, #room>);
    let pass = |rest, argument| quote!((::tir::__private::Passed::#argument, #rest));
    let passed = arguments.iter().rfold(quote!(()), pass);
    let erased = quote!([#(::tir::Argument::#arguments),*]);
    let either = |direct: TokenStream, checked: TokenStream| {
        if arguments.len() > MOST_DIRECT {
            return checked;
        }
        quote! {
            match #direct {
                ::core::option::Option::Some(result) => result,
                ::core::option::Option::None => ::tir::__private::out_of_line(move || #checked),
            }
        }
    };
    let (cache, instance, module) = cache(function, name);
    let [ir_generics, all_generics] =
        [&[], &lengths[..]].map(|lengths| in_order(function, interface, lengths));
    let plain_call = either(
        quote!(#ident::#instance.#direct(#types, #passed)),
        quote!(#ident::#instance.call(#types, &mut #erased).map(#convert)),
    );
    let compiled_call = either(
        quote!(::tir::__private::#direct(&self.0, #passed)),
        quote!(self.0.call(&mut #erased).map(#convert)),
    );
    let (own, lengths, length_names) =
        (local("result"), quote!(#(const #lengths: usize,)*), lengths);
    let zeroed = quote!(::tir::__private::zeroed::<#written_result>());
    let unpack = (optional_result.as_ref()).map(|_| quote!(.0.then_some(#own.1)));
    let whole = |call| match written_result {
        Some(_) => {
            quote!(let mut #own = #zeroed; #splitting (#call)?; ::core::result::Result::Ok(#own #unpack))
        }
        None => quote!(#splitting #call),
    };
    let (plain_call, compiled_call) = (whole(plain_call), whole(compiled_call));
    let result = (optional_result.as_ref().or(written_result.as_ref())).unwrap_or(result);
    let (any_result, use_any_result) = (written_result.as_ref())
        .map(|_| {
            let function = quote!(fn result<#(#generics,)* #lengths>() -> impl ::tir::__private::Composite { #zeroed });
            let call = quote!(let mut #own = Definition::result::<#(#type_names,)* #(#length_names),*>(););
            (quote!(impl #ident::Definition { #function }), call)
        })
        .unzip();
    let about = format!("The IR of the kernel `{name}`, and its code under a schedule.");
    // A user needs either the function or the module, and names things as mathematics does.
    let lints = quote!(#[allow(unused, non_snake_case, unreachable_pub, private_bounds, private_interfaces, clippy::too_many_arguments, clippy::missing_errors_doc)]);
    quote! {
        #(#attrs)*
        #lints
        #vis fn #ident<#(#all_generics),*>(#(#params),*) -> ::tir::Result<#result> {
            #plain_call
        }

        // Outside the kernel's module, the user's types are in scope.
        #lints
        impl<#(#generics),*> #ident::Kernel<#(#type_names),*> {
            /// Runs it.
            #[inline]
            pub fn call<#lengths>(&self, #(#params),*) -> ::tir::Result<#result> {
                #compiled_call
            }
        }

        #any_result

        #[doc = #about]
        #lints
        #vis mod #ident {
            pub(super) struct Definition;

            #cache
            #inside

            /// The kernel and its helpers, as they are written.
            pub fn ir<#(#ir_generics),*>() -> ::tir::ir::Module {
                #module(#types).expect("the kernel's constants are as `tir!` took them to be")
            }

            /// Compiles a schedule of the kernel, which must have kept its signature.
            pub fn compile<#(#ir_generics),*>(
                schedule: &::tir::schedule::Schedule,
                target: ::tir::Target,
            ) -> ::tir::Result<Kernel<#(#type_names),*>> {
                let kernel = #instance.compile(#types, schedule, target)?;
                ::core::result::Result::Ok(Kernel(kernel, ::core::marker::PhantomData))
            }

            /// What became of each loop, in the code that the plain call runs for these arguments.
            ///
            /// It runs nothing, but counts as a call in deciding which sizes vary.
            pub fn report<#(#all_generics),*>(#(#portable_params),*) -> ::tir::Result<::tir::Report> {
                #use_any_result
                #splitting
                #instance.report(#types, &#erased)
            }

            /// The compiled kernel.
            #[derive(Clone)]
            pub struct Kernel<#(#type_names),*>(pub(super) ::tir::Kernel, ::core::marker::PhantomData<(#(#type_names,)*)>);

            impl<#(#type_names),*> ::core::ops::Deref for Kernel<#(#type_names),*> {
                type Target = ::tir::Kernel;

                fn deref(&self) -> &::tir::Kernel {
                    &self.0
                }
            }

            impl<#(#type_names),*> ::core::fmt::Debug for Kernel<#(#type_names),*> {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Debug::fmt(&self.0, f)
                }
            }
        }
    }
}

/// The IR. It stands outside the kernel's module, where the constants around the macro are in scope.
fn definition(function: &Function, name: &str, program: &Program) -> TokenStream {
    let ident = &function.sig.ident;
    let bytes = Literal::byte_string(&encode(&reachable(&program.module, name)));
    let named = Vec::from_iter(function.named_constants());
    let generics = named.iter().enumerate().map(|(at, param)| {
        let (name, ty) = (generic_name(at), &param.ty);
        quote!(const #name: #ty)
    });
    let values = (0..program.constants.len()).map(|at| constants::value(program, at, &named));
    let (lints, types) = (constants::lints(), local("types"));
    quote! {
        impl #ident::Definition {
            #lints
            fn module<#(#generics),*>(#types: &[::tir::ir::Scalar]) -> ::tir::Result<::tir::ir::Module> {
                ::tir::__private::load(#bytes, #types, &[#(#values),*])
            }
        }
    }
}

/// The `static` that keeps a kernel's code, its `Function`, and what gives its IR, inside its module.
fn cache(function: &Function, name: &str) -> (TokenStream, TokenStream, TokenStream) {
    let (private, named) = (
        quote!(::tir::__private),
        Vec::from_iter(function.named_constants()),
    );
    if named.is_empty() {
        let cache = quote!(pub(super) static FUNCTION: #private::Function = #private::Function::new(#name, Definition::module););
        return (cache, quote!(FUNCTION), quote!(Definition::module));
    }
    let (names, types): (Vec<_>, Vec<_>) =
        named.iter().map(|param| (&param.ident, &param.ty)).unzip();
    let module = quote!(Definition::module::<#(#names),*>);
    let cache = quote! {
        #[inline(always)]
        #[allow(trivial_numeric_casts, clippy::all, clippy::pedantic)]
        pub(super) fn function<#(const #names: #types),*>() -> &'static #private::Function {
            static __FAMILY: #private::Family = #private::Family::new();
            __FAMILY.member(&[#(#names as ::core::primitive::i64),*], #name, #module)
        }
    };
    (cache, quote!(function::<#(#names),*>()), module)
}

/// The type parameters, the named constants and `lengths`, in the order in which the function lists them.
fn in_order(
    function: &Function,
    interface: &Interface,
    lengths: &[syn::Ident],
) -> Vec<TokenStream> {
    let generic = |param: &syn::GenericParam| match param {
        syn::GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
            let is_named = function.named_constants().any(|own| own.ident == *ident);
            (is_named || lengths.contains(ident)).then(|| quote!(const #ident: #ty))
        }
        syn::GenericParam::Type(param) => {
            let at = interface
                .type_names
                .iter()
                .position(|name| *name == param.ident);
            Some(interface.generics[at?].clone())
        }
        syn::GenericParam::Lifetime(_) => None,
    };
    function
        .sig
        .generics
        .params
        .iter()
        .filter_map(generic)
        .collect()
}

/// The function `entry`, then every one that it can call, as private.
fn reachable(whole: &Module, entry: &str) -> Module {
    let mut module = Module::new([]);
    module.consts.clone_from(&whole.consts);
    let mut pending = vec![entry];
    while let Some(name) = pending.pop() {
        let (Ok(func), false) = (
            whole.func(name),
            module.funcs.iter().any(|known| known.name == name),
        ) else {
            continue;
        };
        func.body.visit_exprs(|expr| {
            if let ExprKind::Call(call) = expr.kind()
                && let Callee::Func(callee) = &call.callee
            {
                pending.push(callee);
            }
        });
        let mut func = func.clone();
        func.private = name != entry;
        module.funcs.push(func);
    }
    module
}
