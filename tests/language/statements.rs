//! Variables and control flow mean what they mean in Rust.

use tir::{ErrorKind, Result, View, ViewMut, tir};

use super::pairs;

const SMALL: &[i64] = &[-3, 0, 1, 2, 7, 12];

same_as_rust! {
    fn shadowing_and_tuples(a: i64, b: i64) -> i64 {
        let (a, b) = (b, a + 1);
        let mut pair = (a, b);
        pair = (pair.1, pair.0 * 2);
        let a = { let a = a * 3; a - 1 };
        pair.0 += a;
        pair.0 * 100 + pair.1
    } for pairs(SMALL);
    fn else_if(a: i64, b: i64) -> i64 {
        let (low, high) = if a < b { (a, b) } else if a == b { (0, 0) } else { (b, a) };
        #[expect(clippy::needless_late_init, reason = "it is what is tested")]
        let sign;
        if low < 0 { sign = -1; } else { sign = 1; }
        sign * (high - low)
    } for pairs(SMALL);
    fn matching(a: i64, b: i64) -> i64 {
        let first = match a { -3 | 0 => 1, 1..=2 => 2, n if n > b => n, _ => -1 };
        let second = match (a < b, b % 2 == 0) { (true, true) => 1, (true, false) => 2, (false, _) => 3 };
        let third = match b as u8 { 0..=1 => 5, big @ 2..=255 => big };
        first * 10_000 + second * 1000 + third as i64
    } for pairs(SMALL);
    fn break_and_continue(a: i64, b: i64) -> i64 {
        let mut total = 0;
        'rows: for i in 0..a {
            if i == 1 { continue; }
            for j in (0..=b).rev() {
                if j == 3 { break; }
                if i + j == 9 { continue 'rows; }
                if i * j > 60 { break 'rows; }
                total += i * j + 1;
            }
            total *= 2;
        }
        total
    } for pairs(SMALL);
    fn a_jump_ends_the_loops_that_it_leaves(a: i64, b: i64) -> i64 {
        let mut total = 0;
        'planes: for i in 0..a {
            'rows: for j in 0..4 {
                total += 1000;
                let mut k = 0;
                while k < 9 {
                    k += 1;
                    total += k;
                    if i + k == b { continue 'planes; }
                    if j + k == 6 { continue 'rows; }
                    if i * j + k > 11 { break 'planes; }
                    if k + j == i + 3 { break 'rows; }
                }
                total *= 2;
            }
            total += 7;
        }
        total
    } for pairs(SMALL);
    fn types_are_inferred_after_one_that_is_learnt_late(a: i64, b: i64) -> i64 {
        let mut is_less;
        let mut is_even;
        is_less = a < b;
        is_even = a % 2 == 0;
        is_less = !(is_less || is_even);
        is_even ^= is_less;
        ((a as i32) / 12) as i64 + is_even as i64
    } for pairs(SMALL);
    fn loops_and_returns(a: i64, b: i64) -> i64 {
        let (mut x, mut y) = (a.abs(), b.abs());
        while y != 0 { (x, y) = (y, x % y); }
        loop {
            if x > 20 { return x + y; }
            x += match x % 3 { 0 => 4, 1 => { y += 1; 2 } _ => { x += 1; continue } };
        }
    } for pairs(SMALL);
    fn operands_run_left_to_right(a: i64, b: i64) -> i64 {
        let mut x = a;
        let sum = x + { x += b; x } * 100;
        let skipped = a > 0 && { x *= 2; x > 3 };
        while { x -= 1; x > 0 } {}
        sum * 100 + x * 2 + skipped as i64
    } for pairs(SMALL);
    fn closures_see_their_own_scope(a: i64, b: i64) -> i64 {
        let scale = a;
        let scaled = |x: i64| x * scale;
        let scale = b;
        let mut calls = 0;
        let mut count = || { calls += 1; calls };
        scaled(scaled(scale)) + count() * 10 + count()
    } for pairs(SMALL);
    fn local_arrays(a: i64, b: i64) -> i64 {
        const WEIGHTS: [[i64; 3]; 2] = [[1, 2, 1], [-1, 0, 5]];
        let mut cells = [a; 4];
        cells[b.rem_euclid(4) as usize] = WEIGHTS[(a & 1) as usize][2];
        cells.swap(0, 3);
        let [first, _] = [cells[0], cells[1]];
        cells.iter().enumerate().map(|(at, cell)| at as i64 * cell).sum::<i64>() + first
    } for pairs(SMALL);
}

tir! {
    #[private]
    fn scale<N>(row: &mut Buffer<f32, N>, by: f32) {
        row.compute(|i| row[i] * by);
    }

    #[private]
    fn total<N>(values: &Buffer<f32, N>) -> f32 {
        values.iter().sum()
    }

    fn normalise_rows<M, N>(x: &mut Buffer<f32, M, N>) {
        for i in 0..M {
            let sum = total(&x[[i, ..]]);
            scale(&mut x[[i, ..]], 1.0 / sum);
        }
    }

    fn column_totals<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, N>) {
        y.compute(|j| total(&x[[.., j]]));
    }

    fn window(x: &[i32], at: usize) -> i32 {
        assert!(x.len() >= 4, "only {} elements", x.len());
        let middle = &x[1..3];
        middle[at]
    }

    fn factorial(n: i64) -> i64 {
        if n <= 1 { 1 } else { n * factorial(n - 1) }
    }
}

#[test]
fn helpers_take_slices() -> Result<()> {
    let (mut x, mut y) = ([1.0, 3.0, 2.0, 6.0, 4.0, 4.0], [0.0; 2]);
    normalise_rows(&mut ViewMut::new(&mut x, [3, 2]))?;
    assert_eq!(x, [0.25, 0.75, 0.25, 0.75, 0.5, 0.5]);
    column_totals(&View::new(&x, [3, 2]), &mut y)?;
    assert_eq!(y, [1.0, 2.0]);
    Ok(())
}

#[test]
fn a_slice_has_bounds_of_its_own() -> Result<()> {
    assert_eq!(window(&[5, 6, 7, 8], 1)?, 7);
    assert_eq!(
        window(&[5, 6, 7, 8], 2).unwrap_err().kind(),
        ErrorKind::Fault
    );
    assert!(
        window(&[5, 6, 7], 0)
            .unwrap_err()
            .message()
            .contains("only 3 elements")
    );
    Ok(())
}

#[test]
fn recursion() -> Result<()> {
    assert_eq!(factorial(10)?, 3_628_800);
    Ok(())
}
