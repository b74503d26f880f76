//! The record of what became of each marked loop.

use crate::ir::{Attr, Attrs, Loop, LoopKind, Stmt, StmtKind};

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
}

/// The annotation that leads from a loop, and from every copy of it, to its note.
const KEY: &str = "tir.note";

#[derive(Default)]
pub(crate) struct Notes(pub(super) Vec<LoopNote>);

impl Notes {
    /// Starts a note for `marked`.
    pub(super) fn open(&mut self, marked: &mut Loop) {
        marked
            .attrs
            .insert(KEY.into(), Attr::Int(self.0.len() as i64));
        self.0.push(LoopNote {
            name: marked.var.name().into(),
            kind: marked.kind,
            lanes: 1,
            checks: 0,
            fallback: None,
        });
    }

    pub(super) fn of(&mut self, marked: &Loop) -> Option<&mut LoopNote> {
        self.0.get_mut(position(marked)?)
    }

    /// Makes `marked` serial, and records why.
    pub(super) fn fall_back(&mut self, marked: &mut Loop, reason: impl Into<String>) {
        marked.kind = LoopKind::Serial;
        if let Some(note) = self.of(marked) {
            note.fallback = Some(reason.into());
        }
    }

    /// Counts the checks in the first copy of each loop, which is the one that normally runs.
    pub(super) fn count_checks(&mut self, body: &Stmt) {
        let mut counted = vec![false; self.0.len()];
        body.visit(|stmt| {
            let at = stmt.as_loop().and_then(position);
            if let Some(at) = at.filter(|&at| counted.get(at) == Some(&false)) {
                counted[at] = true;
                stmt.visit(|inner| {
                    self.0[at].checks += usize::from(matches!(inner.kind(), StmtKind::Assert(_)));
                });
            }
        });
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
