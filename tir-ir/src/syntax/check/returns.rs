//! `return` from a closure, or from a helper that is expanded in place.
//!
//! ```text
//! if c { return a; } rest   =>   if c { a } else { rest }
//! ```
//!
//! That leaves a plain expression, which a formula can hold. Any other `return`, as from a loop, stores
//! its value and then jumps as `continue` would, in a loop that runs the body once.

use syn::{Block, Expr, Stmt};

use super::loops::Exits;
use super::signature::identifiers;
use super::{At, Checked, Checker, Value};
use crate::stack::with_stack;

/// What the `return`s of the innermost expanded body share.
pub(super) struct Returns {
    /// The type that is written for the result.
    ty: Option<std::rc::Rc<syn::Type>>,
    /// The variables that hold the result, and the statements that declare them.
    result: Option<(Value, Vec<crate::ir::Stmt>)>,
}

impl Checker<'_, '_> {
    /// The statements and the value of a `body` that may `return` a `ty`, and that ends at `last`.
    pub(super) fn returning(
        &mut self,
        ty: Option<&syn::Type>,
        last: At,
        body: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<(Vec<crate::ir::Stmt>, Value)> {
        let copy = |ty: &syn::Type| {
            let known = self.memo.results.entry(super::address(ty));
            known.or_insert_with(|| ty.clone().into()).clone()
        };
        let ty = ty.map(copy);
        let outer = (
            std::mem::replace(&mut self.loops, vec![Exits::of_body()]),
            self.returns.replace(Returns { ty, result: None }),
            self.subject.clone(),
            self.unset.clone(),
        );
        let (stmts, value) = self.capture(|this| {
            let value = body(this)?;
            let value = this.as_result(value, last)?;
            match &this.returns {
                Some(Returns { result: None, .. }) => Ok(value),
                _ => this.store_result(value, last).map(|()| Value::Never),
            }
        })?;
        let (exits, returns) = (self.loops.pop(), self.returns.take());
        (self.loops, self.returns, self.subject, self.unset) = outer;
        match (exits, returns.and_then(|returns| returns.result)) {
            (Some(exits), Some((variables, mut declarations))) => {
                declarations.extend_from_slice(exits.iteration(stmts).as_slice());
                let (reads, value) = self.capture(|this| this.read(variables, last))?;
                Ok(([declarations, reads].concat(), value))
            }
            _ => Ok((stmts, value)),
        }
    }

    /// Leaves the innermost expanded body, or else the function, with `value`.
    pub(super) fn leave(&mut self, value: Value, at: At) -> Checked<Value> {
        if self.returns.is_none() {
            return self.finish(value, at).map(|()| Value::Never);
        }
        let value = self.as_result(value, at)?;
        self.store_result(value, at)?;
        Ok(self.jump_to(0, false))
    }

    fn as_result(&mut self, value: Value, at: At) -> Checked<Value> {
        let Some(ty) = self.returns.as_ref().and_then(|returns| returns.ty.clone()) else {
            return self.leaving_scope(value, at);
        };
        self.ascribe(&value, &ty, at)?;
        let value = self.leaving_scope(value, at)?;
        Ok(self.restated(value, Some(&ty)))
    }

    fn store_result(&mut self, value: Value, at: At) -> Checked<()> {
        let known = self.returns.as_mut().and_then(|own| own.result.take());
        let result = self.stored_result(known, value, at)?;
        if let Some(returns) = &mut self.returns {
            returns.result = result;
        }
        Ok(())
    }

    /// Stores `value` in the variables that are `known`, or in new ones, and gives them with their declarations.
    pub(super) fn stored_result(
        &mut self,
        known: Option<(Value, Vec<crate::ir::Stmt>)>,
        value: Value,
        at: At,
    ) -> Checked<Option<(Value, Vec<crate::ir::Stmt>)>> {
        if matches!(value, Value::Never) {
            return Ok(known);
        }
        let value = self.read(value, at)?;
        let (variables, declarations) = match known {
            Some((variables, declarations)) => {
                let (_, earlier) = self.capture(|this| this.read(variables.clone(), at))?;
                self.expect_alike(&value, &earlier, at)?;
                (variables, declarations)
            }
            None => {
                let (stmts, made) = self.capture(|this| this.variables("result", &value, at))?;
                (made, stmts)
            }
        };
        self.initialise(&variables, value);
        Ok(Some((variables, declarations)))
    }
}

/// Makes values of the `return`s in `expr`, which ends a body, where nothing would have to be skipped.
pub(super) fn simplify_returns(expr: &mut Expr) {
    with_stack(|| match expr {
        Expr::Return(exit) if exit.attrs.is_empty() => {
            let unit = || syn::parse_quote_spanned!(exit.return_token.span=> ());
            *expr = exit.expr.take().map_or_else(unit, |value| *value);
            simplify_returns(expr);
        }
        Expr::Block(inner) if inner.label.is_none() && inner.attrs.is_empty() => {
            simplify_last_returns(&mut inner.block)
        }
        Expr::If(syn::ExprIf {
            then_branch,
            else_branch: Some((_, otherwise)),
            ..
        }) => {
            simplify_last_returns(then_branch);
            simplify_returns(otherwise);
        }
        Expr::Match(choice) => {
            (choice.arms.iter_mut()).for_each(|arm| simplify_returns(&mut arm.body))
        }
        Expr::Group(inner) => simplify_returns(&mut inner.expr),
        _ => {}
    })
}

/// [`simplify_returns`], for a block.
pub(super) fn simplify_last_returns(block: &mut Block) {
    let holds_return = |stmt: &Stmt| identifiers([stmt]).contains("return");
    let Some(at) = block.stmts.iter().position(holds_return) else {
        return;
    };
    let rest = block.stmts.split_off(at + 1);
    if let Some(Stmt::Expr(exit, semicolon)) = block.stmts.last_mut() {
        let is_last = rest.is_empty() && (semicolon.is_none() || always_returns(exit));
        if let Some(open) = open_branch(exit) {
            // What ran before stays in braces of its own, so that the rest does not see its names.
            let before = open.stmts.split_off(0);
            if !before.is_empty() {
                let before = Block {
                    stmts: before,
                    ..*open
                };
                open.stmts
                    .push(Stmt::Expr(braced(before), Some(Default::default())));
            }
            if is_last
                && semicolon.is_none()
                && let Some(Stmt::Expr(_, end)) = open.stmts.last_mut()
            {
                *end = None;
            }
            open.stmts.extend(rest);
            *semicolon = None;
            return simplify_returns(exit);
        }
        if is_last {
            *semicolon = None;
            return simplify_returns(exit);
        }
    }
    block.stmts.extend(rest);
}

fn braced(block: Block) -> Expr {
    Expr::Block(syn::ExprBlock {
        attrs: Vec::new(),
        label: None,
        block,
    })
}

/// The one branch of the `if` chain `expr` that control may come out of. A missing `else` is added.
fn open_branch(expr: &mut Expr) -> Option<&mut Block> {
    let Expr::If(branch) = expr else { return None };
    if !branch.attrs.is_empty() {
        return None;
    }
    let otherwise = branch.else_branch.as_ref();
    match (
        ends_in_return(&branch.then_branch),
        otherwise.is_some_and(|(_, otherwise)| always_returns(otherwise)),
    ) {
        (false, true) => Some(&mut branch.then_branch),
        (true, false) => {
            let empty = Block {
                brace_token: branch.then_branch.brace_token,
                stmts: Vec::new(),
            };
            let added = || (Default::default(), braced(empty).into());
            match &mut *branch.else_branch.get_or_insert_with(added).1 {
                Expr::Block(last) => Some(&mut last.block),
                chained => with_stack(|| open_branch(chained)),
            }
        }
        _ => None,
    }
}

fn ends_in_return(block: &Block) -> bool {
    matches!(block.stmts.last(), Some(Stmt::Expr(last, _)) if always_returns(last))
}

fn always_returns(expr: &Expr) -> bool {
    with_stack(|| match expr {
        Expr::Return(exit) => exit.attrs.is_empty(),
        Expr::Block(inner) => inner.attrs.is_empty() && ends_in_return(&inner.block),
        Expr::If(syn::ExprIf {
            attrs,
            then_branch,
            else_branch: Some((_, otherwise)),
            ..
        }) => attrs.is_empty() && ends_in_return(then_branch) && always_returns(otherwise),
        _ => false,
    })
}
