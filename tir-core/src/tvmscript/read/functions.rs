//! The calls under `T.` that give an expression.

use super::arguments::Arguments;
use super::value::Value;
use super::{Result, access, buffers, operators, refuse};
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, Builtin, Callee, DType, Expr, ExprKind, Load, Math, Number, Scalar,
};
use crate::tvm_names::NODES;
use crate::tvmscript::spelling::{C_MATH, MATH, OPERATORS, dtype_name};

pub(super) fn unsupported<T>(name: &str) -> Result<T> {
    refuse!("`T.{name}` is not supported")
}

/// `T.float32(value)` and its like.
pub(super) fn convert(value: &Value, dtype: DType) -> Result<Expr> {
    match value {
        _ if value.is_literal() || matches!(value, Value::Str(_)) => {
            Ok(value.to_constant(dtype.scalar)?.broadcast(dtype.lanes))
        }
        _ => operators::cast(&value.to_expr()?, dtype),
    }
}

/// Expressions whose call names a type.
pub(super) fn typed(name: &str, mut arguments: Arguments) -> Result<Expr> {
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
            extreme(name, buffers::element_type(&dtype)?.scalar)
        }
        "load" => {
            arguments
                .positional
                .pop_if(|last| matches!(last, Value::Bool(true)));
            let [dtype, handle, index] = arguments.required(["dtype", "var", "index"])?;
            Ok(access::raw_load(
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
        Scalar::F16 => 65504.0,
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
                let (indices, mask) = (access::indices(buffer, at)?, Some(mask.to_condition()?));
                Ok(Load::new(buffer, indices, mask).into())
            }
            _ => refuse!("`T.masked_load` takes a type, a buffer, indices and a mask"),
        },
        "tvm_access_ptr" => {
            let [_, data, offset, ..] =
                arguments.required(["ptype", "data", "offset", "extent", "rw_mask"])?;
            match data.to_handle()?.kind() {
                ExprKind::Data(buffer) => access::flat_address(buffer, &offset),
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
        return Ok(region
            .buffer
            .address_of(region.ranges.iter().map(|range| &range.min)));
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
        Math::Abs
            if let Some(size) = x
                .as_number()
                .and_then(|x| Number::math(function, &[x]))
                .filter(|_| ty.is_int()) =>
        {
            return Ok(size.into());
        }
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
