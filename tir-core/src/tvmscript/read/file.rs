//! The Python around the kernels. Imports, constants and conditions on them are followed, and the rest is not.

use std::rc::Rc;

use ruff_python_ast as ast;
use ruff_text_size::Ranged;

use super::eval::{binary, imported};
use super::value::{HelperBody, Value};
use super::{Locate, Reader, Refusal, Result, Scope, python, refuse};
use crate::stack::with_stack;
use crate::{ErrorKind, error};

/// The decorator whose path ends in one of `names`.
pub(super) fn decorator<'a>(
    decorators: &'a [ast::Decorator],
    names: &[&str],
) -> Option<&'a ast::Expr> {
    let mut expressions = decorators.iter().map(|decorator| &decorator.expression);
    expressions.find(
        |node| match node.as_call_expr().map_or(*node, |call| &call.func) {
            ast::Expr::Attribute(attribute) => names.contains(&attribute.attr.as_str()),
            ast::Expr::Name(name) => names.contains(&name.id.as_str()),
            _ => false,
        },
    )
}

pub(super) fn as_kernel(node: &ast::Stmt) -> Option<&ast::StmtFunctionDef> {
    let def = node.as_function_def_stmt()?;
    decorator(&def.decorator_list, &["prim_func"]).map(|_| def)
}

fn is_module(class: &ast::StmtClassDef) -> bool {
    decorator(&class.decorator_list, &["ir_module"]).is_some()
}

pub(super) fn has_module(body: &[ast::Stmt]) -> bool {
    body.iter()
        .filter_map(ast::Stmt::as_class_def_stmt)
        .any(is_module)
}

/// The lists of statements directly inside `node`.
pub(super) fn bodies(node: &ast::Stmt) -> Vec<&[ast::Stmt]> {
    match node {
        ast::Stmt::FunctionDef(def) => vec![&def.body],
        ast::Stmt::ClassDef(class) => vec![&class.body],
        ast::Stmt::With(with) => vec![&with.body],
        ast::Stmt::For(repeat) => vec![&repeat.body, &repeat.orelse],
        ast::Stmt::While(repeat) => vec![&repeat.body, &repeat.orelse],
        ast::Stmt::Try(attempt) => {
            let handlers = attempt.handlers.iter().map(|handler| {
                let ast::ExceptHandler::ExceptHandler(handler) = handler;
                &handler.body[..]
            });
            let rest = [&attempt.orelse[..], &attempt.finalbody];
            std::iter::once(&attempt.body[..])
                .chain(handlers)
                .chain(rest)
                .collect()
        }
        ast::Stmt::Match(choice) => choice.cases.iter().map(|case| &case.body[..]).collect(),
        ast::Stmt::If(branch) => {
            let others = branch
                .elif_else_clauses
                .iter()
                .map(|clause| &clause.body[..]);
            std::iter::once(&branch.body[..]).chain(others).collect()
        }
        _ => Vec::new(),
    }
}

/// Calls `visit` on each kernel that is defined in `body`, at any depth.
pub(super) fn for_each_kernel(body: &[ast::Stmt], visit: &mut dyn FnMut(&ast::StmtFunctionDef)) {
    for node in body {
        match as_kernel(node) {
            Some(def) => visit(def),
            None => (bodies(node).into_iter())
                .for_each(|inner| with_stack(|| for_each_kernel(inner, visit))),
        }
    }
}

pub(super) fn has_kernel(body: &[ast::Stmt]) -> bool {
    let mut found = false;
    for_each_kernel(body, &mut |_| found = true);
    found
}

/// The condition of each of an `if`'s [`bodies`]. An `else` has none.
pub(super) fn tests(branch: &ast::StmtIf) -> impl Iterator<Item = Option<&ast::Expr>> {
    let others = branch.elif_else_clauses.iter();
    std::iter::once(Some(&*branch.test)).chain(others.map(|clause| clause.test.as_ref()))
}

/// What `value` is under a name outside the kernels: a new integer variable is a size of each that uses it.
pub(super) fn named(name: &str, value: Value) -> Value {
    match value {
        Value::Fresh(dtype, _) if dtype.scalar.is_int() => Value::Symbol(name.into(), dtype.scalar),
        value => value,
    }
}

/// How a list of statements ends.
pub(super) enum Flow {
    GoesOn,
    Returns,
    Raises(Refusal),
}

fn unknown(node: impl Ranged, name: &str) -> Value {
    let error = error!(
        Syntax,
        "the value of `{name}` is known only by running the file"
    );
    Value::Unknown(Rc::new(Refusal {
        error: error.with_help(format!(
            "assign it a constant, once, or supply it with `--define {name}=VALUE`"
        )),
        place: Some(node.range()),
    }))
}

impl Reader<'_> {
    pub(super) fn host_body(&mut self, body: &[ast::Stmt]) -> Result<Flow> {
        for (at, node) in body.iter().enumerate() {
            let flow = with_stack(|| self.host_statement(node)).at(node)?;
            match &flow {
                Flow::GoesOn => continue,
                Flow::Returns => self.leave_unreached(&body[at + 1..]),
                Flow::Raises(reason) => self.pass_over_all(&body[at + 1..], reason),
            }
            return Ok(flow);
        }
        Ok(Flow::GoesOn)
    }

    fn host_statement(&mut self, node: &ast::Stmt) -> Result<Flow> {
        match node {
            ast::Stmt::If(branch) => return self.host_branch(node, branch),
            ast::Stmt::Return(_) if self.is_in_factory => return Ok(Flow::Returns),
            ast::Stmt::Raise(_) if self.is_in_factory => return Ok(self.rejection(node)),
            ast::Stmt::Assert(check) if self.is_in_factory => {
                if python::truth(&self.host_condition(&check.test)?) == Some(false) {
                    return Ok(self.rejection(node));
                }
            }
            ast::Stmt::Import(_) | ast::Stmt::ImportFrom(_) => self.import(node),
            ast::Stmt::Assign(assign) => {
                let value = self.eval(&assign.value);
                for target in &assign.targets {
                    self.host_assign(target, value.clone())?;
                }
            }
            ast::Stmt::AnnAssign(ast::StmtAnnAssign {
                target,
                value: Some(value),
                ..
            }) => {
                let value = self.eval(value);
                self.host_assign(target, value)?;
            }
            ast::Stmt::AugAssign(update) => {
                let operands = self
                    .eval(&update.target)
                    .and_then(|old| Ok((old, self.eval(&update.value)?)));
                let value = operands.and_then(|(old, by)| binary(update.op, &old, &by));
                self.host_assign(&update.target, value)?;
            }
            ast::Stmt::Expr(statement) => {
                // A call such as `shape.append(4)`.
                if let Some(call) = statement.value.as_call_expr() {
                    self.forget_container(&call.func);
                }
            }
            ast::Stmt::FunctionDef(def) if as_kernel(node).is_some() => self.host_kernel(def)?,
            ast::Stmt::FunctionDef(def) => self.host_function(def)?,
            ast::Stmt::ClassDef(class) => self.class(class)?,
            _ => {
                for body in bodies(node) {
                    self.uncertain_body(node, body, None)?;
                }
            }
        }
        Ok(Flow::GoesOn)
    }

    /// The value of `test`, which may be unknown.
    fn host_condition(&mut self, test: &ast::Expr) -> Result<Value> {
        match self.eval(test) {
            Err(refusal) if refusal.error.kind() == ErrorKind::Limit => Err(refusal),
            value => Ok(value.unwrap_or_else(|refusal| Value::Unknown(Rc::new(refusal)))),
        }
    }

    /// Follows the branch that Python would. From the first test that is not known, every branch may run.
    fn host_branch(&mut self, node: &ast::Stmt, branch: &ast::StmtIf) -> Result<Flow> {
        let (mut flow, mut undecided, mut is_taken) = (Flow::GoesOn, None, false);
        for (test, body) in tests(branch).zip(bodies(node)) {
            let test = match test {
                Some(test) if !is_taken => self.host_condition(test)?,
                _ => Value::Bool(!is_taken),
            };
            let holds = python::truth(&test);
            undecided = undecided.or(holds.is_none().then_some(test));
            is_taken |= holds == Some(true);
            match &undecided {
                _ if holds == Some(false) => self.leave_unreached(body),
                None => flow = self.host_body(body)?,
                // What would decide the test is the best advice for all that depends on it.
                Some(cause @ Value::Unknown(reason)) if reason.error.help().is_some() => {
                    self.uncertain_body(node, body, Some(cause))?
                }
                Some(_) => self.uncertain_body(node, body, None)?,
            }
        }
        Ok(flow)
    }

    pub(super) fn import(&mut self, node: &ast::Stmt) {
        let (module, aliases) = match node {
            ast::Stmt::Import(import) => (None, &import.names),
            ast::Stmt::ImportFrom(import) => (import.module.as_ref(), &import.names),
            _ => return,
        };
        for ast::Alias { name, asname, .. } in aliases {
            let path = match (module, asname) {
                (Some(module), _) => match imported(module) {
                    Value::Path(module) => format!("{module}.{name}"),
                    _ => continue,
                },
                (None, Some(_)) => name.to_string(),
                (None, None) => name.split('.').next().unwrap_or_default().into(),
            };
            let local = asname
                .as_ref()
                .map_or(module.map_or(&*path, |_| name), |alias| alias);
            self.bind(local, imported(&path));
        }
    }

    fn host_assign(&mut self, target: &ast::Expr, value: Result<Value>) -> Result<()> {
        let outcome = value.and_then(|value| {
            self.destructure(target, value, &mut |reader, name, value| {
                reader.bind(name, named(name, value));
                Ok(())
            })
        });
        match outcome.at(target) {
            Err(refusal) if refusal.error.kind() == ErrorKind::Limit => return Err(refusal),
            Err(refusal) => self.forget(target, &Value::Unknown(Rc::new(refusal))),
            Ok(()) => {}
        }
        Ok(())
    }

    fn forget(&mut self, target: &ast::Expr, reason: &Value) {
        match target {
            ast::Expr::Name(name) => self.bind(&name.id, reason.clone()),
            ast::Expr::Starred(starred) => self.forget(&starred.value, reason),
            ast::Expr::Tuple(ast::ExprTuple { elts, .. })
            | ast::Expr::List(ast::ExprList { elts, .. }) => {
                elts.iter().for_each(|item| self.forget(item, reason));
            }
            _ => self.forget_container(target),
        }
    }

    /// Forgets the list, dictionary or class that a statement may have changed through `node`.
    fn forget_container(&mut self, node: &ast::Expr) {
        let mut root = node;
        while let ast::Expr::Attribute(ast::ExprAttribute { value, .. })
        | ast::Expr::Subscript(ast::ExprSubscript { value, .. }) = root
        {
            root = value;
        }
        if let ast::Expr::Name(name) = root
            && let Some(Value::List(_) | Value::Dict(_)) = self.lookup(&name.id)
        {
            self.bind(&name.id, unknown(node, &name.id));
        }
    }

    /// A body that may run once, never or many times. What it assigns is unknown afterwards.
    fn uncertain_body(
        &mut self,
        node: &ast::Stmt,
        body: &[ast::Stmt],
        cause: Option<&Value>,
    ) -> Result<()> {
        for (name, value) in self.collect_scope(|reader| {
            if let ast::Stmt::For(repeat) = node {
                let variable = unknown(&*repeat.target, reader.first_line(&*repeat.target));
                reader.forget(&repeat.target, &variable);
            }
            reader.host_body(body).map(drop)
        })? {
            let is_definition =
                matches!(value, Value::Path(_) | Value::Kernel(_) | Value::Class(_));
            self.bind(
                &name,
                if is_definition {
                    value
                } else {
                    cause.cloned().unwrap_or_else(|| unknown(node, &name))
                },
            );
        }
        Ok(())
    }

    /// The names that `read` binds.
    fn collect_scope(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<Scope> {
        self.scoped(|reader| {
            read(reader)?;
            Ok(reader
                .scopes
                .last_mut()
                .map(std::mem::take)
                .unwrap_or_default())
        })
    }

    /// A macro or a helper, which kernels may call, or else a function that may define some.
    pub(super) fn host_function(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        if let Some(reason) = self.foreign_function(def) {
            self.pass_over(def.name.to_string(), &reason);
            self.bind(&def.name, Value::Unknown(Rc::new(reason)));
            return Ok(());
        }
        let is_docstring = |node: &ast::Stmt| {
            node.as_expr_stmt()
                .is_some_and(|node| node.value.is_string_literal_expr())
        };
        let body = &def.body[usize::from(def.body.first().is_some_and(is_docstring))..];
        let value = match body {
            _ if decorator(&def.decorator_list, &["macro", "inline"]).is_some() => self.helper(
                Some(&def.parameters),
                HelperBody::Statements(body.to_vec()),
                def,
            ),
            [
                ast::Stmt::Return(ast::StmtReturn {
                    value: Some(result),
                    ..
                }),
            ] => self.helper(Some(&def.parameters), HelperBody::Expr(result.clone()), def),
            _ if self.function.is_open() => {
                refuse!("a function inside a kernel must be marked `@T.inline`")
            }
            _ => {
                self.factory(def)?;
                // Only running the file shows what a decorator makes of a function.
                match def.decorator_list.is_empty() && !has_kernel(body) {
                    true => self.helper(
                        Some(&def.parameters),
                        HelperBody::Python(body.to_vec()),
                        def,
                    ),
                    false => Ok(unknown(&def.name, &def.name)),
                }
            }
        };
        let value = value
            .at(&def.name)
            .unwrap_or_else(|refusal| Value::Unknown(Rc::new(refusal)));
        self.bind(&def.name, value);
        Ok(())
    }

    fn class(&mut self, class: &ast::StmtClassDef) -> Result<()> {
        let members = self.collect_scope(|reader| {
            // A module's functions may call one another in any order.
            let kernels = reader.collect_scope(|reader| {
                for def in class.body.iter().filter_map(as_kernel) {
                    // A signature that cannot be read is reported when its kernel's turn comes.
                    if let Err(reason) = reader.declare(def) {
                        reader.bind(&def.name, Value::Unknown(Rc::new(reason)));
                    }
                }
                Ok(())
            })?;
            reader.bind(&class.name, Value::Class(Rc::new(kernels)));
            reader.host_body(&class.body).map(drop)
        })?;
        self.bind(&class.name, Value::Class(Rc::new(members)));
        Ok(())
    }
}
