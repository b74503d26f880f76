//! Ranges, adapters and reductions.

use tir::{Result, View, tir};

use super::{assert_close, noise, pairs};

const BOUNDS: &[i64] = &[-4, 0, 1, 5, 23];

same_as_rust! {
    fn reversed_and_stepped(a: i64, b: i64) -> i64 {
        let mut digits = 0;
        for i in (a as i32..b as i32).step_by(3).rev().map(i64::from) { digits = digits * 7 + i; }
        for i in (a..=b).rev().step_by(5).skip(1).take(3) { digits = digits * 5 + i; }
        digits
    } for pairs(BOUNDS);
    fn zipped(a: i64, b: i64) -> i64 {
        (a..b).zip((2..9).rev()).enumerate().map(|(n, (x, y))| n as i64 * x - y).sum()
    } for pairs(BOUNDS);
    fn filtered(a: i64, b: i64) -> i64 {
        let odd = (a..b).filter(|n| n % 2 != 0).count() as i64;
        odd * 10_000 + (a..b).filter(|&n| n != 0).map(|n| 100 / n).sum::<i64>()
    } for pairs(BOUNDS);
    fn predicates(a: i64, b: i64) -> i64 {
        (a..b).any(|n| n == 4) as i64 + 2 * (a..b).all(|n| n > 0) as i64 + 4 * (0..b).contains(&a) as i64
    } for pairs(BOUNDS);
    fn folds(a: i64, b: i64) -> i64 {
        let ordered = (a..b).fold(1, |so_far, n| so_far * 2 + n);
        let (low, count) = (a..b).fold((9, 0), |(low, count), n| (n.min(low), count + 1));
        ordered + low * count + (a..b).fold(b, |so_far, n| so_far ^ (n * n))
    } for pairs(BOUNDS);
    fn triangular(a: i64, b: i64) -> i64 {
        (a..b).map(|i| (0..i).map(|j| i * j).sum::<i64>()).sum::<i64>() + (1..=a.min(6)).product::<i64>()
    } for pairs(BOUNDS);
    fn narrow_counters(last: u8) -> u32 {
        let mut total = 0;
        for byte in 250..=last { total += u32::from(byte.wrapping_add(3)); }
        total
    } for [(0,), (255,)];
}

tir! {
    fn add_into(x: &[f32], y: &mut [f32]) {
        for (to, from) in y.iter_mut().zip(x) {
            *to += *from;
        }
    }

    fn guarded<N>(x: &Buffer<f32, N, 3>, y: &mut Buffer<f32, N>) {
        y.compute(|i| {
            let above = i - 1;
            let weight = x[[i, 0]];
            if above >= 0 { (0..3).map(|k| weight * x[[above, k]]).sum() } else { -1.0 }
        });
    }

    fn nearest<M, N, D>(points: &Buffer<f32, M, D>, centres: &Buffer<f32, N, D>, at: &mut Buffer<i64, M>) {
        at.compute(|i| (0..N).map(|c| (0..D).map(|d| (points[[i, d]] - centres[[c, d]]).powi(2)).sum::<f32>()).argmin());
    }

    fn sparse_rows<R, Z>(starts: &Buffer<i32, {R + 1}>, values: &Buffer<f32, Z>, y: &mut Buffer<f32, R>) {
        y.compute(|row| (starts[row]..starts[row + 1]).map(|k| values[k]).sum());
    }

    const TAPS: [f32; 3] = [1.0, 2.0, 1.0];

    fn blur<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| (-1..=1).map(|d| TAPS[d + 1] * x[(i + d).clamp(0, N - 1)]).sum::<f32>() / 3.0);
    }

    fn escape<N>(c: &Buffer<f32, N>, steps: &mut Buffer<i64, N>) {
        steps.compute(|i| {
            let (mut z, mut count) = (0.0, 0);
            while count < 20 && z < 2.0 {
                (z, count) = (z * z + c[i], count + 1);
            }
            count
        });
    }

    fn extent(x: &[f32]) -> f32 {
        x.iter().copied().max() - x.iter().copied().fold(f32::INFINITY, f32::min)
    }
}

#[test]
fn zip_stops_at_the_shorter() -> Result<()> {
    let mut y = [1.0, 1.0, 1.0];
    add_into(&[1.0, 2.0], &mut y)?;
    assert_eq!(y, [2.0, 3.0, 1.0]);
    Ok(())
}

#[test]
fn a_reduction_under_a_condition_runs_only_there() -> Result<()> {
    let mut y = [0.0; 2];
    guarded(&View::new(&[1.0, 2.0, 3.0, 10.0, 0.0, 0.0], [2, 3]), &mut y)?;
    assert_eq!(y, [-1.0, 60.0]);
    Ok(())
}

#[test]
fn a_reduction_within_another() -> Result<()> {
    let (points, centres, mut at) = ([0.0, 1.0, 9.0, 9.0, 4.0, 4.0], [8.0, 8.0, 0.0, 0.0], [7; 3]);
    nearest(
        &View::new(&points, [3, 2]),
        &View::new(&centres, [2, 2]),
        &mut at,
    )?;
    assert_eq!(at, [1, 0, 0]);
    Ok(())
}

#[test]
fn ranges_from_memory() -> Result<()> {
    let mut y = [9.0; 3];
    sparse_rows(&[0, 2, 2, 3], &[1.0, 2.0, 4.0], &mut y)?;
    assert_eq!(y, [3.0, 0.0, 4.0]);
    Ok(())
}

#[test]
fn ranges_that_start_below_zero() -> Result<()> {
    let (x, mut y) = (noise(35), [0.0; 35]);
    blur(&x, &mut y)?;
    assert_close(
        &y,
        (0..35).map(|i| (x[i.max(1) - 1] + 2.0 * x[i] + x[34.min(i + 1)]) / 3.0),
    );
    Ok(())
}

#[test]
fn statements_within_a_formula() -> Result<()> {
    let mut steps = [0; 3];
    escape(&[0.0, 1.0, 3.0], &mut steps)?;
    assert_eq!(steps, [20, 2, 1]);
    Ok(())
}

#[test]
fn max_and_min_skip_nan_and_start_from_infinity() -> Result<()> {
    assert_eq!(extent(&[1.0, f32::NAN, -2.0])?, 3.0);
    assert_eq!(extent(&[])?, f32::NEG_INFINITY);
    Ok(())
}
