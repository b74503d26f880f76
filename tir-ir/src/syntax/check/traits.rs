//! What structs get from Rust's traits: operators, equality, defaults, sums and products.
//!
//! ```text
//! a += b   =>   add_assign(&mut a, b)
//! a == b   =>   a.x == b.x && a.y == b.y
//! ```
//!
//! A trait's `impl` is used where there is one. Otherwise its `derive` gives what Rust's would.

use syn::GenericArgument;

use super::path::segments;
use super::shape::{Record, Shape};
use super::{At, Checked, Checker, Operand, Value, advise};
use crate::ir::{BinaryOp, Expr, Scalar};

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

impl Checker<'_, '_> {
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
            _ => {
                let (order, is_ordered) =
                    self.order("partial_cmp", &args[0].value, &args[1].value, at)?;
                Ok(is_ordered.and(Expr::combine(op, order, 0)).into())
            }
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
}

/// Whether `expr` is `Default::default()`, whose type only its surroundings give.
pub(super) fn is_default(expr: &syn::Expr) -> bool {
    matches!(super::bare(expr), syn::Expr::Call(call) if call.args.is_empty()
        && matches!(&*call.func, syn::Expr::Path(it) if segments(&it.path).ends_with(&["Default".into(), "default".into()])))
}

pub(super) fn derives(record: &Record, trait_name: &str) -> bool {
    let lists = record
        .syntax
        .attrs
        .iter()
        .filter(|it| it.path().is_ident("derive"));
    super::signature::identifiers(lists).contains(trait_name)
}
