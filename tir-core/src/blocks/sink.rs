//! `PlanAndUpdateBufferAllocationLocation`.
//!
//! ```text
//! let mut t = alloc(…);                  =>   for i in 0..N { let mut t = alloc(…);
//! for i in 0..N { t[i] = …; … t[i] … }                        t[i] = …; … t[i] … }
//! ```
//!
//! Sound when all uses are inside the loop, and each iteration writes what it reads: nothing then
//! notices that the memory is new. The shape stays, for `compact.rs` to shrink.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::analysis::{Accesses, infer_regions};
use crate::ext::*;
use crate::ir::keys::INTRINSIC;
use crate::ir::{Block, BlockId, Buffer, PrimFunc, Stmt, StmtKind, Var};

/// Moves each allocation into the innermost loop or block that holds all of its uses.
///
/// It enters a loop only if no value flows from one iteration to another: recomputed halos move
/// inside, and rolling buffers do not. A block's buffer gets a new opaque block in that loop.
pub fn plan_and_update_buffer_allocation_location(func: &PrimFunc) -> Result<PrimFunc> {
    let accesses = LazyCell::new(|| Accesses::of(func));
    Ok(sink(func, |buffer, var| accesses.is_private(buffer, var)))
}

/// The pass itself. `is_private` says whether each iteration of a loop can have its own buffer.
pub(super) fn sink(func: &PrimFunc, is_private: impl Fn(&Buffer, &Var) -> bool) -> PrimFunc {
    let mut survey = Survey::default();
    survey.stmt(&func.body);
    let mut moves = Moves::default();
    for allocation in &survey.allocations {
        if let Some(place) = allocation.destination(&is_private) {
            moves.absent.insert(allocation.buffer.clone());
            moves
                .arrivals
                .entry(place.clone())
                .or_default()
                .push(allocation);
        }
    }
    if moves.absent.is_empty() {
        return func.clone();
    }
    func.with_body(moves.stmt(&func.body))
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Enclosure {
    Loop(Var),
    Block(BlockId),
    /// Something that no allocation enters.
    Closed,
}

struct Allocation {
    buffer: Buffer,
    /// Whether a block makes it, and not a statement.
    of_block: bool,
    /// How many places are around it.
    depth: usize,
    /// The places inside its scope that hold every use, outermost first.
    around_uses: Option<Vec<Enclosure>>,
}

impl Allocation {
    fn destination(&self, is_private: impl Fn(&Buffer, &Var) -> bool) -> Option<&Enclosure> {
        let mut places = self
            .around_uses
            .as_ref()?
            .split(|place| *place == Enclosure::Closed)
            .next()?;
        loop {
            // One proof serves for the loops further out: an iteration of theirs is made of this
            // loop's.
            let innermost_loop =
                places
                    .iter()
                    .enumerate()
                    .rev()
                    .find_map(|(at, place)| match place {
                        Enclosure::Loop(var) => Some((at, var)),
                        _ => None,
                    });
            match innermost_loop {
                Some((at, var)) if !is_private(&self.buffer, var) => places = &places[..at],
                _ if self.of_block => return places.last(),
                found => return found.map(|(at, _)| &places[at]),
            }
        }
    }
}

#[derive(Default)]
struct Survey {
    path: Vec<Enclosure>,
    allocations: Vec<Allocation>,
    positions: FxHashMap<Buffer, usize>,
}

impl Survey {
    fn stmt(&mut self, stmt: &Stmt) {
        stmt.for_each_expr(|expr| {
            expr.walk(&mut |expr| {
                expr.kind().for_each_buffer(|buffer| self.note_use(buffer));
                !expr.is_index()
            });
        });
        let depth = self.path.len();
        match stmt.kind() {
            StmtKind::Store(store) => self.note_use(&store.buffer),
            StmtKind::Alloc(buffer) => self.note_allocation(buffer, false),
            StmtKind::For(inner) => self.path.push(Enclosure::Loop(inner.var.clone())),
            StmtKind::While(..) => self.path.push(Enclosure::Closed),
            StmtKind::Block(block) => {
                let is_closed = block.attrs.contains_key(INTRINSIC);
                self.path.push(if is_closed {
                    Enclosure::Closed
                } else {
                    Enclosure::Block(block.id)
                });
                block
                    .allocs
                    .iter()
                    .for_each(|buffer| self.note_allocation(buffer, true));
                block
                    .matches
                    .iter()
                    .for_each(|matched| self.note_use(&matched.source.buffer));
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child));
        self.path.truncate(depth);
    }

    fn note_allocation(&mut self, buffer: &Buffer, of_block: bool) {
        // A size that is read from memory is right only where it stands.
        if buffer.layout_exprs().any(|expr| expr.reads_memory()) {
            return;
        }
        self.positions
            .insert(buffer.clone(), self.allocations.len());
        let (buffer, depth) = (buffer.clone(), self.path.len());
        self.allocations.push(Allocation {
            buffer,
            of_block,
            depth,
            around_uses: None,
        });
    }

    fn note_use(&mut self, buffer: &Buffer) {
        let Some(&position) = self.positions.get(buffer) else {
            return;
        };
        let allocation = &mut self.allocations[position];
        let here = self.path.get(allocation.depth..).unwrap_or_default();
        let common = allocation.around_uses.get_or_insert_with(|| here.to_vec());
        common.truncate(common.iter().zip(here).take_while(|(a, b)| a == b).count());
    }
}

#[derive(Default)]
struct Moves<'a> {
    arrivals: FxHashMap<Enclosure, Vec<&'a Allocation>>,
    /// The buffers that move, while the walk is outside their new scopes.
    absent: FxHashSet<Buffer>,
}

impl Moves<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let place = match stmt.kind() {
            StmtKind::Alloc(buffer) if self.absent.contains(buffer) => return Stmt::empty(),
            StmtKind::For(inner) => Enclosure::Loop(inner.var.clone()),
            StmtKind::Block(block) => Enclosure::Block(block.id),
            _ => Enclosure::Closed,
        };
        let arrivals = self.arrivals.remove(&place).unwrap_or_default();
        for arrival in &arrivals {
            self.absent.remove(&arrival.buffer);
        }
        let stmt = stmt.map_children(|child| self.stmt(child));
        self.absent
            .extend(arrivals.iter().map(|arrival| arrival.buffer.clone()));
        let buffers = |of_block| {
            let chosen = arrivals
                .iter()
                .filter(move |arrival| arrival.of_block == of_block);
            chosen.map(|arrival| arrival.buffer.clone())
        };
        match stmt.kind() {
            StmtKind::Block(block) => {
                let mut block = block.clone();
                block
                    .reads
                    .retain(|region| !self.absent.contains(&region.buffer));
                block
                    .writes
                    .retain(|region| !self.absent.contains(&region.buffer));
                block.allocs.retain(|buffer| !self.absent.contains(buffer));
                block.allocs.extend(buffers(true));
                block.into()
            }
            StmtKind::For(inner) if !arrivals.is_empty() => {
                let mut body = inner.body.clone();
                if buffers(true).next().is_some() {
                    let mut block = Block::new("", body);
                    block.allocs.extend(buffers(true));
                    (block.reads, block.writes) = infer_regions(&block);
                    body = block.into();
                }
                let allocs = buffers(false).map(|buffer| StmtKind::Alloc(buffer).into());
                inner.with_body(Stmt::seq(allocs.chain([body]))).into()
            }
            _ => stmt,
        }
    }
}
