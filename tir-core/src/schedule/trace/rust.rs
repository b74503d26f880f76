//! A trace as Rust that calls the same primitives.

use rustc_hash::FxHashSet;

use super::{Instruction, Names, Trace, add_uses, listed, with_plain_names};
use crate::arith::IndexMap;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind};
use crate::schedule::Operand;
use crate::schedule::declare::{Form, Parameter};

impl Trace {
    /// Statements that apply the trace to a [`Schedule`](crate::schedule::Schedule) named `s`.
    ///
    /// They use `?`, and names from the `schedule` and `ir` modules.
    pub fn to_rust(&self) -> String {
        let (names, mut used) = (Names::of(self), FxHashSet::default());
        for instruction in &self.instructions {
            add_uses(instruction, &mut used);
        }
        let (mut text, mut function) = (String::new(), "main");
        for instruction in &self.instructions {
            if let Some(named) = instruction.function().filter(|named| *named != function) {
                text += &format!("s.work_on({named:?})?;\n");
                function = named;
            }
            let binding = binding(instruction, &names, &used);
            text += &format!("{binding}s.{}?;\n", call(instruction, &names));
        }
        text
    }
}

fn binding(instruction: &Instruction, names: &Names, used: &FxHashSet<u64>) -> String {
    let pattern = listed(instruction.outputs(), |output| {
        let is_used = output.handle().is_some_and(|id| used.contains(&id));
        if is_used { names.get(output) } else { "_" }.to_owned()
    });
    match pattern.as_str() {
        _ if instruction.primitive().returns_many => format!("let [{pattern}] = "),
        "" | "_" => String::new(),
        _ => format!("let {pattern} = "),
    }
}

fn call(instruction: &Instruction, names: &Names) -> String {
    let primitive = instruction.primitive();
    let is_usual = |(parameter, operand): (&Parameter, &Operand)| {
        parameter
            .default
            .is_none_or(|default| default() == *operand)
    };
    let short = instruction.arguments().all(is_usual);
    let passed = instruction
        .arguments()
        .filter(|(parameter, _)| !short || parameter.default.is_none());
    let arguments = listed(passed, |(parameter, operand)| {
        argument(parameter.form, operand, names)
    });
    let method = if short {
        primitive.method
    } else {
        primitive.full_method
    };
    format!("{method}({arguments})")
}

fn argument(form: Form, operand: &Operand, names: &Names) -> String {
    match (form, operand.items()) {
        (Form::Factors, factors) => format!("[{}]", factor_list(factors, names)),
        (Form::Buffer | Form::IndexAndKind, [index, kind]) => {
            let kind = if *kind == Operand::Int(0) {
                "Read"
            } else {
                "Write"
            };
            format!("BufferIndex::{kind}({})", value(index, names))
        }
        (Form::Pairs, pairs) => {
            let pair =
                |pair: &Operand| format!("({})", listed(pair.items(), |item| value(item, names)));
            format!("[{}]", listed(pairs, pair))
        }
        (Form::Annotation, items) if !is_uniform(items) => spelled_out(operand, names),
        _ => value(operand, names),
    }
}

/// Whether Rust can infer one simple type for all of them.
fn is_uniform(items: &[Operand]) -> bool {
    let kinds: FxHashSet<_> = items.iter().map(std::mem::discriminant).collect();
    kinds.len() == 1 && !matches!(items[0], Operand::List(_) | Operand::Map(_))
}

fn factor_list(factors: &[Operand], names: &Names) -> String {
    let known: Vec<_> = factors
        .iter()
        .filter(|f| **f != Operand::None)
        .cloned()
        .collect();
    listed(factors, |factor| {
        let text = value(factor, names);
        match (factor, is_uniform(&known)) {
            (Operand::None, false) => "Factor::Inferred".into(),
            (Operand::Value(_), false) => format!("Factor::Sampled({text})"),
            (_, false) => format!("Factor::Fixed({text})"),
            (Operand::Int(_) | Operand::Value(_), true) if known.len() < factors.len() => {
                format!("Some({text})")
            }
            (_, true) => text,
        }
    })
}

fn value(operand: &Operand, names: &Names) -> String {
    match operand {
        Operand::None => "None".into(),
        Operand::Bool(flag) => flag.to_string(),
        Operand::Int(value) => value.to_string(),
        Operand::Float(value) => float(*value),
        Operand::Str(text) => format!("{text:?}"),
        Operand::Block(_) | Operand::Loop(_) | Operand::Value(_) => names.get(operand).into(),
        Operand::List(items) => format!("[{}]", listed(items, |item| value(item, names))),
        Operand::Map(_) => spelled_out(operand, names),
        Operand::IndexMap(map) => {
            let map = with_plain_names(map);
            let params = listed(&map.params, ToString::to_string);
            let results = listed(&map.results, |result| {
                expression(result, &map, Slot::Argument)
            });
            format!("index_map!(|{params}| [{results}])")
        }
    }
}

/// The expression that builds the operand itself.
fn spelled_out(operand: &Operand, names: &Names) -> String {
    let item = |item: &Operand| spelled_out(item, names);
    let (variant, text) = match operand {
        Operand::Bool(_) => ("Bool", value(operand, names)),
        Operand::Int(_) => ("Int", value(operand, names)),
        Operand::Float(_) => ("Float", value(operand, names)),
        Operand::Value(_) => ("Value", value(operand, names)),
        Operand::Str(text) => ("Str", format!("{text:?}.into()")),
        Operand::List(items) => ("List", format!("vec![{}]", listed(items, item))),
        Operand::Map(items) => {
            let entries = listed(items, |(key, value)| {
                format!("({key:?}.into(), {})", item(value))
            });
            ("Map", format!("[{entries}].into()"))
        }
        _ => return value(operand, names),
    };
    format!("Operand::{variant}({text})")
}

fn float(value: f64) -> String {
    match value {
        f64::INFINITY => "f64::INFINITY".into(),
        f64::NEG_INFINITY => "f64::NEG_INFINITY".into(),
        _ if value.is_nan() => "f64::NAN".into(),
        _ => format!("{value:?}"),
    }
}

/// Where an expression stands, which decides whether it needs parentheses or a conversion.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    /// Takes anything that converts to an `Expr`.
    Argument,
    /// Right of an operator.
    Right,
    /// Left of an operator, or before a dot.
    Left,
}

fn expression(expr: &Expr, map: &IndexMap, slot: Slot) -> String {
    let inner = |expr: &Expr, slot| expression(expr, map, slot);
    let owned = |expr: &Expr| format!("Expr::from({})", inner(expr, Slot::Argument));
    let grouped = |text: String| {
        if slot == Slot::Argument {
            text
        } else {
            format!("({text})")
        }
    };
    expr.descend(|| match expr.kind() {
        ExprKind::Int(_) | ExprKind::Float(_) if slot == Slot::Left => owned(expr),
        ExprKind::Int(value) => expr
            .as_bool()
            .map_or(value.to_string(), |flag| flag.to_string()),
        ExprKind::Float(bits) => float(f64::from_bits(*bits)),
        ExprKind::Var(var) if map.params.contains(var) => var.name().to_owned(),
        ExprKind::Var(var) => format!("size({:?})", var.name()),
        ExprKind::Cast(a) => format!("{}.cast(Scalar::{:?})", inner(a, Slot::Left), expr.scalar()),
        ExprKind::Unary(op, a) => grouped(format!("{op}{}", inner(a, Slot::Left))),
        ExprKind::Binary(op, a, b) => match method_of(*op) {
            Some(method) => format!(
                "{}.{method}({})",
                inner(a, Slot::Left),
                inner(b, Slot::Argument)
            ),
            None => grouped(format!(
                "{} {op} {}",
                inner(a, Slot::Left),
                inner(b, Slot::Right)
            )),
        },
        ExprKind::Select(c, a, b) => format!("Expr::select({})", listed([c, a, b], owned)),
        ExprKind::If(c, a, b) => format!("Expr::if_else({})", listed([c, a, b], owned)),
        _ => expr.to_string(),
    })
}

/// The method of [`Expr`] for an operator that Rust cannot overload.
fn method_of(op: BinaryOp) -> Option<&'static str> {
    Some(match op {
        BinaryOp::FloorDiv | BinaryOp::FloorMod | BinaryOp::Min | BinaryOp::Max => op.name(),
        BinaryOp::And => "and",
        BinaryOp::Or => "or",
        BinaryOp::Eq => "equals",
        BinaryOp::Ne => "not_equals",
        BinaryOp::Lt => "lt",
        BinaryOp::Le => "le",
        BinaryOp::Gt => "gt",
        BinaryOp::Ge => "ge",
        _ => return None,
    })
}
