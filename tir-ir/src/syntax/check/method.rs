//! Methods of buffers and of numbers.

use super::library::{OF_BUFFERS, OF_INTEGERS, OF_SLICES};
use super::sequence::Sequence;
use super::{Checked, Checker, Class, Operand, Ty, Typed, Value, View, advise, counted, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Math, Scalar, Stmt};
use crate::syntax::rules::LANE_REDUCTIONS;
use crate::syntax::stage::stage;

/// The methods of buffers that this file has.
const BUFFER_METHODS: &[&str] = &[
    "compute",
    "len",
    "is_empty",
    "dim",
    "iter",
    "iter_mut",
    "fill",
    "copy_from_slice",
    "assign",
    "swap",
    "to_vec",
];

impl Checker<'_, '_> {
    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Checked<Value> {
        if let syn::Expr::Range(range) = super::bare(&call.receiver)
            && call.method == "contains"
            && call.args.len() == 1
        {
            return self
                .written_range_contains(range, &call.args[0])
                .map(Into::into);
        }
        let name = call.method.to_string();
        if name.ends_with("remainder")
            && call.args.is_empty()
            && let Some(rest) = self.remainder_of(&call.receiver)
        {
            return Ok(rest);
        }
        if let Some(array) = self.slice_as_array(call, None)? {
            return Ok(array);
        }
        if let Some(item) = self.next_of_variable(call)? {
            return Ok(item);
        }
        let receiver = self.eval(&call.receiver)?;
        if super::combinators::METHODS.contains(&name.as_str()) {
            self.want_option(&receiver);
        }
        let receiver = match receiver {
            Value::Optional(option) => {
                let option = self.read(Value::Optional(option), &call.receiver)?;
                return self.option_method(option, call);
            }
            ref buffer if let Some(view) = buffer.as_view().filter(|view| view.rank() > 0) => {
                match (
                    self.axis_method(view, call)?,
                    self.range_method(view, call)?,
                ) {
                    (Some(value), _) | (_, Some(value)) => return Ok(value),
                    _ => receiver,
                }
            }
            Value::Place(view)
                if view.rank() == 0 && !view.is_record() && call.method != "compute" =>
            {
                self.load(&view, &call.receiver)?.into()
            }
            other => other,
        };
        if let Some(value) = self.implemented_method(&receiver, call)? {
            return Ok(value);
        }
        self.note_method(call, &receiver);
        if call.method == "into_iter"
            && let Some(items) = self.items_by_value(&receiver, true, call)?
        {
            return Ok(items);
        }
        let operands = self.operands_after(
            vec![Operand {
                value: receiver,
                at: &call.receiver,
            }],
            &call.args,
        )?;
        match (&operands[0].value, operands[0].value.as_view()) {
            (Value::Sequence(items), _) => self.sequence_method(items, call, &operands[1..]),
            (_, Some(view)) if view.rank() > 0 || call.method == "compute" => {
                self.buffer_method(view, call, &operands[1..])
            }
            _ if let Some(order) = self.ordering_method(&call.method, &operands)? => Ok(order),
            _ => self.number_method(&call.method, &operands),
        }
    }

    pub(super) fn buffer_method(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
        args: &[Operand],
    ) -> Checked<Value> {
        let (name, place) = (call.method.to_string(), &*call.receiver);
        if view.elements.is_some()
            && let Some(value) = self.elements_method(view, call, args)?
        {
            return Ok(value);
        }
        match (name.as_str(), args) {
            ("map", [function]) if view.is_array => return self.map_array(view, function),
            ("compute", [formula]) => self.compute_into(view, place, formula)?,
            ("len", []) => {
                let length = self.checked_length(view);
                return Ok(self.length_of(length).into());
            }
            ("is_empty", []) => return Ok(self.checked_length(view).le(0).into()),
            ("dim", []) if view.rank() > 1 => {
                return Ok(Value::Tuple(
                    view.shape()
                        .into_iter()
                        .map(|dim| Typed::size(dim).into())
                        .collect(),
                ));
            }
            ("iter" | "into_iter" | "iter_mut", []) => {
                let read_only = if name == "iter" {
                    view.read_only.or(Some("use `iter_mut`"))
                } else {
                    view.read_only
                };
                return Ok(Value::Sequence(
                    Sequence::elements(View {
                        read_only,
                        ..self.traversed(view)
                    })
                    .into(),
                ));
            }
            ("fill", [value]) => {
                let each = self.scalar_in(value.value.clone(), value.at)?;
                let each = each.with(self.freeze(&each.expr));
                self.set_each(view, call, |_, _| Ok(each.clone()))?;
            }
            ("copy_from_slice" | "assign", [source]) if let Some(from) = source.value.as_view() => {
                self.copy(view, from, call)?
            }
            ("swap", [a, b]) => {
                let (a, b) = (
                    self.checked_element(view, a)?,
                    self.checked_element(view, b)?,
                );
                self.swap(&a, &b, call)?;
            }
            ("to_vec" | "to_owned" | "clone", []) => return self.copy_to_vector(view, call),
            ("as_slice" | "as_ref", []) => {
                return self.borrowed(view, &name, place).map(Value::Reference);
            }
            ("as_mut_slice" | "as_mut", []) => {
                return self.borrowed(view, "_mut", place).map(Value::Reference);
            }
            _ if let Some(part) = self.part_method(view, call, args)? => return Ok(part),
            _ => {
                let (library, mut view) = match OF_SLICES.names.contains(&name.as_str()) {
                    true => (&OF_SLICES, self.slice(view, &call.method)?.whole()),
                    false => (&OF_BUFFERS, view.clone()),
                };
                view.is_array = false;
                self.note_beyond_rust(OF_BUFFERS.names.contains(&name.as_str()));
                if let ("dot", [other]) = (name.as_str(), args)
                    && let Some(other) = other.value.as_view()
                {
                    self.slice(&view, &call.method)?;
                    self.expect_same_shape(&view, other, "multiply", call)?;
                }
                let receiver = Operand {
                    value: Value::Reference(view),
                    at: place,
                };
                let result = self.library_method(
                    library,
                    &name,
                    &call.method,
                    &[&[receiver], args].concat(),
                )?;
                let known = [
                    BUFFER_METHODS,
                    super::parts::METHODS,
                    super::axes::METHODS,
                    OF_SLICES.names,
                    OF_BUFFERS.names,
                ]
                .concat();
                return result
                    .ok_or_else(|| super::unknown::method(&call.method, "a buffer", &known));
            }
        }
        Ok(Value::UNIT)
    }

    fn copy(&mut self, to: &View, from: &View, call: &syn::ExprMethodCall) -> Checked<()> {
        let from = self.of_equal_shape(to, &from.unnested(), call)?;
        self.set_each(to, call, |this, indices| {
            this.load(&from.element(indices), &call.args)
        })
    }

    /// `from`, checked to have the shape of `to`.
    pub(super) fn of_equal_shape(
        &mut self,
        to: &View,
        from: &View,
        call: &syn::ExprMethodCall,
    ) -> Checked<View> {
        if to.rank() != from.rank() {
            let (has, other) = (counted(to.rank(), "dimension", "dimensions"), from.rank());
            return Err(refuse(
                &call.args,
                format!("`{}` has {has}, but this has {other}", to.buffer.name),
            ));
        }
        let from = self.frozen(from);
        for (own, other) in to
            .shape()
            .into_iter()
            .zip(from.shape())
            .filter(|(own, other)| own != other)
        {
            self.emit(Stmt::assert(
                own.equals(&other),
                "cannot copy {} elements to {}",
                vec![other, own],
            ));
        }
        Ok(from)
    }

    /// A stage that sets each element of `view`.
    fn set_each(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
        value: impl FnOnce(&mut Self, &[Expr]) -> Checked<Typed>,
    ) -> Checked<()> {
        let view = self.traversed(view);
        let loops = self.loops_over(&view.shape(), None)?;
        let indices: Vec<Expr> = loops.iter().map(|(var, _)| var.expr()).collect();
        let value = value(self, &indices)?;
        let store = self.store(&view.element(indices), &call.receiver, &value, &call.args)?;
        let name = self.block_names.claim(&view.buffer.name);
        self.emit(stage(&name, &loops, &[], None, store));
        Ok(())
    }

    /// `f32::name(args)`.
    pub(super) fn associated_function(
        &mut self,
        owner: Ty,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Value> {
        let (text, ty) = (name.to_string(), self.scalar_of(owner));
        let Some(first) = args.first() else {
            return match text.as_str() {
                "zero" | "default" => Ok(Typed::new(Expr::int(0, ty), owner).into()),
                "one" => Ok(Typed::new(Expr::int(1, ty), owner).into()),
                _ => Err(refuse(
                    name,
                    format!("kernels do not have the function `{text}`"),
                )),
            };
        };
        if let ([bytes], true) = (args, super::bits::joins_bytes(&text)) {
            let found = self.bytes_in(owner, bytes)?;
            return self.join_bytes(owner, name, found, bytes.at);
        }
        let value = self.scalar_in(first.value.clone(), first.at)?;
        let source = match text.as_str() {
            "from" => return self.convert(&value, owner, first.at).map(Into::into),
            "from_bits" if let Some(bits) = unsigned_like(ty).filter(|_| ty.is_float()) => {
                self.expect(&value, bits, first.at)?;
                return Ok(value
                    .expr
                    .bitcast(value.expr.dtype().with_scalar(ty))
                    .into());
            }
            "from_f32" => Scalar::F32,
            "from_f64" => Scalar::F64,
            _ => {
                self.expect(&value, owner, first.at)?;
                let mut args = args.to_vec();
                args[0].value = Typed::new(value.expr, owner).into();
                let order = self.ordering_method(name, &args)?;
                return order.map_or_else(|| self.number_method(name, &args), Ok);
            }
        };
        self.expect(&value, source, first.at)?;
        Ok(value.expr.cast(ty).into())
    }

    /// `name(args)`, if that is one node of the IR.
    pub(super) fn math_function(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let text = name.to_string();
        if let Some(op) = BinaryOp::from_name(&text) {
            check_arity(name, args, 2)?;
            return self
                .apply(op, &args[0], &args[1])
                .map(|value| Some(value.into()));
        }
        let Some(function) = Math::from_name(&text) else {
            return Ok(None);
        };
        check_arity(name, args, function.arity())?;
        let class = match function {
            Math::Abs => Class::Number,
            _ if function.is_integer_only() => Class::Integer,
            _ => Class::Float,
        };
        let values = match function {
            Math::DotU8I8 | Math::DotBf16 => args
                .iter()
                .map(|arg| self.scalar_in(arg.value.clone(), arg.at))
                .collect::<Checked<_>>()?,
            _ => self.alike(name, args, class)?,
        };
        if function == Math::Abs {
            self.memo.types.note_signed(values[0].ty);
        }
        let expr = Expr::math(function, values.iter().map(|value| value.expr.clone()));
        Ok(Some(if function.is_predicate() {
            expr.into()
        } else {
            values[0].with(expr).into()
        }))
    }

    /// Operands of one type, which is in `class`.
    pub(super) fn alike(
        &mut self,
        name: &syn::Ident,
        args: &[Operand],
        class: Class,
    ) -> Checked<Vec<Typed>> {
        let values: Vec<Typed> = args
            .iter()
            .map(|arg| self.scalar_in(arg.value.clone(), arg.at))
            .collect::<Checked<_>>()?;
        for (value, arg) in values.iter().zip(args) {
            self.expect_like(value, &values[0], arg.at)?;
            self.expect_class(value, class, &format!("`{name}`"), arg.at)?;
        }
        Ok(values.iter().map(|value| self.updated(value)).collect())
    }

    /// `args[0].name(args[1..])`.
    fn number_method(&mut self, name: &syn::Ident, args: &[Operand]) -> Checked<Value> {
        let text = name.to_string();
        let receiver = self.scalar_in(args[0].value.clone(), args[0].at)?;
        if let Some((_, op)) = LANE_REDUCTIONS.iter().find(|(other, _)| *other == text) {
            check_arity(name, args, 1)?;
            return Ok(receiver
                .with(Expr::reduce(*op, receiver.expr.clone()))
                .into());
        }
        if let Some(value) = self.derived_method(name, args)? {
            return Ok(value);
        }
        if let Some(value) = self.math_function(name, args)? {
            return Ok(value);
        }
        if let Some(value) = self.bit_method(name, args)? {
            return Ok(value);
        }
        if let Some(value) = self.option_from_flag(name, args)? {
            return Ok(value);
        }
        if text == "midpoint" && self.scalar_of(receiver.ty).is_float() {
            return advise(
                name,
                "kernels have `midpoint` only on integers",
                "write `(a + b) / 2.0`",
            );
        }
        if let Some(value) = self.integer_library_method(&text, name, args)? {
            return Ok(value);
        }
        // It suggests only what this type has.
        let scalar = self.scalar_of(receiver.ty);
        let suits = |function: &&Math| {
            **function == Math::Abs || function.is_integer_only() != scalar.is_float()
        };
        let mut known = Vec::from_iter(
            Math::ALL
                .iter()
                .filter(suits)
                .map(|function| function.name()),
        );
        known.extend(
            super::derived::names(scalar.is_float())
                .chain(super::ordering::METHODS.iter().copied()),
        );
        if !scalar.is_float() {
            known.extend([super::bits::METHODS, OF_INTEGERS.names].concat());
        }
        Err(super::unknown::method(
            name,
            &format!("`{}`", self.type_name(receiver.ty)),
            &known,
        ))
    }

    /// `args[0].name(args[1..])`, if that is one of the library's methods of integers.
    pub(super) fn integer_library_method(
        &mut self,
        name: &str,
        written: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        if !OF_INTEGERS.names.contains(&name) {
            return Ok(None);
        }
        let mut numbers = Vec::new();
        for Operand { at, .. } in args {
            let number = self.integer_in(&args[numbers.len()], &format!("`{written}`"))?;
            numbers.push(Operand {
                value: number.into(),
                at: *at,
            });
        }
        self.library_method(&OF_INTEGERS, name, written, &numbers)
    }
}

/// `count` includes the receiver of a method.
pub(super) fn check_arity(name: &syn::Ident, args: &[Operand], count: usize) -> Checked<()> {
    if args.len() == count {
        return Ok(());
    }
    let others = ["y", "z"][..count - 1].join(", ");
    advise(
        name,
        format!("`{name}` has the wrong number of arguments"),
        format!("write `x.{name}({others})`"),
    )
}

/// The unsigned integer type of the same size.
pub(super) fn unsigned_like(ty: Scalar) -> Option<Scalar> {
    let is_it = |other: &Scalar| other.is_unsigned() && other.bytes() == ty.bytes();
    Scalar::ELEMENTS
        .iter()
        .copied()
        .find(is_it)
        .filter(|_| !matches!(ty, Scalar::Param(..)))
}
