//! The boundary between the wide tier and an instruction set.

use regalloc2::{PReg, PRegSet, RegClass};

use super::layout::Layout;
use super::mir::{Body, Condition, Label, Reg, Width};
use super::select::Selector;
use crate::cpu::passes::Abilities;
use crate::cpu::ssa::{Inst, Value};
use crate::cpu::tier::Tier;

/// All that the tier knows of an instruction set. A value of it says which extensions may be used.
///
/// Its [`Abilities`] are a promise: legalising leaves only what they claim, and the rules here must
/// select all of that. Where they do not, [`Self::encode`] fails and Cranelift takes the function.
pub(super) trait InstructionSet: Abilities + Copy {
    /// Names one form of one instruction.
    type Code: Copy + PartialEq;

    /// An instruction of no bytes, whose operands only tell the allocator where values are.
    const NOTHING: Self::Code;

    /// Whether arithmetic can take an operand from memory, so that a load may wait for its user.
    const READS_MEMORY: bool;

    /// Its name in reports.
    fn tier(self) -> Tier;

    fn registers(self) -> Registers;

    /// How to move all `width` bits of a register. None of these may change the flags.
    fn moves(self, width: Width) -> Moves<Self::Code>;

    /// Selects what puts `value` in a register. It is not a parameter, and has no effect.
    fn compute(selector: &mut Selector<Self>, value: Value) -> Reg;

    /// Selects a store or a prefetch.
    fn access(selector: &mut Selector<Self>, inst: &Inst);

    /// Sets the flags by a comparison or a negation, and returns the condition on them under which it is true.
    fn evaluate(selector: &mut Selector<Self>, value: Value) -> Condition;

    /// Compares a `bool` in its register with zero.
    fn test(selector: &mut Selector<Self>, value: Value);

    /// Whether the flags are surely the same after it.
    fn keeps_flags(code: Self::Code) -> bool;

    /// Returns `count - 1`, and the condition under which that is not zero.
    fn count_down(selector: &mut Selector<Self>, count: Reg) -> (Reg, Condition);

    /// Improves the blocks of an innermost loop, given the one before it and those of its failures.
    fn tidy_loop(self, _: &mut Body<Self::Code>, _before: Label, _: &[Label], _failures: &[Label]) {
    }

    /// Improves a function that has been selected whole.
    fn tidy(self, _: &mut Body<Self::Code>) {}

    /// The bytes of a whole function, with its frame and its constants. An error says why there are none.
    fn encode(self, layout: &Layout<Self::Code>) -> Result<Encoded, String>;

    /// One line for each instruction in `text`.
    #[cfg(feature = "asm")]
    fn disassemble(text: &[u8]) -> String;
}

/// The registers that can be allocated, as the calling convention divides them.
pub(super) struct Registers {
    /// Those that a function may overwrite.
    pub volatile: PRegSet,
    /// Those that it must restore, and so uses last.
    pub preserved: PRegSet,
    /// Where it receives the pointers to its slots and to the context.
    pub arguments: [PReg; 2],
}

impl Registers {
    pub fn count(&self, class: RegClass) -> usize {
        let all = self.volatile.into_iter().chain(self.preserved);
        all.filter(|reg| reg.class() == class).count()
    }
}

/// The instructions that move a register. Each takes its destination, and then its source.
pub(super) struct Moves<C> {
    pub copy: C,
    /// From a slot, or from the pool of constants.
    pub load: C,
    /// To a slot, or to an address.
    pub store: C,
}

/// Instructions, and after them constants.
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions.
    #[cfg_attr(not(feature = "asm"), allow(unused, reason = "only listings read it"))]
    pub text_bytes: usize,
}
