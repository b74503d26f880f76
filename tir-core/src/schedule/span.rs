//! The part of a function that a move affects, and the check that every read there keeps its value.
//!
//! ```text
//! for i in 0..N { b[i] = 2 * a[i]; }   =>   for i in 0..N { b[i] = 2 * a[i];
//! for i in 0..N { c[i] = b[i]; }                            c[i] = b[i]; }
//! ```
//!
//! A move is not checked by comparing the old order with the new. Each program is asked, on its own,
//! whether every read by the block, or of what it writes, sees the last value that the element takes in
//! the span. Such a value does not depend on when it is computed, so if both programs pass, they agree.
//! The caller checks the rest: that the block can be recomputed, and still computes all that is needed.

use super::dataflow::{buffers_of, can_fail, is_fresh_in, is_in, may_read, may_write};
use super::refusal::{OrHelp, refuse};
use super::site::{BlockSite, Site};
use super::step::Step;
use super::tree::conjunction;
use crate::analysis::{Access, Accesses};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Block, BlockId, Buffer, Expr, PrimFunc, Stmt, StmtKind, Var, holds_return};
use crate::{Error, Result, ensure, error};

/// Neighbouring statements within which a block moves.
///
/// What runs before and after them is unaffected, and the loops around them take no part, so
/// analyses of one run of the span decide whether the move is legal.
pub(super) struct Span {
    /// The statement whose child the sequence is, which an edit inside leaves in place.
    fence: Site,
    before: usize,
    after: usize,
}

impl Span {
    /// The smallest span that holds every instance of `block` in its scope, and all of `others`.
    pub(super) fn around(block: &BlockSite, others: &[&Site]) -> Result<Self> {
        let scope = block.enclosing()?;
        if let Some(outside) = others.iter().find(|other| !scope.encloses(other)) {
            return Err(refuse(
                format!("{outside} is outside the enclosing {}", *scope),
                "schedule the enclosing block as a whole",
            ));
        }
        let shared = others
            .iter()
            .map(|other| block.common_ancestor(other).depth());
        let shared = shared.min().unwrap_or(block.depth());
        // A loop that the block ignores repeats the whole computation, like a loop over time.
        let repeats = |stmt: &&Stmt| {
            stmt.as_loop()
                .is_none_or(|outer| !selects_instances(block, &outer.var))
        };
        let held = block.ancestors[scope.depth()..shared]
            .iter()
            .take_while(repeats)
            .count();
        // A temporary of a loop starts anew in each iteration, so its readers must stay in theirs.
        let allocates_input = |stmt: &Stmt| {
            stmt.as_slice().iter().any(|stmt| match stmt.kind() {
                StmtKind::Alloc(it) => may_read(&block.stmt, it) && !may_write(&block.stmt, it),
                _ => false,
            })
        };
        let mut around = block.ancestors.iter().take(shared + 1).skip(scope.depth());
        let held = held.max(around.rposition(allocates_input).unwrap_or(0));
        // The span lies inside those loops, so that a write in the next round does not make a read in
        // this one stale.
        let mut fence = block.at_depth(scope.depth() + held - 1);
        // Only a loop or a block can be found again after an edit. A `while` stops the search too, and
        // is refused below.
        while !matches!(
            fence.stmt.kind(),
            StmtKind::For(_) | StmtKind::While(..) | StmtKind::Block(_)
        ) {
            fence = fence.at_depth(fence.depth() - 1);
        }
        let body = fence.child(body_of(&fence.stmt));
        let sites = || others.iter().copied().chain([&**block]);
        for site in sites() {
            let in_body = body.is(site) || body.encloses(site);
            let between = site.ancestors.iter().skip(body.depth());
            let repeated = between
                .into_iter()
                .any(|stmt| matches!(stmt.kind(), StmtKind::While(..)));
            ensure!(
                in_body && !repeated,
                Schedule,
                "{site} is inside a `while` loop or an `init`"
            );
        }
        let positions = || sites().map(|site| body.position_of(site).unwrap_or(0));
        // Counted from the two ends, since an edit changes how many statements lie between.
        let span = Self {
            before: positions().min().unwrap_or(0),
            after: body.stmt.as_slice().len() - 1 - positions().max().unwrap_or(0),
            fence,
        };
        ensure!(
            !holds_return(&span.stmt(&span.fence)),
            Schedule,
            "a `return` lies in the way"
        );
        Ok(span)
    }

    fn stmt(&self, fence: &Site) -> Stmt {
        let stmts = body_of(&fence.stmt).as_slice();
        Stmt::seq(stmts[self.before..stmts.len() - self.after].iter().cloned())
    }

    /// The accesses of one run, in the step's function as it is now.
    pub(super) fn accesses(&self, step: &Step) -> Accesses {
        let is_fence = |stmt: &Stmt| match (stmt.kind(), self.fence.stmt.kind()) {
            (StmtKind::For(a), StmtKind::For(b)) => a.var == b.var,
            (StmtKind::Block(a), StmtKind::Block(b)) => a.id == b.id,
            _ => false,
        };
        // A loop goes with the last of what it held.
        let Some(fence) = Site::root(&step.func).outermost(is_fence).pop() else {
            return Accesses::under(&Stmt::empty(), &Analyzer::new());
        };
        let body = fence.child(body_of(&fence.stmt));
        Accesses::under(&self.stmt(&fence), &body.analyzer(&step.func))
    }

    /// Checks that `block` sees the final value of what it reads, and others that of what it writes.
    ///
    /// If that holds before and after a block moves, every read gives what it gave.
    pub(super) fn check_values_final(
        &self,
        step: &Step,
        accesses: &Accesses,
        block: &Block,
    ) -> Result<()> {
        self.check_none_stale(step, accesses, |accesses| {
            stale_input_or_output(accesses, block)
        })
    }

    /// Checks that `find` finds no stale read that matters.
    ///
    /// A block that loops merely repeat overwrites its results each time, so only its last round
    /// matters, as long as its own readers wait for that one.
    pub(super) fn check_none_stale(
        &self,
        step: &Step,
        accesses: &Accesses,
        find: impl Fn(&Accesses) -> Option<StaleRead>,
    ) -> Result<()> {
        let Some(StaleRead { mut reader, reason }) = find(accesses) else {
            return Ok(());
        };
        // On a draft, confine the stale reader to its last round and ask again. If nothing is stale
        // then, the earlier rounds were dead work, whatever they read.
        let (mut draft, mut repeated) = (step.clone(), Vec::new());
        while let Some(id) = reader {
            let site = draft.block(id)?;
            let Some(last_round) = self.last_round(&site) else {
                break;
            };
            // An earlier round is not dead if it may stop the kernel, or leaves state for the next.
            if can_fail(&step.func, &site) || accesses.check_recomputable(id).is_err() {
                break;
            }
            let guards = site.node().predicate.iter().cloned().chain([last_round]);
            draft.edit_block(id, |block| block.predicate = conjunction(guards))?;
            repeated.push(site.node().clone());
            let accesses = self.accesses(&draft);
            let among_repeated = || {
                repeated
                    .iter()
                    .find_map(|block| stale_input_or_output(&accesses, block))
            };
            match find(&accesses).or_else(among_repeated) {
                Some(stale) => reader = stale.reader,
                None => return Ok(()),
            }
        }
        Err(reason)
    }

    /// The condition that each loop of the span which only repeats the block is in its last iteration.
    fn last_round(&self, block: &BlockSite) -> Option<Expr> {
        let loops = block
            .ancestors
            .iter()
            .skip(self.fence.depth() + 1)
            .filter_map(Stmt::as_loop);
        let repeating = loops.filter(|outer| !selects_instances(block, &outer.var));
        conjunction(repeating.map(|outer| outer.var.expr().equals(outer.range.end() - 1)))
    }

    /// Checks that running every instance in the block's domain does no more than its old ones did.
    pub(super) fn check_may_run_whole(
        &self,
        func: &PrimFunc,
        accesses: &Accesses,
        block: &BlockSite,
    ) -> Result<()> {
        let covers = accesses.check_covers_domain(block.node().id);
        let is_scratch = |output: &Buffer| self.starts_afresh(func, output);
        // The extra instances go unnoticed if they cannot fail, and overwrite only what held nothing.
        if covers.is_err()
            && buffers_of(accesses, block.node(), true)
                .iter()
                .all(is_scratch)
            && !can_fail(func, block)
        {
            return Ok(());
        }
        covers.or_help("declare the domain that the block really runs over")
    }

    /// Whether `buffer` is a temporary that holds nothing when a run of the span starts.
    pub(super) fn starts_afresh(&self, func: &PrimFunc, buffer: &Buffer) -> bool {
        let own = self.stmt(&self.fence);
        let is_own = |stmt: &Stmt| own.as_slice().iter().any(|other| other.same(stmt));
        let rest = (func.body).replace(&mut |stmt| is_own(stmt).then(Stmt::empty));
        is_fresh_in(func, buffer, &self.fence) && !may_write(&rest, buffer)
    }
}

fn body_of(fence: &Stmt) -> &Stmt {
    match fence.kind() {
        StmtKind::For(inner) => &inner.body,
        StmtKind::Block(block) => &block.body,
        _ => fence,
    }
}

/// Whether `var` has a say in which instances of the block run.
fn selects_instances(block: &BlockSite, var: &Var) -> bool {
    let mut found = false;
    for stmt in block.path().skip(block.scope_depth()) {
        stmt.for_each_expr(|expr| found |= expr.uses_var(var));
    }
    found
}

/// A read that may not see the value which its element ends up with.
pub(super) struct StaleRead {
    /// The outermost block of the span around it.
    reader: Option<BlockId>,
    reason: Error,
}

/// The first stale one among the reads of `buffer` that `chosen` picks.
pub(super) fn stale_read(
    accesses: &Accesses,
    buffer: &Buffer,
    chosen: impl Fn(&Access) -> bool,
) -> Option<StaleRead> {
    let (writes, reads): (Vec<&Access>, Vec<&Access>) = accesses
        .of_buffer(buffer)
        .partition(|access| access.is_write);
    let outermost = |access: &Access| access.loops.first().map(|(var, _)| var.clone());
    let mut checked = Vec::new();
    reads
        .into_iter()
        .filter(|read| chosen(read))
        .find_map(|read| {
            // An earlier write that shares no loop with the read has finished for good, which needs no
            // proof.
            let is_over = |write: &&Access| {
                write.order < read.order
                    && (read.loops.is_empty() || outermost(write) != outermost(read))
            };
            if writes.iter().all(is_over) || checked.contains(&read.blocks.last()) {
                return None;
            }
            checked.push(read.blocks.last());
            let reason = match read.blocks.last() {
                Some(&block) => accesses.check_reads_final(block, buffer).err()?,
                None => error!(
                    Schedule,
                    "a statement outside any block reads `{}` while it changes", buffer.name
                ),
            };
            Some(StaleRead {
                reader: read.blocks.first().copied(),
                reason,
            })
        })
}

/// The first stale read that `block` makes of what others write.
pub(super) fn stale_input(accesses: &Accesses, block: &Block) -> Option<StaleRead> {
    let outputs = buffers_of(accesses, block, true);
    // A reduction reads its own unfinished output by design.
    let mut inputs = buffers_of(accesses, block, false)
        .into_iter()
        .filter(|input| !outputs.contains(input));
    inputs.find_map(|input| stale_read(accesses, &input, |read| is_in(read, block.id)))
}

/// The first stale read by `block`, or of what it writes.
fn stale_input_or_output(accesses: &Accesses, block: &Block) -> Option<StaleRead> {
    let stale_output = |output| stale_read(accesses, &output, |read| !is_in(read, block.id));
    stale_input(accesses, block).or_else(|| {
        buffers_of(accesses, block, true)
            .into_iter()
            .find_map(stale_output)
    })
}
