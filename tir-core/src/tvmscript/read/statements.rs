//! The statements of a kernel.

use ruff_python_ast as ast;
use ruff_text_size::Ranged;

use super::eval::binary;
use super::frames::may_jump;
use super::value::{Value, vector_indices};
use super::{Locate, Reader, Result, operators, python, refuse};
use crate::ext::*;
use crate::ir::Load;
use crate::ir::{Buffer, DType, Expr, ExprKind, Scalar, Scope, Stmt, StmtKind, Var, VarKind};
use crate::tvmscript::spelling::{DEFAULT_ERROR, dtype_name};

impl Reader<'_> {
    pub(super) fn statements(&mut self, body: &[ast::Stmt]) -> Result<()> {
        for (position, node) in body.iter().enumerate() {
            let start = usize::from(ruff_text_size::Ranged::start(node));
            let before = self.line_ends.partition_point(|&end| end < start);
            let outer = std::mem::replace(&mut self.line, crate::SourceLine::new("", before + 1));
            let read = self.spend(1).and_then(|()| self.statement(node));
            self.line = outer;
            read.at(node)?;
            let in_jumping_loop = matches!(self.function.jumps.last(), Some(Some(_)));
            if in_jumping_loop && position + 1 < body.len() && may_jump(node) {
                self.skip_after_jump().at(node)?;
            }
        }
        Ok(())
    }

    /// The statements of an indented body, whose names are its own.
    pub(super) fn body(&mut self, body: &[ast::Stmt]) -> Result<Stmt> {
        self.scoped(|reader| reader.frame(|reader| reader.statements(body)))
    }

    fn statement(&mut self, node: &ast::Stmt) -> Result<()> {
        use ast::Stmt as Py;
        match node {
            Py::Pass(_) => Ok(()),
            Py::Expr(statement) if statement.value.is_ellipsis_literal_expr() => Ok(()),
            Py::Expr(statement) => self.effect(&statement.value),
            Py::Assign(assign) if let [target] = &assign.targets[..] => {
                self.assign(target, &assign.value)
            }
            Py::AugAssign(update) => {
                let (old, by) = (self.eval(&update.target)?, self.eval(&update.value)?);
                let new = binary(update.op, &old, &by)?;
                match old {
                    _ if !update.target.is_name_expr() => self.store_to(&old, &new),
                    _ => self.assign_value(&update.target, new),
                }
            }
            Py::AnnAssign(assign) => self.annotated(assign),
            Py::For(repeat) if repeat.orelse.is_empty() => self.for_loop(repeat),
            Py::While(repeat) if repeat.orelse.is_empty() => self.while_loop(repeat),
            Py::For(_) | Py::While(_) => refuse!("a loop with an `else` is not supported"),
            Py::Break(_) => self.jump(true),
            Py::Continue(_) => self.jump(false),
            Py::If(branch) => self.branch(&branch.test, &branch.body, &branch.elif_else_clauses),
            Py::With(with) => {
                let stmt = self
                    .scoped(|reader| reader.frame(|reader| reader.with(&with.items, &with.body)))?;
                self.emit(stmt)
            }
            Py::Assert(check) => self.assertion(check),
            Py::Return(_) if self.depth > 0 => refuse!("a macro may return only at its end"),
            Py::Return(result) => {
                let value = result
                    .value
                    .as_ref()
                    .map_or(Ok(Value::None), |node| self.eval(node))?;
                self.leave(&value)
            }
            Py::FunctionDef(def) => self.host_function(def),
            Py::Import(_) | Py::ImportFrom(_) => {
                self.import(node);
                Ok(())
            }
            _ => refuse!(
                "the statement `{}` is not supported in a kernel",
                self.first_line(node)
            ),
        }
    }

    fn effect(&mut self, node: &ast::Expr) -> Result<()> {
        match self.eval_defined(node)? {
            Value::Wrappers(wrappers) => self.launch(node, None, wrappers),
            Value::Expr(expr) if expr.as_var().is_none() => self.evaluate(expr),
            axis @ Value::Axis(_) => self.define("v", axis).map(drop),
            _ => Ok(()),
        }
    }

    pub(super) fn evaluate(&mut self, expr: Expr) -> Result<()> {
        // This is how TVM writes a statement that does nothing.
        if expr.as_int() == Some(0) {
            return Ok(());
        }
        self.emit(StmtKind::Eval(expr))
    }

    /// Opens the scopes that `node` gave. Launching what `T.env_thread` made gives that name a value.
    fn launch(
        &mut self,
        node: &ast::Expr,
        target: Option<&ast::Expr>,
        wrappers: Vec<super::frames::Wrapper>,
    ) -> Result<()> {
        let first = node
            .as_call_expr()
            .and_then(|call| call.arguments.args.first());
        let thread = first.filter(|first| {
            first
                .as_name_expr()
                .is_some_and(|name| matches!(self.lookup(&name.id), Some(Value::Thread(_))))
        });
        self.name_wrappers(target.or(thread), wrappers)
    }

    fn with(&mut self, items: &[ast::WithItem], body: &[ast::Stmt]) -> Result<()> {
        for (position, item) in items.iter().enumerate() {
            let (context, target) = (&item.context_expr, item.optional_vars.as_deref());
            if let ast::Expr::Call(call) = context
                && let Value::Path(path) = self.eval(&call.func)?
                && matches!(&*path, "T.sblock" | "T.block" | "T.init")
            {
                if target
                    .is_some_and(|target| target.as_list_expr().is_none_or(|list| !list.is_empty()))
                {
                    let help = "declare axes inside it, with `T.axis.spatial`";
                    return refuse!("`as` after `{path}` is not supported"; help).at(item);
                }
                let rest = |reader: &mut Self| reader.with(&items[position + 1..], body);
                return match &*path {
                    "T.init" => self.init(rest),
                    _ => self
                        .arguments(call)
                        .and_then(|arguments| self.block(arguments, rest)),
                }
                .at(item);
            }
            match (self.eval(context)?, target) {
                (Value::Wrappers(wrappers), _) => self.launch(context, target, wrappers),
                (value @ (Value::NewBuffer(_) | Value::Bound(_)), Some(target)) => {
                    self.destructure(target, value, &mut Self::assign_new)
                }
                (Value::None, None) => Ok(()),
                (other, _) => other.expected("a block, a thread or an attribute"),
            }
            .at(item)?;
        }
        self.statements(body)
    }

    fn branch(
        &mut self,
        test: &ast::Expr,
        then: &[ast::Stmt],
        others: &[ast::ElifElseClause],
    ) -> Result<()> {
        let otherwise = |reader: &mut Self| match others {
            [
                ast::ElifElseClause {
                    test: Some(test),
                    body,
                    ..
                },
                rest @ ..,
            ] => {
                // Even a chain that is decided while reading counts as nesting.
                let stmt = reader.frame(|reader| reader.branch(test, body, rest))?;
                reader.emit(stmt)
            }
            [last, ..] => reader.statements(&last.body),
            [] => Ok(()),
        };
        match self.eval(test)? {
            known if python::truth(&known) == Some(true) => self.statements(then),
            known if python::truth(&known) == Some(false) => otherwise(self),
            condition => {
                let (condition, then) = (condition.to_condition().at(test)?, self.body(then)?);
                let otherwise = match others {
                    [] => None,
                    _ => Some(self.scoped(|reader| reader.frame(otherwise))?),
                };
                self.emit(StmtKind::If(condition, then, otherwise))
            }
        }
    }

    fn assertion(&mut self, check: &ast::StmtAssert) -> Result<()> {
        let condition = self.eval(&check.test)?.to_condition().at(&*check.test)?;
        let message = match check.msg.as_ref().map(|node| self.eval(node)).transpose()? {
            None => format!("assertion failed: {}", self.text(&*check.test)),
            Some(Value::List(ref pair)) if let [Value::Str(kind), parts] = &pair[..] => {
                let text = parts
                    .items()
                    .iter()
                    .map(python::text)
                    .collect::<Result<String>>()?;
                if &**kind == DEFAULT_ERROR {
                    text
                } else {
                    format!("{kind}: {text}")
                }
            }
            Some(message) => message.to_str()?.into(),
        };
        self.emit(Stmt::assert(condition, message, Vec::new()))
    }

    /// `return value`. A function with no result returns 0 in TVM.
    pub(super) fn leave(&mut self, value: &Value) -> Result<()> {
        let result = match self.function.ret {
            Some(ty) => Some(operators::cast(&value.to_expr_like(ty)?, ty.into())?),
            None if matches!(value, Value::None) || value.to_int::<i64>().ok() == Some(0) => None,
            None => {
                let help = format!(
                    "declare it, as in `-> T.{}`",
                    dtype_name(value.to_expr()?.dtype())
                );
                return refuse!("the function returns a value, but has no result type"; help);
            }
        };
        self.emit(StmtKind::Return(result))
    }

    fn assign(&mut self, target: &ast::Expr, node: &ast::Expr) -> Result<()> {
        let mut value = self.eval(node)?;
        if target.is_subscript_expr() {
            let place = self.eval(target)?;
            return self.store_to(&place, &value);
        }
        // In `a, b = b, a`, both are read before either is written.
        if let (ast::Expr::Tuple(_), Value::List(items)) = (target, &mut value) {
            for item in items
                .iter_mut()
                .filter(|item| matches!(item, Value::Cell(_) | Value::Expr(_)))
            {
                let expr = item.to_expr()?;
                if expr.reads_memory() {
                    *item = self.define("value", Value::Bound(expr))?;
                }
            }
        }
        self.assign_value(target, value)
    }

    fn assign_value(&mut self, target: &ast::Expr, value: Value) -> Result<()> {
        let place = target.range();
        self.destructure(target, value, &mut |reader, name, value| {
            let is_number = value.is_literal()
                || matches!(&value, Value::Cell(_))
                || matches!(&value, Value::Expr(expr) if expr.dtype() != Scalar::Handle);
            match (reader.lookup(name).cloned(), &value) {
                (Some(cell @ Value::Cell(_)), _) if is_number => reader.store_to(&cell, &value),
                (Some(Value::Buffer(buffer)), _)
                    if is_number && buffer.const_shape() == Some(vec![1]) =>
                {
                    reader.store(&buffer, vec![Expr::int(0, Scalar::I32)], &value, None)
                }
                (_, Value::Fresh(dtype, _))
                    if let Some(var) = reader.function.declared(name).cloned() =>
                {
                    if var.dtype() != *dtype {
                        return refuse!("`{name}` is already of type {}", dtype_name(var.dtype()));
                    }
                    reader.bind(name, var.expr().into());
                    Ok(())
                }
                (_, Value::Fresh(dtype, kind)) => {
                    let var = Var::new(name, *dtype, *kind);
                    reader.function.unbound.insert(var.clone(), place);
                    reader.bind(name, var.expr().into());
                    Ok(())
                }
                // The older TVM kept a Python number as it was, and had no mutable scalars.
                _ if is_number && !reader.uses_old_blocks => {
                    let value = value.to_expr()?;
                    reader.declare_cell(name, value.dtype(), Some(value.into()))
                }
                (_, Value::Expr(expr)) => reader.assign_new(name, Value::Bound(expr.clone())),
                _ => reader.assign_new(name, value),
            }
        })
    }

    fn annotated(&mut self, assign: &ast::StmtAnnAssign) -> Result<()> {
        let ast::Expr::Name(target) = &*assign.target else {
            return refuse!("only a name can be given a type").at(&*assign.target);
        };
        let value = assign
            .value
            .as_ref()
            .map(|node| self.eval(node))
            .transpose()?;
        let (outer, inner) = match &*assign.annotation {
            ast::Expr::Subscript(subscript) => (&*subscript.value, Some(&*subscript.slice)),
            plain => (plain, None),
        };
        let is_let = matches!(self.eval(outer)?, Value::Path(path) if &*path == "T.let");
        let annotation = if is_let {
            inner
        } else {
            Some(&*assign.annotation)
        };
        let annotation = annotation.map(|node| self.eval(node)).transpose()?;
        let dtype = annotation
            .as_ref()
            .map(Value::to_dtype)
            .transpose()
            .at(&*assign.annotation)?;
        match (dtype, value) {
            (Some(dtype), value) if !is_let && !self.uses_old_blocks && dtype != Scalar::Handle => {
                self.declare_cell(&target.id, dtype, value)
            }
            (_, None) => refuse!("`{}` needs a value", target.id),
            (None, Some(value)) => self.assign_new(&target.id, Value::Bound(value.to_expr()?)),
            (Some(dtype), Some(value)) => {
                let value = operators::cast(&value.to_expr_like(dtype.scalar)?, dtype)?;
                let var = match annotation {
                    Some(Value::Fresh(_, kind @ VarKind::Pointer(..))) => {
                        Var::new(&*target.id, dtype, kind)
                    }
                    _ => let_variable(&target.id, &value),
                };
                self.bind(&target.id, var.expr().into());
                self.emit(Stmt::bind(var, value))
            }
        }
    }

    /// Calls `assign` on each name in `target`, with its part of `value`.
    pub(super) fn destructure(
        &mut self,
        target: &ast::Expr,
        value: Value,
        assign: &mut dyn FnMut(&mut Self, &str, Value) -> Result<()>,
    ) -> Result<()> {
        match target {
            ast::Expr::Name(name) => assign(self, &name.id, value),
            ast::Expr::Tuple(ast::ExprTuple { elts, .. })
            | ast::Expr::List(ast::ExprList { elts, .. }) => match value.items() {
                items if items.len() == elts.len() => (elts.iter().zip(items))
                    .try_for_each(|(target, item)| self.destructure(target, item.clone(), assign)),
                items => refuse!("there are {} names for {} values", elts.len(), items.len()),
            },
            ast::Expr::Subscript(_) if self.function.is_open() => self
                .eval(target)
                .and_then(|place| self.store_to(&place, &value)),
            _ => refuse!("cannot assign to `{}`", self.first_line(target)),
        }
        .at(target)
    }

    pub(super) fn assign_new(&mut self, name: &str, value: Value) -> Result<()> {
        let value = self.define(name, value)?;
        self.bind(name, value);
        Ok(())
    }

    /// Gives a new buffer, variable, axis or loop its name, and its place in the kernel.
    pub(super) fn define(&mut self, name: &str, value: Value) -> Result<Value> {
        match value {
            Value::NewBuffer(new) => self.define_buffer(name, &new),
            Value::Axis(axis) => self.define_axis(name, &axis),
            Value::Alias(value) => Ok(*value),
            Value::Fresh(dtype, kind) => Ok(Var::new(name, dtype, kind).expr().into()),
            Value::Bound(value) => {
                let var = let_variable(name, &value);
                self.emit(Stmt::bind(var.clone(), value))?;
                Ok(var.expr().into())
            }
            Value::Wrappers(wrappers) => wrappers
                .into_iter()
                .try_fold(Value::None, |_, wrapper| self.open(wrapper, name)),
            Value::List(items) => {
                let items = items
                    .into_iter()
                    .enumerate()
                    .map(|(n, item)| self.define(&format!("{name}_{n}"), item));
                Ok(Value::List(items.collect::<Result<_>>()?))
            }
            value => Ok(value),
        }
    }

    pub(super) fn new_cell(&mut self, name: &str, dtype: DType) -> Result<Buffer> {
        if dtype.is_vector() || !Scalar::ELEMENTS.contains(&dtype.scalar) {
            let help = format!("write `{name}: T.let = …`");
            return refuse!("a mutable variable of type {} is not supported", dtype_name(dtype); help);
        }
        let cell = Buffer::new(name, dtype.scalar, Vec::<Expr>::new())
            .with(|info| info.scope = Scope::Local);
        self.emit(StmtKind::Alloc(cell.clone()))?;
        Ok(cell)
    }

    fn declare_cell(&mut self, name: &str, dtype: DType, value: Option<Value>) -> Result<()> {
        let cell = Value::Cell(self.new_cell(name, dtype)?);
        self.bind(name, cell.clone());
        value.map_or(Ok(()), |value| self.store_to(&cell, &value))
    }

    /// Stores to the element, slice or scalar that reading the target gave.
    fn store_to(&mut self, place: &Value, value: &Value) -> Result<()> {
        match place {
            Value::Cell(buffer) => self.store(buffer, Vec::new(), value, None),
            Value::Region(region) => {
                self.store(&region.buffer, vector_indices(region)?, value, None)
            }
            Value::Expr(expr) if let Some(load) = expr.as_load() => {
                self.store(&load.buffer, load.indices.clone(), value, None)
            }
            Value::Expr(expr) if let ExprKind::RawLoad(handle, index) = expr.kind() => {
                let value = operators::cast(&value.to_expr()?, expr.dtype())?;
                self.emit(StmtKind::RawStore(handle.clone(), index.clone(), value))
            }
            _ => refuse!("only an element of a buffer can be assigned to"),
        }
    }

    pub(super) fn store(
        &mut self,
        buffer: &Buffer,
        indices: Vec<Expr>,
        value: &Value,
        mask: Option<Expr>,
    ) -> Result<()> {
        let lanes = indices.iter().map(Expr::lanes).max().unwrap_or(1);
        let value = operators::cast(&value.to_expr()?, buffer.elem.x(lanes))?;
        self.emit(Load::new(buffer, indices, mask).into_store(value))
    }
}

/// A variable to hold `value`. That of a handle knows what it points to.
pub(super) fn let_variable(name: &str, value: &Expr) -> Var {
    let kind = match value.kind() {
        ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => {
            VarKind::Pointer(buffer.elem, buffer.scope)
        }
        ExprKind::Var(var) if value.dtype() == Scalar::Handle => var.kind(),
        _ => VarKind::Data,
    };
    Var::new(name, value.dtype(), kind)
}
