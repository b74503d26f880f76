//! Iterators in `mut` variables. A sequence is a recipe with no position, so it cannot go on from
//! where `any`, `all` or a `&mut` borrow left it, and a use that would have to is refused.

use super::sequence::Sequence;
use super::{At, Checked, Checker, Value, advise, now};

const HELP: &str = "to start again, use a `.clone()` of it; to go on, keep the position in a \
    `let mut` index and write a `while` loop";

/// `items` as the value of a new variable, which can be advanced.
pub(super) fn held(items: &Sequence) -> Value {
    Value::Sequence(items.clone().held_by(Some(now())).into())
}

impl Checker<'_, '_> {
    /// Notes a use that takes some of `items` and leaves the rest in their variable.
    pub(super) fn advance(&mut self, items: &Sequence, at: At) -> Checked<()> {
        match items.holder() {
            Some(id) if id < self.loop_start => advise(
                at,
                "this would go on from where the last repetition left the iterator, which a kernel cannot",
                HELP,
            ),
            holder => {
                self.advanced.extend(holder);
                Ok(())
            }
        }
    }

    /// The remainder of the exact chunks in the variable `expr`, which is the same wherever they have got to.
    pub(super) fn remainder_of(&self, expr: &syn::Expr) -> Option<Value> {
        let syn::Expr::Path(path) = super::bare(expr) else {
            return None;
        };
        match self.scope.get(&super::name_of(path.path.get_ident()?))? {
            Value::Sequence(items) => items.remainder().cloned(),
            _ => None,
        }
    }

    /// Refuses `value`, that of the variable `name`, if it is an iterator that has been advanced.
    pub(super) fn check_unadvanced(&self, name: &str, value: &Value, at: At) -> Checked<()> {
        match value {
            Value::Sequence(items)
                if items.holder().is_some_and(|id| self.advanced.contains(&id)) =>
            {
                advise(
                    at,
                    format!("`{name}` has been advanced, and a kernel cannot go on from there"),
                    HELP,
                )
            }
            _ => Ok(()),
        }
    }
}
