//! `usize`, which the IR holds as an `i64`, and which differs from one only in how its sign is read.

use super::types::type_name;
use super::{Checker, Typed, Value};
use crate::ir::{Buffer, Expr, Scalar};

/// What an `i64` stands for. The result of an operator has the greater of its operands' signs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    /// A bare literal.
    Unstated,
    /// A size, an index or a small `usize`: it saturates at zero, and wraps as a `usize` does.
    Size,
    /// Any other value, of whatever type.
    Plain,
    /// A `usize` that may be too large for an `i64`, so it compares and divides as a `u64`.
    Wrapped,
}

impl Sign {
    /// The sign of a value whose type the text does not state.
    pub(super) fn of(expr: &Expr) -> Self {
        if expr.is_index() && expr.scalar() == Scalar::I64 {
            Self::Size
        } else {
            Self::Plain
        }
    }

    /// The sign of a parameter or a result, which may have any value of `ty`.
    pub(super) fn of_any(ty: &syn::Type) -> Self {
        if is_usize(ty) {
            Self::Wrapped
        } else {
            Self::Plain
        }
    }
}

fn is_usize(ty: &syn::Type) -> bool {
    type_name(ty).is_some_and(|(name, _)| name == "usize")
}

impl Typed {
    pub(super) fn signed(self, sign: Sign) -> Self {
        Self { sign, ..self }
    }
}

impl Checker<'_, '_> {
    /// The sign of `expr` as a `usize`.
    pub(super) fn usize_sign(&self, expr: &Expr) -> Sign {
        if self.is_nonnegative(expr) {
            Sign::Size
        } else {
            Sign::Wrapped
        }
    }

    /// `value` with the sign that the type written for it gives.
    pub(super) fn restated(&self, value: Value, ty: Option<&syn::Type>) -> Value {
        match (value, ty) {
            (Value::Scalar(typed), Some(ty)) => self.restated_scalar(typed, ty).into(),
            (Value::Tuple(items), Some(syn::Type::Tuple(types))) => {
                let items = items.into_iter().zip(&types.elems);
                Value::Tuple(
                    items
                        .map(|(item, ty)| self.restated(item, Some(ty)))
                        .collect(),
                )
            }
            (value, _) => value,
        }
    }

    pub(super) fn restated_scalar(&self, value: Typed, ty: &syn::Type) -> Typed {
        let sign = match ty {
            syn::Type::Infer(_) => value.sign,
            _ if is_usize(ty) => self.usize_sign(&value.expr),
            _ => Sign::Plain,
        };
        value.signed(sign)
    }

    /// Gives a new variable or array the greatest sign of all that is ever stored in it. Both runs
    /// make their variables in one order, so the second knows it from the start.
    pub(super) fn track_sign(&mut self, buffer: &Buffer) {
        self.sign_slots
            .insert(buffer.clone(), self.sign_slots.len());
        if self.memo.signs.len() < self.sign_slots.len() {
            self.memo.signs.push(Sign::Unstated);
        }
    }

    pub(super) fn note_stored(&mut self, buffer: &Buffer, sign: Sign) {
        if let Some(&slot) = self.sign_slots.get(buffer) {
            self.memo.signs[slot] = self.memo.signs[slot].max(sign);
        }
    }

    pub(super) fn sign_in(&self, buffer: &Buffer) -> Sign {
        self.sign_slots
            .get(buffer)
            .map_or(Sign::Plain, |&slot| self.memo.signs[slot])
    }
}
