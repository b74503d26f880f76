//! Puts allocated blocks in one line, with the allocator's moves and only the jumps that are needed.
//!
//! ```text
//! a: if c jump b else jump d      a: if not c jump e
//! b: …                       =>   b: …
//! d: jump e
//! ```
//!
//! A block that holds only a jump is skipped. The head of an innermost loop never is, and every
//! cycle has a branch, so following such jumps comes to an end. Rare blocks go last, and the moves
//! that end an iteration go just before the loop's head, so that they need no jump of their own.

use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, Output, PReg, PRegSet};

use super::allocate::{Graph, SLOT_BYTES};
use super::isa::Registers;
use super::mir::{Arg, Body, Condition, Exit, Inst, Label};

/// The frame and the pool start on a cache line. One also holds any register.
pub(in crate::cpu) const ALIGNMENT: usize = 64;

/// Where a jump goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Block(Label),
    /// What follows the last item, and returns.
    Epilogue,
}

pub(super) enum Item<'a, C> {
    /// An innermost loop starts here. It is padded to lie in as few cache lines as it can.
    Align,
    Start(Label),
    /// With its registers, in the order of [`Arg::for_each_reg`].
    Inst(&'a Inst<C>, &'a [Allocation]),
    /// A move that the allocator asked for. It is never from stack to stack.
    Move {
        from: Allocation,
        to: Allocation,
    },
    Jump(Destination),
    JumpIf(Condition, Destination),
    /// Sets what the function will return.
    Status(u32),
}

/// A function that is ready to be encoded.
pub(super) struct Layout<'a, C> {
    pub body: &'a Body<C>,
    pub items: Vec<Item<'a, C>>,
    /// The preserved registers that it overwrites.
    pub saved: Vec<PReg>,
    /// The stack that it takes: the body's slots, and then the allocator's.
    pub frame_bytes: usize,
    /// The moves to and from the stack in each loop, not counting the loops within it.
    pub spills: Vec<usize>,
}

impl<'a, C> Layout<'a, C> {
    pub fn new(
        body: &'a Body<C>,
        graph: &'a Graph,
        allocation: &'a Output,
        registers: &Registers,
    ) -> Self {
        let contents = |at: usize| allocation.block_insts_and_edits(graph, Block::new(at));
        let mut skips = vec![None; body.block_count()];
        for (at, &label) in graph.labels.iter().enumerate().skip(1) {
            if let (Exit::Jump(target, _), 1, false) = (
                &body[label].exit,
                contents(at).count(),
                body[label].is_aligned,
            ) {
                skips[label.0] = Some(*target);
            }
        }
        let resolve = |label: Label| {
            let path = std::iter::successors(Some(label), |label| skips[label.0]);
            Destination::Block(path.last().unwrap_or(label))
        };
        let mut kept: Vec<_> = (graph.labels.iter().enumerate())
            .filter(|(_, label)| skips[label.0].is_none())
            .collect();
        kept.sort_by_key(|&(at, &label)| at >= body.hot.len() || body[label].is_aside);
        let mut aligned = vec![false; body.block_count()];
        let mut head = None;
        for nth in 0..kept.len() {
            let (label, block) = (*kept[nth].1, &body[*kept[nth].1]);
            if block.is_aligned {
                (aligned[label.0], head) = (true, Some((nth, label)));
            } else if let (Exit::Jump(target, _), Some((first, header))) = (&block.exit, head)
                && *target == header
                && block.insts.is_empty()
                && matches!(body[*kept[nth - 1].1].exit, Exit::Branch(_, to) if to.contains(&label))
            {
                kept[first..=nth].rotate_right(1);
                (aligned[header.0], aligned[label.0], head) = (false, true, None);
            }
        }

        let mut layout = Self {
            body,
            items: Vec::new(),
            saved: overwritten(allocation, registers.preserved),
            frame_bytes: body.slots * ALIGNMENT + allocation.num_spillslots * SLOT_BYTES,
            spills: vec![0; body.loops],
        };
        for (nth, &(at, &label)) in kept.iter().enumerate() {
            let (block, start) = (&body[label], layout.items.len());
            layout.items.extend(aligned[label.0].then_some(Item::Align));
            layout.items.push(Item::Start(label));
            let first = graph.block_insns(Block::new(at)).first().index();
            layout.items.extend(contents(at).filter_map(|content| {
                match content {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => Some(Item::Move { from, to }),
                    // The last is the block's exit.
                    InstOrEdit::Inst(inst) => (block.insts.get(inst.index() - first))
                        .map(|own| Item::Inst(own, allocation.inst_allocs(inst))),
                }
            }));
            if let Some(within) = block.within {
                let own = layout.items[start..].iter();
                layout.spills[within] += own.filter(|item| item.is_spill()).count();
            }
            let next = (kept.get(nth + 1)).map_or(Destination::Epilogue, |&(_, &label)| {
                Destination::Block(label)
            });
            layout.exit(&block.exit, resolve, next);
        }
        layout
    }

    /// Ends a block that falls into `next`.
    fn exit(&mut self, exit: &Exit, resolve: impl Fn(Label) -> Destination, next: Destination) {
        let (item, otherwise) = match *exit {
            Exit::Jump(target, _) => (None, resolve(target)),
            Exit::Branch(condition, targets) => match targets.map(resolve) {
                [yes, no] if yes == next => (Some(Item::JumpIf(condition.inverse(), no)), yes),
                [yes, no] => (Some(Item::JumpIf(condition, yes)), no),
            },
            Exit::Return(status) | Exit::Leave(status, _) => {
                (Some(Item::Status(status)), Destination::Epilogue)
            }
        };
        self.items.extend(item);
        if otherwise != next {
            self.items.push(Item::Jump(otherwise));
        }
    }

    /// Where in the frame [`Arg::Slot`] `nth` is.
    pub fn slot_offset(&self, nth: usize) -> usize {
        nth * ALIGNMENT
    }

    /// Where in the frame the allocator's `slot` is.
    pub fn spill_offset(&self, slot: Allocation) -> usize {
        self.slot_offset(self.body.slots) + slot.index() * SLOT_BYTES
    }

    /// Adds the constants to `bytes`, each aligned to its size, and returns where they start.
    pub fn append_pool(&self, bytes: &mut Vec<u8>) -> Vec<usize> {
        let mut starts = Vec::new();
        for data in &self.body.pool {
            let alignment = if starts.is_empty() {
                ALIGNMENT
            } else {
                data.len()
            };
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            starts.push(bytes.len());
            bytes.extend(data);
        }
        starts
    }
}

impl<C> Item<'_, C> {
    fn is_spill(&self) -> bool {
        match self {
            Self::Move { from, to } => from.is_stack() || to.is_stack(),
            Self::Inst(inst, _) => inst.args.iter().any(|arg| matches!(arg, Arg::Slot(_))),
            _ => false,
        }
    }
}

/// Those of `registers` that an instruction names, or that a move writes.
fn overwritten(allocation: &Output, registers: PRegSet) -> Vec<PReg> {
    let moved = allocation.edits.iter().map(|(_, Edit::Move { to, .. })| to);
    let used: PRegSet = (allocation.allocs.iter().chain(moved))
        .filter_map(|place| place.as_reg())
        .collect();
    registers
        .into_iter()
        .filter(|&reg| used.contains(reg))
        .collect()
}
