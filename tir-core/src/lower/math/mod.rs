//! Floating-point arithmetic in terms of what a CPU has: `f32` and `f64` operators and `mul_add`.

mod double;
mod exponential;
mod extrema;
mod formula;
mod logarithm;
mod quotient;
mod trigonometric;

use rustc_hash::FxHashMap;

pub(super) use extrema::{is_never_nan, simplify_extrema};
use formula::Formula;
use quotient::{quotient, scaled};

use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Math, PrimFunc, Rewriter, Scalar};

/// Expands functions, with `mul_add` if `fuses`, and computes half precision in `f32`.
pub(super) fn expand_math(func: &PrimFunc, fuses: bool) -> PrimFunc {
    let mut expander = Expander {
        fuses,
        done: FxHashMap::default(),
    };
    func.with_body(expander.stmt(&func.body))
}

struct Expander {
    fuses: bool,
    /// Imported programs repeat their subexpressions, which are expanded once.
    done: FxHashMap<Expr, Expr>,
}

/// Smaller expressions are quicker to expand again than to look up.
const REMEMBERED_DEPTH: usize = 8;

impl Rewriter for Expander {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_index()
            || expr
                .as_load()
                .is_some_and(|load| load.indices.iter().all(Expr::is_index))
        {
            return expr.clone();
        }
        if let Some(known) = self.done.get(expr) {
            return known.clone();
        }
        let walked = self.walk_expr(expr);
        let expanded = self
            .in_single_precision(&walked)
            .unwrap_or_else(|| self.node(walked));
        if expr.depth() >= REMEMBERED_DEPTH {
            self.done.insert(expr.clone(), expanded.clone());
        }
        expanded
    }
}

impl Expander {
    /// An operation on half-precision values, as one on `f32` and a rounding.
    fn in_single_precision(&self, expr: &Expr) -> Option<Expr> {
        let operand = match expr.kind() {
            ExprKind::Cast(value)
                if value.scalar() == Scalar::F32 || expr.scalar() == Scalar::F32 =>
            {
                return None;
            }
            ExprKind::Cast(value) if value.scalar().is_half() || expr.scalar().is_half() => {
                return Some(value.cast(Scalar::F32).cast(expr.scalar()));
            }
            ExprKind::Unary(_, a) | ExprKind::Binary(_, a, _) | ExprKind::Reduce(_, a) => a,
            ExprKind::Math(_, args) => args.first()?,
            _ => return None,
        };
        if !operand.scalar().is_half() {
            return None;
        }
        if let ExprKind::Binary(op @ (BinaryOp::FloorDiv | BinaryOp::FloorMod), a, b) = expr.kind()
        {
            // Each step rounds.
            let half = |step: Expr| self.in_single_precision(&step).unwrap_or(step);
            let quotient = half(Expr::math(Math::Floor, [half(a / b)]));
            return Some(if *op == BinaryOp::FloorDiv {
                quotient
            } else {
                half(a - half(quotient * b))
            });
        }
        let single = self.node(expr.map_children(|operand| operand.cast(Scalar::F32)));
        Some(single.cast(expr.scalar()))
    }

    fn node(&self, expr: Expr) -> Expr {
        match expr.kind() {
            ExprKind::Math(function, args) => self.function(*function, args).unwrap_or(expr),
            ExprKind::Binary(BinaryOp::Div, a, b) if expr.scalar().is_float() => {
                let by_odd = || quotient(a, b).filter(|_| self.fuses);
                scaled(a, b).or_else(by_odd).unwrap_or(expr)
            }
            _ => expr,
        }
    }

    fn function(&self, function: Math, args: &[Expr]) -> Option<Expr> {
        let x = args.first()?;
        let expand = match (function, x.scalar()) {
            (Math::Rsqrt, _) => return Some(x.like(1) / Expr::math(Math::Sqrt, [x.clone()])),
            (Math::Exp, Scalar::F32) => exponential::exp,
            (Math::Exp2, Scalar::F32) => exponential::exp2,
            (Math::Sigmoid, Scalar::F32) => exponential::sigmoid,
            (Math::Tanh, Scalar::F32) => exponential::tanh,
            (Math::Erf, Scalar::F32) => exponential::erf,
            (Math::Ln, Scalar::F32) => logarithm::ln,
            (Math::Log2, Scalar::F32) => logarithm::log2,
            (Math::Sin, Scalar::F32) => trigonometric::sin,
            (Math::Cos, Scalar::F32) => trigonometric::cos,
            (Math::Exp, Scalar::F64) => double::exp,
            (Math::Exp2, Scalar::F64) => double::exp2,
            (Math::Sigmoid, Scalar::F64) => double::sigmoid,
            (Math::Tanh, Scalar::F64) => double::tanh,
            (Math::Erf, Scalar::F64) => double::erf,
            (Math::Ln, Scalar::F64) => double::ln,
            (Math::Log2, Scalar::F64) => double::log2,
            (Math::Sin, Scalar::F64) => double::sin,
            (Math::Cos, Scalar::F64) => double::cos,
            (Math::Pow, Scalar::F32) => {
                return Some(Formula::build(self.fuses, |f| {
                    let (x, y) = (f.bind(x.clone()), f.bind(args[1].clone()));
                    logarithm::pow(f, &x, &y)
                }));
            }
            _ => return None,
        };
        Some(Formula::build(self.fuses, |f| {
            let x = f.bind(x.clone());
            expand(f, &x)
        }))
    }
}
