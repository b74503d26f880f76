//! Lists of statements, and assertions.

use super::expr::leading_attributes;
use super::{At, Checked, Checker, Operand, Value, advise, bare, name_of, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Callee, Expr, ExprKind, Scalar, Stmt, StmtKind};
use crate::limits::FAULT_VALUES;
use crate::syntax::rules::assertion_message;
use crate::syntax::source::is_disabled;

impl Checker<'_, '_> {
    /// Emits `stmts` into the current scope, and gives the value of the last.
    pub(super) fn statements(&mut self, stmts: &[syn::Stmt]) -> Checked<Value> {
        let is_enabled = |stmt: &&syn::Stmt| !is_disabled(attributes(stmt));
        let stmts = Vec::from_iter(stmts.iter().filter(is_enabled));
        // As in Rust, a function may be called above the place where it is written.
        let items = || {
            stmts.iter().filter_map(|stmt| match stmt {
                syn::Stmt::Item(item) => Some(item),
                _ => None,
            })
        };
        if items().any(|item| matches!(item, syn::Item::Fn(_))) {
            items().try_for_each(|item| self.item(item).map(drop))?;
            for item in items() {
                if let syn::Item::Fn(function) = item {
                    self.local_function(function)?;
                }
            }
        }
        self.enabled_statements(&stmts)
    }

    fn enabled_statements(&mut self, stmts: &[&syn::Stmt]) -> Checked<Value> {
        let mut never_ends = false;
        for (at, stmt) in stmts.iter().enumerate() {
            self.span = super::lines::anchor_of_statement(stmt).or(self.span);
            if self.depends_on_arrangement(stmt) {
                return self.in_each_arrangement(stmt, &|this| {
                    let value = this.enabled_statements(&stmts[at..])?;
                    this.leaving_scope(value, &stmts.last())
                });
            }
            if let Some(value) = self.in_each_branch(stmt, &stmts[at + 1..])? {
                return Ok(if never_ends { Value::Never } else { value });
            }
            let (value, has_semicolon) = match stmt {
                syn::Stmt::Local(local) => (self.local(local), true),
                syn::Stmt::Item(item) => (self.item(item), true),
                syn::Stmt::Macro(call) => (self.macro_call(&call.mac), true),
                syn::Stmt::Expr(expr, semicolon) => (self.eval(expr), semicolon.is_some()),
            };
            let value = value.inspect_err(|_| self.note_choice(stmt))?;
            if at + 1 == stmts.len() && !has_semicolon && !value.is_unit() {
                return Ok(value);
            }
            never_ends |= matches!(value, Value::Never);
            self.discard(value, stmt)?;
        }
        Ok(if never_ends {
            Value::Never
        } else {
            Value::UNIT
        })
    }

    /// Emits the statements of a loop's or a block's body, which has no value.
    pub(super) fn unit_body(&mut self, block: &syn::Block) -> Checked<Value> {
        match self.statements(&block.stmts)? {
            value if value.is_unit() || matches!(value, Value::Never) => Ok(value),
            value => advise(
                block.stmts.last(),
                format!("this is {}, which nothing uses", value.description()),
                "assign it to something, or end it with `;`",
            ),
        }
    }

    fn item(&mut self, item: &syn::Item) -> Checked<Value> {
        if let syn::Item::Use(import) = item {
            let root = syn::Path {
                leading_colon: None,
                segments: Default::default(),
            };
            return self.local_use(&import.tree, &root).map(|()| Value::UNIT);
        }
        if let syn::Item::Fn(_) = item {
            return Ok(Value::UNIT);
        }
        let syn::Item::Const(constant) = item else {
            let help = "put a struct beside the kernel, and anything else outside `tir!`";
            return advise(
                item,
                "only constants and functions can be declared inside a kernel",
                help,
            );
        };
        let value = self.constant(constant)?;
        self.scope.define(name_of(&constant.ident), value);
        Ok(Value::UNIT)
    }

    /// Keeps the effects and the failures of a value that nothing uses.
    pub(super) fn discard(&mut self, value: Value, at: At) -> Checked<()> {
        match value {
            Value::Scalar(typed) => match typed.expr.kind() {
                call @ ExprKind::Call(crate::ir::Call {
                    callee: Callee::Func(_),
                    ..
                }) => {
                    self.emit(StmtKind::Eval(Expr::new(call.clone(), Scalar::Void)));
                }
                _ if typed.expr.has_call() => self.emit(StmtKind::Eval(typed.expr)),
                _ if super::binding::divides_by_data(&typed.expr) || self.may_fail(&typed.expr) => {
                    _ = self.define("unused", &typed.expr)
                }
                _ => {}
            },
            Value::Place(view) | Value::Reference(view) if view.is_record() => {
                self.discard(view.contents(), at)?
            }
            Value::Place(view) | Value::Reference(view) if view.rank() == 0 => {
                self.discard(view.buffer.load(view.indices()).into(), at)?
            }
            Value::Tuple(items) | Value::Struct(_, items) => items
                .into_iter()
                .try_for_each(|item| self.discard(item, at))?,
            Value::Sequence(_) => {
                return advise(
                    at,
                    "this iterator is never run",
                    "use a `for` loop, or reduce it",
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Checked<Value> {
        let full_name = call
            .path
            .segments
            .last()
            .map(|last| name_of(&last.ident))
            .unwrap_or_default();
        let name = full_name.trim_start_matches("debug_");
        let operands = match name {
            "panic" | "unreachable" => 0,
            "assert" => 1,
            "assert_eq" | "assert_ne" => 2,
            "vec" => return self.vec_macro(call),
            "matches" => return self.matches(call),
            _ => {
                let help = "the macros are `assert!`, `assert_eq!`, `assert_ne!`, `panic!`, `unreachable!`, `matches!` and `vec!`";
                return advise(
                    &call.path,
                    format!("`{full_name}!` cannot be used in a kernel"),
                    help,
                );
            }
        };
        let args = self.arguments_in(&call.tokens)?;
        let (operands, format) = args
            .split_at_checked(operands)
            .ok_or_else(|| refuse(call, format!("`{full_name}!` lacks an argument")))?;
        let cond = match operands {
            [] => false.into(),
            [condition] => self.condition(condition)?,
            _ => {
                let sides = self.operands(operands)?;
                match (name == "assert_eq", sides[0].value.is_composite()) {
                    (true, _) => self.equal(&sides[0], &sides[1], &call.path)?,
                    (false, true) => !self.equal(&sides[0], &sides[1], &call.path)?,
                    (false, false) => self.apply(BinaryOp::Ne, &sides[0], &sides[1])?.expr,
                }
            }
        };
        let (message, values) = match format.split_first() {
            Some((text, values)) => self.message(text, values)?,
            None if operands.is_empty() => (format!("the kernel reached `{name}!`"), Vec::new()),
            None => (assertion_message(&cond), Vec::new()),
        };
        self.emit(Stmt::assert(cond, message, values));
        Ok(if operands.is_empty() {
            Value::Never
        } else {
            Value::UNIT
        })
    }

    /// A format string with each placeholder as `{}`, and the integers that fill them.
    fn message(&mut self, format: &syn::Expr, args: &[syn::Expr]) -> Checked<(String, Vec<Expr>)> {
        let syn::Expr::Lit(syn::ExprLit {
            lit: syn::Lit::Str(text),
            ..
        }) = bare(format)
        else {
            return Err(refuse(format, "expected a format string"));
        };
        let (text, mut args) = (text.value(), args.iter());
        let (mut message, mut values, mut rest) = (String::new(), Vec::new(), text.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            let (before, from) = rest.split_at(at);
            message += before;
            if from.starts_with("{{") || from.starts_with("}}") {
                message += &from[..1];
                rest = &from[2..];
                continue;
            }
            let inside = from
                .strip_prefix('{')
                .and_then(|inside| inside.split_once('}'));
            let (placeholder, after) = inside.ok_or_else(|| {
                refuse(format, "a brace here has no partner").help("write `{{` or `}}`")
            })?;
            let value = match placeholder.split(':').next().unwrap_or_default() {
                "" => args
                    .next()
                    .map(|arg| self.pure(arg, |this| this.integer(arg, "a message"))),
                name => self
                    .scope
                    .get(name)
                    .cloned()
                    .map(|value| self.integer_in(&Operand { value, at: format }, "a message")),
            };
            values.push(
                value
                    .unwrap_or_else(|| {
                        Err(refuse(
                            format,
                            format!("there is no value for `{{{placeholder}}}`"),
                        ))
                    })?
                    .expr,
            );
            (message, rest) = (message + "{}", after);
        }
        match args.next() {
            Some(extra) => advise(
                extra,
                "the message does not use this value",
                "add a `{}` for it",
            ),
            None if values.len() > FAULT_VALUES => Err(refuse(
                format,
                format!("a message shows {FAULT_VALUES} values at most"),
            )),
            None => Ok((message + rest, values)),
        }
    }
}

fn attributes(stmt: &syn::Stmt) -> &[syn::Attribute] {
    match stmt {
        syn::Stmt::Local(local) => &local.attrs,
        syn::Stmt::Macro(call) => &call.attrs,
        syn::Stmt::Item(syn::Item::Const(constant)) => &constant.attrs,
        syn::Stmt::Item(syn::Item::Fn(function)) => &function.attrs,
        syn::Stmt::Item(_) => &[],
        syn::Stmt::Expr(expr, _) => {
            let mut leftmost = expr;
            while let syn::Expr::Assign(syn::ExprAssign { left, attrs, .. })
            | syn::Expr::Binary(syn::ExprBinary { left, attrs, .. }) = leftmost
                && attrs.is_empty()
            {
                leftmost = left;
            }
            leading_attributes(leftmost)
        }
    }
}
