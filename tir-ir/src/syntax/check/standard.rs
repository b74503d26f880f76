//! The free functions of Rust's library, the conversion of slices to arrays, and `use` inside a body.

use super::library::SOURCES;
use super::option::{Optional, is_variant};
use super::path::segments;
use super::sequence::Sequence;
use super::types::bare_type;
use super::view::Pick;
use super::{Checked, Checker, Value, View, advise, bare, name_of, refuse};
use crate::ir::{Expr, Range, Scalar};

/// The slice in `slice.try_into().unwrap()`, if that is what `call` is.
fn converted_slice(call: &syn::ExprMethodCall) -> Option<&syn::Expr> {
    match bare(&call.receiver) {
        syn::Expr::MethodCall(inner)
            if inner.method == "try_into"
                && (call.method == "unwrap" || call.method == "expect") =>
        {
            Some(&inner.receiver)
        }
        _ => None,
    }
}

impl Checker<'_, '_> {
    /// The value of `call`, if it is that of one of these functions.
    pub(super) fn standard_call(&mut self, call: &syn::ExprCall) -> Checked<Option<Value>> {
        let syn::Expr::Path(syn::ExprPath {
            path, qself: None, ..
        }) = bare(&call.func)
        else {
            return Ok(None);
        };
        let (names, args) = (segments(path), Vec::from_iter(&call.args));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        if path.get_ident().is_some() && self.builtin_name(&call.func).is_none() {
            return Ok(None);
        }
        let iterator = |items: Sequence| Value::Sequence(items.into());
        Ok(Some(match (&names[..], &args[..]) {
            (_, [_]) if is_variant(path, "Some") => {
                let payload = self.values(args)?.remove(0).value;
                Optional::of(Expr::from(true), self.done(payload))
            }
            (["replace"], [place, new]) => self.replace(place, Some(new))?,
            (["take"], [place]) => self.replace(place, None)?,
            (["Vec", _], _) => {
                return advise(
                    call,
                    "this `Vec` has no items",
                    super::vectors::FIXED_LENGTH,
                );
            }
            (["iter", "zip"] | ["zip"], [_, _]) => {
                let operands = self.operands(args)?;
                let first = self.sequence_in(operands[0].value.clone(), operands[0].at)?;
                let method = &path.segments[path.segments.len() - 1].ident;
                return Ok(self.adapt(&first, method, &operands[1..])?.map(iterator));
            }
            (["iter", name] | [name], [_]) | (["iter", name] | [name], [_, _])
                if matches!(
                    (*name, args.len()),
                    ("once" | "repeat", 1) | ("repeat_n", 2)
                ) =>
            {
                let operands = self.values(args)?;
                let item = self.done(operands[0].value.clone());
                let count = match operands.get(1) {
                    Some(count) => self
                        .stream_count(count, name)?
                        .min(super::range::LONGEST_LOOP)
                        .cast(Scalar::I64),
                    None if *name == "once" => 1.into(),
                    None => super::range::LONGEST_LOOP.into(),
                };
                let item = self.held_as(item, super::array::IMMUTABLE);
                iterator(Sequence::made([count], move |_| item.clone()))
            }
            (["iter", name] | [name @ ("successors" | "repeat_with")], _)
                if SOURCES.names.contains(name) =>
            {
                let operands = self.values(args)?;
                return self.library_method(
                    &SOURCES,
                    name,
                    &path.segments[path.segments.len() - 1].ident,
                    &operands,
                );
            }
            ([ty, "try_from"], _) if self.named_type(ty).is_some() => {
                return advise(
                    call,
                    "kernels have no `Result`",
                    format!("test the value with `if`, and convert it with `as {ty}`"),
                );
            }
            // The bytes need no array to pass through.
            ([ty, name], [syn::Expr::Array(list)])
                if super::bits::joins_bytes(name)
                    && let Some(ty) = self.named_type(ty) =>
            {
                let bytes = self.scalars(&Vec::from_iter(&list.elems))?;
                self.join_bytes(
                    ty,
                    &path.segments[path.segments.len() - 1].ident,
                    bytes,
                    list,
                )?
            }
            _ => return Ok(None),
        }))
    }

    /// The value of a `let`, some of whose kinds depend on the type that is written for it.
    pub(super) fn eval_as(&mut self, expr: &syn::Expr, ty: Option<&syn::Type>) -> Checked<Value> {
        match (bare(expr), ty) {
            (syn::Expr::MethodCall(call), Some(_))
                if let Some(array) = self.slice_as_array(call, ty)? =>
            {
                Ok(array)
            }
            (_, Some(ty)) if super::traits::is_default(expr) => {
                let shape = self.written_shape(ty)?;
                self.default_value(&shape, expr)
            }
            _ => self.eval(expr),
        }
    }

    /// `slice.try_into().unwrap()`, as an array of the type `ty` if that is written.
    pub(super) fn slice_as_array(
        &mut self,
        call: &syn::ExprMethodCall,
        ty: Option<&syn::Type>,
    ) -> Checked<Option<Value>> {
        let Some(slice) = converted_slice(call) else {
            return Ok(None);
        };
        let value = self.eval(slice)?;
        let Some(view) = value.as_view().filter(|view| view.rank() == 1) else {
            return advise(
                slice,
                "in a kernel, `try_into` only makes an array of a slice",
                "convert a number with `as`",
            );
        };
        let (mut view, mut ty) = (self.inside(view), ty.map(bare_type));
        let is_borrowed = matches!(ty, Some(syn::Type::Reference(_)));
        if let Some(syn::Type::Reference(borrowed)) = ty {
            ty = Some(bare_type(&borrowed.elem));
        }
        if let Some(syn::Type::Array(array)) = ty {
            let (found, wanted) = (view.shape()[0].cast(Scalar::I64), self.length(&array.len)?);
            let message = "a slice of {} elements is no array of {}";
            self.require([found.equals(&wanted)], message, [&found, &wanted], slice)?;
            view = view.narrowed([Pick::Span(Range::up_to(wanted))]);
        }
        let array = View {
            is_array: true,
            ..view
        };
        Ok(Some(if is_borrowed {
            Value::Reference(array)
        } else {
            Value::Place(array)
        }))
    }

    /// `fn name(…) { … }` inside a body, as a closure. It sees the functions above it, but not itself.
    pub(super) fn local_function(&mut self, function: &syn::ItemFn) -> Checked<()> {
        let syn::Signature {
            ident,
            generics,
            inputs,
            output,
            ..
        } = &function.sig;
        let (name, body) = (name_of(ident), &function.block);
        if !generics.params.is_empty() || super::signature::identifiers([body]).contains(&name) {
            let help = "put it beside the kernel, as a `#[private] fn`";
            return advise(
                ident,
                "a function inside a kernel cannot be generic, or name itself",
                help,
            );
        }
        super::attributes::allow(&function.attrs, &["inline"], "a function inside a kernel")?;
        let key = super::address(function);
        let closure = match self.memo.rewritten.get(&key) {
            Some(known) => known.clone(),
            None => syn::parse2::<syn::Expr>(
                quote::quote_spanned!(ident.span()=> |#inputs| #output #body),
            )?
            .into(),
        };
        self.memo.rewritten.insert(key, closure.clone());
        let closure = self.eval(&closure)?;
        self.scope.define(name, closure);
        Ok(())
    }

    /// `use std::…;`. Only constants need a name: the functions and the modules are known anyway.
    pub(super) fn local_use(&mut self, tree: &syn::UseTree, prefix: &syn::Path) -> Checked<()> {
        let joined = |name: &syn::Ident| {
            let mut path = prefix.clone();
            path.segments.push(name.clone().into());
            path
        };
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => {
                return self.nested(tree, |this| {
                    this.local_use(&step.tree, &joined(&step.ident))
                });
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .try_for_each(|tree| self.nested(tree, |this| this.local_use(tree, prefix)));
            }
            syn::UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            syn::UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
            syn::UseTree::Glob(glob) => {
                return advise(
                    glob,
                    "a `use` inside a kernel has no `*`",
                    "name what it needs",
                );
            }
        };
        let path = joined(name);
        let is_standard = ["std", "core"]
            .iter()
            .any(|root| path.segments[0].ident == root);
        if !name_of(name).contains(char::is_lowercase) {
            let constant = self.path(&path)?;
            self.scope.define(name_of(alias), constant);
        } else if !is_standard || name != alias || name == "consts" {
            return Err(refuse(
                name,
                "a `use` inside a kernel names only constants, and what `std` has",
            )
            .help("write the whole path where it is needed, or put the `use` beside the kernel"));
        }
        Ok(())
    }
}
