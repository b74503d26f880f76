//! Calls the math library from a nest, as one instruction that changes only its result and the flags.
//!
//! ```text
//! v3 = atan(v5)   =>   save every register; each_lane(&saved[3], &saved[5], …); restore them
//! ```

use super::encode::{Assembler, LINK, SCRATCH, STACK, number};
use super::opcodes::{self as a, Code};
use super::{HALF, WHOLE};
use crate::cpu::wide::isa::InstructionSet;
use crate::cpu::wide::mir::{Arg, GENERAL, Inst};

/// Adds the instructions of `call`, whose result and two operands are in these `vectors`.
pub(super) fn sequence(out: &mut Assembler, call: &Inst<Code>, vectors: &[u32]) {
    let volatile = out.isa.registers().volatile.into_iter();
    let general = volatile.filter(|reg| reg.class() == GENERAL).map(number);
    // A callee keeps only the lower half of any vector.
    let mut saved = Vec::from_iter((0..32).map(|register| (register, WHOLE)));
    saved.extend(general.chain([LINK]).map(|register| (register, HALF)));
    let size = saved
        .iter()
        .map(|(_, bytes)| bytes)
        .sum::<usize>()
        .next_multiple_of(WHOLE) as i64;
    let each = |out: &mut Assembler, code: fn(bool, usize) -> Code| {
        let mut at = 0;
        for &(register, bytes) in &saved {
            out.access(code(bytes == WHOLE, bytes), register, STACK, at);
            at += bytes as i64;
        }
    };

    out.offset(STACK, STACK, -size);
    each(out, a::store);
    for (argument, &vector) in (0..).zip(vectors) {
        out.offset(argument, STACK, i64::from(vector) * WHOLE as i64);
    }
    let numbers = call.args.iter().filter_map(|arg| match arg {
        Arg::Immediate(number) => Some(*number as u64),
        _ => None,
    });
    for (register, number) in [3, 4, SCRATCH].into_iter().zip(numbers) {
        out.set(register, number);
    }
    out.put(a::BLR, &[0, SCRATCH]);
    each(out, a::load);
    out.offset(STACK, STACK, size);
}
