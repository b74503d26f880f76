//! Writes expressions. Those that TVM lacks are written as others with the same value.

use super::Writer;
use super::names::quoted;
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, Buffer, Builtin, Call, Callee, Expr, ExprKind, Math, Range, Region, Scalar,
    UnaryOp,
};
use crate::limits::EXPRESSION_NODES;
use crate::tvm_names::NODES;
use crate::tvmscript::fold;
use crate::tvmscript::spelling::{C_MATH, MATH, OPERATORS, dtype_name};

/// How tightly Python's operators bind, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Unary,
    Atom,
}

type Text = (String, Binding);

fn atom(text: String) -> Text {
    (text, Binding::Atom)
}

pub(super) fn truth(flag: bool) -> &'static str {
    if flag { "True" } else { "False" }
}

/// A float as TVM takes it: those that Python has no literal for are strings.
pub(super) fn float(value: f64) -> String {
    if value.is_finite() {
        format!("{value:?}")
    } else {
        quoted(&value.to_string().to_lowercase())
    }
}

fn infix(op: BinaryOp, a: &Expr) -> Option<(&'static str, Binding)> {
    use BinaryOp::*;
    let binding = match op {
        // On vectors, TVM takes `and` and `or` for `&` and `|`.
        And if a.lanes() == 1 => return Some(("and", Binding::And)),
        Or if a.lanes() == 1 => return Some(("or", Binding::Or)),
        FloorDiv => return Some(("//", Binding::Product)),
        FloorMod => return Some(("%", Binding::Product)),
        Div if a.scalar().is_float() => Binding::Product,
        Mul => Binding::Product,
        Add | Sub => Binding::Sum,
        Shl | Shr => Binding::Shift,
        BitAnd => Binding::BitAnd,
        BitXor => Binding::BitXor,
        BitOr => Binding::BitOr,
        _ if op.is_comparison() => Binding::Comparison,
        _ => return None,
    };
    Some((op.name(), binding))
}

impl Writer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> String {
        self.bound(expr).0
    }

    pub(super) fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        exprs
            .into_iter()
            .map(|expr| self.expr(expr))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// `expr`, in parentheses unless `fits` accepts how tightly it binds.
    fn operand(&mut self, expr: &Expr, fits: impl FnOnce(Binding) -> bool) -> String {
        match self.bound(expr) {
            (text, binding) if fits(binding) => text,
            (text, _) => format!("({text})"),
        }
    }

    fn apply<'e>(&mut self, function: &str, operands: impl IntoIterator<Item = &'e Expr>) -> Text {
        atom(format!("T.{function}({})", self.list(operands)))
    }

    /// A call whose first argument is the type of `result`.
    fn apply_typed(&mut self, function: &str, result: &Expr, rest: &str) -> Text {
        atom(format!(
            "T.{function}({}, {rest})",
            quoted(&dtype_name(result.dtype()))
        ))
    }

    fn bound(&mut self, expr: &Expr) -> Text {
        if self.failure.is_some() || expr.nodes() > EXPRESSION_NODES {
            return atom(self.lacks(format_args!(
                "more than {EXPRESSION_NODES} nodes in one expression"
            )));
        }
        expr.descend(|| self.node(expr))
    }

    fn node(&mut self, expr: &Expr) -> Text {
        let ty = dtype_name(expr.dtype());
        match expr.kind() {
            ExprKind::Int(value) => match expr.scalar() {
                Scalar::I32 => (
                    value.to_string(),
                    if *value < 0 {
                        Binding::Unary
                    } else {
                        Binding::Atom
                    },
                ),
                Scalar::Bool => atom(format!("T.bool({})", truth(*value != 0))),
                Scalar::U64 if *value < 0 => {
                    atom(format!("T.IntImm(\"{ty}\", {})", value.cast_unsigned()))
                }
                _ => atom(format!("T.{ty}({value})")),
            },
            ExprKind::Float(bits) => atom(format!("T.{ty}({})", float(f64::from_bits(*bits)))),
            ExprKind::Var(var) => {
                self.is_irregular |= self
                    .loops
                    .get(var)
                    .is_some_and(|(_, around)| *around < self.blocks_with_axes);
                atom(self.name(var.id(), var.name()))
            }
            ExprKind::Cast(value) => match value.kind() {
                ExprKind::Math(Math::LeadingZeros, args)
                    if expr.dtype() == Scalar::I32 && value.dtype() != Scalar::I32 =>
                {
                    self.apply("clz", args)
                }
                _ => {
                    let value = self.expr(value);
                    self.apply_typed("Cast", expr, &value)
                }
            },
            ExprKind::Bitcast(value) => {
                let value = self.expr(value);
                self.apply_typed("reinterpret", expr, &value)
            }
            ExprKind::Unary(op, value) => self.unary(*op, value),
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b),
            ExprKind::Math(function, args) => self.math(*function, args, expr),
            ExprKind::Select(condition, a, b) => self.apply("Select", [condition, a, b]),
            ExprKind::If(condition, a, b) => self.apply("if_then_else", [condition, a, b]),
            ExprKind::Let(var, value, body) => {
                let (name, value) = (self.name(var.id(), var.name()), self.expr(value));
                atom(format!(
                    "T.Let({}, where={{{name}: {value}}})",
                    self.expr(body)
                ))
            }
            ExprKind::Load(load) => match &load.mask {
                Some(mask) => {
                    let rest = format!(
                        "{}, {}",
                        self.buffer(&load.buffer),
                        self.list(load.indices.iter().chain([mask]))
                    );
                    self.apply_typed("masked_load", expr, &rest)
                }
                None => atom(self.element(&load.buffer, &load.indices)),
            },
            ExprKind::Ramp(base, stride) => atom(format!(
                "T.Ramp({}, {})",
                self.list([base, stride]),
                expr.lanes()
            )),
            ExprKind::Broadcast(value) => atom(format!(
                "T.Broadcast({}, {})",
                self.expr(value),
                expr.lanes()
            )),
            ExprKind::Shuffle(vectors, lanes) => {
                atom(format!("T.Shuffle([{}], {lanes:?})", self.list(vectors)))
            }
            ExprKind::Reduce(op, vector) => {
                let lanes =
                    (0..vector.lanes()).map(|lane| Expr::shuffle(vec![vector.clone()], vec![lane]));
                self.bound(
                    &lanes
                        .reduce(|a, b| Expr::binary(*op, a, b))
                        .unwrap_or_else(|| vector.clone()),
                )
            }
            ExprKind::AddressOf(buffer, indices) => {
                atom(format!("T.address_of({})", self.element(buffer, indices)))
            }
            ExprKind::Data(buffer) => atom(format!("{}.data", self.buffer(buffer))),
            ExprKind::RawLoad(handle, index) => atom(self.raw_access(handle, index, expr.scalar())),
            ExprKind::Call(call) => self.call(call, expr),
            _ => atom(self.lacks(format_args!("`{expr}`"))),
        }
    }

    fn unary(&mut self, op: UnaryOp, value: &Expr) -> Text {
        match op {
            UnaryOp::Neg if value.scalar().is_unsigned() => {
                self.binary(BinaryOp::Sub, &value.like(0), value)
            }
            UnaryOp::Neg => self.apply("Mul", [value, &value.like(-1)]),
            UnaryOp::Not if value.scalar() == Scalar::Bool => (
                format!("not {}", self.operand(value, |inner| inner >= Binding::Not)),
                Binding::Not,
            ),
            UnaryOp::Not if value.as_number().is_some() => self.apply("BitwiseNot", [value]),
            UnaryOp::Not => (
                format!("~{}", self.operand(value, |inner| inner >= Binding::Unary)),
                Binding::Unary,
            ),
            _ => unreachable!("tir-ir has no other kind of unary operator"),
        }
    }

    fn binary(&mut self, op: BinaryOp, a: &Expr, b: &Expr) -> Text {
        let floor = || Expr::math(Math::Floor, [a / b]);
        let function = match op {
            BinaryOp::FloorDiv if a.scalar().is_float() => return self.bound(&floor()),
            BinaryOp::FloorMod if a.scalar().is_float() => return self.bound(&(a - floor() * b)),
            BinaryOp::Rem if a.scalar().is_float() && fold::exact(op, a, b).is_none() => {
                Some("fmod")
            }
            _ if fold::in_tvm(op, a, b) => None,
            _ if let Some((symbol, binding)) = infix(op, a) => {
                // Python would chain two comparisons.
                let left = self.operand(a, |inner| {
                    inner > binding || inner == binding && !op.is_comparison()
                });
                return (
                    format!(
                        "{left} {symbol} {}",
                        self.operand(b, |inner| inner > binding)
                    ),
                    binding,
                );
            }
            _ => OPERATORS.name(op),
        };
        self.apply(function.or(NODES.name(op)).unwrap_or_default(), [a, b])
    }

    fn math(&mut self, function: Math, args: &[Expr], result: &Expr) -> Text {
        let Some(x) = args.first() else {
            return atom(self.lacks(format_args!("`{function}` of nothing")));
        };
        let ty = x.scalar();
        match (function, MATH.name(function), C_MATH.name(function)) {
            (Math::Abs, ..) if ty.is_int() => self.apply("abs", args),
            (Math::IsInfinite, ..) => self.apply("isinf", args),
            (Math::IsFinite, ..) => self.apply("isfinite", args),
            (Math::LeadingZeros, ..) => {
                let count = self.apply("clz", args);
                if ty == Scalar::I32 {
                    count
                } else {
                    self.apply_typed("Cast", result, &count.0)
                }
            }
            (Math::TrailingZeros, ..) => self.apply("popcount", [&(!x & (x - x.like(1)))]),
            (Math::SaturatingAdd | Math::SaturatingSub, ..) if let [a, b] = args => {
                self.bound(&saturating(function, a, b))
            }
            (_, Some(name), _) => self.apply(name, args),
            (_, _, Some(_)) if ty.bytes() < 4 => {
                self.bound(&Expr::math(function, [x.cast(Scalar::F32)]).cast(ty))
            }
            (_, _, Some(name)) => {
                let rest = format!(
                    "\"{name}{}\", {}",
                    if ty == Scalar::F32 { "f" } else { "" },
                    self.list(args)
                );
                self.apply_typed("call_pure_extern", result, &rest)
            }
            _ => atom(self.lacks(format_args!("`{function}`"))),
        }
    }

    fn call(&mut self, call: &Call, result: &Expr) -> Text {
        let args = call.args.iter().map(|arg| match arg {
            Arg::Value(value) => self.expr(value),
            Arg::Buffer(region) if *region == region.buffer.full_region() => {
                self.buffer(&region.buffer)
            }
            Arg::Buffer(region) => self.lacks(format_args!(
                "a slice of `{}` as an argument; run InlinePrivateFunctions first",
                region.buffer.name
            )),
            _ => unreachable!("tir-ir has no other kind of argument"),
        });
        let mut args: Vec<_> = args.collect();
        match &call.callee {
            Callee::Func(name) => match self.funcs.get(&**name) {
                Some(name) => atom(format!("Module.{name}({})", args.join(", "))),
                None => atom(self.lacks(format_args!("a call of `{name}`, which is not defined"))),
            },
            Callee::Extern(name) => {
                args.insert(0, quoted(name));
                self.apply_typed("call_extern", result, &args.join(", "))
            }
            Callee::Builtin(Builtin::Assume) => atom(format!("T.assume({})", args.join(", "))),
            Callee::Builtin(Builtin::Barrier) => atom("T.tvm_storage_sync(\"shared\")".into()),
            Callee::Builtin(Builtin::Undef) if result.dtype() == Scalar::I32 => {
                atom("T.undef()".into())
            }
            Callee::Builtin(Builtin::Undef) => self.apply_typed("Cast", result, "T.undef()"),
            Callee::Builtin(Builtin::Prefetch) => {
                self.apply("evaluate", [&Expr::int(0, Scalar::I32)])
            }
            Callee::Compress => atom(self.lacks(format_args!("`compress`"))),
            Callee::Gpu(op) => atom(self.lacks(format_args!("`{op}`"))),
            _ => unreachable!("tir-ir has no other kind of callee"),
        }
    }

    pub(super) fn buffer(&mut self, buffer: &Buffer) -> String {
        let name = self.name(buffer.id(), &buffer.name);
        if self.cells.contains(buffer) {
            name + ".source"
        } else {
            name
        }
    }

    pub(super) fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> String {
        let indices = self.list(indices);
        self.subscript(buffer, &indices)
    }

    pub(super) fn region(&mut self, region: &Region) -> String {
        let range = |range: &Range| match range.extent.as_int() {
            Some(1) => self.expr(&range.min),
            _ => format!("{}:{}", self.expr(&range.min), self.expr(&range.end())),
        };
        let ranges: Vec<_> = region.ranges.iter().map(range).collect();
        self.subscript(&region.buffer, &ranges.join(", "))
    }

    fn subscript(&mut self, buffer: &Buffer, inside: &str) -> String {
        let name = self.name(buffer.id(), &buffer.name);
        match inside {
            "" if self.cells.contains(buffer) => name,
            "" => name + "[()]",
            _ => format!("{name}[{inside}]"),
        }
    }

    /// TVM no longer has raw accesses, but it does not check the extent of a declared buffer.
    pub(super) fn raw_access(&mut self, handle: &Expr, index: &Expr, ty: Scalar) -> String {
        let (ty, handle) = (quoted(&dtype_name(ty)), self.expr(handle));
        format!(
            "T.decl_buffer(0, {ty}, data={handle})[{}]",
            self.expr(index)
        )
    }
}

/// Saturating arithmetic, by first clamping `a` to where the result fits.
fn saturating(function: Math, a: &Expr, b: &Expr) -> Expr {
    let (min, max) = a.scalar().int_range().unwrap_or_default();
    let (min, max, zero) = (a.like(min as i64), a.like(max as i64), a.like(0));
    let (up, down) = (b.max(&zero), b.min(&zero));
    match function {
        Math::SaturatingAdd => a.max(min - down).min(max - up) + b,
        _ => a.max(min + up).min(max + down) - b,
    }
}
