//! What one run over a function finds out too late, and hands to the next, beside the types.

use rustc_hash::{FxHashMap, FxHashSet};

use super::moves::Role;
use super::shape::Shape;

#[derive(Default)]
pub(super) struct Lessons {
    /// What each `None` would hold, by its address.
    pub payloads: FxHashMap<usize, Shape>,
    /// The names of the variables that are made to stand for another buffer.
    pub moved: FxHashMap<String, Role>,
    /// The addresses of the statements that choose between buffers.
    pub forks: FxHashSet<usize>,
    /// The addresses of the calls of `max` and `min` whose results are used as `Option`s.
    pub options: FxHashSet<usize>,
    /// The names of the iterators whose `next` is called.
    pub stepped: FxHashSet<String>,
}

impl Lessons {
    /// A number that grows with each one.
    pub(super) fn count(&self) -> usize {
        let slides = self.moved.values().filter(|it| **it == Role::Slides);
        self.payloads.len()
            + self.moved.len()
            + slides.count()
            + self.forks.len()
            + self.options.len()
            + self.stepped.len()
    }
}
