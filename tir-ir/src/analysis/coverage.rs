//! Whether every element that is read has been written first.
//!
//! For a read and a write, the analyzer guesses which run of the write stores the element. The solver
//! then proves that this run exists, stores that element, and comes earlier.
//!
//! ```text
//! for i in 0..N { t[i] = …; }
//! for j in 1..N { … t[j - 1] … }      guess i = j - 1, and prove 0 <= j - 1 < N
//! ```
//!
//! A bad guess only fails the proof, so the guessing needs no argument of its own.

use super::access::distinct;
use super::meet::{pinned_loops, renaming};
use super::{Access, Accesses, Part};
use crate::arith::Analyzer;
use crate::ir::{Buffer, Expr, Range, Rewriter, Scalar, Var};
use crate::{Result, bail};

/// How many of the nearest writes are tried as the source of one read.
const SOURCES: usize = 24;

impl Accesses {
    /// In each run of `within`, every element of `buffer` that is read there was written earlier in that run.
    pub fn check_written_before_read(&self, buffer: &Buffer, within: Part) -> Result<()> {
        match self.unwritten_read(buffer, &within, self.depth(&within)?) {
            Some(read) => bail!(
                Schedule,
                "{} may be read before it is written",
                read.describe()
            ),
            None => Ok(()),
        }
    }

    /// Whether each iteration of a loop could have its own copy of a temporary: each writes what it reads
    /// first, and nothing outside the loop reads what they wrote.
    pub fn is_private(&self, buffer: &Buffer, var: &Var) -> bool {
        let part = Part::from(var);
        let (Ok(depth), Some(&outer)) = (self.depth(&part), self.allocated.get(buffer)) else {
            return false;
        };
        let span = self.span(&part);
        let written_inside = || {
            self.of_buffer_in(buffer, &part)
                .filter(|access| access.is_write)
        };
        // Such a read comes before the loop ever runs, or has a source on its own side of the loop.
        let is_shielded = |read: &Access| {
            let Some(shared) = written_inside()
                .next()
                .map(|write| write.common_depth(read))
            else {
                return true;
            };
            let side = |access: &Access| (access.order < span.start, access.order < span.end);
            let sources: Vec<_> = self
                .of_buffer(buffer)
                .filter(|access| access.is_write && side(access) == side(read))
                .collect();
            (read.order < span.start && shared <= outer)
                || self.is_written_before(read, &sources, shared)
        };
        let mut outside = self
            .of_buffer(buffer)
            .filter(|access| !access.is_write && !span.contains(&access.order));
        outer > depth
            || (outside.all(is_shielded) && self.unwritten_read(buffer, &part, depth + 1).is_none())
    }

    /// A read in `part` that the writes there may not have served, within one iteration of `shared` loops.
    pub(super) fn unwritten_read(
        &self,
        buffer: &Buffer,
        part: &Part,
        shared: usize,
    ) -> Option<&Access> {
        let (writes, reads): (Vec<_>, Vec<_>) = self
            .of_buffer_in(buffer, part)
            .partition(|access| access.is_write);
        distinct(reads, |_, _| true)
            .into_iter()
            .find(|read| !self.is_written_before(read, &writes, shared))
    }

    /// Whether `writes` store all that `read` reads, earlier in the same iteration of `shared` loops.
    pub(super) fn is_written_before(
        &self,
        read: &Access,
        writes: &[&Access],
        shared: usize,
    ) -> bool {
        self.is_served_by(read, writes, shared)
            || with_arms_joined(writes)
                .is_some_and(|joined| self.is_served_by(read, &Vec::from_iter(&joined), shared))
    }

    fn is_served_by(&self, read: &Access, writes: &[&Access], shared: usize) -> bool {
        let shared = shared.max(self.allocation_depth(read));
        let (earlier, later) =
            writes.split_at(writes.partition_point(|write| write.order < read.order));
        let sources = earlier
            .iter()
            .rev()
            .chain(later)
            .filter(|write| write.is_certain && write.common_depth(read) >= shared);
        let sources =
            sources.filter_map(|write| Some((*write, pinned_loops(write, read, shared)?)));
        let (mut reader, mut options) = (None, Vec::new());
        for (write, pinned) in sources.take(SOURCES) {
            let is_alongside =
                write.loops.len() == pinned.len() && read.guards.starts_with(&write.guards);
            if is_alongside && write.order < read.order && write.region == read.region {
                return true;
            }
            let (analyzer, element) = reader.get_or_insert_with(|| self.element_of(read));
            // The fewer loops are left to guess, the easier the proof.
            let common = pinned.len();
            let mut depths = vec![
                common,
                pinned.iter().position(|&pinned| !pinned).unwrap_or(common),
                shared,
            ];
            depths.dedup();
            for depth in depths
                .into_iter()
                .filter(|&depth| depth < common || write.order < read.order)
            {
                let Some((run, exists)) = run_that_touches(analyzer, write, depth, element) else {
                    continue;
                };
                let theirs = read.loops[depth..common].iter().map(|(var, _)| var.expr());
                let is_earlier = run.iter().zip(theirs).rev().fold(
                    Expr::from(write.order < read.order),
                    |inner, (ours, theirs)| ours.lt(&theirs).or(ours.equals(&theirs).and(inner)),
                );
                let serves = exists.and(is_earlier);
                if analyzer.can_prove(&serves) {
                    return true;
                }
                options.push(serves);
            }
        }
        let (analyzer, _) = reader.unwrap_or_else(|| self.element_of(read));
        let never_runs = || read.guards.iter().any(|guard| analyzer.can_prove(&!guard));
        // Several writes may share the work, as a border and an interior do.
        (options.len() > 1
            && options
                .into_iter()
                .reduce(|a, b| a.or(b))
                .is_some_and(|any| analyzer.can_prove(&any)))
            || read.is_in_empty_loop()
            || never_runs()
    }

    /// One element that an access touches, and the facts about it. Outside the buffer the run would have failed.
    pub(super) fn element_of(&self, access: &Access) -> (Analyzer, Vec<Expr>) {
        let mut analyzer = self.facts(&access.loops, &access.guards);
        let index = |(range, extent): (&Range, &Expr)| {
            let mut index = range.min.clone();
            if range.extent.as_int() != Some(1) || !index.is_index() {
                let var = Var::index("element");
                analyzer.bind_range(&var, range);
                index = var.expr();
            }
            analyzer.assume(&index.ge(0).and(index.lt(extent)));
            index
        };
        let element = access
            .region
            .iter()
            .zip(&access.buffer.shape)
            .map(index)
            .collect();
        (analyzer, element)
    }
}

/// `writes`, with one in place of any that store the same element whichever way the data decide.
/// `None` if there are no such writes.
fn with_arms_joined(writes: &[&Access]) -> Option<Vec<Access>> {
    if writes.iter().all(|write| write.unknowns.is_empty()) {
        return None;
    }
    let mut kept: Vec<Access> = Vec::new();
    for &write in writes {
        let mut write = write.clone();
        while let Some(at) = (kept.iter())
            .rposition(|other| other.region == write.region && other.loops == write.loops)
            && let Some(both) = join(&kept[at], &write)
        {
            kept.remove(at);
            write = both;
        }
        kept.push(write);
    }
    (kept.len() < writes.len()).then_some(kept)
}

/// One write in the place of `later`, under the guards that both share, if one of the two then runs.
fn join(earlier: &Access, later: &Access) -> Option<Access> {
    let guards = earlier.guards.iter().zip(&later.guards);
    let shared = guards.take_while(|(a, b)| a == b).count();
    let own = |write: &Access| {
        write.guards[shared..]
            .iter()
            .cloned()
            .reduce(|a, b| a.and(b))
    };
    let either = own(earlier)?.or(own(later)?);
    (earlier.is_certain && later.is_certain && Analyzer::new().can_prove(&either)).then(|| {
        let mut both = later.clone();
        both.guards.truncate(shared);
        let used = (later.unknowns.iter())
            .filter(|unknown| both.expressions().any(|expr| expr.uses_var(&unknown.var)));
        both.unknowns = used.cloned().collect();
        both
    })
}

/// Values of the loops of `access` from `depth` on, and the condition that it touches `element` there.
/// `None` when that depends on data that changes in those loops.
pub(super) fn run_that_touches(
    analyzer: &Analyzer,
    access: &Access,
    depth: usize,
    element: &[Expr],
) -> Option<(Vec<Expr>, Expr)> {
    if access.unknowns.iter().any(|unknown| unknown.depth > depth) {
        return None;
    }
    let mut renamed = renaming(access, depth);
    let rename = |(var, range): &(Var, Range)| {
        Some((renamed.get(var)?.as_var()?.clone(), renamed.range(range)))
    };
    let loops: Vec<_> = access.loops[depth..]
        .iter()
        .map(rename)
        .collect::<Option<_>>()?;
    let indices = renamed.exprs(&access.indices());
    // Mixing exact and wrapping values in one comparison would change what the exact one means.
    let is_comparable = indices
        .iter()
        .all(|index| index.is_index() || index.scalar() == Scalar::I64);
    is_comparable
        .then(|| analyzer.reaches(&indices, &loops, &renamed.exprs(&access.guards), element))
}
