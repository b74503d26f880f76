//! Values at the ends of their types, which must not defeat a proof or a check.

use tir::{ErrorKind, tir};
use tir_testing::assert_fails;

tir! {
    fn far_loop(start: i64, y: &mut Buffer<f32, 8>) {
        if start >= 0 {
            for i in start..start + 40 {
                if i < 8 { y[i] = 1.0; }
            }
        }
    }

    fn trips_i32(start: i32, end: i32) -> i64 {
        let mut count = 0;
        for _ in start..end { count += 1; if count == 99 { break; } }
        count
    }

    fn trips_i64(start: i64, end: i64) -> i64 {
        let mut count = 0;
        for _ in start..end { count += 1; }
        count
    }

    fn hashed_rows<M, N>(x: &mut Buffer<i64, M, N>, y: &mut Buffer<i64, M>) {
        for i in 0..M {
            let hash = i * 6364136223846793005;
            for j in 0..N { x[[i, j]] = j; }
            y[i] = if hash < 0 { 1 } else { 0 };
        }
    }

    fn groups<D>(heads: i64, y: &mut Buffer<i64, { heads * D }>) {
        y.compute(|i| i / D);
    }
}

#[test]
fn a_loop_whose_end_overflows_touches_nothing() {
    let mut y = [0.0; 8];
    let result = far_loop(i64::MAX - 1, &mut y);
    assert!(result.is_ok() || result.is_err_and(|error| error.kind() == ErrorKind::Fault));
    assert_eq!(y, [0.0; 8]);
    far_loop(6, &mut y).unwrap();
    assert_eq!(y[5..], [0.0, 1.0, 1.0]);
}

#[test]
fn a_range_of_data_has_rusts_length() {
    assert_eq!(trips_i32(i32::MAX - 7, i32::MIN + 8), Ok(0));
    assert_eq!(trips_i32(-2_000_000_000, 2_000_000_000), Ok(99));
    assert_eq!(trips_i64(-3, 4), Ok(7));
    assert_eq!(trips_i64(1 << 60, i64::MIN + 8), Ok(0));
}

#[test]
fn a_let_still_wraps_when_its_loop_is_taken_apart() {
    let mut y = [9; 6];
    hashed_rows(&mut [[0; 40]; 6], &mut y).unwrap();
    assert_eq!(y, [0, 0, 1, 0, 0, 1]);
}

#[test]
fn a_size_that_depends_on_a_scalar_is_not_fixed_by_the_first_call() {
    let mut y = [0; 4];
    groups(2, &mut y).unwrap();
    assert_eq!(y, [0, 0, 1, 1]);
    groups(4, &mut y).unwrap();
    assert_eq!(y, [0, 1, 2, 3]);
}

#[test]
fn a_shape_is_checked_with_the_value_of_a_float() {
    let text = "fn f(a: f64, y: &mut Buffer<i64, { a as i64 % 1000 }>) { y.compute(|i| i); }";
    for target in [tir::Target::host(), tir::Target::interpreter()] {
        let kernel = tir::Kernel::compile(&tir::syntax::parse(text).unwrap(), target).unwrap();
        let call = |y: &mut [i64]| {
            kernel.call(&mut [tir::Argument::scalar(5.0), tir::Argument::output(y)])
        };
        assert_fails(call(&mut [0; 584]), "= 5");
        call(&mut [0; 5]).unwrap();
    }
}

#[test]
fn a_loop_that_is_empty_for_these_sizes_may_divide_by_its_variable() {
    tir! {
        fn residues(x: &[i64], y: &mut [i64]) {
            for i in 1..y.len() {
                y[i] = x.iter().map(|&v| v.rem_euclid(i as i64)).sum();
            }
        }
    }
    residues(&[5, 6], &mut []).unwrap();
    let mut y = [9; 3];
    residues(&[5, 6], &mut y).unwrap();
    assert_eq!(y, [9, 0, 1]);
}
