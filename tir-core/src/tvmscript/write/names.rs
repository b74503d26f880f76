//! Python names and string literals.

use std::fmt::Write;

use ruff_python_ast::token::TokenKind;
use ruff_python_parser::Mode;
use ruff_python_parser::lexer::lex;
use rustc_hash::{FxHashMap, FxHashSet};

/// Names that the written text itself relies on.
const RESERVED: &[&str] = &["T", "Module", "range"];

/// Gives each variable and buffer a name that nothing else in scope has.
#[derive(Default)]
pub(super) struct Names {
    by_id: FxHashMap<u64, String>,
    taken: FxHashSet<String>,
    /// For each hint, how many of its suffixes are known to be taken.
    tried: FxHashMap<String, usize>,
    /// Each name in scope, with its hint and that hint's count before it.
    given: Vec<(String, String, usize)>,
}

impl Names {
    /// A name like `hint`, which is taken until its scope is left.
    pub(super) fn fresh(&mut self, hint: &str) -> String {
        let hint = identifier(hint);
        let before = self.tried.get(&hint).copied().unwrap_or(0);
        let mut suffix = before;
        let name = loop {
            let name = if suffix == 0 {
                hint.clone()
            } else {
                format!("{hint}_{suffix}")
            };
            suffix += 1;
            if !RESERVED.contains(&&*name) && self.taken.insert(name.clone()) {
                break name;
            }
        };
        self.tried.insert(hint.clone(), suffix);
        self.given.push((name.clone(), hint, before));
        name
    }

    pub(super) fn define(&mut self, id: u64, hint: &str) -> String {
        let name = self.fresh(hint);
        self.by_id.insert(id, name.clone());
        name
    }

    pub(super) fn get(&self, id: u64) -> Option<&str> {
        self.by_id.get(&id).map(String::as_str)
    }

    pub(super) fn enter(&self) -> usize {
        self.given.len()
    }

    /// Frees the names that were given since `enter` returned `mark`.
    pub(super) fn leave(&mut self, mark: usize) {
        for (name, hint, before) in self.given.drain(mark..).rev() {
            self.taken.remove(&name);
            self.tried.insert(hint, before);
        }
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
