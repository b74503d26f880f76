//! The bodies of plain Python functions that kernels call. They only name values, choose, and return one.

use ruff_python_ast as ast;

use super::eval::binary;
use super::file::bodies;
use super::value::Value;
use super::{Locate, Reader, Result, python, refuse};
use crate::stack::with_stack;

/// Deeper calls are likely a recursion in code that is not about kernels, which must not use up the file's budget.
const CALL_DEPTH: usize = 12;

impl Reader<'_> {
    pub(super) fn python_call(&mut self, body: &[ast::Stmt]) -> Result<Value> {
        if self.depth > CALL_DEPTH {
            return refuse!("Python functions call one another more than {CALL_DEPTH} deep");
        }
        Ok(self.python_body(body)?.unwrap_or(Value::None))
    }

    /// What `body` returns, if it does.
    fn python_body(&mut self, body: &[ast::Stmt]) -> Result<Option<Value>> {
        for node in body {
            self.spend(1)?;
            if let Some(result) = with_stack(|| self.python_statement(node)).at(node)? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    fn python_statement(&mut self, node: &ast::Stmt) -> Result<Option<Value>> {
        use ast::Stmt as Py;
        match node {
            Py::Pass(_) => {}
            Py::Expr(statement) if statement.value.is_string_literal_expr() => {}
            Py::Import(_) | Py::ImportFrom(_) => self.import(node),
            Py::Assign(assign) if let [target] = &assign.targets[..] => {
                let value = self.eval(&assign.value)?;
                self.name_value(target, value)?;
            }
            Py::AnnAssign(assign) if let Some(value) = &assign.value => {
                let value = self.eval(value)?;
                self.name_value(&assign.target, value)?;
            }
            Py::AugAssign(update) => match self.eval(&update.target)? {
                Value::List(_) => {
                    return refuse!("a function that changes a list is not supported");
                }
                old => {
                    let new = binary(update.op, &old, &self.eval(&update.value)?)?;
                    self.name_value(&update.target, new)?;
                }
            },
            Py::Assert(check) if self.decide(&check.test)? => {}
            Py::Assert(_) | Py::Raise(_) => {
                return refuse!("the function stops at `{}`", self.first_line(node));
            }
            Py::If(branch) => {
                for (test, body) in super::file::tests(branch).zip(bodies(node)) {
                    if test.map_or(Ok(true), |test| self.decide(test))? {
                        return self.python_body(body);
                    }
                }
            }
            // Outside a kernel, a loop is likely a long computation that no kernel needs.
            Py::For(repeat) if repeat.orelse.is_empty() && self.function.is_open() => {
                let items = match self.eval(&repeat.iter)? {
                    Value::List(items) => items,
                    other => return other.expected("a list").at(&*repeat.iter),
                };
                for item in items {
                    self.name_value(&repeat.target, item)?;
                    if let Some(result) = self.python_body(&repeat.body)? {
                        return Ok(Some(result));
                    }
                }
            }
            Py::Return(result) => {
                let value = result.value.as_ref().map(|node| self.eval(node));
                return value.unwrap_or(Ok(Value::None)).map(Some);
            }
            _ => {
                return refuse!(
                    "the statement `{}` is not supported in a Python function", self.first_line(node);
                    "mark the function `@T.inline` if it adds statements to the kernel"
                );
            }
        }
        Ok(None)
    }

    fn decide(&mut self, test: &ast::Expr) -> Result<bool> {
        match python::truth(&self.eval(test)?) {
            Some(holds) => Ok(holds),
            None => refuse!(
                "Python cannot decide this condition";
                "write `T.if_then_else`, or mark the function `@T.inline`"
            )
            .at(test),
        }
    }

    fn name_value(&mut self, target: &ast::Expr, value: Value) -> Result<()> {
        if target.is_subscript_expr() {
            return refuse!(
                "a Python function cannot assign to `{}`", self.first_line(target);
                "mark the function `@T.inline` if it adds statements to the kernel"
            );
        }
        self.destructure(target, value, &mut |reader, name, value| match value {
            Value::Fresh(..) | Value::NewBuffer(_) if reader.function.is_open() => {
                reader.assign_new(name, value)
            }
            value => {
                reader.bind(name, super::file::named(name, value));
                Ok(())
            }
        })
    }
}
