//! Reads a choice as the offer of a candidate for the best value so far.
//!
//! ```text
//! if top < x { x } else { top }                  =>   x, which wins if it is greater
//! if g && x <= top { x } else { top }            =>   if g { x } else { NaN }, which wins if it is less or equal
//! ```

use super::conditions::mirrored;
use super::effects::as_choice;
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, UnaryOp};

pub(super) struct Offer {
    /// How the candidate compares with the best so far when it takes its place.
    pub beats: BinaryOp,
    /// Where there is none, a value that beats nothing: NaN, or the worst integer.
    pub candidate: Expr,
}

impl Offer {
    /// What `if condition { new } else { old }` offers for `best`.
    pub fn of(condition: &Expr, new: &Expr, old: &Expr, best: &Expr) -> Option<Self> {
        use BinaryOp::*;
        let direct = |beats| {
            Some(Self {
                beats,
                candidate: new.clone(),
            })
        };
        condition.descend(|| match condition.kind() {
            ExprKind::Unary(UnaryOp::Not, opposite) if new == best => {
                Self::of(opposite, old, new, best)
            }
            _ if old != best => None,
            ExprKind::Binary(op @ (Gt | Ge | Lt | Le), a, b) if (a, b) == (new, best) => {
                direct(*op)
            }
            ExprKind::Binary(op @ (Gt | Ge | Lt | Le), a, b) if (a, b) == (best, new) => {
                direct(mirrored(*op))
            }
            ExprKind::Binary(And, guard, test)
                if let Some(offer) = Self::of(test, new, old, best) =>
            {
                offer.only_if(guard)
            }
            _ => {
                let (test, new, old) = as_choice(new)?;
                Self::of(test, new, old, best)?.only_if(condition)
            }
        })
    }

    fn only_if(self, guard: &Expr) -> Option<Self> {
        let dtype = self.candidate.dtype();
        let loser = match self.beats {
            _ if dtype.scalar.is_float() => Expr::float(f64::NAN, dtype),
            BinaryOp::Gt if dtype.scalar.is_int() => {
                Expr::saturating(f64::NEG_INFINITY, dtype.scalar)
            }
            BinaryOp::Lt if dtype.scalar.is_int() => Expr::saturating(f64::INFINITY, dtype.scalar),
            _ => return None,
        };
        Some(Self {
            candidate: Expr::if_else(guard.clone(), self.candidate, loser),
            ..self
        })
    }

    pub fn is_maximum(&self) -> bool {
        matches!(self.beats, BinaryOp::Gt | BinaryOp::Ge)
    }

    /// Whether the last of equal candidates wins, and not the first.
    pub fn takes_ties(&self) -> bool {
        matches!(self.beats, BinaryOp::Ge | BinaryOp::Le)
    }
}
