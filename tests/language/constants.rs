//! Constants that a caller names, tables from outside the macro, and type aliases.

#![expect(clippy::needless_range_loop, reason = "the loops are kernels too")]

use tir::schedule::Schedule;
use tir::{Result, Target, View, tir};

use super::assert_prints_and_parses;

const STEP: usize = 3;

tir! {
    fn pick<const STEP: usize, const ABS: bool>(x: &[f32], y: &mut [f32]) {
        for i in 0..y.len() { y[i] = if ABS { x[i * STEP].abs() } else { x[i * STEP] } + outer_step(); }
    }

    #[private]
    fn outer_step() -> f32 { (STEP - 3) as f32 }

    fn picks<const K: usize>(x: &[f32], y: &mut [f32]) {
        pick::<STEP, false>(x, &mut y[..1]);
        pick::<{ K + 1 }, true>(&x[1..], &mut y[1..]);
    }

    fn mixed<const SHIFT: i32, T: Numeric, const N: usize, const BIG: u64, const BACK: i64>(x: &[T; N]) -> T {
        x[(N as i64 + BACK) as usize] + (SHIFT / 2) as T + (BIG >> 62) as T
    }
}

const X: [f32; 7] = [-1.0, -2.0, -3.0, -4.0, -5.0, -6.0, -7.0];

#[test]
fn each_instance_has_its_own_code() -> Result<()> {
    let mut y = [0.0; 3];
    for _ in 0..2 {
        pick::<2, true>(&X, &mut y)?;
        assert_eq!(y, [1.0, 3.0, 5.0]);
        pick::<3, true>(&X, &mut y)?;
        assert_eq!(y, [1.0, 4.0, 7.0]);
        pick::<3, false>(&X, &mut y)?;
        assert_eq!(y, [-1.0, -4.0, -7.0]);
    }
    assert!(pick::<4, false>(&X, &mut y).is_err());
    assert!(pick::ir::<2, true>().to_string().contains("x[i * 2]"));
    let schedule = Schedule::new(pick::ir::<1, false>());
    pick::compile::<1, false>(&schedule, Target::interpreter())?.call(&X, &mut y)?;
    assert_eq!(y, X[..3]);
    pick::report::<2, true>(&X, &mut y)?;
    assert_prints_and_parses(&pick::ir::<2, true>())
}

#[test]
fn kernels_name_constants_too() -> Result<()> {
    let mut y = [0.0; 3];
    picks::<1>(&X, &mut y)?;
    assert_eq!(y, [-1.0, 2.0, 4.0]);
    assert_eq!(mixed::<-5, i32, { u64::MAX }, -2>(&[10, 20, 30])?, 21);
    Ok(())
}

const CODES: [u8; 4] = [200, 100, 7, 1];
const WEIGHTS: [[f32; 3]; 2] = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
static SQUARES: [i32; 5] = [0, 1, 4, 9, 16];
const ORDER: &[usize] = &[2, 0, 1];

mod lookup {
    pub const HALVES: [f64; 2] = [0.5, 0.25];
}

same_as_rust! {
    helpers {
        fn last(table: &[i32]) -> i32 { table[table.len() - 1] }
        fn weight(at: (usize, usize)) -> f32 { WEIGHTS[at.0][at.1] }
    }

    fn converted(k: usize) -> f32 {
        let mut sum = 0.0;
        for i in 0..CODES.len() { sum += CODES[i] as f32 * lookup::HALVES[k] as f32; }
        sum
    } for [(0,), (1,)];
    fn in_their_own_type(k: u8) -> u8 { CODES[0].wrapping_add(CODES[1]).wrapping_add(k) } for [(3,)];
    fn two_dimensions(r: usize, c: usize) -> f32 {
        WEIGHTS[r][ORDER[c]] + WEIGHTS[1 - r].iter().sum::<f32>() * WEIGHTS[0].len() as f32 + weight((r, c))
    } for [(0, 0), (1, 2)];
    fn whole_tables(k: i32) -> i32 {
        let mut sum = last(&SQUARES);
        for v in SQUARES { sum = sum * k + v; }
        sum + SQUARES[1..3].iter().sum::<i32>()
    } for [(3,)];
}

tir! {
    const CODES: [u8; 4];
    static INSIDE: [i32; 2] = [5, 6];

    fn stated(k: usize) -> f32 { let code = CODES[k]; (code + code) as f32 + INSIDE[1] as f32 }
}

#[test]
fn a_table_may_state_its_type() {
    assert_eq!(stated(0), Ok(150.0));
    assert!(stated(4).is_err());
}

tir! {
    type Real = f32;
    type Count = usize;
    type Matrix<M, N> = Buffer<Real, M, N>;
    type Row<const N: usize, T = Real> = [T; N];
    type Pair = (Real, Count);

    #[private]
    fn measured(x: &Row<2>) -> Pair { (x[0].min(Real::MAX), x.len()) }

    fn aliased<R>(a: &Matrix<R, 2>, row: Count) -> Real {
        type Wide = f64;
        let (first, count) = measured(&a[[row, ..]]);
        assert!(count as Wide > 1.0);
        first + Real::from(count as u8)
    }
}

#[test]
fn aliases_are_written_out() -> Result<()> {
    let (values, row): (Row<4>, Count) = ([1.0, 2.0, 3.0, 4.0], 1);
    assert_eq!(aliased(&View::new(&values, [2, 2]), row)?, 5.0);
    Ok(())
}

mod from_outside {
    type Sample = f64;
    type Code = u8;

    tir::tir! {
        const HALF: Sample = 0.5;

        #[private]
        fn scaled<T: Numeric>(x: T, by: Sample) -> Sample { x as Sample * by }

        #[private]
        fn ends(x: &[Code]) -> (Sample, Sample) { (scaled(x[0] << 1, HALF), scaled(1_i32, HALF).sqrt()) }

        fn decode(x: &[Code], y: &mut Buffer<Sample, 2>) -> Code { (y[0], y[1]) = ends(x); x[0] + x[0] }
    }

    #[test]
    fn aliases_of_any_float_and_integer() -> tir::Result<()> {
        let mut y = [0.0; 2];
        assert_eq!((decode(&[200], &mut y)?, y), (144, [72.0, 0.5_f64.sqrt()]));
        decode::report(&[1], &mut y).map(drop)
    }

    #[test]
    fn an_alias_that_one_type_fits() {
        type Real = f32;
        tir::tir! {
            fn nudged(x: Real) -> f32 { x + Real::EPSILON }
        }
        assert_eq!(nudged(1.0), Ok(1.0 + f32::EPSILON));
    }
}
