//! Structs: their declarations, their literals and their fields.
//!
//! ```text
//! let mut p = Point { y: 2.0, ..origin };   =>   let mut p_x = origin_x;  let mut p_y = 2.0;
//! ```
//!
//! A struct is a tuple whose items have names, and so takes no memory of its own.

use super::path::segments;
use super::program::Items;
use super::shape::{Record, Shape, member_name};
use super::traits::is_default;
use super::{At, Checked, Checker, Diagnostic, Operand, Value, advise, counted, name_of, refuse};
use crate::syntax::diagnostic::closest;

impl Value {
    /// The items of a tuple, or the fields of a struct.
    pub(super) fn parts(&self) -> &[Self] {
        match self {
            Self::Tuple(parts) | Self::Struct(_, parts) => parts,
            _ => &[],
        }
    }

    pub(super) fn is_compound(&self) -> bool {
        matches!(self, Self::Tuple(_) | Self::Struct(..))
    }

    /// Whether it is an array, a struct or a tuple other than `()`, or the place of one.
    pub(super) fn is_composite(&self) -> bool {
        !self.parts().is_empty() || (self.as_view()).is_some_and(|it| it.is_array || it.is_record())
    }

    /// All that its tuples and structs hold, in order.
    pub(super) fn leaves(&self) -> Vec<&Self> {
        match self.is_compound() {
            true => self.parts().iter().flat_map(Self::leaves).collect(),
            false => vec![self],
        }
    }

    fn parts_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Tuple(parts) | Self::Struct(_, parts) => parts.iter_mut().collect(),
            Self::Optional(option) => vec![&mut option.flag, &mut option.payload],
            _ => Vec::new(),
        }
    }

    /// A tuple, a struct or an option with `change` applied to each part. Anything else stays as it is.
    pub(super) fn map_parts(mut self, mut change: impl FnMut(Self) -> Self) -> Self {
        for part in self.parts_mut() {
            *part = change(std::mem::replace(part, Self::Never));
        }
        self
    }

    pub(super) fn try_map_parts(
        mut self,
        mut change: impl FnMut(Self) -> Checked<Self>,
    ) -> Checked<Self> {
        for part in self.parts_mut() {
            *part = change(std::mem::replace(part, Self::Never))?;
        }
        Ok(self)
    }

    /// [`Value::try_map_parts`], with a name for each part of the variable `name`.
    pub(super) fn try_map_named(
        &self,
        name: &str,
        mut change: impl FnMut(&str, &Self) -> Checked<Self>,
    ) -> Checked<Self> {
        let mut fields = match self {
            Self::Struct(record, _) => record.field_names().into_iter(),
            _ => Vec::new().into_iter(),
        };
        self.clone().try_map_parts(|part| match fields.next() {
            Some(field) => change(&format!("{name}_{field}"), &part),
            None => change(name, &part),
        })
    }

    /// `*self`.
    pub(super) fn dereferenced(self) -> Self {
        match self {
            Self::Reference(view) => Self::Place(view),
            other => other,
        }
    }
}

impl Record {
    pub(super) fn position(&self, member: &syn::Member) -> Checked<usize> {
        let (wanted, names) = (member_name(member), self.field_names());
        names.iter().position(|it| *it == wanted).ok_or_else(|| {
            let help = match closest(&wanted, names.iter().map(String::as_str)) {
                Some(other) => format!("there is one called `{other}`"),
                None => format!("it has `{}`", names.join("`, `")),
            };
            refuse(member, format!("`{}` has no field `{wanted}`", self.name())).help(help)
        })
    }
}

/// Checks all of a struct but the types of its fields. Each use fails with it, so no other error follows.
pub(super) fn check_declaration(syntax: &syn::ItemStruct) -> Checked<()> {
    let mut params = syntax.generics.params.iter();
    if let Some(param) = params.find(|it| !matches!(it, syn::GenericParam::Type(_))) {
        return advise(
            param,
            "a struct's parameters can only be types of numbers",
            match param {
                syn::GenericParam::Const(_) => {
                    "give its arrays constant lengths, or use `[f32; N]` itself, with functions that are generic in `N`"
                }
                _ => {
                    "hold values rather than references, and pass a slice as a parameter of its own"
                }
            },
        );
    }
    if syntax.fields.is_empty() {
        return advise(
            &syntax.ident,
            "a struct needs at least one field",
            "give it one, or move it outside `tir!`",
        );
    }
    super::layout::stated_alignment(syntax).map(drop)
}

impl Items<'_> {
    /// Makes the module's structs known, and says of each whether a kernel can hold it.
    pub(super) fn declare_structs(&mut self, errors: &mut Vec<Diagnostic>) -> Vec<bool> {
        let structs = &self.source.structs;
        for syntax in structs {
            let name = &syntax.ident;
            if self.structs.insert(name_of(name), syntax.clone()).is_some() {
                let twice = refuse(name, format!("there is already a struct called `{name}`"));
                errors.push(twice.help("rename one of them"));
            }
        }
        let is_held = |syntax| {
            let checked = self.twice(|checker| checker.check_struct(syntax));
            checked.map_err(|error| errors.push(error)).is_ok()
        };
        structs.iter().map(is_held).collect()
    }
}

impl Checker<'_, '_> {
    /// Checks that a kernel can hold the struct.
    fn check_struct(&mut self, syntax: &std::rc::Rc<syn::ItemStruct>) -> Checked<()> {
        let name = syn::PathSegment::from(syntax.ident.clone());
        let (syntax, args) = (syntax.clone(), [].into());
        let record = Record { syntax, args };
        let args = (record.syntax.generics.params.iter())
            .map(|param| self.unknown(param, super::Class::Element))
            .collect();
        self.struct_shape(&Record { args, ..record }, &name)
            .map(drop)
    }

    /// The struct that `path` names, if it names one.
    pub(super) fn struct_at(&mut self, path: &syn::Path) -> Checked<Option<Record>> {
        match (&segments(path)[..], path.segments.last()) {
            ([name], Some(last)) if let Some(record) = self.struct_named(name) => {
                self.instantiated(record, last).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn expect_struct_at(&mut self, path: &syn::Path) -> Checked<Record> {
        self.struct_at(path)?.ok_or_else(|| {
            let name = segments(path).join("::");
            let help = match closest(&name, self.items.structs.keys().map(String::as_str)) {
                Some(other) => format!("there is one called `{other}`"),
                None => "declare it inside `tir!`, or import it from another with `use`".into(),
            };
            refuse(path, format!("there is no struct `{name}` here")).help(help)
        })
    }

    /// `Point { x, y: 0.0, ..base }`.
    pub(super) fn struct_literal(&mut self, literal: &syn::ExprStruct) -> Checked<Value> {
        let record = self.expect_struct_at(&literal.path)?;
        let shape = self.struct_shape(&record, &literal.path)?;
        let written = literal.fields.iter().map(|field| &field.expr);
        let rest = literal.rest.as_deref();
        let mut given = self.values(written.chain(rest.filter(|it| !is_default(it))))?;
        if let Some(at) = rest.filter(|it| is_default(it)) {
            let value = self.default_value(&shape, at)?;
            given.push(Operand { value, at });
        }
        let mut fields = vec![None; record.syntax.fields.len()];
        let base = literal.rest.as_ref().and_then(|_| given.pop());
        for (field, operand) in literal.fields.iter().zip(given) {
            let slot = &mut fields[record.position(&field.member)?];
            if slot.replace(operand).is_some() {
                let message = format!("`{}` is given twice", member_name(&field.member));
                return advise(&field.member, message, "remove one of them");
            }
        }
        if let Some(Operand { value, at }) = base {
            let base = self.conformed(value, &shape, at)?;
            for (slot, value) in fields.iter_mut().zip(base.parts().iter().cloned()) {
                match slot {
                    Some(_) => self.discard(value, at)?,
                    None => *slot = Some(Operand { value, at }),
                }
            }
        }
        if let Some(at) = fields.iter().position(Option::is_none) {
            let (name, field) = (record.name(), &record.field_names()[at]);
            return advise(
                &literal.path,
                format!("this `{name}` lacks the field `{field}`"),
                format!("add `{field}: …`, or take the rest from another with `..other`"),
            );
        }
        self.assembled(&shape, fields.into_iter().flatten())
    }

    /// `Metres(1.0)`.
    pub(super) fn tuple_struct(
        &mut self,
        record: &Record,
        args: Vec<Operand>,
        at: At,
    ) -> Checked<Value> {
        let (name, fields) = (record.name(), &record.syntax.fields);
        if matches!(fields, syn::Fields::Named(_)) {
            let fields = record.field_names().join(", ");
            let help = format!("write `{name} {{ {fields} }}`");
            return advise(at, format!("the fields of `{name}` have names"), help);
        }
        if args.len() != fields.len() {
            let (has, given) = (counted(fields.len(), "field", "fields"), args.len());
            let message = format!("`{name}` has {has}, but is given {given}");
            return Err(refuse(at, message));
        }
        let shape = self.struct_shape(record, at)?;
        self.assembled(&shape, args)
    }

    fn assembled<'e>(
        &mut self,
        shape: &Shape,
        fields: impl IntoIterator<Item = Operand<'e>>,
    ) -> Checked<Value> {
        let fields = fields.into_iter().zip(shape.fields());
        let fields = fields.map(|(field, (_, own))| self.conformed(field.value, own, field.at));
        Ok(shape.holding(fields.collect::<Checked<_>>()?))
    }

    /// Evaluates `exprs` from left to right, where an array is taken by value.
    pub(super) fn values<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e syn::Expr>,
    ) -> Checked<Vec<Operand<'e>>> {
        let mut operands = self.operands(exprs)?;
        for Operand { value, at } in &mut operands {
            if value.is_composite() {
                *value = self.read(value.clone(), *at)?;
            }
        }
        Ok(operands)
    }

    pub(super) fn field(&mut self, field: &syn::ExprField) -> Checked<Value> {
        let base = self.eval(&field.base)?;
        let base = self.opened(base, &field.base)?;
        let base = self.forced_items(base);
        match (&base, &field.member) {
            (Value::Struct(record, _), member @ syn::Member::Named(name))
                if record.position(member).is_err()
                    && !self.methods_of(record, &name_of(name)).is_empty() =>
            {
                let message = format!("`{name}` is a method of `{}`, not a field", record.name());
                advise(name, message, format!("write `.{name}()`"))
            }
            (Value::Struct(record, fields), member) => Ok(fields[record.position(member)?].clone()),
            (Value::Tuple(items), syn::Member::Unnamed(at))
                if let Some(item) = items.get(at.index as usize) =>
            {
                Ok(item.clone())
            }
            _ if self.comes_from_outside(&field.base) => advise(
                field,
                "a constant or a table from outside the macro holds only numbers",
                "declare it inside `tir!`, with its struct if it has one",
            ),
            _ => {
                let message = format!("{} has no such field", base.description());
                let error = refuse(&field.member, message);
                Err(match base.as_view().filter(|it| it.rank() > 0) {
                    Some(view) => error.help(format!("index one element: `{}`", view.example())),
                    None => error,
                })
            }
        }
    }

    /// A tuple or a struct whose numbers have all been evaluated, where that may fail.
    pub(super) fn forced_items(&mut self, value: Value) -> Value {
        match value {
            Value::Scalar(typed) => typed.with(self.forced(&typed.expr)).into(),
            other => other.map_parts(|part| self.forced_items(part)),
        }
    }
}
