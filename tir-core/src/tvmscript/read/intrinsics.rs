//! The functions under `T.`.

use super::arguments::Arguments;
use super::statements::let_variable;
use super::value::Value;
use super::{Reader, Result, blocks, buffers, eval, frames, operators, refuse};
use crate::ir::{
    Arg, AxisKind, BinaryOp, Builtin, Callee, DType, Expr, ExprKind, Load, Math, Scalar, Scope,
    Stmt, StmtKind, Var, VarKind,
};
use crate::tvmscript::spelling::{self, C_MATH, LOOPS, MATH, NODES, OPERATORS, dtype_name};

pub(super) fn unsupported<T>(name: &str) -> Result<T> {
    refuse!("`T.{name}` is not supported")
}

impl Reader<'_> {
    pub(super) fn knows_intrinsic(&mut self, name: &str) -> bool {
        let nothing = Arguments {
            callee: String::new(),
            positional: Vec::new(),
            keywords: Vec::new(),
        };
        let unknown = unsupported::<()>(name).err().map(|refusal| refusal.error);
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
            "evaluate" => match arguments.optional(["value"])? {
                [Some(value)] => self.evaluate(value.to_expr()?)?,
                [None] => {}
            },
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
                    self.store(
                        &buffer,
                        buffers::indices(&buffer, at.items())?,
                        &value,
                        None,
                    )?;
                }
                [other, ..] => return other.expected("a buffer"),
            },
            "masked_store" => match &arguments.rest()?[..] {
                [Value::Buffer(buffer), value, at @ .., mask] => {
                    self.store(
                        buffer,
                        buffers::indices(buffer, at)?,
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
        let [body, Value::Dict(bindings)] = arguments.required(["expr", "where"])? else {
            return refuse!("`T.Let` takes its variable as `where={{variable: value}}`");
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
                    VarKind::Pointer(buffers::element_type(&elem)?, scope),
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
                [Some(value)] => convert(&value, dtype)?.into(),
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
            buffers::array_argument(arguments)?
        }
        "all" => eval::join(BinaryOp::And, arguments.rest()?)?,
        "any" => eval::join(BinaryOp::Or, arguments.rest()?)?,
        _ => typed(name, arguments)?.into(),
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

/// `T.float32(value)` and its like.
fn convert(value: &Value, dtype: DType) -> Result<Expr> {
    match value {
        _ if value.is_literal() || matches!(value, Value::Str(_)) => {
            Ok(value.to_constant(dtype.scalar)?.broadcast(dtype.lanes))
        }
        _ => operators::cast(&value.to_expr()?, dtype),
    }
}

/// Expressions whose call names a type.
fn typed(name: &str, mut arguments: Arguments) -> Result<Expr> {
    match name {
        "Cast" => {
            let [dtype, value] = arguments.required(["dtype", "value"])?;
            operators::cast_node(&value.to_expr()?, dtype.to_dtype()?)
        }
        "cast" => {
            let [value, dtype] = arguments.required(["value", "dtype"])?;
            operators::cast(&value.to_expr()?, dtype.to_dtype()?)
        }
        "const" => match arguments.optional(["value", "dtype"])? {
            [Some(value), Some(dtype)] => convert(&value, dtype.to_dtype()?),
            [value, _] => value.unwrap_or(Value::None).to_expr(),
        },
        "IntImm" | "FloatImm" => {
            let [dtype, value] = arguments.required(["dtype", "value"])?;
            convert(&value, dtype.to_dtype()?)
        }
        "reinterpret" => {
            // The older spelling is `T.reinterpret(value, dtype=…)`.
            arguments.positional.splice(
                ..0,
                arguments
                    .keywords
                    .pop_if(|(key, _)| key == "dtype")
                    .map(|(_, dtype)| dtype),
            );
            let [dtype, value] = arguments.required(["dtype", "value"])?;
            let (to, value) = (dtype.to_dtype()?, value.to_expr()?);
            Ok(if value.dtype() == to {
                value
            } else {
                value.bitcast(to)
            })
        }
        "min_value" | "max_value" | "infinity" => {
            let [dtype] = arguments.required(["dtype"])?;
            extreme(name, buffers::element_type(&dtype)?)
        }
        "load" => {
            arguments
                .positional
                .pop_if(|last| matches!(last, Value::Bool(true)));
            let [dtype, handle, index] = arguments.required(["dtype", "var", "index"])?;
            Ok(buffers::raw_load(
                handle.to_handle()?,
                index.to_index()?,
                dtype.to_dtype()?.scalar,
            ))
        }
        "undef" => {
            let [dtype] = arguments.optional(["dtype"])?;
            let dtype = dtype.map_or(Ok(Scalar::I32.into()), |dtype| dtype.to_dtype())?;
            Ok(Expr::builtin(Builtin::Undef, [], dtype))
        }
        "call_extern" | "call_pure_extern" | "call_intrin" => {
            let dtype = arguments.keyword("dtype");
            let values: Vec<_> = dtype.into_iter().chain(arguments.rest()?).collect();
            let [dtype, Value::Str(callee), operands @ ..] = &values[..] else {
                return refuse!("`T.{name}` takes a type, a function's name and its arguments");
            };
            match callee.split_once('.').filter(|_| name == "call_intrin") {
                Some((_, name)) => {
                    let (callee, positional) = (format!("T.{name}"), operands.to_vec());
                    untyped(
                        name,
                        Arguments {
                            callee,
                            positional,
                            keywords: Vec::new(),
                        },
                    )
                }
                None => external(callee, operands, dtype.to_dtype()?),
            }
        }
        _ => {
            // The older TVM wanted the type of every result.
            arguments.keyword("dtype");
            untyped(name, arguments)
        }
    }
}

fn extreme(name: &str, ty: Scalar) -> Result<Expr> {
    let largest = match ty {
        _ if name == "infinity" && ty.is_float() => f64::INFINITY,
        Scalar::F16 => half::f16::MAX.to_f64(),
        Scalar::F64 => f64::MAX,
        _ => f32::MAX.into(),
    };
    match (name, ty.int_range()) {
        ("min_value", Some((min, _))) => Value::Int(min).to_constant(ty),
        ("max_value", Some((_, max))) => Value::Int(max).to_constant(ty),
        (_, Some(_)) => refuse!("{} has no infinity", dtype_name(ty)),
        ("min_value", None) => Ok(Expr::float(-largest, ty)),
        (_, None) => Ok(Expr::float(largest, ty)),
    }
}

/// A call of a C function. Those of C's mathematical library are known, and so are safe to run.
fn external(name: &str, operands: &[Value], dtype: DType) -> Result<Expr> {
    let stem = if dtype == Scalar::F32 {
        name.strip_suffix('f')
    } else {
        Some(name).filter(|_| dtype == Scalar::F64)
    };
    let known = stem.and_then(|stem| C_MATH.get(stem).or(MATH.get(stem)));
    match known.filter(|function| !function.is_predicate() && function.arity() == operands.len()) {
        Some(function) => {
            let operands = operands
                .iter()
                .map(|operand| operators::cast(&operand.to_expr()?, dtype));
            Ok(Expr::math(function, operands.collect::<Result<Vec<_>>>()?))
        }
        None => {
            let args = operands
                .iter()
                .map(|operand| operand.to_expr().map(Arg::Value));
            Ok(Expr::call(
                Callee::Extern(name.into()),
                args.collect::<Result<_>>()?,
                dtype,
            ))
        }
    }
}

/// Expressions whose type follows from their operands.
fn untyped(name: &str, arguments: Arguments) -> Result<Expr> {
    if let Some(op) = NODES.get(name) {
        let [a, b] = arguments.required(["a", "b"])?;
        return operators::node(op, &a, &b);
    }
    if let Some(op) = OPERATORS.get(name) {
        let [a, b] = arguments.required(["a", "b"])?;
        return operators::apply(op, &a, &b);
    }
    if let Some(function) = MATH.get(name) {
        return math(function, name, &arguments.rest()?);
    }
    match name {
        "ceildiv" | "ldexp" => {
            let [a, b] = arguments.required(["lhs", "rhs"])?;
            match name {
                "ceildiv" => operators::ceil_div(&a, &b),
                _ => {
                    let exponent = operators::cast(&b.to_expr()?, a.to_expr()?.dtype())?;
                    operators::apply(
                        BinaryOp::Mul,
                        &a,
                        &math(Math::Exp2, name, &[exponent.into()])?.into(),
                    )
                }
            }
        }
        "Select" => {
            let [condition, then, otherwise] =
                arguments.required(["condition", "true_value", "false_value"])?;
            let (then, otherwise) = operators::alike(&then, &otherwise)?;
            Ok(Expr::select(condition.to_condition()?, then, otherwise))
        }
        "if_then_else" => {
            let [condition, then, otherwise] = arguments.required(["cond", "t", "f"])?;
            operators::choose(&condition, &then, &otherwise)
        }
        "Ramp" | "ramp" => {
            let [base, stride, lanes] = arguments.required(["base", "stride", "lanes"])?;
            let base = base.to_size()?;
            let stride = operators::cast(&stride.to_size()?, base.dtype())?;
            Ok(Expr::ramp(base, stride, lanes.to_lanes()?))
        }
        "Broadcast" | "broadcast" => {
            let [value, lanes] = arguments.required(["value", "lanes"])?;
            let value = value.to_expr()?;
            operators::cast(&value, value.scalar().x(lanes.to_lanes()?))
        }
        "Shuffle" => {
            let [vectors, lanes] = arguments.required(["vectors", "indices"])?;
            let vectors = vectors
                .items()
                .iter()
                .map(Value::to_expr)
                .collect::<Result<_>>()?;
            Ok(Expr::shuffle(
                vectors,
                lanes
                    .items()
                    .iter()
                    .map(Value::to_int)
                    .collect::<Result<_>>()?,
            ))
        }
        "get_active_lane_mask" => {
            let [dtype, base, limit] = arguments.required(["dtype", "base", "limit"])?;
            let (base, limit) = operators::unify(base.to_size()?, limit.to_size()?)?;
            Ok(Expr::ramp(base.clone(), base.like(1), dtype.to_dtype()?.lanes).lt(limit))
        }
        "masked_load" => match &arguments.rest()?[..] {
            [_, Value::Buffer(buffer), at @ .., mask] => {
                let (indices, mask) = (buffers::indices(buffer, at)?, Some(mask.to_condition()?));
                Ok(Load {
                    buffer: buffer.clone(),
                    indices,
                    mask,
                }
                .into())
            }
            _ => refuse!("`T.masked_load` takes a type, a buffer, indices and a mask"),
        },
        "tvm_access_ptr" => {
            let [_, data, offset, ..] =
                arguments.required(["ptype", "data", "offset", "extent", "rw_mask"])?;
            match data.to_handle()?.kind() {
                ExprKind::Data(buffer) => buffers::flat_address(buffer, &offset),
                _ => refuse!("`T.tvm_access_ptr` is supported only on the `.data` of a buffer"),
            }
        }
        "tvm_storage_sync" => Ok(Expr::builtin(Builtin::Barrier, [], Scalar::Void)),
        "Not" | "BitwiseNot" | "bitwise_not" | "abs" | "clz" | "exp10" | "isinf" | "isfinite"
        | "likely" | "assume" | "address_of" => {
            let [operand] = arguments.required(["x"])?;
            unary(name, &operand)
        }
        _ => unsupported(name),
    }
}

/// Functions of one operand. Those that TVM builds from other nodes are built from the same ones.
fn unary(name: &str, operand: &Value) -> Result<Expr> {
    if name == "address_of" {
        let region = operand.to_region()?;
        return Ok(match operand {
            Value::Expr(load) if let Some(load) = load.as_load() => {
                load.buffer.address_of(&load.indices)
            }
            _ => region
                .buffer
                .address_of(region.ranges.iter().map(|range| &range.min)),
        });
    }
    let value = operand.to_expr()?;
    let is_nan = || math(Math::IsNan, name, std::slice::from_ref(operand));
    let is_infinite = || {
        let size = math(Math::Abs, name, std::slice::from_ref(operand))?;
        Result::Ok(
            size.equals(Expr::float(f64::INFINITY, size.dtype()))
                .and(!is_nan()?),
        )
    };
    match name {
        "Not" => Ok(!operand.to_condition()?),
        "likely" => operand.to_condition(),
        "assume" => Ok(Expr::builtin(
            Builtin::Assume,
            [operand.to_condition()?],
            Scalar::Bool,
        )),
        "abs" => math(Math::Abs, name, std::slice::from_ref(operand)),
        "clz" => Ok(Expr::math(Math::LeadingZeros, [operand.to_index()?]).cast(Scalar::I32)),
        "exp10" => math(Math::Pow, name, &[value.like(10).into(), value.into()]),
        "isinf" | "isfinite" if !value.scalar().is_float() => {
            Ok(Expr::from(name == "isfinite").broadcast(value.lanes()))
        }
        "isinf" => is_infinite(),
        "isfinite" => Ok((!is_infinite()?).and(!is_nan()?)),
        _ => operators::invert(operand),
    }
}

fn math(function: Math, name: &str, operands: &[Value]) -> Result<Expr> {
    if operands.len() != function.arity() {
        return refuse!(
            "`T.{name}` takes {} arguments, but has {}",
            function.arity(),
            operands.len()
        );
    }
    let mut widest = operands[0].to_expr()?;
    for operand in &operands[1..] {
        (widest, _) = operators::unify(widest, operand.to_expr()?)?;
    }
    let (ty, x) = (widest.scalar(), widest.clone());
    match function {
        Math::Abs if ty.is_signed() => {
            return Ok(Expr::select(x.ge(x.like(0)), x.clone(), x.like(0) - &x));
        }
        Math::Abs | Math::Floor | Math::Ceil | Math::Trunc | Math::RoundEven if ty.is_int() => {
            return Ok(x);
        }
        Math::IsNan if ty.is_int() => return Ok(Expr::from(false).broadcast(x.lanes())),
        Math::IsNan if ty == Scalar::F16 => return Ok(Expr::math(function, [x.cast(Scalar::F32)])),
        _ if function.is_integer_only() && ty.is_int() => {}
        _ if !function.is_integer_only() && ty.is_float() => {}
        _ => {
            return refuse!("`T.{name}` is not defined on {}", dtype_name(ty); "convert with `T.Cast`");
        }
    }
    let operands = operands
        .iter()
        .map(|operand| operators::cast(&operand.to_expr()?, widest.dtype()));
    Ok(Expr::math(function, operands.collect::<Result<Vec<_>>>()?))
}
