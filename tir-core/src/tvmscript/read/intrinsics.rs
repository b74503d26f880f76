//! The calls under `T.` that declare something or add to the kernel.

use super::arguments::Arguments;
use super::statements::let_variable;
use super::value::Value;
use super::{Reader, Result, access, blocks, buffers, eval, frames, functions, operators, refuse};
use crate::ir::{AxisKind, BinaryOp, DType, Expr, Scalar, Scope, Stmt, StmtKind, Var, VarKind};
use crate::tvmscript::spelling::{self, LOOPS};

impl Reader<'_> {
    pub(super) fn knows_intrinsic(&mut self, name: &str) -> bool {
        let nothing = Arguments {
            callee: String::new(),
            positional: Vec::new(),
            keywords: Vec::new(),
        };
        let unknown = functions::unsupported::<()>(name)
            .err()
            .map(|refusal| refusal.error);
        self.intrinsic(name, nothing)
            .err()
            .map(|refusal| refusal.error)
            != unknown
    }

    pub(super) fn intrinsic(&mut self, name: &str, mut arguments: Arguments) -> Result<Value> {
        match name {
            "Buffer"
            | "buffer_decl"
            | "decl_buffer"
            | "alloc_buffer"
            | "alloc_shared"
            | "alloc_local"
            | "sblock_alloc_buffer" => self.make_buffer(name, arguments),
            "match_buffer" => self.match_buffer(arguments),
            "allocate" => self.allocate(arguments),
            "grid" => frames::grid(arguments),
            "thread_binding" => frames::thread_binding(arguments),
            "launch_thread" => frames::launch_thread(arguments),
            "attr" => frames::attr(arguments),
            "axis.remap" => self.remap(arguments),
            "axis.S" => blocks::axis(AxisKind::Spatial, arguments),
            "axis.R" => blocks::axis(AxisKind::Reduce, arguments),
            _ if let Some(kind) = name.strip_prefix("axis.").and_then(AxisKind::from_name) => {
                blocks::axis(kind, arguments)
            }
            _ if let Some(kind) = LOOPS.get(name) => frames::counted(kind, arguments),
            "sblock" | "block" | "init" => refuse!("`T.{name}` needs a `with`"),
            "local_scalar" | "alloc_scalar" => {
                let [dtype] = arguments.optional(["dtype"])?;
                let dtype = dtype.map_or(Ok(Scalar::F32.into()), |dtype| dtype.to_dtype())?;
                Ok(Value::Alias(Box::new(Value::Cell(
                    self.new_cell("scalar", dtype)?,
                ))))
            }
            "bind" | "Bind" | "LetStmt" => {
                let var = arguments.keyword("var");
                arguments.positional.truncate(1);
                arguments.keyword("type_annotation");
                let [value] = arguments.required(["value"])?;
                match var {
                    Some(var) => self
                        .bind_declared(&var, &value)
                        .and_then(|stmt| self.emit(stmt))
                        .map(|()| var),
                    None => Ok(Value::Bound(value.to_expr()?)),
                }
            }
            "Let" => self.let_expression(arguments),
            _ => match self.effectful(name, arguments)? {
                Some(arguments) => declaration(name, arguments),
                None => Ok(Value::None),
            },
        }
    }

    /// Calls that add to the kernel and give nothing. Any other gives its arguments back.
    fn effectful(&mut self, name: &str, mut arguments: Arguments) -> Result<Option<Arguments>> {
        match name {
            "reads" | "writes" => self.regions(name, arguments)?,
            "where" => self.predicate(arguments)?,
            "sblock_attr" | "block_attr" => {
                let [attrs] = arguments.required(["attrs"])?;
                self.header()?.block.attrs.extend(attrs.to_attrs()?);
            }
            "func_attr" => {
                let [attrs] = arguments.required(["attrs"])?;
                self.function.attrs.extend(attrs.to_attrs()?);
            }
            "evaluate" => {
                if let [Some(value)] = arguments.optional(["value"])? {
                    self.evaluate(value.to_expr()?)?;
                }
            }
            "ret" | "Return" => {
                arguments.keyword("dtype");
                let [value] = arguments.required(["value"])?;
                self.leave(&value)?;
            }
            "break_loop" | "continue_loop" => self.jump(name == "break_loop")?,
            "Assert" => {
                let [condition, message] = arguments.required(["condition", "message"])?;
                self.emit(Stmt::assert(
                    condition.to_condition()?,
                    message.to_str()?,
                    Vec::new(),
                ))?;
            }
            "store" => {
                let mask = arguments
                    .positional
                    .pop_if(|last| matches!(last, Value::Bool(true)));
                if arguments.positional.len() < 3 {
                    arguments.positional.extend(mask);
                }
                let [handle, index, value] = arguments.required(["var", "index", "value"])?;
                self.emit(StmtKind::RawStore(
                    handle.to_handle()?,
                    index.to_index()?,
                    value.to_expr()?,
                ))?;
            }
            "buffer_store" => match arguments.required(["buffer", "value", "indices"])? {
                [Value::Buffer(buffer), value, at] => {
                    self.store(&buffer, access::indices(&buffer, at.items())?, &value, None)?;
                }
                [other, ..] => return other.expected("a buffer"),
            },
            "masked_store" => match &arguments.rest()?[..] {
                [Value::Buffer(buffer), value, at @ .., mask] => {
                    self.store(
                        buffer,
                        access::indices(buffer, at)?,
                        value,
                        Some(mask.to_condition()?),
                    )?;
                }
                _ => {
                    return refuse!("`T.masked_store` takes a buffer, a value, indices and a mask");
                }
            },
            _ => return Ok(Some(arguments)),
        }
        Ok(None)
    }

    /// Gives a value to a variable that was declared as in `x = T.int32()`.
    fn bind_declared(&mut self, var: &Value, value: &Value) -> Result<Stmt> {
        let (var, value) = self.declared_with(var, value)?;
        Ok(Stmt::bind(var, value))
    }

    fn declared_with(&mut self, var: &Value, value: &Value) -> Result<(Var, Expr)> {
        let Some(declared) = var.to_expr()?.as_var().cloned() else {
            return var.expected("a variable");
        };
        self.function.unbound.remove(&declared);
        let value = operators::cast(
            &value.to_expr_like(declared.dtype().scalar)?,
            declared.dtype(),
        )?;
        Ok((declared, value))
    }

    fn let_expression(&mut self, arguments: Arguments) -> Result<Value> {
        let (body, bindings) = match arguments.optional(["expr", "where", "body"])? {
            [Some(body), Some(Value::Dict(bindings)), None] => (body, bindings),
            // The node's own constructor, `tirx.Let(variable, value, body)`.
            [Some(var), Some(value), Some(body)] => (body, vec![(var, value)]),
            _ => return refuse!("`T.Let` takes its variable as `where={{variable: value}}`"),
        };
        let body = bindings
            .iter()
            .rev()
            .try_fold(body.to_expr()?, |body, (var, value)| {
                let (declared, value) = self.declared_with(var, value)?;
                let var = let_variable(declared.name(), &value);
                Result::Ok(Expr::let_in(
                    var.clone(),
                    value,
                    body.substitute(&declared, &var),
                ))
            });
        body.map(Value::Expr)
    }
}

/// Calls that give a new variable, or something else that is not an expression.
fn declaration(name: &str, mut arguments: Arguments) -> Result<Value> {
    let fresh = |dtype: DType| {
        let is_size = dtype == Scalar::I32 || dtype == Scalar::I64;
        Value::Fresh(
            dtype,
            if is_size {
                VarKind::Index
            } else {
                VarKind::Data
            },
        )
    };
    Ok(match name {
        "handle" | "Ptr" | "buffer_var" => match arguments.optional(["dtype", "storage_scope"])? {
            [Some(elem), scope] if elem.to_dtype()? != Scalar::Void => {
                let scope = scope.as_ref().map_or(Ok(Scope::Global), buffers::scope)?;
                Value::Fresh(
                    Scalar::Handle.into(),
                    VarKind::Pointer(buffers::element_type(&elem)?.scalar, scope),
                )
            }
            _ => fresh(Scalar::Handle.into()),
        },
        // `T.var("int32")` names a type, while `te.var("n")` names the variable.
        "var" | "Var" | "size_var" | "SizeVar" => match arguments.optional(["name", "dtype"])? {
            [_, Some(dtype)] => fresh(dtype.to_dtype()?),
            [name, None] => fresh(
                name.and_then(|name| name.to_dtype().ok())
                    .unwrap_or(Scalar::I32.into()),
            ),
        },
        _ if let Some(dtype) = spelling::dtype(name) => {
            arguments.keyword("is_size_var");
            match arguments.optional(["expr"])? {
                [None] => fresh(dtype),
                [Some(value)] => functions::convert(&value, dtype)?.into(),
            }
        }
        "env_thread" => Value::Thread(frames::thread_axis(
            arguments.positional.first().unwrap_or(&Value::None),
        )?),
        "meta_var" => {
            let [value] = arguments.required(["value"])?;
            Value::Alias(Box::new(value))
        }
        "type_annotation" => {
            let [dtype] = arguments.required(["dtype"])?;
            dtype
        }
        "target" => target(arguments)?,
        "tvm_stack_make_shape" => Value::List(arguments.positional),
        "tvm_stack_make_array" => {
            arguments.keyword("dtype");
            access::array_argument(arguments)?
        }
        "all" => eval::join(BinaryOp::And, arguments.rest()?)?,
        "any" => eval::join(BinaryOp::Or, arguments.rest()?)?,
        _ => functions::typed(name, arguments)?.into(),
    })
}

fn target(arguments: Arguments) -> Result<Value> {
    let key = |name: &str| Value::Str(name.into());
    match arguments.optional(["target_config", "host"])? {
        [Some(target), None] => Ok(target),
        [Some(Value::Dict(mut entries)), Some(host)] => {
            entries.push((key("host"), host));
            Ok(Value::Dict(entries))
        }
        [Some(kind), Some(host)] => Ok(Value::Dict(vec![(key("kind"), kind), (key("host"), host)])),
        [None, _] => refuse!("`T.target` needs a name or a dictionary"),
    }
}
