//! What stops a kernel is an error with its values, after which the next call works.

use tir_core::ir::Number;
use tir_core::limits::CALL_DEPTH;
use tir_core::syntax::parse;

use crate::{Argument, Kernel, Target, ViewMut};

/// Runs `test` on `source` as compiled for each tier, on a thread with little stack.
fn on_each_tier(source: &str, test: impl Fn(&Kernel) + Sync) {
    let module = parse(source).unwrap();
    for target in [Target::baseline(), Target::host()] {
        let kernel = Kernel::compile(&module, target).unwrap();
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn_scoped(scope, || test(&kernel))
                .unwrap();
        });
    }
}

#[test]
fn a_bad_index_in_a_parallel_loop_names_its_value() {
    let source =
        "fn gather<N, M>(table: &Buffer<i32, N>, at: &Buffer<i64, M>, out: &mut Buffer<i32, M>) {
        #[parallel] for i in 0..M { out[i] = table[at[i]]; }
    }";
    on_each_tier(source, |kernel| {
        let (table, mut out) = ([5, 6, 7], [0; 3]);
        let mut call = |at: [i64; 3]| {
            kernel.call(&mut [
                Argument::input(&table),
                Argument::input(&at),
                Argument::output(&mut out),
            ])
        };
        let message = call([0, -71, 1]).unwrap_err().to_string();
        assert!(
            message.contains("-71") && message.contains("table"),
            "{message}"
        );
        call([2, 0, 1]).unwrap();
        assert_eq!(out, [7, 5, 6]);
    });
}

#[test]
fn recursion_is_limited_and_needs_no_large_stack() {
    let source = "fn total(n: i64) -> i64 { if n == 0 { return 0; } let rest = total(n - 1); return rest + n; }";
    on_each_tier(source, |kernel| {
        let message = kernel
            .call(&mut [Argument::scalar(-1_i64)])
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(&format!("limit of {CALL_DEPTH}")),
            "{message}"
        );
        assert_eq!(
            kernel.call(&mut [Argument::scalar(900_i64)]),
            Ok(Some(Number::from(405_450_i64)))
        );
    });
}

#[test]
fn spills_need_no_large_stack() {
    // Every value is live across the stores, so that nearly all of them are spilled.
    let count = 400;
    let each = |line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let loads = each(&|n| format!("let v{n} = x[[r, {n}, ramp(0, 1, 64)]];"));
    let stores = each(&|n| format!("x[[r, at[{n}], ramp(0, 1, 64)]] = v{n};"));
    let source = format!(
        "fn permute<R>(at: &Buffer<i64, {count}>, x: &mut Buffer<i32, R, {count}, 64>) {{
            #[parallel] for r in 0..R {{ {loads} {stores} }}
        }}"
    );
    on_each_tier(&source, |kernel| {
        let at: Vec<i64> = (0..count as i64).rev().collect();
        let mut x: Vec<i32> = (0..(4 * count * 64) as i32).collect();
        let mut view = ViewMut::new(&mut x, [4, count, 64]);
        let args = &mut [Argument::input(&at), Argument::output(&mut view)];
        kernel.call(args).unwrap();
        assert_eq!(
            (x[1], x[64 * (count - 1)]),
            (64 * (count as i32 - 1) + 1, 0)
        );
    });
}

#[test]
fn temporaries_are_never_on_the_stack_and_may_fail() {
    let source = "fn last(n: i64, at: i64) -> i64 {
        let mut fixed = alloc::<i64>([100000]);
        for i in 0..100000 { fixed[i] = i; }
        let mut sum = 0;
        for round in 1..3 {
            let mut sized = alloc::<i64>([n * round]);
            sized[at] = fixed[at];
            sized[sized[at] + 1] = round;
            sum += sized[at] + sized[fixed[at + 1]];
        }
        return sum;
    }";
    on_each_tier(source, |kernel| {
        let call = |n: i64| kernel.call(&mut [Argument::scalar(n), Argument::scalar(7_i64)]);
        let message = call(1 << 46).unwrap_err().to_string();
        assert!(
            message.contains("cannot allocate") && message.contains("`sized`"),
            "{message}"
        );
        assert_eq!(call(9), Ok(Some(Number::from(17_i64))));
    });
}

#[test]
fn what_a_guard_protects_is_not_hoisted_past_it() {
    let source = "fn guarded<N>(x: &mut Buffer<i64, N>, at: i64, by: i64) {
        for i in 0..N { if x[i] < 0 { x[i] = x[at] + 100 / by; } }
    }";
    on_each_tier(source, |kernel| {
        let call = |x: &mut [i64], at: i64, by: i64| {
            kernel.call(&mut [
                Argument::output(x),
                Argument::scalar(at),
                Argument::scalar(by),
            ])
        };
        assert_eq!(call(&mut [1, 2], 1 << 50, 0), Ok(None));
        assert!(call(&mut [1, -2], 0, 0).is_err());
        let mut x = [1, -2];
        assert_eq!((call(&mut x, 0, 7), x), (Ok(None), [1, 15]));
    });
}
