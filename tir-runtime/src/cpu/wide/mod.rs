//! The wide tier: our own code generator, for functions that call no others. It has the vectors and
//! the instructions that Cranelift lacks.
//!
//! ```text
//!     stage                                             what it asks of the instruction set
//!
//!     SSA function
//!       │ legalize    only what can be selected         Abilities
//!       │ folding     what its user will compute
//!       │ extension   which narrow integers to extend
//!       │ select      blocks on virtual registers       compute, access, test, count_down
//!       ▼
//!     mir::Body
//!       │ tidy        what selection left over          tidy_loop, tidy
//!       │ constants   into a loop's spare registers     registers, moves
//!       │ pressure    invariants out of a full loop     registers, moves
//!       │ allocate    regalloc2                         registers
//!       │ layout      one line of items, and a frame    registers
//!       ▼
//!     Layout
//!       │                                               encode
//!       ▼
//!     MachineCode
//! ```
//!
//! No stage knows any machine but through [`InstructionSet`]. A new instruction set is a folder
//! beside [`x86`] and [`arm`] that implements it, and a variant of [`Compiler`].

mod allocate;
pub(super) mod arm;
mod constants;
mod control;
mod extension;
mod folding;
mod isa;
mod layout;
mod mir;
mod pressure;
mod select;
pub(super) mod x86;

use self::allocate::Graph;
use self::isa::{Encoded, InstructionSet};
pub(super) use self::layout::ALIGNMENT;
use self::layout::Layout;
use super::passes::{Abilities, legalize};
use super::ssa::Function;
use super::tier::Tier;
use crate::host::Features;

/// The tier, for one instruction set.
#[derive(Clone, Copy)]
pub(super) enum Compiler {
    X86(x86::X86),
    Arm(arm::Arm),
}

impl Compiler {
    /// `None` if Cranelift must compile everything for a CPU with these `features`.
    pub fn new(features: Features) -> Option<Self> {
        (x86::X86::new(features).map(Self::X86)).or(arm::Arm::new(features).map(Self::Arm))
    }

    pub fn abilities(&self) -> &dyn Abilities {
        match self {
            Self::X86(isa) => isa,
            Self::Arm(isa) => isa,
        }
    }

    /// Returns `function` as it was emitted, and its code. An error says why there is none.
    /// With `verify`, tir's own tests check the allocation of registers.
    pub fn compile(
        self,
        function: &Function,
        verify: bool,
    ) -> Result<(Function, MachineCode), String> {
        match self {
            Self::X86(isa) => compile(function, isa, verify),
            Self::Arm(isa) => compile(function, isa, verify),
        }
    }
}

/// A function as bytes, which can run at any address that is a multiple of [`ALIGNMENT`].
pub(super) struct MachineCode {
    encoded: Encoded,
    pub tier: Tier,
    /// The moves to and from the stack in each loop, not counting the loops within it.
    pub spills: Vec<usize>,
    /// The stack that its spills take.
    pub frame_bytes: usize,
    #[cfg(feature = "asm")]
    disassemble: fn(&[u8]) -> String,
}

impl MachineCode {
    pub fn bytes(&self) -> &[u8] {
        &self.encoded.bytes
    }

    /// The bytes that are instructions.
    #[cfg(feature = "asm")]
    pub fn text(&self) -> &[u8] {
        &self.bytes()[..self.encoded.text_bytes]
    }

    /// One line for each instruction.
    #[cfg(feature = "asm")]
    pub fn disassemble(&self) -> String {
        (self.disassemble)(self.text())
    }
}

fn compile<I: InstructionSet>(
    function: &Function,
    isa: I,
    verify: bool,
) -> Result<(Function, MachineCode), String> {
    let (function, registers) = (legalize(function, &isa), isa.registers());
    let emit = |isolates_loops| {
        let body = select::select(&function, isa, isolates_loops);
        let graph = Graph::new(&body);
        let allocation = graph
            .allocate(&registers, verify)
            .map_err(|error| format!("could not be given registers: {error}"))?;
        let layout = Layout::new(&body, &graph, &allocation, &registers);
        let code = MachineCode {
            encoded: (isa.encode(&layout))
                .map_err(|error| format!("could not be encoded: {error}"))?,
            tier: isa.tier(),
            spills: layout.spills,
            frame_bytes: layout.frame_bytes,
            #[cfg(feature = "asm")]
            disassemble: I::disassemble,
        };
        // Those of innermost loops: first where they accumulate, then elsewhere.
        let hot_spills = [true, false].map(|accumulates| {
            (body.hot.iter().map(|&label| &body[label]))
                .filter(|block| block.is_aligned && block.accumulates() == accumulates)
                .filter_map(|block| Some(code.spills[block.within?]))
                .sum::<usize>()
        });
        Ok::<_, String>((hot_spills, code))
    };
    let mut best = emit(false)?;
    // What surrounds a loop can force its values out of their registers, unless copies shorten their lives.
    if best.0 != [0, 0] {
        best = std::cmp::min_by_key(best, emit(true)?, |(hot_spills, _)| *hot_spills);
    }
    Ok((function, best.1))
}
