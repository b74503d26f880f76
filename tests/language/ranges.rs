//! Ranges that reach the limits of their types.

#![expect(clippy::needless_range_loop, reason = "the loops are under test")]

use super::pairs;

const X: &[i32] = &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const I32S: &[i32] = &[i32::MIN, i32::MIN + 2, -1, 5, i32::MAX - 2, i32::MAX];
const I64S: &[i64] = &[i64::MIN, i64::MIN + 2, -1, 5, i64::MAX - 2, i64::MAX];
const U64S: &[u64] = &[0, 5, (1 << 63) - 1, (1 << 63) + 1, u64::MAX - 2, u64::MAX];
const SIZES: &[usize] = &[
    0,
    3,
    (1 << 63) - 1,
    (1 << 63) + 1,
    usize::MAX - 2,
    usize::MAX,
];

/// The same kernels for each type of bound.
macro_rules! at_the_limits {
    ($($module:ident: $ty:ident in $values:expr;)+) => {$(
        mod $module {
            use super::*;

            same_as_rust! {
                fn left_early(a: $ty, b: $ty) -> $ty {
                    let (mut seen, mut count): ($ty, i32) = (0, 0);
                    for i in a..b { if count == 4 { break; } seen = seen.rotate_left(3) ^ i; count += 1; }
                    for i in a..=b { if count == 9 { break; } seen = seen.rotate_left(3) ^ i; count += 1; }
                    for i in 1..a { if count == 12 { break; } seen = seen.rotate_left(3) ^ i; count += 1; }
                    for i in 0..=b { if count == 15 { break; } seen = seen.rotate_left(3) ^ i; count += 1; }
                    seen
                } for pairs($values);
                fn last_few(b: $ty) -> $ty {
                    let mut seen: $ty = 0;
                    for i in b.saturating_sub(2)..b { seen = seen.rotate_left(3) ^ i; }
                    for i in b.saturating_sub(2)..=b { seen = seen.rotate_left(3) ^ i; }
                    for i in $ty::MAX - 2..=$ty::MAX { seen = seen.rotate_left(3) ^ i; }
                    seen
                } for $values.iter().map(|&b| (b,));
                fn sampled(a: $ty, b: $ty) -> $ty {
                    let mut seen: $ty = 0;
                    for i in (a..b).rev().take(3) { seen = seen.rotate_left(3) ^ i; }
                    for i in (a..=b).skip(1).take(3) { seen = seen.rotate_left(3) ^ i; }
                    for i in (a..=b).step_by(usize::MAX / 3).take(5) { seen = seen.rotate_left(3) ^ i; }
                    for (at, (i, _)) in (a..b).zip(0..2).enumerate() { seen = seen.rotate_left(at as u32) ^ i; }
                    for i in (0..b).step_by(7).take(2) { seen = seen.rotate_left(3) ^ i; }
                    for i in ($ty::MIN..=$ty::MAX).rev().step_by(2).take(2) { seen = seen.rotate_left(3) ^ i; }
                    seen
                } for pairs($values);
                fn contains(a: $ty, b: $ty) -> u8 {
                    (a..=b).contains(&b) as u8 + 2 * (a..b).contains(&5) as u8 + 4 * (1..$ty::MAX).contains(&a) as u8
                        + 8 * (a..=$ty::MAX).contains(&b) as u8
                } for pairs($values);
            }
        }
    )+};
}
at_the_limits! {
    of_i32: i32 in I32S;
    of_i64: i64 in I64S;
    of_u64: u64 in U64S;
    of_usize: usize in SIZES;
}

same_as_rust! {
    fn to_usize_max(x: &[i32]) -> usize {
        let mut s = 0;
        for i in 0..usize::MAX { if x[i] > 4 { break; } s += i; }
        s
    } for [(X,)];
    fn from_past_the_end(x: &[i32], k: usize) -> i32 {
        let mut s = 0;
        for i in k..x.len() { s += x[i]; }
        s
    } for SIZES.iter().map(|&k| (X, k));
    fn any_amount(x: &[i32], k: usize) -> i32 {
        x.iter().take(k).sum::<i32>() + 100 * x.iter().skip(k).sum::<i32>() + 10_000 * x.iter().step_by(k | 1).sum::<i32>()
            + x.iter().take(usize::MAX).count() as i32
    } for SIZES.iter().map(|&k| (X, k));
    fn contains_any_number(v: f32, q: usize) -> u8 {
        (0.0..1.0).contains(&v) as u8 + 2 * (-1.0..=v).contains(&1.0) as u8 + 4 * (3..).contains(&q) as u8 + 8 * (..=3).contains(&q) as u8
    } for [(0.5, 0), (1.0, 3), (f32::NAN, usize::MAX)];
    fn long_strides(x: &[i32], k: usize) -> i64 {
        let firsts: i32 = x.iter().zip(x[k.min(3)..].iter().take(3).step_by(usize::MAX).take(k.max(1))).map(|(a, b)| a * b).sum();
        (0..1_i64 << 60).step_by(1 << 58).sum::<i64>() + firsts as i64
    } for SIZES.iter().map(|&k| (X, k));
    fn lengths(a: usize, b: usize) -> usize { (a..b).len() ^ (a..b).skip(2).len() >> 1 } for pairs(SIZES);
}
