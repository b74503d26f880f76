//! The Rust items that a `tir!` expands to.

use proc_macro2::{Literal, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use tir_ir::ir::{Callee, ExprKind, Module, encode};
use tir_ir::syntax::{Function, Program, Source};

use crate::interface::{Interface, number_type};
use crate::records::{declaration, local};

/// Attributes that the front end has used up, or that could not be fulfilled.
const CONSUMED: [&str; 6] = ["strict", "defer_checks", "index", "attr", "name", "expect"];

/// The most arguments that a direct call takes. Their list is a type as deep as it is long.
const MOST_DIRECT: usize = 32;

/// Every kernel gets its items, even a wrong one, so that its callers still type-check.
pub(crate) fn items(source: &Source, program: &Program) -> TokenStream {
    let constants = &source.constants;
    let mut items = quote!(#(#[allow(unused)] #constants)*);
    let is_valid = program.is_valid();
    items.extend((source.structs.iter()).map(|record| declaration(record, is_valid)));
    let mut names = std::collections::HashSet::new();
    for (function, signature) in source.functions.iter().zip(&program.signatures) {
        if !names.insert(&function.sig.ident) || function.is_helper() {
            continue;
        }
        let interface = signature.as_ref().and_then(|signature| {
            Interface::new(
                function,
                signature,
                program
                    .boundaries
                    .get(&function.sig.ident.unraw().to_string())?,
            )
            .map_err(|error| items.extend(error.into_compile_error()))
            .ok()
        });
        let name = signature.as_ref().map_or("", |signature| &signature.name);
        items.extend(kernel(
            function,
            name,
            &interface.unwrap_or_else(|| Interface::unchecked(function)),
        ));
        items.extend(definition(function, name, program));
    }
    items.extend(sign_checks(program));
    items
}

/// The front end cannot see a constant's value, so Rust refuses one that it would have misread.
fn sign_checks(program: &Program) -> impl Iterator<Item = TokenStream> {
    let constants = program.module.consts.iter().zip(&program.constants);
    let signed = constants.filter(|(var, _)| program.signed_constants.contains(var));
    signed.map(|(var, tokens)| {
        let message = format!(
            "a kernel takes `{var}` for a size, but it is 2^63 or more: declare it inside `tir!`, or use it `as u64`"
        );
        quote_spanned! {tokens.span()=>
            #[allow(unused, trivial_numeric_casts, clippy::all, clippy::pedantic)]
            const _: () = ::core::assert!(((#tokens) as i128) < 1 << 63, "{}", #message);
        }
    })
}

/// The typed function, and the module of the same name.
fn kernel(function: &Function, name: &str, interface: &Interface) -> TokenStream {
    let Function {
        attrs, vis, sig, ..
    } = function;
    let Interface {
        generics,
        type_names,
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
    let types = quote!(&[#(<#type_names as ::tir::Element>::SCALAR),*]);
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
    let plain_call = either(
        quote!(#ident::FUNCTION.#direct(#types, #passed)),
        quote!(#ident::FUNCTION.call(#types, &mut #erased).map(#convert)),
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
        #vis fn #ident<#(#generics,)* #lengths>(#(#params),*) -> ::tir::Result<#result> {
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

            pub(super) static FUNCTION: ::tir::__private::Function =
                ::tir::__private::Function::new(#name, Definition::module);

            /// The kernel and its helpers, as they are written.
            pub fn ir<#(#generics),*>() -> ::tir::ir::Module {
                Definition::module(#types).expect("the macro and the library have one version")
            }

            /// Compiles a schedule of the kernel, which must have kept its signature.
            pub fn compile<#(#generics),*>(
                schedule: &::tir::schedule::Schedule,
                target: ::tir::Target,
            ) -> ::tir::Result<Kernel<#(#type_names),*>> {
                let kernel = FUNCTION.compile(#types, schedule, target)?;
                ::core::result::Result::Ok(Kernel(kernel, ::core::marker::PhantomData))
            }

            /// What became of each loop, in the code that the plain call runs for these arguments.
            ///
            /// It runs nothing, but counts as a call in deciding which sizes vary.
            pub fn report<#(#generics,)* #lengths>(#(#portable_params),*) -> ::tir::Result<::tir::Report> {
                #use_any_result
                #splitting
                FUNCTION.report(#types, &#erased)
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
    let constants = program
        .module
        .consts
        .iter()
        .zip(&program.constants)
        .map(|(var, tokens)| {
            let ty = number_type(var.dtype().scalar);
            quote_spanned!(tokens.span()=> ::tir::__private::Constant::<#ty>::number(#tokens))
        });
    quote! {
        impl #ident::Definition {
            #[allow(unused, trivial_numeric_casts, clippy::all, clippy::pedantic)]
            fn module(types: &[::tir::ir::Scalar]) -> ::tir::Result<::tir::ir::Module> {
                ::tir::__private::load(#bytes, types, &[#(#constants),*])
            }
        }
    }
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
