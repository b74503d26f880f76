//! AArch64 with NEON.
//!
//! Its instructions often do two steps at once, such as widening and multiplying. So every value is
//! selected where it is written, a rule in [`select`] may reach past an operand to what that was made
//! of, and [`tidy`] drops whatever was then made for nothing.

mod abilities;
mod calls;
mod encode;
mod immediates;
#[cfg(feature = "asm")]
pub(in crate::cpu) mod listing;
mod opcodes;
mod pairs;
mod select;
mod tidy;

use regalloc2::PReg;

use self::opcodes::{self as a, Code};
use super::isa::{Encoded, InstructionSet, Moves, Registers};
use super::layout::Layout;
use super::mir::{Arg, Body, Condition, GENERAL, Label, Reg, VECTOR, Width};
use super::select::Selector;
use crate::cpu::ssa::{Inst, Value};
use crate::cpu::tier::Tier;
use crate::host::Features;

/// Bytes in a vector register, and in half of one.
const WHOLE: usize = 16;
const HALF: usize = 8;

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Arm {
    features: Features,
    /// The bytes of the longest function that has near references. Tests lower it.
    pub(in crate::cpu) near: usize,
}

impl Arm {
    /// `None` without NEON.
    pub(super) fn new(features: Features) -> Option<Self> {
        let near = encode::NEAR;
        features.neon.then_some(Self { features, near })
    }
}

impl InstructionSet for Arm {
    type Code = Code;

    const NOTHING: Code = a::NOTHING;
    const READS_MEMORY: bool = false;

    fn tier(self) -> Tier {
        Tier::Neon
    }

    /// `x16` is the encoder's. Apple and Windows keep `x18`, and profilers follow `x29`.
    fn registers(self) -> Registers {
        let general = |number| PReg::new(number, GENERAL);
        let vector = |number| PReg::new(number, VECTOR);
        let volatile = (0..16).chain([17]).map(general);
        Registers {
            volatile: volatile.chain((0..8).chain(16..32).map(vector)).collect(),
            preserved: (19..29).map(general).chain((8..16).map(vector)).collect(),
            arguments: [0, 1].map(general),
        }
    }

    fn moves(self, width: Width) -> Moves<Code> {
        let is_vector = width.class() == VECTOR;
        let (copy, bytes) = match is_vector {
            true => (a::COPY_VECTOR, WHOLE),
            false => (a::MOV.long(true), HALF),
        };
        Moves {
            copy,
            load: a::load(is_vector, bytes),
            store: a::store(is_vector, bytes),
        }
    }

    fn compute(selector: &mut Selector<Self>, value: Value) -> Reg {
        selector.value(value)
    }

    fn access(selector: &mut Selector<Self>, inst: &Inst) {
        selector.store_or_prefetch(inst);
    }

    fn evaluate(selector: &mut Selector<Self>, value: Value) -> Condition {
        selector.evaluate(value)
    }

    fn test(selector: &mut Selector<Self>, value: Value) {
        selector.test(value);
    }

    fn keeps_flags(code: Code) -> bool {
        code.keeps_flags()
    }

    fn count_down(selector: &mut Selector<Self>, count: Reg) -> (Reg, Condition) {
        let left = selector.write(a::COUNT_DOWN, Width::Int64, &[Arg::Read(count)]);
        (left, Condition::NotEqual)
    }

    fn tidy_loop(self, body: &mut Body<Code>, before: Label, blocks: &[Label], failures: &[Label]) {
        tidy::simplify(body, &[blocks, failures].concat());
        tidy::hoist(body, before, blocks, &self.registers());
        tidy::index_far_offsets(body, before, blocks, failures, &self.registers());
    }

    fn tidy(self, body: &mut Body<Code>) {
        let blocks = Vec::from_iter(body.order());
        tidy::simplify(body, &blocks);
        let uses = tidy::count_uses(body, &blocks);
        for block in blocks {
            pairs::join(&mut body[block]);
            pairs::widen_from_wholes(body, block, &uses);
        }
    }

    fn encode(self, layout: &Layout<Code>) -> Result<Encoded, String> {
        encode::encode(layout, self)
    }

    #[cfg(feature = "asm")]
    fn disassemble(text: &[u8]) -> String {
        listing::disassemble(text)
    }
}
