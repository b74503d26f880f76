//! Iterators in `mut` variables. A sequence is a recipe with no position, so it cannot go on from
//! where `any`, `all` or a `&mut` borrow left it, and a use that would have to is refused.
//!
//! Only `next` is followed: a variable on which it is called gets a *cursor*, which counts what it gave.

use std::rc::Rc;

use super::sequence::Sequence;
use super::stream::{get, set};
use super::{At, Checked, Checker, Value, advise, now};
use crate::ir::Buffer;

const HELP: &str = "to start again, use a `.clone()` of it; to go on, keep the position in a \
    `let mut` index and write a `while` loop";

/// `items` as the value of a new variable, which can be advanced.
pub(super) fn held(items: &Sequence) -> Value {
    Value::Sequence(items.clone().held_by(Some(now())).into())
}

impl Checker<'_, '_> {
    /// `items` as the value of the new `mut` variable `name`.
    pub(super) fn hold(&mut self, name: &syn::Ident, items: &Sequence) -> Checked<Value> {
        let text = super::name_of(name);
        if !self.memo.types.lessons.stepped.contains(&text) || !items.can_step() {
            return Ok(held(&self.frozen_sequence(items)));
        }
        let items = self
            .counted_from_zero(items, name)?
            .0
            .leaving(items.remainder().cloned());
        let cursor = self.state(&format!("{text}_at"), 0);
        Ok(held(&items.with_cursor(cursor)))
    }

    /// What is left of `items` after their cursor.
    pub(super) fn rest_of(&mut self, items: &Sequence, cursor: &Buffer) -> Value {
        let passed = self.define("passed", &get(cursor));
        let rest = items
            .clone()
            .sampled(items.points() - &passed, passed, 1.into());
        Value::Sequence(rest.held_by(items.holder()).into())
    }

    /// `variable.next()`, if that is what `call` is.
    pub(super) fn next_of_variable(
        &mut self,
        call: &syn::ExprMethodCall,
    ) -> Checked<Option<Value>> {
        let Some((name, items)) = self
            .iterator_variable(&call.receiver)
            .filter(|_| call.method == "next" && call.args.is_empty())
        else {
            return Ok(None);
        };
        let Some(cursor) = items.cursor() else {
            let is_news = items.can_step()
                && items.holder().is_some()
                && self.memo.types.lessons.stepped.insert(name.clone());
            return if is_news {
                advise(call, format!("a kernel cannot step through `{name}`"), HELP)
            } else {
                Ok(None)
            };
        };
        self.check_unadvanced(&name, &Value::Sequence(items.clone()), call)?;
        self.check_writable(
            &super::View::whole(cursor.clone(), cursor.elem.into()),
            call,
        )?;
        let position = self.define("position", &get(cursor));
        let is_some = position.lt(items.points());
        self.emit(set(cursor, &position + is_some.cast(cursor.elem)));
        let item = |this: &mut Self| this.item_of(&items, &position, call);
        if !items.is_mapped()
            && let item @ Value::Reference(_) = self.capture(item)?.1
        {
            return Ok(Some(super::option::Optional::of(is_some, item)));
        }
        self.some_where(&is_some, call, item).map(Some)
    }

    fn iterator_variable(&self, expr: &syn::Expr) -> Option<(String, Rc<Sequence>)> {
        let syn::Expr::Path(path) = super::bare(expr) else {
            return None;
        };
        let name = super::name_of(path.path.get_ident()?);
        match self.scope.get(&name)? {
            Value::Sequence(items) => Some((name, items.clone())),
            _ => None,
        }
    }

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
        self.iterator_variable(expr)?.1.remainder().cloned()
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
