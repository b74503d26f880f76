//! Gives out names that differ from all the others in scope: `i`, then `i_1`, `i_2`, ….

use std::marker::PhantomData;

use rustc_hash::{FxHashMap, FxHashSet};

/// What a language allows of a name. By default, anything.
pub trait Spelling {
    /// Whether a suffix is tried again once its scope has ended, while the bare stem is still taken.
    const REUSES_SUFFIXES: bool = true;

    /// What the names that resemble `hint` start from.
    fn stem(hint: &str) -> String {
        hint.into()
    }

    /// The name to try after `attempt` others were taken.
    fn spell(stem: &str, attempt: usize) -> String {
        numbered(stem, attempt)
    }
}

/// `stem`, with `suffix` unless that is zero.
pub fn numbered(stem: &str, suffix: usize) -> String {
    match suffix {
        0 => stem.into(),
        _ => format!("{stem}_{suffix}"),
    }
}

/// The names of blocks, which may be any text.
#[derive(Default)]
pub struct Verbatim;

impl Spelling for Verbatim {}

/// The names in scope.
#[derive(Default)]
pub struct Names<S> {
    by_id: FxHashMap<u64, String>,
    taken: FxHashSet<String>,
    next_attempt: FxHashMap<String, usize>,
    /// Each name in scope, with its stem and the attempt that was next for that stem before.
    stack: Vec<(String, String, usize)>,
    spelling: PhantomData<S>,
}

impl<S: Spelling> Names<S> {
    /// A name close to `hint` that nothing in scope has.
    pub fn claim(&mut self, hint: &str) -> String {
        let stem = S::stem(hint);
        let next = self.next_attempt.entry(stem.clone()).or_default();
        let first = *next;
        loop {
            let name = S::spell(&stem, *next);
            *next += 1;
            if self.taken.insert(name.clone()) {
                self.stack.push((name.clone(), stem, first));
                return name;
            }
        }
    }

    /// Claims a name for the variable or buffer `id`.
    pub fn define(&mut self, id: u64, hint: &str) -> String {
        let name = self.claim(hint);
        self.by_id.insert(id, name.clone());
        name
    }

    /// The name that `id` was last given.
    pub fn get(&self, id: u64) -> Option<&str> {
        self.by_id.get(&id).map(String::as_str)
    }

    /// A mark for [`Names::release`].
    pub fn mark(&self) -> usize {
        self.stack.len()
    }

    /// Frees the names claimed since `mark`, whose scope has ended.
    pub fn release(&mut self, mark: usize) {
        for (name, stem, attempt) in self.stack.drain(mark..).rev() {
            self.taken.remove(&name);
            match S::REUSES_SUFFIXES {
                true => self.next_attempt.insert(stem, attempt),
                false => self.next_attempt.remove(&name),
            };
        }
    }
}
