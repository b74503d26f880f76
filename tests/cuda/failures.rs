//! Under the automatic schedule, a kernel fails if plain order would, and otherwise ends with its results.

use tir::ir::Number;
use tir::{ErrorKind, Kernel, Target};
use tir_testing::{Layout, Tolerance, arguments, run, sizes_in_order};

use crate::formulas::scheduled;
use crate::stand_in::{REPORT, has_gpu};

/// Its data are whole numbers below eight, and its sizes stay open.
#[track_caller]
fn check(fails: bool, sizes: &[i64], text: &str) {
    if !has_gpu() {
        return;
    }
    let [plain, module] = scheduled(tir::syntax::parse(text).unwrap(), &[], Target::cuda());
    let (func, mut rng) = (plain.entry().unwrap(), fastrand::Rng::with_seed(7));
    let args = arguments(func, &sizes_in_order(func, sizes), |_, ty| {
        Number::from(rng.i64(0..8)).cast(ty)
    });
    let on = |module, target| {
        run(
            &Kernel::compile(module, target).unwrap(),
            &args,
            &[],
            Layout::Dense,
        )
    };
    let (wanted, found) = (on(&plain, Target::host()), on(&module, Target::cuda()));
    assert_eq!((wanted.is_err(), REPORT.take()), (fails, String::new()));
    match wanted {
        Ok(wanted) => Tolerance::Bits
            .compare(func, &found.unwrap(), &wanted)
            .unwrap(),
        Err(_) => assert_eq!(found.unwrap_err().kind(), ErrorKind::Fault),
    }
}

#[test]
fn no_launch_uses_what_a_failed_one_left() {
    check(true, &[300], "fn f<N>(x: &Buffer<i32, 4, 40>, w: &Buffer<i32, 4>, t: &Buffer<i32, 8, N>, y: &mut Buffer<i32, 4, N>) {
        for i in 0..4 {
            let mut s = 0;
            for j in 0..40 { s += w[x[[i, j]] as i64]; }
            let b = (s & 7) as i64 + 1;
            for j in 0..N { y[[i, j]] = t[[b - 1, j]]; }
        }
    }");
    check(
        true,
        &[300],
        "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
        for i in 0..N { assert!(x[i] > 0); }
        for i in 0..N { let mut v = x[N - 1 - i]; while v != 1 { v /= 2; y[i] += 1; } }
    }",
    );
}

#[test]
fn the_parts_of_a_sum_have_its_checks_and_no_later_ones() {
    let rows = |body: &str| {
        format!(
            "fn f<N>(x: &Buffer<i32, 4, N>, y: &mut Buffer<i32, 4>) {{ for i in 0..4 {{ {body} }} }}"
        )
    };
    check(
        false,
        &[300],
        &rows("let mut s = 0; for j in 0..N { s += x[[i, j]]; } y[i] = 1000000 / s;"),
    );
    check(
        false,
        &[300],
        &rows(
            "let mut s = 0; for j in 0..N { s += x[[i, j]]; } while s != 1 { s /= 2; assert!(s != -5); y[i] += 1; }",
        ),
    );
    check(
        true,
        &[300],
        &rows(
            "assert!(y[i] != 99); y[i] = 0; for j in 0..N { assert!(x[[i, j]] < 7); y[i] += x[[i, j]]; }",
        ),
    );
}

#[test]
fn a_row_that_is_computed_again_keeps_its_checks() {
    check(
        true,
        &[5, 300],
        "fn f<M, N>(x: &Buffer<i32, M, N>, y: &mut Buffer<i32, M>) {
        for i in 0..M {
            let t = compute([N], |j| x[[i, j]] * 3);
            let mut s = 0;
            for j in 0..N { s += t[j]; assert!(s < 100); }
            y[i] = s;
        }
    }",
    );
}

#[test]
fn nothing_after_a_return_has_any_effect() {
    check(
        false,
        &[300],
        "fn f<N>(x: &Buffer<i32, N>) -> i64 {
        for i in 0..N { if x[i] > 3 { return i; } }
        N / (N - 300)
    }",
    );
    check(
        false,
        &[300],
        "fn f<N>(x: &Buffer<i64, N>) -> i64 {
        for i in 0..N {
            if i == 0 && x[i] >= 0 { return i; }
            let mut h = 1;
            for j in 0..(x[i] << 40) { h = h * 3 + j; }
            if h == 5 { return i; }
        }
        -1
    }",
    );
}

#[test]
fn a_tile_compares_with_the_best_so_far() {
    check(
        false,
        &[20, 70, 9],
        "fn f<M, N, D>(a: &Buffer<f32, M, D>, b: &Buffer<f32, N, D>, at: &mut Buffer<i64, M>) {
        for i in 0..M {
            let (mut best, mut w) = (f32::INFINITY, 0);
            for j in 0..N {
                let mut s = 0.0;
                for d in 0..D { s += a[[i, d]] * b[[j, d]]; }
                let better = s < best || s == best && j < w;
                w = if better { j } else { w };
                best = if better { s } else { best };
            }
            at[i] = w;
        }
    }",
    );
}

#[test]
fn scattered_negative_zeros_stay_negative() {
    check(
        false,
        &[300],
        "fn f<N>(at: &Buffer<u8, N>, x: &Buffer<f32, N>, y: &mut Buffer<f32, 256>) {
        y.fill(-0.0);
        for i in 0..N { y[at[i] as i64] += x[i] * -0.0; }
    }",
    );
}

#[test]
fn a_strict_helper_keeps_its_order() {
    for body in [
        "for i in 1..y.len() { y[i] = y[i - 1] + y[i]; }",
        "y[0] = y.iter().sum();",
    ] {
        check(
            false,
            &[2000],
            &format!(
                "#[strict] #[private] fn sums(y: &mut [f32]) {{ {body} }}
        pub fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {{
            y.compute(|i| 1.0 / (x[i] + 0.37));
            sums(y);
        }}"
            ),
        );
    }
}

#[test]
fn the_size_of_an_unused_temporary_cannot_fail() {
    check(
        false,
        &[0, 45],
        "fn f<Z, N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, Z>) {
        for h in 0..Z {
            let t = compute([N / Z], |j| x[j] * 3 + h as i32);
            y[h] = (0..N / Z).map(|j| t[j] * t[N / Z - 1 - j]).sum();
        }
    }",
    );
}
