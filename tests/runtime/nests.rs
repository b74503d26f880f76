//! The automatic schedule on plain loops that are imperfect, triangular or in place.

use tir::schedule::Schedule;
use tir::{Target, syntax};

use crate::{assert_same_outputs, tiers};

/// Checks `body` on each tier at each of `sizes`, and gives the steps that AVX2 gets at the last.
fn check(body: &str, sizes: &[usize]) -> String {
    let text = format!(
        "fn f<N>(a: &Buffer<i32, N, N>, x: &mut Buffer<i32, N, N>, y: &mut Buffer<i32, N>) {{ {body} }}"
    );
    let module = syntax::parse(&text).unwrap();
    let scheduled = |n: usize, target: Target| {
        let mut s = Schedule::new(&module);
        s.specialize([("N", n as i64)]).unwrap();
        // The steps that are asked for must not depend on this machine's caches.
        let mut machine = target.machine();
        (machine.l1_bytes, machine.l2_bytes) = (32 << 10, 256 << 10);
        s.auto(&machine).unwrap();
        s
    };
    for (&n, target) in sizes
        .iter()
        .flat_map(|n| tiers().map(move |tier| (n, tier.with_threads(2))))
    {
        assert_same_outputs(
            &module,
            &scheduled(n, target),
            target,
            &[vec![n, n], vec![n, n], vec![n]],
        );
    }
    let (mut open, n) = (Schedule::new(&module), sizes[0]);
    open.auto(&Target::host().machine()).unwrap();
    assert_same_outputs(
        &module,
        &open,
        Target::host(),
        &[vec![n, n], vec![n, n], vec![n]],
    );
    scheduled(sizes[sizes.len() - 1], Target::avx2())
        .trace()
        .to_rust()
}

#[track_caller]
fn assert_uses(steps: &str, primitives: &[&str]) {
    for primitive in primitives {
        assert!(
            steps.contains(&format!(".{primitive}(")),
            "no {primitive} in {steps}"
        );
    }
}

#[test]
fn triangular_products_get_tiles() {
    for body in [
        "for i in 0..N { for j in 0..=i { x[[i, j]] *= 2; } for k in 0..N { for j in 0..=i { x[[i, j]] += 3 * a[[i, k]] * a[[j, k]]; } } }",
        "for i in 0..N { for j in 0..N { for k in i + 1..N { x[[i, j]] += a[[k, i]] * x[[k, j]]; } x[[i, j]] *= 3; } }",
        "for i in 0..N { for j in i..N { x[[i, j]] = 0; for k in 0..N { x[[i, j]] += a[[k, i]] * a[[k, j]]; } x[[j, i]] = x[[i, j]]; } }",
    ] {
        assert_uses(&check(body, &[5, 131]), &["separate", "square_off", "pack"]);
    }
}

#[test]
fn a_factorisation_is_taken_in_bands() {
    let lu = "for k in 0..N { for i in k + 1..N { x[[i, k]] ^= x[[k, k]]; for j in k + 1..N { x[[i, j]] -= x[[i, k]] * x[[k, j]]; } } }";
    assert_uses(
        &check(lu, &[7, 403]),
        &["split_diagonal", "cache_accumulator"],
    );
}

#[test]
fn a_solve_is_a_reduction_in_vectors() {
    let solve = "for i in 0..N { for j in 0..i { y[i] -= a[[i, j]] * y[j]; } y[i] *= 3; }";
    assert_uses(
        &check(solve, &[3, 203]),
        &["cache_accumulator", "vectorize"],
    );
}

#[test]
fn a_nest_inside_a_while_is_interchanged() {
    let body = "while y[0] < 6 { for j in 0..N { for i in 1..N { x[[i, j]] += x[[i - 1, j]]; } } y[0] += 5; }";
    assert_uses(&check(body, &[2, 67]), &["reorder", "vectorize"]);
}

#[test]
fn neighbouring_sweeps_share_bands_unless_one_needs_the_other_whole() {
    let first = "for i in 0..N { for j in 0..N { x[[i, j]] += a[[i, j]]; } }";
    let rows =
        format!("{first} for i in 0..N {{ for j in 0..N {{ y[i] += x[[i, j]] ^ a[[i, j]]; }} }}");
    assert_uses(&check(&rows, &[9, 403]), &["merge"]);
    let mirrored =
        format!("{first} for i in 0..N {{ for j in 0..N {{ y[i] += x[[N - 1 - i, j]]; }} }}");
    assert!(!check(&mirrored, &[9, 403]).contains("merge"));
}

#[test]
fn an_argmax_runs_along_its_rows_or_down_its_columns() {
    let sizes = [1, 10, 14, 131];
    let rows = check(
        "y.compute(|i| (0..N).map(|j| a[[i, j]] % 5).argmax() as i32);",
        &sizes,
    );
    assert!(
        rows.contains("vectorize(") && !rows.contains("reorder"),
        "{rows}"
    );
    let columns = check(
        "y.compute(|j| (0..N).map(|i| a[[i, j]] % 5).argmin() as i32);",
        &sizes,
    );
    assert!(columns.contains("reorder"), "{columns}");
}

#[test]
fn running_totals_of_several_rows_go_together() {
    check(
        "for i in 0..N { for j in 1..N { x[[i, j]] = x[[i, j - 1]] * 3 + a[[i, j]]; } }",
        &[1, 2, 7, 33],
    );
}

#[test]
fn an_access_that_no_lane_moves_is_priced() {
    let lu = |first: &str, end: &str, depth: &str| {
        format!(
            "for i in 1..{end} {{
                for j in {first}..i {{ for k in {first}..{depth} {{ x[[i, j]] -= x[[i, k]] * x[[k, j]]; }} x[[i, j]] /= 1 | x[[j, j]] & 7; }}
                for j in i..{end} {{ for k in {first}..i {{ x[[i, j]] -= x[[i, k]] * x[[k, j]]; }} }}
            }}"
        )
    };
    let (whole, inner) = (lu("0", "N", "j - 1"), lu("1", "N - 1", "j"));
    check(&format!("for _ in 0..2 {{ {whole} {inner} }}"), &[9]);
}

#[test]
fn a_sliding_window_is_not_squared_off() {
    let windows = [
        "for i in 0..N { y[i] = (i..(i + 19).min(N)).rev().map(|_| a[[0, 0]]).fold(10, |s, w| if w < s { w } else { s }); }",
        "for i in (0..N).step_by(2) { for _ in ((i - 1).max(0)..i).step_by(2) { y[i] = a[[0, i]]; } }",
    ];
    for window in windows {
        let steps = check(window, &[37, 2, 403]);
        assert!(!steps.contains("square_off"), "{steps}");
    }
}
