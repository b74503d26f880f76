//! The Python around the kernels. Imports and constants are followed, and the rest is passed over.

use std::rc::Rc;

use ruff_python_ast as ast;
use ruff_text_size::{Ranged, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::eval::{binary, imported};
use super::kernel::Function;
use super::value::{HelperBody, Value};
use super::{Locate, Reader, Refusal, Result, Scope, refuse};
use crate::limits::with_stack;
use crate::{ErrorKind, error};

/// The name in the module of the kernel that is defined at each place.
pub(super) type KernelNames = FxHashMap<TextSize, String>;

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

fn as_kernel(node: &ast::Stmt) -> Option<&ast::StmtFunctionDef> {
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
        ast::Stmt::Try(attempt) => vec![&attempt.body, &attempt.orelse, &attempt.finalbody],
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

/// Kernels that share a name are told apart by the classes and functions around them.
pub(super) fn kernel_names(body: &[ast::Stmt]) -> KernelNames {
    fn collect<'a>(
        body: &'a [ast::Stmt],
        prefix: &str,
        found: &mut Vec<(&'a ast::StmtFunctionDef, String)>,
    ) {
        for node in body {
            let prefix = match node {
                _ if let Some(def) = as_kernel(node) => {
                    found.push((def, format!("{prefix}{}", def.name)));
                    continue;
                }
                ast::Stmt::FunctionDef(def) => &format!("{prefix}{}_", def.name),
                ast::Stmt::ClassDef(class) => &format!("{prefix}{}_", class.name),
                _ => prefix,
            };
            for inner in bodies(node) {
                with_stack(|| collect(inner, prefix, found));
            }
        }
    }
    let mut found = Vec::new();
    collect(body, "", &mut found);
    let mut uses = FxHashMap::<&str, usize>::default();
    for (def, _) in &found {
        *uses.entry(&def.name).or_default() += 1;
    }
    let mut taken: FxHashSet<String> = uses
        .iter()
        .filter(|(_, n)| **n == 1)
        .map(|(name, _)| name.to_string())
        .collect();
    let names = found
        .into_iter()
        .enumerate()
        .map(|(position, (def, mut name))| {
            if uses[def.name.as_str()] == 1 {
                return (def.start(), def.name.to_string());
            }
            while !taken.insert(name.clone()) {
                name = format!("{name}_{position}");
            }
            (def.start(), name)
        });
    names.collect()
}

const ASSIGN_A_CONSTANT: &str = "assign it a constant, once";

fn unknown(node: impl Ranged, name: &str) -> Value {
    let error = error!(
        Syntax,
        "the value of `{name}` is known only by running the file"
    );
    Value::Unknown(Rc::new(Refusal {
        error: error.with_help(ASSIGN_A_CONSTANT),
        place: Some(node.range()),
    }))
}

impl Reader<'_> {
    pub(super) fn host_body(&mut self, body: &[ast::Stmt]) -> Result<()> {
        body.iter()
            .try_for_each(|node| with_stack(|| self.host_statement(node)).at(node))
    }

    fn host_statement(&mut self, node: &ast::Stmt) -> Result<()> {
        match node {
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
            ast::Stmt::FunctionDef(def) if as_kernel(node).is_some() => {
                self.declare(def)?;
                self.kernel(def)?;
            }
            ast::Stmt::FunctionDef(def) => self.host_function(def)?,
            ast::Stmt::ClassDef(class) => self.class(class)?,
            _ => {
                for body in bodies(node) {
                    self.uncertain_body(node, body)?;
                }
            }
        }
        Ok(())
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
                let value = match value {
                    Value::Fresh(dtype, _) if dtype.scalar.is_int() => {
                        Value::Symbol(name.into(), dtype.scalar)
                    }
                    value => value,
                };
                reader.bind(name, value);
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
    fn uncertain_body(&mut self, node: &ast::Stmt, body: &[ast::Stmt]) -> Result<()> {
        for (name, value) in self.collect_scope(|reader| {
            if let ast::Stmt::For(repeat) = node {
                let variable = unknown(&*repeat.target, reader.first_line(&*repeat.target));
                reader.forget(&repeat.target, &variable);
            }
            reader.host_body(body)
        })? {
            let is_definition =
                matches!(value, Value::Path(_) | Value::Kernel(_) | Value::Class(_));
            self.bind(
                &name,
                if is_definition {
                    value
                } else {
                    unknown(node, &name)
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

    /// A macro or a one-line helper, which kernels may call, or else a function that may define some.
    pub(super) fn host_function(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        if let Some(decorator) = decorator(&def.decorator_list, &["jit", "function"])
            && ["T.", "R."]
                .iter()
                .any(|tvm| self.text(decorator).starts_with(tvm))
        {
            let name = self.first_line(decorator);
            return refuse!("`@{name}` is not supported"; "only `@T.prim_func` kernels are read")
                .at(decorator);
        }
        let is_docstring = |node: &ast::Stmt| {
            node.as_expr_stmt()
                .is_some_and(|node| node.value.is_string_literal_expr())
        };
        let body = match &def.body[usize::from(def.body.first().is_some_and(is_docstring))..] {
            body if decorator(&def.decorator_list, &["macro", "inline"]).is_some() => {
                Some(HelperBody::Statements(body.to_vec()))
            }
            [ast::Stmt::Return(result)] => result.value.clone().map(HelperBody::Expr),
            _ => None,
        };
        let value = match body {
            Some(body) => self.helper(Some(&def.parameters), body, def),
            None if self.function.is_open() => {
                refuse!("a function inside a kernel must be marked `@T.inline`")
            }
            None => {
                self.kernels_within(def)?;
                Ok(unknown(&def.name, &def.name))
            }
        };
        let value = value
            .at(&def.name)
            .unwrap_or_else(|refusal| Value::Unknown(Rc::new(refusal)));
        self.bind(&def.name, value);
        Ok(())
    }

    /// Reads the kernels that a function defines, as if it were called with its default arguments.
    /// Those that depend on other arguments exist only once it is called, and are passed over.
    fn kernels_within(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        let known = self.funcs.len();
        let outcome = self.scoped(|reader| {
            for parameter in def.parameters.iter() {
                let default = parameter.default().and_then(|node| reader.eval(node).ok());
                let name = parameter.name();
                reader.bind(name, default.unwrap_or_else(|| unknown(name, name)));
            }
            reader.host_body(&def.body)
        });
        match outcome {
            Err(refusal) if refusal.error.help() == Some(ASSIGN_A_CONSTANT) => {
                self.function = Function::default();
                self.funcs.truncate(known);
                self.passed_over.get_or_insert(refusal);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn class(&mut self, class: &ast::StmtClassDef) -> Result<()> {
        let members = self.collect_scope(|reader| {
            // A module's functions may call one another in any order.
            let kernels = reader.collect_scope(|reader| {
                class
                    .body
                    .iter()
                    .filter_map(as_kernel)
                    .try_for_each(|def| reader.declare(def))
            })?;
            reader.bind(&class.name, Value::Class(Rc::new(kernels)));
            reader.host_body(&class.body)
        })?;
        self.bind(&class.name, Value::Class(Rc::new(members)));
        Ok(())
    }
}
