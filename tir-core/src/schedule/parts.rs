//! Scheduling a long function a few nests at a time.
//!
//! Every primitive reads its whole function, so the time to schedule all of one grows with the square
//! of its length. A part is a function of its own, whose parameters include the temporaries that it
//! shares with the rest. What keeps the meaning of a part therefore keeps that of the whole.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Instruction, Operand, Schedule};
use crate::Result;
use crate::ext::*;
use crate::ir::{Block, Buffer, Param, PrimFunc, Stmt, StmtKind};
use crate::updated;

/// The nests in a part. Within these bounds it ends where the fewest temporaries are live.
const NESTS: Range<usize> = 16..25;

impl Schedule {
    /// Has `steps` schedule each part of the function. For the trace to replay on the whole, they must
    /// find blocks by name, and leave the parameters as they are.
    pub(crate) fn in_parts(
        &mut self,
        mut steps: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (position, func) = (self.position_of(None)?, self.func()?.clone());
        let Some(root) = func.root().filter(|root| can_be_cut(root)) else {
            return steps(self);
        };
        let nests = root.body.as_slice();
        let asserts = nests.iter().take_while(|stmt| is_assert(stmt)).count();
        let (asserts, nests) = nests.split_at(asserts);
        let uses: Vec<_> = nests.iter().map(|nest| buffers_in(nest)).collect();
        let lives = lives(&root.allocs, &uses);

        let before = self.clone();
        let mut names = FxHashMap::default();
        count_names(&root.body, 1, &mut names);
        let (mut body, mut removed, mut added) =
            (asserts.to_vec(), FxHashSet::default(), Vec::new());
        for span in cut(&lives, nests.len()) {
            let mut used: Vec<_> = uses[span.clone()]
                .iter()
                .flatten()
                .filter_map(|buffer| lives.get_key_value(buffer))
                .collect();
            used.sort_by_key(|(_, life)| life.declared);
            used.dedup_by_key(|(_, life)| life.declared);
            let (mut params, mut own) = (func.params.clone(), Vec::new());
            for (&buffer, life) in used {
                match span.contains(&life.first) && span.contains(&life.last) {
                    true => own.push(buffer.clone()),
                    false => params.push(Param::output(buffer.clone())),
                }
            }
            let block = updated!(Block {
                id: root.id,
                allocs: own.clone(),
                ..Block::new(
                    &root.name,
                    Stmt::seq(asserts.iter().chain(&nests[span]).cloned()),
                )
            });
            count_names(&block.body, -1, &mut names);
            let mut part = Self::new(updated!(PrimFunc {
                params,
                ..func.with_body(block.into())
            }));
            steps(&mut part)?;

            let trace = part.trace.simplified(false);
            let is_taken = |name: String| names.get(&*name).is_some_and(|&count| count > 0);
            if trace
                .instructions()
                .iter()
                .filter_map(looked_up)
                .any(is_taken)
            {
                // A block that was made here has a namesake in another part, so the trace would not replay.
                *self = before;
                return steps(self);
            }
            let done = part.func()?.root().expect("no primitive removes the root");
            count_names(&done.body, 1, &mut names);
            body.extend_from_slice(&done.body.as_slice()[asserts.len()..]);
            added.extend(done.allocs.iter().filter(|new| !own.contains(new)).cloned());
            removed.extend(own.into_iter().filter(|old| !done.allocs.contains(old)));
            for instruction in trace.instructions() {
                self.trace.append(instruction.clone())?;
            }
            let referents = part.referents.into_iter();
            self.referents
                .extend(referents.map(|(id, (_, referent))| (id, (position, referent))));
        }
        let whole = root.with(|root| {
            root.allocs.retain(|buffer| !removed.contains(buffer));
            root.allocs.extend(added);
            root.body = Stmt::seq(body);
        });
        self.module.funcs[position].body = Stmt::from(whole).at_line(func.body.line());
        Ok(())
    }
}

fn count_names(stmt: &Stmt, change: isize, counts: &mut FxHashMap<String, isize>) {
    stmt.visit(|stmt| {
        if let Some(block) = stmt.as_block() {
            *counts.entry(block.name.to_string()).or_default() += change;
        }
    });
}

/// The name of the block that `instruction` finds, if that is what it does.
fn looked_up(instruction: &Instruction) -> Option<String> {
    match (
        instruction.kind().name(),
        instruction.attrs().into_iter().next(),
    ) {
        ("GetSBlock", Some(Operand::Str(name))) => Some(name),
        _ => None,
    }
}

fn is_assert(stmt: &Stmt) -> bool {
    matches!(stmt.kind(), StmtKind::Assert(_))
}

/// Whether `root` is a long list of nests, which define nothing for each other, and whose names differ.
fn can_be_cut(root: &Block) -> bool {
    let stmts = root.body.as_slice();
    let mut nests = stmts.iter().skip_while(|stmt| is_assert(stmt));
    let mut names = FxHashSet::from_iter([root.name.clone()]);
    stmts.len() >= NESTS.end
        && root.matches.is_empty()
        && nests.all(|nest| nest.as_loop().is_some() || nest.as_block().is_some())
        && !root.body.any(|stmt| {
            stmt.as_block()
                .is_some_and(|block| !names.insert(block.name.clone()))
        })
}

/// The buffers that `nest` names in any way.
fn buffers_in(nest: &Stmt) -> Vec<&Buffer> {
    let mut buffers = Vec::new();
    nest.visit_exprs(|expr| expr.kind().for_each_buffer(|buffer| buffers.push(buffer)));
    nest.visit(|stmt| {
        buffers.extend(stmt.as_store().map(|store| &store.buffer));
        if let Some(block) = stmt.as_block() {
            let matched = block.matches.iter().map(|matched| &matched.source);
            let regions = block.reads.iter().chain(&block.writes).chain(matched);
            buffers.extend(regions.map(|region| &region.buffer));
        }
    });
    buffers
}

/// A temporary's place among the others, and the first and last nests that use it.
struct Life {
    declared: usize,
    first: usize,
    last: usize,
}

fn lives<'a>(temporaries: &'a [Buffer], uses: &[Vec<&'a Buffer>]) -> FxHashMap<&'a Buffer, Life> {
    let places: FxHashMap<&Buffer, usize> = temporaries.iter().zip(0..).collect();
    let mut lives = FxHashMap::default();
    for (nest, buffers) in uses.iter().enumerate() {
        for (&buffer, &declared) in buffers
            .iter()
            .filter_map(|buffer| places.get_key_value(buffer))
        {
            lives
                .entry(buffer)
                .or_insert(Life {
                    declared,
                    first: nest,
                    last: nest,
                })
                .last = nest;
        }
    }
    lives
}

fn cut(lives: &FxHashMap<&Buffer, Life>, count: usize) -> Vec<Range<usize>> {
    // How many temporaries are live before each nest.
    let mut live = vec![0_isize; count + 1];
    for life in lives.values() {
        live[life.first + 1] += 1;
        live[life.last + 1] -= 1;
    }
    (1..=count).for_each(|at| live[at] += live[at - 1]);
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < count {
        let ends = NESTS.map(|length| (start + length).min(count));
        let end = ends.min_by_key(|&end| live[end]).unwrap_or(count);
        parts.push(std::mem::replace(&mut start, end)..end);
    }
    parts
}
