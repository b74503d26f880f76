//! Calls the math library from a nest, as one instruction that changes only its result.
//!
//! ```text
//! zmm3 = atan(zmm5)   =>   save every register; each_lane(&saved[5], …, &mut saved[3]); restore them
//! ```
//!
//! So the allocator need not know of calls, and a loop whose call is rare, as for the sine of a huge
//! angle, pays nothing for it. Saving costs about as much as two of the lanes do.

use iced_x86::{Code, IcedError, Instruction, Register};
use regalloc2::PReg;

use super::X86;
use super::encode::stack;
use super::registers::{SYSTEM_V, register};
use crate::cpu::passes::Abilities;
use crate::cpu::wide::isa::InstructionSet;
use crate::cpu::wide::layout::ALIGNMENT;
use crate::cpu::wide::mir::{self, Arg, Body, MASK, VECTOR};

/// The code that stands for the whole sequence.
pub(super) const LIBRARY_CALL: Code = Code::Call_rm64;

/// The instructions of `call`, whose result and two operands are in `places`.
pub(super) fn sequence(
    isa: X86,
    body: &Body<Code>,
    call: &mir::Inst<Code>,
    places: &[PReg],
) -> Result<Vec<Instruction>, IcedError> {
    use Register::{R8, RAX, RBP, RCX, RDI, RDX, RSI, RSP};
    let mut saved = Vec::from_iter(SYSTEM_V.registers(isa.vector_registers()).volatile);
    saved.retain(|reg| reg.class() != MASK || isa.features.avx512);
    saved.sort_by_key(|reg| reg.class() != VECTOR);
    let mut slots = Vec::new();
    let mut size = 0;
    for reg in saved {
        let width = body.full_width(reg.class());
        slots.push((reg, width, size));
        size += width.bytes();
    }

    let mut code = vec![
        Instruction::with(Code::Pushfq),
        Instruction::with1(Code::Push_r64, RBP)?,
        Instruction::with2(Code::Mov_r64_rm64, RBP, RSP)?,
        Instruction::with2(Code::Sub_rm64_imm32, RSP, size as i32)?,
        Instruction::with2(Code::And_rm64_imm8, RSP, -(ALIGNMENT as i32))?,
    ];
    for &(reg, width, at) in &slots {
        let store = isa.moves(width).store;
        code.push(Instruction::with2(store, stack(at), register(reg, width))?);
    }
    for (argument, place) in [RDI, RSI, RDX].into_iter().zip(places) {
        let slots = slots.iter().filter(|(reg, ..)| reg == place);
        for &(.., at) in slots {
            code.push(Instruction::with2(Code::Lea_r64_m, argument, stack(at))?);
        }
    }
    let numbers = call.args.iter().filter_map(|arg| match arg {
        Arg::Immediate(number) => Some(*number),
        _ => None,
    });
    for (argument, number) in [RCX, R8, RAX].into_iter().zip(numbers) {
        code.push(Instruction::with2(Code::Mov_r64_imm64, argument, number)?);
    }
    code.push(Instruction::with(Code::VEX_Vzeroupper));
    code.push(Instruction::with1(Code::Call_rm64, RAX)?);
    for &(reg, width, at) in &slots {
        let load = isa.moves(width).load;
        code.push(Instruction::with2(load, register(reg, width), stack(at))?);
    }
    code.extend([
        Instruction::with(Code::Leaveq),
        Instruction::with(Code::Popfq),
    ]);
    Ok(code)
}
