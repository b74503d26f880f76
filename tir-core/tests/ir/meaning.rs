use tir_core::ext::*;
use tir_core::interp::{Array, Value};
use tir_core::ir::{BinaryOp, DivisionError, Number, Scalar};
use tir_testing::{array, assert_fails};

use super::last_after;

#[test]
fn integer_operators_are_rusts() {
    let edges = [i8::MIN, -127, -7, -2, -1, 0, 1, 2, 7, 9, i8::MAX];
    for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
        let apply = |op| Number::from(a).binary(op, b.into());
        let failure = if b == 0 {
            DivisionError::ByZero
        } else {
            DivisionError::Overflow
        };
        let floor = a
            .checked_div(b)
            .map(|_| (f64::from(a) / f64::from(b)).floor() as i8);
        for (op, expected) in [
            (BinaryOp::Add, Some(a.wrapping_add(b))),
            (BinaryOp::Mul, Some(a.wrapping_mul(b))),
            (BinaryOp::Div, a.checked_div(b)),
            (BinaryOp::Rem, a.checked_rem(b)),
            (BinaryOp::FloorDiv, floor),
            (
                BinaryOp::FloorMod,
                floor.map(|floor| a.wrapping_sub(floor.wrapping_mul(b))),
            ),
            (BinaryOp::Shl, Some(a.wrapping_shl(b as u32))),
            (BinaryOp::Shr, Some(a.wrapping_shr(b as u32))),
        ] {
            assert_eq!(
                apply(op),
                expected.map(Number::from).ok_or(failure),
                "{a} {op} {b}"
            );
        }
    }
}

#[test]
fn casts_are_rusts() {
    for value in [
        f32::NAN,
        f32::INFINITY,
        -1e30,
        -128.9,
        -0.5,
        255.9,
        4e9,
        1e19,
    ] {
        let cast = |ty| Number::from(value).cast(ty);
        assert_eq!(
            [cast(Scalar::I8), cast(Scalar::U8)],
            [(value as i8).into(), (value as u8).into()]
        );
        assert_eq!(
            [cast(Scalar::I64), cast(Scalar::U64)],
            [(value as i64).into(), (value as u64).into()]
        );
    }
    let halfway = (1_u64 << 60) + (1 << 36) + 1;
    assert_eq!(
        Number::from(halfway).cast(Scalar::F32),
        (halfway as f32).into()
    );
}

#[test]
fn an_empty_reduction_still_starts() {
    let text = "fn f<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M>) {
        y.compute(|i| (0..N).map(|j| x[[i, j]]).product());
    }";
    let empty = Value::from(Array::zeros(Scalar::I32, [2, 0]));
    assert_eq!(
        last_after(text, vec![empty, array([7, 7])]).unwrap(),
        array([1, 1])
    );
}

#[test]
fn index_arithmetic_is_exact_and_data_wraps() {
    let text = "#[index(i32)] fn f(y: &mut Buffer<i32, 2>) {
        for i in 70000..70001 {
            y[i * i / 70000 - 70000] = i * i;
            y[1] = if i * i > 2000000000 { 1 } else { 0 };
        }
    }";
    let wrapped = 70_000_i32.wrapping_mul(70_000);
    assert_eq!(
        last_after(text, vec![array([0, 0])]).unwrap(),
        array([wrapped, 1])
    );
}

#[test]
fn only_the_chosen_arm_is_evaluated() {
    let text = "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
        y.compute(|i| if i > 0 && x[i - 1] != 0 { 12 / x[i - 1] } else { -1 });
    }";
    assert_eq!(
        last_after(text, vec![array([0, 4, 9]), array([0; 3])]).unwrap(),
        array([-1, -1, 3])
    );
}

#[test]
fn faults_name_their_cause() {
    let fails = |body: &str, reason| {
        let text = format!("fn f(n: i64, y: &mut Buffer<i64, 4>) {{ {body} }}");
        assert_fails(
            last_after(&text, vec![4_i64.into(), array([0_i64; 4])]),
            reason,
        );
    };
    fails(
        "y[n] = 1;",
        "index 4 is out of bounds for dimension 0 of `y`",
    );
    fails("y[0] = n / y[1];", "division by zero");
    fails(
        "let mut t = alloc::<i64>([4]); t[1] = undef::<i64>(); y[0] = t[1] + t[0];",
        "an unwritten element of `undef()`",
    );
    fails(
        "let mut t = alloc::<i64>([n << 50]); t[0] = 1; y[0] = t[0];",
        "cannot allocate `t`",
    );
    fails(
        "store(address_of(y[2]), n - 2, 1_i64);",
        "out of bounds for the memory of `y`",
    );
    fails("assert!(n < 4, \"too long\");", "too long");
}

#[test]
fn endless_recursion_is_an_error() {
    let text = "fn main(y: &mut Buffer<i64, 1>) { y[0] = deeper(0); }
        #[private] fn deeper(n: i64) -> i64 { deeper(n + 1) + 1 }";
    assert_fails(
        last_after(text, vec![array([0_i64])]),
        "nested more deeply than the limit",
    );
}
