//! The types of arrays, tuples and structs.
//!
//! The IR has none of them. A value of one is a tree whose leaves are numbers and arrays of numbers,
//! and its [`Shape`] is the same tree with types for leaves.

use std::rc::Rc;

use syn::{GenericArgument, Type};

use super::infer::Owner;
use super::scope::Site;
use super::types::{bare_type, type_name};
use super::{
    At, Checked, Checker, Class, Ty, Typed, Value, address, advise, counted, name_of, refuse,
};
use crate::ir::{Expr, Stmt, evaluate};

#[derive(Clone)]
pub(super) enum Shape {
    Number(Ty),
    Array(Rc<Shape>, Expr),
    Tuple(Vec<Shape>),
    Struct(Record, Vec<Shape>),
}

/// A struct, with the types that its parameters stand for.
#[derive(Clone)]
pub(super) struct Record {
    pub syntax: Rc<syn::ItemStruct>,
    pub args: Rc<[Ty]>,
}

impl Record {
    pub(super) fn name(&self) -> String {
        name_of(&self.syntax.ident)
    }

    pub(super) fn field_names(&self) -> Vec<String> {
        self.syntax.fields.members().map(member_name).collect()
    }
}

pub(super) fn member_name(member: impl std::borrow::Borrow<syn::Member>) -> String {
    match member.borrow() {
        syn::Member::Named(name) => name_of(name),
        syn::Member::Unnamed(at) => at.index.to_string(),
    }
}

/// The value of a length that depends on nothing.
pub(super) fn constant_length(length: &Expr) -> Option<i64> {
    let value = evaluate(length, &|_| None).ok()?;
    i64::try_from(value.to_int()).ok()
}

impl Shape {
    /// The fields of a tuple or a struct, with their names.
    pub(super) fn fields(&self) -> Vec<(String, &Self)> {
        match self {
            Self::Struct(record, fields) => record.field_names().into_iter().zip(fields).collect(),
            Self::Tuple(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
            _ => Vec::new(),
        }
    }

    /// The tuple or the struct of this type that has these `fields`.
    pub(super) fn holding(&self, fields: Vec<Value>) -> Value {
        match self {
            Self::Struct(record, _) => Value::Struct(record.clone(), fields),
            _ => Value::Tuple(fields),
        }
    }

    /// How many numbers a value holds, if that is a constant.
    pub(super) fn numbers(&self) -> Option<i64> {
        match self {
            Self::Number(_) => Some(1),
            Self::Array(item, length) => item.numbers()?.checked_mul(constant_length(length)?),
            Self::Tuple(fields) | Self::Struct(_, fields) => {
                (fields.iter()).try_fold(0_i64, |sum, field| sum.checked_add(field.numbers()?))
            }
        }
    }

    /// The type of a number, a tuple, a struct or an array, or of the one in a place.
    pub(super) fn of(value: &Value) -> Option<Self> {
        let all = |parts: &[Value]| parts.iter().map(Self::of).collect::<Option<_>>();
        match value {
            Value::Scalar(typed) if typed.expr.lanes() == 1 => Some(Self::Number(typed.ty)),
            Value::Tuple(items) => all(items).map(Self::Tuple),
            Value::Struct(record, fields) => Some(Self::Struct(record.clone(), all(fields)?)),
            Value::Place(view) | Value::Owned(view) => match &view.shape()[..] {
                [] => Some(view.item_shape()),
                [length] if view.is_array => {
                    Some(Self::Array(view.item_shape().into(), length.clone()))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// What the names in a type refer to, inside the declarations of structs.
#[derive(Default)]
struct Within {
    structs: Vec<Rc<syn::ItemStruct>>,
    args: Vec<(String, Ty)>,
}

impl Checker<'_, '_> {
    /// Whether `ty` is an array, a struct, or a tuple other than `()`.
    pub(super) fn is_composite(&self, ty: &Type) -> bool {
        match (bare_type(ty), type_name(ty)) {
            (Type::Array(_), _) => true,
            (Type::Tuple(tuple), _) => !tuple.elems.is_empty(),
            (_, Some((name, _))) => self.struct_named(&name).is_some(),
            _ => false,
        }
    }

    /// The struct called `name`, with its type arguments if the name implies them.
    pub(super) fn struct_named(&self, name: &str) -> Option<Record> {
        let Some(syntax) = self.items.structs.get(name).cloned() else {
            return self.complex_named(name);
        };
        let args = [].into();
        Some(Record { syntax, args })
    }

    pub(super) fn written_shape(&mut self, ty: &Type) -> Checked<Shape> {
        self.shape_within(ty, &mut Within::default())
    }

    fn shape_within(&mut self, ty: &Type, within: &mut Within) -> Checked<Shape> {
        self.nested(ty, |this| match (bare_type(ty), type_name(ty)) {
            (Type::Array(array), _) => {
                let (item, length) = (
                    this.shape_within(&array.elem, within)?,
                    this.length(&array.len)?,
                );
                let length = constant_length(&length).map_or(length, Into::into);
                Ok(Shape::Array(item.into(), this.possible_length(length, ty)?))
            }
            (Type::Tuple(tuple), _) if !tuple.elems.is_empty() => {
                let items = tuple.elems.iter().map(|ty| this.shape_within(ty, within));
                items.collect::<Checked<_>>().map(Shape::Tuple)
            }
            (Type::Infer(_), _) => Ok(Shape::Number(this.unknown(ty, Class::Element))),
            (_, Some((name, _)))
                if let Some((_, arg)) = within.args.iter().find(|(own, _)| *own == name) =>
            {
                Ok(Shape::Number(*arg))
            }
            (_, Some((name, args))) if let Some(record) = this.struct_named(&name) => {
                let record = this.with_arguments(record, &args, (address(ty), ty), within)?;
                this.fields_within(&record, ty, within)
            }
            (Type::Reference(_) | Type::Ptr(_), _) => advise(
                ty,
                "a struct, a tuple or an array in memory cannot hold a reference",
                "hold the value or an index, and pass the buffer as a parameter of its own",
            ),
            (_, Some((name, _))) if name == "Vec" && !within.structs.is_empty() => advise(
                ty,
                "a struct has a fixed size, so it cannot hold a `Vec`",
                "hold an array, or pass the slice as a parameter of its own",
            ),
            _ => this.written_type(ty).map(Shape::Number),
        })
    }

    /// `record` with the type arguments that are written, or else with new unknowns that belong to `node`.
    pub(super) fn instantiated(
        &mut self,
        record: Record,
        segment: &syn::PathSegment,
    ) -> Checked<Record> {
        let args = super::types::generic_arguments(&segment.arguments);
        let site = (address(segment), segment as At);
        self.with_arguments(record, &args, site, &mut Within::default())
    }

    fn with_arguments(
        &mut self,
        record: Record,
        written: &[&GenericArgument],
        (node, at): (usize, At),
        within: &mut Within,
    ) -> Checked<Record> {
        let count = record.syntax.generics.params.len();
        let args = match written.len() {
            0 if record.args.len() == count => return Ok(record),
            0 => (0..count)
                .map(|arg| (self.memo.types).unknown(Owner::Syntax(node, arg), Class::Element))
                .collect(),
            given if given == count => (written.iter())
                .map(|arg| match arg {
                    GenericArgument::Type(ty)
                        if let Shape::Number(ty) = self.shape_within(ty, within)? =>
                    {
                        Ok(ty)
                    }
                    _ => Err(refuse(arg, "a struct's type argument is a type of number")),
                })
                .collect::<Checked<_>>()?,
            _ => {
                let takes = counted(count, "type argument", "type arguments");
                return Err(refuse(at, format!("`{}` takes {takes}", record.name())));
            }
        };
        Ok(Record { args, ..record })
    }

    pub(super) fn struct_shape(&mut self, record: &Record, at: At) -> Checked<Shape> {
        self.fields_within(record, at, &mut Within::default())
    }

    fn fields_within(&mut self, record: &Record, at: At, within: &mut Within) -> Checked<Shape> {
        let syntax = &record.syntax;
        super::record::check_declaration(syntax)?;
        if within.structs.iter().any(|outer| Rc::ptr_eq(outer, syntax)) {
            return advise(
                at,
                format!("`{}` holds itself, so it has no size", record.name()),
                "hold an index into a buffer instead",
            );
        }
        let names = syntax.generics.type_params().map(|it| name_of(&it.ident));
        let args = names.zip(record.args.iter().copied()).collect();
        let outer = std::mem::replace(&mut within.args, args);
        within.structs.push(syntax.clone());
        let fields = self.within(&Site::default(), |this| {
            let fields = syntax.fields.iter();
            fields
                .map(|field| this.shape_within(&field.ty, within))
                .collect()
        });
        within.structs.pop();
        within.args = outer;
        Ok(Shape::Struct(record.clone(), fields?))
    }

    pub(super) fn shape_name(&mut self, shape: &Shape) -> String {
        match shape {
            Shape::Number(ty) => self.type_name(*ty),
            Shape::Array(item, length) => format!("[{}; {length}]", self.shape_name(item)),
            Shape::Tuple(items) => {
                let names: Vec<_> = items.iter().map(|item| self.shape_name(item)).collect();
                format!("({})", names.join(", "))
            }
            Shape::Struct(record, _) if record.args.is_empty() => record.name(),
            Shape::Struct(record, _) => {
                let names: Vec<_> = record.args.iter().map(|ty| self.type_name(*ty)).collect();
                format!("{}<{}>", record.name(), names.join(", "))
            }
        }
    }

    /// Makes two types the same, if they can be. Lengths that only the call knows are checked then.
    pub(super) fn unify_shapes(&mut self, a: &Shape, b: &Shape) -> bool {
        match (a, b) {
            (Shape::Number(a), Shape::Number(b)) => self.memo.types.unify(*a, *b),
            (Shape::Array(a, m), Shape::Array(b, n)) => {
                self.unify_shapes(a, b) && self.unify_lengths(m, n)
            }
            (Shape::Tuple(a), Shape::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.unify_shapes(a, b))
            }
            (Shape::Struct(a, _), Shape::Struct(b, _)) => self.unify_records(a, b),
            _ => false,
        }
    }

    pub(super) fn unify_records(&mut self, a: &Record, b: &Record) -> bool {
        Rc::ptr_eq(&a.syntax, &b.syntax)
            && (a.args.iter().zip(&*b.args)).all(|(a, b)| self.memo.types.unify(*a, *b))
    }

    fn unify_lengths(&mut self, a: &Expr, b: &Expr) -> bool {
        if self.learn_length(a, b) {
            return true;
        }
        if let (Some(a), Some(b)) = (constant_length(a), constant_length(b)) {
            return a == b;
        }
        if a != b && self.memo.types.is_settled && !self.is_known(&a.equals(b)) {
            let message = "an array of {} elements stands where one of {} is needed";
            self.emit(Stmt::assert(
                a.equals(b),
                message,
                vec![a.clone(), b.clone()],
            ));
        }
        true
    }

    /// Checks that `value`, or what it refers to, has the type `shape`.
    pub(super) fn expect_shape(&mut self, value: &Value, shape: &Shape, at: At) -> Checked<()> {
        let found = match value {
            Value::Never => return Ok(()),
            Value::Reference(view) => Shape::of(&Value::Place(view.clone())),
            value => Shape::of(value),
        };
        let found = match found {
            Some(found) if self.unify_shapes(&found, shape) => return Ok(()),
            Some(found) => format!("`{}`", self.shape_name(&found)),
            None => value.description(),
        };
        let message = format!("expected `{}`, found {found}", self.shape_name(shape));
        let converts = |it: &Rc<super::impls::Method>| it.is_of_trait;
        match shape {
            Shape::Struct(record, _) if self.methods_of(record, "from").iter().any(converts) => {
                advise(
                    at,
                    message,
                    format!("convert it with `{}::from(…)`", record.name()),
                )
            }
            _ => Err(refuse(at, message)),
        }
    }

    /// `value` as one of the type `shape`, read if it is a place.
    pub(super) fn conformed(&mut self, value: Value, shape: &Shape, at: At) -> Checked<Value> {
        match (shape, value) {
            (_, Value::Never) => Ok(Value::Never),
            (Shape::Number(ty), value) => {
                let value = self.scalar_in(value, at)?;
                self.expect(&value, *ty, at)?;
                self.expect_lanes(&value, 1, at)?;
                Ok(Typed::new(value.expr, *ty).into())
            }
            (Shape::Tuple(shapes), Value::Tuple(items)) if shapes.len() == items.len() => {
                let items = items.into_iter().zip(shapes);
                let items = items.map(|(item, shape)| self.conformed(item, shape, at));
                items.collect::<Checked<_>>().map(Value::Tuple)
            }
            (_, value) => {
                self.expect_shape(&value, shape, at)?;
                self.read(value.dereferenced(), at)
            }
        }
    }
}
