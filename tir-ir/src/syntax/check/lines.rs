//! Which line of the source the statements, loops, loads and divisions are put at.

use proc_macro2::Span;
use syn::Expr as Syntax;
use syn::spanned::Spanned;

use super::{At, Checker, Origin};
use crate::SourceLine;
use crate::ext::*;

impl Checker<'_, '_> {
    /// The line of the syntax in hand.
    pub(super) fn line(&self) -> Option<SourceLine> {
        self.line_at(self.span?)
    }

    /// The line on which the tokens `at` start.
    pub(super) fn line_of(&self, at: At) -> Option<SourceLine> {
        self.line_at(at.to_token_stream().into_iter().next()?.span())
    }

    pub(super) fn line_at(&self, span: Span) -> Option<SourceLine> {
        let file = match self.items.origin {
            Origin::Macro => span.file(),
            Origin::File => String::new(),
        };
        SourceLine::new(&file, span.start().line)
    }
}

/// The token whose line stands for a statement.
pub(super) fn anchor_of_statement(stmt: &syn::Stmt) -> Option<Span> {
    match stmt {
        syn::Stmt::Local(local) => Some(local.let_token.span),
        syn::Stmt::Macro(call) => Some(call.mac.bang_token.span),
        syn::Stmt::Expr(expr, _) => anchor(expr),
        syn::Stmt::Item(_) => None,
    }
}

/// The token whose line stands for an expression. A chain of methods is where it starts.
pub(super) fn anchor(mut expr: &Syntax) -> Option<Span> {
    loop {
        expr = match expr {
            Syntax::MethodCall(call) => &call.receiver,
            Syntax::Paren(inner) => &inner.expr,
            Syntax::Group(inner) => &inner.expr,
            Syntax::Assign(assign) => return Some(assign.eq_token.span),
            Syntax::Binary(binary) => return Some(binary.op.span()),
            Syntax::Call(call) => return Some(call.paren_token.span.open()),
            Syntax::ForLoop(repeat) => return Some(repeat.for_token.span),
            Syntax::If(branch) => return Some(branch.if_token.span),
            Syntax::Index(index) => return Some(index.bracket_token.span.open()),
            Syntax::Loop(repeat) => return Some(repeat.loop_token.span),
            Syntax::Macro(call) => return Some(call.mac.bang_token.span),
            Syntax::Match(choice) => return Some(choice.match_token.span),
            Syntax::Path(path) => return Some(path.path.segments.first()?.ident.span()),
            Syntax::Range(range) => return Some(range.limits.span()),
            Syntax::While(repeat) => return Some(repeat.while_token.span),
            _ => return None,
        };
    }
}
