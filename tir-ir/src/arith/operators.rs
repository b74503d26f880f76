//! Operators that drop what is neutral, so that schedules and passes spell an index as TVM does.

use crate::ir::Expr;

/// `a + b`, folded where either is zero or both are constants, as TVM's operators do.
pub fn plus(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (_, Some(0)) => a.clone(),
        (Some(0), _) => b.clone(),
        (Some(x), Some(y)) if x.checked_add(y).is_some() => Expr::from(x + y).cast(a.scalar()),
        _ => a + b,
    }
}

/// `a - b`, folded as by [`plus`].
pub fn minus(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (_, Some(0)) => a.clone(),
        (Some(x), Some(y)) if x.checked_sub(y).is_some() => Expr::from(x - y).cast(a.scalar()),
        _ => a - b,
    }
}

/// `a * b`, less a factor that is one.
pub fn times(a: &Expr, b: &Expr) -> Expr {
    match (a.as_int(), b.as_int()) {
        (Some(1), _) | (_, Some(0)) => b.clone(),
        (_, Some(1)) | (Some(0), _) => a.clone(),
        _ => a * b,
    }
}
