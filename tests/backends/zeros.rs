//! A temporary starts as zeros, and is filled only where that can be seen.

use tir::Machine;
use tir::schedule::Schedule;
use tir_core::interp::Value;
use tir_testing::{Layout, array, run};

use crate::harness::{Program, TARGETS, program};

fn with_body(body: &str) -> Program {
    program(&format!(
        "fn f<N>(at: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {{ {body} }}"
    ))
}

fn is_filled(kernel: &Program) -> bool {
    let lowered = kernel.lowered(32).unwrap();
    lowered
        .notes
        .iter()
        .any(|note| note.name.ends_with("_zero"))
}

/// Leaves other bytes than zeros in the memory that this thread's temporaries come from.
fn dirty_the_scratch() {
    let kernel = with_body(
        "let (mut t, mut u) = (alloc::<i64>([N]), alloc::<i64>([4096]));
        t.fill(-1); u.fill(-1); y.compute(|i| t[at[i]] + u[at[i]]);",
    );
    let args: [Value; 2] = [0, 0].map(|_| array([0_i64; 4096]));
    run(&kernel.compile(TARGETS[0]), &args, &[], Layout::Dense).unwrap();
}

#[test]
fn unwritten_elements_are_zero() {
    for body in [
        "let mut t = alloc::<i64>([N]); for i in 0..N { t[at[i] % N] += 1; } y.compute(|i| t[i]);",
        "let mut t = alloc::<i64>([8]); t[3] = 1; y.compute(|i| t[at[i]]);",
        "let mut t = alloc::<i64>([N, 3]); for i in 1..N { t[[i, 1]] = at[i]; } y.compute(|i| t[[i, i % 3]]);",
        "for i in 0..N { let mut t = alloc::<i64>([8]); t[at[i]] = 5; y[i] = t[i % 8]; }",
        "#[vectorize] for i in 0..N { let mut t = alloc::<i64>([8]); t[at[i]] = 5; y[i] = t[2]; }",
        "#[parallel] for i in 0..N { let mut t = alloc::<i64>([N]); t[i] = 5; y[i] = t[at[i] % N]; }",
        "let mut t = alloc::<i64>([]); for i in 0..N { t[[]] += at[i]; y[i] = t[[]]; }",
        "#[strides(3)] let mut t = alloc::<i64>([4]); t.fill(7); for i in 0..N { y[i] = load::<i64>(data(t), at[i]); }",
    ] {
        dirty_the_scratch();
        with_body(body).agrees(&[&[0], &[1], &[19]]);
        dirty_the_scratch();
        let automatic = with_body(body).scheduled(|s| s.auto(&Machine::cpu(32)));
        automatic.agrees(&[&[0], &[1], &[19]]);
    }
}

#[test]
fn only_what_may_be_read_first_is_filled() {
    let copy = "y.compute(|i| t[i] + t[N - 1 - i]);";
    let with_writes = |range| {
        with_body(&format!(
            "let mut t = alloc::<i64>([N]); for i in {range} {{ t[i] = at[i] / 3; }} {copy}"
        ))
    };
    assert!(is_filled(&with_writes("1..N")));
    assert!(!is_filled(&with_writes("0..N")));

    let cache = |s: &mut Schedule| s.cache_read("y", 0, "local").map(drop);
    let gather = with_body("y.compute(|i| at[at[i] % N]);").scheduled(cache);
    assert!(!is_filled(&gather));
    gather.agrees(&[&[1], &[19]]);
}
