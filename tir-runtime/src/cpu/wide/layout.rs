//! Puts allocated blocks in one line, with the allocator's moves and only the jumps that are needed.
//!
//! ```text
//! a: if c jump b else jump d      a: if not c jump e
//! b: …                       =>   b: …
//! d: jump e
//! ```
//!
//! A jump that is taken costs as much as several instructions. So a block that holds only a jump is
//! skipped, and in a loop a jump to a short block becomes a copy of it. The head of an innermost loop
//! is never skipped, and every cycle has a branch, so following such jumps comes to an end. Rare blocks
//! go last, and the end of an iteration may go just before the loop's head.

use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, Output, PReg, PRegSet};

use super::allocate::{Graph, SLOT_BYTES};
use super::isa::Registers;
use super::mir::{Arg, Body, Condition, Exit, Inst, Label};

/// The frame and the pool start on a cache line. One also holds any register.
pub(in crate::cpu) const ALIGNMENT: usize = 64;

/// The most instructions that are copied to save a jump.
const COPIED_INSTS: usize = 8;

/// Where a jump goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Block(Label),
    /// What follows the last item, and returns.
    Epilogue,
}

pub(super) enum Item<'a, C> {
    /// An innermost loop starts here. It is padded to lie in as few cache lines as it can.
    LoopStart,
    LoopEnd,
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

/// The allocated blocks, and the order to lay them in.
struct Blocks<'a, C> {
    body: &'a Body<C>,
    graph: &'a Graph<'a>,
    allocation: &'a Output,
    /// For each label, what the allocator calls it.
    numbers: Vec<Block>,
    order: Vec<Label>,
    /// For each label that is not skipped, its position in that order.
    places: Vec<Option<usize>>,
}

impl<'a, C> Blocks<'a, C> {
    fn new(body: &'a Body<C>, graph: &'a Graph, allocation: &'a Output) -> Self {
        let mut blocks = Self {
            body,
            graph,
            allocation,
            numbers: vec![Block::invalid(); body.block_count()],
            order: Vec::new(),
            places: vec![None; body.block_count()],
        };
        for (at, &label) in graph.labels.iter().enumerate() {
            blocks.numbers[label.0] = Block::new(at);
            let is_jump =
                matches!(body[label].exit, Exit::Jump(..)) && blocks.items(label).next().is_none();
            if at == 0 || !is_jump || body[label].is_aligned {
                blocks.order.push(label);
            }
        }
        let is_cold = |label: Label| graph.is_block_cold(blocks.numbers[label.0]);
        (blocks.order).sort_by_key(|&label| body[label].is_aside || is_cold(label));
        blocks.rotate_loops();
        for (place, label) in blocks.order.iter().enumerate() {
            blocks.places[label.0] = Some(place);
        }
        blocks
    }

    /// Puts the end of a loop before its head, which it then falls into, if that saves a jump: the
    /// moves of its back edge, and its last block if paths meet there.
    fn rotate_loops(&mut self) {
        let (body, numbers) = (self.body, &self.numbers);
        let mut place = 0;
        while let Some(&label) = self.order.get(place) {
            let back_edge = |&edge: &Label| match body[edge].exit {
                Exit::Jump(head, _)
                    if body[edge].insts.is_empty() && numbers[head.0] <= numbers[label.0] =>
                {
                    Some((edge, head))
                }
                _ => None,
            };
            place += 1;
            let Exit::Branch(_, targets) = &body[label].exit else {
                continue;
            };
            let Some((edge, head)) = targets.iter().find_map(back_edge) else {
                continue;
            };
            let paths = self.graph.block_preds(numbers[label.0]).iter();
            let is_common = |path: &&Block| !body[self.graph.labels[path.index()]].is_aside;
            let paths_meet = label != head && paths.filter(is_common).count() > 1;
            let has_moves = self.order.get(place) == Some(&edge);
            let first = self.order[..place].iter().rposition(|&own| own == head);
            if let Some(first) = first.filter(|_| body[head].is_aside == body[label].is_aside)
                && numbers[self.order[first - 1].0] < numbers[head.0]
            {
                place += usize::from(has_moves);
                self.order[first..place]
                    .rotate_right(usize::from(paths_meet) + usize::from(has_moves));
            }
        }
    }

    /// The instructions and moves of a block, without its exit.
    fn items(&self, label: Label) -> impl Iterator<Item = Item<'a, C>> + use<'a, C> {
        let (block, number, allocation) =
            (&self.body[label], self.numbers[label.0], self.allocation);
        let first = self.graph.block_insns(number).first().index();
        let item = move |content| match content {
            InstOrEdit::Edit(&Edit::Move { from, to }) => Some(Item::Move { from, to }),
            InstOrEdit::Inst(inst) => (block.insts.get(inst.index() - first))
                .map(|own| Item::Inst(own, allocation.inst_allocs(inst))),
        };
        allocation
            .block_insts_and_edits(self.graph, number)
            .filter_map(item)
    }

    /// The first block from `label` on that is not skipped, and its position.
    fn resolve(&self, mut label: Label) -> (Label, usize) {
        loop {
            match (self.places[label.0], &self.body[label].exit) {
                (Some(place), _) => return (label, place),
                (None, Exit::Jump(target, _)) => label = *target,
                _ => unreachable!("only a jump is skipped"),
            }
        }
    }

    /// The position of the block that `label` leads to, past the moves of its edge.
    fn ends_up(&self, label: Label) -> usize {
        match self.body[label].exit {
            Exit::Jump(target, _) if self.body[label].insts.is_empty() => self.resolve(target).1,
            _ => self.resolve(label).1,
        }
    }

    /// Ends the block at `place`, which falls into the next if it can.
    fn exit(&self, place: usize, items: &mut Vec<Item<'a, C>>) {
        let mut block = &self.body[self.order[place]];
        let mut room = if block.within.is_some() {
            COPIED_INSTS
        } else {
            0
        };
        loop {
            let (target, at) = match block.exit {
                Exit::Jump(target, _) => self.resolve(target),
                Exit::Branch(condition, targets) => {
                    let [yes, no] = targets.map(|target| self.resolve(target));
                    // The jump is to what does not come next, and best of all back to a loop's head.
                    let rank = |(_, at): (Label, usize)| (at == place + 1, at);
                    let (condition, taken, other) = match rank(yes) <= rank(no) {
                        true => (condition, yes, no),
                        false => (condition.inverse(), no, yes),
                    };
                    items.push(Item::JumpIf(condition, Destination::Block(taken.0)));
                    other
                }
                Exit::Return(status) | Exit::Leave(status, _) => {
                    items.push(Item::Status(status));
                    let is_last = place + 1 == self.order.len();
                    return items.extend((!is_last).then_some(Item::Jump(Destination::Epilogue)));
                }
            };
            if at == place + 1 {
                return;
            }
            // A copy that ends in a test has one jump less only if that test mostly goes back.
            let repeats = |to: &Label| self.ends_up(*to) <= at;
            let size = self.items(target).take(room).count() + 1;
            let saves = match &self.body[target].exit {
                Exit::Branch(_, targets) => targets.iter().any(repeats),
                exit => matches!(exit, Exit::Jump(..)),
            };
            if size > room || !saves || self.body[target].is_aligned {
                return items.push(Item::Jump(Destination::Block(target)));
            }
            items.extend(self.items(target));
            (block, room) = (&self.body[target], room - size);
        }
    }
}

impl<'a, C> Layout<'a, C> {
    pub fn new(
        body: &'a Body<C>,
        graph: &'a Graph,
        allocation: &'a Output,
        registers: &Registers,
    ) -> Self {
        let blocks = Blocks::new(body, graph, allocation);
        let (mut items, mut spills, mut place) = (Vec::new(), vec![0; body.loops], 0);
        let are_together = |a: &Label, b: &Label| {
            (body[*a].within, body[*a].is_aside) == (body[*b].within, body[*b].is_aside)
        };
        for run in blocks.order.chunk_by(are_together) {
            let is_loop = run.iter().any(|&label| body[label].is_aligned);
            items.extend(is_loop.then_some(Item::LoopStart));
            for &label in run {
                let start = items.len();
                items.push(Item::Start(label));
                items.extend(blocks.items(label));
                if let Some(within) = body[label].within {
                    spills[within] += items[start..].iter().filter(|item| item.is_spill()).count();
                }
                blocks.exit(place, &mut items);
                place += 1;
            }
            items.extend(is_loop.then_some(Item::LoopEnd));
        }
        Self {
            body,
            items,
            saved: overwritten(allocation, registers.preserved),
            frame_bytes: body.slots * ALIGNMENT + allocation.num_spillslots * SLOT_BYTES,
            spills,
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
