//! Index maps in TVM's JSON: a list of nodes, each of which refers to earlier ones by position.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::arith::IndexMap;
use crate::ext::*;
use crate::ir::{Expr, ExprKind, Scalar, UnaryOp, Var, VarKind};
use crate::schedule::decode::{tvm_type_name, type_named};
use crate::tvm_names::NODES;
use crate::{Result, ensure, error, limits};

const IF_THEN_ELSE: &str = "prim.if_then_else";

/// What TVM writes where JSON has no number.
const NON_FINITE: [&str; 3] = ["Infinity", "-Infinity", "NaN"];

/// The most nodes in one result of a map. Real ones have a handful.
const RESULT_NODES: usize = 256;

/// Checks that `map` is small and holds only what a trace can store.
pub(in crate::schedule) fn check_storable(map: &IndexMap) -> Result<()> {
    let rank = limits::RANK;
    let fits = map.params.len() <= rank && map.results.len() <= 2 * rank;
    ensure!(
        fits,
        Limit,
        "an index map is past the limit of {rank} dimensions"
    );
    for (position, param) in map.params.iter().enumerate() {
        let is_new = !map.params[..position].contains(param);
        ensure!(
            is_new && param.expr().is_index(),
            Schedule,
            "`{param}` cannot be an index of a map"
        );
    }
    for result in &map.results {
        check_size(result)?;
        let unsupported = result.any(|expr| {
            use ExprKind::*;
            !matches!(
                expr.kind(),
                Int(_) | Float(_) | Var(_) | Cast(_) | Unary(..) | Binary(..) | Select(..) | If(..)
            )
        });
        ensure!(
            !unsupported,
            Schedule,
            "an index map holds only operators on indices, not `{result}`"
        );
    }
    Ok(())
}

fn check_size(expr: &Expr) -> Result<()> {
    let fits = expr.nodes() <= RESULT_NODES;
    ensure!(
        fits,
        Limit,
        "an index map is past the limit of {RESULT_NODES} nodes in a result"
    );
    Ok(())
}

pub(super) fn read(text: &str) -> Result<IndexMap> {
    let mut text = text.to_owned();
    for word in NON_FINITE {
        for key in ["\"value\":", "\"value\": "] {
            text = text.replace(&format!("{key}{word}"), &format!("{key}\"{word}\""));
        }
    }
    let graph: Value = serde_json::from_str(&text)
        .map_err(|cause| error!(Syntax, "an index map is malformed: {cause}"))?;
    let mut reader = Reader {
        nodes: graph["nodes"].as_array().map_or(&[], Vec::as_slice),
        exprs: Vec::new(),
    };
    for node in reader.nodes {
        let expr = reader.expression(node);
        expr.iter().try_for_each(check_size)?;
        reader.exprs.push(expr);
    }
    let map = reader.index_map(&graph["root_index"]).ok_or_else(|| {
        error!(
            Syntax,
            "an index map is malformed, or uses more than operators on its indices"
        )
    })?;
    check_storable(&map)?;
    Ok(map)
}

struct Reader<'a> {
    nodes: &'a [Value],
    /// For each node so far, the expression that it is.
    exprs: Vec<Option<Expr>>,
}

impl<'a> Reader<'a> {
    fn data(&self, position: &Value) -> Option<&'a Value> {
        Some(&self.nodes.get(usize::try_from(position.as_u64()?).ok()?)?["data"])
    }

    fn operand(&self, position: &Value) -> Option<Expr> {
        self.exprs
            .get(usize::try_from(position.as_u64()?).ok()?)?
            .clone()
    }

    fn operands(&self, array: &Value) -> Option<Vec<Expr>> {
        let positions = self.data(array)?.as_array()?;
        positions
            .iter()
            .map(|position| self.operand(position))
            .collect()
    }

    fn index_map(&self, position: &Value) -> Option<IndexMap> {
        let data = self.data(position)?;
        let params = self.operands(&data["initial_indices"])?;
        let params: Option<_> = params.iter().map(|param| param.as_var().cloned()).collect();
        Some(IndexMap::new(
            params?,
            self.operands(&data["final_indices"])?,
        ))
    }

    fn expression(&self, node: &Value) -> Option<Expr> {
        let (kind, data) = (node["type"].as_str()?, &node["data"]);
        let scalar = type_named(self.data(&data["ty"])?["dtype"].as_str()?)?;
        let operand = |field: &str| self.operand(&data[field]);
        let is_choice =
            |c: &Expr, a: &Expr, b: &Expr| c.scalar() == Scalar::Bool && a.dtype() == b.dtype();
        Some(match kind {
            "ir.Var" => {
                let is_index = matches!(scalar, Scalar::I32 | Scalar::I64);
                let kind = if is_index {
                    VarKind::Index
                } else {
                    VarKind::Data
                };
                Var::new(self.data(&data["name"])?.as_str()?, scalar, kind).into()
            }
            "ir.IntImm" => Expr::from(self.data(&data["value"])?.as_i64()?).cast(scalar),
            "ir.FloatImm" if scalar.is_float() => {
                let value = &data["value"];
                Expr::float(
                    value.as_f64().or_else(|| value.as_str()?.parse().ok())?,
                    scalar,
                )
            }
            "prim.Cast" => operand("value")?.cast(scalar),
            "prim.Not" | "prim.BitwiseNot" => !operand("a").filter(|a| !a.scalar().is_float())?,
            "prim.Select" => {
                let (c, a, b) = (
                    operand("condition")?,
                    operand("true_value")?,
                    operand("false_value")?,
                );
                is_choice(&c, &a, &b).then(|| Expr::select(c, a, b))?
            }
            "ir.Call" if self.data(&data["op"])? == IF_THEN_ELSE => {
                let [c, a, b] = self.operands(&data["args"])?.try_into().ok()?;
                is_choice(&c, &a, &b).then(|| Expr::if_else(c, a, b))?
            }
            _ => {
                let op = NODES.get(kind.strip_prefix("prim.")?)?;
                let (a, b) = (operand("a")?, operand("b")?);
                (a.dtype() == b.dtype()).then(|| Expr::binary(op, a, b))?
            }
        })
    }
}

pub(super) fn write(map: &IndexMap) -> String {
    let mut writer = Writer {
        nodes: vec![json!({"type": "None"})],
        vars: FxHashMap::default(),
    };
    let params: Vec<Expr> = map.params.iter().map(Var::expr).collect();
    let (params, results) = (writer.array(&params), writer.array(&map.results));
    let data = json!({"initial_indices": params, "final_indices": results, "inverse_index_map": 0});
    let root = writer.node("tirx.IndexMap", data);
    let metadata = json!({"tvm_version": "0.27.0"});
    let graph = json!({"root_index": root, "nodes": writer.nodes, "metadata": metadata});
    NON_FINITE.iter().fold(graph.to_string(), |text, word| {
        text.replace(
            &format!("\"value\":\"{word}\""),
            &format!("\"value\":{word}"),
        )
    })
}

struct Writer {
    nodes: Vec<Value>,
    vars: FxHashMap<Var, usize>,
}

impl Writer {
    fn node(&mut self, kind: &str, data: Value) -> usize {
        self.nodes.push(json!({"type": kind, "data": data}));
        self.nodes.len() - 1
    }

    fn array<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> usize {
        let items = exprs.into_iter().map(|expr| self.expr(expr)).collect();
        self.node("ffi.Array", items)
    }

    fn expr(&mut self, expr: &Expr) -> usize {
        if let Some(&known) = expr.as_var().and_then(|var| self.vars.get(var)) {
            return known;
        }
        let (kind, mut data) = expr.descend(|| self.fields(expr));

        let dtype = json!({"span": 0, "dtype": tvm_type_name(expr.scalar())});
        data["ty"] = self.node("ir.PrimType", dtype).into();
        data["span"] = 0.into();
        let position = self.node(&kind, data);
        self.vars
            .extend(expr.as_var().map(|var| (var.clone(), position)));
        position
    }

    fn fields(&mut self, expr: &Expr) -> (String, Value) {
        let (kind, data) = match expr.kind() {
            ExprKind::Var(var) => (
                "ir.Var",
                json!({"name": self.node("ffi.String", var.name().into())}),
            ),
            ExprKind::Int(value) => (
                "ir.IntImm",
                json!({"value": self.node("int", (*value).into())}),
            ),
            ExprKind::Float(bits) => {
                let value: Value = match f64::from_bits(*bits) {
                    f64::INFINITY => "Infinity".into(),
                    f64::NEG_INFINITY => "-Infinity".into(),
                    value if value.is_nan() => "NaN".into(),
                    value => value.into(),
                };
                ("ir.FloatImm", json!({"value": value}))
            }
            ExprKind::Cast(value) => ("prim.Cast", json!({"value": self.expr(value)})),
            ExprKind::Unary(UnaryOp::Neg, a) => return self.fields(&(a * -1)),
            ExprKind::Unary(_, a) if a.scalar() == Scalar::Bool => {
                ("prim.Not", json!({"a": self.expr(a)}))
            }
            ExprKind::Unary(_, a) => ("prim.BitwiseNot", json!({"a": self.expr(a)})),
            ExprKind::Binary(op, a, b) => {
                let kind = format!("prim.{}", NODES.name(*op).unwrap_or_default());
                return (kind, json!({"a": self.expr(a), "b": self.expr(b)}));
            }
            ExprKind::Select(c, a, b) => {
                let [c, a, b] = [c, a, b].map(|operand| self.expr(operand));
                (
                    "prim.Select",
                    json!({"condition": c, "true_value": a, "false_value": b}),
                )
            }
            ExprKind::If(c, a, b) => {
                let (op, args) = (
                    self.node("ir.Op", IF_THEN_ELSE.into()),
                    self.array([c, a, b]),
                );
                (
                    "ir.Call",
                    json!({"op": op, "args": args, "attrs": 0, "ty_args": self.array([])}),
                )
            }
            // No schedule accepts such a map, and no reader accepts this node.
            _ => ("Unsupported", json!({})),
        };
        (kind.into(), data)
    }
}
