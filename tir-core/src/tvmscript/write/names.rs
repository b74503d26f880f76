//! Python names and string literals.

use std::fmt::Write;

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;

use crate::syntax::names::{Spelling, numbered};

/// Names that the written text itself relies on.
const RESERVED: &[&str] = &["T", "Module", "range"];

#[derive(Default)]
pub(super) struct Python;

impl Spelling for Python {
    fn stem(hint: &str) -> String {
        identifier(hint)
    }

    fn spell(stem: &str, attempt: usize) -> String {
        numbered(stem, attempt + usize::from(RESERVED.contains(&stem)))
    }
}

fn is_name(text: &str) -> bool {
    let mut lexer = lex(text, Mode::Expression);
    let first = lexer.next_token();
    (first == TokenKind::Name || first.is_soft_keyword())
        && matches!(
            lexer.next_token(),
            TokenKind::Newline | TokenKind::EndOfFile
        )
}

fn identifier(hint: &str) -> String {
    let keeping = |keep: fn(&char) -> bool| -> String {
        hint.chars()
            .map(|c| if keep(&c) { c } else { '_' })
            .collect()
    };
    let (whole, ascii) = (
        keeping(|c| c.is_alphanumeric()),
        keeping(char::is_ascii_alphanumeric),
    );
    if is_name(&whole) {
        whole
    } else if is_name(&ascii) {
        ascii
    } else if ascii.starts_with(|c: char| c.is_ascii_alphabetic()) {
        ascii + "_"
    } else {
        format!("_{ascii}")
    }
}

/// `text` as a string literal.
pub(super) fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => literal.extend(['\\', c]),
            '\n' => literal += "\\n",
            // Python's tools take some of these for the end of a line.
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') => {
                let _ = write!(literal, "\\u{:04x}", u32::from(c));
            }
            _ => literal.push(c),
        }
    }
    literal + "\""
}
