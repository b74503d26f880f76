//! Finding the method behind a call, a path or an operator on a struct.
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
use super::types::{bare_type, generic_arguments, type_name};
use super::{At, Checked, Checker, Operand, Ty, Value, address, advise, name_of, refuse};
use crate::ir::{BinaryOp, Expr, Scalar};
use crate::syntax::diagnostic::closest;

/// The trait and the method of each operator that a struct may have.
const OPERATORS: [(BinaryOp, &str, &str); 10] = [
    (BinaryOp::Add, "Add", "add"),
    (BinaryOp::Sub, "Sub", "sub"),
    (BinaryOp::Mul, "Mul", "mul"),
    (BinaryOp::Div, "Div", "div"),
    (BinaryOp::Rem, "Rem", "rem"),
    (BinaryOp::BitAnd, "BitAnd", "bitand"),
    (BinaryOp::BitOr, "BitOr", "bitor"),
    (BinaryOp::BitXor, "BitXor", "bitxor"),
    (BinaryOp::Shl, "Shl", "shl"),
    (BinaryOp::Shr, "Shr", "shr"),
];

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
    fn namesakes(&self, name: &str) -> Vec<Rc<Method>> {
        let own = self.items.methods.get(name).into_iter().flatten();
        own.chain(self.complex_methods(name)).cloned().collect()
    }

    /// Those of them that belong to `record`.
    fn methods_of(&mut self, record: &Record, name: &str) -> Vec<Rc<Method>> {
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
    fn fittest(&mut self, methods: Vec<Rc<Method>>, args: &[Operand]) -> Option<Rc<Method>> {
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

    fn call_method(&mut self, method: &Method, args: Vec<Operand>, call: At) -> Checked<Value> {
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
            Some(other) if other == name => {
                format!("it takes no `self`: write `{owner}::{name}(…)`")
            }
            Some(other) => format!("there is one called `{other}`"),
            None => format!("a kernel sees only what an `impl {owner}` inside `tir!` defines"),
        };
        refuse(member, format!("`{owner}` has no {kind} `{name}` here")).help(help)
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

    /// What `#[derive(Default)]` gives.
    pub(super) fn default_value(&mut self, shape: &Shape, at: At) -> Checked<Value> {
        Ok(match shape {
            Shape::Number(ty) => super::Typed::new(Expr::int(0, self.scalar_of(*ty)), *ty).into(),
            Shape::Array(item, _) => {
                let (array, each) = (self.new_array(shape), self.default_value(item, at)?);
                self.for_each_index(&array, &mut |this, index| {
                    this.initialise(&array.element([index]).contents(), each.clone());
                    Ok(())
                })?;
                Value::Owned(array)
            }
            Shape::Struct(record, _)
                if let Some(own) = self
                    .methods_of(record, "default")
                    .into_iter()
                    .find(|it| it.is_of_trait) =>
            {
                let value = self.call_method(&own, Vec::new(), at)?;
                self.conformed(value, shape, at)?
            }
            Shape::Struct(record, _) if !derives(record, "Default") => {
                let message = format!("`{}` has no default here", record.name());
                return advise(
                    at,
                    message,
                    "add `#[derive(Default)]`, or write its `impl Default` inside `tir!`",
                );
            }
            _ => {
                let fields = shape
                    .fields()
                    .into_iter()
                    .map(|(_, field)| self.default_value(field, at));
                shape.holding(fields.collect::<Checked<_>>()?)
            }
        })
    }

    /// The method `name` of the trait `trait_name`, on `args`. `at` is the operator.
    pub(super) fn trait_method(
        &mut self,
        trait_name: &str,
        name: &str,
        args: Vec<Operand>,
        at: At,
    ) -> Checked<Value> {
        let mut methods = self.namesakes(name);
        methods.retain(|it| it.is_of_trait);
        if let Some(method) = self.fittest(methods, &args) {
            return self.call_method(&method, args, at);
        }
        let mut name = |arg: &Operand| match Shape::of(&arg.value.clone().dereferenced()) {
            Some(shape) => self.shape_name(&shape),
            None => "…".into(),
        };
        let (names, operator) = (
            Vec::from_iter(args.iter().map(&mut name)),
            at.to_token_stream(),
        );
        let other = names
            .get(1)
            .filter(|it| **it != names[0])
            .map_or(String::new(), |it| format!("<{it}>"));
        advise(
            at,
            format!("there is no `{operator}` for `{}`", names.join("` and `")),
            format!(
                "write `impl std::ops::{trait_name}{other} for {}` inside `tir!`",
                names[0]
            ),
        )
    }

    /// `left op right` or `left op= right`, where an operand is a struct, or both are compared as wholes.
    pub(super) fn composite_operator(
        &mut self,
        (op, assigns): (BinaryOp, bool),
        args: Vec<Operand>,
        at: At,
    ) -> Checked<Value> {
        match (op, OPERATORS.iter().find(|(own, ..)| *own == op)) {
            (BinaryOp::Eq, _) => self.equal(&args[0], &args[1], at).map(Into::into),
            (BinaryOp::Ne, _) => self
                .equal(&args[0], &args[1], at)
                .map(|same| (!same).into()),
            (_, Some((_, trait_name, name))) if assigns => self.trait_method(
                &format!("{trait_name}Assign"),
                &format!("{name}_assign"),
                args,
                at,
            ),
            (_, Some((_, trait_name, name))) => self.trait_method(trait_name, name, args, at),
            _ => advise(at, "kernels do not order structs", "compare their fields"),
        }
    }

    /// `left == right`, field by field unless a struct has an `eq` of its own.
    pub(super) fn equal(&mut self, left: &Operand, right: &Operand, at: At) -> Checked<Expr> {
        if !left.value.is_composite() && !right.value.is_composite() {
            return self.apply(BinaryOp::Eq, left, right).map(|same| same.expr);
        }
        let (args, mut methods) = (vec![left.clone(), right.clone()], self.namesakes("eq"));
        methods.retain(|it| it.is_of_trait);
        if let Some(own) = self.fittest(methods, &args) {
            let same = self.call_method(&own, args, at)?;
            return self.scalar_in(same, at).map(|same| same.expr);
        }
        if let Some(record) = left.value.record().filter(|it| !derives(it, "PartialEq")) {
            let message = format!("there is no `==` for `{}`", record.name());
            return advise(
                at,
                message,
                "add `#[derive(PartialEq)]`, or write its `impl PartialEq` inside `tir!`",
            );
        }
        let (a, shape) = self.element_value(left.value.clone(), "a comparison", left.at)?;
        let b = self.conformed(right.value.clone(), &shape, right.at)?;
        let (a, b) = (self.evaluated(a), self.evaluated(b));
        let parts = |this: &mut Self, a: Value, b: Value| {
            this.equal(
                &Operand { value: a, ..*left },
                &Operand { value: b, ..*right },
                at,
            )
        };
        let (Some(a), Some(b)) = (a.as_view(), b.as_view()) else {
            let pairs = a.parts().iter().zip(b.parts());
            let all = pairs.map(|(a, b)| parts(self, a.clone(), b.clone()));
            return all.collect::<Checked<Vec<_>>>().map(Expr::all);
        };
        let same = self.variable("same", Scalar::Bool.into()).buffer;
        self.emit(same.store([0; 0], true.into()));
        self.for_each_index(a, &mut |this, index| {
            let [a, b] = [a, b].map(|array| Value::Place(array.element([index])));
            let also = parts(this, a, b)?;
            this.emit(same.store([0; 0], same.load([0; 0]).and(also)));
            Ok(())
        })?;
        Ok(same.load([0; 0]))
    }

    /// `items.sum()` or `items.product()`, whose items are `record`s.
    pub(super) fn combined(
        &mut self,
        record: &Record,
        items: Value,
        call: &syn::ExprMethodCall,
    ) -> Checked<Value> {
        let (name, at): (_, At) = (call.method.to_string(), &*call.receiver);
        let Some(method) = self
            .methods_of(record, &name)
            .into_iter()
            .find(|it| it.is_of_trait)
        else {
            return advise(
                &call.method,
                format!("there is no `{name}` of items that are `{}`", record.name()),
                "use `fold`, or `map` them to numbers first",
            );
        };
        let value = self.call_method(&method, vec![Operand { value: items, at }], &call.method)?;
        if let Some(GenericArgument::Type(ty)) =
            call.turbofish.iter().flat_map(|it| &it.args).next()
        {
            self.ascribe(&value, ty, call)?;
        }
        Ok(value)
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

/// Whether `expr` is `Default::default()`, whose type only its surroundings give.
pub(super) fn is_default(expr: &syn::Expr) -> bool {
    matches!(super::bare(expr), syn::Expr::Call(call) if call.args.is_empty()
        && matches!(&*call.func, syn::Expr::Path(it) if segments(&it.path).ends_with(&["Default".into(), "default".into()])))
}

fn number_named(name: &str) -> Option<Ty> {
    let is_size = ["usize", "isize"].contains(&name);
    Scalar::from_name(name)
        .or(is_size.then_some(Scalar::I64))
        .map(Into::into)
}

fn derives(record: &Record, trait_name: &str) -> bool {
    let lists = record
        .syntax
        .attrs
        .iter()
        .filter(|it| it.path().is_ident("derive"));
    super::signature::identifiers(lists).contains(trait_name)
}
