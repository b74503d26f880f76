//! `let`, and the patterns that always match.

use syn::{Local, Pat};

use super::array::IMMUTABLE;
use super::attributes::{self, LAYOUT, stated_kind};
use super::pattern::is_rest;
use super::shape::Shape;
use super::{At, Checked, Checker, Class, Ty, Value, advise, name_of, refuse};
use crate::ext::*;
use crate::ir::{Expr, Scalar, Var, VarKind};

/// A pattern, and the type that is written after it.
pub(super) fn split_type(pattern: &Pat) -> (&Pat, Option<&syn::Type>) {
    match pattern {
        Pat::Type(typed) => (&typed.pat, Some(&typed.ty)),
        other => (other, None),
    }
}

/// The name that `pattern` gives to the whole of a value.
pub(super) fn pattern_name(pattern: &Pat) -> Option<String> {
    match split_type(pattern).0 {
        Pat::Ident(name) => Some(name_of(&name.ident)),
        _ => None,
    }
}

/// Whether `value` may fail on a divisor from the caller, which it must even if nothing uses it.
pub(super) fn divides_by_data(value: &Expr) -> bool {
    value.any(|node| node.variable_divisor().is_some_and(|by| !by.is_index()))
}

impl Checker<'_, '_> {
    pub(super) fn local(&mut self, local: &Local) -> Checked<Value> {
        let (pattern, ty) = split_type(&local.pat);
        let Some(init) = &local.init else {
            return self.declare(local).map(|()| Value::UNIT);
        };
        if let Some((_, diverge)) = &init.diverge {
            return self.let_else(&local.pat, &init.expr, diverge);
        }
        if let Some(name) = pattern_name(pattern) {
            self.subject = name;
        }
        if self.axes(local, &init.expr)? {
            return Ok(Value::UNIT);
        }
        let value = match self.declared_buffer(&init.expr, &local.attrs)? {
            Some(view) => Value::Owned(view),
            None => self.eval_as(&init.expr, ty)?,
        };
        match (self.read(value, &init.expr)?, pattern) {
            (Value::Never, _) => return Ok(Value::Never),
            (_, Pat::Ident(name)) if name.subpat.is_some() || name.by_ref.is_some() => {
                return advise(
                    name,
                    "kernels have no `@` or `ref` in a `let`",
                    "write a plain name, and borrow with `&`",
                );
            }
            (Value::Scalar(value), Pat::Ident(name))
                if name.mutability.is_none() && !ty.is_some_and(|ty| self.is_composite(ty)) =>
            {
                self.immutable(local, &name.ident, value, &init.expr)?
            }
            (Value::Reference(view), Pat::Ident(name)) if self.can_match(&view, &init.expr) => {
                self.match_buffer(local, &name.ident, &view)?
            }
            (value, _) => {
                let known = if matches!(value, Value::Owned(_)) {
                    [LAYOUT, &["statement"]].concat()
                } else {
                    Vec::new()
                };
                attributes::allow(&local.attrs, &known, "this `let`")?;
                ty.map(|ty| self.ascribe(&value, ty, &init.expr))
                    .transpose()?;
                self.bind(pattern, self.restated(value, ty), &init.expr)?;
            }
        }
        Ok(Value::UNIT)
    }

    /// `let name: type;`, which is assigned later.
    fn declare(&mut self, local: &Local) -> Checked<()> {
        attributes::allow(&local.attrs, &[], "this `let`")?;
        let (Pat::Ident(name), ty) = split_type(&local.pat) else {
            return advise(
                &local.pat,
                "this pattern needs a value",
                "declare each variable on its own",
            );
        };
        if let Some(ty) =
            ty.filter(|ty| super::types::type_name(ty).is_some_and(|(name, _)| name == "Simd"))
        {
            let dtype = self.value_type(ty)?;
            let variable =
                self.vector_variable(&name_of(&name.ident), dtype.scalar.into(), dtype.lanes);
            self.note_declared(&variable, name.mutability.is_some());
            self.scope
                .define(name_of(&name.ident), Value::Place(variable));
            return Ok(());
        }
        let shape = match ty {
            Some(ty) if self.is_composite(ty) => self.written_shape(ty)?,
            Some(ty) => Shape::Number(self.written_type(ty)?),
            None => Shape::Number(self.unknown(name, Class::Element)),
        };
        let variables = self.locals(&name_of(&name.ident), &shape);
        let leaves = variables.leaves().into_iter().filter_map(Value::as_view);
        for variable in leaves.filter(|it| it.rank() == 0) {
            self.note_declared(variable, name.mutability.is_some());
        }
        self.scope.define(name_of(&name.ident), variables);
        Ok(())
    }

    /// `let name = value;`, which is a `Let` of the IR.
    fn immutable(
        &mut self,
        local: &Local,
        name: &syn::Ident,
        value: super::Typed,
        at: At,
    ) -> Checked<()> {
        attributes::allow(&local.attrs, &["index", "data", "scope"], "a number")?;
        let ty = split_type(&local.pat).1;
        let stated = stated_kind(
            &local.attrs,
            ty.map(|ty| self.pointee(ty)).transpose()?.flatten(),
        )?;
        let dtype = ty.map(|ty| self.value_type(ty)).transpose()?;
        let mut variable = value.clone();
        variable.ty = ty
            .and_then(|ty| self.written_type(ty).ok())
            .unwrap_or(value.ty);
        match (ty, dtype) {
            // Index arithmetic is exact, so it can be held in either type of index.
            (_, Some(dtype)) if stated == Some(VarKind::Index) && value.expr.is_index() => {
                if !value.expr.free_vars().is_empty() {
                    self.settled(value.ty);
                }
                self.memo.types.unify(value.ty, variable.ty);
                variable.ty = ty.map_or(variable.ty, |ty| super::types::stated(ty, dtype.scalar));
            }
            (Some(ty), _) => self.ascribe(&value.clone().into(), ty, at)?,
            _ => {}
        }
        let kind = match stated {
            Some(kind) => kind,
            None if dtype == Some(Scalar::Handle.into()) => VarKind::Data,
            None => self.lets.infer(&value.expr, self.index_type),
        };
        let var = Var::new(name_of(name), dtype.unwrap_or(value.expr.dtype()), kind);
        let (height, expr) = (self.out.len(), self.define_var(var.clone(), &value.expr));
        if self.formula.is_some() && self.index_formulas.contains_key(&var) {
            self.out.truncate(height);
        }
        self.scope.define(name_of(name), variable.with(expr).into());
        Ok(())
    }

    /// Gives names to the parts of `value`.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Value, at: At) -> Checked<()> {
        match (pattern, value) {
            (Pat::Ident(name), value) if name.subpat.is_none() || is_rest(pattern) => {
                self.bind_name(name, value, at)
            }
            (Pat::Wild(_), value) => self.discard(value, at),
            (Pat::Paren(inner), value) => self.bind(&inner.pat, value, at),
            (Pat::Type(typed), value) => {
                self.ascribe(&value, &typed.ty, at)?;
                self.bind(&typed.pat, self.restated(value, Some(&typed.ty)), at)
            }
            (Pat::Reference(inner), Value::Reference(view) | Value::Place(view)) => {
                let value = self.read(Value::Place(view), at)?;
                self.bind(&inner.pat, value, at)
            }
            (Pat::Reference(inner), value) => self.bind(&inner.pat, value, at),
            (_, ref value) if let Some(parts) = self.taken_apart(pattern, value, at)? => parts
                .into_iter()
                .try_for_each(|(pattern, part)| self.bind(pattern, part, at)),
            (_, value) => Err(refuse(
                pattern,
                format!("this pattern does not fit {}", value.description()),
            )
            .help("write a name, `_`, or a tuple, an array or a struct of them")),
        }
    }

    pub(super) fn bind_name(
        &mut self,
        pattern: &syn::PatIdent,
        value: Value,
        at: At,
    ) -> Checked<()> {
        let name = name_of(&pattern.ident);
        if pattern.by_ref.is_some() && pattern.mutability.is_some() {
            return advise(
                pattern,
                "kernels have no `ref mut`",
                "write a plain name, and put `&mut` before the whole value",
            );
        }
        let value = match (value, pattern.mutability) {
            (value @ (Value::Place(_) | Value::Tuple(_) | Value::Optional(_)), Some(_)) => {
                self.read(value, at)?
            }
            (value @ (Value::Place(_) | Value::Struct(..)), _) if value.is_composite() => {
                self.read(value, at)?
            }
            // What is stored later may make it an `i64` or a `usize`.
            (Value::Scalar(size), Some(_)) if size.ty == Ty::Size => {
                let ty = self.memo.types.unknown(
                    super::infer::Owner::Syntax(super::address(pattern), 1),
                    Class::Integer,
                );
                self.memo.types.unify(ty, size.ty);
                super::Typed { ty, ..size }.into()
            }
            (value, _) => value,
        };
        let value = match (value, pattern.mutability) {
            (value @ Value::Owned(_), None) => self.held_as(value, IMMUTABLE),
            (Value::Owned(view), Some(_)) => Value::Place(view),
            (
                value @ (Value::Scalar(_)
                | Value::Tuple(_)
                | Value::Struct(..)
                | Value::Place(_)
                | Value::Optional(_)),
                Some(_),
            ) => {
                if matches!(&value, Value::Scalar(flag) if flag.expr.as_bool() == Some(false)) {
                    self.note_flag(&name);
                }
                let variables = self.variables_taking(&name, &value, at)?;
                self.initialise(&variables, value);
                variables
            }
            (Value::Sequence(items), Some(_)) => self.hold(&pattern.ident, &items)?,
            (Value::Reference(view), Some(keyword)) if view.rank() == 0 => {
                return advise(
                    keyword,
                    "a reference to one element cannot be moved to another",
                    "remove `mut`, or keep a copy or an index instead",
                );
            }
            (Value::Scalar(typed), None)
                if typed.expr.reads_memory()
                    || divides_by_data(&typed.expr)
                    || self.formula.is_none() && self.may_fail(&typed.expr) =>
            {
                typed.with(self.define(&name, &typed.expr)).into()
            }
            (value, _) => {
                let value = self.held_as(value, IMMUTABLE);
                self.evaluated(value)
            }
        };
        let value = match pattern.mutability {
            Some(_) => self.movable(&name, value, at)?,
            None => value,
        };
        self.scope.define(name, value);
        Ok(())
    }

    /// Mutable places in the shape of `like`: a number, or an array, a tuple or a struct of them.
    pub(super) fn variables(&mut self, name: &str, like: &Value, at: At) -> Checked<Value> {
        match like {
            _ if like.is_compound() => {
                like.try_map_named(name, |name, part| self.variables(name, part, at))
            }
            _ if let Some(shape) = Shape::of(like).filter(|_| like.is_composite()) => {
                Ok(self.locals(name, &shape))
            }
            Value::Scalar(typed) if typed.expr.scalar() != Scalar::Handle => Ok(Value::Place(
                self.vector_variable(name, typed.ty, typed.expr.lanes()),
            )),
            Value::Optional(option) => self.option_variables(name, option, at),
            other => Err(refuse(
                at,
                format!("only numbers can vary, and this is {}", other.description()),
            )),
        }
    }

    /// Gives new [`Checker::variables`] the value that they were made for.
    pub(super) fn initialise(&mut self, variables: &Value, value: Value) {
        match (variables, value) {
            (Value::Tuple(places), Value::Tuple(items))
            | (Value::Struct(_, places), Value::Struct(_, items)) => {
                places
                    .iter()
                    .zip(items)
                    .for_each(|(place, item)| self.initialise(place, item));
            }
            (Value::Optional(variables), Value::Optional(option)) => {
                self.initialise_option(variables, *option)
            }
            (Value::Place(place), Value::Scalar(typed)) => {
                self.emit(place.buffer.store(place.indices(), typed.expr));
            }
            (_, Value::Place(from)) if from.is_record() => {
                self.initialise(variables, from.contents())
            }
            (Value::Place(to), Value::Place(from)) if from.rank() == 0 => {
                self.emit((to.buffer).store(to.indices(), from.buffer.load(from.indices())));
            }
            (Value::Place(to), Value::Owned(from)) if to.buffer == from.buffer => {}
            (Value::Place(to), Value::Place(from) | Value::Owned(from)) => {
                self.copy_array(to, &from)
            }
            _ => {}
        }
    }
}
