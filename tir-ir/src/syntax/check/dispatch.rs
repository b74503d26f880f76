//! Finding the method of a struct that a call, a path or an operator means.
//!
//! ```text
//! a * 2.0   =>   the `mul` whose parameters are the type of `a` and a float
//! ```
//!
//! Traits are not checked here: a method is found by its name and by the types of its parameters, and a
//! value serves where only a reference's type has the method, or the other way round.

use std::rc::Rc;

use syn::{GenericArgument, Type};

use super::expand::Helper;
use super::generics::input_type;
use super::impls::{Method, referent};
use super::path::segments;
use super::shape::{Record, Shape};
use super::traits::derives;
use super::types::{bare_type, generic_arguments, type_name};
use super::{At, Checked, Checker, Operand, Ty, Value, address, name_of, refuse};
use crate::ir::Scalar;
use crate::syntax::diagnostic::closest;

impl Value {
    /// The struct that it is, holds or refers to.
    pub(super) fn record(&self) -> Option<Record> {
        match (self, self.as_view().filter(|view| view.is_record())) {
            (Self::Struct(record, _), _) => Some(record.clone()),
            (_, Some(view)) if let Shape::Struct(record, _) = view.item_shape() => Some(record),
            _ => None,
        }
    }
}

impl Checker<'_, '_> {
    /// The methods called `name`, of the module and then of the language's own structs.
    pub(super) fn namesakes(&self, name: &str) -> Vec<Rc<Method>> {
        let own = self.items.methods.get(name).into_iter().flatten();
        own.chain(self.complex_methods(name)).cloned().collect()
    }

    /// Those of them that belong to `record`.
    pub(super) fn methods_of(&mut self, record: &Record, name: &str) -> Vec<Rc<Method>> {
        let mut methods = self.namesakes(name);
        let value = Value::Struct(record.clone(), Vec::new());
        methods.retain(|it| self.fit(it, &it.owner, &value).is_some());
        methods
    }

    /// How well `value` suits the type `ty` in the signature of `method`. None if it cannot.
    fn fit(&mut self, method: &Method, ty: &Type, value: &Value) -> Option<u32> {
        let borrows_alike =
            matches!(bare_type(ty), Type::Reference(_)) == matches!(value, Value::Reference(_));
        let (name, args) = type_name(referent(ty)).unwrap_or_default();
        let mut generics = method.function.sig.generics.type_params();
        let is_generic = generics.any(|it| name_of(&it.ident) == name);
        let exactness = match (value.record(), self.struct_named(&name)) {
            (Some(found), Some(wanted)) if Rc::ptr_eq(&found.syntax, &wanted.syntax) => {
                let stated = args.iter().map(|arg| match arg {
                    GenericArgument::Type(ty) => {
                        type_name(ty).and_then(|(name, _)| number_named(&name))
                    }
                    _ => None,
                });
                let stated: Vec<_> = stated
                    .chain(wanted.args.iter().copied().map(Some))
                    .collect();
                for (stated, found) in stated.into_iter().zip(&*found.args) {
                    stated.map_or(Some(0), |stated| self.number_fit(*found, stated))?;
                }
                2
            }
            (Some(_), _) | (_, Some(_)) => return None,
            _ => match (
                number_named(&name),
                Shape::of(&value.clone().dereferenced()),
            ) {
                (Some(stated), Some(Shape::Number(found))) => self.number_fit(found, stated)?,
                (Some(_), _) => return None,
                (None, Some(Shape::Number(_))) if !is_generic => return None,
                _ => 1,
            },
        };
        Some(2 * exactness + u32::from(borrows_alike))
    }

    fn number_fit(&mut self, found: Ty, stated: Ty) -> Option<u32> {
        let (is_open, scalar) = (self.memo.types.is_open(found), self.scalar_of(found));
        match stated.scalar()? {
            stated if stated == scalar => Some(2),
            stated if is_open && (stated.is_float() || !scalar.is_float()) => {
                Some((stated.is_float() == scalar.is_float()).into())
            }
            _ => None,
        }
    }

    /// The one of `methods` that suits `args` best. As in Rust, a struct's own comes before a trait's.
    pub(super) fn fittest(
        &mut self,
        methods: Vec<Rc<Method>>,
        args: &[Operand],
    ) -> Option<Rc<Method>> {
        let mut rank = |method: &Rc<Method>| {
            let inputs = &method.function.sig.inputs;
            let fits = (inputs.iter().zip(args))
                .map(|(it, arg)| self.fit(method, input_type(it), &arg.value));
            let fit: u32 = fits
                .sum::<Option<_>>()
                .filter(|_| inputs.len() == args.len())?;
            // `&a + &b` inside the `add` of values means that of references.
            let is_open = (method.function.as_helper()).is_ok_and(|it| self.is_expanding(it));
            Some((!is_open, !method.is_of_trait, fit))
        };
        let ranked = methods
            .into_iter()
            .rev()
            .filter_map(|it| Some((rank(&it)?, it)));
        ranked
            .max_by_key(|(rank, _)| *rank)
            .map(|(_, method)| method)
    }

    /// [`Checker::fittest`], or else the first, whose expansion says what is wrong with the arguments.
    fn fittest_or_first(
        &mut self,
        methods: Vec<Rc<Method>>,
        args: &[Operand],
    ) -> Option<Rc<Method>> {
        let first = methods.first().cloned();
        self.fittest(methods, args).or(first)
    }

    pub(super) fn call_method(
        &mut self,
        method: &Method,
        args: Vec<Operand>,
        call: At,
    ) -> Checked<Value> {
        self.call_generic(method, (&[], &[]), args, call)
    }

    /// Expands `method` with some types of its `impl` that are `known`, and its own `stated` generics.
    fn call_generic(
        &mut self,
        method: &Method,
        (known, stated): (&[(String, Ty)], &[&GenericArgument]),
        args: Vec<Operand>,
        call: At,
    ) -> Checked<Value> {
        let placed = self.placed_at_call(method, call)?;
        if placed.is_none() {
            super::impls::note_signature(self.items, &method.function);
        }
        let helper = placed.as_deref().unwrap_or(&method.function).as_helper()?;
        let inferred: GenericArgument = syn::parse_quote!(_);
        let outer = method.outer_generics.iter().map(|_| &inferred);
        let stated: Vec<_> = outer.chain(stated.iter().copied()).collect();
        self.expand(Helper { known, ..helper }, &stated, args, call)
    }

    /// `receiver.method(args)`, if the receiver is a struct, or an `impl` gives its type that method.
    pub(super) fn implemented_method(
        &mut self,
        receiver: &Value,
        call: &syn::ExprMethodCall,
    ) -> Checked<Option<Value>> {
        let (name, at): (_, At) = (name_of(&call.method), &*call.receiver);
        let mut methods = self.namesakes(&name);
        methods.retain(|it| it.function.sig.receiver().is_some());
        match receiver.record() {
            Some(_) => methods.retain(|it| self.fit(it, &it.owner, receiver).is_some()),
            None => methods.clear(),
        }
        if methods.is_empty() {
            return match (name.as_str(), receiver.record()) {
                ("clone", _) if receiver.is_composite() && call.args.is_empty() => {
                    self.read(receiver.clone().dereferenced(), at).map(Some)
                }
                (name, Some(_)) if super::ordering::METHODS.contains(&name) => Ok(None),
                (_, Some(record)) => Err(self.no_such_member(&record, &call.method, "method")),
                _ => Ok(None),
            };
        }
        let borrows = |it: &Rc<Method>| {
            matches!(
                bare_type(input_type(&it.function.sig.inputs[0])),
                Type::Reference(_)
            )
        };
        let value = match (methods.iter().any(borrows), receiver) {
            (true, Value::Place(_)) => self.evaluated(receiver.clone()),
            (true, _) => receiver.clone(),
            (false, _) => self.read(receiver.clone().dereferenced(), at)?,
        };
        let args = self.operands_after(vec![Operand { value, at }], &call.args)?;
        let Some(method) = self.fittest_or_first(methods, &args) else {
            return Ok(None);
        };
        let stated: Vec<_> = call.turbofish.iter().flat_map(|it| &it.args).collect();
        self.call_generic(&method, (&[], &stated), args, &call.method)
            .map(Some)
    }

    fn no_such_member(
        &self,
        record: &Record,
        member: &syn::Ident,
        kind: &str,
    ) -> super::Diagnostic {
        let (owner, name) = (record.name(), name_of(member));
        let own = self
            .items
            .methods
            .values()
            .flatten()
            .chain(self.all_complex_methods());
        let names: Vec<String> = (own.filter(|it| it.owner_name() == owner))
            .map(|it| name_of(&it.function.sig.ident))
            .collect();
        let help = match closest(&name, names.iter().map(String::as_str)) {
            _ if record.field_names().contains(&name) => format!("it is a field: write `.{name}`"),
            _ if name == "into" => "name the type, as in `Other::from(value)`".into(),
            Some(other) if other == name => {
                format!("it takes no `self`: write `{owner}::{name}(…)`")
            }
            Some(other) => format!("there is one called `{other}`"),
            None if !self.items.structs.contains_key(&owner) => {
                super::complex::instead_of(&name).into()
            }
            None => format!("a kernel sees only what an `impl {owner}` inside `tir!` defines"),
        };
        refuse(member, format!("`{owner}` has no {kind} `{name}` here")).help(help)
    }

    /// `f32::name(args)`, if an `impl` gives that type of number such a function, as `From<Point>` does.
    pub(super) fn implemented_function(
        &mut self,
        owner: Ty,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let (mut methods, owner) = (self.namesakes(&name_of(name)), self.type_name(owner));
        methods.retain(|it| it.owner_name() == owner);
        let method = self.fittest(methods, args);
        (method.map(|method| self.call_method(&method, args.to_vec(), name))).transpose()
    }

    /// Whether `path` is `Struct::member`.
    pub(super) fn is_associated(&self, path: &syn::Path) -> bool {
        matches!(&segments(path)[..], [owner, _] if self.struct_named(owner).is_some())
    }

    /// `Struct::function(args)`, or `Struct::CONSTANT` if there are no `args`.
    pub(super) fn associated(
        &mut self,
        path: &syn::Path,
        args: Option<Vec<Operand>>,
    ) -> Checked<Value> {
        let mut from_last = path.segments.iter().rev();
        let (Some(member), Some(owner)) = (from_last.next(), from_last.next()) else {
            return Err(refuse(path, "expected `Struct::name`"));
        };
        let record = self
            .struct_named(&name_of(&owner.ident))
            .ok_or_else(|| refuse(owner, "expected a struct"))?;
        let (record, name) = (self.instantiated(record, owner)?, name_of(&member.ident));
        let mut methods = self.methods_of(&record, &name);
        methods.retain(|it| it.is_constant == args.is_none());
        let kind = if args.is_some() {
            "function"
        } else {
            "constant"
        };
        let args = args.unwrap_or_default();
        let Some(method) = self.fittest_or_first(methods, &args) else {
            if name == "default" && args.is_empty() && derives(&record, "Default") {
                let shape = self.struct_shape(&record, path)?;
                return self.default_value(&shape, path);
            }
            return Err(self.no_such_member(&record, &member.ident, kind));
        };
        // The `impl`'s own parameters get their types from where they stand among the struct's.
        let written = type_name(referent(&method.owner)).map_or(Vec::new(), |(_, args)| args);
        let is_named = |arg: &&GenericArgument, name: &String| matches!(arg, GenericArgument::Type(ty) if type_name(ty).is_some_and(|(own, _)| own == *name));
        let known = |name: &String| {
            let at = written.iter().position(|arg| is_named(arg, name))?;
            Some((name.clone(), *record.args.get(at)?))
        };
        let known: Vec<_> = method.outer_generics.iter().filter_map(known).collect();
        let value = self.call_generic(
            &method,
            (&known, &generic_arguments(&member.arguments)),
            args,
            member,
        );
        Ok(if method.is_constant {
            self.worked_out(value?)
        } else {
            value?
        })
    }

    /// A copy of `method` whose tokens are at `call`, if it is the language's own and so has no place.
    fn placed_at_call(
        &mut self,
        method: &Method,
        call: At,
    ) -> Checked<Option<Rc<crate::syntax::Function>>> {
        if !self
            .all_complex_methods()
            .any(|it| std::ptr::eq(&**it, method))
        {
            return Ok(None);
        }
        let key = (std::ptr::from_ref(call).addr(), address(method));
        if let Some(known) = self.memo.placed.get(&key) {
            return Ok(Some(known.clone()));
        }
        let first = call.to_token_stream().into_iter().next();
        let copy = Rc::new(
            method
                .function
                .placed(first.map_or_else(proc_macro2::Span::call_site, |it| it.span()))?,
        );
        self.memo.placed.insert(key, copy.clone());
        Ok(Some(copy))
    }
}

fn number_named(name: &str) -> Option<Ty> {
    let is_size = ["usize", "isize"].contains(&name);
    Scalar::from_name(name)
        .or(is_size.then_some(Scalar::I64))
        .map(Into::into)
}
