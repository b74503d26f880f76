//! What the generic parameters of a helper are, and what a call makes of them.
//!
//! ```text
//! fn f<T: Float, N, const K: usize, F: Fn(T) -> T>(x: &Buffer<T, N>, f: F)
//!      a type    a size  a constant  a closure
//! ```

use syn::{GenericArgument, GenericParam, Type, TypeParamBound};

use super::expand::Frame;
use super::infer::Owner;
use super::signature::identifiers;
use super::types::{bare_type, generic_arguments, type_name};
use super::{At, Checked, Checker, Class, Operand, Typed, Value, address, advise, name_of, refuse};
use crate::ext::*;
use crate::ir::TypeBound;

pub(super) enum Generic<'g> {
    /// A type, which is that of a number if it has one of the language's bounds.
    Type(Option<TypeBound>),
    /// A size that the arguments give: a `usize` if it is `const`, and otherwise an `i64`.
    Size {
        is_const: bool,
    },
    /// A `const` of this type that no argument gives, so the caller names it.
    Constant(&'g Type),
    Closure(Calls<'g>),
}

/// The `(f32) -> f32` of a closure's type.
#[derive(Clone)]
pub(super) struct Calls<'g> {
    pub inputs: Vec<&'g Type>,
    pub output: &'g syn::ReturnType,
}

/// The generic parameters of a signature, less its lifetimes.
pub(super) struct Generics<'g> {
    sig: &'g syn::Signature,
    pub params: Vec<(&'g syn::Ident, Generic<'g>)>,
}

impl<'g> Generics<'g> {
    pub(super) fn of(sig: &'g syn::Signature) -> Self {
        let inputs = || sig.inputs.iter().map(input_type);
        let mut params = Vec::new();
        for param in &sig.generics.params {
            params.push(match param {
                GenericParam::Lifetime(_) => continue,
                GenericParam::Const(param) if is_given(sig, param) => {
                    (&param.ident, Generic::Size { is_const: true })
                }
                GenericParam::Const(param) => (&param.ident, Generic::Constant(&param.ty)),
                GenericParam::Type(param) => {
                    let bounds = bounds_of(param, &sig.generics);
                    let known = bounds.iter().find_map(|bound| match bound {
                        TypeParamBound::Trait(bound) => {
                            TypeBound::from_name(&name_of(&bound.path.segments.last()?.ident))
                        }
                        _ => None,
                    });
                    // A size has no bound, or the type of its index.
                    let is_size = identifiers(&bounds)
                        .iter()
                        .all(|name| name == "i32" || name == "i64");
                    let is_result = matches!(&sig.output, syn::ReturnType::Type(_, ty) if is_named(ty, &param.ident));
                    let is_type =
                        !is_size || is_result || inputs().any(|ty| holds(ty, &param.ident));
                    let generic = match calls_among(bounds) {
                        Some(calls) => Generic::Closure(calls),
                        None if is_type => Generic::Type(known),
                        None => Generic::Size { is_const: false },
                    };
                    (&param.ident, generic)
                }
            });
        }
        Self { sig, params }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Generic<'g>> {
        let found = self.params.iter().find(|(own, _)| name_of(own) == name);
        found.map(|(_, generic)| generic)
    }

    pub(super) fn has_signed_sizes(&self) -> bool {
        (self.params.iter()).any(|(_, own)| matches!(own, Generic::Size { is_const: false }))
    }

    /// How a parameter of type `ty` is called, if it is a closure or a function.
    pub(super) fn calls(&self, ty: &'g Type) -> Option<Calls<'g>> {
        match bare_type(ty) {
            Type::Reference(reference) => self.calls(&reference.elem),
            Type::ImplTrait(opaque) => calls_among(&opaque.bounds),
            Type::TraitObject(object) => calls_among(&object.bounds),
            Type::BareFn(pointer) => Some(Calls {
                inputs: pointer.inputs.iter().map(|input| &input.ty).collect(),
                output: &pointer.output,
            }),
            _ => match self.get(&type_name(ty)?.0)? {
                Generic::Closure(calls) => Some(calls.clone()),
                _ => None,
            },
        }
    }

    /// Whether only what a closure gives says what the type `name` is, and no bound makes it a number.
    fn is_left_to_closures(&self, name: &syn::Ident) -> bool {
        let inputs = || self.sig.inputs.iter().map(input_type);
        let gives_it = |calls: Calls| matches!(calls.output, syn::ReturnType::Type(_, ty) if is_named(ty, name));
        let params = self.sig.generics.type_params();
        let bounds = (params.filter(|param| param.ident == *name))
            .flat_map(|param| bounds_of(param, &self.sig.generics));
        inputs().filter_map(|ty| self.calls(ty)).any(gives_it)
            && !inputs().any(|ty| holds(ty, name))
            && (identifiers(bounds).iter()).all(|bound| bound == "Copy" || bound == "Clone")
    }

    /// How to name the constants in a call.
    fn usage(&self) -> String {
        let shown = |(name, generic): &(&syn::Ident, Generic)| match generic {
            Generic::Constant(_) => Some(name.to_string()),
            Generic::Size { .. } => None,
            _ => Some("_".into()),
        };
        let names: Vec<String> = self.params.iter().filter_map(shown).collect();
        format!("write `{}::<{}>(…)`", self.sig.ident, names.join(", "))
    }
}

pub(super) fn input_type(input: &syn::FnArg) -> &Type {
    match input {
        syn::FnArg::Typed(input) => &input.ty,
        syn::FnArg::Receiver(receiver) => &receiver.ty,
    }
}

/// Whether the type or the layout of an argument says what the `const` generic `param` is.
pub(super) fn is_given(sig: &syn::Signature, param: &syn::ConstParam) -> bool {
    let is_closure = |ty| {
        let none = Generics {
            sig,
            params: Vec::new(),
        };
        none.calls(ty).is_some()
    };
    let inputs = sig
        .inputs
        .iter()
        .filter(|input| !is_closure(input_type(input)));
    identifiers(inputs).contains(&name_of(&param.ident))
        && type_name(&param.ty).is_none_or(|(name, _)| name != "bool")
}

/// The bounds of `param`, beside it and under `where`.
fn bounds_of<'g>(
    param: &'g syn::TypeParam,
    generics: &'g syn::Generics,
) -> Vec<&'g TypeParamBound> {
    let clauses = generics
        .where_clause
        .iter()
        .flat_map(|clause| &clause.predicates);
    let own = clauses.filter_map(|predicate| match predicate {
        syn::WherePredicate::Type(clause) if is_named(&clause.bounded_ty, &param.ident) => {
            Some(&clause.bounds)
        }
        _ => None,
    });
    param.bounds.iter().chain(own.flatten()).collect()
}

fn calls_among<'g>(bounds: impl IntoIterator<Item = &'g TypeParamBound>) -> Option<Calls<'g>> {
    bounds.into_iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound)
            if let syn::PathArguments::Parenthesized(list) =
                &bound.path.segments.last()?.arguments =>
        {
            Some(Calls {
                inputs: list.inputs.iter().collect(),
                output: &list.output,
            })
        }
        _ => None,
    })
}

fn is_named(ty: &Type, name: &syn::Ident) -> bool {
    type_name(ty).is_some_and(|(own, _)| own == name_of(name))
}

/// The type of the elements of a slice, an array, a `Vec` or a `Buffer`.
pub(super) fn element_of(ty: &Type) -> Option<&Type> {
    match bare_type(ty) {
        Type::Slice(syn::TypeSlice { elem, .. }) | Type::Array(syn::TypeArray { elem, .. }) => {
            Some(elem)
        }
        Type::Path(path) => {
            let last = path
                .path
                .segments
                .last()
                .filter(|last| last.ident == "Buffer" || last.ident == "Vec")?;
            match generic_arguments(&last.arguments).first()? {
                GenericArgument::Type(elem) => Some(elem),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Whether `ty` is made of values of the type `name`, which is then no size.
fn holds(ty: &Type, name: &syn::Ident) -> bool {
    match bare_type(ty) {
        Type::Reference(reference) => holds(&reference.elem, name),
        Type::Tuple(tuple) => tuple.elems.iter().any(|item| holds(item, name)),
        _ if let Some(elem) = element_of(ty) => holds(elem, name),
        _ => {
            let is_argument = |arg: &&GenericArgument| matches!(arg, GenericArgument::Type(ty) if is_named(ty, name));
            is_named(ty, name)
                || type_name(ty).is_some_and(|(_, args)| args.iter().any(is_argument))
        }
    }
}

impl Checker<'_, '_> {
    /// Gives `frame` the types of a call, and gives the constants that it names, in the caller's scope.
    pub(super) fn generic_values<'s>(
        &mut self,
        generics: &Generics,
        stated: &[&'s GenericArgument],
        args: &[Operand],
        frame: &mut Frame,
        call: At,
    ) -> Checked<Vec<(String, Operand<'s>)>> {
        let is_lifetime = |arg: &&GenericArgument| matches!(arg, GenericArgument::Lifetime(_));
        let stated: Vec<_> = stated
            .iter()
            .copied()
            .filter(|arg| !is_lifetime(arg))
            .collect();
        // Rust has a place for every parameter. The typed function of a kernel has none for a size.
        let names_sizes = stated.len() == generics.params.len();
        let (mut stated, mut values) = (stated.into_iter(), Vec::new());
        for (ident, generic) in &generics.params {
            let name = name_of(ident);
            let is_skipped = matches!(generic, Generic::Size { .. }) && !names_sizes;
            let arg = if is_skipped { None } else { stated.next() };
            match (
                generic,
                arg.filter(|arg| !matches!(arg, GenericArgument::Type(Type::Infer(_)))),
            ) {
                (Generic::Type(bound), arg) => {
                    let is_compound = |(input, arg): (&syn::FnArg, &Operand)| {
                        holds(input_type(input), ident)
                            && !is_made_of_numbers(input_type(input), &arg.value)
                    };
                    let is_number = bound.is_some()
                        || !generics.sig.inputs.iter().zip(args).any(is_compound)
                            && !generics.is_left_to_closures(ident);
                    let ty = is_number
                        .then(|| self.type_argument(ident, *bound, arg))
                        .transpose()?;
                    frame.types.push((name, ty));
                }
                (Generic::Constant(_) | Generic::Size { .. }, Some(arg)) => {
                    let value = self.constant_argument(arg)?.into();
                    values.push((name, Operand { value, at: arg }));
                }
                (Generic::Constant(_), None) => {
                    let message = format!(
                        "no argument gives the constant `{name}`, so the call must name it"
                    );
                    return advise(call, message, generics.usage());
                }
                _ => {}
            }
        }
        match stated.next() {
            Some(extra) => advise(
                extra,
                format!("`{}` has no generic parameter for this", generics.sig.ident),
                generics.usage(),
            ),
            None => Ok(values),
        }
    }

    fn type_argument(
        &mut self,
        ident: &syn::Ident,
        bound: Option<TypeBound>,
        stated: Option<&GenericArgument>,
    ) -> Checked<super::Ty> {
        let class = bound.map_or(Class::Element, Class::of);
        let ty = self
            .memo
            .types
            .unknown(Owner::Syntax(address(ident), 0), class);
        let given = match stated {
            Some(GenericArgument::Type(given)) => self.written_type(given)?,
            Some(other) => {
                return advise(
                    other,
                    format!("`{ident}` is a type"),
                    "write a type such as `f32`, or `_`",
                );
            }
            None => return Ok(ty),
        };
        match self.memo.types.unify(ty, given) {
            true => Ok(given),
            false => Err(refuse(
                stated,
                format!("this type is not {}", class.description()),
            )),
        }
    }

    /// The value of a generic argument, which must be known before the kernel runs.
    fn constant_argument(&mut self, arg: &GenericArgument) -> Checked<Typed> {
        let value = match arg {
            GenericArgument::Const(expr) => self.pure(expr, |this| this.scalar(expr))?,
            GenericArgument::Type(ty)
                if let Type::Path(path) = bare_type(ty)
                    && type_name(ty).is_some_and(|(name, _)| self.named_type(&name).is_none()) =>
            {
                let value = self.path(&path.path)?;
                self.scalar_in(value, ty)?
            }
            _ => {
                return advise(
                    arg,
                    "expected a constant",
                    "write a literal, a constant, or an expression in braces",
                );
            }
        };
        let is_size = |var| {
            self.on_entry
                .as_ref()
                .is_some_and(|func| func.sizes.contains(var))
        };
        let vars = value.expr.free_vars();
        let varies = vars
            .iter()
            .any(|var| !is_size(var) && !self.items.is_outer(var));
        if self.memo.types.is_settled
            && self.on_entry.is_some()
            && (varies || value.expr.reads_memory())
        {
            return advise(
                arg,
                "this is not a constant",
                "write a literal or a constant, or make it a parameter of the function",
            );
        }
        Ok(value)
    }
}

/// Whether each type that `ty` names is that of a number in `value`.
fn is_made_of_numbers(ty: &Type, value: &Value) -> bool {
    match (bare_type(ty), value) {
        (Type::Reference(reference), _) => is_made_of_numbers(&reference.elem, value),
        (Type::Tuple(types), Value::Tuple(items)) => {
            (types.elems.iter().zip(items)).all(|(ty, item)| is_made_of_numbers(ty, item))
        }
        (_, Value::Scalar(_)) => true,
        // The parameters of a struct are numbers.
        _ if type_name(super::parameters::dimensions(ty).1)
            .is_some_and(|(_, args)| !args.is_empty()) =>
        {
            true
        }
        (Type::Tuple(_), _) if let Some(view) = value.as_view().filter(|it| it.is_record()) => {
            is_made_of_numbers(ty, &view.contents())
        }
        _ => value
            .as_view()
            .map(|view| view.unnested())
            .is_some_and(|view| {
                let (dims, elem) = super::parameters::dimensions(ty);
                view.rank() == dims.len()
                    && (view.elements.is_none()
                        || !dims.is_empty()
                            && is_made_of_numbers(
                                elem,
                                &Value::Place(view.element(vec![0; dims.len()])),
                            ))
            }),
    }
}
