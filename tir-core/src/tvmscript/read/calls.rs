//! Calls: of other kernels, of methods, and of macros and helpers, which are expanded in place.

use std::rc::Rc;

use ruff_python_ast as ast;
use ruff_text_size::Ranged;

use super::arguments::Arguments;
use super::value::{Helper, HelperBody, Signature, Value};
use super::{Locate, Reader, Result, operators, python, refuse};
use crate::error;
use crate::ir::{Arg, Callee, Expr, Scalar};
use crate::limits::NESTING;

impl Reader<'_> {
    pub(super) fn call(&mut self, call: &ast::ExprCall) -> Result<Value> {
        if let ast::Expr::Attribute(method) = &*call.func
            && !is_dotted_name(&method.value)
        {
            let owner = self.eval_defined(&method.value)?;
            return self.method(owner, method, call);
        }
        if let ast::Expr::Attribute(method) = &*call.func
            && let owner @ (Value::Buffer(_)
            | Value::Expr(_)
            | Value::Cell(_)
            | Value::Str(_)
            | Value::Dict(_)) = self.eval(&method.value)?
        {
            return self.method(owner, method, call);
        }
        let callee = self.eval(&call.func)?;
        if let Value::Path(path) = &callee
            && let Some(name) = path.strip_prefix("T.")
        {
            // An unsupported call is named before anything that is wrong with its arguments.
            return match self.arguments(call) {
                Ok(arguments) => self.intrinsic(name, arguments),
                Err(_) if !self.knows_intrinsic(name) => super::functions::unsupported(name),
                Err(refusal) => Err(refusal),
            };
        }
        let arguments = self.arguments(call)?;
        match callee {
            Value::Kernel(signature) => call_kernel(&signature, arguments),
            Value::Helper(helper) => self.expand(&helper, arguments),
            Value::Path(path) => match (&*path, arguments.positional.first()) {
                ("TypeVar" | "typing.TypeVar", Some(Value::Str(name))) => {
                    Ok(Value::Symbol(name.clone(), Scalar::I64))
                }
                ("tvm.target.Target", _) => self.intrinsic("target", arguments),
                ("I.meta_var", _) => self.intrinsic("meta_var", arguments),
                _ => python::call(&path, arguments),
            },
            other => refuse!("{} cannot be called", other.describe()),
        }
    }

    pub(super) fn arguments(&mut self, call: &ast::ExprCall) -> Result<Arguments> {
        let positional = self.eval_all(&call.arguments.args)?;
        let mut keywords = Vec::new();
        for keyword in &call.arguments.keywords {
            match (&keyword.arg, self.eval(&keyword.value)?) {
                (Some(name), value) => keywords.push((name.to_string(), value)),
                (None, Value::Dict(entries)) => {
                    for (key, value) in entries {
                        keywords.push((key.to_str()?.into(), value));
                    }
                }
                (None, other) => return other.expected("a dictionary").at(keyword),
            }
        }
        let callee = self.first_line(&*call.func).into();
        Ok(Arguments {
            callee,
            positional,
            keywords,
        })
    }

    fn method(
        &mut self,
        owner: Value,
        method: &ast::ExprAttribute,
        call: &ast::ExprCall,
    ) -> Result<Value> {
        let arguments = self.arguments(call)?;
        match (&owner, method.attr.as_str()) {
            (Value::Buffer(buffer), name) => self.buffer_method(buffer, name, arguments),
            (_, "astype") => {
                let [dtype] = arguments.required(["dtype"])?;
                Ok(operators::cast(&owner.to_expr()?, dtype.to_dtype()?)?.into())
            }
            (_, name) if let Some(value) = python::method(&owner, name, &arguments.positional) => {
                Ok(value)
            }
            (_, name) => refuse!(
                "the method `{name}` of {} is not supported",
                owner.describe()
            ),
        }
    }

    pub(super) fn helper(
        &mut self,
        parameters: Option<&ast::Parameters>,
        body: HelperBody,
        definition: impl Ranged,
    ) -> Result<Value> {
        self.spend(definition.range().len().into())?;
        let mut params = Vec::new();
        for parameter in parameters.into_iter().flat_map(ast::Parameters::iter) {
            if parameter.is_variadic() {
                return refuse!("`*` and `**` parameters are not supported").at(parameter);
            }
            let default = parameter
                .default()
                .map(|node| self.eval(node))
                .transpose()?;
            if let Some(Value::Helper(_)) = default {
                return refuse!("a function as a default value is not supported").at(parameter);
            }
            params.push((parameter.name().to_string(), default));
        }
        let scopes = self.scopes.len();
        Ok(Value::Helper(Rc::new(Helper {
            params,
            body,
            scopes,
        })))
    }

    fn expand(&mut self, helper: &Helper, mut arguments: Arguments) -> Result<Value> {
        if self.depth >= NESTING {
            return Err(error!(Limit, "macros nest deeper than the limit of {NESTING}").into());
        }
        let (callee, count) = (arguments.callee.clone(), helper.params.len());
        if arguments.positional.len() > count {
            return refuse!("`{callee}` takes at most {count} arguments");
        }
        let mut positional = std::mem::take(&mut arguments.positional).into_iter();
        let mut scope = super::Scope::default();
        for (name, default) in &helper.params {
            let given = positional.next().or_else(|| arguments.keyword(name));
            let Some(value) = given.or_else(|| default.clone()) else {
                return refuse!("`{callee}` needs the argument `{name}`");
            };
            scope.insert(name.clone(), value);
        }
        arguments.rest()?;

        // The body sees the names around its definition, and not those around the call.
        let hidden = self.scopes.split_off(helper.scopes.min(self.scopes.len()));
        self.scopes.push(scope);
        self.depth += 1;
        let result = match &helper.body {
            HelperBody::Expr(node) => self.eval(node),
            HelperBody::Statements(body) => self.macro_body(body),
            HelperBody::Python(body) => self.python_call(body),
        };
        self.depth -= 1;
        self.scopes.pop();
        self.scopes.extend(hidden);
        match result? {
            // It would need the names of the call that has just ended.
            Value::Helper(inner) if inner.scopes > helper.scopes => {
                refuse!("a function that returns a closure is not supported")
            }
            value => Ok(value),
        }
    }

    fn macro_body(&mut self, body: &[ast::Stmt]) -> Result<Value> {
        if let [
            before @ ..,
            ast::Stmt::Return(ast::StmtReturn {
                value: Some(result),
                ..
            }),
        ] = body
        {
            self.statements(before)?;
            return self.eval(result);
        }
        self.statements(body).map(|()| Value::None)
    }
}

/// Whether `node` is `a.b.c`, which can be evaluated twice to no effect.
fn is_dotted_name(mut node: &ast::Expr) -> bool {
    while let ast::Expr::Attribute(attribute) = node {
        node = &attribute.value;
    }
    node.is_name_expr()
}

fn call_kernel(signature: &Signature, mut arguments: Arguments) -> Result<Value> {
    arguments.keyword("dtype");
    let (callee, values) = (arguments.callee.clone(), arguments.rest()?);
    let (expected, given) = (signature.params.len(), values.len());
    if expected != given {
        return refuse!("`{callee}` takes {expected} arguments, but has {given}");
    }
    let args = values.iter().zip(&signature.params).map(|pair| match pair {
        (value, Some(dtype)) => value.to_expr_like(dtype.scalar).map(Arg::Value),
        (value @ (Value::Buffer(_) | Value::Region(_)), None) => value.to_region().map(Arg::Buffer),
        (value, None) => value.to_expr().map(Arg::Value),
    });
    let callee = Callee::Func(signature.name.clone());
    Ok(Expr::call(callee, args.collect::<Result<_>>()?, signature.ret).into())
}
