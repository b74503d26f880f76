//! Which functions are expanded in place, and checking such a helper where it is declared.
//!
//! It is expanded once on placeholders, and the statements are thrown away. So its mistakes are found
//! although nothing calls it, as Rust would find them.

use std::rc::Rc;

use syn::Type;

use super::attributes::find;
use super::expand::Helper;
use super::generics::{Generic, Generics, element_of, input_type};
use super::parameters::{Dimension, dimensions};
use super::types::{bare_type, type_name};
use super::value::Callable;
use super::{At, Checked, Checker, Operand, Ty, Typed, Value, View, address, name_of};
use crate::ir::{Buffer, Expr, Scalar, Var};
use crate::syntax::source::Function;

impl Function {
    /// Whether only kernels call it, so that Rust gets no function.
    pub fn is_helper(&self) -> bool {
        let generics = Generics::of(&self.sig);
        let is_opaque =
            |ty| generics.calls(ty).is_some() || matches!(bare_type(ty), Type::ImplTrait(_));
        self.sig.inputs.iter().map(input_type).any(is_opaque)
            || find(&self.attrs, "private").is_some()
    }

    /// The `const` generics that no argument gives, so that its caller names them.
    pub fn named_constants(&self) -> impl Iterator<Item = &syn::ConstParam> {
        let all = self.sig.generics.const_params();
        all.filter(|param| !super::generics::is_given(&self.sig, param))
    }

    /// Whether its callers get a copy of its body, since a call in the IR cannot express it.
    pub(super) fn is_expanded(&self) -> bool {
        let generics = Generics::of(&self.sig);
        let is_number = |ty: &Type| {
            type_name(ty).is_some_and(|(name, _)| {
                Scalar::from_name(&name).is_some()
                    || ["usize", "isize"].contains(&name.as_str())
                    || matches!(generics.get(&name), Some(Generic::Type(_)))
            })
        };
        let is_plain = |ty: &Type| match bare_type(ty) {
            Type::Reference(reference) => element_of(&reference.elem).is_some_and(is_number),
            Type::Ptr(_) => true,
            _ => {
                is_number(ty)
                    || type_name(ty).is_some_and(|(name, _)| {
                        ["Simd", "Handle", "Buffer"].contains(&name.as_str())
                    })
            }
        };
        let is_passed = |input: &syn::FnArg| matches!(input, syn::FnArg::Typed(input) if matches!(*input.pat, syn::Pat::Ident(_)) && is_plain(&input.ty));
        let is_returned = match &self.sig.output {
            syn::ReturnType::Type(_, ty) => {
                is_number(ty) || matches!(bare_type(ty), Type::Tuple(unit) if unit.elems.is_empty())
            }
            syn::ReturnType::Default => true,
        };
        let is_bound = |(_, generic): &(_, Generic)| {
            matches!(generic, Generic::Type(Some(_)) | Generic::Size { .. })
        };
        !(self.sig.inputs.iter().all(is_passed)
            && is_returned
            && generics.params.iter().all(is_bound)
            && self.sig.generics.lifetimes().next().is_none())
    }

    pub(super) fn as_helper(&self) -> Checked<Helper<'_>> {
        Ok(Helper {
            attrs: &self.attrs,
            sig: &self.sig,
            known: &[],
            body: self.body.as_ref().map_err(Clone::clone)?,
        })
    }
}

impl Checker<'_, '_> {
    /// Expands `helper` on placeholders for its generics and its arguments.
    pub(super) fn check_alone(&mut self, helper: Helper) -> Checked<()> {
        let generics = Generics::of(helper.sig);
        self.memo.has_signed_sizes |= generics.has_signed_sizes();
        if self.memo.has_signed_sizes {
            self.items.signed_helpers.insert(address(helper.body));
        }
        let mut is_exact = true;
        for (ident, generic) in &generics.params {
            let name = name_of(ident);
            match generic {
                Generic::Type(bound) => {
                    let bound = bound.unwrap_or_else(|| {
                        is_exact = false;
                        crate::ir::TypeBound::Numeric
                    });
                    let at = u8::try_from(self.type_params.len()).unwrap_or(u8::MAX);
                    self.type_args
                        .push((name.clone(), Scalar::Param(at, bound)));
                    self.type_params.push(crate::ir::TypeParam { name, bound });
                }
                Generic::Size { .. } => drop(self.size(ident, &name, self.index_type)),
                Generic::Constant(ty) => {
                    is_exact = false;
                    self.constant_type(ty)?;
                    let value = self.placeholder(ty)?;
                    self.scope.define(name, value);
                }
                Generic::Closure(_) => {}
            }
        }
        // What depends on the value of a constant, or on what a type turns out to be, is left to each call.
        let checked = self.expand_alone(helper, &generics);
        checked.or_else(|error| if is_exact { Err(error) } else { Ok(()) })
    }

    fn expand_alone(&mut self, helper: Helper, generics: &Generics) -> Checked<()> {
        let mut args = Vec::new();
        for input in &helper.sig.inputs {
            let (ty, at): (_, At) = (input_type(input), input);
            let value = match generics.calls(ty) {
                Some(_) => Value::Callable(Callable {
                    syntax: Rc::new(syn::Expr::Verbatim(at.to_token_stream())),
                    site: self.site(),
                    copies: Rc::default(),
                    promises: Vec::new(),
                    is_placeholder: true,
                }),
                None if matches!(bare_type(ty), Type::ImplTrait(_)) => return Ok(()),
                None => self.placeholder(ty)?,
            };
            // A shape may name a number among the parameters.
            if let (syn::FnArg::Typed(input), Value::Scalar(_)) = (input, &value)
                && let Some(name) = super::binding::pattern_name(&input.pat)
            {
                self.scope.define(name, value.clone());
            }
            args.push(Operand { value, at });
        }
        let own = |(ident, generic): &(&syn::Ident, Generic)| -> syn::GenericArgument {
            match generic {
                Generic::Closure(_) => syn::parse_quote!(_),
                _ => syn::parse_quote!(#ident),
            }
        };
        let stated: Vec<_> = generics.params.iter().map(own).collect();
        let result = self.expand(helper, &Vec::from_iter(&stated), args, &helper.sig.ident);
        result.map(drop)
    }

    /// A value of type `ty` about which nothing is known.
    pub(super) fn placeholder(&mut self, ty: &Type) -> Checked<Value> {
        self.placeholder_behind(ty, false)
    }

    fn placeholder_behind(&mut self, ty: &Type, is_borrowed: bool) -> Checked<Value> {
        match bare_type(ty) {
            Type::Reference(reference) => return self.placeholder_behind(&reference.elem, true),
            Type::Tuple(types) if !is_borrowed => {
                let items = types.elems.iter().map(|item| self.placeholder(item));
                return items.collect::<Checked<_>>().map(Value::Tuple);
            }
            _ if self.is_composite(ty) => {
                let shape = self.written_shape(ty)?;
                let places = self.locals("value", &shape);
                return match is_borrowed {
                    true => Ok(super::pattern::borrowed(places)),
                    false => self.read(places, ty),
                };
            }
            _ if let Some(item) = element_of(ty).filter(|item| self.is_composite(item)) => {
                let item = self.written_shape(item)?;
                let dims = self
                    .dimensions(ty)?
                    .unwrap_or(vec![Var::index("length").expr()]);
                return self
                    .allocated("value", &item, &dims, &[])
                    .map(Value::Reference);
            }
            _ => {}
        }
        let (stated, elem) = dimensions(ty);
        if stated.is_empty() && !is_borrowed {
            let dtype = self.value_type(ty)?;
            let ty = self.written_type(ty).unwrap_or(Ty::Known(dtype.scalar));
            return Ok(Typed::new(Var::data("value", dtype).expr(), ty).into());
        }
        let length = |dim| match dim {
            Dimension::Any => Ok(Var::index("length").expr()),
            Dimension::Length(length) => self.extent(length),
            Dimension::Argument(argument) => self.dimension(argument),
        };
        let shape: Vec<Expr> = stated.into_iter().map(length).collect::<Checked<_>>()?;
        let ty = self.written_type(elem)?;
        let view = View::whole(Buffer::new("value", self.scalar_of(ty), shape), ty);
        Ok(if is_borrowed {
            Value::Reference(view)
        } else {
            Value::Owned(view)
        })
    }
}
