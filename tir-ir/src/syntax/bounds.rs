//! How large integers can get, which tells where exact index arithmetic is also Rust's.
//!
//! A size, and the count of a loop, is taken to be below 2⁴⁰, and a product of two such values to
//! count elements. Where that is wrong, lowering's check for overflow gives the caller an error.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Range, Scalar, Store, UnaryOp, Var, VarKind};

/// The least and the greatest value.
pub(super) type Interval = (i128, i128);

const LARGEST_SIZE: i128 = 1 << 40;

/// Exact arithmetic stays within this, so that lowering can add two values.
const LARGEST_INDEX: i128 = 1 << 61;

pub(super) struct Bounds {
    vars: FxHashMap<Var, Interval>,
    /// The first value of each variable that may count the steps of a loop with `break`.
    starts: FxHashMap<Buffer, Expr>,
    /// The most that multiplying by a size is taken to enlarge another.
    growth: i128,
}

impl Bounds {
    /// For choices whose error no check would catch: only two sizes multiply within an index.
    pub(super) fn cautious() -> Self {
        Self {
            vars: FxHashMap::default(),
            starts: FxHashMap::default(),
            growth: 1 << 18,
        }
    }

    /// For exact arithmetic, which is checked: the sizes of any tensor multiply within an index.
    pub(super) fn trusting() -> Self {
        Self {
            vars: FxHashMap::default(),
            starts: FxHashMap::default(),
            growth: 2,
        }
    }

    /// Asks `question` as [`Bounds::trusting`] would answer it.
    pub(super) fn with_trust<T>(&mut self, question: impl FnOnce(&mut Self) -> T) -> T {
        let growth = std::mem::replace(&mut self.growth, Self::trusting().growth);
        let answer = question(self);
        self.growth = growth;
        answer
    }

    /// Whether `start + extent`, where either is data, may wrap.
    pub(super) fn sum_may_wrap(&self, start: &Expr, extent: &Expr) -> bool {
        let (a, b) = (self.of(start), self.of(extent));
        let is_index = start.is_index() && extent.is_index();
        !is_index && !contains(limits(start.scalar()), (a.0 + b.0, a.1 + b.1))
    }

    pub(super) fn bind_range(&mut self, var: &Var, range: &Range) {
        let ((low, last_start), (_, count)) = (self.of(&range.min), self.of(&range.extent));
        let end = (last_start + count.clamp(1, LARGEST_SIZE)).min(limits(var.dtype().scalar).1);
        self.vars.insert(var.clone(), (low, low.max(end - 1)));
    }

    pub(super) fn note_store(&mut self, store: &Store) {
        if store.indices.is_empty() && store.value.scalar().is_int() {
            self.starts
                .entry(store.buffer.clone())
                .or_insert_with(|| store.value.clone());
        }
    }

    pub(super) fn bind_value(&mut self, var: &Var, value: &Expr) {
        match value.as_load().filter(|_| var.kind() == VarKind::Index) {
            // An index that is read from a variable is the counter of a loop with `break`.
            Some(load) if let Some(start) = self.starts.get(&load.buffer) => {
                self.bind_range(var, &Range::new(start, i64::MAX));
            }
            None if value.scalar().is_int() => drop(self.vars.insert(var.clone(), self.of(value))),
            _ => {}
        }
    }

    /// The values of `expr`, where it wraps.
    pub(super) fn of(&self, expr: &Expr) -> Interval {
        let within = limits(expr.scalar());
        let values = expr.descend(|| self.operation(expr, &|operand| Some(self.of(operand))));
        values
            .filter(|values| contains(within, *values))
            .unwrap_or(within)
    }

    /// Whether the integer `expr` is small enough to be added to another without wrapping.
    pub(super) fn is_moderate(&self, expr: &Expr) -> bool {
        contains((-LARGEST_INDEX, LARGEST_INDEX), self.of(expr))
    }

    /// Whether any step of the index arithmetic `expr` may leave its type.
    pub(super) fn may_overflow(&self, expr: &Expr) -> bool {
        self.exact(expr).is_none()
    }

    fn exact(&self, expr: &Expr) -> Option<Interval> {
        let values = expr.descend(|| self.operation(expr, &|operand| self.exact(operand)))?;
        let fits = match (expr.kind(), expr.scalar()) {
            (ExprKind::Var(_), _) | (ExprKind::Int(_), Scalar::I32) => true,
            (_, Scalar::I64) => contains((-LARGEST_INDEX, LARGEST_INDEX), values),
            (_, ty) => contains(limits(ty), values),
        };
        fits.then_some(values)
    }

    /// The values of one operation if it did not wrap, given those `of` its operands.
    fn operation(&self, expr: &Expr, of: &dyn Fn(&Expr) -> Option<Interval>) -> Option<Interval> {
        let any = limits(expr.scalar());
        Some(match expr.kind() {
            ExprKind::Int(value) if expr.scalar() == Scalar::U64 => point(value.cast_unsigned()),
            ExprKind::Int(value) => point(*value),
            ExprKind::Var(var) => match self.vars.get(var) {
                Some(known) => *known,
                None if var.kind() == VarKind::Index => (0, any.1.min(LARGEST_SIZE)),
                None => any,
            },
            ExprKind::Cast(value) if value.scalar().int_range().is_some() => of(value)?,
            ExprKind::Broadcast(value) => of(value)?,
            ExprKind::Ramp(base, stride) => {
                let ((low, high), lanes) = (of(base)?, (0, expr.lanes().into()));
                let (least, most) = product(of(stride)?, lanes);
                (low + least, high.saturating_add(most))
            }
            ExprKind::Unary(UnaryOp::Neg, value) => of(value).map(|(low, high)| (-high, -low))?,
            ExprKind::Select(_, a, b) | ExprKind::If(_, a, b) => {
                let (a, b) = (of(a)?, of(b)?);
                (a.0.min(b.0), a.1.max(b.1))
            }
            ExprKind::Binary(op, a, b) if expr.scalar().is_int() => {
                let are_sizes = expr.is_index() && a.as_int().is_none() && b.as_int().is_none();
                let (a, b) = (of(a)?, of(b)?);
                match op {
                    BinaryOp::Mul
                        if are_sizes && expr.scalar() == Scalar::I64 && degree(expr) <= CUBE =>
                    {
                        let most = magnitude(a).max(magnitude(b)).max(LARGEST_SIZE) * self.growth;
                        let (low, high) = product(a, b);
                        (low.max(-most), high.min(most).max(low))
                    }
                    _ => binary(*op, a, b).unwrap_or(any),
                }
            }
            _ => any,
        })
    }
}

/// A higher power of one size is no count of elements, and may well wrap.
const CUBE: usize = 3;

/// The most often that one variable is a factor of `product`.
fn degree(product: &Expr) -> usize {
    let mut factors = Vec::new();
    product.walk(&mut |node| {
        factors.extend(node.as_var());
        matches!(node.kind(), ExprKind::Binary(BinaryOp::Mul, ..))
    });
    let count = |var| factors.iter().filter(|it| *it == var).count();
    factors.iter().map(count).max().unwrap_or(0)
}

fn binary(op: BinaryOp, a: Interval, b: Interval) -> Option<Interval> {
    use BinaryOp::*;
    let (most, is_natural) = (magnitude(a), a.0 >= 0);
    Some(match op {
        Add => (a.0 + b.0, a.1 + b.1),
        Sub => (a.0 - b.1, a.1 - b.0),
        Mul => product(a, b),
        Min => (a.0.min(b.0), a.1.min(b.1)),
        Max => (a.0.max(b.0), a.1.max(b.1)),
        Div | FloorDiv if is_natural && b.0 >= 0 => (0, a.1 / b.0.max(1)),
        Div | FloorDiv if b.0 >= 0 => (a.0.div_euclid(b.0.max(1)), a.1.max(0) / b.0.max(1)),
        Div | FloorDiv => (-most, most),
        Rem | FloorMod if is_natural && b.0 >= 0 => (0, a.1.min((b.1 - 1).max(0))),
        FloorMod if b.0 >= 0 => (0, b.1),
        Rem | FloorMod => (-magnitude(b), magnitude(b)),
        Shr if is_natural && b.0 >= 0 && b.1 < 8 => (0, a.1 >> b.0),
        // A shift takes its amount modulo the width, which is 64 only if the values need that many.
        Shr if is_natural && b.0 >= 0 && b.1 < 64 && a.1 > u32::MAX.into() => (0, a.1 >> b.0),
        Shr if is_natural => (0, a.1),
        Shl if is_natural && b.0 >= 0 && b.1 < 62 => (0, a.1 << b.1),
        BitAnd if is_natural || b.0 >= 0 => (
            0,
            [a, b]
                .iter()
                .filter(|side| side.0 >= 0)
                .map(|side| side.1)
                .min()?,
        ),
        BitOr | BitXor if is_natural && b.0 >= 0 => (0, 2 * a.1.max(b.1)),
        _ => return None,
    })
}

fn product(a: Interval, b: Interval) -> Interval {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
    let corners = corners.map(|(a, b)| a.saturating_mul(b));
    let (low, high) = (corners.into_iter().min(), corners.into_iter().max());
    (low.unwrap_or_default(), high.unwrap_or_default())
}

fn point(value: impl Into<i128> + Copy) -> Interval {
    (value.into(), value.into())
}

fn magnitude((low, high): Interval) -> i128 {
    low.abs().max(high.abs())
}

fn contains(outer: Interval, inner: Interval) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

/// The values of `ty`, or of any integer if it is generic.
fn limits(ty: Scalar) -> Interval {
    ty.int_range().unwrap_or((i64::MIN.into(), u64::MAX.into()))
}

/// Whether `bound` holds a constant that is too large for the range of a loop.
pub(super) fn is_far(bound: &Expr) -> bool {
    let is_far = |value: i64| i128::from(value).abs() > LARGEST_INDEX;
    bound.is_index() && bound.any(|node| node.as_int().is_some_and(is_far))
}
