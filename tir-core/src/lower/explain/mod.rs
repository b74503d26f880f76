//! Why a loop is slower than it might be, and what to write instead. This runs only for a report.
//!
//! ```text
//! for i in 1..n { x[i] += x[i - 1]; }   =>   loop `i` at line 2 is scalar: one iteration may write
//!                                            `x[i]` while another reads `x[i - 1]`
//! ```
//!
//! Lowering knows the reasons, but only a back end knows what its code came to. So these remarks are
//! *candidates*: every serial loop gets a reason to be scalar, and every vector access that is not
//! contiguous gets one to go lane by lane. The report keeps those that the machine code bears out.

mod accesses;
mod serial;

use std::fmt;

pub(super) use self::accesses::uneven_accesses;
pub(super) use self::serial::serial_loops;
use super::{LoopNote, Lowered, Why};
use crate::SourceLine;
use crate::ext::*;
use crate::ir::{LoopKind, Stmt, StmtKind};

/// Something that holds a loop back. It prints as a sentence with the reason, and then a way out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The name of the loop's variable, or `while`.
    pub name: String,
    /// Where the loop was written.
    pub line: Option<SourceLine>,
    /// What is the matter.
    pub kind: RemarkKind,
    /// Why.
    pub reason: String,
    /// What to write instead, if anything would help.
    pub help: Option<String>,
}

/// What a [`Remark`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemarkKind {
    /// An innermost loop, or one that was marked for vectors, has none.
    Scalar,
    /// Its vectors are narrower than the target's.
    Narrow,
    /// It reads a vector lane by lane.
    Gathers,
    /// It writes a vector lane by lane.
    Scatters,
    /// An innermost loop moves values between registers and the stack.
    Spills,
    /// A nest, or a loop that was marked parallel, runs on one thread.
    NotThreaded,
    /// It was marked to be unrolled, and is not.
    NotUnrolled,
}

impl Why {
    /// The remark that this makes on the loop with that name and line.
    pub fn on(self, name: &str, line: Option<SourceLine>, kind: RemarkKind) -> Remark {
        Remark {
            name: name.into(),
            line,
            kind,
            // The printer spells a read of a mutable number as an access with no index.
            reason: self.reason.replace("[[]]", ""),
            help: self.help,
        }
    }
}

impl Lowered {
    /// What the notes say of loops that fell back: of those that were marked, or else of the others.
    pub fn fallbacks(&self, marked: bool) -> impl Iterator<Item = Remark> {
        let is_wanted = move |note: &&LoopNote| marked != (note.kind == LoopKind::Serial);
        self.notes.iter().filter(is_wanted).filter_map(|note| {
            let kind = match note.kind {
                LoopKind::Serial | LoopKind::Vectorized => RemarkKind::Scalar,
                LoopKind::Unrolled => RemarkKind::NotUnrolled,
                _ => RemarkKind::NotThreaded,
            };
            let (reason, help) = (note.fallback.clone()?, note.help.clone());
            Some(Why { reason, help }.on(&note.name, note.line, kind))
        })
    }
}

fn repeats(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..))
}

/// The loops inside `stmt` that no other there is around.
fn loops_within(stmt: &Stmt) -> Vec<&Stmt> {
    let mut found = Vec::new();
    stmt.for_each_child(|child| found.extend(outermost_loops(child)));
    found
}

fn outermost_loops(stmt: &Stmt) -> Vec<&Stmt> {
    match repeats(stmt) {
        true => vec![stmt],
        false => loops_within(stmt),
    }
}

/// A remark on a `for` or a `while`.
fn remark_on(repeat: &Stmt, kind: RemarkKind, why: Why) -> Remark {
    let name = repeat.as_loop().map_or("while", |inner| inner.var.name());
    why.on(name, repeat.line(), kind)
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "loop `{}`", self.name)?;
        if let Some(line) = self.line {
            write!(f, " at {line}")?;
        }
        let matter = match self.kind {
            RemarkKind::Scalar => "is scalar",
            RemarkKind::Narrow => "has narrow vectors",
            RemarkKind::Gathers => "gathers lane by lane",
            RemarkKind::Scatters => "scatters lane by lane",
            RemarkKind::Spills => "spills",
            RemarkKind::NotThreaded => "is not threaded",
            RemarkKind::NotUnrolled => "is not unrolled",
        };
        write!(f, " {matter}: {}", self.reason)?;
        (self.help.as_ref()).map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}
