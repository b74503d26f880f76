//! A trace as the Python that TVM prints for it.

use super::{Instruction, Names, Trace, listed, with_plain_names};
use crate::arith::IndexMap;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Scalar, UnaryOp};
use crate::schedule::Operand;
use crate::schedule::declare::{Form, Parameter, Role};
use crate::schedule::decode::tvm_type_name;

impl Trace {
    /// One line of Python for each instruction, as TVM's `Trace.as_python` gives.
    ///
    /// Unlike TVM it escapes text, so that the lines always parse.
    pub fn as_python(&self) -> Vec<String> {
        let names = Names::of(self);
        self.instructions
            .iter()
            .map(|instruction| line(instruction, &names))
            .collect()
    }
}

fn line(instruction: &Instruction, names: &Names) -> String {
    let primitive = instruction.primitive();
    let outputs = listed(instruction.outputs(), |output| names.get(output).into());
    let assignment = match instruction.outputs().len() {
        0 => String::new(),
        1 if primitive.returns_many => format!("{outputs}, = "),
        _ => format!("{outputs} = "),
    };
    let arguments = instruction.arguments();
    let arguments =
        arguments.filter_map(|(parameter, operand)| argument(parameter, operand, names));
    let function = instruction
        .function()
        .map(|name| format!("func_name={}", quoted(name)));
    let arguments = listed(arguments.chain(function), |text| text);
    format!("{assignment}sch.{}({arguments})", primitive.python_method)
}

fn argument(parameter: &Parameter, operand: &Operand, names: &Names) -> Option<String> {
    let access = |kind: &Operand| {
        if *kind == Operand::Int(0) {
            "read"
        } else {
            "write"
        }
    };
    let text = match (parameter.form, operand, operand.items()) {
        (_, Operand::None, _) if parameter.role == Role::Decision => return None,
        (Form::Consumers, _, []) => return None,
        (Form::Positional | Form::Loops, _, items) => {
            return Some(listed(items, |item| value(item, names)));
        }
        (Form::IndexAndKind, _, [index, kind]) => {
            let (index, kind) = (value(index, names), access(kind));
            return Some(format!("buffer_index={index}, buf_type=\"{kind}\""));
        }
        (Form::Buffer, _, [index, kind]) => {
            format!("(\"{}\", {})", access(kind), value(index, names))
        }
        (Form::Flag, Operand::Bool(true), _) => "True".into(),
        (Form::Flag, Operand::Bool(false), _) => "False".into(),
        (Form::Ranges, Operand::IndexMap(map), _) => {
            let map = &with_plain_names(map);
            let ranges = listed(map.results.chunks(2), |range| {
                format!("({})", listed(range, top))
            });
            format!("{}: [{ranges}]", lambda(map))
        }
        _ => value(operand, names),
    };
    Some(format!("{}={text}", parameter.name()))
}

fn value(operand: &Operand, names: &Names) -> String {
    match operand {
        Operand::None => "None".into(),
        Operand::Bool(flag) => u8::from(*flag).to_string(),
        Operand::Int(value) => value.to_string(),
        Operand::Float(value) => float(*value),
        Operand::Str(text) => quoted(text),
        Operand::Block(_) | Operand::Loop(_) | Operand::Value(_) => names.get(operand).into(),
        Operand::List(items) => format!("[{}]", listed(items, |item| value(item, names))),
        Operand::Map(items) => {
            let entry =
                |(key, item): (&String, _)| format!("{}: {}", quoted(key), value(item, names));
            format!("{{{}}}", listed(items, entry))
        }
        Operand::IndexMap(map) => {
            let map = &with_plain_names(map);
            format!("{}: ({},)", lambda(map), listed(&map.results, top))
        }
    }
}

/// A string of JSON is one of Python too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// C's `%.17g`.
fn float(value: f64) -> String {
    let scientific = format!("{value:.16e}");
    let parts = scientific.split_once('e');
    let Some((digits, Ok(exponent))) = parts.map(|(digits, rest)| (digits, rest.parse::<i32>()))
    else {
        return format!("float(\"{value}\")");
    };
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match exponent {
        -4..17 => trimmed(&format!(
            "{value:.*}",
            (16 - exponent).unsigned_abs() as usize
        )),
        _ => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}

fn lambda(map: &IndexMap) -> String {
    let params = listed(&map.params, ToString::to_string);
    format!("lambda {params}").trim_end().to_owned()
}

/// An expression of an index map, in parentheses unless it binds at least as tightly as `context`.
fn expression(expr: &Expr, context: u8) -> String {
    let ty = tvm_type_name(expr.scalar());
    let call = |name: &str, args: &[&Expr]| format!("T.{name}({})", listed(args, |arg| top(arg)));
    let infix = |symbol: &str, precedence: u8, a: &Expr, b: &Expr| {
        let text = format!(
            "{} {symbol} {}",
            expression(a, precedence),
            expression(b, precedence + 1)
        );
        if precedence < context {
            format!("({text})")
        } else {
            text
        }
    };
    expr.descend(|| match expr.kind() {
        ExprKind::Var(var) => var.name().to_owned(),
        ExprKind::Int(value) if expr.scalar() == Scalar::I32 => value.to_string(),
        ExprKind::Int(value) => format!("T.{ty}({value})"),
        ExprKind::Float(bits) => match f64::from_bits(*bits) {
            value if value.is_finite() && value.fract() == 0.0 => format!("T.{ty}({value:.1})"),
            value if value.is_finite() => format!("T.{ty}({value})"),
            value => format!("T.{ty}(\"{}\")", value.to_string().to_lowercase()),
        },
        ExprKind::Cast(value) => format!("T.Cast(\"{ty}\", {})", top(value)),
        ExprKind::Unary(UnaryOp::Neg, a) => infix("*", 5, a, &a.like(-1)),
        ExprKind::Unary(_, a) if a.scalar() == Scalar::Bool => call("Not", &[a]),
        ExprKind::Unary(_, a) => call("bitwise_not", &[a]),
        ExprKind::Binary(op, a, b) => match op {
            BinaryOp::Or => infix("or", 1, a, b),
            BinaryOp::And => infix("and", 2, a, b),
            BinaryOp::Add | BinaryOp::Sub => infix(op.name(), 4, a, b),
            BinaryOp::Mul => infix("*", 5, a, b),
            BinaryOp::FloorDiv => infix("//", 5, a, b),
            BinaryOp::FloorMod => infix("%", 5, a, b),
            BinaryOp::Div => call("Div", &[a, b]),
            BinaryOp::Rem => call("truncmod", &[a, b]),
            BinaryOp::Min | BinaryOp::Max => call(op.name(), &[a, b]),
            BinaryOp::BitAnd => call("bitwise_and", &[a, b]),
            BinaryOp::BitOr => call("bitwise_or", &[a, b]),
            BinaryOp::BitXor => call("bitwise_xor", &[a, b]),
            BinaryOp::Shl => call("shift_left", &[a, b]),
            BinaryOp::Shr => call("shift_right", &[a, b]),
            _ => infix(op.name(), 3, a, b),
        },
        ExprKind::Select(c, a, b) => call("Select", &[c, a, b]),
        ExprKind::If(c, a, b) => call("if_then_else", &[c, a, b]),
        _ => expr.to_string(),
    })
}

fn top(expr: &Expr) -> String {
    expression(expr, 0)
}
