//! Evaluates Python expressions.

use std::rc::Rc;

use ruff_python_ast::{self as ast, CmpOp, Operator};

use super::arguments::Arguments;
use super::value::{HelperBody, Value};
use super::{Locate, Reader, Result, operators, python, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr};
use crate::limits::{EXPRESSION_DEPTH, EXPRESSION_NODES, NESTING};
use crate::stack::with_stack;
use crate::tvmscript::spelling::dtype_name;
use crate::{ErrorKind, error};

/// The modules that hold TVM's builders, in this version and in earlier ones.
const BUILDER_MODULES: &[&str] = &[
    "tvm.script.tirx",
    "tvm.script.tir",
    "tvm.script.parser.tir",
    "tvm.tirx.script",
    "tvm.tirx",
    "tvm.tir",
    "tvm.te",
    "tirx",
    "tir",
];

/// What a dotted path stands for.
pub(super) fn imported(path: &str) -> Value {
    match path {
        "tvm.script.tirx.script" | "T.script" => Value::Path("T".into()),
        _ if BUILDER_MODULES.contains(&path) => Value::Path("T".into()),
        _ => python::constant(path).unwrap_or_else(|| Value::Path(path.into())),
    }
}

impl Reader<'_> {
    pub(super) fn eval(&mut self, node: &ast::Expr) -> Result<Value> {
        let weighed = || {
            let value = self.eval_unchecked(node)?;
            self.weigh(&value, 0).map(|()| value)
        };
        with_stack(weighed).at(node)
    }

    /// Like [`Self::eval`], but a buffer that the expression makes is declared there and then.
    pub(super) fn eval_defined(&mut self, node: &ast::Expr) -> Result<Value> {
        match self.eval(node)? {
            value @ Value::NewBuffer(_) => self.define("buffer", value).at(node),
            value => Ok(value),
        }
    }

    /// Counts `value` against the limits.
    pub(super) fn weigh(&mut self, value: &Value, depth: usize) -> Result<()> {
        let past = |what: &str, limit: usize| {
            Err(error!(Limit, "{what} than the limit of {limit}").into())
        };
        self.spend(1)?;
        match value {
            _ if depth > NESTING => past("lists nest deeper", NESTING),
            Value::Expr(expr) if expr.depth() > EXPRESSION_DEPTH => {
                past("an expression is deeper", EXPRESSION_DEPTH)
            }
            Value::Expr(expr) if expr.nodes() > EXPRESSION_NODES => {
                past("an expression has more nodes", EXPRESSION_NODES)
            }
            Value::Str(text) => self.spend(text.len()),
            Value::Alias(inner) => self.weigh(inner, depth + 1),
            Value::List(items) => items
                .iter()
                .try_for_each(|item| with_stack(|| self.weigh(item, depth + 1))),
            Value::Dict(entries) => entries.iter().try_for_each(|(key, value)| {
                self.weigh(key, depth + 1)?;
                self.weigh(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    fn eval_unchecked(&mut self, node: &ast::Expr) -> Result<Value> {
        use ast::Expr as Py;
        Ok(match node {
            Py::NoneLiteral(_) => Value::None,
            Py::BooleanLiteral(flag) => Value::Bool(flag.value),
            Py::NumberLiteral(number) => literal(&number.value)?,
            Py::StringLiteral(text) => Value::Str(text.value.to_str().into()),
            Py::FString(text) => self.interpolate(text)?,
            Py::Name(name) => self.name(&name.id)?,
            Py::List(list) => Value::List(self.eval_all(&list.elts)?),
            Py::Tuple(tuple) => Value::List(self.eval_all(&tuple.elts)?),
            Py::ListComp(list) => self.comprehension(&list.elt, &list.generators)?,
            Py::Generator(list) => self.comprehension(&list.elt, &list.generators)?,
            Py::Dict(dict) => self.dict(dict)?,
            Py::Attribute(attribute) => {
                let owner = self.eval_defined(&attribute.value)?;
                self.attribute(owner, &attribute.attr)?
            }
            Py::Subscript(subscript) => self.subscript(subscript)?,
            Py::Call(call) => self.call(call)?,
            Py::Lambda(lambda) => {
                let body = HelperBody::Expr(lambda.body.clone());
                self.helper(lambda.parameters.as_deref(), body, node)?
            }
            Py::BinOp(operation) => {
                let (a, b) = (self.eval(&operation.left)?, self.eval(&operation.right)?);
                binary(operation.op, &a, &b)?
            }
            Py::UnaryOp(operation) => unary(operation.op, self.eval(&operation.operand)?)?,
            Py::BoolOp(operation) => self.logic(operation)?,
            Py::Compare(chain) => self.compare(chain)?,
            Py::If(choice) => match self.eval(&choice.test)? {
                test if let Some(holds) = python::truth(&test) => {
                    self.eval(if holds { &choice.body } else { &choice.orelse })?
                }
                test => {
                    let (then, otherwise) = (self.eval(&choice.body)?, self.eval(&choice.orelse)?);
                    operators::choose(&test, &then, &otherwise)?.into()
                }
            },
            _ => {
                return refuse!(
                    "the expression `{}` is not supported",
                    self.first_line(node)
                );
            }
        })
    }

    /// `and` and `or`. Python's own values decide as in Python, but TVM keeps them beside its own.
    fn logic(&mut self, operation: &ast::ExprBoolOp) -> Result<Value> {
        let is_and = operation.op.is_and();
        let mut values: Vec<Value> = Vec::new();
        let mut outcome = None;
        for node in &operation.values {
            let value = match self.eval(node) {
                Err(refusal) if refusal.error.kind() == ErrorKind::Limit => return Err(refusal),
                Err(refusal) => return outcome.ok_or(refusal),
                Ok(value) => value,
            };
            if outcome.is_none() && python::truth(&value) == Some(!is_and) {
                outcome = Some(value.clone());
            }
            values.push(value);
        }
        if values.iter().all(|value| python::truth(value).is_some()) {
            return Ok(outcome.or(values.pop()).unwrap_or(Value::None));
        }
        join(if is_and { BinaryOp::And } else { BinaryOp::Or }, values)
    }

    pub(super) fn first_line(&self, node: impl ruff_text_size::Ranged) -> &str {
        let line = self.text(node).lines().next().unwrap_or_default();
        &line[..line.floor_char_boundary(60)]
    }

    /// Evaluates each of `nodes`, and splices in those that are starred.
    pub(super) fn eval_all(&mut self, nodes: &[ast::Expr]) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(nodes.len());
        for node in nodes {
            match node {
                ast::Expr::Starred(starred) => match self.eval(&starred.value)? {
                    Value::List(items) => values.extend(items),
                    other => return other.expected("a list").at(node),
                },
                _ => values.push(self.eval(node)?),
            }
        }
        Ok(values)
    }

    pub(super) fn name(&mut self, name: &str) -> Result<Value> {
        match self.lookup(name).cloned() {
            Some(Value::Unknown(_)) if let Some(value) = self.defined(name) => self.resolve(value),
            Some(value) => self.resolve(value),
            // TVM prints its imports as comments.
            None if ["T", "I", "R", "tvm", "tirx", "tir", "TypeVar"].contains(&name) => {
                Ok(imported(name))
            }
            None if python::BUILTINS.contains(&name) => Ok(Value::Path(name.into())),
            None if let Some(value) = self.defined(name) => self.resolve(value),
            None => refuse!("`{name}` is not defined"),
        }
    }

    /// What a value that was stored earlier means in the present kernel.
    fn resolve(&mut self, value: Value) -> Result<Value> {
        match value {
            Value::Unknown(refusal) => Err(Rc::unwrap_or_clone(refusal)),
            Value::Symbol(name, ty) if self.function.is_open() => {
                Ok(self.function.symbol(&name, ty).expr().into())
            }
            Value::List(items) => {
                let items = items
                    .into_iter()
                    .map(|item| with_stack(|| self.resolve(item)));
                Ok(Value::List(items.collect::<Result<_>>()?))
            }
            value => Ok(value),
        }
    }

    fn attribute(&mut self, owner: Value, name: &str) -> Result<Value> {
        match (&owner, name) {
            (Value::Path(path), _) => Ok(imported(&format!("{path}.{name}"))),
            (Value::Class(members), _) => match members.get(name) {
                Some(member) => self.resolve(member.clone()),
                None => refuse!("the class has no member `{name}`"),
            },
            (Value::Cell(_), "source" | "buffer") => Ok(owner),
            (Value::Buffer(buffer), _) => super::access::property(buffer, name),
            (Value::Expr(_) | Value::Cell(_), "dtype") => {
                Ok(Value::Str(dtype_name(owner.to_expr()?.dtype()).into()))
            }
            _ => refuse!("`.{name}` of {} is not supported", owner.describe()),
        }
    }

    fn subscript(&mut self, node: &ast::ExprSubscript) -> Result<Value> {
        match self.eval_defined(&node.value)? {
            Value::Buffer(buffer) => self.element_or_slice(&buffer, &node.slice),
            Value::Cell(buffer) => match self.eval(&node.slice)? {
                Value::Int(0) => Ok(Value::Cell(buffer)),
                _ => refuse!("`{}` is a scalar, and cannot be indexed", buffer.name),
            },
            Value::Memory(handle, ty) => {
                let index = self.eval(&node.slice)?.to_index()?;
                Ok(super::access::raw_load(handle, index, ty).into())
            }
            Value::List(items) => self.list_items(items, &node.slice),
            Value::Dict(entries) => {
                let key = self.eval(&node.slice)?;
                match python::entry(&entries, &key) {
                    Some(value) => Ok(value.clone()),
                    None => refuse!("the dictionary has no such key"),
                }
            }
            // The older spelling of a call, as in `T.Buffer[(16,), "float32"]`.
            Value::Path(path) if matches!(&*path, "T.Buffer" | "T.Ptr") => {
                let positional = match &*node.slice {
                    ast::Expr::Tuple(tuple) if !tuple.parenthesized => {
                        self.eval_all(&tuple.elts)?
                    }
                    only => vec![self.eval(only)?],
                };
                let (callee, keywords) = (path.to_string(), Vec::new());
                self.intrinsic(
                    &path[2..],
                    Arguments {
                        callee,
                        positional,
                        keywords,
                    },
                )
            }
            other => refuse!("{} cannot be indexed", other.describe()),
        }
    }

    fn list_items(&mut self, mut items: Vec<Value>, slice: &ast::Expr) -> Result<Value> {
        let length = items.len() as i64;
        let mut position = |node: &ast::Expr| -> Result<i64> {
            let at: i64 = self.eval(node)?.to_int()?;
            Ok(if at < 0 { at + length } else { at })
        };
        if let ast::Expr::Slice(slice @ ast::ExprSlice { step: None, .. }) = slice {
            let start = slice
                .lower
                .as_deref()
                .map_or(Ok(0), &mut position)?
                .clamp(0, length);
            let stop = slice
                .upper
                .as_deref()
                .map_or(Ok(length), position)?
                .clamp(start, length);
            return Ok(Value::List(items[start as usize..stop as usize].to_vec()));
        }
        match position(slice)? {
            at if (0..length).contains(&at) => Ok(items.swap_remove(at as usize)),
            _ => refuse!("the index is outside a list of {length}"),
        }
    }

    fn dict(&mut self, dict: &ast::ExprDict) -> Result<Value> {
        let mut entries = Vec::new();
        for item in &dict.items {
            match (&item.key, self.eval(&item.value)?) {
                (Some(key), value) => entries.push((self.eval(key)?, value)),
                (None, Value::Dict(inner)) => entries.extend(inner),
                (None, other) => return other.expected("a dictionary").at(&item.value),
            }
        }
        Ok(Value::Dict(entries))
    }

    fn comprehension(&mut self, item: &ast::Expr, clauses: &[ast::Comprehension]) -> Result<Value> {
        let [clause @ ast::Comprehension { target, iter, .. }] = clauses else {
            return refuse!("a comprehension with several `for` clauses is not supported");
        };
        if let Some(filter) = clause.ifs.first() {
            return refuse!("a comprehension with a condition is not supported").at(filter);
        }
        let sources = match self.eval(iter)? {
            Value::List(sources) => sources,
            other => return other.expected("a list").at(iter),
        };
        let items = sources.into_iter().map(|source| {
            self.scoped(|reader| {
                reader.destructure(target, source, &mut |reader, name, value| {
                    reader.bind(name, value);
                    Ok(())
                })?;
                reader.eval(item)
            })
        });
        Ok(Value::List(items.collect::<Result<_>>()?))
    }

    fn interpolate(&mut self, node: &ast::ExprFString) -> Result<Value> {
        use ast::InterpolatedStringElement::{Interpolation, Literal};
        let mut text = String::new();
        for part in node.value.iter() {
            let elements = match part {
                ast::FStringPart::Literal(literal) => {
                    text += &literal.value;
                    continue;
                }
                ast::FStringPart::FString(inner) => &inner.elements,
            };
            for element in elements {
                match element {
                    Literal(literal) => text += &literal.value,
                    Interpolation(field) if field.format_spec.is_none() => {
                        text += &python::text(&self.eval(&field.expression)?)?;
                    }
                    Interpolation(_) => return refuse!("a format specification is not supported"),
                }
            }
        }
        Ok(Value::Str(text.into()))
    }

    fn compare(&mut self, chain: &ast::ExprCompare) -> Result<Value> {
        let (mut left, mut links) = (self.eval(&chain.left)?, Vec::new());
        for (op, right) in chain.ops.iter().zip(&chain.comparators) {
            let right = self.eval(right)?;
            links.push(comparison(*op, &left, &right)?);
            left = right;
        }
        join(BinaryOp::And, links)
    }
}

fn literal(number: &ast::Number) -> Result<Value> {
    match number {
        ast::Number::Float(value) => Ok(Value::Float(*value)),
        ast::Number::Int(value) => match value.as_u64() {
            Some(value) => Ok(Value::Int(value.into())),
            None => refuse!("this integer does not fit in 64 bits"),
        },
        ast::Number::Complex { .. } => refuse!("complex numbers are not supported"),
    }
}

pub(super) fn binary(op: Operator, a: &Value, b: &Value) -> Result<Value> {
    if let Some(result) = python::arithmetic(op, a, b) {
        return result;
    }
    let op = match op {
        Operator::Add => BinaryOp::Add,
        Operator::Sub => BinaryOp::Sub,
        Operator::Mult => BinaryOp::Mul,
        Operator::Div => BinaryOp::Div,
        Operator::FloorDiv => BinaryOp::FloorDiv,
        Operator::Mod => BinaryOp::FloorMod,
        Operator::LShift => BinaryOp::Shl,
        Operator::RShift => BinaryOp::Shr,
        Operator::BitAnd => BinaryOp::BitAnd,
        Operator::BitOr => BinaryOp::BitOr,
        Operator::BitXor => BinaryOp::BitXor,
        Operator::Pow => {
            return refuse!("the operator `**` is not supported"; "write `T.pow(a, b)`");
        }
        Operator::MatMult => return refuse!("the operator `@` is not supported"),
    };
    let result = operators::apply(op, a, b)?;
    if op == BinaryOp::Div && !result.scalar().is_float() {
        return refuse!(
            "`/` on integers is ambiguous";
            "write `//` to round down, or `T.truncdiv` to round towards zero"
        );
    }
    Ok(result.into())
}

fn unary(op: ast::UnaryOp, operand: Value) -> Result<Value> {
    use ast::UnaryOp::{Invert, Not, UAdd, USub};
    Ok(match (op, operand) {
        (UAdd, operand) => operand,
        (USub, Value::Int(value)) => Value::Int(value.saturating_neg()),
        (USub, Value::Float(value)) => Value::Float(-value),
        (USub, operand) => operators::negate(&operand)?.into(),
        (Invert, Value::Int(value)) => Value::Int(!value),
        (Invert, operand) => operators::invert(&operand)?.into(),
        (Not, operand) if let Some(holds) = python::truth(&operand) => Value::Bool(!holds),
        (Not, operand) => Expr::into(!operand.to_condition()?),
    })
}

fn comparison(op: CmpOp, a: &Value, b: &Value) -> Result<Value> {
    let op = match op {
        CmpOp::Eq => BinaryOp::Eq,
        CmpOp::NotEq => BinaryOp::Ne,
        CmpOp::Lt => BinaryOp::Lt,
        CmpOp::LtE => BinaryOp::Le,
        CmpOp::Gt => BinaryOp::Gt,
        CmpOp::GtE => BinaryOp::Ge,
        CmpOp::Is | CmpOp::IsNot if matches!(b, Value::None | Value::Bool(_)) => {
            let is_same = match (a, b) {
                (Value::Bool(a), Value::Bool(b)) => a == b,
                pair => matches!(pair, (Value::None, Value::None)),
            };
            return Ok(Value::Bool(is_same == (op == CmpOp::Is)));
        }
        CmpOp::In | CmpOp::NotIn if let Some(is_in) = python::contains(b, a) => {
            return Ok(Value::Bool(is_in == (op == CmpOp::In)));
        }
        _ => return refuse!("the operator `{op}` is not supported"),
    };
    match python::compare(op, a, b) {
        Some(holds) => Ok(Value::Bool(holds)),
        None => operators::apply(op, a, b).map(Value::Expr),
    }
}

/// `values` joined by `and` or by `or`, from the left.
pub(super) fn join(op: BinaryOp, values: Vec<Value>) -> Result<Value> {
    let is_and = op == BinaryOp::And;
    let mut values = values.into_iter();
    let first = values.next().unwrap_or(Value::Bool(is_and));
    values.try_fold(first, |a, b| match (&a, &b) {
        (Value::Bool(a), Value::Bool(b)) => {
            Ok(Value::Bool(if is_and { *a && *b } else { *a || *b }))
        }
        _ => operators::apply(op, &a, &b).map(Value::Expr),
    })
}
