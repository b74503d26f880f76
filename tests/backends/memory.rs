//! Handles, calls that are not inlined, and vectors that the program spells out.

use tir::ir::Scalar;
use tir_testing::{array, zeros};

use crate::harness::{LENGTHS, program};

#[test]
fn handles_and_declared_buffers() {
    let source = "fn f<N>(x: &Buffer<f32, N, 6>, y: &mut Buffer<f32, N, 6>) {
        for i in 0..N {
            let mut row = decl_buffer::<f32>(address_of(y[[i, 0]]), [2, 3]);
            for j in 0..3 { row[[1, j]] = load::<f32>(data(x), i * 6 + j); }
            store(address_of(y[[i, 1]]), 1, 5.0f32);
        }
    }";
    program(source)
        .in_every_layout()
        .agrees(&[&[0], &[1], &[5]]);
}

#[test]
fn a_handle_cannot_leave_its_buffer() {
    let kernel = program(
        "fn f(y: &mut Buffer<f32, 2, 3>, at: i64) { store(address_of(y[[1, 0]]), at, 1.0f32); }",
    );
    let with = |at: i64| vec![zeros(Scalar::F32, [2, 3]), at.into()];
    kernel.faults(with(3), "out of bounds", with(-3));
    kernel.faults(with(-4), "out of bounds", with(2));
}

#[test]
fn recursion_over_slices() {
    let source = "pub fn f<N>(x: &Buffer<f32, N>) -> f32 { total(x) }
        #[private] fn total<N>(x: &Buffer<f32, N>) -> f32 {
            if N == 0 { return 0.0; }
            if N == 1 { return x[0]; }
            total(&x[0..N / 2]) + total(&x[N / 2..N])
        }";
    program(source).in_every_layout().agrees(LENGTHS);
}

#[test]
fn recursion_over_handles() {
    let kernel = program(
        "pub fn f(a: &mut Buffer<f32, 4>, n: i32) { scan(address_of(a[0]), n); }
        #[private] fn scan(p: *mut f32, n: i32) {
            let mut a = decl_buffer::<f32>(p, [n]);
            a[1] += a[0];
            if n > 2 { scan(address_of(a[1]), n - 1); }
        }",
    );
    let with = |n: i32| vec![array([1.0f32, 2.0, 3.0, 4.0]), n.into()];
    kernel.faults(with(5), "out of bounds", with(4));
}

#[test]
fn a_call_sees_the_stores_before_it_and_stays_lazy() {
    let source = "pub fn f(y: &mut Buffer<i64, 3>) { y[1] = y[0] + bump(y, 2) + y[0]; y[2] = if y[1] < 0 { bump(y, 1) } else { y[0] }; }
        #[private] fn bump(y: &mut Buffer<i64, 3>, n: i64) -> i64 {
            y[0] += 10;
            if n > 0 { return bump(y, n - 1); }
            1
        }";
    program(source).agrees(&[&[]]);
}

#[test]
fn spelled_out_vectors_of_any_length() {
    let source = "fn f(x: &Buffer<f32, 40>, y: &mut Buffer<f32, 40>) {
        let v = x[ramp(1, 2, 19)] * broadcast(2.0f32, 19);
        y[ramp(0, 1, 19)] = v + v;
        y[ramp(1, 1, 24)] = y[ramp(0, 1, 24)];
        y[39] = v.reduce_sum();
        store_masked(y[ramp(36, 1, 8)], x[ramp(0, 1, 8)], ramp(0, 1, 8) < broadcast(2, 8));
    }";
    program(source).agrees(&[&[]]);
}

#[test]
fn a_store_is_dropped_only_if_nothing_reads_it() {
    let bodies = [
        "y[i] += x[i]; y[i] *= 3; y[i] -= x[i];",
        "y[i] = 1; z[i] = y[i] + x[i]; y[i] = 2;",
        "y[i] = 1; if x[i] > 3 { y[i] = 2; } z[i] = y[i];",
        "if x[i] > 3 { y[i] = x[i]; y[i] += 1; } else { z[i] = y[i]; }",
    ];
    for body in bodies {
        program(&format!(
            "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>, z: &mut Buffer<i32, N>) {{
                #[vectorize] for i in 0..N {{ {body} }}
            }}"
        ))
        .agrees(LENGTHS);
    }
    let through_another_index = "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, 8>) {
        for i in 0..N { y[3] = x[i]; let old = y[x[i] as usize]; y[3] = old + 1; }
    }";
    program(through_another_index).agrees(LENGTHS);
}

#[test]
fn an_address_may_be_evaluated_and_not_used() {
    let kernel = program(
        "fn f(at: &Buffer<i64, 2>, y: &mut Buffer<f32, 2, 3>, k: i64) {
            evaluate(address_of(y[[1, at[k]]]));
            evaluate(data(y));
            y[[0, 1]] = 1.0;
        }",
    );
    let with = |k: i64| vec![array([0_i64, 2]), zeros(Scalar::F32, [2, 3]), k.into()];
    kernel.faults(with(2), "out of bounds", with(1));
}
