//! A printed expression, with what is known about its value.

use std::fmt;

use crate::ir::{BinaryOp, Number, Scalar};

/// How loosely an expression binds, tightest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Atom,
    Prefix,
    Product,
    Sum,
    Comparison,
    And,
    /// Whatever compilers warn about unless it is in parentheses.
    Loose,
}

/// The least and the greatest value of an integer.
pub(super) type Bounds = (i128, i128);

/// Bounds that say nothing about an `i64`.
pub(super) const ANY: Bounds = (i64::MIN as i128, i64::MAX as i128);

/// A C expression.
#[derive(Clone)]
pub(super) struct Code {
    pub text: String,
    pub level: Level,
    /// Known for scalar integers. They show where C's own operators mean what Rust's do.
    pub bounds: Option<Bounds>,
    /// Whether its type in C is `int`, whatever it is in the IR.
    pub narrow: bool,
}

impl Code {
    pub fn new(level: Level, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            level,
            bounds: None,
            narrow: false,
        }
    }

    pub fn atom(text: impl Into<String>) -> Self {
        Self::new(Level::Atom, text)
    }

    pub fn call(function: &str, args: &[Self]) -> Self {
        Self::atom(format!("{function}({})", list(args)))
    }

    pub fn prefix(operator: &str, value: &Self) -> Self {
        Self::new(
            Level::Prefix,
            format!("{operator}{}", value.within(Level::Atom)),
        )
    }

    pub fn cast(ty: &str, value: &Self) -> Self {
        Self::new(
            Level::Prefix,
            format!("({ty}){}", value.within(Level::Prefix)),
        )
    }

    pub fn infix(op: BinaryOp, a: &Self, b: &Self) -> Self {
        use {BinaryOp::*, Level::*};
        let (level, left, right) = match op {
            Mul | Div | Rem => (Product, Product, Prefix),
            Add | Sub => (Sum, Sum, Product),
            BinaryOp::And => (Level::And, Level::And, Level::And),
            Or => (Loose, Comparison, Comparison),
            _ if op.is_comparison() => (Comparison, Sum, Sum),
            _ => (Loose, Prefix, Prefix),
        };
        Self::new(
            level,
            format!("{} {op} {}", a.within(left), b.within(right)),
        )
    }

    pub fn choice(condition: &Self, then: &Self, otherwise: &Self) -> Self {
        let [c, a, b] = [condition, then, otherwise].map(|code| code.within(Level::And));
        Self::new(Level::Loose, format!("{c} ? {a} : {b}"))
    }

    /// A constant. Half-precision numbers are held as their bits.
    pub fn number(number: Number) -> Self {
        let (ty, int) = (number.ty(), number.to_int());
        let text = match ty {
            Scalar::Bool | Scalar::F64 => number.to_string(),
            Scalar::F32 => format!("{number}f"),
            Scalar::F16 | Scalar::BF16 => format!("{:#06x} /* {number} */", number.to_bits()),
            Scalar::U32 => format!("{int}u"),
            Scalar::U64 => format!("{int}ull"),
            _ if int == ANY.0 => format!("({}ll - 1)", int + 1),
            _ if fits_int((int, int)) => int.to_string(),
            _ => format!("{int}ll"),
        };
        let level = if text.starts_with('-') {
            Level::Prefix
        } else {
            Level::Atom
        };
        let bounds = ty.is_int().then_some((int, int));
        let narrow = ty.is_signed() && fits_int((int, int));
        Self {
            text,
            level,
            bounds,
            narrow,
        }
    }

    /// Its text, in parentheses if it binds more loosely than `level`.
    pub fn within(&self, level: Level) -> String {
        if self.level > level {
            format!("({self})")
        } else {
            self.text.clone()
        }
    }

    pub fn bounded(self, bounds: Option<Bounds>) -> Self {
        Self { bounds, ..self }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// `items`, with commas between them.
pub(super) fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

pub(super) fn contains(outer: Bounds, inner: Bounds) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

/// `i32::MIN` is left out: C reads it as the negation of a wider constant.
pub(super) fn fits_int(bounds: Bounds) -> bool {
    contains((-i128::from(i32::MAX), i32::MAX.into()), bounds)
}

/// Bounds on `a op b` in unbounded integers.
pub(super) fn bounds_of(op: BinaryOp, a: Bounds, b: Bounds) -> Option<Bounds> {
    use BinaryOp::*;
    Some(match op {
        Add => (a.0 + b.0, a.1 + b.1),
        Sub => (a.0 - b.1, a.1 - b.0),
        Mul => {
            let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)];
            let corners = corners.map(|(x, y)| x.saturating_mul(y));
            (corners.into_iter().min()?, corners.into_iter().max()?)
        }
        Div | FloorDiv if a.0 >= 0 && b.0 > 0 => (a.0 / b.1, a.1 / b.0),
        Div | FloorDiv if b.0 > 0 => (a.0.min(0).div_euclid(b.0), a.1.max(0) / b.0),
        Rem if a.0 >= 0 => (0, a.1.min(b.1.max(-b.0) - 1).max(0)),
        FloorMod if b.0 > 0 => (0, b.1 - 1),
        Min => (a.0.min(b.0), a.1.min(b.1)),
        Max => (a.0.max(b.0), a.1.max(b.1)),
        _ => return None,
    })
}
