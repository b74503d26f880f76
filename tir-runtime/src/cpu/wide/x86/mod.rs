//! x86-64 with AVX2 or AVX-512.
//!
//! A new instruction is a row in [`opcodes`], a claim in [`abilities`] and a rule in [`select`].
//! A new extension is also a field of [`Features`].

mod abilities;
mod calls;
mod encode;
#[cfg(feature = "asm")]
pub(in crate::cpu) mod listing;
mod opcodes;
mod registers;
mod select;

use iced_x86::{Code, Mnemonic};

use super::isa::{Encoded, InstructionSet, Moves, Registers};
use super::layout::Layout;
use super::mir::{Condition, GENERAL, MASK, Reg, VECTOR, Width};
use super::select::Selector;
use crate::cpu::passes::Abilities;
use crate::cpu::ssa::{Inst, Value};
use crate::cpu::tier::Tier;
use crate::host::Features;

#[derive(Clone, Copy)]
pub(in crate::cpu) struct X86 {
    features: Features,
}

impl X86 {
    /// `None` without AVX2.
    pub(super) fn new(features: Features) -> Option<Self> {
        features.avx2.then_some(Self { features })
    }
}

impl InstructionSet for X86 {
    type Code = Code;

    const NOTHING: Code = Code::Zero_bytes;
    const READS_MEMORY: bool = true;

    fn tier(self) -> Tier {
        if self.features.avx512 {
            Tier::Avx512
        } else {
            Tier::Avx2
        }
    }

    fn registers(self) -> Registers {
        registers::NATIVE.registers(self.vector_registers())
    }

    fn moves(self, width: Width) -> Moves<Code> {
        use Code::*;
        let [copy, load, store] = match width.class() {
            GENERAL if width == Width::Int32 => [Mov_r32_rm32, Mov_r32_rm32, Mov_rm32_r32],
            GENERAL => [Mov_r64_rm64, Mov_r64_rm64, Mov_rm64_r64],
            MASK => [VEX_Kmovq_kr_km64, VEX_Kmovq_kr_km64, VEX_Kmovq_m64_kr],
            VECTOR => [opcodes::MOVAPS, opcodes::MOVUPS, opcodes::MOVUPS_STORE]
                .map(|opcode| opcode.code(self.features.avx512, width)),
        };
        Moves { copy, load, store }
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
        use Mnemonic::*;
        // These are what comes between choices.
        matches!(code.mnemonic(), Mov | Movzx | Movsx | Movsxd | Lea)
            || (Cmova..=Cmovs).contains(&code.mnemonic())
    }

    fn count_down(selector: &mut Selector<Self>, count: Reg) -> (Reg, Condition) {
        (
            selector.update(Code::Dec_rm64, count, &[]),
            Condition::NotEqual,
        )
    }

    fn encode(self, layout: &Layout<Code>) -> Result<Encoded, String> {
        encode::encode(layout, self).map_err(|error| error.to_string())
    }

    #[cfg(feature = "asm")]
    fn disassemble(text: &[u8]) -> String {
        listing::disassemble(text)
    }
}
