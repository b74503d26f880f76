//! Refuses text that nests too deeply, from its tokens alone and before anything recurses.

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;

use crate::limits::{EXPRESSION_DEPTH, NESTING};
use crate::{Result, ensure};

/// A term such as `T.exp(x[i]) * y[i] +` takes several operators for one level of the IR.
const OPERATORS_PER_LEVEL: usize = 8;

/// A line, or the inside of a pair of brackets.
#[derive(Default)]
struct Group {
    /// Since the last comma: each may add a level to the tree.
    operators: usize,
    /// The deepest group inside it.
    inner: usize,
    /// The most operators before any earlier comma.
    longest: usize,
    /// The commas between a lambda's parameters do not end an expression.
    has_lambda: bool,
}

impl Group {
    fn depth(&self) -> usize {
        self.operators.max(self.longest) + self.inner + 1
    }
}

/// A bound on the depth of the syntax tree of `source`.
pub(super) fn depth(source: &str) -> Result<usize> {
    let mut lexer = lex(source, Mode::Module);
    let (mut group, mut outer) = (Group::default(), Vec::new());
    let (mut indents, mut deepest) = (0_usize, 0);
    loop {
        match lexer.next_token() {
            TokenKind::EndOfFile => return Ok(deepest + outer.len() * OPERATORS_PER_LEVEL),
            TokenKind::Indent => indents += 1,
            TokenKind::Dedent => indents = indents.saturating_sub(1),
            TokenKind::Newline | TokenKind::Semi if outer.is_empty() => group = Group::default(),
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => {
                group.operators += 1;
                outer.push(std::mem::take(&mut group));
            }
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => {
                let closed = group.depth();
                group = outer.pop().unwrap_or_default();
                group.inner = group.inner.max(closed);
            }
            TokenKind::Comma if !group.has_lambda => {
                group.longest = group.longest.max(std::mem::take(&mut group.operators));
            }
            TokenKind::Lambda => {
                group.has_lambda = true;
                group.operators += 1;
            }
            token if token.is_operator() || token.is_keyword() => group.operators += 1,
            _ => {}
        }
        ensure!(
            outer.len().max(indents) <= NESTING,
            Limit,
            "brackets or statements nest deeper than the limit of {NESTING}"
        );
        ensure!(
            group.depth() <= EXPRESSION_DEPTH * OPERATORS_PER_LEVEL,
            Limit,
            "an expression is deeper than the limit of {EXPRESSION_DEPTH}"
        );
        deepest = deepest.max(group.depth() + indents);
    }
}
