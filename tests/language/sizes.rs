//! `usize` is unsigned, loop variables wrap, and programs that take sizes for `i64`s keep their meaning.

#![expect(clippy::needless_range_loop, reason = "the loops are under test")]

use tir::{Result, tir};

use super::pairs;

const X: &[i32] = &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const GOLDEN: usize = 0x9e37_79b9_7f4a_7c15;
const SIZES: &[usize] = &[0, 1, 9, (1 << 63) - 1, 1 << 63, usize::MAX];

same_as_rust! {
    fn slice_len(x: &[i32], k: usize) -> usize { x[k..].len().saturating_sub(100) } for [(X, 2)];
    fn usize_from(v: u8) -> usize { usize::from(v).saturating_sub(100) } for [(3,), (200,)];
    fn xorshift(x: &[i32]) -> usize {
        let mut s = 88172645463325252usize;
        for _ in x { s ^= s << 13; s ^= s >> 7; s ^= s << 17; }
        s % 1000
    } for [(X,)];
    fn shifted(q: usize, by: usize) -> usize { q.wrapping_shr(60) ^ (q >> (by % 64)) } for pairs(SIZES);
    fn rotated(x: &[i32]) -> usize { x.len().rotate_right(2) % 7 + (!x.len() >> 60) } for [(X,)];
    fn from_float(v: f64) -> usize { v as usize / 3 + (v as usize).min(7) } for [(1e19,), (-1.0,), (f64::NAN,), (1e30,)];
    fn to_float(q: usize) -> f64 { q as f64 } for SIZES.iter().map(|&q| (q,));
    fn compared(a: usize, b: usize) -> u8 {
        (a < b) as u8 + 2 * (a <= 9) as u8 + 4 * (9 < b) as u8 + 8 * (a >= b % 10) as u8 + 16 * (a % 10 > b) as u8
    } for pairs(SIZES);
    fn methods(a: usize, b: usize) -> usize {
        a.abs_diff(b) ^ a.max(b) >> 1 ^ a.saturating_add(b) >> 2 ^ (a % 10).saturating_sub(b) ^ a.div_ceil(b | 1) ^ usize::min(a, 5)
    } for pairs(SIZES);
    fn large_literals(q: usize) -> usize {
        let mut hash = 0xcbf2_9ce4_8422_2325;
        hash ^= q;
        hash % 1000 + 18_446_744_073_709_551_615_usize / 7 + (q < 10_000_000_000_000_000_000) as usize
    } for SIZES.iter().map(|&q| (q,));
    fn typed_by_a_later_use(q: usize) -> bool {
        let (mut most, mut table) = (0, [0; 2]);
        for i in 0..2 { table[i] = q; if table[i] > most { most = table[i]; } }
        most > 9
    } for SIZES.iter().map(|&q| (q,));
    fn matched(q: usize) -> u8 { match q { 0 => 0, 1..=9 => 1, 10.. => 2 } } for SIZES.iter().map(|&q| (q,));
    fn above_min(x: &[i32]) -> bool { x.len() as i64 > i64::MIN && (x.len() as i64) + 1 < i64::MAX } for [(X,)];
    fn clamp_then_scale(x: &[f32]) -> f32 {
        let mut total = 0.0;
        for i in 0..x.len() { total += (x[i].clamp(0.0, 1.0) * 255.0).round(); }
        total
    } for [(&[0.25_f32, -1.0, 7.0][..],)];
    fn counter_typed_by_use(p: i32) -> i32 { let mut s = 0; for k in 0..3 { s += k * p; } s } for [(7,)];
    fn copies_are_values(x: &[i32]) -> i32 {
        let mut m = 0;
        for v in x.iter().copied() { m = if v > m { v } else { m }; }
        for mut v in x.iter().cloned() { v *= 2; m += match v { 4 => v, _ => 1 }; }
        m + x.iter().copied().fold(0, |m, v| if v > m { v } else { m })
    } for [(X,)];
}

tir! {
    fn negative_products(n: i32) -> i32 {
        let mut s = 0;
        for i in 0..n {
            let wide = (i * 1103515245) as i64;
            s += (i * 1103515245 < 0) as i32 + (wide < 0) as i32;
        }
        s + (0..n).filter(|i| i * 1103515245 < 0).count() as i32
    }

    fn hashed(x: &[i32]) -> usize {
        (0..x.len()).filter(|i| i * 0x9e37_79b9_7f4a_7c15 > 1 << 63).map(|i| i * 0x7fff_ffff_ffff_fff1 % 10).sum()
    }

    fn first_to_wrap(a: i64, b: i64) -> i64 {
        let mut found = 0;
        for i in a..b { if i + 5 < 0 { found = i; break; } }
        found
    }

    fn hashed_ends(n: i32) -> i32 {
        let mut s = 0;
        for i in 0..n { for _ in 0..(i * 1103515245) % 7 { s += 1; } }
        s + (0..n).map(|i| (0..=(i * 1103515245) % 7).count() as i32).sum::<i32>()
    }

    fn wide_hashed_ends(n: i64) -> usize { (0..n).map(|i| (0..(i * 0x1e37_79b9_7f4a_7c15) % 7).count()).sum() }

    fn three_from(p: i32, q: i64) -> usize {
        let mut s = 0;
        for _ in p..p + 3 { s += 1; }
        for i in p - 1..p { s += 10 * (i..i + 3).rev().count(); }
        s + 100 * (q..q + 3).count()
    }

    fn needless_tests(x: &[i32], k: usize) -> usize {
        assert!(k >= 0 && x.len() >= 0);
        for i in 0..x.len() { if i < 0 { return 0; } }
        (x.len() - 20) / 2
    }

    fn lengths_of_slices(x: &[i32], from: usize, to: usize) -> usize { x[from..].len() + 100 * x[..to].len() }

    fn past_twenty(x: &[i32]) -> usize { x[20..].len() }

    fn near_the_start(x: &[i32]) -> usize { (0..x.len()).filter(|i| i - 2 < 3).count() }

    fn bucketed(x: &[i32]) -> usize { (0..x.len()).map(|i| (i * GOLDEN >> 58) + (i ^ GOLDEN) % 7).sum() }

    fn extremes(q: usize) -> usize { (0..3).map(|i| q ^ i).max() - (0..3).map(|i| (q >> i) + 1).min() }

    fn signed_sizes(x: &[i32], shift: i64) -> i64 {
        let (mut total, n): (i64, i64) = (0, x.len());
        for i in 0..x.len() {
            if i - 2 < 1 { total += x[(i + shift).clamp(0, n - 1)] as i64; }
        }
        total + x.len().saturating_sub(100)
    }

    fn tested_against_zero(x: &[i32]) -> i32 {
        let (mut total, mut at) = (0, x.len() - 1);
        while at >= 0 {
            total += x[(at - 1).max(0)];
            at -= 1;
        }
        total
    }

    fn window<N>(a: &Buffer<i32, N>, q: usize, y: &mut Buffer<i32, N>) {
        for i in 0..N { y[i] = a[i..(i + q).min(N)].iter().sum(); }
    }
}

#[test]
fn arithmetic_on_loop_variables_wraps() -> Result<()> {
    let negative = (0..100_i32)
        .filter(|i| i.wrapping_mul(1103515245) < 0)
        .count();
    assert_eq!(negative_products(100)?, 3 * negative as i32);
    let kept = (0..X.len()).filter(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) > 1 << 63);
    assert_eq!(
        hashed(X)?,
        kept.map(|i| i.wrapping_mul(0x7fff_ffff_ffff_fff1) % 10)
            .sum::<usize>()
    );
    assert_eq!(near_the_start(X)?, 3);
    assert_eq!(first_to_wrap(i64::MAX - 9, i64::MAX)?, i64::MAX - 4);
    let buckets = (0..X.len()).map(|i| (i.wrapping_mul(GOLDEN) >> 58) + (i ^ GOLDEN) % 7);
    assert_eq!(bucketed(X)?, buckets.sum::<usize>());
    Ok(())
}

#[test]
fn the_ends_of_a_range_wrap() -> Result<()> {
    let ends = (0..100_i32).map(|i| i.wrapping_mul(1103515245) % 7);
    let steps = ends.map(|end| (0..end).count() + (0..=end).count());
    assert_eq!(hashed_ends(100)?, steps.sum::<usize>() as i32);
    let ends = (0..100_i64).map(|i| i.wrapping_mul(0x1e37_79b9_7f4a_7c15) % 7);
    assert_eq!(
        wide_hashed_ends(100)?,
        ends.map(|end| (0..end).count()).sum::<usize>()
    );
    assert_eq!(three_from(5, -5)?, 333);
    assert_eq!(three_from(i32::MAX, i64::MAX - 1)?, 0);
    Ok(())
}

#[test]
fn a_test_of_what_is_never_negative_leaves_lengths_unsigned() -> Result<()> {
    assert_eq!(needless_tests(X, 1)?, X.len().wrapping_sub(20) / 2);
    Ok(())
}

#[test]
fn a_slice_outside_its_buffer_has_no_length() {
    assert_eq!(lengths_of_slices(X, 10, 10), Ok(1000));
    for (from, to) in [(11, 0), (0, 11), (usize::MAX, 0), (0, usize::MAX)] {
        assert!(lengths_of_slices(X, from, to).is_err(), "{from}, {to}");
    }
    assert_eq!(past_twenty(&[0; 23]), Ok(3));
    assert!(past_twenty(X).is_err());
}

#[test]
fn max_and_min_are_unsigned() -> Result<()> {
    assert_eq!(extremes(1 << 63)?, (1 << 63) + 2 - ((1 << 61) + 1));
    Ok(())
}

#[test]
fn sizes_may_be_taken_for_signed() -> Result<()> {
    assert_eq!(signed_sizes(X, -1)?, 1 + 1 + 2);
    assert_eq!(tested_against_zero(X)?, 46);
    Ok(())
}

#[test]
fn a_window_of_any_width() -> Result<()> {
    for q in [0, 3, 1 << 63] {
        let mut y = [0; 10];
        window(X, q, &mut y)?;
        assert_eq!(
            y,
            std::array::from_fn(|i| X[i..(i + q).min(10)].iter().sum::<i32>())
        );
    }
    Ok(())
}
