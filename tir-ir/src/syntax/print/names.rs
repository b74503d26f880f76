//! Identifiers for names that may be any text, and may repeat.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::ir::Scalar;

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

/// The identifiers in scope.
#[derive(Default)]
pub(super) struct Names {
    by_id: FxHashMap<u64, String>,
    taken: FxHashSet<String>,
    /// Each identifier in scope, with its stem and the suffix that was next for that stem before.
    stack: Vec<(String, String, usize)>,
    next_suffix: FxHashMap<String, usize>,
}

impl Names {
    /// An identifier close to `name` that nothing in scope has.
    pub(super) fn claim(&mut self, name: &str) -> String {
        let stem = stem(name);
        let first = self.next_suffix.get(&stem).copied().unwrap_or(0);
        let spell = |suffix| match suffix {
            0 if KEYWORDS.contains(&stem.as_str()) => format!("r#{stem}"),
            0 => stem.clone(),
            _ => format!("{stem}_{suffix}"),
        };
        let mut suffix = first;
        while !self.taken.insert(spell(suffix)) {
            suffix += 1;
        }
        let identifier = spell(suffix);
        self.next_suffix.insert(stem.clone(), suffix + 1);
        self.stack.push((identifier.clone(), stem, first));
        identifier
    }

    /// Gives the variable or buffer `id` an identifier.
    pub(super) fn define(&mut self, id: u64, name: &str) -> String {
        let identifier = self.claim(name);
        self.by_id.insert(id, identifier.clone());
        identifier
    }

    pub(super) fn is_defined(&self, id: u64) -> bool {
        self.by_id.contains_key(&id)
    }

    /// The identifier of `id`, or its own `name` if it is defined outside what is being printed.
    pub(super) fn get(&self, id: u64, name: &str) -> String {
        self.by_id.get(&id).map_or(name, String::as_str).into()
    }

    pub(super) fn mark(&self) -> usize {
        self.stack.len()
    }

    pub(super) fn release(&mut self, mark: usize) {
        for (identifier, stem, suffix) in self.stack.drain(mark..).rev() {
            self.taken.remove(&identifier);
            self.next_suffix.insert(stem, suffix);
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
