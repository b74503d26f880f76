//! `InlinePrivateFunctions`.

use tir::ir::Module;
use tir::tir;
use tir::transform::Pass;
use tir_testing::rewrites::{SIZES, assert_same_results, run_passes};

use super::{assert_equal, check_passes};

const PASSES: [Pass; 1] = [Pass::InlinePrivateFunctions];

#[track_caller]
fn check(before: Module, after: Module) -> Module {
    check_passes(before, &PASSES, after)
}

/// Checks that no call and no helper is left, and that the result is the same.
#[track_caller]
fn check_fully_inlined(before: Module) {
    let after = run_passes(&before, &PASSES);
    assert_eq!(after.funcs.len(), 1, "{after}");
    assert_same_results(&before, &after, &after.funcs[0].name, &SIZES);
}

#[test]
fn a_call_on_handles_becomes_the_body_and_the_helper_goes() {
    tir! {
        fn before(x: &mut Buffer<f32, 9, 5>, y: &mut Buffer<f32, 7, 3>) {
            for i in 0..7 {
                row_sums(address_of(x[[i, 0]]), address_of(y[[i, 0]]));
            }
        }
        #[private]
        fn row_sums(from: *mut f32, to: *mut f32) {
            let rows = decl_buffer::<f32>(from, [3, 5]);
            let mut sums = decl_buffer::<f32>(to, [3]);
            for r in 0..3 {
                sums[r] = 0.0;
                for c in 0..5 { sums[r] += rows[[r, c]]; }
            }
        }
        fn after(x: &mut Buffer<f32, 9, 5>, y: &mut Buffer<f32, 7, 3>) {
            for i in 0..7 {
                let from = address_of(x[[i, 0]]);
                let rows = decl_buffer::<f32>(from, [3, 5]);
                let to = address_of(y[[i, 0]]);
                let mut sums = decl_buffer::<f32>(to, [3]);
                for r in 0..3 {
                    sums[r] = 0.0;
                    for c in 0..5 { sums[r] += rows[[r, c]]; }
                }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn a_call_to_another_target_stays() {
    tir! {
        #[attr(target = "llvm")]
        fn host(x: &mut Buffer<f32, 7>) {
            for i in 0..7 { device(address_of(x[i])); }
        }
        #[private]
        #[attr(target = "cuda")]
        fn device(at: *mut f32) {
            let mut one = decl_buffer::<f32>(at, [1]);
            one[0] *= 2.0;
        }
    }
    check(host::ir(), host::ir());
}

#[test]
fn a_recursive_call_stays_and_runs() {
    tir! {
        fn prefix_sum(x: &mut Buffer<f32, 5>) {
            carry(address_of(x[0]), 5);
        }
        #[private]
        fn carry(at: *mut f32, length: i64) {
            let mut rest = decl_buffer::<f32>(at, [length]);
            rest[1] += rest[0];
            if length > 2 { carry(address_of(rest[1]), length - 1); }
        }
    }
    check(prefix_sum::ir(), prefix_sum::ir());
    let mut x = [1.0, 2.0, 3.0, 4.0, 5.0];
    prefix_sum(&mut x).unwrap();
    assert_eq!(x, [1.0, 3.0, 6.0, 10.0, 15.0]);
}

#[test]
fn a_recursion_that_goes_one_step_too_far_is_an_error() {
    tir! {
        fn overrun(x: &mut Buffer<f32, 5>) {
            carry(address_of(x[0]), 5);
        }
        #[private]
        fn carry(at: *mut f32, length: i64) {
            let mut rest = decl_buffer::<f32>(at, [length]);
            rest[1] += rest[0];
            if length > 1 { carry(address_of(rest[1]), length - 1); }
        }
    }
    let module = overrun::ir();
    assert_equal(&run_passes(&module, &PASSES), &module);
    assert_eq!(
        overrun(&mut [0.0; 5]).unwrap_err().kind(),
        tir::ErrorKind::Fault
    );
}

#[test]
fn mutual_recursion_stays_while_its_helpers_are_inlined() {
    tir! {
        fn parity(x: &Buffer<i64, 4>, y: &mut Buffer<i64, 4>) {
            for i in 0..4 { y[i] = is_even(x[i]); }
        }
        #[private]
        fn is_even(n: i64) -> i64 { if n == 0 { 1 } else { is_odd(less(n)) } }
        #[private]
        fn is_odd(n: i64) -> i64 { if n == 0 { 0 } else { is_even(less(n)) } }
        #[private]
        fn less(n: i64) -> i64 { n - 1 }
    }
    let before = parity::ir();
    let after = run_passes(&before, &PASSES);
    let mut names: Vec<&str> = after.funcs.iter().map(|func| &*func.name).collect();
    names.sort_unstable();
    assert_eq!(names, ["is_even", "is_odd", "parity"]);
    assert_same_results(&before, &after, "parity", &SIZES);
    let mut y = [9; 4];
    parity(&[0, 1, 6, 7], &mut y).unwrap();
    assert_eq!(y, [1, 0, 1, 0]);
}

#[test]
fn blocks_of_a_helper_are_numbered() {
    tir! {
        fn before(x: &mut Buffer<f32, 2, 7>, y: &mut Buffer<f32, 2, 7>) {
            double(address_of(x[[0, 0]]), address_of(y[[0, 0]]));
            double(address_of(x[[1, 0]]), address_of(y[[1, 0]]));
        }
        #[private]
        fn double(from: *mut f32, to: *mut f32) {
            let a = decl_buffer::<f32>(from, [7]);
            let mut b = decl_buffer::<f32>(to, [7]);
            for i in 0..7 { 'scalar_mul: { b[i] = a[i] * 2.0; } }
        }
        fn after(x: &mut Buffer<f32, 2, 7>, y: &mut Buffer<f32, 2, 7>) {
            let from = address_of(x[[0, 0]]);
            let a = decl_buffer::<f32>(from, [7]);
            let to = address_of(y[[0, 0]]);
            let mut b = decl_buffer::<f32>(to, [7]);
            for i in 0..7 { 'scalar_mul_1: { b[i] = a[i] * 2.0; } }
            let from = address_of(x[[1, 0]]);
            let a = decl_buffer::<f32>(from, [7]);
            let to = address_of(y[[1, 0]]);
            let mut b = decl_buffer::<f32>(to, [7]);
            for i in 0..7 { 'scalar_mul_2: { b[i] = a[i] * 2.0; } }
        }
    }
    let mut names = Vec::new();
    check(before::ir(), after::ir()).funcs[0]
        .body
        .visit(|stmt| names.extend(stmt.as_block().map(|block| block.name.clone())));
    assert_eq!(names, ["root", "scalar_mul_1", "scalar_mul_2"]);
}

#[test]
fn a_call_in_an_expression_goes_before_its_statement() {
    tir! {
        fn before(y: &mut Buffer<f32, 7>) {
            for i in 0..7 { y[i] = unit(i); }
        }
        #[private]
        fn unit(angle: i64) -> f32 {
            let cos = (angle as f32).cos();
            let sin = (angle as f32).sin();
            let norm = cos * cos + sin * sin;
            norm
        }
        fn after(y: &mut Buffer<f32, 7>) {
            for i in 0..7 {
                let cos = (i as f32).cos();
                let sin = (i as f32).sin();
                let norm = cos * cos + sin * sin;
                y[i] = norm;
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn a_call_under_a_condition_stays_lazy() {
    tir! {
        fn before<N>(x: &Buffer<i64, N>, y: &mut Buffer<i64, N>, calls: &mut Buffer<i64, 1>) {
            for i in 0..N {
                let divisor = x[i] - 2;
                y[i] = if divisor != 0 { share(divisor) } else { -1 };
                if i + 1 < N && counted(calls, x[i + 1]) > 2 || divisor > 1 && counted(calls, 1) > 0 {
                    y[i] += 100;
                }
            }
        }
        #[private]
        fn share(divisor: i64) -> i64 {
            let each = 60 / divisor;
            each + 1
        }
        #[private]
        fn counted(calls: &mut Buffer<i64, 1>, value: i64) -> i64 {
            calls[0] += 1;
            value
        }
    }
    check_fully_inlined(before::ir());
}

#[test]
fn operands_are_still_evaluated_from_left_to_right() {
    tir! {
        fn before(x: &mut Buffer<i64, 3>, y: &mut Buffer<i64, 3>) {
            y[0] = x[0] * 100 + bump(x) * 10 + x[0];
            y[1] = bump(x) - bump(x) * 3;
            while bump(x) < 20 { y[2] += x[0]; }
        }
        #[private]
        fn bump(x: &mut Buffer<i64, 3>) -> i64 {
            x[0] += 1;
            x[0]
        }
    }
    check_fully_inlined(before::ir());
}

#[test]
fn early_returns_leave_only_the_helper() {
    tir! {
        fn before<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<i64, M>) {
            for i in 0..M { y[i] = first_positive(&x[[i, 0..N]]) * 2; }
        }
        #[private]
        fn first_positive<N>(row: &Buffer<f32, N>) -> i64 {
            if N == 0 { return -2; }
            for j in 0..N {
                if row[j] > 0.0 { return j; }
            }
            -1
        }
    }
    check_fully_inlined(before::ir());
}

#[test]
fn arithmetic_on_a_parameter_still_wraps() {
    tir! {
        fn before(y: &mut Buffer<i64, 9>) {
            for i in 0..9 { y[i] = is_low(i); }
        }
        #[private]
        fn is_low(key: i64) -> i64 {
            if key * 0x4000_0000_0000_0001 < 0 { 1 } else { 0 }
        }
    }
    check_fully_inlined(before::ir());
}

#[test]
fn a_buffer_argument_takes_the_place_of_the_parameter() {
    tir! {
        fn before(x: &mut Buffer<f32, 7>, grid: &mut Buffer<f32, 3, 9>) {
            double(x);
            for i in 0..3 { double(&mut grid[[i, 1..8]]); }
        }
        #[private]
        fn double(values: &mut Buffer<f32, 7>) {
            for j in 0..7 { values[j] *= 2.0; }
        }
        fn after(x: &mut Buffer<f32, 7>, grid: &mut Buffer<f32, 3, 9>) {
            for j in 0..7 { x[j] *= 2.0; }
            for i in 0..3 {
                for j in 0..7 { grid[[i, 1 + j]] *= 2.0; }
            }
        }
    }
    check(before::ir(), after::ir());
}

#[test]
fn a_helper_cannot_reach_past_its_slice() {
    tir! {
        fn pick(x: &Buffer<f32, 8>, at: &Buffer<i64, 2>, y: &mut Buffer<f32, 1>) {
            y[0] = get(&x[2..5], at[0], at[1]);
        }
        #[private]
        fn get(window: &Buffer<f32, 3>, always: i64, sometimes: i64) -> f32 {
            window[always] + if sometimes != 0 { window[sometimes] } else { 0.0 }
        }
    }
    let (x, mut y) = ([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], [0.0]);
    pick(&x, &[1, 2], &mut y).unwrap();
    assert_eq!(y, [7.0]);
    for at in [[3, 0], [-1, 0], [0, 3], [0, -1]] {
        assert_eq!(
            pick(&x, &at, &mut y).unwrap_err().kind(),
            tir::ErrorKind::Fault,
            "{at:?}"
        );
    }
}

#[test]
fn exponential_growth_is_refused() {
    let levels = (0..40).map(|level| {
        format!(
            "#[private] fn f{level}(x: &mut Buffer<f32, 1>) {{ f{0}(x); f{0}(x); }}",
            level + 1
        )
    });
    let ends = "pub fn main(x: &mut Buffer<f32, 1>) { f0(x); }
        #[private] fn f40(x: &mut Buffer<f32, 1>) { x[0] += 1.0; }";
    let module = tir::syntax::parse(&(levels.collect::<String>() + ends)).unwrap();
    let error = Pass::InlinePrivateFunctions.run(&module).unwrap_err();
    assert_eq!(error.kind(), tir::ErrorKind::Limit, "{error}");
}
