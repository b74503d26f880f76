//! Scalar loops that leave early, and checks that the back end drops or shortens.

use tir::ir::Scalar;
use tir_testing::{array, zeros};

use crate::harness::{LENGTHS, program};

#[test]
fn loops_that_leave_early() {
    for body in [
        "for i in 1..N { let (v, mut j) = (y[i], i); while j > 0 && y[j - 1] > v { y[j] = y[j - 1]; j -= 1; } y[j] = v; } 0",
        "for i in 0..N { y[i] += 1; if x[i] == 5 { return i; } } -1",
        "for i in 0..N { for j in 0..i { y[j] += x[i]; if y[j] > 60 { return i * j; } } } 0",
        "let mut sum = 0; 'rows: for i in 0..N { for j in i..N { if x[j] == 0 { continue 'rows; }
            if y[j] == 7 && i > 9 { break 'rows; } sum += j; } y[i] = 0; } sum",
        "let (mut i, mut runs) = (0, 0); while i < N { let mut n = 1;
            while i + n < N && x[i + n] / 4 == x[i] / 4 && n < 3 { n += 1; } y[runs] = n as i32; runs += 1; i += n; } runs",
        "for i in 0..N { let (mut low, mut high) = (0, N); while low < high { let middle = (low + high) / 2;
            if x[middle] < x[i] || middle == i { low = middle + 1; } else { high = middle; } } y[i] = low as i32; } 0",
        "let mut steps = 0; for i in 0..N { let mut at = i; loop { steps += 1; if y[at] == 0 || steps % 7 == 0 { y[at] = x[i]; break; }
            if y[at] == x[i] { y[at] += 1; break; } at = (at + 1) % N; } } steps",
    ] {
        program(&format!("fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) -> i64 {{ {body} }}")).agrees(LENGTHS);
    }
}

#[test]
fn one_comparison_finds_an_index_past_either_end() {
    let kernel = program("fn f(at: &[i64], y: &mut [i32]) { for &k in at { y[k] += 1; } }");
    let call = |index: i64| vec![array([0, index]), zeros(Scalar::I32, [3])];
    for bad in [-1, 3, i64::MIN, i64::MAX, 1 << 32] {
        kernel.faults(call(bad), &format!("index {bad} is out"), call(2));
    }
}

#[test]
fn a_counter_that_outruns_its_buffer_is_still_checked() {
    for (body, bad) in [
        (
            "let mut k = 0; for i in 0..4 { if x[i] > 0 { k += 1; } y[k] = 1; }",
            4,
        ),
        (
            "let mut k = 3; for i in 0..4 { if x[i] > 0 { k -= 1; } y[k] = 1; }",
            -1,
        ),
        (
            "let mut k = 0; while k < 4 && x[k] > 0 { k += 1; y[k] = 1; }",
            4,
        ),
        (
            "let mut k = 3; while k >= 0 && x[k] > 0 { k -= 1; y[k] = 1; }",
            -1,
        ),
    ] {
        let kernel = program(&format!(
            "fn f(x: &[i32; 4], y: &mut [i32; 4]) {{ {body} }}"
        ));
        let call = |x: [i32; 4]| vec![array(x), zeros(Scalar::I32, [4])];
        kernel.faults(
            call([1; 4]),
            &format!("index {bad} is out"),
            call([1, 0, 1, 1]),
        );
    }
}

#[test]
fn an_index_that_moves_from_data_fails_at_either_end_and_if_it_wraps() {
    for (index, good, bad) in [
        (
            "at + i",
            [1, 7],
            [[-1, 3], [2, 7], [i64::MAX, 2], [7, i64::MAX]],
        ),
        (
            "at - i",
            [7, 8],
            [[8, 3], [6, 8], [i64::MIN, 2], [0, i64::MAX]],
        ),
        (
            "at + 4 * i",
            [3, 2],
            [[-4, 2], [4, 2], [0, (1 << 62) + 1], [3, (1 << 62) + 2]],
        ),
    ] {
        let kernel = program(&format!(
            "fn f(from: &[i64; 2], y: &mut [i32; 8]) {{
                let (mut i, at) = (0, from[0]);
                for _ in 0..from[1] {{ let k = {index}; y[k] = y[k] * 2 + 1; i += 1; }}
            }}"
        ));
        let call = |from: [i64; 2]| vec![array(from), zeros(Scalar::I32, [8])];
        for bad in bad {
            kernel.faults(call(bad), "", call(good));
        }
    }
}
