//! Python functions that define kernels, the values that are supplied for them, and what is passed over.
//!
//! Python reads a kernel inside a function only if that function is called. So one that cannot be read is passed
//! over, where a kernel at the top of the file is an error.

use std::rc::Rc;

use ruff_python_ast as ast;
use ruff_python_parser::parse_expression;
use ruff_text_size::Ranged;
use rustc_hash::FxHashSet;

use super::file::{Flow, decorator, for_each_kernel, has_kernel, named};
use super::kernel::Function;
use super::value::Value;
use super::{Reader, Refusal, Result};
use crate::analysis::called;
use crate::ext::*;
use crate::ir::Expr;
use crate::ir::PrimFunc;
use crate::{Error, ErrorKind, error};

/// A value from outside the file.
pub(super) struct Define {
    pub name: String,
    value: Value,
    pub is_used: bool,
}

fn blaming(node: impl Ranged, error: Error) -> Refusal {
    let place = Some(node.range());
    Refusal { error, place }
}

impl Reader<'_> {
    pub(super) fn take_defines(&mut self, defines: &[(&str, &str)]) -> Result<()> {
        for &(name, text) in defines {
            if self.defines.iter().any(|define| define.name == name) {
                return Err(error!(Argument, "`{name}` is defined twice").into());
            }
            let value = define_value(text.trim()).map_err(|cause| {
                error!(Argument, "cannot define `{name}` as `{text}`: {cause}").with_help(
                    "give a Python constant, such as `64`, `True`, `(2, 3)` or `float16`",
                )
            })?;
            self.defines.push(Define {
                name: name.into(),
                value: named(name, value),
                is_used: false,
            });
        }
        Ok(())
    }

    /// The value that was supplied for `name`.
    pub(super) fn defined(&mut self, name: &str) -> Option<Value> {
        let define = self.defines.iter_mut().find(|define| define.name == name)?;
        define.is_used = true;
        Some(define.value.clone())
    }

    /// Reads the kernels that a function defines, as if it were called with what is supplied, and else its defaults.
    pub(super) fn factory(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        let has_kernel = has_kernel(&def.body);
        let was_in_factory = std::mem::replace(&mut self.is_in_factory, true);
        let outcome = self.scoped(|reader| {
            for parameter in def.parameters.iter() {
                let name = parameter.name();
                let value = (has_kernel.then(|| reader.defined(name)).flatten())
                    .or_else(|| reader.eval(parameter.default()?).ok())
                    .unwrap_or_else(|| missing_argument(def, name));
                reader.bind(name, named(name, value));
            }
            reader.host_body(&def.body)
        });
        self.is_in_factory = was_in_factory;
        outcome.map(drop)
    }

    pub(super) fn host_kernel(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        match self.declare(def).and_then(|()| self.kernel(def)) {
            Err(reason) if self.is_in_factory && reason.error.kind() != ErrorKind::Limit => {
                self.function = Function::default();
                self.pass_over(self.kernel_names[&def.start()].clone(), &reason);
                self.bind(&def.name, Value::Unknown(Rc::new(reason)));
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Why `def` is not read, if it is one of TVM's other kinds of function.
    pub(super) fn foreign_function(&mut self, def: &ast::StmtFunctionDef) -> Option<Refusal> {
        let node = decorator(&def.decorator_list, &["function", "jit", "pyfunc"])?;
        let callee = node.as_call_expr().map_or(node, |call| &call.func);
        let path = match self.eval(callee) {
            Ok(Value::Path(path)) => path.to_string(),
            _ => self.text(callee).into(),
        };
        let is_tvms = ["T.", "R.", "I.", "relax.", "tvm."]
            .iter()
            .any(|start| path.starts_with(start));
        let error = error!(Syntax, "`@{}` is not supported", self.first_line(callee));
        is_tvms.then(|| {
            blaming(
                node,
                error.with_help("only `@T.prim_func` kernels are read"),
            )
        })
    }

    /// What follows a `raise`, or an `assert` that fails.
    pub(super) fn rejection(&self, node: &ast::Stmt) -> Flow {
        let error = error!(Syntax, "its factory stops at `{}`", self.first_line(node));
        Flow::Raises(blaming(
            node,
            error.with_help("supply other arguments with `--define NAME=VALUE`"),
        ))
    }

    pub(super) fn pass_over(&mut self, name: String, reason: &Refusal) {
        self.passed_over.push((name, reason.clone()));
    }

    pub(super) fn pass_over_all(&mut self, body: &[ast::Stmt], reason: &Refusal) {
        for_each_kernel(body, &mut |def| {
            self.pass_over(self.kernel_names[&def.start()].clone(), reason)
        });
    }

    pub(super) fn leave_unreached(&mut self, body: &[ast::Stmt]) {
        for_each_kernel(body, &mut |def| self.unreached.extend([def.start()]));
    }

    /// The error for a file whose functions were all passed over. It gives a kernel's reason if there is one.
    pub(super) fn nothing_read(mut self) -> Refusal {
        let kernels: FxHashSet<&String> = self.kernel_names.values().collect();
        let first = (self.passed_over.iter()).position(|(name, _)| kernels.contains(name));
        let (name, mut reason) = self.passed_over.remove(first.unwrap_or(0));
        reason.error = reason.error.context(format_args!("cannot read `{name}`"));
        if !self.passed_over.is_empty() {
            let others = self.passed_over.iter().map(|(name, _)| format!("`{name}`"));
            let others = others.collect::<Vec<_>>().join(", ");
            reason.error = reason
                .error
                .with_snippet(format!("also passed over: {others}"));
        }
        reason
    }

    /// Passes over the kernels that call one that a later part of their module failed to define.
    pub(super) fn pass_over_callers(&mut self) {
        let mut next = 0;
        while let Some((callee, _)) = self.passed_over.get(next).cloned() {
            next += 1;
            if self.funcs.iter().any(|func| func.name == callee) {
                continue;
            }
            let reason = Refusal::from(error!(Syntax, "it calls `{callee}`, which is passed over"));
            let callers = self.funcs.extract_if(.., |func| calls(func, &callee));
            self.passed_over
                .extend(callers.map(|func| (func.name, reason.clone())));
        }
    }
}

fn calls(func: &PrimFunc, name: &str) -> bool {
    let is_it = |node: &Expr| called(node).is_some_and(|(callee, _)| callee == name);
    func.body
        .any_expr(|expr| expr.has_call() && expr.any(is_it))
}

fn missing_argument(factory: &ast::StmtFunctionDef, name: &ast::Identifier) -> Value {
    let error = error!(
        Syntax,
        "the argument `{name}` of `{}` has no value", factory.name
    );
    let help = format!("supply it with `--define {name}=VALUE`");
    Value::Unknown(Rc::new(blaming(name, error.with_help(help))))
}

/// A shell takes the quotes off a string, so a bare word is one.
fn define_value(text: &str) -> std::result::Result<Value, String> {
    let parsed = parse_expression(text).map_err(|invalid| invalid.error.to_string())?;
    let mut reader = Reader {
        source: text,
        ..Reader::default()
    };
    match parsed.expr() {
        ast::Expr::Name(_) => Ok(text
            .parse()
            .map_or_else(|_| Value::Str(text.into()), Value::Bool)),
        node => match reader.eval(node) {
            // Its body would be looked up in the wrong text.
            Ok(Value::Helper(_)) => Err("it is a function".into()),
            value => value.map_err(|refusal| refusal.error.message().into()),
        },
    }
}
