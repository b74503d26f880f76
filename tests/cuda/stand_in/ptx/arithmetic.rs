//! The instructions that go from one thread's registers to its registers.

use tir::{bf16, f16};

use super::Fault;
use super::block::Thread;
use super::parse::{Instruction, Type};

/// The low bits that a `ty` has, extended by its sign or by zeros.
pub fn extended(bits: u64, ty: Type) -> u64 {
    integer(bits, ty) as u64
}

fn integer(bits: u64, ty: Type) -> i128 {
    let spare = 64 - ty.bits();
    match ty {
        Type::Signed(_) => ((bits << spare) as i64 >> spare).into(),
        _ => (bits << spare >> spare).into(),
    }
}

pub fn float(bits: u64, ty: Type) -> f64 {
    match ty {
        Type::Float(16) => f16::from_bits(bits as u16).into(),
        Type::BrainFloat => bf16::from_bits(bits as u16).into(),
        Type::Float(32) => f32::from_bits(bits as u32).into(),
        Type::Float(_) => f64::from_bits(bits),
        _ => integer(bits, ty) as f64,
    }
}

/// The bits of the `ty` that is nearest to `value`.
pub fn rounded(value: f64, ty: Type) -> u64 {
    match ty {
        Type::Float(16) => f16::from_f64(value).to_bits().into(),
        Type::BrainFloat => bf16::from_f64(value).to_bits().into(),
        Type::Float(32) => (value as f32).to_bits().into(),
        Type::Float(_) => value.to_bits(),
        Type::Signed(bits) => (value as i128).clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) as u64,
        Type::Unsigned(bits) => (value as i128).clamp(0, (1 << bits) - 1) as u64,
    }
}

fn is_float(ty: Type) -> bool {
    matches!(ty, Type::Float(_) | Type::BrainFloat)
}

fn unknown<T>(instruction: &Instruction) -> Result<T, Fault> {
    Err(format!(
        "the simulator does not know `{}`",
        instruction.name.join(".")
    ))
}

pub fn step(instruction: &Instruction, thread: &mut Thread) -> Result<(), Fault> {
    let ([result, sources @ ..], Some(&ty)) = (&instruction.operands[..], instruction.types.last())
    else {
        return unknown(instruction);
    };
    if instruction.name[0] == "mov" {
        // It may join the parts of a register, or take them apart.
        let (parts, results) = (sources[0].items(), result.items());
        let width = ty.bits() / parts.len() as u32;
        let part = |(it, at)| extended(thread.get(it), Type::Unsigned(width)) << (at * width);
        let (whole, width): (u64, _) = (
            parts.iter().zip(0..).map(part).sum(),
            ty.bits() / results.len() as u32,
        );
        (results.iter().zip(0..)).for_each(|(it, at)| thread.set(it, whole >> (at * width)));
        return Ok(());
    }
    let values: [u64; 4] = std::array::from_fn(|at| sources.get(at).map_or(0, |it| thread.get(it)));
    let value = match &*instruction.name[0] {
        "selp" => values[usize::from(values[2] & 1 == 0)],
        "setp" => compare(instruction, values, ty)?.into(),
        "cvt" => convert(instruction, values[0]),
        _ if is_float(ty) => rounded(
            on_floats(instruction, values.map(|it| float(it, ty)), ty)?,
            ty,
        ),
        _ => on_integers(instruction, values, ty)? as u64,
    };
    thread.set(result, value);
    Ok(())
}

/// What an atomic instruction leaves in place of `old`.
pub fn atomic(instruction: &Instruction, old: u64, operands: &[u64]) -> Result<u64, Fault> {
    let ty = instruction.types[0];
    let (a, b) = (integer(old, ty), integer(operands[0], ty));
    Ok(match &*instruction.name[instruction.name.len() - 2] {
        "cas" => [old, operands[1]][usize::from(a == b)].into(),
        "add" => a + b,
        "min" => a.min(b),
        "max" => a.max(b),
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        _ => return unknown(instruction),
    } as u64)
}

fn compare(instruction: &Instruction, [a, b, ..]: [u64; 4], ty: Type) -> Result<bool, Fault> {
    let (test, order) = match is_float(ty) {
        true => (
            &*instruction.name[1],
            float(a, ty).partial_cmp(&float(b, ty)),
        ),
        false => (
            &*instruction.name[1],
            Some(integer(a, ty).cmp(&integer(b, ty))),
        ),
    };
    let Some(order) = order else {
        return Ok(test == "nan" || test.ends_with('u'));
    };
    Ok(match test.trim_end_matches('u') {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" | "lo" => order.is_lt(),
        "le" | "ls" => order.is_le(),
        "gt" | "hi" => order.is_gt(),
        "ge" | "hs" => order.is_ge(),
        "nan" | "num" => test == "num",
        _ => return unknown(instruction),
    })
}

fn convert(instruction: &Instruction, bits: u64) -> u64 {
    let (to, from) = (instruction.types[0], instruction.types[1]);
    if !is_float(to) && !is_float(from) {
        return extended(extended(bits, from), to);
    }
    let value = float(bits, from);
    let value = match instruction.name[1].as_str() {
        "rni" => value.round_ties_even(),
        "rzi" => value.trunc(),
        "rmi" => value.floor(),
        "rpi" => value.ceil(),
        _ => value,
    };
    match instruction.has("sat") && is_float(to) {
        true if value.is_nan() => 0,
        true => rounded(value.clamp(0.0, 1.0), to),
        false => rounded(value, to),
    }
}

fn on_floats(instruction: &Instruction, [a, b, c, _]: [f64; 4], ty: Type) -> Result<f64, Fault> {
    let exact = match &*instruction.name[0] {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "fma" => a.mul_add(b, c),
        "min" => a.min(b),
        "max" => a.max(b),
        "neg" => -a,
        "abs" => a.abs(),
        "copysign" => b.copysign(a),
        "rcp" => a.recip(),
        "sqrt" => a.sqrt(),
        "rsqrt" => a.sqrt().recip(),
        "ex2" => a.exp2(),
        "lg2" => a.log2(),
        _ => return unknown(instruction),
    };
    let rounds_down =
        instruction.has("rm") && ty == Type::Float(32) && f64::from(exact as f32) > exact;
    Ok(if rounds_down {
        (exact as f32).next_down().into()
    } else {
        exact
    })
}

fn on_integers(instruction: &Instruction, values: [u64; 4], ty: Type) -> Result<i128, Fault> {
    let ([a, b, ..], bits) = (values.map(|it| integer(it, ty)), ty.bits());
    let amount = |at: usize| (values[at] as u32).min(bits);
    let product = || a.wrapping_mul(b) >> (bits * u32::from(instruction.has("hi")));
    let byte = |word: u64, at: u64, ty| {
        integer(
            word >> (8 * at),
            if let Type::Signed(_) = ty {
                Type::Signed(8)
            } else {
                Type::Unsigned(8)
            },
        )
    };
    Ok(match &*instruction.name[0] {
        "add" => a + b,
        "sub" => a - b,
        "mul" => product(),
        "mad" => product().wrapping_add(values[2].into()),
        "div" => a.checked_div(b).ok_or("a division by zero")?,
        "rem" => a.checked_rem(b).ok_or("a division by zero")?,
        "min" => a.min(b),
        "max" => a.max(b),
        "neg" => -a,
        "abs" => a.abs(),
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "not" => !a,
        "shl" => a << amount(1),
        "shr" => a >> amount(1),
        "bfe" => match ty {
            Type::Signed(_) => integer((a >> amount(1)) as u64, Type::Signed(amount(2))),
            _ => a >> amount(1) & ((1 << amount(2)) - 1),
        },
        "bfi" => {
            let field = ((1 << amount(3)) - 1) << amount(2);
            b & !field | a << amount(2) & field
        }
        "prmt" => {
            let both = (b << 32 | a) as u64;
            let pick = |at: u64| match values[2] >> (4 * at) & 15 {
                which @ ..8 => byte(both, which, ty),
                which => byte(both, which - 8, Type::Signed(8)) >> 8 & 0xff,
            };
            (0..4).map(|at| pick(at) << (8 * at)).sum()
        }
        "dp4a" => {
            let term = |at| byte(values[0], at, instruction.types[0]) * byte(values[1], at, ty);
            (0..4).map(term).sum::<i128>() + i128::from(values[2])
        }
        _ => return unknown(instruction),
    })
}
