//! The methods of numbers that work on bits and bytes, against Rust.

use tir::{ErrorKind, Result, tir};

use super::pairs;

const WORDS: &[u64] = &[
    0,
    1,
    2,
    99,
    0x80,
    0x0123_4567_89ab_cdef,
    0xffff_fffe_0000_0000,
    0xffff_fffe_0000_0001,
    (1 << 54) - 1,
    1 << 63,
    u64::MAX,
];

same_as_rust! {
    fn roots(a: u64, b: u64) -> u64 {
        a.isqrt() ^ ((b as u32).isqrt() as u64) << 32 ^ (((a >> 1) as i64).isqrt() as u64 * 3) ^ ((b as usize).isqrt() as u64 * 5)
    } for pairs(WORDS);
    fn logarithms(a: u64, b: u64) -> u32 {
        (a | 1).ilog2() + 64 * (b as i16).max(1).ilog2() + 4096 * a.max(1).ilog10() + (b as u32 >> 2).next_power_of_two()
    } for pairs(WORDS);
    fn reversals(a: u64, b: u64) -> u64 {
        a.reverse_bits() ^ (b as i8).reverse_bits() as u64 ^ (a as u32).swap_bytes() as u64 ^ (b as usize).reverse_bits() as u64 >> 3
    } for pairs(WORDS);
    fn bytes(a: u64, b: u64) -> u64 {
        let (low, high) = (a.to_le_bytes(), (b as f32).to_be_bytes());
        let half = i16::from_be_bytes([low[0], high[1]]);
        let word = u32::from_le_bytes(low[2..6].try_into().unwrap());
        u64::from_be_bytes(low) ^ half as u64 ^ word as u64 ^ f32::from_ne_bytes(high).to_bits() as u64
    } for pairs(WORDS);
    fn checked(a: u64, b: u64) -> i64 {
        let (a, b, small) = (a as i64, b as i64, b as u8);
        a.checked_add(b).unwrap_or(1) ^ a.checked_sub(b).unwrap_or(2) ^ a.checked_mul(b).unwrap_or(4) ^ a.checked_div(b).unwrap_or(8)
            ^ small.checked_sub(a as u8).map_or(16, i64::from) ^ (a as usize).checked_mul(b as usize).is_some() as i64
    } for pairs(WORDS);
    fn powers(a: u64, b: u64) -> u64 {
        a.wrapping_pow(b as u32) ^ 3u64.pow(b as u32 % 40) ^ (a as i16).checked_pow(b as u32 % 17).unwrap_or(7) as u64
    } for pairs(WORDS);
    fn offsets(a: u64, b: u64) -> u64 {
        a.midpoint(b) ^ (a as i8).midpoint(b as i8) as u64 ^ (a as usize).checked_add_signed(b as isize).unwrap_or(5) as u64
    } for pairs(WORDS);
    fn letters(byte: u8) -> u8 {
        byte.to_ascii_uppercase() ^ byte.to_ascii_lowercase() << 1 ^ byte.is_ascii_digit() as u8 ^ (2 * byte.is_ascii_alphabetic() as u8)
    } for (0..=255).map(|byte| (byte,));
    fn total_order(a: f32, b: f32) -> i32 {
        a.total_cmp(&b) as i32 + 4 * a.partial_cmp(&b).map_or(2, |order| order as i32)
    } for pairs(&[f32::NAN, -f32::NAN, 0.0, -0.0, -1.0, -2.0, f32::INFINITY]);
}

tir! {
    fn root_and_logarithm(a: i32, b: u8) -> u32 {
        a.isqrt() as u32 + b.ilog2()
    }

    fn tails<T: Float>(x: &[T], y: &mut [T]) {
        y.compute(|i| x[i].erfc());
    }

    fn short_tails(x: &[f32], y: &mut [f32]) {
        y.compute(|i| x[i].erfc());
    }
}

#[test]
fn operands_that_rust_refuses_are_faults() {
    assert_eq!(root_and_logarithm(0, 1).unwrap(), 0);
    for (a, b) in [(-1, 1), (1, 0)] {
        assert_eq!(
            root_and_logarithm(a, b).unwrap_err().kind(),
            ErrorKind::Fault
        );
    }
}

#[test]
fn erfc_keeps_its_tail() -> Result<()> {
    unsafe extern "C" {
        safe fn erfc(x: f64) -> f64;
    }
    let mut x = Vec::from_iter((-700..2900).map(|step| f64::from(step as f32 * 0.0101)));
    x.extend([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    let single = Vec::from_iter(x.iter().map(|x| *x as f32));
    let (mut y, mut short) = (x.clone(), single.clone());
    tails(&x, &mut y)?;
    short_tails(&single, &mut short)?;
    for ((x, y), short) in x.into_iter().zip(y).zip(short) {
        let is_near = |found: f64, epsilon: f64, least: f64| {
            (found - erfc(x)).abs() <= 4.0 * epsilon * erfc(x).max(least)
                || found.is_nan() && x.is_nan()
        };
        assert!(is_near(y, f64::EPSILON, f64::MIN_POSITIVE), "{y} at {x}");
        assert!(
            is_near(short.into(), f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            "{short} at {x}"
        );
    }
    Ok(())
}
