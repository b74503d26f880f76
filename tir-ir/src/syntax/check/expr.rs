//! The kinds of expression.

use syn::Expr as Syntax;

use super::path::is_outer_constant;
use super::sequence::Sequence;
use super::signature::identifiers;
use super::types::bare_type;
use super::value::{Callable, within_lets};
use super::{At, Checked, Checker, Diagnostic, Ty, Value, View, address, advise, attributes, bare};
use crate::ir::{Range, Scalar, Scope, StmtKind, Var, nest};
use crate::{error, limits};

impl Checker<'_, '_> {
    pub(super) fn eval(&mut self, expr: &Syntax) -> Checked<Value> {
        let outer = self.span;
        self.span = super::lines::anchor(expr).or(outer);
        let value = self.nested(expr, |this| this.eval_kind(expr));
        self.span = outer;
        value
    }

    /// Takes one step further into the syntax, within the limits.
    pub(super) fn nested<T>(
        &mut self,
        at: At,
        step: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let (depth, size) = (limits::EXPRESSION_DEPTH, limits::CODE_NODES);
        if self.depth > depth + limits::NESTING {
            let error = error!(Limit, "this expression is deeper than the limit of {depth}");
            return Err(Diagnostic::new(at, error).help("split it up with `let`, or use a loop"));
        }
        if self.steps > size {
            let error = error!(
                Limit,
                "with its closures expanded, the function has more than the limit of {size} parts"
            );
            return Err(Diagnostic::new(at, error));
        }
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let result = crate::stack::with_stack(|| step(self));
        self.depth -= 1;
        result
    }

    fn eval_kind(&mut self, expr: &Syntax) -> Checked<Value> {
        if !matches!(expr, Syntax::ForLoop(_) | Syntax::Block(_)) {
            attributes::allow(leading_attributes(expr), &[], "this statement")?;
        }
        match expr {
            Syntax::Paren(_) | Syntax::Group(_) => self.eval_kind(bare(expr)),
            Syntax::Lit(literal) => self.literal(&literal.lit, false, None).map(Into::into),
            Syntax::Path(path) if super::option::is_variant(&path.path, "None") => {
                Ok(self.none(path))
            }
            Syntax::Path(path) if let Some(order) = super::ordering::variant(&path.path) => {
                Ok(order.into())
            }
            Syntax::Path(path) if path.qself.is_none() && self.names_function(&path.path) => {
                Ok(self.callable(expr))
            }
            Syntax::Path(path) => self.qualified_path(path),
            Syntax::Closure(_) => Ok(self.callable(expr)),
            Syntax::Unary(unary) => self.unary(unary),
            Syntax::Binary(binary) => self.binary(binary),
            Syntax::Assign(assign) => self.assign(assign).map(|()| Value::UNIT),
            Syntax::Cast(cast) => self.cast(cast),
            Syntax::Index(index) => self.index(index, false),
            Syntax::Reference(reference) => self.borrow(reference),
            Syntax::Field(field) => self.field(field),
            Syntax::Tuple(tuple) => Ok(Value::Tuple(
                self.values(&tuple.elems)?
                    .into_iter()
                    .map(|item| item.value)
                    .collect(),
            )),
            Syntax::Array(_) | Syntax::Repeat(_) => self.array(expr).map(Value::Owned),
            Syntax::Range(range) => self.range_sequence(range),
            Syntax::Call(call) => self.call(call),
            Syntax::MethodCall(call) => self.method_call(call),
            Syntax::Macro(call) => self.macro_call(&call.mac),
            Syntax::Block(block)
                if block.label.is_some() || attributes::find(&block.attrs, "block").is_some() =>
            {
                self.named_block(block)
            }
            Syntax::Block(block) => {
                attributes::allow(&block.attrs, &["block"], "plain braces")?;
                self.braces(&block.block)
            }
            Syntax::If(branch) => self.if_else(branch),
            Syntax::Match(choice) => self.match_arms(choice),
            Syntax::ForLoop(repeat) => self.with_ping_pong(expr, &repeat.body, |this| {
                this.for_loop(repeat).map(|()| Value::UNIT)
            }),
            Syntax::While(repeat) => self.with_ping_pong(expr, &repeat.body, |this| {
                this.while_loop(repeat.label.as_ref(), Some(&repeat.cond), &repeat.body)
            }),
            Syntax::Loop(repeat) => self.with_ping_pong(expr, &repeat.body, |this| {
                this.while_loop(repeat.label.as_ref(), None, &repeat.body)
            }),
            Syntax::Break(jump) if let Some(value) = &jump.expr => {
                self.break_with(jump.label.as_ref(), value, expr)
            }
            Syntax::Break(jump) => self.jump(jump.label.as_ref(), true, expr),
            Syntax::Continue(jump) => self.jump(jump.label.as_ref(), false, expr),
            Syntax::Return(exit) => {
                let value = exit
                    .expr
                    .as_ref()
                    .map_or(Ok(Value::UNIT), |value| self.eval(value))?;
                self.leave(value, exit.expr.as_deref().unwrap_or(expr))
            }
            Syntax::Let(_) => advise(
                expr,
                "a `let` cannot stand here",
                "put it directly after `if` or `while`, joined to other conditions by `&&`",
            ),
            Syntax::Try(question) => self.question_mark(question),
            Syntax::Struct(literal) => self.struct_literal(literal),
            Syntax::Unsafe(_) => advise(
                expr,
                "kernels have no `unsafe`",
                "remove it: every access is proved or checked",
            ),
            _ => advise(
                expr,
                "kernels do not have this kind of expression",
                "compute it in Rust, and pass the result as a parameter",
            ),
        }
    }

    fn callable(&mut self, expr: &Syntax) -> Value {
        let syntax = self.memo.callables.entry(address(expr)).or_insert_with(|| {
            let mut copy = expr.clone();
            if let Syntax::Closure(closure) = &mut copy {
                super::returns::simplify_returns(&mut closure.body);
            }
            copy.into()
        });
        let syntax = syntax.clone();
        let mut copies = Vec::new();
        if let Syntax::Closure(closure) = expr
            && closure.capture.is_some()
        {
            let mut names = Vec::from_iter(identifiers([&closure.body]));
            names.sort();
            for name in names {
                let variable = self.scope.get(&name).cloned();
                let variable = variable.map(|it| self.resolved(it.clone(), expr).unwrap_or(it));
                copies.extend(variable.map(|variable| (name, self.copy_of(variable))));
            }
        }
        Value::Callable(Callable {
            syntax,
            site: self.site(),
            copies: copies.into(),
            promises: Vec::new(),
            is_placeholder: false,
        })
    }

    /// What a `move` closure takes of a variable: a copy of any numbers and arrays that may change.
    fn copy_of(&mut self, variable: Value) -> Value {
        match variable {
            _ if variable.is_compound() || matches!(variable, Value::Optional(_)) => {
                variable.map_parts(|part| self.copy_of(part))
            }
            Value::Place(view)
                if view.read_only.is_none() && view.elements.is_some() && view.is_array =>
            {
                Value::Place(self.copy_of_array(&view))
            }
            Value::Place(view)
                if view.read_only.is_none()
                    && view.buffer.scope == Scope::Local
                    && !self.may_be_unset(&view) =>
            {
                let copy = view.buffer.with(|_| {});
                let loops: Vec<_> = copy
                    .shape
                    .iter()
                    .map(|dim| (Var::index("i"), Range::up_to(dim)))
                    .collect();
                let at: Vec<_> = loops.iter().map(|(var, _)| var.expr()).collect();
                self.emit(StmtKind::Alloc(copy.clone()));
                self.emit(nest(&loops, copy.store(&at, view.buffer.load(&at))));
                Value::Place(View {
                    buffer: copy,
                    ..view
                })
            }
            other => other,
        }
    }

    /// `{ … }`. One that only defines variables and gives a number stays an expression.
    pub(super) fn braces(&mut self, block: &syn::Block) -> Checked<Value> {
        let (stmts, value) = self.capture(|this| this.body(block))?;
        Ok(self.splice(stmts, value))
    }

    /// The value of `block`, read before its variables go out of scope.
    pub(super) fn body(&mut self, block: &syn::Block) -> Checked<Value> {
        let value = self.statements(&block.stmts)?;
        self.leaving_scope(value, &block.stmts.last())
    }

    pub(super) fn leaving_scope(&mut self, value: Value, at: At) -> Checked<Value> {
        match value {
            Value::Callable(function) => Ok(Value::Callable(self.detached(function))),
            Value::Sequence(items) => {
                let items = Sequence::clone(&items).with_closures(&mut |it| self.detached(it));
                Ok(Value::Sequence(items.into()))
            }
            Value::Place(view) if view.rank() > 0 => Ok(Value::Place(view)),
            _ if value.is_compound() => value.try_map_parts(|part| self.leaving_scope(part, at)),
            value => self.read(value, at),
        }
    }

    /// `function` with all that it names, for use after those names have gone out of scope.
    fn detached(&mut self, function: Callable) -> Callable {
        let mut names = Vec::from_iter(identifiers([&function.syntax]));
        names.sort();
        let seen = self.within(&function.site, |this| {
            let value = |name: String| Some((name.clone(), this.scope.get(&name)?.clone()));
            Ok(Vec::from_iter(names.into_iter().filter_map(value)))
        });
        let mut copies = Vec::new();
        for (name, value) in seen
            .into_iter()
            .flatten()
            .chain(function.copies.iter().cloned())
        {
            copies.push(match value {
                Value::Callable(inner) => (name, Value::Callable(self.detached(inner))),
                Value::Sequence(items) => (
                    name,
                    Value::Sequence(
                        Sequence::clone(&items)
                            .with_closures(&mut |it| self.detached(it))
                            .into(),
                    ),
                ),
                value => (
                    name,
                    self.resolved(value.clone(), &function.syntax)
                        .unwrap_or(value),
                ),
            });
        }
        Callable {
            site: function.site.without_names(),
            copies: copies.into(),
            ..function
        }
    }

    /// Puts captured statements back in front of their `value`.
    pub(super) fn splice(&mut self, stmts: Vec<crate::ir::Stmt>, value: Value) -> Value {
        if let Value::Scalar(typed) = &value
            && let Some(expr) = within_lets(&stmts, &typed.expr)
        {
            return typed.with(expr).into();
        }
        self.out.extend(stmts);
        value
    }

    fn borrow(&mut self, reference: &syn::ExprReference) -> Checked<Value> {
        if reference.mutability.is_some() {
            self.note_written(&reference.expr);
        }
        let value = self.eval(&reference.expr)?;
        let value = super::elements::as_one_place(&value).map_or(value, Value::Place);
        let Some(view) = value.as_view() else {
            return match (reference.mutability, &value) {
                (Some(_), Value::Scalar(_) | Value::Struct(..)) => advise(
                    reference,
                    "this cannot be borrowed as mutable",
                    "declare it with `let mut`",
                ),
                (Some(_), Value::Sequence(items)) => {
                    self.advance(items, reference)?;
                    Ok(super::held::held(items))
                }
                _ => Ok(value),
            };
        };
        if view.rank() == 0 {
            self.check_assigned(view, &reference.expr)?;
        }
        let read_only = match reference.mutability {
            Some(_) => self.check_writable(view, reference).map(|()| None)?,
            None => view.read_only.or(Some("borrow it with `&mut`")),
        };
        Ok(Value::Reference(View {
            read_only,
            ..view.clone()
        }))
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> Checked<Value> {
        if let syn::Type::Infer(infer) = bare_type(&cast.ty) {
            let value = self.scalar(&cast.expr)?;
            return Ok(self.inferred_conversion(&value, infer).into());
        }
        let (ty, to) = (self.written_type(&cast.ty)?, self.number_type(&cast.ty)?);
        if to == Scalar::Bool {
            return advise(
                cast,
                "`as` cannot make a `bool`",
                "compare it, as in `x != 0`",
            );
        }
        if let Some((literal, negated)) = super::literal::signed_literal(&cast.expr)
            && literal.suffix().is_empty()
            && match literal {
                syn::Lit::Int(whole) if whole.base10_parse::<i64>().is_err() && !negated => {
                    to.is_int()
                }
                syn::Lit::Bool(_) => false,
                _ => matches!(to, Scalar::Param(..)),
            }
        {
            return self.literal(literal, negated, Some(ty)).map(Into::into);
        }
        // Only Rust knows the type of a constant that is outside the macro, so it does the conversion.
        let is_generic = super::types::type_name(&cast.ty)
            .is_some_and(|(name, _)| Scalar::from_name(&name).is_none() && !name.ends_with("size"));
        if !(is_generic || matches!(to, Scalar::F16 | Scalar::BF16))
            && is_outer_constant(self, &cast.expr)
        {
            let ty = if ty == Ty::Usize {
                self.length_type()
            } else {
                ty
            };
            return Ok(self.outer_constant(cast, Some(ty)).into());
        }
        let value = self.scalar(&cast.expr)?;
        self.convert(&value, ty, &cast.expr).map(Into::into)
    }

    /// `value` as whatever type its use calls for.
    pub(super) fn inferred_conversion<T>(
        &mut self,
        value: &super::Typed,
        node: &T,
    ) -> super::Typed {
        let ty = self.unknown(node, super::Class::Number);
        super::Typed::new(value.expr.cast(self.scalar_of(ty)), ty)
    }
}

/// The attributes on an expression. Those on a statement belong to its leftmost part.
pub(super) fn leading_attributes(expr: &Syntax) -> &[syn::Attribute] {
    macro_rules! attributes_of {
        ($($kind:ident)+) => {
            match expr {
                $(Syntax::$kind(inner) => &inner.attrs,)+
                _ => &[],
            }
        };
    }
    attributes_of!(Assign Binary Block Break Call Continue Field ForLoop If Index Loop Macro Match MethodCall Paren Path Return Unary While)
}
