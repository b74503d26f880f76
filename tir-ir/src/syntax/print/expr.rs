//! Expressions.
//!
//! Each is printed with the type that its surroundings imply for it, if any, so that a literal gets
//! a suffix only where the parser would otherwise infer something else.

use super::Printer;
use super::buffer::reference;
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, Buffer, Call, Callee, Expr, ExprKind, Load, MatchBuffer, Math, Param, Scalar,
    UnaryOp,
};
use crate::syntax::rules::LANE_REDUCTIONS;

/// How tightly a piece of text holds together, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    /// An `if` or a block.
    Braced,
    Or,
    And,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Cast,
    Prefix,
    Atom,
}

struct Text(String, Precedence);

impl Text {
    fn atom(text: String) -> Self {
        Self(text, Precedence::Atom)
    }

    fn enclosed_unless(self, is_bare: impl FnOnce(Precedence) -> bool) -> String {
        if is_bare(self.1) {
            self.0
        } else {
            format!("({})", self.0)
        }
    }

    fn at_least(self, least: Precedence) -> String {
        self.enclosed_unless(|own| own >= least)
    }
}

impl Printer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr, implied: Option<Scalar>) -> String {
        self.text(expr, implied).0
    }

    /// Expressions of unrelated types, separated by commas.
    pub(super) fn each<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        let texts: Vec<_> = exprs
            .into_iter()
            .map(|expr| self.expr(expr, None))
            .collect();
        texts.join(", ")
    }

    pub(super) fn condition(&mut self, condition: &Expr) -> String {
        self.text(condition, None).at_least(Precedence::Or)
    }

    pub(super) fn bounds(&mut self, start: &Expr, end: &Expr) -> String {
        let [end, start] = self.pair(end, start, None);
        format!(
            "{}..{}",
            start.at_least(Precedence::Or),
            end.at_least(Precedence::Or)
        )
    }

    pub(super) fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> String {
        if self.scalars.contains(buffer) {
            return self.buffer(buffer);
        }
        let indices: Vec<_> = indices.iter().map(|index| self.expr(index, None)).collect();
        self.indexed(buffer, &indices)
    }

    /// The parameter that takes argument `at` of `call`, if the callee is known.
    pub(super) fn param(&self, call: &Call, at: usize) -> Option<&Param> {
        match &call.callee {
            Callee::Func(name) => self.funcs.get(name.as_str())?.0.params.get(at),
            _ => None,
        }
    }

    fn text(&mut self, expr: &Expr, implied: Option<Scalar>) -> Text {
        expr.descend(|| match expr.kind() {
            ExprKind::Int(_) | ExprKind::Float(_) => self.literal(expr, implied),
            ExprKind::Var(var) => Text::atom(self.var(var)),
            ExprKind::Cast(value) => self.cast(value, expr.scalar()),
            ExprKind::Bitcast(value) => self.generic_call("bitcast", expr, [value]),
            ExprKind::Unary(op, value) => {
                // A minus directly before a literal is part of it.
                let is_literal = matches!(value.kind(), ExprKind::Int(_) | ExprKind::Float(_));
                let may_touch = !(is_literal && *op == UnaryOp::Neg);
                let operand = self.text(value, implied);
                let operand = operand.enclosed_unless(|own| own == Precedence::Atom && may_touch);
                Text(format!("{op}{operand}"), Precedence::Prefix)
            }
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b, implied),
            ExprKind::Math(function, args) => self.math(*function, args, implied),
            ExprKind::Select(condition, a, b) => {
                let (condition, [a, b]) = (self.expr(condition, None), self.pair(a, b, implied));
                self.function("select", format!("{condition}, {}, {}", a.0, b.0))
            }
            ExprKind::If(condition, a, b) => {
                let (condition, [then, otherwise]) =
                    (self.condition(condition), self.pair(a, b, implied));
                let otherwise = match otherwise.1 {
                    Precedence::Braced => otherwise.0,
                    _ => format!("{{ {} }}", otherwise.0),
                };
                Text(
                    format!("if {condition} {{ {} }} else {otherwise}", then.0),
                    Precedence::Braced,
                )
            }
            ExprKind::Let(..) => self.scoped(|this| {
                let (mut text, mut rest) = ("{ ".to_string(), expr);
                while let ExprKind::Let(var, value, body) = rest.kind() {
                    text += &(this.binding(var, value) + "; ");
                    rest = body;
                }
                Text(text + &this.expr(rest, implied) + " }", Precedence::Braced)
            }),
            ExprKind::Load(Load {
                buffer,
                indices,
                mask,
            }) => {
                let element = self.element(buffer, indices);
                match mask.as_ref().map(|mask| self.expr(mask, None)) {
                    Some(mask) => self.function("load_masked", format!("{element}, {mask}")),
                    None => Text::atom(element),
                }
            }
            ExprKind::Ramp(base, stride) => {
                let [base, stride] = self.pair(base, stride, implied);
                self.function(
                    "ramp",
                    format!("{}, {}, {}", base.0, stride.0, expr.lanes()),
                )
            }
            ExprKind::Broadcast(value) => {
                let value = self.expr(value, implied);
                self.function("broadcast", format!("{value}, {}", expr.lanes()))
            }
            ExprKind::Shuffle(vectors, lanes) => {
                let vectors = joined(self.operands(vectors, implied));
                self.function("shuffle", format!("[{vectors}], {lanes:?}"))
            }
            ExprKind::Reduce(op, vector) => {
                let known = LANE_REDUCTIONS.iter().find(|(_, other)| other == op);
                let vector = self.text(vector, implied).at_least(Precedence::Atom);
                Text::atom(format!(
                    "{vector}.{}()",
                    known.map_or(op.name(), |(name, _)| name)
                ))
            }
            ExprKind::AddressOf(buffer, indices) => {
                let element = self.element(buffer, indices);
                self.function("address_of", element)
            }
            ExprKind::Data(buffer) => self.function("data", self.buffer(buffer)),
            ExprKind::RawLoad(handle, index) => self.generic_call("load", expr, [handle, index]),
            ExprKind::Call(call) => self.call(call, expr),
        })
    }

    fn function(&self, name: &str, arguments: String) -> Text {
        Text::atom(format!("{}({arguments})", self.builtin(name)))
    }

    fn generic_call<const N: usize>(
        &mut self,
        name: &str,
        result: &Expr,
        args: [&Expr; N],
    ) -> Text {
        let (ty, args) = (self.type_name(result.dtype()), self.each(args));
        Text::atom(format!("{}::<{ty}>({args})", self.builtin(name)))
    }

    /// Operands that share one type, which any one of them may state.
    fn operands(&mut self, exprs: &[Expr], implied: Option<Scalar>) -> Vec<Text> {
        let is_stated = exprs.iter().rev().any(is_anchored);
        let print = |(at, expr): (usize, &Expr)| match at {
            0 if !is_stated => self.text(expr, implied),
            _ => self.text(expr, Some(expr.scalar())),
        };
        exprs.iter().enumerate().map(print).collect()
    }

    fn pair(&mut self, a: &Expr, b: &Expr, implied: Option<Scalar>) -> [Text; 2] {
        let own = Some(a.scalar());
        [
            self.text(a, if is_anchored(b) { own } else { implied }),
            self.text(b, own),
        ]
    }

    fn literal(&self, expr: &Expr, implied: Option<Scalar>) -> Text {
        let (ty, name) = (expr.scalar(), self.type_name(expr.dtype()));
        let (digits, usual) = match (expr.kind(), expr.as_number()) {
            (_, Some(number)) if ty == Scalar::Bool => return Text::atom(number.to_string()),
            (ExprKind::Int(value), _) if ty == Scalar::U64 => {
                (value.cast_unsigned().to_string(), None)
            }
            (ExprKind::Int(value), _) => (value.to_string(), self.index_type),
            _ => {
                let written = expr.as_float().unwrap_or_default();

                if let Some(constant) = float_constant(written, ty) {
                    let is_usual = |bits| bits == f64::NAN.to_bits() || !written.is_nan();
                    return Text::atom(match is_usual(written.to_bits()) {
                        true => format!("{name}::{constant}"),
                        false => format!(
                            "{}::<{name}>({:#x})",
                            self.builtin("nan"),
                            written.to_bits()
                        ),
                    });
                }
                (format!("{written:?}"), Some(Scalar::F64))
            }
        };
        let precedence = if digits.starts_with('-') {
            Precedence::Prefix
        } else {
            Precedence::Atom
        };
        match ty {
            _ if self.index_type.is_none() || implied.or(usual) == Some(ty) => {
                Text(digits, precedence)
            }
            Scalar::Param(..) => Text(format!("{digits} as {name}"), Precedence::Cast),
            _ => Text(format!("{digits}_{name}"), precedence),
        }
    }

    fn cast(&mut self, value: &Expr, to: Scalar) -> Text {
        let name = self.type_name(to);
        let is_literal = value.as_int().is_some() || value.as_float().is_some_and(f64::is_finite);
        // Here `as` would be refused, do nothing, or make a literal.
        if to == Scalar::Bool
            || to == value.scalar()
            || is_literal && matches!(to, Scalar::Param(..))
        {
            let value = self.expr(value, None);
            return Text::atom(format!("{}::<{name}>({value})", self.builtin("cast")));
        }
        let value = self.text(value, None).at_least(Precedence::Cast);
        Text(format!("{value} as {name}"), Precedence::Cast)
    }

    fn binary(&mut self, op: BinaryOp, a: &Expr, b: &Expr, implied: Option<Scalar>) -> Text {
        let Some(precedence) = precedence(op) else {
            return self.method(op.name(), &[a.clone(), b.clone()], implied);
        };
        let [left, right] = match precedence {
            Precedence::Comparison => self.pair(a, b, None),
            Precedence::Shift => {
                let is_small = b.as_int().is_some_and(|amount| (0..128).contains(&amount));
                [
                    self.text(a, implied),
                    self.text(b, is_small.then(|| b.scalar())),
                ]
            }
            _ => self.pair(a, b, implied),
        };
        // Casts, and arithmetic under bit operations, get parentheses that Rust does not always need.
        let is_bitwise = Precedence::BitOr <= precedence && precedence <= Precedence::Shift;
        let is_tighter = |own| match own {
            Precedence::Prefix | Precedence::Atom => true,
            Precedence::Cast => false,
            _ => own > precedence && !is_bitwise,
        };
        let chains = |own| own == precedence && own != Precedence::Comparison;
        let left = left.enclosed_unless(|own| is_tighter(own) || chains(own));
        Text(
            format!("{left} {op} {}", right.enclosed_unless(is_tighter)),
            precedence,
        )
    }

    fn math(&mut self, function: Math, args: &[Expr], implied: Option<Scalar>) -> Text {
        let implied = implied.filter(|_| !function.is_predicate());
        match function {
            Math::DotU8I8 | Math::DotBf16 => {
                let args = self.each(args);
                self.function(function.name(), args)
            }
            // The methods of these names give a `u32`, or may take an `i64` for a `usize`.
            _ if function.is_integer_only()
                && (args.len() == 1 || args.iter().any(|arg| arg.scalar() == Scalar::I64)) =>
            {
                let args = joined(self.operands(args, implied));
                self.function(function.name(), args)
            }
            _ => self.method(function.name(), args, implied),
        }
    }

    /// `a.name(b)`, or `name(a, b)` where `a` is a number of no stated type.
    fn method(&mut self, name: &str, args: &[Expr], implied: Option<Scalar>) -> Text {
        let mut texts = self.operands(args, implied);
        if !args.first().is_some_and(is_anchored) {
            return self.function(name, joined(texts));
        }
        let receiver = texts.remove(0).at_least(Precedence::Atom);
        Text::atom(format!("{receiver}.{name}({})", joined(texts)))
    }

    fn call(&mut self, call: &Call, result: &Expr) -> Text {
        let args = (0..call.args.len()).map(|at| self.argument(call, at));
        let mut args: Vec<String> = args.collect();
        let turbofish = match result.scalar() {
            Scalar::Void => String::new(),
            _ => format!("::<{}>", self.type_name(result.dtype())),
        };
        let callee = match &call.callee {
            Callee::Func(name) => self.func_name(name),
            Callee::Builtin(builtin) => self.builtin(builtin.name()) + &turbofish,
            Callee::Compress => self.builtin("compress"),
            Callee::Gpu(op) => self.builtin(op.name()) + &turbofish,
            Callee::Extern(name) => {
                args.insert(0, format!("{name:?}"));
                self.builtin("call_extern") + &turbofish
            }
        };
        Text::atom(format!("{callee}({})", args.join(", ")))
    }

    fn argument(&mut self, call: &Call, at: usize) -> String {
        match (&call.args[at], self.param(call, at).cloned()) {
            (Arg::Value(value), Some(Param::Scalar(var))) => {
                self.expr(value, Some(var.dtype().scalar))
            }
            (Arg::Value(value), _) => self.expr(value, None),
            (Arg::Buffer(region), param) => {
                let (mutable, dims) = match param {
                    Some(Param::Buffer { buffer, mutable }) => {
                        (mutable, MatchBuffer::source_dims(&buffer, region))
                    }
                    _ => (false, Vec::new()),
                };
                let slice = match *region == region.buffer.full_region() {
                    true => self.buffer(&region.buffer),
                    false => self.region(region, &dims),
                };
                format!("{}{slice}", reference(mutable))
            }
        }
    }
}

/// Whether the text of `expr` states its type, without help from its surroundings or a suffix.
pub(super) fn is_anchored(expr: &Expr) -> bool {
    expr.descend(|| match expr.kind() {
        _ if expr.scalar() == Scalar::Bool => true,
        ExprKind::Int(_) => false,
        ExprKind::Float(bits) => !f64::from_bits(*bits).is_finite(),
        ExprKind::Unary(_, a) | ExprKind::Broadcast(a) | ExprKind::Reduce(_, a) => is_anchored(a),
        ExprKind::Binary(BinaryOp::Shl | BinaryOp::Shr, a, _) | ExprKind::Let(_, _, a) => {
            is_anchored(a)
        }
        ExprKind::Binary(_, a, b) | ExprKind::Ramp(a, b) => is_anchored(b) || is_anchored(a),
        ExprKind::Select(_, a, b) | ExprKind::If(_, a, b) => is_anchored(a) || is_anchored(b),
        ExprKind::Math(Math::DotU8I8 | Math::DotBf16, _) => true,
        ExprKind::Math(_, all) | ExprKind::Shuffle(all, _) => all.iter().any(is_anchored),
        _ => true,
    })
}

fn joined(texts: Vec<Text>) -> String {
    let texts: Vec<String> = texts.into_iter().map(|text| text.0).collect();
    texts.join(", ")
}

fn float_constant(value: f64, ty: Scalar) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("INFINITY"),
        f64::NEG_INFINITY => Some("NEG_INFINITY"),
        _ if value.is_nan() => Some("NAN"),
        _ if ty == Scalar::F32 && value == f64::from(f32::MAX) => Some("MAX"),
        _ if ty == Scalar::F32 && value == f64::from(f32::MIN) => Some("MIN"),
        _ => None,
    }
}

/// None for the operators that are written as methods.
fn precedence(op: BinaryOp) -> Option<Precedence> {
    Some(match op {
        BinaryOp::Or => Precedence::Or,
        BinaryOp::And => Precedence::And,
        BinaryOp::BitOr => Precedence::BitOr,
        BinaryOp::BitXor => Precedence::BitXor,
        BinaryOp::BitAnd => Precedence::BitAnd,
        BinaryOp::Shl | BinaryOp::Shr => Precedence::Shift,
        BinaryOp::Add | BinaryOp::Sub => Precedence::Sum,
        BinaryOp::Mul | BinaryOp::Div | BinaryOp::Rem => Precedence::Product,
        _ if op.is_comparison() => Precedence::Comparison,
        _ => return None,
    })
}
