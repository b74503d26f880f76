//! A nest that has nothing to do returns at once, however long its other loops are.

use tir::schedule::Schedule;
use tir::{Argument, Kernel, Target, View, ViewMut, syntax};

const HUGE: usize = (1 << 40) + 1;

/// Runs `body` on empty arrays of `shape` in every way, and checks what it leaves in `total`.
#[track_caller]
fn check(body: &str, shape: [usize; 2], expected: [f32; 2]) {
    let text = format!(
        "fn f<M, N>(n: i64, x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>, total: &mut Buffer<f32, 2>) {{
            {body}
        }}"
    );
    let plain = Schedule::new(syntax::parse(&text).unwrap());
    let mut fixed = plain.clone();
    let sizes = [("M", shape[0] as i64), ("N", shape[1] as i64)];
    fixed.specialize(sizes).unwrap();
    let targets = [
        Target::host().with_threads(2),
        Target::interpreter(),
        #[cfg(feature = "c")]
        Target::c(),
    ];
    for target in targets {
        for (mut s, is_automatic) in [&plain, &fixed]
            .into_iter()
            .flat_map(|s| [(s.clone(), false), (s.clone(), true)])
        {
            if is_automatic {
                s.auto(&target.machine()).unwrap();
            }
            let mut total = [7.0_f32; 2];
            let called = Kernel::compile(&s, target).unwrap().call(&mut [
                Argument::scalar(0_i64),
                Argument::input(&View::<f32, 2>::new(&[], shape)),
                Argument::output(&mut ViewMut::<f32, 2>::new(&mut [], shape)),
                Argument::output(&mut total),
            ]);
            assert_eq!(called.map(|_| total), Ok(expected), "{target}: {s}");
        }
    }
}

#[test]
fn elementwise_nests() {
    for body in [
        "y.compute(|i, j| x[[i, j]] + 1.0);",
        "for j in 0..N { for i in 0..M { y[[i, j]] = x[[i, j]]; } }",
        "let t = compute([M, N], |i, j| x[[i, j]].exp()); y.compute(|i, j| t[[i, j]] * t[[i, N - 1 - j]]);",
    ] {
        check(body, [HUGE, 0], [7.0; 2]);
        check(body, [0, HUGE], [7.0; 2]);
    }
}

#[test]
fn nests_with_more_in_them() {
    for body in [
        "#[parallel] for i in 0..M { #[vectorize] for j in 0..N { y[[i, j]] = 1.0; } }",
        "for i in 0..M { for j in 0..n { y[[i, j]] = 1.0; } }",
        "for i in 0..M { let half = i / 2; for j in 0..N { y[[i, j]] = half as f32; } for j in 1..N { y[[i, j]] += y[[i, j - 1]]; } }",
        "for i in 0..M { if i % 2 == 0 { for j in 0..N { y[[i, j]] = 1.0; } } }",
    ] {
        check(body, [HUGE, 0], [7.0; 2]);
    }
}

#[test]
fn reductions_still_start() {
    for shape in [[HUGE, 0], [0, HUGE]] {
        let sums = "total.compute(|_| grid(M, N).map(|(i, j)| x[[i, j]]).sum());";
        check(sums, shape, [0.0; 2]);
        let by_hand = "total[1] = 3.0; for i in 0..M { for j in 0..N { total[1] += x[[i, j]]; } }";
        check(by_hand, shape, [7.0, 3.0]);
        let product = "y.compute(|i, j| (0..2).map(|k| x[[i, j]] * total[k]).sum());";
        check(product, shape, [7.0; 2]);
    }
}

tir::tir! {
    fn last_of_every(x: &[i16], y: &[i16]) -> usize {
        let items = x.iter().copied().step_by(4).step_by(usize::MAX).enumerate().rev();
        items.filter(|&(at, v)| v > y[(at + 3).min(y.len() - 1)]).count()
    }

    fn shrunk(y: &mut [i64]) {
        let n = y.len();
        for i in 0..n {
            y[i] = (i as i64).div_euclid(((n as i64) * 9223372036854775807).max(1));
        }
    }
}

#[test]
fn a_border_divides_by_nothing_if_its_loop_is_empty() -> tir::Result<()> {
    let mut s = tir::schedule::Schedule::new(last_of_every::ir());
    s.auto(&tir::Target::host().machine())?;
    let kernel = last_of_every::compile(&s, tir::Target::host())?;
    assert_eq!(kernel.call(&[0_i16; 0], &[0_i16; 0])?, 0);
    assert_eq!(kernel.call(&[5_i16, 9], &[7_i16, 1])?, 1);
    Ok(())
}

#[test]
fn a_divisor_wraps() -> tir::Result<()> {
    let s = tir::schedule::Schedule::new(shrunk::ir());
    let kernel = shrunk::compile(&s, tir::Target::host())?;
    for wanted in [&[][..], &[0, 1], &[0, 0, 0]] {
        let mut y = vec![9; wanted.len()];
        kernel.call(&mut y)?;
        assert_eq!(y, wanted);
    }
    Ok(())
}

tir::tir! {
    fn fold_of_those_before(y: &mut [i8]) {
        for i in 0..y.len() {
            y[i] = (i.saturating_sub(2)..i).fold(9, |all, j| all | y[j].trailing_ones() as i8);
        }
    }

    fn has_positive_power(y: &[u8]) -> bool {
        (y.len() as i64).pow(4) > 0
    }
}

#[test]
fn a_window_that_is_always_empty_still_starts() -> tir::Result<()> {
    let mut y = [127];
    fold_of_those_before(&mut y)?;
    assert_eq!(y, [9]);
    Ok(())
}

#[test]
fn a_power_of_a_length_wraps() -> tir::Result<()> {
    let s = tir::schedule::Schedule::new(has_positive_power::ir());
    let kernel = has_positive_power::compile(&s, tir::Target::host())?;
    assert!(kernel.call(&[0_u8; 3])?);
    assert!(!kernel.call(&vec![0_u8; 1 << 16])?);
    Ok(())
}

tir::tir! {
    #[varies(y)]
    fn raise_the_first(y: &mut [f32]) {
        for j in 0..16 {
            for i in 0..y.len() / 16 { y[j] = y[j].max(i as f32); }
        }
    }

    #[strict]
    fn divide_by_empty_sums(step: usize, z: &mut [f32]) {
        for j in 0..33 {
            for i in 0..z.len() / 33 {
                z[j] /= (i.saturating_sub(3)..i).take(1).rev().step_by(step.max(1)).map(|_| j as f32).sum::<f32>();
            }
        }
    }
}

#[test]
fn a_reduction_of_no_steps_does_not_touch_its_result() -> tir::Result<()> {
    for (length, first) in [
        (0, None),
        (7, Some(-1.0)),
        (15, Some(-1.0)),
        (64, Some(3.0)),
    ] {
        let mut y = vec![-1.0; length];
        raise_the_first(&mut y)?;
        assert_eq!(y.first().copied(), first);
    }
    Ok(())
}

#[test]
fn an_empty_sum_in_a_brief_triangle_keeps_its_start() -> tir::Result<()> {
    let mut z = vec![1.0; 64];
    divide_by_empty_sums(18, &mut z)?;
    assert_eq!(z[..33], [f32::NEG_INFINITY; 33]);
    Ok(())
}
