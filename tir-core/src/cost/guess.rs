//! Numbers for what is not known until a kernel runs.
//!
//! A symbolic size is what its annotation says, and a loop is half way through. So the inner loop of a
//! triangle has its average length, and a clamped index is away from its edges.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{Expr, Number, PrimFunc, Range, Stmt, StmtKind, Var, evaluate_index};

/// What a symbolic size is taken to be, if nothing says.
const ASSUMED_SIZE: i64 = 1024;
/// The iterations of a loop whose length is data, such as a row of a sparse matrix or a `while`.
pub(super) const ASSUMED_TRIPS: i64 = 24;

/// The annotation of a function that says what to take a symbolic size to be.
pub fn typical_size_key(size: &Var) -> String {
    format!("tir.typical.{size}")
}

/// The product of `factors`, which stops growing once it is plainly huge.
pub(crate) fn product(factors: impl IntoIterator<Item = i64>) -> i64 {
    (factors.into_iter()).fold(1, |all, factor| all.saturating_mul(factor).min(1 << 44))
}

/// Typical values of the variables at some point of a function.
#[derive(Clone, Default)]
pub(crate) struct Guesses(FxHashMap<Var, i64>);

impl Guesses {
    /// On entry to `func`.
    pub fn of(func: &PrimFunc) -> Self {
        let scalars = func.params.iter().filter_map(|param| param.as_scalar());
        let integers = (func.sizes.iter().chain(scalars)).filter(|var| var.dtype().scalar.is_int());
        let typical = |var: &Var| func.attrs.get(&typical_size_key(var))?.as_int();
        let guess = |var: &Var| (var.clone(), typical(var).unwrap_or(ASSUMED_SIZE));
        Self(integers.map(guess).collect())
    }

    /// Goes half way into a loop, and gives its length.
    pub fn enter(&mut self, var: &Var, range: &Range) -> i64 {
        let length = self.length(&range.extent);
        let first = self.value(&range.min).unwrap_or(0);
        self.0
            .insert(var.clone(), first.saturating_add((length - 1) / 2));
        length
    }

    /// Passes `let var = value`.
    pub fn define(&mut self, var: &Var, value: &Expr) {
        if value.scalar().is_int()
            && let Some(value) = self.value(value)
        {
            self.0.insert(var.clone(), value);
        }
    }

    /// The value of an extent, and at least one.
    pub fn length(&self, extent: &Expr) -> i64 {
        self.value(extent)
            .unwrap_or(ASSUMED_TRIPS)
            .clamp(1, 1 << 30)
    }

    /// How often `stmt` runs what it holds.
    pub fn trips(&self, stmt: &Stmt) -> i64 {
        match stmt.kind() {
            StmtKind::For(inner) => self.length(&inner.range.extent),
            StmtKind::While(..) => ASSUMED_TRIPS,
            _ => 1,
        }
    }

    /// `None` if it depends on data.
    pub fn value(&self, expr: &Expr) -> Option<i64> {
        self.evaluate(expr, |var| self.0.get(var).copied())
    }

    /// The value of `index` when `moved` is so many iterations further on. Data count as zero.
    pub(super) fn index(&self, index: &Expr, moved: Option<(&Var, i64)>) -> Option<i64> {
        self.evaluate(index, |var| {
            let further = moved
                .filter(|(moved, _)| *moved == var)
                .map_or(0, |it| it.1);
            self.0.get(var).copied().unwrap_or(0).checked_add(further)
        })
    }

    fn evaluate(&self, expr: &Expr, value: impl Fn(&Var) -> Option<i64>) -> Option<i64> {
        if expr.reads_memory() || expr.lanes() > 1 {
            return None;
        }
        let number = |var: &Var| Some(Number::from_int(value(var)?.into(), var.dtype().scalar));
        expr.as_int().or_else(|| evaluate_index(expr, &number).ok())
    }
}
