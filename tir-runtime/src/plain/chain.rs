//! A list that only grows, which threads read without a lock.

use std::sync::OnceLock;

pub(super) struct Chain<T>(OnceLock<Box<(T, Chain<T>)>>);

impl<T> Chain<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The first item, and the others.
    #[inline(always)]
    pub fn split_first(&self) -> Option<&(T, Self)> {
        self.0.get().map(|link| &**link)
    }

    /// The first item that `suits`.
    #[inline(always)]
    pub fn find(&self, suits: impl Fn(&T) -> bool) -> Option<&T> {
        let mut rest = self;
        loop {
            let (item, next) = rest.split_first()?;
            if suits(item) {
                return Some(item);
            }
            rest = next;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).map(|link| &link.0)
    }

    /// The first item that `suits`. If none does, `make` adds one that must, and until it has, no
    /// other can be added.
    #[inline]
    pub fn find_or_add(&self, suits: impl Fn(&T) -> bool, make: impl Fn() -> T) -> &T {
        let mut rest = self;
        loop {
            let (item, next) = &**rest.0.get_or_init(|| Box::new((make(), Self::new())));
            if suits(item) {
                return item;
            }
            rest = next;
        }
    }
}
