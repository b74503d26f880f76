//! Identifiers for names that may be any text, and may repeat.

use unicode_ident::{is_xid_continue, is_xid_start};

use crate::ir::Scalar;
use crate::syntax::names::{Spelling, numbered};

/// Keywords, which `r#` turns into identifiers.
const KEYWORDS: &[&str] = &[
    "abstract", "as", "async", "await", "become", "box", "break", "const", "continue", "do", "dyn",
    "else", "enum", "extern", "false", "final", "fn", "for", "gen", "if", "impl", "in", "let",
    "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref", "return",
    "static", "struct", "trait", "true", "try", "type", "typeof", "unsafe", "unsized", "use",
    "virtual", "where", "while", "yield",
];

/// Words that cannot name anything, even with `r#`.
const RESERVED: &[&str] = &[
    "_", "crate", "self", "Self", "super", "usize", "isize", "Handle",
];

#[derive(Default)]
pub(super) struct Rust;

impl Spelling for Rust {
    fn stem(hint: &str) -> String {
        stem(hint)
    }

    fn spell(stem: &str, attempt: usize) -> String {
        match attempt {
            0 if KEYWORDS.contains(&stem) => format!("r#{stem}"),
            _ => numbered(stem, attempt),
        }
    }
}

/// Whether `name` can be written as it is, as an identifier or a label.
pub(super) fn is_plain_identifier(name: &str) -> bool {
    stem(name) == name && !KEYWORDS.contains(&name)
}

/// The attribute that restores `name`, if `identifier` does not spell it.
pub(super) fn name_attribute(identifier: &str, name: &str) -> Option<String> {
    let spelled = identifier.strip_prefix("r#").unwrap_or(identifier);
    (spelled != name).then(|| format!("#[name = {name:?}]"))
}

fn stem(name: &str) -> String {
    let letters = name
        .chars()
        .map(|c| if is_xid_continue(c) { c } else { '_' });
    let mut stem: String = letters.collect();
    if !stem.starts_with(|c| c == '_' || is_xid_start(c)) {
        stem.insert(0, 'v');
    }
    if RESERVED.contains(&stem.as_str()) || Scalar::from_name(&stem).is_some() {
        stem.push('_');
    }
    stem
}
