//! The working copy that one primitive edits.

use super::arguments::Encode;
use super::dataflow::check_declarations_reach;
use super::handle::Referent;
use super::refusal::refuse;
use super::site::{BlockSite, LoopSite, Site};
use super::{Operand, Schedule};
use crate::Result;
use crate::analysis::Accesses;
use crate::ext::*;
use crate::ir::{Block, BlockId, Buffer, Loop, LoopKind, Module, PrimFunc, Stmt, StmtKind, Var};

/// A function under one primitive. It replaces the schedule's only if the primitive succeeds, so a
/// primitive may edit first and then check the result.
#[derive(Clone)]
pub(super) struct Step<'a> {
    pub(super) func: PrimFunc,
    /// The module before this step.
    pub(super) module: &'a Module,
    pub(super) random: fastrand::Rng,
    schedule: &'a Schedule,
    amendments: Vec<(&'static str, Operand)>,
}

impl<'a> Step<'a> {
    pub(super) fn new(schedule: &'a Schedule, func: PrimFunc) -> Self {
        Self {
            func,
            module: &schedule.module,
            random: schedule.random.clone(),
            schedule,
            amendments: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> (PrimFunc, fastrand::Rng, Vec<(&'static str, Operand)>) {
        (self.func, self.random, self.amendments)
    }

    pub(super) fn referent(&self, operand: &Operand) -> Option<&Referent> {
        let (_, referent) = self.schedule.referents.get(&operand.handle()?)?;
        Some(referent)
    }

    /// Has the trace hold `value` for a parameter, such as a decision, in place of what was passed.
    pub(super) fn record(&mut self, parameter: &'static str, value: impl Encode) {
        self.amendments.push((parameter, value.encode()));
    }

    pub(super) fn accesses(&self) -> Accesses {
        Accesses::of(&self.func)
    }

    fn find(&self, test: impl FnMut(&Stmt) -> bool) -> Option<Site> {
        Site::root(&self.func).outermost(test).pop()
    }

    pub(super) fn block(&self, id: BlockId) -> Result<BlockSite> {
        let found = self.find(|stmt| stmt.as_block().is_some_and(|block| block.id == id));
        found.and_then(Site::into_block).ok_or_else(|| {
            refuse(
                "the block no longer exists",
                "an earlier primitive inlined or replaced it: look up the block that took its place",
            )
        })
    }

    pub(super) fn find_loop(&self, var: &Var) -> Result<LoopSite> {
        let found = self.find(|stmt| stmt.as_loop().is_some_and(|inner| inner.var == *var));
        found.and_then(Site::into_loop).ok_or_else(|| {
            refuse(
                format!("loop `{var}` no longer exists"),
                "an earlier primitive replaced it: use the loops that it returned, or `get_loops`",
            )
        })
    }

    /// Puts `new` in the place of the site's statement. Every site is stale afterwards.
    pub(super) fn replace(&mut self, site: &Site, new: Stmt) {
        debug_assert!(site.at_depth(0).stmt.same(&self.func.body), "a stale site");
        let (mut old, mut new) = (&site.stmt, new);
        for parent in site.ancestors.iter().rev() {
            new = match parent.kind() {
                StmtKind::For(outer) => outer.with_body(new).into(),
                _ => {
                    parent.map_children(|child| if child.same(old) { &new } else { child }.clone())
                }
            };
            old = parent;
        }
        self.func.body = new;
    }

    /// Removes the site's statement, with the loops and conditions that held nothing else.
    pub(super) fn remove(&mut self, site: &Site) {
        let holds_one =
            |stmt: &&Stmt| matches!(stmt.kind(), StmtKind::For(_) | StmtKind::If(_, _, None));
        let emptied = site.ancestors.iter().rev().take_while(holds_one).count();
        self.replace(&site.at_depth(site.depth() - emptied), Stmt::empty());
    }

    /// Inserts `new` before statement `position` of a sequence. Any other statement counts as a
    /// sequence of one.
    pub(super) fn insert(&mut self, sequence: &Site, position: usize, new: Stmt) {
        let mut stmts = sequence.stmt.as_slice().to_vec();
        stmts.insert(position, new);
        self.replace(sequence, Stmt::seq(stmts));
    }

    /// Makes `buffers` temporaries of the root, which is added if there is none. Their shapes must be of sizes.
    pub(super) fn allocate_on_entry(&mut self, buffers: impl IntoIterator<Item = Buffer>) {
        let root = self.func.root().cloned();
        let mut root = root.unwrap_or_else(|| Block::new(Block::ROOT, self.func.body.clone()));
        let before = root.allocs.len();
        root.allocs.extend(buffers);
        if root.allocs.len() > before {
            self.func.body = root.into();
        }
    }

    pub(super) fn edit_block(&mut self, id: BlockId, edit: impl FnOnce(&mut Block)) -> Result<()> {
        let site = self.block(id)?;
        self.replace(&site, site.node().with(edit).into());
        Ok(())
    }

    /// Checks a block that was just put in place: all that it uses is declared, and it makes no race.
    pub(super) fn check_placed(&self, block: BlockId) -> Result<()> {
        let site = self.block(block)?;
        check_declarations_reach(&self.func, &site)?;
        self.check_marked_loops(&site)
    }

    /// Checks that the edits so far have put no race into a parallel, vector or bound loop around
    /// or inside `site`, which is a site of the edited function.
    pub(super) fn check_marked_loops(&self, site: &Site) -> Result<()> {
        let mut loops: Vec<&Loop> = site.ancestors.iter().filter_map(Stmt::as_loop).collect();
        site.stmt.visit(|stmt| loops.extend(stmt.as_loop()));
        loops.retain(|inner| !matches!(inner.kind, LoopKind::Serial | LoopKind::Unrolled));
        if loops.is_empty() {
            return Ok(());
        }
        let accesses = self.accesses();
        for marked in loops {
            let Err(race) = accesses.check_kind(&marked.var, marked.kind) else {
                continue;
            };
            // What the author marked with no proof is for lowering to judge, as it was before.
            let old = self.module.func(&self.func.name)?;
            let existed = old
                .body
                .any(|stmt| stmt.as_loop().is_some_and(|l| l.var == marked.var));
            if !existed
                || Accesses::of(old)
                    .check_kind(&marked.var, marked.kind)
                    .is_ok()
            {
                return Err(race
                    .context(format_args!("loop `{}` would have a race", marked.var))
                    .with_help("choose a place outside that loop, or leave the loop serial"));
            }
        }
        Ok(())
    }
}
