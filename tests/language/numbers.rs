//! Operators, casts and methods mean what they mean in Rust.

use super::pairs;

const INTEGERS: &[i32] = &[i32::MIN, -300, -7, -1, 0, 1, 3, 64, i32::MAX];
const SMALL: &[i32] = &[-300, -7, -2, 1, 3, 64];
const BYTES: &[u8] = &[0, 1, 7, 128, 255];
const FLOATS: &[f32] = &[
    f32::NAN,
    f32::NEG_INFINITY,
    -3e9,
    -2.5,
    -0.0,
    0.5,
    1.0,
    300.75,
];

same_as_rust! {
    fn division(a: i32, b: i32) -> i32 { a / b * 1000 + a % b } for pairs(SMALL);
    fn euclid(a: i32, b: i32) -> i32 {
        a.div_euclid(b) * 1000 + a.rem_euclid(b) + a.rem_euclid(4) - a.div_euclid(4)
    } for pairs(SMALL);
    fn wrapping(a: i32, b: i32) -> i32 {
        a.wrapping_mul(b).wrapping_add(b).wrapping_sub(a.wrapping_neg()) ^ a.wrapping_abs()
    } for pairs(INTEGERS);
    fn saturating(a: i32, b: i32) -> i32 {
        a.saturating_add(b) ^ a.saturating_sub(b) >> 1 ^ a.saturating_mul(b) >> 2
    } for pairs(INTEGERS);
    fn distances(a: i32, b: i32) -> u32 {
        a.abs_diff(b) ^ b.unsigned_abs() ^ (a.signum() + b.clamp(-5, 5)) as u32
    } for pairs(INTEGERS);
    fn bit_counts(a: i32, b: i32) -> u32 {
        a.count_ones() + 33 * b.leading_zeros() + 1089 * a.trailing_zeros() + 40_000 * b.count_zeros()
    } for pairs(INTEGERS);
    fn shifts(a: u8, b: u8) -> u8 {
        (a << (b % 8)) ^ (a >> 3_i64) ^ a.rotate_left(b as u32) ^ !b.rotate_right(3)
    } for pairs(BYTES);
    fn rounding_up(a: u8, b: u8) -> u64 {
        let wide = u64::from(a);
        wide.pow(3) + wide.next_multiple_of(16) + a.div_ceil(b | 1) as u64 + b.is_power_of_two() as u64
    } for pairs(BYTES);
    fn casts_saturate(a: f32, b: f32) -> i64 {
        a as u8 as i64 + (b as i32 as i64) * 256 + (a as usize).min(9) as i64
    } for pairs(FLOATS);
    fn usize_is_unsigned(a: i32, b: i32) -> i64 {
        let at = a as usize;
        (at < 10) as i64 + 2 * at.min(5) as i64 + 100 * (b as usize % 7) as i64
    } for pairs(INTEGERS);
    fn usize_saturates_at_zero(a: u8, n: usize) -> usize {
        let mut total = (a as usize).saturating_sub(5) + n.saturating_sub(5) % 1000 + n.saturating_add(9) % 7;
        for i in 0..3_usize { total += (2 * i).saturating_sub(1) + 9.min(n); }
        total + ((a as i64).saturating_sub(5) < 0) as usize
    } for [(0, 0), (7, 9), (3, usize::MAX)];
        fn usize_folds_are_unsigned(n: usize) -> usize {
        let total = (0..3_usize).fold(0_usize, |total, i| total.wrapping_add(n ^ i));
        let bits = (0..3_usize).fold(0_usize, |bits, i| bits | (n ^ i));
        (total > 9) as usize + 2 * (bits > 9) as usize + (0..3_usize).fold(1_usize, |most, i| most.max(n ^ i)) / 8
    } for [(0,), (5,), (usize::MAX,), (1 << 63,)];
    fn usize_wraps(a: u8) -> usize {
        let (mut total, mut left) = (0, a as usize);
        for i in 0..2_usize {
            let j = i.wrapping_sub(1);
            total += (j < 4) as usize + j % 4 * 10 + (j >> 60) * 100;
        }
        while left < 300 {
            (total, left) = (total + 1, left.wrapping_sub(1));
        }
        total
    } for [(0,), (5,)];
    fn extremes(a: f32, b: f32) -> f32 { a.max(b).min(100.0) + 1.0 } for pairs(FLOATS);
    fn clamp_keeps_nan(a: f32) -> f32 { a.clamp(-1.0, 2.0) } for FLOATS.iter().map(|&a| (a,));
    fn signs(a: f32, b: f32) -> f32 {
        if b.is_sign_negative() { a.signum() } else { a.fract() }
    } for pairs(FLOATS);
    fn powers(a: f32) -> f32 { a.powi(5) / a.powi(-2) / a.powi(0).recip() } for [(2.0,), (-0.5,)];
    fn float_bits(a: f32) -> f32 { f32::from_bits(a.to_bits() ^ 1 << 22) } for [(1.0,), (-2.5,)];
    fn constants(a: f32) -> f32 {
        (a * std::f32::consts::PI).min(f32::MAX).max(f32::EPSILON * u8::MAX as f32)
    } for FLOATS.iter().map(|&a| (a,));
    fn literals_take_the_type_of_a_later_use(a: u8) -> u8 {
        let (mask, mut total) = (0xF0, 0);
        total |= !mask;
        total & a
    } for BYTES.iter().map(|&a| (a,));
    fn hashes_wrap(rounds: i64) -> i64 {
        let mut hash = 0_i64;
        for i in 0..rounds {
            let mixed = i.wrapping_mul(0x7fff_ffff_ffff_fff1);
            hash ^= if mixed < 0 { mixed } else { mixed % 1000 };
        }
        hash
    } for [(9,)];
}
