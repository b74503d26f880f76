//! The numbers that instructions can hold.

use super::opcodes::{self as a, Code};

/// `up` with `number`, or `down` with its negation, if that is 12 bits, perhaps shifted by 12.
pub(super) fn arithmetic([up, down]: [Code; 2], number: i64) -> Option<Code> {
    let (code, size) = (if number < 0 { down } else { up }, number.unsigned_abs());
    match size {
        ..0x1000 => Some(code.with(size as u32, 10)),
        ..0x100_0000 if size % 0x1000 == 0 => Some(code.with(size as u32 >> 12, 10).with(1, 22)),
        _ => None,
    }
}

/// `code` with `bits`, if they repeat one rotated run of ones.
pub(super) fn logical(code: Code, bits: u64, is_long: bool) -> Option<Code> {
    let bits = match is_long {
        true => bits,
        false => u64::from(bits as u32) * 0x1_0000_0001,
    };
    if bits == 0 || bits == u64::MAX {
        return None;
    }
    let period = (1..=6)
        .map(|it| 1 << it)
        .find(|&it| bits.rotate_right(it) == bits)?;
    let ones = bits.count_ones() / (64 / period);
    let starts = (0..64).step_by(period as usize);
    let runs = starts.fold(0, |all: u64, at| all | ((1 << ones) - 1) << at);
    let by = (0..period).find(|&by| runs.rotate_right(by) == bits)?;
    // The leading ones of this field give the period.
    let length = !(2 * period - 1) & 0x3f | (ones - 1);
    let code = code.long(is_long).with((period == 64).into(), 22);
    Some(code.with(by, 16).with(length, 10))
}

/// The instructions that put `bits` in a general register, 16 at a time.
pub(super) fn moves(bits: u64) -> Vec<Code> {
    let is_long = bits > u32::MAX.into();
    let parts = (0..if is_long { 4 } else { 2 }).map(|nth| (nth, (bits >> (16 * nth)) as u16));
    let count = |fill: u16| parts.clone().filter(|&(_, part)| part == fill).count();
    let (fill, first) = match count(u16::MAX) > count(0) {
        true => (u16::MAX, a::MOVN),
        false => (0, a::MOVZ),
    };
    let with =
        |code: Code, nth: u32, part: u16| code.long(is_long).with(nth, 21).with(part.into(), 5);
    let mut others = parts.clone().filter(|&(_, part)| part != fill);
    let (nth, part) = others.next().unwrap_or((0, fill));
    let rest = others.map(|(nth, part)| with(a::MOVK, nth, part));
    [with(first, nth, part ^ fill)]
        .into_iter()
        .chain(rest)
        .collect()
}

/// Whether a load or a store of so many `bytes` can be at `offset` from its base.
pub(super) fn is_offset(offset: i64, bytes: usize) -> bool {
    is_scaled_offset(offset, bytes) || (-256..256).contains(&offset)
}

pub(super) fn is_scaled_offset(offset: i64, bytes: usize) -> bool {
    offset % bytes as i64 == 0 && (0..0x1000).contains(&(offset / bytes as i64))
}

/// The same for a pair of them.
pub(super) fn is_pair_offset(offset: i64, bytes: usize) -> bool {
    offset % bytes as i64 == 0 && (-64..64).contains(&(offset / bytes as i64))
}
