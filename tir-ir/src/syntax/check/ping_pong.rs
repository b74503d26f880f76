//! A loop that swaps the elements of two buffers at each step swaps their names instead.
//!
//! ```text
//! for t in 0..steps { step(u, &mut v); swap(u, &mut v); }   =>   the loop of `moves`, and then
//!                                                                if which == 1 { swap the elements }
//! ```
//!
//! Sound when nothing in the loop reaches either buffer but through its name, and nothing leaves the
//! loop but by its end.

use std::rc::Rc;

use proc_macro2::TokenTree;

use super::moves::{Movable, Role};
use super::signature::identifiers;
use super::swap::is_small;
use super::{At, Checked, Checker, Value, View, bare};

/// The variable that `&mut name`, `&mut *name` or `name` lends.
fn lent(mut expr: &syn::Expr) -> &syn::Expr {
    loop {
        expr = match bare(expr) {
            syn::Expr::Reference(borrow) if borrow.mutability.is_some() => &borrow.expr,
            syn::Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Deref(_)) => &unary.expr,
            other => return other,
        }
    }
}

/// Whether `body` has a `return`, a `?` or a label.
fn may_jump_out(body: &syn::Block) -> bool {
    let mut pending = vec![quote::ToTokens::to_token_stream(body)];
    while let Some(tokens) = pending.pop() {
        for token in tokens {
            match token {
                TokenTree::Group(group) => pending.push(group.stream()),
                TokenTree::Ident(word) if word == "return" => return true,
                TokenTree::Punct(mark) if "?'".contains(mark.as_char()) => return true,
                _ => {}
            }
        }
    }
    false
}

impl Checker<'_, '_> {
    /// Evaluates the loop `whole`, which has this `body`.
    pub(super) fn with_ping_pong(
        &mut self,
        whole: &syn::Expr,
        body: &syn::Block,
        evaluate: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Value> {
        let Some(pair) = body
            .stmts
            .iter()
            .find_map(|stmt| self.swapped_pair(stmt, whole))
            .filter(|_| !may_jump_out(body))
        else {
            return evaluate(self);
        };
        let (stmts, value) = self.capture(|this| {
            let mut variables = Vec::new();
            for (name, value) in &pair {
                let variable = this.new_movable(name, value, Role::Lent, whole)?;
                this.scope
                    .define(name.clone(), Value::Movable(variable.clone()));
                variables.push(variable);
            }
            let value = evaluate(this)?;
            let restore = |this: &mut Self| {
                let first = this.resolved(Value::Movable(variables[0].clone()), whole)?;
                if let (Some(now), Some(a), Some(b)) =
                    (first.as_view(), pair[0].1.as_view(), pair[1].1.as_view())
                    && now.buffer != a.buffer
                {
                    this.swap_elements(a, b, whole)?;
                }
                Ok(Value::UNIT)
            };
            this.in_each_arrangement(whole, &restore).map(|_| value)
        })?;
        self.out.extend(stmts);
        Ok(value)
    }

    /// The variables whose elements `stmt` swaps, if only their names lead the loop `whole` to those.
    fn swapped_pair(&self, stmt: &syn::Stmt, whole: At) -> Option<[(String, Value); 2]> {
        let syn::Stmt::Expr(expr, _) = stmt else {
            return None;
        };
        let (_, call) = self
            .builtin_call(expr)
            .filter(|(name, call)| name == "swap" && call.args.len() == 2)?;
        let pair = [
            self.buffer_variable(lent(&call.args[0]))?,
            self.buffer_variable(lent(&call.args[1]))?,
        ];
        let (a, b) = (pair[0].1.as_view()?, pair[1].1.as_view()?);
        let overlap = |a: &View, b: &View| {
            let storage =
                |view: &View| Vec::from_iter(view.storage().iter().map(|it| self.storage_of(it)));
            storage(a).iter().any(|buffer| storage(b).contains(buffer))
        };
        let is_apart = |value: &&Value| match value.as_view() {
            Some(view) => !overlap(view, a) && !overlap(view, b),
            None => matches!(value, Value::Scalar(_)),
        };
        let others = identifiers([whole])
            .into_iter()
            .filter(|name| pair.iter().all(|(own, _)| own != name));
        let suits = |(name, value): &(String, Value)| {
            let is_writable = value.as_view().is_some_and(|view| view.read_only.is_none());
            is_writable
                && !is_small(&value.clone().dereferenced())
                && !self.memo.types.lessons.moved.contains_key(name)
        };
        let is_sound = a.rank() == b.rank()
            && !overlap(a, b)
            && others
                .filter_map(|name| self.scope.get(&name))
                .all(|value| value.leaves().iter().all(is_apart));
        (is_sound && pair.iter().all(suits) && !self.are_variables([&call.args[0], &call.args[1]]))
            .then_some(pair)
    }

    /// Does `mem::swap(a, b)` by their names, and says so, if [`Checker::with_ping_pong`] will make that good.
    pub(super) fn swap_lent(&mut self, sides: [&syn::Expr; 2], at: At) -> Checked<bool> {
        let variable = |side| match self.buffer_variable(lent(side))?.1 {
            Value::Movable(variable)
                if variable.role == Role::Lent && self.is_in_reach(&variable) =>
            {
                Some(variable)
            }
            _ => None,
        };
        let [Some(a), Some(b)]: [Option<Rc<Movable>>; 2] = sides.map(variable) else {
            return Ok(false);
        };
        if a.level != b.level || self.are_variables(sides) {
            return Ok(false);
        }
        let [ours, theirs] = [&a, &b].map(|it| self.resolved(Value::Movable(it.clone()), at));
        let (ours, theirs) = (ours?, theirs?);
        if let (Some(ours), Some(theirs)) = (ours.as_view(), theirs.as_view()) {
            self.expect_same_shape(ours, theirs, "swap", at)?;
        }
        self.move_variable(&a, &theirs, at)?;
        self.move_variable(&b, &ours, at).map(|()| true)
    }
}
