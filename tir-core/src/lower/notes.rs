//! The record of what became of loops, which the report shows.
//!
//! Every marked loop has a note. A pass that considers an unmarked loop for vectors, and leaves it
//! scalar, says why:
//!
//! ```text
//! notes.stays_scalar(stmt, || {
//!     Why::new(format!("each iteration reads `{read}`, which the one before wrote"))
//!         .with_help("write the results to another buffer")
//! });
//! ```
//!
//! `stmt` is a `for` or a `while`. The closure runs only for a report, so it may be slow, and
//! [`Notes::explains`] lets a pass skip other work that only finds a reason. The report prints
//! "is scalar: " and the reason, then "help: " and what the user could write instead. It finds a note by
//! the name and the line of its loop, which copies of the loop keep.
//!
//! A pass that marks a loop itself first calls [`Notes::open`], while the loop is still serial. If a later
//! pass then [falls back](Notes::fall_back), the report has the reason, and does not list the loop as one
//! that the user marked.

use crate::ext::*;
use crate::ir::{Attr, Attrs, Loop, LoopKind, Stmt, StmtKind};
use crate::{Error, SourceLine};

/// What became of a loop that was marked parallel, vectorised, unrolled or bound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopNote {
    /// The name of its variable.
    pub name: String,
    /// How it was marked.
    pub kind: LoopKind,
    /// The lanes of its vectors, or 1.
    pub lanes: u16,
    /// The run-time checks that are left inside it.
    pub checks: usize,
    /// Why it runs serially, if it does.
    pub fallback: Option<String>,
    /// What to write instead, if it runs serially and there is a way out.
    pub help: Option<String>,
    /// Where it was written.
    pub line: Option<SourceLine>,
}

/// Why a loop stays as it is, and a way out. Both are in lower case, with no full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Why {
    /// A clause about the loop, such as "it calls a function".
    pub reason: String,
    /// What the user could write instead.
    pub help: Option<String>,
}

impl Why {
    /// A reason with no way out.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            help: None,
        }
    }

    /// Adds the way out.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

impl From<&str> for Why {
    fn from(reason: &str) -> Self {
        Self::new(reason)
    }
}

impl From<String> for Why {
    fn from(reason: String) -> Self {
        Self::new(reason)
    }
}

impl From<Error> for Why {
    fn from(refusal: Error) -> Self {
        Self {
            reason: refusal.message().into(),
            help: refusal.help().map(Into::into),
        }
    }
}

/// The annotation that leads from a loop, and from every copy of it, to its note.
const KEY: &str = "tir.note";

#[derive(Default)]
pub(crate) struct Notes {
    pub(super) all: Vec<LoopNote>,
    /// Whether this lowering is for a report.
    pub(super) explains: bool,
}

impl Notes {
    /// Starts a note for `marked`, unless it has one.
    pub(super) fn open(&mut self, marked: &mut Loop) {
        if self.of(marked).is_none() {
            let position = Attr::Int(self.all.len() as i64);
            marked.attrs.insert(KEY.into(), position);
            self.add(marked.var.name(), marked.var.line(), marked.kind);
        }
    }

    fn add(&mut self, name: &str, line: Option<SourceLine>, kind: LoopKind) -> &mut LoopNote {
        self.all.push_mut(LoopNote {
            name: name.into(),
            kind,
            lanes: 1,
            checks: 0,
            fallback: None,
            help: None,
            line,
        })
    }

    pub(super) fn of(&mut self, marked: &Loop) -> Option<&mut LoopNote> {
        self.all.get_mut(position(marked)?)
    }

    /// Makes `marked` serial, and records why.
    pub(super) fn fall_back(&mut self, marked: &mut Loop, why: impl Into<Why>) {
        marked.kind = LoopKind::Serial;
        if let Some(note) = self.of(marked) {
            note.give(why.into());
        }
    }

    /// Records, if this is for a report, why an unmarked `for` or `while` gets no vectors.
    pub(super) fn stays_scalar(&mut self, stmt: &Stmt, why: impl FnOnce() -> Why) {
        if self.explains {
            let name = stmt.as_loop().map_or("while", |inner| inner.var.name());
            self.add(name, stmt.line(), LoopKind::Serial).give(why());
        }
    }

    /// Counts the checks in the first copy of each loop, which is the one that normally runs.
    pub(super) fn count_checks(&mut self, body: &Stmt) {
        let mut counted = vec![false; self.all.len()];
        body.visit(|stmt| {
            let at = stmt.as_loop().and_then(position);
            if let Some(at) = at.filter(|&at| counted.get(at) == Some(&false)) {
                counted[at] = true;
                stmt.visit(|inner| {
                    self.all[at].checks += usize::from(matches!(inner.kind(), StmtKind::Assert(_)));
                });
            }
        });
    }
}

impl LoopNote {
    fn give(&mut self, Why { reason, help }: Why) {
        (self.fallback, self.help) = (Some(reason), help);
    }
}

fn position(marked: &Loop) -> Option<usize> {
    marked.attrs.get(KEY)?.as_int()?.try_into().ok()
}

/// The annotations that a loop passes on to a new loop around it.
pub(super) fn without_note(attrs: &Attrs) -> Attrs {
    let mut attrs = attrs.clone();
    attrs.remove(KEY);
    attrs
}

/// The annotation that leads to a loop's note, with none of the others.
pub(super) fn only_note(attrs: &Attrs) -> Attrs {
    let mut attrs = attrs.clone();
    attrs.retain(|key, _| key == KEY);
    attrs
}
