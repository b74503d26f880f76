//! What a team has touched since its threads last waited for one another.

use std::collections::BTreeSet;

use crate::ir::{Buffer, Stmt};
use crate::lower::cuda::tree::{read, written};

#[derive(Clone, Default)]
pub(super) struct Hazards(BTreeSet<Touch>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Touch {
    buffer: Buffer,
    is_write: bool,
    /// Whether only the team's first thread makes it.
    is_by_first: bool,
}

impl Hazards {
    /// What `code` touches, other than the `private` buffers.
    pub fn of(code: &Stmt, is_by_first: bool, private: &BTreeSet<Buffer>) -> Self {
        let writes = written(code);
        let all = &(&read(code) | &writes) - private;
        let touch = |buffer| Touch {
            is_write: writes.contains(&buffer),
            buffer,
            is_by_first,
        };
        Self(all.into_iter().map(touch).collect())
    }

    /// Whether the team must wait between the two.
    pub fn meet(&self, later: &Self) -> bool {
        let clash = |a: &Touch, b: &Touch| {
            a.buffer == b.buffer && (a.is_write || b.is_write) && !(a.is_by_first && b.is_by_first)
        };
        (self.0.iter()).any(|a| later.0.iter().any(|b| clash(a, b)))
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn any(&self, test: impl Fn(&Buffer) -> bool) -> bool {
        self.0.iter().any(|touch| test(&touch.buffer))
    }
}
