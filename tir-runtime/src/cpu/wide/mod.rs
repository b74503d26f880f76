//! The wide tier: x86-64 code with AVX2 or AVX-512, for functions that make no calls.
//!
//! Instructions are selected onto virtual registers, allocated by regalloc2 and encoded by iced.
//! One set of rules serves both instruction sets and every width. The functions follow the
//! System V convention.

mod allocate;
mod constants;
mod convert;
mod encode;
mod folding;
mod integer;
mod lanewise;
mod memory;
mod mir;
mod opcodes;
mod pressure;
mod select;
mod shuffle;

use tir_core::Machine;
use tir_core::ir::{BinaryOp, Math, Scalar};

pub(super) use encode::ALIGNMENT;

use super::passes::{Abilities, legalize};
use super::ssa::{Function, Inst, Op, Streaming, bytes};

/// The instructions to use. Both sets include FMA, F16C, BMI1, BMI2 and LZCNT.
#[derive(Clone, Copy, Debug)]
pub(super) struct Isa {
    /// The F, VL, BW and DQ parts of AVX-512.
    avx512: bool,
    vnni: bool,
    bf16: bool,
    /// Whether bytes can be permuted across a whole register.
    vbmi: bool,
}

impl Isa {
    /// The instructions of `machine`, if its vectors are wider than Cranelift's.
    pub fn of(machine: &Machine) -> Option<Self> {
        let avx512 = machine.vector_bytes >= 64;
        (machine.vector_bytes >= 32).then_some(Self {
            avx512,
            vnni: machine.dot_u8_i8,
            vbmi: avx512 && has_vbmi(),
            bf16: avx512 && machine.dot_bf16,
        })
    }

    pub fn is_avx512(self) -> bool {
        self.avx512
    }
}

#[cfg(target_arch = "x86_64")]
fn has_vbmi() -> bool {
    is_x86_feature_detected!("avx512vbmi")
}

#[cfg(not(target_arch = "x86_64"))]
fn has_vbmi() -> bool {
    false
}

/// A function as bytes, which can run at any address that is a multiple of [`ALIGNMENT`].
pub(super) struct MachineCode {
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions. Constants follow them.
    #[cfg(feature = "asm")]
    text_bytes: usize,
    /// The moves to and from the stack in each loop, not counting the loops within it.
    pub spills: Vec<usize>,
    /// The stack that its spills take.
    pub frame_bytes: usize,
}

#[cfg(feature = "asm")]
impl MachineCode {
    pub fn decode(&self) -> Vec<iced_x86::Instruction> {
        iced_x86::Decoder::new(
            64,
            &self.bytes[..self.text_bytes],
            iced_x86::DecoderOptions::NONE,
        )
        .into_iter()
        .collect()
    }

    /// One line for each instruction, in Intel's syntax.
    pub fn disassemble(&self) -> String {
        use iced_x86::Formatter;
        let mut formatter = iced_x86::IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        let mut text = String::new();
        for instruction in self.decode() {
            text += &format!("{:6x}  ", instruction.ip());
            formatter.format(&instruction, &mut text);
            text.push('\n');
        }
        text
    }
}

/// Returns `function` as it was emitted, and its code. An error says why there is none.
pub(super) fn compile(
    function: &Function,
    isa: Isa,
    verify: bool,
) -> Result<(Function, MachineCode), String> {
    let function = legalize(function, &isa);
    let emit = |isolates_loops| {
        let body = select::select(&function, isa, isolates_loops);
        let graph = allocate::Graph::new(&body);
        let allocation = graph
            .allocate(isa, verify)
            .map_err(|error| format!("could not be given registers: {error}"))?;
        let code = encode::encode(&body, &graph, &allocation, isa)
            .map_err(|error| format!("could not be encoded: {error}"))?;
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

impl Abilities for Isa {
    fn vector_bytes(&self) -> usize {
        if self.avx512 { 64 } else { 32 }
    }

    fn vector_registers(&self) -> usize {
        if self.avx512 { 32 } else { 16 }
    }

    fn has_mask_registers(&self) -> bool {
        self.avx512
    }

    fn has_fma(&self) -> bool {
        true
    }

    fn has(&self, function: &Function, inst: &Inst) -> bool {
        use {BinaryOp::*, Math::*};
        let ty = function.operand_type(inst);
        let (scalar, size, is_vector) = (ty.scalar, ty.scalar.bytes(), ty.is_vector());
        let is_float = scalar.is_float();
        let has_lanes = size < 8 || self.avx512;
        match inst.op {
            Op::Binary(Min | Max) => !is_float && (!is_vector || has_lanes),
            Op::Binary(Div) => is_float || !is_vector,
            Op::Binary(Mul) => !is_vector || size > 1,
            Op::Binary(op @ (Shl | Shr)) if is_vector => match size {
                1 => false,
                2 => self.avx512 || function.int(inst.args[1]).is_some(),
                _ => has_lanes || op == Shl || scalar.is_unsigned(),
            },
            Op::Math(Sqrt | Floor | Ceil | Trunc | RoundEven | Fma) => true,
            Op::Math(Abs) => is_float || scalar.is_signed() && is_vector && has_lanes,
            Op::Math(CountOnes | LeadingZeros | TrailingZeros) => !is_vector && size == 8,
            Op::Math(SaturatingAdd | SaturatingSub) => is_vector && size <= 2,
            Op::Math(DotU8I8) => is_vector && self.vnni,
            Op::Math(DotBf16) => is_vector && self.bf16,
            Op::Math(_) | Op::Reduce(_) => false,
            Op::MulHigh => {
                if is_vector {
                    size == 2 || size == 4
                } else {
                    size == 8
                }
            }
            Op::MulAddPairs => is_vector,
            Op::Convert if is_float => inst.ty.scalar.is_float(),
            Op::Convert if inst.ty.scalar.is_float() => match scalar {
                Scalar::I32 => true,
                Scalar::I64 => !is_vector || self.avx512,
                _ => false,
            },
            Op::ConvertInRange => !is_vector || inst.ty.scalar == Scalar::I32 || self.avx512,
            Op::Extract(_) => scalar != Scalar::Bool,
            Op::Load(access) | Op::Store(access) => {
                let (index, is_masked) = (
                    &function[inst.args[1]],
                    function[inst.args[2]].ty.is_vector(),
                );
                match access.streaming {
                    Streaming::IfAligned => false,
                    Streaming::Yes => bytes(ty) >= 16 && !is_masked && !index.ty.is_vector(),
                    // Single loads beat a gather if their addresses cost nothing.
                    Streaming::No if index.ty.is_vector() => {
                        matches!(inst.op, Op::Load(_))
                            && size >= 4
                            && ty.lanes >= 4
                            && (is_masked || !index.op.is_constant())
                            && super::passes::nearby_indices(function, inst, self).is_none()
                    }
                    Streaming::No => !is_masked || self.avx512 || size >= 4 && bytes(ty) >= 16,
                }
            }
            _ => true,
        }
    }
}
