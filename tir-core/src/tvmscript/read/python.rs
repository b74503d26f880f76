//! Python's own arithmetic and built-in functions, on values that are known while reading.

use std::cmp::Ordering;

use ruff_python_ast::Operator;

use super::arguments::Arguments;
use super::value::Value;
use super::{Result, operators, refuse};
use crate::ir::BinaryOp;
use crate::limits::EXPRESSION_NODES;

/// The names that need no import.
pub(super) const BUILTINS: &[&str] = &[
    "abs",
    "bool",
    "dict",
    "float",
    "int",
    "isinstance",
    "len",
    "list",
    "max",
    "min",
    "range",
    "str",
    "tuple",
];

fn as_float(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(value) => Some(value),
        _ => as_int(value).map(|value| value as f64),
    }
}

fn as_int(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(value) => Some(value),
        Value::Bool(flag) => Some(flag.into()),
        _ => None,
    }
}

/// `a op b`, or `None` if it is for TVM to build.
pub(super) fn arithmetic(op: Operator, a: &Value, b: &Value) -> Option<Result<Value>> {
    let result = match (op, a, b) {
        (Operator::Add, Value::List(a), Value::List(b)) => Some(Value::List([&a[..], b].concat())),
        (Operator::Add, Value::Str(a), Value::Str(b)) => Some(Value::Str(format!("{a}{b}").into())),
        (Operator::Mult, Value::List(items), Value::Int(count)) => repeats(
            *count,
            items.iter().all(Value::is_literal).then_some(items.len()),
        )
        .map(|count| Value::List(vec![&items[..]; count].concat())),
        (Operator::Mult, Value::Str(text), Value::Int(count)) => {
            repeats(*count, Some(text.len())).map(|count| Value::Str(text.repeat(count).into()))
        }
        _ => match (as_int(a), as_int(b)) {
            (Some(a), Some(b)) if op != Operator::Div && (op != Operator::Pow || b >= 0) => {
                int_arithmetic(op, a, b).map(Value::Int)
            }
            _ => float_arithmetic(op, as_float(a)?, as_float(b)?).map(Value::Float),
        },
    };
    Some(result.map_or_else(
        || refuse!("this `{op}` has no result, or too large a one"),
        Ok,
    ))
}

fn repeats(count: i128, length: Option<usize>) -> Option<usize> {
    let count = usize::try_from(count.max(0)).ok()?;
    (count.checked_mul(length?.max(1))? <= EXPRESSION_NODES).then_some(count)
}

fn int_arithmetic(op: Operator, a: i128, b: i128) -> Option<i128> {
    let quotient = || Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    match op {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mult => a.checked_mul(b),
        Operator::FloorDiv => quotient(),
        Operator::Mod => a.checked_sub(quotient()?.checked_mul(b)?),
        Operator::Pow => a.checked_pow(b.try_into().ok()?),
        Operator::LShift => a.checked_mul(2_i128.checked_pow(b.try_into().ok()?)?),
        Operator::RShift => a.checked_shr(b.min(127).try_into().ok()?),
        Operator::BitAnd => Some(a & b),
        Operator::BitOr => Some(a | b),
        Operator::BitXor => Some(a ^ b),
        Operator::Div | Operator::MatMult => None,
    }
}

fn float_arithmetic(op: Operator, a: f64, b: f64) -> Option<f64> {
    match op {
        Operator::Add => Some(a + b),
        Operator::Sub => Some(a - b),
        Operator::Mult => Some(a * b),
        Operator::Pow => Some(a.powf(b)),
        Operator::Div if b != 0.0 => Some(a / b),
        Operator::FloorDiv if b != 0.0 => Some((a / b).floor()),
        Operator::Mod if b != 0.0 => Some(a - (a / b).floor() * b),
        _ => None,
    }
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        _ => as_float(a)?.partial_cmp(&as_float(b)?),
    }
}

/// Whether an `if` takes `value` as true, or `None` if that is for TVM to build.
pub(super) fn truth(value: &Value) -> Option<bool> {
    Some(match value {
        Value::None => false,
        Value::Str(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Dict(entries) => !entries.is_empty(),
        number => as_float(number)? != 0.0,
    })
}

fn are_equal(a: &Value, b: &Value) -> Option<bool> {
    match (a, b) {
        (Value::None, _) | (_, Value::None) => Some(matches!((a, b), (Value::None, Value::None))),
        (Value::List(a), Value::List(b)) => (a.iter().zip(b))
            .try_fold(a.len() == b.len(), |same, (a, b)| {
                Some(same && are_equal(a, b)?)
            }),
        (Value::Dict(_), Value::Dict(_)) => None,
        _ => truth(a)
            .and(truth(b))
            .map(|_| order(a, b) == Some(Ordering::Equal)),
    }
}

/// `item in collection`, or `None` if that is not known.
pub(super) fn contains(collection: &Value, item: &Value) -> Option<bool> {
    let or_is = |found: bool, other: &Value| Some(found || are_equal(item, other)?);
    match (collection, item) {
        (Value::Str(text), Value::Str(part)) => Some(text.contains(&**part)),
        (Value::List(items), _) => items.iter().try_fold(false, or_is),
        (Value::Dict(entries), _) => entries.iter().map(|(key, _)| key).try_fold(false, or_is),
        _ => None,
    }
}

/// The value that a dictionary has for `key`.
pub(super) fn entry<'a>(entries: &'a [(Value, Value)], key: &Value) -> Option<&'a Value> {
    let is_key = |(other, _): &&(Value, Value)| are_equal(key, other) == Some(true);
    entries.iter().rfind(is_key).map(|(_, value)| value)
}

/// A method that changes nothing, or `None` if `owner` has no such one.
pub(super) fn method(owner: &Value, name: &str, arguments: &[Value]) -> Option<Value> {
    let any_part = |parts: &Value, test: &dyn Fn(&str) -> bool| {
        let or_passes = |found: bool, part: &Value| Some(found || test(part.to_str().ok()?));
        parts
            .items()
            .iter()
            .try_fold(false, or_passes)
            .map(Value::Bool)
    };
    match (owner, name, arguments) {
        (Value::Str(text), "startswith", [parts]) => {
            any_part(parts, &|part| text.starts_with(part))
        }
        (Value::Str(text), "endswith", [parts]) => any_part(parts, &|part| text.ends_with(part)),
        (Value::Dict(entries), "items", []) => {
            let pair =
                |(key, value): &(Value, Value)| Value::List(vec![key.clone(), value.clone()]);
            Some(Value::List(entries.iter().map(pair).collect()))
        }
        (Value::Dict(entries), "get", [key, default @ ..]) if truth(key).is_some() => Some(
            entry(entries, key)
                .or(default.first())
                .cloned()
                .unwrap_or(Value::None),
        ),
        _ => None,
    }
}

/// `isinstance(value, types)`, for the types whose values can be told apart here.
fn is_instance(value: &Value, types: &Value) -> Option<bool> {
    truth(value)?;
    types.items().iter().try_fold(false, |found, ty| {
        let Value::Path(ty) = ty else { return None };
        let is = match &**ty {
            "bool" => matches!(value, Value::Bool(_)),
            "int" => matches!(value, Value::Bool(_) | Value::Int(_)),
            "float" => matches!(value, Value::Float(_)),
            "str" => matches!(value, Value::Str(_)),
            "dict" => matches!(value, Value::Dict(_)),
            _ => return None,
        };
        Some(found || is)
    })
}

/// A comparison, or `None` if it is for TVM to build.
pub(super) fn compare(op: BinaryOp, a: &Value, b: &Value) -> Option<bool> {
    if matches!(op, BinaryOp::Eq | BinaryOp::Ne) {
        return are_equal(a, b).map(|equal| equal == (op == BinaryOp::Eq));
    }
    let order = order(a, b)?;
    Some(match op {
        BinaryOp::Lt => order.is_lt(),
        BinaryOp::Le => order.is_le(),
        BinaryOp::Gt => order.is_gt(),
        _ => order.is_ge(),
    })
}

/// A constant of `math` or `numpy`.
pub(super) fn constant(path: &str) -> Option<Value> {
    let name = path.strip_prefix("math.").or(path.strip_prefix("numpy."))?;
    Some(Value::Float(match name {
        "pi" => std::f64::consts::PI,
        "tau" => std::f64::consts::TAU,
        "e" => std::f64::consts::E,
        "inf" => f64::INFINITY,
        "nan" => f64::NAN,
        _ => return None,
    }))
}

/// What `str(value)` gives.
pub(super) fn text(value: &Value) -> Result<String> {
    match value {
        Value::Str(text) => Ok(text.to_string()),
        Value::Int(value) => Ok(value.to_string()),
        other => other.expected("a string or an integer"),
    }
}

pub(super) fn call(path: &str, arguments: Arguments) -> Result<Value> {
    if path == "dict" && arguments.positional.is_empty() {
        let entry = |(key, value): (String, Value)| (Value::Str(key.into()), value);
        return Ok(Value::Dict(
            arguments.keywords.into_iter().map(entry).collect(),
        ));
    }
    let values = arguments.rest()?;
    let number = values
        .first()
        .and_then(as_float)
        .filter(|_| values.len() == 1);
    Ok(match (path, &values[..], number) {
        ("len", [Value::List(items)], _) => Value::Int(items.len() as i128),
        ("list" | "tuple", [list @ Value::List(_)], _) => list.clone(),
        ("bool", [value], _) if let Some(truth) = truth(value) => Value::Bool(truth),
        ("isinstance", [value, types], _) if let Some(is) = is_instance(value, types) => {
            Value::Bool(is)
        }
        ("str", [value], _) => Value::Str(text(value)?.into()),
        ("int", [value @ (Value::Int(_) | Value::Expr(_))], _) => Value::Int(value.to_int()?),
        ("int", _, Some(x)) => Value::Int(x as i128),
        ("float", [Value::Str(text)], _) => match text.trim().parse() {
            Ok(value) => Value::Float(value),
            Err(_) => return refuse!("{text:?} is not a number"),
        },
        ("float", _, Some(x)) => Value::Float(x),
        ("abs", [Value::Int(value)], _) => Value::Int(value.saturating_abs()),
        ("abs", _, Some(x)) => Value::Float(x.abs()),
        ("min" | "max", [Value::List(items)], _) => extreme(path, items)?,
        ("min" | "max", items, _) => extreme(path, items)?,
        ("range", [stop], _) => integers(0, stop.to_int()?)?,
        ("range", [start, stop], _) => integers(start.to_int()?, stop.to_int()?)?,
        ("math.ceil", _, Some(x)) => Value::Int(x.ceil() as i128),
        ("math.floor", _, Some(x)) => Value::Int(x.floor() as i128),
        ("math.sqrt" | "numpy.sqrt", _, Some(x)) => Value::Float(x.sqrt()),
        ("math.exp" | "numpy.exp", _, Some(x)) => Value::Float(x.exp()),
        ("math.log" | "numpy.log", _, Some(x)) => Value::Float(x.ln()),
        ("math.log2" | "numpy.log2", _, Some(x)) => Value::Float(x.log2()),
        _ => {
            return refuse!(
                "this call of `{path}` is not supported";
                "the file is read and never run, so write the value in its place"
            );
        }
    })
}

fn integers(start: i64, stop: i64) -> Result<Value> {
    if stop.saturating_sub(start) > EXPRESSION_NODES as i64 {
        return refuse!("this list is longer than the limit of {EXPRESSION_NODES}");
    }
    Ok(Value::List(
        (start..stop).map(|n| Value::Int(n.into())).collect(),
    ))
}

fn extreme(name: &str, items: &[Value]) -> Result<Value> {
    let (op, better) = match name {
        "min" => (BinaryOp::Min, Ordering::Less),
        _ => (BinaryOp::Max, Ordering::Greater),
    };
    let Some((first, rest)) = items.split_first() else {
        return refuse!("`{name}` needs an argument");
    };
    rest.iter()
        .try_fold(first.clone(), |best, item| match order(item, &best) {
            Some(order) if order == better => Ok(item.clone()),
            Some(_) => Ok(best),
            None => operators::apply(op, &best, item).map(Value::Expr),
        })
}
